"""Follow a batch of closed tracks with the propagators of the turning frame."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from ..._progress import progress_bar
from ...algebra import Hermitian
from ...linalg.degeneracy import ground_size
from ..systems.axes import Rotation, product
from ..systems.states import dagger
from ..systems.timings import Timing, durations_of
from ..systems.track import Track
from .magnus import WHOLE, shaped
from .matrix_free import follow_paulis, pays
from .propagators import ENTRIES, qubit_tracks, turn
from .track_gradients import TrackSimulator

_MAX_ONE_PASS_PHASE = 1e6  # of a qubit's ramps; one pass over more would keep Ctrl-C waiting
_ROUNDING = 1e-13  # the tolerance of a series that stands for an exact propagator
# One sample in each vector lane wins on up to this many levels, alone and in a batch (measured).
_LANES_DIM_ALONE, _LANES_DIM_IN_BATCH, _BATCH = 8, 32, 6


class _Frames(NamedTuple):
    """Each sample's instantaneous eigenvectors, and its state's amplitudes in them."""

    vectors: np.ndarray
    amplitudes: np.ndarray


def follow(
    track: Track,
    timing: Timing,
    durations: np.ndarray,
    columns: np.ndarray,
    times: np.ndarray,
    tolerance: float,
    progress: bool,
) -> tuple[np.ndarray, np.ndarray]:
    """Evolve some columns along each track of a batch.

    Args:
        track: The tracks.
        timing: Gives the shape of the ramps, and says whether the driving is counterdiabatic.
        durations: ``(rotations, samples)``.
        columns: ``(D, columns)``, the same for all samples.
        times: ``(samples, points)``, ascending. The last of each sample must be its end.
        tolerance: The error allowed along a ramp.
        progress: Whether a long run shows a bar.

    Returns:
        The columns, as ``(samples, points, D, columns)``, and their weight in the ground space, as
        ``(samples, points)``.
    """
    num_samples, num_points = times.shape
    if num_points == columns.shape[1] == 1 and pays(track, durations):
        ends, fidelity = follow_paulis(track, timing, durations, columns[:, 0], tolerance, progress)
        return ends[:, None, :, None], fidelity[:, None]

    route: Callable = _walk
    entries = track.dim**2
    if num_points == 1 and track.dim == 2:
        if len(durations) * _ramp_phase(track, timing, durations) < _MAX_ONE_PASS_PHASE:
            route = _qubit_ends
    elif num_points == 1 and _suits_lanes(track, num_samples):
        route = _lane_ends
    elif num_points > 1:
        # Along a ramp, each point in time has a table of steps about as long as the phase.
        entries = max(entries, int(_ramp_phase(track, timing, durations)))
    size = max(1, ENTRIES // entries)

    states = np.empty((*times.shape, *columns.shape), complex)
    fidelities = np.empty(times.shape)
    with progress_bar(durations.size, "Rotations", progress) as bar:
        for first in range(0, num_samples, size):
            rows = slice(first, first + size)
            part = track[rows] if size < num_samples else track
            job = _TrackJob(part, timing, durations[:, rows], columns, times[rows], tolerance, size)
            states[rows], fidelities[rows] = route(job, bar.update)
    return states, fidelities


class _TrackJob(NamedTuple):
    """The arguments of :func:`follow` for a part of the batch, and the most matrices to hold."""

    track: Track
    timing: Timing
    durations: np.ndarray
    columns: np.ndarray
    times: np.ndarray
    tolerance: float
    size: int


def _ramp_phase(track: Track, timing: Timing, durations: np.ndarray) -> float:
    """Return the largest phase that a ramp's steps must resolve; at constant speed, none."""
    if timing.profile.is_constant:
        return 0.0
    return durations.max(initial=0) * np.ptp(track.hamiltonian.eigh[0])


def _suits_lanes(track: Track, num_samples: int) -> bool:
    shares_axes = all(isinstance(rotation.axis, Hermitian) for rotation in track.rotations)
    if shares_axes and num_samples >= _BATCH:
        return track.dim <= _LANES_DIM_IN_BATCH
    return shares_axes and track.dim <= _LANES_DIM_ALONE


def _lane_ends(job: _TrackJob, report: Callable) -> tuple[np.ndarray, np.ndarray]:
    """Reach the ends with one sample in each vector lane."""
    tolerance = _ROUNDING if job.timing.profile.is_constant else job.tolerance
    simulator = TrackSimulator(
        job.track.hamiltonian,
        job.timing,
        tolerance=tolerance,
        columns=job.columns,
        keeps_states=True,
    )
    outcome = simulator.outcome(*job.track.as_arrays(), job.durations[None])
    assert outcome.states is not None
    report(job.durations.size)
    states = outcome.states[0, :, None]
    if not job.timing.profile.is_constant:  # Extrapolating does not quite keep the norm.
        states *= np.linalg.norm(job.columns) / np.linalg.norm(states, axis=(2, 3), keepdims=True)
    return states, outcome.fidelity[0, :, None]


def _qubit_ends(job: _TrackJob, report: Callable) -> tuple[np.ndarray, np.ndarray]:
    """Reach the ends of one-qubit tracks in one pass over all the rotations."""
    energies, basis = job.track.hamiltonian.eigh
    matrices = [axis.matrix for axis, _ in job.track.slots]
    if any(matrix.ndim == 3 for matrix in matrices):
        axes = np.array(np.broadcast_arrays(*matrices))
    else:
        axes = np.array(matrices, complex).reshape(-1, 1, 2, 2)
    axes = dagger(basis) @ axes @ basis
    run = partial(qubit_tracks, energies, axes, job.track.angle_table, job.durations)
    if job.timing.counterdiabatic:
        turned, inner = run(np.zeros((1, 1)))
    else:
        phase = _ramp_phase(job.track, job.timing, job.durations)
        turned, inner = shaped(run, job.timing.profile, phase, job.tolerance)
    report(job.durations.size)
    amplitudes = product(inner, dagger(basis) @ job.columns)
    states, fidelities = _read(_Frames(turned, amplitudes), energies)
    states = product(basis, states)
    return states[:, None], fidelities[:, None]


def _read(frames: _Frames, energies: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the columns in the laboratory, and their weight in the ground space."""
    weights = abs(frames.amplitudes[:, : ground_size(energies)]) ** 2
    return product(*frames), weights.sum(axis=(1, 2))


def _walk(job: _TrackJob, report: Callable) -> tuple[np.ndarray, np.ndarray]:
    """Go from rotation to rotation with dense frames, and branch off to the points within each."""
    energies, basis = job.track.hamiltonian.eigh
    num_samples = len(job.times)
    states = np.empty((*job.times.shape, *job.columns.shape), complex)
    fidelities = np.empty(job.times.shape)
    start = basis + 0j, dagger(basis) @ job.columns + 0j
    frames = _Frames(*(np.tile(array, (num_samples, 1, 1)) for array in start))
    clock = job.times[:, :-1]  # counts from the start of the current rotation

    for rotation, durations in zip(job.track.rotations, job.durations, strict=True):
        leg = _Leg(job, rotation.pick(slice(None)), durations, frames)
        samples, points = np.nonzero((clock >= 0) & (clock < durations[:, None]))
        for some, within in leg.visit(samples, clock[samples, points] / durations[samples]):
            where = samples[some], points[some]
            states[where], fidelities[where] = _read(within, energies)
        frames = leg.end()
        clock = clock - durations[:, None]
        report(num_samples)

    states[:, -1], fidelities[:, -1] = _read(frames, energies)
    samples, points = np.nonzero(clock >= 0)  # at the end already, as in a track that takes no time
    states[samples, points] = states[samples, -1]
    fidelities[samples, points] = fidelities[samples, -1]
    return states, fidelities


class _Leg:
    """One rotation of each sample, from given frames."""

    def __init__(
        self, job: _TrackJob, rotation: Rotation, durations: np.ndarray, start: _Frames
    ) -> None:
        self._job, self._rotation, self._durations, self._start = job, rotation, durations, start
        self._axes = product(dagger(start.vectors), rotation.axis_times(start.vectors))

    def end(self) -> _Frames:
        """Return the frames after the whole rotation."""
        amplitudes = self._advance(slice(None), self._start.amplitudes, WHOLE)
        return _Frames(self._rotation.turn(self._start.vectors), amplitudes)

    def visit(
        self, samples: np.ndarray, fractions: np.ndarray
    ) -> Iterator[tuple[np.ndarray, _Frames]]:
        """Yield groups of points, and the frames there.

        Args:
            samples: The sample of each point, ascending.
            fractions: How much of that sample's time has passed, ascending within each sample.
        """
        # Places are numbered: first the start of each sample, then the points.
        num_starts = len(self._durations)
        profile = self._job.timing.profile
        reached = np.append(np.zeros(num_starts), fractions)
        known = np.concatenate([self._start.amplitudes, self._start.amplitudes[samples]])
        for points, origins in _hops(samples, num_starts, not profile.is_constant, self._job.size):
            owners = samples[points]
            places = num_starts + points
            spans = np.column_stack([reached[origins], reached[places]])
            known[places] = self._advance(owners, known[origins], spans)
            whole = self._rotation.pick(owners)
            partly = whole._replace(angle=whole.angle * profile.progress(reached[places]))
            yield points, _Frames(partly.turn(self._start.vectors[owners]), known[places])

    def _advance(
        self, samples: np.ndarray | slice, amplitudes: np.ndarray, spans: np.ndarray
    ) -> np.ndarray:
        """Return the amplitudes at the end of each span, which is in fractions of the time."""
        energies, timing = self._job.track.hamiltonian.eigh[0], self._job.timing
        elapsed = self._durations[samples] * np.diff(spans)[:, 0]
        if timing.counterdiabatic:
            return np.exp(-1j * elapsed[:, None, None] * energies[:, None]) * amplitudes
        angles = self._rotation.angle[samples]
        norm = float(abs(self._rotation.axis.eigh[0]).max())
        phase = (elapsed * np.ptp(energies) + abs(angles) * norm).max()
        run = partial(turn, energies, self._axes[samples], norm, angles, elapsed, amplitudes)
        return shaped(run, timing.profile, phase, self._job.tolerance, spans)


def _hops(
    samples: np.ndarray, num_starts: int, is_ramp: bool, size: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield groups of at most ``size`` points, and the place from which each is reached.

    At constant speed every point is reached from its sample's start. Along a ramp, P points would
    then cost P passes, and going from each to the next would take P groups. So a sample's point
    number r is reached from r without its lowest set bit: log P passes, in log P groups.
    """
    points = np.arange(len(samples))
    ranks = 1 + points - samples.searchsorted(samples) if is_ramp else np.ones_like(points)
    strides = ranks & -ranks
    origins = np.where(ranks == strides, samples, num_starts + points - strides)
    for stride in np.unique(strides)[::-1]:
        group = points[strides == stride]
        for first in range(0, len(group), size):
            yield group[first : first + size], origins[group[first : first + size]]


def frames_at(track: Track, timing: Timing, times: np.ndarray) -> np.ndarray:
    """Return the eigenvectors of each sample's Hamiltonian at its time, as ``(samples, D, D)``."""
    frames = np.tile(track.hamiltonian.eigh[1], (len(times), 1, 1))
    durations = durations_of(track, timing)
    is_over = times >= durations.sum(axis=0)
    starts = durations.cumsum(axis=0) - durations
    for rotation, start, duration in zip(track.rotations, starts, durations, strict=True):
        fractions = (times - start) / np.maximum(duration, np.finfo(float).tiny ** 0.5)
        is_done = is_over | (times >= start + duration)
        done = np.where(is_done, 1, timing.profile.progress(fractions.clip(0, 1)))
        frames = rotation._replace(angle=rotation.angle * done).turn(frames)
    return frames
