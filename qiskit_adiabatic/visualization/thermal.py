"""The states of a thermal fit: Figs. 1 and 2 of the density-matrix paper."""

from typing import Any

import numpy as np

from .. import _checks
from ..thermal import Particle, ThermalState
from ._axes import axes


def plot_eigenstates(
    state: ThermalState, particle: Particle | None = None, *, num_states: int = 10, ax: Any = None
) -> Any:
    """Draw a one-dimensional particle's lowest wave functions, each at the height of its level.

    Args:
        state: The fitted state.
        particle: If given, its potential is drawn too. That needs absolute energies.
        num_states: The most states to draw.
        ax: The axes to draw on.
    """
    if state.basis is None or state.basis.dim != 1:
        raise ValueError("state must be that of a particle in one dimension.")
    count = _checks.integer(num_states, "num_states")
    levels, flow = (state.energies if particle else state.levels)[:count], state.basis.flow
    x = flow.to_x(np.linspace(-4, 4, 2000)[:, None])[:, 0]
    filled = x[abs(state.wavefunctions(x)[:count]).max(axis=0) * np.ptp(x) ** 0.5 > 0.003]
    x = np.linspace(filled[0], filled[-1], 400)
    waves = state.wavefunctions(x)[:count]
    spacing = np.ptp(levels) / max(count - 1, 1) or abs(levels[0]) or 1.0
    ax = axes(ax)
    ax.plot(x, levels + waves.T * (0.6 * spacing / abs(waves).max()), linewidth=1.2)
    if particle:
        potential = particle.potential_at(x)
        ax.plot(x, potential, color="black")
        ax.set_ylim(potential.min() - spacing / 2, levels[-1] + spacing)
    ax.set(xlabel="x", ylabel="Energy" if state.absolute else "Energy above the ground state")
    return ax


def plot_coefficients(state: ThermalState, *, ax: Any = None) -> Any:
    """Show the size of each state's coefficients; a good flow brings them near the diagonal."""
    _checks.within_limit(state.vectors.size, 2**24, "The number of coefficients", "Keep fewer.")
    ax = axes(ax)
    image = ax.imshow(abs(state.vectors.T), vmin=0, vmax=1, cmap="Blues", aspect="auto")
    ax.figure.colorbar(image, ax=ax, label="Size of coefficient")
    ax.set(xlabel="Basis function", ylabel="State")
    ax.locator_params(integer=True)
    return ax
