"""From weights on energies to thermal averages, and from errors in the one to errors in the other.

With x = (E − E₀)/T, everything follows from the sums of exp(−x) times 1, x, x² and each observable.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..weights import boltzmann_exponents

FREE_ENERGY, ENERGY, ENTROPY, HEAT_CAPACITY = range(4)  # the rows before the observables
NUM_QUANTITIES = 4
_LARGEST_EXPONENT = 700  # beyond it, exp(−x) would be a slow subnormal number, or zero
_TERMS_PER_PASS = 2**20


class TraceRule(NamedTuple):
    """Stands for a trace: Tr f(H) O is about ``sum(weights[k] * f(energies))``.

    O is the identity for k = 0, and then each observable. Any leading axes count separate rules.

    Attributes:
        energies: With shape ``(..., nodes)``.
        weights: With shape ``(..., 1 + observables, nodes)``.
    """

    energies: np.ndarray
    weights: np.ndarray


def joined(rules: Sequence[TraceRule]) -> TraceRule:
    """Return the sum of some single rules."""
    energies = np.concatenate([rule.energies for rule in rules])
    return TraceRule(energies, np.hstack([rule.weights for rule in rules]))


def boltzmann_sums(
    rule: TraceRule, temperatures: np.ndarray, origin: np.ndarray | float, resolution: float
) -> np.ndarray:
    """Return the sums of exp(−x) times 1, x, x² and each observable.

    Args:
        rule: One or more rules.
        temperatures: T, which may be zero.
        origin: E₀, which no energy may be below. An array gives one for each rule.
        resolution: Energies this close to E₀ count as E₀.

    Returns:
        An array of shape ``(..., 3 + observables, temperatures)``.
    """
    gaps = (rule.energies - np.expand_dims(origin, -1))[..., None]
    counts = rule.weights[..., :1, :]
    num_parts = 1 + gaps.size * len(temperatures) // _TERMS_PER_PASS
    parts = []
    for some in np.array_split(temperatures, num_parts):
        x = np.minimum(-boltzmann_exponents(gaps, some, resolution), _LARGEST_EXPONENT)
        factors = np.where(x < _LARGEST_EXPONENT, np.exp(-x), 0)
        traces = rule.weights @ factors
        moments = [counts @ (x * factors), counts @ (x * x * factors)]
        parts.append(np.concatenate([traces[..., :1, :], *moments, traces[..., 1:, :]], axis=-2))
    return np.concatenate(parts, axis=-1)


def averages(sums: np.ndarray, temperatures: np.ndarray, origin: np.ndarray | float) -> np.ndarray:
    """Return F, E, S, C and each observable's mean along the second last axis of the sums."""
    total, first, second, *traces = np.moveaxis(sums, -2, 0)
    total = np.maximum(total, np.finfo(float).tiny)
    origin = np.expand_dims(origin, -1)
    mean = first / total
    free_energy = origin - temperatures * np.log(total)
    energy = origin + temperatures * mean
    entropy = np.log(total) + mean
    heat_capacity = second / total - mean**2
    means = [trace / total for trace in traces]
    return np.stack([free_energy, energy, entropy, heat_capacity, *means], axis=-2)


def shifts(sums: np.ndarray, changes: np.ndarray, temperatures: np.ndarray) -> np.ndarray:
    """Return how small changes in the sums, which may have leading axes, move each average."""
    ratios = sums / sums[0]
    log_change = changes[..., 0, :] / sums[0]
    ratio_changes = changes / sums[0] - ratios * log_change[..., None, :]
    _, first, second, *means = np.moveaxis(ratio_changes, -2, 0)
    free_energy = -temperatures * log_change
    energy = temperatures * first
    entropy = log_change + first
    heat_capacity = second - 2 * ratios[1] * first
    return np.stack([free_energy, energy, entropy, heat_capacity, *means], axis=-2)
