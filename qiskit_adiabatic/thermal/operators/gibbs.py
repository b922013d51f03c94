"""Boltzmann weights, and the exact thermal states of small operators."""

import numpy as np
from qiskit.quantum_info import DensityMatrix
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from ... import _checks
from ...algebra import Hermitian, OperatorLike, as_hermitian
from ...algebra.operators import real_if_exact


def log_boltzmann(levels: np.ndarray, temperature: float, resolution: float = 0.0) -> np.ndarray:
    """Return normalised log-weights. Levels within ``resolution`` of the lowest count as it."""
    gaps = levels - levels.min()
    with np.errstate(divide="ignore", over="ignore", invalid="ignore"):
        exponents = np.where(gaps <= resolution, 0.0, -gaps / temperature)
    return exponents - np.logaddexp.reduce(exponents)


def needed_rank(log_p: np.ndarray, tolerance: float) -> int:
    """Return how many of the descending weights leave less than ``tolerance``, in whole ties."""
    count = np.count_nonzero(np.cumsum(np.exp(log_p[::-1])) > tolerance)
    return int(np.count_nonzero(log_p >= log_p[count - 1] - 1e-3))


def _halves(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """Return the even and odd sectors of a matrix that flipping every qubit leaves unchanged."""
    half, odd = divmod(len(matrix), 2)
    if odd or half < 24 or not np.array_equal(matrix[:half], matrix[::-1, ::-1][:half]):
        return None
    direct, crossed = matrix[:half, :half], matrix[:half, ::-1][:, :half]
    return direct + crossed, direct - crossed


def _eigh(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Diagonalise, one symmetry sector at a time. The levels come in no order."""
    links = matrix != 0
    if len(matrix) >= 48 and not _is_ladder(links):
        count, labels = connected_components(sparse.csr_array(links), directed=False)
        if count > 1:
            levels, vectors = matrix.diagonal().real.copy(), np.eye(len(links), dtype=matrix.dtype)
            for label in np.flatnonzero(np.bincount(labels) > 1):
                block = np.ix_(*[members := np.flatnonzero(labels == label)] * 2)
                levels[members], vectors[block] = _eigh(matrix[block])
            return levels, vectors
    if halves := _halves(matrix):
        (plus, even), (minus, odd) = map(_eigh, halves)
        return np.append(plus, minus), np.block([[even, odd], [even[::-1], -odd[::-1]]]) * 0.5**0.5
    return np.linalg.eigh(matrix)


def _is_ladder(links: np.ndarray) -> bool:
    """Tell whether every level couples to an earlier one, which shows that there is one block."""
    first = links.argmax(axis=1)
    return bool((links.any(axis=1) & (first < np.arange(len(links))))[1:].all())


def diagonalize(operator: Hermitian) -> tuple[np.ndarray, np.ndarray]:
    """Return all levels in ascending order, and the eigenvectors as columns."""
    levels, vectors = _eigh(real_if_exact(operator.matrix))
    order = np.argsort(levels, kind="stable")
    return levels[order], vectors.take(order, axis=1)


def gibbs_state(operator: OperatorLike, temperature: float) -> DensityMatrix:
    """Return exp(−H/T)/Z, by diagonalising an operator of up to 4,096 levels.

    At T = 0 this is the even mixture of the ground states.

    >>> gibbs_state("Z", 0.001).probabilities()
    array([0., 1.])
    """
    temperature = _checks.positive(temperature, "temperature", or_zero=True)
    matrix = real_if_exact(as_hermitian(operator).matrix)
    sectors = [_eigh(each) for each in _halves(matrix) or [matrix]]
    levels = np.concatenate([each[0] for each in sectors])
    log_p = log_boltzmann(levels, temperature, resolution(levels)).reshape(len(sectors), -1)
    scales = np.exp(log_p / 2) * (log_p > -600)  # products of smaller weights are slow subnormals
    roots = [vectors * scale for (_, vectors), scale in zip(sectors, scales, strict=True)]
    parts = [root @ root.conj().T for root in roots]
    if len(parts) == 1:
        return DensityMatrix(parts[0])
    rho, half = np.empty(matrix.shape, complex), len(matrix) // 2
    rho[:half, :half], rho[:half, : half - 1 : -1] = (
        (parts[0] + parts[1]) / 2,
        (parts[0] - parts[1]) / 2,
    )
    rho[half:] = rho[half - 1 :: -1, ::-1]
    return DensityMatrix(rho)


def resolution(levels: np.ndarray) -> float:
    """Return the spacing below which rounding may have split a multiplet of an operator."""
    return 1e-13 * float(abs(levels).max())
