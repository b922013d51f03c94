"""Gradients by the adjoint method: one run forwards, then one pass back through its steps.

The pass back needs the state at the start of each step. A trail of fixed size holds the latest
steps, and earlier ones are run again from checkpoints. No state is ever evolved backwards, which
for an open system would be unstable.
"""

import math
from collections.abc import Callable
from threading import get_ident
from typing import NamedTuple

import numpy as np

from ...._kernels.products import zero_vectors
from ...._kernels.taylor import MAX_ORDER, Trail
from ...._kernels.taylor_adjoint import MAX_PHASE, retreat
from ...._kernels.threads import spread
from ...._progress import progress_bar
from ...systems.schedules.formulas import Formula
from ...systems.states import check_stored
from ..base import Problem, PullBack, Solution
from .ground_spaces import GroundSpaces
from .model import Model
from .stepper import Run

_TRAIL_FLOATS = 2**24  # in the trails of all samples together: 128 MB
_MIN_TRAIL_STEPS, _MAX_TRAIL_STEPS = 4, 4096
_MAX_CHECKPOINTS = 16  # made in one run; the stretch between two of them then makes its own
_SECONDS_PER_RADIAN = 10  # in units of one product with each operator


class _Checkpoint(NamedTuple):
    time: float
    step: float
    state: np.ndarray


class _History:
    """What is kept of one sample's run, so that its steps can be visited in reverse."""

    def __init__(self, capacity: int, size: int) -> None:
        self.trail = Trail(np.zeros(capacity + 1), zero_vectors(capacity, size))
        self.count = 0  # of the steps on the trail
        self.checkpoints: list[_Checkpoint] = []

    def record(self, run: Run, stop: float, report: Callable[[float], object]) -> None:
        """Advance a run, leaving its last steps on the trail and checkpoints for the others."""
        times, states = self.trail
        kept: list[_Checkpoint] = []
        num_trails, stride = 0, 1
        while run.time < stop:
            if num_trails % stride == 0:
                kept.append(_Checkpoint(run.time, run.step, run.state.copy()))
                if len(kept) > _MAX_CHECKPOINTS:
                    kept = kept[::2]
                    stride = 2 * stride
            num_trails += 1
            self.count = 0
            while run.time < stop and self.count < len(states):
                before = run.time
                room = Trail(times[self.count :], states[self.count :])
                self.count += run.take_steps(stop, min(run.steps_per_call, len(room.states)), room)
                report(run.time - before)
        self.checkpoints += kept

    def rewind(self, run: Run) -> bool:
        """Fill the trail with the steps before those that it holds; return False at the start."""
        stop = self.trail.times[0]
        while self.checkpoints and self.checkpoints[-1].time >= stop:
            self.checkpoints.pop()
        if not self.checkpoints:
            return False
        run.time, run.step, run.state[:] = self.checkpoints.pop()
        self.record(run, stop, lambda elapsed: None)
        return True


def differentiate(problem: Problem, values: np.ndarray) -> tuple[Solution, PullBack]:
    """Return the final states for these values, up to a phase, and the way to their gradient."""
    adjoint = _Adjoint(problem, values)
    return adjoint.forwards(), adjoint.pull_back


class _Adjoint:
    """The run forwards and the pass back, for all the samples of a problem."""

    def __init__(self, problem: Problem, values: np.ndarray) -> None:
        self.problem, self.values, self.hamiltonian = problem, values, problem.system
        remedy = "A gradient holds the whole series of one step; use fewer qubits."
        check_stored((MAX_ORDER + 1) * math.prod(problem.state_shape), remedy)
        cache = problem.cache
        if "model" not in cache:
            self.hamiltonian.dependence.require_fixed_jumps()
            cache["ground spaces"] = GroundSpaces(self.hamiltonian)
        if "model" not in cache or not cache["model"].holds(problem.initial):
            cache["model"] = Model(problem)
            cache["model"].generators.tighten_norms()
        self.model: Model = cache["model"]
        self.ground_spaces: GroundSpaces = cache["ground spaces"]
        self.terms, self.generators = self.model.terms, self.model.generators
        self.products = self.generators.products_with_adjoints
        self.course = self.model.plan(self.hamiltonian, values, for_gradient=True)
        capacity = _TRAIL_FLOATS // (len(values) * self.products.size)
        # Room that no run could fill would only take time to clear.
        enough = 2 * (self.course.phase + len(self.course.motion.starts) // len(values)) + 16
        capacity = max(_MIN_TRAIL_STEPS, int(min(capacity, _MAX_TRAIL_STEPS, enough)))
        self._runs: dict[int, Run] = {}  # one for each thread
        self.histories = [_History(capacity, self.products.size) for _ in values]

    def _each_sample(self, work: Callable[[Run, int], None]) -> None:
        def task(first: int, stop: int) -> None:
            run = self._runs.get(get_ident())
            if run is None:
                run = Run(
                    self.products, self.model.shape, self.course, self.problem.tolerance, MAX_PHASE
                )
                self._runs[get_ident()] = run
            for sample in range(first, stop):
                run.begin(sample)
                work(run, sample)

        seconds = _SECONDS_PER_RADIAN * self.course.phase * self.products.seconds
        spread(task, len(self.values), seconds * len(self.values))

    def forwards(self) -> Solution:
        """Run every sample, and keep its history."""
        initial = self.model.project(self.problem.initial_states())
        final = np.empty(initial.shape, complex)

        def work(run: Run, sample: int) -> None:
            run.state[:] = initial[sample]
            self.histories[sample].record(run, 1.0, bar.update)
            final[sample] = run.state

        with progress_bar(len(self.values), "Evolving", self.problem.progress) as bar:
            self._each_sample(work)
        self.states = self.model.embed(final)
        fidelities = None
        if self.problem.needs_fidelities:
            fidelities = self.ground_spaces.fidelities(self.values, self.states)[:, None]
        return Solution(self.states[:, None], fidelities)

    def pull_back(self, costates: np.ndarray | None, weights: np.ndarray | None) -> np.ndarray:
        """Return the gradient of ``Re <costate, state> + weight * fidelity`` for each sample."""
        hamiltonian, values = self.hamiltonian, self.values
        gradient = np.zeros(values.shape)
        seeds = np.zeros_like(self.states)
        if costates is not None:
            seeds += costates
        if weights is not None:
            through_state, through_space = self.ground_spaces.fidelity_slopes(values, self.states)
            seeds += (weights * through_state.T).T
            gradient += weights[:, None] * through_space
        seeds = self.model.project(seeds)
        moments = self._backwards(seeds)

        by_duration = np.zeros(len(values))
        for (_, coefficient), pieces, own in zip(
            self.terms, self.course.pieces, moments, strict=True
        ):
            if hamiltonian.dependence.duration is not None:  # The kernel's coefficients are T f_k.
                coeffs = np.split(pieces.coeffs, pieces.firsts[1:-1])
                for sample, rows in own.items():
                    in_use = coeffs[sample if len(coeffs) > 1 else 0]
                    by_duration[sample] += np.vdot(in_use, rows[:, : in_use.shape[1]])
            if isinstance(coefficient, Formula):
                samples = hamiltonian.dependence.runs(coefficient, values)
                scaled = np.concatenate([T * own[n] for n, T in enumerate(samples.durations)])
                slopes = coefficient.pull_back_pieces(samples, pieces, scaled)
                hamiltonian.dependence.add_gradient(gradient, coefficient, values, slopes)
        hamiltonian.dependence.add_duration_gradient(gradient, values, by_duration)
        if self.problem.starts_in_ground_state:
            at_start = self.model.embed(seeds)
            gradient += self.ground_spaces.start_slopes(values, self.problem.initial, at_start)
        return gradient

    def _backwards(self, costates: np.ndarray) -> list[dict[int, np.ndarray]]:
        """Take the costates to the start, in place.

        Returns:
            By term and by sample, the derivatives by T times each coefficient of each piece.
        """
        wanted = np.zeros(len(self.terms), np.intp)
        for k, (_, coefficient) in enumerate(self.terms):
            if isinstance(coefficient, Formula):
                wanted[k] = coefficient.degree + 1
            elif self.hamiltonian.dependence.duration is not None:
                wanted[k] = coefficient.coeffs.shape[1]
        first_adjoint = 0 if self.generators.is_hermitian else len(self.terms)
        motion = self.course.motion
        longest = max(wanted.tolist())
        found: list[dict[int, np.ndarray]] = [{} for _ in wanted]

        def work(run: Run, sample: int) -> None:
            history = self.histories[sample]
            go_back = run.products.runner(retreat)
            series = zero_vectors(MAX_ORDER + 1, self.products.size)
            slopes = np.zeros((len(wanted), longest))
            moments = np.zeros((len(motion.starts), longest))
            while True:
                run.state[:] = costates[sample]
                for end in range(history.count, 0, -run.steps_per_call):
                    steps = (max(end - run.steps_per_call, 0), end)
                    walk = (motion, run.work, run.settings, history.trail, steps)
                    go_back(first_adjoint, *walk, series, wanted, slopes, moments)
                    bar.update(history.trail.times[end] - history.trail.times[steps[0]])
                costates[sample] = run.state
                if not history.rewind(run):
                    break
            for k, (first, end) in enumerate(self.course.ranges(sample)):
                found[k][sample] = moments[first:end, : wanted[k]].copy()

        with progress_bar(len(self.values), "Gradient", self.problem.progress) as bar:
            self._each_sample(work)
        return found
