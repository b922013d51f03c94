"""The ground state that a run starts from, and how much of a run stays in the ground space."""

import numpy as np

from ..._kernels.threads import one_blas_thread
from ..._progress import progress_bar
from ...algebra.diagonalization import diagonalize
from ...linalg import tie
from ...linalg.lanczos import ground_weight
from ...linalg.matrix_free import Combination
from ..systems.hamiltonian import TimeDependentHamiltonian
from ..systems.states import probabilities
from .continuity import with_fixed_phases
from .sweeps import GROUND_STATE_TOLERANCE, SweepLevels

_MAX_BATCHED_DIM = 32  # up to here, all levels at all times cost less than a loop over the times
_ENTRIES_PER_BATCH = 2**20
# Above this size a basis of the ground space may be too large to find, so none is used.
_MAX_BASIS_DIM = 256


def ground_state(hamiltonian: TimeDependentHamiltonian) -> np.ndarray:
    """Return the ground state at the start, with its largest entry positive.

    Raises:
        ValueError: If it is degenerate.
    """
    levels = SweepLevels(hamiltonian)
    found = levels.at(hamiltonian.start, 1, whole=False)
    if not found.is_whole:
        raise ValueError(
            f"H({hamiltonian.start:g}) has a degenerate ground state; pass initial_state."
        )
    vectors = found.vectors
    if found.residual:  # An iteration may leave a trace of other sectors, which hides symmetry.
        sector = levels.solver.symmetries.sector_of(vectors, GROUND_STATE_TOLERANCE)
        vectors = sector.embed(sector.project(vectors))
    return with_fixed_phases(vectors)[:, 0].astype(complex)


def ground_fidelities(
    hamiltonian: TimeDependentHamiltonian, times: np.ndarray, states: np.ndarray
) -> np.ndarray:
    """Return each state's probability of being in the whole ground space of H at its time."""
    levels = SweepLevels(hamiltonian)
    weights = levels.weights(times)
    terms = Combination(levels.solver.operators)
    fidelities = np.empty(len(times))
    with progress_bar(len(times), "Fidelities") as bar, one_blas_thread():
        if hamiltonian.dim <= _MAX_BATCHED_DIM:
            matrices = np.array([term.matrix for term in terms.terms])
            batch = _ENTRIES_PER_BATCH // hamiltonian.dim**2
            for first in range(0, len(times), batch):
                part = slice(first, first + batch)
                energies, vectors = diagonalize(np.tensordot(weights[part], matrices, 1))
                is_ground = energies <= energies[:, :1] + tie(energies[:, :1], energies[:, -1:])
                fidelities[part] = (probabilities(vectors, states[part]) * is_ground).sum(axis=1)
                bar.update(len(energies))
        else:
            for i, state in enumerate(states):
                if state.ndim == 1 and hamiltonian.dim > _MAX_BASIS_DIM:
                    fidelities[i] = ground_weight(terms.at(weights[i]), state)
                else:
                    ground = levels.solver.solve(weights[i], 1).vectors
                    fidelities[i] = probabilities(ground, state).sum()
                bar.update()
    return fidelities.clip(0, 1)
