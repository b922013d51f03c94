"""Grown circuits: their states, their lengths, and their fidelity on a noisy device."""

import numpy as np
import pytest
from qiskit import transpile
from qiskit.providers.fake_provider import GenericBackendV2
from qiskit.quantum_info import (
    DensityMatrix,
    Operator,
    SparsePauliOp,
    Statevector,
    partial_trace,
    random_pauli_list,
    state_fidelity,
)
from qiskit.transpiler import CouplingMap
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel, depolarizing_error
from qiskit_ibm_runtime.fake_provider import FakeMumbaiV2

from qiskit_adiabatic import load, save
from qiskit_adiabatic.thermal import fit_circuit_qvi
from qiskit_adiabatic.thermal.circuits.loading import loadings
from tests.thermal.circuits.test_circuit_qvi import gibbs, heisenberg, ising, two_local

EXACT_CX = {1: 1, 2: 6, 3: 30, 4: 115}  # one general unitary, and general weights with ancillas


def num_cx(circuit):
    return (
        transpile(circuit, basis_gates=["u", "cx"], optimization_level=0).count_ops().get("cx", 0)
    )


def prepared(state):
    circuit = state.circuit()
    ancillas = range(len(state.vectors).bit_length() - 1, circuit.num_qubits)
    return partial_trace(Statevector(circuit), ancillas).data


def noisy_fidelity(circuit, backend, exact):
    """Return the fidelity after the default transpilation, and the number of two-qubit gates."""
    routed = transpile(circuit, backend, seed_transpiler=0)
    count = routed.num_nonlocal_gates()
    places = routed.layout.final_index_layout() if routed.layout else range(routed.num_qubits)
    routed.save_density_matrix(places[: exact.num_qubits])
    simulator = AerSimulator.from_backend(backend, method="density_matrix")
    return state_fidelity(simulator.run(routed).result().data()["density_matrix"], exact), count


def check_a_random_operator(seed):
    """Fit a few strings with degenerate levels, shifted and rescaled, at any temperature."""
    rng = np.random.default_rng(seed)
    width, count = int(rng.integers(1, 4)), int(rng.integers(1, 6))
    weights = rng.choice([-1, 1], count) if seed % 2 else rng.normal(size=count)
    operator = SparsePauliOp(random_pauli_list(width, count, seed=rng, phase=False), weights)
    temperature, unit = rng.choice([0, 0.1, 1, 10]), rng.choice([1e-20, 1, 1e9])
    shifted = unit * (operator + SparsePauliOp("I" * width, 1000))
    state = fit_circuit_qvi(shifted, unit * temperature, seed=seed, progress=False)
    levels, vectors = np.linalg.eigh(operator.to_matrix())
    odds = np.exp((levels[0] - levels) / (temperature or 1e-7))
    exact = DensityMatrix(vectors * odds / odds.sum() @ vectors.conj().T)
    matrix = state.density_matrix()
    infidelity = 1 - state_fidelity(matrix, exact, validate=False)
    assert infidelity < 2e-5
    np.testing.assert_allclose(prepared(state), matrix.data, atol=1e-9)
    along_track = state.initial_state().evolve(Operator(state.track().to_circuit()))
    np.testing.assert_allclose(along_track.data, matrix.data, atol=1e-9)
    assert num_cx(state.circuit()) <= EXACT_CX[width]
    return infidelity


@pytest.mark.parametrize("seed", range(20))
def test_random_operators(seed):
    check_a_random_operator(seed)


@pytest.mark.parametrize(("model", "most"), [(ising, 20), (heisenberg, 110), (two_local, 115)])
def test_the_default_is_never_longer_than_exact_synthesis(model, most):
    state = fit_circuit_qvi(model(4), 1, seed=0)
    assert num_cx(state.circuit()) <= most and state.excess < 1e-5
    np.testing.assert_allclose(prepared(state), state.density_matrix().data, atol=1e-9)


@pytest.mark.parametrize("temperature", [0, 0.05])
def test_a_pure_state_takes_no_ancillas(temperature):
    state = fit_circuit_qvi(heisenberg(4), temperature, seed=0)
    assert state.circuit().num_qubits == 4 and num_cx(state.circuit()) <= 11
    assert not state.circuit(ancillas=False).clbits
    assert state_fidelity(prepared(state), gibbs(heisenberg(4), 20)) > 1 - 1e-5


def test_max_cx_bounds_the_whole_preparation():
    excesses = []
    for max_cx in 0, 5, 12, 24:
        state = fit_circuit_qvi(heisenberg(4), 1, max_cx=max_cx, seed=0)
        assert num_cx(state.circuit()) <= max_cx
        np.testing.assert_allclose(prepared(state), state.density_matrix().data, atol=1e-9)
        excesses.append(state.excess)
    assert excesses == sorted(excesses, reverse=True) and excesses[-1] < 0.1


@pytest.mark.parametrize(("model", "least"), [(ising, 0.94), (heisenberg, 0.89)])
def test_fidelity_on_a_fake_device(model, least):
    backend = FakeMumbaiV2()
    state = fit_circuit_qvi(model(4), 1, backend=backend, seed=0)
    fidelity, _ = noisy_fidelity(state.circuit(), backend, gibbs(model(4), 1))
    assert fidelity >= least and state.noisy_fidelity == pytest.approx(fidelity, abs=1e-6)


@pytest.mark.parametrize("width", [3, 6])
def test_a_line_is_followed_and_routing_counts_against_max_cx(width):
    backend = GenericBackendV2(2 * width, coupling_map=CouplingMap.from_line(2 * width), seed=0)
    state = fit_circuit_qvi(ising(width), 1, backend=backend, max_cx=10, seed=0)
    assert all(np.ptp(qubits) <= 1 for _, _, qubits in state.gates)
    circuit = state.circuit(ancillas=width == 3)
    assert 0 < transpile(circuit, backend, seed_transpiler=0).num_nonlocal_gates() <= 10


def test_more_noise_gives_a_shorter_circuit():
    counts = []
    for error in 1e-5, 0.2:
        noise = NoiseModel()
        noise.add_all_qubit_quantum_error(depolarizing_error(error, 2), "cx")
        state = fit_circuit_qvi(heisenberg(3), 1, backend=AerSimulator(noise_model=noise), seed=0)
        counts.append(num_cx(state.circuit()))
    assert counts[0] > counts[1]


def test_the_short_circuit_is_saved(tmp_path):
    state = fit_circuit_qvi(ising(3), 1, seed=0)
    save(state, tmp_path / "state.npz")
    assert load(tmp_path / "state.npz").circuit() == state.circuit()


def test_loadings_run_from_a_pure_state_to_boltzmann_weights():
    energies = np.random.default_rng(0).normal(size=8)
    steps = list(loadings(energies, [(0, 1), (0, 2), (1, 2)]))
    assert (steps[0].num_cx, steps[-1].num_cx) == (0, 7)
    np.testing.assert_array_equal(np.exp(steps[0].log_weights), energies == energies.min())
    odds = np.exp(-energies)
    np.testing.assert_allclose(np.exp(steps[-1].log_weights), odds / odds.sum())
    assert (np.diff([step.free_energy for step in steps]) < 0).all()
