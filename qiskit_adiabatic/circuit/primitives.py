"""Expectations and parameter-shift gradients through any V2 estimator or sampler."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from qiskit.circuit import ClassicalRegister, Parameter, QuantumCircuit
from qiskit.primitives import BaseEstimatorV2, BaseSamplerV2
from qiskit.quantum_info import PauliList, SparsePauliOp
from qiskit.transpiler import PassManager, generate_preset_pass_manager

Primitive: TypeAlias = BaseEstimatorV2 | BaseSamplerV2
# Shifts and their weights, for axes with eigenvalues ±1, and for those that also have 0.
_TWO_TERM = np.array([np.pi / 2]), np.array([0.5])
_FOUR_TERM = np.array([np.pi / 2, 3 * np.pi / 2]), np.array([2**0.5 + 1, 1 - 2**0.5]) / 32**0.5


def pauli_table(observables: Sequence[SparsePauliOp]) -> tuple[PauliList, np.ndarray]:
    """Return the distinct Paulis, and the matrix from their expectations to the observables'."""
    terms = SparsePauliOp.sum(list(observables))
    labels, rows = np.unique(terms.paulis.to_labels(), return_inverse=True)
    columns = np.repeat(np.arange(len(observables)), [len(o) for o in observables])
    matrix = np.zeros((len(labels), len(observables)))
    np.add.at(matrix, (rows, columns), terms.coeffs.real)
    return PauliList(labels.tolist()), matrix


def _default_pass_manager(primitive: Primitive) -> PassManager:
    # The V2 interface names no backend: Qiskit has a property, IBM Runtime a method, Aer neither.
    backend = getattr(primitive, "backend", getattr(primitive, "_backend", None))
    backend = backend() if callable(backend) else backend
    if backend is None:
        basis = ["rx", "ry", "rz", "rzz", "h", "sx", "x", "cx"]
        return generate_preset_pass_manager(1, basis_gates=basis, seed_transpiler=0)
    # Given the backend, Qiskit reads its target over a hundred times, and Aer builds it each time.
    plugin = getattr(backend, "get_translation_stage_plugin", lambda: None)()
    return generate_preset_pass_manager(
        1, target=backend.target, translation_method=plugin, seed_transpiler=0
    )


class PrimitiveRunner:
    """Measures Paulis after a circuit, which is transpiled once, before its angles are bound.

    The primitive's own precision or shots apply. Values have one row per sample, and one column
    for each of ``parameters``.
    """

    def __init__(
        self,
        primitive: Primitive,
        circuit: QuantumCircuit,
        paulis: PauliList,
        parameters: Sequence[Parameter] = (),
        pass_manager: PassManager | None = None,
    ) -> None:
        if not isinstance(primitive, Primitive):
            kind = type(primitive).__name__
            raise TypeError(f"primitive must be a V2 estimator or sampler, got {kind}.")
        manager = _default_pass_manager(primitive) if pass_manager is None else pass_manager
        self._primitive, self._paulis = primitive, paulis
        self._columns = {parameter: i for i, parameter in enumerate(parameters)}
        if isinstance(primitive, BaseEstimatorV2):
            self._circuits = [manager.run(circuit)]
            self._observables = [pauli.apply_layout(self._circuits[0].layout) for pauli in paulis]
        else:
            self._groups = paulis.group_qubit_wise_commuting()
            self._circuits = manager.run([_measured(circuit, group) for group in self._groups])

    def _bindings(self, circuit: QuantumCircuit, values: np.ndarray) -> np.ndarray:
        return values[:, [self._columns[parameter] for parameter in circuit.parameters]]

    def expectations(self, values: np.ndarray) -> np.ndarray:
        """Return the expectations, of shape (samples, Paulis)."""
        if isinstance(self._primitive, BaseEstimatorV2):
            circuit = self._circuits[0]
            pub = circuit, self._observables, self._bindings(circuit, values)[:, None]
            return self._primitive.run([pub]).result()[0].data.evs.reshape(len(values), -1)
        pubs = [(circuit, self._bindings(circuit, values)) for circuit in self._circuits]
        means = {}
        for group, result in zip(self._groups, self._primitive.run(pubs).result(), strict=True):
            bits = result.data.readout.to_bool_array(order="little")
            for pauli in group:
                odd = np.logical_xor.reduce(bits[..., pauli.x | pauli.z], axis=-1)
                means[pauli] = np.broadcast_to(1 - 2 * odd.mean(axis=-1), len(values))
        return np.column_stack([means[pauli] for pauli in self._paulis])

    def gradients(
        self, values: np.ndarray, cotangents: np.ndarray, columns: np.ndarray, *, idle_levels: bool
    ) -> np.ndarray:
        """Return each sample's gradient of ``Σ_k cotangents[k] <P_k>``, zero outside ``columns``.

        Each parameter must be the angle of one rotation whose axis has the eigenvalues ±1, or
        with ``idle_levels`` also 0.
        """
        shifts, weights = _FOUR_TERM if idle_levels else _TWO_TERM
        steps = np.multiply.outer(np.r_[shifts, -shifts], np.eye(values.shape[1])[columns])
        shifted: Any = values[:, None, None] + steps
        means = self.expectations(shifted.reshape(-1, values.shape[1]))
        means = means.reshape(*shifted.shape[:3], -1)
        slopes = np.zeros_like(values)
        slopes[:, columns] = np.einsum("nsck,s,nk->nc", means, np.r_[weights, -weights], cotangents)
        return slopes


def _measured(circuit: QuantumCircuit, group: PauliList) -> QuantumCircuit:
    """Return the circuit with every qubit measured in the basis that these Paulis share."""
    measured = circuit.copy()
    for qubit in np.flatnonzero(group.x.any(axis=0)).tolist():
        (measured.sx if group.z[:, qubit].any() else measured.h)(qubit)
    measured.add_register(register := ClassicalRegister(circuit.num_qubits, "readout"))
    measured.measure(measured.qubits, register)
    return measured
