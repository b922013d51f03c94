"""The methods that are only for tracks, as entries of the table of methods."""

import hashlib
import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from ..._progress import ProgressBar, progress_bar
from ..equations import Equation, Lindblad, Perturbed, Schrodinger
from ..systems.drive import Drive
from ..systems.states import as_columns, check_stored, dagger, from_columns
from ..systems.timings import Timing, durations_of
from ..systems.track import Track
from .base import Method, Problem, PullBack, Solution
from .exact import follow
from .propagators import ENTRIES
from .track_gradients import ParameterisedRun, TrackSimulator, parameter_columns
from .track_gradients.lindblad import MAX_OPEN_DIM, constant_jumps

_OPEN_ENTRIES = ENTRIES // 16  # an open run takes far longer, and the bar should move


def simulator_for(
    track: Track,
    timing: Timing,
    equation: Equation,
    initial: np.ndarray,
    tolerance: float,
    observables: Sequence[np.ndarray] | None = None,
) -> TrackSimulator:
    """Return a simulator that reads these observables, or else keeps the final states."""
    jumps = constant_jumps(equation) if isinstance(equation, Lindblad) else []
    assert jumps is not None
    return TrackSimulator(
        track.hamiltonian,
        timing,
        observables or (),
        jumps,
        tolerance=tolerance,
        perturbation=equation.perturbation.matrix if isinstance(equation, Perturbed) else None,
        columns=as_columns(initial, initial.ndim == 2),
        keeps_states=observables is None,
        wide_track=track,
    )


def _simulator(problem: Problem) -> TrackSimulator:
    """Return the problem's simulator, which an optimiser's many calls share."""
    key = f"track from {hashlib.sha1(problem.initial.tobytes()).hexdigest()}"
    if key not in problem.cache:
        setting = problem.system, problem.timing, problem.equation
        problem.cache[key] = simulator_for(*setting, problem.initial[0], problem.tolerance)
    return problem.cache[key]


def _closed_refusal(problem: Problem, is_constant: bool) -> str | None:
    if not problem.is_track or not isinstance(problem.equation, Schrodinger):
        return "it is for tracks without an environment"
    if problem.timing.profile.is_constant != is_constant:
        return f"it is for timings whose speed is {'constant' if is_constant else 'shaped'}"
    return None


def _follow(problem: Problem, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    track, timing = problem.system, problem.timing
    durations = durations_of(track, timing)
    return follow(
        track, timing, durations, columns, problem.times, problem.tolerance, problem.progress
    )


def _solve_closed(problem: Problem) -> Solution:
    is_mixed = problem.equation.is_mixed
    count = problem.times.size * math.prod(problem.state_shape)
    check_stored(count, "Lower num_points, or split the batch.")
    columns, fidelities = _follow(problem, as_columns(problem.initial[0], is_mixed))
    return Solution(from_columns(columns, is_mixed), fidelities)


def _unitaries(problem: Problem) -> np.ndarray:
    check_stored(problem.num_samples * problem.system.dim**2, "Split the batch.")
    return _follow(problem, np.eye(problem.system.dim))[0][:, -1]


def _open_refusal(problem: Problem) -> str | None:
    equation: Any = problem.equation
    if not problem.is_track or type(equation) not in (Lindblad, Perturbed):
        return "it is for tracks with jump operators or a perturbation"
    if problem.system.dim > MAX_OPEN_DIM:
        return f"the number of levels is above its limit of {MAX_OPEN_DIM}"
    if problem.times.shape[1] > 1:
        return "it finds only the final state"
    if constant_jumps(equation) is None:
        return "it is for constant rates"
    return None


def _solve_open(problem: Problem) -> Solution:
    track, dim = problem.system, problem.system.dim
    simulator = _simulator(problem)
    durations = durations_of(track, problem.timing)
    states = np.empty((problem.num_samples, 1, dim, dim), complex)
    fidelities = np.empty((problem.num_samples, 1))
    # Samples that share their steps should need about as many, so they are sorted by duration.
    order = np.argsort(durations.sum(axis=0))
    stride = max(_OPEN_ENTRIES // dim**2, 16)
    with progress_bar(durations.size, "Rotations", problem.progress) as bar:
        for first in range(0, problem.num_samples, stride):
            rows = order[first : first + stride]
            axes, angles = (track[rows] if track.shape else track).as_arrays()
            times = durations[:, rows].reshape(-1, len(angles), angles.shape[2]).swapaxes(0, 1)
            outcome = simulator.outcome(axes, angles, times, report=partial(_count, bar, len(rows)))
            assert outcome.states is not None
            states[rows, 0] = outcome.states.reshape(-1, dim, dim)
            fidelities[rows, 0] = outcome.fidelity.ravel()
    return Solution(states, fidelities)


def _count(bar: ProgressBar, num_samples: int, fraction: float) -> None:
    bar.update(num_samples * fraction)


def _differentiate(problem: Problem, values: np.ndarray) -> tuple[Solution, PullBack]:
    track, timing = problem.system, problem.timing
    columns = parameter_columns(track, timing)
    # A ramp is run until it converges, so the number of rotations is not known beforehand.
    with progress_bar(None, "Rotations", problem.progress) as bar:
        simulator = _simulator(problem)
        run = ParameterisedRun(
            simulator, track, timing, columns, values, report=lambda n: bar.update(n)
        )
    is_open = isinstance(problem.equation, Lindblad)
    is_mixed = problem.equation.is_mixed

    def pull_back(costates: np.ndarray | None, by_fidelity: np.ndarray | None) -> np.ndarray:
        nonlocal bar
        if costates is not None and not is_open:
            # A closed run holds columns A, and a mixed state is A A†.
            costates = (
                (costates + dagger(costates)) @ run.states if is_mixed else costates[..., None]
            )
        with progress_bar(None, "Rotations back", problem.progress) as bar:
            return run.pull_back(fidelity=by_fidelity, states=costates)

    states = run.states if is_open else from_columns(run.states, is_mixed)
    return Solution(states[:, None], run.fidelity[:, None]), pull_back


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


EXACT = Method(
    "exact",
    lambda problem: _closed_refusal(problem, is_constant=True),
    _solve_closed,
    differentiate=_differentiate,
    unitaries=_unitaries,
)
MAGNUS = Method(
    "magnus",
    lambda problem: _closed_refusal(problem, is_constant=False),
    _solve_closed,
    differentiate=_differentiate,
    unitaries=_unitaries,
)
RUNGE_KUTTA = Method("runge_kutta", _open_refusal, _solve_open, differentiate=_differentiate)
