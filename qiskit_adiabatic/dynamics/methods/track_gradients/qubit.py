"""One closed qubit, in closed form."""

import numpy as np

from .... import _checks
from ...._kernels import bloch_tracks
from ...systems.axes import product
from ...systems.durations import bloch_vectors
from ...systems.states import dagger
from ..propagators import qubit_tracks
from .base import Outcome, Report, Seeds, Setup, add_phase_slopes

MAX_TRACK_STEPS = 2**25  # about a second, in a call that Ctrl-C cannot stop


class QubitEngine:
    """Follows the Bloch vector r and the Hamiltonian's vector e. Every output is linear in them."""

    def __init__(self, setup: Setup) -> None:
        self._setup = setup
        state = setup.initial @ dagger(setup.initial)
        self._start = bloch_vectors(np.array([state, setup.hamiltonian]))
        # The outputs are the expectations and then the fidelity, from the rows r, e and r·e.
        norm = state.trace().real
        count = len(setup.observables)
        self._readout = np.zeros((count + 1, 7))
        self._offsets = np.zeros((count + 1, 1))
        self._readout[:-1, :3] = bloch_vectors(setup.observables) / 2
        self._offsets[:-1, 0] = norm * setup.observables.trace(axis1=1, axis2=2).real / 2
        self._offsets[-1] = norm * setup.ground.shape[1] / 2
        if setup.ground.shape[1] == 1:
            self._readout[-1, 6] = -0.5 / np.ptp(setup.energies)
        self._seeding = self._readout[:-1, [0, 1, 2, 6]].T.copy()

    def run(
        self,
        axes: np.ndarray,
        angles: np.ndarray,
        durations: np.ndarray,
        shares: np.ndarray,
        report: Report,
    ) -> Outcome:
        """Follow the tracks in steps that cover these shares of each angle."""
        what, remedy = "The number of time steps in all the ramps", "Shorten the run."
        _checks.within_limit(angles.shape[1] * len(shares), MAX_TRACK_STEPS, what, remedy)
        ends = bloch_tracks.follow(self._start, axes, angles, durations, shares)
        report(angles.shape[1])
        outputs = self._readout @ ends
        outputs += self._offsets
        states = self._states(axes, angles, durations, shares) if self._setup.keeps_states else None

        def retrace(seeds: Seeds) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            by_ends = self._seeding @ seeds.expectations
            by_ends[:, 3] = self._readout[-1, 6] * seeds.fidelity
            if seeds.states is None or states is None:
                return bloch_tracks.retrace(ends, by_ends, axes, angles, durations, shares)
            # The loss changes by Tr(torque δ) when exp(-i δ) acts on the last state.
            outer = -0.5j * np.einsum("snic,snjc->snij", states, seeds.states.conj())
            torque = outer + dagger(outer)
            torques = np.zeros((len(angles), angles.shape[1] + 1, 3, angles.shape[2]))
            torques[:, -1] = bloch_vectors(torque).swapaxes(1, 2) / 2
            slopes = bloch_tracks.retrace(ends, by_ends, axes, angles, durations, shares, torques)
            by_phase = torque.trace(axis1=2, axis2=3).real
            mean_axes = axes.trace(axis1=2, axis2=3).real / 2
            add_phase_slopes(slopes[:2], by_phase, self._setup.energies.mean(), mean_axes, shares)
            by_means = (1 - shares.sum()) / 2 * (angles * by_phase[:, None]).sum(axis=2)
            return *slopes[:2], slopes[2] + by_means[..., None, None] * np.eye(2) / 2

        witness = ends[:, :3].swapaxes(1, 2)[..., None] if states is None else states
        return Outcome(outputs[:, :-1], outputs[:, -1], states, witness, retrace)

    def _states(
        self, axes: np.ndarray, angles: np.ndarray, durations: np.ndarray, shares: np.ndarray
    ) -> np.ndarray:
        """Return the final columns, whose phase a Bloch vector does not hold."""
        num_models, num_rotations, num_samples = angles.shape
        if num_models > 1:
            axes = axes.repeat(num_samples, axis=0)
        size = num_rotations, num_models * num_samples
        turns, times = (array.swapaxes(0, 1).reshape(size) for array in (angles, durations))
        energies, basis = np.linalg.eigh(self._setup.hamiltonian)
        seen = dagger(basis) @ axes.swapaxes(0, 1) @ basis
        frames, inner = qubit_tracks(energies, seen, turns, times, shares[None])
        amplitudes = product(inner, dagger(basis) @ self._setup.initial)
        columns = product(product(basis, frames), amplitudes)
        return columns.reshape(num_models, num_samples, 2, -1)
