"""The landscape of two or three coordinates, found by descents from scans along rays."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from ..coordinates import eigenaxes, mesh, principal_axes, without_slight_couplings
from . import diagnosis
from .base import BOTTOMLESS, FARTHEST, NEAR_THE_RIM, NEAREST, Landscape, Region
from .basin import Basin, Box, flood
from .descent import descend, stencil
from .surface import Surface

# By dimension:
_RAYS_PER_EDGE = {2: 9, 3: 5}  # The rays pass through a grid on the surface of a cube.
_FIRST_RADII = {2: 240, 3: 100}
_RADII_AROUND_A_WELL = {2: 120, 3: 60}  # from half its length to a thousand
_GRID_POINTS = {2: 55, 3: 21}

_MAX_STARTS = 96
_MAX_RESCANS = 4
_FLAT = 1e-6  # ΔV r² below which the particle does not feel V change
_LENGTH_RADII = np.geomspace(1e-2, 1e12, 190)  # in the shortest length that V's curvature suggests
_BARRIER_FRACTIONS = np.array([0.03, 0.19, 0.47, 0.71, 0.97])
_CONFINING_HEIGHT = 1e6  # in zero-point energies: a potential that gets there is not open
_LONG_WELL = 20  # times the length of the deepest
_MAX_BOXES = 100
_ASIDE = 0.137  # of a well's length; any number would do that is unlikely to be special
_NEAREST_IN_A_BOX = 1e-4  # the first radius of the scan in a finite domain, over its shortest side
# The scan around a well runs between these multiples of its lengths.
_NEAREST_RESCAN = 0.5
_FARTHEST_RESCAN = 1e3
# Differences in V are judged against the kinetic energy in a length L, which here is 1/L².
_LEVEL = 1e-3  # A valley whose floor varies by less is level.
_CLEARLY_LOWER = 0.1  # A minimum this far below a well is another one, even with no barrier.
_ROUNDING_RISE = 1e-6  # V may rise this much when a minimum is moved to round numbers.
_NOISE = 1e-13  # the relative rounding that is allowed for in a value of V
# The box that is sampled for a region.
_HEADROOM = 1.2  # its first size, over that of the region in a harmonic well
_MARGIN = 0.05  # of the region's extent, on each side
_CLOSE_FIT = 0.4  # A box is kept if the tightest one has more than this share of its volume.


@cache
def _rays(dim: int) -> np.ndarray:
    points = mesh([np.linspace(-1, 1, _RAYS_PER_EDGE[dim])] * dim).reshape(-1, dim)
    return points[abs(points).max(axis=1) == 1]


@dataclass(frozen=True)
class _Well:
    """A local minimum, with its normal modes as rows and the quantum length of each."""

    point: np.ndarray
    value: float
    axes: np.ndarray
    lengths: np.ndarray


class SpaceLandscape(Landscape):
    """The wells of a potential in two or three dimensions.

    V is scanned on all scales along rays from the origin, and again from the wells that this
    finds. All work is in mass-weighted coordinates y = x/√(ħ²/2m), in which H = −∇² + V.
    """

    def __init__(self, surface: Surface) -> None:
        self.surface = surface
        self._units = np.sqrt(surface.kinetic_scales)
        self._far = FARTHEST / self._units.min()
        self._lowest_far = self._lowest_seen = np.inf
        self._basin: Basin | None = None
        self._regions: dict[float, Region] = {}
        self._keep(self._find_wells())
        diagnosis.refuse_pole(surface, self.wells[0], self.lengths[0])
        if len(self.wells) > 1:  # The offset passes beside a barrier that is only a point.
            beside = self.wells + _ASIDE * self.lengths[0]
            if surface.coordinates.contains(beside).all():
                diagnosis.refuse_impenetrable(surface, beside[:1] + 0 * beside[1:], beside[1:])
        self.rim = self.ceiling = np.inf
        levels_off = self._lowest_far < self.floor + _CONFINING_HEIGHT * self.zero_point
        if levels_off or self._lowest_seen < self.floor - self.zero_point:
            self._find_rim()

    def _potential(self, y: np.ndarray) -> np.ndarray:
        return self.surface.softened(y * self._units)

    def _keep(self, wells: list[_Well]) -> None:
        """Set the attributes that describe the wells."""
        self._wells = wells
        self._points = np.array([well.point for well in wells])
        self.wells = self.surface.coordinates.wrap(self._points * self._units)
        self.floor = wells[0].value
        self.heights = np.array([well.value for well in wells]) - self.floor
        spans = [np.linalg.norm(well.lengths[:, None] * well.axes, axis=0) for well in wells]
        self.lengths = np.array(spans) * self._units
        self.zero_points = np.sort(wells[0].lengths ** -2.0)

    def _find_wells(self) -> list[_Well]:
        """Return the wells, deepest first."""
        coordinates, dim = self.surface.coordinates, self.surface.dim
        origin = np.clip(0.0, coordinates.lower, coordinates.upper)
        bounded = np.isfinite(coordinates.periods)
        origin[bounded] = coordinates.lower[bounded] + coordinates.periods[bounded] / 2
        farthest = 4 * coordinates.periods.max() if bounded.all() else FARTHEST
        nearest = _NEAREST_IN_A_BOX * coordinates.periods.min() if bounded.all() else NEAREST
        radii = np.geomspace(nearest, farthest, _FIRST_RADII[dim]) / self._units.max()
        points, values = self._scan(origin / self._units, np.eye(dim), radii)
        if not bounded.all():
            self._lowest_far = values[:, -1].min()
        if self._lowest_far < np.inf:
            lowest = points.reshape(-1, dim)[values.argmin()]
            diagnosis.refuse_periodic(self.surface, lowest * self._units, values.min())
        wells = self._merged([], *self._starts(points, values, radii, from_a_well=False))
        if not wells:
            diagnosis.refuse_unconfined(self.surface, points * self._units, values)

        scanned: list[_Well] = []
        radii = np.geomspace(_NEAREST_RESCAN, _FARTHEST_RESCAN, _RADII_AROUND_A_WELL[dim])
        while len(scanned) < _MAX_RESCANS:
            well = next((each for each in wells if not any(each is s for s in scanned)), None)
            if well is None:
                break
            scanned.append(well)
            points, values = self._scan(well.point, well.lengths[:, None] * well.axes, radii)
            distances = radii * well.lengths.min()
            wells = self._merged(wells, *self._starts(points, values, distances, from_a_well=True))
        return wells

    def _is_channel(self, well: _Well, deepest: _Well) -> bool:
        """Return whether a very long well is only a level stretch of a valley that leads out."""
        length = well.lengths.max()
        axis = well.axes[well.lengths.argmax()]
        if length < _LONG_WELL * deepest.lengths.max():
            return False
        starts = well.point + np.outer([-1, 1], length * axis)
        steps = np.full(2, well.lengths.min())
        points, values, _ = descend(self._potential, starts, steps, self._far)
        stays_away = np.linalg.norm(points - well.point, axis=1) > length / 2
        is_level = abs(values - well.value) < _LEVEL * well.lengths.min() ** -2
        if len(points) == 2 and not (stays_away & is_level).any():
            return False
        self._lowest_far = min(self._lowest_far, well.value)
        return True

    def _scan(
        self, centre: np.ndarray, frame: np.ndarray, radii: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return points along rays, which bounce off the walls, and V at them."""
        coordinates = self.surface.coordinates
        points = centre + radii[:, None] * (_rays(len(centre)) @ frame)[:, None]
        if not coordinates.free.all():
            points = coordinates.wrap(coordinates.reflect(points * self._units)) / self._units
        values = self._potential(points)
        self._lowest_seen = min(self._lowest_seen, values.min())
        return points, values

    def _starts(
        self, points: np.ndarray, values: np.ndarray, radii: np.ndarray, from_a_well: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the lowest dips along the rays, and a first step for each."""
        dips = np.zeros(values.shape, bool)
        dips[:, 1:-1] = (values[:, 1:-1] < values[:, :-2]) & (values[:, 1:-1] <= values[:, 2:])
        if not from_a_well:  # Dips in the flat core are rounding; one start there is enough.
            with np.errstate(all="ignore"):
                is_flat = abs(values - values[:, :1]) * radii**2 < _FLAT
            core = min(is_flat.all(axis=0).cumprod().sum(), len(radii) // 2 + len(radii) // 4)
            dips[:, :core] = False
            dips[values[:, core].argmin(), core] = True
        dips &= abs(values) < -BOTTOMLESS
        rays, places = np.nonzero(dips)
        lowest = np.argsort(values[dips], kind="stable")[:_MAX_STARTS]
        widest = (self.surface.coordinates.periods / self._units).min()
        return points[rays, places][lowest], np.minimum(radii[places][lowest], widest) / 8

    def _merged(self, known: list[_Well], starts: np.ndarray, steps: np.ndarray) -> list[_Well]:
        """Return the known wells and the new ones that lie downhill of the starts."""
        if not len(starts):
            return known
        points, values, hessians = descend(self._potential, starts, steps, self._far)
        left = np.argsort(values)
        for old in known:
            left = left[self._are_apart(old, points[left], values[left])]
        wells = list(known)
        while len(left):
            first, left = left[0], left[1:]
            well = self._measured(points[first], values[first], hessians[first])
            if well is None:
                continue
            if wells and self._is_channel(well, min(wells, key=lambda each: each.value)):
                left = left[values[left] > well.value + _LEVEL * well.lengths.min() ** -2]
            else:
                wells.append(well)
                left = left[self._are_apart(well, points[left], values[left])]
        return sorted(wells, key=lambda each: each.value)

    def _are_apart(self, well: _Well, points: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Tell which minima are not the same as a well: a barrier parts them, or they are lower."""
        coordinates = self.surface.coordinates
        offsets = points - well.point
        rings = coordinates.periodic
        periods = (coordinates.periods / self._units)[rings]
        offsets[:, rings] -= periods * np.round(offsets[:, rings] / periods)
        apart = abs(offsets @ well.axes.T / well.lengths).max(axis=1) > 0.5
        if apart.any():
            between = self._potential(well.point + _BARRIER_FRACTIONS[:, None, None] * offsets)
            apart &= between.max(axis=0) > np.maximum(values, well.value)
        kinetic_energy = (well.lengths**-2.0).sum()
        is_lower = values < well.value - _CLEARLY_LOWER * kinetic_energy
        return apart | is_lower

    def _measured(self, point: np.ndarray, value: float, hessian: np.ndarray) -> _Well | None:
        """Return the well at a minimum, or None if V does not hold a particle on every side."""
        coordinates = self.surface.coordinates
        stiffest = abs(hessian).max()
        if stiffest > 0:
            radii = stiffest**-0.25 * _LENGTH_RADII
            point, value, hessian = self._rounded(point, value, hessian, radii[0])
        else:
            radii = np.geomspace(NEAREST, FARTHEST, 2 * len(_LENGTH_RADII)) / self._units.max()
        axes = eigenaxes(hessian, coordinates.free)
        directions = np.stack([axes, -axes])
        rises = self._potential(point + radii[:, None] * directions[:, :, None]) - value
        noise = _NOISE * abs(value)
        walled = rises >= radii**-2.0 + noise
        half_turns = np.where(coordinates.periodic, coordinates.periods / self._units / 2, np.inf)
        walled |= radii >= half_turns[:, None]
        lengths = radii[walled.argmax(axis=2)]
        is_downhill = (rises < -0.5 * (lengths**-2.0).sum()) & (radii <= lengths[..., None])
        if not walled.any(axis=2).all() or is_downhill.any() or abs(point).max() > self._far / 2:
            return None
        return _Well(point, float(value), axes, lengths.mean(axis=0))

    def _rounded(
        self, point: np.ndarray, value: float, hessian: np.ndarray, step: float
    ) -> tuple[np.ndarray, float, np.ndarray]:
        """Move a minimum to round numbers nearby, and take the Hessian there afresh."""
        # Mirror planes usually lie at round numbers. A basis that is centred and turned exactly on
        # them splits H into sectors, which are much faster to diagonalise.
        units = 10 ** np.floor(np.log10(3 * step * self._units))
        rounded = np.round(point * self._units / units) * units / self._units
        offsets, _, to_hessian = stencil(len(point))
        values = self._potential(rounded + step * offsets)
        if not np.isfinite(values).all() or values[0] > value + _ROUNDING_RISE / step**2:
            return point, value, hessian
        hessian = ((values - values[0]) @ to_hessian).reshape(hessian.shape) / step**2
        return rounded, values[0], without_slight_couplings(hessian)

    def _box(self, axes: np.ndarray, low: np.ndarray, high: np.ndarray) -> Box:
        """Return a box cut at the walls, which spans the whole of each ring."""
        coordinates = self.surface.coordinates
        ends = np.array([coordinates.lower, coordinates.upper]) / self._units
        low, high = np.where(coordinates.periodic, ends, np.clip([low, high], *ends))
        return Box(axes, low, high)

    def _around_wells(self, count: int, margins: np.ndarray) -> Box:
        """Return the box around the deepest few wells, along the modes of the deepest."""
        axes = self._wells[0].axes
        along = self._points[:count] @ axes.T
        return self._box(axes, along.min(axis=0) - margins, along.max(axis=0) + margins)

    def _find_rim(self) -> None:
        """Flood the wells, and keep those that the basin holds."""
        self._points = self.wells / self._units
        near = int(np.count_nonzero(self.heights < 10 * self.zero_point))
        self._basin = flood(
            lambda y: self._potential(y) - self.floor,
            lambda reach: self._around_wells(near, reach * self._wells[0].lengths),
            self._points[:near],
            np.isinf(self.surface.coordinates.periods),
            self.zero_point,
            self._lowest_far - self.floor,
        )
        self.rim = self._basin.rim
        self.ceiling = NEAR_THE_RIM * self.rim
        is_held = ~self.beyond_rim(self.wells) & (self.heights < self.ceiling)
        is_held[0] = True
        self._keep([well for well, held in zip(self._wells, is_held, strict=True) if held])

    def beyond_rim(self, points: np.ndarray) -> np.ndarray:
        """Tell which points lie outside the basin."""
        if self._basin is None:
            return np.zeros(points.shape[:-1], bool)
        return self._basin.excludes(self.surface.coordinates.wrap(points) / self._units)

    def region(self, height: float) -> Region:
        """Return the points of an even grid that are below a height, or below the ceiling."""
        height = min(height, self.ceiling)
        # The samples of a region serve for somewhat lower heights too.
        sampled = next((each for each in self._regions if each / 2 <= height <= each), height)
        if sampled not in self._regions:
            self._regions[sampled] = self._sample(sampled)
        return self._regions[sampled].below(height)

    def _sample(self, height: float) -> Region:
        """Grow and turn a box until it fits the region closely, and return the samples inside."""
        coordinates, size = self.surface.coordinates, _GRID_POINTS[self.surface.dim]
        count = int(np.count_nonzero(self.heights <= height))
        wells = self.wells[:count] / self._units
        # A harmonic well of quantum length L has risen to this height at L² √height.
        reach = _HEADROOM * self._wells[0].lengths ** 2 * np.sqrt(height)
        box = self._around_wells(count, reach)
        for _ in range(_MAX_BOXES):
            points = box.grid(size)
            heights = self._potential(points) - self.floor
            inside = (heights <= height) & ~self.beyond_rim(points * self._units)
            widths = box.high - box.low
            faces = [np.moveaxis(inside, axis, 0)[[0, -1]] for axis in range(inside.ndim)]
            leaks = np.array([face.reshape(2, -1).any(axis=1) for face in faces]).T
            below, above = 0.5 * widths * leaks
            wider = self._box(box.axes, box.low - below, box.high + above)
            if (wider.high - wider.low > widths).any():
                box = wider
                continue
            cloud = np.concatenate([points[inside], wells])
            axes = principal_axes(cloud, coordinates.free)
            along = cloud @ axes.T
            grid_steps = abs(axes @ box.axes.T) @ widths / size
            margins = _MARGIN * np.ptp(along, axis=0) + grid_steps
            tight = self._box(axes, along.min(axis=0) - margins, along.max(axis=0) + margins)
            if np.prod(tight.high - tight.low) > _CLOSE_FIT * widths.prod():
                self.surface.checked(points[np.isinf(heights)] * self._units)
                cell = np.prod(widths / size / np.sqrt(4 * np.pi))
                cells = np.append(np.full(inside.sum(), cell), np.zeros(count))
                heights = np.append(heights[inside], self.heights[:count])
                return Region(cloud * self._units, heights, cells)
            box = tight
        raise ValueError(
            f"potential must confine the particle, but a narrow valley leads out at {height:.3g} "
            "above its minimum. Give domain= to put the particle in a box."
        )
