"""Moves for many coordinates, where no grid can show the wells: they are found by descents."""

from abc import abstractmethod
from typing import NamedTuple

import numpy as np
from scipy import optimize

from .base import PathMoves, in_two_places, nearest_well, shortest

_NUM_STARTS = 24
_FARTHEST_START = 30  # in wavelengths; the nearest is a tenth of one
_ESCAPED = 1e6  # wavelengths, beyond which a descent has left all wells behind
_DIFFERENCE = 1e-4  # in wavelengths, for gradients
_RADII = np.geomspace(1e-3, _ESCAPED, 240)  # in wavelengths, at which a well's width is sought
_RELEVANT = 15  # in T: a well whose lowest level is higher has a weight below 1e-6
_LEAST_BARRIER = 0.1  # in T; paths do not notice a lower one
_HUGE = 1e30  # stands for an infinite or undefined V during a descent


class Weighed(NamedTuple):
    """Paths, and (V − floor)/T at their points."""

    paths: np.ndarray
    heights: np.ndarray

    def taking(self, trial: "Weighed", accepted: np.ndarray) -> "Weighed":
        """Return these paths with the accepted points of a trial."""
        paths = np.where(accepted, trial.paths, self.paths)
        return Weighed(paths, np.where(accepted, trial.heights, self.heights))


class WellMoves(PathMoves):
    """The search for wells, and the hops between them, that samplers without a table share.

    Attributes:
        widths: On each axis of the lowest well, the distance r at which V rises by ħ²/2mr².
    """

    widths: np.ndarray

    @abstractmethod
    def _energies(self, points: np.ndarray) -> np.ndarray:
        """Return V at points of shape ``(dim, ...)``."""

    def _far_energies(self, points: np.ndarray) -> np.ndarray:
        """Return what the search for wells descends. It goes so far out that V may be NaN."""
        return self._energies(points)

    def heights(self, points: np.ndarray) -> np.ndarray:
        """Return (V − floor)/T at points of shape ``(dim, ...)``."""
        heights = self._energies(points) - self.floor
        heights /= self.temperature
        return heights

    def pilot_slices(self) -> float:
        """Return as many slices as make a link last half of 1/ω, for the stiffest coordinate."""
        return 2 * np.max(self.wavelengths / self.widths) ** 2

    def start(self, num_chains: int, rng: np.random.Generator) -> np.ndarray:
        """Return paths in random wells. A quarter of them visit a second one."""
        first, second = rng.choice(self.wells, (2, num_chains))
        stays = rng.random(num_chains) > 0.25
        second[stays] = first[stays]
        return in_two_places(first, second, self.slices, self.periodic)

    def _find_wells(self, search: bool) -> None:
        """Find the minimum below the origin and, with ``search``, any others that matter."""
        lower, upper = self.coordinates.lower, self.coordinates.upper
        margin = np.minimum(self.wavelengths, (upper - lower) / 2)
        origin = np.clip(0, lower + margin, upper - margin)
        starts = [origin]
        if search:
            # These are the same in every run, so that the wells do not depend on the seed.
            directions = np.random.default_rng(0).standard_normal((_NUM_STARTS, self.dim))
            directions[::3] = directions[::3, :1]  # where the ordered phases of a field lie
            radii = np.geomspace(0.1, _FARTHEST_START, _NUM_STARTS)[:, None] * self.wavelengths
            starts += [*(origin + radii * directions), *(origin - radii * directions)]
        ends = [self._descend(self.coordinates.wrap(start)) for start in starts]
        distinct = self._distinct([end for end in ends if end is not None])
        found = [(end, widths) for end in distinct if (widths := self._widths_at(end)) is not None]
        if not found:
            raise ValueError(
                "potential must confine every coordinate, but no well was found within "
                f"{_ESCAPED:g} thermal wavelengths of the origin."
            )
        minima, widths = map(np.array, zip(*found, strict=True))
        bottoms = self._energies(minima.T)
        zero_points = self.temperature / 2 * np.sum((self.wavelengths / widths) ** 2, axis=1)
        levels = bottoms + zero_points
        order = np.argsort(levels)
        # A tenth of the zero-point energy allows for the roughness of its estimate.
        highest = levels.min() + _RELEVANT * self.temperature + zero_points[order[0]] / 10
        kept = order[levels[order] < highest]
        self.floor = float(bottoms[kept].min())
        self.wells, self.well_levels = minima[kept], levels[kept] - self.floor
        self.widths = widths[kept[0]]
        self.coldness = float(zero_points[kept[0]] / self.temperature)

    def _descend(self, start: np.ndarray) -> np.ndarray | None:
        """Return the minimum below a point, or None if the way down has no end."""
        shifts = _DIFFERENCE * np.hstack(
            [np.zeros((self.dim, 1)), np.eye(self.dim), -np.eye(self.dim)]
        )
        units = self.wavelengths[:, None]

        def height_and_gradient(place: np.ndarray) -> tuple[float, np.ndarray]:
            heights = self._probe(units * (place[:, None] + shifts))
            ahead, behind = heights[1:].reshape(2, -1)
            return heights[0], (ahead - behind) / (2 * _DIFFERENCE)

        lower = np.maximum(self.low_walls / self.wavelengths + 2 * _DIFFERENCE, -_ESCAPED)
        upper = np.minimum(self.high_walls / self.wavelengths - 2 * _DIFFERENCE, _ESCAPED)
        result = optimize.minimize(
            height_and_gradient,
            np.clip(start / self.wavelengths, lower, upper),
            jac=True,
            method="L-BFGS-B",
            bounds=optimize.Bounds(lower, upper),
            options={"maxfun": 500, "ftol": 1e-12, "gtol": 1e-3},
        )
        if abs(result.fun) >= _HUGE or abs(result.x).max() >= _ESCAPED:
            return None
        return self.coordinates.wrap(result.x * self.wavelengths)

    def _probe(self, points: np.ndarray) -> np.ndarray:
        """Return V/T during a search, as a finite number."""
        with np.errstate(over="ignore"):
            return np.fmin(self._far_energies(points) / self.temperature, _HUGE).clip(-_HUGE)

    def _widths_at(self, minimum: np.ndarray) -> np.ndarray | None:
        """Return the r on each axis at which V rises by ħ²/2mr², or None if one is open."""
        bottom = self._probe(minimum[:, None])
        widths = np.empty(self.dim)
        for axis in range(self.dim):
            points = np.tile(minimum[:, None, None], (1, 2, len(_RADII)))
            points[axis] += np.outer([1, -1], self.wavelengths[axis] * _RADII)
            sides = self._probe(points) - bottom
            beside_wall = sides.max(axis=0) > _HUGE / 2
            rises = np.where(beside_wall, sides.min(axis=0), sides.mean(axis=0))
            is_held = rises * _RADII**2 >= 0.5
            if self.coordinates.periodic[axis]:
                is_held |= self.wavelengths[axis] * _RADII > self.coordinates.periods[axis]
            if not is_held.any():
                return None
            widths[axis] = self.wavelengths[axis] * _RADII[is_held.argmax()]
        return widths

    def _distinct(self, minima: list[np.ndarray]) -> list[np.ndarray]:
        """Return those minima that a barrier parts from every deeper one."""
        kept: list[np.ndarray] = []
        for minimum in sorted(minima, key=lambda point: self._probe(point[:, None])[0]):
            ways = [self._offsets(deeper[:, None], minimum[:, None]) for deeper in kept]
            lines = [self._probe(minimum[:, None] + way * np.linspace(0, 1, 9)) for way in ways]
            if all(line.max() - line[0] > _LEAST_BARRIER for line in lines):
                kept.append(minimum)
        return kept

    def _offsets(self, points: np.ndarray, origins: np.ndarray) -> np.ndarray:
        """Return points less origins, the short way round each ring. The axis comes first."""
        offsets = points - origins
        for axis in np.flatnonzero(self.coordinates.periodic).tolist():
            offsets[axis] = shortest(offsets[axis], self.coordinates, axis)
        return offsets

    def _wells_of(self, paths: np.ndarray) -> np.ndarray:
        """Return the index of the well in which each path starts."""
        starts = paths[:, 0].reshape(self.dim, -1).T
        return nearest_well(starts, self.wells, self.coordinates).reshape(paths.shape[2:])

    def _hop(self, state: Weighed, rng: np.random.Generator) -> tuple[Weighed, float]:
        """Offer each path to another well, moved or mirrored; return them and the share taken."""
        here = self._wells_of(state.paths)
        there = (here + rng.integers(1, len(self.wells), len(here))) % len(self.wells)
        offsets = rng.choice([-1, 1], len(here)) * (state.paths - self.wells.T[:, None, here])
        trial = self._wrapped(self.wells.T[:, None, there] + offsets)
        # The hop back exists only if the trial counts as being in its new well.
        return self._offer_whole(
            state, trial, np.where(self._wells_of(trial) == there, 0, np.inf), rng
        )

    def _offer_whole(
        self, state: Weighed, trial: np.ndarray, penalty: np.ndarray, rng: np.random.Generator
    ) -> tuple[Weighed, float]:
        """Apply Metropolis's rule to trials of the same kinetic action as the paths."""
        heights = self.heights(trial)
        excess = np.trapezoid(heights - state.heights, axis=0) / self.slices + penalty
        excess[self._touches_wall(trial, rng).any(axis=0)] = np.inf
        accepted = excess < rng.standard_exponential(len(excess))
        return state.taking(Weighed(trial, heights), accepted), float(accepted.mean())

    def _touches_wall(self, paths: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Draw whether each link touches a wall, as a free bridge between its ends would."""
        touches = np.zeros(paths[0, 1:].shape, bool)
        for walls, inwards in (self.low_walls, 1), (self.high_walls, -1):
            for axis in np.flatnonzero(np.isfinite(walls)):
                room = np.maximum(inwards * (paths[axis] - walls[axis]), 0) / self.step[axis]
                touches |= 2 * room[:-1] * room[1:] <= rng.standard_exponential(touches.shape)
        return touches

    def _wrapped(self, paths: np.ndarray) -> np.ndarray:
        """Return paths with their angles in their cells."""
        if not self.coordinates.has_rings:
            return paths
        return np.moveaxis(self.coordinates.wrap(np.moveaxis(paths, 0, -1)), -1, 0)

    def _require_no_escape(self, paths: np.ndarray) -> None:
        """Raise if a path lies far below every known well."""
        lowest = self.heights(paths).mean(axis=0).min()
        if not lowest > -_RELEVANT:
            raise ValueError(
                f"A path has left the well for a region where the potential is {-lowest:.3g} T "
                "lower, so the well has no thermal state at this temperature. Lower temperature, "
                "or add terms that confine the system."
            )
