"""Raise the ceiling until it is above all wanted levels, and refine the mesh until they settle."""

import math

import numpy as np

from .... import _checks
from ...._progress import progress_bar
from ..landscape import LineLandscape
from ..request import MAX_LEVELS, TOO_HOT_REMEDY, KeptStates, Request
from . import reference
from .basis import ElementBasis
from .chain import Chain, States
from .mesh import MAX_ELEMENTS, Mesh, Mesher
from .waves import Waves

_MAX_REFINEMENTS = 30
_ROUNDING = 1e-13  # of a level's height
_SPARE_TEMPERATURES = 2  # between the last level that is needed and the ceiling
# Levels crowd without end towards the rim of a Coulomb well. Of those within a tenth of the
# temperature of a rim, this many are sought.
_LEVELS_AT_RIM = 10
# Weyl's law can miscount by a fraction of a level in each well, so the first ceiling allows more.
_SPARE_LEVELS = 0.5
_SPARE_LEVELS_PER_WELL = 0.75
# A ceiling that proves too low is raised to hold more levels, and in any case by a little.
_COUNT_GROWTH = 1.5
_LEAST_RAISE = 1.01


def solve_line(request: Request, progress: bool) -> KeptStates:
    """Return the levels and states of a particle in one dimension."""
    landscape = request.landscape
    assert isinstance(landscape, LineLandscape)
    ceiling, highest = _first_ceiling(request)
    while True:
        _refuse_too_many(request, ceiling)
        mesher = Mesher(Waves(landscape, ceiling), request.tolerance)
        chain = Chain(mesher, mesher.first_mesh())
        needed = min(_needed_ceiling(request, chain.rough_levels, ceiling), highest)
        if needed <= ceiling:
            break
        ceiling = needed
    states = _states(request, chain, progress)
    for _ in range(_MAX_REFINEMENTS):
        finer = _refined(request, mesher, chain.mesh, states)
        if finer is None:
            break
        chain = Chain(mesher, finer)
        states = _states(request, chain, progress)
    return _solution(request, mesher, chain, states)


def _states(request: Request, chain: Chain, progress: bool) -> States:
    """Return the wanted states of a chain, and any others in the same clusters."""
    if not len(chain.rough_levels):
        request.refuse_unbound(0)
    count = chain.whole_clusters(min(request.rank(chain.rough_levels), len(chain.rough_levels)))
    if count <= chain.group_size:
        return next(chain.states(count))
    groups = []
    with progress_bar(count, "Finding states", progress) as bar:
        for group in chain.states(count):
            groups.append(group)
            bar.update(len(group.levels))
    return States(*(np.concatenate(part, axis=-1) for part in zip(*groups, strict=True)))


def _first_ceiling(request: Request) -> tuple[float, float]:
    """Return a height that is likely to lie above the wanted levels, and the most it may be."""
    landscape, temperature = request.landscape, request.temperature
    count = (
        (request.num_states or 1) + _SPARE_LEVELS + _SPARE_LEVELS_PER_WELL * len(landscape.wells)
    )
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
        _checks.within_limit(count, MAX_LEVELS, "The number of levels", TOO_HOT_REMEDY)


def _needed_ceiling(request: Request, levels: np.ndarray, ceiling: float) -> float:
    """Return a higher ceiling if these levels do not hold the whole state, and else this one."""
    landscape = request.landscape
    if len(levels) < (request.num_states or 1):
        more_levels = _COUNT_GROWTH * _weyl_count(request, ceiling) + 2
        return max(landscape.height_of(more_levels), _LEAST_RAISE * ceiling)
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


def _solution(request: Request, mesher: Mesher, chain: Chain, states: States) -> KeptStates:
    """Keep the wanted states, and list what lies above them."""
    landscape = request.landscape
    order = np.argsort(states.levels, kind="stable")
    levels = np.append(states.levels[order], chain.rough_levels[len(order) :])
    scales = request.scales(states.levels)
    errors = states.surpluses.sum(axis=0) + states.misfits + _ROUNDING * scales
    count = min(request.rank(levels, errors.min()), len(order))
    count = request.trusted_rank(levels, count, errors[order], states.shifts[order])
    kept = order[:count]
    higher, counts = landscape.levels_above(mesher.waves.ceiling, request.temperature, len(levels))
    return KeptStates(
        space=ElementBasis(chain.mesh.edges, reference.DEGREE, mesher.waves.is_ring),
        levels=levels[:count],
        errors=(errors + states.shifts)[kept],
        vectors=states.coefficients.reshape(-1, len(order))[:, kept],
        omitted_levels=np.append(levels[count:], higher),
        omitted_counts=np.append(np.ones(len(levels) - count), counts),
    )
