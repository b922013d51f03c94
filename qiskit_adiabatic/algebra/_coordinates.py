"""Matrices to and from their Gell-Mann coordinates, without forming the basis.

For each level ``k = 1 .. D-1`` the basis lists the X-like and the Y-like element of each pair
``j < k``, then the diagonal element that sets ``k`` against the levels below it. That gives
X, Y, Z for D = 2 and Gell-Mann's own order for D = 3.
"""

import math

import numpy as np
from scipy import sparse


class _Order:
    """Where each element stands in the basis for D levels.

    Attributes:
        lower: The level j of each pair j < k.
        upper: Its level k.
        x_places: The place of each pair's X-like element.
        y_places: The place of its Y-like element.
        levels: The levels k from 1 on.
        diagonal_places: The place of each level's element, ``norm`` × diag(1, …, 1, −k, 0, …).
        norms: The ``norm`` of each.
    """

    def __init__(self, dim: int) -> None:
        self.upper, self.lower = np.tril_indices(dim, -1)
        self.x_places = self.upper**2 - 1 + 2 * self.lower
        self.y_places = self.x_places + 1
        self.levels = np.arange(1, dim)
        self.diagonal_places = (self.levels + 1) ** 2 - 2
        self.norms = np.sqrt(2 / (self.levels * (self.levels + 1)))


def sparse_basis(dim: int) -> sparse.coo_array:
    """Return the basis with one flattened element in each row."""
    order = _Order(dim)
    j, k = order.lower, order.upper
    ones = np.ones(len(j))
    # Each line gives elements of the basis, a row and a column of their matrices, and the entries.
    parts = [
        (order.x_places, k, j, ones),
        (order.x_places, j, k, ones),
        (order.y_places, k, j, 1j * ones),
        (order.y_places, j, k, -1j * ones),
        (order.diagonal_places[k - 1], j, j, order.norms[k - 1]),
        (order.diagonal_places, order.levels, order.levels, -order.levels * order.norms),
    ]
    elements, rows, columns, entries = map(np.concatenate, zip(*parts, strict=True))
    return sparse.coo_array((entries, (elements, rows * dim + columns)), (dim**2 - 1, dim**2))


def to_matrices(vectors: np.ndarray) -> np.ndarray:
    """Return ``sum_a v_a e_a`` for each vector along the last axis."""
    dim = math.isqrt(vectors.shape[-1] + 1)
    order = _Order(dim)
    matrices = np.zeros((*vectors.shape[:-1], dim, dim), complex)
    below_diagonal = vectors[..., order.x_places] + 1j * vectors[..., order.y_places]
    matrices[..., order.upper, order.lower] = below_diagonal
    matrices[..., order.lower, order.upper] = below_diagonal.conj()
    # A level gains from the element of every level above it, and loses k times its own.
    weights = vectors[..., order.diagonal_places] * order.norms
    gains = np.cumsum(weights[..., ::-1], axis=-1)[..., ::-1]
    matrices[..., order.levels - 1, order.levels - 1] = gains
    matrices[..., order.levels, order.levels] -= order.levels * weights
    return matrices


def to_vectors(matrices: np.ndarray) -> np.ndarray:
    """Return ``Tr(M e_a) / 2`` for each Hermitian matrix in the last two axes."""
    dim = matrices.shape[-1]
    order = _Order(dim)
    vectors = np.empty((*matrices.shape[:-2], dim**2 - 1))
    below_diagonal = matrices[..., order.upper, order.lower]
    vectors[..., order.x_places] = below_diagonal.real
    vectors[..., order.y_places] = below_diagonal.imag
    diagonal = np.diagonal(matrices, axis1=-2, axis2=-1).real
    traces = diagonal.cumsum(axis=-1)[..., :-1] - order.levels * diagonal[..., 1:]
    vectors[..., order.diagonal_places] = traces * order.norms / 2
    return vectors
