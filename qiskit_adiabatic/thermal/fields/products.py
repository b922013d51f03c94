"""Bases of products of Hermite functions, and a polynomial as an operator on them."""

import heapq
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import sparse

from ... import _checks
from ..._kernels import oscillators
from ..._kernels.threads import spread
from .polynomial import MAX_TERMS, Polynomial

MAX_QUANTA = 240  # in one mode; a move may add 12, and the sum must fit in a byte
_NUM_STORED_QUANTA = 256
_SECONDS_PER_LOOKUP = 5e-9
_LOOKUPS_PER_CALL = 2**20  # bounds the scratch memory of the kernel that fills a matrix
# With tables this much larger than their content, most searches end at the first slot.
_SPARE_SLOTS = 8


def keys_of(quanta: np.ndarray) -> np.ndarray:
    """Return a 64-bit key for each row of quanta, or of changes in them. Keys add as quanta do."""
    multipliers = np.random.default_rng(0).integers(2**64, size=quanta.shape[1], dtype=np.uint64)
    return quanta.astype(np.uint64) @ multipliers


def lowest_products(frequencies: np.ndarray, count: int) -> np.ndarray:
    """Return the quanta of the ``count`` products of least harmonic energy, in ascending order."""
    order = np.argsort(frequencies, kind="stable")
    ascending = frequencies[order].tolist()
    quanta = np.zeros((count, len(frequencies)), int)
    # A product is the ascending list of its quanta's modes. Each has two successors: its last mode
    # is repeated, or is replaced by the next one.
    waiting: list[tuple[float, tuple[int, ...]]] = [(ascending[0], (0,))]
    for row in quanta[1:]:
        energy, modes = heapq.heappop(waiting)
        np.add.at(row, order[list(modes)], 1)
        last = modes[-1]
        heapq.heappush(waiting, (energy + ascending[last], (*modes, last)))
        if last + 1 < len(ascending):
            rise = ascending[last + 1] - ascending[last]
            heapq.heappush(waiting, (energy + rise, (*modes[:-1], last + 1)))
    return quanta


def check_quanta(quanta: np.ndarray) -> None:
    """Refuse products with more quanta in one mode than the kernels can count."""
    what = "The number of quanta in one mode"
    remedy = "Ask for fewer states or a larger tolerance, or use sample_paths."
    _checks.within_limit(int(quanta.max(initial=0)), MAX_QUANTA, what, remedy)


def sign_sectors(polynomial: Polynomial, quanta: np.ndarray) -> list[np.ndarray]:
    """Return the rows of the products, in groups that the polynomial never joins."""
    # A term flips the parity of the quanta in its odd modes. Two products are joined only if their
    # parities differ by a sum of such flips, so they are reduced modulo those, as in elimination.
    pivots: list[int] = []

    def reduced(modes: list[int]) -> int:
        parities = 0
        for mode in modes:
            parities ^= 1 << mode
        for pivot in pivots:
            parities = min(parities, parities ^ pivot)
        return parities

    for term in polynomial.to_terms():
        if flips := reduced(list(term)):
            pivots.append(flips)
    sectors: dict[int, list[int]] = {}
    for row, product in enumerate(quanta):
        sectors.setdefault(reduced(np.flatnonzero(product % 2).tolist()), []).append(row)
    return [np.array(rows) for rows in sectors.values()]


@dataclass(frozen=True, eq=False)
class ProductOperator:
    """Σ Ω (p² + y²)/2 plus a polynomial in y, acting on products of the modes' levels.

    Attributes:
        moves: Its tables for the kernels. The diagonal comes first, then the strongest move.
        strengths: The typical size of each move's amplitude, in descending order.
    """

    moves: oscillators.Moves
    strengths: np.ndarray

    @classmethod
    def build(cls, polynomial: Polynomial, frequencies: np.ndarray) -> "ProductOperator":
        """Return the operator of a polynomial, and of harmonic modes with these frequencies."""
        degree = max(polynomial.degree, 1)
        elements = _one_mode_elements(degree)
        coefficients, modes, powers, steps = _parts(polynomial)
        kinds = powers * (2 * degree + 1) + degree + steps
        # The harmonic energy is one more diagonal part for each mode; its other factors are y⁰.
        number_kinds = np.full((len(frequencies), modes.shape[1]), degree)
        number_kinds[:, 0] = elements.shape[1] - 1
        coefficients = np.append(frequencies, coefficients)
        modes = np.vstack([np.indices(number_kinds.shape)[0], modes])
        steps = np.vstack([np.zeros_like(number_kinds), steps])
        kinds = np.vstack([number_kinds, kinds])

        changes = np.zeros((len(coefficients), len(frequencies)), np.int8)
        np.add.at(changes, (np.arange(len(changes))[:, None], modes), steps)
        keys, first_part, move_of_part = np.unique(
            keys_of(changes), return_index=True, return_inverse=True
        )
        typical_quanta = np.maximum(-steps, 0) + 1
        sizes = abs(coefficients) * elements[typical_quanta, kinds].prod(axis=1)
        strengths = np.bincount(move_of_part, sizes)
        strengths[0] = np.inf  # the diagonal, whose key is zero
        order = np.argsort(-strengths, kind="stable")
        rank_of_part = np.argsort(order)[move_of_part]
        parts = np.argsort(rank_of_part, kind="stable")
        moves = oscillators.Moves(
            changes=changes[first_part[order]],
            keys=keys[order],
            starts=np.append(0, np.bincount(rank_of_part).cumsum()).astype(np.uint32),
            coefficients=coefficients[parts],
            modes=modes[parts].astype(np.uint8),
            kinds=kinds[parts].astype(np.uint16),
            elements=elements,
        )
        return cls(moves, strengths[order])

    def lower_rows(self, quanta: np.ndarray, first: int = 0) -> sparse.csr_array:
        """Return the rows of the matrix from ``first`` on, with nothing above the diagonal."""
        keys = keys_of(quanta)
        slots = oscillators.empty_slots(_SPARE_SLOTS * len(keys))
        oscillators.insert(slots, keys, len(keys))
        rows_per_call = max(_LOOKUPS_PER_CALL // len(self.strengths), 1)
        starts = range(first, len(keys), rows_per_call)
        blocks: list = [None] * len(starts)

        def fill(first_block: int, last_block: int) -> None:
            for block in range(first_block, last_block):
                start = starts[block]
                stop = min(start + rows_per_call, len(keys))
                arrays = oscillators.lower_triangle(self.moves, quanta, keys, slots, start, stop)
                blocks[block] = sparse.csr_array(arrays, (stop - start, len(keys)))

        spread(fill, len(starts), _SECONDS_PER_LOOKUP * (len(keys) - first) * len(self.strengths))
        return sparse.vstack(blocks, format="csr")


def from_lower_triangle(lower: sparse.csr_array) -> sparse.csr_array:
    """Return the symmetric matrix with this lower triangle."""
    return lower + lower.T - sparse.diags_array(lower.diagonal())


def _parts(polynomial: Polynomial) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Return the coefficient of each part, and each of its factors' mode, power and change."""
    indices = polynomial.indices
    is_variable = indices < polynomial.num_variables
    is_new = np.diff(indices, axis=1, prepend=-1) != 0
    places = np.nonzero(is_variable)[0], (is_new.cumsum(axis=1) - 1)[is_variable]
    modes = np.zeros((len(indices), places[1].max(initial=0) + 1), int)
    modes[places] = indices[is_variable]
    powers = np.zeros_like(modes)
    np.add.at(powers, places, 1)
    count = int((powers + 1).prod(axis=1).sum())
    what = "The number of ways in which the terms change the quanta"
    _checks.within_limit(count, MAX_TERMS, what, "Use fewer modes, or sample_paths.")
    # The power y^k changes a mode's quanta by −k, −k + 2, … or k.
    terms = np.arange(len(indices))
    steps = np.zeros_like(modes)
    for factor in range(modes.shape[1]):
        power = powers[terms, factor]
        rows, choice = np.nonzero(np.arange(polynomial.degree + 1) <= power[:, None])
        terms, steps = terms[rows], steps[rows]
        steps[:, factor] = 2 * choice - power[rows]
    return polynomial.coefficients[terms], modes[terms], powers[terms], steps


@cache
def _one_mode_elements(degree: int) -> np.ndarray:
    """Return ⟨n + step|y^power|n⟩ in row n, a column for each power and step; n + ½ is last."""
    size = _NUM_STORED_QUANTA + 2 * degree
    raising = np.diag(np.sqrt(np.arange(1, size) / 2), -1)
    quanta = np.arange(_NUM_STORED_QUANTA)
    matrix = np.eye(size)
    columns = []
    for _ in range(degree + 1):
        for step in range(-degree, degree + 1):
            columns.append(matrix[quanta + step, quanta] * (quanta + step >= 0))
        matrix = matrix @ (raising + raising.T)
    return np.column_stack([*columns, quanta + 0.5])
