"""Fit the angles of a given circuit, and the weights, by descending the free energy."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from qiskit.circuit import QuantumCircuit
from qiskit.quantum_info import Operator, SparsePauliOp

from ..._lbfgs import Stall, lbfgs
from ...circuit.mixtures import from_basis_states
from ...circuit.simulator.engine import Engine
from ..weights import log_boltzmann
from .problem import GibbsProblem, KnownBasis

# Of the starting angles. Small ones leave saddles without scrambling the state, and suit deep
# circuits. Shallow ones have poor local minima there, which only large ones escape.
_SPREADS = 0.1, 0.3, 1, 1, 1, 3, 3, 3
_PATIENCE = 60  # iterations over which F/T must fall, for a descent to go on
_STALLED_SHARE = 1 / 30  # of the tolerance, for that fall
_MIN_WARMING = 1.5  # A start that is less warm than this is not worth a descent.


class FreeEnergy:
    """βF and its gradient. The values are the circuit's angles, then any qubits' log-odds.

    Args:
        terms: The Hamiltonian.
        circuit: U.
        product: Whether the qubits are independent. Otherwise the weights are Boltzmann's.
    """

    def __init__(self, terms: SparsePauliOp, circuit: QuantumCircuit, product: bool) -> None:
        whole, flips, self._inputs = from_basis_states(circuit)
        self._engine = Engine(whole, [terms], flips, circuit.parameters)
        self._num_angles = circuit.num_parameters
        self._bits = self._inputs / np.pi if product else None

    def energies(self, values: np.ndarray) -> np.ndarray:
        """Return the mean energy of each basis state after the circuit."""
        return self._engine.expectations(self._inputs, values[: self._num_angles])[:, 0]

    def log_weights(self, values: np.ndarray, scaled_energies: np.ndarray) -> np.ndarray:
        """Return ln p: the product that the values give, or else the optimum, Boltzmann's."""
        if self._bits is None:
            return log_boltzmann(scaled_energies, 1)
        return log_boltzmann(-self._bits @ values[self._num_angles :], 1)

    def __call__(self, values: np.ndarray, beta: float) -> tuple[float, np.ndarray]:
        """Return βF and its gradient by the values."""
        angles = values[: self._num_angles]
        energies, slopes = self._engine.gradients(self._inputs, angles, np.array([[beta]], float))
        scaled = beta * energies[:, 0]
        slopes = slopes[:, self._inputs.shape[1] :]
        if self._bits is None:  # By hand, since a general softmax costs more than a small circuit.
            lowest = scaled[scaled.argmin()]
            odds = np.exp(lowest - scaled)
            total = odds.sum()
            return lowest - np.log(total), odds.dot(slopes) / total
        log_p = self.log_weights(values, scaled)
        p = np.exp(log_p)
        costs = log_p + scaled
        by_log_odds = (p * (costs - p @ costs)) @ self._bits
        return p @ costs, np.r_[p @ slopes, by_log_odds]


class FittedCircuit(NamedTuple):
    """The bound circuit, ln p, the excess in F/T, and the values of the circuit's parameters."""

    basis: KnownBasis
    log_weights: np.ndarray
    excess: float
    angles: np.ndarray


def fit_angles(
    problem: GibbsProblem,
    circuits: Sequence[QuantumCircuit],
    rng: np.random.Generator,
    report: Callable[[], object],
) -> FittedCircuit:
    """Return the best fit of any of the circuits, from several starts or until one is enough."""
    objectives = [FreeEnergy(problem.terms, circuit, problem.product) for circuit in circuits]
    best = None
    for spread, number in ((s, n) for s in _SPREADS for n in range(len(circuits))):
        angles = rng.normal(0, spread, circuits[number].num_parameters)
        log_odds = rng.normal(size=problem.num_qubits if problem.product else 0)
        values, excess = _descend(problem, objectives[number], np.r_[angles, log_odds], report)
        if best is None or excess < best[0]:
            best = excess, values, number
        if excess < problem.tolerance:
            break
    assert best is not None
    excess, values, number = best
    angles = values[: circuits[number].num_parameters]
    bound = circuits[number].assign_parameters(angles)
    energies = objectives[number].energies(values)
    basis = KnownBasis(bound, Operator(bound).data, energies)
    return FittedCircuit(basis, objectives[number].log_weights(values, energies), excess, angles)


def _descend(
    problem: GibbsProblem, objective: FreeEnergy, values: np.ndarray, report: Callable[[], object]
) -> tuple[np.ndarray, float]:
    """Return the optimised values, and their excess."""
    # A state of small weight feels no gradient, so a cold fit can miss a level for good.
    # Each descent therefore starts warm, at half the spread of the spectrum.
    warmth = problem.levels.std() / 2
    for beta in [1 / warmth, 1.0] if warmth > _MIN_WARMING else [1.0]:
        minimum = lbfgs(
            lambda values, beta=beta: objective(values, beta),  # type: ignore[misc]
            values,
            stall=Stall(_PATIENCE, absolute=_STALLED_SHARE * problem.tolerance),
            memory=50,
            loss_tolerance=1e-14,
            report=lambda *_: report(),
        )
        values = minimum.values
    return values, problem.excess(minimum.loss)
