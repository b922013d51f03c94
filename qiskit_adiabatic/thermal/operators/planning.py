"""Decide how many low vectors and how many random ones each sector gets.

A random vector's estimate of Tr g(H) has a variance of about 2 Σ g(E)², summed over the levels that
are not taken out. A survey's rough density of levels thus predicts the errors of any plan, and the
first plan is the cheapest that should meet the tolerance. Later plans rest on the observed scatter.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...algebra.operators import MAX_DENSE_DIM
from .averages import ENTROPY, NUM_QUANTITIES, TraceRule, boltzmann_sums, shifts
from .traces import SectorTrace

ROUND = 8  # vectors; the scatter of fewer says too little
MAX_SAMPLES = 2**14

_AIM = 0.85  # of the allowed error, so that a further round is seldom needed
_BASIS_SIZES = np.array([0, 2, 4, 8, 16, 24, 32, 48, 64, 96, 128, 192, 256])
_MAX_BASIS_ENTRIES = 2**27  # 512 MB
# Measured on spin chains: a low vector costs this many random ones, and takes out this many levels.
_BASIS_COST = 1.5
_BASIS_YIELD = 0.7
_OBSERVED_SHARE = 0.6  # of the prediction, since the sectors' worst cases do not coincide
# Diagonalising takes about three times as long as this many vectors, times the dimension squared.
_EXACT_EFFORT = 2e-4
_MAX_GROWTH = 8  # of the samples in one round, since the scatter so far is itself uncertain
_PRICES = np.logspace(0, 20, 201)  # of a unit of variance, in entries of vectors


class SamplingPlan(NamedTuple):
    """How many vectors a sector should have in all."""

    basis_size: int
    num_samples: int

    def is_dearer_than_exact(self, dim: int) -> bool:
        """Tell whether exact levels of a sector of this size are worth their time."""
        effort = _BASIS_COST * self.basis_size + self.num_samples
        return dim <= MAX_DENSE_DIM and effort > _EXACT_EFFORT * dim**2


def predicted_variances(
    trace: SectorTrace,
    total: np.ndarray,
    temperatures: np.ndarray,
    origin: float,
    resolution: float,
    allowed: np.ndarray,
) -> dict[int, float]:
    """Predict one sample's worst variance, in units of the allowed one, for each size of basis.

    Args:
        trace: The sector.
        total: Rough Boltzmann sums of the whole system.
        temperatures: Where they were taken.
        origin: Their zero of energy.
        resolution: Levels this close to it are degenerate.
        allowed: The allowed errors of F, E, S and C, and then the tolerance for an observable.

    Returns:
        The variance by size, for the sizes that fit in memory.
    """
    if trace.survey.is_diagonal:  # Random signs give its trace exactly.
        return {0: 0.0}
    energies, (counts,) = trace.survey.rule
    single_levels = TraceRule(energies[:, None], np.ones((len(energies), 1, 1)))
    sums = len(trace.sector.copies) * boltzmann_sums(
        single_levels, temperatures, origin, resolution
    )
    # An observable of unit size is moved by about the level's probability.
    effects = np.concatenate([shifts(total, sums, temperatures), sums[:, :1] / total[0]], axis=1)
    squares = (effects / allowed)[:, ENTROPY : NUM_QUANTITIES + 1].reshape(len(energies), -1) ** 2
    levels_up_to = np.maximum(counts.cumsum(), 1)
    most = min(trace.sector.dim // ROUND, max(_MAX_BASIS_ENTRIES // trace.sector.dim, 2))
    variances = {}
    for size in _BASIS_SIZES[most >= _BASIS_SIZES].tolist():
        if size % ROUND == 0 or most < ROUND:
            remaining = np.diff(np.maximum(levels_up_to - _BASIS_YIELD * size, 0), prepend=0)
            variances[size] = 2 * _OBSERVED_SHARE * float((remaining @ squares).max())
    return variances


def first_plans(dims: Sequence[int], variances: Sequence[dict[int, float]]) -> list[SamplingPlan]:
    """Return the cheapest plans whose predicted variances add up to the allowed one.

    At a given price of variance, each sector has its own best plan. The price is the lowest at
    which those plans meet the tolerance.
    """
    choices = []
    total_variance = np.zeros(len(_PRICES))
    for dim, by_size in zip(dims, variances, strict=True):
        sizes = np.array(list(by_size))[:, None]
        variance = np.array(list(by_size.values()))[:, None]
        counts = _whole_rounds(np.sqrt(_PRICES * variance / dim))
        costs = dim * (_BASIS_COST * sizes + counts) + _PRICES * variance / counts
        best = costs.argmin(axis=0), range(len(_PRICES))
        total_variance += (variance / counts)[best]
        choices.append((sizes[best[0], 0], counts[best]))
    price = min(int(np.count_nonzero(total_variance > _AIM**2)), len(_PRICES) - 1)
    return [SamplingPlan(int(sizes[price]), int(counts[price])) for sizes, counts in choices]


def further_plans(traces: Sequence[SectorTrace], variances: np.ndarray) -> list[SamplingPlan]:
    """Return plans that should bring each variance below 1 at the least cost, as Neyman's do.

    Args:
        traces: The sectors.
        variances: By sector, its observed share of each variance that is too large.

    Returns:
        A plan for each sector, which may be the one that it has.
    """
    counts = np.array([trace.num_samples for trace in traces])
    root_costs = np.sqrt([trace.sector.dim for trace in traces])
    spreads = np.sqrt(variances * counts[:, None]) / _AIM
    needs = (spreads / root_costs[:, None] * (root_costs @ spreads)).max(axis=1)
    plans = []
    for trace, count, need in zip(traces, counts.tolist(), needs.tolist(), strict=True):
        if need <= count:
            plans.append(SamplingPlan(trace.basis_size, count))
        elif need > MAX_SAMPLES:
            plans.append(SamplingPlan(trace.basis_size, math.ceil(need)))
        else:
            plans.append(
                SamplingPlan(trace.basis_size, int(_whole_rounds(min(need, _MAX_GROWTH * count))))
            )
    return plans


def _whole_rounds(counts: np.ndarray | float) -> np.ndarray:
    return ROUND * np.maximum(np.ceil(np.divide(counts, ROUND)), 1)
