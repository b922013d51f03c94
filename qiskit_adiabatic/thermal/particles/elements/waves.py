"""Semiclassical estimates for the states below a ceiling: their wavelengths and their tails."""

import numpy as np

from ..landscape import LineLandscape

# Beyond a tunnelling action S the states have fallen by exp(−S). From here on they are left out.
BURIED_ACTION = 20
_TALLEST = 1e40  # in zero-point energies


class Waves:
    """The states of a line that lie below some height.

    Attributes:
        landscape: The potential.
        ceiling: That height.
        kinetic_scale: ħ²/2m.
        length: The quantum length of the deepest well.
        is_ring: Whether the two ends of the line are one point.
        tallest: The height at which V is cut off, so that nothing overflows.
    """

    def __init__(self, landscape: LineLandscape, ceiling: float) -> None:
        self.landscape, self.ceiling = landscape, ceiling
        self.kinetic_scale = float(landscape.surface.kinetic_scales[0])
        self.length = float(landscape.lengths[0, 0])
        self.is_ring = landscape.surface.coordinates.has_rings
        self.tallest = _TALLEST * landscape.zero_point

    def heights_at(self, x: np.ndarray) -> np.ndarray:
        """Return V above the floor."""
        values = self.landscape.surface.probe(x[..., None])
        return np.minimum(values - self.landscape.floor, self.tallest)

    def rates(self, heights: np.ndarray) -> np.ndarray:
        """Return the wave number, or the rate of decay, of a state at the ceiling."""
        return np.sqrt(abs(heights - self.ceiling) / self.kinetic_scale)

    def actions(self, x: np.ndarray, rates: np.ndarray, is_allowed: np.ndarray) -> np.ndarray:
        """Return the tunnelling action from each point to the nearest classically allowed one."""
        if not is_allowed.any():
            return np.zeros(len(x))
        steps = np.minimum(rates[1:], rates[:-1]) * np.diff(x)
        total = np.append(0, np.cumsum(np.minimum(steps, 3 * BURIED_ACTION)))
        lefts = np.where(is_allowed, total, -np.inf)
        rights = np.where(is_allowed, total, np.inf)
        if self.is_ring:  # The nearest may lie the other way round.
            lefts[0] = max(lefts[0], lefts.max() - total[-1])
            rights[-1] = min(rights[-1], rights.min() + total[-1])
        from_left = total - np.maximum.accumulate(lefts)
        from_right = np.minimum.accumulate(rights[::-1])[::-1] - total
        return np.minimum(from_left, from_right)
