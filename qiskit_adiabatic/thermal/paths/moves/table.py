"""A potential on a grid, so that compiled code can sample any Python function in 1 to 3-D."""

import itertools
import math
from dataclasses import replace

import numpy as np
from scipy import ndimage
from scipy.special import softmax

from .... import _checks
from ...._kernels.paths import Grid, Jumps, Staging, interpolate, scaled_sums, sweep_paths
from ...particles.coordinates import mesh
from ...particles.particle import Particle
from .base import PathMoves, in_two_places, stretch_lengths, tuned_length

MAX_KNOTS = 2**24
_FIRST_CELLS = {1: 4096, 2: 256, 3: 64}  # along each axis; such a table stays in the cache
_SLAB = 2**18  # points at which V is evaluated at once
# On the table's error in a path's action. Its scatter biases averages only by its square.
_SCATTER_TOLERANCE = 3e-3
_MEAN_TOLERANCE = 1e-4
_CEILING = 1e4  # in thermal and zero-point energies; V is cut off here, to keep it finite
_LIKELY = 5  # in the same unit: paths go where V is lower
_UNREACHABLE = 1e9  # the action of a link on the border of the box
_TAIL = 2e-3  # the share of a pilot's points that shows how far the tail of an open well reaches
_MAX_WIDENINGS = 5
_WARM_SHARE = 0.25  # of the jumps, which are drawn as if the zero-point energy were heat
_OPAQUE = 25  # a tunnelling action, over ħ, whose amplitude no sample can show
_UNWOUND = 12  # the same for going round a ring, which then has a weight of about 1e-5
_LINK_SECONDS = 3e-9  # to redraw one coordinate of one link; measured, as a rough guide
# The first stretches last this long, in units of ħ over the zero-point energy ħω/2. That is 1.4/ω,
# or about a fifth of an oscillation.
_FIRST_STRETCH = 0.7
_TRIAL_WIDTHS = np.geomspace(1 / 8, 2, 40)  # of Gaussians in a well, over the well's own length


class TableMoves(PathMoves):
    """Staging and jumps of the whole path, in a potential that is linear between knots.

    The knots are the centres of the cells of a box, so none lies on a wall.
    """

    default_paths = 10**6

    def __init__(self, particle: Particle, temperature: float, periodic: bool) -> None:
        """Find the wells of the potential, and fill a first table around them.

        Args:
            particle: The potential, with the masses and the domain.
            temperature: The temperature T. A path lasts for the imaginary time ħ/T.
            periodic: Whether each path closes on itself.
        """
        super().__init__(particle.coordinates, particle.kinetic_scales, temperature, periodic)
        self.hbar = particle.hbar
        # A particle remembers its landscape (its wells and their scales), but V may read variables
        # that have changed since. A copy remembers nothing, and so surveys V as it is now.
        fresh_particle = replace(particle)
        self._landscape = fresh_particle.landscape
        self.floor = self._landscape.floor
        self.coldness = self._landscape.zero_point / temperature  # ħω/2T for an oscillator
        self.wells = self._landscape.wells
        self.well_levels = self._estimate_well_levels()
        self._tunnels = len(self.wells) > 1 or self.coordinates.has_rings
        # A move redraws one stretch of a path. This is the share of the path that a stretch covers,
        # until ``tune`` adapts it to the moves that are accepted.
        self._stretch_share = min(_FIRST_STRETCH / self.coldness, 1)
        self._num_widenings = 0
        self._tabulate(self._landscape.box(temperature), _FIRST_CELLS[self.dim])

    def __getstate__(self) -> dict:
        """Leave out the user's function, which workers do not need."""
        return vars(self) | {"_landscape": None}

    def pilot_slices(self) -> float:
        """Return as many slices as make a link last half of 1/ω."""
        return 4 * self.coldness

    def reslice(self, slices: int) -> None:
        """Prepare the table of actions for links of this length."""
        self.slices = slices
        # At a Coulomb wall a single point could gain any action. Cutting it off at ħ per link
        # changes V only within a distance that falls with the link's length, where paths are rare.
        self._heights = np.maximum(self._values, -slices)
        self._actions = self._heights / slices
        for axis in np.flatnonzero(~self.coordinates.periodic):
            layers = np.moveaxis(self._actions, axis, 0)
            if not self._grid.has_low_wall[axis]:
                layers[0] = _UNREACHABLE
            if not self._grid.has_high_wall[axis]:
                layers[-1] = _UNREACHABLE

    def heights(self, points: np.ndarray) -> np.ndarray:
        """Return the table's values."""
        return interpolate(self._heights, self._grid, points)

    def scaled_actions(
        self, batch: np.ndarray, centres: np.ndarray, factors: np.ndarray
    ) -> np.ndarray:
        """Return the means of the table's values along scaled paths, in one pass."""
        sums = scaled_sums(self._heights, self._grid, batch, centres, factors, self.signs)
        return sums / self.slices

    def require_soft_edges(self) -> None:
        """Raise if V is infinite within the box, right beside a place where paths go."""
        is_likely = self._values < _LIKELY * (1 + self.coldness)
        beside = np.argwhere(ndimage.binary_dilation(is_likely) & ~is_likely)
        points = self._grid.origin + self._grid.spacing * beside
        points = points[self.coordinates.contains(points)]
        points = points[np.isinf(self._landscape.confined(points))] if len(points) else points
        if len(points):
            raise ValueError(
                f"potential has a hard wall at {points[0].round(2)}, which needs too many slices. "
                "Give the wall as domain, or else accept an error by giving num_slices."
            )

    def box(self, batch: np.ndarray) -> np.ndarray:
        """Return the table's box."""
        return self._box

    def sweep_seconds(self) -> float:
        """Return a rough time for one sweep of one chain."""
        return _LINK_SECONDS * self.dim * (self.slices + 1)

    def start(self, num_chains: int, rng: np.random.Generator) -> np.ndarray:
        """Return paths that each lie in two likely places. On a ring, half of them also wind."""
        knots = rng.choice(self._jumps.quantiles, (2, num_chains))
        indices = np.stack(np.unravel_index(knots, self._values.shape), axis=-1)
        first, second = self._grid.origin + self._grid.spacing * indices
        # No path crosses a barrier that is all but opaque, and one that did would be stuck there.
        is_opaque = self._tunnelling_action(first, second) > _OPAQUE
        second[is_opaque] = first[is_opaque]
        paths = in_two_places(first, second, self.slices, self.periodic)
        for axis in np.flatnonzero(self.coordinates.periodic & self.periodic):
            turn = np.zeros(self.dim)
            turn[axis] = self.coordinates.periods[axis]
            winds = self._tunnelling_action(first, first + turn) < _UNWOUND
            winds &= rng.random(num_chains) < 0.5
            circles = np.linspace(first, first + turn, self.slices + 1)
            paths[..., winds] = np.moveaxis(self.coordinates.wrap(circles), -1, 0)[..., winds]
        return paths

    def advance(
        self, paths: np.ndarray, num_draws: int, num_sweeps: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return a batch of the next paths, and the accepted shares of stretches and jumps."""
        lengths = stretch_lengths(self._stretch_share * self.slices, self.slices, self._tunnels)
        sweep = Staging(self.step / self._grid.spacing, lengths, self.periodic, self.midpoint)
        table = self._actions, self._grid, self._jumps
        return sweep_paths(paths, *table, sweep, num_draws, num_sweeps, rng)

    def tune(self, batch: np.ndarray, acceptance: np.ndarray) -> None:
        """Adapt the length of the stretches."""
        length = tuned_length(self._stretch_share * self.slices, acceptance[0], self.slices)
        self._stretch_share = length / self.slices

    def refine(self, batch: np.ndarray) -> bool:
        """Make the table wider or finer, if typical paths need it."""
        box = self._wider_box(batch.reshape(self.dim, -1).T)
        cells = len(self._values) - 2
        if box is self._box:
            finer = self._finer_cells(batch)
            if finer == cells:
                return False
            cells = finer
        self._tabulate(box, cells)
        self.reslice(self.slices)
        return True

    def _wider_box(self, points: np.ndarray) -> np.ndarray:
        """Return the box, or a wider one if the tail of a weakly bound state feels its end."""
        if self._landscape.rim == np.inf:
            return self._box
        inner = np.quantile(points, [0.25, 0.75], axis=0)
        tails = np.quantile(points, [_TAIL, 1 - _TAIL], axis=0)
        is_open = np.isinf([self.low_walls, self.high_walls]) & ~self.coordinates.periodic
        # An exponential tail that ends halfway has fallen to the square of _TAIL at the border.
        is_tight = is_open & (2 * abs(tails - inner) > abs(self._box - inner))
        if not is_tight.any():
            return self._box
        self._num_widenings += 1
        if self._num_widenings > _MAX_WIDENINGS:
            raise ValueError(
                f"At temperature {self.temperature:g} paths leave the well and fill any box, so "
                "the state depends on where it is cut off. Lower temperature, or give domain."
            )
        wider = np.where(is_tight, 2 * self._box - inner, self._box)
        return wider.clip(self.coordinates.lower, self.coordinates.upper)

    def _finer_cells(self, batch: np.ndarray) -> int:
        """Return the table's number of cells per axis, or more if it is inaccurate along paths."""
        points = np.moveaxis(batch, 0, -1)
        exact = np.maximum(self._exact(points), -self.slices)
        errors = (self.heights(batch) - exact).mean(axis=0)
        excess = errors.std() / _SCATTER_TOLERANCE
        cells = len(self._values) - 2
        most = round(MAX_KNOTS ** (1 / self.dim))
        if (
            self.dim == 1 and cells < most
        ):  # A step lands anywhere in its cell, and knots are cheap.
            bias = abs(errors.mean()) - 2 * errors.std() / math.sqrt(errors.size)
            excess = max(excess, bias / _MEAN_TOLERANCE)
        if excess <= 1:
            return cells
        # The error falls as the square of the spacing, or more slowly at a step.
        finer = min(int(cells * np.clip(1.2 * math.sqrt(excess), 1.5, 4)), most)
        if cells < most:
            excess = self._scatter_with(most, points, exact) / _SCATTER_TOLERANCE
        _checks.within_limit(
            math.ceil(most * math.sqrt(excess)) ** self.dim,
            MAX_KNOTS,
            "The number of grid points that potential needs",
            "Smooth its sharpest features, or lower temperature.",
        )
        return finer

    def _exact(self, points: np.ndarray) -> np.ndarray:
        """Return the function that the table stands for, at points of shape ``(..., dim)``."""
        heights = self._landscape.confined(points) / self.temperature
        return np.minimum(heights, _CEILING * (1 + self.coldness))

    def _scatter_with(self, cells: int, points: np.ndarray, exact: np.ndarray) -> float:
        """Return the scatter that a table of this size would leave in the paths, without it."""
        spacing = (self._box[1] - self._box[0]) / cells
        places = (points - self._box[0]) / spacing - 0.5
        below = np.clip(np.floor(places), 0, cells - 2)
        fractions = places - below
        linear = np.zeros(exact.shape)
        for corner in itertools.product([0, 1], repeat=self.dim):
            weights = np.where(corner, fractions, 1 - fractions).prod(axis=-1)
            linear += weights * self._exact(self._box[0] + (below + corner + 0.5) * spacing)
        return float((np.maximum(linear, -self.slices) - exact).mean(axis=0).std())

    def _tabulate(self, box: np.ndarray, cells: int) -> None:
        """Fill a table with this many cells along each axis, and a border of one knot."""
        self._box = box
        is_angle = np.array(self.coordinates.periodic)
        self.low_walls = np.where(~is_angle & (box[0] <= self.coordinates.lower), box[0], -np.inf)
        self.high_walls = np.where(~is_angle & (box[1] >= self.coordinates.upper), box[1], np.inf)
        spacing = (self._box[1] - self._box[0]) / cells
        walls = np.isfinite(self.low_walls), np.isfinite(self.high_walls)
        self._grid = Grid(self._box[0] - spacing / 2, spacing, is_angle, *walls)
        first, *others = (self._box[0] + spacing * (np.arange(cells)[:, None] + 0.5)).T
        slabs = np.array_split(first, math.ceil(cells**self.dim / _SLAB))
        parts = []
        for slab in slabs:
            knots = mesh([slab, *others])
            heights = self._exact(knots)
            # A path's centre keeps away from a wall, as if the wall repelled it.
            soft = self._landscape.surface.with_wall_energy(knots, heights * self.temperature)
            parts.append([heights, np.maximum(soft / self.temperature, 0)])
        exact, softened = np.concatenate(parts, axis=1)
        self._jumps = _jumps(softened, 1 + self.coldness)
        self._values = _without_chord_error(exact, is_angle)
        for axis in range(self.dim):
            widths = [(1, 1) if each == axis else (0, 0) for each in range(self.dim)]
            self._values = np.pad(self._values, widths, "wrap" if is_angle[axis] else "edge")

    def _tunnelling_action(self, start: np.ndarray, end: np.ndarray) -> np.ndarray:
        """Return the WKB exponent of the barrier on each straight line between two points."""
        heights = self._exact(np.linspace(start, end, 64))
        above = np.maximum(heights - np.maximum(heights[0], heights[-1]), 0)
        distances = np.linalg.norm((end - start) / self.wavelengths, axis=-1)
        return np.sqrt(2 * above).mean(axis=0) * distances

    def _estimate_well_levels(self) -> np.ndarray:
        """Estimate the lowest level in each well, as a height above the minimum of V.

        It is the least energy of a Gaussian wave function centred in the well. The width is chosen
        for one axis at a time, and the energies of the axes are added.

        Returns:
            One energy for each of ``wells``.
        """
        widths = self._landscape.lengths[:, None] * _TRIAL_WIDTHS[:, None]  # (wells, trials, dim)
        nodes, weights = np.polynomial.hermite_e.hermegauss(4)
        shifts = np.multiply.outer(nodes, widths[..., None] * np.eye(self.dim))
        bottoms = self._exact(self.wells)
        rises = self._exact(self.wells[:, None, None] + shifts) - bottoms[:, None, None]
        energies = np.tensordot(weights / weights.sum(), rises, 1)  # the mean of V, over T
        energies += (self.wavelengths / widths) ** 2 / 8  # the kinetic energy ħ²/8mσ², over T
        return self.temperature * (bottoms + energies.min(axis=1).sum(axis=1))


def _without_chord_error(exact: np.ndarray, is_angle: np.ndarray) -> np.ndarray:
    """Lower the knots by h²V''/12, which is how far a chord lies above the curve on average.

    That leaves a mean error of order h⁴. Holding each curvature between its neighbours' keeps a
    step or a kink from digging a dip.

    Returns:
        The values to store.
    """
    values = exact.copy()
    for axis in range(exact.ndim):
        mode = "wrap" if is_angle[axis] else "nearest"
        bends = ndimage.correlate1d(exact, [1, -2, 1], axis, mode=mode)
        left, right = np.roll(bends, 1, axis), np.roll(bends, -1, axis)
        values -= np.clip(bends, np.minimum(left, right), np.maximum(left, right)) / 12
    return values


def _jumps(heights: np.ndarray, warmth: float) -> Jumps:
    """Return the classical distribution over the knots, none of it on the border."""
    # The warmer part reaches wells that only their low zero-point energy makes likely.
    odds = (1 - _WARM_SHARE) * softmax(-heights) + _WARM_SHARE * softmax(-heights / warmth)
    odds = np.pad(odds, 1).ravel()
    cumulative = np.cumsum(odds)
    cumulative /= cumulative[-1]
    quantiles = np.searchsorted(cumulative, np.arange(odds.size) / odds.size, "right")
    log_odds = np.log(np.append(odds, 1).clip(np.finfo(float).tiny))
    return Jumps(log_odds, cumulative, quantiles)
