"""Closed forms for harmonic modes, which also tell how much weight a field's high levels have."""

import numpy as np

from ..weights import boltzmann_exponents
from .products import lowest_products

_LEAST_STRETCH = 0.3


def occupations(frequencies: np.ndarray, temperature: float) -> np.ndarray:
    """Return the mean number of quanta in each mode."""
    exponents = boltzmann_exponents(frequencies, temperature, resolution=0)
    return np.exp(exponents) / -np.expm1(exponents)


def log_partition_sum(frequencies: np.ndarray, temperature: float) -> float:
    """Return ln Σ exp(−(E − E₀)/T), over all levels."""
    return float(np.log1p(occupations(frequencies, temperature)).sum())


def tail_weights(frequencies: np.ndarray, temperature: float, count: int) -> np.ndarray:
    """Return the weight above the lowest level, above the lowest two, and so on up to ``count``."""
    gaps = lowest_products(frequencies, count) @ frequencies
    exponents = boltzmann_exponents(gaps, temperature, resolution=0)
    weights = np.exp(exponents - log_partition_sum(frequencies, temperature))
    return np.maximum(1 - weights.cumsum(), 0)


def stretch(frequencies: np.ndarray, levels: np.ndarray) -> float:
    """Return the factor on the frequencies with which their levels best continue the true ones."""
    if len(levels) == 1:
        return 1.0
    harmonic_gaps = lowest_products(frequencies, len(levels)) @ frequencies
    upper = slice(len(levels) // 2, None)
    gaps = levels[upper] - levels[0]
    # The gap of a tunnelling doublet says nothing of the levels above it.
    return max(float(gaps.sum() / harmonic_gaps[upper].sum()), _LEAST_STRETCH)


def missing_weight(frequencies: np.ndarray, levels: np.ndarray, temperature: float) -> float:
    """Return the weight above the known levels, if stretched harmonic ones follow them."""
    stretched = frequencies * stretch(frequencies, levels)
    tail = tail_weights(stretched, temperature, len(levels))[-1]
    known = np.exp(boltzmann_exponents(levels - levels[0], temperature, resolution=0)).sum()
    known_share = known * np.exp(-log_partition_sum(stretched, temperature))
    return float(tail / (tail + known_share))
