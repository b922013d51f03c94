"""Coefficients of a time-dependent Hamiltonian, and their piecewise polynomial form."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial, chebyshev
from scipy.interpolate import PPoly

from ... import _checks
from ..._kernels.lanes import WIDTH
from ..._kernels.taylor import Pieces, deviations

MAX_PIECES = 2**18
Schedule: TypeAlias = float | PPoly | Callable[[Any], Any]

_DEGREE = 12
_QUARTERS = np.linspace(0, 1, 5)
_POINTS = chebyshev.chebpts2(_DEGREE + 1)
_NODES = (_POINTS + 1) / 2
_TO_SERIES = np.linalg.inv(chebyshev.chebvander(_POINTS, _DEGREE)).T
_TO_POWERS = np.array(
    [
        np.pad(Chebyshev.basis(n, [0, 1]).convert(kind=Polynomial).coef, (0, _DEGREE - n))
        for n in range(_DEGREE + 1)
    ]
)


def as_schedule(coefficient: Any, duration: float, name: str) -> Schedule:
    """Validate a coefficient. Samples become the broken line through them."""
    if isinstance(coefficient, PPoly):
        edges, coeffs = coefficient.x, _checks.real_array(coefficient.c, name)
        if coeffs.ndim == 2 and edges[0] <= 0 and edges[-1] >= duration:
            return PPoly.construct_fast(coeffs.copy(), edges.copy())
        return coefficient.__call__
    if callable(coefficient):
        return coefficient
    if coefficient is None or isinstance(coefficient, str):
        raise TypeError(f"{name} must be a number, a function or samples, got {coefficient!r}.")
    samples = _checks.real_array(coefficient, name)
    if samples.ndim == 0:
        return float(samples)
    if samples.shape[:-1] not in [(), (2,)] or samples.shape[-1] < 2:
        raise ValueError(
            f"{name} must be a number, a function, two or more samples, or (times, samples); "
            f"got shape {samples.shape}."
        )
    even = np.linspace(0, duration, samples.shape[-1])
    times, values = samples if samples.ndim == 2 else (even, samples)
    widths = np.diff(times)
    # The slack admits times that were rounded to single precision.
    if (widths < 0).any() or max(times[0], duration - times[-1]) > 1e-6 * duration:
        raise ValueError(f"{name} needs times that ascend and span 0 to {duration:g}.")
    wide = np.flatnonzero(widths)  # a repeated time is a jump
    if not len(wide):
        return float(values[0])
    lines = [np.diff(values)[wide] / widths[wide], values[wide]]
    return PPoly(lines, np.append(times[wide], times[-1]))


def _call(function: Callable[[Any], Any], times: np.ndarray) -> np.ndarray:
    """Call a function on all times at once, or one by one if it is written for numbers."""
    try:
        if (values := np.asarray(function(times.copy()))).shape == times.shape:
            return values
    except Exception:  # a fault of its own shows again below
        pass
    return np.array([function(t) for t in times.tolist()])


def evaluate(schedule: Schedule, times: np.ndarray, name: str) -> np.ndarray:
    """Return a coefficient's finite real values at a vector of times."""
    if isinstance(schedule, float):
        return np.full(len(times), schedule)
    values = _checks.real_array(_call(schedule, times), name)
    if values.shape != times.shape:
        raise ValueError(f"{name} must return one number, got shape {values.shape[1:]}.")
    return values


def to_pieces(
    schedule: Schedule, edges: np.ndarray, probes: np.ndarray, area: float, name: str
) -> Pieces:
    """Write a coefficient as polynomials, with an integrated error of about ``area``.

    Args:
        schedule: The coefficient. A number or a ``PPoly`` is taken exactly.
        edges: Zero, the breakpoints and the duration.
        probes: Ascending times at which the polynomials must agree with a function.
        area: The error allowed.
        name: What error messages call the coefficient.
    """
    if isinstance(schedule, float):
        return Pieces(edges[:1], edges[-1:], np.array([[schedule]]))
    if isinstance(schedule, PPoly):
        starts, stops = schedule.x[:-1], np.append(schedule.x[1:-1], max(schedule.x[-1], edges[-1]))
        powers = (stops - starts)[:, None] ** np.arange(len(schedule.c))
        inside = (stops > np.maximum(starts, 0)) & (starts < edges[-1])
        return Pieces(starts[inside], stops[inside], (schedule.c[::-1].T * powers)[inside])
    starts, stops, coeffs = _bisect(schedule, edges, probes, area, name)
    # Closing in on a jump leaves a run of equal constants on each side of it.
    constant = np.count_nonzero(coeffs[:, 1:], axis=1) == 0
    new = np.append(True, ~(constant[1:] & constant[:-1]) | (np.diff(coeffs[:, 0]) != 0))
    length = 1 + np.flatnonzero(coeffs.any(axis=0)).max(initial=0)
    return Pieces(starts[new], stops[np.roll(new, -1)], coeffs[new, :length])


def _bisect(
    function: Callable[[Any], Any], edges: np.ndarray, probes: np.ndarray, area: float, name: str
) -> Pieces:
    """Split intervals until a Chebyshev series converges on each and agrees with the probes."""
    duration, probed = edges[-1], evaluate(function, probes, name)
    is_single = _call(function, probes[:2]).dtype == np.float32
    noise = 16 * np.finfo(np.float32 if is_single else float).eps * abs(probed).max()
    samples = np.append(probes, np.zeros(WIDTH)), np.append(probed, np.zeros(WIDTH))
    if len(edges) == 2 and np.ptp(some := probed[::16]) > 1e3 * noise:
        # One interval for each half of an oscillation spares most rounds of splitting.
        edges = np.linspace(0, duration, 1 + np.count_nonzero(np.diff(some > some.mean())))
    starts, stops, done, count = edges[:-1], edges[1:], [], 0
    while len(starts):
        if count + len(starts) > MAX_PIECES:
            raise ValueError(
                f"{name} is too rough to follow with {MAX_PIECES:,} polynomials. Pass noise as "
                "samples and jumps as breakpoints, shorten the run, or raise the tolerance."
            )
        widths = stops - starts
        times = starts[:, None] + widths[:, None] * _NODES
        times[:, 0], times[:, -1] = np.nextafter(starts, stops), np.nextafter(stops, starts)
        values = evaluate(function, times.ravel(), name).reshape(times.shape)
        middle = values[:, _DEGREE // 2]
        series = (values - middle[:, None]) @ _TO_SERIES
        series[:, 0] += middle
        spans = np.ptp(values, axis=1)
        jitter = 8 * np.spacing(stops) * spans / widths  # from rounding the time
        allowed = np.maximum(area / np.minimum(duration, 1e4 * widths), noise + jitter)
        negligible = np.cumsum(abs(series[:, ::-1]), axis=1)[:, ::-1] <= allowed[:, None] / 2
        tiny = widths <= 8 * np.spacing(duration)
        series[tiny, 0], negligible[tiny, 1:] = middle[tiny], True
        coeffs = np.where(negligible, 0, series) @ _TO_POWERS
        good = negligible[:, -2].copy()
        firsts = probes.searchsorted(starts, "right")
        ends = np.where(good, probes.searchsorted(stops), firsts)
        good &= deviations(Pieces(starts, stops, coeffs), firsts, ends, *samples) <= 2 * allowed
        good |= tiny
        done.append(Pieces(starts[good], stops[good], coeffs[good]))
        count += good.sum()
        is_far = (abs(series[~good, -2:]).sum(axis=1) > 1e-5 * spans[~good]).all()
        cuts = starts[~good, None] + widths[~good, None] * (_QUARTERS if is_far else _QUARTERS[::2])
        cuts[:, -1] = stops[~good]
        starts, stops = cuts[:, :-1].ravel(), cuts[:, 1:].ravel()
    starts, stops, coeffs = map(np.concatenate, zip(*done, strict=True))
    order = np.argsort(starts)
    return Pieces(starts[order], stops[order], coeffs[order])


def integral(pieces: Pieces, times: np.ndarray) -> np.ndarray:
    """Return the integral of the pieces from 0 to each time."""
    starts, stops, coeffs = pieces
    widths, powers = stops - starts, np.arange(1, coeffs.shape[1] + 1)
    coeffs = coeffs * widths[:, None] / powers
    times = np.append(0, times)
    p = np.searchsorted(stops, times)
    within = np.sum(coeffs[p] * ((times - starts[p]) / widths[p])[:, None] ** powers, axis=1)
    totals = np.append(0, np.cumsum(coeffs.sum(axis=1)))[p] + within
    return totals[1:] - totals[0]
