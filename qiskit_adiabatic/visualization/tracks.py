"""Figures of tracks, of their finite-time runs and of protective readings."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..algebra._coordinates import to_vectors
from ..dynamics import Counterdiabatic, Evolution, Reading, Timing, Track, control_fields, evolve
from ._axes import axes, literal


def _require_qubit(track: Track, purpose: str) -> None:
    track.require_single(purpose)
    if track.dim != 2:
        raise ValueError(f"{purpose} needs two levels, but track has {track.dim}.")


def _bloch(result: Evolution) -> np.ndarray:
    return 2 * to_vectors(result.states[:, :, None] * result.states[:, None].conj()).T


def plot_track(track: Track, timing: Timing | None = None, *, ax: Any = None) -> Any:
    """Draw the ground state's path on the Bloch sphere, with a colour for each rotation.

    Args:
        track: One track on two levels.
        timing: If given, the path that the state really takes is drawn too.
        ax: Axes with a 3D projection.
    """
    _require_qubit(track, "plot_track")
    ax, turn = axes(ax, projection="3d"), np.linspace(0, 2 * np.pi, 73)
    rise = np.linspace(0, np.pi, 37)[:, None]
    sphere = np.sin(rise) * np.cos(turn), np.sin(rise) * np.sin(turn), np.cos(rise) + 0 * turn
    ax.plot_wireframe(*sphere, rstride=6, cstride=6, color="0.85", linewidth=0.5)
    for tip, label in zip(np.eye(3), ["x", "y", "|0⟩"], strict=True):
        ax.plot(*np.outer(tip, [-1, 1]), color="0.6", linewidth=0.6)
        ax.text(*1.2 * tip, label, ha="center", va="center")
    state = evolve(Track(track.hamiltonian, []), Counterdiabatic(1))
    ax.scatter(*_bloch(state), color="black", label="start")
    for rotation in track.rotations:
        arc = Track(track.hamiltonian, [rotation])
        state = evolve(arc, Counterdiabatic(1e-12), initial_state=state.final_state, num_points=99)
        ax.plot(*_bloch(state), linewidth=2)
    ax.scatter(*_bloch(state)[:, -1], color="black", marker="*", s=90, label="end")
    if timing is not None:
        path = _bloch(evolve(track, timing, num_points=4000))
        ax.plot(*path, color="black", linewidth=0.5, label="finite time")
    ax.set(xlim=(-1, 1), ylim=(-1, 1), zlim=(-1, 1))
    ax.set_box_aspect((1, 1, 1), zoom=1.35)
    ax.set_axis_off()
    ax.legend(loc="upper left", frameon=False)
    return ax


def plot_fidelity(result: Evolution, *, label: str | None = None, ax: Any = None) -> Any:
    """Draw the ground-state fidelity against time, for each track; a dot marks the end.

    Args:
        result: From ``evolve`` with ``num_points``.
        label: The name in the legend, shown as it is written.
        ax: The axes to draw on; use the same ones to compare runs.
    """
    if result.times.shape[-1] < 2:
        raise ValueError("result holds only the final time; pass num_points to evolve.")
    ax = axes(ax)
    times, values = np.atleast_2d(result.times, result.fidelities)
    style = {"linewidth": 1, "marker": "o", "markersize": 4, "markevery": [-1]}
    (line,) = ax.plot(times[0], values[0], **style)
    ax.plot(times[1:].T, values[1:].T, color=line.get_color(), **style)
    ax.set(xlabel="time", ylabel="ground-state fidelity")
    ax.ticklabel_format(axis="y", useOffset=False)
    if label is not None:
        line.set_label(literal(label))
        ax.legend()
    return ax


def plot_control_fields(track: Track, timing: Timing, *, ax: Any = None) -> Any:
    """Draw the X, Y and Z fields that run one track on two levels."""
    _require_qubit(track, "plot_control_fields")
    ax, fields = axes(ax), control_fields(track, timing)
    times = np.linspace(0, fields.duration, 2000)
    ax.plot(times, fields.coefficients(times)[:, 1:], label=["X", "Y", "Z"])
    ax.set(xlabel="time", ylabel="field")
    ax.legend()
    return ax


def plot_reading(reading: Reading, shots: ArrayLike | None = None, *, ax: Any = None) -> Any:
    """Draw the pointer's distribution after a protective measurement, and mark any ``shots``."""
    if reading.density.ndim != 1:
        raise ValueError("reading must come from a single run, not from a batch.")
    ax = axes(ax)
    ax.fill_between(reading.positions, reading.density, alpha=0.6)
    if shots is not None:
        ax.plot(shots, np.zeros(np.shape(shots)), "k|", markersize=14, clip_on=False)
    ax.set(xlabel="pointer position", ylabel="probability density", ylim=(0, None))
    return ax
