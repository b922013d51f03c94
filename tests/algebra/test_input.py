import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from qiskit import QuantumCircuit
from qiskit.quantum_info import Operator, SparsePauliOp, random_hermitian
from scipy.linalg import hadamard

from qiskit_adiabatic.algebra import as_hermitian, paulis
from qiskit_adiabatic.algebra.operators import hermitian_parts, is_operator_list
from qiskit_adiabatic.algebra.states import as_state


@given(st.integers(1, 4), st.integers(0, 1000))
def test_masks_describe_the_matrix(num_qubits, seed):
    matrix = random_hermitian(2**num_qubits, seed=seed).data
    rows = np.arange(len(matrix))
    for masks in paulis.masks_of(as_hermitian(matrix).paulis), paulis.masks_of_matrix(matrix):
        rebuilt = np.zeros_like(matrix)
        for x, z, coeff in zip(*masks, strict=True):
            rebuilt[rows, rows ^ x] += coeff * paulis.parity_signs(rows & z)
        np.testing.assert_allclose(rebuilt, matrix, atol=1e-12)
        summed = paulis.to_pauli_sum(masks, num_qubits)
        np.testing.assert_allclose(summed.to_matrix(), matrix, atol=1e-12)


def test_walsh_hadamard_matches_scipy():
    values = np.random.default_rng(0).normal(size=(16, 3))
    np.testing.assert_allclose(paulis.walsh_hadamard(values), hadamard(16) @ values, atol=1e-13)


@pytest.mark.parametrize("operator", ["Z", SparsePauliOp("Z"), np.diag([1, -1])], ids=type)
def test_what_is_cached_cannot_be_changed(operator):
    shared = as_hermitian(operator)
    for array in shared.paulis.coeffs, shared.paulis.paulis.z, shared.matrix, *shared.eigh:
        with pytest.raises(ValueError, match="read-only"):
            array[:] = 0
    assert as_hermitian(operator).paulis == SparsePauliOp("Z")


@pytest.mark.parametrize("form", [np.asarray, SparsePauliOp.from_operator])
def test_an_operator_splits_into_hermitian_parts(form):
    lowering = np.array([[0, 1], [0, 0]])
    real, imaginary = hermitian_parts(form(lowering), "observable")
    np.testing.assert_allclose(real.matrix + 1j * imaginary.matrix, lowering)
    assert hermitian_parts(form(lowering + lowering.T), "observable")[1] is None


def test_a_list_of_operators_is_not_taken_for_a_matrix():
    wide = SparsePauliOp("Z" * 30)
    for several in [wide, wide], ["X"], [np.eye(2), np.eye(2)], [[0, 0, 1]], [Operator(np.eye(2))]:
        assert is_operator_list(several)
    for one in wide, "X", [0, 0, 1], [[0, 1], [1, 0]], np.eye(3):
        assert not is_operator_list(one)
    with pytest.raises(TypeError, match="one operator, got a list of 2"):
        as_hermitian([wide, wide])


@pytest.mark.filterwarnings("ignore:matplotlib not found")
def test_every_form_of_a_state_and_of_a_qutip_operator():
    import qutip

    flipped = QuantumCircuit(1)
    flipped.x(0)
    for state in "1", 1, [0, 1], np.float32([[0], [1]]), flipped, qutip.basis(2, 1):
        np.testing.assert_array_equal(as_state(state, 2), [0, 1])
    np.testing.assert_array_equal(as_state(qutip.fock_dm(3, 2)), np.diag([0, 0, 1]))
    np.testing.assert_array_equal(as_hermitian(qutip.num(3)).matrix, np.diag([0, 1, 2]))


@pytest.mark.parametrize(
    ("state", "cause"),
    [(2, "at most 1"), ([1, 1], "normalised"), ("0" * 40, "2 levels"), (np.diag([2, -1]), "negat")],
)
def test_a_bad_state_is_named(state, cause):
    with pytest.raises(ValueError, match=cause):
        as_state(state, 2)
