"""The laboratory's view of a timed track: the Hamiltonian H(t) that must be applied."""

from functools import partial

import numpy as np
from qiskit.quantum_info import pauli_basis
from scipy.integrate import solve_ivp
from scipy.interpolate import PPoly

from ...algebra import as_hermitian, gell_mann_basis, rotation_unitary
from .hamiltonian import TimeDependentHamiltonian
from .states import (
    as_columns,
    check_levels,
    check_stored,
    dagger,
    from_columns,
    ground_size,
    probabilities,
)
from .timings import Timing, durations_of
from .track import Track

MAX_FIELD_DIM = 32
_NODES = (1 + np.polynomial.chebyshev.chebpts1(11)) / 2


def control_fields(track: Track, timing: Timing) -> TimeDependentHamiltonian:
    """Return the H(t) that runs one timed track, with any counterdiabatic field included.

    Its terms are the Pauli strings in alphabetical order, or for a qudit the identity and then the
    Gell-Mann matrices. So ``coefficients(times)`` tabulates the fields; for one qubit its columns
    belong to I, X, Y and Z. The corners of the track are its breakpoints.

    >>> from qiskit_adiabatic import Counterdiabatic
    >>> fields = control_fields(Track(None, [("Y", 1.0)]), Counterdiabatic(g=0.25))
    >>> fields.coefficients([0.0]).round(9) + 0
    array([[ 0.,  0.,  2., -1.]])
    """
    durations_of(track, timing)
    check_levels(track.dim, MAX_FIELD_DIM)
    drive, dim = Drive(track, timing), track.dim
    if dim == 2**track.num_qubits:
        operators = list(pauli_basis(track.num_qubits))
    else:
        operators = [np.eye(dim), *gell_mann_basis(dim)]
    matrices = np.reshape([as_hermitian(operator).matrix for operator in operators], (dim**2, -1))
    duals = matrices.conj() / (abs(matrices) ** 2).sum(axis=1, keepdims=True)
    if not drive.edges[-1]:
        values = (duals @ track.hamiltonian.matrix.ravel()).real
        return TimeDependentHamiltonian(zip(operators, values, strict=True), 0)
    cells, powers = drive.cells(), np.arange(len(_NODES))[::-1, None, None]
    widths = np.diff(cells)
    times = cells[:-1] + np.outer(_NODES, widths)
    fields = (drive.at(times.ravel())[1].reshape(-1, dim**2) @ duals.T).real
    coeffs = np.linalg.solve(np.vander(_NODES), fields.reshape(len(_NODES), -1))
    coeffs = coeffs.reshape(*times.shape, -1)
    coeffs /= widths[:, None] ** powers
    static = np.ptp(fields, axis=0) <= 1e-13 * abs(fields).max()
    schedules = [fields[0, a] if static[a] else PPoly(coeffs[..., a], cells) for a in range(dim**2)]
    terms = zip(operators, schedules, strict=True)
    return TimeDependentHamiltonian(terms, cells[-1], breakpoints=drive.edges)


class Drive:
    """One timed track as plain matrices. It knows nothing of the turning frame's propagators."""

    def __init__(self, track: Track, timing: Timing) -> None:
        self.durations = durations_of(track, timing)[:, 0]
        track.require_single("Working out the control fields")
        check_stored(4 * len(self.durations) * track.dim**2, "Use fewer qubits or rotations.")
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
        return unitaries, unitaries @ self.track.hamiltonian.matrix @ dagger(unitaries) + extra

    def at(self, times: np.ndarray) -> np.ndarray:
        """Return the product of the rotations so far, and H, as ``(2, times, D, D)``."""
        check_stored(4 * len(times) * self.track.dim**2, "Lower num_points.")
        out = np.empty((2, len(times), *self.corners[0].shape), complex)
        rotations = (np.searchsorted(self.edges, times, "right") - 1).clip(0)
        for k in np.unique(rotations):
            here = rotations == k
            out[0, here], out[1, here] = self._turned(k, times[here])
        return out

    def cells(self) -> np.ndarray:
        """Return times between which H is smooth, and turns by at most one radian."""
        progress, cuts = self.timing._profile.progress, [self.edges]
        for k, (axis, angle, _) in enumerate(self.track.rotations):
            phases = abs(angle * np.diff(progress(progress.x))) * np.ptp(axis.eigh[0]) / 2
            for left, right, phase in zip(progress.x, progress.x[1:], phases, strict=False):
                fractions = np.linspace(left, right, 1 + int(phase), endpoint=False)
                cuts.append(self.edges[k] + self.durations[k] * fractions)
        return np.unique(np.concatenate(cuts))

    def fidelities(self, times: np.ndarray, states: np.ndarray) -> np.ndarray:
        """Return the weight of each state in the ground space at its time."""
        energies, basis = self.track.hamiltonian.eigh
        ground = self.at(times)[0] @ basis[:, : ground_size(energies)]
        return probabilities(ground, states).sum(axis=1)

    def integrate(self, initial: np.ndarray, times: np.ndarray, tolerance: float) -> np.ndarray:
        """Return the states at these times from SciPy's DOP853, restarted at every corner."""
        start = as_columns(initial, initial.ndim == 2)
        state, states = start.ravel(), np.empty((len(times), start.size), complex)
        phase = self.edges[-1] * abs(self.track.hamiltonian.eigh[0]).max()
        local = max(tolerance / (100 + phase), 3e-14)  # errors add up over the steps

        def slope(k: int, time: float, flat: np.ndarray) -> np.ndarray:
            return -1j * (self._turned(k, np.asarray(time))[1] @ flat.reshape(start.shape)).ravel()

        for k in np.flatnonzero(np.diff(self.edges)).tolist():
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
