"""The rotation of a Hamiltonian vector, as a Qiskit gate."""

from collections import defaultdict
from typing import Any

import numpy as np
from qiskit.circuit import CircuitError, ControlledGate, Gate, ParameterExpression, QuantumCircuit
from qiskit.quantum_info import SparsePauliOp
from scipy import sparse

from .. import _checks
from ..algebra import Hermitian, OperatorLike, as_hermitian, rotation_unitary
from ..algebra.operators import MAX_DENSE_DIM
from .axis import BasisStep, PauliStep, commuting_parts, name_and_label
from .internals import DefinedByAngle
from .synthesis import Angle, append_pauli_rotation, append_two_qubit_rotations, append_unitary

MAX_GATES = 1_000_000  # in a circuit that the package builds
# Qiskit's expressions silently lose a factor, or the value that is bound, beyond this size.
_MAX_SYMBOLIC_SCALE = 1e12
# A product of sparse rotations beats diagonalising above this many levels, up to so many terms.
_MAX_DIAGONALISED_DIM = 64
_MAX_MULTIPLIED_TERMS_PER_QUBIT = 10


class HamiltonianRotationGate(DefinedByAngle):
    """The rotation ``exp(-i θ M / 2)`` about a Hermitian axis M.

    It turns a Hamiltonian H into ``U H U†`` and carries the ground state along. The matrix and the
    definition are exact for every axis, including sums of terms that do not commute. With M = X,
    Y, Z or ZZ it equals RX, RY, RZ or RZZ.

    Args:
        axis: Any operator, or a Gell-Mann vector; it is never rescaled. A D-level axis acts on the
            lowest D levels of its qubits.
        theta: The angle, a number or a parameter expression.
        label: The text in drawings; by default it shows the axis.

    Raises:
        ValueError: If the axis is not Hermitian, or the angle is not finite.

    >>> HamiltonianRotationGate([1, 0, 1], 0.5).label
    'R[X+Z]'
    """

    def __init__(self, axis: OperatorLike, theta: Angle, *, label: str | None = None) -> None:
        self._axis = as_hermitian(axis, "axis")
        name, default = name_and_label(self._axis)
        super().__init__(name, self._axis.num_qubits, [theta], default if label is None else label)

    @property
    def axis(self) -> Hermitian:
        """The axis, with read-only ``.matrix`` and ``.paulis`` forms."""
        return self._axis

    def validate_parameter(self, parameter: Any) -> Angle:
        """Check an angle, as Qiskit does whenever one is set.

        Args:
            parameter: A parameter expression, or a real and finite number.

        Returns:
            The expression, or the number as a float.
        """
        if isinstance(parameter, ParameterExpression):
            return super().validate_parameter(parameter)
        return _checks.real(parameter, "theta")

    def _circuit_for(self, theta: Angle) -> QuantumCircuit:
        """Return the definition that the gate would have with this angle."""
        return _definition(self._axis, theta, num_controls=0)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        size = 2**self.num_qubits
        if size > MAX_DENSE_DIM:  # On this error, Qiskit's simulators turn to the definition.
            raise CircuitError(f"A matrix of {size} levels is above the limit of {MAX_DENSE_DIM}.")
        return np.asarray(rotation_on_qubits(self._axis, float(self.params[0])), dtype)

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, HamiltonianRotationGate)
            and self.name == other.name
            and self._has_angle_of(other)
        )

    def __repr__(self) -> str:
        axis = name_and_label(self._axis)[1].removeprefix("R[").removesuffix("]")
        return f"HamiltonianRotationGate({axis}, {self.params[0]})"

    def inverse(self, annotated: bool = False) -> "HamiltonianRotationGate":
        """Return the rotation by −θ.

        Args:
            annotated: Qiskit's request for a lazy inverse. The exact one is as cheap, and is given.

        Returns:
            The inverse gate.

        >>> HamiltonianRotationGate("X", 0.5).inverse()
        HamiltonianRotationGate(X, -0.5)
        """
        return self.power(-1)

    def power(self, exponent: float, annotated: bool = False) -> "HamiltonianRotationGate":
        """Return the rotation by ``exponent * θ``.

        Args:
            exponent: Any real number.
            annotated: Qiskit's request for a lazy power. The exact one is as cheap, and is given.

        Returns:
            The gate, about the same axis.

        >>> HamiltonianRotationGate("X", 8).power(0.5)
        HamiltonianRotationGate(X, 4.0)
        """
        return HamiltonianRotationGate(self._axis, exponent * self.params[0])

    def control(
        self,
        num_ctrl_qubits: int = 1,
        label: str | None = None,
        ctrl_state: int | str | None = None,
        annotated: bool | None = None,
    ) -> Gate:
        """Return the exact controlled rotation, with the control qubits first.

        Args:
            num_ctrl_qubits: The number of controls.
            label: The text in drawings.
            ctrl_state: The value of the controls for which the rotation acts; all ones by default.
            annotated: Whether to return Qiskit's lazy ``AnnotatedOperation``.

        Returns:
            The controlled gate. Its angle may stay symbolic.

        >>> HamiltonianRotationGate("XX", 0.5).control(2).num_qubits
        4
        """
        if not _checks.integer(num_ctrl_qubits, "num_ctrl_qubits", 0):
            return self.copy()
        if annotated:
            return super().control(num_ctrl_qubits, label, ctrl_state, annotated=True)
        return _ControlledRotation(
            f"c{num_ctrl_qubits}_{self.name}",
            num_ctrl_qubits + self.num_qubits,
            self.params,
            label,
            num_ctrl_qubits,
            ctrl_state=ctrl_state,
            base_gate=self,
        )


class _ControlledRotation(DefinedByAngle, ControlledGate):
    def _circuit_for(self, theta: Angle) -> QuantumCircuit:
        return _definition(self.base_gate.axis, theta, self.num_ctrl_qubits)


def rotation_on_qubits(axis: Hermitian, theta: float) -> np.ndarray:
    """Return ``exp(-i theta axis / 2)`` on whole qubits; the levels above a qudit's stay put."""
    num_qubits = axis.num_qubits
    if axis.is_pauli_sum and axis.dim > _MAX_DIAGONALISED_DIM:
        strings, blocks = commuting_parts(axis)
        if not blocks and len(strings) <= _MAX_MULTIPLIED_TERMS_PER_QUBIT * num_qubits:
            return _sparse_product(strings, theta, num_qubits)
    matrix = np.eye(2**num_qubits, dtype=complex)
    matrix[: axis.dim, : axis.dim] = rotation_unitary(axis, theta)
    return matrix


def _sparse_product(steps: list[PauliStep], theta: float, num_qubits: int) -> np.ndarray:
    matrix = sparse.eye_array(2**num_qubits, dtype=complex, format="csr")
    for label, qubits, weight in steps:
        half = weight * theta / 2
        terms = [("", [], np.cos(half)), (label, qubits, -1j * np.sin(half))]
        matrix = SparsePauliOp.from_sparse_list(terms, num_qubits).to_matrix(sparse=True) @ matrix
    return matrix.toarray()


def _definition(axis: Hermitian, theta: Angle, num_controls: int) -> QuantumCircuit:
    """Return the exact circuit of a rotation, whose first qubits are its controls."""
    circuit = QuantumCircuit(num_controls + axis.num_qubits)
    is_symbolic = isinstance(theta, ParameterExpression)
    # A matrix that is known in full is synthesised once, where V† and V would be two.
    is_known = not is_symbolic and not num_controls
    if is_known and not axis.is_pauli_sum and axis.num_qubits <= 2:
        append_unitary(circuit, rotation_on_qubits(axis, theta), range(axis.num_qubits))
        return circuit
    if is_symbolic:
        _check_scale(axis)
    strings, blocks = commuting_parts(axis)
    if not num_controls:
        strings = _append_shared_pairs(circuit, strings, theta)
    for step in strings:
        _append_step(circuit, step, theta, num_controls)
    for block in blocks:
        if is_known:
            append_unitary(circuit, rotation_unitary(block.axis, theta), block.qubits)
        else:
            for factor in block.steps():
                _append_step(circuit, factor, theta, num_controls)
    if not circuit.data:  # Parameter-shift gradients need a gate that holds the angle.
        circuit.rz(theta, 0)
        circuit.rz(-theta, 0)
    return circuit


def _check_scale(axis: Hermitian) -> None:
    """Refuse an axis whose weights Qiskit cannot multiply a symbol by."""
    scale = abs(axis.paulis.coeffs).max()
    if scale and not 1 / _MAX_SYMBOLIC_SCALE <= scale <= _MAX_SYMBOLIC_SCALE:
        raise ValueError(
            f"Qiskit cannot multiply a symbolic theta by an axis of size {scale:.3g}. Bind theta "
            "first, or give the axis in units that make it between 1e-12 and 1e12."
        )


def _append_shared_pairs(
    circuit: QuantumCircuit, strings: list[PauliStep], theta: Angle
) -> list[PauliStep]:
    """Append the strings that share a pair of qubits, and so their CX gates. Return the others."""
    by_qubits = defaultdict(list)
    for step in strings:
        by_qubits[tuple(step.qubits)].append(step)
    others = []
    for qubits, steps in by_qubits.items():
        if len(qubits) == 2 and len(steps) > 1:
            angles = [step.weight * theta for step in steps]
            append_two_qubit_rotations(circuit, [step.label for step in steps], qubits, angles)
        else:
            others += steps
    return others


def _append_step(
    circuit: QuantumCircuit, step: PauliStep | BasisStep, theta: Angle, num_controls: int
) -> None:
    qubits = [num_controls + qubit for qubit in step.qubits]
    if isinstance(step, BasisStep):  # V† and V cancel where the controls are off.
        append_unitary(circuit, step.matrix, qubits)
    elif step.weight:
        angle = theta if step.weight == 1 else step.weight * theta
        append_pauli_rotation(circuit, step.label, qubits, angle, range(num_controls))
