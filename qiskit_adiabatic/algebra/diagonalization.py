"""Dense diagonalisation, which first splits a matrix into the blocks that it visibly has."""

import numpy as np
from scipy import sparse
from scipy.linalg import eigh
from scipy.sparse.csgraph import connected_components

# Below this size, looking for blocks takes longer than LAPACK does on the whole matrix.
_MIN_SPLIT_DIM = 48
# LAPACK finds a subset of the levels faster than all of them only if it is at most this share.
_MAX_SUBSET_SHARE = 1 / 12


def diagonalize(matrix: np.ndarray, count: int | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Return the levels and eigenvectors of a dense Hermitian matrix, or of a stack of them.

    Args:
        matrix: The matrix. Arithmetic is real if all its entries are.
        count: How many of the lowest levels to return. By default all.

    Returns:
        The levels in ascending order, and the orthonormal eigenvectors as columns.

    >>> diagonalize(np.array([[0, 1], [1, 0]]))[0]
    array([-1.,  1.])
    """
    if np.iscomplexobj(matrix) and not matrix.imag.any():
        matrix = matrix.real
    if matrix.ndim > 2 or len(matrix) < _MIN_SPLIT_DIM:
        levels, vectors = np.linalg.eigh(matrix)
        return levels[..., :count], vectors[..., :count]
    if count is not None and count <= _MAX_SUBSET_SHARE * len(matrix):
        return eigh(matrix, subset_by_index=(0, count - 1), check_finite=False)
    levels, vectors = _by_blocks(matrix)
    order = np.argsort(levels, kind="stable")[:count]
    return levels[order], vectors.take(order, axis=1)


def mirror_halves(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """Split a matrix that is unchanged when the basis is reversed, as by flipping every qubit.

    Returns:
        Its blocks on the even and on the odd vectors, or None if it is not such a matrix.
    """
    if len(matrix) % 2 or len(matrix) < _MIN_SPLIT_DIM:
        return None
    half = len(matrix) // 2
    if not np.array_equal(matrix[:half], matrix[::-1, ::-1][:half]):
        return None
    direct = matrix[:half, :half]
    crossed = matrix[:half, ::-1][:, :half]
    return direct + crossed, direct - crossed


def _by_blocks(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Diagonalise one block at a time. The levels come in no order."""
    blocks = _uncoupled_blocks(matrix)
    if len(blocks) > 1:
        levels = matrix.diagonal().real.copy()
        vectors = np.eye(len(matrix), dtype=matrix.dtype)
        for members in blocks:
            if len(members) > 1:
                block = np.ix_(members, members)
                levels[members], vectors[block] = _by_blocks(matrix[block])
        return levels, vectors
    halves = mirror_halves(matrix)
    if halves is None:
        return np.linalg.eigh(matrix)
    even_levels, even = _by_blocks(halves[0])
    odd_levels, odd = _by_blocks(halves[1])
    vectors = np.block([[even, odd], [even[::-1], -odd[::-1]]]) * np.sqrt(0.5)
    return np.append(even_levels, odd_levels), vectors


def _uncoupled_blocks(matrix: np.ndarray) -> list[np.ndarray]:
    """Return the sets of basis states that the matrix does not couple to each other."""
    everything = np.arange(len(matrix))
    if len(matrix) < _MIN_SPLIT_DIM:
        return [everything]
    links = matrix != 0
    # If each state is coupled to an earlier one, there is one block and no need for a search.
    has_earlier_link = links.any(axis=1) & (links.argmax(axis=1) < everything)
    if has_earlier_link[1:].all():
        return [everything]
    labels = connected_components(sparse.csr_array(links), directed=False)[1]
    return np.split(np.argsort(labels, kind="stable"), np.bincount(labels).cumsum()[:-1])
