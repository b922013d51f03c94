"""One try of a growing basis: its levels, and the several ways in which they can be wrong."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from scipy.sparse.csgraph import connected_components

from ...._kernels.threads import num_threads
from ..bases import JacobiBasis, LaguerreBasis
from ..family import FlowedBasis
from ..matrices import USUAL_EXCESS, Rule, even_rules, gauss_rules, on_grid, positions
from .energy import hamiltonian, heights_at, potential_action, potential_rules
from .layout import Layout

_FINE_POINTS = {2: 1280, 3: 180}  # by dimension: on each axis, to integrate a rough potential
_EXTRA_NODES = {2: 12, 3: 8}  # and of a Gauss rule, beyond the usual excess
_WORTH_SECTORS = 120  # A smaller matrix is diagonalised faster than it is split.
_WORTH_A_THREAD = 1000  # functions in a block, which take a few tenths of a second
_STATES_AT_ONCE = 32
_EIGH_ROUNDING = 1e-15  # of the highest level: what a diagonalisation may lose on any level
_NEGLIGIBLE_COUPLING = 0.1  # of the error allowed in a level; it can move none by much more
# A quadrature is checked by another, whose nodes lie elsewhere.
_CHECK_EXCESS = 0.4  # further nodes for each function, in one dimension
_CHECK_NODES = 3  # further Gauss nodes on each axis, in more dimensions
_CHECK_HALF_POINTS = 0.35  # Doubled, this gives an even number near 70% of the midpoints.


class Trial:
    """H in one basis, diagonalised one sector at a time where reflections leave it unchanged.

    Attributes:
        space: The basis.
        levels: All its levels, ascending.
        count: How many of them the state needs, among those that an open well holds.
        vectors: The coefficients of that many states.
        noise: The rounding of a level.
    """

    def __init__(self, layout: Layout, space: FlowedBasis, is_rough: bool) -> None:
        self._layout, self._request, self._is_rough = layout, layout.request, is_rough
        self.space = space
        self._rules = self._quadrature(is_check=False)
        self._matrix = hamiltonian(self._request.particle, space, self._rules, capped=True)
        self._sectors = self._find_sectors()
        parts = self._for_blocks(np.linalg.eigh, self._sectors)
        unsorted = np.concatenate([part.eigenvalues for part in parts])
        self.levels = np.sort(unsorted)
        self.count = min(self._request.rank(self.levels), self._num_held())
        self.noise = self._request.landscape.rounding + _EIGH_ROUNDING * self.levels[-1]

        self.vectors = np.zeros((len(unsorted), self.count))
        ranks = np.argsort(np.argsort(unsorted, kind="stable"))
        for members, part in zip(self._sectors, parts, strict=True):
            own, ranks = np.split(ranks, [len(part.eigenvalues)])
            is_kept = own < self.count
            self.vectors[np.ix_(members, own[is_kept])] = part.eigenvectors[:, is_kept]

    def _for_blocks(self, solve: Callable[[np.ndarray], Any], masks: np.ndarray) -> list[Any]:
        """Apply a solver to some blocks of H. Large ones go to threads, so that Ctrl-C is heard."""
        blocks = [self._matrix.compress(mask, axis=0).compress(mask, axis=1) for mask in masks]
        if max(map(len, blocks)) < _WORTH_A_THREAD:
            return [solve(block) for block in blocks]
        pool = ThreadPoolExecutor(num_threads())
        try:
            return list(pool.map(solve, blocks))
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def _num_held(self) -> int:
        """Return how many levels lie below the continuum, which stiff modes raise above the rim."""
        landscape = self._request.landscape
        threshold = landscape.rim + landscape.zero_points[1:].sum()
        return max(int(np.searchsorted(self.levels, threshold)), 1)

    def _quadrature(self, is_check: bool) -> list[Rule]:
        """Return the rules for H, or others that check them."""
        space = self.space
        if space.dim == 1:
            excess = USUAL_EXCESS + _CHECK_EXCESS if is_check else USUAL_EXCESS
            return potential_rules(self._request.particle, space, excess)
        if self._is_rough:
            points = _FINE_POINTS[space.dim]
            return even_rules(space, 2 * int(_CHECK_HALF_POINTS * points) if is_check else points)
        return gauss_rules(space, extra=_EXTRA_NODES[space.dim] + (_CHECK_NODES if is_check else 0))

    def _find_sectors(self) -> np.ndarray:
        """Return a mask for each set of parities that H couples to no other."""
        if len(self._matrix) < _WORTH_SECTORS:
            return np.ones((1, len(self._matrix)), bool)
        parities = self.space.indices % 2 @ 2 ** np.arange(self.space.dim)
        masks = parities == np.unique(parities)[:, None]
        strongest = np.array([abs(self._matrix[mask]).max(axis=0) for mask in masks])
        negligible = (
            _NEGLIGIBLE_COUPLING * self._request.tolerance * self._request.landscape.zero_points[0]
        )
        count, labels = connected_components((strongest > negligible) @ masks.T, directed=False)
        return (labels == np.arange(count)[:, None]) @ masks

    def rises(self, sizes: np.ndarray) -> np.ndarray:
        """Return how far each level rises, beyond rounding, in the part of these sizes."""
        inner = self._layout.within(self.space.indices, sizes)
        levels = np.sort(
            np.concatenate(self._for_blocks(np.linalg.eigvalsh, self._sectors & inner))
        )
        rises = np.full(len(self.levels), np.inf)
        rises[: len(levels)] = np.maximum(levels - self.levels[: len(levels)] - self.noise, 0)
        return rises

    @property
    def scales(self) -> np.ndarray:
        """The heights to which errors are relative."""
        return self._request.scales(self.levels)

    def unseen(self) -> tuple[float, float]:
        """Return two relative errors that no smaller basis shows, measured on a few states.

        Returns:
            The error of the quadrature, and a bound in second order on the shift from ripples in V
            that are too fine for any of the functions.
        """
        few = np.unique(np.geomspace(1, self.count, 4).round().astype(int) - 1)
        problem = self._request.particle, self.space
        states = self.vectors[:, few], self.levels[-1]
        means, outside = potential_action(*problem, self._rules, *states)
        misfits = np.zeros(len(few))
        if not self._rules[0].proven:
            others, _ = potential_action(*problem, self._quadrature(is_check=True), *states)
            misfits = abs(means - others) - self.noise
        ripples = outside / self.levels[len(self.levels) // 2]
        if any(kind in (JacobiBasis, LaguerreBasis) for kind in self.space.kinds):
            ripples[:] = 0  # Vψ need not vanish at a wall, and then the bound says nothing.
        scales = self.scales[few]
        return max((misfits / scales).max(), 0), max((ripples / scales).max(), 0)

    def cutoff_shifts(self) -> np.ndarray:
        """Return how much each kept level depends on what lies beyond the rim of an open well."""
        return cutoff_shifts(self._layout, self.space, self.levels[: self.count], self.vectors)


def cutoff_shifts(
    layout: Layout, space: FlowedBasis, levels: np.ndarray, vectors: np.ndarray
) -> np.ndarray:
    """Return how much some levels depend on a part of space that the basis treats roughly.

    Beyond the barrier of an open well, V has been filled up to the rim; beyond a distant wall, it
    has been mirrored. A hard wall in place of such a part would raise a level by four times its
    weight there, times its distance below V.
    """
    particle, landscape = layout.request.particle, layout.request.landscape
    if landscape.rim == np.inf and not particle.coordinates.has_walls:
        return np.zeros(len(levels))
    rules = gauss_rules(space)
    points = positions(space, rules)
    heights = heights_at(particle, points)
    is_filled = landscape.beyond_rim(points) & (heights == landscape.rim)
    is_filled |= ~particle.coordinates.contains(points)
    if not is_filled.any():
        return np.zeros(len(levels))
    weights = []
    for start in range(0, len(levels), _STATES_AT_ONCE):
        part = vectors[:, start : start + _STATES_AT_ONCE]
        waves = on_grid(space, part, [rule.values for rule in rules])
        weights.append((waves[:, is_filled] ** 2).sum(axis=1))
    depths = np.maximum(heights[is_filled].min() - levels, 0) + landscape.zero_point
    return 4 * depths * np.concatenate(weights)
