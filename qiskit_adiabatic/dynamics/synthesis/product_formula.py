"""Trotter and Suzuki circuits for a time-dependent Hamiltonian, refined by simulating them."""

import math

import numpy as np
from qiskit import QuantumCircuit, transpile
from qiskit.circuit import Parameter
from qiskit.quantum_info import SparsePauliOp
from qiskit_aer import AerSimulator

from ...algebra import Hermitian, as_hermitian
from ...circuit import HamiltonianRotationGate
from ..systems.hamiltonian import TimeDependentHamiltonian, norm_bound
from ..systems.schedules import integral

MAX_GATES = 10**6
_BASIS = ["u", "h", "sx", "sxdg", "rx", "ry", "rz", "cx", "rxx", "ryy", "rzz"]
_P = 1 / (4 - 4 ** (1 / 3))
# Where each symmetric stage of a step starts, by order. Suzuki's third stage runs backwards.
_STAGES = {4: np.array([0, _P, 2 * _P, 1 - 2 * _P, 1 - _P]), 2: np.zeros(1)}


def to_basis(circuit: QuantumCircuit) -> QuantumCircuit:
    """Return the circuit in standard gates that Aer knows."""
    return transpile(circuit, basis_gates=_BASIS, optimization_level=0)


def _factors(operator: Hermitian) -> list[QuantumCircuit]:
    """Split an operator into parts with cheap exact rotations, each with one free angle."""
    terms, circuits = operator.paulis, []
    is_small = (terms.paulis.x | terms.paulis.z).any(axis=0).sum() <= 2
    is_diagonal = not terms.paulis.x.any()
    groups: list[SparsePauliOp] = [terms] if is_small or is_diagonal else terms.group_commuting()
    for group in groups:
        gate = HamiltonianRotationGate(as_hermitian(group), Parameter("angle"))
        circuits.append(to_basis(gate.definition))
    return circuits


def product_formula(
    hamiltonian: TimeDependentHamiltonian,
    start: np.ndarray,
    target: np.ndarray,
    accuracy: float,
    min_steps: int,
) -> QuantumCircuit:
    """Return the shortest circuit found, of order 2 or 4, that takes ``start`` near ``target``."""
    empty = QuantumCircuit(hamiltonian.num_qubits)
    if not hamiltonian.duration:
        return empty
    terms = []
    for operator, pieces in hamiltonian._polynomial_terms(accuracy / 100):
        # The units go into the angles, since Qiskit rounds the numbers in a symbolic gate.
        norm = norm_bound(operator.data) or 1
        terms.append(
            (as_hermitian(operator.data / norm), pieces._replace(coeffs=pieces.coeffs * norm))
        )
    parts = [(factor, pieces) for operator, pieces in terms for factor in _factors(operator)]
    parts.sort(key=lambda part: part[0].size())  # the last part is applied half as often
    # Steps are even in a mixture of time and action, so that they crowd into strong pulses.
    edges = [np.linspace(0, hamiltonian.duration, 1025), *(pieces.starts for _, pieces in terms)]
    knots = np.unique(np.concatenate(edges).clip(0))
    action = sum(abs(np.diff(integral(pieces, knots))) for _, pieces in terms)
    clock = np.append(0, np.cumsum(action + (np.sum(action) or 1) * np.diff(knots) / knots[-1] / 4))

    def build(steps: int, order: int) -> QuantumCircuit:
        grid = np.interp(np.linspace(0, clock[-1], steps + 1), clock, knots)
        stages = np.append(grid[:-1, None] + np.outer(np.diff(grid), _STAGES[order]), grid[-1])
        halves = np.interp(np.arange(2 * len(stages) - 1) / 2, range(len(stages)), stages)
        angles = np.transpose([2 * np.diff(integral(pieces, halves)) for _, pieces in parts])
        circuit, current, pending = empty.copy(), 0, 0.0
        for half, row in enumerate(angles):  # forwards through the parts, then backwards
            for index in range(len(parts))[:: -1 if half % 2 else 1]:
                if index != current and row[index]:
                    circuit.compose(parts[current][0].assign_parameters([pending]), inplace=True)
                    current, pending = index, 0.0
                pending += row[index]
        return circuit.compose(parts[current][0].assign_parameters([pending]))

    def error(circuit: QuantumCircuit) -> float:
        run = empty.copy()
        run.set_statevector(start)
        run.compose(circuit, inplace=True)
        run.save_statevector()
        # Aer would apply the global phase before it sets the state.
        phase, run.global_phase = float(run.global_phase), 0
        state = AerSimulator(method="statevector").run(run, shots=1).result().get_statevector()
        return float(np.linalg.norm(np.exp(1j * phase) * state.data - target))

    best, per_stage = None, 2 * sum(part.size() for part, _ in parts) - parts[-1][0].size()
    for order, stages in _STAGES.items():
        steps, budget = min_steps, MAX_GATES if best is None else best.size()
        while steps * len(stages) * per_stage < budget:
            if (miss := error(circuit := build(steps, order)) / accuracy) <= 1:
                best = circuit
                break
            steps = math.ceil(steps * min(4, 1.1 * miss ** (1 / order)))
    if best is None:
        raise ValueError(f"This accuracy needs over {MAX_GATES:,} gates; loosen accuracy.")
    return best
