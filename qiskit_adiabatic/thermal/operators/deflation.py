"""Vectors that nearly span the lowest levels, and random vectors outside their span.

The low vectors are stored in single precision, since more of them then fit in memory. They stay
orthonormal to 1e-7, which is all that a sampled trace needs.
"""

import math

import numpy as np

from ..._kernels.batches import Batches
from ..._kernels.krylov import orthonormalize
from ...linalg import MatrixFree
from ...linalg.subspace import fill_randomly, on_slabs

# What the filter multiplies the lowest level by. Rounding leaves eight digits of the others.
_AMPLIFICATION = 1e8
_MAX_DEGREE = 400
_ROWS_AT_ONCE = 8


def low_basis(
    operator: MatrixFree, count: int, interval: tuple[float, float, float], rng: np.random.Generator
) -> np.ndarray:
    """Return orthonormal rows that nearly span the lowest levels.

    Args:
        operator: H.
        count: The number of rows.
        interval: The lowest level, the energy from which a filter damps, and a bound above all.
        rng: The source of the vectors that are filtered.

    Returns:
        The rows.
    """
    batches = Batches(operator.prepared)
    basis = np.empty((count, operator.dim), np.float32 if operator.dtype == float else np.complex64)
    for first in range(0, count, _ROWS_AT_ONCE):
        rows = operator.zeros(min(_ROWS_AT_ONCE, count - first))
        for start in range(0, len(rows), batches.width):
            floats = rows[start : start + batches.width].view(float)
            floats[:] = _filtered_batch(batches, interval, rng).T[: len(floats)]
        for _ in range(2):  # The first pass cancels most of each row, and leaves its rounding.
            _project_out(rows, basis[:first])
            for row in range(len(rows)):
                while not orthonormalize(rows, row, 0, np.zeros(row, rows.dtype)):
                    fill_randomly(rows[row], rng)
        basis[first : first + len(rows)] = rows
        del rows, floats  # to make room for the next
    return basis


def random_outside(
    basis: np.ndarray, dtype: np.dtype, count: int, rng: np.random.Generator
) -> np.ndarray:
    """Return rows of random signs, or of random phases, without their parts along the basis."""
    rows = np.empty((count, basis.shape[1]), dtype)
    floats = rows.view(float)
    size = np.sqrt(0.5) if np.iscomplexobj(rows) else 1.0
    np.multiply(rng.integers(2, size=floats.shape, dtype=bool), 2 * size, out=floats)
    floats -= size
    _project_out(rows, basis)
    return rows


def _filtered_batch(
    batches: Batches, interval: tuple[float, float, float], rng: np.random.Generator
) -> np.ndarray:
    """Return random vectors times a Chebyshev polynomial that is large below the cutoff."""
    low, cutoff, high = interval
    rate = math.acosh(1 + 2 * (cutoff - low) / (high - cutoff))
    degree = math.ceil(min(math.acosh(_AMPLIFICATION) / rate, _MAX_DEGREE))
    scale = 2 / (high - cutoff)
    shift = (cutoff + high) / (cutoff - high)
    first_step = np.array([[scale], [shift], [0]])
    next_step = np.array([[2 * scale], [2 * shift], [-1]])
    now, before = batches.zeros(2)
    fill_randomly(now, rng)
    for n in range(degree):
        batches.multiply(now, before, next_step if n else first_step)
        now, before = before, now
    return now


def _project_out(rows: np.ndarray, basis: np.ndarray) -> None:
    """Subtract from each row its parts along the basis."""
    if not len(basis):
        return

    def in_double(slab: slice) -> np.ndarray:
        return basis[:, slab].astype(rows.dtype)

    parts = on_slabs(lambda slab: rows[:, slab] @ in_double(slab).conj().T, basis)
    components = np.sum(parts, axis=0)

    def subtract(slab: slice) -> None:
        rows[:, slab] -= components @ in_double(slab)

    on_slabs(subtract, basis)
