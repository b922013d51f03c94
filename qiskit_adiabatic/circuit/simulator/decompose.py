"""Read any unitary circuit as rotations and fixed gates, up to its global phase."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from qiskit.circuit import (
    AnnotatedOperation,
    Barrier,
    ControlModifier,
    InverseModifier,
    ParameterExpression,
    QuantumCircuit,
    Qubit,
)
from qiskit.circuit.library import HamiltonianGate, PauliEvolutionGate, UGate
from qiskit.quantum_info import Operator, SparseObservable, SparsePauliOp

from ...algebra import Hermitian, as_hermitian, unitary_to_rotation
from ..gate import Angle, HamiltonianRotationGate

_MAX_FIXED_QUBITS = 4  # wider gates are read through their definition, unless given as a matrix
_AXES = {f"r{label.lower()}": label for label in ("X", "Y", "Z", "XX", "YY", "ZZ")}
_AXES |= {"p": "Z", "u1": "Z", "rzx": "XZ"}
_AXES |= {f"cr{label.lower()}": SparseObservable(label + "1") for label in "XYZ"}
_AXES |= {"cp": -2 * SparseObservable("11")}
_STANDARD_AXES = {name: as_hermitian(axis) for name, axis in _AXES.items()}


class Rotation(NamedTuple):
    """``exp(-i angle axis / 2)`` on some qubits."""

    axis: Hermitian
    angle: Angle
    qubits: tuple[int, ...]


class Fixed(NamedTuple):
    """An operation without free parameters, whose matrix ``Operator`` can give."""

    operation: Any
    qubits: tuple[int, ...]


def from_zero(circuit: QuantumCircuit) -> tuple[QuantumCircuit, list[int]]:
    """Return the circuit as it acts on ``|0>``, and the qubits that it uses (at least one).

    A reset of a fresh qubit does nothing there, so a leading ``initialize`` is unitary.
    """
    used: set[Qubit] = set()
    leading = {}
    for index, item in enumerate(circuit.data):
        if item.name in ("reset", "initialize") and used.isdisjoint(item.qubits):
            leading[index] = item
        if item.name not in ("barrier", "delay", "reset"):
            used.update(item.qubits)
    if leading:
        circuit = circuit.copy()
    for index, item in leading.items():
        step = item.operation.definition.data[-1].operation if item.name != "reset" else Barrier(1)
        circuit.data[index] = item.replace(operation=step)
    return circuit, [index for index, qubit in enumerate(circuit.qubits) if qubit in used] or [0]


def read(circuit: QuantumCircuit, qubits: Sequence[int] = ()) -> Iterator[Rotation | Fixed]:
    """Yield the circuit's steps, on ``qubits`` if given. Other gates give way to definitions."""
    place = dict(zip(circuit.qubits, qubits or range(circuit.num_qubits), strict=True))
    for item in circuit.data:
        targets = tuple(place[qubit] for qubit in item.qubits)
        if item.is_standard_gate() and item.name in _STANDARD_AXES:
            yield Rotation(_STANDARD_AXES[item.name], item.params[0], targets)
        elif targets and item.name not in ("barrier", "delay"):
            yield from _read_operation(item.operation, targets)


def _read_operation(operation: Any, qubits: tuple[int, ...]) -> Iterator[Rotation | Fixed]:
    if isinstance(operation, AnnotatedOperation):
        yield from _read_operation(_resolved(operation), qubits)
        return
    params = getattr(operation, "params", [])
    bound = not any(isinstance(p, ParameterExpression) and p.parameters for p in params)
    small = len(qubits) <= _MAX_FIXED_QUBITS or operation.name == "unitary"
    if isinstance(operation, HamiltonianRotationGate):
        yield Rotation(operation.axis, params[0], qubits)
    elif isinstance(operation, PauliEvolutionGate):  # Its own definition is only Trotterised.
        parts = operation.operator if isinstance(operation.operator, list) else [operation.operator]
        axis = SparsePauliOp.sum([as_hermitian(part).paulis for part in parts])
        yield Rotation(as_hermitian(axis), 2 * params[0], qubits)
    elif isinstance(operation, HamiltonianGate):
        yield Rotation(as_hermitian(params[0]), 2 * params[1], qubits)
    elif operation.name == "clifford":
        yield from read(operation.to_circuit(), qubits)
    elif bound and small and hasattr(operation, "__array__"):
        yield Fixed(operation, qubits)
    elif isinstance(operation, UGate):
        for axis, index in ("Z", 2), ("Y", 0), ("Z", 1):
            yield Rotation(as_hermitian(axis), params[index], qubits)
    elif getattr(operation, "definition", None) is not None:
        yield from read(operation.definition, qubits)
    elif bound and hasattr(operation, "__array__"):
        yield Fixed(operation, qubits)
    else:
        raise ValueError(
            f"circuit must be unitary, but '{operation.name}' has neither a matrix nor a "
            "definition. Remove measurements, resets and control flow."
        )


def _resolved(annotated: AnnotatedOperation) -> Any:
    operation = annotated.base_op
    for modifier in annotated.modifiers:
        if isinstance(modifier, InverseModifier):
            operation = operation.inverse()
        elif isinstance(modifier, ControlModifier):
            count, state = modifier.num_ctrl_qubits, modifier.ctrl_state
            operation = operation.control(count, ctrl_state=state, annotated=False)
        else:
            operation = operation.power(modifier.power)
    return operation


def rotations_of(circuit: QuantumCircuit) -> list[tuple[Hermitian, float, tuple[int, ...]]]:
    """Return a bound circuit as (axis, angle, qubits), with the shortest turn for a fixed gate."""
    if circuit.parameters:
        names = ", ".join(parameter.name for parameter in circuit.parameters[:5])
        raise ValueError(f"circuit must be bound, but has free parameters: {names}.")
    rotations = []
    for step in read(circuit):
        if isinstance(step, Fixed):
            vector, angle = unitary_to_rotation(Operator(step.operation))
            step = Rotation(as_hermitian(vector), angle, step.qubits)
        rotations.append((step.axis, float(step.angle), step.qubits))
    return rotations
