"""Lay a compiled circuit out for the adjoint kernel: in vector lanes, in tiles, and as tables.

Masks arrive with bit q for qubit q. Up to nine qubits the lanes hold samples. Beyond, they hold the
last qubits, which a chain of gates flips least, since flips within the lanes cost more.

A state that outgrows the cache is worked in *stages*. The flips of a stage's operations span a
small subspace of the row numbers, whose cosets are the *tiles*. No operation of the stage mixes two
tiles, so each tile is copied to the cache, passes through them all, and is copied back.
"""

from collections.abc import Callable, Sequence
from functools import reduce
from operator import or_, xor
from typing import Any, NamedTuple

import numpy as np

from .adjoint import COMMUTING, DENSE, LANE_BITS, LANE_MASK, PAIR, Program
from .lanes import NATIVE

_MAX_BATCHED_QUBITS = 9  # above this, lanes of amplitudes are about as fast, for any batch
_MAX_UNTILED_QUBITS = 16  # Up to these 2 MB for ψ and λ, copying tiles costs more than it saves.
_TILE_BITS = 14 - LANE_BITS  # of the row number, for a tile of 2**14 amplitudes
_CONTIGUOUS_BITS = 3  # Every tile holds whole runs of eight rows, which memory delivers faster.


def _record(integers: str, floats: str = "") -> np.dtype:
    fields = [(name, np.int64) for name in integers.split()]
    return np.dtype(fields + [(name, float) for name in floats.split()], align=True)


# `first` and `end` bound its rotations or members, and `signs` is the union of its Z masks.
_OPERATION = _record("kind first end reach x p q odd signs start dim")
_ROTATION = _record("axis angle column", "scale")  # `angle` is a number in the table of angles.
_ANGLE = _record("column", "scale")  # the distinct ones, with ascending columns
_MEMBER = _record("x z")
_TERM = _record("x z output table", "weight")
_MaskMap = Callable[[int], int]


class Turn(NamedTuple):
    """A rotation by ``scale`` times a column, about an axis that its operation explains."""

    axis: int
    column: int
    scale: float


class PairOperation(NamedTuple):
    """Rotations about P = Z^p X^x, R = iPQ and Q = Z^q, which multiply like X, Y and Z.

    Their axes are 0, 1 and 2. They fuse into one quaternion that mixes entries f and ``f ^ x``.
    """

    x: int
    p: int
    q: int
    turns: list[Turn]

    def mapped(self, flips: _MaskMap, signs: _MaskMap) -> "PairOperation":
        """Return the operation with its X masks and its Z masks in other coordinates."""
        return PairOperation(flips(self.x), signs(self.p), signs(self.q), self.turns)


class CommutingOperation(NamedTuple):
    """Rotations about strings Z^axis X^x, times i if odd, fused into one angle for each entry."""

    x: int
    odd: int
    turns: list[Turn]

    def mapped(self, flips: _MaskMap, signs: _MaskMap) -> "CommutingOperation":
        """Return the operation with its X masks and its Z masks in other coordinates."""
        turns = [Turn(signs(axis), column, scale) for axis, column, scale in self.turns]
        return CommutingOperation(flips(self.x), self.odd, turns)


class DenseOperation(NamedTuple):
    """A fixed matrix. The strings Z^z X^x lead from its first basis state to each of them."""

    strings: list[tuple[int, int]]  # x and z
    qubit_signs: list[int]  # the Z mask of each of its qubits
    matrix: np.ndarray

    def mapped(self, flips: _MaskMap, signs: _MaskMap) -> "DenseOperation":
        """Return the operation with its X masks and its Z masks in other coordinates."""
        strings = [(flips(x), signs(z)) for x, z in self.strings]
        return DenseOperation(strings, [signs(z) for z in self.qubit_signs], self.matrix)


Operation = PairOperation | CommutingOperation | DenseOperation


class Readout(NamedTuple):
    """What is measured: terms ``weight`` Z^z X^x (times i if odd), or the basis states.

    Attributes:
        num_outputs: The number of outputs.
        terms: A row x, z, output, table for each term. The table is −1 if there is none.
        weights: The terms' coefficients.
        tables: Rows with a coefficient for each entry, in place of a term's weight and signs.
        outcomes: The output that gains each entry's probability, if that is what is measured.
    """

    num_outputs: int
    terms: np.ndarray = np.empty((0, 4), int)
    weights: np.ndarray = np.empty(0)
    tables: Sequence[np.ndarray] = ()
    outcomes: np.ndarray | None = None


class Stage(NamedTuple):
    """Operations ``first`` to ``end``. Row i of tile t is row ``bases[t] ^ offsets[i]``."""

    first: int
    end: int
    offsets: np.ndarray
    bases: np.ndarray


def lay_out(
    operations: Sequence[Operation], readout: Readout, num_qubits: int
) -> tuple[Program, list[Stage] | None]:
    """Return the kernel's tables, and the stages if the state needs tiles."""
    is_batched = num_qubits <= _MAX_BATCHED_QUBITS
    row_bits = num_qubits if is_batched else num_qubits - LANE_BITS

    def place(mask: Any) -> Any:  # an integer, or an array of them
        return (mask % 2**row_bits) << LANE_BITS | mask >> row_bits

    def place_entries(table: np.ndarray) -> np.ndarray:
        return np.repeat(table, NATIVE) if is_batched else table.reshape(NATIVE, -1).T.ravel()

    placed = [operation.mapped(place, place) for operation in operations]
    reaches, flipped = [], 0
    for operation in placed:
        flipped = reduce(or_, _row_flips(operation), flipped)
        reaches.append(1 << flipped.bit_length())
    stages = None
    if num_qubits > _MAX_UNTILED_QUBITS:
        stages, placed, reaches = _in_stages(placed, reaches)

    terms = np.empty(len(readout.terms), _TERM)
    terms["x"], terms["z"] = place(readout.terms[:, :2].T)
    terms["output"], terms["table"] = readout.terms[:, 2:].T
    terms["weight"] = readout.weights
    outcomes = np.empty(0) if readout.outcomes is None else place_entries(readout.outcomes)
    matrices = [each.matrix for each in placed if isinstance(each, DenseOperation)]
    changes = [(matrix - np.eye(len(matrix))).ravel() for matrix in matrices]
    records, rotations, angles, members = _operation_tables(placed, reaches)
    program = Program(
        operations=records,
        rotations=rotations,
        angles=angles,
        members=members,
        matrices=np.concatenate([np.empty(0, complex), *changes]),
        terms=terms,
        tables=np.concatenate([np.empty(0), *map(place_entries, readout.tables)]),
        outcomes=np.array(outcomes, np.int32),
        size=2**row_bits,
        samples=NATIVE if is_batched else 1,
        largest_matrix=max(map(len, matrices), default=1),
    )
    return program, stages


def _operation_tables(operations: list[Operation], reaches: list[int]) -> tuple[np.ndarray, ...]:
    """Return the records of the operations, their rotations, the angles, and the members."""
    records: list[tuple] = []
    turns: list[Turn] = []
    members: list[tuple[int, int]] = []
    num_entries = 0
    for operation, reach in zip(operations, reaches, strict=True):
        if isinstance(operation, DenseOperation):
            first, dim = len(members), len(operation.matrix)
            members += operation.strings + [(0, z) for z in operation.qubit_signs]
            records.append((DENSE, first, len(members), reach, 0, 0, 0, 0, 0, num_entries, dim))
            num_entries += dim**2
            continue
        common = len(turns), len(turns) + len(operation.turns), reach, operation.x
        turns += operation.turns
        if isinstance(operation, PairOperation):
            records.append((PAIR, *common, operation.p, operation.q, 0, 0, 0, 0))
        else:
            signs = reduce(or_, (turn.axis for turn in operation.turns))
            records.append((COMMUTING, *common, 0, 0, operation.odd, signs, 0, 0))
    angles = sorted({(column, scale) for _, column, scale in turns})
    numbers = {angle: number for number, angle in enumerate(angles)}
    rotations = [(axis, numbers[column, scale], column, scale) for axis, column, scale in turns]
    return (
        np.array(records, _OPERATION),
        np.array(rotations, _ROTATION),
        np.array(angles, _ANGLE),
        np.array(members, _MEMBER),
    )


def _row_flips(operation: Operation) -> list[int]:
    """Return the bits of the row number that an operation's strings flip."""
    if isinstance(operation, DenseOperation):
        return [x >> LANE_BITS for x, _ in operation.strings]
    return [operation.x >> LANE_BITS]


def _in_stages(
    operations: list[Operation], reaches: list[int]
) -> tuple[list[Stage], list[Operation], list[int]]:
    """Return the stages, and the operations and their reaches in the coordinates of their tiles."""
    stages: list[Stage] = []
    local_operations: list[Operation] = []
    local_reaches: list[int] = []
    first = 0
    while first < len(operations):
        basis = _extended([1 << bit for bit in range(_CONTIGUOUS_BITS)], operations[first])
        end = first + 1
        while end < len(operations):
            wider = _extended(basis, operations[end])
            if len(wider) > _TILE_BITS:
                break
            basis, end = wider, end + 1
        # Complete the basis with single bits: the lowest fill the tile, and the rest count tiles.
        leading = {vector.bit_length() - 1 for vector in basis}
        num_bits = reaches[end - 1].bit_length() - 1
        spare = [1 << bit for bit in range(num_bits) if bit not in leading]
        num_filling = max(_TILE_BITS - len(basis), 0)
        inner = sorted(basis + spare[:num_filling])
        outer = spare[num_filling:]
        offsets = _span(inner)
        stages.append(Stage(first, end, offsets, _span(outer)))
        for operation, reach in zip(operations[first:end], reaches[first:end], strict=True):
            local_operations.append(_in_basis(operation, inner + outer))
            # The basis is sorted by leading bit, so the rows within a reach come first in a tile.
            local_reaches.append(1 << sum(vector < reach for vector in inner))
        first = end
    return stages, local_operations, local_reaches


def _extended(basis: list[int], operation: Operation) -> list[int]:
    """Return a basis, with distinct leading bits, of the span with an operation's flips added."""
    for vector in _row_flips(operation):
        for known in basis:
            vector = min(vector, vector ^ known)
        if vector:
            basis = [*basis, vector]
    return basis


def _span(basis: list[int]) -> np.ndarray:
    """Return every sum of basis vectors, with the first vector alternating fastest."""
    sums = np.zeros(1, np.int64)
    for vector in basis:
        sums = np.concatenate([sums, sums ^ vector])
    return sums


def _in_basis(operation: Operation, basis: list[int]) -> Operation:
    """Return the operation for rows numbered by their coordinates in a basis."""
    by_leading_bit = sorted(enumerate(basis), key=lambda item: -item[1])

    def flips(mask: int) -> int:
        rest, result = mask >> LANE_BITS, mask & LANE_MASK
        for coordinate, vector in by_leading_bit:
            if rest ^ vector < rest:
                rest ^= vector
                result |= 1 << (LANE_BITS + coordinate)
        return result

    def signs(mask: int) -> int:
        parities = [(vector & mask >> LANE_BITS).bit_count() % 2 for vector in basis]
        bits = (odd << (LANE_BITS + coordinate) for coordinate, odd in enumerate(parities))
        return reduce(xor, bits, mask & LANE_MASK)

    return operation.mapped(flips, signs)
