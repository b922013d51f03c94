"""Steps in the turning frame as whole matrices, for when a series for each column costs more."""

import numpy as np
from numpy.polynomial import chebyshev

from ..._kernels.tracks import chebyshev_terms
from ..systems.states import dagger

# Measured on one core.
_EIGH_SECONDS_PER_ENTRY, _EIGH_SECONDS_PER_CUBE = 1e-7, 1e-9
_STEP_SECONDS = 2e-5  # the NumPy calls of one step, which the samples share
_MIXING_SECONDS, _PRODUCT_SECONDS = 1e-8, 1e-10  # for each entry of a step, and also each column
_TYPICAL_NODES = 8


def diagonalising_seconds(num_samples: int, dim: int, num_columns: int, num_steps: int) -> float:
    """Estimate the time that :func:`by_diagonalising` takes for each sample."""
    eigh = _EIGH_SECONDS_PER_ENTRY * dim**2 + _EIGH_SECONDS_PER_CUBE * dim**3
    entry = _MIXING_SECONDS + _PRODUCT_SECONDS * num_columns
    step = _STEP_SECONDS / num_samples + entry * dim**2
    return min(num_steps, _TYPICAL_NODES) * eigh + (num_steps - 1) * step


def by_diagonalising(
    energies: np.ndarray,
    axes: np.ndarray,
    norm: float,
    angles: np.ndarray,
    durations: np.ndarray,
    states: np.ndarray,
) -> np.ndarray:
    """Apply steps ``exp(-i (τ E - φ M / 2))``, at a cost that does not depend on their length.

    Args:
        energies: E.
        axes: Each sample's M.
        norm: A bound on the size of their eigenvalues.
        angles: The φ, as ``(samples, steps)``.
        durations: Each sample's time for all the steps.
        states: ``(samples, D, columns)``.

    Returns:
        The new states.
    """
    num_samples, num_steps = angles.shape
    diagonal = (durations / num_steps)[:, None, None] * np.diag(energies)

    def step(angle: np.ndarray) -> np.ndarray:
        values, vectors = np.linalg.eigh(diagonal - angle[:, None, None] / 2 * axes)
        return (vectors * np.exp(-1j * values)[:, None]) @ dagger(vectors)

    if num_steps == 1:
        return step(angles[:, 0]) @ states

    # Steps differ only in one small angle, so a few of them interpolate the rest to rounding.
    largest = abs(angles).max(axis=1) + np.finfo(float).tiny
    nodes = chebyshev.chebpts1(chebyshev_terms.py_func(largest.max() * norm / 2))
    at_steps = chebyshev.chebvander(angles / largest[:, None], len(nodes) - 1)
    weights = at_steps @ np.linalg.inv(chebyshev.chebvander(nodes, len(nodes) - 1))
    table = np.stack([step(node * largest).reshape(num_samples, -1) for node in nodes], axis=1)
    for j in range(num_steps):
        matrices = (weights[:, j, None] @ table.view(float)).view(complex)
        states = matrices.reshape(axes.shape) @ states
    return states
