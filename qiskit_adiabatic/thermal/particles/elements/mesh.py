"""Place elements so that they resolve both the potential and the waves below some energy."""

from dataclasses import dataclass

import numpy as np

from ..landscape import LineLandscape
from ..landscape.diagnosis import refuse_collapse
from ..landscape.surface import DOMAIN_REMEDY, require
from ..tables import SplinePotential
from . import reference
from .breaks import find_breaks

MAX_ELEMENTS = 3000
_MAX_ROUNDS = 60
_EPS = np.finfo(float).eps

# The phase of a wave across an element at which its level is right to about 1e-12.
_PHASE = 11
_TOO_LONG = 2.5  # times that; a lesser excess is left to the estimate of the levels' errors
# Beyond a tunnelling action S the states have fallen by exp(−S). From here on they are left out.
_BURIED_ACTION = 20
_MAX_PIECES = 8
_ROUND_SAMPLES = 4000
_TALLEST = 1e40  # in zero-point energies; V is cut off there, so that nothing overflows
# The part of an element that lies between its last node and its end.
_END_GAP = (1 - reference.NODES[-1]) / 2
_FRACTIONS = (reference.NODES + 1) / 2

# Where V = g (ħ²/2m)/d² near a wall, the states rise as d^s with s = 1/2 + √(1/4 + g). Below this
# g, elements that only shrink towards the wall converge too slowly, and s is imposed instead.
_ATTRACTIVE = -0.05
_CORE = 1e-11  # the distance from the wall at which it is imposed, in quantum lengths


@dataclass(frozen=True)
class Mesh:
    """Elements, and the potential on them.

    Attributes:
        edges: The ascending ends of the elements.
        heights: V above the floor at each element's nodes.
        misfits: For each element, the error that its quadrature can make in a level, for each unit
            of weight that the state has there. Beside a wall it is given for each node.
    """

    edges: np.ndarray
    heights: np.ndarray
    misfits: np.ndarray


class Mesher:
    """Makes and refines the meshes for all states below a ceiling.

    Attributes:
        ceiling: The height below which the states lie.
        kinetic_scale: ħ²/2m.
        is_ring: Whether the first and last edge are one point.
        is_wall: For each end, whether it is a wall of the domain.
        is_cut: For each end, whether the line goes on, and is only cut off there.
        end_energies: What each end adds to H for a state that is 1 there; infinite at a hard wall.
    """

    def __init__(self, landscape: LineLandscape, ceiling: float, tolerance: float) -> None:
        self._landscape, self.ceiling = landscape, ceiling
        self.kinetic_scale = float(landscape.surface.kinetic_scales[0])
        self._length = float(landscape.lengths[0, 0])
        self._accuracy = 0.1 * tolerance * min(landscape.zero_point, ceiling)
        self._breaks = np.empty(0)
        self._other_samples: list[tuple[np.ndarray, np.ndarray]] = []
        self.is_ring = landscape.surface.coordinates.has_rings
        self.is_wall, self.is_cut = np.zeros((2, 2), bool)
        self.end_energies = np.full(2, 0.0 if self.is_ring else np.inf)

    def first_mesh(self) -> Mesh:
        """Return a mesh with the same phase across each element, out to where the states end."""
        landscape = self._landscape
        x, heights = landscape.x, landscape.values - landscape.floor
        is_allowed = (heights <= self.ceiling) & ~landscape.beyond_rim(x[:, None])
        rates = self._rates(heights)
        actions = self._actions(x, rates, is_allowed)
        first, last = np.flatnonzero(is_allowed)[[0, -1]]
        allowed = self._round_samples(x[max(first - 1, 0)], x[min(last + 1, len(x) - 1)])
        self._other_samples = [(x, np.minimum(heights, _TALLEST * landscape.zero_point)), allowed]
        if self.is_ring:
            first, last = 0, len(x) - 1
            start, end = landscape.ends
        else:
            first, start = self._end(0, first, heights, actions)
            last, end = self._end(1, last, heights, actions)
        first = max(first, int(np.searchsorted(x, start, "right")) - 1)
        last = min(last, int(np.searchsorted(x, end)))
        kept = slice(first, last + 1)
        x = np.concatenate([[start], x[kept][1:-1], [end]])

        # Low states decay fast where the highest turns slowly, but only near their wells.
        fastest = np.sqrt(self.ceiling / self.kinetic_scale)
        wells = landscape.wells[landscape.heights <= self.ceiling, 0]
        distances = abs(x - wells[:, None]).min(axis=0)
        grading = 12 / (distances + 24 / fastest)
        densities = np.hypot(rates[kept], grading) * np.exp(-actions[kept] / (2 * reference.DEGREE))
        densities *= actions[kept] < 2 * _BURIED_ACTION
        phases = np.append(0, np.cumsum(np.minimum(densities[1:], densities[:-1]) * np.diff(x)))
        count = int(np.clip(np.ceil(phases[-1] / _PHASE), 3, MAX_ELEMENTS))
        edges = np.interp(np.linspace(0, phases[-1], count + 1), phases, x)
        edges[[0, -1]] = start, end
        function = landscape.surface.function
        if isinstance(function, SplinePotential) and len(function.axes[0]) < MAX_ELEMENTS / 4:
            knots = function.axes[0]
            if self.is_ring:
                knots = start + (knots[:-1] - start) % (end - start)
            edges = self._with_breaks(edges, knots[(start < knots) & (knots < end)])
        return self.resolved(edges)

    def _rates(self, heights: np.ndarray) -> np.ndarray:
        """Return the wave number, or the rate of decay, of a state at the ceiling."""
        tallest = _TALLEST * self._landscape.zero_point
        return np.sqrt(np.minimum(abs(heights - self.ceiling), tallest) / self.kinetic_scale)

    def _end(
        self, side: int, turning_point: int, heights: np.ndarray, actions: np.ndarray
    ) -> tuple[int, float]:
        """Return the last sample that is needed on one side, and where the mesh ends there."""
        landscape, step = self._landscape, 1 if side else -1
        x = landscape.x
        outward = np.arange(len(x))[turning_point::step]
        is_buried = actions[outward] > _BURIED_ACTION
        has_escaped = landscape.beyond_rim(x[outward, None]) & (heights[outward] < self.ceiling)
        stops = is_buried | np.append(has_escaped[1:], False)
        wall = landscape.ends[side]
        if stops.any() or np.isinf(wall):
            self.is_cut[side] = True
            place = outward[stops.argmax() if stops.any() else -1]
            return place, x[place]
        self.is_wall[side] = True
        return outward[-1], wall - step * self._impose_power(side, wall, step)

    def _impose_power(self, side: int, wall: float, outward: int) -> float:
        """Impose ψ ∝ d^s if V attracts as 1/d² at a wall, and return how far from it to do so."""
        # Distances from a wall that is not at zero are rounded, so they must not be too small.
        core = max(_CORE * self._length, 100 * np.sqrt(np.spacing(abs(wall)) * self._length))
        noise = 1e-12 + 8 * np.spacing(abs(wall)) / core
        distances = abs(wall - outward * core * np.array([1.0, 2.0]) - wall)
        values = self._landscape.surface.probe(wall - outward * distances[:, None])
        near, far = values * distances**2 / self.kinetic_scale
        strength = 2 * near - far  # A Coulomb term drops out.
        if not strength < _ATTRACTIVE:
            return 0.0
        if strength < -0.25 - 1000 * noise:
            refuse_collapse()
        excess = strength + 0.25
        power = 0.5 + (np.sqrt(excess) if excess > noise else 0.0)
        # The Coulomb term c/d multiplies the state by 1 + cd/2s.
        log_slope = (power + (far - near) / (2 * power)) / distances[0]
        self.end_energies[side] = self.kinetic_scale * log_slope
        self.is_wall[side] = False
        return distances[0]

    def _heights_at(self, x: np.ndarray) -> np.ndarray:
        landscape = self._landscape
        heights = landscape.surface.probe(x[..., None]) - landscape.floor
        return np.minimum(heights, _TALLEST * landscape.zero_point)

    def resolved(self, edges: np.ndarray) -> Mesh:
        """Split elements until none is far too long for the waves, or too long for V itself."""
        for _ in range(_MAX_ROUNDS):
            mesh, edges = self._improve(edges)
            if np.array_equal(edges, mesh.edges) or len(edges) > MAX_ELEMENTS:
                break
        return mesh

    def _improve(self, edges: np.ndarray) -> tuple[Mesh, np.ndarray]:
        """Return the mesh with these edges, and the edges of a better one."""
        widths = np.diff(edges)
        insets = np.maximum(1e-14 * widths, 4 * np.spacing(abs(edges[1:]) + widths))
        inner_ends = np.array([edges[:-1] + insets, edges[1:] - insets])
        nodes = edges[:-1, None] + widths[:, None] * _FRACTIONS
        samples = self._heights_at(np.hstack([nodes, inner_ends.T]))
        heights = samples[:, :-2]
        rates = self._rates(heights)
        actions = self._actions(nodes.ravel(), rates.ravel(), heights.ravel() <= self.ceiling)
        actions = actions.reshape(nodes.shape)
        is_felt = actions < _BURIED_ACTION
        self._refuse_infinite(nodes[is_felt], heights[is_felt])

        phases = (rates * is_felt * np.exp(-actions / reference.DEGREE)).max(axis=1) * widths
        pieces = np.where(phases > _TOO_LONG * _PHASE, np.ceil(phases / _PHASE), 1)
        pieces[[0, -1]] = np.where(self.is_wall, 1, pieces[[0, -1]])

        misfits, noise, at_nodes = self._misfits(edges, samples)
        # The most weight that a state can have on each element.
        weights = np.exp(-2 * actions.min(axis=1)) * np.minimum(widths / self._length, 1)
        is_rough = (misfits * weights > self._accuracy) & (misfits > noise)
        breaks = np.empty(0)
        if is_rough.any():
            found = find_breaks(self._heights_at, *inner_ends[:, is_rough])
            is_smooth = np.isnan(found.positions) & ~found.is_noisy
            pieces[is_rough] = np.maximum(pieces[is_rough], np.where(is_smooth, 2, 1))
            breaks = self._new_breaks(found.positions, edges, is_rough, pieces)
        better = self.split(edges, pieces)
        spikes = self._missed_spikes(edges, samples, is_felt.any(axis=1) & ~is_rough)
        if len(spikes):
            better = np.union1d(better, spikes)
        return Mesh(edges, heights, at_nodes), self._with_breaks(better, breaks)

    def _missed_spikes(
        self, edges: np.ndarray, samples: np.ndarray, is_checked: np.ndarray
    ) -> np.ndarray:
        """Return where other samples of V show a narrow dip or peak that lies between all nodes."""
        landscape = self._landscape
        samples = samples.copy()
        for side, end in (0, -2), (-1, -1):
            if self.is_wall[side]:
                samples[side, end] = samples[side, 0]
        lows, highs = samples.min(axis=1), samples.max(axis=1)
        reaches = 0.6 * (highs - lows) + 1e-6 * (abs(highs) + landscape.zero_point)
        reaches[~is_checked] = np.inf
        # Beside a wall V may diverge, so the part beyond the last node is left out.
        inner = edges.copy()
        inner[[0, -1]] += self.is_wall * _END_GAP * np.array([1, -1]) * np.diff(edges)[[0, -1]]
        spikes = []
        for x, heights in self._other_samples:
            places = np.searchsorted(x, inner)
            counts = np.diff(places)
            deviations = heights[places[0] : places[-1]] - ((lows + highs) / 2).repeat(counts)
            missed = np.flatnonzero(abs(deviations) > reaches.repeat(counts)) + places[0]
            if len(missed):  # One in each element is enough to show it to the next round.
                elements = np.searchsorted(places, missed, "right")
                spikes.append(x[missed[np.unique(elements, return_index=True)[1]]])
        return spikes[0] if spikes else np.empty(0)

    def _round_samples(self, start: float, end: float) -> tuple[np.ndarray, np.ndarray]:
        """Return V at a few thousand round numbers, where narrow features are usually put."""
        step = 10 ** np.ceil(np.log10((end - start) / _ROUND_SAMPLES))
        step /= max(each for each in (1, 2, 5) if (end - start) / step * each <= _ROUND_SAMPLES)
        # The offset avoids the very point at which a formula such as sin(x)/x fails.
        x = step * (np.arange(np.floor(start / step) + 1, end / step - 0.5) + 1e-6)
        return x, self._heights_at(x)

    def _actions(self, x: np.ndarray, rates: np.ndarray, is_allowed: np.ndarray) -> np.ndarray:
        """Return the tunnelling action from each point to the nearest classically allowed one."""
        if not is_allowed.any():
            return np.zeros(len(x))
        steps = np.minimum(rates[1:], rates[:-1]) * np.diff(x)
        total = np.append(0, np.cumsum(np.minimum(steps, 3 * _BURIED_ACTION)))
        lefts, rights = np.where(is_allowed, total, -np.inf), np.where(is_allowed, total, np.inf)
        if self.is_ring:  # The nearest may lie the other way round.
            lefts[0] = max(lefts[0], lefts.max() - total[-1])
            rights[-1] = min(rights[-1], rights.min() + total[-1])
        from_left = total - np.maximum.accumulate(lefts)
        from_right = np.minimum.accumulate(rights[::-1])[::-1] - total
        return np.minimum(from_left, from_right)

    def _new_breaks(
        self, positions: np.ndarray, edges: np.ndarray, is_rough: np.ndarray, pieces: np.ndarray
    ) -> np.ndarray:
        """Return the breaks that are new. An element that is rough at a known one is halved."""
        starts, ends = edges[:-1][is_rough], edges[1:][is_rough]
        known = np.append(self._breaks, edges[[0, -1]])
        distances = abs(positions[:, None] - known).min(axis=1)
        is_known = distances < 1e-9 * (ends - starts) + 64 * np.spacing(abs(positions))
        is_near_end = np.minimum(positions - starts, ends - positions) < (ends - starts) / 8
        halved = np.flatnonzero(is_rough)[is_known | is_near_end]
        pieces[halved] = np.maximum(pieces[halved], 2)
        return positions[~np.isnan(positions) & ~is_known]

    def _refuse_infinite(self, x: np.ndarray, heights: np.ndarray) -> None:
        """Raise if the states run into a wall that was not declared, or into NaN."""
        is_finite = abs(heights) < _TALLEST * self._landscape.zero_point
        if not is_finite.all():
            points = x[~is_finite, None]
            values = self._landscape.surface.checked(points)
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
        sizes = abs(inner).max(axis=1) + abs(self._landscape.floor)
        noise = 8 * _EPS * (sizes + slopes * np.maximum(abs(edges[1:]), abs(edges[:-1])))
        return misfits, noise, 4 * misfits[:, None] / factors[:, :-2]

    def split(self, edges: np.ndarray, pieces: np.ndarray) -> np.ndarray:
        """Cut each element into pieces: equal ones, or beside a wall ever smaller ones."""
        widths = np.diff(edges)
        pieces = np.where(widths > 1e3 * np.spacing(abs(edges[1:])), pieces, 1)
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
        is_break, widths = np.isin(edges, self._breaks), np.diff(edges)
        before, after = widths[:-1], widths[1:]
        crowds = (is_break[:-2] & (before < after / 8)) | (is_break[2:] & (after < before / 8))
        return np.delete(edges, 1 + np.flatnonzero(crowds & ~is_break[1:-1]))
