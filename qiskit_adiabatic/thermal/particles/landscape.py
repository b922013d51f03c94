"""Where a potential's wells are, how wide they are, and how many states they hold."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import gammaincc

if TYPE_CHECKING:
    from .particle import Particle

_FARTHEST = 1e9
_MAX_STARTS = 96
_GRID_POINTS = {1: 1024, 2: 80, 3: 26}


def mesh(axes: Sequence[np.ndarray]) -> np.ndarray:
    """Return the product of the axes as points of shape ``(*lengths, len(axes))``."""
    return np.stack(np.meshgrid(*axes, indexing="ij", copy=False), axis=-1)


def principal_axes(cloud: np.ndarray) -> np.ndarray:
    """Return a cloud's principal axes as rows. Slight correlations do not turn them."""
    if cloud.shape[1] == 1:
        return np.eye(1)
    spread = np.cov(cloud.T, bias=True)
    spread[spread**2 < 1e-3 * np.outer(spread.diagonal(), spread.diagonal())] = 0
    axes = np.linalg.eigh(spread)[1].T
    axes = axes[np.argsort(abs(axes).argmax(axis=1), kind="stable")]
    return axes * np.where(axes.diagonal() < 0, -1, 1)[:, None]


def _cube(dim: int, reach: int) -> np.ndarray:
    return np.array(list(itertools.product(range(-reach, reach + 1), repeat=dim)), dtype=float)


@dataclass(frozen=True)
class Region:
    """The points of an even grid at which the potential is below some height.

    Attributes:
        points: Positions, of shape ``(n, dim)``.
        heights: V at each, above its lowest value.
        cell: The volume of a grid cell, over (4π ħ²/2m)^(dim/2).
        axes: The region's principal axes, as rows.
    """

    points: np.ndarray
    heights: np.ndarray
    cell: float
    axes: np.ndarray

    def count(self, height: float) -> float:
        """Return Weyl's estimate of the number of levels below a height."""
        power = len(self.axes) / 2
        kinetic = np.maximum(height - self.heights, 0)
        return self.cell * np.sum(kinetic**power) / math.gamma(power + 1)

    def weight_above(self, height: float, temperature: float) -> float:
        """Return Weyl's estimate of the sum of exp(−(E − height)/T) over the levels above."""
        power = len(self.axes) / 2
        kinetic = np.minimum((height - self.heights) / temperature, 500)
        tails = np.exp(kinetic) * gammaincc(power, np.maximum(kinetic, 0))
        return self.cell * temperature**power * tails.sum()


class Landscape:
    """The wells of a particle's potential, found by descents from a scan over all scales.

    Attributes:
        wells: The local minima, deepest first, of shape ``(k, dim)``.
        floor: The lowest value of V.
        heights: V in each well, above the floor.
        lengths: For each well and coordinate, the distance r over which V rises by ħ²/2mr².
        zero_point: The ground energy above the floor, roughly: the system's unit of energy.
        rim: The height at which the particle escapes; huge if the potential confines it.
    """

    def __init__(self, particle: "Particle") -> None:
        self._particle = particle
        dim = particle.dim
        rays = _cube(dim, 4 if dim == 2 else 2)
        rays = rays[abs(rays).max(axis=1) == rays.max()] / rays.max()
        points = rays[:, None] * np.geomspace(1e-15, _FARTHEST, 1600 // dim**2)[:, None]
        values = particle._probe(points)
        if values.min() == np.inf:
            particle.potential_at(points)
        if values[:, -1].min() <= values.min() or values.min() == -np.inf:
            raise ValueError(
                "potential must confine the particle, but it is not bounded below or does not "
                f"rise far away: V = {values.min():.3g} at {points[values == values.min()][-1]}."
            )
        dips = np.zeros(values.shape, bool)
        dips[:, 1:-1] = (values[:, 1:-1] < values[:, :-2]) & (values[:, 1:-1] <= values[:, 2:])
        dips.flat[values.argmin()] = True
        starts = points[dips][np.argsort(values[dips])[:_MAX_STARTS]]
        self.wells, depths = self._distinct(*self._descend(starts))
        self.floor, self.heights = float(depths[0]), depths - depths[0]
        self.rim = float(values[:, -1].min() - self.floor)
        radii = np.geomspace(1e-18, _FARTHEST, 360)
        steps = radii[:, None, None] * np.stack([np.eye(dim), -np.eye(dim)])[:, None]
        sides = particle._probe(self.wells[:, None, None, None] + steps)
        rises = np.where(np.isinf(sides), sides[:, ::-1], sides).mean(axis=1)  # beside a hard wall
        walled = (rises - depths[:, None, None]) * radii[:, None] ** 2 >= particle.kinetic_scale
        walled[:, -1] = True
        self.lengths = radii[walled.argmax(axis=1)]
        spike = sides[0, :, max(walled[0].argmax(axis=0).min() - 40, 0)].min() - self.floor
        if spike > 0.9 * rises[0, walled[0].argmax(axis=0).min()].max() - 0.9 * self.floor > 0:
            raise ValueError(f"potential must be bounded below, but has a pole at {self.wells[0]}.")
        self.zero_point = float(particle.kinetic_scale * np.sum(self.lengths[0] ** -2.0))

    def _descend(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Move all points downhill at once by a pattern search, which needs no scale."""
        reach = 16 if points.shape[1] == 1 else 1  # a line affords many trials at once
        stencil = _cube(points.shape[1], reach) / reach
        stencil = stencil[np.argsort(abs(stencil).sum(axis=1), kind="stable")]
        steps, drift = abs(points).max(axis=1) / 16, np.zeros_like(points)
        each = np.arange(len(points))
        for _ in range(40 * points.shape[1] ** 2):
            near = points[:, None] + steps[:, None, None] * stencil
            trials = np.concatenate([near, near + 2 * drift[:, None]], axis=1)
            values = self._particle._probe(trials)
            best = values.argmin(axis=1)
            points, drift = trials[each, best], trials[each, best] - points
            steps = steps * np.where(best < 2 * reach - 1, 0.25 if reach == 1 else 1 / reach, 1.25)
            if (steps <= 1e-8 * abs(points).max(axis=1) + 1e-18).all():
                break
        return points, values[each, best]

    def _distinct(self, points: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Keep the minima that a barrier parts from every deeper one."""
        left, kept = np.argsort(values), []
        while len(left):
            kept.append(left[0])
            fractions = np.array([0.03, 0.19, 0.47, 0.71, 0.97])[:, None, None]
            between = points[left] + fractions * (points[left[0]] - points[left])
            barrier = self._particle._probe(between).max(axis=0) - values[left]
            left = left[1:][(barrier > 1e-12 * abs(values[left]))[1:]]
        return points[kept], values[kept]

    def region(self, height: float) -> Region:
        """Return the region in which V is at most ``height`` above the floor."""
        particle, dim = self._particle, self._particle.dim
        if height >= self.rim:
            raise ValueError(
                f"potential must confine the particle, but it levels off {self.rim:.3g} above its "
                f"minimum and the state reaches {height:.3g}. Lower temperature or num_states."
            )
        wells = self.wells[self.heights <= height]
        grid = mesh([np.linspace(-1, 1, _GRID_POINTS[dim])] * dim).reshape(-1, dim)
        spacing = 2 / (_GRID_POINTS[dim] - 1)
        axes, centre = np.eye(dim), (wells.max(axis=0) + wells.min(axis=0)) / 2
        half = np.ptp(wells, axis=0) + 2 * self.lengths[0] * (height / self.zero_point) ** 0.25
        for _ in range(100):
            points = centre + (grid * half) @ axes
            heights = particle._probe(points) - self.floor
            inside = heights <= height
            leaks = abs(grid[inside]).max(axis=0, initial=0) == 1
            if leaks.any():
                half = half * np.where(leaks, 2.5, 1.25)
                continue
            cloud = np.concatenate([points[inside], wells])
            turned = principal_axes(cloud)
            along = cloud @ turned.T
            tight = 0.55 * np.ptp(along, axis=0) + abs(turned @ axes.T) @ half * spacing
            if tight.prod() > 0.6 * half.prod():
                particle.potential_at(points[np.isinf(heights)])
                cell = np.prod(half * spacing / math.sqrt(4 * math.pi * particle.kinetic_scale))
                depths = np.append(heights[inside], np.full(len(wells), height))
                return Region(cloud, depths, float(cell), turned)
            axes, half = turned, tight
            centre = (along.max(axis=0) + along.min(axis=0)) / 2 @ axes
        raise ValueError(
            f"potential must confine the particle, but is open at height {height:.3g}."
        )

    def height_of(self, count: float) -> float:
        """Return the height below which there are about ``count`` levels, or nearly the rim."""
        ceiling = 0.98 * self.rim
        height = min(2 * self.zero_point * count ** (1 / self._particle.dim), ceiling)
        while (region := self.region(height)).count(height) < count and height < ceiling:
            height = min(2.5 * height, ceiling)
        low, high = 0.0, height
        for _ in range(16):
            middle = (low + high) / 2
            low, high = (middle, high) if region.count(middle) < count else (low, middle)
        return high
