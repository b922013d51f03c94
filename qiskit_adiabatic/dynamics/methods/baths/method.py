"""From a problem with a bath to its solution."""

from collections.abc import Callable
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
_TOLERANCE = 1e-6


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


def _refusal(problem: Problem) -> str | None:
    return None if isinstance(problem.equation, Davies) else "it needs a bath"


def _solve(
    problem: Problem, num_levels: int | None = None, max_leakage: float | None = None
) -> Solution:
    dim = problem.system.dim
    if num_levels is not None:
        num_levels = _checks.integer(num_levels, "num_levels", 2, dim)
    if max_leakage is not None and not 0 < _checks.real(max_leakage, "max_leakage") < 1:
        raise ValueError(f"max_leakage must lie between 0 and 1, got {max_leakage}.")
    has_default_size = num_levels is None and max_leakage is None
    keeps_all = num_levels == dim or (has_default_size and dim <= MAX_AUTOMATIC_WHOLE_DIM)
    if problem.is_track and not keeps_all:
        raise ValueError("A track keeps all its levels; leave out num_levels and max_leakage.")

    with progress_bar(100, "Evolving in the bath", problem.progress) as bar:

        def report(sample: int, time: float) -> None:
            first, last = getattr(problem.system, "start", 0.0), problem.times[sample, -1]
            done = (sample + (time - first) / (last - first or 1)) / problem.num_samples
            bar.update(max(0, min(100, int(100 * done)) - bar.n))

        if keeps_all:
            return _solve_whole(problem, report)
        return _solve_lowest(problem, num_levels, max_leakage or DEFAULT_MAX_LEAKAGE, report)


def _solve_whole(problem: Problem, report: Callable[[int, float], None]) -> Solution:
    equation, record = cast(Davies, problem.equation), Record(problem)
    couplings = compact(equation.couplings)
    for sample, rho in enumerate(problem.initial_states()):
        hamiltonian, times = _hamiltonian_and_times(problem, sample)
        system = OpenSystem(
            hamiltonian.terms, couplings, equation.response(hamiltonian), problem.tolerance
        )
        point = int(times.searchsorted(hamiltonian.start, "right"))
        if point:
            record.put(sample, 0, np.broadcast_to(rho, (1, point, *rho.shape)))
        for stretch in split_run(hamiltonian, times[-1]):
            wanted = times[(times > stretch.start) & (times <= stretch.stop)]
            for step in follow_stretch(system, stretch, rho, wanted):
                for state in step.states:
                    record.put(sample, point, state[None, None])
                    point += 1
                report(sample, step.time)
            rho = step.final
    sizes = {"num_levels": problem.system.dim, "leakage": np.zeros(problem.num_samples)}
    return replace(record.solution(), details=sizes, result_type=BathEvolution)


def _solve_lowest(
    problem: Problem,
    num_levels: int | None,
    max_leakage: float,
    report: Callable[[int, float], None],
) -> Solution:
    mixtures, kept, leakages = [], [], []
    for sample in range(problem.num_samples):
        hamiltonian, times = _hamiltonian_and_times(problem, sample)
        equation = cast(Davies, problem.equation)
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


def _hamiltonian_and_times(
    problem: Problem, sample: int
) -> tuple[TimeDependentHamiltonian, np.ndarray]:
    """Return one sample's H(t) and its times. A track's may be rounded differently."""
    hamiltonian = problem.hamiltonian(sample)
    return hamiltonian, problem.times[sample].clip(hamiltonian.start, hamiltonian.stop)


INTERACTION = Method("interaction", _refusal, _solve, ("num_levels", "max_leakage"), _TOLERANCE)
