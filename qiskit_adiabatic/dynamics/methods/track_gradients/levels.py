"""A closed system of any size, with each rotation taken in the eigenbasis of its axis."""

from typing import NamedTuple

import numpy as np

from ...._kernels.level_tracks import LevelTracks, lanes_seconds
from ...systems.states import check_stored, dagger
from .base import Outcome, Report, Seeds, Setup, add_phase_slopes, global_phase
from .matrix_tracks import MatrixTracks, matrix_seconds

_MATRICES_PER_SAMPLE = 8  # held at once on the way back


class _Eigenbases(NamedTuple):
    """The axes, their centred eigenvalues and mid-points, and the ways between their bases."""

    axes: np.ndarray
    levels: np.ndarray
    centres: np.ndarray
    bases: np.ndarray
    changes: np.ndarray
    last: np.ndarray


def _diagonalise(axes: np.ndarray) -> _Eigenbases:
    values, bases = np.linalg.eigh(axes)
    centres = (values[..., 0] + values[..., -1]) / 2
    laboratory = np.broadcast_to(np.eye(axes.shape[-1]), (len(axes), 1, *axes.shape[2:]))
    sequence = np.concatenate([laboratory, bases], axis=1)
    changes = np.ascontiguousarray(dagger(bases) @ sequence[:, :-1])
    levels = values - centres[..., None]
    return _Eigenbases(axes.copy(), levels, centres, bases, changes, sequence[:, -1])


class LevelEngine:
    """Runs the samples side by side in vector lanes, or as whole matrices if that costs less."""

    def __init__(self, setup: Setup) -> None:
        self._setup = setup
        self._centre = (setup.energies[0] + setup.energies[-1]) / 2
        self._half_width = float(np.ptp(setup.energies)) / 2
        self._centred = setup.hamiltonian - self._centre * np.eye(len(setup.energies)) + 0j
        self._known: _Eigenbases | None = None

    def run(
        self,
        axes: np.ndarray,
        angles: np.ndarray,
        durations: np.ndarray,
        shares: np.ndarray,
        report: Report,
    ) -> Outcome:
        """Follow the tracks in steps that cover these shares of each angle."""
        setup, known = self._setup, self._known
        dim, num_columns = setup.initial.shape
        count = len(angles) * angles.shape[2] * dim**2 * _MATRICES_PER_SAMPLE
        check_stored(count, "Split the batch.")
        if known is None or not np.array_equal(known.axes, axes):
            known = self._known = _diagonalise(axes)
        turning = abs(angles).max(initial=0) * known.levels.max(initial=0) / 2
        radius = self._half_width * durations.max(initial=0) + turning
        job = len(angles), angles.shape[2], dim, num_columns, radius, len(shares)
        kind = LevelTracks if lanes_seconds(*job) < matrix_seconds(*job) else MatrixTracks
        start = self._centred, self._half_width, setup.initial.T + 0j, setup.ground.T + 0j
        path = known.changes, known.levels, angles, durations, shares
        tracks = kind(*start, *path, setup.tolerance, report)

        # Everything is (S, columns, D, N) here, in the last axis's eigenbasis.
        states, last = tracks.states, known.last[:, None]
        observables = dagger(last) @ setup.observables @ last
        images = observables[:, :, None] @ states[:, None]
        expectations = np.einsum("scin,skcin->skn", states.conj(), images).real
        amplitudes = np.einsum("sgin,scin->scgn", tracks.grounds.conj(), states)
        fidelity = (amplitudes.real**2 + amplitudes.imag**2).sum(axis=(1, 2))
        phases = np.ones(1)
        columns = None
        if setup.keeps_states:
            phase = global_phase(self._centre, known.centres, angles, durations, shares)
            phases = np.exp(-1j * phase)[:, None, None]
            columns = (last @ states * phases).transpose(0, 3, 2, 1)

        def retrace(seeds: Seeds) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            costates = np.einsum("skn,skcin->scin", seeds.expectations, images)
            if seeds.states is not None:
                costates += dagger(last) @ seeds.states.transpose(0, 3, 2, 1) / (2 * phases)
            outer = -1j * np.einsum("scin,scjn->sijn", states, costates.conj())
            torques = outer + outer.conj().swapaxes(1, 2)
            # The fidelity adds no torque, since state and ground space turn together.
            weighted = amplitudes * np.broadcast_to(seeds.fidelity, fidelity.shape)[:, None, None]
            costates += np.einsum("sgin,scgn->scin", tracks.grounds, weighted)
            by_angles, by_durations, by_axes = tracks.retrace(costates, torques, seeds.wants_axes)
            if seeds.states is not None:
                by_phase = torques.trace(axis1=1, axis2=2).real
                slopes = by_angles, by_durations
                add_phase_slopes(slopes, by_phase, self._centre, known.centres, shares)
            if seeds.wants_axes:
                by_axes = known.bases @ by_axes @ dagger(known.bases)
            return by_angles, by_durations, by_axes

        return Outcome(expectations, fidelity, columns, states.transpose(0, 3, 2, 1), retrace)
