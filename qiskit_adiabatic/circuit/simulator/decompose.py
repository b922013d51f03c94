"""Read any unitary circuit as rotations and fixed matrices.

Operations are told apart by their type, never by their name, which is the user's to choose.
"""

from collections.abc import Sequence
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
from qiskit.circuit import (
    AnnotatedOperation,
    Barrier,
    CircuitInstruction,
    ControlModifier,
    Delay,
    Gate,
    InverseModifier,
    Measure,
    ParameterExpression,
    PowerModifier,
    QuantumCircuit,
    Reset,
)
from qiskit.circuit.library import (
    HamiltonianGate,
    Initialize,
    PauliEvolutionGate,
    PermutationGate,
    StatePreparation,
    UnitaryGate,
    get_standard_gate_name_mapping,
)
from qiskit.exceptions import QiskitError
from qiskit.quantum_info import Clifford, Operator, SparseObservable, SparsePauliOp
from qiskit.synthesis import synth_permutation_basic

from ... import _checks
from ...algebra import Hermitian, as_hermitian, unitary_to_rotation
from ...algebra.operators import check_dense
from ..gate import MAX_GATES, HamiltonianRotationGate
from ..internals import is_amplitude_encoding
from ..preparation import exact_definition
from .steps import Amplitudes, Fixed, Phase, Qubits, RotationStep, Step, Unbound

_MAX_FIXED_QUBITS = 4  # wider gates are read through their definition, unless given as a matrix
_AXES = {
    name: as_hermitian(axis)
    for name, axis in {
        **{f"r{label.lower()}": label for label in ("X", "Y", "Z", "XX", "YY", "ZZ")},
        **{f"cr{label.lower()}": SparseObservable(label + "1") for label in "XYZ"},
        "rzx": "XZ",
        "p": "Z",
        "u1": "Z",
        "cp": -2 * SparseObservable("11"),
    }.items()
}


class Decomposition(NamedTuple):
    """A circuit's steps, and the qubit that is finally measured into each classical bit."""

    steps: list[Step]
    measured: dict[int, int]


def read_from_zero(circuit: QuantumCircuit) -> Decomposition:
    """Read a circuit that starts from ``|0>``, where fresh qubits may be reset or initialised."""
    reader = _Reader(from_zero=True)
    reader.read_circuit(circuit, range(circuit.num_qubits), range(circuit.num_clbits))
    return Decomposition(reader.steps, reader.measured)


def read_unitary(circuit: QuantumCircuit, qubits: Sequence[int]) -> list[Step]:
    """Return the steps of a circuit that acts on any state of these qubits, without its phase."""
    reader = _Reader()
    reader.read_circuit(circuit, qubits, range(circuit.num_clbits))
    return reader.steps


def rotations_of(circuit: QuantumCircuit) -> list[tuple[Hermitian, Any, Qubits]]:
    """Return a circuit as (axis, angle, qubits), with the shortest turn for a fixed gate."""
    rotations = []
    for step in read_unitary(circuit, range(circuit.num_qubits)):
        if isinstance(step, Fixed):
            vector, angle = unitary_to_rotation(step.matrix)
            rotations.append((as_hermitian(vector), angle, step.qubits))
        elif isinstance(step, RotationStep):
            is_symbolic = isinstance(step.angle, ParameterExpression) and step.angle.parameters
            angle = step.angle if is_symbolic else float(step.angle)
            rotations.append((step.axis, angle, step.qubits))
        elif isinstance(step, Unbound):
            names = ", ".join(parameter.name for parameter in step.parameters)
            raise ValueError(f"circuit has a gate with no fixed axis, so bind {names} first.")
    return rotations


class _Reader:
    """Collects the steps of a circuit, and of the definitions within it."""

    def __init__(self, *, from_zero: bool = False, keep_phases: bool = False) -> None:
        self.steps: list[Step] = []
        self.measured: dict[int, int] = {}
        self._from_zero = from_zero
        self._keep_phases = keep_phases
        self._used: set[int] = set()
        self._finished: set[int] = set()  # the qubits that have been measured

    def read_circuit(
        self, circuit: QuantumCircuit, qubits: Sequence[int], clbits: Sequence[int] = ()
    ) -> None:
        """Read a circuit whose qubits and classical bits stand for these."""
        qubit_of = dict(zip(circuit.qubits, qubits, strict=True))
        clbit_of = dict(zip(circuit.clbits, clbits, strict=True))
        self._add_phase(circuit.global_phase)
        for item in circuit.data:
            targets = tuple([qubit_of[qubit] for qubit in item.qubits])
            if item.is_standard_gate():
                self._read_standard_gate(item, targets)
            else:
                self._read_operation(item.operation, targets, [clbit_of[b] for b in item.clbits])

    def _add(self, step: Step) -> None:
        if not self._finished.isdisjoint(step.qubits):
            raise _not_unitary("a gate follows a measurement of its qubit")
        self._used.update(step.qubits)
        self.steps.append(step)

    def _add_phase(self, angle: Any) -> None:
        if self._keep_phases and angle != 0:
            self._add(Phase(angle))

    def _are_fresh(self, qubits: Qubits) -> bool:
        return self._from_zero and self._used.isdisjoint(qubits)

    def _read_standard_gate(self, item: CircuitInstruction, qubits: Qubits) -> None:
        name, params = item.name, item.params
        if name in _AXES:
            self._add(RotationStep(_AXES[name], params[0], qubits))
            if name in ("p", "u1"):
                self._add_phase(params[0] / 2)
        elif name == "global_phase":
            self._add_phase(params[0])
        elif not params:
            gate, matrix = _constant_gate(name)
            self._add(Fixed(matrix, qubits, gate))
        elif not item.is_parameterized():
            self._add(Fixed(item.matrix, qubits, item.operation))
        elif name == "u":
            theta, phi, lam = params
            for axis, angle in ("rz", lam), ("ry", theta), ("rz", phi):
                self._add(RotationStep(_AXES[axis], angle, qubits))
            self._add_phase((phi + lam) / 2)
        else:
            self.read_circuit(item.operation.definition, qubits)

    def _read_operation(self, operation: Any, qubits: Qubits, clbits: Sequence[int] = ()) -> None:
        if isinstance(operation, HamiltonianRotationGate):
            self._add(RotationStep(operation.axis, operation.params[0], qubits))
        elif isinstance(operation, PauliEvolutionGate):  # Its own definition is only Trotterised.
            self._add(RotationStep(_evolution_axis(operation), 2 * operation.params[0], qubits))
        elif isinstance(operation, HamiltonianGate):
            matrix, time = operation.params
            self._add(RotationStep(as_hermitian(matrix), 2 * time, qubits))
        elif isinstance(operation, AnnotatedOperation):
            self._read_annotated(operation, qubits)
        elif isinstance(operation, Clifford):
            self.read_circuit(operation.to_circuit(), qubits)
        elif isinstance(operation, PermutationGate) and len(qubits) > _MAX_FIXED_QUBITS:
            self.read_circuit(synth_permutation_basic(operation.pattern), qubits)
        elif isinstance(operation, Measure) and self._from_zero:
            self.measured[clbits[0]] = qubits[0]
            self._finished.add(qubits[0])
        elif isinstance(operation, Reset | Initialize) and not self._are_fresh(qubits):
            raise _not_unitary(f"'{operation.name}' acts on a qubit that is in use")
        elif isinstance(operation, Initialize | StatePreparation):
            self.read_circuit(exact_definition(operation, self._are_fresh(qubits)), qubits)
        elif is_amplitude_encoding(operation) and self._are_fresh(qubits) and _is_free(operation):
            self._add(Amplitudes(list(operation.params), qubits))
        elif not isinstance(operation, Barrier | Delay | Reset):
            self._read_other(operation, qubits, clbits)

    def _read_other(self, operation: Any, qubits: Qubits, clbits: Sequence[int]) -> None:
        """Read an operation by its matrix if that is small, and otherwise by its definition."""
        has_matrix = hasattr(operation, "__array__")
        is_small = len(qubits) <= _MAX_FIXED_QUBITS or isinstance(operation, UnitaryGate)
        if has_matrix and is_small and not _is_free(operation):
            self._add_whole(operation, qubits)
        elif (definition := _definition_of(operation)) is not None:
            self.read_circuit(definition, qubits, clbits)
        elif has_matrix or (isinstance(operation, Gate) and _is_free(operation)):
            self._add_whole(operation, qubits)
        else:
            raise _not_unitary(f"'{operation.name}' has neither a matrix nor a definition")

    def _add_whole(self, operation: Any, qubits: Qubits) -> None:
        """Add an operation as one matrix, which Qiskit works out now or once it is bound."""
        check_dense(2 ** len(qubits))
        if _is_free(operation):
            circuit = _alone(operation)
            self._add(Unbound(partial(_bound_matrix, circuit), list(circuit.parameters), qubits))
        elif qubits:
            self._add(Fixed(Operator(operation).data, qubits))

    def _read_annotated(self, annotated: AnnotatedOperation, qubits: Qubits) -> None:
        """Apply the modifiers to the steps of the base operation, or else take its whole matrix."""
        powers = [each.power for each in annotated.modifiers if isinstance(each, PowerModifier)]
        if any(power % 1 for power in powers) or (
            len(qubits) <= _MAX_FIXED_QUBITS and not _is_free(annotated)
        ):
            self._add_whole(annotated, qubits)
            return
        num_controls = len(qubits) - annotated.base_op.num_qubits
        base = _Reader(keep_phases=True)
        base.read_circuit(_alone(annotated.base_op), qubits[num_controls:])
        steps: list[Any] = base.steps
        for modifier in annotated.modifiers:
            if isinstance(modifier, ControlModifier):  # Later controls stand in front.
                controls = qubits[num_controls - modifier.num_ctrl_qubits : num_controls]
                num_controls -= len(controls)
                if controls:
                    steps = [step.controlled(controls, modifier.ctrl_state) for step in steps]
            else:
                power = -1 if isinstance(modifier, InverseModifier) else int(modifier.power)
                steps = _repeated(steps, power)
        for step in steps:
            if isinstance(step, Phase):
                self._add_phase(step.angle)
            else:
                self._add(step)


def _repeated(steps: list[Any], power: int) -> list[Step]:
    remedy = "Use a smaller power."
    _checks.within_limit(len(steps) * abs(power), MAX_GATES, "The number of gates", remedy)
    if power < 0:
        steps = [step.inverse() for step in reversed(steps)]
    return steps * abs(power)


@cache
def _constant_gate(name: str) -> tuple[Gate, np.ndarray]:
    gate = get_standard_gate_name_mapping()[name]
    return gate, Operator(gate).data


def _evolution_axis(gate: PauliEvolutionGate) -> Hermitian:
    parts = gate.operator if isinstance(gate.operator, list) else [gate.operator]
    return as_hermitian(SparsePauliOp.sum([as_hermitian(part).paulis for part in parts]))


def _is_free(operation: Any) -> bool:
    """Return whether an operation has a parameter that is not bound."""
    params = getattr(operation, "params", [])
    return any(isinstance(param, ParameterExpression) and param.parameters for param in params)


def _definition_of(operation: Any) -> QuantumCircuit | None:
    """Return the definition, or None if there is none, or none until the operation is bound."""
    try:
        return getattr(operation, "definition", None)
    except (TypeError, QiskitError):
        if not _is_free(operation):
            raise
        return None


def _alone(operation: Any) -> QuantumCircuit:
    circuit = QuantumCircuit(operation.num_qubits)
    circuit.append(operation, circuit.qubits)
    return circuit


def _bound_matrix(circuit: QuantumCircuit, values: np.ndarray) -> np.ndarray:
    return Operator(circuit.assign_parameters(values)).data


def _not_unitary(cause: str) -> ValueError:
    return ValueError(
        f"circuit must be unitary, but {cause}. Remove control flow, and the measurements and "
        "resets among the gates."
    )
