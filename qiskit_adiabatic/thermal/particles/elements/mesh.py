"""Place elements so that they resolve both the potential and the waves below some energy."""

from dataclasses import dataclass

import numpy as np

from ..landscape.surface import DOMAIN_REMEDY, require
from ..tables import SplinePotential
from . import reference
from .breaks import find_breaks
from .ends import find_end
from .spikes import SpikeFinder
from .waves import BURIED_ACTION, Waves

MAX_ELEMENTS = 3000
_MIN_ELEMENTS = 3
_MAX_ROUNDS = 60
_MAX_PIECES = 8  # into which one round cuts an element
_EPS = np.finfo(float).eps

# The phase of a wave across an element at which its level is right to about 1e-12.
_PHASE = 11
_TOO_LONG = 2.5  # times that; a lesser excess is left to the estimate of the levels' errors
# Away from a well, the decay of its low states asks for this phase over the distance to the well,
# which makes each element about 2.5 times as long as the last.
_GRADING = 12
_MISFIT_SAFETY = 4  # With less, the noise of single precision exceeded the claimed errors.

_FRACTIONS = (reference.NODES + 1) / 2  # where the nodes lie in an element
_END_GAP = _FRACTIONS[0]
_ERROR_SHARE = 0.1  # of the tolerance, which the misfit of V on any one element may use
_INSET = 1e-14  # of an element's width. Its ends are sampled just inside, as V may jump there.
# Two breaks are the same within this share of an element, plus this many roundings of a position.
_SAME_BREAK = 1e-9
_BREAK_ROUNDINGS = 64
_NARROWEST_CUT = 1e3  # in roundings of a position; the nodes of a narrower element would merge


@dataclass(frozen=True)
class Mesh:
    """Elements, and the potential on them.

    Attributes:
        edges: The ascending ends of the elements.
        heights: V above the floor at each element's nodes.
        misfits: The error that the quadrature can make in a level, for each unit of weight that
            the state has at each node.
    """

    edges: np.ndarray
    heights: np.ndarray
    misfits: np.ndarray


class Mesher:
    """Makes and refines the meshes for some states.

    Attributes:
        waves: The states.
        ends: The left and right end of every mesh.
        is_wall: Whether each of those is a wall.
    """

    def __init__(self, waves: Waves, tolerance: float) -> None:
        self.waves = waves
        landscape = waves.landscape
        self._accuracy = _ERROR_SHARE * tolerance * min(landscape.zero_point, waves.ceiling)
        self._breaks = np.empty(0)
        x = landscape.x
        heights = np.minimum(landscape.values - landscape.floor, waves.tallest)
        is_allowed = (heights <= waves.ceiling) & ~landscape.beyond_rim(x[:, None])
        self._rates = waves.rates(heights)
        self._actions = waves.actions(x, self._rates, is_allowed)
        first, last = np.flatnonzero(is_allowed)[[0, -1]]
        self.ends = (
            find_end(waves, -1, first, heights, self._actions),
            find_end(waves, 1, last, heights, self._actions),
        )
        self.is_wall = np.array([end.is_wall for end in self.ends])
        outside = x[max(first - 1, 0)], x[min(last + 1, len(x) - 1)]
        self._spikes = SpikeFinder(waves, heights, *outside)

    def first_mesh(self) -> Mesh:
        """Return a mesh with about the same phase across each element."""
        waves, landscape = self.waves, self.waves.landscape
        start, end = self.ends[0].position, self.ends[1].position
        first = max(int(np.searchsorted(landscape.x, start, "right")) - 1, 0)
        kept = slice(first, np.searchsorted(landscape.x, end) + 1)
        x = np.concatenate([[start], landscape.x[kept][1:-1], [end]])

        fastest = np.sqrt(waves.ceiling / waves.kinetic_scale)
        wells = landscape.wells[landscape.heights <= waves.ceiling, 0]
        distances = abs(x - wells[:, None]).min(axis=0)
        grading = _GRADING / (distances + 2 * _GRADING / fastest)
        # Where the states are small, longer elements make the same error.
        actions = self._actions[kept]
        is_buried = actions >= 2 * BURIED_ACTION
        relief = np.where(is_buried, 0.0, np.exp(-actions / (2 * reference.DEGREE)))
        densities = np.hypot(self._rates[kept], grading) * relief
        phases = np.append(0, np.cumsum(np.minimum(densities[1:], densities[:-1]) * np.diff(x)))

        count = int(np.clip(np.ceil(phases[-1] / _PHASE), _MIN_ELEMENTS, MAX_ELEMENTS))
        edges = np.interp(np.linspace(0, phases[-1], count + 1), phases, x)
        edges[[0, -1]] = start, end
        return self.resolved(self._with_breaks(edges, self._knots(start, end)))

    def _knots(self, start: float, end: float) -> np.ndarray:
        """Return the points of a table, at which its spline is not smooth, unless they are many."""
        function = self.waves.landscape.surface.function
        if not isinstance(function, SplinePotential) or len(function.axes[0]) > MAX_ELEMENTS / 4:
            return np.empty(0)
        knots = function.axes[0]
        if self.waves.is_ring:
            knots = start + (knots[:-1] - start) % (end - start)
        return knots[(start < knots) & (knots < end)]

    def resolved(self, edges: np.ndarray) -> Mesh:
        """Split elements until none is far too long for the waves, or too long for V itself."""
        for _ in range(_MAX_ROUNDS):
            mesh, edges = self._improve(edges)
            if np.array_equal(edges, mesh.edges) or len(edges) > MAX_ELEMENTS:
                break
        return mesh

    def _improve(self, edges: np.ndarray) -> tuple[Mesh, np.ndarray]:
        """Return the mesh with these edges, and the edges of a better one."""
        waves = self.waves
        widths = np.diff(edges)
        insets = np.maximum(_INSET * widths, 4 * np.spacing(abs(edges[1:]) + widths))
        inner_ends = np.array([edges[:-1] + insets, edges[1:] - insets])
        nodes = edges[:-1, None] + widths[:, None] * _FRACTIONS
        samples = waves.heights_at(np.hstack([nodes, inner_ends.T]))
        heights = samples[:, :-2]
        rates = waves.rates(heights)
        actions = waves.actions(nodes.ravel(), rates.ravel(), heights.ravel() <= waves.ceiling)
        actions = actions.reshape(nodes.shape)
        is_felt = actions < BURIED_ACTION
        self._refuse_infinite(nodes[is_felt], heights[is_felt])

        phases = (rates * is_felt * np.exp(-actions / reference.DEGREE)).max(axis=1) * widths
        pieces = np.where(phases > _TOO_LONG * _PHASE, np.ceil(phases / _PHASE), 1)
        pieces[[0, -1]] = np.where(self.is_wall, 1, pieces[[0, -1]])

        misfits, noise, at_nodes = self._misfits(edges, samples)
        # The most weight that a state can have on each element.
        weights = np.exp(-2 * actions.min(axis=1)) * np.minimum(widths / waves.length, 1)
        is_rough = (misfits * weights > self._accuracy) & (misfits > noise)
        breaks = np.empty(0)
        if is_rough.any():
            found = find_breaks(waves.heights_at, *inner_ends[:, is_rough])
            is_smooth = np.isnan(found.positions) & ~found.is_noisy
            pieces[is_rough] = np.maximum(pieces[is_rough], np.where(is_smooth, 2, 1))
            breaks = self._new_breaks(found.positions, edges, is_rough, pieces)
        better = self.split(edges, pieces)
        # Beside a wall V may diverge, so the part beyond the last node is not checked.
        checked = edges.copy()
        checked[[0, -1]] = np.where(self.is_wall, nodes[[0, -1], [0, -1]], edges[[0, -1]])
        spikes = self._spikes.missed(checked, heights, is_felt.any(axis=1) & ~is_rough)
        if len(spikes):
            better = np.union1d(better, spikes)
        return Mesh(edges, heights, at_nodes), self._with_breaks(better, breaks)

    def _new_breaks(
        self, positions: np.ndarray, edges: np.ndarray, is_rough: np.ndarray, pieces: np.ndarray
    ) -> np.ndarray:
        """Return the breaks that are new. An element that is rough at a known one is halved."""
        starts, ends = edges[:-1][is_rough], edges[1:][is_rough]
        known = np.append(self._breaks, edges[[0, -1]])
        distances = abs(positions[:, None] - known).min(axis=1)
        rounding = _BREAK_ROUNDINGS * np.spacing(abs(positions))
        is_known = distances < _SAME_BREAK * (ends - starts) + rounding
        is_near_end = np.minimum(positions - starts, ends - positions) < (ends - starts) / 8
        halved = np.flatnonzero(is_rough)[is_known | is_near_end]
        pieces[halved] = np.maximum(pieces[halved], 2)
        return positions[~np.isnan(positions) & ~is_known]

    def _refuse_infinite(self, x: np.ndarray, heights: np.ndarray) -> None:
        """Raise if the states run into a wall that was not declared, or into NaN."""
        is_finite = abs(heights) < self.waves.tallest
        if not is_finite.all():
            points = x[~is_finite, None]
            values = self.waves.landscape.surface.checked(points)
            require(values < np.inf, values, points, "potential", DOMAIN_REMEDY)

    def _misfits(
        self, edges: np.ndarray, samples: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return how far V is from a polynomial on each element, and how far by rounding alone.

        A state vanishes at a wall, so there it is V d² that must be a polynomial. The last array
        gives the misfit of V itself at each node.
        """
        factors = np.ones(samples.shape)
        distances = np.append(_FRACTIONS, [0, 1])
        if self.is_wall[0]:
            factors[0] = distances**2
        if self.is_wall[1]:
            factors[-1] = (1 - distances) ** 2
        samples = samples * factors
        inner, ends = samples[:, :-2], samples[:, -2:]
        mismatch = abs(inner @ reference.TO_ENDS - ends) * (factors[:, -2:] > 0)
        misfits = abs(inner @ reference.TO_TAIL).max(axis=1) + _END_GAP * mismatch.max(axis=1)
        slopes = np.ptp(inner, axis=1) / np.diff(edges)
        sizes = abs(inner).max(axis=1) + abs(self.waves.landscape.floor)
        noise = 8 * _EPS * (sizes + slopes * np.maximum(abs(edges[1:]), abs(edges[:-1])))
        return misfits, noise, _MISFIT_SAFETY * misfits[:, None] / factors[:, :-2]

    def split(self, edges: np.ndarray, pieces: np.ndarray) -> np.ndarray:
        """Cut each element into pieces: equal ones, or beside a wall ever smaller ones."""
        widths = np.diff(edges)
        can_be_cut = widths > _NARROWEST_CUT * np.spacing(abs(edges[1:]))
        pieces = np.where(can_be_cut, pieces, 1)
        pieces = np.minimum(pieces, _MAX_PIECES).astype(int)
        if (pieces == 1).all():
            return edges
        owners = np.repeat(np.arange(len(pieces)), pieces)
        ranks = np.arange(len(owners)) - (np.cumsum(pieces) - pieces)[owners]
        parts = [edges[owners] + widths[owners] * ranks / pieces[owners], edges[-1:]]
        for side, inward in (0, 1), (-1, -1):
            if self.is_wall[side] and pieces[side] > 1:
                offsets = widths[side] / pieces[side] * 4.0 ** -np.arange(1, pieces[side])
                parts.append(edges[side] + inward * offsets)
        return np.unique(np.concatenate(parts))

    def _with_breaks(self, edges: np.ndarray, breaks: np.ndarray) -> np.ndarray:
        """Add edges at breaks. A plain edge very near one gives way, lest a sliver be left."""
        if not len(breaks):
            return edges
        self._breaks = np.union1d(self._breaks, breaks)
        edges = np.union1d(edges, breaks)
        is_break = np.isin(edges, self._breaks)
        widths = np.diff(edges)
        before, after = widths[:-1], widths[1:]
        crowds = (is_break[:-2] & (before < after / 8)) | (is_break[2:] & (after < before / 8))
        return np.delete(edges, 1 + np.flatnonzero(crowds & ~is_break[1:-1]))
