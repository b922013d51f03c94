"""The rotations from which a circuit is grown, and the sectors that they keep apart.

A *move* is a few rotations of one pair of qubits, which together take two CX gates if they are real
and three otherwise. A *dressed* move turns one way or the other as a third qubit is 0 or 1, and
takes two more. A *symmetric* pool keeps whatever the operator conserves among the parities and the
sum of the Zs. That leaves fewer angles, and lets one column carry a state of every sector at once.
"""

from collections.abc import Collection, Iterator, Sequence
from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np
from qiskit.circuit import QuantumCircuit
from qiskit.quantum_info import SparsePauliOp
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from ..._cached import cached_property
from ..._kernels.planes import PlaneRotations, WeightedEnergy
from ...algebra import Hermitian, as_hermitian
from ...algebra.operators import real_if_exact
from ...algebra.paulis import NEGLIGIBLE_WEIGHT
from ...circuit.synthesis import append_unitary
from .problem import Frame, Pair, flip_span, flips_of, is_real

_HOPPING = as_hermitian(SparsePauliOp(["XY", "YX"], [0.5, -0.5]))  # between |01> and |10>
_COMPLEX_HOPPING = as_hermitian(SparsePauliOp(["XX", "YY"], [0.5, 0.5]))


class Move(NamedTuple):
    """Rotations about ``axes`` on ``qubits``, in order, each times Z on ``control`` if given."""

    axes: tuple[Hermitian, ...]
    qubits: tuple[int, ...]
    num_cx: int
    control: int | None = None

    def placed_axes(self) -> Iterator[tuple[Hermitian, tuple[int, ...]]]:
        """Yield each rotation's whole axis and qubits."""
        for axis in self.axes:
            if self.control is None:
                yield axis, self.qubits
            else:
                yield _dressed(axis), (*self.qubits, self.control)

    def append_to(self, circuit: QuantumCircuit, angles: Sequence[float]) -> None:
        """Append the move in CX and one-qubit gates."""
        identity = np.eye(2 ** len(self.qubits))
        matrix = identity
        for axis, angle in zip(self.axes, angles, strict=True):
            generator = axis.matrix  # Its eigenvalues are 0 and ±1.
            change = (np.cos(angle / 2) - 1) * generator - 1j * np.sin(angle / 2) * identity
            matrix = matrix + generator @ change @ matrix
        self._append_cz(circuit)
        append_unitary(circuit, matrix, self.qubits)
        self._append_cz(circuit)

    def _append_cz(self, circuit: QuantumCircuit) -> None:
        """Every axis flips the first qubit, so a CZ on either side multiplies it by Z."""
        if self.control is not None:
            circuit.h(self.control)
            circuit.cx(self.qubits[0], self.control)
            circuit.h(self.control)


@cache
def _dressed(axis: Hermitian) -> Hermitian:
    return as_hermitian(SparsePauliOp("Z").tensor(axis.paulis))


class MovePool:
    """The moves for an operator in one frame, and its energies after any sequence of them.

    Args:
        frame: The operator.
        pairs: The qubits that a CX may join.
        symmetric: Whether to keep the operator's symmetries.
        dressed: Whether to have dressed moves.

    Attributes:
        frame: The operator.
        moves: The moves. Those that take no CX come first.
        axis_numbers: For each move, the kernel's numbers for its axes.
        sectors: A label for each basis state. Nothing mixes states with different labels.
    """

    def __init__(
        self, frame: Frame, pairs: Collection[Pair], *, symmetric: bool, dressed: bool
    ) -> None:
        self.frame = frame
        terms = frame.terms
        self._is_real = is_real(terms)
        matrix = sparse.csr_array(terms.to_matrix(sparse=True))
        matrix.data[abs(matrix.data) < NEGLIGIBLE_WEIGHT * abs(terms.coeffs).sum()] = 0
        matrix.eliminate_zeros()
        moves = _moves(terms, matrix, pairs, symmetric)
        self.moves = [move for move in moves if dressed or move.control is None]
        ends = np.cumsum([len(move.axes) for move in self.moves], dtype=int)
        self.axis_numbers = np.split(np.arange(ends.max(initial=0)), ends[:-1])

        dim = matrix.shape[0]
        planes = [self._planes(*placed) for move in self.moves for placed in move.placed_axes()]
        links = np.concatenate([np.transpose(matrix.nonzero()), *planes]) % dim
        graph = sparse.coo_array((np.ones(len(links)), tuple(links.T)), shape=(dim, dim))
        self.sectors = connected_components(graph, directed=False)[1]
        self._matrix = matrix
        self._rotations = PlaneRotations(planes, self._as_real(matrix))

    @cached_property
    def sector_levels(self) -> np.ndarray:
        """The exact levels, ascending within one sector after another."""
        members = (np.flatnonzero(self.sectors == label) for label in range(self.sectors.max() + 1))
        blocks = (self._matrix[rows][:, rows].toarray() for rows in members)
        return np.concatenate([np.linalg.eigvalsh(real_if_exact(block)) for block in blocks])

    def _as_real(self, matrix: sparse.csr_array) -> sparse.csr_array:
        """Return a matrix as it acts on real parts, followed by any imaginary parts."""
        if self._is_real:
            return matrix.real
        blocks = [[matrix.real, -matrix.imag], [matrix.imag, matrix.real]]
        return sparse.block_array(blocks, format="csr")

    def _planes(self, axis: Hermitian, qubits: tuple[int, ...]) -> np.ndarray:
        """Return the (i, j) at which the real form of −iG takes entry i to entry j."""
        states = np.arange(2**self.frame.terms.num_qubits)
        local = np.arange(axis.dim)
        offsets = np.sum([(local >> bit & 1) << qubit for bit, qubit in enumerate(qubits)], axis=0)
        rest = states[states & offsets[-1] == 0]
        generator = -1j * axis.matrix
        if not self._is_real:
            generator = np.kron(np.eye(2), generator.real) + np.kron(
                [[0, -1], [1, 0]], generator.imag
            )
            offsets = np.concatenate([offsets, offsets + len(states)])
        targets, sources = np.nonzero(generator.real > 0.5)
        return (rest[:, None, None] + offsets[np.c_[sources, targets]]).reshape(-1, 2)

    def _columns(self, states: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return a column for each state, shared with one of each other sector, and their start."""
        sectors = self.sectors[states]
        order = np.argsort(sectors, kind="stable")
        columns = np.empty_like(states)
        columns[order] = np.arange(len(states)) - np.searchsorted(sectors[order], sectors[order])
        num_rows = len(self.sectors) * (1 if self._is_real else 2)
        start = np.zeros((num_rows, columns.max() + 1))
        start[states, columns] = 1
        return columns, start

    def weighted_energy(self, weights: np.ndarray) -> WeightedEnergy:
        """Return ``Σ p <H>`` as a function of the rotations. States of no weight cost no time."""
        states = np.flatnonzero(weights)
        columns, start = self._columns(states)
        by_sector = np.zeros((self.sectors.max() + 1, start.shape[1]))
        by_sector[self.sectors[states], columns] = weights[states]
        return WeightedEnergy(
            self._rotations, start, np.resize(by_sector[self.sectors], start.shape)
        )

    def _images(self, axes: np.ndarray, angles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each basis state's column, and the columns after the rotations."""
        columns, start = self._columns(np.arange(len(self.sectors)))
        images = self._rotations.advance(axes, angles, start)
        if not self._is_real:
            real, imaginary = np.split(images, 2)
            images = real + 1j * imaginary
        return columns, images

    def energies(self, axes: np.ndarray, angles: np.ndarray) -> np.ndarray:
        """Return the mean energy of each basis state after the rotations."""
        columns, images = self._images(axes, angles)
        by_sector = np.zeros((self.sectors.max() + 1, images.shape[1]))
        np.add.at(by_sector, self.sectors, (images.conj() * (self._matrix @ images)).real)
        return by_sector[self.sectors, columns]

    def unitary(self, axes: np.ndarray, angles: np.ndarray) -> np.ndarray:
        """Return the matrix of the rotations, without the frame's ending."""
        columns, images = self._images(axes, angles)
        return images[:, columns] * (self.sectors[:, None] == self.sectors)


def _moves(
    terms: SparsePauliOp, matrix: sparse.csr_array, pairs: Collection[Pair], symmetric: bool
) -> Iterator[Move]:
    """Yield the moves on single qubits, then on each pair, with its dressed forms."""
    real = is_real(terms)
    num_qubits = terms.num_qubits
    flips = flip_span(flips_of(terms))
    local_flips = {1 << qubit for qubit in range(num_qubits)} | {1 << a | 1 << b for a, b in pairs}
    rows, columns = matrix.nonzero()
    keeps_sum = np.array_equal(np.bitwise_count(rows), np.bitwise_count(columns))
    if not symmetric or flip_span(flips & local_flips) != flips:  # Or parts could not be reached.
        flips = local_flips | {0}
        keeps_sum = False

    def strings(qubits: tuple[int, ...], letters: str = "IXYZ") -> list[str]:
        """The strings on these qubits whose rotations keep the symmetries."""
        labels = ["".join(each) for each in product(letters, repeat=len(qubits))][1:]
        kept = []
        for label in labels:
            pattern = zip(label[::-1], qubits, strict=True)
            flip = sum(1 << qubit for letter, qubit in pattern if letter in "XY")
            if flip in flips and (label.count("Y") % 2 or not real):
                kept.append(label)
        return kept

    for qubit in range(num_qubits):
        if labels := strings((qubit,)):
            yield Move(tuple(map(as_hermitian, labels)), (qubit,), num_cx=0)
    for a, b in pairs:
        labels = strings((a, b))
        axes = tuple(map(as_hermitian, labels))
        if keeps_sum and 1 << a | 1 << b in flips:
            diagonal = map(as_hermitian, strings((a, b), "IZ"))
            axes = (_HOPPING,) if real else (_HOPPING, _COMPLEX_HOPPING, *diagonal)
        if not axes:
            continue
        yield Move(axes, (a, b), num_cx=2 if real else 3)
        if all(set(label) <= set("XY") for label in labels):
            for control in sorted(set(range(num_qubits)) - {a, b}):
                linked = [q for q in (a, b) if (min(q, control), max(q, control)) in pairs]
                if linked:
                    yield Move(axes, (a, b) if linked[0] == a else (b, a), 4, control)
