"""Propagation in the frame that turns with the Hamiltonian.

Let the columns of F be the instantaneous eigenvectors and E the energies. While the track turns
about M at the speed v, the amplitudes ``F† ψ`` evolve under ``E - v F† M F / 2``, and ``F† M F``
does not change. At constant speed that is one matrix exponential.

States are arrays of shape ``(samples, D, columns)``; a mixed state is ``A A†`` for such columns.
"""

from functools import partial

import numpy as np

from ... import _checks
from ..._kernels import tracks as kernels
from ..._kernels.lanes import WIDTH
from ..._kernels.threads import spread
from .magnus import WHOLE, shaped  # noqa: F401
from .spectral import by_diagonalising

MAX_DIM = 2**10
ENTRIES = 2**16  # matrix entries handled at once, so that memory does not follow the batch
_terms = kernels.chebyshev_terms.py_func


def as_tolerance(tolerance: float) -> float:
    """Return a tolerance that rounding errors leave within reach."""
    if _checks.positive(tolerance, "tolerance") < 1e-12:
        raise ValueError(f"tolerance must be at least 1e-12, got {tolerance}.")
    return float(tolerance)


def product(matrices: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Return ``matrices @ columns``, without a BLAS call for each 2 x 2 matrix."""
    if matrices.shape[-1] == 2:
        return matrices[..., :1] * columns[..., :1, :] + matrices[..., 1:] * columns[..., 1:, :]
    return matrices @ columns


def qubit_tracks(
    energies: np.ndarray,
    axes: np.ndarray,
    angles: np.ndarray,
    durations: np.ndarray,
    shares: np.ndarray,
    keep_axes: bool = False,
) -> np.ndarray:
    """Follow one-qubit tracks whose ``axes[rotation, sample]`` are given in the first frame.

    Returns:
        The frames and the propagators within them, of shape ``(2, samples, 2, 2)``; or, with
        ``keep_axes``, the vector of each axis in its own frame, ``(rotations, 3, samples)``.
    """
    size = angles.shape[1]
    padded = -(-size // WIDTH) * WIDTH

    def rows(array: np.ndarray) -> np.ndarray:
        wide = np.zeros((len(array), 1 if array.shape[1] == 1 else padded))
        wide[:, : array.shape[1]] = array
        return wide

    low, high, off = axes[..., 0, 0].real, axes[..., 1, 1].real, axes[..., 1, 0]
    vectors = np.stack([off.real, off.imag, (low - high) / 2], axis=1).reshape(-1, axes.shape[1])
    out = np.empty((8 + keep_axes * len(vectors), padded))
    arrays = map(rows, (vectors, angles, durations, shares.T))
    task = partial(kernels.qubit_tracks, (energies[0] - energies[1]) / 2, *arrays, out)
    spread(task, padded // WIDTH, 2e-9 * angles.size * shares.shape[1])
    if keep_axes:
        return out[8:, :size].reshape(-1, 3, size)
    w, x, y, z = out[:8, :size].reshape(2, 4, size).swapaxes(0, 1)
    pair = np.stack([w, -z, -y, -x, y, -x, w, z], axis=-1).view(complex).reshape(2, size, 2, 2)
    if energies.sum() or (low + high).any():
        turned = (angles * (low + high)).sum(0) / 4
        phases = [-turned, turned * shares.sum(1) - durations.sum(0) * energies.mean()]
        pair *= np.exp(1j * np.array(phases))[..., None, None]
    return pair


def turn(
    energies: np.ndarray,
    axes: np.ndarray,
    norm: float,
    tolerance: float,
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
        tolerance: The error allowed where many steps are merged.
        angles: Each sample's angle.
        durations: Each sample's time.
        states: Each sample's amplitudes.
        shares: The part of the angle in each of some equal times; one row, or one per sample.
    """
    (size, dim, columns), steps = states.shape, shares.shape[1]
    if dim == 2:
        pair = qubit_tracks(energies, axes[None], angles[None], durations[None], shares)
        return product(pair[1], states)
    centre = (energies[0] + energies[-1]) / 2
    levels = np.pad(energies - centre, (0, -dim % WIDTH))
    radius = (durations * levels[dim - 1] + abs(angles) * norm / 2).mean() / steps
    series = steps * columns * _terms(radius) * (1e-8 + 1e-10 * dim * len(levels))
    spectral = min(steps, 8) * (1e-7 * dim**2 + 1e-9 * dim**3)
    if series > spectral + (steps - 1) * (2e-5 / size + dim**2 * (1e-8 + 1e-10 * columns)):
        return by_diagonalising(
            energies, axes, norm, tolerance, angles[:, None] * shares, durations, states
        )
    states = states.swapaxes(1, 2).copy()
    arrays = (np.array(array, order="C") for array in (angles, durations, shares))
    task = partial(kernels.dense_steps, levels, np.ascontiguousarray(axes), norm, *arrays, states)
    spread(task, size * columns, size * series)
    return np.exp(-1j * centre * durations)[:, None, None] * states.swapaxes(1, 2)
