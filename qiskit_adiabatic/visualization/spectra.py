"""Instantaneous levels and their populations along a sweep or track."""

from typing import Any

import numpy as np

from .. import _checks
from ..dynamics import MinimumGap, Spectrum
from ._axes import axes

_MAX_LEGEND_LEVELS = 10


def plot_spectrum(
    spectrum: Spectrum,
    *,
    gap: MinimumGap | None = None,
    relative: bool = False,
    x: str = "time",
    ax: Any = None,
) -> Any:
    """Plot the levels, following each through its crossings.

    A level is named by its place at the first time. It is dashed where the run cannot reach it.

    Args:
        spectrum: What ``spectrum`` returned.
        gap: What ``minimum_gap`` returned, to mark it.
        relative: Whether to measure energies from the instantaneous ground level.
        x: ``"time"``, or ``"s"`` for the annealing parameter.
        ax: The axes to draw on.

    Returns:
        The axes.

    >>> from qiskit_adiabatic import TimeDependentHamiltonian, spectrum
    >>> sweep = TimeDependentHamiltonian.annealing("X", "Z", duration=10)
    >>> plot_spectrum(spectrum(sweep), x="s").get_xlabel()
    's'
    """
    positions = _positions(spectrum, x)
    order = np.argsort(spectrum.times, kind="stable")
    energies = spectrum.energies - spectrum.energies[:, :1] if relative else spectrum.energies
    followed = np.take_along_axis(energies, spectrum.branches, axis=1)[order]
    reachable = np.take_along_axis(spectrum.reachable, spectrum.branches, axis=1)[order]
    ax = axes(ax)
    marker = "_" if len(positions) == 1 else ""
    for n, (levels, is_reachable) in enumerate(zip(followed.T, reachable.T, strict=True)):
        label = f"level {n}" if followed.shape[1] <= _MAX_LEGEND_LEVELS else None
        solid = np.where(is_reachable, levels, np.nan)
        if is_reachable.all() or (is_reachable[1:] & is_reachable[:-1]).any():
            (line,) = ax.plot(positions[order], solid, marker=marker, label=label)
            if not is_reachable.all():
                ax.plot(positions[order], levels, "--", color=line.get_color())
        else:
            ax.plot(positions[order], levels, "--", marker=marker, label=label)
    if not reachable.all():
        ax.plot([], [], "--", color="gray", label="out of reach")
    if gap is not None:
        # The gap starts from the lowest level that can be reached, which need not be the lowest.
        lowest = np.take_along_axis(energies, spectrum.reachable.argmax(axis=1)[:, None], axis=1)
        bottom = np.interp(gap.time, spectrum.times[order], lowest[order, 0])
        symbol, place = ("s", gap.s) if x == "s" else ("t", gap.time)
        label = f"gap {gap.gap:.3g} at {symbol} = {place:.3g}"
        ax.plot([place, place], [bottom, bottom + gap.gap], "k_-", label=label)
    ax.set(xlabel=x, ylabel="energy above the ground level" if relative else "energy")
    if ax.get_legend_handles_labels()[0]:
        ax.legend(fontsize="small")
    return ax


def plot_populations(spectrum: Spectrum, result: Any, *, x: str = "time", ax: Any = None) -> Any:
    """Plot the probability of each level, counted from the lowest at each time.

    Args:
        spectrum: What ``spectrum`` returned.
        result: What ``evolve`` returned for the same times.
        x: ``"time"``, or ``"s"`` for the annealing parameter.
        ax: The axes to draw on.

    Returns:
        The axes.

    >>> from qiskit_adiabatic import TimeDependentHamiltonian, evolve, spectrum
    >>> sweep = TimeDependentHamiltonian.annealing("X", "Z", duration=10)
    >>> len(plot_populations(spectrum(sweep), evolve(sweep, num_points=101)).lines)
    2
    """
    positions = _positions(spectrum, x)
    populations = spectrum.populations(result)
    ax = axes(ax)
    for n, column in enumerate(populations.T):
        ax.plot(positions, column, label=f"level {n}" if n < _MAX_LEGEND_LEVELS else None)
    ax.set(xlabel=x, ylabel="population")
    ax.legend(fontsize="small")
    return ax


def _positions(spectrum: Spectrum, x: str) -> np.ndarray:
    _checks.choice(x, "x", ("time", "s"))
    if x == "time":
        return spectrum.times
    if spectrum.s is None:
        raise ValueError('x="s" needs a sweep made by TimeDependentHamiltonian.annealing.')
    return spectrum.s
