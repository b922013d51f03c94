"""The result of a circuit fit, which can also be run as a track."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from qiskit.circuit import QuantumCircuit
from qiskit.quantum_info import DensityMatrix, SparsePauliOp

from ...algebra import Hermitian, as_hermitian
from ...dynamics import Track
from ..qubits import OperatorState


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class CircuitThermalState(OperatorState):
    """A thermal state whose eigenbasis is a circuit. Its ``free_energy`` is an upper bound.

    Attributes:
        excess: How far ``free_energy`` lies above the exact one: T times the relative entropy.
        parameters: The fitted values of the circuit's parameters.
        basis_states: The basis state that the circuit turns into each of ``vectors``.
        rotations: The circuit, as ``(axis, angle, qubits)``.
    """

    excess: float
    parameters: np.ndarray
    basis_states: np.ndarray
    rotations: tuple[tuple[Hermitian, float, tuple[int, ...]], ...]

    def initial_state(self) -> DensityMatrix:
        """Return diag(p), the mixture of basis states from which the circuit and track start."""
        return DensityMatrix(np.diag(self.probabilities[self.basis_states.argsort()]))

    def track(self) -> Track:
        """Return the rotations as a track, to be evolved from :meth:`initial_state`.

        It starts from ``-Σ 2^q Z_q``, whose levels are all distinct. Under ``-ΣZ``, degenerate
        levels with different weights would mix however slow the run.
        """
        width = len(self.vectors).bit_length() - 1
        ladder = [("Z", [qubit], -(2**qubit)) for qubit in range(width)]
        return Track(SparsePauliOp.from_sparse_list(ladder, width), self.rotations)

    def _eigenbasis(self) -> tuple[np.ndarray, QuantumCircuit]:
        return self.probabilities[self.basis_states.argsort()], self.track().to_circuit()

    def __repr__(self) -> str:
        bound = f"rotations={len(self.rotations)}, F is an upper bound by {self.excess:.2g})"
        return super().__repr__().partition("missing_weight")[0] + bound

    def _to_record(self) -> dict[str, Any]:
        rotations = [
            [axis.paulis.paulis.to_labels(), axis.paulis.coeffs.real.tolist(), angle, qubits]
            for axis, angle, qubits in self.rotations
        ]
        return super()._to_record() | {"rotations": rotations}

    @classmethod
    def _from_record(cls, record: dict[str, Any]) -> Self:
        rotations = tuple(
            (as_hermitian(SparsePauliOp(labels, weights)), angle, tuple(qubits))
            for labels, weights, angle, qubits in record["rotations"]
        )
        return super()._from_record(record | {"rotations": rotations})
