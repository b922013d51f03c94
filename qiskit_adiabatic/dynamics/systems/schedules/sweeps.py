"""The coefficients ``A(s(t))`` and ``B(s(t))`` of an annealing sweep."""

from typing import Any

import numpy as np
from qiskit.circuit import Parameter, ParameterExpression

from . import fitting
from .formulas import (
    Coefficient,
    Composition,
    Formula,
    complex_coefficient,
    cut_at_levels,
    within_table,
)
from .schedule import SLACK, Schedule, Span, as_schedule, range_of, split_samples, through

_UNIT = Span(0.0, 1.0)
_RISING = through(None, np.array([0.0, 1.0]), _UNIT)
_FALLING = through(None, np.array([1.0, 0.0]), _UNIT)


def read_weights(A: Any, B: Any) -> tuple[Schedule, ...]:
    """Return the weights of the driver and of the problem, as functions of s."""
    return (
        _FALLING if A is None else as_schedule(A, 0.0, 1.0, "A"),
        _RISING if B is None else as_schedule(B, 0.0, 1.0, "B"),
    )


def read_schedule(schedule: Any, duration: Any, time: Parameter | None) -> Coefficient:
    """Return s. Where it brings its own times, they must be fractions or real times throughout.

    Raises:
        TypeError: If it is complex.
        ValueError: If its times are neither.
    """
    if schedule is None:
        return _RISING
    spans = [_UNIT]
    if not isinstance(duration, ParameterExpression) and np.ndim(duration) == 0:
        spans.append(Span(0.0, duration))

    def matching(first: float, last: float) -> list[Span]:
        return [s for s in spans if max(abs(first), abs(last - s.duration)) <= SLACK * s.duration]

    covered = range_of(schedule)
    if not callable(schedule) and not isinstance(schedule, ParameterExpression):
        name = "schedule, unless it runs over fractions from 0 to 1,"
        times, samples = split_samples(
            schedule, spans[-1], name, lambda *ends: bool(matching(*ends))
        )
        if times is not None:
            schedule, covered = (times, samples), (times[0], times[-1])
    if covered is not None and not matching(*covered):
        raise ValueError(
            f"schedule covers the times from {covered[0]:g} to {covered[1]:g}. They must be "
            f"fractions from 0 to 1, or real times from 0 to the duration, {duration}."
        )
    span = _UNIT if covered is None else matching(*covered)[0]
    s, imaginary = complex_coefficient(schedule, span, time, "schedule", is_relative=True)
    if imaginary is not None:
        raise TypeError("schedule must be real, got complex values.")
    return s


def along(weight: Schedule, s: Coefficient) -> Coefficient:
    """Return ``weight(s(t))``. Its duration is left to the Hamiltonian to set."""
    if isinstance(s, Formula):
        return Composition(weight, s)
    if s is _RISING:
        return weight
    if weight.coeffs.size <= 2:
        first, last = weight.ends
        return s * (last - first) + first

    def sampler(owners: np.ndarray, fractions: np.ndarray) -> tuple[np.ndarray, bool]:
        return weight(within_table(s.polynomial(fractions))), False

    probes = _UNIT.probes()
    pieces = fitting.fit(
        sampler,
        cut_at_levels(s.pieces, weight.knots[1:-1]),
        fitting.clock_tick(0.0, 1.0),
        "A or B, along the schedule,",
        probes=fitting.Probes(probes, sampler(np.zeros(1), probes[None])[0]),
    )
    return Schedule.from_pieces(pieces, 0, _UNIT, weight(within_table(np.array(s.ends))))
