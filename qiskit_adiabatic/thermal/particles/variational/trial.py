"""One try of a growing basis: its levels, and the several ways in which they can be wrong."""

import numpy as np
from scipy.sparse.csgraph import connected_components

from ..family import FlowedBasis
from ..matrices import USUAL_EXCESS, Rule, even_rules, gauss_rules, positions
from .energy import hamiltonian, heights_at, on_grid, potential_action, potential_rules
from .layout import Layout

_FINE_POINTS = {2: 1280, 3: 180}  # by dimension: on each axis, to integrate a rough potential
_WORTH_SECTORS = 120  # A smaller matrix is diagonalised faster than it is split.
_STATES_AT_ONCE = 32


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
        parts = [np.linalg.eigh(self._matrix[np.ix_(each, each)]) for each in self._sectors]
        unsorted = np.concatenate([part.eigenvalues for part in parts])
        self.levels = np.sort(unsorted)
        self.count = min(self._request.rank(self.levels), self._num_held())
        self.noise = self._request.landscape.rounding + 1e-15 * self.levels[-1]

        self.vectors = np.zeros((len(unsorted), self.count))
        ranks = np.argsort(np.argsort(unsorted, kind="stable"))
        for members, part in zip(self._sectors, parts, strict=True):
            own, ranks = np.split(ranks, [len(part.eigenvalues)])
            is_kept = own < self.count
            self.vectors[np.ix_(members, own[is_kept])] = part.eigenvectors[:, is_kept]

    def _num_held(self) -> int:
        """Return how many levels lie below the continuum, which stiff modes raise above the rim."""
        landscape = self._request.landscape
        threshold = landscape.rim + landscape.zero_points[1:].sum()
        return max(int(np.searchsorted(self.levels, threshold)), 1)

    def _quadrature(self, is_check: bool) -> list[Rule]:
        """Return the rules for H, or others that check them."""
        space = self.space
        if space.dim == 1:
            excess = USUAL_EXCESS + 0.4 if is_check else USUAL_EXCESS
            return potential_rules(self._request.particle, space, excess)
        if self._is_rough:
            points = _FINE_POINTS[space.dim]
            return even_rules(space, 2 * int(0.35 * points) if is_check else points)
        return gauss_rules(space, extra=15 if is_check else 12)

    def _find_sectors(self) -> np.ndarray:
        """Return a mask for each set of parities that H couples to no other."""
        if len(self._matrix) < _WORTH_SECTORS:
            return np.ones((1, len(self._matrix)), bool)
        parities = self.space.indices % 2 @ 2 ** np.arange(self.space.dim)
        masks = parities == np.unique(parities)[:, None]
        strongest = np.array([abs(self._matrix[mask]).max(axis=0) for mask in masks])
        negligible = 0.1 * self._request.tolerance * self._request.landscape.zero_points[0]
        count, labels = connected_components((strongest > negligible) @ masks.T, directed=False)
        return (labels == np.arange(count)[:, None]) @ masks

    def rises(self, sizes: np.ndarray) -> np.ndarray:
        """Return how far each level rises, beyond rounding, in the part of these sizes."""
        inner = self._layout.within(self.space.indices, sizes)
        blocks = (self._matrix[np.ix_(each, each)] for each in self._sectors & inner)
        levels = np.sort(np.concatenate([np.linalg.eigvalsh(block) for block in blocks]))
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
        scales = self.scales[few]
        return max((misfits / scales).max(), 0), max((ripples / scales).max(), 0)

    def cutoff_shifts(self) -> np.ndarray:
        """Return how much each kept level depends on what lies beyond the rim of an open well."""
        return cutoff_shifts(self._layout, self.space, self.levels[: self.count], self.vectors)


def cutoff_shifts(
    layout: Layout, space: FlowedBasis, levels: np.ndarray, vectors: np.ndarray
) -> np.ndarray:
    """Return how much some levels depend on what lies beyond the rim of an open well.

    There the potential has been filled up to the rim. A hard wall in its place would raise a level
    by four times its weight in the filled part, times its distance below the rim.
    """
    particle, landscape = layout.request.particle, layout.request.landscape
    if landscape.rim == np.inf:
        return np.zeros(len(levels))
    rules = gauss_rules(space)
    points = positions(space, rules)
    is_filled = landscape.beyond_rim(points) & (heights_at(particle, points) == landscape.rim)
    weights = []
    for start in range(0, len(levels), _STATES_AT_ONCE):
        part = vectors[:, start : start + _STATES_AT_ONCE]
        waves = on_grid(space, part, [rule.values for rule in rules])
        weights.append((waves[:, is_filled] ** 2).sum(axis=1))
    depths = np.maximum(landscape.rim - levels, 0) + landscape.zero_point
    return 4 * depths * np.concatenate(weights)
