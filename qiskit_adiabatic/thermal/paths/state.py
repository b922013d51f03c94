"""The thermal state that sampled paths reveal, and an estimate of the levels that they do not."""

import math
from dataclasses import dataclass

import numpy as np

from ..particles.state import SpatialState
from ..weights import boltzmann_exponents

# The number of levels below E grows as E to a power, which Weyl's law gives for each coordinate:
# 1/2 in a box, 1 in a harmonic well and 3/2 in a V-shaped one. The outer two bound the error.
_POWERS = np.linspace(0.5, 1.5, 11)
_HARMONIC_POWER = 1.0
_FEWEST_FITTED = 4  # levels, from which the power is fitted
_NUM_SINGLE_LEVELS = 30  # of those omitted; later ones are taken in growing bunches
_NUM_BUNCHES = 60
_MOST_OMITTED = 1e6


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SampledState(SpatialState):
    """A particle's state as :func:`fit_qml` returns it. Samples fix gaps, but no zero of energy.

    The weights, wave functions and expectations are those of the returned levels. The entropy and
    the heat capacity also count the levels that were left out, which matter much more to them.

    Attributes:
        resolved_levels: All levels that the samples resolve, which may be more than were asked for.
            If that is one, the level at the limit of their resolution follows it.
        resolved_errors: Their standard errors.

    >>> from qiskit_adiabatic.thermal import Particle, fit_qml, sample_paths
    >>> state = fit_qml(sample_paths(Particle(lambda x: x**2 / 2), 1.0, seed=0))
    >>> abs(state.heat_capacity - 0.9207) < 2 * state.heat_capacity_error < 0.2
    True
    """

    resolved_levels: np.ndarray | None = None
    resolved_errors: np.ndarray | None = None

    @property
    def entropy(self) -> float:
        """The entropy S = −Σ p ln p, in nats, with the levels left out extrapolated."""
        return self._with_errors()[0][0]

    @property
    def entropy_error(self) -> float:
        """The error of the entropy, from the levels' noise and from that extrapolation."""
        return self._with_errors()[1][0]

    @property
    def heat_capacity(self) -> float:
        """The variance of the energy over T², with the levels left out extrapolated."""
        return self._with_errors()[0][1]

    @property
    def heat_capacity_error(self) -> float:
        """The error of the heat capacity, from the levels' noise and from that extrapolation."""
        return self._with_errors()[1][1]

    def _with_errors(self) -> tuple[list[float], list[float]]:
        """Return the entropy and the heat capacity, and their errors."""
        levels, errors = self.resolved_levels, self.resolved_errors
        if levels is None or errors is None:  # as in a file of format 1
            levels, errors = self.levels, self.level_errors
            assert errors is not None
        dim = self.basis.dim
        power = _best_power(np.sort(levels) - levels.min(), dim)
        value = self._extrapolated(levels, power)
        extremes = [self._extrapolated(levels, each) for each in dim * _POWERS[[0, -1]]]
        shifted = [self._extrapolated(levels - shift, power) for shift in np.diag(errors)]
        # The extremes count as 1.4σ, since degenerate levels can carry the truth beyond them.
        unknown = abs(extremes - value).max(axis=0) / 1.4
        return value.tolist(), np.linalg.norm([unknown, *(shifted - value)], axis=0).tolist()

    def _extrapolated(self, levels: np.ndarray, power: float) -> np.ndarray:
        """Return the entropy and the heat capacity of some levels and of their continuation."""
        levels = np.sort(levels) - levels.min()
        omitted, counts = _continued_levels(levels, power)
        exponents = boltzmann_exponents(np.append(levels, omitted), self.temperature, 0.0)
        exponents = np.maximum(exponents, math.log(np.finfo(float).tiny))
        weights = np.append(np.ones(len(levels)), counts) * np.exp(exponents)
        mean = np.average(exponents, weights=weights)
        variance = np.average((exponents - mean) ** 2, weights=weights)
        return np.array([math.log(weights.sum()) - mean, variance])


def _best_power(gaps: np.ndarray, dim: int) -> float:
    """Return the power of E with which the count of some levels grows."""
    if len(gaps) < _FEWEST_FITTED:
        return dim * _HARMONIC_POWER
    counts = np.arange(len(gaps)) + 0.5
    misfits = [np.linalg.norm(_smooth_levels(gaps, each, counts) - gaps) for each in dim * _POWERS]
    return dim * _POWERS[np.argmin(misfits)]


def _smooth_levels(gaps: np.ndarray, power: float, counts: np.ndarray) -> np.ndarray:
    """Return the energies at which a count that grows as a power of E reaches some values."""
    # The count has reached n + 1/2 at level n. That is fitted at the first level and the last.
    first, last = np.array([0.5, len(gaps) - 0.5]) ** (1 / power)
    return gaps[-1] * (counts ** (1 / power) - first) / (last - first)


def _continued_levels(gaps: np.ndarray, power: float) -> tuple[np.ndarray, np.ndarray]:
    """Return energies that stand for the levels after these, and how many each stands for."""
    if len(gaps) < 2:
        return np.empty(0), np.empty(0)
    bunches = np.geomspace(_NUM_SINGLE_LEVELS, _MOST_OMITTED, _NUM_BUNCHES)
    edges = len(gaps) + np.append(np.arange(_NUM_SINGLE_LEVELS), bunches)
    return _smooth_levels(gaps, power, (edges[1:] + edges[:-1]) / 2), np.diff(edges)
