"""The likelihood of counts given a density matrix, and how well the two agree."""

from dataclasses import dataclass

import numpy as np
from scipy.special import bdtr, bdtrc, chdtrc

from ...algebra.paulis import walsh_hadamard
from . import strings
from .measurements import Measurements, qubits_with

_LEAST_PROBABILITY = 1e-14  # Rounding may take a probability of zero below it.
# Pearson's test pools the outcomes of a basis that are expected fewer times than this.
_LEAST_EXPECTED = 5
# A misfit that chance gives this rarely is taken to be real.
SIGNIFICANCE = 1e-4


@dataclass(frozen=True)
class Agreement:
    """How well a state explains the counts.

    Attributes:
        p_value: The chance of so large a misfit, if the state were the true one.
        misfit_terms: The Pauli strings whose measured means it misses, the worst first.
    """

    p_value: float
    misfit_terms: tuple[str, ...]


class Likelihood:
    """The chance of each outcome as a linear function of ρ, with the counts to weigh it by.

    Arrays over outcomes have a row for each outcome and a column for each basis.

    Args:
        data: The measurements.

    Attributes:
        counts: The counts, as an array over outcomes.
        shots: The number of shots in each basis.
        places: For each basis and each subset of its qubits, the string that they measure.
    """

    def __init__(self, data: Measurements) -> None:
        self.num_qubits = data.num_qubits
        self.dim = 2**data.num_qubits
        self.counts = np.ascontiguousarray(data.counts.T, float)
        self.shots = self.counts.sum(axis=0)
        subsets = np.arange(self.dim)[:, None]
        x = subsets & [qubits_with("XY", basis) for basis in data.bases]
        z = subsets & [qubits_with("YZ", basis) for basis in data.bases]
        # A qubit that is not measured counts as the identity, and so always gives the bit 0.
        self.places = z * self.dim + x
        self._is_measured = (x | z) == subsets
        self._flips = []
        for qubit, (up, down) in enumerate(data.readout_errors):
            is_read = self._is_measured[1 << qubit]
            if up or down:
                self._flips.append((qubit, up * is_read, down * is_read))
        self._frequencies = np.maximum(self.counts / self.shots, _LEAST_PROBABILITY)

    def probabilities(self, rho: np.ndarray) -> np.ndarray:
        """Return the chance of reading each outcome."""
        chances = walsh_hadamard(strings.traces(rho)[self.places]) / self.dim
        for qubit, up, down in self._flips:
            zero, one = self._by_bit(chances, qubit)
            net_flow = up * zero - down * one
            zero -= net_flow
            one += net_flow
        return chances

    def loss(self, rho: np.ndarray) -> tuple[float, np.ndarray]:
        """Return −ln L above that of a perfect fit, and its gradient G: the change is Tr G dρ."""
        chances = np.maximum(self.probabilities(rho), _LEAST_PROBABILITY)
        loss = np.vdot(self.counts, np.log(self._frequencies / chances))
        # The steps of `probabilities`, transposed and in reverse.
        slopes = -self.counts / chances
        for qubit, up, down in self._flips:
            zero, one = self._by_bit(slopes, qubit)
            difference = one - zero
            zero += up * difference
            one -= down * difference
        by_string = walsh_hadamard(slopes).ravel() / self.dim
        table = np.bincount(self.places.ravel(), by_string, self.dim**2)
        return float(loss), strings.weighted_sum(table)

    def information_weights(self, rho: np.ndarray) -> np.ndarray:
        """Return shots over chances, which weigh the outcomes in Fisher's information."""
        return self.shots / np.maximum(self.probabilities(rho), _LEAST_PROBABILITY)

    def agreement(self, rho: np.ndarray, num_parameters: int) -> Agreement:
        """Test a fitted state twice: on all outcomes at once, and on each string's mean."""
        expected = self.shots * self.probabilities(rho).clip(0)
        places, p_values = self._string_tests(expected)
        smallest = min(self._pearson_test(expected, num_parameters), p_values.min(initial=1))
        worst_first = np.argsort(p_values, kind="stable")[: np.sum(2 * p_values < SIGNIFICANCE)]
        labels = [strings.label_of(place, self.num_qubits) for place in places[worst_first]]
        return Agreement(min(2 * float(smallest), 1.0), tuple(labels))

    def _pearson_test(self, expected: np.ndarray, num_parameters: int) -> float:
        """Return the p-value of χ² over all outcomes."""
        is_rare = expected < _LEAST_EXPECTED
        pooled_counts = np.sum(self.counts, axis=0, where=is_rare)
        pooled_expected = np.sum(expected, axis=0, where=is_rare)
        counts = np.append(self.counts[~is_rare], pooled_counts)
        expected = np.append(expected[~is_rare], pooled_expected)
        chi_squared = np.sum((counts - expected) ** 2 / np.maximum(expected, _LEAST_EXPECTED))
        # A pool that is still rare adds less than one to the mean of χ².
        num_cells = np.minimum(expected / _LEAST_EXPECTED, 1).sum()
        return float(chdtrc(max(num_cells - len(self.shots) - num_parameters, 1), chi_squared))

    def _string_tests(self, expected: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the measured strings, and their means' p-values, allowing for their number."""
        is_tested = self._is_measured & (self.places > 0)
        places, string = np.unique(self.places[is_tested], return_inverse=True)
        shots = np.broadcast_to(self.shots, is_tested.shape)

        def num_even(counts: np.ndarray) -> np.ndarray:
            return np.bincount(string, (shots + walsh_hadamard(counts))[is_tested] / 2)

        trials = np.bincount(string, shots[is_tested]).astype(np.int64)
        seen = num_even(self.counts)
        chance = (num_even(expected) / trials).clip(0, 1)
        tails = 2 * np.minimum(bdtr(seen, trials, chance), bdtrc(seen - 1, trials, chance))
        # Strings of each width share an equal part of the risk, so the few short ones stand out.
        widths = np.bitwise_count(places // self.dim | places % self.dim)
        return places, tails * np.bincount(widths)[widths] * self.num_qubits

    def _by_bit(self, array: np.ndarray, qubit: int) -> tuple[np.ndarray, np.ndarray]:
        """Return views of the outcomes in which a qubit reads 0, and in which it reads 1."""
        split = array.reshape(-1, 2, 2**qubit, len(self.shots))
        return split[:, 0], split[:, 1]
