"""Circuits that prepare ``U diag(p) U†``, and estimates of it through primitives."""

import numpy as np
from qiskit.circuit import ClassicalRegister, ParameterVector, QuantumCircuit
from qiskit.circuit.library import UCRYGate
from qiskit.quantum_info import SparsePauliOp
from qiskit.transpiler import PassManager

from .. import _checks
from .primitives import Primitive, PrimitiveRunner, pauli_table

MAX_UNITARY_QUBITS = 10


def eigenbasis(root: np.ndarray) -> tuple[np.ndarray, QuantumCircuit]:
    """Return the weights of basis states, and one gate that turns them into ``root @ root†``."""
    width = (len(root) - 1).bit_length()
    remedy = "The circuit holds one general unitary; use fewer qubits."
    _checks.within_limit(width, MAX_UNITARY_QUBITS, "The number of qubits", remedy)
    vectors, amplitudes, _ = np.linalg.svd(np.pad(root, [(0, 2**width - len(root)), (0, 0)]))
    circuit = QuantumCircuit(width)
    circuit.unitary(vectors, circuit.qubits)
    return np.pad(amplitudes**2, (0, 2**width - len(amplitudes))), circuit


def preparation(weights: np.ndarray, rotation: QuantumCircuit, ancillas: bool) -> QuantumCircuit:
    """Return a circuit that loads √p, dephases it with ancillas or a measurement, and rotates."""
    width = rotation.num_qubits
    mixed = int(np.flatnonzero(weights)[-1]).bit_length()  # The qubits above these stay in |0>.
    circuit = QuantumCircuit(width + mixed * ancillas)
    for qubit in range(mixed):
        zero, one = weights.reshape(-1, 2, 2**qubit).sum(axis=0)  # given the qubits below
        angles = 2 * np.arctan2(np.sqrt(one), np.sqrt(zero))
        if np.ptp(angles) < 1e-12:
            circuit.ry(angles[0], qubit)
        else:
            circuit.compose(UCRYGate(list(angles)).definition, [qubit, *range(qubit)], inplace=True)
    if mixed and ancillas:
        circuit.cx(range(mixed), range(width, width + mixed))
    elif mixed:
        circuit.add_register(register := ClassicalRegister(mixed, "basis_state"))
        circuit.measure(range(mixed), register)
    return circuit.compose(rotation, range(width))


def from_basis_states(
    rotation: QuantumCircuit,
) -> tuple[QuantumCircuit, ParameterVector, np.ndarray]:
    """Return the circuit behind one RX per qubit, their angles, and each basis state's values."""
    circuit, flips = (
        QuantumCircuit(rotation.num_qubits),
        ParameterVector("_flip", rotation.num_qubits),
    )
    for qubit, flip in enumerate(flips):
        circuit.rx(flip, qubit)
    bits = np.c_[: 2 ** len(flips)] >> np.arange(len(flips)) & 1
    return circuit.compose(rotation), flips, np.pi * bits


def estimate(
    weights: np.ndarray,
    rotation: QuantumCircuit,
    observable: SparsePauliOp,
    primitive: Primitive,
    pass_manager: PassManager | None,
    ancillas: bool,
) -> float:
    """Measure an observable on the purification, or else on each basis state that has weight."""
    if ancillas:
        circuit, flips, values = preparation(weights, rotation, True), (), np.empty((1, 0))
        observable = observable.apply_layout(list(range(rotation.num_qubits)), circuit.num_qubits)
        weights = np.ones(1)
    else:
        circuit, flips, values = from_basis_states(rotation)
    paulis, matrix = pauli_table([observable])
    runner = PrimitiveRunner(primitive, circuit, paulis, flips, pass_manager)
    kept = weights > 1e-12 / len(weights)
    return float(weights[kept] @ runner.expectations(values[kept]) @ matrix[:, 0])
