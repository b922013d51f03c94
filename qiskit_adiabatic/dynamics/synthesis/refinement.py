"""Find a short product formula that meets an accuracy, by simulating ever finer ones."""

import math
from typing import Any

import numpy as np
from qiskit import QuantumCircuit

from ..evolve import evolve
from .product_formula import ProductFormula

# N steps of order p through a conflict of W radians err by about  C W (W / N)^p.  These values of C
# are below those met in sweeps, drives and spin chains, so that the N which follows is too small.
_ERROR_CONSTANTS = {1: 1e-3, 2: 3e-3, 4: 1e-4}
_ASYMPTOTIC_ERROR = 0.5  # below this distance between unit vectors, the error falls as N^-p
_MAX_GROWTH = 4  # of the number of steps, while the error is larger
_MARGIN = 1.05
_SHARE_OF_TARGET = 0.01  # of the accuracy, which the run that a circuit is compared with may use
_LONG_CIRCUIT = 20_000  # gates; a longer one is first tried in a few short pilots
_NUM_PILOTS = 12
_PILOT_GATES = 300


class Refinement:
    """The search for a circuit. Creating it refuses a job that is plainly too large.

    Args:
        formula: What builds the circuits.
        accuracy: The distance allowed between the circuit's final state and the true one.
        orders: The orders to choose from.
        min_steps: The fewest steps to use.
        progress: Whether long work shows a bar.
    """

    def __init__(
        self,
        formula: ProductFormula,
        accuracy: float,
        orders: list[int],
        min_steps: int,
        progress: bool,
    ) -> None:
        self._formula, self._progress = formula, progress
        self._tolerance = _SHARE_OF_TARGET * accuracy
        self._allowed = accuracy - self._tolerance
        conflict = formula.conflict()
        self._steps = {}  # the fewest that may still do, for each order
        for order in orders:
            steps_per_radian = (_ERROR_CONSTANTS[order] * conflict / accuracy) ** (1 / order)
            self._steps[order] = max(min_steps, math.ceil(conflict * steps_per_radian))
        self._shortest_order()

    def circuit(self, start: np.ndarray) -> QuantumCircuit:
        """Return the shortest circuit found that is accurate for this initial state vector."""
        piloted, target = set(), None
        while True:
            order = self._shortest_order()
            grid = self._formula.weighted_grid(self._steps[order])
            is_long = self._num_gates(order) > _LONG_CIRCUIT and len(grid) > 4 * _NUM_PILOTS
            if is_long and order not in piloted:
                piloted.add(order)
                self._grow(order, self._least_error(start, grid, order))
                continue
            if target is None:
                target = self._true_states(start, grid[-1:])[0]
            circuit = self._formula.circuit(grid, order, self._progress)
            error = float(np.linalg.norm(_simulate(circuit, start) - target))
            if error <= self._allowed:
                return circuit
            self._grow(order, error)

    def _num_gates(self, order: int) -> int:
        return self._steps[order] * self._formula.gates_per_step(order)

    def _shortest_order(self) -> int:
        """Return the order whose circuit is the shortest, if that is not too long."""
        order = min(self._steps, key=self._num_gates)
        remedy = "Loosen accuracy, or give num_steps alone for a circuit that is not checked."
        self._formula.check_size(self._steps[order], order, remedy)
        return order

    def _grow(self, order: int, error: float) -> None:
        growth = max(1, _MARGIN * (error / self._allowed) ** (1 / order))
        if error > _ASYMPTOTIC_ERROR:
            growth = min(growth, _MAX_GROWTH)
        self._steps[order] = math.ceil(self._steps[order] * growth)

    def _least_error(self, start: np.ndarray, grid: np.ndarray, order: int) -> float:
        """Return a low estimate of a long circuit's error, from short pieces of it.

        Whatever else the errors of the steps do, their phases add up.
        """
        num_steps = len(grid) - 1
        spacing = num_steps // _NUM_PILOTS
        length = min(math.ceil(_PILOT_GATES / self._formula.gates_per_step(order)), spacing // 2)
        firsts = spacing // 2 + spacing * np.arange(_NUM_PILOTS)
        states = self._true_states(start, grid[np.ravel([firsts, firsts + length], "F")])
        phases = []
        for first, before, after in zip(firsts, states[::2], states[1::2], strict=True):
            pilot = self._formula.circuit(grid[first : first + length + 1], order, progress=False)
            phases.append(np.angle(np.vdot(after, _simulate(pilot, before))))
        least = abs(np.mean(phases)) - 2 * np.std(phases, ddof=1) / math.sqrt(_NUM_PILOTS)
        return max(0.0, float(least)) * num_steps / length

    def _true_states(self, start: np.ndarray, times: np.ndarray) -> np.ndarray:
        """Return the states at these times, with zeros on the levels that a qudit leaves unused."""
        hamiltonian = self._formula.hamiltonian
        options: dict[str, Any] = {"tolerance": self._tolerance, "progress": self._progress}
        states = evolve(hamiltonian, initial_state=start, times=times, **options).states
        return np.pad(states, [(0, 0), (0, 2**hamiltonian.num_qubits - hamiltonian.dim)])


def _simulate(circuit: QuantumCircuit, start: np.ndarray) -> np.ndarray:
    from qiskit_aer import AerSimulator  # slow to import, and needed by few

    run = QuantumCircuit(circuit.num_qubits)
    run.set_statevector(np.pad(start, (0, 2**circuit.num_qubits - len(start))))
    run.compose(circuit, inplace=True)
    run.save_statevector()
    run.global_phase = 0  # Aer would apply it before it sets the state.
    state = AerSimulator(method="statevector").run(run, shots=1).result().get_statevector()
    return np.exp(1j * float(circuit.global_phase)) * state.data
