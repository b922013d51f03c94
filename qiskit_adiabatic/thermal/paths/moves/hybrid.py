"""Fourier-accelerated hybrid Monte Carlo, for force fields, whose gradient is known."""

import math

import numpy as np
import scipy.fft
from scipy import special

from ...._kernels.hybrid import Monomials, Reference, polynomial_at, run_trajectories
from ...fields.field import ForceField
from ...particles.coordinates import Coordinates
from ..monomials import factor_table
from .wells import Weighed, WellMoves

_AIMED_ACCEPTANCE = 0.87  # at least; the number of steps is rounded up
_MAX_STEPS = 64
# Steps times modes. With few modes the mean acceptance is high even for steps that are too long
# for the stiff tails of the well, which would then be visited too seldom and for too long.
_FEWEST_KICKS = 6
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
    beta_step = 1e-3
    is_smooth = True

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
        self._scalings: dict[float, tuple[np.ndarray, float]] = {}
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

    def stretched_actions(
        self, batch: np.ndarray, centres: np.ndarray, stretches: np.ndarray
    ) -> np.ndarray:
        """Carry periodic paths to other values of β, as the harmonic reference's would go.

        Each Fourier mode of each normal mode is scaled so that its harmonic action stays the same.
        For a free particle this is the centroid virial's scaling. In a well it leaves only the
        anharmonic part to be sampled, which makes the noise many times smaller.

        Returns:
            The same as :meth:`PathMoves.stretched_actions`.
        """
        if len(self.wells) > 1:
            return super().stretched_actions(batch, centres, stretches)
        dim, slices = self.dim, self.slices
        matrix, inverse = self._matrices
        positions = batch[:, :-1].reshape(dim, -1)
        modes = (inverse @ (positions - self._centre[:, None])).reshape(dim, slices, -1)
        waves = scipy.fft.rfft(modes, axis=1)
        sums = np.empty((2, len(stretches), modes.shape[-1]))
        for index, stretch in enumerate(stretches):
            scales, constant = self._scaling(stretch)
            scaled, points = modes, positions
            if stretch != 1:
                scaled = scipy.fft.irfft(waves * scales, slices, axis=1, overwrite_x=True)
                points = matrix @ scaled.reshape(dim, -1)
                points += self._centre[:, None]
            heights = self.heights(points).reshape(slices, -1)
            harmonic = self._stiffness @ np.einsum("mip,mip->mp", scaled, scaled) / 2
            sums[:, index] = heights.sum(axis=0) - harmonic, self.signs @ heights
            sums[:, index] *= stretch / slices
            sums[0, index] += constant
        return sums.reshape(2, len(stretches), *batch.shape[2:])

    def _scaling(self, stretch: float) -> tuple[np.ndarray, float]:
        """Return the factors by mode and frequency, and the action that all paths share."""
        if stretch not in self._scalings:
            slices = self.slices
            kinetic = 4 * slices * np.sin(np.pi * np.arange(slices) / slices) ** 2
            potential = self._stiffness[:, None] / slices
            scales = np.sqrt((kinetic + potential) / (kinetic / stretch + stretch * potential))
            constant = self._harmonic_bias(stretch) - np.log(scales / math.sqrt(stretch)).sum()
            self._scalings[stretch] = scales[:, : slices // 2 + 1, None], constant
        return self._scalings[stretch]

    def _harmonic_bias(self, stretch: float) -> float:
        """Return the bias that Richardson's rule leaves in the reference's ln Z, in closed form."""
        slices = self.slices
        phases = stretch * np.sqrt(self._stiffness)  # βħω of each mode
        lattice_phases = 2 * slices * np.arcsinh(phases / (2 * slices))
        bias = (phases - lattice_phases) / 2 + np.log(np.expm1(-phases) / np.expm1(-lattice_phases))
        # D is quadratic in each mode, so its variance follows from the mode's correlator.
        kinetic = 4 * np.sin(np.pi * np.arange(slices) / slices) ** 2
        squares = (phases[:, None] / slices) ** 2
        correlators = scipy.fft.ifft(squares / (kinetic + squares)).real
        pairs = scipy.fft.ifft(abs(scipy.fft.fft(self.signs)) ** 2).real
        variance = np.sum(correlators**2 @ pairs) / 2
        return float(bias.sum() - variance / (2 * self.coarse_excess))

    def tune(self, batch: np.ndarray, acceptance: np.ndarray) -> None:
        """Fit the reference to the paths, and the number of steps to the acceptance."""
        # The acceptance is erfc(z), where z grows as the square of the step.
        z, aim = special.erfcinv([np.clip(acceptance[0], 0.02, 0.98), _AIMED_ACCEPTANCE])
        power = 1 / 2 if z > aim else 1 / 3  # Long steps do worse than that, so lengthen with care.
        steps = math.ceil(self._num_steps * (z / aim) ** power)
        self._num_steps = int(np.clip(steps, math.ceil(_FEWEST_KICKS / self.dim), _MAX_STEPS))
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
