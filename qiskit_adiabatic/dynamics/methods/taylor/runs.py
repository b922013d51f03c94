"""Run a problem, or a batch of them, by Taylor series."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ...._kernels.taylor_batch import GROUP, Batch, run_batch
from ...._kernels.threads import num_threads, spread
from ...._progress import progress_bar
from ..base import Problem, Record, Solution
from .model import Model
from .stepper import ERROR_SHARE, Course, Run, trace_phases

_MAX_LANE_ENTRIES = 64  # in a state, for a batch to run with a sample in each vector lane
_SAMPLES_AT_ONCE = 64 * GROUP  # enough to hide Python's overhead, and few enough for the cache
_ENTRIES_AT_ONCE = 2**18  # in the states that wait to be recorded
_MAX_THREADED_ENTRIES = 2**16  # above this, threads share one product and not the samples
_SECONDS_PER_PART = 0.05  # about the longest that a thread should go on without a look at Ctrl-C


def solve(problem: Problem) -> Solution:
    """Return the states, or the observables' means, at the problem's times."""
    record = Record(problem)
    with progress_bar(problem.num_samples, "Evolving", problem.progress) as bar:
        if problem.is_track:  # Each sample has its own control fields.
            for sample in range(problem.num_samples):
                part = problem.part(slice(sample, sample + 1))
                part = replace(part, system=problem.hamiltonian(sample), timing=None)
                _Solver(part, record, sample, bar.update).run()
        else:
            _Solver(problem, record, 0, bar.update).run()
    return record.solution()


class _Solver:
    """Runs the samples of one ``TimeDependentHamiltonian``, in parts that threads share out."""

    def __init__(
        self, problem: Problem, record: Record, offset: int, report: Callable[[float], object]
    ) -> None:
        self.problem, self.record, self.offset, self.report = problem, record, offset, report
        self.model = Model(problem)
        self.generators, self.entries = self.model.generators, self.model.entries
        self.initial = problem.initial_states()
        self.is_stopped = False

    def run(self) -> None:
        num_samples, points = self.problem.times.shape
        if num_samples == 1:
            self._one_by_one(slice(0, 1))
            return
        if self.entries <= _MAX_LANE_ENTRIES:
            work = self._in_lanes
            groups = max(
                1, _ENTRIES_AT_ONCE // (GROUP * points * math.prod(self.problem.state_shape))
            )
            size = min(_SAMPLES_AT_ONCE, GROUP * groups)
        else:
            work = self._one_by_one
            size = min(GROUP, math.ceil(num_samples / num_threads()))
        parts = [slice(first, first + size) for first in range(0, num_samples, size)]

        def task(first: int, stop: int) -> None:
            try:
                for part in parts[first:stop]:
                    work(part)
            except BaseException:
                self.is_stopped = True  # tells the other threads, which Ctrl-C does not reach
                raise

        if self.entries > _MAX_THREADED_ENTRIES:
            task(0, len(parts))
        else:
            spread(task, len(parts), _SECONDS_PER_PART * len(parts))

    def _plan(self, part: slice) -> tuple[Course, np.ndarray]:
        """Return the course of some samples, and their times as fractions of their durations."""
        hamiltonian, times = self.problem.system, self.problem.times[part]
        if hamiltonian.shape and len(times) < hamiltonian.shape[0]:
            hamiltonian = hamiltonian[part]
        course = self.model.plan(hamiltonian, np.empty((len(times), 0)))
        durations = np.where(course.durations > 0, course.durations, np.inf)[:, None]
        fractions = ((times - hamiltonian.start) / durations).clip(0, 1)
        return course, np.where(times >= hamiltonian.start + durations, 1.0, fractions)

    def _put(self, sample: int, point: int, states: np.ndarray, phases: np.ndarray | None) -> None:
        if phases is not None:
            states *= phases[..., None]
        self.record.put(self.offset + sample, point, self.model.embed(states))

    def _phases(self, course: Course, fractions: np.ndarray) -> np.ndarray | None:
        has_traces = self.generators.traces.any()
        return trace_phases(self.generators, course, fractions) if has_traces else None

    def _in_lanes(self, part: slice) -> None:
        course, fractions = self._plan(part)
        states = np.empty((*fractions.shape, *self.model.shape), complex)
        initial = (
            self.model.project(self.initial[part])
            .reshape(len(states), -1)
            .astype(complex, order="C")
        )
        out = states.reshape(*fractions.shape, -1)
        durations = np.array(course.durations)
        batch = Batch(course.firsts, durations, fractions, initial.view(float), out.view(float))
        error_rate = ERROR_SHARE * self.problem.tolerance
        steps = run_batch(self.generators.rows, course.motion, batch, error_rate, course.first_step)
        done = 0
        for reached in steps:
            if self.is_stopped:
                return
            self.report(reached - done)
            done = reached
        self._put(part.start, 0, states, self._phases(course, fractions))

    def _one_by_one(self, part: slice) -> None:
        course, fractions = self._plan(part)
        shape = self.model.shape
        phases = self._phases(course, fractions)
        run = Run(self.generators.products, shape, course, self.problem.tolerance)
        points = fractions.shape[1]
        entries = math.prod(self.problem.state_shape)
        block = np.empty((1, min(points, 1 + _ENTRIES_AT_ONCE // entries), *shape), complex)
        for sample, stops in enumerate(fractions.tolist()):
            run.begin(sample)
            run.state[:] = self.model.project(self.initial[part][sample : sample + 1])[0]
            for first in range(0, points, block.shape[1]):
                some = stops[first : first + block.shape[1]]
                for point, stop in enumerate(some):
                    while run.time < stop:
                        if self.is_stopped:
                            return
                        before = run.time
                        run.take_steps(stop, run.steps_per_call)
                        self.report((run.time - before) / stops[-1])
                    block[0, point] = run.state
                own = None if phases is None else phases[sample, first : first + len(some)]
                self._put(part.start + sample, first, block[:, : len(some)], own)
