"""Fit functions on [0, 1] with piecewise polynomials, many functions at a time.

An interval is split until the function's Chebyshev series converges on it. That alone would miss a
pulse that falls between the nodes, so a fit must also agree with a dense grid of probes, or the
function must itself say where it may be hiding something.
"""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial, chebyshev

from ...._kernels.polynomials import Pieces, check_probes, mean_and_largest

MAX_PIECES = 2**18
DEGREE = 18  # fits half an oscillation to the accuracy below, in one piece
ACCURACY = 1e-13  # the integrated error, relative to the integral of the function's magnitude
_ROUNDING = 16 * np.finfo(float).eps
_SINGLE_PRECISION_ROUNDING = 16 * float(np.finfo(np.float32).eps)
# Closing in on a kink leaves many narrow pieces. Each may use this share of the integrated error.
_SHARE_OF_A_NARROW_PIECE = 1e-4
# A series whose last terms exceed this share of the function's range is cut in four, not in two.
_FAR_FROM_CONVERGED = 1e-5
# A small error that stops shrinking on this many intervals at once is the function's own noise.
_NOISY_INTERVALS = 1024
_MAX_NOISE = 1e-7
_MIN_ECONOMIZED_DEGREE = 6
# Rounding the times may excuse an error up to this share of the range, but never a jump.
_MAX_JITTER = 1e-4
_NARROW = 1e-9  # a piece this narrow is made constant if its error would be a large part of it
_SUM_OF_TAILS = np.triu(np.ones((DEGREE + 1, DEGREE + 1)))


class Intervals(NamedTuple):
    """Intervals within [0, 1], each of which belongs to one function, its owner."""

    owners: np.ndarray
    starts: np.ndarray
    stops: np.ndarray


class Probes(NamedTuple):
    """Ascending times, and a row of values at those times for each function."""

    times: np.ndarray
    values: np.ndarray


# From owners and a row of times for each, to the values and which rows may hide a narrow feature.
Sampler: TypeAlias = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray | bool]]


class Interpolation(NamedTuple):
    """Chebyshev's nodes on [0, 1], and the matrices from values there to series, and to powers."""

    nodes: np.ndarray
    to_series: np.ndarray
    to_powers: np.ndarray


@cache
def interpolation(degree: int) -> Interpolation:
    """Return what is needed to interpolate by polynomials of this degree."""
    points = chebyshev.chebpts2(degree + 1)
    to_powers = np.zeros((degree + 1, degree + 1))
    for n in range(degree + 1):
        to_powers[n, : n + 1] = Chebyshev.basis(n, [0, 1]).convert(kind=Polynomial).coef
    to_series = np.linalg.inv(chebyshev.chebvander(points, degree)).T
    return Interpolation((points + 1) / 2, to_series, to_powers)


def clock_tick(start: float, duration: float | np.ndarray) -> float:
    """Return the rounding error of a time, as a fraction of the duration."""
    return float(np.max(np.spacing(abs(start) + duration) / duration))


def between(edges: np.ndarray, count: int = 1) -> Intervals:
    """Return the intervals between these edges, once for each of ``count`` functions."""
    owners = np.repeat(np.arange(count), len(edges) - 1)
    return Intervals(owners, np.tile(edges[:-1], count), np.tile(edges[1:], count))


def intervals_of(pieces: Pieces) -> Intervals:
    """Return the intervals on which the pieces lie."""
    owners = np.repeat(np.arange(len(pieces.firsts) - 1), np.diff(pieces.firsts))
    return Intervals(owners, pieces.starts, pieces.stops)


def node_times(intervals: Intervals, tick: float) -> np.ndarray:
    """Return each interval's nodes. The outer two lie just inside, clear of any jump at an edge."""
    widths = intervals.stops - intervals.starts
    times = intervals.starts[:, None] + widths[:, None] * interpolation(DEGREE).nodes
    margins = np.minimum(2 * tick, widths / 4)
    times[:, 0] = intervals.starts + margins
    times[:, -1] = intervals.stops - margins
    return times


def fit(
    sampler: Sampler,
    intervals: Intervals,
    tick: float,
    name: str,
    *,
    probes: Probes | None = None,
    error: float = 0.0,
) -> Pieces:
    """Return polynomials that follow each function.

    Args:
        sampler: Evaluates the functions.
        intervals: Where to start. They cover [0, 1] for each function.
        tick: From :func:`clock_tick`.
        name: What error messages call the functions.
        probes: Values that the polynomials must reproduce. The functions are then parts of one
            whole, and share one scale.
        error: An integrated error that is small enough, if ``ACCURACY`` is not needed.

    Raises:
        ValueError: If a function needs too many pieces.
    """
    count = int(intervals.owners[-1]) + 1
    _, to_series, to_powers = interpolation(DEGREE)
    scales = np.zeros(count)
    noise = 0.0
    if probes is not None:
        mean, largest = mean_and_largest(probes.values)
        scales[:] = mean
        noise = _rounding_of(probes.values) * largest
    finished: list[tuple[np.ndarray, ...]] = []
    num_finished = 0
    last_tail = np.inf
    while True:
        owners, starts, stops = intervals
        if num_finished + len(owners) > MAX_PIECES:
            raise ValueError(
                f"{name} is too rough to follow with {MAX_PIECES:,} polynomials. Pass noise as "
                "samples and jumps as breakpoints, or shorten the run."
            )
        widths = stops - starts
        values, is_doubtful = sampler(owners, node_times(intervals, tick))
        values = np.ascontiguousarray(values.T)  # NumPy reduces long rows much faster than short
        middle = values[DEGREE // 2]
        series = to_series.T @ (values - middle)
        series[0] += middle
        tails = _SUM_OF_TAILS @ abs(series)
        ranges = values.max(axis=0) - values.min(axis=0)

        scales = np.maximum(scales, np.bincount(owners, widths * abs(series[0]), count))
        if len(owners) >= _NOISY_INTERVALS * count:
            tail = np.median(tails[-2])
            if 0.7 * last_tail < tail < _MAX_NOISE * scales.max():
                noise = max(noise, 30 * tail)
            last_tail = tail
        budget = np.maximum(error, ACCURACY * scales[owners])
        jitter = ranges * np.minimum(8 * tick / widths, _MAX_JITTER)
        rounding = noise + _ROUNDING * tails[0] + jitter
        allowed = np.maximum(budget * np.maximum(1, _SHARE_OF_A_NARROW_PIECE / widths), rounding)

        is_negligible = tails <= allowed / 2
        is_tiny = widths <= max(_NARROW, 8 * tick)
        if is_tiny.any():
            is_tiny &= (widths <= 8 * tick) | (
                (ranges < 100 * allowed) & np.logical_not(is_doubtful)
            )
            series[0, is_tiny] = middle[is_tiny]
            is_negligible[1:, is_tiny] = True
        series[is_negligible] = 0
        coeffs = series.T @ to_powers
        is_good = is_negligible[-2] & np.logical_not(is_doubtful)
        if probes is not None:
            check_probes(owners, starts, stops, coeffs, 2 * allowed, *probes, is_good)
        is_good |= is_tiny

        finished.append(tuple(array[is_good] for array in (owners, starts, stops, coeffs)))
        if is_good.all():
            break
        num_finished += int(np.count_nonzero(is_good))
        is_bad = ~is_good
        is_far = tails[-2, is_bad] > _FAR_FROM_CONVERGED * ranges[is_bad]
        remaining = Intervals(owners[is_bad], starts[is_bad], stops[is_bad])
        intervals = _split(remaining, 4 if is_far.all() else 2)

    owners, starts, stops, coeffs = map(np.concatenate, zip(*finished, strict=True))
    order = np.lexsort((starts, owners))
    length = 1 + np.flatnonzero(coeffs.any(axis=0)).max(initial=0)
    firsts = np.append(0, np.bincount(owners).cumsum())
    return Pieces(firsts, starts[order], stops[order], coeffs[order, :length])


def _rounding_of(values: np.ndarray) -> float:
    """Return the relative rounding error of values, which may have been single precision."""
    some = values[:, :: 1 + values.shape[1] // 500]
    # Single precision leaves the last 29 bits empty. So do the few levels of a step function.
    is_single = not (some.view(np.int64) & (2**29 - 1)).any() and len(np.unique(some)) > 20
    return float(_SINGLE_PRECISION_ROUNDING if is_single else _ROUNDING)


def _split(intervals: Intervals, parts: int) -> Intervals:
    owners, starts, stops = intervals
    cuts = starts[:, None] + (stops - starts)[:, None] * (np.arange(parts + 1) / parts)
    cuts[:, -1] = stops
    return Intervals(np.repeat(owners, parts), cuts[:, :-1].ravel(), cuts[:, 1:].ravel())


@cache
def _series_of_powers(degree: int) -> np.ndarray:
    """Return the Chebyshev series of each power of a variable on [0, 1], as rows."""
    nodes, to_series, _ = interpolation(degree)
    return np.tril(nodes ** np.arange(degree + 1)[:, None] @ to_series)


def economized(pieces: Pieces, error: float) -> Pieces:
    """Return pieces of the lowest degree that stays within this error; they are faster to run."""
    degree = pieces.coeffs.shape[1] - 1
    if degree < _MIN_ECONOMIZED_DEGREE:
        return pieces
    series = pieces.coeffs @ _series_of_powers(degree)
    tails = abs(series[:, ::-1]).cumsum(axis=1).max(axis=0)
    length = max(1, np.count_nonzero(tails > error))
    if length > degree:
        return pieces
    return pieces._replace(
        coeffs=series[:, :length] @ interpolation(degree).to_powers[:length, :length]
    )


def node_weights(moments: np.ndarray) -> np.ndarray:
    """Turn derivatives by each piece's coefficients into derivatives by its values at the nodes."""
    _, to_series, to_powers = interpolation(DEGREE)
    return (moments @ to_powers.T) @ to_series.T
