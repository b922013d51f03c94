"""Trotter and Suzuki circuits for a time-dependent Hamiltonian."""

from collections import defaultdict
from itertools import combinations, count
from typing import NamedTuple

import numpy as np
from qiskit import QuantumCircuit, transpile
from qiskit.circuit import Parameter
from qiskit.quantum_info import SparsePauliOp

from ... import _checks
from ..._progress import progress_bar
from ...algebra import as_hermitian
from ...algebra.commutators import commutator_times_i
from ...circuit import HamiltonianRotationGate
from ..systems.hamiltonian import TimeDependentHamiltonian
from ..systems.schedules import Schedule

MAX_GATES = 10**6
_BASIS = ["u", "h", "sx", "sxdg", "rx", "ry", "rz", "cx", "rxx", "ryy", "rzz"]
_SUZUKI = 1 / (4 - 4 ** (1 / 3))
# Where each pass through the parts starts within a step, by order. Order 4 is Suzuki's five steps
# of order 2, the third of which runs backwards in time.
_PASS_STARTS = {
    1: np.array([0.0]),
    2: np.array([0.0, 0.5]),
    4: np.cumsum([0, 1, 1, 1, 1, 1 / _SUZUKI - 4, 1 / _SUZUKI - 4, 1, 1, 1]) * _SUZUKI / 2,
}
ORDERS = tuple(_PASS_STARTS)
_NUM_CELLS = 1024  # into which the run is cut to see where the terms are strong
_WEIGHT_OF_TIME = 0.25  # beside the action's 1, where steps are even in a mixture of the two


class _Part(NamedTuple):
    """Some of H's Pauli strings, whose joint rotation is cheap and exact."""

    strings: SparsePauliOp  # scaled so that the largest coefficient is 1
    rotation: QuantumCircuit  # exp(-i angle strings / 2), with the angle free
    area: Schedule  # the integral of the coefficient of the strings, from the start


def to_basis(circuit: QuantumCircuit) -> QuantumCircuit:
    """Return the circuit in standard gates that Aer knows."""
    return transpile(circuit, basis_gates=_BASIS, optimization_level=0)


class ProductFormula:
    """Builds circuits for H(t) from rotations of its parts, each by its integrated coefficient."""

    def __init__(self, hamiltonian: TimeDependentHamiltonian) -> None:
        self.hamiltonian = hamiltonian
        self._parts = []
        for operator, schedule in hamiltonian.terms:
            for strings in _split(operator.paulis):
                # The units go into the angles, since Qiskit rounds the numbers in a symbolic gate.
                unit = abs(strings.coeffs).max() or 1.0
                gate = HamiltonianRotationGate(as_hermitian(strings / unit), Parameter("angle"))
                area = schedule.antiderivative() * unit
                self._parts.append(_Part(strings / unit, to_basis(gate.definition), area))
        # Passes turn round at the last part, so that is applied half as often as those before it.
        self._parts.sort(key=lambda part: part.rotation.size())
        cells = np.linspace(hamiltonian.start, hamiltonian.stop, _NUM_CELLS + 1)
        self._knots = np.unique(np.concatenate([cells, *(part.area.edges for part in self._parts)]))
        self._actions = np.array([abs(np.diff(part.area(self._knots))) for part in self._parts])

    def gates_per_step(self, order: int) -> int:
        """Return the number of gates that each step adds."""
        sizes = [part.rotation.size() for part in self._parts]
        if order == 1:
            return sum(sizes)
        return len(_PASS_STARTS[order]) // 2 * (2 * sum(sizes) - sizes[0] - sizes[-1])

    def conflict(self) -> float:
        """Return the largest ``∫ √|f g| dt`` of two parts that do not commute.

        It counts the radians through which the parts turn each other, which steps must resolve.
        """
        largest = 0.0
        for i, j in combinations(range(len(self._parts)), 2):
            angle = np.sqrt(self._actions[i] * self._actions[j]).sum()
            if angle > largest:
                largest = max(largest, angle * _friction(self._parts[i], self._parts[j]))
        return largest

    def even_grid(self, num_steps: int) -> np.ndarray:
        """Return the ends of steps of equal duration."""
        return np.linspace(self.hamiltonian.start, self.hamiltonian.stop, num_steps + 1)

    def weighted_grid(self, num_steps: int) -> np.ndarray:
        """Return the ends of steps that crowd into strong pulses."""
        action = self._actions.sum(axis=0)
        time = np.diff(self._knots) / self.hamiltonian.duration
        clock = np.append(0, np.cumsum(action / (action.sum() or 1) + _WEIGHT_OF_TIME * time))
        return np.interp(np.linspace(0, clock[-1], num_steps + 1), clock, self._knots)

    def check_size(self, num_steps: int, order: int, remedy: str) -> None:
        """Refuse a circuit with too many gates."""
        num_gates = num_steps * self.gates_per_step(order)
        _checks.within_limit(num_gates, MAX_GATES, "The number of gates needed", remedy)

    def circuit(self, grid: np.ndarray, order: int, progress: bool) -> QuantumCircuit:
        """Return the formula of this order, with one step between each two times of the grid."""
        starts = grid[:-1, None] + np.outer(np.diff(grid), _PASS_STARTS[order])
        ends = np.append(starts, grid[-1])
        angles = np.transpose([2 * np.diff(part.area(ends)) for part in self._parts])
        circuit = QuantumCircuit(self.hamiltonian.num_qubits)
        rotations = _merged_rotations(angles, alternate=order > 1)
        with progress_bar(len(rotations), "Building the circuit", progress) as bar:
            for index, angle in rotations:
                rotation = self._parts[index].rotation
                circuit.compose(rotation.assign_parameters([angle], strict=False), inplace=True)
                bar.update()
        return circuit


def _merged_rotations(angles: np.ndarray, alternate: bool) -> list[tuple[int, float]]:
    """List the part and angle of each rotation, from a table of angles by pass and part.

    Passes go from the last part to the first, or alternately forwards and backwards. Neighbouring
    rotations of one part are joined.

    Returns:
        The rotations, in order.
    """
    rotations: list[tuple[int, float]] = []
    for number, row in enumerate(angles.tolist()):
        is_forwards = alternate and number % 2 == 0
        for index, angle in enumerate(row) if is_forwards else reversed(list(enumerate(row))):
            if rotations and rotations[-1][0] == index:
                angle += rotations.pop()[1]
            if angle:
                rotations.append((index, angle))
    return rotations


def _split(terms: SparsePauliOp) -> list[SparsePauliOp]:
    """Split a Pauli sum into groups that commute, unless it acts on two qubits at most."""
    if (terms.paulis.x | terms.paulis.z).any(axis=0).sum() <= 2:
        return [terms]
    groups = terms.group_commuting() if terms.paulis.x.any() else [terms]
    return [_in_layers(group) for group in groups]


def _in_layers(terms: SparsePauliOp) -> SparsePauliOp:
    """Reorder commuting strings so that those on separate qubits run at the same time."""
    busy_layers: dict[int, set[int]] = defaultdict(set)
    layers = []
    for support in terms.paulis.x | terms.paulis.z:
        qubits = np.flatnonzero(support).tolist()
        taken = set().union(*(busy_layers[qubit] for qubit in qubits))
        layers.append(next(layer for layer in count() if layer not in taken))
        for qubit in qubits:
            busy_layers[qubit].add(layers[-1])
    return terms[np.argsort(layers, kind="stable")]


def _friction(first: _Part, second: _Part) -> float:
    """Return the root of half the largest coefficient in the commutator: 1 for X and Z."""
    commutator = commutator_times_i(first.strings, second.strings)
    return min(1.0, float(np.sqrt(abs(commutator.coeffs).max() / 2)))
