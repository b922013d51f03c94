"""Piecewise polynomials on [0, 1], as the solvers take their coefficients."""

from typing import NamedTuple

import numpy as np

from . import kernel


class Pieces(NamedTuple):
    """Polynomials on intervals, each in a variable that runs from 0 to 1 across its interval."""

    firsts: np.ndarray  # function k owns the pieces from firsts[k] to firsts[k + 1], in order
    starts: np.ndarray
    stops: np.ndarray
    coeffs: np.ndarray  # one row for each piece, lowest power first


@kernel
def deviations(
    owners: np.ndarray,
    starts: np.ndarray,
    stops: np.ndarray,
    coeffs: np.ndarray,
    is_wanted: np.ndarray,
    times: np.ndarray,
    values: np.ndarray,
) -> np.ndarray:
    """Return how far each wanted piece strays from its owner's values at the times inside it."""
    worst = np.zeros(len(starts))
    positions, fitted = np.empty(256), np.empty(256)  # blocks that stay in the fastest cache
    for p in range(len(starts)):
        if not is_wanted[p]:
            continue
        first = _count_below(times, np.nextafter(starts[p], 2.0))
        end = _count_below(times, stops[p])
        degree = coeffs.shape[1] - 1
        while degree and coeffs[p, degree] == 0:
            degree -= 1
        scale, largest = 1 / (stops[p] - starts[p]), 0.0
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
                if abs(fitted[i] - block_values[i]) > largest:
                    largest = abs(fitted[i] - block_values[i])
        worst[p] = largest
    return worst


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
