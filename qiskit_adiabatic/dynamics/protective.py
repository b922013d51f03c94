"""Protective measurement: one slow, weak coupling that moves a pointer by an expectation value."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import fft

from .. import _checks
from .._progress import progress_bar
from ..algebra import OperatorLike, as_hermitian
from .methods.exact import final_frames
from .methods.magnus import shaped
from .methods.propagators import ENTRIES, MAX_DIM, as_tolerance, product, turn
from .result import Evolution, plain
from .systems.profile import Profile, Shape, as_profile
from .systems.states import (
    StateLike,
    as_columns,
    as_observable,
    check_levels,
    check_stored,
    dagger,
    ground_size,
    starting_state,
)
from .systems.track import Track

MAX_MOMENTA = 2**16
_TAIL = 8  # standard deviations of the pointer that the grids cover, in position and in momentum
_POINTS_PER_MOMENTUM = 8  # makes the position grid about a tenth of the pointer's width


@dataclass(frozen=True, eq=False, repr=False)
class Reading:
    """The pointer after a protective measurement. In a batch, samples run along the first axis.

    Attributes:
        positions: An even grid of pointer positions, in the units of the observable.
        density: The probability density of the pointer on that grid.
        disturbance: The probability that the system ends outside its ground space.
    """

    positions: np.ndarray
    density: np.ndarray
    disturbance: Any

    @property
    def mean(self) -> Any:
        """The mean position of the pointer, which tends to the expectation value."""
        return plain(self.density @ self.positions / self.density.sum(-1))

    @property
    def std(self) -> Any:
        """The standard deviation of a single reading."""
        squares = (self.positions - np.expand_dims(self.mean, -1)) ** 2
        return plain(np.sqrt(np.average(squares, axis=-1, weights=self.density)))

    def sample(
        self, shots: int = 1, *, seed: int | np.random.Generator | None = None
    ) -> np.ndarray:
        """Return independent readings, of shape ``(shots,)`` or ``(samples, shots)``."""
        shape = (*self.density.shape[:-1], _checks.integer(shots, "shots"))
        check_stored(math.prod(shape), "Lower shots.")
        levels = np.random.default_rng(seed).random(shape).reshape(-1, shape[-1])
        upper_edges = self.positions + (self.positions[1] - self.positions[0]) / 2
        totals = np.atleast_2d(self.density).cumsum(axis=1)
        rows = [np.interp(u * t[-1], t, upper_edges) for u, t in zip(levels, totals, strict=True)]
        return np.reshape(rows, shape)

    def __repr__(self) -> str:
        if self.density.ndim == 2:
            worst = self.disturbance.max()
            return f"Reading(batch={len(self.density)}, max_disturbance={worst:.2g})"
        return (
            f"Reading(mean={self.mean:.4f}, std={self.std:.4f}, disturbance={self.disturbance:.2g})"
        )


def protective_measurement(
    hamiltonian: OperatorLike | Evolution,
    observable: OperatorLike,
    duration: float,
    pointer_width: float,
    *,
    envelope: Shape = "raised_cosine",
    initial_state: StateLike | None = None,
    tolerance: float = 1e-8,
    progress: bool = True,
) -> Reading:
    """Couple a Gaussian pointer to an observable under ``H + κ(t) O ⊗ P``, with ``∫κ dt = 1``.

    If the coupling is slow, the gap of H keeps the system in its ground state and the pointer
    moves by ``⟨O⟩``. If it is fast, the pointer splits among the eigenvalues of O. The joint
    evolution is solved in full, as one run of the system for each value of the conserved P.

    Args:
        hamiltonian: The protecting H. Or a result of :func:`evolve`, single or batched, which
            gives its last Hamiltonian and the state that it reached.
        observable: The operator O.
        duration: How long the coupling lasts.
        pointer_width: The standard deviation of the pointer's starting position.
        envelope: The shape of κ: ``"raised_cosine"``, ``"constant"``, or a function of the elapsed
            fraction of the duration that is nowhere negative; any scale will do.
        initial_state: The system's state, if not the ground state or the one reached.
        tolerance: The error allowed in the joint state.
        progress: Whether a long run shows a bar.

    >>> protective_measurement([-0.8, 0, -0.6], "Z", duration=200, pointer_width=0.05)
    Reading(mean=0.5964, std=0.0..., disturbance=...)
    """
    profile = as_envelope(envelope)
    duration = _checks.positive(duration, "duration")
    width, tolerance = _checks.positive(pointer_width, "pointer_width"), as_tolerance(tolerance)
    energies, frames, start = _system(hamiltonian, initial_state)
    observable = as_observable(observable, len(energies))
    low, high = observable.eigh[0][[0, -1]]
    length, centre, norm = high - low + 2 * _TAIL * width, (high + low) / 2, (high - low) / 2
    count = math.ceil(length * _TAIL / (2 * np.pi * width))
    _checks.within_limit(
        count, MAX_MOMENTA, "The number of pointer momenta", "Widen pointer_width."
    )
    points = fft.next_fast_len(count * _POINTS_PER_MOMENTUM)
    check_stored(points * max(len(frames), start[0].size), "Widen pointer_width, or split the job.")
    momenta = 2 * np.pi / length * (np.arange(count) - (count - 1) / 2)
    packet = np.exp(-((width * momenta) ** 2))
    packet /= np.linalg.norm(packet)

    dim, ground = len(energies), ground_size(energies)
    shifted, size = observable.matrix - centre * np.eye(dim), max(1, ENTRIES // dim**2)
    phase = duration * np.ptp(energies) + 2 * norm * momenta[-1]
    density, disturbance = np.empty((len(frames), points)), np.empty(len(frames))

    def couple(rows: np.ndarray, shares: np.ndarray) -> np.ndarray:
        """Return each sample's joint state, with the momentum and the level along one axis."""
        axes, parts = dagger(frames[rows]) @ shifted @ frames[rows], []
        for first in range(0, len(rows) * count, size):
            n, p = np.divmod(np.arange(first, min(first + size, len(rows) * count)), count)
            states, times = packet[p, None, None] * start[rows[n]], np.full(len(n), duration)
            angles = -2 * momenta[p]
            parts.append(turn(energies, axes[n], norm, angles, times, states, shares))
        return np.concatenate(parts).reshape(len(rows), count * dim, -1)

    with progress_bar(len(frames), "Readings", progress) as bar:
        for first in range(0, len(frames), block := max(1, size // count)):
            rows = np.arange(first, min(first + block, len(frames)))
            joint = shaped(partial(couple, rows), profile, phase, tolerance)
            joint = joint.reshape(len(rows), count, dim, -1)
            disturbance[rows] = (abs(joint[:, :, ground:]) ** 2).sum(axis=(1, 2, 3))
            waves = fft.ifft(joint, points, axis=1, norm="forward")
            density[rows] = fft.fftshift((abs(waves) ** 2).sum(axis=(2, 3)), axes=1) / length
            bar.update(len(rows))
    positions = centre + length / points * (np.arange(points) - points // 2)
    if isinstance(hamiltonian, Evolution) and hamiltonian.times.ndim == 2:
        return Reading(positions, density, disturbance)
    return Reading(positions, density[0], float(disturbance[0]))


def as_envelope(envelope: Shape) -> Profile:
    """Return the profile of a coupling. A negative one could carry the pointer off its grid."""
    profile = as_profile(envelope, "envelope")
    if np.diff(profile.progress(profile.progress.x)).min() < -1e-10:
        raise ValueError("envelope must not be negative.")
    return profile


def _system(
    source: OperatorLike | Evolution, state: StateLike | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the energies, and each sample's eigenvectors and its state's columns in them."""
    run = source if isinstance(source, Evolution) else None
    if run is None:
        track = Track(as_hermitian(source, "hamiltonian"), [])
    elif state is not None:
        raise ValueError("initial_state cannot be given with a result, which has its own state.")
    else:
        track = run.system
        if not isinstance(track, Track):
            track = Track(track.at(run.duration), [])
    check_levels(track.dim, MAX_DIM)
    check_stored(track.angle_table.shape[1] * track.dim**2, "Split the batch.")
    energies, basis = track.hamiltonian.eigh
    if run is None:
        states = starting_state(state, energies, basis)[None]
    else:
        states = run.final_state if track.shape else run.states[-1:]
    frames = final_frames(track)
    return energies, frames, product(dagger(frames), as_columns(states, states.ndim == 3))
