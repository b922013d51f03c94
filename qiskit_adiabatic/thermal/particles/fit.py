"""Variational inference for a particle: one function for each procedure, and their result."""

from dataclasses import replace
from typing import Any

import numpy as np

from ..._kernels.threads import one_blas_thread
from ...exceptions import AccuracyWarning, TruncationWarning, warn
from ..results import with_fixed_signs
from ..weights import boltzmann_exponents, needed_rank
from .elements.solver import solve_line
from .family import BasisLike, FlowedBasis, FlowLike
from .matrices import wall_weights
from .particle import Particle
from .request import TOLERANCES, KeptStates, Request
from .state import ParticleState
from .tables import SplinePotential
from .variational.descent import LEAST_WEIGHT, descend_in_basis
from .variational.energy import hamiltonian
from .variational.fixed import best_states, checked, polished
from .variational.growth import grow
from .variational.layout import Layout

# A fit warns when a level that the user's family limits is off by more than this share of its
# height, or when more than this weight lies at a rim, at a box's walls or at a table's ends.
_NOTABLE_ERROR = 1e-3
_NOTABLE_WEIGHT = 1e-5
_TABLE_END = 0.02  # the share of a table's range that counts as its end


def fit_particle(
    particle: Particle,
    temperature: float,
    *,
    num_states: int | None = None,
    basis: BasisLike = None,
    flow: FlowLike = "auto",
    superposition: bool = True,
    tolerance: float | None = None,
    adam: dict[str, Any] | None = None,
    progress: bool = True,
) -> ParticleState:
    """Choose the procedure that the settings of :func:`fit_qvi` call for, and run it."""
    with one_blas_thread():
        landscape = particle.landscape
        request = Request(particle, temperature, num_states, tolerance or TOLERANCES[particle.dim])
        if not num_states and temperature and particle.dim > 1:
            landscape.require_bound(landscape.weight_at_rim(temperature), temperature)
        is_automatic = superposition and adam is None
        if is_automatic and particle.dim == 1 and basis is None and flow == "auto":
            state = _as_state(request, solve_line(request, progress))
        else:
            layout = Layout(request, basis, flow)
            if adam is not None:
                state = _fit_by_adam(layout, adam)
            elif is_automatic and all(layout.grows):
                state = _fit_growing(layout, flow != "auto", progress)
            else:
                state = _fit_restricted(layout, superposition, progress)
        _warn_at_table_ends(particle, state, num_states)
    return state


def _fit_growing(layout: Layout, always_flow: bool, progress: bool) -> ParticleState:
    """Enlarge a flowed basis until the levels have converged."""
    solution = grow(layout, always_flow, progress)
    return _as_state(layout.request, _with_box_errors(layout.request, solution))


def _fit_restricted(layout: Layout, superposition: bool, progress: bool) -> ParticleState:
    """Find the best states of a family that is limited, by its size or to a flow alone."""
    request = layout.request
    space, converged = _start(layout, progress)
    space = polished(request, space, superposition)
    rank = len(converged.levels) if converged else None
    levels, vectors = best_states(
        request, hamiltonian(request.particle, space), superposition, rank
    )
    solution = checked(layout, space, levels, vectors, converged)
    remedy = "Use a larger basis" if superposition else "Allow superposition"
    return _as_state(request, _with_box_errors(request, solution, remedy))


def _fit_by_adam(layout: Layout, settings: dict[str, Any]) -> ParticleState:
    """Descend on coefficients, weights and flow together, as the paper does."""
    request, superposition = layout.request, settings["superposition"]
    space, converged = _start(layout, settings["progress"])
    count = request.num_states
    if count is None:
        rank = len(converged.levels) if converged else None
        levels, _ = best_states(request, hamiltonian(request.particle, space), superposition, rank)
        count = needed_rank(request.log_weights(levels), LEAST_WEIGHT)
    found = descend_in_basis(request.particle, space, request.temperature, count, settings)
    solution = checked(layout, found.space, found.levels, found.vectors, converged)
    remedy = "Raise num_steps or the temperature" if superposition else "Allow superposition"
    state = _as_state(request, _with_box_errors(request, solution, remedy))
    return replace(state, log_probabilities=found.log_weights, method="adam")


def _start(layout: Layout, progress: bool) -> tuple[FlowedBasis, KeptStates | None]:
    """Return a basis to start from, and the converged fit in it if any size had to be found."""
    if not any(layout.grows):
        return layout.flowed(layout.space()), None
    converged = grow(layout, always_flow=True, progress=progress)
    return converged.space, converged


def _with_box_errors(
    request: Request, solution: KeptStates, remedy: str | None = None
) -> KeptStates:
    """Add the errors that a Fourier box causes. Warn of them, or of others that have a remedy."""
    scales = request.scales(solution.levels)
    walls = wall_weights(solution.space, solution.vectors)
    if walls.max() > _NOTABLE_WEIGHT:
        warn(
            f"The Fourier box is too small: a state has a weight of {walls.max():.1g} at its "
            "walls. Raise the basis's width, or leave its width and center to the fit.",
            TruncationWarning,
        )
    elif remedy and (solution.errors > _NOTABLE_ERROR * scales).any():
        message = f"The levels are off by up to {solution.errors.max():.1g}; see level_errors."
        warn(f"{message} {remedy}.", AccuracyWarning)
    return solution._replace(errors=solution.errors + (walls + 1e-13) * scales)


def _as_state(request: Request, solution: KeptStates) -> ParticleState:
    """Weigh the states of a solution, and those that it leaves out."""
    landscape, temperature = request.landscape, request.temperature
    levels = solution.levels
    resolution = request.resolution(levels, solution.errors[0])

    def factors(heights: np.ndarray) -> np.ndarray:
        return np.exp(boltzmann_exponents(heights - levels[0], temperature, resolution))

    omitted = solution.omitted_counts * factors(solution.omitted_levels)
    total = factors(levels).sum() + omitted.sum()
    if landscape.rim < np.inf and not request.num_states:
        at_rim = omitted[-1] / total
        landscape.require_bound(at_rim, temperature)
        if at_rim > max(_NOTABLE_WEIGHT, 10 * request.tolerance):
            warn(
                f"About {at_rim:.1g} of the weight is at the rim of the well, and is left out "
                "(missing_weight). Lower the temperature, or give domain= for a box.",
                TruncationWarning,
            )
    return ParticleState(
        temperature=temperature,
        levels=levels + landscape.floor,
        log_probabilities=request.log_weights(levels, solution.errors[0]),
        vectors=with_fixed_signs(solution.vectors),
        method="variational",
        missing_weight=float(omitted.sum() / total),
        level_errors=solution.errors + landscape.rounding,
        resolution=resolution,
        omitted_levels=solution.omitted_levels + landscape.floor,
        omitted_counts=solution.omitted_counts,
        basis=solution.space,
        hbar=request.particle.hbar,
        coordinates=request.particle.coordinates,
    )


def _warn_at_table_ends(particle: Particle, state: ParticleState, num_states: int | None) -> None:
    """Warn if the state, or a level that was asked for, leans on the end of a table."""
    coordinates = particle.coordinates
    if not isinstance(particle.potential, SplinePotential) or not coordinates.has_walls:
        return

    def nearness(*x: np.ndarray) -> np.ndarray:
        points = np.stack(x, axis=-1)
        distances = np.minimum(points - coordinates.lower, coordinates.upper - points)
        in_ends = (distances / (_TABLE_END * coordinates.periods))[..., coordinates.walled]
        return 1 + np.exp(-(in_ends**2)).sum(axis=-1)  # The 1 sets the scale for the quadrature.

    weights = state._diagonal(nearness) - 1
    weight = weights.max() if num_states else state.probabilities @ weights
    if weight > _NOTABLE_WEIGHT / 100:
        warn(
            f"The states reach the end of the table, with a weight of {weight:.1g}, and are held "
            "there by a hard wall. Extend the table, or lower the temperature or num_states.",
            TruncationWarning,
        )
