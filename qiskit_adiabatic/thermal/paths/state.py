"""The thermal state that sampled paths reveal, and an estimate of the levels that they do not."""

import math
from dataclasses import dataclass

import numpy as np

from ..particles.state import SpatialState
from ..weights import boltzmann_exponents

# The number of levels below E grows as E to a power, which Weyl's law gives for each coordinate:
# 1 in a harmonic well. A box has 1/2 and a V-shaped well 3/2, and those two bound the error.
_USUAL_POWER = 1.0
_EXTREME_POWERS = 0.5, 1.5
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
    >>> abs(state.heat_capacity - 0.9207) < 2 * state.heat_capacity_error < 0.1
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
        value = self._extrapolated(levels, _USUAL_POWER)
        extremes = [self._extrapolated(levels, power) for power in _EXTREME_POWERS]
        shifted = [self._extrapolated(levels - shift, _USUAL_POWER) for shift in np.diag(errors)]
        # The two extremes count as the ends of a 2σ interval.
        unknown = abs(extremes - value).max(axis=0) / 2
        return value.tolist(), np.linalg.norm([unknown, *(shifted - value)], axis=0).tolist()

    def _extrapolated(self, levels: np.ndarray, power: float) -> np.ndarray:
        """Return the entropy and the heat capacity of some levels and of their continuation."""
        levels = np.sort(levels) - levels.min()
        omitted, counts = continued_levels(levels, power * self.basis.dim)
        exponents = boltzmann_exponents(np.append(levels, omitted), self.temperature, 0.0)
        exponents = np.maximum(exponents, math.log(np.finfo(float).tiny))
        weights = np.append(np.ones(len(levels)), counts) * np.exp(exponents)
        mean = np.average(exponents, weights=weights)
        variance = np.average((exponents - mean) ** 2, weights=weights)
        return np.array([math.log(weights.sum()) - mean, variance])


def continued_levels(gaps: np.ndarray, power: float) -> tuple[np.ndarray, np.ndarray]:
    """Continue a spectrum whose number of levels below E grows as a power of E.

    Args:
        gaps: The known levels, ascending from zero.
        power: The power.

    Returns:
        Energies that stand for the further levels, and how many each stands for.
    """
    if len(gaps) < 2:
        return np.empty(0), np.empty(0)
    bunches = np.geomspace(_NUM_SINGLE_LEVELS, _MOST_OMITTED, _NUM_BUNCHES)
    edges = len(gaps) + np.append(np.arange(_NUM_SINGLE_LEVELS), bunches)
    # The count has reached n + 1/2 at level n. That is fitted at the first level and the last.
    first, last = np.array([0.5, len(gaps) - 0.5]) ** (1 / power)
    rises = ((edges[1:] + edges[:-1]) / 2) ** (1 / power) - first
    return gaps[-1] * rises / (last - first), np.diff(edges)
