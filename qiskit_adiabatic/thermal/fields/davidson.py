"""Davidson's method: the lowest levels of a sparse matrix whose diagonal dominates."""

import numpy as np
from scipy import sparse

from ..._kernels.threads import spread
from ...algebra.diagonalization import diagonalize

_ALWAYS_DENSE = 200  # rows up to which dense diagonalisation is faster
_SUBSPACE_PER_LEVEL = 4
_MAX_ITERATIONS = 1000
_SECONDS_PER_PRODUCT = 3e-10
# A unit vector whose squared norm falls below this on orthogonalising brings nothing new.
_DEPENDENT = 1e-10


def lowest_eigenpairs(
    matrix: sparse.csr_array, guesses: np.ndarray, residuals: np.ndarray, least_gap: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the lowest eigenvalues of a symmetric matrix, and their vectors as columns.

    Args:
        matrix: The matrix.
        guesses: One orthonormal column for each level.
        residuals: The norm of ``H v - E v`` that each level must reach.
        least_gap: Smaller distances between a level and the diagonal are not divided by.

    Returns:
        The ascending eigenvalues, and their vectors.

    Raises:
        RuntimeError: If the iteration does not converge.
    """
    size, count = guesses.shape
    if size <= max(_ALWAYS_DENSE, (_SUBSPACE_PER_LEVEL + 1) * count):
        values, vectors = diagonalize(matrix.toarray(), count)
        return values[:count], vectors[:, :count]
    diagonal = matrix.diagonal()
    # The rows of `space` are orthonormal, and those of `images` are the matrix times them.
    space, images = np.empty((2, _SUBSPACE_PER_LEVEL * count, size))
    projected = np.empty((len(space), len(space)))
    used = 0
    additions = guesses.T
    for _ in range(_MAX_ITERATIONS):
        new = slice(used, used + len(additions))
        used += len(additions)
        space[new] = additions
        _multiply(matrix, space[new], images[new])
        projected[new, :used] = images[new] @ space[:used].T
        values, mixing = np.linalg.eigh(projected[:used, :used], UPLO="L")
        vectors = mixing[:, :count].T @ space[:used]
        errors = mixing[:, :count].T @ images[:used] - values[:count, None] * vectors
        is_open = np.vecdot(errors, errors) > residuals**2
        distances = np.maximum(abs(diagonal - values[:count][is_open, None]), least_gap)
        additions = _new_directions(errors[is_open] / distances, space[:used])
        if not len(additions):
            return values[:count], vectors.T
        if used + len(additions) > len(space):
            kept = 2 * count
            space[:kept] = mixing[:, :kept].T @ space[:used]
            images[:kept] = mixing[:, :kept].T @ images[:used]
            projected[:kept, :kept] = np.diag(values[:kept])
            used = kept
    raise RuntimeError("The levels of the selected basis did not converge. Raise tolerance.")


def _multiply(matrix: sparse.csr_array, rows: np.ndarray, out: np.ndarray) -> None:
    """Write the matrix times each row into ``out``."""

    def task(start: int, stop: int) -> None:
        out[start:stop] = (matrix @ rows[start:stop].T).T

    spread(task, len(rows), _SECONDS_PER_PRODUCT * matrix.nnz * len(rows))


def _new_directions(rows: np.ndarray, space: np.ndarray) -> np.ndarray:
    """Return orthonormal rows that span what ``rows`` add to an orthonormal ``space``."""
    rows = rows / np.linalg.norm(rows, axis=1, keepdims=True)
    for _ in range(2):  # The second pass removes the rounding errors of the first.
        rows -= (rows @ space.T) @ space
        weights, mixing = np.linalg.eigh(rows @ rows.T)
        kept = weights > _DEPENDENT
        rows = (mixing[:, kept] / np.sqrt(weights[kept])).T @ rows
    return rows
