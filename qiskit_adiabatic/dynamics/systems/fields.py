"""The laboratory's view of a timed track: the fields that must be applied."""

from functools import cache
from typing import Any

import numpy as np
from qiskit.quantum_info import SparsePauliOp, pauli_basis

from ..._kernels.threads import one_blas_thread
from ..._progress import progress_bar
from ...algebra import gell_mann_basis
from ...algebra._coordinates import to_vectors
from ...algebra.paulis import PauliMasks, masks_of, walsh_hadamard
from .drive import Drive
from .hamiltonian import TimeDependentHamiltonian
from .schedules import Schedule
from .states import check_levels, check_stored, dagger
from .timings import Timing, broadcast, durations_of
from .track import Track

MAX_FIELD_DIM = 32  # up to here every term is listed, and runs may go through the fields
MAX_FIELD_QUBITS_DIM = 256
# Over a turn of one radian, a polynomial through this many points is exact to about 1e-13.
_NODES = (1 + np.polynomial.chebyshev.chebpts1(11)) / 2
_NEGLIGIBLE = 1e-13  # of the largest field
_ENTRIES = 2**18  # of the matrices that are held at once


def control_fields(track: Track, timing: Timing, *, progress: bool = True) -> Any:
    """Return the ``H(t) = U(t) H U(t)†`` that runs a timed track, with any counterdiabatic field.

    Its terms are the Pauli strings in alphabetical order, or for a qudit the identity and then the
    Gell-Mann matrices. So ``coefficients(times)`` tabulates the fields; for one qubit its columns
    belong to I, X, Y and Z. From six qubits on, strings whose field is always zero are left out,
    and ``operators`` lists the others. The corners of the track are its breakpoints.

    Args:
        track: A track, or a batch.
        timing: How fast it is followed.
        progress: Whether a long batch shows a bar.

    Returns:
        A ``TimeDependentHamiltonian``; or, for a batch, a list with one for each sample.

    Raises:
        ValueError: If there are more than 8 qubits or a qudit of more than 32 levels, or the table
            of the fields would be too large.

    >>> from qiskit_adiabatic import Counterdiabatic
    >>> fields = control_fields(Track(None, [("Y", 1.0)]), Counterdiabatic(g=0.25))
    >>> fields.coefficients([0.0]).round(9) + 0
    array([[ 0.,  0.,  2., -1.]])
    """
    track = broadcast(track, timing)
    check_field_levels(track.dim)
    fewest_cells = np.count_nonzero(durations_of(track, timing)) * timing.profile.speed.c.shape[1]
    _check_table(fewest_cells, track)
    with one_blas_thread():
        if not track.shape:
            return _fields_of(Drive(track, timing))
        fields = []
        with progress_bar(track.shape[0], "Control fields", progress) as bar:
            for sample in range(track.shape[0]):
                fields.append(_fields_of(Drive(track[sample], timing.pick(sample))))
                bar.update()
        return fields


def check_field_levels(dim: int) -> None:
    """Refuse a system that has too many fields."""
    check_levels(dim, MAX_FIELD_QUBITS_DIM if _is_qubits(dim) else MAX_FIELD_DIM)


def _check_table(num_cells: int, track: Track) -> None:
    remedy = "Split the batch." if track.shape else "Use fewer qubits or rotations."
    check_stored(2 * num_cells * len(_NODES) * track.dim**2, remedy)


def _is_qubits(dim: int) -> bool:
    return dim.bit_count() == 1


@cache
def _masks(dim: int) -> PauliMasks:
    return masks_of(SparsePauliOp(pauli_basis(dim.bit_length() - 1)))


def field_name(dim: int, index: int) -> str:
    """Return the name of the operator that goes with a column of :func:`field_values`."""
    if not _is_qubits(dim):
        return f"λ{index}" if index else "I"
    digits = np.base_repr(index, 4).rjust(dim.bit_length() - 1, "0")
    return "".join("IXYZ"[int(digit)] for digit in digits)


def field_values(matrices: np.ndarray) -> np.ndarray:
    """Return the coefficients of the D² terms, for a stack of Hermitian matrices."""
    dim = matrices.shape[-1]
    if not _is_qubits(dim):
        return np.column_stack([matrices.trace(axis1=1, axis2=2).real / dim, to_vectors(matrices)])
    rows, masks = np.arange(dim)[:, None], _masks(dim)
    by_flip = matrices.transpose(1, 2, 0)[rows, rows ^ np.arange(dim)]
    return (walsh_hadamard(by_flip)[masks.z, masks.x].T / (dim * masks.coeffs)).real


def _fields_of(drive: Drive) -> TimeDependentHamiltonian:
    """Interpolate the fields on each cell of each rotation."""
    dim, duration = drive.track.dim, drive.edges[-1]
    if not duration:
        values = field_values(drive.track.hamiltonian.matrix[None])
        return _as_hamiltonian(drive, np.array([0.0, 1.0]), values[None].repeat(len(_NODES), 1))
    cells = {k: drive.cells(k) for k in np.flatnonzero(drive.durations).tolist()}
    num_cells = sum(len(cuts) - 1 for cuts in cells.values())
    _check_table(num_cells, drive.track)
    starts, turned, added = [], [], []
    for k, cuts in cells.items():
        fractions = (cuts[:-1, None] + np.outer(np.diff(cuts), _NODES)).ravel()
        for part in np.array_split(
            fractions, min(1 + len(fractions) * dim**2 // _ENTRIES, len(fractions))
        ):
            _, hamiltonians, extra = drive.during(k, part)
            turned.append(field_values(hamiltonians))
            if drive.timing.counterdiabatic:
                added.append(field_values(extra))
        starts.append((drive.edges[k] + drive.durations[k] * cuts[:-1]) / duration)
    knots, shape = np.concatenate([*starts, [1.0]]), (num_cells, len(_NODES), dim**2)
    values = np.concatenate(turned).reshape(shape)
    plain = _as_hamiltonian(drive, knots, values)
    if not added:
        return plain
    driven = _as_hamiltonian(drive, knots, values + np.concatenate(added).reshape(shape))
    driven._reference = plain  # whose ground state a run starts in, and follows
    return driven


def _as_hamiltonian(
    drive: Drive, knots: np.ndarray, values: np.ndarray
) -> TimeDependentHamiltonian:
    """Return the H(t) through ``(cells, nodes, terms)`` values, on cells between these knots."""
    dim, duration = drive.track.dim, float(drive.edges[-1])
    knots = np.maximum.accumulate(knots.clip(0, 1))
    is_wide = np.diff(knots) > 0  # rounding may leave nothing of a cell beside a jump
    knots, values = np.append(knots[:-1][is_wide], 1.0), values[is_wide]
    coeffs = np.linalg.solve(np.vander(_NODES, increasing=True), values)
    noise = _NEGLIGIBLE * abs(values).max()
    is_static = np.ptp(values, axis=(0, 1)) <= noise
    is_absent = is_static & (abs(values[0, 0]) <= noise)
    is_absent[0] = False
    kept = np.flatnonzero(~is_absent) if dim > MAX_FIELD_DIM else np.arange(dim**2)
    if _is_qubits(dim):
        operators: list[Any] = [field_name(dim, index) for index in kept.tolist()]
    else:
        operators = [np.eye(dim), *gell_mann_basis(dim)]

    terms = []
    for index, operator in zip(kept, operators, strict=True):
        if is_static[index]:
            terms.append((operator, 0.0 if is_absent[index] else values[0, 0, index]))
        else:
            own = coeffs[:, :, index].copy()
            ends = float(own[0, 0]), float(own[-1].sum())
            terms.append((operator, Schedule(0.0, duration, knots, own, ends)))
    return TimeDependentHamiltonian(terms, duration, breakpoints=drive.edges)


def peak_field(track: Track, timing: Timing) -> Any:
    """Return the strongest field that a run needs: the largest half-spread of the levels of H(t).

    For one qubit, ``H = h·σ``, that is the largest length of h. Turning a Hamiltonian keeps its
    levels, so only a counterdiabatic field makes it depend on the timing.

    Args:
        track: A track, or a batch.
        timing: How fast it is followed.

    Returns:
        A number; or, for a batch, an array with one for each sample.

    >>> from qiskit_adiabatic import Counterdiabatic
    >>> round(peak_field(Track("-Z", [("Y", 1.0)]), Counterdiabatic(g=0.5)) ** 2, 9)
    2.0
    """
    track = broadcast(track, timing)
    durations = durations_of(track, timing)
    with one_blas_thread():
        peaks = np.full(durations.shape[1], np.ptp(track.hamiltonian.eigh[0]) / 2)
        if timing.counterdiabatic:
            stride = 1 + _ENTRIES // track.dim**2
            for first in range(0, len(peaks), stride):
                rows = slice(first, first + stride)
                part = track[rows] if track.shape else track
                peaks[rows] = _driven_peaks(part, timing, durations[:, rows], peaks[rows])
    return peaks if track.shape else float(peaks[0])


def _driven_peaks(
    track: Track, timing: Timing, durations: np.ndarray, peaks: np.ndarray
) -> np.ndarray:
    """Return the peaks under counterdiabatic driving.

    The spread of ``H + v M / 2`` is convex in the speed v, so only its extremes need trying.
    """
    schedule = timing.profile.schedule
    highest = (schedule + schedule.bound).bound - schedule.bound
    lowest = schedule.bound - (schedule * -1.0 + schedule.bound).bound
    hamiltonians = np.tile(track.hamiltonian.matrix, (len(peaks), 1, 1))
    for rotation, times in zip(track.rotations, durations, strict=True):
        rotation = rotation.pick(slice(None))
        mean_speeds = rotation.angle / np.where(times > 0, times, np.inf)
        field = mean_speeds[:, None, None] / 2 * rotation.matrix(track.dim)
        for speed in {lowest, highest}:
            spreads = np.ptp(np.linalg.eigvalsh(hamiltonians + speed * field), axis=1)
            peaks = np.maximum(peaks, spreads / 2)
        hamiltonians = rotation.turn(dagger(rotation.turn(hamiltonians)))
    return peaks
