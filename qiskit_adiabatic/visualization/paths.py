"""Figures of sampled paths, and of the fits to them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .. import _checks
from ..thermal import LatticeFit, Paths, ThermalState
from ._axes import axes, literal


def plot_paths(paths: Paths, *, count: int = 8, coordinate: int = 0, ax: Any = None) -> Any:
    """Draw one coordinate of a few paths against imaginary time."""
    coordinate = _checks.integer(coordinate, "coordinate", 0, paths.dim - 1)
    shown = paths.examples[: _checks.integer(count, "count"), :, coordinate]
    ax = axes(ax)
    ax.plot(np.linspace(0, 1 / paths.temperature, paths.num_slices + 1), shown.T, linewidth=0.8)
    ax.set(xlabel="τ", ylabel="xyz"[coordinate])
    return ax


def plot_endpoints(paths: Paths, *, coordinate: int = 0, ax: Any = None) -> Any:
    """Draw the histogram of the two ends of open paths, which is proportional to ρ(x, y)."""
    coordinate = _checks.integer(coordinate, "coordinate", 0, paths.dim - 1)
    ends = paths.endpoints(10**6)[..., coordinate].reshape(-1, 2)
    ax = axes(ax)
    ax.hist2d(*ends.T, bins=80, cmap="Blues", rasterized=True)
    ax.set(xlabel="Start", ylabel="End", aspect="equal")
    return ax


def plot_correlator(fit: LatticeFit, *, ax: Any = None) -> Any:
    """Draw a lattice fit over its correlator, on a logarithmic scale."""
    ax = axes(ax)
    ax.axvspan(*fit.window, color="0.92", label="Fitted window")
    ax.errorbar(fit.times, fit.correlator, fit.correlator_errors, fmt=".", markersize=2)
    ax.plot(fit.times, fit.model(fit.times), label=f"ΔE = {fit.gap:.5g} ± {fit.error:.2g}")
    ax.set(xlabel="τ", ylabel="C(τ)", yscale="log")
    ax.legend()
    return ax


def plot_gap_comparison(
    fits: Mapping[Any, ThermalState | LatticeFit], reference: ThermalState, *, ax: Any = None
) -> Any:
    """Draw how far each fit's gaps lie from a reference's, relative to them (the paper's Fig. 3).

    Dotted lines, and a bar for a lattice fit, show the errors that the fits themselves claim.
    """
    ax, handles = axes(ax), []
    for fit in fits.values():
        lattice = isinstance(fit, LatticeFit)
        gaps, errors = (
            ([fit.gap], [fit.error]) if isinstance(fit, LatticeFit) else (fit.gaps, fit.gap_errors)
        )
        true = reference.gaps[: len(gaps)]
        levels = np.arange(1, len(true) + 1)
        handles += ax.plot(levels, abs(gaps[: len(true)] / true - 1), "s" if lattice else ".-")
        if errors is not None:
            color = handles[-1].get_color()
            ax.plot(levels, errors[: len(true)] / true, "_" if lattice else ":", color=color)
    ax.set(xlabel="Level", ylabel="Relative error of the gap", yscale="log")
    ax.locator_params(axis="x", integer=True)
    ax.legend(handles, [*map(literal, fits)], fontsize="small")
    return ax


def plot_state_comparison(
    states: Mapping[Any, ThermalState], level: int, x: ArrayLike, *, ax: Any = None
) -> Any:
    """Draw one level's wave function from several fits in one dimension (the paper's Fig. 1).

    The first is drawn as a broad line, and the others take its sign.
    """
    x = _checks.real_array(x, "x")
    top = min(state.num_states for state in states.values()) - 1
    level = _checks.integer(level, "level", 0, top)
    first, *others = (state.wavefunctions(x)[level] for state in states.values())
    ax = axes(ax)
    handles = ax.plot(x, first, color="0.8", linewidth=4)
    for wave in others:
        handles += ax.plot(x, wave * np.copysign(1, wave @ first), linewidth=1)
    ax.set(xlabel="x", ylabel=f"Wave function of level {level}")
    ax.legend(handles, [*map(literal, states)], fontsize="small")
    return ax
