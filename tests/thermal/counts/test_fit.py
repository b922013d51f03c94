import numpy as np
import pytest
from qiskit.quantum_info import SparsePauliOp, random_density_matrix, state_fidelity

from qiskit_adiabatic import AccuracyWarning, SamplingWarning, load, save
from qiskit_adiabatic.thermal import Measurements, fit_qml
from tests.thermal.counts.experiments import (
    all_bases,
    bases_for,
    chain_terms,
    gibbs,
    measure,
    random_chain,
)

TERMS = chain_terms(5)
COEFFICIENTS = np.random.default_rng(0).normal(0, 0.3, len(TERMS))
RHO = gibbs(TERMS, COEFFICIENTS)
DATA = measure(RHO, all_bases(5), 400, np.random.default_rng(1))


def infidelity(state, rho):
    return 1 - state_fidelity(state.density_matrix(), rho, validate=False)


def test_one_qubit_has_the_closed_form():
    state = fit_qml(Measurements({"X": {"0": 2000, "1": 8000}}), terms=["X"], temperature=3)
    assert state.coefficients == pytest.approx(3 * np.arctanh(0.6), abs=1e-3)
    assert state.coefficient_errors == pytest.approx(3 / np.sqrt(10_000 * 0.64), rel=1e-3)
    assert state.hamiltonian == SparsePauliOp("X", state.coefficients)


def test_the_terms_beat_full_tomography_thirty_times():
    learned, unconstrained = fit_qml(DATA, terms=TERMS), fit_qml(DATA, num_states=32, seed=0)
    assert 30 * infidelity(learned, RHO) < infidelity(unconstrained, RHO) < 0.15
    assert learned.p_value > 0.01 and not learned.misfit_terms


def test_two_errors_cover_the_truth_and_right_terms_raise_no_alarm():
    deviations, p_values = [], []
    for seed in range(40):
        terms, coefficients, data = random_chain(seed)
        state = fit_qml(data, terms=terms)
        deviations += list(abs(state.coefficients - coefficients) / state.coefficient_errors)
        p_values.append(state.p_value)
    assert 0.93 < np.mean(np.less(deviations, 2)) < 0.975
    assert np.mean(np.less(p_values, 0.05)) <= 0.1


def test_a_missing_term_is_exposed_and_named():
    weak = int(abs(abs(COEFFICIENTS) - 0.2).argmin())
    with pytest.warns(AccuracyWarning, match=TERMS[weak]):
        state = fit_qml(DATA, terms=TERMS[:weak] + TERMS[weak + 1 :])
    assert state.misfit_terms[0] == TERMS[weak]


def test_a_whole_hamiltonian_as_one_term_gives_the_temperature():
    state = fit_qml(DATA, terms=[SparsePauliOp(TERMS, 2500 * COEFFICIENTS)])
    assert 1 / state.coefficients[0] == pytest.approx(2500, rel=0.01)


@pytest.mark.parametrize(
    ("terms", "named"),
    [(["ZZ", "YI", "XX"], "of YI\\."), (["ZZ", "XI", "ZZ"], "of ZZ, ZZ\\."), (["II"], "of II\\.")],
)
def test_terms_that_the_bases_cannot_determine_are_named(terms, named):
    data = measure(np.eye(4) / 4, ["ZZ", "XX"], 100, np.random.default_rng(0))
    with pytest.raises(ValueError, match=named):
        fit_qml(data, terms=terms)


def test_a_frozen_state_is_right_though_its_coefficients_are_unbounded():
    terms = ["ZZ", "XI", "IX"]
    rho = gibbs(terms, [20, 10, 10])
    data = measure(rho, bases_for(terms), 4000, np.random.default_rng(0))
    with pytest.warns(SamplingWarning, match="too cold"):
        state = fit_qml(data, terms=terms)
    assert np.isinf(state.coefficient_errors).all() and infidelity(state, rho) < 0.01


@pytest.mark.parametrize("rank", [1, 3])
def test_without_terms_the_rank_is_found(rank):
    rho = random_density_matrix(16, rank, seed=0).data
    errors = np.tile([0.02, 0.06], (4, 1))
    state = fit_qml(measure(rho, all_bases(4), 2000, np.random.default_rng(0), errors), seed=0)
    assert state.num_states == rank and infidelity(state, rho) < 0.01


def test_few_bases_serve_only_if_they_fix_the_state():
    rng = np.random.default_rng(0)
    rho = random_density_matrix(16, 1, seed=0).data
    assert infidelity(fit_qml(measure(rho, all_bases(4)[::5], 1000, rng), seed=0), rho) < 0.01
    with pytest.raises(ValueError, match="cannot determine the state"):
        fit_qml(Measurements({"ZZ": {"00": 500, "11": 500}}), seed=0)


def test_learned_states_save_and_load(tmp_path):
    terms, _, data = random_chain(0)
    for state in (
        fit_qml(data, terms=terms),
        fit_qml(measure(np.eye(2) / 2, "XYZ", 99, np.random.default_rng(0))),
    ):
        save(state, tmp_path / "state")
        np.testing.assert_equal(vars(load(tmp_path / "state")), vars(state))
