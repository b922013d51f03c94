"""The subspace in which some symmetries have given values, and operators restricted to it.

Commuting Pauli strings with given eigenvalues, the stabilizers, each remove one qubit, as in
Bravyi, Gambetta, Mezzacapo and Temme, "Tapering off qubits to simulate fermionic Hamiltonians".
Each has a pivot qubit. A stabilizer that flips qubits pairs up the basis states, and the one with 0
on the pivot represents the pair. A stabilizer of Z's alone fixes the value of its pivot. What is
left of a representative without the pivots is its label, and a Pauli sum acts on the labels as a
Pauli sum. Fixing the number of ones keeps only some labels, which makes it a sparse matrix.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import aslinearoperator

from .._cached import cached_property
from .._kernels import subsets
from ..algebra.operators import real_if_exact
from ..algebra.paulis import PauliMasks, parity_signs, y_phases
from .matrix_free import MatrixFree

_ROWS_PER_CALL = 2**18  # few enough that Ctrl-C is noticed between two calls of the kernel


class PauliString(NamedTuple):
    """A Hermitian Pauli string, as the masks of the qubits with X or Y, and with Z or Y."""

    x: int
    z: int

    def signs_with(self, x: np.ndarray | int, z: np.ndarray | int) -> np.ndarray:
        """Return 1 for each of these strings that commutes with this one, and otherwise −1."""
        return parity_signs(np.asarray((x & self.z) ^ (z & self.x)))

    def on_basis_states(self, states: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the basis state that the string turns each of these into, and the factor."""
        images = states ^ self.x
        return images, self.phase * parity_signs(images & self.z)

    @property
    def phase(self) -> complex:
        """The factor in front of Z^z X^x, as a float if it is real."""
        return real_if_exact(np.asarray(y_phases(np.array(self.x), np.array(self.z)))).item()


IDENTITY = PauliString(0, 0)


class Stabilizer(NamedTuple):
    """A symmetry, its eigenvalue in a sector, and the qubit that it removes."""

    string: PauliString
    sign: int
    pivot: int


@dataclass(frozen=True, eq=False)
class Sector:
    """A subspace that some operators never leave. Made by :class:`Symmetries`.

    Attributes:
        full_dim: The number of levels of the whole space.
        stabilizers: The Pauli strings that have a fixed value in it.
        num_ones: The number of qubits that are 1, if that is fixed.
        copies: The Pauli strings that map it to each sector with the same levels, itself first.

    >>> from qiskit_adiabatic.algebra import as_hermitian
    >>> from qiskit_adiabatic.linalg import Symmetries
    >>> sector = Symmetries([as_hermitian("XX"), as_hermitian("ZI")]).sector_of(np.ones(4) / 2)
    >>> sector.dim, sector.restrict(MatrixFree(as_hermitian("XX"))).matrix
    (2, array([[0., 1.],
           [1., 0.]]))
    """

    full_dim: int
    stabilizers: tuple[Stabilizer, ...] = ()
    num_ones: int | None = None
    copies: tuple[PauliString, ...] = (IDENTITY,)

    @property
    def is_whole_space(self) -> bool:
        """Whether no symmetry is fixed."""
        return not self.stabilizers and self.num_ones is None

    @property
    def dim(self) -> int:
        """The number of levels."""
        return self._num_labels if self.num_ones is None else len(self._representatives)

    def restrict(self, operator: MatrixFree) -> MatrixFree:
        """Return the operator's block in this sector. It need not share the symmetries."""
        if self.is_whole_space:
            return operator
        if not isinstance(operator.data, PauliMasks):
            return self._restrict_matrix(operator, IDENTITY)
        masks = self._taper(operator.data)
        if self.num_ones is None:
            return MatrixFree(masks, self.dim)
        labels = self._without_pivots(self._representatives)
        return MatrixFree(_matrix_between(masks, labels, self._num_labels), self.dim)

    def restrict_mean(self, operator: MatrixFree) -> MatrixFree:
        """Return the mean of an operator's blocks in all the ``copies`` of this sector."""
        if len(self.copies) == 1:
            return self.restrict(operator)
        if isinstance(operator.data, PauliMasks):
            x, z, coeffs = operator.data
            signs = np.mean([copy.signs_with(x, z) for copy in self.copies], axis=0)
            return self.restrict(MatrixFree(PauliMasks(x, z, coeffs * signs), self.full_dim))
        first, *others = (self._restrict_matrix(operator, copy).data for copy in self.copies)
        return MatrixFree(sum(others, first) * (1 / len(self.copies)), self.dim)

    def embed(self, vectors: np.ndarray, copy: PauliString = IDENTITY) -> np.ndarray:
        """Return a vector of this sector, or each column, as one of the whole space."""
        if self.is_whole_space:
            return vectors
        states, amplitudes = self._basis_of(copy)
        rows = vectors.T.reshape(-1, self.dim)
        embedded = np.zeros((len(rows), self.full_dim), np.result_type(amplitudes, vectors))
        for row, full in zip(rows, embedded, strict=True):
            full[states] = amplitudes * row
        return embedded.T.reshape(self.full_dim, *vectors.shape[1:])

    def project(self, vectors: np.ndarray) -> np.ndarray:
        """Return the part of a vector, or of each column, that lies in this sector."""
        if self.is_whole_space:
            return vectors
        states, amplitudes = self._basis
        rows = vectors.T.reshape(-1, self.full_dim)
        parts = np.array([(amplitudes.conj() * row[states]).sum(axis=0) for row in rows])
        return parts.T.reshape(self.dim, *vectors.shape[1:])

    @property
    def _num_labels(self) -> int:
        return self.full_dim >> len(self.stabilizers)

    @cached_property
    def _representatives(self) -> np.ndarray:
        """The basis state that stands for each of the sector's own, ascending by label."""
        if self.num_ones is None:
            states = np.arange(self._num_labels, dtype=np.int32)
            for pivot in sorted(each.pivot for each in self.stabilizers):
                states = (states >> pivot << (pivot + 1)) | (states & ((1 << pivot) - 1))
            for string, sign, pivot in self.stabilizers:
                if not string.x:
                    states[parity_signs(states & string.z) != sign] |= 1 << pivot
            return states
        states = _with_ones(self.full_dim.bit_length() - 1, self.num_ones)
        for string, sign, pivot in self.stabilizers:
            if string.x:
                states = states[states & (1 << pivot) == 0]
            else:
                states = states[parity_signs(states & string.z) == sign]
        return states

    @cached_property
    def _basis(self) -> tuple[np.ndarray, np.ndarray]:
        """Column j lists the basis states in the sector's j-th vector, and their amplitudes."""
        states = self._representatives[None, :]
        amplitudes = np.ones(states.shape)
        for string, sign, _ in self.stabilizers:
            if string.x:
                images, factors = string.on_basis_states(states)
                states = np.vstack([states, images])
                amplitudes = np.vstack([amplitudes, sign * factors * amplitudes]) * np.sqrt(0.5)
        return states, amplitudes

    def _basis_of(self, copy: PauliString) -> tuple[np.ndarray, np.ndarray]:
        states, amplitudes = self._basis
        if copy == IDENTITY:
            return states, amplitudes
        images, factors = copy.on_basis_states(states)
        # Without the string's overall phase, real vectors stay real.
        return images, amplitudes * (factors / copy.phase).real

    def _without_pivots(self, masks: np.ndarray) -> np.ndarray:
        for pivot in sorted((each.pivot for each in self.stabilizers), reverse=True):
            masks = (masks >> (pivot + 1) << pivot) | (masks & ((1 << pivot) - 1))
        return masks

    def _taper(self, masks: PauliMasks) -> PauliMasks:
        """Return a Pauli sum as it acts on the labels."""
        stays = masks.coeffs != 0
        for string, _, _ in self.stabilizers:
            stays &= string.signs_with(masks.x, masks.z) > 0
        x, z, coeffs = masks.x[stays], masks.z[stays], masks.coeffs[stays]
        # In the sector a stabilizer is a number, so multiplying by it can clear its pivot.
        for string, sign, pivot in sorted(self.stabilizers, key=lambda each: not each.string.x):
            is_set = (x if string.x else z) & (1 << pivot) > 0
            factors = sign * string.phase * parity_signs(x & string.z)
            coeffs = np.where(is_set, coeffs * factors, coeffs)
            x = np.where(is_set, x ^ string.x, x)
            z = np.where(is_set, z ^ string.z, z)
        if not len(coeffs):
            return PauliMasks(np.zeros(1, np.int64), np.zeros(1, np.int64), np.zeros(1))
        return PauliMasks(self._without_pivots(x), self._without_pivots(z), real_if_exact(coeffs))

    def _restrict_matrix(self, operator: MatrixFree, copy: PauliString) -> MatrixFree:
        states, amplitudes = self._basis_of(copy)
        columns = np.broadcast_to(np.arange(self.dim), states.shape)
        entries = amplitudes.ravel(), (states.ravel(), columns.ravel())
        basis = sparse.csr_array(entries, (self.full_dim, self.dim))
        if sparse.issparse(operator.data):
            return MatrixFree(sparse.csr_array(basis.conj().T @ operator.data @ basis), self.dim)
        if not isinstance(operator.data, np.ndarray):
            basis = aslinearoperator(basis)
            return MatrixFree(basis.H @ operator.data @ basis, self.dim)
        return MatrixFree(basis.conj().T @ operator.data @ basis, self.dim)


def with_pivots(strings: Sequence[PauliString]) -> list[tuple[PauliString, int]]:
    """Return other generators of a commuting group, each with a pivot that no like one touches."""
    flipping: dict[int, PauliString] = {}
    diagonal: dict[int, int] = {}
    leftovers = []
    for x, z in strings:
        for pivot, other in flipping.items():
            if x >> pivot & 1:
                x, z = x ^ other.x, z ^ other.z
        if not x:
            leftovers.append(z)
            continue
        new = x.bit_length() - 1
        for pivot, other in flipping.items():
            if other.x >> new & 1:
                flipping[pivot] = PauliString(other.x ^ x, other.z ^ z)
        flipping[new] = PauliString(x, z)
    taken = sum(1 << pivot for pivot in flipping)
    for z in leftovers:
        for pivot, mask in diagonal.items():
            if z >> pivot & 1:
                z ^= mask
        if z:  # As it commutes with the flipping strings, it reaches beyond their pivots.
            new = (z & ~taken).bit_length() - 1
            diagonal = {p: mask ^ z if mask >> new & 1 else mask for p, mask in diagonal.items()}
            diagonal[new] = z
    pairs = [(string, pivot) for pivot, string in flipping.items()]
    return pairs + [(PauliString(0, z), pivot) for pivot, z in diagonal.items()]


def _with_ones(num_qubits: int, num_ones: int) -> np.ndarray:
    """Return the basis states that have this many ones, ascending."""
    num_low = num_qubits // 2
    low = np.arange(2**num_low, dtype=np.int32)
    high = np.arange(2 ** (num_qubits - num_low), dtype=np.int32)
    ones_in_low = np.bitwise_count(low)
    ones_in_high = np.bitwise_count(high)
    parts = [
        (high[ones_in_high == num_ones - ones, None] << num_low | low[ones_in_low == ones]).ravel()
        for ones in range(num_ones + 1)
    ]
    return np.sort(np.concatenate(parts))


def _matrix_between(masks: PauliMasks, states: np.ndarray, dim: int) -> sparse.csr_array:
    """Return the rows and columns of a Pauli sum that belong to some of its basis states."""
    order = np.argsort(masks.x, kind="stable")
    flips, starts = np.unique(masks.x[order], return_index=True)
    starts = np.append(starts, len(order)).astype(np.uint64)
    groups = flips, starts, masks.z[order], masks.coeffs[order]
    places = np.full(dim, -1, np.int32)
    places[states] = np.arange(len(states), dtype=np.int32)

    room = subsets.count_entries(flips, states, places) + 1
    firsts = np.zeros(len(states) + 1, np.int32)
    columns = np.empty(room, np.int32)
    values = np.empty(room, masks.coeffs.dtype)
    for row in range(0, len(states), _ROWS_PER_CALL):
        some = states[row : row + _ROWS_PER_CALL]
        subsets.fill_rows(groups, some, places, firsts[row:], columns, values)
    count = firsts[-1]
    return sparse.csr_array((values[:count], columns[:count], firsts), (len(states), len(states)))
