"""Figures of schedules, and of the search for better ones."""

from typing import Any

import numpy as np

from ..dynamics import OptimizedSchedule, TimeDependentHamiltonian
from ._axes import axes

_NUM_POINTS = 501
_SMALLEST_INFIDELITY = 1e-12  # stands in for zero on a logarithmic axis


def plot_schedule(protocol: TimeDependentHamiltonian | OptimizedSchedule, *, ax: Any = None) -> Any:
    """Draw s against time for an annealing sweep, or else every coefficient that varies.

    Args:
        protocol: A Hamiltonian; or what ``optimize_schedule`` returned for one, whose starting
            point is then dashed. Of a batch, the first sample is drawn.
        ax: The axes to draw on; by default those of a new figure.

    Returns:
        The axes.

    Raises:
        TypeError: If the protocol has no ``TimeDependentHamiltonian``.

    >>> sweep = TimeDependentHamiltonian.annealing("X", "Z", 10, [0, 0.6, 0.6, 1])
    >>> plot_schedule(sweep).get_ylabel()
    's'
    """
    is_optimized = isinstance(protocol, OptimizedSchedule)
    system: Any = protocol.system if is_optimized else protocol  # type: ignore[union-attr]
    if not isinstance(system, TimeDependentHamiltonian):
        raise TypeError(
            f"protocol must be or hold a TimeDependentHamiltonian, got {type(system).__name__}. "
            "For a track, use plot_control_fields."
        )
    ax = axes(ax)
    system = system[0] if system.shape else system
    curves = [(f"$f_{{{k}}}$", k) for k, f in enumerate(system.schedules) if not f.is_constant]
    if system.s is not None:
        curves = [("optimised" if is_optimized else "s", None)]  # type: ignore[list-item]
    for label, index in curves:
        (line,) = ax.plot(*_curve(system, index), label=label)
        if isinstance(protocol, OptimizedSchedule):
            start = _curve(protocol.initial_system, index)
            name = "start" if label == curves[-1][0] else None
            ax.plot(*start, "--", color=line.get_color(), alpha=0.4, label=name)
    ax.set(xlabel="Time", ylabel="Coefficient" if system.s is None else "s")
    if len(ax.lines) > 1:
        ax.legend()
    return ax


def _curve(system: TimeDependentHamiltonian, index: int | None) -> tuple[np.ndarray, np.ndarray]:
    """Return times and values of one coefficient, or of s, with every corner among them."""
    system = system[0] if system.shape else system
    schedule: Any = system.s if index is None else system.schedules[index]
    times = np.union1d(np.linspace(system.start, system.stop, _NUM_POINTS), schedule.edges)
    return times, schedule(times)


def plot_convergence(result: OptimizedSchedule, *, ax: Any = None) -> Any:
    """Draw the infidelity, or the mean that was minimised, after each iteration.

    Args:
        result: What ``optimize_schedule`` returned.
        ax: The axes to draw on; by default those of a new figure.

    Returns:
        The axes.

    >>> from qiskit_adiabatic import optimize_schedule
    >>> best = optimize_schedule(TimeDependentHamiltonian.annealing("X", "Z", 3), num_knots=4)
    >>> plot_convergence(best).get_ylabel()
    'Infidelity'
    """
    ax = axes(ax)
    if result.fidelity is None:
        ax.plot(result.history)
    else:
        ax.semilogy(np.maximum(1 - result.history, _SMALLEST_INFIDELITY))
    ax.set(xlabel="Iteration", ylabel="Mean" if result.fidelity is None else "Infidelity")
    ax.locator_params(axis="x", integer=True)
    return ax
