"""The relative entropy of two states, stable at any temperature."""

from typing import Any

import numpy as np
from qiskit.exceptions import QiskitError
from qiskit.quantum_info import DensityMatrix

from ..algebra import as_hermitian
from .operators.gibbs import diagonalize
from .particles.matrices import overlap_matrix
from .results import ThermalState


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
    vectors = vectors[:, kept] / np.linalg.norm(vectors[:, 0])
    return np.log(weights[kept] / weights[kept].sum()), vectors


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
