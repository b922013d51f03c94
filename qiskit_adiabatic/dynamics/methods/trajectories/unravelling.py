"""Draw quantum trajectories by thinning.

A jump with the operator L happens at the rate ``γ(t) |L ψ|²``. Attempts are drawn at the higher
rate ``γ(t) |L|²``, which does not depend on the state, and each succeeds with the ratio of the two.
That is exact, and no time of a jump has to be searched for. Between attempts the state follows
``H - (i / 2) Σ γ L†L`` and is kept normalised.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from qiskit.quantum_info import SparsePauliOp
from scipy.optimize.elementwise import find_root

from ...._cached import cached_property
from ...._kernels.products import Products, zero_vectors
from ...._kernels.trajectories import ATTEMPT, BEGIN, RECORD, Events, run_events
from ...equations.liouvillian import as_matrix
from ...systems.hamiltonian import TimeDependentHamiltonian
from ...systems.schedules import Schedule
from ...systems.states import as_columns
from ...systems.terms import norm_bound
from ..taylor.generators import Generators
from ..taylor.stepper import NO_TRAIL, Course, Run

JUMP = np.dtype([("trajectory", int), ("time", float), ("operator", int)])
_EVENTS_AT_ONCE = 2**16
_RECORDED_AT_ONCE = 2**19  # floats


class Records(NamedTuple):
    """What some trajectories did since the last such report."""

    trajectories: np.ndarray  # for each state
    points: np.ndarray  # the index of each state's time
    states: np.ndarray  # normalised vectors, as rows; they are overwritten later
    jumps: np.ndarray  # of the type JUMP


class Unravelling:
    """A Lindblad equation and its initial state, ready to give trajectories.

    Args:
        hamiltonian: H(t).
        operators: The jump operators, as Pauli sums or matrices.
        rates: The γ of each.
        initial: A vector or a density matrix.
        times: When to record the states.
        tolerance: The error allowed in each trajectory.

    Attributes:
        times: When the states are recorded.
        mean_attempts: The mean number of attempts to jump in one trajectory, by operator.
    """

    def __init__(
        self,
        hamiltonian: TimeDependentHamiltonian,
        operators: Sequence[Any],
        rates: Sequence[Schedule],
        initial: np.ndarray,
        times: np.ndarray,
        tolerance: float,
    ) -> None:
        self.hamiltonian, self.times, self._tolerance = hamiltonian, times, tolerance
        self._operators = list(operators)
        self._rates = list(rates)
        squares = [_square(operator) for operator in operators]
        self._bounds = np.array([norm_bound(square) for square in squares])
        self._areas = {rate: rate.antiderivative() for rate in dict.fromkeys(rates)}
        self.mean_attempts = self._bounds * [self._areas[rate].ends[1] for rate in rates]
        terms = [*hamiltonian.terms, *_decay_terms(squares, rates)]
        self._drift = Generators([operator for operator, _ in terms], (hamiltonian.dim,))
        pieces = [schedule.pieces for _, schedule in terms]
        self._course = Course(self._drift, pieces, np.array([float(hamiltonian.duration)]))
        columns = as_columns(initial, initial.ndim == 2)
        self._weights = np.linalg.norm(columns, axis=0) ** 2
        self._starts = np.ascontiguousarray((columns / np.sqrt(self._weights)).T, complex)

    @cached_property
    def products(self) -> Products:
        """The terms of the effective Hamiltonian, and then the jump operators."""
        return Generators(self._drift.operators + self._operators, self._drift.shape).products

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "products"}

    def draw(self, count: int, seed: np.random.SeedSequence) -> Iterator[Records]:
        """Run some trajectories, and report every tenth of a second or so.

        Args:
            count: The number of trajectories.
            seed: What they all follow from.

        Yields:
            The states and jumps since the last report.

        Raises:
            RuntimeError: If a step becomes too small to move the time.
        """
        generator = np.random.default_rng(seed)
        dim, size = self.hamiltonian.dim, self.products.size
        run = Run(self.products, (dim,), self._course, self._tolerance)
        fixed = (self._course.motion, run.work, run.settings, NO_TRAIL)
        work_through = run.products.runner(run_events)
        initial = zero_vectors(len(self._starts), size)
        initial.view(complex)[:, :dim] = self._starts
        out = zero_vectors(min(count * len(self.times), 1 + _RECORDED_AT_ONCE // size), size)
        batch = math.ceil(_EVENTS_AT_ONCE / (1 + len(self.times) + self.mean_attempts.sum()))
        for first in range(0, count, batch):
            owners, events = self._events(min(batch, count - first), generator)
            position = 0
            while position < len(owners):
                stop, run.time, run.step, filled = work_through(
                    *fixed, events, initial, out, position, run.time, run.step, run.steps_per_call
                )
                if run.time + run.step == run.time:
                    raise RuntimeError("H(t) is too large for a step to resolve.")
                done = np.arange(position, stop)
                recorded, jumped = done[events.kinds[done] == RECORD], done[events.succeeded[done]]
                jumps = np.empty(len(jumped), JUMP)
                jumps["trajectory"] = first + owners[jumped]
                jumps["time"] = self._real_times(events.times[jumped])
                jumps["operator"] = events.targets[jumped] - len(self._drift.operators)
                states = out.view(complex)[:filled, :dim]
                yield Records(first + owners[recorded], events.targets[recorded], states, jumps)
                position = stop

    def _events(self, count: int, generator: np.random.Generator) -> tuple[np.ndarray, Events]:
        """Draw the events of some trajectories; return them, and the trajectory of each."""
        everyone = np.arange(count)
        num_points = len(self.times)
        fractions = (self.times - self.hamiltonian.start) / (self.hamiltonian.duration or 1)
        fractions = fractions.clip(0, 1)
        starts = generator.choice(len(self._weights), count, p=self._weights / self._weights.sum())

        attempts = generator.poisson(self.mean_attempts.clip(0), (count, len(self._rates)))
        owners, channels = np.divmod(
            np.arange(attempts.size).repeat(attempts.ravel()), attempts.shape[1]
        )
        moments, chances = generator.random((2, len(owners)))
        for rate, area in self._areas.items():
            if not rate.is_constant:
                own = np.array([other is rate for other in self._rates])[channels]
                moments[own] = _reach(area, moments[own])
        in_time = moments < fractions[-1]
        owners, channels, moments = owners[in_time], channels[in_time], moments[in_time]

        trajectories = np.concatenate([everyone, owners, everyone.repeat(num_points)])
        times = np.concatenate([np.zeros(count), moments, np.tile(fractions, count)])
        kinds = np.repeat([BEGIN, ATTEMPT, RECORD], [count, len(owners), count * num_points])
        jumps = len(self._drift.operators) + channels
        targets = np.concatenate([starts, jumps, np.tile(np.arange(num_points), count)])
        thresholds = np.zeros(len(kinds))
        thresholds[kinds == ATTEMPT] = chances[in_time] * self._bounds[channels]
        order = np.lexsort([times, trajectories])
        succeeded = np.zeros(len(order), bool)
        events = Events(times[order], kinds[order], targets[order], thresholds[order], succeeded)
        return trajectories[order], events

    def _real_times(self, fractions: np.ndarray) -> np.ndarray:
        return self.hamiltonian.start + self.hamiltonian.duration * fractions


def _square(operator: Any) -> Any:
    """Return L†L."""
    if isinstance(operator, SparsePauliOp):
        square = operator.adjoint().dot(operator).simplify(atol=0, rtol=0)
        return SparsePauliOp(square.paulis, square.coeffs.real)
    return operator.conj().T @ operator


def _decay_terms(squares: list[Any], rates: Sequence[Schedule]) -> list[tuple[Any, Schedule]]:
    """Return the terms of ``-(i / 2) Σ γ L†L``: one for each rate that varies, one for the rest."""
    one = Schedule.constant(1.0, rates[0].start, rates[0].duration)
    by_rate: dict[Schedule, list[Any]] = {}
    for square, rate in zip(squares, rates, strict=True):
        if rate.is_constant:
            square = square * rate.ends[0]
            rate = one
        by_rate.setdefault(rate, []).append(square * -0.5j)
    terms = []
    for rate, parts in by_rate.items():
        if all(isinstance(part, SparsePauliOp) for part in parts):
            terms.append((SparsePauliOp.sum(parts), rate))
        else:
            first, *others = map(as_matrix, parts)
            terms.append((sum(others, first), rate))
    return terms


def _reach(area: Schedule, shares: np.ndarray) -> np.ndarray:
    """Return the fractions of the duration at which a rising integral reaches these shares."""
    levels = shares * area.ends[1]
    bracket = (np.zeros(len(shares)), np.ones(len(shares)))
    return find_root(lambda x, level: area.at_fractions(x) - level, bracket, args=(levels,)).x
