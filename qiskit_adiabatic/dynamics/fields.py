"""The laboratory's view of a timed track: the Hamiltonian H(t) that must be applied."""

from functools import partial

import numpy as np
from scipy.integrate import solve_ivp

from ..algebra import as_hermitian, rotation_unitary
from ._states import as_columns, from_columns, ground_size
from .timings import Timing, durations_of
from .track import Track


class Drive:
    """One timed track as plain matrices. It knows nothing of the turning frame's propagators."""

    def __init__(self, track: Track, timing: Timing) -> None:
        self.durations = durations_of(track, timing)[:, 0]
        self.track, self.timing = track, timing
        self.edges = np.concatenate([[0], self.durations.cumsum()])
        self.axes = [as_hermitian(rotation.matrix(track.dim)) for rotation in track.rotations]
        self.corners = [np.eye(track.dim)]
        for axis, angle in zip(self.axes, track.angles, strict=True):
            self.corners.append(rotation_unitary(axis, angle) @ self.corners[-1])

    def _turned(self, k: int, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the product of the rotations so far, and H, at times within rotation k."""
        unitaries, extra = self.corners[k], 0.0
        if k < len(self.axes) and self.durations[k]:
            angle, profile = self.track.angles[k], self.timing._profile
            fractions = (times - self.edges[k]) / self.durations[k]
            unitaries = (
                rotation_unitary(self.axes[k], angle * profile.progress(fractions)) @ unitaries
            )
            if self.timing.counterdiabatic:
                extra = angle / self.durations[k] / 2 * self.axes[k].matrix
        adjoints = unitaries.conj().swapaxes(-1, -2)
        return unitaries, unitaries @ self.track.hamiltonian.matrix @ adjoints + extra

    def at(self, times: np.ndarray) -> np.ndarray:
        """Return the product of the rotations so far, and H, as ``(2, times, D, D)``."""
        out = np.empty((2, len(times), *self.corners[0].shape), complex)
        rotations = (np.searchsorted(self.edges, times, "right") - 1).clip(0)
        for k in np.unique(rotations):
            here = rotations == k
            out[0, here], out[1, here] = self._turned(k, times[here])
        return out

    def fidelities(self, times: np.ndarray, states: np.ndarray) -> np.ndarray:
        """Return the weight of each state in the ground space at its time."""
        energies, basis = self.track.hamiltonian.eigh
        ground = self.at(times)[0] @ basis[:, : ground_size(energies)]
        overlaps = ground.conj().swapaxes(1, 2) @ as_columns(states, states.ndim == 3)
        return (abs(overlaps) ** 2).sum(axis=(1, 2))

    def integrate(self, initial: np.ndarray, times: np.ndarray, tolerance: float) -> np.ndarray:
        """Return the states at these times from SciPy's DOP853, restarted at every corner."""
        start = as_columns(initial, initial.ndim == 2)
        state, states = start.ravel(), np.empty((len(times), start.size), complex)
        phase = self.edges[-1] * abs(self.track.hamiltonian.eigh[0]).max()
        local = max(tolerance / (100 + phase), 3e-14)  # errors add up over the steps

        def slope(k: int, time: float, flat: np.ndarray) -> np.ndarray:
            return -1j * (self._turned(k, np.asarray(time))[1] @ flat.reshape(start.shape)).ravel()

        for k in np.flatnonzero(np.diff(self.edges)):
            span = self.edges[k : k + 2]
            here = (span[0] <= times) & (times < span[1])
            wanted = [*times[here], span[1]]
            run = solve_ivp(
                partial(slope, k), span, state, "DOP853", wanted, rtol=local, atol=local
            )
            if not run.success:
                raise RuntimeError(f"The integration of rotation {k} failed: {run.message}")
            states[here], state = run.y.T[:-1], run.y[:, -1]
        states[times >= self.edges[-1]] = state
        return from_columns(states.reshape(-1, *start.shape), initial.ndim == 2)
