"""Fourier-accelerated hybrid Monte Carlo, for force fields, whose gradient is known."""

import math

import numpy as np
from scipy import special

from ...._kernels.hybrid import Monomials, Reference, polynomial_at, run_trajectories
from ...fields.field import ForceField
from ...particles.coordinates import Coordinates
from ..monomials import factor_table
from .wells import Weighed, WellMoves

_AIMED_ACCEPTANCE = 0.87  # at least; the number of steps is rounded up
_MAX_STEPS = 64
# A quarter turn makes a harmonic path independent of its start. Varying it breaks resonances.
_ANGLES = 0.4 * math.pi, 0.6 * math.pi
# This share of trajectories has steps this much shorter. They free a chain from a place where the
# usual steps fail every time.
_CAUTIOUS_SHARE = 1 / 16
_CAUTION = 1 / 4
_SOFTEST = 0.05  # the least stiffness of a reference mode, as a share of what its spread implies
# Seconds for one step at one point, per monomial and per entry of the matrix of normal modes.
_MONOMIAL_SECONDS = 5e-10
_ENTRY_SECONDS = 5e-11
_HOP_SECONDS = 3e-5  # for each chain


class HybridMoves(WellMoves):
    """Trajectories about a harmonic reference, which is fitted to the paths as they warm up."""

    default_paths = 10**5
    first_round = 16

    def __init__(self, field: ForceField, temperature: float, periodic: bool) -> None:
        dim = field.num_modes
        super().__init__(Coordinates.unbounded(dim), field.frequencies / 2, temperature, periodic)
        self.lattice_shape = field.lattice_shape
        self._potential = field.potential
        terms = field.potential.to_terms()
        rows, factors = factor_table(terms, dim)
        coefficients = np.zeros(len(factors))
        coefficients[[rows[term] for term in terms]] = list(terms.values())
        self._monomials = Monomials(factors, coefficients)
        # A molecule's polynomial means nothing away from the well about which it was expanded.
        self._find_wells(search=field.is_confining)
        self._num_steps = 4
        self._fit_modes(self.wells.mean(axis=0), np.diag(self.widths**2 / 2) + _spread(self.wells))

    def _energies(self, points: np.ndarray) -> np.ndarray:
        return polynomial_at(self._monomials, points)

    def reslice(self, slices: int) -> None:
        """Factorise the reference's action for paths of this many slices."""
        self.slices = slices
        points = slices if self.periodic else slices + 1
        shares = np.ones(points)  # of a link's time that each point stands for
        if not self.periodic:
            shares[[0, -1]] = 0.5
        diagonal = np.outer(shares, 2 * slices + self._stiffness / slices)
        factor = _cholesky(diagonal, -slices, self.periodic)
        weights = shares / (slices * self.temperature)
        stiffness = self._stiffness * self.temperature
        self._reference = Reference(self._centre, *self._matrices, stiffness, weights, *factor)

    def sweep_seconds(self) -> float:
        """Return a rough time for one trajectory of one chain."""
        point = _MONOMIAL_SECONDS * len(self._monomials.factors) + _ENTRY_SECONDS * self.dim**2
        hop = _HOP_SECONDS if len(self.wells) > 1 else 0
        return hop + point * self.slices * (self._num_steps + 2)

    def advance(
        self, paths: np.ndarray, num_draws: int, num_sweeps: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return a batch of the next paths, and the accepted shares of trajectories and hops."""
        angles = rng.uniform(*_ANGLES, (num_draws, num_sweeps))
        angles[rng.random(angles.shape) < _CAUTIOUS_SHARE] *= _CAUTION
        if len(self.wells) == 1:
            batch, accepted = self._run(paths, angles, rng)
            acceptance = np.array([accepted, 0.0])
        else:
            batch, acceptance = self._run_with_hops(paths, angles, rng)
        self._require_no_escape(batch[:, :, -1])
        return batch, acceptance

    def _run(
        self, paths: np.ndarray, angles: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, float]:
        return run_trajectories(
            paths, self._monomials, self._reference, angles, self._num_steps, rng
        )

    def _run_with_hops(
        self, paths: np.ndarray, angles: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Offer a hop between wells before each trajectory."""
        batch = np.empty((*paths.shape[:2], len(angles), paths.shape[-1]))
        acceptances = []
        for (draw, _), angle in np.ndenumerate(angles):
            state, hopped = self._hop(Weighed(paths, self.heights(paths)), rng)
            moved, accepted = self._run(state.paths, np.array([[angle]]), rng)
            paths = batch[:, :, draw] = moved[:, :, 0]
            acceptances.append([accepted, hopped])
        return batch, np.mean(acceptances, axis=0)

    def tune(self, batch: np.ndarray, acceptance: np.ndarray) -> None:
        """Fit the reference to the paths, and the number of steps to the acceptance."""
        # The acceptance is erfc(z), where z grows as the square of the step.
        z, aim = special.erfcinv([np.clip(acceptance[0], 0.02, 0.98), _AIMED_ACCEPTANCE])
        self._num_steps = min(math.ceil(self._num_steps * math.sqrt(z / aim)), _MAX_STEPS)
        if acceptance[0] > 0.25:  # Otherwise the paths show little more than their start.
            points = batch.reshape(self.dim, -1).T
            self._fit_modes(points.mean(axis=0), _spread(points))
            self.reslice(self.slices)

    def _fit_modes(self, mean: np.ndarray, covariance: np.ndarray) -> None:
        """Take the reference from the mean Hessian of V/T, with positions in wavelengths."""
        hessian = self._potential.gaussian_averages(mean, covariance)[2] / self.temperature
        units = np.outer(self.wavelengths, self.wavelengths)
        stiffness, modes = np.linalg.eigh(hessian * units)
        variances = np.einsum("im,ij,jm->m", modes, covariance / units, modes)
        self._stiffness = np.maximum(stiffness, _SOFTEST / variances)
        self._centre = mean
        self._matrices = (
            self.wavelengths[:, None] * modes,
            np.ascontiguousarray(modes.T) / self.wavelengths,
        )


def _spread(points: np.ndarray) -> np.ndarray:
    """Return the covariance matrix of points of shape ``(n, dim)``."""
    deviations = points - points.mean(axis=0)
    return deviations.T @ deviations / len(points)


def _cholesky(
    diagonal: np.ndarray, coupling: float, periodic: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Factorise matrices that couple each point to its neighbours, one matrix in each column.

    Args:
        diagonal: The matrices' diagonals, of shape ``(points, modes)``.
        coupling: The entry between neighbours.
        periodic: Whether the last point is a neighbour of the first.

    Returns:
        The factor's inverse diagonal, the line below the diagonal, and the last row. The last row's
        entry below the diagonal counts as part of that row.
    """
    inverse, below, last_row = np.zeros((3, *diagonal.shape))
    last_row[-2] = coupling
    if periodic:
        last_row[0] += coupling
    for i in range(len(diagonal) - 1):
        if i:
            below[i] = coupling * inverse[i - 1]
            last_row[i] -= last_row[i - 1] * below[i]
        inverse[i] = (diagonal[i] - below[i] ** 2) ** -0.5
        last_row[i] *= inverse[i]
    inverse[-1] = (diagonal[-1] - np.sum(last_row**2, axis=0)) ** -0.5
    return inverse, below, last_row
