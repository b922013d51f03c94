from functools import reduce

import numpy as np
import pytest
from qiskit import QuantumCircuit, transpile
from qiskit.quantum_info import SparsePauliOp, Statevector, random_statevector

from qiskit_adiabatic.circuit import state_preparation
from qiskit_adiabatic.circuit.preparation import with_exact_preparations
from tests.circuit.awkward_states import tiny_tailed_state


def assert_prepares(state):
    circuit = state_preparation(state)
    np.testing.assert_allclose(Statevector(circuit).data, state, rtol=0, atol=1e-12)
    width = circuit.num_qubits
    assert circuit.count_ops().get("cx", 0) <= 2**width - width - 1
    return circuit


def test_two_hundred_states_with_tiny_tails():
    for seed in range(200):
        assert_prepares(tiny_tailed_state(seed))


def test_a_narrow_gaussian_survives_transpilation():
    state = np.exp(-(((np.arange(64) - 31.5) / 2) ** 2))
    circuit = transpile(state_preparation(state), basis_gates=["rz", "sx", "cx"])
    assert Statevector(circuit).expectation_value(SparsePauliOp("X" * 6)) == pytest.approx(1)


@pytest.mark.parametrize("width", [3, 4, 6, 7])
@pytest.mark.parametrize("bonds", [["XX", "YY", "ZZ"], ["ZZ", "XI"]])
def test_real_ground_states_need_no_rz(width, bonds):
    terms = [(bond, [q, (q + 1) % width], 1) for q in range(width) for bond in bonds]
    matrix = SparsePauliOp.from_sparse_list(terms, width).to_matrix().real
    assert "rz" not in assert_prepares(np.linalg.eigh(matrix)[1][:, 0]).count_ops()


def test_product_states_need_no_cx_and_ghz_states_few():
    factors = [random_statevector(2, seed=seed).data for seed in range(10)] + [[0, 1], [1, 0]]
    assert "cx" not in assert_prepares(reduce(np.kron, factors)).count_ops()
    ghz = np.r_[1, np.zeros(254), 1] / 2**0.5
    assert assert_prepares(ghz).count_ops()["cx"] == 7


def test_amplitudes_are_padded_and_normalised():
    state = Statevector(state_preparation([3e-200, 0, 4e-200j])).data
    np.testing.assert_allclose(state, [0.6, 0, 0.8j, 0], atol=1e-15)


@pytest.mark.parametrize("amplitudes", [[0, 0], [1, np.nan], np.eye(2), [], np.ones(2**19)])
def test_bad_amplitudes_are_refused(amplitudes):
    with pytest.raises(ValueError, match="amplitudes must|above the limit"):
        state_preparation(amplitudes)


def test_qiskit_preparations_are_mended_at_any_depth():
    state = np.exp(-(((np.arange(64) - 31.5) / 2) ** 2))
    inner = QuantumCircuit(6)
    inner.initialize(state, normalize=True)
    circuit = QuantumCircuit(6)
    circuit.append(inner.to_instruction(), circuit.qubits)
    unrolled = transpile(
        with_exact_preparations(circuit), basis_gates=["u", "cx"], optimization_level=0
    )
    np.testing.assert_allclose(Statevector(unrolled), state / np.linalg.norm(state), atol=1e-12)
