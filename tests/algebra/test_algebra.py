import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from qiskit.circuit import Parameter
from qiskit.quantum_info import (
    Operator,
    Pauli,
    SparseObservable,
    SparsePauliOp,
    random_hermitian,
    random_unitary,
)
from scipy import sparse
from scipy.linalg import expm

from qiskit_adiabatic import algebra

dims, seeds = st.integers(2, 6), st.integers(0, 10**6)
Y = np.array([[0, -1j], [1j, 0]])


def test_basis_starts_with_the_paulis():
    np.testing.assert_allclose(algebra.gell_mann_basis(2), [Pauli(p).to_matrix() for p in "XYZ"])


@pytest.mark.parametrize("dim", [2, 3, 4, 7])
def test_basis_is_orthogonal_and_closes_on_the_structure_constants(dim):
    e = algebra.gell_mann_basis(dim)
    np.testing.assert_allclose(np.einsum("aij,bji", e, e), 2 * np.eye(dim**2 - 1), atol=1e-14)
    commutators = e[:, None] @ e - e @ e[:, None]
    expected = 2j * np.tensordot(algebra.structure_constants(dim).toarray(), e, 1)
    np.testing.assert_allclose(commutators, expected, atol=1e-13)


def test_structure_constants_are_gell_manns_and_stay_sparse():
    su3 = algebra.structure_constants(3).toarray()
    np.testing.assert_allclose([su3[0, 3, 6], su3[3, 4, 7]], [0.5, 3**0.5 / 2])
    assert algebra.structure_constants(32).nnz < 6 * 32**3


@given(dims, seeds, st.floats(-7, 7))
def test_rotation_matrix_is_the_generators_exponential_and_conjugates(dim, seed, theta):
    m, n = np.random.default_rng(seed).normal(size=(2, dim**2 - 1))
    rotation = algebra.rotation_matrix(m, theta)
    generator = -algebra.structure_constants(dim).toarray() @ m
    np.testing.assert_allclose(rotation, expm(theta * generator), atol=1e-11)
    u = expm(-0.5j * theta * algebra.vector_to_operator(m).data)
    moved = u @ algebra.vector_to_operator(n).data @ u.conj().T
    np.testing.assert_allclose(rotation @ n, algebra.operator_to_vector(moved), atol=1e-11)


@given(dims, seeds)
def test_any_unitary_is_a_rotation(dim, seed):
    unitary = random_unitary(dim, seed)
    axis, theta = algebra.unitary_to_rotation(unitary)
    assert np.linalg.norm(axis) == pytest.approx(1)
    assert unitary.equiv(Operator(algebra.rotation_unitary(axis, theta)))


def test_unitary_to_rotation_takes_the_short_way():
    assert algebra.unitary_to_rotation(expm(-2.5j * Y))[1] == pytest.approx(2 * np.pi - 5)
    assert algebra.unitary_to_rotation(1j * np.eye(3))[1] == 0


@pytest.mark.parametrize(
    "form",
    ["Y", Pauli("Y"), SparsePauliOp("Y"), SparseObservable("Y"), Operator(Y), Y, Y.tolist()]
    + [Y.astype("complex64"), sparse.coo_matrix(Y), [0, 1, 0]],
)
def test_every_form_gives_the_same_operator(form):
    operator = algebra.as_hermitian(form)
    np.testing.assert_array_equal(operator.matrix, Y)
    assert operator.paulis == SparsePauliOp("Y")


@pytest.mark.parametrize("scale", [1, 1e-12])
def test_small_terms_survive(scale):
    matrix = scale * (np.diag([1, 2, 3]) + 1e-9 * random_hermitian(3, seed=0).data)
    padded = algebra.as_hermitian(matrix).paulis.to_matrix()
    np.testing.assert_allclose(padded, np.pad(matrix, (0, 1)), rtol=0, atol=1e-14 * scale)


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        ([[0, 1], [0, 0]], "Hermitian"),
        ("iX", "Hermitian"),
        ("XQ", "Pauli label"),
        ([1, 2], "length"),
        ([0, np.nan, 0], "finite"),
        (SparsePauliOp("X", np.array([Parameter("a")])), "unbound"),
        (object(), "matrix"),
    ],
)
def test_bad_operators_name_the_argument_and_cause(bad, cause):
    with pytest.raises((TypeError, ValueError), match=f"axis.*{cause}"):
        algebra.as_hermitian(bad, "axis")


def test_a_huge_dense_matrix_is_refused():
    with pytest.raises(ValueError, match="limit"):
        algebra.operator_to_vector("Z" * 30)
