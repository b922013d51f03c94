"""The basin of an open well in two or three dimensions, found by flooding a grid."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ..coordinates import mesh

_GRID_POINTS = {2: 129, 3: 33}
_FIRST_REACH = 4  # in quantum lengths, on each side of the wells
_MAX_DOUBLINGS = 14
# A grid passes beside a saddle, and so sees it a little too high.
_GRID_SAFETY = 0.96
# A well that holds water up to this share of the distant plateau is taken to rise smoothly to it.
_ON_THE_PLATEAU = 0.9


@dataclass(frozen=True)
class Box:
    """A turned box: the points whose coordinates along the rows of ``axes`` are within bounds."""

    axes: np.ndarray
    low: np.ndarray
    high: np.ndarray

    def grid(self, size: int) -> np.ndarray:
        """Return the centres of ``size`` cells along each axis, of shape ``(size, ..., dim)``."""
        fractions = (np.arange(size) + 0.5) / size
        along = mesh(list((self.low + np.outer(fractions, self.high - self.low)).T))
        return (along.reshape(-1, len(self.axes)) @ self.axes).reshape(along.shape)

    def cells_of(self, points: np.ndarray, size: int) -> tuple[np.ndarray, ...]:
        """Return the index of the grid cell that is nearest to each point."""
        fractions = (points @ self.axes.T - self.low) / (self.high - self.low)
        cells = np.clip(fractions * size, 0, size - 1).astype(int)
        return tuple(np.moveaxis(cells, -1, 0))


@dataclass(frozen=True)
class Basin:
    """The height at which a well spills, and the cells of a grid that lie beyond its barrier."""

    rim: float
    box: Box
    beyond: np.ndarray

    def excludes(self, points: np.ndarray) -> np.ndarray:
        """Tell which points lie beyond the barrier."""
        return self.beyond[self.box.cells_of(points, len(self.beyond))]


def flood(
    heights_at: Callable[[np.ndarray], np.ndarray],
    box_of: Callable[[float], Box],
    wells: np.ndarray,
    is_open: np.ndarray,
    depth_of_hole: float,
    plateau: float,
) -> Basin:
    """Find the basin of some wells, on larger grids until one holds the saddle or the plateau.

    Args:
        heights_at: The height of V at points.
        box_of: Gives the box that reaches this many quantum lengths beyond the wells.
        wells: The wells, deepest first.
        is_open: For each axis, whether a particle escapes through the box's faces.
        depth_of_hole: A cell this far below the floor is a way out too.
        plateau: The least height of V far away.

    Returns:
        The basin.
    """
    size = _GRID_POINTS[wells.shape[1]]
    previous = 0.0
    for doubling in range(_MAX_DOUBLINGS):
        box = box_of(_FIRST_REACH * 2**doubling)
        heights = heights_at(box.grid(size))
        seeds = box.cells_of(wells, size)
        heights[seeds] = np.minimum(heights[seeds], heights_at(wells))
        faces = np.zeros(heights.shape, bool)
        for axis in np.flatnonzero(is_open):
            np.moveaxis(faces, axis, 0)[[0, -1]] = True
        exits = faces | (heights < -depth_of_hole)
        spill = _spill_height(heights, seeds, exits)
        inside = _held(heights < spill, seeds, exits)
        has_far_side = (heights[~inside] < _GRID_SAFETY * spill).any()
        if has_far_side and not (ndimage.binary_dilation(inside) & faces).any():
            break  # The grid holds the saddle.
        if not has_far_side and plateau > 0 and spill > _ON_THE_PLATEAU * plateau:
            return Basin(plateau, box, np.zeros(heights.shape, bool))
        if spill < 1.001 * previous:
            break
        previous = spill
    rim = _GRID_SAFETY * spill
    inside = _held(heights < rim, seeds, exits)
    shore = ndimage.maximum_filter(inside, 3) & (heights >= rim)
    return Basin(rim, box, ~(inside | shore))


def _held(wet: np.ndarray, seeds: tuple[np.ndarray, ...], exits: np.ndarray) -> np.ndarray:
    """Return the wet cells that are joined to a seed and to no exit."""
    labels, count = ndimage.label(wet)
    is_held = np.zeros(count + 1, bool)
    is_held[labels[seeds]] = True
    is_held[labels[exits]] = False
    is_held[0] = False
    return is_held[labels]


def _spill_height(heights: np.ndarray, seeds: tuple[np.ndarray, ...], exits: np.ndarray) -> float:
    """Return the greatest height to which the first seed can be flooded without a leak."""
    deepest = tuple(index[0] for index in seeds)
    candidates = np.unique(heights[(heights > heights[deepest]) & (heights < np.inf)])
    low = 0
    high = len(candidates)
    while high - low > 1:
        middle = (low + high) // 2
        if _held(heights < candidates[middle], seeds, exits)[deepest]:
            low = middle
        else:
            high = middle
    return float(candidates[low])
