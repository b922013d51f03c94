"""The methods that follow a closed track in the frame that turns with its Hamiltonian."""

import math

import numpy as np

from ..equations import Schrodinger
from ..systems.fields import Drive
from ..systems.states import as_columns, check_stored, from_columns
from ..systems.timings import durations_of
from .base import Method, Problem, Solution
from .exact import follow


def _refusal(problem: Problem, is_constant: bool) -> str | None:
    if not problem.is_track or not isinstance(problem.equation, Schrodinger):
        return "it is for tracks without an environment"
    if problem.timing.profile.is_constant != is_constant:
        return f"it is for timings whose speed is {'constant' if is_constant else 'shaped'}"
    return None


def _solve(problem: Problem) -> Solution:
    track, timing, is_mixed = problem.system, problem.timing, problem.equation.is_mixed
    count = problem.times.size * math.prod(problem.state_shape)
    check_stored(count, "Lower num_points, or split the batch.")
    start = as_columns(problem.initial[0], is_mixed)
    durations = durations_of(track, timing)
    columns, fidelities = follow(
        track, timing, durations, start, problem.times, problem.tolerance, problem.progress
    )
    return Solution(from_columns(columns, is_mixed), fidelities)


def drive_and_times(problem: Problem, sample: int) -> tuple[Drive, np.ndarray]:
    """Return one sample's drive, and its times as they are rounded at the track's corners."""
    track, times = problem.system, problem.times[sample]
    drive = Drive(track[sample] if track.shape else track, problem.timing.pick(sample))
    return drive, drive.edges[-1] * (times / (times[-1] or 1))


def track_fidelities(problem: Problem, states: np.ndarray) -> np.ndarray:
    """Return the weight of the ground space in the states that any method found."""
    fidelities = np.empty(problem.times.shape)
    for sample in range(problem.num_samples):
        drive, times = drive_and_times(problem, sample)
        fidelities[sample] = drive.fidelities(times, states[sample])
    return fidelities


EXACT = Method("exact", lambda problem: _refusal(problem, is_constant=True), _solve)
MAGNUS = Method("magnus", lambda problem: _refusal(problem, is_constant=False), _solve)
