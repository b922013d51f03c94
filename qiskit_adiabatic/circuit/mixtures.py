"""Circuits that prepare ``U diag(p) U†``, and estimates of it through primitives."""

from typing import Self

import numpy as np
from qiskit.circuit import ClassicalRegister, ParameterVector, QuantumCircuit
from qiskit.quantum_info import SparsePauliOp
from qiskit.transpiler import PassManager

from .. import _checks
from .preparation import state_preparation
from .primitives import Primitive, PrimitiveRunner, pauli_table
from .synthesis import append_unitary

MAX_UNITARY_QUBITS = 10
_NEGLIGIBLE_WEIGHT = 1e-14  # No entry of a density matrix shows less, through its rounding.
_UNMEASURED_WEIGHT = 1e-12  # that of all the basis states which an estimate leaves out


class MeasuredValue(float):
    """A number that was measured, with its standard error. It is a ``float`` in all other ways.

    Args:
        value: The number.
        error: Its standard error.

    >>> measured = MeasuredValue(0.5, 0.01)
    >>> 2 * measured, measured.error
    (1.0, 0.01)
    """

    __slots__ = ("_error",)
    _error: float

    def __new__(cls, value: float, error: float = 0.0) -> Self:
        """Return the number, with its error attached."""
        self = super().__new__(cls, value)
        self._error = float(error)
        return self

    @property
    def value(self) -> float:
        """The number, as a plain ``float``."""
        return float(self)

    @property
    def error(self) -> float:
        """The standard error from shots and sampling. Bias from a device's noise is not in it."""
        return self._error


def eigenbasis(root: np.ndarray) -> tuple[np.ndarray, QuantumCircuit]:
    """Return the weights of basis states, and the circuit that turns them into ``root @ root†``."""
    num_qubits = (len(root) - 1).bit_length()
    root = np.pad(root, [(0, 2**num_qubits - len(root)), (0, 0)])
    weights = np.zeros(len(root))
    norms = np.linalg.norm(root, axis=0)
    if np.sum(np.sort(norms)[:-1] ** 2) < _NEGLIGIBLE_WEIGHT:  # A pure state needs one column of U.
        weights[0] = 1
        return weights, state_preparation(root[:, norms.argmax()])
    remedy = "The circuit of a mixed state holds one general unitary; use fewer qubits."
    _checks.within_limit(num_qubits, MAX_UNITARY_QUBITS, "The number of qubits", remedy)
    vectors, amplitudes, _ = np.linalg.svd(root)
    weights[: len(amplitudes)] = amplitudes**2
    circuit = QuantumCircuit(num_qubits)
    append_unitary(circuit, vectors, range(num_qubits))
    return weights, circuit


def preparation(weights: np.ndarray, rotation: QuantumCircuit, ancillas: bool) -> QuantumCircuit:
    """Return a circuit that loads √p, dephases it with ancillas or a measurement, and rotates."""
    num_qubits = rotation.num_qubits
    states = np.arange(len(weights))
    mixed = []
    for qubit in range(num_qubits):
        is_one = (states >> qubit) % 2 == 1
        rarer = min(is_one, ~is_one, key=lambda chosen: weights[chosen].sum())
        if weights[rarer].sum() < _NEGLIGIBLE_WEIGHT:
            weights = np.where(rarer, 0, weights)
        else:
            mixed.append(qubit)
    circuit = QuantumCircuit(num_qubits + len(mixed) if ancillas else num_qubits)
    circuit.compose(state_preparation(np.sqrt(weights)), range(num_qubits), inplace=True)
    if mixed and ancillas:
        circuit.cx(mixed, range(num_qubits, circuit.num_qubits))
    elif mixed:
        register = ClassicalRegister(len(mixed), "basis_state")
        circuit.add_register(register)
        circuit.measure(mixed, register)
    return circuit.compose(rotation, range(num_qubits))


def from_basis_states(
    rotation: QuantumCircuit,
) -> tuple[QuantumCircuit, ParameterVector, np.ndarray]:
    """Return the circuit behind one RX per qubit, their angles, and each basis state's values."""
    num_qubits = rotation.num_qubits
    circuit = QuantumCircuit(num_qubits)
    flips = ParameterVector("_flip", num_qubits)
    for qubit, flip in enumerate(flips):
        circuit.rx(flip, qubit)
    bits = np.arange(2**num_qubits)[:, None] >> np.arange(num_qubits) & 1
    return circuit.compose(rotation), flips, np.pi * bits


def estimate(
    weights: np.ndarray,
    rotation: QuantumCircuit,
    observable: SparsePauliOp,
    primitive: Primitive,
    pass_manager: PassManager | None,
    ancillas: bool,
    num_samples: int | None = None,
    seed: int | None = None,
) -> MeasuredValue:
    """Measure an observable on the purification, or else on basis states, weighted or drawn."""
    if ancillas and num_samples is not None:
        raise ValueError("num_samples cannot go with ancillas=True, which runs a single circuit.")
    if num_samples is not None:
        num_samples = _checks.integer(num_samples, "num_samples")
        draws = np.random.default_rng(seed).multinomial(num_samples, weights / weights.sum())
        weights = draws / num_samples
    if ancillas:
        circuit = preparation(weights, rotation, ancillas=True)
        observable = observable.apply_layout(list(range(rotation.num_qubits)), circuit.num_qubits)
        flips = ()
        values = np.empty((1, 0))
        weights = np.ones(1)
    else:
        circuit, flips, values = from_basis_states(rotation)
        kept = weights > _UNMEASURED_WEIGHT / len(weights)
        values, weights = values[kept], weights[kept]
    paulis, coefficients = pauli_table([observable])
    runner = PrimitiveRunner(primitive, circuit, paulis, flips, pass_manager)
    means, variances = runner.weighted_sum(values, coefficients[:, 0])
    mean = weights @ means
    variance = weights**2 @ variances
    if num_samples == 1:
        variance = np.inf  # One draw says nothing of the spread between the states.
    elif num_samples is not None:
        variance += weights @ (means - mean) ** 2 / (num_samples - 1)
    return MeasuredValue(mean, np.sqrt(variance))
