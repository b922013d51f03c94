"""The relative entropy of two states, stable at any temperature."""

from typing import Any

import numpy as np

from ..algebra.diagonalization import diagonalize
from ..algebra.states import as_state
from .qubits import QubitState
from .results import ThermalState
from .weights import entropy_of

# The weight of ρ outside σ's support that is put down to rounding or, for states in a fitted
# basis, to the levels that the fits left out.
_OUTSIDE_BY_ROUNDING = 1e-12
_OUTSIDE_BY_TRUNCATION = 1e-5
# Smaller squared overlaps are rounding, which a huge ln q would magnify.
_LEAST_OVERLAP = 1e-26


def relative_entropy(rho: Any, sigma: Any) -> float:
    """Return S(ρ‖σ) = Tr ρ(ln ρ − ln σ).

    A :class:`ThermalState` brings its log-weights, so weights far below rounding still count.

    Args:
        rho: A ``ThermalState``, ``DensityMatrix``, ``Statevector``, array or label such as "+0".
        sigma: Another, of the same size. Two states of a particle need not share a basis.

    Returns:
        The relative entropy in nats. It is infinite if ρ has weight where σ has none.

    Raises:
        ValueError: If one is no state, or they are states of different systems.

    >>> relative_entropy("0", "+"), round(relative_entropy("0", np.eye(2) / 2), 6)
    (inf, 0.693147)
    """
    rho = _as_weighted_states(rho, "rho")
    sigma = _as_weighted_states(sigma, "sigma")
    overlaps = rho._overlaps(sigma)
    if overlaps is None:
        spaces = f"{rho._describe_space()} and {sigma._describe_space()}"
        raise ValueError(f"rho and sigma must be states of the same system, got {spaces}.")
    supported = sigma.log_probabilities > -np.inf
    shares = rho.probabilities @ abs(overlaps[:, supported]) ** 2
    allowed = _OUTSIDE_BY_ROUNDING if isinstance(rho, QubitState) else _OUTSIDE_BY_TRUNCATION
    if 1 - shares.sum() > allowed:
        return np.inf
    shares[shares < _LEAST_OVERLAP] = 0
    cross_entropy = -float(shares @ sigma.log_probabilities[supported])
    return max(cross_entropy - entropy_of(rho.log_probabilities), 0.0)


def _as_weighted_states(state: Any, name: str) -> ThermalState:
    """Return any state as weights and eigenvectors: the thermal state of H = −ln ρ at T = 1."""
    if isinstance(state, ThermalState):
        return state
    array = as_state(state, name=name)
    if array.ndim == 1:
        weights, vectors = np.ones(1), array[:, None]
    else:
        weights, vectors = diagonalize(array)
    if np.count_nonzero(vectors) == len(weights):  # A diagonal matrix hides no rounding.
        noise = 0.0
    elif getattr(state, "dtype", None) in (np.float32, np.complex64):
        noise = float(np.finfo(np.float32).eps)
    else:
        noise = 2 * np.finfo(float).eps * weights.max() * np.sqrt(len(array))
    kept = weights > noise
    log_weights = np.log(weights[kept] / weights[kept].sum())
    return QubitState(
        temperature=1.0,
        levels=-log_weights,
        log_probabilities=log_weights,
        vectors=vectors[:, kept],
        method="given",
    )
