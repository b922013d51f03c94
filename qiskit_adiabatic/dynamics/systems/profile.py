"""The shape in time of a ramp's speed or of a measurement's coupling."""

from collections.abc import Callable
from functools import cache
from typing import TypeAlias

import numpy as np
from scipy.interpolate import PPoly

from ... import _checks
from .schedules import evaluate, to_pieces

Shape: TypeAlias = str | Callable[[float], float]

_NAMED: dict[str, Callable] = {
    "constant": np.ones_like,
    "raised_cosine": lambda s: 1 - np.cos(2 * np.pi * s),
}
_CELLS, _PROBES = 16, 20_000


class Profile:
    """A function on [0, 1], scaled to unit area and held as polynomials so that it integrates.

    Attributes:
        speed: The function.
        progress: Its integral from 0.
        is_smooth: Whether the fit met no kink or jump.
        is_constant: Whether the function is flat.
    """

    def __init__(self, function: Callable[[float], float], name: str) -> None:
        probes = np.arange(0.5, _PROBES) / _PROBES
        scale = abs(evaluate(function, probes, name)).max()
        edges = np.linspace(0, 1, _CELLS + 1)
        starts, stops, coeffs = to_pieces(function, edges, probes, 1e-13 * scale, name)
        coeffs = coeffs / (stops - starts)[:, None] ** np.arange(coeffs.shape[1])
        self.speed = PPoly(coeffs.T[::-1].copy(), [*starts, 1])
        area = self.speed.integrate(0, 1)
        if not area > 1e-9 * scale:
            raise ValueError(f"{name} must have a positive area over [0, 1], got {area:.3g}.")
        self.speed.c /= area
        self.progress = self.speed.antiderivative()
        self._moment = self.progress.antiderivative()
        self.is_smooth = np.array_equal(starts, edges[:-1])
        self.is_constant = function is _NAMED["constant"]

    def shares(self, steps: int, spans: np.ndarray) -> np.ndarray:
        """Return the area to give each of ``2 * steps`` equal times within each ``(start, stop)``.

        The two halves of a step match its area and its first moment. Holding the function
        constant on each half is then the commutator-free Magnus method of order four.
        """
        grid = spans[:, :1] + np.diff(spans) * np.linspace(0, 1, steps + 1)
        progress = self.progress(grid)
        mean = np.diff(self._moment(grid)) / np.maximum(np.diff(grid), 1e-300)
        half, tilt = np.diff(progress) / 2, progress[:, 1:] + progress[:, :-1] - 2 * mean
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
