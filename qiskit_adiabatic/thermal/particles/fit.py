"""Variational inference for a particle: the best states in a basis, and how good they are."""

import warnings
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.linalg import eigh

from ..results import with_fixed_signs
from .bases import MAX_FUNCTIONS, FourierBasis
from .energy import energy, hamiltonian, moments
from .family import FlowedBasis
from .growth import converge
from .matrices import gauss_rules, wall_weights
from .optimize import minimize_energy
from .problem import Problem
from .state import ParticleState


def _polish(problem: Problem, space: FlowedBasis, superposition: bool) -> FlowedBasis:
    """Fit the flow to the kept states, whose best coefficients are always eigenvectors.

    The loss is the free energy. If the number of states is fixed and they may mix, it is the
    sum of their levels, which has the same ideal minimum but feels every level alike.
    """
    if FourierBasis in space.kinds:  # a periodic box could lower a level by shrinking
        return space
    rules = gauss_rules(space, *((2, 32) if space.dim == 1 else (1.4, 12)))

    def loss(trial: FlowedBasis) -> tuple[float, np.ndarray]:
        levels, vectors = _states(
            problem, hamiltonian(problem.particle, trial, rules), superposition
        )
        even = problem.num_states and superposition
        log_p = np.full(len(levels), -np.log(len(levels))) if even else problem.log_weights(levels)
        p = np.exp(log_p)
        mean, gradient = energy(
            problem.particle, trial, rules, moments(trial, rules, vectors * p**0.5)
        )
        # F with the entropy measured from its largest value, which keeps the loss positive.
        entropy = -p @ np.maximum(log_p, -1e3) - np.log(len(space.indices))
        return mean - (0 if even else problem.temperature * entropy), gradient

    steps = int(min(1000, 1e10 / len(space.indices) ** 3))
    return minimize_energy(space, loss, steps, 1e-15) if steps > 2 else space


def _states(
    problem: Problem, matrix: np.ndarray, superposition: bool, rank: int | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Return the levels and coefficients of the best states in a basis."""
    if superposition:
        top = rank or problem.num_states or len(matrix)
        subset = (0, top - 1) if 8 * top < len(matrix) else None
        levels, vectors = eigh(matrix, subset_by_index=subset, driver="evr" if subset else "evd")
    else:
        order = np.argsort(matrix.diagonal(), kind="stable")
        levels, vectors = matrix.diagonal()[order], np.eye(len(matrix))[:, order]
    count = rank or problem.rank(levels)
    return levels[:count], vectors[:, :count]


def _other_levels(problem: Problem, space: FlowedBasis, count: int) -> np.ndarray:
    """Return the levels of a larger basis with the same flow; a smaller, if that is too big."""
    larger = len(space.indices) * 1.6**space.dim < MAX_FUNCTIONS / 2
    sizes = [int(1.4 * n) + 12 // space.dim if larger else int(0.9 * n) for n in space.sizes]
    other = replace(space, indices=problem.indices(sizes))
    levels = np.linalg.eigvalsh(hamiltonian(problem.particle, other))
    return np.pad(levels, (0, max(count - len(levels), 0)), constant_values=np.inf)


def _missing_weight(problem: Problem, count: int, levels: np.ndarray, other: np.ndarray) -> float:
    """Return the weight above ``count``: from levels that two bases agree on, then Weyl's."""
    landscape, temperature = problem.particle.landscape, problem.temperature
    shared = min(len(levels), len(other))
    apart = abs(levels[:shared] - other[:shared]) > 0.02 * max(temperature, landscape.zero_point)
    trusted = max(count, int(np.argmax(np.append(apart, True))))
    best = min(levels, other, key=lambda each: -len(each))
    weights = np.exp((log_p := problem.log_weights(best[:trusted])) - log_p[0])
    edge, rest = best[trusted - 1 : trusted + 1].mean(), 0.0
    if edge - best[0] < 40 * temperature:
        edge = max(landscape.height_of(trusted), best[0]) if trusted > 1 else edge
        region = landscape.region(min(edge + 12 * temperature, 0.98 * landscape.rim))
        rest = region.weight_above(edge, temperature) * np.exp((best[0] - edge) / temperature)
    return float((weights[count:].sum() + rest) / (weights.sum() + rest))


def fit_particle(
    problem: Problem, always_flow: bool, superposition: bool, descend: Callable | None, show: bool
) -> ParticleState:
    """Fit the state, by diagonalising or by ``descend``, and estimate its errors."""
    particle, rank = problem.particle, None
    restricted = not all(problem.grows) or not superposition or descend is not None
    if any(problem.grows):
        space, spectrum, changes, vectors = converge(problem, always_flow or restricted, show)
        rank, other = vectors.shape[1], spectrum + changes
        levels = spectrum[:rank]
    else:
        space = problem.flowed(problem.space())
    if restricted:
        space = space if descend else _polish(problem, space, superposition)
        matrix = hamiltonian(particle, space)
        levels, vectors = _states(problem, matrix, superposition, rank)
    log_p = problem.log_weights(levels)
    if descend:
        space, levels, vectors, log_p = descend(particle, space, matrix, log_p)
        matrix = hamiltonian(particle, space)
    count = len(levels)
    if not all(problem.grows):
        spectrum, other = np.linalg.eigvalsh(matrix), _other_levels(problem, space, count)
    errors = abs(levels - other[:count])
    walls = wall_weights(space, vectors)
    if walls.max() > 1e-5:
        warnings.warn(
            f"The Fourier box is too small: a state has a weight of {walls.max():.1g} at its "
            "walls. Raise the basis's width, or leave its width and center to the fit.",
            stacklevel=3,
        )
    elif restricted and (errors > 1e-3 * levels).any():
        remedy = "Raise num_steps or the temperature" if descend else "Use a larger basis"
        warnings.warn(
            f"The levels are off by up to {errors.max():.1g}; see level_errors. "
            f"{remedy if superposition else 'Allow superposition'}.",
            stacklevel=3,
        )
    return ParticleState(
        temperature=problem.temperature,
        levels=levels + particle.landscape.floor,
        log_probabilities=log_p,
        vectors=with_fixed_signs(vectors),
        method="adam" if descend else "variational",
        missing_weight=_missing_weight(problem, count, spectrum, other),
        level_errors=errors + (walls + 1e-13) * levels + problem.rounding,
        basis=space,
        hbar=particle.hbar,
    )
