"""The lowest levels of an operator, found in all its symmetry sectors together.

The sectors' estimates are pooled to see how high the wanted levels can lie. Each sector then works
only until it has settled what lies below that.
"""

import math
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from operator import methodcaller
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .. import _checks
from .._cached import cached_property
from .._kernels.threads import one_blas_thread, spread
from .._progress import progress_bar
from ..algebra.operators import MAX_DENSE_DIM, Hermitian
from . import subspace
from .degeneracy import ROUNDING, TIE_SHARE, multiplets, tie, whole_count
from .matrix_free import Combination, MatrixFree, as_matrix_free
from .searches import SMALL_DIM, Screening, Search, Target, start_search
from .sectors import PauliString, Sector
from .symmetry import Symmetries

# The sparse matrices of all sectors are held at once, so they must stay within 1.6 GB.
_MAX_SPARSE_ENTRIES = 2**27
# From this size on, a dense diagonalisation gains from BLAS's own threads.
_MIN_THREADED_DENSE_DIM = 1024
# From this size on, a sector spends most of its time in kernels, which other threads can overlap.
_MIN_THREADED_DIM = 2**13
# On spin chains, sectors saved time from either of these on.
_MIN_SPLIT_DIM = 2**12
_MIN_SPLIT_COUNT = 12

_Block: TypeAlias = tuple[Sector, Combination]  # a sector, and the operators restricted to it


@dataclass(frozen=True, eq=False, repr=False)
class Levels:
    """The lowest levels of an operator.

    Attributes:
        energies: The eigenvalues, ascending.
        vectors: The orthonormal eigenvectors, as columns.
        residual: The largest norm of ``H v - E v``; zero after dense diagonalisation.
        tie: The distance up to which two levels count as degenerate.
        is_whole: Whether the last multiplet surely has all its members.

    >>> from qiskit_adiabatic.algebra import as_hermitian
    >>> lowest_levels(as_hermitian("ZZ"), 3).multiplets
    [range(0, 2), range(2, 4)]
    """

    energies: np.ndarray
    vectors: np.ndarray
    residual: float
    tie: float
    is_whole: bool = True

    @cached_property
    def multiplets(self) -> list[range]:
        """The indices of the levels, grouped by degeneracy."""
        return multiplets(self.energies, self.tie)


def lowest_levels(
    operator: Hermitian | MatrixFree,
    count: int,
    *,
    tolerance: float = TIE_SHARE,
    progress: bool = True,
) -> Levels:
    """Return the lowest solutions of ``H v = E v``, up to the end of a degenerate multiplet.

    Args:
        operator: H, as ``as_hermitian`` returns it. Arithmetic is real if its matrix is.
        count: The least number of levels.
        tolerance: The largest residual norm, as a share of the spectrum's width.
        progress: Whether a long run shows a bar.

    Returns:
        The levels and their vectors.

    Raises:
        ValueError: If the vectors would not fit in memory, or the last multiplet is too large.

    >>> from qiskit_adiabatic.algebra import as_hermitian
    >>> lowest_levels(as_hermitian("ZZ"), 1).energies
    array([-1., -1.])
    """
    count = _checks.integer(count, "count", 1, operator.dim)
    with progress_bar(None, "Lowest levels", progress) as bar:
        return LevelSolver([operator]).solve([1], count, tolerance=tolerance, report=bar.update)


class LevelSolver:
    """Finds the lowest levels of ``sum_k w_k H_k`` for many sets of weights.

    The symmetries are found once, and each term is restricted to each sector once.

    Args:
        operators: The ``H_k``, all of one size.

    Attributes:
        operators: The ``H_k``, each as a ``LinearOperator``.
        dim: Their number of levels.

    >>> from qiskit_adiabatic.algebra import as_hermitian
    >>> LevelSolver([as_hermitian("X"), as_hermitian("Z")]).solve([3, 4], 1).energies
    array([-5.])
    """

    def __init__(self, operators: Sequence[Hermitian | MatrixFree]) -> None:
        self.operators = [as_matrix_free(operator) for operator in operators]
        self.dim = self.operators[0].dim

    @cached_property
    def symmetries(self) -> Symmetries:
        """What all the operators conserve."""
        return Symmetries(self.operators)

    @cached_property
    def _whole_space(self) -> list[_Block]:
        return [(Sector(self.dim), Combination(self.operators))]

    @cached_property
    def _sectors(self) -> list[_Block]:
        sectors = self.symmetries.sectors(_MAX_SPARSE_ENTRIES)

        def restrict(sector: Sector) -> _Block:
            return sector, Combination([sector.restrict(term) for term in self.operators])

        return _on_threads(restrict, sectors, [sector.dim for sector in sectors])

    def solve(
        self,
        weights: Any,
        count: int,
        *,
        whole: bool = True,
        tolerance: float = TIE_SHARE,
        report: Callable[[], Any] = lambda: None,
    ) -> Levels:
        """Return the lowest levels of one sum.

        Args:
            weights: The real ``w_k``.
            count: The least number of levels.
            whole: Whether to return all levels that are degenerate with the last. Otherwise there
                are exactly ``count``, which is much cheaper if that multiplet is large.
            tolerance: The largest residual norm, as a share of the spectrum's width.
            report: Called after each piece of work.

        Returns:
            The levels and their vectors.

        >>> from qiskit_adiabatic.algebra import as_hermitian
        >>> LevelSolver([as_hermitian("ZZ")]).solve([1], 1, whole=False).is_whole
        False
        """
        if self.dim > MAX_DENSE_DIM:
            subspace.check_block(subspace.block_size(count), self.dim)
            if whole:
                most = count + subspace.MAX_MULTIPLET
                subspace.check_multiplet(self.symmetries.least_multiplicity, most)
        weights = np.asarray(weights, float)
        blocks = self._sectors if self._repays_splitting(count) else self._whole_space
        sectors = [sector for sector, _ in blocks]
        parts = [combination.at(weights) for _, combination in blocks]
        is_large_and_dense = any(
            isinstance(part.data, np.ndarray) and part.dim >= _MIN_THREADED_DENSE_DIM
            for part in parts
        )
        with nullcontext() if is_large_and_dense else one_blas_thread():
            dims = [part.dim for part in parts]
            searches = _on_threads(lambda part: start_search(part, count), parts, dims)
            low = min(search.bounds[0] for search in searches)
            high = max(search.bounds[1] for search in searches)
            distance = float(tie(low, high))
            residual = max(tolerance * (high - low), ROUNDING * max(-low, high))
            target = Target(count, math.inf, distance, residual, whole, report)
            target = _settle(sectors, searches, target)
        return _gather(sectors, searches, target)

    def _repays_splitting(self, count: int) -> bool:
        """Tell whether sectors save more than the overhead of a search in each."""
        if self.dim <= SMALL_DIM:
            return False
        is_dense = any(isinstance(term.data, np.ndarray) for term in self.operators)
        return is_dense or self.dim >= _MIN_SPLIT_DIM or count >= _MIN_SPLIT_COUNT


def _settle(sectors: list[Sector], searches: list[Search], target: Target) -> Target:
    """Advance the searches, in place, until they agree on the last wanted level."""
    has_vectors = False
    while True:
        target = target._replace(level=_last_level(sectors, searches, target))
        pending = [i for i, search in enumerate(searches) if not search.is_settled(target)]
        if not pending and has_vectors:
            return target
        has_vectors = not pending
        if not pending:
            searches[:] = [search.finish(target) for search in searches]
            continue
        # Screening waits for the others, since a lower ceiling spares it work.
        active = [i for i in pending if not isinstance(searches[i], Screening)] or pending
        chosen = [searches[i] for i in active]
        dims = [search.operator.dim for search in chosen]
        advanced = _on_threads(methodcaller("advance", target), chosen, dims)
        for i, search in zip(active, advanced, strict=True):
            searches[i] = search
        target.report()


def _last_level(sectors: list[Sector], searches: list[Search], target: Target) -> float:
    """Return the present estimate of the last wanted level, or infinity if there is none."""
    pooled = searches[0].energies
    if not sectors[0].is_whole_space:
        most = target.num_levels + subspace.MAX_MULTIPLET
        estimates = [
            search.energies[:most].repeat(len(sector.copies))
            for sector, search in zip(sectors, searches, strict=True)
        ]
        pooled = np.sort(np.concatenate(estimates))
    if len(pooled) < target.num_levels:
        return math.inf
    count = (
        whole_count(pooled, target.num_levels, target.distance)
        if target.whole
        else target.num_levels
    )
    return float(pooled[count - 1])


class _Source(NamedTuple):
    """One copy of a sector that holds wanted levels, and how many."""

    sector: Sector
    copy: PauliString
    search: Search
    num_wanted: int


def _gather(sectors: list[Sector], searches: list[Search], target: Target) -> Levels:
    """Merge the wanted levels of all sectors, with their vectors in the whole space."""
    sources = [
        _Source(sector, copy, search, num_wanted)
        for sector, search in zip(sectors, searches, strict=True)
        if (num_wanted := target.count_in(search.energies))
        for copy in sector.copies
    ]
    energies = np.concatenate([each.search.energies[: each.num_wanted] for each in sources])
    dim = sectors[0].full_dim
    if target.whole and dim > MAX_DENSE_DIM:
        subspace.check_multiplet(len(energies), target.num_levels + subspace.MAX_MULTIPLET)
        subspace.check_block(len(energies), dim)
    order = np.argsort(energies, kind="stable")
    if not target.whole:
        order = order[: target.num_levels]
    num_seen = sum(each.search.energies.searchsorted(target.ceiling, "right") for each in sources)
    is_whole = num_seen == len(order) and all(search.is_whole(target) for search in searches)
    residual = max(search.residual for search in searches)
    vectors = _vectors(sources, order)
    return Levels(energies[order], vectors, residual, target.distance, bool(is_whole))


def _vectors(sources: list[_Source], order: np.ndarray) -> np.ndarray:
    """Return as columns the vectors that have these places among those of all the sources."""
    if sources[0].sector.is_whole_space:
        return sources[0].search.rows(len(order)).copy().T
    rows = np.zeros((len(order), sources[0].sector.full_dim))
    first = 0
    for sector, copy, search, num_wanted in sources:
        places = np.flatnonzero((first <= order) & (order < first + num_wanted))
        first += num_wanted
        for place, row in zip(places, search.rows(len(places)), strict=True):
            vector = sector.embed(row, copy)
            rows = rows.astype(np.result_type(rows, vector), copy=False)
            rows[place] = vector
    return rows.T


def _on_threads(function: Callable[..., Any], items: Sequence[Any], dims: list[int]) -> list[Any]:
    """Apply a function to each sector's item, the largest first, on threads if they are large."""
    if len(items) == 1 or max(dims) < _MIN_THREADED_DIM:
        return [function(item) for item in items]
    order = np.argsort(dims)[::-1].tolist()
    results: list[Any] = [None] * len(items)

    def work(start: int, stop: int) -> None:
        for i in order[start:stop]:
            results[i] = function(items[i])

    spread(work, len(items), seconds=len(items))  # long enough that each item is its own piece
    return results
