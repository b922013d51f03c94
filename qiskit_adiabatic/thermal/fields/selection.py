"""A basis of products that selects itself, within one symmetry sector.

Each round diagonalises H in the basis. Second-order perturbation theory then tells what every
product outside would add to every level. The sum corrects the level, and the products that add most
join the basis, so that the correction shrinks from round to round.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ... import _checks
from ..._kernels import oscillators
from ..._kernels.threads import spread
from ...algebra.diagonalization import diagonalize
from .davidson import lowest_eigenpairs
from .products import ProductOperator, check_quanta, from_lower_triangle, keys_of

MAX_AMPLITUDES = 2**25  # products times levels, in one sector
MAX_ENTRIES = 2**26  # in the lower triangle of a sector's matrix
MAX_MOVES_TRIED = 2**25  # for the correction of one level

# A round aims to leave this share of a level's correction outside the basis, but to go no further
# than this share of what the tolerance allows.
_SHRINKAGE = 0.3
_MARGIN = 0.7
# A move is tried if it may give this share of the amplitude that a product needed to be chosen in
# the last round. The sum is redone if that turns out to be more than the second share.
_SCREENING = 0.06
_COARSEST_SCREENING = 0.2
_FIRST_AMPLITUDE = 0.01  # of a typical frequency
_ALWAYS_AFFORDABLE = 100_000  # products times moves, up to which every move is tried
_NEGLIGIBLE = 1e-5  # of the allowed correction, for a single product
_WEAK = 3.0  # times the least amplitude that is tried
_TINY = 1e-100
_ROUNDING = 1e-15  # of an eigenvalue, relative to the largest element
# A corrected level is off by up to a fifth of its correction in molecules and in weak fields.
# Where the last round shows that it moves by more, three times the share that was seen is claimed.
_LEAST_ERROR_SHARE = 0.3
_UNTESTED_ERROR_SHARE = 2.0
_SAFETY = 3.0
_MEMORY = 0.7  # One lucky round lowers a claim only to this share of itself.
# The eigensolver's own error in a level, as a share of the error that the round aims for.
_SOLVER_ERROR = 0.01
_SECONDS_PER_PRODUCT = 5e-6  # for the correction of one level


@dataclass(frozen=True)
class _Correction:
    """What the products outside the basis do to one level.

    Attributes:
        shift: The sum of what they add to its energy.
        size: The same sum without the signs.
        chosen: The products that should join the basis.
        least_amplitude: The coupling to the level that a product needed to be chosen.
    """

    shift: float
    size: float
    chosen: np.ndarray
    least_amplitude: float


class SelectedBasis:
    """The lowest levels among the products of one sign symmetry.

    Args:
        operator: The Hamiltonian.
        frequencies: Those of the modes, which set the scale of energy.
        quanta: The products to start from.

    Attributes:
        quanta: The products of the basis.
        energies: The eigenvalues of H in the basis that are followed, ascending.
        vectors: Their eigenvectors, as columns.
    """

    def __init__(
        self, operator: ProductOperator, frequencies: np.ndarray, quanta: np.ndarray
    ) -> None:
        self._operator = operator
        self._typical_frequency = float(np.median(frequencies))
        self._least_frequency = float(frequencies.min())
        self._lower = operator.lower_rows(quanta)
        self._diagonal = self._lower.diagonal()
        self._move_energies = operator.moves.changes @ frequencies
        self.quanta = quanta
        self.energies, self.vectors = diagonalize(from_lower_triangle(self._lower).toarray())
        self._unknown = _Correction(
            0, np.inf, quanta[:0], _FIRST_AMPLITUDE * self._typical_frequency
        )
        self._corrections = [self._unknown] * len(quanta)
        self._error_shares = np.full(len(quanta), _UNTESTED_ERROR_SHARE)

    @property
    def levels(self) -> np.ndarray:
        """The corrected energies."""
        return self.energies + [correction.shift for correction in self._corrections]

    @property
    def errors(self) -> np.ndarray:
        """How far each corrected energy may be from the true one."""
        return self._error_shares * self._sizes

    @property
    def _sizes(self) -> np.ndarray:
        return np.array([correction.size for correction in self._corrections])

    def keep(self, count: int) -> None:
        """Follow no more than this many levels from now on."""
        self.energies = self.energies[:count]
        self.vectors = self.vectors[:, :count]
        self._corrections = self._corrections[:count]
        self._error_shares = self._error_shares[:count]

    def follow_one_more(self, goal: float) -> None:
        """Add the next level, starting from the lowest product that the others leave out."""
        is_covered = np.vecdot(self.vectors, self.vectors) > 0.5
        guess = np.zeros(len(self.quanta))
        guess[np.lexsort([self._diagonal, is_covered])[0]] = 1
        self.vectors, _ = np.linalg.qr(np.column_stack([self.vectors, guess]))
        self._corrections.append(self._unknown)
        self._error_shares = np.append(self._error_shares, _UNTESTED_ERROR_SHARE)
        goals = np.full(len(self._corrections), goal)
        self._diagonalize(goals)
        self.correct(goals)

    def correct(self, goals: np.ndarray) -> None:
        """Find each level's correction, and the products that would bring its error to its goal."""
        keys = keys_of(self.quanta)

        def task(start: int, stop: int) -> None:
            for level in range(start, stop):
                allowed_size = goals[level] / self._error_shares[level]
                self._corrections[level] = self._correction(level, keys, allowed_size)

        spread(task, len(goals), _SECONDS_PER_PRODUCT * self.vectors.size)

    def grow(self, is_open: np.ndarray, goals: np.ndarray) -> None:
        """Do one round for the levels that are still open, towards these errors."""
        old_levels, old_sizes = self.levels, self._sizes
        accuracies = np.maximum(goals, _SHRINKAGE * _LEAST_ERROR_SHARE * old_sizes)
        self._add(np.vstack([self._corrections[level].chosen for level in np.flatnonzero(is_open)]))
        self._diagonalize(accuracies)
        self.correct(goals)
        # Close levels may have changed places, so they are compared in ascending order.
        drifts = np.empty(len(goals))
        drifts[np.argsort(self.levels)] = abs(np.sort(self.levels) - np.sort(old_levels))
        drifts -= _ROUNDING * abs(self._diagonal).max()
        seen_shares = drifts[is_open] / np.maximum(old_sizes - self._sizes, old_sizes / 2)[is_open]
        least_shares = np.maximum(_MEMORY * self._error_shares[is_open], _LEAST_ERROR_SHARE)
        self._error_shares[is_open] = np.maximum(_SAFETY * seen_shares, least_shares)

    def _correction(self, level: int, keys: np.ndarray, allowed_size: float) -> _Correction:
        """Return a level's correction, skipping only couplings far weaker than those it chooses."""
        is_small = len(keys) * len(self._operator.strengths) <= _ALWAYS_AFFORDABLE
        threshold = 0.0 if is_small else _SCREENING * self._corrections[level].least_amplitude
        while True:
            shifts, parents, moves = self._second_order(level, keys, threshold)
            sizes = abs(shifts)
            left_out = np.clip(_MARGIN * allowed_size, _SHRINKAGE * sizes.sum(), sizes.sum() / 2)
            ascending = np.sort(np.append(sizes, 0))
            least_size = ascending[np.searchsorted(ascending.cumsum(), left_out)]
            least_amplitude = np.sqrt(
                max(least_size, _NEGLIGIBLE * allowed_size) * self._typical_frequency
            )
            if threshold <= _COARSEST_SCREENING * least_amplitude:
                break
            threshold = _SCREENING * least_amplitude
        is_chosen = sizes >= least_size
        changes = self._operator.moves.changes[moves[is_chosen]]
        chosen = (self.quanta[parents[is_chosen]] + changes).astype(np.uint8)
        return _Correction(shifts.sum(), sizes.sum(), chosen, least_amplitude)

    def _second_order(
        self, level: int, keys: np.ndarray, threshold: float
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return what each outer product adds to a level, and its parent product and move."""
        operator = self._operator
        vector = np.ascontiguousarray(self.vectors[:, level])
        # Amplitudes grow with the quanta, from the one quantum at which `strengths` are taken.
        growth = (self.quanta.max(axis=1) + 2.0) / 3
        least_strengths = threshold / (abs(vector) * growth + _TINY)
        num_moves = np.searchsorted(-operator.strengths, -least_strengths, side="right")
        room = int(num_moves.sum())
        _check_size(room, MAX_MOVES_TRIED, "The number of couplings out of the basis")
        slots = oscillators.empty_slots(2 * len(keys) + room)
        all_keys = np.concatenate([keys, np.empty(room, keys.dtype)])
        amplitudes, parents, moves = oscillators.reach(
            operator.moves, self.quanta, vector, num_moves, slots, all_keys
        )
        # The energy of a weakly coupled product may be rough, and is taken as harmonic.
        diagonal = self._diagonal[parents] + self._move_energies[moves]
        strong = np.flatnonzero(abs(amplitudes) > _WEAK * threshold)
        products = self.quanta[parents[strong]] + operator.moves.changes[moves[strong]]
        diagonal[strong] = oscillators.diagonal(operator.moves, products.astype(np.uint8))
        # Two coupled levels repel by v²/Δ; this exact form of it stays finite at a resonance.
        distances = self.energies[level] - diagonal
        squares = amplitudes**2
        widths = abs(distances) + np.sqrt(distances**2 + 4 * squares) + _TINY
        return np.copysign(2 * squares / widths, distances), parents, moves

    def _add(self, products: np.ndarray) -> None:
        """Extend the basis, its matrix and the vectors by products that may be repeated."""
        check_quanta(products)
        _, distinct = np.unique(keys_of(products), return_index=True)
        old_size = len(self.quanta)
        size = old_size + len(distinct)
        _check_size(size * len(self.energies), MAX_AMPLITUDES, "Products times levels")
        _check_size(self._lower.nnz * size // old_size, MAX_ENTRIES, "The number of couplings")
        self.quanta = np.vstack([self.quanta, products[distinct]])
        self.vectors = np.vstack([self.vectors, np.zeros((len(distinct), len(self.energies)))])
        self._lower.resize(old_size, size)
        new_rows = self._operator.lower_rows(self.quanta, first=old_size)
        self._lower = sparse.vstack([self._lower, new_rows], format="csr")
        self._diagonal = self._lower.diagonal()

    def _diagonalize(self, accuracies: np.ndarray) -> None:
        """Improve the vectors until their energies are well within these errors."""
        # A residual r leaves an error of about r² over the distance to the levels that it mixes in.
        residuals = np.sqrt(_SOLVER_ERROR * accuracies * self._least_frequency)
        self.energies, self.vectors = lowest_eigenpairs(
            from_lower_triangle(self._lower), self.vectors, residuals, self._least_frequency
        )


def _check_size(size: int, limit: int, what: str) -> None:
    """Refuse a basis that has outgrown the memory."""
    remedy = "Ask for fewer states or a larger tolerance, or use sample_paths."
    _checks.within_limit(size, limit, what, remedy)
