"""SciPy's DOP853 on any equation. It shares no step with the other methods, so it checks them."""

from collections.abc import Iterator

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
    record, initial = Record(problem), problem.initial_states()
    with progress_bar(problem.num_samples, "Evolving", problem.progress) as bar:
        for sample, times in enumerate(problem.times):
            if problem.is_track and isinstance(problem.equation, Schrodinger):
                # These need no control fields, which limit the size.
                drive, times = drive_and_times(problem, sample)
                states = drive.integrate(initial[sample], times, problem.tolerance)
                record.put(sample, 0, states[None])
                bar.update()
                continue
            hamiltonian = problem.hamiltonian(sample)
            times = times.clip(hamiltonian.start, hamiltonian.stop)
            derivative = problem.equation.derivative(hamiltonian)
            edges, phase = _edges_and_phase(problem, hamiltonian)
            tolerance = max(problem.tolerance / (_FEWEST_STEPS + phase), _TIGHTEST)
            point = 0
            for time, state in _steps(
                derivative, initial[sample], np.union1d(edges, times), tolerance
            ):
                while point < len(times) and times[point] <= time:
                    record.put(sample, point, state[None, None])
                    point += 1
                if point == len(times):
                    break
                bar.update(sample + (time - hamiltonian.start) / hamiltonian.duration - bar.n)
    return record.solution()


def _edges_and_phase(problem: Problem, hamiltonian: TimeDependentHamiltonian) -> tuple:
    """Return the times between which all coefficients are smooth, and a bound on the phase."""
    terms = problem.equation.terms(hamiltonian) if problem.equation.has_terms else hamiltonian.terms
    edges = np.concatenate([schedule.edges for _, schedule in terms])
    norm = sum(norm_bound(operator.data) * f.mean_size for operator, f in hamiltonian.terms)
    check_phase(norm * hamiltonian.duration)
    return edges, norm * hamiltonian.duration


def _steps(
    derivative: Derivative, state: np.ndarray, edges: np.ndarray, tolerance: float
) -> Iterator[tuple[float, np.ndarray]]:
    """Yield the time and the state at the start and after each step. It restarts at every edge.

    Raises:
        RuntimeError: If SciPy gives up.
    """
    yield edges[0], state
    for first, last in zip(edges, edges[1:], strict=False):
        margin = min(4 * np.spacing(abs(edges).max()), (last - first) / 2)  # clear of any jump

        def slope(
            time: float,
            flat: np.ndarray,
            inside: tuple = (first + margin, last - margin),
            shape: tuple = state.shape,
        ) -> np.ndarray:
            return derivative(min(max(time, inside[0]), inside[1]), flat.reshape(shape)).ravel()

        # SciPy measures the root mean square of the entries, not their Euclidean norm.
        absolute = tolerance / state.size**0.5
        solver = DOP853(slope, first, state.ravel(), last, rtol=tolerance, atol=absolute)
        while solver.status == "running":
            message = solver.step()
            if solver.status == "failed":
                raise RuntimeError(f"The integration failed at t = {solver.t:g}: {message}")
            state = solver.y.reshape(state.shape)
            yield solver.t, state


ODE = Method("ode", lambda problem: None, _solve)
