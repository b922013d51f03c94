"""Catch dips and peaks of V that are so narrow that they lie between all of a mesh's nodes."""

import numpy as np

from .waves import Waves

_ROUND_SAMPLES = 4000
_STICKS_OUT = 0.6  # of an element's range of V, from the middle of that range
_NOISE = 1e-6  # relative


class SpikeFinder:
    """Holds samples of V that owe nothing to a mesh, and compares meshes with them.

    These are the landscape's own, and V at a few thousand round numbers between the turning
    points, since that is where narrow features are usually put.
    """

    def __init__(self, waves: Waves, heights: np.ndarray, start: float, end: float) -> None:
        step = 10 ** np.ceil(np.log10((end - start) / _ROUND_SAMPLES))
        step /= max(each for each in (1, 2, 5) if (end - start) / step * each <= _ROUND_SAMPLES)
        # The offset avoids the very point at which a formula such as sin(x)/x fails.
        x = step * (np.arange(np.floor(start / step) + 1, end / step - 0.5) + 1e-6)
        self._samples = [(waves.landscape.x, heights), (x, waves.heights_at(x))]
        self._unit = waves.landscape.zero_point

    def missed(self, edges: np.ndarray, heights: np.ndarray, is_checked: np.ndarray) -> np.ndarray:
        """Return, at most once for each element, where V leaves the range that its nodes see."""
        lows = heights.min(axis=1)
        highs = heights.max(axis=1)
        reaches = _STICKS_OUT * (highs - lows) + _NOISE * (abs(highs) + self._unit)
        reaches[~is_checked] = np.inf
        for x, others in self._samples:
            places = np.searchsorted(x, edges)
            counts = np.diff(places)
            deviations = others[places[0] : places[-1]] - ((lows + highs) / 2).repeat(counts)
            missed = np.flatnonzero(abs(deviations) > reaches.repeat(counts)) + places[0]
            if len(missed):
                elements = np.searchsorted(places, missed, "right")
                return x[missed[np.unique(elements, return_index=True)[1]]]
        return np.empty(0)
