"""Exact thermal states of small operators, and the distance between two states."""

from typing import Any

import numpy as np
from qiskit.exceptions import QiskitError
from qiskit.quantum_info import DensityMatrix
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from .. import _checks
from ..algebra import Hermitian, OperatorLike, as_hermitian
from ._matrices import overlap_matrix
from .state import ThermalState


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


def _eigh(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Diagonalise, one symmetry sector at a time. The levels come in no order."""
    dim, half = len(matrix), len(matrix) // 2
    if dim < 48:
        return np.linalg.eigh(matrix)
    if not matrix[0].all():
        count, labels = connected_components(sparse.csr_array(matrix != 0), directed=False)
        if count > 1:
            levels, vectors = matrix.diagonal().real.copy(), np.eye(dim, dtype=matrix.dtype)
            for label in np.flatnonzero(np.bincount(labels) > 1):
                block = np.ix_(*[members := np.flatnonzero(labels == label)] * 2)
                levels[members], vectors[block] = _eigh(matrix[block])
            return levels, vectors
    if dim % 2 == 0 and np.array_equal(matrix[:half], matrix[::-1, ::-1][:half]):  # flip symmetry
        direct, crossed = matrix[:half, :half], matrix[:half, ::-1][:, :half]
        (plus, even), (minus, odd) = _eigh(direct + crossed), _eigh(direct - crossed)
        return np.append(plus, minus), np.block([[even, odd], [even[::-1], -odd[::-1]]]) * 0.5**0.5
    return np.linalg.eigh(matrix)


def diagonalize(operator: Hermitian) -> tuple[np.ndarray, np.ndarray]:
    """Return all levels in ascending order, and the eigenvectors as columns."""
    matrix = operator.matrix
    levels, vectors = _eigh(matrix if matrix.imag.any() else np.ascontiguousarray(matrix.real))
    order = np.argsort(levels, kind="stable")
    return levels[order], vectors.take(order, axis=1)


def gibbs_state(operator: OperatorLike, temperature: float) -> DensityMatrix:
    """Return exp(−H/T)/Z, by diagonalising an operator of up to 4,096 levels.

    At T = 0 this is the even mixture of the ground states.

    >>> gibbs_state("Z", 0.001).probabilities()
    array([0., 1.])
    """
    temperature = _checks.positive(temperature, "temperature", or_zero=True)
    levels, vectors = diagonalize(as_hermitian(operator))
    log_p = log_boltzmann(levels, temperature, resolution(levels))
    count = np.count_nonzero(log_p > -600)  # products of smaller weights are slow subnormals
    root = vectors[:, :count] * np.exp(log_p[:count] / 2)
    return DensityMatrix(root @ root.conj().T)


def resolution(levels: np.ndarray) -> float:
    """Return the spacing below which rounding may have split a multiplet of an operator."""
    return 1e-13 * float(abs(levels).max())


def _spectrum(state: Any, name: str) -> tuple[np.ndarray, np.ndarray]:
    """Return a state's log-weights and eigenvectors."""
    if isinstance(state, ThermalState):
        return state.log_probabilities, state.vectors
    try:
        data = DensityMatrix.from_label(state).data if isinstance(state, str) else np.asarray(state)
        single = data.dtype in (np.float32, np.complex64)
        data = data.astype(complex)
    except (QiskitError, TypeError, ValueError):
        raise TypeError(f"{name} must be a quantum state, got {state!r}.") from None
    if data.ndim == 1:
        weights, vectors = np.vecdot(data, data).real[None], data[:, None]
    else:
        weights, vectors = diagonalize(as_hermitian(data, name))
    slack = 1e-5 if single else 1e-8
    if not (abs(weights.sum() - 1) < slack and weights.min() > -slack):
        raise ValueError(
            f"{name} must be a positive state of trace 1, got trace {weights.sum():.9g} and "
            f"lowest weight {weights.min():.3g}."
        )
    exact = np.count_nonzero(vectors) == len(weights)  # a diagonal matrix hides no rounding
    kept = weights > (0 if exact else 1e-7 if single else 4e-16 * weights.max() * len(data) ** 0.5)
    return np.log(weights[kept] / weights[kept].sum()), vectors[:, kept] / np.linalg.norm(
        vectors[:, 0]
    )


def relative_entropy(rho: Any, sigma: Any) -> float:
    """Return S(ρ‖σ) = Tr ρ(ln ρ − ln σ) in nats: infinite if ρ has weight where σ has none.

    A :class:`ThermalState` brings its log-weights, so weights far below rounding still count.

    Args:
        rho: A ``ThermalState``, ``DensityMatrix``, ``Statevector``, array or label such as "+0".
        sigma: Another, of the same size. Two states of a particle need not share a basis.

    >>> relative_entropy("0", "+"), round(relative_entropy("0", np.eye(2) / 2), 6)
    (inf, 0.693147)
    """
    (log_p, left), (log_q, right) = _spectrum(rho, "rho"), _spectrum(sigma, "sigma")
    spaces = [getattr(state, "basis", None) for state in (rho, sigma)]
    outside = 1e-12
    if spaces[0] and spaces[1] and spaces[0].dim == spaces[1].dim:
        overlaps, outside = left.T @ overlap_matrix(spaces[0], spaces[1]) @ right, 1e-5
    elif len(left) == len(right) and not any(spaces):
        overlaps = left.conj().T @ right
    else:
        sizes = " and ".join(str(s or len(v)) for s, v in zip(spaces, (left, right), strict=True))
        raise ValueError(f"rho and sigma must be states of the same system, got {sizes}.")
    p, supported = np.exp(log_p), log_q > -np.inf
    shares = p @ abs(overlaps[:, supported]) ** 2
    if 1 - shares.sum() > outside:
        return np.inf
    shares[shares < 1e-26] = 0  # rounding in the overlaps, which a huge ln q would magnify
    return max(float(p @ np.maximum(log_p, -1e3) - shares @ log_q[supported]), 0.0)
