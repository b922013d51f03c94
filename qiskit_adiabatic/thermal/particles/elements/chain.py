"""The Hamiltonian on a mesh: its levels, its states, and what each element adds to their errors."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...._kernels import elements as kernels
from . import reference
from .mesh import Mesh, Mesher

# These are shares of a level's distance from the ceiling, above which no level is sought.
_BISECTION = 2e-8
_SHIFT = 1e-7  # keeps an iteration clear of the level itself, where the factors break down
_CLUSTER = 5e-5  # Closer levels are found together: five iterations do not part them fully.

_VALUES_AT_ONCE = 2**17
_SAFETY = 4  # on the estimate of the error from the polynomials' degree, which is a lower bound

_SHAPES = np.concatenate([reference.LINES, reference.BUBBLES])
_SHAPE_VALUES = _SHAPES @ reference.TO_VALUES.T
_LINE_OVERLAPS = _SHAPES[:2] @ _SHAPES.T
_CORNERS = [0, 0, 1], [0, 1, 1]  # left-left, left-right, right-right
# Any fixed numbers that share no symmetry with the states will do as a start for the iteration.
_STARTS = np.random.default_rng(0).normal(size=4093)


class States(NamedTuple):
    """Some states of a chain.

    Attributes:
        levels: Their heights.
        coefficients: Their Legendre coefficients, of shape ``(elements, degree + 1, states)``.
        surpluses: For each element and state, how far a higher degree would lower the level.
        misfits: For each state, the error of the quadrature.
        shifts: For each state, how far the cut-offs at the two ends raise the level.
    """

    levels: np.ndarray
    coefficients: np.ndarray
    surpluses: np.ndarray
    misfits: np.ndarray
    shifts: np.ndarray


class Chain:
    """H on a mesh, with the interior of each element diagonalised.

    Attributes:
        mesh: The mesh.
        group_size: How many states are worked on at once.
        rough_levels: All levels below the ceiling, known well enough to tell them apart.
    """

    def __init__(self, mesher: Mesher, mesh: Mesh) -> None:
        self._waves, self.mesh = mesher.waves, mesh
        self._end_energies = np.array([end.energy for end in mesher.ends])
        self._is_cut = np.array([end.is_cut for end in mesher.ends])
        self.group_size = max(_VALUES_AT_ONCE // mesh.heights.size, 1)
        ceiling, kinetic_scale = self._waves.ceiling, self._waves.kinetic_scale
        self._halves = halves = np.diff(mesh.edges)[:, None] / 2
        weighted = (mesh.heights - ceiling) * reference.WEIGHTS
        potential = (_SHAPE_VALUES * weighted[:, None]) @ _SHAPE_VALUES.T
        kinetic = (kinetic_scale / halves**2)[..., None] * np.diag(reference.STIFFNESS)
        interior, self._modes = np.linalg.eigh(potential[:, 2:, 2:] + kinetic)

        overlaps = np.broadcast_to(_LINE_OVERLAPS, potential[:, :2].shape)
        from_ends = np.concatenate([potential[:, :2], overlaps], axis=1)
        links = np.sqrt(halves)[..., None] * from_ends[:, :, 2:] @ self._modes
        corners = np.empty((len(halves), 2, 3))
        corners[:, 0] = halves * potential[:, *_CORNERS]
        corners[:, 1] = halves * _LINE_OVERLAPS[_CORNERS]
        springs = kinetic_scale / (2 * halves[:, 0])
        self._arrays = (interior, links, corners, springs, self._end_energies), self._waves.is_ring
        self._energies = self._bisect()  # They are measured from the ceiling.
        self.rough_levels = self._energies + ceiling
        is_apart = np.diff(self._energies) > -_CLUSTER * self._energies[1:]
        self._cluster_ends = np.append(np.flatnonzero(is_apart) + 1, len(self._energies))

    def _bisect(self) -> np.ndarray:
        depth = 1.1 * self._waves.ceiling
        while kernels.count_below(*self._arrays, -depth):  # Beside a wall, V dips below the floor.
            depth *= 4
        count = kernels.count_below(*self._arrays, 0.0)
        lows = np.full(count, -depth)
        highs = np.zeros(count)
        for start in range(0, count, self.group_size):
            stop = min(start + self.group_size, count)
            kernels.bisect(*self._arrays, lows, highs, start, stop, _BISECTION)
        return (lows + highs) / 2

    def whole_clusters(self, count: int) -> int:
        """Return the least number of levels, from ``count`` on, that cuts no cluster."""
        return int(self._cluster_ends[np.searchsorted(self._cluster_ends, count)])

    def states(self, count: int) -> Iterator[States]:
        """Yield the lowest states, in groups of whole clusters."""
        ends, start = self._cluster_ends, 0
        while start < count:
            stop = self.whole_clusters(min(start + self.group_size, count))
            cluster_ends = ends[(start < ends) & (ends <= stop)] - start
            yield self._states(self._energies[start:stop], cluster_ends)
            start = stop

    def _states(self, energies: np.ndarray, cluster_ends: np.ndarray) -> States:
        """Return the states at some energies, which come in whole clusters."""
        count = len(energies)
        num_elements = len(self._halves)
        sizes = np.diff(cluster_ends, prepend=0)
        cluster_starts = cluster_ends - sizes
        rows = np.resize(_STARTS, (count, num_elements * reference.DEGREE + 1))
        shifts = energies - _SHIFT * abs(energies)
        kernels.iterate(*self._arrays, shifts, np.repeat(cluster_starts, sizes), rows)

        vertices, interior = np.split(rows.T, [num_elements + 1])
        ends = np.sqrt(self._halves)[..., None] * np.stack([vertices[:-1], vertices[1:]], axis=1)
        bubbles = self._modes @ interior.reshape(num_elements, -1, count)
        coefficients = _SHAPES.T @ np.concatenate([ends, bubbles], axis=1)
        for start, stop in zip(cluster_starts[sizes > 1], cluster_ends[sizes > 1], strict=True):
            cluster = coefficients[..., start:stop]
            left, right = self._energy_factors(cluster)
            cluster[...] = cluster @ np.linalg.eigh(left.T @ right)[1]
        left, right = self._energy_factors(coefficients)
        levels = np.einsum("in,in->n", left, right)
        return States(levels, coefficients, *self._errors(levels, coefficients))

    def _at_ends(self, coefficients: np.ndarray) -> np.ndarray:
        """Return the values of some functions at the first and the last edge."""
        outer = coefficients[[0, -1]] / np.sqrt(self._halves[[0, -1], None])
        return (reference.AT_ENDS[:, None] @ outer)[:, 0]

    def _slopes(self, coefficients: np.ndarray) -> np.ndarray:
        return reference.TO_SLOPE @ coefficients / self._halves[..., None]

    def _energy_factors(self, coefficients: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return A and B such that AᵀB is H between some states. This form does not cancel."""
        count = coefficients.shape[-1]
        slopes = self._slopes(coefficients).reshape(-1, count)
        values = (reference.TO_VALUES @ coefficients).reshape(-1, count)
        factors = np.concatenate([slopes, values, self._at_ends(coefficients)])
        end_energies = self._end_energies
        weights = [
            np.full(len(slopes), self._waves.kinetic_scale),
            (self.mesh.heights * reference.WEIGHTS).ravel(),
            np.where(end_energies < np.inf, end_energies, 0),
        ]
        return factors, np.concatenate(weights)[:, None] * factors

    def _errors(
        self, levels: np.ndarray, coefficients: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the three kinds of error that :class:`States` lists."""
        mesh, kinetic_scale = self.mesh, self._waves.kinetic_scale
        values = reference.TO_VALUES @ coefficients
        misfits = (mesh.misfits * reference.WEIGHTS).ravel() @ (values**2).reshape(-1, len(levels))

        # Second-order perturbation theory in the spare bubbles, to which only V − E couples.
        forces = (mesh.heights[..., None] - levels) * values
        couplings = (reference.SPARE_BUBBLES * reference.WEIGHTS) @ forces
        barriers = np.maximum(mesh.heights.min(axis=1, keepdims=True) - levels.max(), 0)
        costs = kinetic_scale / self._halves**2 + barriers * reference.SPARE_NORMS
        surpluses = _SAFETY * ((1 / costs)[:, None] @ couplings**2)[:, 0]

        # A hard wall in a tail that decays at the rate κ raises a level by (ħ²/2m) ψ'²/2κ.
        barriers = np.maximum(mesh.heights[[0, -1], [0, -1], None] - levels, 0)
        rates = np.maximum(np.sqrt(barriers / kinetic_scale), 1 / np.ptp(mesh.edges))
        pressures = kinetic_scale * self._at_ends(self._slopes(coefficients)) ** 2
        return surpluses, misfits, self._is_cut @ (pressures / rates)
