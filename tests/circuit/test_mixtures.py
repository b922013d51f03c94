import pickle

import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.primitives import StatevectorEstimator, StatevectorSampler
from qiskit.quantum_info import SparsePauliOp, Statevector, partial_trace, random_unitary

from qiskit_adiabatic.circuit import mixtures
from qiskit_adiabatic.thermal import fit_qvi
from tests.circuit.awkward_states import tiny_tailed_state

CHAIN = SparsePauliOp(["ZZ", "XI", "IX", "ZI"])


def prepared(root):
    circuit = mixtures.preparation(*mixtures.eigenbasis(root), ancillas=True)
    ancillas = range(len(root).bit_length() - 1, circuit.num_qubits)
    return partial_trace(Statevector(circuit), ancillas).data, len(ancillas)


def test_two_hundred_pure_states_with_tiny_tails_need_no_ancillas():
    for seed in range(200):
        state = tiny_tailed_state(seed, max_qubits=5)
        matrix, num_ancillas = prepared(state[:, None])
        np.testing.assert_allclose(matrix, np.outer(state, state.conj()), rtol=0, atol=1e-12)
        assert num_ancillas == 0


def test_two_hundred_mixtures_whose_weights_or_vectors_have_tiny_tails():
    for seed in range(200):
        state = tiny_tailed_state(seed, max_qubits=3)
        root = random_unitary(len(state), seed=seed).data * state
        if seed % 2:
            root = np.column_stack([0.8 * state, 0.6 * state[::-1]])
        np.testing.assert_allclose(prepared(root)[0], root @ root.conj().T, rtol=0, atol=1e-11)


def test_only_mixed_qubits_get_an_ancilla():
    weights = np.kron([0.3, 0.7], [0, 1])
    assert mixtures.preparation(weights, QuantumCircuit(2), ancillas=True).num_qubits == 3


@pytest.mark.parametrize(
    ("primitive", "settings"),
    [
        (lambda rng: StatevectorSampler(default_shots=100, seed=rng), {}),
        (lambda rng: StatevectorSampler(default_shots=100, seed=rng), {"ancillas": True}),
        (lambda rng: StatevectorEstimator(default_precision=0.1, seed=rng), {}),
        (lambda rng: StatevectorEstimator(), {"num_samples": 100}),
    ],
)
def test_the_standard_error_matches_the_scatter(primitive, settings):
    state, rng = fit_qvi(CHAIN, 2.0), np.random.default_rng(0)
    estimates = [state.estimate(3 * CHAIN, primitive(rng), seed=k, **settings) for k in range(40)]
    scores = [(each - 3 * state.energy) / each.error for each in estimates]
    assert 0.7 < np.sqrt(np.mean(np.square(scores))) < 1.3


def test_an_estimate_is_a_float_in_any_units():
    state = fit_qvi(CHAIN, 2.0)
    estimate = pickle.loads(pickle.dumps(state.estimate(1e-20 * CHAIN, StatevectorEstimator())))
    assert isinstance(estimate, float) and estimate.error == 0
    assert 1e20 * estimate.value == pytest.approx(state.energy)
    with pytest.raises(ValueError, match="num_samples cannot go with ancillas"):
        state.estimate(CHAIN, StatevectorEstimator(), ancillas=True, num_samples=5)
