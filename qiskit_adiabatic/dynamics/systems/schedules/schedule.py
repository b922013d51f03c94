"""The one type behind every coefficient, rate, ramp shape and envelope."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.interpolate import BPoly, BSpline, PPoly, UnivariateSpline

from .... import _checks
from ...._cached import cached_property
from ...._functions import call_at
from ...._kernels.polynomials import Pieces
from ....algebra.operators import read_only
from . import fitting

NUM_PROBES = 20_000
SLACK = 1e-6  # of the duration; it admits times that were rounded to single precision
_WHOLE = read_only(np.array([0.0, 1.0]))
_PROBES = np.arange(0.5, NUM_PROBES) / NUM_PROBES
_THREE_POINTS = np.array([[0.1], [0.5], [0.9]])
_JUMP = 1e-9  # a step below this share of a schedule's size is only the error of a fit


class Span(NamedTuple):
    """When a run takes place, and what is known of where its functions change abruptly."""

    start: float
    duration: float
    breakpoints: ArrayLike = ()
    num_probes: int = NUM_PROBES
    tolerance: float = 0.0  # a relative error that will do, if the best fit is not needed

    def describe(self) -> str:
        """Return the span in words, for error messages."""
        return f"{self.start:g} to {self.start + self.duration:g}"

    def is_within(self, first: float, last: float) -> bool:
        """Return whether the times from ``first`` to ``last`` cover the span."""
        return max(first - self.start, self.start + self.duration - last) <= SLACK * self.duration

    def probes(self) -> np.ndarray:
        """Return the fractions of the duration at which functions are probed."""
        if self.num_probes == NUM_PROBES:
            return _PROBES
        return np.arange(0.5, self.num_probes) / self.num_probes

    def cuts(self) -> np.ndarray:
        """Return 0, the breakpoints as fractions of the duration, and 1."""
        if not np.size(self.breakpoints):
            return _WHOLE
        fractions = (np.asarray(self.breakpoints) - self.start) / self.duration
        return np.unique(np.append(_WHOLE, fractions.clip(0, 1)))


@dataclass(frozen=True, eq=False, repr=False)
class Schedule:
    """A real function of time, held as polynomials on intervals. Made by :func:`as_schedule`.

    It keeps no reference to the function or samples that it came from, and can be integrated and
    differentiated exactly. It can be multiplied by a number, and a number can be added to it.

    Attributes:
        start: The first time.
        duration: The length of time that it covers.
        knots: The edges of the intervals, as fractions of the duration.
        coeffs: A polynomial for each interval, lowest power first, in a variable that runs from 0
            to 1 across that interval.
        ends: The exact values at the first and last times. A fit is accurate only relative to the
            function's overall size, but the tail of a pulse may decide a ground state there.

    >>> ramp = as_schedule([0, 2, 2], start=0, duration=4)
    >>> float(ramp(1)), float(ramp.antiderivative()(4))
    (1.0, 6.0)
    """

    start: float
    duration: float
    knots: np.ndarray
    coeffs: np.ndarray
    ends: tuple[float, float]

    def __post_init__(self) -> None:
        read_only(self.knots)
        read_only(self.coeffs)

    @classmethod
    def constant(cls, value: float, start: float, duration: float) -> "Schedule":
        """Return the schedule that keeps one value.

        Args:
            value: That value.
            start: The first time.
            duration: The length of time to cover.

        Returns:
            The schedule.
        """
        return cls(start, duration, _WHOLE, np.array([[value]], float), (value, value))

    @classmethod
    def from_pieces(cls, pieces: Pieces, owner: int, span: Span, ends: ArrayLike) -> "Schedule":
        """Return the schedule of one function that was fitted.

        Args:
            pieces: The fit of one or more functions.
            owner: The number of the function.
            span: The time that it covers.
            ends: Its values at the first and last times.

        Returns:
            The schedule.
        """
        rows = slice(*pieces.firsts[owner : owner + 2])
        coeffs = pieces.coeffs[rows]
        # Closing in on a jump leaves a run of equal constants on each side of it.
        is_flat = np.count_nonzero(coeffs[:, 1:], axis=1) == 0
        repeats = is_flat[1:] & is_flat[:-1] & (coeffs[1:, 0] == coeffs[:-1, 0])
        is_new = np.append(True, ~repeats)
        knots = np.append(pieces.starts[rows][is_new], 1.0)
        length = 1 + np.flatnonzero(coeffs.any(axis=0)).max(initial=0)
        # A function such as sin(t)/t has no value of its own at an end, but its fit has.
        first, last = np.where(np.isfinite(ends), ends, [coeffs[0, 0], coeffs[-1].sum()]).tolist()
        return cls(span.start, span.duration, knots, coeffs[is_new, :length], (first, last))

    @property
    def stop(self) -> float:
        """The last time."""
        return self.start + self.duration

    @property
    def edges(self) -> np.ndarray:
        """The times between which the schedule is one polynomial, with the first and last."""
        return self.start + self.duration * self.knots

    @property
    def is_constant(self) -> bool:
        """Whether the schedule keeps one value."""
        return self.coeffs.size == 1 and self.ends[0] == self.ends[1] == self.coeffs[0, 0]

    @property
    def pieces(self) -> Pieces:
        """The polynomials as the kernels take them."""
        return Pieces(np.array([0, len(self.coeffs)]), self.knots[:-1], self.knots[1:], self.coeffs)

    @cached_property
    def polynomial(self) -> PPoly:
        """The schedule as a function of the elapsed fraction of its duration."""
        powers = np.diff(self.knots)[:, None] ** np.arange(self.coeffs.shape[1])
        return PPoly.construct_fast((self.coeffs / powers).T[::-1].copy(), self.knots.copy())

    @cached_property
    def bound(self) -> float:
        """The largest magnitude that the schedule reaches."""
        turning_points = self.polynomial.derivative().roots(extrapolate=False)
        inside = self.polynomial(turning_points[np.isfinite(turning_points)])
        candidates = [inside, self.coeffs[:, 0], self.coeffs.sum(axis=1), self.ends]
        return float(abs(np.concatenate(candidates)).max())

    @property
    def mean_size(self) -> float:
        """An estimate of the mean magnitude."""
        values = _THREE_POINTS ** np.arange(self.coeffs.shape[1]) @ self.coeffs.T
        return float(abs(values).mean(axis=0) @ np.diff(self.knots))

    @property
    def jumps(self) -> np.ndarray:
        """The times at which the schedule is discontinuous."""
        steps = self.coeffs[1:, 0] - self.coeffs[:-1].sum(axis=1)
        return self.edges[1:-1][abs(steps) > _JUMP * abs(self.coeffs[:, 0]).max()]

    def __call__(self, times: ArrayLike) -> np.ndarray:
        """Return the values at these times. At a jump, the later value counts.

        Raises:
            ValueError: If a time lies outside the schedule.
        """
        times = np.asarray(times, float)
        if self.is_constant or not self.duration:
            return np.full(times.shape, self.ends[0], float)
        fractions = (times - self.start) / self.duration
        if fractions.min(initial=0) < -SLACK or fractions.max(initial=1) > 1 + SLACK:
            raise ValueError(f"times must lie from {self.start:g} to {self.stop:g}.")
        return self.at_fractions(np.where(times == self.stop, 1.0, fractions))

    def at_fractions(self, fractions: np.ndarray) -> np.ndarray:
        """Return the values once these fractions of the duration have passed.

        Args:
            fractions: An array of numbers from 0 to 1.

        Returns:
            The values, in the same shape.
        """
        values = self.polynomial(fractions)
        values[fractions <= 0] = self.ends[0]
        values[fractions >= 1] = self.ends[1]
        return values

    def over(self, start: float, duration: float) -> "Schedule":
        """Return the same shape, stretched over another span of time.

        Args:
            start: The new first time.
            duration: The new duration.

        Returns:
            A schedule that takes the same values at the same fractions of its duration.
        """
        return replace(self, start=start, duration=duration)

    def derivative(self) -> "Schedule":
        """Return the rate of change. Jumps are left out."""
        if not self.duration:
            return 0.0 * self
        return self._like(self.polynomial.derivative()) * (1 / self.duration)

    def antiderivative(self) -> "Schedule":
        """Return the integral from the first time on."""
        return self._like(self.polynomial.antiderivative()) * self.duration

    def _like(self, polynomial: PPoly) -> "Schedule":
        coeffs = _scaled(polynomial.c, np.diff(self.knots))
        return replace(self, coeffs=coeffs, ends=_ends(coeffs))

    def __mul__(self, factor: float) -> "Schedule":
        ends = (factor * self.ends[0], factor * self.ends[1])
        return replace(self, coeffs=factor * self.coeffs, ends=ends)

    __rmul__ = __mul__

    def __add__(self, offset: float) -> "Schedule":
        coeffs = self.coeffs.copy()
        coeffs[:, 0] += offset
        return replace(self, coeffs=coeffs, ends=(self.ends[0] + offset, self.ends[1] + offset))

    __radd__ = __add__

    def __repr__(self) -> str:
        return f"Schedule(start={self.start:g}, stop={self.stop:g}, pieces={len(self.coeffs)})"


def _scaled(highest_first: np.ndarray, widths: np.ndarray) -> np.ndarray:
    """Turn the coefficients of a ``PPoly`` into those of a ``Schedule``."""
    return highest_first[::-1].T * widths[:, None] ** np.arange(len(highest_first))


def _ends(coeffs: np.ndarray) -> tuple[float, float]:
    return float(coeffs[0, 0]), float(coeffs[-1].sum())


def as_schedule(
    coefficient: Any,
    start: float,
    duration: float,
    name: str = "schedule",
    *,
    breakpoints: ArrayLike = (),
    tolerance: float = 0.0,
) -> Schedule:
    """Validate and copy a real function of time.

    Args:
        coefficient: A number; a function, written for numbers or for arrays; samples at evenly
            spaced times; ``(times, samples)`` or a list of ``(time, sample)`` pairs; or a SciPy
            spline. Samples are joined by straight lines, and a repeated time makes a jump.
        start: The first time.
        duration: The length of time to cover.
        name: What error messages call the argument.
        breakpoints: Times at which a function may jump or have a kink.
        tolerance: A relative error that will do for a function, if 13 digits are not needed.

    Returns:
        The schedule. A function is fitted to about 13 digits, and all else is taken exactly.

    Raises:
        TypeError: If it is complex, or none of the above.
        ValueError: If it is not finite, or does not cover the time.

    >>> round(float(as_schedule(np.sin, 0, np.pi).antiderivative()(np.pi)), 12)
    2.0
    """
    span = Span(start, duration, breakpoints, tolerance=tolerance)
    real, imaginary = complex_schedule(coefficient, span, name)
    if imaginary is not None:
        raise TypeError(f"{name} must be real, got complex values.")
    return real


def complex_schedule(coefficient: Any, span: Span, name: str) -> tuple[Schedule, Schedule | None]:
    """Do :func:`as_schedule` for the real part, and for the imaginary part if there is one."""
    if isinstance(coefficient, Schedule) and span[:2] == (coefficient.start, coefficient.duration):
        return coefficient, None
    covered = range_of(coefficient)
    if covered is not None and not span.is_within(*covered):
        raise ValueError(
            f"{name} covers the times from {covered[0]:g} to {covered[1]:g}, but the run lasts "
            f"from {span.describe()}. Change start= and duration=, or the times."
        )
    if callable(coefficient) and not span.duration:
        times = np.array([span.start])
        coefficient = call_at(coefficient, times, name=name, allow_complex=True)[0]
    if isinstance(coefficient, BSpline | BPoly) and covered is not None:
        convert = PPoly.from_spline if hasattr(coefficient, "t") else PPoly.from_bernstein_basis
        coefficient = convert(coefficient) if coefficient.c.dtype == float else coefficient
    is_exact = isinstance(coefficient, PPoly) and covered is not None
    if is_exact and coefficient.c.ndim == 2 and coefficient.x[0] < coefficient.x[-1]:
        coeffs = finite_numbers(coefficient.c, name)
        return _by_parts(lambda part: _from_polynomials(coefficient.x, part, span), coeffs)
    if callable(coefficient):
        return _from_function(coefficient, span, name)
    own_times, samples = split_samples(coefficient, span, name)
    return _by_parts(lambda part: through(own_times, part, span), finite_numbers(samples, name))


def range_of(coefficient: Any) -> tuple[float, float] | None:
    """Return the times beyond which a spline would be extrapolated; None for anything else."""
    if getattr(coefficient, "extrapolate", None) == "periodic":
        return None
    if isinstance(coefficient, Schedule):
        return coefficient.start, coefficient.stop
    if isinstance(coefficient, PPoly | BPoly):
        return coefficient.x.min(), coefficient.x.max()
    if isinstance(coefficient, BSpline):
        return coefficient.t[coefficient.k], coefficient.t[-coefficient.k - 1]
    if isinstance(coefficient, UnivariateSpline) and coefficient.ext == 0:
        return coefficient.get_knots()[0], coefficient.get_knots()[-1]
    return None


def finite_numbers(values: Any, name: str) -> np.ndarray:
    """Return finite numbers as a float array, or as a complex one if they need it."""
    if np.iscomplexobj(values) and np.imag(values).any():
        _checks.real_array(abs(values), name)
        return np.asarray(values, complex)
    return _checks.real_array(values, name)


def _by_parts(
    build: Callable[[np.ndarray], Schedule], numbers: np.ndarray
) -> tuple[Schedule, Schedule | None]:
    return build(numbers.real), build(numbers.imag) if np.iscomplexobj(numbers) else None


def split_samples(
    coefficient: Any, span: Span, name: str, fits: Callable[[float, float], bool] | None = None
) -> tuple[np.ndarray | None, np.ndarray]:
    """Return the times of samples, or None if they are even, and the samples themselves.

    Args:
        coefficient: A number, samples, ``(times, samples)``, or a table of those two columns.
        span: The time that they must cover.
        name: What error messages call the argument.
        fits: Whether a first and a last time will do; by default, if they cover the span.

    Raises:
        TypeError: If they are no samples.
        ValueError: If their shape or their times are wrong.
    """
    if coefficient is None or isinstance(coefficient, str):
        raise TypeError(f"{name} must be a number, a function or samples, got {coefficient!r}.")
    try:
        table = np.asarray(coefficient)
    except ValueError:
        raise ValueError(f"{name} needs as many times as samples.") from None
    if table.ndim == 0 or (table.ndim == 1 and len(table) >= 2):
        return None, table.reshape(-1)
    if table.ndim != 2 or min(table.shape) != 2:
        raise ValueError(
            f"{name} must be a number, a function, two or more samples, (times, samples), or a "
            f"list of (time, sample) pairs; got shape {table.shape}."
        )
    # Two samples can be read both ways. A data frame, or a list of tuples, suggests pairs.
    readings = [rows for rows in (table, table.T) if len(rows) == 2]
    is_list_of_tuples = isinstance(coefficient, list) and isinstance(coefficient[0], tuple)
    if is_list_of_tuples or hasattr(coefficient, "columns"):
        readings.reverse()
    for row, samples in readings:
        try:
            times = _checks.real_array(row, f"The times of {name}")
        except TypeError:
            continue
        if (np.diff(times) >= 0).all() and (fits or span.is_within)(times[0], times[-1]):
            return times, samples
    row = readings[0][0]
    raise ValueError(
        f"{name} needs times that ascend and span {span.describe()}, got {row[0]} to {row[-1]}."
    )


def through(times: np.ndarray | None, samples: np.ndarray, span: Span) -> Schedule:
    """Return the broken line through real samples, at these times or else at even ones."""
    if (samples == samples[0]).all():
        return Schedule.constant(float(samples[0]), span.start, span.duration)
    if not span.duration:
        value = samples[0] if times is None else np.interp(span.start, times, samples)
        return Schedule.constant(float(value), span.start, 0.0)
    if times is None:
        coeffs = np.stack([samples[:-1], samples[1:] - samples[:-1]], axis=1)
        knots = np.arange(len(samples)) / (len(samples) - 1)
        ends = (float(samples[0]), float(samples[-1]))
        return Schedule(span.start, span.duration, knots, coeffs, ends)
    widths = np.diff(times)
    slopes = np.diff(samples) / np.where(widths > 0, widths, 1)  # a repeated time is a jump
    return _from_polynomials(times, np.array([slopes, samples[:-1]]), span)


def _from_polynomials(edges: np.ndarray, highest_first: np.ndarray, span: Span) -> Schedule:
    """Return the part within the span of what ``PPoly(highest_first, edges)`` would be."""
    fractions = ((edges - span.start) / span.duration).clip(0, 1)
    kept = np.flatnonzero(np.diff(fractions) > 0)
    knots = np.concatenate([[0], fractions[kept[1:]], [1]])
    highest_first = highest_first[:, kept]
    lead = span.start - edges[kept[0]]
    if lead:
        first = np.polynomial.Polynomial(highest_first[::-1, 0])
        for n in range(len(highest_first)):
            highest_first[-1 - n, 0] = first.deriv(n)(lead) / math.factorial(n)
    coeffs = _scaled(highest_first, np.diff(knots) * span.duration)
    return Schedule(span.start, span.duration, knots, coeffs, _ends(coeffs))


def _from_function(function: Callable, span: Span, name: str) -> tuple[Schedule, Schedule | None]:
    def call(fractions: np.ndarray, allow_complex: bool) -> np.ndarray:
        times = span.duration * fractions
        times += span.start
        return call_at(function, times, name=name, allow_complex=allow_complex)

    probes = span.probes()
    probed = finite_numbers(call(probes, allow_complex=True), name)
    ends = call(_WHOLE, allow_complex=True)
    # A pulse between two breakpoints may be complex although no probe shows it.
    may_be_complex = np.iscomplexobj(probed) or len(span.cuts()) > 2
    rows = np.array([probed.real, probed.imag]) if may_be_complex else probed[None]

    def sampler(owners: np.ndarray, fractions: np.ndarray) -> tuple[np.ndarray, bool]:
        values = finite_numbers(call(fractions, may_be_complex), name)
        if may_be_complex:
            values = np.where(owners[:, None] == 0, values.real, values.imag)
        return values, False

    pieces = fit_probed(sampler, fitting.Probes(probes, rows), span, name)
    real = Schedule.from_pieces(pieces, 0, span, ends.real)
    if not pieces.coeffs[pieces.firsts[1] :].any():
        return real, None
    return real, Schedule.from_pieces(pieces, 1, span, ends.imag)


def fit_probed(sampler: fitting.Sampler, probes: fitting.Probes, span: Span, name: str) -> Pieces:
    """Fit functions that are known only by their values, such as a user's."""
    cuts = span.cuts()
    some = probes.values[0, ::16]
    if len(cuts) == 2 and np.ptp(some) > 1e-4 * abs(some).max():
        # One interval for each half of an oscillation spares most rounds of splitting.
        crossings = int(np.count_nonzero(np.diff(some > some.mean())))
        cuts = np.linspace(0, 1, 1 + max(crossings, 1))
    intervals = fitting.between(cuts, len(probes.values))
    tick = fitting.clock_tick(span.start, span.duration)
    error = span.tolerance and span.tolerance * abs(probes.values).mean()
    return fitting.fit(sampler, intervals, tick, name, probes=probes, error=error)
