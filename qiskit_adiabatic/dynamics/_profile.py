"""The shape in time of a ramp's speed or of a measurement's coupling."""

from collections.abc import Callable
from functools import cache
from typing import TypeAlias

import numpy as np
from scipy.interpolate import PPoly

from .. import _checks

Shape: TypeAlias = str | Callable[[float], float]

_NAMED: dict[str, Callable[[float], float]] = {
    "constant": lambda s: 1.0,
    "raised_cosine": lambda s: 1 - np.cos(2 * np.pi * s),
}
_NODES = (1 - np.cos(np.pi * np.arange(9) / 8)) / 2
_CELLS, _MAX_CELLS = 128, 20_000


class Profile:
    """A function on [0, 1], scaled to unit area and held as polynomials so that it integrates.

    Attributes:
        speed: The function.
        progress: Its integral from 0.
        is_constant: Whether the function is flat.
    """

    def __init__(self, function: Callable[[float], float], name: str) -> None:
        pieces, edges, scale = [], [], 0.0
        cells = [(i / _CELLS, 1 / _CELLS) for i in reversed(range(_CELLS))]
        while cells:
            left, width = cells.pop()
            values = _checks.real_array([function(float(s)) for s in left + width * _NODES], name)
            scale = max(scale, abs(values).max())
            piece = np.linalg.solve(np.vander(_NODES), values)
            # The leading Chebyshev coefficient measures what the polynomial misses.
            if width * abs(piece[0]) / 2**15 > 1e-14 * scale:
                cells += [(left + width / 2, width / 2), (left, width / 2)]
            else:
                pieces.append(piece / width ** np.arange(8, -1, -1))
                edges.append(left)
            if len(edges) > _MAX_CELLS:
                raise ValueError(f"{name} is too rough to integrate; it must be piecewise smooth.")
        self.speed = PPoly(np.transpose(pieces), [*edges, 1])
        area = self.speed.integrate(0, 1)
        if not area > 1e-9 * scale:
            raise ValueError(f"{name} must have a positive area over [0, 1], got {area:.3g}.")
        self.speed.c /= area
        self.progress = self.speed.antiderivative()
        self.is_constant = function is _NAMED["constant"]

    def shares(self, steps: int, reach: np.ndarray) -> np.ndarray:
        """Return the area to give each of ``2 * steps`` equal times from 0 to each ``reach``.

        The two halves of a step match its area and its first moment. Holding the function
        constant on each half is then the commutator-free Magnus method of order four.
        """
        grid = reach[:, None] * np.linspace(0, 1, steps + 1)
        progress = self.progress(grid)
        mean = np.diff(self.progress.antiderivative()(grid)) / np.maximum(np.diff(grid), 1e-300)
        half, tilt = np.diff(progress) / 2, progress[:, 1:] + progress[:, :-1] - 2 * mean
        return np.stack([half - tilt, half + tilt], axis=-1).reshape(len(reach), -1)


@cache
def _named(shape: str) -> Profile:
    return Profile(_NAMED[shape], shape)


def as_profile(shape: Shape, name: str) -> Profile:
    """Return the profile with this name, or of this function on [0, 1]."""
    if callable(shape):
        return Profile(shape, name)
    _checks.choice(shape, name, _NAMED)
    return _named(shape)
