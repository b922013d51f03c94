"""The minimum gap of a sweep, by branch and bound.

Let S_m be the sum of the m lowest levels. The gap to level L is ``S_(L+1) - S_L - S_1``, and each
S_m is a concave function of the coefficients. On the straight line between the Hamiltonians at two
times, S_(L+1) therefore lies above its chord, and the other two lie below their tangents, which
the eigenvectors give. That bounds the gap from below to second order in the interval. Where H(t)
strays from the line by D, Weyl's inequality lowers the bound by the width of D's spectrum.
"""

import heapq
from collections.abc import Callable
from dataclasses import dataclass
from itertools import count
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import minimize_scalar

from ... import _checks
from ..._kernels.threads import one_blas_thread
from ..._progress import progress_bar
from ...algebra.states import StateLike
from ...linalg.lanczos import bounds
from ...linalg.subspace import check_block
from ..systems.hamiltonian import TimeDependentHamiltonian
from .sweeps import SweepLevels

# The search ends once no time can have a gap that is lower than the best by this share.
_PROVEN_SHARE = 1e-3
# A dip that could be lower than the best by this share is then followed to its bottom.
_POLISHED_SHARE = 1e-9
_POLISHED_WIDTH = 3e-5  # of the distance from a dip's lowest point to its nearer neighbour
# The error of a level is at most its residual, and usually the square of that.
_RESIDUAL = 1e-8
# The path is sampled on each polynomial piece of a coefficient, and across each interval, ever
# closer towards its ends. The factor allows for a peak between two samples.
_PIECE_FRACTIONS = np.arange(16) / 16
_NEAR_END = 0.5 ** np.arange(4, 20)
_INTERVAL_FRACTIONS = np.concatenate([np.linspace(0, 1, 9), _NEAR_END, 1 - _NEAR_END])
_SAMPLING_SAFETY = 1.25
_NOTICEABLE_TURN = 1e-6  # of the chord; less could be rounding
_LEAST_PART = 0.02  # of an interval that is split


@dataclass(frozen=True)
class MinimumGap:
    """The narrowest point of a sweep. Made by :func:`minimum_gap`.

    Attributes:
        gap: The least distance from the lowest level to level number ``level``.
        time: When it occurs.
        level: The upper level, counted from 0 with multiplicity among the levels searched.
        sector_dim: The number of those levels: the dimension of the reachable sector, or of all.
        s: The annealing parameter at that time, or None if the sweep has none.

    >>> minimum_gap(TimeDependentHamiltonian.annealing("X", "Z", duration=10))
    MinimumGap(gap=1.41421..., time=..., level=1, sector_dim=2, s=...)
    """

    gap: float
    time: float
    level: int
    sector_dim: int
    s: float | None


def minimum_gap(
    hamiltonian: TimeDependentHamiltonian,
    *,
    level: int | None = None,
    sectors: str = "reachable",
    initial_state: StateLike | None = None,
    progress: bool = True,
) -> MinimumGap:
    """Return the least ``E_level(t) - E_0(t)`` of a sweep, and when it occurs.

    Levels that end in a degenerate final ground space are no failure, so by default the gap is
    measured to the first level that does not. The search bounds the gap between the times that it
    looks at, so it misses no dip, however narrow.

    Args:
        hamiltonian: H(t).
        level: The upper level, counted from 0. By default the final ground level's degeneracy.
        sectors: With ``"reachable"``, only the levels count that share the start's value of each
            Pauli symmetry of H(t), and its number of ones if that is conserved. With ``"all"``,
            every level counts. So it does if the start is degenerate, or alone in its sector.
        initial_state: The start. By default the first ground state.
        progress: Whether a long run shows a bar.

    Returns:
        The gap, its time and its upper level.

    Raises:
        TypeError: If ``hamiltonian`` is not a ``TimeDependentHamiltonian``.
        ValueError: If there is no such level, or the system is too large.

    >>> found = minimum_gap(TimeDependentHamiltonian.annealing("X", "Z", duration=10))
    >>> round(found.gap, 6), round(found.time, 6)
    (1.414214, 5.0)
    """
    if not isinstance(hamiltonian, TimeDependentHamiltonian):
        kind = type(hamiltonian).__name__
        raise TypeError(
            f"hamiltonian must be a TimeDependentHamiltonian, got {kind}. The gap of one operator "
            "or of a track is in spectrum(...).gaps."
        )
    hamiltonian.require_single("minimum_gap")
    levels = SweepLevels(hamiltonian, sectors, initial_state)
    if level is not None:
        level = _checks.integer(level, "level", 1, hamiltonian.dim - 1)
        check_block(level + 1, hamiltonian.dim)
    with progress_bar(None, "Minimum gap", progress) as bar, one_blas_thread():
        dim = levels.sector.dim
        if level is None:
            level = levels.first_excited
        if level >= dim:
            raise ValueError(
                f"level must be below {dim}, the number of levels that the sweep can reach, got "
                f'{level}. Pass sectors="all" to count every level.'
            )
        best = _GapSearch(levels, level, bar.update).run()
    s = None if hamiltonian.s is None else float(hamiltonian.s(best.time))
    return MinimumGap(best.gap, best.time, level, dim, s)


class _Point(NamedTuple):
    """What is known of the levels at one time."""

    gap: float
    time: float
    weights: np.ndarray  # the coefficients
    total: float  # S_(L+1)
    gradients: np.ndarray  # of S_1 and of S_L, by the coefficients
    noise: float  # what the solver's errors could add up to


class _Interval(NamedTuple):
    """Two neighbouring points. Intervals sort by their bounds."""

    lowest: float  # a bound below the gap between them
    serial: int
    split_time: float  # where a new point would tell most
    turns_back: bool  # whether H(t) ever moves against the direction from one to the other
    first: _Point
    last: _Point


class _GapSearch:
    """Splits the interval with the lowest bound until none can hold a lower gap."""

    def __init__(self, levels: SweepLevels, level: int, report: Callable[[], Any]) -> None:
        self._levels = levels
        self._level = level
        self._report = report
        self._serials = count()
        self._widths = np.array([np.ptp(bounds(term)) for term in levels.sector_solver.operators])
        self._span = levels.hamiltonian.start, levels.hamiltonian.stop
        self._tick = 4 * np.spacing(np.abs(self._span).max())
        self._fine_times = _telling_times(levels.hamiltonian, self._tick)
        self._fine_weights = levels.weights(self._fine_times)

    def run(self) -> _Point:
        """Return the point with the least gap."""
        first, last = map(self._point, self._span)
        best = min(first, last, key=_gap_of)
        waiting = [self._interval(first, last)]
        closed = []
        while waiting:
            interval = heapq.heappop(waiting)
            # Where H(t) turns back, the interval may hold several dips, which polishing could miss.
            share = _POLISHED_SHARE if interval.turns_back else _PROVEN_SHARE
            if max(interval.lowest, 0) >= best.gap * (1 - share) - best.noise:
                closed.append(interval)
                continue
            middle = self._point(interval.split_time)
            best = min(best, middle, key=_gap_of)
            heapq.heappush(waiting, self._interval(interval.first, middle))
            heapq.heappush(waiting, self._interval(middle, interval.last))
        return self._polished(sorted(closed, key=lambda each: each.first.time), best)

    def _polished(self, intervals: list[_Interval], best: _Point) -> _Point:
        """Follow each dip among the points to its bottom, if that could be the lowest."""
        points = [intervals[0].first] + [interval.last for interval in intervals]
        for i in np.argsort([point.gap for point in points]):
            point = points[i]
            around = intervals[max(i - 1, 0) : i + 1]
            ends = around[0].first, around[-1].last
            rises = [end.gap - point.gap for end in ends]
            is_dip = min(rises) >= 0 and max(rises) > _POLISHED_SHARE * point.gap + point.noise
            lowest = max(min(interval.lowest for interval in around), 0)
            if is_dip and lowest < best.gap * (1 - _POLISHED_SHARE):
                best = min(best, self._bottom(ends[0], point, ends[1]), key=_gap_of)
        return best

    def _bottom(self, left: _Point, middle: _Point, right: _Point) -> _Point:
        """Return the lowest point of a dip, by Brent's method."""
        sides = middle.time - left.time, right.time - middle.time
        unit = min(sides) or max(sides)
        # Brent's tolerance is relative, so the middle is put at 1 and not at 0.
        bracket = 1 - sides[0] / unit, 1.0, 1 + sides[1] / unit
        seen = dict(zip(bracket, (left, middle, right), strict=True))

        def squared_gap(x: float) -> float:  # a parabola, also at a narrow crossing
            if x not in seen:
                seen[x] = self._point(middle.time + (x - 1) * unit)
            return seen[x].gap ** 2

        if middle.gap**2 < min(left.gap, right.gap) ** 2:
            minimize_scalar(squared_gap, bracket, tol=_POLISHED_WIDTH)
        else:  # The dip touches an end of the sweep, or has two equal points.
            minimize_scalar(squared_gap, bounds=bracket[::2], options={"xatol": _POLISHED_WIDTH})
        return min(seen.values(), key=_gap_of)

    def _point(self, time: float) -> _Point:
        solver = self._levels.sector_solver
        weights = self._levels.weights(time)
        found = solver.solve(weights, self._level + 1, whole=False, tolerance=_RESIDUAL)
        below = found.vectors[:, :-1]
        means = np.array([np.vecdot(below.T, (term @ below).T).real for term in solver.operators])
        gradients = np.array([means[:, 0], means.sum(axis=1)])
        gap = float(found.energies[-1] - found.energies[0])
        self._report()
        return _Point(gap, float(time), weights, found.energies.sum(), gradients, found.tie)

    def _interval(self, first: _Point, last: _Point) -> _Interval:
        serial = next(self._serials)
        length = last.time - first.time
        if length <= 4 * self._tick:  # no time lies between them, as at a jump
            return _Interval(min(first.gap, last.gap), serial, first.time, False, first, last)
        times, fractions, strays = self._path(first, last)
        on_chord, fraction = _lowest_on_chord(first, last)
        stray = _SAMPLING_SAFETY * strays.max()
        if stray > min(first.gap, last.gap) - on_chord:
            split_time = times[strays.argmax()]
        else:
            split_time = np.interp(fraction, np.maximum.accumulate(fractions), times)
        margin = max(_LEAST_PART * length, self._tick)
        split_time = min(max(split_time, first.time + margin), last.time - margin)
        turns_back = bool((np.maximum.accumulate(fractions) - fractions).max() > _NOTICEABLE_TURN)
        return _Interval(on_chord - stray, serial, split_time, turns_back, first, last)

    def _path(self, first: _Point, last: _Point) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return times between two points, how far along the chord H is, and how far off it."""
        inside = slice(*self._fine_times.searchsorted([first.time, last.time]))
        even = first.time + (last.time - first.time) * _INTERVAL_FRACTIONS
        times = np.concatenate([even, self._fine_times[inside]])
        weights = np.concatenate([self._levels.weights(even), self._fine_weights[inside]])
        order = np.argsort(times)
        offsets = (weights[order] - first.weights) * self._widths
        chord = (last.weights - first.weights) * self._widths
        fractions = offsets @ chord / (chord @ chord or 1)
        strays = abs(offsets - np.outer(fractions.clip(0, 1), chord)).sum(axis=1)
        return times[order], fractions, strays


def _gap_of(point: _Point) -> float:
    return point.gap


def _lowest_on_chord(first: _Point, last: _Point) -> tuple[float, float]:
    """Return a bound below the gap on the line between two points, and how far along it is met."""
    ends = np.array([first.weights, last.weights])
    # The tangents at the first point and at the last: by sum, their values at both points.
    early = first.gradients @ ends.T
    late = last.gradients @ ends.T
    # Each tangent is the lower one at its own point, and the bound has a kink where they meet.
    leads = abs(late - early)
    kinks = leads[:, 0] / np.maximum(leads.sum(axis=1), np.finfo(float).tiny)
    fractions = np.append(kinks, [0, 1])
    mixtures = np.array([1 - fractions, fractions])
    chord = np.array([first.total, last.total]) @ mixtures
    gaps = chord - np.minimum(early @ mixtures, late @ mixtures).sum(axis=0)
    return float(gaps.min()), float(fractions[gaps.argmin()])


def _telling_times(hamiltonian: TimeDependentHamiltonian, tick: float) -> np.ndarray:
    """Return times that show every feature of the coefficients."""
    times = []
    for _, schedule in hamiltonian.terms:
        edges = schedule.edges
        times += [edges, schedule.jumps - tick, schedule.jumps + tick]
        if schedule.coeffs.shape[1] > 2:  # The pieces are curved.
            times.append((edges[:-1, None] + np.outer(np.diff(edges), _PIECE_FRACTIONS)).ravel())
    return np.unique(np.concatenate(times).clip(hamiltonian.start, hamiltonian.stop))
