"""From a problem to its trajectories, and from those to a solution."""

from functools import partial
from typing import Any, cast

import numpy as np

from .... import _checks
from ...._progress import progress_bar
from ....exceptions import SamplingWarning, warn
from ...equations import Lindblad
from ...mixtures import Reader, read_observable, read_success
from ...outcomes import as_problem, is_problem
from ..base import Method, Problem, Solution
from .ensemble import Ensemble, Trajectories
from .result import TrajectoryEvolution
from .unravelling import Unravelling

MAX_TRAJECTORIES = 10**7
MAX_ATTEMPTS = 10**8
_TOLERANCE = 1e-6  # far below the statistical error of any number of trajectories allowed
_FEWEST_JUMPED = 10  # trajectories, for their spread to be a guide to the error


def _refusal(problem: Problem) -> str | None:
    return None if isinstance(problem.equation, Lindblad) else "it needs jump_operators"


def _solve(problem: Problem, num_trajectories: int | None = None, seed: Any = None) -> Solution:
    if num_trajectories is None:
        raise ValueError(
            "method='trajectories' does not apply, nor does seed, without num_trajectories."
        )
    count = _checks.integer(num_trajectories, "num_trajectories", 2, MAX_TRAJECTORIES)
    seeds = np.random.default_rng(seed).integers(2**63, size=problem.num_samples).tolist()
    readers: list[Reader] = [partial(read_observable, each) for each in problem.observables]
    if is_problem(final := getattr(problem.system, "problem", None)):
        readers.append(partial(read_success, as_problem(final)._optimal_states))

    ensembles, num_jumped = [], count
    with progress_bar(len(seeds), "Batch", problem.progress and len(seeds) > 1) as bar:
        for sample, own_seed in enumerate(seeds):
            unravelling = _unravel(problem, sample)
            attempts = round(count * unravelling.mean_attempts.sum())
            remedy = "Use fewer trajectories, or check the units of the rates."
            _checks.within_limit(attempts, MAX_ATTEMPTS, "The bound on the number of jumps", remedy)
            trajectories = Trajectories(
                unravelling, count, own_seed, problem.n_jobs, problem.progress
            )
            ensembles.append(Ensemble(trajectories, readers, len(seeds)))
            if unravelling.mean_attempts.any():
                num_jumped = min(num_jumped, len(np.unique(ensembles[-1].jumps["trajectory"])))
            bar.update()
    if num_jumped < min(_FEWEST_JUMPED, count / 2):
        warn(
            f"Only {num_jumped} of {count} trajectories jumped, so the errors may be too small. "
            "Raise num_trajectories, or leave it out to solve for the density matrix.",
            SamplingWarning,
        )
    details = {"num_trajectories": count, "_mixtures": tuple(ensembles)}
    return Solution(None, None, _means(problem, ensembles), details, TrajectoryEvolution)


def _unravel(problem: Problem, sample: int) -> Unravelling:
    equation = cast(Lindblad, problem.equation)
    hamiltonian = problem.hamiltonian(sample)
    return Unravelling(
        hamiltonian,
        [jump.operator for jump in equation.jumps],
        equation.rates(hamiltonian),
        problem.initial[sample if len(problem.initial) > 1 else 0],
        problem.times[sample],
        problem.tolerance,
    )


def _means(problem: Problem, ensembles: list[Ensemble]) -> np.ndarray | None:
    """Return the means of the problem's observables, by sample, observable and time."""
    count = len(problem.observables)
    if not count:
        return None
    means = np.array([[each.mean for each in ensemble.averages[:count]] for ensemble in ensembles])
    return means.real if all(each.is_hermitian for each in problem.observables) else means


TRAJECTORIES = Method(
    "trajectories", _refusal, _solve, ("num_trajectories", "seed", "n_jobs"), _TOLERANCE
)
