"""The rotation of a Hamiltonian vector, as a Qiskit gate."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np
from qiskit.circuit import (
    CircuitError,
    ControlledGate,
    Gate,
    Parameter,
    ParameterExpression,
    QuantumCircuit,
)
from qiskit.circuit.library import UnitaryGate
from qiskit.quantum_info import SparsePauliOp
from scipy import sparse

from .. import _checks
from ..algebra import Hermitian, OperatorLike, as_hermitian, rotation_unitary
from ..algebra.operators import MAX_DENSE_DIM
from .axis import BasisStep, PauliStep, factorise, name_and_label

Angle: TypeAlias = float | ParameterExpression
MAX_GATES = 1_000_000  # in a circuit that the package builds
_STANDARD = {"X": "rx", "Y": "ry", "Z": "rz", "XX": "rxx", "YY": "ryy", "ZZ": "rzz"}


class _DefinedByAngle(Gate):
    """What the gate and its controlled form share: a definition that follows ``params``."""

    def _circuit(self, theta: Angle) -> QuantumCircuit:
        raise NotImplementedError

    def _define(self) -> None:
        self.definition = self._circuit(self.params[0])

    @property
    def params(self) -> list[Angle]:
        """The angle, in a list."""
        return super().params

    @params.setter
    def params(self, parameters: list[Angle]) -> None:
        super(_DefinedByAngle, type(self)).params.fset(self, parameters)
        self._definition = None

    def reverse_ops(self) -> Gate:
        """Return a copy: like a standard gate, a rotation is one operation."""
        return self.copy()

    def _qasm_decomposition(self) -> Gate:
        # Both OpenQASM exporters write the definition as the body and params at the call, so the
        # body must hold a formal parameter. OpenQASM 2 export always calls it "param0".
        formal = self.copy()
        formal.params = [Parameter("param0")]
        gate = Gate(self.name, self.num_qubits, self.params)
        gate.definition = formal.definition
        return gate


class HamiltonianRotationGate(_DefinedByAngle):
    """The rotation ``exp(-i θ M / 2)`` about a Hermitian axis M.

    It turns a Hamiltonian H into ``U H U†`` and carries the ground state along. The matrix and the
    definition are exact for every axis, including sums of terms that do not commute. With M = X,
    Y, Z or ZZ it equals RX, RY, RZ or RZZ.

    Args:
        axis: Any operator, or a Gell-Mann vector; it is never rescaled. A D-level axis acts on the
            lowest D levels of its qubits.
        theta: The angle, a number or a parameter expression.
        label: The text in drawings; by default it shows the axis.

    >>> HamiltonianRotationGate([1, 0, 1], 0.5).label
    'R[X+Z]'
    """

    def __init__(self, axis: OperatorLike, theta: Angle, *, label: str | None = None) -> None:
        self._axis = as_hermitian(axis, "axis")
        name, default = name_and_label(self._axis)
        super().__init__(name, self._axis.num_qubits, [theta], default if label is None else label)

    @property
    def axis(self) -> Hermitian:
        """The axis, with ``.matrix`` and ``.paulis`` forms."""
        return self._axis

    def validate_parameter(self, parameter: Any) -> Angle:
        """Return the angle if it is symbolic, or real and finite."""
        if isinstance(parameter, ParameterExpression):
            return super().validate_parameter(parameter)
        return _checks.real(parameter, "theta")

    def _circuit(self, theta: Angle) -> QuantumCircuit:
        return _rotation_circuit(self._axis, theta, 0)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        size = 2**self.num_qubits
        if size > MAX_DENSE_DIM:  # On this error, Qiskit's simulators turn to the definition.
            raise CircuitError(f"A matrix of {size} levels is above the limit of {MAX_DENSE_DIM}.")
        if self._axis.is_pauli_sum and size > 64:
            steps = factorise(self._axis)
            turns = [step for step in steps if isinstance(step, PauliStep)]
            if len(turns) == len(steps) <= 10 * self.num_qubits:  # Cheaper than diagonalising.
                return np.asarray(_product(turns, float(self.params[0]), self.num_qubits), dtype)
        matrix = np.eye(size, dtype=complex)
        dim = self._axis.dim
        matrix[:dim, :dim] = rotation_unitary(self._axis, float(self.params[0]))
        return np.asarray(matrix, dtype)

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, HamiltonianRotationGate)
            and self.name == other.name
            and self._compare_parameters(other)
        )

    def __repr__(self) -> str:
        return f"HamiltonianRotationGate({name_and_label(self._axis)[1][2:-1]}, {self.params[0]})"

    def inverse(self, annotated: bool = False) -> "HamiltonianRotationGate":
        """Return the rotation by −θ."""
        return self.power(-1)

    def power(self, exponent: float, annotated: bool = False) -> "HamiltonianRotationGate":
        """Return the rotation by ``exponent * θ``."""
        return HamiltonianRotationGate(self._axis, exponent * self.params[0])

    def control(
        self,
        num_ctrl_qubits: int = 1,
        label: str | None = None,
        ctrl_state: int | str | None = None,
        annotated: bool | None = None,
    ) -> Gate:
        """Return the exact controlled rotation, with the control qubits first."""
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


class _ControlledRotation(_DefinedByAngle, ControlledGate):
    def _circuit(self, theta: Angle) -> QuantumCircuit:
        return _rotation_circuit(self.base_gate.axis, theta, self.num_ctrl_qubits)


def _product(steps: list[PauliStep], theta: float, num_qubits: int) -> np.ndarray:
    """Return the matrix of these rotations, by sparse products."""
    matrix = sparse.eye_array(2**num_qubits, dtype=complex, format="csr")
    for label, qubits, weight in steps:
        half = weight * theta / 2
        terms = [("", [], np.cos(half)), (label, qubits, -1j * np.sin(half))]
        matrix = SparsePauliOp.from_sparse_list(terms, num_qubits).to_matrix(sparse=True) @ matrix
    return matrix.toarray()


def _rotation_circuit(axis: Hermitian, theta: Angle, controls: int) -> QuantumCircuit:
    scale = abs(axis.paulis.coeffs).max()
    if isinstance(theta, ParameterExpression) and scale and not 1e-12 <= scale <= 1e12:
        raise ValueError(  # Its expressions would lose the factor or the value without a word.
            f"Qiskit cannot multiply a symbolic theta by an axis of size {scale:.3g}. Bind theta "
            "first, or give the axis in units that make it between 1e-12 and 1e12."
        )
    circuit = QuantumCircuit(controls + axis.num_qubits)
    for step in factorise(axis):
        qubits = [controls + qubit for qubit in step.qubits]
        if isinstance(step, BasisStep):
            circuit.append(UnitaryGate(step.matrix, check_input=False), qubits, copy=False)
        else:
            _append_pauli(circuit, step._replace(qubits=qubits), theta, list(range(controls)))
    if not circuit.data:  # Parameter-shift gradients need a gate that holds the angle.
        circuit.rz(theta, 0)
        circuit.rz(-theta, 0)
    return circuit


def _append_pauli(circuit: QuantumCircuit, step: PauliStep, theta: Angle, controls: list) -> None:
    angle = theta if step.weight == 1 else step.weight * theta
    if not step.label:
        if len(controls) > 1:
            circuit.mcp(-angle / 2, controls[1:], controls[0])
        elif controls:
            circuit.p(-angle / 2, controls[0])
        elif step.weight:
            circuit.global_phase -= angle / 2
    elif step.label in _STANDARD and not controls:
        getattr(circuit, _STANDARD[step.label])(angle, *step.qubits)
    else:
        # Gather the string's eigenvalue on its last qubit, rotate that, and undo the gathering.
        last, ladder = step.qubits[-1], list(pairwise(step.qubits))
        _turn_to_z(circuit, step, circuit.sx)
        for pair in ladder:
            circuit.cx(*pair)
        if controls:
            for half in angle / 2, -angle / 2:
                circuit.rz(half, last)
                circuit.mcx(controls, last)
        else:
            circuit.rz(angle, last)
        for pair in reversed(ladder):
            circuit.cx(*pair)
        _turn_to_z(circuit, step, circuit.sxdg)


def _turn_to_z(circuit: QuantumCircuit, step: PauliStep, for_y: Callable) -> None:
    for letter, qubit in zip(step.label, step.qubits, strict=True):
        if letter != "Z":
            (circuit.h if letter == "X" else for_y)(qubit)
