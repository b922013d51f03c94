"""Thermal states of operators, against SciPy's exponential and free fermions."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from qiskit.quantum_info import (
    DensityMatrix,
    SparsePauliOp,
    Statevector,
    partial_trace,
    random_density_matrix,
    random_hermitian,
)
from scipy.linalg import expm, logm
from threadpoolctl import ThreadpoolController

from qiskit_adiabatic.thermal import fit_qvi, gibbs_state, relative_entropy

ISING, HEISENBERG = {"ZZ": -1, "X": -0.8}, {"XX": 1, "YY": 1, "ZZ": 1}
TWISTED = {"XY": 1, "YX": -1}


def chain(n, couplings):
    terms = [
        (label, range(i, i + len(label)), value)
        for label, value in couplings.items()
        for i in range(n + 1 - len(label))
    ]
    return SparsePauliOp.from_sparse_list(terms, n)


def exponential(matrix, temperature):
    rho = expm(-(matrix if matrix.imag.any() else matrix.real) / temperature)
    return rho / rho.trace()


@pytest.mark.parametrize("couplings", [ISING, HEISENBERG])
def test_ten_qubit_chains(couplings):
    operator = chain(10, couplings)
    exact = exponential(operator.to_matrix(), 0.7)
    for rho in fit_qvi(operator, 0.7).density_matrix(), gibbs_state(operator, 0.7):
        assert abs(np.linalg.eigvalsh(rho.data.real - exact)).sum() / 2 < 1e-10


@given(st.integers(0, 10**6), st.sampled_from([2, 3, 8, 50]), st.floats(0.2, 50))
def test_complex_operators(seed, dim, temperature):
    operator, observable = (random_hermitian(dim, seed=seed + k) for k in (0, 1))
    exact, state = exponential(operator.data, temperature), fit_qvi(operator, temperature)
    assert state.density_matrix().is_valid()
    assert_allclose(gibbs_state(operator, temperature).data, exact, atol=1e-10)
    assert_allclose(state.expectation(observable), np.vdot(exact, observable.data).real, atol=1e-9)
    trial = random_density_matrix(dim, seed=seed).data
    free_energy = np.vdot(trial, operator.data + temperature * logm(trial)).real
    excess = (free_energy - state.free_energy) / temperature
    assert_allclose(relative_entropy(trial, state), excess, atol=1e-8)


@pytest.mark.parametrize("couplings", [TWISTED, {"ZZ": 1}, {"YZ": 1, "X": 1}])
def test_symmetry_sectors(couplings):
    operator = chain(7, couplings)
    assert_allclose(gibbs_state(operator, 1).data, exponential(operator.to_matrix(), 1), atol=1e-13)


def free_fermions(n):
    """Return the levels of the twisted chain."""
    levels = np.zeros(1)
    for mode in 4 * np.cos(np.pi * np.arange(1, n + 1) / (n + 1)):
        levels = np.append(levels, levels + mode)
    return np.sort(levels)


def test_the_rank_of_a_large_operator_grows():
    levels, state = free_fermions(13), fit_qvi(chain(13, TWISTED), 0.15)
    weights = np.exp((levels[0] - levels) / 0.15)
    assert state.method == "matrix-free"
    assert_allclose(state.energies, levels[: state.num_states], atol=1e-8, rtol=0)
    assert levels[state.num_states] - levels[state.num_states - 1] > 1e-6
    assert state.missing_weight < 1e-7
    assert_allclose(state.missing_weight, weights[state.num_states :].sum() / weights.sum(), 0.5)
    assert fit_qvi(chain(13, TWISTED), 0).probabilities == pytest.approx([0.5, 0.5])


def test_a_hot_large_operator():
    for qubits, temperature, needed in (13, 0.7, "about"), (24, 2, "over 4"):
        with pytest.raises(ValueError, match=f"is too high .* takes {needed}.*thermodynamics"):
            fit_qvi(chain(qubits, TWISTED), temperature)
    with pytest.warns(UserWarning, match="thermal weight"):
        state = fit_qvi(chain(13, TWISTED), 1, num_states=6)
    weights = np.exp(-free_fermions(13))
    assert_allclose(state.missing_weight, weights[6:].sum() / weights.sum(), rtol=0.1)
    assert fit_qvi(chain(11, HEISENBERG), 2).num_states == 2048


def test_reduced_states():
    state = fit_qvi(random_hermitian(16, seed=1), 1)
    expected = partial_trace(state.density_matrix(), [0, 2])
    assert state.reduced([1, 3]) == expected
    assert state.reduced([3, 1]) == expected.reverse_qargs()
    large = fit_qvi(chain(14, ISING | {"Z": 0.3}), 0.1)
    pair = large.reduced([0, 1]).expectation_value(SparsePauliOp("XZ"))
    assert_allclose(pair, large.expectation("I" * 12 + "XZ"), atol=1e-12)
    with pytest.raises(ValueError, match="limit"):
        large.density_matrix()


def test_adam_on_a_complex_operator():
    operator = random_hermitian(4, seed=2)
    state = fit_qvi(operator, 3, method="adam", c_perp=10, num_steps=8000)
    assert_allclose(state.density_matrix().data, exponential(operator.data, 3), atol=1e-4)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("temperature", [0, 1e-300, 0.001])
def test_cold_states(temperature):
    state = fit_qvi("Z", temperature)
    assert (state.free_energy, state.entropy, state.heat_capacity) == (-1, 0, 0)
    assert state.density_matrix() == gibbs_state("Z", temperature) == DensityMatrix.from_label("1")
    assert_allclose(fit_qvi(chain(3, HEISENBERG), temperature).entropy, np.log(2))


def test_relative_entropy_at_the_edges():
    plus = Statevector.from_label("+")
    assert relative_entropy("0", plus) == relative_entropy("0", DensityMatrix(plus)) == np.inf
    assert relative_entropy(plus, DensityMatrix(plus)) == pytest.approx(0, abs=1e-14)
    assert relative_entropy(plus, gibbs_state("Z", 1 / 20)) == pytest.approx(20)
    for beta in 20, 1e4:
        assert relative_entropy(plus, fit_qvi("Z", 1 / beta)) == pytest.approx(beta)
    assert relative_entropy(plus, fit_qvi("Z", 0)) == np.inf


@pytest.mark.parametrize(
    "call, error, cause",
    [
        (lambda: fit_qvi([[0, 1], [0, 0]], 1), ValueError, "system must be Hermitian"),
        (lambda: fit_qvi(np.square, 1), TypeError, "Particle"),
        (lambda: fit_qvi("Z", 1, num_states=3), ValueError, "num_states"),
        (lambda: fit_qvi("Z", np.nan), ValueError, "temperature"),
        (lambda: fit_qvi("Z" * 40, 1), ValueError, "limit"),
        (lambda: gibbs_state("Z" * 13, 1), ValueError, "limit"),
        (lambda: fit_qvi("Z", 1).expectation("ZZ"), ValueError, "observable"),
        (lambda: fit_qvi("ZZ", 1).reduced([0, 0]), ValueError, "qubits"),
        (lambda: relative_entropy(np.eye(2), "0"), ValueError, "rho"),
        (lambda: relative_entropy("0", "00"), ValueError, "same system"),
    ],
)
def test_errors_name_their_cause(call, error, cause):
    with pytest.raises(error, match=cause):
        call()


def test_a_huge_multiplet_of_no_weight_is_left_alone():
    ring = SparsePauliOp.from_sparse_list([("ZZ", [i, (i + 1) % 13], 1) for i in range(13)], 13)
    assert_allclose(fit_qvi(ring, 0.1).energies, [-11] * 26)  # the next level holds 572 states


@pytest.mark.parametrize("couplings", [ISING, HEISENBERG, {"ZZ": 1}, {"YZ": 1, "X": 0.3}, TWISTED])
@pytest.mark.parametrize("temperature", [0, 0.5])
def test_gibbs_state_by_sectors(couplings, temperature):
    levels, vectors = np.linalg.eigh((operator := chain(7, couplings)).to_matrix())
    gaps = levels - levels[0]
    weights = np.exp(-gaps / temperature) if temperature else gaps < 1e-10
    exact = vectors * weights / weights.sum() @ vectors.conj().T
    assert_allclose(gibbs_state(operator, temperature).data, exact, atol=1e-11)


def test_a_large_fit_keeps_blas_off_the_other_cores(monkeypatch):
    libraries, seen, vdot = ThreadpoolController().select(user_api="blas"), set(), np.vdot

    def spy(left, right):
        seen.update(library.num_threads for library in libraries.lib_controllers)
        return vdot(left, right)

    monkeypatch.setattr(np, "vdot", spy)
    with libraries.limit(limits=2):
        fit_qvi(chain(13, HEISENBERG), 0.05)
    assert seen == {1}


def test_a_state_of_low_rank_knows_how_far_it_can_be_warmed():
    state = fit_qvi(chain(13, TWISTED), 0.1)
    assert state.at(0.11, tolerance=1e-4).energy > state.energy
    with pytest.raises(ValueError, match="leave out about"):
        state.at(1)
