"""A potential on a grid, so that compiled code can sample any Python function."""

import numpy as np
from scipy import ndimage
from scipy.special import softmax

from ... import _checks
from ..particles.landscape import mesh
from ..particles.particle import Particle

_REACH = 20  # thermal and zero-point energies that the box spans
_KNOTS = {1: 4096, 2: 256, 3: 64}
_MAX_KNOTS = 2**24
_TOLERANCE = 3e-3  # on the scatter of the table's error in a path's action


def bounding_box(particle: Particle, temperature: float) -> np.ndarray:
    """Return the corners of a box that paths all but never leave."""
    land = particle.landscape
    height = min(_REACH * (temperature + land.zero_point), 0.98 * land.rim)
    height = max(height, _REACH * temperature)
    points = land.region(height).points
    tail = 8 * np.sqrt(particle.kinetic_scale / height) + 0.03 * np.ptp(points, axis=0)
    return np.array([points.min(axis=0) - tail, points.max(axis=0) + tail])


class Table:
    """V/T, above its lowest value, on an even grid between whose knots it is linear.

    Attributes:
        box: The lower and upper corners of the grid.
        spacing: The distance between knots along each axis.
        values: The values at the knots.
        jumps: A distribution over the knots for the centre of a path: its logarithm, its
            cumulative sum, and the knot at each quantile.
    """

    def __init__(
        self, particle: Particle, temperature: float, box: np.ndarray, knots: int = 0
    ) -> None:
        self.particle, self.temperature, self.box = particle, temperature, box
        knots = knots or _KNOTS[particle.dim]
        self.spacing = (self.box[1] - self.box[0]) / (knots - 1)
        warmth = 1 + particle.landscape.zero_point / temperature
        self._ceiling = 1e4 * warmth
        exact = self.exact(mesh([np.arange(knots)] * particle.dim))
        # A chord lies above the curve by h²V''/12 on average. Taking that off leaves a mean error
        # of order h⁴, and the median of neighbours keeps a step or kink from digging a dip.
        self.values = exact.copy()
        for axis in range(particle.dim):
            bends = ndimage.correlate1d(exact, [1, -2, 1], axis, mode="nearest")
            left, right = np.roll(bends, 1, axis), np.roll(bends, -1, axis)
            self.values -= np.clip(bends, np.minimum(left, right), np.maximum(left, right)) / 12
        # The warmer part reaches wells that only their low zero-point energy makes likely.
        odds = 0.75 * softmax(-exact.ravel()) + 0.25 * softmax(-exact.ravel() / warmth)
        cumulative = np.cumsum(odds)
        cumulative /= cumulative[-1]
        quantiles = np.searchsorted(cumulative, np.arange(odds.size) / odds.size, "right")
        log_odds = np.log(np.append(odds, 1).clip(1e-300))  # the kernel reads entries in pairs
        self.jumps = log_odds, cumulative, quantiles

    def exact(self, points: np.ndarray) -> np.ndarray:
        """Return the function that the table stands for, at points in units of the spacing."""
        energies = self.particle.potential_at(self.box[0] + points * self.spacing)
        heights = (energies - self.particle.landscape.floor) / self.temperature
        return np.minimum(heights, self._ceiling)

    def refined(self, paths: np.ndarray) -> "Table":
        """Return this table if it is accurate along typical paths, or else a finer one."""
        linear = ndimage.map_coordinates(self.values, np.moveaxis(paths, -1, 0), order=1)
        error = np.std((linear - self.exact(paths)).mean(axis=1))
        if error <= _TOLERANCE:
            return self
        knots = int(len(self.values) * np.clip(1.2 * np.sqrt(error / _TOLERANCE), 1.5, 4))
        _checks.within_limit(
            knots**self.particle.dim,
            _MAX_KNOTS,
            "The number of grid points that potential needs",
            "Smooth its sharpest features, or lower temperature.",
        )
        return Table(self.particle, self.temperature, self.box, knots)
