"""The one entry point for finite-time runs."""

import math
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from typing import Any

import joblib
import numpy as np
from numpy.typing import ArrayLike

from .._jobs import run_jobs
from .._kernels.threads import one_blas_thread
from .._progress import progress_bar
from ..algebra import OperatorLike
from ..algebra.states import StateLike, subsystem_dims
from . import problems
from .methods import Method, Problem, Solution
from .methods.turning_frame import track_fidelities
from .result import Evolution, plain
from .systems.hamiltonian import TimeDependentHamiltonian
from .systems.states import as_observables, check_record, check_state_size
from .systems.timings import Timing
from .systems.track import Track

_PARTS_PER_WORKER = 4  # so that the workers finish at about the same time, and the bar moves
_MAX_TINY_DIM = 4  # BLAS starts no thread for such a run, and limiting it would take a tenth of it


def evolve(
    system: Track | TimeDependentHamiltonian | Sequence[Track | TimeDependentHamiltonian],
    timing: Timing | None = None,
    *,
    initial_state: StateLike | None = None,
    times: ArrayLike | None = None,
    num_points: int | None = None,
    observables: Sequence[OperatorLike] | None = None,
    jump_operators: Sequence[Any] = (),
    bath: Any = None,
    couplings: Sequence[OperatorLike] | None = None,
    num_trajectories: int | None = None,
    seed: Any = None,
    method: str = "auto",
    tolerance: float | None = None,
    n_jobs: int | None = None,
    progress: bool = True,
    **settings: Any,
) -> Any:
    """Solve ``i ψ' = H(t) ψ``, or a master equation if there is an environment.

    With jump operators the equation is ``ρ' = -i[H, ρ] + Σ γ(t) (L ρ L† - {L†L, ρ} / 2)``.

    Args:
        system: A ``TimeDependentHamiltonian`` or a ``Track``, either of which may be a batch; or a
            list of unrelated ones.
        timing: How fast a track is followed. A time-dependent Hamiltonian takes none.
        initial_state: A ``Statevector``, ``DensityMatrix``, array, label, circuit, or the number of
            a basis level. The default is the ground state at the start, which must then be unique.
        times: When to record the state, in ascending order. By default only at the end.
        num_points: Record at this many even times instead, from the start to the end.
        observables: Record the means of these operators, and keep only the last state. They need
            not be Hermitian.
        jump_operators: The L, for which γ is 1, and ``(L, γ)`` pairs. The rate γ may be a number, a
            function of time or samples. For ``f(t) L``, it is ``abs(f(t))**2``.
        bath: A thermal bath such as ``OhmicBath``, which selects the adiabatic master equation.
        couplings: The operators through which the bath acts, each with a bath of its own.
        num_trajectories: Average this many quantum trajectories, in place of a density matrix.
        seed: Fixes the trajectories' random numbers.
        method: ``"auto"``, or a method's name. ``"exact"`` and ``"magnus"`` follow a closed track
            in its turning frame, at a constant speed and along ramps, and ``"runge_kutta"`` one
            with jump operators. ``"taylor"`` sums the series of any H(t). ``"interaction"`` and
            ``"lowest_levels"`` are for a bath, and ``"trajectories"`` for ``num_trajectories``.
            ``"ode"`` is SciPy's DOP853, which is slow but checks the others.
        tolerance: The error aimed for in the final state, in the Euclidean norm of its entries. By
            default it is 1e-9, unless the method has a default of its own.
        n_jobs: Share a list, a batch or trajectories among this many joblib workers; -1 is one for
            each core. Under ``joblib.parallel_config("dask")`` they are a cluster's. A batch uses
            all the cores of this machine without it.
        progress: Whether a long run shows a bar.
        **settings: Further keywords that an equation or a method reads: ``num_levels`` and
            ``max_leakage`` for a bath, or ``perturbation``, a static term added to a track's H.

    Returns:
        An ``Evolution``; or, for a list of systems, a list of them.

    Raises:
        TypeError: If an argument is of the wrong kind.
        ValueError: If sizes do not match, a limit is passed, or the method would ignore a setting.

    >>> from qiskit_adiabatic import ConstantSpeed
    >>> evolve(Track(None, [("Y", 1.0), ("X", 0.5)]), ConstantSpeed(g=20))
    Evolution(method='exact', dim=2, duration=30, fidelity=0.99...)
    >>> rabi = TimeDependentHamiltonian([("X", np.pi / 2)], duration=1)
    >>> evolve(rabi, initial_state=0, times=[1 / 3, 1], observables=["Z"]).expectation_values
    array([[ 0.5, -1. ]])
    """
    settings |= {"jump_operators": jump_operators, "bath": bath, "couplings": couplings}
    settings |= {"num_trajectories": num_trajectories, "seed": seed}
    settings = problems.given(settings)
    if isinstance(system, list | tuple):
        settings |= {"initial_state": initial_state, "times": times, "num_points": num_points}
        settings |= {"observables": observables, "method": method, "tolerance": tolerance}
        return _evolve_each(system, timing, settings, n_jobs, progress)

    system = problems.read_system(system, timing)
    start, durations = problems.spans_of(system, timing)
    wanted = problems.read_times(start, durations, times, num_points)
    recorded = wanted
    if isinstance(system, Track) and times is not None:
        recorded = np.column_stack([wanted, durations])
    equation, settings = problems.choose_equation(system.dim, settings)
    readers = as_observables(observables, system.dim)
    if equation.has_terms and not settings:  # Refuse now, before a ground state is searched for.
        check_record(system.dim, equation.is_mixed, recorded.shape, len(readers))
    with nullcontext() if system.dim <= _MAX_TINY_DIM and not system.shape else one_blas_thread():
        initial = problems.read_initial(system, initial_state)
        if initial.ndim == 3:
            check_state_size(system.dim, is_mixed=True)
            equation.is_mixed = True
        problem = Problem(system, timing, equation, initial, recorded, readers, progress=progress)
        chosen, problem = problems.choose_method(problem, method, settings, tolerance)
        solution = _solve(chosen, problem, settings, n_jobs)
        return _result(chosen, problem, solution, wanted.shape[1], subsystem_dims(initial_state))


def _evolve_each(
    systems: Sequence[Any], timing: Any, settings: dict, n_jobs: int | None, progress: bool
) -> list[Evolution]:
    for system in systems:
        problems.read_system(system, timing)
    run = partial(evolve, progress=False, **settings)
    results = []
    with progress_bar(len(systems), "Systems", progress) as bar:
        for result in run_jobs(run, [(system, timing) for system in systems], n_jobs):
            results.append(result)
            bar.update()
    return results


def _solve(method: Method, problem: Problem, settings: dict, n_jobs: int | None) -> Solution:
    """Run the method: here, or on parts of the batch in joblib's workers.

    Returns:
        The solution for the whole batch.

    Raises:
        ValueError: If there is nothing to share among the workers.
    """
    if n_jobs is None or "n_jobs" in method.keywords:
        return method.solve(replace(problem, n_jobs=n_jobs), **settings)
    if not problem.system.shape:
        raise ValueError("n_jobs is for a list of systems, a batch or trajectories; leave it out.")
    size = math.ceil(problem.num_samples / (_PARTS_PER_WORKER * joblib.effective_n_jobs(n_jobs)))
    silent = replace(problem, progress=False)
    parts = [(silent.part(slice(n, n + size)),) for n in range(0, problem.num_samples, size)]
    found = []
    with progress_bar(len(parts), "Batch", problem.progress) as bar:
        for solution in run_jobs(partial(method.solve, **settings), parts, n_jobs):
            found.append(solution)
            bar.update()

    def joined(arrays: list[Any]) -> Any:
        return np.concatenate(arrays) if isinstance(arrays[0], np.ndarray) else arrays[0]

    return Solution(
        joined([solution.states for solution in found]),
        joined([solution.fidelities for solution in found]),
        joined([solution.expectations for solution in found]),
        {key: joined([solution.details[key] for solution in found]) for key in found[0].details},
        found[0].result_type,
    )


def _result(
    method: Method, problem: Problem, solution: Solution, points: int, dims: tuple[int, ...] | None
) -> Evolution:
    """Fill in what the method left out, and keep the first ``points`` times."""
    states, fidelities, means = solution.states, solution.fidelities, solution.expectations
    has_all_states = states is not None and states.shape[1] == problem.times.shape[1]
    if has_all_states:
        if problem.is_track and fidelities is None:
            fidelities = track_fidelities(problem, states)
        if problem.observables and means is None:
            is_mixed = states.ndim == 4
            means = np.stack([each.means(states, is_mixed) for each in problem.observables], axis=1)
        states = (
            states[:, points - 1 : points].copy() if problem.observables else states[:, :points]
        )

    def own(array: Any) -> Any:
        """Drop the axis of the samples, unless the system is a batch."""
        if problem.system.shape or not isinstance(array, np.ndarray):
            return array
        return array[0] if array.ndim > 1 else plain(array[0])

    return (solution.result_type or Evolution)(
        problem.system,
        method.name,
        own(problem.times[:, :points]),
        own(states),
        None if fidelities is None else own(fidelities[:, :points]),
        equation=problem.equation.name,
        timing=problem.timing,
        expectation_values=None if means is None else own(means[..., :points]),
        _observables=problem.observables,
        _dims=dims,
        **{key: own(value) for key, value in solution.details.items()},
    )
