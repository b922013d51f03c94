"""The Hamiltonian on a mesh: its levels, its states, and what each element adds to their errors."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...._kernels import elements as kernels
from . import reference
from .mesh import Mesh, Mesher

# These are shares of a level's distance from the zero of energy.
_BISECTION = 2e-8
_SHIFT = 1e-7  # keeps an iteration clear of the level itself, where the factors break down
_CLUSTER = 5e-5  # Closer levels are found together: five iterations do not part them fully.

_VALUES_AT_ONCE = 2**21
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

    Args:
        mesher: What made the mesh, and knows its ends.
        mesh: The mesh.
        kinetic_scale: ħ²/2m.
        zero: A height at which there is no level. Levels are told apart relative to their distance
            from it, so it should be the rim if levels crowd towards one.
    """

    def __init__(self, mesher: Mesher, mesh: Mesh, kinetic_scale: float, zero: float) -> None:
        self._mesher, self._mesh, self._zero = mesher, mesh, zero
        self._kinetic_scale = kinetic_scale
        self._halves = halves = np.diff(mesh.edges)[:, None] / 2
        weighted = (mesh.heights - zero) * reference.WEIGHTS
        potential = (_SHAPE_VALUES * weighted[:, None]) @ _SHAPE_VALUES.T
        kinetic = (kinetic_scale / halves**2)[..., None] * np.diag(reference.STIFFNESS)
        interior, self._modes = np.linalg.eigh(potential[:, 2:, 2:] + kinetic)

        overlaps = np.broadcast_to(_LINE_OVERLAPS, potential[:, :2].shape)
        from_ends = np.concatenate([potential[:, :2], overlaps], axis=1)
        links = np.sqrt(halves)[..., None] * from_ends[:, :, 2:] @ self._modes
        corners = np.empty((len(halves), 2, 3))
        corners[:, 0] = halves * potential[:, *_CORNERS]
        corners[:, 0] += kinetic_scale / (2 * halves) * np.array([1, -1, 1])
        corners[:, 1] = halves * _LINE_OVERLAPS[_CORNERS]
        self._arrays = (interior, links, corners, mesher.end_energies), mesher.is_ring

    def count_below(self, height: float) -> int:
        """Return the exact number of levels below a height."""
        return kernels.count_below(*self._arrays, height - self._zero)

    def brackets(self, lowest: float, highest: float, count: int) -> np.ndarray:
        """Return the first levels, which lie between two heights, to about seven digits."""
        lows, highs = np.full(count, lowest - self._zero), np.full(count, highest - self._zero)
        step = max(_VALUES_AT_ONCE // self._mesh.heights.size, 1)
        for start in range(0, count, step):
            kernels.bisect(*self._arrays, lows, highs, start, min(start + step, count), _BISECTION)
        return lows + self._zero

    def whole_clusters(self, rough_levels: np.ndarray, count: int) -> int:
        """Return the least number of levels, from ``count`` on, that cuts no cluster."""
        ends = self._cluster_ends(rough_levels)
        return int(ends[np.searchsorted(ends, count)])

    def _cluster_ends(self, rough_levels: np.ndarray) -> np.ndarray:
        is_apart = np.diff(rough_levels) > _CLUSTER * abs(rough_levels[1:] - self._zero)
        return np.append(np.flatnonzero(is_apart) + 1, len(rough_levels))

    def states(self, rough_levels: np.ndarray) -> Iterator[States]:
        """Yield the states at some :meth:`brackets`, in groups that are small enough to hold."""
        ends = self._cluster_ends(rough_levels)
        step, start = max(_VALUES_AT_ONCE // self._mesh.heights.size, 1), 0
        while start < len(rough_levels):
            stop = ends[min(np.searchsorted(ends, start + step), len(ends) - 1)]
            cluster_ends = ends[(start < ends) & (ends <= stop)] - start
            yield self._states(rough_levels[start:stop] - self._zero, cluster_ends)
            start = stop

    def _states(self, energies: np.ndarray, cluster_ends: np.ndarray) -> States:
        """Return the states at some energies, which come in whole clusters."""
        count, num_elements = len(energies), len(self._halves)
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
        end_energies = self._mesher.end_energies
        weights = [
            np.full(len(slopes), self._kinetic_scale),
            (self._mesh.heights * reference.WEIGHTS).ravel(),
            np.where(end_energies < np.inf, end_energies, 0),
        ]
        return factors, np.concatenate(weights)[:, None] * factors

    def _errors(
        self, levels: np.ndarray, coefficients: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the three kinds of error that :class:`States` lists."""
        mesh, kinetic_scale = self._mesh, self._kinetic_scale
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
        return surpluses, misfits, self._mesher.is_cut @ (pressures / rates)
