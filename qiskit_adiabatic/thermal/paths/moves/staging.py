"""Staging in NumPy, for a potential of many coordinates that only the user's function can give."""

import math

import numpy as np

from ...particles.particle import Particle
from .base import shortest, stretch_lengths, tuned_length
from .wells import Weighed, WellMoves

_AIMED_ACCEPTANCE = 0.35  # of moves of the centre, unless independent centres do better
_DEVIATIONS = 8  # of a free walk, beyond which an image of a point on a ring is never reached
# Rough seconds of a sweep: Python's share for each chain of a group, and NumPy's for each number.
_CHAIN_SECONDS = 1e-5
_NUMBER_SECONDS = 4e-8


class StagingMoves(WellMoves):
    """Redraws of all stretches of all chains at once, and moves of each path's centre."""

    default_paths = 2 * 10**4
    group_size = 40  # so that each call of the potential has enough points to be worth making

    def __init__(self, particle: Particle, temperature: float, periodic: bool) -> None:
        super().__init__(particle.coordinates, particle.kinetic_scales, temperature, periodic)
        self.hbar = particle.hbar
        self._surface = particle.surface
        self._find_wells(search=True)
        self._tunnels = len(self.wells) > 1 or self.coordinates.has_rings
        self._stretch_share = min(1 / self.coldness, 1)
        # A Gaussian like that of the centres about their wells, and how far a move goes within it.
        self._mean = np.zeros(self.dim)
        self._root = np.diag(self.widths**2 / self.wavelengths)
        self._boldness = 1 / math.sqrt(self.dim)

    def _energies(self, points: np.ndarray) -> np.ndarray:
        return self._surface.checked(np.moveaxis(points, 0, -1))

    def _far_energies(self, points: np.ndarray) -> np.ndarray:
        return self._surface.softened(np.moveaxis(points, 0, -1))

    def heights(self, points: np.ndarray) -> np.ndarray:
        """Return (V − floor)/T, cut off at a Coulomb wall as a table of it would be."""
        heights = super().heights(points)
        return np.maximum(heights, -self.slices) if self.coordinates.has_walls else heights

    def reslice(self, slices: int) -> None:
        """Note the number of slices."""
        self.slices = slices

    def sweep_seconds(self) -> float:
        """Return a rough time for one sweep of one chain."""
        return _CHAIN_SECONDS + _NUMBER_SECONDS * self.dim * self.slices

    def advance(
        self, paths: np.ndarray, num_draws: int, num_sweeps: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return a batch of the next paths, and the accepted shares of stretches and of shifts."""
        lengths = stretch_lengths(self._stretch_share * self.slices, self.slices, self._tunnels)
        batch = np.empty((*paths.shape[:2], num_draws, paths.shape[-1]))
        staged, shifted = [], []
        state = Weighed(paths, self.heights(paths))
        for count in range(num_draws * num_sweeps):
            length = lengths[count % len(lengths)]
            state, share = self._stage(state, length, rng)
            if length == lengths[0]:
                staged.append(share)
            state, share = self._shift(state, rng)
            shifted.append(share)
            if len(self.wells) > 1:
                state, _ = self._hop(state, rng)
            batch[:, :, count // num_sweeps] = state.paths
        self._require_no_escape(state.paths)
        return batch, np.array([np.mean(staged), np.mean(shifted)])

    def tune(self, batch: np.ndarray, acceptance: np.ndarray) -> None:
        """Adapt the stretches, and fit the Gaussian to the paths' centres."""
        length = tuned_length(self._stretch_share * self.slices, acceptance[0], self.slices)
        self._stretch_share = length / self.slices
        self._boldness = min(self._boldness * max(acceptance[1] / _AIMED_ACCEPTANCE, 0.3), 1)
        centres = self._centres(batch, self._wells_of(batch)).reshape(self.dim, -1)
        # The old Gaussian counts as a few centres, which keeps the matrix from being singular.
        share = self.dim / (self.dim + centres.shape[1])
        covariance = (1 - share) * np.cov(centres) + share * self._root @ self._root.T
        self._mean, self._root = centres.mean(axis=1), np.linalg.cholesky(covariance)

    def _centres(self, paths: np.ndarray, wells: np.ndarray) -> np.ndarray:
        """Return the centre of each path, measured from its well."""
        offsets = self._offsets(paths, self.wells.T[:, None, wells])
        return np.trapezoid(offsets, axis=1) / self.slices

    def _stage(
        self, state: Weighed, length: int, rng: np.random.Generator
    ) -> tuple[Weighed, float]:
        """Offer every stretch a free particle's shape; return the paths and the share taken."""
        slices = self.slices
        if self.periodic:
            turned = (np.arange(slices + 1) + rng.integers(slices)) % slices
            state = Weighed(state.paths[:, turned], state.heights[turned])
            anchors = np.append(np.arange(0, slices, length), slices)
        else:
            anchors = np.arange(rng.integers(length), slices + 1, length)
        trial = self._wrapped(self._bridges(state.paths, anchors, rng))
        trial[:, anchors] = state.paths[:, anchors]
        heights = self.heights(trial)
        rises = heights - state.heights
        link_rises = (rises[:-1] + rises[1:]) / (2 * slices)
        link_rises[self._touches_wall(trial, rng)] = np.inf
        starts = np.union1d(0, anchors[anchors < slices])
        excess = np.add.reduceat(link_rises, starts)
        accepted = excess < rng.standard_exponential(excess.shape)
        is_new = accepted[np.searchsorted(starts, np.arange(slices + 1), "right") - 1]
        return state.taking(Weighed(trial, heights), is_new), float(is_new.mean())

    def _bridges(
        self, paths: np.ndarray, anchors: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """Return free walks that meet the paths at the anchors, and run free beyond the last."""
        walks = np.cumsum(self.step[:, None, None] * rng.standard_normal(paths.shape), axis=1)
        spans = np.diff(paths[:, anchors], axis=1)
        for axis in np.flatnonzero(self.coordinates.periodic).tolist():
            spans[axis] = self._wind(spans[axis], axis, np.diff(anchors), rng)
        targets = np.cumsum(np.concatenate([paths[:, anchors[:1]], spans], axis=1), axis=1)
        misses = targets - walks[:, anchors]
        places = np.interp(np.arange(self.slices + 1), anchors, np.arange(len(anchors)))
        before, after = np.floor(places).astype(int), np.ceil(places).astype(int)
        fractions = (places - before)[:, None]
        return walks + (1 - fractions) * misses[:, before] + fractions * misses[:, after]

    def _wind(
        self, spans: np.ndarray, axis: int, links: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """Draw how far free walks of these many links went round a ring, given their end angles."""
        period = self.coordinates.periods[axis]
        turns = int(_DEVIATIONS * self.step[axis] * math.sqrt(links.max(initial=0)) / period) + 1
        nearest = shortest(spans, self.coordinates, axis)
        images = np.add.outer(period * np.arange(-turns, turns + 1), nearest)
        actions = images**2 / (2 * self.step[axis] ** 2 * links[:, None])
        chosen = np.argmin(actions - rng.gumbel(size=images.shape), axis=0)
        return nearest + period * (chosen - turns)

    def _shift(self, state: Weighed, rng: np.random.Generator) -> tuple[Weighed, float]:
        """Offer each path a new centre, by a move that would keep the Gaussian as it is."""
        wells = self._wells_of(state.paths)
        old = np.linalg.solve(self._root, self._centres(state.paths, wells) - self._mean[:, None])
        noise = self._boldness * rng.standard_normal(old.shape)
        if self.coordinates.has_rings:  # A ring has no Gaussian, so take a plain step.
            new, penalty = old + noise, np.zeros(len(wells))
        else:
            new = math.sqrt(1 - self._boldness**2) * old + noise
            penalty = np.sum(old**2 - new**2, axis=0) / 2
        trial = self._wrapped(state.paths + (self._root @ (new - old))[:, None])
        penalty[self._wells_of(trial) != wells] = np.inf  # The move back would be another.
        return self._offer_whole(state, trial, penalty, rng)
