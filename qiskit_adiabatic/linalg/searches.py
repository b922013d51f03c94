"""The stages of the search for the low levels of one sector.

Every stage offers ``energies``, which are upper bounds on the sector's lowest levels. It tells
whether it has settled everything up to a ceiling, and otherwise it advances, perhaps to another
stage. A small or diagonal sector is solved at once. A large one is first screened, which is cheap
and often shows that it holds no wanted level. It then goes to filtered Lanczos and, if that fails,
to subspace iteration.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..algebra.diagonalization import diagonalize
from . import subspace
from .degeneracy import multiplets, tie
from .filtered import FilteredLanczos
from .lanczos import BOUNDING_STEPS, Lanczos
from .matrix_free import MatrixFree

SMALL_DIM = 128  # up to here LAPACK is faster than any iteration

# A random vector has a weight of about 1/dim on each level. Below this share of that, which has a
# chance of one in a million, the level is taken not to exist.
_ABSENT_WEIGHT = 1e-12
_SCREENING_STEPS = 16
_MAX_SCREENING_STEPS = 200
_FIRST_BLOCK = 2
_LAST_BLOCK = 16
# Levels within this many residuals of each other may hide further ones between them.
_UNRESOLVED_RESIDUALS = 30
# The spare vectors of filtered Lanczos: as many as fit in 32 MB, within these limits.
_SPARE_ENTRIES = 2**22
_SPARE_VECTORS = (14, 56)
_MAX_RESTARTS = 12
# A product that takes this many seconds is worth a check for convergence every other block.
_SLOW_PRODUCT = 1e-5


class Target(NamedTuple):
    """What is asked of every sector.

    Attributes:
        num_levels: The number of levels that are wanted from all sectors together.
        level: The present estimate of the last of them.
        distance: Levels this close are degenerate.
        residual: The largest norm that a residual may have.
        whole: Whether all levels that are degenerate with the last are wanted too.
        report: Called after each piece of work.
    """

    num_levels: int
    level: float
    distance: float
    residual: float
    whole: bool
    report: Callable[[], Any]

    @property
    def ceiling(self) -> float:
        """The energy up to which levels are wanted."""
        return self.level + self.distance

    def count_in(self, energies: np.ndarray) -> int:
        """Return how many of a sector's ascending levels are wanted."""
        count = int(energies.searchsorted(self.ceiling, "right"))
        return count if self.whole else min(count, self.num_levels)


class Search(ABC):
    """One stage of the search in one sector.

    Attributes:
        operator: H in the sector.
        energies: Ascending upper bounds on its lowest levels.
        bounds: An interval around its spectrum.
        residual: The largest norm of a residual of the vectors that ``rows`` returns.
    """

    operator: MatrixFree
    energies: np.ndarray
    bounds: tuple[float, float]
    residual: float = 0.0

    @abstractmethod
    def is_settled(self, target: Target) -> bool:
        """Tell whether all the wanted levels of this sector have converged."""

    @abstractmethod
    def advance(self, target: Target) -> "Search":
        """Do some more work, and return the stage that goes on from there."""

    def finish(self, target: Target) -> "Search":
        """Return a stage that holds checked vectors for the settled levels."""
        return self

    def is_whole(self, target: Target) -> bool:
        """Tell whether ``energies`` surely lists every level up to the ceiling."""
        return True

    def rows(self, count: int) -> np.ndarray:
        """Return the vectors of the lowest levels of a finished search."""
        return self.operator.zeros(0)


def start_search(operator: MatrixFree, count: int) -> Search:
    """Return the first stage of the search for up to ``count`` levels."""
    is_dense = isinstance(operator.data, np.ndarray) or operator.dim <= SMALL_DIM
    if not is_dense and (diagonal := operator.as_diagonal()) is not None:
        return _Diagonal(operator, diagonal)
    if is_dense or subspace.prefers_dense(operator.dim, subspace.block_size(count)):
        return _Dense(operator, count + 1)
    screening = Screening(operator)
    low, high = screening.bounds
    if high - low <= tie(low, high):
        return _Diagonal(operator, np.full(operator.dim, screening.energies[0]))
    return screening


class _Diagonal(Search):
    """A diagonal operator, whose levels only need sorting."""

    def __init__(self, operator: MatrixFree, diagonal: np.ndarray) -> None:
        self.operator = operator
        self._diagonal = diagonal
        self.energies = np.sort(diagonal)
        self.bounds = float(self.energies[0]), float(self.energies[-1])

    def is_settled(self, target: Target) -> bool:
        return True

    def advance(self, target: Target) -> Search:
        return self

    def rows(self, count: int) -> np.ndarray:
        states = np.flatnonzero(self._diagonal <= self.energies[count - 1])
        states = states[np.argsort(self._diagonal[states], kind="stable")[:count]]
        rows = self.operator.zeros(count)
        rows[range(count), states] = 1
        return rows


class _Solved(Search):
    """Eigenpairs levels, with no other below a floor."""

    def __init__(
        self, operator: MatrixFree, found: subspace.Eigenpairs, bounds: tuple[float, float]
    ) -> None:
        self.operator = operator
        self.bounds = bounds
        self.energies, self._rows, self.residual, self._floor = found

    def is_settled(self, target: Target) -> bool:
        if target.whole:
            return self.is_whole(target)
        return self._floor >= target.level - target.distance

    def is_whole(self, target: Target) -> bool:
        return self._floor > target.ceiling

    def advance(self, target: Target) -> Search:
        count = max(min(2 * len(self.energies), target.num_levels), len(self.energies) + 1)
        return _iterated(self, count, self._rows, target)

    def rows(self, count: int) -> np.ndarray:
        return self._rows[:count]


class _Dense(_Solved):
    """The lowest levels of the dense matrix."""

    def __init__(self, operator: MatrixFree, count: int) -> None:
        matrix = operator.matrix
        energies, vectors = diagonalize(matrix, count if len(matrix) > 2 * count + 24 else None)
        if len(energies) == len(matrix):
            floor, high = math.inf, energies[-1]
        else:
            floor = energies[-1]
            diagonal = matrix.diagonal().real
            high = (abs(matrix).sum(axis=1) - abs(diagonal) + diagonal).max()  # Gershgorin's bound
        found = subspace.Eigenpairs(energies, vectors.T, 0.0, floor)
        super().__init__(operator, found, (float(energies[0]), float(high)))

    def advance(self, target: Target) -> Search:
        return _Dense(self.operator, self.operator.dim)


def _iterated(search: Search, count: int, guesses: np.ndarray, target: Target) -> Search:
    """Solve a sector by subspace iteration."""
    operator = search.operator
    found = subspace.iterate(
        operator, count, guesses, search.bounds, target.residual, target.distance, target.report
    )
    if found is None:
        return _Dense(operator, operator.dim)
    return _Solved(operator, found, search.bounds)


class Screening(Search):
    """Plain Lanczos from one random vector, until a wanted level shows or is ruled out."""

    def __init__(self, operator: MatrixFree) -> None:
        self.operator = operator
        self._run = Lanczos(operator).extend(BOUNDING_STEPS)
        self._rule = self._run.quadrature()
        self.energies = self._rule.nodes
        self.bounds = self._rule.bounds

    def is_settled(self, target: Target) -> bool:
        """Tell whether the sector surely has no level up to the ceiling."""
        if self.energies[0] <= target.ceiling:
            return False
        return self._run.weight_below(target.ceiling) * self.operator.dim < _ABSENT_WEIGHT

    def advance(self, target: Target) -> Search:
        """Screen further, or start the search for vectors."""
        if self.energies[0] > target.ceiling and len(self.energies) < _MAX_SCREENING_STEPS:
            self._rule = self._run.extend(_SCREENING_STEPS).quadrature()
            self.energies = self._rule.nodes
            return self
        interval = float(self.energies[0]), self._cutoff(target), self.bounds[1]
        return _Filtered(self.operator, self.bounds, interval, _FIRST_BLOCK, target)

    def _cutoff(self, target: Target) -> float:
        """Return an energy that is safely above the wanted levels, but not far."""
        low, high = self.energies[0], self.bounds[1]
        ceiling = max(target.ceiling, low)
        above_ceiling = ceiling + max(0.5 * (ceiling - low), 0.05 * (high - low))
        # The weights of the nodes before one bound the share of the levels below it from below.
        levels_below = self.operator.dim * (self._rule.weights.cumsum() - self._rule.weights)
        above_enough = self.energies[levels_below >= 2 * target.num_levels + 4].min(
            initial=math.inf
        )
        cutoff = min(above_ceiling, above_enough)
        return float(np.clip(cutoff, low + 1e-4 * (high - low), low + 0.9 * (high - low)))


class _Filtered(Search):
    """Filtered Lanczos, with a block that doubles while a multiplet fills it."""

    def __init__(
        self,
        operator: MatrixFree,
        bounds: tuple[float, float],
        interval: tuple[float, float, float],
        block: int,
        target: Target,
    ) -> None:
        self.operator = operator
        self.bounds = bounds
        self._spare = int(np.clip(_SPARE_ENTRIES // operator.dim, *_SPARE_VECTORS)) + 2 * block
        # Memory is only taken up once the rows are written.
        capacity = min(self._room_for(target.num_levels + _LAST_BLOCK), operator.dim - 2 * block)
        self._run = FilteredLanczos(operator, interval, block, capacity)
        self._blocks_per_check = 2 if operator.prepared.seconds > _SLOW_PRODUCT else 4
        self._run.extend(min(3 * self._blocks_per_check, self._room_for(1) // block))

    @property
    def energies(self) -> np.ndarray:  # type: ignore[override]
        return self._run.energies

    def is_settled(self, target: Target) -> bool:
        return self._has_converged(target) and not self._may_hide_levels(target)

    def advance(self, target: Target) -> Search:
        run = self._run
        wanted = target.count_in(self.energies)
        is_saturated = self._has_converged(target)
        if is_saturated and run.block < _LAST_BLOCK:
            return _Filtered(self.operator, self.bounds, run.interval, 2 * run.block, target)
        room = min(self._room_for(wanted), run.capacity)
        is_cut_off = target.ceiling >= run.interval[1]
        patience = run.capacity if is_cut_off else _MAX_RESTARTS * room
        if is_saturated or run.num_filtered > patience or wanted + 4 * run.block > room:
            count = target.num_levels if is_cut_off else max(wanted, 1)
            return _iterated(self, count, run.best_rows(wanted), target)
        if run.size + run.block > room:
            run.shrink(wanted + (room - wanted) // 3)
        num_blocks = max(self._blocks_per_check, run.size // (8 * run.block))
        run.extend(min(num_blocks, (room - run.size) // run.block))
        return self

    def finish(self, target: Target) -> Search:
        run = self._run
        wanted = target.count_in(self.energies)
        energies = self.energies[:wanted]
        rows = run.best_rows(wanted)
        residual = subspace.residual_norms(self.operator, rows, energies).max(initial=0)
        if residual > target.residual:
            return _iterated(self, wanted, rows, target)
        following = self.energies[wanted] if wanted < len(self.energies) else run.interval[1]
        if following <= target.ceiling or self._saturated_multiplets(target):
            floor = target.level  # the last multiplet may go on
        else:
            floor = (target.ceiling + following) / 2
        return _Solved(
            self.operator, subspace.Eigenpairs(energies, rows, residual, floor), self.bounds
        )

    def _room_for(self, wanted: int) -> int:
        return wanted + max(wanted // 2, self._spare) + wanted // 4

    def _has_converged(self, target: Target) -> bool:
        run = self._run
        _, cutoff, high = run.interval
        wanted = target.count_in(self.energies)
        if target.ceiling >= cutoff or wanted >= run.size:
            return False
        # What a vector holds of other levels costs at least its value less 1 in p(H), and at most
        # the width in H.
        allowed = (run.values[:wanted] - 1) * target.residual / (high - self.bounds[0])
        if (run.residuals[:wanted] > allowed).any():
            return False
        margin = run.value_at(target.ceiling) - run.values[wanted]
        return bool(margin <= 0 or run.residuals[wanted] <= subspace.NEXT_LEVEL_SLACK * margin)

    def _saturated_multiplets(self, target: Target) -> list[range]:
        """Return the groups of wanted levels that are as large as the block."""
        energies = self.energies[: target.count_in(self.energies)]
        groups = multiplets(energies, target.distance + _UNRESOLVED_RESIDUALS * target.residual)
        return [members for members in groups if len(members) >= self._run.block]

    def _may_hide_levels(self, target: Target) -> bool:
        """Tell whether a multiplet that matters may have more members than the block can see."""
        matters_below = math.inf if target.whole else target.level - target.distance
        saturated = self._saturated_multiplets(target)
        return any(self.energies[members[0]] < matters_below for members in saturated)
