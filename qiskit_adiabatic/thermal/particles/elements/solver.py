"""Raise the ceiling until it is above all wanted levels, and refine the mesh until they settle."""

import math

import numpy as np

from .... import _checks
from ...._progress import progress_bar
from ..landscape import LineLandscape
from ..request import MAX_LEVELS, REMEDY, Request, Solution
from . import reference
from .basis import ElementBasis
from .chain import Chain, States
from .mesh import MAX_ELEMENTS, Mesh, Mesher

_MAX_REFINEMENTS = 30
_ROUNDING = 2e-14  # of a level's height
_SPARE_TEMPERATURES = 2  # between the last level that is needed and the ceiling
# Levels crowd without end towards the rim of a Coulomb well. Of those within a tenth of the
# temperature of a rim, this many are sought.
_LEVELS_AT_RIM = 10


def solve_line(request: Request, progress: bool) -> Solution:
    """Return the levels and states of a particle in one dimension."""
    landscape = request.landscape
    assert isinstance(landscape, LineLandscape)
    ceiling, highest = _first_ceiling(request)
    with progress_bar(None, "Finding states", progress) as bar:
        while True:
            _refuse_too_many(request, ceiling)
            mesher = Mesher(landscape, ceiling, request.tolerance)
            mesh = mesher.first_mesh()
            for _ in range(_MAX_REFINEMENTS):
                chain = _chain(landscape, mesher, mesh)
                rough_levels = _rough_levels(request, chain, ceiling)
                needed = _needed_ceiling(request, rough_levels, ceiling)
                if min(needed, highest) > ceiling:
                    break
                if not len(rough_levels):
                    request.refuse_unbound(0)
                count = min(request.rank(rough_levels), len(rough_levels))
                groups = []
                for group in chain.states(rough_levels[: chain.whole_clusters(rough_levels, count)]):
                    groups.append(group)
                    bar.update(len(group.levels))
                states = States(*(np.concatenate(part, axis=-1) for part in zip(*groups, strict=True)))
                finer = _refined(request, mesher, mesh, states)
                if finer is None:
                    break
                solved_on, mesh = mesh, finer
            else:
                mesh = solved_on
            if min(needed, highest) <= ceiling:
                return _solution(request, mesher, mesh, states, rough_levels, ceiling)
            ceiling = min(needed, highest)


def _first_ceiling(request: Request) -> tuple[float, float]:
    """Return a height that is likely to lie above the wanted levels, and the most it may be."""
    landscape, temperature = request.landscape, request.temperature
    count = (request.num_states or 1) + 0.5 + 0.75 * len(landscape.wells)
    if request.num_states:
        _checks.within_limit(request.num_states, MAX_LEVELS, "num_states", "Keep fewer states.")
        return landscape.height_of(count), landscape.ceiling
    ceiling = landscape.height_of(count) + _thermal_reach(request)
    near_rim = max(landscape.rim - temperature / 10, landscape.rim / 2)
    highest = landscape.ceiling
    if landscape.rim < np.inf and temperature:
        highest = landscape.height_of(_weyl_count(request, near_rim) + _LEVELS_AT_RIM)
    return min(ceiling, highest), highest


def _thermal_reach(request: Request) -> float:
    return request.temperature * (_SPARE_TEMPERATURES - math.log(request.tolerance))


def _weyl_count(request: Request, height: float) -> float:
    return float(request.landscape.region(height).count(height))


def _refuse_too_many(request: Request, ceiling: float) -> None:
    if not request.num_states:
        count = round(_weyl_count(request, ceiling))
        _checks.within_limit(count, MAX_LEVELS, "The number of levels", REMEDY)


def _chain(landscape: LineLandscape, mesher: Mesher, mesh: Mesh) -> Chain:
    zero = landscape.rim if landscape.has_threshold else -landscape.zero_point
    return Chain(mesher, mesh, float(landscape.surface.kinetic_scales[0]), zero)


def _rough_levels(request: Request, chain: Chain, ceiling: float) -> np.ndarray:
    """Return all levels below the ceiling, to a few digits."""
    lowest = -request.landscape.zero_point / 2
    while chain.count_below(lowest):  # The mesh has found a dip that the landscape's scan missed.
        lowest *= 4
    return chain.brackets(lowest, ceiling, chain.count_below(ceiling))


def _needed_ceiling(request: Request, levels: np.ndarray, ceiling: float) -> float:
    """Return a higher ceiling if these levels do not hold the whole state, and else this one."""
    landscape = request.landscape
    if len(levels) < (request.num_states or 1):
        return max(landscape.height_of(1.5 * _weyl_count(request, ceiling) + 2), 1.01 * ceiling)
    if request.num_states:
        return ceiling
    reach = levels[0] + _thermal_reach(request)
    return reach + request.temperature if reach > ceiling else ceiling


def _refined(request: Request, mesher: Mesher, mesh: Mesh, states: States) -> Mesh | None:
    """Return a finer mesh, or None if the levels have settled or no finer one would help."""
    goals = np.maximum(request.tolerance * request.scales(states.levels), states.misfits)
    shares = states.surpluses / goals
    if shares.sum(axis=0).max() <= 1:
        return None
    excess = shares.max(axis=1) * 2 * len(shares) ** 0.5
    pieces = np.where(excess > min(1, excess.max() / 2), 2, 1)
    pieces[[0, -1]] *= np.where(mesher.is_wall & (pieces[[0, -1]] > 1), 2, 1)
    edges = mesher.split(mesh.edges, pieces)
    if len(edges) == len(mesh.edges) or len(edges) > MAX_ELEMENTS:
        return None
    return mesher.resolved(edges)


def _solution(
    request: Request,
    mesher: Mesher,
    mesh: Mesh,
    states: States,
    rough_levels: np.ndarray,
    ceiling: float,
) -> Solution:
    """Keep the wanted states, and list what lies above them."""
    landscape = request.landscape
    order = np.argsort(states.levels, kind="stable")
    levels = np.append(states.levels[order], rough_levels[len(order) :])
    scales = request.scales(states.levels)
    errors = states.surpluses.sum(axis=0) + states.misfits + _ROUNDING * scales
    count = min(request.rank(levels, errors.min()), len(order))
    count = request.trusted_rank(levels, count, errors[order], states.shifts[order])
    kept = order[:count]
    higher, counts = landscape.levels_above(ceiling, request.temperature, len(levels))
    return Solution(
        space=ElementBasis(mesh.edges, reference.DEGREE, mesher.is_ring),
        levels=levels[:count],
        errors=(errors + states.shifts)[kept],
        vectors=states.coefficients.reshape(-1, len(order))[:, kept],
        omitted_levels=np.append(levels[count:], higher),
        omitted_counts=np.append(np.ones(len(levels) - count), counts),
    )
