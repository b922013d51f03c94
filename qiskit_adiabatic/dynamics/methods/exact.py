"""Follow a batch of tracks with the propagators of the turning frame."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from ..._progress import progress_bar
from ..systems.axes import Rotation
from ..systems.states import dagger, ground_size
from ..systems.timings import Timing
from ..systems.track import Track
from .matrix_free import follow_paulis, pays
from .propagators import ENTRIES, WHOLE, product, qubit_tracks, shaped, turn


def rotate(rotation: Rotation, angles: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Return each sample's columns after the rotation by that sample's angle."""
    values, vectors = rotation.axis.eigh
    unitaries = product(vectors * np.exp(-0.5j * angles[:, None, None] * values), dagger(vectors))
    return _apply(unitaries[:, None], rotation, columns, columns.astype(complex))


def _apply(matrix: np.ndarray, where: Rotation, columns: np.ndarray, out: np.ndarray) -> np.ndarray:
    levels = where.levels(columns.shape[1])
    out[:, levels] = product(matrix, columns[:, levels])
    return out


def final_frames(track: Track) -> np.ndarray:
    """Return the eigenvectors of each sample's last Hamiltonian, as ``(samples, D, D)``."""
    frames = np.tile(track.hamiltonian.eigh[1], (track.angle_table.shape[1], 1, 1))
    for rotation, angles in zip(track.rotations, track.angle_table, strict=True):
        frames = rotate(rotation, angles, frames)
    return frames


def follow(
    track: Track,
    timing: Timing,
    durations: np.ndarray,
    columns: np.ndarray,
    times: np.ndarray,
    tolerance: float,
    progress: bool,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the columns and their fidelities at ``times[sample]``; the last must be the end."""
    energies, basis = track.hamiltonian.eigh
    start, ground = dagger(basis) @ columns, ground_size(energies)
    states, fidelities = np.empty((*times.shape, *columns.shape), complex), np.empty(times.shape)

    def record(where: tuple, frames: np.ndarray, amplitudes: np.ndarray) -> None:
        states[where] = product(frames, amplitudes)
        fidelities[where] = (abs(amplitudes[:, :ground]) ** 2).sum(axis=(1, 2))

    if track.dim == 2 and times.shape[1] == 1:
        frames, amplitudes = _whole_qubit(track, timing, durations, tolerance)
        record(np.s_[:, 0], product(basis, frames), product(amplitudes, start))
        return states, fidelities

    if columns.shape[1] == times.shape[1] == 1 and pays(track, durations):
        ends = follow_paulis(track, timing, durations, columns[:, 0], tolerance, progress)
        states[:, 0, :, 0], fidelities[:, 0] = ends
        return states, fidelities

    # Along a ramp, each point in time has a table of steps about as long as the phase.
    tabled = times.shape[1] > 1 and not timing._profile.is_constant
    steps = tabled * int(durations.max(initial=0) * np.ptp(energies))
    size = max(1, ENTRIES // max(track.dim**2, steps))
    with progress_bar(durations.size, "Rotations", progress) as bar:
        for first in range(0, len(times), size):
            rows = np.arange(first, min(first + size, len(times)))
            frames, amplitudes = (np.tile(a + 0j, (len(rows), 1, 1)) for a in (basis, start))
            clock = times[rows, :-1]  # counts from the start of the current rotation
            for k, rotation in enumerate(track.rotations):
                angles, lasts = track.angle_table[k, rows], durations[k, rows]
                moved = _apply(rotation.axis.matrix, rotation, frames, np.zeros_like(frames))
                run = partial(_advance, energies, rotation, timing, tolerance)
                axes = product(dagger(frames), moved)
                n, point = np.nonzero((clock >= 0) & (clock < lasts[:, None]))
                # The start of each sample's rotation, and then the points inside it.
                reach = np.append(np.zeros(len(rows)), clock[n, point] / lasts[n])
                known = np.concatenate([amplitudes, amplitudes[n]])
                for new, origins in _legs(n, len(rows), tabled, size):
                    m, ends = n[new], new + len(rows)
                    spans = np.transpose([reach[origins], reach[ends]])
                    known[ends] = run(axes[m], angles[m], lasts[m], known[origins], spans)
                    turns = angles[m] * timing._profile.progress(reach[ends])
                    record((rows[m], point[new]), rotate(rotation, turns, frames[m]), known[ends])
                amplitudes = run(axes, angles, lasts, amplitudes, WHOLE)
                frames = rotate(rotation, angles, frames)
                clock = clock - lasts[:, None]
                bar.update(len(rows))
            record((rows, -1), frames, amplitudes)
            n, point = np.nonzero(clock >= 0)  # tracks that take no time
            for array in states, fidelities:
                array[rows[n], point] = array[rows[n], -1]
    return states, fidelities


def _legs(
    owners: np.ndarray, num_samples: int, chained: bool, size: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield groups of at most ``size`` points, and where each is reached from.

    Origins count the samples' starts and then the points, which are sorted by their ``owners``.
    If ``chained``, a sample's point number r follows on from r without its lowest set bit. P
    points then cost log P passes over the rotation, rather than P, in only log P groups.
    """
    points = np.arange(len(owners))
    ranks = 1 + points - owners.searchsorted(owners) if chained else np.ones_like(points)
    strides = ranks & -ranks
    origins = np.where(ranks == strides, owners, num_samples + points - strides)
    for stride in np.unique(strides)[::-1]:
        group = points[strides == stride]
        for first in range(0, len(group), size):
            yield group[first : first + size], origins[group[first : first + size]]


def _advance(
    energies: np.ndarray,
    rotation: Rotation,
    timing: Timing,
    tolerance: float,
    axes: np.ndarray,
    angles: np.ndarray,
    durations: np.ndarray,
    amplitudes: np.ndarray,
    spans: np.ndarray,
) -> np.ndarray:
    """Return the amplitudes at the end of a span, in fractions of one rotation's time."""
    elapsed = durations * np.diff(spans)[:, 0]
    if timing.counterdiabatic:
        return np.exp(-1j * elapsed[:, None, None] * energies[:, None]) * amplitudes
    norm = float(abs(rotation.axis.eigh[0]).max())
    phase = (elapsed * np.ptp(energies) + abs(angles) * norm).max()
    run = partial(turn, energies, axes, norm, tolerance, angles, elapsed, amplitudes)
    return shaped(run, timing._profile, phase, tolerance, spans)


def _whole_qubit(
    track: Track, timing: Timing, durations: np.ndarray, tolerance: float
) -> np.ndarray:
    """Return what :func:`qubit_tracks` does, in one pass over all the rotations."""
    energies, basis = track.hamiltonian.eigh
    axes, angles = dagger(basis) @ track.as_arrays()[0].swapaxes(0, 1) @ basis, track.angle_table
    run = partial(qubit_tracks, energies, axes, angles, durations)
    if timing.counterdiabatic:
        return run(np.zeros((1, 1)))
    return shaped(run, timing._profile, durations.max(initial=0) * np.ptp(energies), tolerance)
