"""Boltzmann weights, held as logarithms so that they stay exact where they underflow."""

import numpy as np

# Weights whose logarithms are this close belong to one multiplet, which a rank must not cut.
_TIED_LOG_WEIGHTS = 1e-3
# exp() of anything lower is zero, so p ln p may use this in place of minus infinity.
_LOWEST_LOG_WEIGHT = -1e3


def boltzmann_exponents(
    gaps: np.ndarray, temperature: float | np.ndarray, resolution: float
) -> np.ndarray:
    """Return −gap/T, also at T = 0. Gaps up to ``resolution`` count as zero."""
    with np.errstate(divide="ignore", over="ignore", invalid="ignore"):
        return np.where(gaps <= resolution, 0.0, -gaps / temperature)


def log_boltzmann(levels: np.ndarray, temperature: float, resolution: float = 0.0) -> np.ndarray:
    """Return normalised log-weights. Levels within ``resolution`` of the lowest count as it."""
    exponents = boltzmann_exponents(levels - levels.min(), temperature, resolution)
    return exponents - np.logaddexp.reduce(exponents)


def needed_rank(log_p: np.ndarray, tolerance: float) -> int:
    """Return how many of the descending weights leave less than ``tolerance``, in whole ties."""
    tails = np.cumsum(np.exp(log_p[::-1]))
    count = np.count_nonzero(tails > tolerance)
    return int(np.count_nonzero(log_p >= log_p[count - 1] - _TIED_LOG_WEIGHTS))


def entropy_of(log_p: np.ndarray) -> float:
    """Return −Σ p ln p, in nats."""
    return abs(float(np.exp(log_p) @ np.maximum(log_p, _LOWEST_LOG_WEIGHT)))
