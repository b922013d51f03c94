"""Turn the arguments of ``evolve`` and its relatives into a problem, and pick its method."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .. import _checks
from ..algebra.states import as_state
from .equations import EQUATIONS, Equation
from .methods import METHODS, Method, Problem
from .methods.propagators import MAX_DIM, as_tolerance
from .spectra import ground_state
from .systems.hamiltonian import TimeDependentHamiltonian
from .systems.schedules.schedule import SLACK
from .systems.states import check_levels, check_state_size, check_stored, starting_state
from .systems.timings import broadcast, durations_of
from .systems.track import Track

MAX_POINTS = 2**24


def read_system(system: Any, timing: Any) -> Any:
    """Refuse what is no system, is too large, or has a timing that it cannot use.

    Returns:
        The system. A track becomes a batch if its timing is one.

    Raises:
        TypeError: If it is no system.
        ValueError: If a Hamiltonian has a timing.
    """
    if isinstance(system, Track):
        check_levels(system.dim, MAX_DIM)
        system = broadcast(system, timing)
    elif not isinstance(system, TimeDependentHamiltonian):
        raise TypeError(
            f"system must be a Track or a TimeDependentHamiltonian, got {type(system).__name__}."
        )
    elif timing is not None:
        raise ValueError("timing is for tracks; a TimeDependentHamiltonian has its duration.")
    check_state_size(system.dim, is_mixed=False)
    return system


def given(settings: dict[str, Any]) -> dict[str, Any]:
    """Return the keywords that were set: not to None, nor to an empty list."""
    is_empty = {key: isinstance(v, list | tuple) and not v for key, v in settings.items()}
    return {key: v for key, v in settings.items() if v is not None and not is_empty[key]}


def choose_equation(dim: int, settings: dict[str, Any]) -> tuple[Equation, dict[str, Any]]:
    """Return the equation that the keywords select, and those keywords that are left.

    Raises:
        TypeError: If no equation and no method reads a keyword.
        ValueError: If no one equation reads them all.
    """
    of_equations = {key for equation in EQUATIONS for key in equation.keywords}
    of_methods = {key for method in METHODS for key in method.keywords}
    for key in settings.keys() - of_equations - of_methods:
        raise TypeError(f"No equation or method reads the keyword {key!r}.")
    own = {key: value for key, value in settings.items() if key in of_equations}
    for equation in EQUATIONS:
        if own.keys() <= set(equation.keywords):
            return equation(dim, **own), {k: v for k, v in settings.items() if k not in own}
    raise ValueError(f"No one equation reads all of {', '.join(sorted(own))}; leave some out.")


def choose_method(
    problem: Problem,
    name: str,
    settings: dict[str, Any],
    tolerance: float | None,
    objection: Callable[[Method], str | None] = lambda method: None,
) -> tuple[Method, Problem]:
    """Return the method with this name, or the first that fits, and the problem with a tolerance.

    Raises:
        ValueError: If it does not fit, or would ignore one of the keywords.
    """
    _checks.choice(name, "method", ["auto", *(method.name for method in METHODS)])
    keywords = ", ".join(sorted(settings))
    candidates = [method for method in METHODS if name in ("auto", method.name)]
    if name == "auto":
        candidates = [method for method in METHODS if settings.keys() <= set(method.keywords)]
        if not candidates:
            raise ValueError(f"No one method reads all of {keywords}; leave some out.")
    refusals: list[str] = []
    objections: list[str] = []  # to methods that could solve the problem, which say more
    for method in candidates:
        ignored = sorted(settings.keys() - set(method.keywords))
        refusal = f"it would ignore {', '.join(ignored)}" if ignored else method.refusal(problem)
        reason = refusal or objection(method)
        if reason is None:
            tolerance = as_tolerance(method.tolerance if tolerance is None else tolerance)
            return method, replace(problem, tolerance=tolerance)
        reasons = refusals if refusal else objections
        reasons.append(f"method={method.name!r} does not apply: {reason}.")
    selection = f"The method follows from {keywords}, but " if name == "auto" and settings else ""
    raise ValueError(selection + " ".join(objections or refusals))


def spans_of(system: Any, timing: Any) -> tuple[float, np.ndarray]:
    """Return the time at which a bound system starts, and the duration of each of its samples."""
    if isinstance(system, Track):
        return 0.0, durations_of(system, timing).sum(axis=0)
    system.require_bound("A run")
    return system.start, system.dependence.durations(system.dependence.no_values())


def read_times(
    start: float, durations: np.ndarray, times: ArrayLike | None, num_points: int | None
) -> np.ndarray:
    """Return when to record each sample's state, as ``(samples, points)``.

    Raises:
        ValueError: If the times are out of order or outside the run.
    """
    remedy = "Use fewer times, or split the batch."
    if times is None:
        if num_points is None:
            return start + durations[:, None]
        num_points = _checks.integer(num_points, "num_points", 2, MAX_POINTS)
        check_stored(len(durations) * num_points, remedy)
        return start + durations[:, None] * np.linspace(0, 1, num_points)
    if num_points is not None:
        raise ValueError("Give times or num_points, not both.")
    times = np.atleast_1d(_checks.real_array(times, "times"))
    if times.ndim != 1 or not len(times) or (np.diff(times) < 0).any():
        raise ValueError("times must be one or more times in ascending order.")
    shortest = durations.min()
    if times[0] < start - SLACK * shortest or times[-1] > start + (1 + SLACK) * shortest:
        raise ValueError(
            f"times must lie from {start:g} to {start + shortest:g}, "
            f"got {times[0]:g} to {times[-1]:g}."
        )
    check_stored(len(durations) * len(times), remedy)
    return times.clip(start, start + durations[:, None])


def read_initial(system: Any, state: Any, values: np.ndarray | None = None) -> np.ndarray:
    """Return the first state of all samples or, where their ground states differ, of each."""
    if isinstance(system, Track):
        return starting_state(state, *system.hamiltonian.eigh)[None]
    if state is not None:
        return as_state(state, system.dim)[None]
    if not system.shape and not system.parameters:
        return ground_state(system.reference)[None].astype(complex)
    values = system.dependence.no_values() if values is None else values
    weights = system.dependence.weights_at(values, np.zeros((len(values), 1)))[:, 0]
    distinct, places = np.unique(weights, axis=0, return_inverse=True)
    states = np.array([ground_state(system._snapshots(row[None])) for row in distinct], complex)
    return states if len(states) == 1 else states[places.ravel()]
