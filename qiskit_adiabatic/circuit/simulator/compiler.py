"""Turn a circuit's steps into the operations that the adjoint kernel runs.

CX, CZ and SWAP never touch the state. They only change a frame, which says what Pauli string each
qubit's X and Z stand for; later gates and the observables are rewritten in it. Runs of one-qubit
gates become one operation; so do runs of diagonal gates, and of strings that flip the same qubits.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from qiskit.circuit import Parameter
from qiskit.synthesis import OneQubitEulerDecomposer

from ..._cached import cached_property
from ..._kernels.adjoint import ABOUT_P, ABOUT_Q, ABOUT_R
from ..._kernels.adjoint_runner import AdjointRunner
from ..._kernels.adjoint_tables import (
    CommutingOperation,
    DenseOperation,
    Operation,
    PairOperation,
    Readout,
    Turn,
    lay_out,
)
from ...algebra import Hermitian
from ...algebra.paulis import walsh_hadamard
from ..axis import BasisStep, factorise
from .angles import Columns
from .decompose import read_unitary
from .steps import Fixed, Outcomes, RotationStep, Step

_MIN_TABLED_TERMS = 64  # that differ only in their signs, and so repay a table of coefficients
_MAX_TABLED_ENTRIES = 2**24  # in all tables
_EULER = OneQubitEulerDecomposer("ZYZ")
_ONE = np.ones((1, 1))


class CompiledCircuit:
    """Rotations and fixed matrices on qubits 0 to n − 1, compiled for the adjoint kernel.

    Args:
        steps: The steps.
        qubits: The circuit's own number for each of those qubits.
        outputs: Observables on all of the circuit's qubits, or outcomes.
        parameters: The inputs, and then the weights.

    Attributes:
        seconds: A rough guess of the time for one sample, forwards.
    """

    def __init__(
        self,
        steps: list[Step],
        qubits: list[int],
        outputs: list[Hermitian] | Outcomes,
        parameters: Sequence[Parameter],
    ) -> None:
        angles = [step.angle for step in steps if isinstance(step, RotationStep)]
        self._columns = Columns(parameters, angles)
        compiler = _Compiler(len(qubits), self._columns)
        compiler.add(steps)
        operations = compiler.finish()
        if isinstance(outputs, Outcomes):
            outcomes = outputs.of_basis_states(qubits, [string.z for string in compiler.z])
            self._readout = Readout(outputs.num_outputs, outcomes=outcomes)
        else:
            self._readout = _pauli_readout(outputs, qubits, compiler.x, compiler.z)
        self._runner = AdjointRunner(*lay_out(operations, self._readout, len(qubits)))
        self._no_cotangents = np.zeros((1, self._readout.num_outputs))
        self.seconds = self._runner.seconds

    def outputs(self, inputs: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return the outputs, of shape (samples, outputs)."""
        varying = self._columns.varying(inputs, weights)
        return self._runner.run(varying, weights, self._no_cotangents, False)

    def gradients(
        self, inputs: np.ndarray, weights: np.ndarray, cotangents: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the outputs, and each sample's gradient of their sum with these weights."""
        out = self._runner.run(self._columns.varying(inputs, weights), weights, cotangents, True)
        return out[:, -cotangents.shape[1] :], self._columns.chain(out, inputs, weights)

    def gradient_of(
        self, output: int, inputs: np.ndarray, weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return one output for each sample, and its gradient."""
        if self._readout.outcomes is not None:
            chosen = np.eye(1, self._readout.num_outputs, output)
            values, slopes = self.gradients(inputs, weights, chosen)
            return values[:, output], slopes
        varying = self._columns.varying(inputs, weights)
        out = self._single_runners[output].run(varying, weights, _ONE, True)
        return out[:, -1], self._columns.chain(out, inputs, weights)

    @cached_property
    def _single_runners(self) -> list[AdjointRunner]:
        """A runner for each observable, which spends no time on the others' terms."""
        return [self._runner.only(output) for output in range(self._readout.num_outputs)]


class _String(NamedTuple):
    """``i^phase Z^z X^x``."""

    x: int = 0
    z: int = 0
    phase: int = 0

    def times(self, other: "_String") -> "_String":
        """Return the product, with the other string on the right."""
        phase = self.phase + other.phase + 2 * (self.x & other.z).bit_count()
        return _String(self.x ^ other.x, self.z ^ other.z, phase % 4)

    @property
    def odd(self) -> int:
        """1 if the string is imaginary, and otherwise 0."""
        return self.phase % 2

    @property
    def sign(self) -> int:
        """The factor on the kernel's form of the string: Z^z X^x, times −i if odd."""
        return 1 if self.phase in (0, 3) else -1


class _Spin(NamedTuple):
    """A rotation about a string, by ``scale`` times a column."""

    axis: _String
    column: int
    scale: float


class _Compiler:
    """Holds the frame, and the rotations that wait to be joined by others."""

    def __init__(self, num_qubits: int, columns: Columns) -> None:
        self.x = [_String(x=1 << qubit) for qubit in range(num_qubits)]
        self.z = [_String(z=1 << qubit) for qubit in range(num_qubits)]
        self._columns = columns
        self._operations: list[Operation] = []
        # What waits will be written in this order: the strings, the diagonal, each qubit's run.
        self._strings: list[_Spin] = []  # on several qubits; all flip the same ones, and commute
        self._diagonal: list[_Spin] = []
        self._diagonal_masks: set[int] = set()
        self._runs: dict[int, list[_Spin]] = {}

    def add(self, steps: Iterable[Step]) -> None:
        """Take in rotations and fixed matrices."""
        for step in steps:
            if isinstance(step, RotationStep):
                self._add_rotation(step)
            elif isinstance(step, Fixed):
                self._add_fixed(step)

    def finish(self) -> list[Operation]:
        """Write what still waits, and return all the operations."""
        self._end_runs(range(len(self.x)))
        self._write_diagonal()
        self._write_strings()
        return self._operations

    def _add_rotation(self, step: RotationStep) -> None:
        parts = self._columns.split(step.angle)
        for factor in factorise(step.axis):
            qubits = [step.qubits[qubit] for qubit in factor.qubits]
            if isinstance(factor, BasisStep):
                self._add_matrix(factor.matrix, qubits)
            elif qubits:
                self._add_spins(factor.label, qubits, parts, factor.weight)

    def _add_fixed(self, step: Fixed) -> None:
        gate = step.standard_gate
        if gate is None or len(step.qubits) == 1:
            self._add_matrix(step.matrix, step.qubits)
        elif gate.name in ("cx", "cz", "swap"):
            self._change_frame(gate.name, *step.qubits)
        else:
            self.add(read_unitary(gate.definition, step.qubits))

    def _change_frame(self, name: str, a: int, b: int) -> None:
        self._end_runs([a, b])
        x, z = self.x, self.z
        if name == "cx":
            x[a], z[b] = x[a].times(x[b]), z[a].times(z[b])
        elif name == "cz":
            x[a], x[b] = x[a].times(z[b]), x[b].times(z[a])
        else:
            x[a], x[b], z[a], z[b] = x[b], x[a], z[b], z[a]

    def _in_frame(self, label: str, qubits: Iterable[int]) -> _String:
        """Return the string that these letters on these qubits stand for."""
        result = _String(phase=3 * label.count("Y") % 4)  # Y = -iZX
        for letter, qubit in zip(label, qubits, strict=True):
            if letter != "X":
                result = result.times(self.z[qubit])
            if letter != "Z":
                result = result.times(self.x[qubit])
        return result

    def _add_spins(self, label: str, qubits: Sequence[int], parts: list, weight: float) -> None:
        axis = self._in_frame(label, qubits)
        spins = [_Spin(axis, column, weight * scale) for column, scale in parts]
        if len(qubits) == 1:
            self._runs.setdefault(qubits[0], []).extend(spins)
            return
        self._end_runs(qubits)
        if not axis.x:
            self._add_diagonal(spins)
            return
        self._clear_the_way(axis.x)
        waiting = self._strings[0].axis if self._strings else axis
        if (waiting.x, waiting.odd) != (axis.x, axis.odd):
            self._write_strings()
        self._strings += spins

    def _add_matrix(self, matrix: np.ndarray, qubits: Sequence[int]) -> None:
        if len(qubits) == 1:
            theta, phi, lam = _EULER.angles(matrix.astype(complex))
            for label, angle in ("Z", lam), ("Y", theta), ("Z", phi):
                self._add_spins(label, qubits, self._columns.split(angle), 1)
            return
        self._end_runs(qubits)
        self._write_diagonal()
        strings = [_String()]
        for qubit in qubits:
            strings += [string.times(self.x[qubit]) for string in strings]
        signs = np.array([string.sign for string in strings])  # The frame is real.
        masks = [(string.x, string.z) for string in strings]
        qubit_signs = [self.z[qubit].z for qubit in qubits]
        self._write(DenseOperation(masks, qubit_signs, signs[:, None] * matrix * signs))

    def _add_diagonal(self, spins: list[_Spin]) -> None:
        self._diagonal += spins
        self._diagonal_masks.update(spin.axis.z for spin in spins)

    def _clear_the_way(self, flips: int) -> None:
        """Write the waiting diagonal, unless it commutes with a string that flips these qubits."""
        if any((flips & mask).bit_count() % 2 for mask in self._diagonal_masks):
            self._write_diagonal()

    def _end_runs(self, qubits: Iterable[int]) -> None:
        for qubit in qubits:
            spins = self._runs.pop(qubit, [])
            if any(spin.axis.x for spin in spins):
                self._clear_the_way(self.x[qubit].x)
                self._write(_pair_operation(spins, self.z[qubit].z))
            else:
                self._add_diagonal(spins)

    def _write(self, operation: Operation) -> None:
        self._write_strings()
        self._operations.append(operation)

    def _write_strings(self) -> None:
        spins, self._strings = self._strings, []
        if len({spin.axis for spin in spins}) == 1:
            flips = spins[0].axis.x
            self._operations.append(_pair_operation(spins, q=flips & -flips))
        elif spins:
            self._operations.append(_commuting_operation(spins))

    def _write_diagonal(self) -> None:
        if self._diagonal:
            self._write(_commuting_operation(self._diagonal))
        self._diagonal = []
        self._diagonal_masks = set()


def _pair_operation(spins: list[_Spin], q: int) -> PairOperation:
    """Join spins whose axes are Z^q, or anticommute with it and flip the same qubits."""
    flip = next(spin.axis for spin in spins if spin.axis.x)
    turns = []
    for axis, column, scale in spins:
        flipping = ABOUT_R if axis.odd else ABOUT_P
        turns.append(Turn(flipping if axis.x else ABOUT_Q, column, axis.sign * scale))
    return PairOperation(flip.x, flip.z ^ q if flip.odd else flip.z, q, turns)


def _commuting_operation(spins: list[_Spin]) -> CommutingOperation:
    turns = [Turn(axis.z, column, axis.sign * scale) for axis, column, scale in spins]
    return CommutingOperation(spins[0].axis.x, spins[0].axis.odd, turns)


def _pauli_readout(
    observables: list[Hermitian], qubits: list[int], frame_x: list[_String], frame_z: list[_String]
) -> Readout:
    """Return the observables' terms in the final frame. This is ``_in_frame``, for all at once."""
    sums = [observable.paulis for observable in observables]
    x = np.vstack([terms.paulis.x for terms in sums])
    z = np.vstack([terms.paulis.z for terms in sums])
    outputs = np.repeat(np.arange(len(sums)), [len(terms) for terms in sums])
    flips, signs = np.zeros((2, len(x)), np.int64)
    phases = 3 * (x & z).sum(axis=1)
    for letters, frame in (z, frame_z), (x, frame_x):
        for present, factor in zip(letters.T[qubits], frame, strict=True):
            phases += present * (factor.phase + 2 * np.bitwise_count(flips & factor.z))
            flips ^= present * factor.x
            signs ^= present * factor.z
    weights = np.concatenate([terms.coeffs.real for terms in sums])
    weights *= np.where(phases % 4 < 2, 1, -1)
    # An idle qubit stays in |0>, where Z is 1, and X and Y average to 0.
    kept = x.sum(axis=1) == x[:, qubits].sum(axis=1)
    terms = np.column_stack([flips, signs, outputs, np.full(len(x), -1)])
    return _with_tables(Readout(len(sums), terms[kept], weights[kept]), 2 ** len(qubits))


def _with_tables(readout: Readout, size: int) -> Readout:
    """Sum each large set of terms that differ only in their signs into one, with a table."""
    if len(readout.terms) < _MIN_TABLED_TERMS:
        return readout
    x, z, outputs, _ = readout.terms.T
    keys = 2 * (outputs * size + x) + np.bitwise_count(x & z) % 2
    _, groups, counts = np.unique(keys, return_inverse=True, return_counts=True)
    num_tables = min(np.sum(counts >= _MIN_TABLED_TERMS), max(_MAX_TABLED_ENTRIES // size, 1))
    terms = readout.terms.copy()
    kept = np.ones(len(x), bool)
    tables: list[np.ndarray] = []
    for group in np.argsort(-counts)[:num_tables]:
        members = np.flatnonzero(groups == group)
        terms[members[0], -1] = len(tables)
        kept[members[1:]] = False
        tables.append(walsh_hadamard(np.bincount(z[members], readout.weights[members], size)))
    return Readout(readout.num_outputs, terms[kept], readout.weights[kept], tables)
