"""The landscape of one coordinate, read from a profile of V that is fine around every well."""

import numpy as np

from . import diagnosis
from .base import BOTTOMLESS, FARTHEST, NEAREST, Landscape, Region
from .surface import Surface

# Over the distance from the origin. Points that are much closer together differ only by rounding.
_FINEST_RADIUS = 1e-13
_FINEST_BRACKET = 1e-12
_NOISE = 1e-9  # Heights that differ by less than this share count as equal.
_OUTER_SPAN = 1e3  # The farthest samples are those within this factor of the end of the scan.
_STILL_RISING = 0.1  # of the zero-point energy, gained over the last tenfold of distance


def _both_ways(radii: np.ndarray) -> np.ndarray:
    return np.concatenate([-radii[::-1], radii])


_FIRST_RADII = np.geomspace(NEAREST, FARTHEST, 400)  # steps of 15%
_FINE_RADII = 100_000  # for a second look, where the first finds no well
_EVEN_POINTS = 512  # across an interval or a ring
_AROUND_A_DIP = _both_ways(np.geomspace(1 / 64, 32, 64))  # in widths of the dip's bracket
_AROUND_A_WELL = _both_ways(np.geomspace(1 / 8, 500, 700))  # in its lengths: steps of 1.2%
_MAX_DIPS = 48  # the lowest, which are refined
_MAX_ROUNDS = 16
# A change of V over a distance r is felt in proportion to ΔV r² / (ħ²/2m). Below these values,
# a dip is located to a few hundredths of its quantum length, and a stretch of V counts as flat.
_LOCATED, _FLAT = 1e-5, 1e-8
_OPAQUE_ACTION = 12  # a barrier that lets through e⁻²⁴ holds its levels as if they were bound
_WEAKEST_BINDING = 1e-12  # of a level that is sought, as a share of the well's depth


class LineLandscape(Landscape):
    """The wells of a potential in one dimension.

    V is scanned on all scales around the origin and the walls, then around each dip that shows,
    and last around the deepest well. So what is found does not depend on where the origin is.

    Attributes:
        x: Ascending samples of position. Those of a ring span one period from its highest point.
        values: V at each.
        ends: The ends of the range that ``x`` samples.
        tops: Where the barriers of an open well peak, on the left and right; infinite if none.
    """

    def __init__(self, surface: Surface) -> None:
        self.surface = surface
        self._kinetic_scale = float(surface.kinetic_scales[0])
        self._is_ring = surface.coordinates.has_rings
        self.ends = float(surface.coordinates.lower[0]), float(surface.coordinates.upper[0])
        self.x, self.values, self._softened = np.empty((3, 0))
        self._scan_everywhere(_FIRST_RADII)
        self._refuse_periodic()
        places, lengths = self._find_wells()
        if not len(places):
            self._scan_everywhere(np.geomspace(NEAREST, FARTHEST, _FINE_RADII))
            places, lengths = self._find_wells()
        if not len(places) or FARTHEST / 2 < abs(self.x[places[0]]) < 2 * FARTHEST:
            diagnosis.refuse_unconfined(surface, self.x[:, None], self.values)
        deepest = self.x[places[0]]
        self._add(deepest + lengths[0] * _AROUND_A_WELL)
        places, lengths = self._find_wells()

        self.wells = surface.coordinates.wrap(self.x[places, None])
        self.lengths = lengths[:, None]
        self.floor = float(self._softened[places[0]])
        self.heights = self._softened[places] - self.floor
        self.zero_points = self._kinetic_scale / lengths[:1] ** 2
        diagnosis.refuse_pole(surface, self.wells[0], self.lengths[0])
        if len(places) > 1:
            in_order = self.x[np.sort(places), None]
            diagnosis.refuse_impenetrable(surface, in_order[:-1], in_order[1:])
        self._find_rim(places.min(), places.max())

    def _add(self, x: np.ndarray, values: np.ndarray | None = None) -> None:
        """Add samples to the profile."""
        inside = (self.ends[0] < x) & (x < self.ends[1])
        x = x[inside]
        values = self.surface.probe(x[:, None]) if values is None else values[inside]
        self.x, order = np.unique(np.concatenate([self.x, x]), return_index=True)
        self.values = np.concatenate([self.values, values])[order]
        self._softened = self.surface.with_wall_energy(self.x[:, None], self.values)

    def _scan_everywhere(self, radii: np.ndarray) -> None:
        """Sample all scales around the origin and the walls, and evenly between two ends."""
        low, high = self.ends
        if high - low < np.inf:
            even, step = np.linspace(low, high, _EVEN_POINTS, endpoint=False, retstep=True)
            even += step / 2
            if self._is_ring:  # Cut it open at its highest point, which then parts no well.
                even += even[self.surface.probe(even[:, None]).argmax()] - low - step / 2
                self.ends = even[0] - step / 2, even[-1] + step / 2
            self._add(even)
        for centre in {0.0, low, high} - {-np.inf, np.inf}:
            self._scan_around(centre, radii[radii > _FINEST_RADIUS * abs(centre)])

    def _scan_around(self, centre: float, radii: np.ndarray) -> None:
        """Sample both sides of a point, leaving out the flat core, where dips are only rounding."""
        x = centre + np.multiply.outer([-1, 1], radii)
        points = x[..., None]
        values = self.surface.probe(points)
        softened = self.surface.with_wall_energy(points, values)
        with np.errstate(all="ignore"):
            is_flat = abs(softened - softened[:, :1]) * radii**2 < _FLAT * self._kinetic_scale
        in_core = np.logical_and.accumulate(is_flat, axis=1)
        needed = np.ones(x.shape, bool)
        needed[:, 1:-1] = ~in_core[:, 2:]
        self._add(x[needed], values[needed])

    def _refuse_periodic(self) -> None:
        """Raise if there are dips among the farthest samples, and V repeats."""
        dips = self._dips()
        if (abs(self.x[dips]) > FARTHEST / _OUTER_SPAN).any():
            diagnosis.refuse_periodic(self.surface, self.x[dips[:1]], self._softened[dips[0]])

    def _dips(self) -> np.ndarray:
        """Return the places of the local minima of the profile, lowest first."""
        values = self._softened
        changes = np.flatnonzero(values[1:] != values[:-1])
        rising = values[changes + 1] > values[changes]
        turns = np.flatnonzero(~rising[:-1] & rising[1:])
        dips = (changes[turns] + 1 + changes[turns + 1]) // 2  # the middle of a flat bottom
        dips = dips[values[dips] > BOTTOMLESS]
        if self._is_ring and not len(dips):
            return np.array([len(values) // 2])
        return dips[np.argsort(values[dips], kind="stable")]

    def _find_wells(self) -> tuple[np.ndarray, np.ndarray]:
        """Close in on the dips. Return the places and lengths of those that are distinct wells."""
        for _ in range(_MAX_ROUNDS):
            dips = self._dips()[:_MAX_DIPS]
            x, values = self.x, self._softened
            brackets = x[dips + 1] - x[dips - 1]
            rises = np.maximum(values[dips - 1], values[dips + 1]) - values[dips]
            is_coarse = rises > _LOCATED * self._kinetic_scale / brackets**2
            is_coarse &= brackets > _FINEST_BRACKET * abs(x[dips])
            if not is_coarse.any():
                break
            self._add((x[dips, None] + brackets[:, None] * _AROUND_A_DIP)[is_coarse].ravel())
        else:
            if is_coarse[0] and values.min() < values[dips[0]]:  # The wells go on down a slope.
                diagnosis.refuse_unconfined(self.surface, self.x[:, None], self.values)
        places: list[int] = []
        lengths: list[float] = []
        for dip in self._dips()[:_MAX_DIPS]:
            if (abs(self.x[places] - self.x[dip]) < lengths).any():
                continue
            height = self._softened[dip] - self._softened[places[0]] if places else 0.0
            length = (self._length(dip, -1, height) + self._length(dip, 1, height)) / 2
            if length < np.inf:
                places.append(dip)
                lengths.append(length)
        return np.array(places, int), np.array(lengths)

    def _length(self, dip: int, side: int, height: float) -> float:
        """Return how far to one side of a dip V has risen by ħ²/2mr², or infinity if never."""
        distances = abs(self.x[dip + side :: side] - self.x[dip])
        rises = self._softened[dip + side :: side] - self._softened[dip]
        # On a high plateau a rise must also stand out from rounding.
        walled = rises >= self._kinetic_scale / distances**2 + _NOISE * height
        first = walled.argmax()
        if walled[first]:
            return distances[first]
        return (self.ends[1] - self.ends[0]) / 2 if self._is_ring else np.inf

    def _find_rim(self, leftmost: int, rightmost: int) -> None:
        """Find the lowest way out, and keep the samples inside the barriers for :meth:`region`."""
        sides = [self._way_out(leftmost, -1), self._way_out(rightmost, 1)]
        self.rim, top = min(sides, key=lambda side: side[0])
        self.tops = sides[0][1], sides[1][1]
        self.has_threshold = bool(self.rim < np.inf and np.isinf(top))
        self.ceiling = self.rim * (1 - _WEAKEST_BINDING)
        midpoints = (self.x[1:] + self.x[:-1]) / 2
        cells = np.diff(np.concatenate([self.x[:1], midpoints, self.x[-1:]]))
        cells /= np.sqrt(4 * np.pi * self._kinetic_scale)
        inside = ~self.beyond_rim(self.x[:, None])
        heights = self._softened[inside] - self.floor
        self._inside = Region(self.x[inside, None], heights, cells[inside])

    def _way_out(self, well: int, side: int) -> tuple[float, float]:
        """Return the height of escape to one side of a well, and where the barrier there peaks."""
        no_barrier = side * np.inf
        if self._is_ring:
            return np.inf, no_barrier
        x = self.x[well::side]
        heights = self._softened[well::side] - self.floor
        holes = np.flatnonzero(heights < BOTTOMLESS)
        if len(holes):  # What follows a hole is overflow.
            x = x[: holes[0] + 1]
            heights = heights[: holes[0] + 1]
        distances = abs(x - x[0])
        peak = heights.argmax()
        if heights[-1] >= heights[peak] * (1 - _NOISE):
            nearer = heights[np.searchsorted(distances, distances[-1] / 10)]
            is_rising = (
                heights[-1] == np.inf or heights[-1] > nearer + _STILL_RISING * self.zero_point
            )
            return (np.inf if is_rising else heights[-1]), no_barrier
        plateau = heights[distances > distances[-1] / 100].min()
        decay_rates = np.sqrt(np.maximum(heights - plateau, 0) / self._kinetic_scale)
        within = distances < 100 * distances[peak]
        if plateau > 0 and np.trapezoid(decay_rates[within], distances[within]) < _OPAQUE_ACTION:
            return plateau, no_barrier
        return heights[peak], x[peak]

    def beyond_rim(self, points: np.ndarray) -> np.ndarray:
        """Tell which points lie beyond the top of a barrier."""
        return (points[..., 0] < self.tops[0]) | (points[..., 0] > self.tops[1])

    def region(self, height: float) -> Region:
        """Return the samples that are below a height, or below the ceiling."""
        return self._inside.below(min(height, self.ceiling))
