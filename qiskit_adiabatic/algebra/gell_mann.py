"""The generalised Gell-Mann basis of su(D), and operators as vectors in it."""

import numpy as np
from numpy.typing import ArrayLike
from qiskit.quantum_info import Operator
from scipy import sparse

from .. import _checks
from ._coordinates import sparse_basis, to_vectors
from .operators import OperatorLike, as_hermitian

MAX_BASIS_DIM = 64


def gell_mann_basis(dim: int) -> np.ndarray:
    """Return the D² − 1 traceless Hermitian matrices with ``Tr(e_a e_b) = 2 δ_ab``.

    They are X, Y, Z for D = 2 and Gell-Mann's matrices for D = 3; the basis for D starts with the
    one for D − 1.

    >>> gell_mann_basis(3).shape
    (8, 3, 3)
    """
    dim = _checks.integer(dim, "dim", 2, MAX_BASIS_DIM)
    return sparse_basis(dim).toarray().reshape(-1, dim, dim)


def structure_constants(dim: int) -> sparse.coo_array:
    """Return the C with ``[e_a, e_b] = 2i Σ_c C_abc e_c``, as a sparse array with three axes.

    Time and memory follow the number of non-zero entries, which grows as D³.

    >>> float(structure_constants(2).toarray()[0, 1, 2])
    1.0
    """
    dim = _checks.integer(dim, "dim", 2, MAX_BASIS_DIM)
    basis, size = sparse_basis(dim), dim * dim - 1
    stacked = basis.reshape(-1, dim).tocsr()
    products = stacked @ stacked.conj().T  # Block (a, b) is e_a e_b.
    entries = products.tocoo()
    (a, i), (b, k) = divmod(entries.row, dim), divmod(entries.col, dim)
    pairs = sparse.csr_array((entries.data, (a * size + b, i * dim + k)), (size**2, dim**2))
    # C_abc = Im Tr(e_a e_b e_c) / 2, and the transpose of e_c is its conjugate.
    constants = (pairs @ basis.conj().T).imag.tocoo()
    keep = abs(constants.data) > 1e-14
    indices = (*divmod(constants.row[keep], size), constants.col[keep])
    return sparse.coo_array((constants.data[keep] / 2, indices), (size,) * 3)


def operator_to_vector(operator: OperatorLike) -> np.ndarray:
    """Return the Hamiltonian vector ``n_a = Tr(H e_a) / 2``, which leaves out the trace of H.

    >>> operator_to_vector("Y")
    array([0., 1., 0.])
    """
    return to_vectors(as_hermitian(operator).matrix)


def vector_to_operator(vector: ArrayLike) -> Operator:
    """Return ``Σ_a n_a e_a`` for a real vector of length D² − 1."""
    if np.ndim(vector) != 1:
        raise ValueError(f"vector must have one axis, got shape {np.shape(vector)}.")
    return Operator(as_hermitian(vector, "vector").matrix.copy())
