"""The steps that any unitary circuit is read as, and what can be measured after them."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from qiskit.circuit import Gate, Parameter
from qiskit.quantum_info import SparseObservable, SparsePauliOp

from ...algebra import Hermitian, as_hermitian
from ...algebra.operators import check_dense, expanded
from ..synthesis import Angle

Qubits = tuple[int, ...]


class RotationStep(NamedTuple):
    """``exp(-i angle axis / 2)`` on some qubits."""

    axis: Hermitian
    angle: Angle
    qubits: Qubits

    def inverse(self) -> "RotationStep":
        """Return the step that undoes this one."""
        return self._replace(angle=-self.angle)

    def controlled(self, controls: Qubits, value: int) -> "RotationStep":
        """Return the step that acts only where the controls have this value."""
        axis = _projector(controls, value).tensor(self.axis.paulis)
        return RotationStep(as_hermitian(axis), self.angle, self.qubits + controls)


class Phase(NamedTuple):
    """A factor ``exp(i angle)``, which matters only under a control."""

    angle: Angle
    qubits: Qubits = ()

    def inverse(self) -> "Phase":
        """Return the step that undoes this one."""
        return Phase(-self.angle)

    def controlled(self, controls: Qubits, value: int) -> RotationStep:
        """Return the step that acts only where the controls have this value."""
        return RotationStep(as_hermitian(_projector(controls, value)), -2 * self.angle, controls)


class Fixed(NamedTuple):
    """A matrix without free parameters, and the standard gate that it is, if it is one."""

    matrix: np.ndarray
    qubits: Qubits
    standard_gate: Gate | None = None

    def inverse(self) -> "Fixed":
        """Return the step that undoes this one."""
        gate = self.standard_gate
        is_own_inverse = np.array_equal(self.matrix, self.matrix.conj().T)
        return Fixed(self.matrix.conj().T, self.qubits, gate if is_own_inverse else None)

    def controlled(self, controls: Qubits, value: int) -> "Fixed":
        """Return the step that acts only where the controls have this value."""
        size = len(self.matrix)
        check_dense(size << len(controls))
        matrix = np.eye(size << len(controls), dtype=complex)
        block = slice(value * size, (value + 1) * size)
        matrix[block, block] = self.matrix
        return Fixed(matrix, self.qubits + controls)


class Unbound(NamedTuple):
    """A gate that has a matrix only once it is bound, as a function of its parameters' values."""

    matrix_at: Callable[[np.ndarray], np.ndarray]
    parameters: list[Parameter]
    qubits: Qubits

    def inverse(self) -> "Unbound":
        """Return the step that undoes this one."""
        return self._replace(matrix_at=lambda values: self.matrix_at(values).conj().T)

    def controlled(self, controls: Qubits, value: int) -> "Unbound":
        """Return the step that acts only where the controls have this value."""

        def matrix_at(values: np.ndarray) -> np.ndarray:
            return Fixed(self.matrix_at(values), self.qubits).controlled(controls, value).matrix

        return Unbound(matrix_at, self.parameters, self.qubits + controls)


class Amplitudes(NamedTuple):
    """Fresh qubits take the state whose amplitudes are these values, normalised."""

    values: list[Any]
    qubits: Qubits


Step = RotationStep | Phase | Fixed | Unbound | Amplitudes


class Outcomes(NamedTuple):
    """Outputs that are probabilities. ``labels[k]`` is the output for the value k of the qubits."""

    qubits: list[int]
    labels: np.ndarray
    num_outputs: int

    def of_basis_states(self, simulated: list[int], masks: list[int]) -> np.ndarray:
        """Return each basis state's output. A simulated qubit is the parity under its mask."""
        mask_of = dict(zip(simulated, masks, strict=True))
        states = np.arange(2 ** len(simulated))
        values = np.zeros_like(states)
        for bit, qubit in enumerate(self.qubits):
            parities = np.bitwise_count(states & mask_of.get(qubit, 0)) & 1  # An idle one stays 0.
            values |= parities.astype(int) << bit
        return self.labels[values]


def within_light_cone(steps: list[Step], measured: list[int]) -> list[Step]:
    """Return the steps that can affect the measured qubits. The others cancel in ⟨ψ|O|ψ⟩."""
    cone = set(measured)
    kept = []
    for step in reversed(steps):
        if not cone.isdisjoint(step.qubits):
            cone.update(step.qubits)
            kept.append(step)
    return kept[::-1]


def _projector(controls: Qubits, value: int) -> SparsePauliOp:
    return expanded(SparseObservable(format(value, f"0{len(controls)}b")), "a controlled gate")
