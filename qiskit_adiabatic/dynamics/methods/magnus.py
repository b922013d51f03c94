"""Choose the number of steps along a ramp, for any propagator that is exact at constant speed.

A propagator here is a function of ``shares``: it cuts the time into equal parts, and gives each its
share of the angle. With the shares of :meth:`.Profile.shares` that is the commutator-free Magnus
method of order four. Its error has only even powers of the step, so two runs extrapolate to order
six.
"""

import math
from collections.abc import Callable
from typing import TypeVar

import numpy as np

from ... import _checks
from ..systems.profile import Profile

Run = TypeVar("Run")

MAX_STEPS = 2**22
WHOLE = np.array([[0.0, 1.0]])
# Richardson's weights for two runs of order four, the second with twice as many steps.
COARSE_WEIGHT = -1 / 15
FINE_WEIGHT = 16 / 15

_FEWEST_STEPS = 4
_RADIANS_PER_STEP = 3  # under half a precession, so that two coarse runs cannot agree by accident
_ROUNDING_PER_STEP = 1e-15
# On a smooth ramp the change between two runs is at least this many times the error that is left.
_SMOOTH_MARGIN = 4


def converged_runs(
    run: Callable[[np.ndarray], Run],
    states_of: Callable[[Run], np.ndarray],
    profile: Profile,
    phase: float,
    tolerance: float,
    spans: np.ndarray = WHOLE,
) -> list[Run]:
    """Halve the steps until extrapolating from the last two runs meets the tolerance.

    Args:
        run: The propagator. It gets one row of shares for each span.
        states_of: Gives a run's states, with one state in the last two axes.
        profile: The shape of the ramp.
        phase: The largest phase that two levels gather.
        tolerance: The error allowed in each state.
        spans: Rows of ``(start, stop)``, in fractions of the ramp's time.

    Returns:
        The last two runs, to be mixed with ``COARSE_WEIGHT`` and ``FINE_WEIGHT``. The run before
        them comes first if it is good enough to extrapolate from, which takes half the work.

    Raises:
        ValueError: If that takes more than ``MAX_STEPS`` steps.
    """
    allowed = _SMOOTH_MARGIN * tolerance if profile.is_smooth else tolerance
    num_steps = _FEWEST_STEPS + math.ceil(phase / _RADIANS_PER_STEP)
    _check_steps(2 * num_steps)
    coarser = coarse = run(profile.shares(num_steps, spans))
    previous = None
    while True:
        num_steps *= 2
        _check_steps(num_steps)
        fine = run(profile.shares(num_steps, spans))
        extrapolated = COARSE_WEIGHT * states_of(coarse) + FINE_WEIGHT * states_of(fine)
        limit = allowed + _ROUNDING_PER_STEP * num_steps
        if previous is not None and _norms(extrapolated - previous).max() < limit:
            return [coarser, coarse, fine]
        if _norms(states_of(fine) - states_of(coarse)).max() < limit:
            return [coarse, fine]
        coarser, coarse, previous = coarse, fine, extrapolated


def shaped(
    run: Callable[[np.ndarray], np.ndarray],
    profile: Profile,
    phase: float,
    tolerance: float,
    spans: np.ndarray = WHOLE,
) -> np.ndarray:
    """Return the converged states of a propagator; see :func:`converged_runs`."""
    if profile.is_constant:
        return run(np.diff(spans))
    *_, coarse, fine = converged_runs(run, np.asarray, profile, phase, tolerance, spans)
    extrapolated = COARSE_WEIGHT * coarse + FINE_WEIGHT * fine
    return extrapolated * (_norms(fine) / (_norms(extrapolated) + np.finfo(float).tiny))


def _check_steps(num_steps: int) -> None:
    remedy = "Shorten the run, loosen the tolerance, or use a constant shape."
    _checks.within_limit(num_steps, MAX_STEPS, "The number of time steps", remedy)


def _norms(states: np.ndarray) -> np.ndarray:
    return np.linalg.norm(states, axis=(-2, -1), keepdims=True)
