"""The exact thermal state of a small operator, as a matrix."""

from contextlib import nullcontext

import numpy as np
from qiskit.quantum_info import DensityMatrix

from ... import _checks
from ..._kernels.threads import one_blas_thread
from ...algebra import OperatorLike, as_hermitian
from ...algebra.diagonalization import diagonalize, mirror_halves
from ...algebra.operators import real_if_exact
from ...linalg import tie
from ..weights import log_boltzmann

# Products of smaller weights are subnormal numbers, which slow the matrix product many times.
_LOWEST_LOG_WEIGHT = -600
_MIN_THREADED_DIM = 1024  # smaller matrices gain nothing from BLAS's threads


def gibbs_state(operator: OperatorLike, temperature: float) -> DensityMatrix:
    """Return ρ = exp(−H/T)/Z, by diagonalising an operator of up to 4,096 levels.

    Args:
        operator: H.
        temperature: T, in units of energy. Zero gives the even mixture of the ground states.

    Returns:
        The density matrix.

    Raises:
        ValueError: If the operator is not Hermitian or too large, or the temperature is negative.

    >>> gibbs_state("Z", 0.001).probabilities()
    array([0., 1.])
    """
    temperature = _checks.positive(temperature, "temperature", or_zero=True)
    matrix = real_if_exact(as_hermitian(operator).matrix)
    with one_blas_thread() if len(matrix) < _MIN_THREADED_DIM else nullcontext():
        blocks = [diagonalize(block) for block in mirror_halves(matrix) or [matrix]]
        levels = np.array([energies for energies, _ in blocks])
        distance = tie(levels.min(), levels.max())
        log_p = log_boltzmann(levels.ravel(), temperature, distance).reshape(levels.shape)
        amplitudes = np.where(log_p > _LOWEST_LOG_WEIGHT, np.exp(log_p / 2), 0)
        roots = [vectors * row for (_, vectors), row in zip(blocks, amplitudes, strict=True)]
        parts = [root @ root.conj().T for root in roots]
    return DensityMatrix(parts[0] if len(parts) == 1 else _from_mirror_halves(*parts))


def _from_mirror_halves(even: np.ndarray, odd: np.ndarray) -> np.ndarray:
    """Undo ``mirror_halves``."""
    half = len(even)
    matrix = np.empty((2 * half, 2 * half), complex)
    matrix[:half, :half] = (even + odd) / 2
    matrix[:half, half:] = (even - odd)[:, ::-1] / 2
    matrix[half:] = matrix[:half][::-1, ::-1]
    return matrix
