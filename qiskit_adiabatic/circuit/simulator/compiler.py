"""Turn a circuit into the tables that the adjoint kernel runs.

CX, CZ and SWAP never touch the state. They only change a frame, which says what Pauli string each
qubit's X and Z stand for; later gates and the observables are rewritten in it. Runs of one-qubit
gates become one operation; so do runs of diagonal gates, and of strings that flip the same qubits.
"""

from collections.abc import Iterable, Sequence
from functools import reduce
from itertools import chain
from operator import or_
from typing import NamedTuple

import numpy as np
from qiskit.circuit import QuantumCircuit
from qiskit.quantum_info import Operator
from qiskit.synthesis import OneQubitEulerDecomposer

from ..._kernels.adjoint import COMMUTING, DENSE, LANE_BITS, PAIR, Program
from ...algebra import Hermitian
from ...algebra.paulis import walsh_hadamard
from ..axis import BasisStep, factorise
from .angles import Columns
from .decompose import Fixed, Rotation, read

_MAX_BATCHED_QUBITS = 9  # above this, lanes of amplitudes are about as fast, for any batch
_MANY_TERMS, _TABLED = 64, 2**24  # terms that repay a table of coefficients; entries in all tables


class _Pauli(NamedTuple):
    """``i^phase Z^z X^x``."""

    x: int = 0
    z: int = 0
    phase: int = 0

    def times(self, other: "_Pauli") -> "_Pauli":
        phase = self.phase + other.phase + 2 * (self.x & other.z).bit_count()
        return _Pauli(self.x ^ other.x, self.z ^ other.z, phase % 4)


_Turn = tuple[_Pauli, int, float]  # axis, column, scale


class _Compiler:
    def __init__(self, num_qubits: int, shift: int, columns: Columns) -> None:
        self.columns = columns
        self.x = [_Pauli(x=1 << (shift + qubit)) for qubit in range(num_qubits)]
        self.z = [_Pauli(z=1 << (shift + qubit)) for qubit in range(num_qubits)]
        self.runs: dict[int, list[_Turn]] = {}  # one-qubit turns not yet written, by qubit
        self.diagonal: list[_Turn] = []  # not yet written; they come before all those runs
        self.masks: set[int] = set()  # their distinct Z strings
        self.previous: tuple[int, list[_Turn]] = -1, []  # the last wide flip, and its place
        self.operations: list[tuple[int, ...]] = []
        self.rotations: list[tuple[int, int, float]] = []  # axis, column, scale
        self.flipped = 0  # the bits that the operations so far may flip
        self.members: list[tuple[int, int]] = []
        self.matrices, self.entries = [np.empty(0, complex)], 0

    def pauli(self, label: str, qubits: Iterable[int]) -> _Pauli:
        result = _Pauli(phase=3 * label.count("Y") % 4)  # Y = -iZX
        for letter, qubit in zip(label, qubits, strict=True):
            if letter != "X":
                result = result.times(self.z[qubit])
            if letter != "Z":
                result = result.times(self.x[qubit])
        return result

    def add(self, steps: Iterable[Rotation | Fixed]) -> None:
        for step in steps:
            if isinstance(step, Rotation):
                parts = self.columns.split(step.angle)
                for factor in factorise(step.axis):
                    qubits = [step.qubits[qubit] for qubit in factor.qubits]
                    if isinstance(factor, BasisStep):
                        self.add_matrix(factor.matrix, qubits)
                    elif qubits:
                        self.add_turns(factor.label, qubits, parts, factor.weight)
            elif len(step.qubits) == 1 or not step.operation._standard_gate:
                self.add_matrix(Operator(step.operation).data, step.qubits)
            elif step.operation.name in ("cx", "cz", "swap"):
                self.change_frame(step.operation.name, *step.qubits)
            else:
                self.add(read(step.operation.definition, step.qubits))

    def change_frame(self, name: str, a: int, b: int) -> None:
        self.end_runs([a, b])
        x, z = self.x, self.z
        if name == "cx":
            x[a], z[b] = x[a].times(x[b]), z[a].times(z[b])
        elif name == "cz":
            x[a], x[b] = x[a].times(z[b]), x[b].times(z[a])
        else:
            x[a], x[b], z[a], z[b] = x[b], x[a], z[b], z[a]

    def add_turns(self, label: str, qubits: Sequence[int], parts: list, weight: float) -> None:
        axis = self.pauli(label, qubits)
        turns = [(axis, column, weight * scale) for column, scale in parts]
        if len(qubits) == 1:
            self.runs.setdefault(qubits[0], []).extend(turns)
        elif turns:
            self.end_runs(qubits)
            self.write_run(turns, axis.x & -axis.x)
            if axis.x:
                self.fuse(turns)

    def fuse(self, turns: list[_Turn]) -> None:
        """Join the last operation, these turns, to the one before if they flip the same way."""
        (count, earlier), axis = self.previous, turns[0][0]
        key = axis.x, axis.phase % 2
        if count == len(self.operations) - 1 and key == (earlier[0][0].x, earlier[0][0].phase % 2):
            del self.rotations[self.operations.pop()[1] :]
            kind, first, *_, signs, _ = self.operations.pop()
            if kind == PAIR:
                del self.rotations[first:]
                self.write_commuting(earlier + turns)
            else:
                self.write_commuting(turns)
                _, _, *middle, new, reach = self.operations.pop()
                self.operations.append((kind, first, *middle, signs | new, reach))
        self.previous = len(self.operations), turns

    def add_matrix(self, matrix: np.ndarray, qubits: Sequence[int]) -> None:
        if len(qubits) == 1:
            theta, phi, lam = OneQubitEulerDecomposer("ZYZ").angles(matrix.astype(complex))
            for label, angle in zip("ZYZ", (lam, theta, phi), strict=True):
                self.add_turns(label, qubits, self.columns.split(angle), 1)
            return
        self.end_runs(qubits)
        self.write_diagonal()
        flips = reduce(lambda ps, q: ps + [p.times(self.x[q]) for p in ps], qubits, [_Pauli()])
        signs = np.array([1 - flip.phase for flip in flips])  # The frame is real: phase is 0 or 2.
        first, start = len(self.members), self.entries
        self.entries += matrix.size
        self.members += [(p.x, p.z) for p in flips + [self.z[qubit] for qubit in qubits]]
        self.matrices.append((signs[:, None] * matrix * signs - np.eye(len(flips))).ravel())
        self.flipped = reduce(or_, (flip.x for flip in flips), self.flipped)
        self.operations.append((DENSE, first, len(self.members), start, len(flips), 0, 0))

    def end_runs(self, qubits: Iterable[int]) -> None:
        for qubit in qubits:
            self.write_run(self.runs.pop(qubit, []), self.z[qubit].z)

    def write_run(self, turns: list[_Turn], q: int) -> None:
        """Write turns whose axes are Z^q or anticommute with it and share one X string."""
        flip = next((axis for axis, _, _ in turns if axis.x), None)
        if flip is None:
            self.diagonal += turns
            self.masks.update(axis.z for axis, _, _ in turns)
            return
        if any((flip.x & mask).bit_count() % 2 for mask in self.masks):
            self.write_diagonal()
        p = flip.z ^ q if flip.phase % 2 else flip.z
        self.write(PAIR, turns, [a.phase % 2 if a.x else 2 for a, _, _ in turns], flip.x, p, q)

    def write_diagonal(self) -> None:
        if self.diagonal:
            self.write_commuting(self.diagonal)
        self.diagonal, self.masks = [], set()

    def write_commuting(self, turns: list[_Turn]) -> None:
        axis, masks = turns[0][0], [axis.z for axis, _, _ in turns]
        self.write(COMMUTING, turns, masks, axis.x, axis.phase % 2, reduce(or_, masks))

    def write(self, kind: int, turns: list[_Turn], codes: list[int], *masks: int) -> None:
        self.flipped |= masks[0]
        first, reach = len(self.rotations), 1 << (self.flipped >> LANE_BITS).bit_length()
        self.operations.append((kind, first, first + len(turns), *masks, reach))
        for code, (axis, column, scale) in zip(codes, turns, strict=True):
            self.rotations.append((code, column, scale if axis.phase in (0, 3) else -scale))

    def measured(
        self, observables: Sequence[Hermitian], used: Sequence[int]
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the terms in the final frame, as rows (x, z, output), and their weights."""
        sums = [observable.paulis for observable in observables]
        x, z = np.vstack([s.paulis.x for s in sums]), np.vstack([s.paulis.z for s in sums])
        outputs = np.repeat(np.arange(len(sums)), [len(s) for s in sums])
        flips, signs = np.zeros((2, len(x)), np.int64)
        phases = 3 * (x & z).sum(axis=1)  # What follows is ``pauli``, for all terms at once.
        for bits, frame in (z, self.z), (x, self.x):
            for present, factor in zip(bits.T[used], frame, strict=True):
                phases += present * (factor.phase + 2 * np.bitwise_count(flips & factor.z))
                flips ^= present * factor.x
                signs ^= present * factor.z
        weights = np.concatenate([s.coeffs.real for s in sums]) * np.where(phases % 4 < 2, 1, -1)
        # An idle qubit stays in |0>, where Z is 1, and X and Y average to 0.
        kept = x.sum(axis=1) == x[:, used].sum(axis=1)
        return np.column_stack([flips, signs, outputs])[kept], weights[kept]


def _tabulated(
    terms: np.ndarray, weights: np.ndarray, size: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Sum each large set of terms that differ only in their signs into one, with a table."""
    x, z, outputs = terms.T
    keys = 2 * (outputs * size + x) + np.bitwise_count(x & z) % 2
    _, firsts, groups, counts = np.unique(keys, True, True, True)
    chosen = np.argsort(-counts)[: min((counts >= _MANY_TERMS).sum(), max(_TABLED // size, 1))]
    tables, numbers = np.zeros((len(chosen), size)), np.full(len(counts), -1)
    numbers[chosen] = range(len(chosen))
    summed = numbers[groups] >= 0
    np.add.at(tables, (numbers[groups[summed]], z[summed]), weights[summed])
    for table in tables:
        table[:] = walsh_hadamard(table)
    summed[firsts] = False
    return np.column_stack([terms, numbers[groups]])[~summed], weights[~summed], tables


def _by_first_link(circuit: QuantumCircuit, used: Sequence[int]) -> list[int]:
    """Order qubits as their gates will be written, so that the state's reach grows slowly."""
    links = [
        item.qubits for item in circuit.data if len(item.qubits) > 1 and item.name != "barrier"
    ]
    ranks = {qubit: rank for rank, qubit in enumerate(dict.fromkeys(chain.from_iterable(links)))}
    return sorted(used, key=lambda index: ranks.get(circuit.qubits[index], len(ranks)))


def compile_program(
    circuit: QuantumCircuit,
    used: Sequence[int],
    observables: Sequence[Hermitian],
    columns: Columns,
) -> Program:
    """Return the program for the qubits in use; ``columns`` learns of any non-linear angles."""
    num_qubits, used = len(used), _by_first_link(circuit, used)
    shift = LANE_BITS if num_qubits <= _MAX_BATCHED_QUBITS else 0
    # Flips within the lanes cost more, and in a chain the last qubits are flipped least.
    used = np.roll(used, LANE_BITS - shift).tolist()
    place = {qubit: index for index, qubit in enumerate(used)}
    compiler = _Compiler(num_qubits, shift, columns)
    compiler.add(read(circuit, [place.get(qubit, -1) for qubit in range(circuit.num_qubits)]))
    compiler.end_runs(range(num_qubits))
    compiler.write_diagonal()
    observed = _tabulated(*compiler.measured(observables, used), 2 ** (num_qubits + shift))
    offset = len(columns.nonlinear)  # Those were numbered -1, -2, ... and come first.
    angles = {angle: n for n, angle in enumerate(sorted({r[1:] for r in compiler.rotations}))}
    rotations = [(r[0], r[1] + offset, angles[r[1:]]) for r in compiler.rotations]
    return Program(
        np.array(compiler.operations, np.int64).reshape(-1, 7),
        np.array(rotations, np.int64).reshape(-1, 3),
        np.array([column + offset for column, _ in angles], np.int64),
        np.array([scale for _, scale in angles], float),
        np.array(compiler.members, np.int64).reshape(-1, 2),
        np.concatenate(compiler.matrices),
        *observed,
        size=2 ** (num_qubits + shift - LANE_BITS),
        samples=2**shift,
    )
