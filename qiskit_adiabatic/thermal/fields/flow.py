"""The linear flow of a force field: the harmonic modes whose ground state has the least energy."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse.csgraph import connected_components

from ...algebra.operators import read_only
from .field import ForceField
from .polynomial import Polynomial

_MAX_ITERATIONS = 200
_SMALLEST_STEP = 1e-6
# The flow only picks a basis, in which H is then written exactly, so a rough fit loses nothing.
_CONVERGED = 1e-9
# Relative differences below this are rounding: frequencies are equal, and components are zero.
_ROUNDING = 1e-12


class HoleError(ValueError):
    """The polynomial falls away so near its well that the levels asked for are not defined."""


@dataclass(frozen=True, eq=False)
class LinearFlow:
    """The change of coordinates q = ``center`` + ``matrix`` y, to modes y of new frequencies.

    The kinetic energy keeps its form: Σ ω p_q²/2 = Σ Ω p_y²/2.

    Attributes:
        center: The mean of q in the Gaussian ground state.
        matrix: Column k is the displacement of q along the new mode k.
        frequencies: Ω of each new mode.
    """

    center: np.ndarray
    matrix: np.ndarray
    frequencies: np.ndarray

    def __post_init__(self) -> None:
        for array in self.center, self.matrix, self.frequencies:
            read_only(array)

    @property
    def covariance(self) -> np.ndarray:
        """The covariance of q in the ground state of the new modes."""
        return self.matrix @ self.matrix.T / 2

    def anharmonic_part(self, field: ForceField) -> Polynomial:
        """Return H − Σ Ω (p² + y²)/2, which is a polynomial in y."""
        potential = field.potential.substitute(self.matrix, self.center)
        return potential - Polynomial.squares(self.frequencies / 2)

    def gaussian_energy(self, field: ForceField) -> float:
        """Return ⟨H⟩ in the ground state of the new modes."""
        potential, _, _ = field.potential.gaussian_averages(self.center, self.covariance)
        return potential + self.frequencies.sum() / 4


def fit_flow(field: ForceField) -> LinearFlow:
    """Return the self-consistent harmonic modes of the well around the origin.

    In their ground state ⟨∇V⟩ = 0, and ⟨∇²V⟩ is their own curvature. Only modes that bilinear terms
    join are rotated; the others are shifted and scaled, which keeps their polynomial short.

    Args:
        field: The force field.

    Returns:
        The flow. For a quadratic field it leads to the exact normal modes.

    Raises:
        HoleError: If the Gaussian slides out of the well.
    """
    _, groups = connected_components(field.hessian != 0)
    is_free = groups[:, None] == groups
    if field.potential.degree <= 2:
        _, slope, curvature = field.potential.derivatives(np.zeros(field.num_modes))
        return _normal_modes(field, groups, -np.linalg.solve(curvature, slope), curvature)
    curvature = np.diag(field.frequencies) if field.is_confining else field.hessian
    flow = _normal_modes(field, groups, np.zeros(field.num_modes), curvature)
    energy = flow.gaussian_energy(field)
    for _ in range(_MAX_ITERATIONS):
        _, slope, wanted = field.potential.gaussian_averages(flow.center, flow.covariance)
        change = wanted * is_free - curvature
        shift = -np.linalg.solve(curvature, slope)
        step = 1.0
        while step > _SMALLEST_STEP:
            trial_curvature = curvature + step * change
            if np.linalg.eigvalsh(trial_curvature)[0] > 0:
                trial = _normal_modes(field, groups, flow.center + step * shift, trial_curvature)
                gain = energy - trial.gaussian_energy(field)
                if gain >= 0:
                    break
            step /= 2
        else:
            break
        flow = trial
        curvature = trial_curvature
        energy = energy - gain
        if gain < _CONVERGED * flow.frequencies.min() or not np.isfinite(energy):
            break
    _, _, wanted = field.potential.gaussian_averages(flow.center, flow.covariance)
    if not np.isfinite(wanted).all() or np.linalg.eigvalsh(wanted * is_free)[0] <= 0:
        raise HoleError(
            "The well of this force field cannot hold even its ground state, which falls into a "
            "hole of the polynomial. Check the terms' signs and factorials, or add confining ones."
        )
    return flow


def _normal_modes(
    field: ForceField, groups: np.ndarray, center: np.ndarray, curvature: np.ndarray
) -> LinearFlow:
    """Return the modes of V = (q − center)·curvature·(q − center)/2, ascending within a group."""
    roots = np.sqrt(field.frequencies)
    weighted = roots[:, None] * curvature * roots
    squares = weighted.diagonal().copy()
    rotation = np.eye(field.num_modes)
    for group in np.flatnonzero(np.bincount(groups) > 1):
        members = np.flatnonzero(groups == group)
        block = np.ix_(members, members)
        squares[members], rotation[block] = _aligned_eigh(weighted[block])
    frequencies = np.sqrt(squares)
    return LinearFlow(center, roots[:, None] * rotation / np.sqrt(frequencies), frequencies)


def _aligned_eigh(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Diagonalise, choosing degenerate vectors that are even or odd about the first site."""
    values, vectors = np.linalg.eigh(matrix)
    starts = np.flatnonzero(np.diff(values) > _ROUNDING * values[-1]) + 1
    for multiplet in np.split(np.arange(len(values)), starts):
        # An arbitrary mixture would hide a lattice's mirror symmetry, and lengthen the polynomial.
        turn, _ = np.linalg.qr(vectors[:, multiplet].T)
        vectors[:, multiplet] = vectors[:, multiplet] @ turn
    vectors[abs(vectors) < _ROUNDING] = 0
    return values, vectors
