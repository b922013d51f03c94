"""Put the sectors' traces together into thermal averages with errors."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, stdtrit

from .averages import TraceRule, averages, boltzmann_sums, shifts
from .quadrature import RulePair
from .traces import SectorTrace

_MAX_DEGREES_OF_FREEDOM = 1e6


class TraceEstimate(NamedTuple):
    """The averages so far, by quantity and temperature.

    Attributes:
        values: The averages.
        variances: Each sector's share of their statistical variance.
        last_changes: How much the last steps of quadrature moved them.
    """

    values: np.ndarray
    variances: np.ndarray
    last_changes: np.ndarray


class _Sums(NamedTuple):
    """A sector's Boltzmann sums, those of each random vector alone, and their last change."""

    total: np.ndarray
    samples: np.ndarray
    last_change: np.ndarray


def estimate(
    traces: Sequence[SectorTrace], temperatures: np.ndarray, resolution: float
) -> TraceEstimate:
    """Return the averages that all the vectors so far give."""
    origin = min(map(_lowest_energy, traces))
    parts = [_sums_of(trace, temperatures, origin, resolution) for trace in traces]
    total = np.sum([part.total for part in parts], axis=0)
    values = averages(total, temperatures, origin)
    counts = np.array([len(part.samples) for part in parts])
    variances = np.zeros((len(parts), *values.shape))
    for i in np.flatnonzero(counts):
        variances[i] = shifts(total, parts[i].samples, temperatures).var(axis=0, ddof=1) / counts[i]
    last_change = np.sum([part.last_change for part in parts], axis=0)
    widened = variances * _student_factor(variances, counts) ** 2
    return TraceEstimate(values, widened, shifts(total, last_change, temperatures))


def _student_factor(variances: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Return what to widen errors by, so that twice them covers 95% though samples are few."""
    # The degrees of freedom of a sum of sample variances are Welch and Satterthwaite's.
    shares = variances / np.maximum(variances.sum(axis=0), np.finfo(float).tiny)
    inverse = np.tensordot(1 / np.maximum(counts - 1, 1), shares**2, 1)
    return stdtrit(1 / np.maximum(inverse, 1 / _MAX_DEGREES_OF_FREEDOM), ndtr(2)) / 2


def _sums_of(
    trace: SectorTrace, temperatures: np.ndarray, origin: float, resolution: float
) -> _Sums:
    def sums(rule: TraceRule) -> np.ndarray:
        return len(trace.sector.copies) * boltzmann_sums(rule, temperatures, origin, resolution)

    def final_and_earlier(batches: list[RulePair]) -> np.ndarray:
        return np.concatenate([[sums(final), sums(earlier)] for final, earlier in batches], axis=1)

    if trace.survey.is_exact:
        total = sums(trace.survey.rule)
        return _Sums(total, np.zeros((0, *total.shape)), np.zeros(total.shape))
    samples = final_and_earlier(trace.sample_rules)
    both = samples.mean(axis=1)
    if trace.basis_rules:
        both += final_and_earlier(trace.basis_rules).sum(axis=1)
    final, earlier = both
    return _Sums(final, samples[0], final - earlier)


def _lowest_energy(trace: SectorTrace) -> float:
    if trace.survey.is_exact:
        return float(trace.survey.rule.energies[0])
    return min(rules.final.energies.min() for rules in trace.basis_rules + trace.sample_rules)
