"""From a problem with a bath to its solution."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, cast

import numpy as np

from .... import _checks
from ...._progress import progress_bar
from ....exceptions import TruncationWarning, warn
from ...equations.davies import Davies, compact
from ...mixtures import Average, MixtureEvolution, Reader, read_observable
from ...result import Evolution
from ...systems.hamiltonian import TimeDependentHamiltonian
from ...systems.states import as_columns
from ..base import Method, Problem, Record, Solution
from .interaction import follow_stretch
from .lowest import LowestLevels, SpanState
from .open_system import OpenSystem
from .stretches import split_run

MAX_AUTOMATIC_WHOLE_DIM = 256  # beyond it, only the lowest levels are kept unless more are needed
DEFAULT_MAX_LEAKAGE = 1e-3


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class BathEvolution(Evolution):
    """The outcome of a run in a bath. It has all that an ``Evolution`` has.

    Attributes:
        num_levels: How many levels were kept.
        leakage: The probability that left those levels, which bounds the error of probabilities
            from leaving the others out. It is zero if all were kept.

    >>> from qiskit_adiabatic import OhmicBath, TimeDependentHamiltonian, evolve
    >>> sweep = TimeDependentHamiltonian.annealing("X", "Z", 20)
    >>> result = evolve(sweep, bath=OhmicBath(eta=0.01, cutoff=20, temperature=0.5))
    >>> result.num_levels, result.leakage
    (2, 0.0)
    """

    num_levels: Any
    leakage: Any


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class TruncatedEvolution(MixtureEvolution, BathEvolution):
    """The outcome of a run in a bath that kept only the lowest levels."""


class _LowRank:
    """The states of one run in its lowest levels, as a ``Mixture``."""

    def __init__(self, states: list[SpanState]) -> None:
        self._states = states
        self.probabilities = (abs(states[-1].columns()) ** 2).sum(axis=1)

    def average(self, reader: Reader, first_point: int) -> Average:
        totals = []
        for point, state in enumerate(self._states[first_point:], first_point):
            vectors = state.columns().T
            totals.append(reader(vectors, np.full(len(vectors), point)).sum())
        return Average(np.array(totals), np.zeros(len(totals)))

    def density_matrices(self, first_point: int) -> np.ndarray:
        all_columns = (state.columns() for state in self._states[first_point:])
        return np.array([columns @ columns.conj().T for columns in all_columns])


def _whole_refusal(problem: Problem) -> str | None:
    if not isinstance(problem.equation, Davies):
        return "it needs a bath"
    if problem.system.dim > MAX_AUTOMATIC_WHOLE_DIM:
        return f"above {MAX_AUTOMATIC_WHOLE_DIM} levels, ask for all of them with num_levels"
    return None


def _lowest_refusal(problem: Problem) -> str | None:
    if not isinstance(problem.equation, Davies):
        return "it needs a bath"
    return "a track keeps all its levels" if problem.is_track else None


def _solve_whole(problem: Problem) -> Solution:
    equation = cast(Davies, problem.equation)
    record = Record(problem)
    couplings = compact(equation.couplings)
    with _reporter(problem) as report:
        for sample, rho in enumerate(problem.initial_states()):
            hamiltonian, times = _hamiltonian_and_times(problem, sample)
            response = equation.response(hamiltonian)
            system = OpenSystem(hamiltonian.terms, couplings, response, problem.tolerance)
            states = _follow_whole(system, hamiltonian, rho, times, partial(report, sample))
            for point, state in enumerate(states):
                record.put(sample, point, state[None, None])
    sizes = {"num_levels": problem.system.dim, "leakage": np.zeros(problem.num_samples)}
    return replace(record.solution(), details=sizes, result_type=BathEvolution)


def _follow_whole(
    system: OpenSystem,
    hamiltonian: TimeDependentHamiltonian,
    rho: np.ndarray,
    times: np.ndarray,
    report: Callable[[float], None],
) -> Iterator[np.ndarray]:
    """Yield the density matrix at each of the times."""
    yield from [rho] * np.count_nonzero(times <= hamiltonian.start)
    for stretch in split_run(hamiltonian, times[-1]):
        wanted = times[(times > stretch.start) & (times <= stretch.stop)]
        for step in follow_stretch(system, stretch, rho, wanted):
            yield from step.states
            report(step.time)
        rho = step.final


def _solve_lowest(
    problem: Problem, num_levels: int | None = None, max_leakage: float = DEFAULT_MAX_LEAKAGE
) -> Solution:
    if num_levels is not None:
        num_levels = _checks.integer(num_levels, "num_levels", 2, problem.system.dim)
    if not 0 < _checks.real(max_leakage, "max_leakage") < 1:
        raise ValueError(f"max_leakage must lie between 0 and 1, got {max_leakage}.")
    if num_levels == problem.system.dim:
        return _solve_whole(problem)

    equation = cast(Davies, problem.equation)
    mixtures, kept, leakages = [], [], []
    with _reporter(problem) as report:
        for sample in range(problem.num_samples):
            hamiltonian, times = _hamiltonian_and_times(problem, sample)
            run = LowestLevels(hamiltonian, equation, problem.tolerance, num_levels, max_leakage)
            initial = problem.initial[sample if len(problem.initial) > 1 else 0]
            columns = as_columns(initial, initial.ndim == 2)
            mixtures.append(_LowRank(run.follow(columns, times, partial(report, sample))))
            kept.append(run.num_levels)
            leakages.append(run.leakage)
    if max(leakages) > max_leakage:
        warn(
            f"A probability of {max(leakages):.2g} leaked out of the lowest {num_levels} levels. "
            "Raise num_levels, or leave it out.",
            TruncationWarning,
        )
    readers = [partial(read_observable, observable) for observable in problem.observables]
    means = np.array([[m.average(reader, 0).mean for reader in readers] for m in mixtures])
    details = {
        "num_levels": np.array(kept),
        "leakage": np.array(leakages),
        "_mixtures": tuple(mixtures),
    }
    return Solution(None, None, means if readers else None, details, TruncatedEvolution)


@contextmanager
def _reporter(problem: Problem) -> Iterator[Callable[[int, float], None]]:
    """Show a bar, and yield the function that moves it to a time of a sample."""
    start = 0.0 if problem.is_track else problem.system.start
    with progress_bar(100, "Evolving in the bath", problem.progress) as bar:

        def report(sample: int, time: float) -> None:
            elapsed = min(1, (time - start) / (problem.times[sample, -1] - start))
            bar.update(max(0, int(100 * (sample + elapsed) / problem.num_samples) - bar.n))

        yield report


def _hamiltonian_and_times(
    problem: Problem, sample: int
) -> tuple[TimeDependentHamiltonian, np.ndarray]:
    """Return one sample's H(t) and its times. A track's may be rounded differently."""
    hamiltonian = problem.hamiltonian(sample)
    return hamiltonian, problem.times[sample].clip(hamiltonian.start, hamiltonian.stop)


INTERACTION = Method("interaction", _whole_refusal, _solve_whole, tolerance=1e-6)
LOWEST_LEVELS = Method(
    "lowest_levels",
    _lowest_refusal,
    _solve_lowest,
    keywords=("num_levels", "max_leakage"),
    tolerance=DEFAULT_MAX_LEAKAGE / 10,
)
