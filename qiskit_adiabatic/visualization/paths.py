"""Figures of sampled paths, and of the fits to them."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .. import _checks
from ..thermal import LatticeFit, Paths, ThermalState
from ._axes import axes, literal

_MAX_PLOTTED_ENDS = 10**6


def plot_paths(paths: Paths, *, count: int = 8, coordinate: int = 0, ax: Any = None) -> Any:
    """Draw one coordinate of a few paths against imaginary time.

    Args:
        paths: The sample.
        count: How many paths to draw, at most one for each chain.
        coordinate: Which coordinate or mode. An angle is drawn unwound, so that winding shows.
        ax: The Matplotlib axes to draw on; by default new ones.

    Returns:
        The axes.

    >>> from qiskit_adiabatic.thermal import Particle, sample_paths
    >>> len(plot_paths(sample_paths(Particle(lambda x: x**4), 1.0, num_paths=80)).lines)
    8
    """
    coordinate = _checks.integer(coordinate, "coordinate", 0, paths.dim - 1)
    shown = paths.examples[: _checks.integer(count, "count"), :, coordinate]
    if paths.coordinates.periodic[coordinate]:
        shown = np.unwrap(shown, period=paths.coordinates.periods[coordinate])
    ax = axes(ax)
    ax.plot(np.linspace(0, 1 / paths.temperature, paths.num_slices + 1), shown.T, linewidth=0.8)
    ax.set(xlabel="τ", ylabel="xyz"[coordinate] if paths.dim <= 3 else f"Coordinate {coordinate}")
    return ax


def plot_endpoints(paths: Paths, *, coordinate: int = 0, ax: Any = None) -> Any:
    """Draw the histogram of the two ends of open paths, which is proportional to ρ(x, y).

    Args:
        paths: Open paths.
        coordinate: Which coordinate.
        ax: The Matplotlib axes to draw on; by default new ones.

    Returns:
        The axes.

    >>> from qiskit_adiabatic.thermal import Particle, sample_paths
    >>> plot_endpoints(sample_paths(Particle(lambda x: x**4), 1.0, num_paths=800)).get_xlabel()
    'Start'
    """
    coordinate = _checks.integer(coordinate, "coordinate", 0, paths.dim - 1)
    ends = paths.endpoints(_MAX_PLOTTED_ENDS)[..., coordinate].reshape(-1, 2)
    ax = axes(ax)
    ax.hist2d(*ends.T, bins=80, cmap="Blues", rasterized=True)
    ax.set(xlabel="Start", ylabel="End", aspect="equal")
    return ax


def plot_correlator(fit: LatticeFit, *, ax: Any = None) -> Any:
    """Draw a lattice fit over its correlator, on a logarithmic scale.

    Args:
        fit: The result of :func:`fit_lattice_gap`.
        ax: The Matplotlib axes to draw on; by default new ones.

    Returns:
        The axes.

    >>> from qiskit_adiabatic.thermal import Particle, fit_lattice_gap, sample_paths
    >>> paths = sample_paths(Particle(lambda x: x**4), 0.2, num_paths=1e4, periodic=True, seed=0)
    >>> plot_correlator(fit_lattice_gap(paths)).get_yscale()
    'log'
    """
    ax = axes(ax)
    ax.axvspan(*fit.window, color="0.92", label="Fitted window")
    ax.errorbar(fit.times, fit.correlator, fit.correlator_errors, fmt=".", markersize=2)
    ax.plot(fit.times, fit.model(fit.times), label=f"ΔE = {fit.gap:.5g} ± {fit.error:.2g}")
    ax.set(xlabel="τ", ylabel="C(τ)", yscale="log")
    ax.legend()
    return ax


def plot_dispersion(fits: Sequence[LatticeFit], *, ax: Any = None) -> Any:
    """Draw a field's energy against the size of its momentum, beside a free field's.

    The free field has E² = m² + Σ 4 sin²(k/2), with the m that fits the energies best.

    Args:
        fits: Results of :func:`fit_lattice_gap` for several momenta.
        ax: The Matplotlib axes to draw on; by default new ones.

    Returns:
        The axes.

    Raises:
        ValueError: If a fit is not of a lattice field.

    >>> from qiskit_adiabatic.thermal import ForceField, fit_lattice_gap, sample_paths
    >>> paths = sample_paths(ForceField.phi4(4, 1, 0), 0.15, num_paths=4e3, periodic=True, seed=0)
    >>> plot_dispersion([fit_lattice_gap(paths, momentum=n) for n in range(3)]).get_ylabel()
    'Energy'
    """
    if not fits or any(fit.momentum is None for fit in fits):
        raise ValueError("fits must be one or more lattice fits of a field, each with a momentum.")
    momenta = np.array([fit.momentum for fit in fits])
    sizes = np.linalg.norm(momenta, axis=1)
    order = np.argsort(sizes)
    gaps, errors = np.array([(fit.gap, fit.error) for fit in fits])[order].T
    gradients = np.sum(4 * np.sin(momenta[order] / 2) ** 2, axis=1)
    ax = axes(ax)
    mass_squared = np.average(gaps**2 - gradients, weights=(gaps * errors) ** -2)
    free = np.sqrt(np.maximum(mass_squared + gradients, 0))
    ax.plot(sizes[order], free, color="0.7", label="Free field of the same mass")
    ax.errorbar(sizes[order], gaps, errors, fmt=".", label="Paths")
    ax.set(xlabel="Momentum", ylabel="Energy")
    ax.legend()
    return ax


def plot_gap_comparison(
    fits: Mapping[Any, ThermalState | LatticeFit], reference: ThermalState, *, ax: Any = None
) -> Any:
    """Draw how far each fit's gaps lie from a reference's, relative to them (the paper's Fig. 3).

    Dotted lines, and a bar for a lattice fit, show the errors that the fits themselves claim.

    Args:
        fits: Thermal states and lattice fits, by the names to show.
        reference: The state whose gaps count as true.
        ax: The Matplotlib axes to draw on; by default new ones.

    Returns:
        The axes.

    >>> from qiskit_adiabatic.thermal import Particle, fit_qml, fit_qvi, sample_paths
    >>> well = Particle(lambda x: x**4)
    >>> sampled = fit_qml(sample_paths(well, 2.0, num_paths=1e5, seed=0))
    >>> plot_gap_comparison({"QML": sampled}, fit_qvi(well, 2.0)).get_xlabel()
    'Level'
    """
    ax, handles = axes(ax), []
    for fit in fits.values():
        errors: Any
        if isinstance(fit, LatticeFit):
            gaps, errors, styles = np.array([fit.gap]), np.array([fit.error]), ("s", "_")
        else:
            gaps, errors, styles = fit.gaps, fit.gap_errors, (".-", ":")
        true = reference.gaps[: len(gaps)]
        levels = np.arange(1, len(true) + 1)
        handles += ax.plot(levels, abs(gaps[: len(true)] / true - 1), styles[0])
        if errors is not None:
            ax.plot(levels, errors[: len(true)] / true, styles[1], color=handles[-1].get_color())
    ax.set(xlabel="Level", ylabel="Relative error of the gap", yscale="log")
    ax.locator_params(axis="x", integer=True)
    ax.legend(handles, [*map(literal, fits)], fontsize="small")
    return ax


def plot_state_comparison(
    states: Mapping[Any, Any], level: int, x: ArrayLike, *, ax: Any = None
) -> Any:
    """Draw one level's wave function from several fits in one dimension (the paper's Fig. 1).

    Args:
        states: States of a particle, by the names to show. The first is drawn as a broad line, and
            the others take its sign.
        level: Which level, from zero.
        x: The positions at which to draw it.
        ax: The Matplotlib axes to draw on; by default new ones.

    Returns:
        The axes.

    >>> from qiskit_adiabatic.thermal import Particle, fit_qvi
    >>> states = {power: fit_qvi(Particle(lambda x: x**power), 1.0) for power in (2, 4)}
    >>> len(plot_state_comparison(states, 1, np.linspace(-3, 3, 50)).lines)
    2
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
