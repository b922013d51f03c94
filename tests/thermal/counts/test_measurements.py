import numpy as np
import pandas as pd
import pytest
from qiskit import QuantumCircuit
from qiskit.primitives import StatevectorSampler
from qiskit.quantum_info import DensityMatrix, partial_trace, random_density_matrix, state_fidelity
from qiskit_aer.primitives import SamplerV2

from qiskit_adiabatic import load, save
from qiskit_adiabatic.thermal import Measurements, fit_qml, measurement_circuits
from qiskit_adiabatic.thermal.counts.likelihood import Likelihood
from tests.thermal.counts.experiments import bases_for, chain_terms, measure, turn


def test_counts_as_users_hold_them():
    forms = [
        {"XZZ": {"011": 3, "100": 2}},
        {"X ZZ": {"0 11": 3.0, "1 00": np.int8(2)}},
        {"XZZ": {"0x3": 3, 4: 2}},
        [("XZZ", {"011": 1, "100": 2}), ("XZZ", pd.Series({"011": 2}))],
        pd.DataFrame({"XZZ": {"011": 3, "100": 2}}),
    ]
    for form in forms:
        np.testing.assert_array_equal(Measurements(form).counts, [[0, 0, 0, 3, 2, 0, 0, 0]])


def test_an_unmeasured_qubit_may_have_a_bit_or_none():
    with_bit, without = ({"ZIX": counts} for counts in ({"110": 1, "100": 2}, {"10": 3}))
    np.testing.assert_array_equal(Measurements(with_bit).counts, Measurements(without).counts)
    state = fit_qml(Measurements({"ZI": {"0": 100, "1": 900}}, 0.05), terms=["ZI"])
    assert state.expectation("ZI") == pytest.approx(-0.8 / 0.9, abs=1e-3)


@pytest.mark.parametrize(
    ("counts", "errors", "cause"),
    [
        ({"XZ": {"000": 1}}, 0, "has 3 bits, but its basis XZ has 2"),
        ({"XZ": {}}, 0, "XZ are empty"),
        ({}, 0, "at least one basis"),
        ({"XQ": {"00": 1}}, 0, "letters X, Y, Z and I"),
        ({"XZ": {"00": 1}, "X": {"0": 1}}, 0, "different lengths"),
        ({"XZ": {"02": 1}}, 0, "made of 0 and 1"),
        ({"XZ": {"00": 0.5}}, 0, "whole numbers"),
        ({"Z" * 40: {"0" * 40: 1}}, 0, "limit of 10"),
        ({"XZ": {"00": 1}}, 0.5, "sum to less than 1"),
        ({"XZ": {"00": 1}}, [0.1] * 3, "shape"),
    ],
)
def test_errors_name_their_cause(counts, errors, cause):
    with pytest.raises(ValueError, match=cause):
        Measurements(counts, errors)


@pytest.mark.parametrize("sampler", [StatevectorSampler(seed=0), SamplerV2(seed=0)], ids=type)
def test_a_sampler_s_result_gives_back_the_state_of_the_chosen_qubits(sampler):
    circuit = QuantumCircuit(3, 1)
    circuit.ry(0.7, 1)
    circuit.rx(1.1, 2)
    circuit.cx(1, 2)
    circuit.ry(0.5, 0)
    circuit.cx(0, 1)
    result = sampler.run(measurement_circuits(circuit, qubits=[1, 2]), shots=20_000).result()
    state = fit_qml(Measurements.from_result(result), seed=0)
    assert (
        state_fidelity(state.density_matrix(), partial_trace(DensityMatrix(circuit), [0])) > 0.998
    )


def test_a_chain_needs_nine_bases_that_measure_every_term():
    terms = chain_terms(8)
    bases = bases_for(terms)
    assert len(bases) == 9
    for term in terms:
        assert any(all(a in ("I", b) for a, b in zip(term, each, strict=True)) for each in bases)


def test_the_likelihood_matches_plain_matrices_and_its_gradient_differences():
    rng = np.random.default_rng(0)
    rho, other = (random_density_matrix(8, seed=seed).data for seed in (0, 1))
    bases, errors = ["XYZ", "YYX", "ZXY"], rng.uniform(0, 0.2, (3, 2))
    exact = [np.diag(turn(basis) @ rho @ turn(basis).conj().T).real for basis in bases]
    np.testing.assert_allclose(Likelihood(measure(rho, bases, 9, rng)).probabilities(rho).T, exact)
    data = measure(rho, bases, 10**12, rng, errors)
    likelihood = Likelihood(data)
    np.testing.assert_allclose(likelihood.probabilities(rho).T, data.counts / 10**12, atol=3e-6)
    step = 1e-6 * (other - rho)
    difference = (likelihood.loss(other + step)[0] - likelihood.loss(other - step)[0]) / 2
    assert np.vdot(likelihood.loss(other)[1], step).real == pytest.approx(difference, rel=1e-6)


def test_measurements_save_and_load_and_terms_may_be_a_column(tmp_path):
    data = Measurements({"XI": {"00": 30, "10": 70}, "ZZ": {"01": 60, "11": 40}}, [0.01, 0.02])
    save(data, tmp_path / "counts")
    np.testing.assert_equal(vars(load(tmp_path / "counts")), vars(data))
    fair = Measurements({"X": {"0": 30, "1": 70}})
    assert fit_qml(fair, terms=pd.Series(["X"])).expectation("X") == pytest.approx(-0.4, abs=1e-3)


def test_a_job_or_a_result_in_the_wrong_place_is_named():
    job = StatevectorSampler().run(measurement_circuits(QuantumCircuit(1)), shots=10)
    with pytest.raises(TypeError, match=r"run\(...\).result\(\)"):
        Measurements.from_result(job)
    with pytest.raises(TypeError, match="from_result"):
        fit_qml(job.result(), terms=["Z"])
