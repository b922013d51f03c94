"""Weights of basis states that are cheap to load, from a pure state up to Boltzmann's.

Each qubit is either *pure*, or is 1 with a probability that depends on some lower qubits, its
*parents*. With k parents it takes 2ᵏ − 1 CX gates to load, and one more to copy it to an ancilla.
"""

from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np

from .problem import Pair

_LARGEST_LOGIT = 50.0  # The product of 12 probabilities this small does not underflow.
_SWEEPS = 2  # over all qubits, after each change


class Loading(NamedTuple):
    """The logarithm of each weight, F/T, and the CX gates that load and dephase the weights."""

    log_weights: np.ndarray
    free_energy: float
    num_cx: int


class QubitNetwork:
    """p as a product with one factor for each qubit. It starts as the lowest basis state.

    Args:
        energies: Of the basis states, over T. They may be replaced later.
    """

    def __init__(self, energies: np.ndarray) -> None:
        self.energies = energies
        self.parents: dict[int, int] = {}  # a mask for each qubit that is not pure
        self._states = np.arange(len(energies))
        self.num_qubits = len(energies).bit_length() - 1
        differing = (self._states ^ energies.argmin()) >> np.arange(self.num_qubits)[:, None] & 1
        self._log_factors = -_LARGEST_LOGIT * differing

    def refit(self, qubit: int, parents: int) -> tuple[np.ndarray, float]:
        """Return a qubit's best log-factor for these parents, with the rest fixed, and F/T then."""
        others = self._log_factors.sum(axis=0) - self._log_factors[qubit]
        odds = np.exp(others)
        costs = self.energies + others
        cases = self._states & (parents | 1 << qubit)
        mean_costs = np.bincount(cases, odds * costs)[cases] / np.bincount(cases, odds)[cases]
        logits = mean_costs[self._states ^ 1 << qubit] - mean_costs
        log_factor = -np.logaddexp(0, -logits.clip(-_LARGEST_LOGIT, _LARGEST_LOGIT))
        return log_factor, float((odds * np.exp(log_factor)) @ (costs + log_factor))

    def relax(self, num_sweeps: int = _SWEEPS) -> None:
        """Refit every mixed qubit in turn. If all lower qubits are parents, one sweep is exact."""
        for _ in range(num_sweeps):
            for qubit in sorted(self.parents, reverse=True):
                self._log_factors[qubit] = self.refit(qubit, self.parents[qubit])[0]

    def loading(self) -> Loading:
        """Return the weights as they are now."""
        log_weights = self._log_factors.sum(axis=0)
        free_energy = float(np.exp(log_weights) @ (self.energies + log_weights))
        for qubit in set(range(self.num_qubits)) - set(self.parents):
            log_weights[self._log_factors[qubit] < 0] = -np.inf
        return Loading(log_weights, free_energy, sum(map(_cost, self.parents.values())))


def loadings(energies: np.ndarray, pairs: Collection[Pair]) -> Iterator[Loading]:
    """Yield ever costlier weights, each time making the change that gains most for each CX.

    Args:
        energies: Of the basis states, over T.
        pairs: The (parent, child) links that may be made. With none, the qubits stay independent.

    Yields:
        The weights after each change, starting from a pure state.
    """
    network = QubitNetwork(energies)
    while True:
        current = network.loading()
        yield current
        pure = [qubit for qubit in range(network.num_qubits) if qubit not in network.parents]
        changes = [(qubit, 0) for qubit in pure]
        for parent, child in pairs:
            present = network.parents.get(child, 0)
            if parent in network.parents and not present >> parent & 1:
                changes.append((child, present | 1 << parent))
        if not changes:
            return
        rates = []
        for qubit, parents in changes:
            paid = _cost(network.parents[qubit]) if qubit in network.parents else 0
            gain = current.free_energy - network.refit(qubit, parents)[1]
            rates.append(gain / (_cost(parents) - paid))
        qubit, parents = changes[np.argmax(rates)]
        network.parents[qubit] = parents
        network.relax()


def _cost(parents: int) -> int:
    return 2 ** parents.bit_count()
