"""Piecewise polynomials on [0, 1], as the solvers take their coefficients."""

from functools import partial
from typing import NamedTuple

import numpy as np

from . import kernel


class Pieces(NamedTuple):
    """Polynomials on intervals, each in a variable that runs from 0 to 1 across its interval."""

    firsts: np.ndarray  # function k owns the pieces from firsts[k] to firsts[k + 1], in order
    starts: np.ndarray
    stops: np.ndarray
    coeffs: np.ndarray  # one row for each piece, lowest power first


@partial(kernel, fastmath=True)  # The values are finite, and the order of the sum is free.
def mean_and_largest(values: np.ndarray) -> tuple[float, float]:
    """Return the largest mean magnitude of a row, and the largest magnitude of all."""
    mean = largest = 0.0
    for row in values:
        total = 0.0
        for value in row:
            total += abs(value)
            largest = max(largest, abs(value))
        mean = max(mean, total / len(row))
    return mean, largest


@kernel
def check_probes(
    owners: np.ndarray,
    starts: np.ndarray,
    stops: np.ndarray,
    coeffs: np.ndarray,
    allowed: np.ndarray,
    times: np.ndarray,
    values: np.ndarray,
    is_good: np.ndarray,
) -> None:
    """Clear ``is_good`` for the pieces that stray from their owner's values at the times inside."""
    positions, fitted = np.empty(256), np.empty(256)  # blocks that stay in the fastest cache
    for p in range(len(starts)):
        if not is_good[p]:
            continue
        first = _count_below(times, np.nextafter(starts[p], 2.0))
        end = _count_below(times, stops[p])
        degree = coeffs.shape[1] - 1
        while degree and coeffs[p, degree] == 0:
            degree -= 1
        scale, limit, misses = 1 / (stops[p] - starts[p]), allowed[p], 0
        for block in range(first, end, len(fitted)):
            count = min(len(fitted), end - block)
            block_times, block_values = times[block:], values[owners[p], block:]
            for i in range(count):
                positions[i] = (block_times[i] - starts[p]) * scale
                fitted[i] = 0.0
            for power in range(degree, -1, -1):
                coefficient = coeffs[p, power]
                for i in range(count):
                    fitted[i] = fitted[i] * positions[i] + coefficient
            for i in range(count):
                misses += abs(fitted[i] - block_values[i]) > limit
        is_good[p] = misses == 0


@kernel
def _count_below(ascending: np.ndarray, limit: float) -> int:
    """Do ``np.searchsorted``, which would take seconds to compile."""
    low, high = 0, len(ascending)
    while low < high:
        middle = (low + high) // 2
        if ascending[middle] < limit:
            low = middle + 1
        else:
            high = middle
    return low
