"""Matrices to and from their Gell-Mann coordinates, without forming the basis.

For each level ``k = 1 .. D-1`` the basis lists the X-like and the Y-like element of each pair
``j < k``, then the diagonal element that sets ``k`` against the levels below it. That gives
X, Y, Z for D = 2 and Gell-Mann's own order for D = 3.
"""

import math

import numpy as np
from scipy import sparse


def _layout(dim: int) -> tuple[np.ndarray, ...]:
    """Return the pairs, the places of their X-like elements, and the diagonal places and norms."""
    k, j = np.tril_indices(dim, -1)
    level = np.arange(1, dim)
    return j, k, k * k - 1 + 2 * j, level, (level + 1) ** 2 - 2, np.sqrt(2 / (level * (level + 1)))


def sparse_basis(dim: int) -> sparse.coo_array:
    """Return the basis with one flattened element in each row."""
    j, k, pair, level, diagonal, norm = _layout(dim)
    below, above, one = k * dim + j, j * dim + k, np.ones(len(j))
    rows = np.r_[pair, pair, pair + 1, pair + 1, diagonal[k - 1], diagonal]
    columns = np.r_[below, above, below, above, j * (dim + 1), level * (dim + 1)]
    entries = np.r_[one, one, 1j * one, -1j * one, norm[k - 1], -level * norm]
    return sparse.coo_array((entries, (rows, columns)), (dim * dim - 1, dim * dim))


def to_matrices(vectors: np.ndarray) -> np.ndarray:
    """Return ``sum_a v_a e_a`` for each vector along the last axis."""
    dim = math.isqrt(vectors.shape[-1] + 1)
    j, k, pair, level, diagonal, norm = _layout(dim)
    matrices = np.zeros((*vectors.shape[:-1], dim, dim), complex)
    matrices[..., k, j] = vectors[..., pair] + 1j * vectors[..., pair + 1]
    matrices[..., j, k] = matrices[..., k, j].conj()
    weights = vectors[..., diagonal] * norm
    matrices[..., level - 1, level - 1] = np.cumsum(weights[..., ::-1], axis=-1)[..., ::-1]
    matrices[..., level, level] -= level * weights
    return matrices


def to_vectors(matrices: np.ndarray) -> np.ndarray:
    """Return ``Tr(M e_a) / 2`` for each Hermitian matrix in the last two axes."""
    dim = matrices.shape[-1]
    j, k, pair, level, diagonal, norm = _layout(dim)
    vectors = np.empty((*matrices.shape[:-2], dim * dim - 1))
    vectors[..., pair], vectors[..., pair + 1] = matrices[..., k, j].real, matrices[..., k, j].imag
    entries = np.diagonal(matrices, axis1=-2, axis2=-1).real
    vectors[..., diagonal] = (entries.cumsum(-1)[..., :-1] - level * entries[..., 1:]) * norm / 2
    return vectors
