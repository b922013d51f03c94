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
        levels, vectors = matrix.diagonal()[order], np.eye(len(matrix))[:, order]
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

    return minimize_energy(space, loss, max_steps=max_steps, tolerance=1e-15)


def checked(
    layout: Layout,
    space: FlowedBasis,
    levels: np.ndarray,
    vectors: np.ndarray,
    converged: KeptStates | None,
) -> KeptStates:
    """Return some states with their errors, against a converged fit or against another basis."""
    count = len(levels)
    if converged and all(layout.grows):
        errors = abs(levels - converged.levels[:count]) + converged.errors[:count]
        rest = converged.levels[count:]
        omitted_levels = np.append(rest, converged.omitted_levels)
        omitted_counts = np.append(np.ones(len(rest)), converged.omitted_counts)
        return KeptStates(space, levels, errors, vectors, omitted_levels, omitted_counts)

    particle = layout.request.particle
    if len(space.indices) * 1.6**space.dim < MAX_FUNCTIONS / 2:
        sizes = [int(1.4 * size) + 12 // space.dim for size in space.sizes]
    else:  # A larger basis would be too big, so a smaller one must do.
        sizes = [int(0.9 * size) for size in space.sizes]
    other = replace(space, indices=layout.indices(sizes))
    spectra = [np.linalg.eigvalsh(hamiltonian(particle, each)) for each in (space, other)]
    fewer, more = sorted(spectra, key=len)
    differences = np.full(len(more), np.inf)
    differences[: len(fewer)] = abs(more[: len(fewer)] - fewer)
    errors = np.full(count, np.inf)
    errors[: len(spectra[1])] = abs(levels[: len(spectra[1])] - spectra[1][:count])
    errors += cutoff_shifts(layout, space, levels, vectors)
    return KeptStates(space, levels, errors, vectors, *layout.omitted(count, more, differences))
