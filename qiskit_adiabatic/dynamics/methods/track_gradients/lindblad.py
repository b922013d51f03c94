"""Tracks with jump operators, or with a term that stands still in the laboratory.

A Hermitian matrix X is held as its Gell-Mann coordinates and then the multiple of the identity
that has the same norm. Two such vectors have the dot product ``Tr(X Y) / 2``.
"""

from collections.abc import Sequence
from functools import cache

import numpy as np
from scipy import sparse

from .... import _checks
from ...._kernels.open_tracks import Generator, OpenTracks
from ....algebra import structure_constants
from ....algebra._coordinates import sparse_basis
from ...equations.lindblad import Lindblad, superoperator
from ...equations.liouvillian import as_matrix
from ...systems.states import check_levels, dagger
from ...systems.timings import Timing
from .base import Outcome, Report, Seeds, Setup

MAX_OPEN_DIM = 32
MAX_RADIANS = 10**7
_NEGLIGIBLE = 1e-15  # of the largest rate: what rounding leaves of an entry that is zero


@cache
def _basis(dim: int) -> sparse.csr_array:
    """Return the basis, with one flattened matrix in each row."""
    identity = np.sqrt(2 / dim) * np.eye(dim).reshape(1, -1)
    return sparse.vstack([sparse_basis(dim), sparse.coo_array(identity)], format="csr")


@cache
def _commutators(dim: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the table of ``-i [x, y] / 2``."""
    constants = structure_constants(dim)
    triples = np.column_stack(constants.coords).astype(np.int32)
    ordered = triples[:, 0] < triples[:, 1]
    return triples[ordered], constants.data[ordered]


def _coordinates(matrices: np.ndarray) -> np.ndarray:
    """Return the vector of each matrix's Hermitian part."""
    dim = matrices.shape[-1]
    columns = _basis(dim) @ matrices.reshape(-1, dim**2).conj().T
    return columns.real.T.reshape(*matrices.shape[:-2], dim**2) / 2


def _matrices(vectors: np.ndarray, dim: int) -> np.ndarray:
    rows = (_basis(dim).T @ vectors.reshape(-1, dim**2).T).T
    return rows.reshape(*vectors.shape[:-1], dim, dim)


def constant_jumps(equation: Lindblad) -> list[np.ndarray] | None:
    """Return the jump operators as matrices with their rates included, or None if a rate varies."""
    matrices = []
    for k, (operator, rate) in enumerate(equation.jumps):
        if callable(rate) or np.ndim(rate):
            return None
        name = f"The rate of jump_operators[{k}]"
        size = 1 if rate is None else _checks.positive(rate, name, or_zero=True) ** 0.5
        matrices.append(size * sparse.csr_array(as_matrix(operator)).toarray())
    return matrices


def _standing_part(jumps: Sequence[np.ndarray], static: np.ndarray) -> np.ndarray:
    """Return the real matrix of ``ρ → -i [static, ρ] + Σ (L ρ L† - {L†L, ρ} / 2)``."""
    basis = _basis(len(static))
    generator = superoperator(static + 0j, [jump + 0j for jump in jumps])
    return (basis.conj() @ generator @ basis.T).real.toarray() / 2


class LindbladEngine:
    """Integrates the state together with the Hamiltonian, in units where the levels span one.

    Args:
        setup: What stays the same from run to run.
        timing: Gives the shape of the ramps, and says whether the driving is counterdiabatic.
        jumps: The jump operators, as matrices.
        static: A Hermitian matrix that is added to the Hamiltonian but does not turn with it.
    """

    def __init__(
        self, setup: Setup, timing: Timing, jumps: Sequence[np.ndarray], static: np.ndarray
    ) -> None:
        self._setup = setup
        self._dim = len(static)
        check_levels(self._dim, MAX_OPEN_DIM)
        standing = _standing_part(jumps, static)
        damping = -np.linalg.eigvalsh(standing + standing.T)[0] / 2
        self._unit = float(np.ptp(setup.energies) + abs(standing).sum(axis=0).max()) or 1.0
        self._decay = max(damping, 0) / self._unit
        pairs = np.argwhere(abs(standing) > _NEGLIGIBLE * abs(standing).max())
        rates = standing[pairs[:, 0], pairs[:, 1]] / self._unit
        speed = timing.profile.speed
        self._generator = Generator(
            *_commutators(self._dim),
            np.array(pairs, np.int32, order="C"),
            rates,
            np.array(speed.x),
            np.array(speed.c, order="C"),
            float(timing.counterdiabatic),
        )
        self._corners = np.array([0.0, 1.0]) if timing.profile.is_smooth else speed.x

        state, projector = (a @ dagger(a) for a in (setup.initial, setup.ground))
        self._start = _coordinates(np.array([2 * state, 2 * setup.hamiltonian, projector]))
        self._start[1, -1] = 0
        self._start[1] /= self._unit
        self._observables = _coordinates(setup.observables)

    def run(
        self,
        axes: np.ndarray,
        angles: np.ndarray,
        durations: np.ndarray,
        keeps_checkpoints: bool,
        report: Report,
    ) -> Outcome:
        """Follow the tracks, with adaptive steps."""
        vectors = _coordinates(axes)
        vectors[..., -1] = 0
        lengths = np.linalg.norm(vectors, axis=-1, keepdims=True)
        lengths[lengths == 0] = 1
        directions = vectors / lengths
        turns = angles * lengths
        times = durations * self._unit
        what = "The largest phase of a run with jump operators, in radians,"
        radians = np.ceil((times + abs(turns)).sum(axis=1).max())
        _checks.within_limit(radians, MAX_RADIANS, what, "Check the units, or shorten the run.")
        constants = self._generator, self._corners, self._decay, self._start[..., None]
        path = directions, turns, times
        tracks = OpenTracks(*constants, *path, self._setup.tolerance, keeps_checkpoints, report)

        state, projector = tracks.ends[:, 0], tracks.ends[:, 2]
        states = None
        if self._setup.keeps_states:
            states = _matrices(state.swapaxes(1, 2) / 2, self._dim)

        def retrace(seeds: Seeds) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            by_fidelity = np.broadcast_to(seeds.fidelity, state[:, 0].shape)[:, None]
            costates = self._observables.T @ seeds.expectations + by_fidelity * projector
            if seeds.states is not None:
                costates += _coordinates(seeds.states).swapaxes(1, 2)
            by_turns, by_times = tracks.retrace(
                costates, by_fidelity * self._cross(projector, state)
            )
            by_angles = np.einsum("sran,sra->srn", by_turns, vectors)
            by_vectors = np.einsum("sran,srn->sra", by_turns, angles)
            return by_angles, by_times * self._unit, _matrices(by_vectors / 2, self._dim)

        fidelity = (projector * state).sum(axis=1)
        return Outcome(self._observables @ state, fidelity, states, state, retrace)

    def _cross(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Return ``-i [x, y] / 2`` for vectors along the middle axis."""
        x, y = (_matrices(vectors.swapaxes(1, 2), self._dim) for vectors in (first, second))
        return _coordinates(-1j * np.einsum("snij,snjk->snik", x, y)).swapaxes(1, 2)
