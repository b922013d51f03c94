from functools import reduce
from itertools import combinations, product

import numpy as np
import pytest
from qiskit import QuantumCircuit, transpile
from qiskit.circuit.library import efficient_su2
from qiskit.quantum_info import (
    DensityMatrix,
    SparsePauliOp,
    random_hermitian,
    random_pauli_list,
    state_fidelity,
)
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel, depolarizing_error
from qiskit_aer.primitives import EstimatorV2, SamplerV2
from scipy.linalg import expm
from scipy.optimize import approx_fprime

from qiskit_adiabatic import AccuracyWarning, ConstantSpeed, Counterdiabatic, evolve
from qiskit_adiabatic.algebra import as_hermitian
from qiskit_adiabatic.thermal import Particle, fit_circuit_qvi, fit_qvi, relative_entropy
from qiskit_adiabatic.thermal.circuits.descent import FreeEnergy


def heisenberg(n, ring=False):
    bonds = [(p * 2, [i, (i + 1) % n], 1) for i in range(n - 1 + ring) for p in "XYZ"]
    return SparsePauliOp.from_sparse_list(bonds, n)


def ising(n):
    terms = [("ZZ", [i, i + 1], -1) for i in range(n - 1)] + [("X", [i], -1) for i in range(n)]
    return SparsePauliOp.from_sparse_list(terms, n)


def two_local(n):
    rng = np.random.default_rng(0)
    places = [qubits for size in (1, 2) for qubits in combinations(range(n), size)]
    terms = [("".join(p), q, rng.normal()) for q in places for p in product("XYZ", repeat=len(q))]
    return SparsePauliOp.from_sparse_list(terms, n)


def gibbs(operator, beta):
    matrix = expm(-beta * operator.to_matrix())
    return DensityMatrix(matrix / matrix.trace())


def on_aer(circuit, width, shots=1):
    aer = AerSimulator(method="statevector", seed_simulator=0)
    circuit.save_density_matrix(range(width))
    circuit = transpile(circuit, aer, optimization_level=1)  # Level 2 drops angles below 1e-6.
    return aer.run(circuit, shots=shots).result().data()["density_matrix"].data


@pytest.fixture(scope="module")
def state():
    return fit_circuit_qvi(ising(3), 1.0, seed=0)


def test_the_heisenberg_ring():
    state = fit_circuit_qvi(heisenberg(4, ring=True), 0.5, seed=0)
    assert 2 * state.free_energy == pytest.approx(-16.00100667, abs=1e-4)
    assert "upper bound" in repr(state)


@pytest.mark.parametrize(
    ("model", "n", "beta"),
    [(ising, 4, 30), (heisenberg, 4, 1), (ising, 6, 2), (heisenberg, 6, 0.5), (two_local, 3, 1)],
)
def test_fidelity_with_the_gibbs_state(model, n, beta):
    state = fit_circuit_qvi(model(n), 1 / beta, seed=0)
    fidelity = state_fidelity(state.density_matrix(), gibbs(model(n), beta))
    assert fidelity >= (0.999 if n == 6 else 0.99999)


@pytest.mark.parametrize("operator", ["Y", "ZZ", "II", random_hermitian(4, seed=0)])
def test_small_diagonal_and_dense_operators(operator):
    exact = gibbs(as_hermitian(operator).paulis, 1).data
    np.testing.assert_allclose(
        fit_circuit_qvi(operator, 1, seed=0).density_matrix(), exact, atol=3e-3
    )


@pytest.mark.parametrize("weights", ["general", "product"])
def test_a_given_circuit_is_an_upper_bound_by_its_relative_entropy(weights):
    circuit = efficient_su2(3, reps=1)
    state = fit_circuit_qvi(heisenberg(3), 2, circuit=circuit, weights=weights, seed=0)
    rho = state.density_matrix()
    assert state.excess == pytest.approx(2 * relative_entropy(rho, gibbs(heisenberg(3), 0.5)))
    rotated = state.initial_state().evolve(circuit.assign_parameters(state.parameters))
    np.testing.assert_allclose(rotated.data, rho.data, atol=1e-12)
    np.testing.assert_allclose(on_aer(state.circuit(), 3), rho.data, atol=1e-9)


def test_product_weights_solve_free_fermions():
    state = fit_circuit_qvi(ising(3), 1, weights="product", seed=0)
    weights = state.initial_state()
    marginals = [weights.probabilities([qubit]) for qubit in (2, 1, 0)]
    np.testing.assert_allclose(weights.probabilities(), reduce(np.kron, marginals), atol=1e-12)
    assert state.excess < 1e-4


@pytest.mark.parametrize("seed", range(5))
def test_one_layer_escapes_its_local_minimum(seed):
    assert fit_circuit_qvi(heisenberg(4), 1, num_layers=1, seed=seed).excess <= 0.1


@pytest.mark.parametrize("settings", [{"num_layers": 1}, {"max_cx": 4}])
def test_a_missed_tolerance_is_reported(settings):
    with pytest.warns(AccuracyWarning, match="tolerance is 1e-06"):
        fit_circuit_qvi(heisenberg(4), 1, tolerance=1e-6, seed=0, **settings)


def test_another_temperature_renews_the_excess():
    state = fit_circuit_qvi(heisenberg(3), 1, max_cx=6, seed=0).at(2)
    exact = 2 * relative_entropy(state.density_matrix(), gibbs(heisenberg(3), 0.5))
    assert state.excess == pytest.approx(exact) and exact > 1e-3


@pytest.mark.parametrize("odds", [0, 3])
def test_the_gradient(odds):
    objective = FreeEnergy(two_local(3), efficient_su2(3, reps=1), odds > 0)
    values = np.random.default_rng(0).normal(size=12 + odds)
    numeric = approx_fprime(values, lambda v: objective(v, 0.7)[0])
    np.testing.assert_allclose(objective(values, 0.7)[1], numeric, atol=1e-6)


def test_aer_prepares_the_state(state):
    for each in state, fit_qvi(two_local(3), 1), fit_qvi(heisenberg(3), 0):
        exact = each.density_matrix().data
        np.testing.assert_allclose(on_aer(each.circuit(), 3), exact, rtol=0, atol=1e-9)
        sampling = each.circuit(ancillas=False)
        assert sampling.num_qubits == 3
        np.testing.assert_allclose(on_aer(sampling, 3, shots=4000), exact, atol=0.03)
    particle = fit_qvi(Particle(lambda x: x**2 / 2), 1)
    np.testing.assert_allclose(
        on_aer(particle.circuit(4), 4), particle.density_matrix(4), atol=1e-9
    )


@pytest.mark.parametrize("ancillas", [False, True])
def test_estimates_through_primitives(state, ancillas):
    exact = state.expectation(ising(3))
    assert state.estimate(ising(3), EstimatorV2(), ancillas=ancillas) == pytest.approx(exact)
    sampler = SamplerV2(default_shots=10_000, seed=0)
    settings = {"ancillas": True} if ancillas else {"num_samples": 10_000, "seed": 0}
    sampled = state.estimate(ising(3), sampler, **settings)
    assert sampled == pytest.approx(exact, abs=0.08)
    noise = NoiseModel()
    noise.add_all_qubit_quantum_error(depolarizing_error(0.01, 2), "cx")
    noisy = EstimatorV2(options={"backend_options": {"noise_model": noise}})
    assert exact + 0.1 < state.estimate(ising(3), noisy, ancillas=ancillas) < 0


def test_a_slow_run_reaches_the_learned_state():
    state = fit_circuit_qvi(heisenberg(4), 1, seed=0)

    def distance(timing):
        reached = evolve(state.track(), timing, initial_state=state.initial_state()).final_state
        return abs(np.linalg.eigvalsh(reached.data - state.density_matrix().data)).sum() / 2

    distances = [distance(ConstantSpeed(g=g)) for g in (1, 30, 1000, 30_000)]
    assert distances == sorted(distances, reverse=True) and distances[-1] < 1e-3
    assert distance(Counterdiabatic(g=0.1)) < 1e-10


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"temperature": -1}, "temperature"),
        ({"operator": "Z" * 20}, "limit"),
        ({"operator": np.eye(3)}, "qubits"),
        ({"circuit": QuantumCircuit(3)}, "circuit"),
        ({"weights": "x"}, "weights"),
        ({"max_cx": -1}, "max_cx"),
        ({"max_cx": 5, "num_layers": 1}, "drop circuit and num_layers"),
    ],
)
def test_bad_input_is_named(settings, cause):
    with pytest.raises(ValueError, match=cause):
        fit_circuit_qvi(**{"operator": "XX", "temperature": 1} | settings)


@pytest.mark.parametrize("settings", [{}, {"num_layers": 6}])
def test_too_many_terms_are_refused(settings):
    terms = SparsePauliOp(random_pauli_list(12, 3000, seed=0, phase=False))
    with pytest.raises(ValueError, match="above the limit"):
        fit_circuit_qvi(terms, 1, **settings)
