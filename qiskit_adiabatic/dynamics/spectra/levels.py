"""The instantaneous levels of H(t) and their populations."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ... import _checks
from ..._progress import progress_bar
from ...algebra import Hermitian, OperatorLike, as_hermitian
from ...algebra.operators import real_if_exact
from ...linalg.eigensolver import (
    SMALL_DIM,
    DegeneracyError,
    Levels,
    ground_weight,
    lowest_levels,
    tie,
)
from ...linalg.matrix_free import MatrixFree, check_qubits
from ..systems.hamiltonian import TimeDependentHamiltonian
from ..systems.states import check_stored, probabilities

_BATCHED_DIM = 32  # up to here, all levels at all times cost less than a loop over the times


@dataclass(frozen=True, eq=False, repr=False)
class Spectrum:
    """The lowest instantaneous levels of a Hamiltonian. Made by :func:`spectrum`.

    Attributes:
        times: The times, with shape ``(T,)``.
        energies: The levels in ascending order, with shape ``(T, num_levels)``.
        degeneracies: The dimension of the ground space, with shape ``(T,)``.
        gaps: The distance from the ground level to the next distinct one, with shape ``(T,)``.
            It is zero where all levels are equal.
    """

    times: np.ndarray
    energies: np.ndarray
    degeneracies: np.ndarray
    gaps: np.ndarray
    _levels: tuple[Levels, ...]

    @property
    def states(self) -> np.ndarray:
        """The eigenvectors, with shape ``(T, num_levels, dim)``.

        Each is as close as it can be to the one before it: neighbours overlap positively, and a
        loop in H returns a vector with its Berry phase.
        """
        return np.array([at.vectors[:, : self.energies.shape[1]].T for at in self._levels])

    def populations(self, result: Any) -> np.ndarray:
        """Return the probability of each level, with shape ``(T, num_levels)``.

        A degenerate level's whole probability is listed under its first index, and the others
        are zero. The first column is therefore the fidelity.

        Args:
            result: What ``evolve`` returned for the same times, or one state for each time.
        """
        states = np.asarray(getattr(result, "states", result))
        times, dim = np.asarray(getattr(result, "times", self.times)), len(self._levels[0].vectors)
        shapes = (len(self.times), dim), (len(self.times), dim, dim)
        if states.shape not in shapes or not np.allclose(times, self.times, atol=0):
            raise ValueError(
                f"result must hold a state of {dim} levels at each of the spectrum's "
                f"{len(self.times)} times; call spectrum with times=result.times."
            )
        populations = np.zeros_like(self.energies)
        for row, levels, state in zip(populations, self._levels, states, strict=True):
            weights = probabilities(levels.vectors, state)
            for members in levels.multiplets:
                if members[0] < len(row):
                    row[members[0]] = weights[members].sum()
        return populations

    def __repr__(self) -> str:
        return "Spectrum(times={}, levels={})".format(*self.energies.shape)


def level_solver(hamiltonian: TimeDependentHamiltonian) -> Callable[..., Levels]:
    """Return ``levels(time, count)``, which starts each large problem from the last one."""
    check_qubits(hamiltonian.dim)
    dim, last = hamiltonian.dim, None
    stack = np.array([op.matrix for op in hamiltonian.operators if dim <= SMALL_DIM])
    stack = np.ascontiguousarray(real_if_exact(stack))

    def levels(time: float, count: int, **options: Any) -> Levels:
        nonlocal last
        if dim <= SMALL_DIM:
            operator = Hermitian(np.einsum("k,kij->ij", hamiltonian.coefficients(time), stack), dim)
        else:
            operator = hamiltonian.at(time)
        found = lowest_levels(operator, min(count, dim), start=last, **options)
        last = found.vectors
        return found

    return levels


def ground_state(hamiltonian: TimeDependentHamiltonian) -> np.ndarray:
    """Return the ground state of H(0), which must be unique, with its largest entry positive."""
    try:
        return _fix_phases(level_solver(hamiltonian)(0.0, 1, max_count=1).vectors)[:, 0] + 0j
    except DegeneracyError:
        raise ValueError("H(0) has a degenerate ground state; pass initial_state.") from None


def _fix_phases(vectors: np.ndarray) -> np.ndarray:
    """Make positive the first entry of each column that is among its largest."""
    sizes = abs(vectors)
    pivots = vectors[np.argmax(sizes > 0.99 * sizes.max(axis=0), axis=0), range(sizes.shape[1])]
    return vectors * (abs(pivots) / pivots)


def ground_fidelities(
    hamiltonian: TimeDependentHamiltonian, times: np.ndarray, states: np.ndarray
) -> np.ndarray:
    """Return each state's probability of being in the whole ground space of H at its time."""
    fidelities = np.empty(len(times))
    if hamiltonian.dim <= _BATCHED_DIM:
        for part in np.array_split(range(len(times)), 1 + len(times) * hamiltonian.dim**2 // 2**20):
            matrices = hamiltonian.matrices(times[part])
            energies, vectors = np.linalg.eigh(real_if_exact(matrices))
            ground = energies <= energies[:, :1] + tie(energies[:, :1], energies[:, -1:])
            fidelities[part] = (probabilities(vectors, states[part]) * ground).sum(axis=1)
    else:
        solve = level_solver(hamiltonian)
        with progress_bar(len(times), "Fidelities") as bar:
            for i, (time, state) in enumerate(zip(times, states, strict=True)):
                if state.ndim == 1 and hamiltonian.dim > SMALL_DIM:
                    fidelities[i] = ground_weight(MatrixFree(hamiltonian.at(time)), state)
                else:
                    fidelities[i] = probabilities(solve(time, 1).vectors, state).sum()
                bar.update()
    return fidelities.clip(0, 1)


def spectrum(
    hamiltonian: TimeDependentHamiltonian | OperatorLike,
    num_levels: int | None = None,
    *,
    times: ArrayLike | None = None,
    progress: bool = True,
) -> Spectrum:
    """Return the lowest levels of H(t) along a sweep, or those of one operator.

    Args:
        hamiltonian: H(t), or a static operator, which has the one time 0.
        num_levels: How many levels, counted with multiplicity. By default 4, or all if fewer.
        times: When to diagonalise. By default 101 even times from 0 to the duration.
        progress: Whether a long run shows a bar.

    >>> from qiskit.quantum_info import SparsePauliOp
    >>> levels = spectrum(-SparsePauliOp(["IZZ", "ZZI"]))
    >>> levels.energies, levels.degeneracies, levels.gaps
    (array([[-2., -2.,  0.,  0.]]), array([2]), array([2.]))
    """
    if not isinstance(hamiltonian, TimeDependentHamiltonian):
        hamiltonian = TimeDependentHamiltonian([as_hermitian(hamiltonian, "hamiltonian")], 0)
    dim, duration = hamiltonian.dim, hamiltonian.duration
    count = _checks.integer(min(4, dim) if num_levels is None else num_levels, "num_levels", 1, dim)
    times = np.linspace(0, duration, 101 if duration else 1) if times is None else times
    times = _checks.real_array(times, "times").flatten()
    if not len(times) or times.min() < 0 or times.max() > duration * (1 + 1e-6):
        raise ValueError(f"times must be one or more times from 0 to {duration:g}.")
    solve, found, gaps = level_solver(hamiltonian), list[Levels](), []
    check_stored(len(times) * count * dim, "Use fewer times or levels.")
    with progress_bar(len(times), "Spectrum", progress) as bar:
        for time in times:
            levels = solve(time, max(count, 2))
            if len(levels.multiplets) == 1:
                levels = solve(time, len(levels.energies) + 1)
            gaps.append(levels.energies[len(levels.multiplets[0]) % dim] - levels.energies[0])
            found.append(replace(levels, vectors=levels.vectors.copy()))  # frees the block
            bar.update()
    # Where levels are degenerate, the neighbour that tells them apart chooses their basis.
    anchor = int(np.argmax([sum(m[0] < count for m in at.multiplets) for at in found]))
    found[anchor] = replace(found[anchor], vectors=_fix_phases(found[anchor].vectors))
    for i in [*range(anchor + 1, len(found)), *range(anchor - 1, -1, -1)]:
        found[i] = _align(found[i], found[i - 1 if i > anchor else i + 1].vectors)
    energies = np.array([at.energies[:count] for at in found])
    degeneracies = np.array([len(at.multiplets[0]) for at in found])
    return Spectrum(times, energies, degeneracies, np.array(gaps), tuple(found))


def _align(levels: Levels, neighbour: np.ndarray) -> Levels:
    """Turn each multiplet's basis as close as possible to the neighbouring time's vectors."""
    vectors = levels.vectors.astype(np.result_type(levels.vectors, neighbour))
    shared = min(vectors.shape[1], neighbour.shape[1])
    signs = np.sign(np.vecdot(vectors.T[:shared], neighbour.T[:shared]))
    vectors[:, :shared] *= signs + (signs == 0)
    for members in levels.multiplets:
        if len(members) > 1 and members.start < shared:
            block = slice(members.start, members.stop)
            left, _, right = np.linalg.svd(vectors[:, block].conj().T @ neighbour[:, block])
            left[:, : len(right)] = left[:, : len(right)] @ right
            vectors[:, block] = vectors[:, block] @ left
    return replace(levels, vectors=vectors)
