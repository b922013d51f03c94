"""SciPy's DOP853 on any equation. It shares no step with the other methods, so it checks them."""

from collections.abc import Callable, Iterator

import numpy as np
from scipy.integrate import DOP853

from ..._progress import progress_bar
from ..equations import Schrodinger
from ..equations.base import Derivative
from ..systems.hamiltonian import TimeDependentHamiltonian
from ..systems.terms import norm_bound
from .base import Method, Problem, Record, Solution
from .taylor import check_phase
from .turning_frame import drive_and_times

_TIGHTEST = 3e-14  # SciPy's limit on the relative tolerance of one step
_FEWEST_STEPS = 100  # how many steps' errors are taken to add up, beside one for each radian


def _solve(problem: Problem) -> Solution:
    record = Record(problem)
    initial = problem.initial_states()
    # A closed track needs no control fields, which would limit its size.
    is_closed_track = problem.is_track and isinstance(problem.equation, Schrodinger)
    with progress_bar(problem.num_samples, "Evolving", problem.progress) as bar:
        for sample in range(problem.num_samples):
            if is_closed_track:
                drive, times = drive_and_times(problem, sample)
                states = drive.integrate(initial[sample], times, problem.tolerance)
                record.put(sample, 0, states[None])
                bar.update()
            else:
                for point, state in enumerate(
                    _states(problem, sample, initial[sample], bar.update)
                ):
                    record.put(sample, point, state[None, None])
    return record.solution()


def _states(
    problem: Problem, sample: int, state: np.ndarray, report: Callable[[float], object]
) -> Iterator[np.ndarray]:
    """Yield one sample's state at each of its times. The solver restarts at every edge."""
    hamiltonian = problem.hamiltonian(sample)
    derivative = problem.equation.derivative(hamiltonian)
    edges, phase = _edges_and_phase(problem, hamiltonian)
    tolerance = max(problem.tolerance / (_FEWEST_STEPS + phase), _TIGHTEST)
    now = hamiltonian.start
    for time in problem.times[sample].clip(hamiltonian.start, hamiltonian.stop):
        for stop in np.append(edges[(now < edges) & (edges < time)], time):
            if now < stop:
                for elapsed, reached in _steps(derivative, state, now, stop, tolerance):
                    state = reached
                    report(elapsed / hamiltonian.duration)
                now = stop
        yield state


def _edges_and_phase(problem: Problem, hamiltonian: TimeDependentHamiltonian) -> tuple:
    """Return the times between which all coefficients are smooth, and a bound on the phase."""
    terms = problem.equation.terms(hamiltonian) if problem.equation.has_terms else hamiltonian.terms
    edges = np.unique(np.concatenate([schedule.edges for _, schedule in terms]))
    norm = sum(norm_bound(operator.data) * f.mean_size for operator, f in hamiltonian.terms)
    check_phase(norm * hamiltonian.duration)
    return edges, norm * hamiltonian.duration


def _steps(
    derivative: Derivative, state: np.ndarray, first: float, last: float, tolerance: float
) -> Iterator[tuple[float, np.ndarray]]:
    """Yield the length of each step between two times, and the state after it.

    Raises:
        RuntimeError: If SciPy gives up.
    """
    margin = min(8 * np.spacing(max(abs(first), abs(last))), (last - first) / 2)

    def slope(time: float, flat: np.ndarray) -> np.ndarray:
        inside = min(max(time, first + margin), last - margin)  # clear of a jump at either end
        return derivative(inside, flat.reshape(state.shape)).ravel()

    # SciPy measures the root mean square of the entries, not their Euclidean norm.
    absolute = tolerance / state.size**0.5
    solver = DOP853(slope, first, state.ravel(), last, rtol=tolerance, atol=absolute)
    while solver.status == "running":
        message = solver.step()
        if solver.status == "failed":
            raise RuntimeError(f"The integration failed at t = {solver.t:g}: {message}")
        yield solver.step_size, solver.y.reshape(state.shape)


ODE = Method("ode", lambda problem: None, _solve)
