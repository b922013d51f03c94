"""The size and placement of a basis, from the part of phase space that the states fill."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from .... import _checks
from ..bases import MAX_FUNCTIONS, Basis, FourierBasis, LaguerreBasis, RingBasis
from ..coordinates import Coordinates
from ..family import (
    BasisLike,
    FlowedBasis,
    FlowLike,
    are_among,
    free_axes,
    one_basis_each,
    product_indices,
    resolve,
)
from ..landscape.base import NEAR_THE_RIM
from ..matrices import gauss_rules
from ..optimize import minimize_energy
from ..request import MAX_LEVELS, REMEDY, TOLERANCES, TOO_HOT_REMEDY, Request
from .energy import energy, even_moments

# By dimension: the functions on each axis beyond those that the levels along it need.
_MARGINS = {1: 14, 2: 9, 3: 5}
# Along an axis that holds fewer levels than this, the states are as wide as its ground state.
_FROZEN_LEVELS = 0.5
# With more functions, the reach of a basis grows as their number to this power. A half would suit
# a harmonic well, and a third a quartic one.
_REACH_POWER = 0.4
_MAX_GROWTH = 64
_TO_THE_WALL = (np.arange(8) + 0.5) / 8  # where the barrier before a wall is sampled
# A level is resolved if its error is below this share of T, or of the zero-point energy if that is
# larger. At such a T, its Boltzmann factor is then right to the same share.
_RESOLVED_ERROR = 0.02
_HEADROOM = 1.1  # Weyl's height for a level may lie a little above the level itself.
_HUGE_GROWTH = 1e3  # so large that rounding the sizes to whole numbers does not matter
_BELOW_THE_LIMIT = 0.99  # of the growth that would just reach the largest basis allowed
_SIMPLEX_ALLOWANCE = 0.96  # for each further axis: a pruned basis slightly exceeds its simplex
# In filled heights. Under a nearer rim, the trace of H would fall for ever as the basis spread.
_DISTANT_RIM = 100
# Any flow gives a valid basis, so it is fitted only roughly, and with a coarse quadrature.
_FLOW_STEPS = 40
_FLOW_TOLERANCE = 1e-5
_FLOW_POINTS_PER_FUNCTION = 1.2
_FLOW_SPARE_POINTS = 24  # shared between the axes


class Layout:
    """Makes bases of any size for one fit.

    Attributes:
        request: What the fit is asked for.
        bases: The basis on each coordinate.
        flow: The flow, if there is one.
        grows: Whether each coordinate's size is left to the fit.
    """

    def __init__(self, request: Request, basis: BasisLike, flow: FlowLike) -> None:
        self.request = request
        particle, landscape = request.particle, request.landscape
        given = one_basis_each(basis, particle.dim)
        self.grows = [each is None or each.size is None for each in given]
        self._height = self._filled_height(given)
        region = landscape.region(self._height)
        if any(self.grows):
            self._refuse_too_many(float(landscape.count(region, self._height)))
        self.bases, self.flow = resolve(basis, flow, self._felt_walls(given, region.points))
        # The margin buys the digits, so it shrinks if fewer are wanted.
        digits = math.log(request.tolerance) / math.log(TOLERANCES[particle.dim])
        self._margin = _MARGINS[particle.dim] * min(max(digits, 0.5), 1)
        self._pruned = [each.is_pruned for each in self.bases]

        # The axes are orthogonal in mass-weighted coordinates, where normal modes are too.
        scales = particle.kinetic_scales
        units = np.sqrt(scales / scales.max())
        self._axes = free_axes(region.points / units, self.bases, self.flow) / units
        is_placed = np.count_nonzero(self._axes, axis=1) == 1
        self._axes[is_placed] = np.sign(self._axes[is_placed])
        along = region.points @ self._axes.T
        self._centres = (along.max(axis=0) + along.min(axis=0)) / 2
        self._halves = np.ptp(along, axis=0) / 2
        wave_numbers = np.sqrt(self._height / (self._axes**2 @ scales))
        lengths = self._halves.copy()
        for axis, each in enumerate(self.bases):
            if isinstance(each, LaguerreBasis):
                lengths[axis] = abs(along[:, axis] - each.center).max() / 2
                self._centres[axis], self._halves[axis] = each.center, 2 * lengths[axis]
            elif each.width and (each.is_pinned or isinstance(each, FourierBasis)):
                lengths[axis] = each.width * each._extent(1).useful
        # The levels along each axis: the area of an ellipse in phase space, over 2πħ.
        self._counts = lengths * wave_numbers / 2

    def _refuse_too_many(self, estimate: float) -> None:
        """Refuse more levels than a basis can hold, or far more than an open well does."""
        request = self.request
        count = request.num_states or round(estimate)
        _checks.within_limit(count, MAX_LEVELS, "The number of levels", TOO_HOT_REMEDY)
        if self._height == NEAR_THE_RIM * request.landscape.rim and count > 2 * estimate + 3:
            raise ValueError(
                f"potential levels off or falls away {request.landscape.rim:.3g} above its "
                f"minimum, and holds only about {estimate:.0f} level(s) below that. Lower "
                "num_states, or give domain= to put it in a box."
            )

    def _felt_walls(self, given: list[Basis | None], cloud: np.ndarray) -> Coordinates:
        """Return the domain without the walls that lie too deep in a barrier to be reached."""
        particle, landscape = self.request.particle, self.request.landscape
        coordinates = particle.coordinates
        ends = np.array([coordinates.lower, coordinates.upper])
        sample = cloud[:: 1 + len(cloud) // 200]
        for side, axis in np.argwhere(np.isfinite(ends) & coordinates.walled):
            if given[axis] is not None and given[axis].is_pinned:  # type: ignore[union-attr]
                continue
            nearest = cloud[:, axis].max() if side else cloud[:, axis].min()
            path = np.repeat(sample[None], len(_TO_THE_WALL), axis=0)
            path[..., axis] = (nearest + _TO_THE_WALL * (ends[side, axis] - nearest))[:, None]
            barriers = particle.surface.probe(path).min(axis=1) - landscape.floor - self._height
            rates = np.sqrt(np.maximum(barriers, 0) / particle.kinetic_scales[axis])
            action = rates.mean() * abs(ends[side, axis] - nearest)
            if 2 * action > -math.log(self.request.tolerance):
                ends[side, axis] = np.inf if side else -np.inf
        return Coordinates(ends[0], ends[1], coordinates.periodic)

    def _filled_height(self, given: list[Basis | None]) -> float:
        """Return the height that the states reach."""
        request, landscape = self.request, self.request.landscape
        if not any(self.grows):
            size = math.prod(each.size or 1 for each in given if each)
            _checks.within_limit(size, MAX_FUNCTIONS, "The number of basis functions", REMEDY)
            if size < (request.num_states or 0):
                raise ValueError(f"num_states must be at most the basis's size, {size}.")
            height = landscape.height_of(size)
        elif request.num_states:
            height = landscape.height_of(request.num_states + 1)
        else:
            height = request.thermal_height()
        # A shallower well is filled too if its softer walls leave it a level as low.
        grounds = landscape.heights + (request.particle.kinetic_scales / landscape.lengths**2).sum(
            1
        )
        shallower = landscape.heights[1:][grounds[1:] < grounds[0] + height]
        height = np.max(shallower + landscape.zero_points[0], initial=height)
        return height if height < landscape.ceiling else NEAR_THE_RIM * landscape.rim

    def indices(self, sizes: Sequence[int]) -> np.ndarray:
        """List the products of functions; along the axes that are pruned, only the low ones."""
        indices = product_indices(sizes, self._pruned)
        _checks.within_limit(len(indices), MAX_FUNCTIONS, "The number of basis functions", REMEDY)
        return indices

    def within(self, indices: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        """Tell which of some products are among :meth:`indices` of these sizes."""
        return are_among(indices, sizes, self._pruned)

    def sizes(self, growth: float) -> list[int]:
        """Return the functions on each coordinate: ``growth`` times what the states just need."""
        sizes = []
        for each, count in zip(self.bases, self._counts, strict=True):
            size = int((count * each.oversampling + self._margin) * growth)
            if isinstance(each, FourierBasis | RingBasis):
                size |= 1  # An odd number of waves pairs every sine with its cosine.
            sizes.append(each.size or size)
        return sizes

    def largest_growth(self) -> float:
        """Return the growth at which the basis nears its limit."""
        num_growing = sum(self.grows)
        # Pruning k axes keeps a simplex, which is 1/k! of the box of products.
        products = math.prod(self.sizes(_HUGE_GROWTH)) / math.factorial(sum(self._pruned))
        shrinkage = (MAX_FUNCTIONS / products) ** (1 / num_growing)
        growth = _BELOW_THE_LIMIT * _HUGE_GROWTH * shrinkage
        return min(growth * _SIMPLEX_ALLOWANCE ** (num_growing - 1), _MAX_GROWTH)

    def space(self, growth: float = 1.0) -> FlowedBasis:
        """Return a basis that shares its spare functions between reach and resolution."""
        sizes = self.sizes(growth)
        spare = np.maximum(sizes / self._counts, 1)
        reaches = self._halves * spare ** np.where(self._counts < _FROZEN_LEVELS, 0.5, _REACH_POWER)
        corners = np.linalg.solve(self._axes, (self._centres + [-reaches, reaches]).T).T
        return FlowedBasis.covering(corners, self.bases, self.flow, self.indices(sizes), self._axes)

    def flowed(self, start: FlowedBasis) -> FlowedBasis:
        """Fit the flow to a whole basis. It minimises the trace of H, so needs no eigenvectors."""
        particle, landscape = self.request.particle, self.request.landscape
        if landscape.rim < _DISTANT_RIM * self._height:
            return start
        rules = gauss_rules(start, _FLOW_POINTS_PER_FUNCTION, _FLOW_SPARE_POINTS // start.dim)
        moment = even_moments(start, rules)
        space = minimize_energy(
            start,
            lambda trial: energy(particle, trial, rules, moment),
            max_steps=_FLOW_STEPS,
            tolerance=_FLOW_TOLERANCE,
        )
        flow = space.flow.symmetrized()
        # The trace can also fall by giving up a distant well, whose levels would then be lost.
        wells = flow.to_z(landscape.wells[landscape.heights < self._height])
        for axis, z in enumerate(wells.T):
            if (abs(flow.warp(axis, z)[0]) > flow.radii[axis]).any():
                return start
        return replace(space, flow=flow)

    def omitted(
        self, count: int, levels: np.ndarray, errors: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Estimate the levels that the state leaves out, so that their weight can be summed.

        The first of them come from the basis, for as long as it resolves them: that is, while
        their errors are too small to matter to a Boltzmann factor. The rest come from Weyl's law,
        which counts one level in each cell of phase space, and are gathered in bins of energy.

        Args:
            count: How many of the lowest levels the state keeps.
            levels: All the levels of the basis, ascending, as heights above the minimum of V.
            errors: An estimate of how far each lies above the true level. It may be infinite.

        Returns:
            The heights of the omitted levels and bins, and the number of levels at each height,
            which is 1 for a resolved level and need not be whole for a bin.
        """
        landscape = self.request.landscape
        temperature = self.request.temperature
        is_vague = errors > _RESOLVED_ERROR * max(temperature, landscape.zero_points[0])
        first_vague = int(np.append(is_vague, True).argmax())  # len(levels), if none is vague
        num_resolved = max(count, first_vague)

        # Weyl's law takes over at the height below which it counts as many levels as are resolved.
        # Its heights leave out the zero-point energy of frozen modes, those too stiff to excite.
        frozen_energy = landscape.zero_points[landscape.zero_points > self._height].sum()
        top = max(levels[num_resolved - 1] - frozen_energy, self._height)
        # Starting this high lets one sampled region serve both of the next two steps.
        search_from = _HEADROOM * top + landscape.omitted_reach(temperature)
        weyl_seam = landscape.height_of(num_resolved, start=search_from)
        bin_heights, bin_counts = landscape.levels_above(weyl_seam, temperature, num_resolved)

        # In the true spectrum that seam lies midway between the last resolved level and the next.
        # Lifting the bins to it restores the energy of the frozen modes.
        true_seam = levels[num_resolved - 1 : num_resolved + 1].mean()
        bin_heights = bin_heights + max(true_seam - weyl_seam, 0)
        if num_resolved < len(levels):
            # No bin may lie below the next level less its error, or below the minimum of V.
            next_level = levels[num_resolved]
            lowest_possible = next_level - min(errors[num_resolved], next_level)
            bin_heights = np.maximum(bin_heights, lowest_possible)

        heights = np.append(levels[count:num_resolved], bin_heights)
        counts = np.append(np.ones(num_resolved - count), bin_counts)
        return heights, counts
