"""Fits in a basis of fixed size, or without superposition, whose flow suits the kept states."""

from dataclasses import replace

import numpy as np
from scipy.linalg import eigh

from ...weights import entropy_of
from ..bases import MAX_FUNCTIONS, FourierBasis
from ..family import FlowedBasis
from ..matrices import gauss_rules
from ..optimize import minimize_energy
from ..request import KeptStates, Request
from .energy import energy, hamiltonian, moments
from .layout import Layout
from .trial import cutoff_shifts

_MAX_STEPS = 1000
_OPERATIONS = 1e10  # in all the diagonalisations of one fit: a few seconds
_LOSS_TOLERANCE = 1e-15  # a few roundings of a double, so the flow is fitted as far as it can be
# The size on each axis of the basis that checks a fit, over the fit's own.
_LARGER = 1.4
_SMALLER = 0.9
_EXTRA_FUNCTIONS = 12  # shared between the axes of the larger basis, so that a tiny one grows too
_LARGER_WITH_EXTRA = 1.6  # roughly what the two come to together


def best_states(
    request: Request, matrix: np.ndarray, superposition: bool, rank: int | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Return the levels and coefficients of the best states in a basis."""
    if superposition:
        top = rank or request.num_states or len(matrix)
        if 8 * top < len(matrix):
            levels, vectors = eigh(matrix, subset_by_index=(0, top - 1), driver="evr")
        else:
            levels, vectors = np.linalg.eigh(matrix)
    else:
        order = np.argsort(matrix.diagonal(), kind="stable")
        levels = matrix.diagonal()[order]
        vectors = np.eye(len(matrix))[:, order]
    count = rank or request.rank(levels)
    return levels[:count], vectors[:, :count]


def polished(request: Request, space: FlowedBasis, superposition: bool) -> FlowedBasis:
    """Fit the flow to the kept states, whose best coefficients are always eigenvectors.

    The loss is the free energy. If the number of states is fixed and they may mix, it is the
    sum of their levels, which has the same ideal minimum but feels every level alike.

    Returns:
        The basis with the best flow.
    """
    max_steps = int(min(_MAX_STEPS, _OPERATIONS / len(space.indices) ** 3))
    if FourierBasis in space.kinds or max_steps <= 2:  # A box could lower a level by shrinking.
        return space
    particle = request.particle
    rules = gauss_rules(space, 2, 32) if space.dim == 1 else gauss_rules(space)
    weighs_evenly = bool(request.num_states) and superposition

    def loss(trial: FlowedBasis) -> tuple[float, np.ndarray]:
        levels, vectors = best_states(request, hamiltonian(particle, trial, rules), superposition)
        if weighs_evenly:
            return energy(
                particle, trial, rules, moments(trial, rules, vectors / len(levels) ** 0.5)
            )
        log_p = request.log_weights(levels)
        root = vectors * np.exp(log_p / 2)
        mean, gradient = energy(particle, trial, rules, moments(trial, rules, root))
        # The entropy is measured from its largest value, which keeps the loss positive.
        entropy = entropy_of(log_p) - np.log(len(space.indices))
        return mean - request.temperature * entropy, gradient

    return minimize_energy(space, loss, max_steps=max_steps, tolerance=_LOSS_TOLERANCE)


def checked(
    layout: Layout,
    space: FlowedBasis,
    levels: np.ndarray,
    vectors: np.ndarray,
    converged: KeptStates | None,
) -> KeptStates:
    """Return some states with their errors, against a converged fit or against another basis.

    Args:
        layout: Makes the other basis.
        space: The basis of the states.
        levels: Their energies, ascending.
        vectors: Their coefficients, as columns.
        converged: A fit whose basis was grown to convergence, if there is one.

    Returns:
        The states with their errors, and an estimate of the levels that are left out.
    """
    count = len(levels)
    if converged and all(layout.grows):
        errors = abs(levels - converged.levels[:count]) + converged.errors[:count]
        rest = converged.levels[count:]
        omitted_levels = np.append(rest, converged.omitted_levels)
        omitted_counts = np.append(np.ones(len(rest)), converged.omitted_counts)
        return KeptStates(space, levels, errors, vectors, omitted_levels, omitted_counts)

    particle = layout.request.particle
    larger_count = len(space.indices) * _LARGER_WITH_EXTRA**space.dim
    if larger_count < MAX_FUNCTIONS / 2:
        sizes = [int(_LARGER * size) + _EXTRA_FUNCTIONS // space.dim for size in space.sizes]
    else:  # A larger basis would be too big, so a smaller one must do.
        sizes = [int(_SMALLER * size) for size in space.sizes]
    other = replace(space, indices=layout.indices(sizes))
    spectra = [np.linalg.eigvalsh(hamiltonian(particle, each)) for each in (space, other)]
    fewer, more = sorted(spectra, key=len)
    differences = np.full(len(more), np.inf)
    differences[: len(fewer)] = abs(more[: len(fewer)] - fewer)
    errors = np.full(count, np.inf)
    errors[: len(spectra[1])] = abs(levels[: len(spectra[1])] - spectra[1][:count])
    errors += cutoff_shifts(layout, space, levels, vectors)
    return KeptStates(space, levels, errors, vectors, *layout.omitted(count, more, differences))
