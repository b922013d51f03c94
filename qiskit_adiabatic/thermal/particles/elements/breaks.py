"""Find the steps and kinks of a function, and tell them from smooth bends and from noise."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

_FRACTIONS = np.linspace(0, 1, 65)  # A fourth difference spans 4 of 64 steps, so a zoom gains 16.
# One zoom divides a fourth difference by 1 at a step, by 16 at a kink, by 256 at a jump in the
# curvature, and by 65,536 where the function is smooth.
_SMOOTH_GAIN = 1500
_STANDS_OUT = 20  # A break's difference is this many times the median; that of noise is not.
_MAX_ZOOMS = 14  # They reach the last bit.


class Breaks(NamedTuple):
    """For each interval: where its strongest break is (NaN if none), and if it is only noisy."""

    positions: np.ndarray
    is_noisy: np.ndarray


def find_breaks(
    function: Callable[[np.ndarray], np.ndarray], starts: np.ndarray, ends: np.ndarray
) -> Breaks:
    """Zoom in on the largest fourth difference of a function, in each of some intervals."""
    starts, ends, first, _ = _zoom(function, starts, ends)
    starts, ends, second, _ = _zoom(function, starts, ends)
    starts, ends, third, median = _zoom(function, starts, ends)
    is_rough = (second * _SMOOTH_GAIN > first) & (third * _SMOOTH_GAIN > second)
    is_noisy = is_rough & (third < _STANDS_OUT * median)
    is_break = is_rough & ~is_noisy
    positions = np.full(len(starts), np.nan)
    if is_break.any():
        starts, ends = starts[is_break], ends[is_break]
        for _ in range(_MAX_ZOOMS - 3):
            starts, ends, _, _ = _zoom(function, starts, ends)
        positions[is_break] = (starts + ends) / 2
    return Breaks(positions, is_noisy)


def _zoom(
    function: Callable[[np.ndarray], np.ndarray], starts: np.ndarray, ends: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Return the stretch with the largest fourth difference, that difference, and the median."""
    x = starts[:, None] + (ends - starts)[:, None] * _FRACTIONS
    differences = abs(np.diff(function(x), 4))
    rows = np.arange(len(x))
    largest = differences.argmax(axis=1)
    median = np.partition(differences, 30, axis=1)[:, 30]
    return x[rows, largest], x[rows, largest + 4], differences[rows, largest], median
