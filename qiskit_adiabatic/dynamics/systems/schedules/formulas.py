"""Coefficients that hold Qiskit parameters, and become schedules once those have values."""

import copy
from abc import ABC, abstractmethod
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
from qiskit.circuit import Parameter, ParameterExpression

from .... import _checks
from ...._kernels.polynomials import Pieces
from ..parameters import Assignment, Expressions
from . import fitting
from .schedule import Schedule, Span, complex_schedule, split_samples

_FIRST_INTERVALS = 4
_HIDDEN_EXPONENT = 8  # a change in an exponent, from node to node, that could skip over a pulse
_HIGH_POWER = 8  # from here on, a power is as steep as an exponential


class Runs(NamedTuple):
    """What a batch of runs gives a formula: a row of free values, and a duration, for each."""

    values: np.ndarray
    start: float
    durations: np.ndarray

    @property
    def tick(self) -> float:
        """The rounding error of a time, as a fraction of the duration."""
        return fitting.clock_tick(self.start, np.where(self.durations > 0, self.durations, 1))


class Formula(ABC):
    """The real part of ``factor`` times some expressions, as a function of time.

    Times are fractions of the duration. They come in rows, each of which lies within one piece and
    belongs to one run of the batch, its owner.

    Attributes:
        expressions: The expressions, with any values that were assigned.
        factor: 1 for their real part, ``-1j`` for their imaginary part, or a multiple of those.
        degree: The degree of polynomials that also fit the derivatives by the parameters.
    """

    expressions: Expressions
    factor: complex = 1.0
    degree = fitting.DEGREE

    def assign(self, assignment: Assignment) -> Self:
        """Return a copy with values for some parameters."""
        return self._with(self.expressions.assign(assignment))

    def __getitem__(self, index: Any) -> Self:
        return self._with(self.expressions[index])

    def _with(self, expressions: Expressions) -> Self:
        changed = copy.copy(self)
        changed.expressions = expressions
        return changed

    def __mul__(self, factor: complex) -> Self:
        scaled = copy.copy(self)
        scaled.factor = factor * self.factor
        return scaled

    def table(self, runs: Runs) -> np.ndarray:
        """Return the values of all the parameters, with a row for each run."""
        table = self.expressions.table(runs.values)
        return np.broadcast_to(table, (len(runs.durations), table.shape[1]))

    def at_fractions(self, runs: Runs, fractions: np.ndarray) -> np.ndarray:
        """Return the values at a row of times for each run, which may lie in any pieces."""
        owners = np.repeat(np.arange(len(fractions)), fractions.shape[1])
        return self.evaluate(runs, owners, fractions.reshape(-1, 1)).reshape(fractions.shape)

    def to_schedule(self, span: Span) -> Schedule:
        """Return the schedule, once every parameter has one value."""
        runs = Runs(np.empty((1, 0)), span.start, np.array([span.duration]))
        ends = self.at_fractions(runs, np.array([[0.0, 1.0]]))[0]
        return Schedule.from_pieces(self.pieces(runs, 0.0, False), 0, span, ends)

    def require_fixed_jumps(self, duration_is_free: bool) -> None:  # noqa: B027
        """Refuse a gradient that would miss the shift of a jump. Most formulas have none."""

    def pull_back_pieces(
        self, runs: Runs, pieces: Pieces, moments: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray | float]:
        """Do :meth:`pull_back`, given derivatives by the coefficients of the pieces."""
        intervals = fitting.intervals_of(pieces)
        fractions = fitting.node_times(intervals, runs.tick)
        return self.pull_back(runs, intervals.owners, fractions, fitting.node_weights(moments))

    @abstractmethod
    def evaluate(self, runs: Runs, owners: np.ndarray, fractions: np.ndarray) -> np.ndarray:
        """Return the values at these rows of times."""

    @abstractmethod
    def pieces(self, runs: Runs, error: float, for_gradient: bool) -> Pieces:
        """Return each run's polynomials, with this integrated error or the least possible."""

    @abstractmethod
    def pull_back(
        self, runs: Runs, owners: np.ndarray, fractions: np.ndarray, weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray | float]:
        """Differentiate each run's weighted sum of values, by its parameters and duration."""


Coefficient: TypeAlias = Schedule | Formula


class BrokenLine(Formula):
    """Straight lines through samples that are expressions, at fixed fractions of the duration."""

    degree = 1

    def __init__(self, knots: np.ndarray, expressions: Expressions) -> None:
        self.knots, self.expressions = knots, expressions
        self._wide = np.flatnonzero(np.diff(knots) > 0)  # a repeated time is a jump
        # Times that fall just short of an end are stretched to it, so each line is one piece.
        inner = knots[self._wide[1:]]
        self._cuts = np.concatenate([[0], inner[(inner > 0) & (inner < 1)], [1]])
        left, along = self._locate(np.stack([self._cuts[:-1], self._cuts[1:]], axis=1))
        # A piece's coefficients are (height, 0) plus these times the rise to the next sample.
        self._left = left[:, 0]
        self._shares = np.stack([along[:, 0], along[:, 1] - along[:, 0]], axis=1)

    def _locate(self, fractions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the sample that starts each row's line, and how far along it each time is."""
        middles = (fractions[:, :1] + fractions[:, -1:]) / 2
        left = self._wide[self.knots[self._wide[1:]].searchsorted(middles, "right")]
        return left, (fractions - self.knots[left]) / (self.knots[left + 1] - self.knots[left])

    def _heights(self, runs: Runs) -> np.ndarray:
        """Return the samples' values: one row for all the runs, or one for each."""
        heights = (self.factor * self.expressions.complex_values(runs.values)).real
        return _checks.real_array(heights, self.expressions.name)

    def evaluate(self, runs: Runs, owners: np.ndarray, fractions: np.ndarray) -> np.ndarray:
        """Return the values at these rows of times."""
        heights = self._heights(runs)
        rows = owners[:, None] if len(heights) > 1 else 0
        left, along = self._locate(fractions)
        return (1 - along) * heights[rows, left] + along * heights[rows, left + 1]

    def pieces(self, runs: Runs, error: float, for_gradient: bool) -> Pieces:
        """Return each run's lines, which are exact."""
        count, heights = len(runs.durations), self._heights(runs)
        before = heights[:, self._left]
        coeffs = np.empty((count, *self._shares.shape))
        coeffs[:] = (heights[:, self._left + 1] - before)[..., None] * self._shares
        coeffs[..., 0] += before
        starts, stops = self._cuts[:-1], self._cuts[1:]
        if count > 1:
            starts, stops = np.tile(starts, count), np.tile(stops, count)
        return Pieces(np.arange(count + 1) * len(self._left), starts, stops, coeffs.reshape(-1, 2))

    def pull_back(
        self, runs: Runs, owners: np.ndarray, fractions: np.ndarray, weights: np.ndarray
    ) -> tuple[np.ndarray, float]:
        """Differentiate each run's weighted sum of values; the duration does not enter."""
        left, along = self._locate(fractions)
        by_height = np.zeros((len(runs.durations), len(self.knots)))
        np.add.at(by_height, (owners, left[:, 0]), (weights * (1 - along)).sum(axis=1))
        np.add.at(by_height, (owners, left[:, 0] + 1), (weights * along).sum(axis=1))
        return self.expressions.pull_back(runs.values, by_height, self.factor), 0.0

    def pull_back_pieces(
        self, runs: Runs, pieces: Pieces, moments: np.ndarray
    ) -> tuple[np.ndarray, float]:
        """Apply the transpose of what :meth:`pieces` does to the samples."""
        moments = moments.reshape(-1, *self._shares.shape)
        by_rise = np.vecdot(moments, self._shares)
        by_height = np.zeros((len(moments), len(self.knots)))
        by_height[:, self._left] = moments[..., 0] - by_rise
        by_height[:, self._left + 1] += by_rise
        return self.expressions.pull_back(runs.values, by_height, self.factor), 0.0


class Curve(Formula):
    """An expression in the time. With ``is_relative``, its time is the elapsed fraction."""

    def __init__(self, expressions: Expressions, cuts: np.ndarray, is_relative: bool) -> None:
        self.expressions, self.is_relative = expressions, is_relative
        self.tape = expressions.tapes[0]
        self._cuts = np.union1d(cuts, np.linspace(0, 1, _FIRST_INTERVALS + 1))

    def _inputs(self, runs: Runs, owners: np.ndarray, fractions: np.ndarray) -> list:
        times = fractions
        if not self.is_relative:
            times = runs.start + runs.durations[owners, None] * fractions
        return self.expressions.inputs(self.tape, self.table(runs)[owners, None], times)

    def evaluate(self, runs: Runs, owners: np.ndarray, fractions: np.ndarray) -> np.ndarray:
        """Return the values at these rows of times."""
        values = self.factor * self.tape(self._inputs(runs, owners, fractions))
        return np.broadcast_to(values.real, fractions.shape)

    def pieces(self, runs: Runs, error: float, for_gradient: bool) -> Pieces:
        """Fit each run's curve, watching the inside of the expression for narrow pulses."""
        name = self.expressions.name

        def values(owners: np.ndarray, fractions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            value, operations = self.tape.trace(self._inputs(runs, owners, fractions))
            real = np.broadcast_to((self.factor * value).real, fractions.shape)
            return _checks.real_array(real, name), _may_hide_a_pulse(operations, fractions.shape)

        def slopes(owners: np.ndarray, fractions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            # One mixture, with weights that cannot cancel, shows the features of all the slopes.
            by_input = self.tape.slopes(self._inputs(runs, owners, fractions), self.factor)
            mixture = np.zeros(fractions.shape)
            for n, (parameter, slope) in enumerate(zip(self.tape.inputs, by_input, strict=True)):
                if parameter != self.expressions.time:
                    mixture += (2 + np.cos(n)) * slope
            return np.nan_to_num(mixture), values(owners, fractions)[1]

        intervals = fitting.between(self._cuts, len(runs.durations))
        if for_gradient:  # A pulse whose height is zero still has a slope to follow.
            intervals = fitting.intervals_of(fitting.fit(slopes, intervals, runs.tick, name))
        return fitting.fit(values, intervals, runs.tick, name, error=error)

    def pull_back(
        self, runs: Runs, owners: np.ndarray, fractions: np.ndarray, weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray | float]:
        """Differentiate each run's weighted sum of values, by its parameters and duration."""
        count = len(runs.durations)
        column = {parameter: n for n, parameter in enumerate(self.expressions.parameters)}
        gradient = np.zeros((count, len(column)))
        by_duration: Any = 0.0
        slopes = self.tape.slopes(self._inputs(runs, owners, fractions), self.factor)
        for parameter, slope in zip(self.tape.inputs, slopes, strict=True):
            if parameter in column:
                gradient[:, column[parameter]] = np.bincount(
                    owners, (weights * slope).sum(axis=1), count
                )
            elif parameter == self.expressions.time and not self.is_relative:
                moved = np.where(fractions > 0, slope, 0) * fractions
                by_duration = np.bincount(owners, (weights * moved).sum(axis=1), count)
        return gradient, by_duration

    def require_fixed_jumps(self, duration_is_free: bool) -> None:
        """Refuse a gradient that would miss the shift of a jump.

        Raises:
            ValueError: If the time of a jump depends on a free parameter.
        """
        free = {parameter.name for parameter in self.expressions.parameters}
        for names in self.tape.under_sign:
            moves = names & free or (duration_is_free and not self.is_relative)
            if moves and self.expressions.time.name in names:  # type: ignore[union-attr]
                raise ValueError(
                    f"{self.expressions.name} has a jump, from sign(), that the parameters move. "
                    "A gradient needs a smooth step, such as 1 / (1 + (-x).exp())."
                )


def _may_hide_a_pulse(operations: list[tuple[str, list[Any]]], shape: tuple) -> np.ndarray:
    """Return the rows of nodes between which an expression may do something unseen.

    A narrow feature needs an operand that passes through zero, or close to it: that of an
    exponential, a sign or a denominator. Operands are smooth, so this shows in their values at the
    nodes. They change from one node to the next by more than their own size.
    """
    is_doubtful = np.zeros(shape[0], bool)
    for operation, operands in operations:
        watched, harmless = operands[0], 0.0
        if operation in ("exp", "tanh", "cosh"):
            watched, harmless = np.real(watched), _HIDDEN_EXPONENT
        elif operation == "Pow" and np.max(np.real(operands[1])) > _HIGH_POWER:
            logarithm = np.log(np.maximum(abs(watched), np.finfo(float).tiny))
            watched, harmless = np.real(operands[1]) * logarithm, _HIDDEN_EXPONENT
        elif operation == "Pow":
            if np.min(np.real(operands[1])) >= 0:
                continue
        elif operation not in ("sign", "Abs"):
            continue
        if np.shape(watched) != shape:
            continue
        with np.errstate(invalid="ignore"):
            changes = abs(np.diff(watched))
        if (changes > harmless).any():
            sizes = np.minimum(abs(watched[:, 1:]), abs(watched[:, :-1]))
            is_doubtful |= (changes > np.maximum(sizes, harmless)).any(axis=1)
    return is_doubtful


class Composition(Formula):
    """A schedule on [0, 1], taken at the value of a formula: an annealer's ``A(s(t))``."""

    def __init__(self, outer: Schedule, inner: Formula) -> None:
        self.outer, self.inner = outer, inner
        self.expressions = inner.expressions
        self._is_linear = outer.coeffs.size <= 2
        self.degree = inner.degree if self._is_linear else fitting.DEGREE
        self._slope = outer.polynomial.derivative()

    def _with(self, expressions: Expressions) -> Self:
        changed = super()._with(expressions)
        changed.inner = self.inner._with(expressions)
        return changed

    def require_fixed_jumps(self, duration_is_free: bool) -> None:
        """Refuse a gradient that would miss the shift of a jump.

        Raises:
            ValueError: If the outer schedule has one.
        """
        self.inner.require_fixed_jumps(duration_is_free)
        if len(self.outer.jumps):
            raise ValueError("A gradient with respect to s needs A and B without jumps.")

    def evaluate(self, runs: Runs, owners: np.ndarray, fractions: np.ndarray) -> np.ndarray:
        """Return the values at these rows of times."""
        inner = self.inner.evaluate(runs, owners, fractions)
        if self._is_linear:
            return self.factor.real * self.outer.polynomial(inner)
        return self.factor.real * self.outer(within_table(inner))

    def pieces(self, runs: Runs, error: float, for_gradient: bool) -> Pieces:
        """Return each run's polynomials, cut where the inner value passes an outer knot."""
        inner = self.inner.pieces(runs, error if self._is_linear else 0.0, for_gradient)
        if self._is_linear:
            first, last = self.outer.ends
            coeffs = (last - first) * inner.coeffs
            coeffs[:, 0] += first
            return inner._replace(coeffs=self.factor.real * coeffs)

        def sampler(owners: np.ndarray, fractions: np.ndarray) -> tuple[np.ndarray, bool]:
            return self.evaluate(runs, owners, fractions), False

        if for_gradient:  # At a kink the slope jumps, so it must be located closely.
            error = 0.0
        intervals = cut_at_levels(inner, self.outer.knots[1:-1])
        return fitting.fit(sampler, intervals, runs.tick, self.expressions.name, error=error)

    def pull_back(
        self, runs: Runs, owners: np.ndarray, fractions: np.ndarray, weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray | float]:
        """Differentiate each run's weighted sum of values, by the chain rule."""
        inner = self.inner.evaluate(runs, owners, fractions)
        # At a kink, a row's outer nodes take the slope from the side on which the row lies.
        inner = inner + 1e-9 * (inner.mean(axis=1, keepdims=True) - inner)
        weights = self.factor.real * self._slope(inner) * weights
        return self.inner.pull_back(runs, owners, fractions, weights)

    def pull_back_pieces(
        self, runs: Runs, pieces: Pieces, moments: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray | float]:
        """Pass the derivatives straight on if the outer schedule is a line."""
        if not self._is_linear:
            return super().pull_back_pieces(runs, pieces, moments)
        slope = self.factor.real * (self.outer.ends[1] - self.outer.ends[0])
        return self.inner.pull_back_pieces(runs, pieces, slope * moments)


def within_table(s: np.ndarray) -> np.ndarray:
    """Return values of s that lie from 0 to 1, where an annealer's A and B are known.

    Raises:
        ValueError: If they do not.
    """
    if s.min() < -1e-9 or s.max() > 1 + 1e-9:
        raise ValueError(
            f"With A or B, schedule must stay from 0 to 1; got {s.min():g} to {s.max():g}."
        )
    return s.clip(0, 1)


def cut_at_levels(pieces: Pieces, levels: np.ndarray) -> fitting.Intervals:
    """Return the pieces' intervals, cut wherever a straight piece passes one of the levels."""
    owners, starts, stops = fitting.intervals_of(pieces)
    first, last = pieces.coeffs[:, 0], pieces.coeffs.sum(axis=1)
    is_straight = ~pieces.coeffs[:, 2:].any(axis=1) & (first != last)
    parts = []
    for p, owner in enumerate(owners):
        cuts = np.array([starts[p], stops[p]])
        if is_straight[p]:
            along = (levels - first[p]) / (last[p] - first[p])
            inside = along[(along > 1e-12) & (along < 1 - 1e-12)]
            cuts = np.union1d(cuts, starts[p] + (stops[p] - starts[p]) * inside)
        parts.append((np.full(len(cuts) - 1, owner), cuts[:-1], cuts[1:]))
    return fitting.Intervals(*map(np.concatenate, zip(*parts, strict=True)))


def complex_coefficient(
    coefficient: Any, span: Span, time: Parameter | None, name: str, is_relative: bool = False
) -> tuple[Coefficient, Coefficient | None]:
    """Return the real part of any coefficient, and its imaginary part if it may have one.

    Raises:
        ValueError: If a sample holds the time.
    """
    formula: Formula
    if isinstance(coefficient, ParameterExpression) and time in coefficient.parameters:
        formula = Curve(Expressions([coefficient], name, time), span.cuts(), is_relative)
    elif callable(coefficient) or not holds_expressions(coefficient):
        return complex_schedule(coefficient, span, name)
    else:
        times, entries = split_samples(coefficient, span, name)
        if len(entries) == 1:
            entries = np.repeat(entries, 2)
        knots = np.linspace(0, 1, len(entries))
        if times is not None:
            knots = (times - span.start) / (span.duration or 1)
        formula = BrokenLine(knots, Expressions(entries, name))
        if time in formula.expressions.parameters:
            raise ValueError(f"The samples of {name} must not hold the time, {time}.")
    return formula, formula * -1j if formula.expressions.may_be_complex else None


def holds_expressions(value: Any) -> bool:
    """Return whether a number, or a nested list of samples, holds a Qiskit expression."""
    if isinstance(value, ParameterExpression):
        return True
    if isinstance(value, float | int | complex | str) or not np.iterable(value):
        return False
    if getattr(getattr(value, "dtype", None), "kind", "O") != "O":
        return False
    return any(map(holds_expressions, value))
