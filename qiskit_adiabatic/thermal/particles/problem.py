"""What a particle's fit is asked for, and the basis that phase space suggests for it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ... import _checks
from ..operators.gibbs import log_boltzmann, needed_rank
from .bases import MAX_FUNCTIONS, Basis, FourierBasis
from .energy import energy, even_moments
from .family import FlowedBasis, free_axes, product_indices
from .flows import TanhFlow
from .matrices import gauss_rules
from .optimize import minimize_energy
from .particle import Particle

TOLERANCES = {1: 1e-11, 2: 1e-9, 3: 1e-6}
REMEDY = "Lower the temperature, raise tolerance, or keep fewer states with num_states."
_MARGINS = {1: 14, 2: 9, 3: 5}


class _Filled(NamedTuple):
    """The height that the states reach, and a box around them with the levels along each axis."""

    height: float
    axes: np.ndarray
    corners: np.ndarray
    counts: np.ndarray


@dataclass(frozen=True)
class Problem:
    """The arguments of a fit. Its energies are heights above the potential's minimum."""

    particle: Particle
    temperature: float
    num_states: int | None
    bases: Sequence[Basis]
    flow: TanhFlow | None
    tolerance: float

    @property
    def grows(self) -> list[bool]:
        """Whether each coordinate's size is left to the fit."""
        return [each.size is None for each in self.bases]

    @property
    def rounding(self) -> float:
        """The error of a height that comes from subtracting the minimum."""
        return 2e-15 * abs(self.particle.landscape.floor)

    def log_weights(self, levels: np.ndarray) -> np.ndarray:
        """Return Boltzmann's log-weights of ascending levels."""
        return log_boltzmann(levels, self.temperature, self.rounding + 1e-11 * levels[0])

    def rank(self, levels: np.ndarray) -> int:
        """Return the number of states to keep."""
        return self.num_states or needed_rank(self.log_weights(levels), self.tolerance)

    @property
    def _pruned(self) -> list[bool]:
        return [each.size is None and not isinstance(each, FourierBasis) for each in self.bases]

    def indices(self, sizes: Sequence[int]) -> np.ndarray:
        """List the products of functions; of Hermite functions that grow, only the low ones."""
        indices = product_indices(sizes, self._pruned)
        _checks.within_limit(len(indices), MAX_FUNCTIONS, "The number of basis functions", REMEDY)
        return indices

    def within(self, indices: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        """Tell which of some products are among :meth:`indices` of these sizes."""
        return (indices < sizes).all(axis=1) & (indices / sizes @ self._pruned < 1 - 1e-9)

    @cached_property
    def _filled(self) -> _Filled:
        landscape, dim = self.particle.landscape, self.particle.dim
        if not any(self.grows):
            size = len(self.indices([each.size or 0 for each in self.bases]))
            if size < (self.num_states or 0):
                raise ValueError(f"num_states must be at most the basis's size, {size}.")
            height = landscape.height_of(size)
        elif self.num_states:
            height = landscape.height_of(self.num_states + 1)
        else:
            exponent = 3 * (dim - 1) - np.log(self.tolerance)
            height = landscape.height_of(2) + self.temperature * exponent
        region = landscape.region(height)
        if any(self.grows):
            count = self.num_states or round(region.count(height))
            _checks.within_limit(count, MAX_FUNCTIONS // 2, "The number of levels", REMEDY)
        axes = free_axes(region.points, self.bases, self.flow)
        along = region.points @ axes.T
        lengths = np.ptp(along, axis=0) / 2
        for axis, each in enumerate(self.bases):
            if isinstance(each, FourierBasis) and each.width:
                lengths[axis] = each.width * each.extent(1)[0]
        counts = lengths * np.sqrt(height / self.particle.kinetic_scale) / 2
        return _Filled(height, axes, np.array([along.min(axis=0), along.max(axis=0)]), counts)

    def sizes(self, growth: float) -> list[int]:
        """Return the functions on each coordinate: ``growth`` times what the states just need."""
        sizes = []
        for each, filled in zip(self.bases, self._filled.counts, strict=True):
            waves = isinstance(each, FourierBasis)  # they fill a rectangle, and not an ellipse
            size = int((filled * (1.6 if waves else 1.1) + _MARGINS[len(self.bases)]) * growth)
            sizes.append(each.size or size | waves)  # an odd number of waves pairs them all
        return sizes

    def largest_growth(self) -> float:
        """Return the growth at which the basis nears its limit."""
        products, axes = math.prod(self.sizes(1e3)), sum(self.grows)
        room = MAX_FUNCTIONS * math.factorial(sum(self._pruned)) / products
        return min(990 * room ** (1 / axes) * 0.96 ** (axes - 1), 64)

    def space(self, growth: float = 1.0) -> FlowedBasis:
        """Return a basis that shares its spare functions between reach and resolution."""
        _, axes, corners, counts = self._filled
        indices = self.indices(sizes := self.sizes(growth))
        stretch = np.maximum(sizes / np.maximum(counts, 0.5), 1) ** 0.4
        corners = corners.mean(axis=0) + (corners - corners.mean(axis=0)) * stretch
        return FlowedBasis.covering(corners @ axes, self.bases, self.flow, indices, axes)

    def flowed(self, start: FlowedBasis) -> FlowedBasis:
        """Fit the flow to a whole basis. It minimises the trace of H, so needs no eigenvectors."""
        particle, landscape, height = self.particle, self.particle.landscape, self._filled.height
        if landscape.rim < 100 * height:  # the trace would fall for ever as the basis spread out
            return start
        rules = gauss_rules(start, 1.2, 24 // start.dim)
        moment = even_moments(start, rules)
        space = minimize_energy(start, lambda s: energy(particle, s, rules, moment), 40, 1e-5)
        # The trace can also fall by giving up a distant well, whose levels would then be lost.
        flow = space.flow.symmetrized()
        wells = flow.to_z(landscape.wells[landscape.heights < height]).T
        held = all((abs(flow.warp(k, z)[0]) < flow.radii[k]).all() for k, z in enumerate(wells))
        return replace(space, flow=flow) if held else start
