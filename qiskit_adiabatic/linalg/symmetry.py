"""Find what some operators conserve: Pauli strings, and the number of qubits that are 1.

A string commutes with a Pauli sum only if it commutes with each term. That is a linear condition
on its masks modulo 2, so the symmetries are a null space.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import product

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator

from .._cached import cached_property
from ..algebra.operators import Hermitian
from ..algebra.paulis import PauliMasks, parity_signs, walsh_hadamard
from .matrix_free import MatrixFree, as_matrix_free
from .sectors import IDENTITY, PauliString, Sector, Stabilizer, with_pivots

# The entries of the sparse matrix of one sector with a fixed number of ones: 3 GB.
MAX_SECTOR_ENTRIES = 2**28
# A weight this far below the largest is the rounding error of a sum, and breaks no symmetry.
_ROUNDING = 1e-13
# Each string doubles the number of sectors. With more than 16, their overhead outweighs the gain.
_MAX_SPLITTING_STRINGS = 4
_MIN_SECTOR_QUBITS = 5
# With up to this many generators, all their products are tried on a state.
_MAX_ENUMERATED = 8
_ENTRIES_PER_TRANSFORM = 2**16


class Symmetries:
    """The symmetries that some operators have in common, and so every sum of them too.

    Args:
        operators: What ``as_hermitian`` returned, or ``MatrixFree`` operators, all of one size.
            Matrices on whole qubits are searched too; qudits and opaque operators are not.

    Attributes:
        strings: Generators of the Pauli strings that commute with all the operators. They need
            not commute with each other.

    >>> from qiskit.quantum_info import SparsePauliOp
    >>> from qiskit_adiabatic.algebra import as_hermitian
    >>> hopping = as_hermitian(SparsePauliOp(["IIXX", "IIYY", "IXXI", "IYYI", "XXII", "YYII"]))
    >>> found = Symmetries([hopping])
    >>> len(found.strings), found.conserves_ones, found.sector_of(np.eye(16)[0b0101]).dim
    (2, True, 6)
    """

    def __init__(self, operators: Sequence[Hermitian | MatrixFree]) -> None:
        self._operators = [as_matrix_free(operator) for operator in operators]
        self._dim = self._operators[0].dim
        self._num_qubits = self._dim.bit_length() - 1
        is_opaque = any(isinstance(each.data, LinearOperator) for each in self._operators)
        self._is_searchable = self._dim.bit_count() == 1 and not is_opaque
        self.strings: list[PauliString] = []
        if self._is_searchable:
            terms = (batch for each in self._operators for batch in _terms_of(each))
            self.strings = _commutant(_all_strings(self._num_qubits), terms)

    @cached_property
    def conserves_ones(self) -> bool:
        """Whether all the operators commute with the sum of Z over the qubits."""
        return self._is_searchable and all(map(_conserves_ones, self._operators))

    @property
    def least_multiplicity(self) -> int:
        """The degeneracy of every level: each pair of anticommuting symmetries doubles it."""
        if not self.strings:
            return 1
        x, z = np.transpose(self.strings)
        centre = _commutant(self.strings, [(x, z)])
        return 2 ** ((len(self.strings) - len(centre)) // 2)

    def sectors(self, max_entries: float = math.inf) -> list[Sector]:
        """Split the space into as many sectors as pays.

        Args:
            max_entries: The number of ones is fixed only if the sparse matrices of all the
                sectors together stay within this size.

        Returns:
            Sectors that fill the space together with their ``copies``.
        """
        most = min(_MAX_SPLITTING_STRINGS, max(self._num_qubits - _MIN_SECTOR_QUBITS, 0))
        fits = self._num_entries(self._dim // 2) <= max_entries
        is_diagonal = sum(not string.x for string in self.strings) == self._num_qubits
        if most and fits and not is_diagonal and self._can_fix_ones(self._num_qubits // 2):
            sectors = [
                sector
                for num_ones in range(self._num_qubits + 1)
                for sector in self._split(num_ones, most)
            ]
        else:
            sectors = self._split(None, most)
        return [sector for sector in self._without_copies(sectors) if sector.dim]

    def sector_of(self, state: np.ndarray, tolerance: float = 1e-9) -> Sector:
        """Return the smallest sector that holds a state, and so all that the operators make of it.

        Args:
            state: A unit vector, or several as columns.
            tolerance: The norm of what each may have outside the sector.

        Returns:
            The sector, which is the whole space if the state has no definite symmetry.
        """
        columns = state.reshape(self._dim, -1)
        num_ones = None
        if self.conserves_ones:
            ones = np.bitwise_count(np.arange(self._dim))
            likeliest = int(ones[abs(columns[:, 0]).argmax()])
            is_definite = np.linalg.norm(columns[ones != likeliest], axis=0).max() <= tolerance
            if is_definite and self._can_fix_ones(likeliest):
                num_ones = likeliest
        candidates = self._compatible(num_ones)
        if len(candidates) <= _MAX_ENUMERATED:
            candidates = _products(candidates)[1:]
        definite = [string for string in candidates if _sign_in(columns, string, tolerance)]
        stabilizers = [
            Stabilizer(string, _sign_in(columns, string, math.inf), pivot)
            for string, pivot in with_pivots(definite)
        ]
        return Sector(self._dim, tuple(stabilizers), num_ones)

    def _num_entries(self, num_rows: int) -> int:
        """Estimate the size of some rows with a fixed number of ones. Half of all flips stay."""
        sums = [each.data for each in self._operators if isinstance(each.data, PauliMasks)]
        return sum(num_rows * (1 + len(np.unique(masks.x)) // 2) for masks in sums)

    def _can_fix_ones(self, num_ones: int) -> bool:
        if not self.conserves_ones:
            return False
        return self._num_entries(math.comb(self._num_qubits, num_ones)) <= MAX_SECTOR_ENTRIES

    def _compatible(self, num_ones: int | None) -> list[PauliString]:
        """Return the generators of the symmetries that keep this number of ones."""
        if num_ones is None:
            return self.strings
        diagonal = [string for string in self.strings if not string.x]
        return self._mirrors + diagonal if 2 * num_ones == self._num_qubits else diagonal

    @cached_property
    def _mirrors(self) -> list[PauliString]:
        """One symmetry that flips every qubit, or none."""
        x, z = 0, 0
        for string in sorted(self.strings, reverse=True):  # They are in echelon form.
            if string.x and not x >> (string.x.bit_length() - 1) & 1:
                x, z = x ^ string.x, z ^ string.z
        return [PauliString(x, z)] if x == self._dim - 1 else []

    def _split(self, num_ones: int | None, most: int) -> list[Sector]:
        """Return a sector for each choice of signs of some commuting symmetries."""
        chosen: list[PauliString] = []
        for string in self._compatible(num_ones):
            is_implied = num_ones is not None and string == (0, self._dim - 1)
            commutes = all(string.signs_with(*other) > 0 for other in chosen)
            if commutes and not is_implied and len(chosen) < most:
                chosen.append(string)
        generators = with_pivots(chosen)
        sectors = []
        for signs in product([1, -1], repeat=len(generators)):
            stabilizers = [
                Stabilizer(string, sign, pivot)
                for (string, pivot), sign in zip(generators, signs, strict=True)
            ]
            sectors.append(Sector(self._dim, tuple(stabilizers), num_ones))
        return sectors

    def _without_copies(self, sectors: list[Sector]) -> list[Sector]:
        """Keep one of each set of sectors that symmetries map into each other."""
        seen: set[tuple] = set()
        kept = []
        for sector in sectors:
            if self._image(sector, IDENTITY) in seen:
                continue
            maps = self.strings
            if sector.num_ones is not None:
                maps = self._mirrors + [string for string in maps if not string.x]
            copies = {self._image(sector, IDENTITY): IDENTITY}
            for string in maps:
                for copy in list(copies.values()):
                    both = PauliString(copy.x ^ string.x, copy.z ^ string.z)
                    copies.setdefault(self._image(sector, both), both)
            seen.update(copies)
            kept.append(replace(sector, copies=tuple(copies.values())))
        return kept

    def _image(self, sector: Sector, string: PauliString) -> tuple:
        """Return the number of ones and the signs of the sector that a symmetry maps one to."""
        signs = [sign * int(string.signs_with(*own)) for own, sign, _ in sector.stabilizers]
        if sector.num_ones is not None and string.x:
            return self._num_qubits - sector.num_ones, *signs
        return sector.num_ones, *signs


def _all_strings(num_qubits: int) -> list[PauliString]:
    bits = [1 << qubit for qubit in range(num_qubits)]
    return [PauliString(0, bit) for bit in bits] + [PauliString(bit, 0) for bit in bits]


def _commutant(
    generators: list[PauliString], terms: Iterable[tuple[np.ndarray, np.ndarray]]
) -> list[PauliString]:
    """Return generators of those products of ascending generators that commute with all terms.

    A generator is only ever multiplied by an earlier one, so each keeps its highest bit.
    """
    x, z = np.transpose(generators) if generators else np.zeros((2, 0), np.int64)
    for term_x, term_z in terms:
        clashes = np.bitwise_count((x[:, None] & term_z) ^ (z[:, None] & term_x)) & 1
        is_kept = np.ones(len(x), bool)
        for row, clash in enumerate(clashes):
            term = clash.argmax()
            if clash[term]:  # Drop this generator, and use it to mend the others that clash.
                others = row + 1 + np.flatnonzero(clashes[row + 1 :, term])
                clashes[others] ^= clash
                x[others] ^= x[row]
                z[others] ^= z[row]
                is_kept[row] = False
        x, z = x[is_kept], z[is_kept]
        if not len(x):
            break
    return list(map(PauliString, x.tolist(), z.tolist()))


def _terms_of(operator: MatrixFree) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield the masks of an operator's Pauli terms in batches, so that a search can stop early."""
    if isinstance(operator.data, PauliMasks):
        x, z, coeffs = operator.data
        used = np.flatnonzero(coeffs)
        for first in range(0, len(used), _ENTRIES_PER_TRANSFORM):
            some = used[first : first + _ENTRIES_PER_TRANSFORM]
            yield x[some], z[some]
        return
    matrix = sparse.coo_array(operator.data)
    noise = _ROUNDING * operator.dim * abs(matrix.data).max(initial=0)
    flip_of_entry = matrix.row ^ matrix.col
    order = np.argsort(flip_of_entry, kind="stable")
    flips, starts = np.unique(flip_of_entry[order], return_index=True)
    starts = np.append(starts, len(order))
    batch = max(_ENTRIES_PER_TRANSFORM // operator.dim, 1)
    for first in range(0, len(flips), batch):
        some = flips[first : first + batch]
        entries = order[starts[first] : starts[first + len(some)]]
        diagonals = np.zeros((operator.dim, len(some)), matrix.dtype)
        places = matrix.row[entries], np.searchsorted(some, flip_of_entry[entries])
        diagonals[places] = matrix.data[entries]
        z, flip = np.nonzero(abs(walsh_hadamard(diagonals)) > noise)
        if len(z):
            yield some[flip].astype(np.int64), z


def _conserves_ones(operator: MatrixFree) -> bool:
    if not isinstance(operator.data, PauliMasks):
        matrix = sparse.coo_array(operator.data)
        changes = np.bitwise_count(matrix.row) != np.bitwise_count(matrix.col)
        sizes = abs(matrix.data)
        return bool(sizes[changes].max(initial=0) <= _ROUNDING * sizes.max(initial=0))
    # The commutator of Z_q with a string is twice their product if it flips q, and else zero.
    x, z, coeffs = operator.data
    bits = 1 << np.arange(operator.dim.bit_length() - 1)
    string, qubit = np.nonzero(x[:, None] & bits)
    keys = x[string] * operator.dim + (z[string] ^ bits[qubit])
    _, same = np.unique(keys, return_inverse=True)
    totals = np.zeros(len(keys), coeffs.dtype)
    np.add.at(totals, same, coeffs[string])
    return bool(abs(totals).max(initial=0) <= _ROUNDING * abs(coeffs[string]).max(initial=0))


def _products(generators: Sequence[PauliString]) -> list[PauliString]:
    """Return all products of the generators up to their signs, the identity first."""
    group = [IDENTITY]
    for x, z in generators:
        group += [PauliString(each.x ^ x, each.z ^ z) for each in group]
    return group


def _sign_in(columns: np.ndarray, string: PauliString, tolerance: float) -> int:
    """Return the eigenvalue that a string has in all the columns, or 0 if it has none."""
    largest = int(abs(columns[:, 0]).argmax())
    factor = string.phase * parity_signs(np.array(largest & string.z))
    ratio = factor * columns[largest ^ string.x, 0] / columns[largest, 0]
    sign = 1 if ratio.real > 0 else -1
    if tolerance == math.inf:
        return sign
    if abs((ratio - sign) * columns[largest, 0]) > 2 * tolerance:
        return 0
    images, factors = string.on_basis_states(np.arange(len(columns)))
    defects = factors[:, None] * columns - sign * columns[images]
    return sign if np.linalg.norm(defects, axis=0).max() <= 2 * tolerance else 0
