"""The generalised Gell-Mann basis of su(D), and operators as vectors in it."""

import numpy as np
from numpy.typing import ArrayLike
from qiskit.quantum_info import Operator
from scipy import sparse

from .. import _checks
from ._coordinates import sparse_basis, to_vectors
from .operators import OperatorLike, as_hermitian

MAX_BASIS_DIM = 64
_ROUNDING = 1e-14  # of products of entries of order one


def gell_mann_basis(dim: int) -> np.ndarray:
    """Return the D² − 1 traceless Hermitian matrices with ``Tr(e_a e_b) = 2 δ_ab``.

    They are X, Y, Z for D = 2 and Gell-Mann's matrices for D = 3; the basis for D starts with the
    one for D − 1.

    Args:
        dim: The number of levels D, from 2 to 64.

    Returns:
        A complex array of shape ``(D**2 - 1, D, D)``.

    >>> gell_mann_basis(3).shape
    (8, 3, 3)
    """
    dim = _checks.integer(dim, "dim", 2, MAX_BASIS_DIM)
    return sparse_basis(dim).toarray().reshape(-1, dim, dim)


def structure_constants(dim: int) -> sparse.coo_array:
    """Return the C with ``[e_a, e_b] = 2i Σ_c C_abc e_c``, as a sparse array with three axes.

    Time and memory follow the number of non-zero entries, which grows as D³.

    Args:
        dim: The number of levels D, from 2 to 64.

    Returns:
        A real ``coo_array``, each of whose axes has the length D² − 1.

    >>> float(structure_constants(2).toarray()[0, 1, 2])
    1.0
    """
    dim = _checks.integer(dim, "dim", 2, MAX_BASIS_DIM)
    basis = sparse_basis(dim)
    size = dim * dim - 1
    stacked = basis.reshape(-1, dim).tocsr()
    products = stacked @ stacked.conj().T  # Block (a, b) is e_a e_b.
    entries = products.tocoo()
    a, row = divmod(entries.row, dim)
    b, column = divmod(entries.col, dim)
    # Row (a, b) of this table is the flattened matrix e_a e_b.
    places = a * size + b, row * dim + column
    pairs = sparse.csr_array((entries.data, places), (size**2, dim**2))
    # C_abc = Im Tr(e_a e_b e_c) / 2, and the transpose of e_c is its conjugate.
    constants = (pairs @ basis.conj().T).imag.tocoo()
    keep = abs(constants.data) > _ROUNDING
    indices = (*divmod(constants.row[keep], size), constants.col[keep])
    return sparse.coo_array((constants.data[keep] / 2, indices), (size,) * 3)


def operator_to_vector(operator: OperatorLike) -> np.ndarray:
    """Return the Hamiltonian vector ``n_a = Tr(H e_a) / 2``, which leaves out the trace of H.

    Args:
        operator: A Hermitian operator of D levels.

    Returns:
        A real vector of length D² − 1.

    >>> operator_to_vector("Y")
    array([0., 1., 0.])
    """
    return to_vectors(as_hermitian(operator).matrix)


def vector_to_operator(vector: ArrayLike) -> Operator:
    """Return the traceless operator ``Σ_a n_a e_a`` of a Hamiltonian vector.

    Args:
        vector: The real components n_a, of which there are D² − 1.

    Returns:
        An ``Operator`` of D levels.

    Raises:
        ValueError: If it is not a vector of such a length.

    >>> vector_to_operator([1, 0, 0]) == Operator.from_label("X")
    True
    """
    if np.ndim(vector) != 1:
        raise ValueError(f"vector must have one axis, got shape {np.shape(vector)}.")
    return Operator(as_hermitian(vector, "vector").matrix.copy())
