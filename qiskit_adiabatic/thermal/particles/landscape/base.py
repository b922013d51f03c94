"""What is known of a potential once its wells are found, in any number of dimensions."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq

from .surface import Surface

# The search covers lengths between these, which holds atoms in metres and in atomic units alike.
NEAREST, FARTHEST = 1e-15, 1e9
# A value below this is on its way to minus infinity.
BOTTOMLESS = -1e200
# The share of the rim's height up to which a grid or a basis is fitted to an open well.
NEAR_THE_RIM = 0.98
# The part of the thermal weight that may lie at the rim of an open well.
MAX_WEIGHT_AT_RIM = 1e-3

_BOX_REACH = 20  # thermal and zero-point energies that a box for paths spans
_BOX_DECAY_LENGTHS = 8  # and how far beyond that it follows a tunnelling tail
_OMITTED_EDGES = np.linspace(0, 1, 13) ** 2  # of the bins that stand for levels left out
_OMITTED_REACH = 14  # in temperatures, beyond which e⁻¹⁴ of their weight is left
_BOX_MARGIN = 0.03  # of a region's extent, since its sampled points fall short of its edge
_RELATIVE_ROUNDING = 2e-15  # of a value of V: about ten roundings of a double
_SEARCH_FACTOR = 2.5  # by which a height is raised until enough levels lie below it
_HEIGHT_ACCURACY = 1e-3  # relative; Weyl's count of levels is itself only an estimate


@dataclass(frozen=True)
class Region:
    """Samples of the part of space in which the potential is below some height.

    Attributes:
        points: Positions, of shape ``(n, dim)``.
        heights: V at each, above the floor.
        cells: The volume that each stands for, over the product of √(4π ħ²/2m).
    """

    points: np.ndarray
    heights: np.ndarray
    cells: np.ndarray

    def below(self, height: float) -> "Region":
        """Return the samples that are at most this high."""
        kept = np.flatnonzero(self.heights <= height)
        return Region(self.points[kept], self.heights[kept], self.cells[kept])

    def count(self, heights: float | np.ndarray) -> np.ndarray:
        """Return Weyl's estimate of the number of levels below each height: phase space over h."""
        dim = self.points.shape[1]
        momenta = np.sqrt(np.maximum(np.subtract.outer(heights, self.heights), 0))
        return math.prod([momenta] * dim) @ self.cells / math.gamma(dim / 2 + 1)


class Landscape(ABC):
    """The wells of a potential. A height is an energy above ``floor``.

    Attributes:
        surface: The potential.
        wells: The local minima, deepest first, of shape ``(k, dim)``.
        floor: The lowest value of V. Beside a wall it includes the kinetic energy that the wall
            costs, so it is finite at a Coulomb pole, and V may lie below it.
        heights: The height of each well.
        lengths: For each well and coordinate, the distance r over which V rises by ħ²/2mr².
        zero_points: The ground energy of each normal mode of the deepest well, roughly; ascending.
        rim: The height at which the particle escapes; infinite if the potential confines it.
        ceiling: The greatest height that :meth:`region` describes, a little below the rim.
        has_threshold: Whether V levels off at the rim in one dimension, so that levels may crowd
            towards it.
    """

    surface: Surface
    wells: np.ndarray
    floor: float
    heights: np.ndarray
    lengths: np.ndarray
    zero_points: np.ndarray
    rim: float
    ceiling: float
    has_threshold: bool = False

    @property
    def zero_point(self) -> float:
        """The height of the ground level, roughly: the system's unit of energy."""
        return float(self.zero_points.sum())

    @property
    def rounding(self) -> float:
        """The error of a height that comes from subtracting the floor."""
        return _RELATIVE_ROUNDING * abs(self.floor)

    @abstractmethod
    def region(self, height: float) -> Region:
        """Return the region in which V is below a height, or below the ceiling."""

    @abstractmethod
    def beyond_rim(self, points: np.ndarray) -> np.ndarray:
        """Tell which points lie on the far side of the barrier around an open well."""

    def confined(self, points: np.ndarray) -> np.ndarray:
        """Return the height of V, with the outside of an open well filled up to the rim."""
        if self.rim == np.inf:
            return self.surface.checked(points) - self.floor
        beyond = self.beyond_rim(points)
        heights = np.empty(beyond.shape)
        heights[~beyond] = self.surface.checked(points[~beyond]) - self.floor
        heights[beyond] = np.maximum(self.surface.probe(points[beyond]) - self.floor, self.rim)
        return heights

    def count(self, region: Region, heights: float | np.ndarray) -> np.ndarray:
        """Estimate the number of levels below each height."""
        # A mode whose quantum is above the height stays in its ground state. Weyl's estimate gives
        # it only a fraction of a state, and is corrected so that it counts as one. The zero-point
        # energy of such a mode is not part of the height.
        counts = region.count(heights)
        for mode, zero_point in enumerate(self.zero_points[1:], start=2):
            counts = counts * np.maximum(mode * zero_point / heights, 1)
        return counts

    def height_of(self, count: float, start: float | None = None) -> float:
        """Return the height below which there are about ``count`` levels, or the ceiling."""
        guess = 3 * self.zero_points[0] * count ** (1 / self.surface.dim)
        height = min(start or guess, self.ceiling)
        region = self.region(height)
        while self.count(region, height) < count:
            if height == self.ceiling:
                return height
            height = min(_SEARCH_FACTOR * height, self.ceiling)
            region = self.region(height)
        lowest = min(self.zero_points[0], height) / 2
        if self.count(region, lowest) >= count:
            return lowest
        # Levels crowd towards a rim, so there it is the distance to the rim that must be right.
        accuracy = _HEIGHT_ACCURACY * min(height, self.rim - height, self.zero_points[0])
        return brentq(lambda h: self.count(region, h) - count, lowest, height, xtol=accuracy)

    def omitted_reach(self, temperature: float) -> float:
        """Return how far above the known levels :meth:`levels_above` looks."""
        return _OMITTED_REACH * max(temperature, self.zero_points[0] / 4)

    def levels_above(
        self, height: float, temperature: float, num_below: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return heights that stand for all levels above one, and how many each stands for."""
        reach = self.omitted_reach(temperature)
        scale = reach / _OMITTED_REACH
        top = min(height + reach, self.ceiling, self.rim - scale / 10)
        heights = np.empty(0)
        counts = np.empty(0)
        if top > height:
            edges = height + (top - height) * _OMITTED_EDGES
            totals = np.maximum(self.count(self.region(top), edges[1:]), num_below)
            counts = np.maximum(np.diff(totals, prepend=num_below), 0)
            # Each bin is placed where it has the Boltzmann weight of levels spread evenly over it.
            widths = np.diff(edges) / scale
            heights = edges[:-1] - scale * np.log(-np.expm1(-widths) / widths)
        if self.rim < np.inf:  # The continuum counts as one level at the rim, which comes last.
            return np.append(heights, max(self.rim, height)), np.append(counts, 1)
        return heights, counts

    def weight_at_rim(self, temperature: float) -> float:
        """Estimate, before any level is known, the weight of the ways out over the rim."""
        if self.rim == np.inf:
            return 0.0
        quanta = 2 * self.zero_points
        binding = max(self.rim - self.zero_points[0], self.rim / 2)
        ground_weight = np.prod(-np.expm1(-quanta / temperature))
        # The energy may be shared in many ways with the modes across the way out.
        ways = np.prod(1 + binding / quanta[1:]) / math.factorial(len(quanta) - 1)
        return math.exp(-binding / temperature) * ground_weight * max(ways, 1)

    def require_bound(self, weight: float, temperature: float) -> None:
        """Refuse a state that has this much weight at the rim of an open well, if that matters."""
        if weight > MAX_WEIGHT_AT_RIM:
            raise ValueError(
                f"potential levels off or falls away {self.rim:.3g} above its minimum, and at "
                f"temperature {temperature:g} about {weight:.1g} of the weight is at that rim, so "
                "the state depends on where the well is cut off. Lower the temperature, or give "
                "domain= to put the particle in a box."
            )

    def box(self, temperature: float) -> np.ndarray:
        """Return the lower and upper corners of a box that thermal paths all but never leave."""
        self.require_bound(self.weight_at_rim(temperature), temperature)
        height = min(_BOX_REACH * (temperature + self.zero_point), NEAR_THE_RIM * self.rim)
        points = self.region(height).points
        tails = _BOX_DECAY_LENGTHS * np.sqrt(self.surface.kinetic_scales / height)
        tails += _BOX_MARGIN * np.ptp(points, axis=0)
        corners = np.array([points.min(axis=0) - tails, points.max(axis=0) + tails])
        coordinates = self.surface.coordinates
        whole = np.array([coordinates.lower, coordinates.upper])
        return np.where(coordinates.periodic, whole, corners.clip(*whole))
