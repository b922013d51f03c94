"""The shape in time of a ramp's speed or of a measurement's coupling."""

from collections.abc import Callable
from functools import cache
from typing import TypeAlias

import numpy as np

from ... import _checks
from .schedules import as_schedule

Shape: TypeAlias = str | Callable[[float], float]

_NAMED: dict[str, Callable | float] = {
    "constant": 1.0,
    "raised_cosine": lambda s: 1 - np.cos(2 * np.pi * s),
}
# A shape is fitted on this many equal cells. It is smooth if none of them needs splitting.
_CELLS = 16


class Profile:
    """A schedule on [0, 1], scaled to unit area.

    Args:
        function: The shape, at any scale.
        name: What error messages call it.

    Attributes:
        schedule: The scaled shape.
        speed: The same as a ``PPoly``.
        progress: Its integral from 0.
        is_smooth: Whether the fit met no kink or jump.
        is_constant: Whether the shape is flat.

    Raises:
        ValueError: If its area is not positive.
    """

    def __init__(self, function: Callable[[float], float] | float, name: str) -> None:
        cells = np.linspace(0, 1, _CELLS + 1)
        shape = as_schedule(function, 0.0, 1.0, name, breakpoints=cells)
        area = float(shape.polynomial.integrate(0, 1))
        if not area > 1e-9 * shape.mean_size:
            raise ValueError(f"{name} must have a positive area over [0, 1], got {area:.3g}.")
        self.schedule = shape * (1 / area)
        self.speed = self.schedule.polynomial
        self.progress = self.speed.antiderivative()
        self._moment = self.progress.antiderivative()
        self.is_smooth = bool(np.isin(shape.knots, cells).all()) and not len(shape.jumps)
        self.is_constant = shape.is_constant

    def shares(self, steps: int, spans: np.ndarray) -> np.ndarray:
        """Return the area to give each of ``2 * steps`` equal times within each ``(start, stop)``.

        The two halves of a step match its area and its first moment. Holding the function
        constant on each half is then the commutator-free Magnus method of order four.

        Args:
            steps: The number of steps in each span.
            spans: A row ``(start, stop)`` for each span.

        Returns:
            The areas, as ``(spans, 2 * steps)``.
        """
        grid = spans[:, :1] + np.diff(spans) * np.linspace(0, 1, steps + 1)
        progress = self.progress(grid)
        mean_progress = np.diff(self._moment(grid)) / np.maximum(np.diff(grid), 1e-300)
        half = np.diff(progress) / 2
        tilt = progress[:, 1:] + progress[:, :-1] - 2 * mean_progress
        return np.stack([half - tilt, half + tilt], axis=-1).reshape(len(spans), -1)


@cache
def _named(shape: str) -> Profile:
    return Profile(_NAMED[shape], shape)


def as_profile(shape: Shape, name: str) -> Profile:
    """Return the profile with this name, or of this function on [0, 1]."""
    if callable(shape):
        return Profile(shape, name)
    _checks.choice(shape, name, _NAMED)
    return _named(shape)
