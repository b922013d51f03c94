"""The states of a thermal fit (Figs. 1 and 2 of the density-matrix paper), and thermal curves."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import _checks
from ..thermal.curves import ThermalCurve
from ..thermal.particles.coordinates import mesh
from ..thermal.particles.particle import Particle
from ..thermal.particles.state import SpatialState
from ..thermal.results import ThermalState
from ._axes import axes, literal, pyplot

_VISIBLE = 0.004  # the share of its peak down to which a wave function is drawn
_SEARCH_POINTS = {1: 2000, 2: 60}  # by dimension: along each axis
_DRAWN_POINTS = {1: 600, 2: 90}
_PANELS_PER_ROW = 5
_LABELS = {
    "free_energy": "Free energy",
    "energy": "Energy",
    "entropy": "Entropy",
    "heat_capacity": "Heat capacity",
}


def plot_eigenstates(
    state: SpatialState, particle: Particle | None = None, *, num_states: int = 10, ax: Any = None
) -> Any:
    """Draw a particle's lowest wave functions, from :func:`fit_qvi` or :func:`fit_qml`.

    In one dimension each stands at the height of its level. In two, each has its own panel.

    Args:
        state: The fitted state.
        particle: If given, its potential is drawn too. Samples fix no zero of energy, so the
            ground level of a sampled state is then placed at its mean energy in this potential.
        num_states: The most states to draw.
        ax: The axes to draw on. In two dimensions, a sequence with one for each state.

    Returns:
        The axes; in two dimensions, an array of them.

    Raises:
        ValueError: If the state is not that of a particle in one or two dimensions.

    >>> from qiskit_adiabatic.thermal import fit_qvi
    >>> well = Particle(lambda x: x**4 - 4 * x**2)
    >>> len(plot_eigenstates(fit_qvi(well, 1), well, num_states=4).lines)
    5
    """
    if not isinstance(state, SpatialState) or state.basis.dim > 2:
        raise ValueError("state must be that of a particle in one or two dimensions.")
    if particle and particle.dim != state.basis.dim:
        raise ValueError(f"particle must have dim={state.basis.dim}, got {particle.dim}.")
    count = min(_checks.integer(num_states, "num_states"), state.num_states)
    levels = state.levels[:count]
    if particle and not state.absolute:
        levels = levels + _ground_energy(state, particle)
    label = "Energy" if particle or state.absolute else "Energy above the ground state"
    points = _visible_grid(state, count, particle)
    waves = state.wavefunctions(points)[:count]
    potential = particle.potential_at(points) if particle else None
    if state.basis.dim == 1:
        return _draw_on_line(axes(ax), points[:, 0], waves, levels, potential, label)
    return _draw_on_plane(ax, points, waves, levels, potential)


def _ground_energy(state: SpatialState, particle: Particle) -> float:
    """Return the mean of a particle's H in the lowest state."""
    ground = state.at(0, tolerance=1)
    points = _visible_grid(state, 1, particle)
    potential = particle.potential_at(points)
    inside = np.isfinite(potential)
    mean = np.average(potential[inside], weights=ground.density(points)[inside])

    def kinetic(*momenta: np.ndarray) -> Any:
        return sum(p**2 / (2 * mass) for p, mass in zip(momenta, particle.masses, strict=True))

    return mean + ground.expectation(momentum=kinetic)


def _visible_grid(state: SpatialState, count: int, particle: Particle | None) -> np.ndarray:
    """Return a grid over the part of space in which some of the first states can be seen."""
    dim, box = state.basis.dim, state.basis.support
    for _ in range(2):  # The second pass finds a state that fills little of the first box.
        points = mesh(list(np.linspace(box[0], box[1], _SEARCH_POINTS[dim]).T)).reshape(-1, dim)
        sizes = abs(state.wavefunctions(points)[:count])
        visible = points[(sizes > _VISIBLE * sizes.max(axis=1, keepdims=True)).any(axis=0)]
        step = np.ptp(box, axis=0) / _SEARCH_POINTS[dim]
        box = np.clip([visible.min(axis=0) - step, visible.max(axis=0) + step], *box)
    whole = state.basis.support
    if particle:
        whole = np.array([particle.coordinates.lower, particle.coordinates.upper])
    box = np.where(state.basis.periodic, whole, box)
    return mesh(list(np.linspace(box[0], box[1], _DRAWN_POINTS[dim]).T))


def _draw_on_line(
    ax: Any,
    x: np.ndarray,
    waves: np.ndarray,
    levels: np.ndarray,
    potential: np.ndarray | None,
    label: str,
) -> Any:
    spacing = np.ptp(levels) / max(len(levels) - 1, 1) or abs(levels[0]) or 1.0
    ax.plot(x, levels + waves.T * (0.6 * spacing / abs(waves).max()), linewidth=1.2)
    if potential is not None:
        ax.plot(x, potential, color="black")
        bottom = max(potential.min(), levels[0] - len(levels) * spacing)  # A pole has none.
        ax.set_ylim(min(bottom, levels[0]) - 0.7 * spacing, levels[-1] + spacing)
    ax.set(xlabel="x", ylabel=label)
    return ax


def _draw_on_plane(
    panels: Any,
    points: np.ndarray,
    waves: np.ndarray,
    levels: np.ndarray,
    potential: np.ndarray | None,
) -> np.ndarray:
    panels = _panels(panels, len(levels), _PANELS_PER_ROW, (2.2, 2.3), sharex=True, sharey=True)
    x, y = np.moveaxis(points, -1, 0)
    for panel, wave, level in zip(panels, waves, levels, strict=True):
        peak = abs(wave).max()
        panel.pcolormesh(x, y, wave, cmap="RdBu_r", vmin=-peak, vmax=peak, shading="gouraud")
        if potential is not None and potential.min() < level < potential.max():
            panel.contour(x, y, potential, [level], colors="black", linewidths=0.7, linestyles="-")
        panel.set(title=f"E = {level:.5g}", xlabel="x", ylabel="y")
        panel.label_outer()
    return panels


def _panels(
    given: Any, count: int, per_row: int, size: tuple[float, float], **options: Any
) -> np.ndarray:
    """Return the given axes, or those of a new figure."""
    if given is not None:
        if np.size(given) != count:
            raise ValueError(
                f"ax must hold {count} axes, one for each panel, got {np.size(given)}."
            )
        return np.ravel(given)
    rows = math.ceil(count / per_row)
    columns = math.ceil(count / rows)
    figure = pyplot().figure(figsize=(size[0] * columns, size[1] * rows), layout="constrained")
    panels = figure.subplots(rows, columns, squeeze=False, **options).ravel()
    for spare in panels[count:]:
        spare.remove()
    return panels[:count]


def plot_coefficients(state: ThermalState, *, ax: Any = None) -> Any:
    """Show the size of each state's coefficients; a good flow brings them near the diagonal.

    Args:
        state: The fitted state.
        ax: The axes to draw on.

    Returns:
        The axes.

    >>> from qiskit_adiabatic.thermal import HermiteBasis, fit_qvi
    >>> state = fit_qvi(Particle(lambda x: x**4), 0, num_states=4, basis=HermiteBasis(8))
    >>> plot_coefficients(state).images[0].get_array().shape
    (4, 8)
    """
    _checks.within_limit(state.vectors.size, 2**24, "The number of coefficients", "Keep fewer.")
    ax = axes(ax)
    image = ax.imshow(abs(state.vectors.T), vmin=0, vmax=1, cmap="Blues", aspect="auto")
    ax.figure.colorbar(image, ax=ax, label="Size of coefficient")
    ax.set(xlabel="Basis function", ylabel="State")
    ax.locator_params(integer=True)
    return ax


def plot_thermodynamics(
    curve: ThermalCurve,
    quantities: str | int | Sequence[str | int] = tuple(_LABELS),
    *,
    label: str | None = None,
    ax: Any = None,
) -> Any:
    """Draw thermodynamic functions against temperature, each with a band of twice its error.

    Args:
        curve: What :func:`thermodynamics` returned.
        quantities: One or more of ``"free_energy"``, ``"energy"``, ``"entropy"`` and
            ``"heat_capacity"``, or the index of an observable.
        label: The curve's name in a legend.
        ax: The axes to draw on, with one for each quantity. Pass those of an earlier call to
            compare curves.

    Returns:
        The axes of a single quantity, or an array with those of each.

    Raises:
        ValueError: If a quantity is unknown.

    >>> from qiskit_adiabatic.thermal import thermodynamics
    >>> curve = thermodynamics(Particle(lambda x: x**4), np.linspace(0.1, 2, 20))
    >>> plot_thermodynamics(curve, "heat_capacity").get_ylabel()
    'Heat capacity'
    """
    names = [quantities] if isinstance(quantities, str | int) else list(quantities)
    for name in names:
        _checks.choice(name, "quantities", [*_LABELS, *range(len(curve.expectations))])
    panels = _panels(ax, len(names), 2 if len(names) == 4 else 3, (4.2, 3.1))
    order = np.argsort(curve.temperatures)
    temperatures = curve.temperatures[order]
    is_geometric = temperatures[0] > 0 and np.median(temperatures) < temperatures[-1] / 4
    for panel, name in zip(panels, names, strict=True):
        if isinstance(name, str):
            values, errors = getattr(curve, name), getattr(curve.errors, name)
            title = _LABELS[name]
        else:
            values, errors = curve.expectations[name].real, curve.errors.expectations[name]
            title = f"Observable {name}"
        values, band = values[order], 2 * errors[order]
        (line,) = panel.plot(temperatures, values, label=label and literal(label))
        style = {"color": line.get_color(), "alpha": 0.25, "linewidth": 0}
        panel.fill_between(temperatures, values - band, values + band, **style)
        panel.set(xlabel="Temperature", ylabel=title)
        if is_geometric:
            panel.set_xscale("log")
    if label:
        panels[0].legend()
    return panels[0] if isinstance(quantities, str | int) else panels
