"""The adjoint method in NumPy, one gate at a time, for circuits that the kernel cannot run.

Those hold a gate that has a matrix only once it is bound, or encode their inputs as amplitudes.
States have the shape (samples, 2, ..., 2), with qubit 0 last.
"""

from collections.abc import Sequence

import numpy as np
from qiskit.circuit import Parameter
from qiskit.quantum_info import PauliList, SparsePauliOp

from ...algebra import Hermitian
from ..axis import BasisStep, factorise
from .angles import Formulas
from .steps import Amplitudes, Fixed, Outcomes, Qubits, RotationStep, Step, Unbound

_SECONDS_PER_AMPLITUDE = 2e-8  # for one gate
_SECONDS_PER_BINDING = 3e-4
_MAX_AMPLITUDES = 2**16  # in the samples that are worked together, so that they stay in the cache
# A five-point derivative. With this step, rounding and truncation both cost about 1e-12.
_SHIFTS = 2.0**-13 * np.array([-2, -1, 1, 2])
_STENCIL = 2.0**13 * np.array([1, -8, 8, -1]) / 12


class StepwiseCircuit:
    """Any steps on qubits 0 to n − 1, with the interface of :class:`.compiler.CompiledCircuit`."""

    def __init__(
        self,
        steps: list[Step],
        qubits: list[int],
        outputs: list[Hermitian] | Outcomes,
        parameters: Sequence[Parameter],
    ) -> None:
        self._num_qubits = len(qubits)
        self._columns = {parameter: column for column, parameter in enumerate(parameters)}
        expressions: list = []
        self._gates: list[_Gate] = []
        for step in steps:
            first = len(expressions)
            if isinstance(step, RotationStep):
                expressions.append(step.angle)
                self._gates += _rotation_gates(step, first)
            elif isinstance(step, Amplitudes):
                expressions += step.values
                self._gates.append(_Encoding(step.qubits, slice(first, len(expressions))))
            elif isinstance(step, Unbound):
                expressions += step.parameters
                self._gates.append(_BoundEachTime(step, slice(first, len(expressions))))
            elif isinstance(step, Fixed):
                self._gates.append(_Constant(step.matrix, step.qubits))
        self._formulas = Formulas(expressions, self._columns)
        self._measurement = (
            _OutcomeMeasurement(outputs, qubits)
            if isinstance(outputs, Outcomes)
            else _ObservableMeasurement(outputs, qubits)
        )
        num_unbound = sum(isinstance(step, Unbound) for step in steps)
        self.seconds = _SECONDS_PER_AMPLITUDE * len(self._gates) * 2 ** len(qubits)
        self.seconds += _SECONDS_PER_BINDING * num_unbound

    def outputs(self, inputs: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return the outputs, of shape (samples, outputs)."""
        values = self._formulas.values(inputs, weights)
        parts = (self._forward(values[rows]) for rows in self._chunks(len(inputs)))
        return np.concatenate([self._measurement.outputs(states) for states in parts])

    def gradients(
        self, inputs: np.ndarray, weights: np.ndarray, cotangents: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the outputs, and each sample's gradient of their sum with these weights."""
        values = self._formulas.values(inputs, weights)
        cotangents = np.broadcast_to(cotangents, (len(inputs), cotangents.shape[1]))
        outputs = np.empty(cotangents.shape)
        slopes = np.zeros_like(values)
        for rows in self._chunks(len(inputs)):
            states = self._forward(values[rows])
            outputs[rows] = self._measurement.outputs(states)
            adjoints = self._measurement.adjoints(states, cotangents[rows])
            adjoints = adjoints.reshape(-1, *[2] * self._num_qubits)
            states = states.reshape(adjoints.shape)
            for gate in reversed(self._gates):
                states, adjoints = gate.undo(states, adjoints, values[rows], slopes[rows])
        total = np.zeros((len(inputs), len(self._columns)))
        self._formulas.add_slopes(total, slopes, inputs, weights)
        return outputs, total

    def gradient_of(
        self, output: int, inputs: np.ndarray, weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return one output for each sample, and its gradient."""
        chosen = np.eye(1, self._measurement.num_outputs, output)
        values, slopes = self.gradients(inputs, weights, chosen)
        return values[:, output], slopes

    def _chunks(self, num_samples: int) -> list[slice]:
        size = max(_MAX_AMPLITUDES >> self._num_qubits, 1)
        return [slice(start, start + size) for start in range(0, num_samples, size)]

    def _forward(self, values: np.ndarray) -> np.ndarray:
        """Return the final states, as rows."""
        states = np.zeros((len(values), 2**self._num_qubits), complex)
        states[:, 0] = 1
        states = states.reshape(-1, *[2] * self._num_qubits)
        for gate in self._gates:
            states = gate.apply(states, values)
        return states.reshape(len(values), -1)


class _Gate:
    """A matrix for each sample, made from the columns of ``values`` that it owns."""

    def __init__(self, qubits: Sequence[int], columns: slice) -> None:
        self._axes = [-1 - qubit for qubit in reversed(qubits)]
        self._columns = columns

    def matrices(self, own: np.ndarray) -> np.ndarray:
        """Return the matrices, or one for all samples."""
        raise NotImplementedError

    def slopes(self, own: np.ndarray, before: np.ndarray, adjoints: np.ndarray) -> np.ndarray:
        """Return 2 Re ⟨λ|∂U|ψ⟩ for each own column, with ψ before the gate and λ after it."""
        raise NotImplementedError

    def apply(self, states: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Return the states after the gate."""
        matrices = self.matrices(values[:, self._columns])
        return self._restored(matrices @ self._columnwise(states), states.shape)

    def undo(
        self, states: np.ndarray, adjoints: np.ndarray, values: np.ndarray, slopes: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return ψ and λ before the gate, and add to the slopes of its columns."""
        own, shape = values[:, self._columns], states.shape
        inverses = self.matrices(own).conj().mT
        before = inverses @ self._columnwise(states)
        adjoints = self._columnwise(adjoints)
        if own.size:
            slopes[:, self._columns] += self.slopes(own, before, adjoints)
        return self._restored(before, shape), self._restored(inverses @ adjoints, shape)

    def _columnwise(self, states: np.ndarray) -> np.ndarray:
        """Return each state as a matrix whose rows are the values of the gate's qubits."""
        moved = np.moveaxis(states, self._axes, range(1, 1 + len(self._axes)))
        return moved.reshape(len(states), 2 ** len(self._axes), -1)

    def _restored(self, matrices: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        return np.moveaxis(matrices.reshape(shape), range(1, 1 + len(self._axes)), self._axes)


class _Constant(_Gate):
    def __init__(self, matrix: np.ndarray, qubits: Sequence[int]) -> None:
        super().__init__(qubits, slice(0))
        self._matrix = matrix

    def matrices(self, own: np.ndarray) -> np.ndarray:
        return self._matrix


class _BoundEachTime(_Gate):
    """A gate whose matrix Qiskit works out for each distinct row of values."""

    def __init__(self, step: Unbound, columns: slice) -> None:
        super().__init__(step.qubits, columns)
        self._matrix_at = step.matrix_at

    def matrices(self, own: np.ndarray) -> np.ndarray:
        rows, numbers = np.unique(own, axis=0, return_inverse=True)
        bound = [self._matrix_at(row) for row in rows]
        return np.array(bound)[numbers.ravel()]

    def slopes(self, own: np.ndarray, before: np.ndarray, adjoints: np.ndarray) -> np.ndarray:
        overlaps = adjoints.conj() @ before.mT
        slopes = np.zeros_like(own)
        for column, direction in enumerate(np.eye(own.shape[1])):
            for shift, weight in zip(_SHIFTS, _STENCIL, strict=True):
                shifted = self.matrices(own + shift * direction)
                slopes[:, column] += 2 * weight * (overlaps * shifted).sum(axis=(1, 2)).real
        return slopes


class _Encoding(_Gate):
    """The map from fresh qubits to x/|x|, as a matrix of one column."""

    def matrices(self, own: np.ndarray) -> np.ndarray:
        return (own / _norms(own))[:, :, None]

    def slopes(self, own: np.ndarray, before: np.ndarray, adjoints: np.ndarray) -> np.ndarray:
        by_amplitude = 2 * (adjoints.conj() @ before.mT)[:, :, 0].real
        units = own / _norms(own)
        return (by_amplitude - np.vecdot(units, by_amplitude)[:, None] * units) / _norms(own)

    def apply(self, states: np.ndarray, values: np.ndarray) -> np.ndarray:
        units = self.matrices(values[:, self._columns])
        return self._restored(units @ self._columnwise(states)[:, :1], states.shape)

    def _restored(self, matrices: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        missing_rows = 2 ** len(self._axes) - matrices.shape[1]
        return super()._restored(np.pad(matrices, [(0, 0), (0, missing_rows), (0, 0)]), shape)


def _norms(rows: np.ndarray) -> np.ndarray:
    norms = np.hypot.reduce(rows, axis=1, keepdims=True)
    if not norms.all():
        raise ValueError("A sample that is encoded as amplitudes must not be all zeros.")
    return norms


class _StringRotation(_Gate):
    """A rotation about a Pauli string, which needs no matrix however long the string is."""

    def __init__(self, label: str, qubits: Sequence[int], weight: float, column: int) -> None:
        self._letters = list(zip(label, qubits, strict=True))
        self._weight = weight
        self._column = column

    def apply(self, states: np.ndarray, values: np.ndarray) -> np.ndarray:
        cosines, sines = self._turn(values, states.ndim)
        return cosines * states - 1j * sines * self._string_times(states)

    def undo(
        self, states: np.ndarray, adjoints: np.ndarray, values: np.ndarray, slopes: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        cosines, sines = self._turn(values, states.ndim)
        image = self._string_times(states)
        overlaps = np.vecdot(adjoints.reshape(len(states), -1), image.reshape(len(states), -1))
        slopes[:, self._column] += self._weight * overlaps.imag
        earlier = cosines * adjoints + 1j * sines * self._string_times(adjoints)
        return cosines * states + 1j * sines * image, earlier

    def _turn(self, values: np.ndarray, ndim: int) -> tuple[np.ndarray, np.ndarray]:
        halves = self._weight / 2 * values[:, self._column].reshape(-1, *[1] * (ndim - 1))
        return np.cos(halves), np.sin(halves)

    def _string_times(self, states: np.ndarray) -> np.ndarray:
        for letter, qubit in self._letters:
            if letter != "Z":
                states = np.flip(states, -1 - qubit)
            if letter != "X":
                factors = [1, -1] if letter == "Z" else [-1j, 1j]
                states = states * np.reshape(factors, (2, *[1] * qubit))
        return states


def _rotation_gates(step: RotationStep, column: int) -> list[_Gate]:
    gates: list[_Gate] = []
    for factor in factorise(step.axis):
        qubits: Qubits = tuple(step.qubits[qubit] for qubit in factor.qubits)
        if isinstance(factor, BasisStep):
            gates.append(_Constant(factor.matrix, qubits))
        elif qubits:
            gates.append(_StringRotation(factor.label, qubits, factor.weight, column))
    return gates


class _ObservableMeasurement:
    """Expectations of observables, of whose qubits only some are simulated."""

    def __init__(self, observables: list[Hermitian], qubits: list[int]) -> None:
        self.num_outputs = len(observables)
        self._matrices = []
        for observable in observables:
            x, z = observable.paulis.paulis.x, observable.paulis.paulis.z
            flips_no_idle_qubit = x.sum(axis=1) == x[:, qubits].sum(axis=1)
            strings = PauliList.from_symplectic(z[:, qubits], x[:, qubits])
            local = SparsePauliOp(strings, observable.paulis.coeffs * flips_no_idle_qubit)
            self._matrices.append(local.to_matrix(sparse=True))

    def outputs(self, states: np.ndarray) -> np.ndarray:
        """Return ⟨ψ|O|ψ⟩ for each state and observable."""
        means = [np.vecdot(states, (matrix @ states.T).T).real for matrix in self._matrices]
        return np.column_stack(means)

    def adjoints(self, states: np.ndarray, cotangents: np.ndarray) -> np.ndarray:
        """Return λ = Σ cotangent × O ψ."""
        pairs = zip(cotangents.T, self._matrices, strict=True)
        return np.sum([weight * (matrix @ states.T) for weight, matrix in pairs], axis=0).T


class _OutcomeMeasurement:
    """Probabilities of labelled outcomes."""

    def __init__(self, outcomes: Outcomes, qubits: list[int]) -> None:
        self.num_outputs = outcomes.num_outputs
        self._labels = outcomes.of_basis_states(qubits, [1 << q for q in range(len(qubits))])

    def outputs(self, states: np.ndarray) -> np.ndarray:
        """Return each state's probability of each output."""
        rows = abs(states) ** 2
        return np.array([np.bincount(self._labels, row, self.num_outputs) for row in rows])

    def adjoints(self, states: np.ndarray, cotangents: np.ndarray) -> np.ndarray:
        """Return λ = Σ cotangent × projector ψ."""
        return cotangents[:, self._labels] * states
