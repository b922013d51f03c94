"""One timed track in the laboratory, as plain matrices. It shares nothing with the propagators."""

from collections.abc import Callable

import numpy as np
from scipy.integrate import solve_ivp

from ... import _checks
from ...algebra import as_hermitian, rotation_unitary
from ...linalg.degeneracy import ground_size
from .states import as_columns, check_stored, dagger, from_columns, probabilities
from .timings import Timing, broadcast, durations_of
from .track import Track

MAX_ODE_PHASE = 10**8
_TIGHTEST = 3e-14  # SciPy's limit on the relative tolerance of one step
_FEWEST_STEPS = 100  # how many steps' errors are taken to add up, beside one for each radian
_MATRICES = 4  # held at once for each rotation or time


class Drive:
    """The Hamiltonian ``H(t) = U(t) H U(t)†`` of a timed track, plus any counterdiabatic field.

    Args:
        track: One track.
        timing: How fast it is followed.

    Attributes:
        durations: The time of each rotation.
        edges: The times of the corners between them, with the start and the end.
    """

    def __init__(self, track: Track, timing: Timing) -> None:
        broadcast(track, timing).require_single("Working out the drive")
        self.track, self.timing = track, timing
        self.durations = durations_of(track, timing)[:, 0]
        count = _MATRICES * len(self.durations) * track.dim**2
        check_stored(count, "Use fewer qubits or rotations.")
        self.edges = np.concatenate([[0], self.durations.cumsum()])
        self._axes = [as_hermitian(rotation.matrix(track.dim)) for rotation in track.rotations]
        self._corners = [np.eye(track.dim)]
        for axis, angle in zip(self._axes, track.angles, strict=True):
            self._corners.append(rotation_unitary(axis, angle) @ self._corners[-1])

    def during(self, k: int, fractions: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return U, ``U H U†`` and the added field, at fractions of the time of rotation k.

        A k past the last rotation stands for the end.
        """
        unitaries = np.broadcast_to(self._corners[k], (len(fractions), *self._corners[k].shape))
        added = np.zeros((1, 1, 1))
        if k < len(self._axes) and self.durations[k]:
            axis, angle, profile = self._axes[k], self.track.angles[k], self.timing.profile
            unitaries = (
                rotation_unitary(axis, angle * profile.progress(fractions)) @ self._corners[k]
            )
            if self.timing.counterdiabatic:
                speeds = angle / self.durations[k] * profile.speed(fractions)
                added = speeds[:, None, None] / 2 * axis.matrix
        return unitaries, unitaries @ self.track.hamiltonian.matrix @ dagger(unitaries), added

    def at(self, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return U and the whole Hamiltonian at these times. At a corner, what follows counts."""
        dim = self.track.dim
        check_stored(_MATRICES * len(times) * dim**2, "Lower num_points.")
        unitaries, hamiltonians = np.empty((2, len(times), dim, dim), complex)
        rotations = (np.searchsorted(self.edges, times, "right") - 1).clip(0)
        lengths = np.append(self.durations, 1.0)
        for k in np.unique(rotations):
            here = rotations == k
            unitaries[here], turned, added = self.during(
                k, (times[here] - self.edges[k]) / lengths[k]
            )
            hamiltonians[here] = turned + added
        return unitaries, hamiltonians

    def cells(self, k: int) -> np.ndarray:
        """Return fractions of rotation k between which H is smooth and turns by a radian."""
        progress = self.timing.profile.progress
        rate = abs(self.track.angles[k]) * np.ptp(self._axes[k].eigh[0]) / 2
        # A speed may change its sign, so the way is measured at a few points within each piece.
        points = np.linspace(progress.x[:-1], progress.x[1:], 5)
        counts = 1 + (rate * abs(np.diff(progress(points), axis=0)).sum(axis=0)).astype(int)
        check_stored(counts.sum() * self.track.dim**2, "Use smaller angles.")
        pieces = zip(progress.x[:-1], progress.x[1:], counts, strict=True)
        return np.concatenate([*(np.linspace(*piece, endpoint=False) for piece in pieces), [1.0]])

    def fidelities(self, times: np.ndarray, states: np.ndarray) -> np.ndarray:
        """Return the weight of each state in the ground space at its time."""
        energies, basis = self.track.hamiltonian.eigh
        ground = self.at(times)[0] @ basis[:, : ground_size(energies)]
        return probabilities(ground, states).sum(axis=1)

    def integrate(self, initial: np.ndarray, times: np.ndarray, tolerance: float) -> np.ndarray:
        """Return the states at these times from SciPy's DOP853, restarted at every corner.

        Raises:
            RuntimeError: If SciPy gives up.
        """
        is_mixed = initial.ndim == 2
        columns = as_columns(initial, is_mixed) + 0j
        states = np.empty((len(times), *columns.shape), complex)
        phase = self.edges[-1] * abs(self.track.hamiltonian.eigh[0]).max()
        remedy = 'Check the units, or leave out method="ode".'
        _checks.within_limit(
            np.ceil(phase), MAX_ODE_PHASE, "The norm of H times the duration", remedy
        )
        local = max(tolerance / (_FEWEST_STEPS + phase), _TIGHTEST)
        for k in np.flatnonzero(self.durations).tolist():
            here = (self.edges[k] <= times) & (times < self.edges[k + 1])
            fractions = ((times[here] - self.edges[k]) / self.durations[k]).clip(0, 1)
            wanted, places = np.unique(np.append(fractions, 1), return_inverse=True)
            basis = self._axes[k].eigh[1]
            start = (dagger(basis) @ columns).ravel()
            run = solve_ivp(self._slope(k), (0, 1), start, "DOP853", wanted, rtol=local, atol=local)
            if not run.success:
                raise RuntimeError(f"The integration of rotation {k} failed: {run.message}")
            reached = basis @ run.y.T[places].reshape(-1, *columns.shape)
            states[here], columns = reached[:-1], reached[-1]
        states[times >= self.edges[-1]] = columns
        return from_columns(states, is_mixed)

    def _slope(self, k: int) -> Callable[[float, np.ndarray], np.ndarray]:
        """Return ``dψ/ds`` during rotation k, in the fixed eigenbasis of its axis."""
        (values, basis), profile = self._axes[k].eigh, self.timing.profile
        corner = dagger(basis) @ self._corners[k]
        generator = (
            -1j * self.durations[k] * corner @ self.track.hamiltonian.matrix @ dagger(corner)
        )
        turning = -0.5j * self.track.angles[k] * values[:, None]

        def slope(fraction: float, flat: np.ndarray) -> np.ndarray:
            columns = flat.reshape(len(values), -1)
            done = fraction if profile.is_constant else profile.progress(fraction)
            phases = np.exp(turning * done)
            change = phases * (generator @ (columns / phases))
            if self.timing.counterdiabatic:
                change += profile.speed(fraction) * turning * columns
            return change.ravel()

        return slope
