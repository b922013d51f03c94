"""Propagation in the frame that turns with the Hamiltonian.

Let the columns of F be the instantaneous eigenvectors and E the energies. While the track turns
about M at the speed v, the amplitudes ``F† ψ`` evolve under ``E - v F† M F / 2``, and ``F† M F``
does not change. At constant speed that is one matrix exponential.

States are arrays of shape ``(samples, D, columns)``; a mixed state is ``A A†`` for such columns.
"""

import numpy as np

from ... import _checks
from ..._kernels.tracks import dense_steps, qubit_steps, series_seconds
from ..systems.axes import product
from .spectral import by_diagonalising, diagonalising_seconds

MAX_DIM = 2**10
ENTRIES = 2**16  # matrix entries handled at once, so that memory does not follow the batch
_MIN_TOLERANCE = 1e-12


def as_tolerance(tolerance: float) -> float:
    """Return a tolerance that rounding errors leave within reach."""
    if _checks.positive(tolerance, "tolerance") < _MIN_TOLERANCE:
        raise ValueError(f"tolerance must be at least {_MIN_TOLERANCE}, got {tolerance}.")
    return float(tolerance)


def qubit_tracks(
    energies: np.ndarray,
    axes: np.ndarray,
    angles: np.ndarray,
    durations: np.ndarray,
    shares: np.ndarray,
) -> np.ndarray:
    """Follow whole one-qubit tracks in closed form.

    Args:
        energies: The two levels.
        axes: ``(rotations, samples or 1, 2, 2)``, in the eigenbasis of the first Hamiltonian.
        angles: ``(rotations, samples)``.
        durations: The same shape.
        shares: The part of each angle in each of some equal times; one row, or one per sample.

    Returns:
        The last frames and the propagators within them, as ``(2, samples, 2, 2)``.
    """
    first, second, between = axes[..., 0, 0].real, axes[..., 1, 1].real, axes[..., 1, 0]
    vectors = np.stack([between.real, between.imag, (first - second) / 2], axis=1)
    pair = qubit_steps((energies[0] - energies[1]) / 2, vectors, angles, durations, shares.T)
    traces = first + second
    if energies.sum() or traces.any():
        turned = (angles * traces).sum(axis=0) / 4
        within = turned * shares.sum(axis=1) - durations.sum(axis=0) * energies.mean()
        pair *= np.exp(1j * np.array([-turned, within]))[..., None, None]
    return pair


def turn(
    energies: np.ndarray,
    axes: np.ndarray,
    norm: float,
    angles: np.ndarray,
    durations: np.ndarray,
    states: np.ndarray,
    shares: np.ndarray,
) -> np.ndarray:
    """Return the amplitudes after one rotation, by whichever exact method costs least.

    Args:
        energies: The ascending levels.
        axes: Each sample's axis in its frame.
        norm: A bound on the size of the axes' eigenvalues.
        angles: Each sample's angle.
        durations: Each sample's time.
        states: Each sample's amplitudes.
        shares: The part of the angle in each of some equal times; one row, or one per sample.
    """
    num_samples, dim, num_columns = states.shape
    if dim == 2:
        _, inner = qubit_tracks(energies, axes[None], angles[None], durations[None], shares)
        return product(inner, states)

    num_steps = shares.shape[1]
    centre = (energies[0] + energies[-1]) / 2
    radius = (durations * (energies[-1] - centre) + abs(angles) * norm / 2).mean() / num_steps
    series = num_steps * num_columns * series_seconds(dim, radius)
    if series > diagonalising_seconds(num_samples, dim, num_columns, num_steps):
        return by_diagonalising(energies, axes, norm, angles[:, None] * shares, durations, states)
    states = dense_steps(energies - centre, axes, norm, angles, durations, shares, states)
    return np.exp(-1j * centre * durations)[:, None, None] * states
