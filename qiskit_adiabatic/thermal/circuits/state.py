"""The result of a circuit fit, which can also be run as a track."""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from qiskit.circuit import QuantumCircuit
from qiskit.circuit.library import get_standard_gate_name_mapping
from qiskit.quantum_info import DensityMatrix, SparsePauliOp

from ...algebra import Hermitian, as_hermitian
from ...dynamics import Track
from ..qubits import OperatorState
from .problem import least_free_energy

Gates = tuple[tuple[str, tuple[float, ...], tuple[int, ...]], ...]
_STANDARD_GATES = get_standard_gate_name_mapping()


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class CircuitThermalState(OperatorState):
    """A state U diag(p) U† whose U is a circuit. Its ``free_energy`` is an upper bound.

    Attributes:
        excess: How far ``free_energy`` lies above the exact one: T times the relative entropy.
        parameters: The fitted values of a given circuit's parameters, or else the angles.
        basis_states: The basis state that the circuit turns into each of ``vectors``.
        rotations: U, as ``(axis, angle, qubits)``.
        gates: A grown or synthesised U in CX and one-qubit gates, as ``(name, angles, qubits)``.
        exact_levels: The operator's true spectrum.
        noisy_fidelity: With a ``backend``, the fidelity with the Gibbs state under its noise.

    >>> from qiskit_adiabatic.thermal import fit_circuit_qvi
    >>> fit_circuit_qvi("X", temperature=1.0, seed=0).circuit().count_ops()["cx"]
    1
    """

    excess: float
    parameters: np.ndarray
    basis_states: np.ndarray
    rotations: tuple[tuple[Hermitian, float, tuple[int, ...]], ...]
    gates: Gates | None = None
    exact_levels: np.ndarray | None = None
    noisy_fidelity: float | None = None

    def at(self, temperature: float, tolerance: float | None = None) -> Self:
        """Return the same U with Boltzmann's weights for another temperature.

        Those can take more CX gates to load than the fitted ones did.

        Args:
            temperature: The new T, in units of energy.
            tolerance: The largest weight that the levels left out may have there. Only the circuit
                of a pure state leaves any out.

        Returns:
            The state, with its new ``excess``. That is NaN if the exact levels were not saved.

        >>> from qiskit_adiabatic.thermal import fit_circuit_qvi
        >>> fit_circuit_qvi("X", temperature=1.0, seed=0).at(2.0).excess < 1e-6
        True
        """
        state = super().at(temperature, tolerance)
        excess = math.nan
        if self.exact_levels is not None:
            excess = excess_over_exact(state.free_energy, self.exact_levels, state.temperature)
        return replace(state, excess=excess, noisy_fidelity=None)

    def initial_state(self) -> DensityMatrix:
        """Return diag(p), the mixture of basis states from which the circuit and track start."""
        return DensityMatrix(np.diag(self._weights()))

    def track(self) -> Track:
        """Return the rotations as a track, to be evolved from :meth:`initial_state`.

        It starts from ``-Σ 2^q Z_q``, whose levels are all distinct. Under ``-ΣZ``, degenerate
        levels with different weights would mix however slow the run.

        Returns:
            The track.
        """
        ladder = [("Z", [qubit], -(2**qubit)) for qubit in range(self._num_qubits)]
        return Track(SparsePauliOp.from_sparse_list(ladder, self._num_qubits), self.rotations)

    @property
    def _num_qubits(self) -> int:
        return len(self.vectors).bit_length() - 1

    def _weights(self) -> np.ndarray:
        """Return p for every basis state."""
        return np.bincount(self.basis_states, self.probabilities, len(self.vectors))

    def _eigenbasis(self) -> tuple[np.ndarray, QuantumCircuit]:
        if self.gates is None:
            return self._weights(), self.track().to_circuit()
        circuit = QuantumCircuit(self._num_qubits)
        for name, angles, qubits in self.gates:
            circuit.append(_STANDARD_GATES[name].base_class(*angles), qubits, copy=False)
        return self._weights(), circuit

    def _describe_fit(self) -> str:
        return (
            f"free_energy={self.free_energy:.10g}, rotations={len(self.rotations)}, "
            f"F is an upper bound by {self.excess:.2g}"
        )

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
        gates = record.get("gates")
        if gates is not None:
            gates = tuple((name, tuple(angles), tuple(qubits)) for name, angles, qubits in gates)
        return super()._from_record(record | {"rotations": rotations, "gates": gates})


def gates_of(circuit: QuantumCircuit) -> Gates:
    """Return a circuit of standard gates as plain values, which cannot change and can be saved."""
    number_of = {qubit: number for number, qubit in enumerate(circuit.qubits)}
    return tuple(
        (item.name, tuple(item.params), tuple(number_of[qubit] for qubit in item.qubits))
        for item in circuit.data
    )


def excess_over_exact(free_energy: float, exact_levels: np.ndarray, temperature: float) -> float:
    """Return how far a free energy lies above that of an ascending spectrum."""
    exact = exact_levels[0]
    if temperature:
        exact += temperature * least_free_energy((exact_levels - exact) / temperature)
    return float(max(free_energy - exact, 0.0))
