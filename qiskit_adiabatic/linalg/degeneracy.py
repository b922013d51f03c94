"""The one rule that says when the levels of an operator are degenerate."""

from itertools import pairwise
from typing import Any

import numpy as np

# The share of the spectrum's width within which levels are one. The eigensolver resolves as much.
TIE_SHARE = 1e-10
# What rounding can move a level by, relative to its size. This counts under a large offset.
ROUNDING = 1e-14


class DegeneracyError(ValueError):
    """A degenerate multiplet has more members than the caller can use."""


def tie(low: Any, high: Any) -> Any:
    """Return the distance up to which two levels are degenerate.

    It is 1e-10 of the spectrum's width, plus 1e-14 of its largest magnitude for rounding.

    Args:
        low: The lowest level of the whole spectrum, or an array of them.
        high: The highest level, or a bound on it.

    Returns:
        The distance, in the shape of the arguments.

    >>> round(float(tie(0, 1)), 12)
    1e-10
    """
    return TIE_SHARE * (high - low) + ROUNDING * np.maximum(abs(low), abs(high))


def ground_size(energies: np.ndarray) -> int:
    """Return how many levels of a whole, ascending spectrum share the lowest energy."""
    return whole_count(energies, 1, tie(energies[0], energies[-1]))


def whole_count(energies: np.ndarray, count: int, distance: float) -> int:
    """Round a number of ascending levels up to the end of a multiplet."""
    is_last_member = np.append(np.diff(energies[count - 1 :]) > distance, True)
    return count + int(is_last_member.argmax())


def multiplets(energies: np.ndarray, distance: float) -> list[range]:
    """Return the indices of ascending levels, grouped where neighbours are within the distance."""
    starts = np.flatnonzero(np.diff(energies) > distance) + 1
    return [range(start, stop) for start, stop in pairwise([0, *starts.tolist(), len(energies)])]
