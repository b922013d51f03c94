"""Expectations, their errors and parameter-shift gradients through any V2 estimator or sampler."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias
from weakref import WeakKeyDictionary

import numpy as np
from qiskit.circuit import ClassicalRegister, Parameter, QuantumCircuit
from qiskit.primitives import BaseEstimatorV2, BaseSamplerV2
from qiskit.primitives.containers.observables_array import ObservablesArray
from qiskit.quantum_info import PauliList, SparsePauliOp
from qiskit.transpiler import PassManager

from .devices import MAX_EXECUTIONS, Device, ReadyCircuit, shots_per_circuit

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


class _Plan(NamedTuple):
    """A circuit made ready for one device. A sampler has one version for each group of Paulis."""

    circuit: QuantumCircuit
    paulis: PauliList
    parameters: list[Parameter]
    device: Device
    ready: list[ReadyCircuit]
    groups: list[list[int]]  # the numbers of the Paulis that one basis measures
    observables: ObservablesArray | None  # for an estimator, on the transpiled circuit's qubits


# Transpiling takes longer than a few samples do, so each primitive keeps its last plan.
_LAST_PLANS: WeakKeyDictionary[Any, _Plan] = WeakKeyDictionary()


class PrimitiveRunner:
    """Measures Paulis after a circuit, which is transpiled once, before its angles are bound.

    The primitive's own precision or shots apply, and a batch is split into as many jobs as IBM's
    limit on shots requires.

    Args:
        primitive: A V2 estimator or sampler.
        circuit: The circuit. It must not be changed afterwards.
        paulis: What to measure.
        parameters: What the columns of the values bind. Values have one row for each sample.
        pass_manager: Replaces the default transpilation for the primitive's backend.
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
        self._primitive = primitive
        device = Device.of(primitive)
        parameters = list(parameters)
        last = _LAST_PLANS.get(primitive) if pass_manager is None else None
        if (
            last is not None
            and last.circuit is circuit
            and last.paulis is paulis
            and last.parameters == parameters
            and last.device.is_same(device)
        ):
            self._plan = last
        elif pass_manager is None:
            manager = device.pass_manager(circuit.num_qubits)
            self._plan = self._make_plan(circuit, paulis, parameters, device, manager)
            _LAST_PLANS[primitive] = self._plan
        else:
            self._plan = self._make_plan(circuit, paulis, parameters, device, pass_manager)

    def _make_plan(
        self,
        circuit: QuantumCircuit,
        paulis: PauliList,
        parameters: list[Parameter],
        device: Device,
        manager: PassManager,
    ) -> _Plan:
        bases = paulis.group_qubit_wise_commuting()
        numbers = {pauli: number for number, pauli in enumerate(paulis)}
        groups = [[numbers[pauli] for pauli in basis] for basis in bases]
        observables = None
        if isinstance(self._primitive, BaseEstimatorV2):
            transpiled = [manager.run(circuit)]
            observables = ObservablesArray([p.apply_layout(transpiled[0].layout) for p in paulis])
        else:
            transpiled = [manager.run(_measured(circuit, basis)) for basis in bases]
        ready = [ReadyCircuit(each, parameters, device) for each in transpiled]
        return _Plan(circuit, paulis, parameters, device, ready, groups, observables)

    def expectations(self, values: np.ndarray) -> np.ndarray:
        """Return the expectations, of shape (samples, Paulis)."""
        means = np.empty((len(values), len(self._plan.paulis)))
        for rows in self._jobs(len(values)):
            if self._plan.observables is not None:
                means[rows] = self._estimate(self._plan.observables, values[rows]).data.evs
                continue
            for group, shots in self._sample(values[rows]):
                for number in group:
                    means[rows, number] = shots.mean(shots.signs(self._plan.paulis[number]))
        return means

    def weighted_sum(
        self, values: np.ndarray, coefficients: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return each sample's ``Σ_k coefficients[k] <P_k>``, and the variance of that figure."""
        means, variances = np.zeros((2, len(values)))
        scale = abs(coefficients).max()  # Estimators drop small coefficients, whatever the units.
        if not scale:
            return means, variances
        paulis = self._plan.paulis
        for rows in self._jobs(len(values)):
            if self._plan.observables is not None:
                layout = self._plan.ready[0].circuit.layout
                observable = SparsePauliOp(paulis, coefficients / scale).apply_layout(layout)
                result = self._estimate([observable], values[rows])
                # Qiskit's reference estimator adds its random error, but reports none.
                errors = result.data.stds
                if not errors.any():
                    errors = errors + result.metadata.get("target_precision", 0)
                means[rows] = scale * result.data.evs.ravel()
                variances[rows] = (scale * errors.ravel()) ** 2
                continue
            for group, shots in self._sample(values[rows]):
                sums = np.sum([coefficients[k] * shots.signs(paulis[k]) for k in group], axis=0)
                mean = shots.mean(sums)
                means[rows] += mean
                variances[rows] += shots.mean((sums - mean[:, None]) ** 2) / max(
                    shots.number - 1, 1
                )
        return means, variances

    def gradients(
        self, values: np.ndarray, cotangents: np.ndarray, columns: np.ndarray, *, idle_levels: bool
    ) -> np.ndarray:
        """Return each sample's gradient of ``Σ_k cotangents[k] <P_k>``, by parameter shifts.

        Args:
            values: One row for each sample.
            cotangents: One row for each sample.
            columns: The parameters to differentiate by. Each must be the angle of one rotation
                whose axis has the eigenvalues ±1.
            idle_levels: Whether those axes may also have the eigenvalue 0.

        Returns:
            An array like ``values``, which is zero outside ``columns``.
        """
        shifts, weights = _FOUR_TERM if idle_levels else _TWO_TERM
        steps = np.multiply.outer(np.r_[shifts, -shifts], np.eye(values.shape[1])[columns])
        shifted: Any = values[:, None, None] + steps
        means = self.expectations(shifted.reshape(-1, values.shape[1]))
        means = means.reshape(*shifted.shape[:3], -1)
        slopes = np.zeros_like(values)
        slopes[:, columns] = np.einsum("nsck,s,nk->nc", means, np.r_[weights, -weights], cotangents)
        return slopes

    def _jobs(self, num_samples: int) -> list[slice]:
        """Return the rows of each job."""
        executions = shots_per_circuit(self._primitive) * len(self._plan.groups)
        size = max(MAX_EXECUTIONS // executions, 1)
        return [slice(start, start + size) for start in range(0, num_samples, size)]

    def _estimate(self, observables: Any, values: np.ndarray) -> Any:
        """Return the estimator's result, with a row for each sample."""
        (ready,) = self._plan.ready
        pub = ready.circuit, observables, ready.values(values)[:, None]
        return self._primitive.run([pub]).result()[0]

    def _sample(self, values: np.ndarray) -> Iterator[tuple[list[int], "_Shots"]]:
        """Yield each group of Paulis, and the shots in its basis."""
        pubs = [(ready.circuit, ready.values(values)) for ready in self._plan.ready]
        results = self._primitive.run(pubs).result()
        for group, result in zip(self._plan.groups, results, strict=True):
            yield group, _Shots.of(result.data.readout)


class _Shots(NamedTuple):
    """The bits of each sample's shots. An exact sampler gives outcomes with probabilities."""

    bits: np.ndarray  # sample, shot, qubit
    probabilities: np.ndarray | None
    number: float

    @classmethod
    def of(cls, readout: Any) -> "_Shots":
        """Read a ``BitArray``, or what qiskit-machine-learning's exact sampler returns."""
        if not hasattr(readout, "get_probabilities"):
            bits = readout.to_bool_array(order="little")
            return cls(bits.reshape(-1, *bits.shape[-2:]), None, readout.num_shots)
        tables = np.ravel(readout.get_probabilities())
        keys = sorted(set().union(*tables))
        bits = np.array([[letter == "1" for letter in reversed(key)] for key in keys])
        probabilities = [[table.get(key, 0) for key in keys] for table in tables]
        return cls(bits[None], np.array(probabilities), np.inf)

    def signs(self, pauli: Any) -> np.ndarray:
        """Return a Pauli's eigenvalue in each shot."""
        odd = np.logical_xor.reduce(self.bits[..., pauli.x | pauli.z], axis=-1)
        return 1 - 2 * odd.view(np.int8)

    def mean(self, per_shot: np.ndarray) -> np.ndarray:
        """Return each sample's mean over its shots."""
        if self.probabilities is None:
            return per_shot.mean(axis=-1)
        return (per_shot * self.probabilities).sum(axis=-1)


def _measured(circuit: QuantumCircuit, group: PauliList) -> QuantumCircuit:
    """Return the circuit with every qubit measured in the basis that these Paulis share."""
    measured = circuit.copy()
    for qubit in np.flatnonzero(group.x.any(axis=0)).tolist():
        if group.z[:, qubit].any():
            measured.sx(qubit)
        else:
            measured.h(qubit)
    register = ClassicalRegister(circuit.num_qubits, "readout")
    measured.add_register(register)
    measured.measure(measured.qubits, register)
    return measured
