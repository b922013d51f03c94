"""Instantaneous levels and their populations along a sweep."""

from typing import Any

import numpy as np

from ..dynamics import MinimumGap, Spectrum
from ._axes import axes


def plot_spectrum(
    spectrum: Spectrum, *, gap: MinimumGap | None = None, relative: bool = False, ax: Any = None
) -> Any:
    """Plot the levels against time.

    Args:
        spectrum: What ``spectrum`` returned.
        gap: What ``minimum_gap`` returned, to mark it.
        relative: Whether to measure energies from the instantaneous ground level.
        ax: The axes to draw on.
    """
    ax, energies = axes(ax), spectrum.energies - relative * spectrum.energies[:, :1]
    ax.plot(spectrum.times, energies, marker="_" if len(energies) == 1 else "")
    if gap is not None:
        order = np.argsort(spectrum.times)
        low = np.interp(gap.time, spectrum.times[order], energies[order, 0])
        ends = low, low + gap.gap
        ax.plot([gap.time] * 2, ends, "k_-", label=f"gap {gap.gap:.3g} at t = {gap.time:.3g}")
        ax.legend()
    ax.set(xlabel="time", ylabel="energy above the ground level" if relative else "energy")
    return ax


def plot_populations(spectrum: Spectrum, result: Any, *, ax: Any = None) -> Any:
    """Plot each level's probability against time, for a run at the spectrum's times."""
    ax, populations = axes(ax), spectrum.populations(result)
    ax.plot(spectrum.times, populations, label=[f"level {n}" for n in range(populations.shape[1])])
    ax.set(xlabel="time", ylabel="population")
    ax.legend()
    return ax
