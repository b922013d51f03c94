"""Figures of tracks, of their finite-time runs and of protective readings."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .. import _checks
from .._kernels.threads import one_blas_thread
from .._progress import progress_bar
from ..algebra._coordinates import to_vectors
from ..dynamics import Counterdiabatic, Evolution, Reading, Timing, Track, evolve
from ..dynamics.systems.drive import Drive
from ..dynamics.systems.fields import check_field_levels, field_name, field_values
from ..dynamics.systems.states import check_stored
from ..dynamics.systems.timings import broadcast
from ._axes import axes, literal

_ARC_POINTS, _PATH_POINTS = 99, 4000
_MOST_FIELD_POINTS, _FEWEST_FIELD_POINTS = 2000, 200
_FIELD_ENTRIES = 2**22  # of the Hamiltonians that are worked out for one figure, if that is enough


def _bloch(result: Evolution) -> np.ndarray:
    """Return a run's Bloch vectors, as ``(3, times)``."""
    return 2 * to_vectors(result.states[:, :, None] * result.states[:, None].conj()).T


def _draw_sphere(ax: Any) -> None:
    longitude, colatitude = np.meshgrid(np.linspace(0, 2 * np.pi, 73), np.linspace(0, np.pi, 37))
    radius = np.sin(colatitude)
    sphere = radius * np.cos(longitude), radius * np.sin(longitude), np.cos(colatitude)
    ax.plot_wireframe(*sphere, rstride=6, cstride=6, color="0.85", linewidth=0.5)
    for tip, label in zip(np.eye(3), ["x", "y", "|0⟩"], strict=True):
        ax.plot(*np.outer(tip, [-1, 1]), color="0.6", linewidth=0.6)
        ax.text(*1.2 * tip, label, ha="center", va="center")
    ax.set(xlim=(-1, 1), ylim=(-1, 1), zlim=(-1, 1))
    ax.set_box_aspect((1, 1, 1), zoom=1.35)
    ax.set_axis_off()


def plot_track(track: Track, timing: Timing | None = None, *, ax: Any = None) -> Any:
    """Draw the ground state's path on the Bloch sphere, with a colour for each rotation.

    Args:
        track: One track on two levels.
        timing: If given, the path that the state really takes is drawn too.
        ax: Axes with a 3D projection.

    Returns:
        The axes.

    Raises:
        ValueError: If the track is a batch, or has more than two levels.

    >>> ax = plot_track(Track("-Z", [("Y", 1.0), ("Z", 2.0)]))
    """
    track.require_single("plot_track")
    if track.dim != 2:
        raise ValueError(f"plot_track needs two levels, but track has {track.dim}.")
    ax = axes(ax, projection="3d")
    _draw_sphere(ax)
    ideal = Counterdiabatic(1e-12)  # so fast that H does nothing, and the state only turns
    run = evolve(Track(track.hamiltonian, []), ideal)
    ax.scatter(*_bloch(run), color="black", label="start")
    for rotation in track.rotations:
        arc = Track(track.hamiltonian, [rotation])
        run = evolve(arc, ideal, initial_state=run.final_state, num_points=_ARC_POINTS)
        ax.plot(*_bloch(run), linewidth=2)
    ax.scatter(*_bloch(run)[:, -1], color="black", marker="*", s=90, label="end")
    if timing is not None:
        path = _bloch(evolve(track, timing, num_points=_PATH_POINTS))
        ax.plot(*path, color="black", linewidth=0.5, label="finite time")
    ax.legend(loc="upper left", frameon=False)
    return ax


def plot_fidelity(result: Evolution, *, label: str | None = None, ax: Any = None) -> Any:
    """Draw the ground-state fidelity against time, for each sample; a dot marks the end.

    Args:
        result: From ``evolve`` with ``num_points`` or ``times``.
        label: The name in the legend, shown as it is written.
        ax: The axes to draw on; use the same ones to compare runs.

    Returns:
        The axes.

    Raises:
        ValueError: If the result holds only one time.

    >>> from qiskit_adiabatic import ConstantSpeed
    >>> ax = plot_fidelity(evolve(Track("-Z", [("Y", 1.0)]), ConstantSpeed(5), num_points=100))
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


def plot_control_fields(
    track: Track, timing: Timing, *, max_fields: int = 8, progress: bool = True, ax: Any = None
) -> Any:
    """Draw the fields that run a track against time, with a colour for each Pauli string.

    For one qubit they are X, Y and Z; for a qudit, the Gell-Mann matrices. The identity is left
    out. A batch gives a line of each colour for each sample.

    Args:
        track: A track, or a batch.
        timing: How fast it is followed.
        max_fields: Only this many of the strongest fields are drawn. A grey band then shows how
            large the others get.
        progress: Whether a long batch shows a bar.
        ax: The axes to draw on.

    Returns:
        The axes.

    Raises:
        ValueError: If the system has too many levels for :func:`control_fields`.

    >>> from qiskit_adiabatic import SmoothRamp
    >>> ax = plot_control_fields(Track("-Z", [("Y", [1.0, 2.0]), ("X", 1.0)]), SmoothRamp(5))
    """
    max_fields = _checks.integer(max_fields, "max_fields")
    times, fields = _tabulate_fields(broadcast(track, timing), timing, progress)
    peaks = abs(fields).max(axis=(0, 1))
    ranked = np.argsort(-peaks[1:], kind="stable") + 1
    if track.dim > 2:
        ranked = ranked[peaks[ranked] > 1e-12 * peaks.max()]

    ax = axes(ax)
    opacity = max(len(times) ** -0.5, 0.05)
    for index in np.sort(ranked[:max_fields]):
        curves = fields[:, :, index]
        (line,) = ax.plot(times[0], curves[0], label=field_name(track.dim, index))
        ax.plot(times[1:].T, curves[1:].T, color=line.get_color(), alpha=opacity, linewidth=1)
    others = ranked[max_fields:]
    if len(others):
        grid = np.linspace(0, times.max(), times.shape[1])
        sizes = abs(fields[:, :, others]).max(axis=2)
        band = np.max([np.interp(grid, *run, right=0) for run in zip(times, sizes, strict=True)], 0)
        ax.fill_between(grid, -band, band, color="0.85", label=f"{len(others)} others")
    ax.set(xlabel="time", ylabel="field")
    ax.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    return ax


def _tabulate_fields(track: Track, timing: Timing, progress: bool) -> tuple[np.ndarray, np.ndarray]:
    """Return ``(samples, points)`` times, and the fields as ``(samples, points, D²)``."""
    check_field_levels(track.dim)
    num_samples = track.angle_table.shape[1]
    entries = num_samples * track.dim**2
    num_points = min(max(_FIELD_ENTRIES // entries, _FEWEST_FIELD_POINTS), _MOST_FIELD_POINTS)
    check_stored(2 * num_points * entries, "Plot a part of the batch, such as track[:10].")
    times = np.empty((num_samples, num_points))
    fields = np.empty((*times.shape, track.dim**2))
    with one_blas_thread(), progress_bar(num_samples, "Control fields", progress) as bar:
        for n in range(num_samples):
            drive = Drive(track[n] if track.shape else track, timing.pick(n))
            # At the very end a counterdiabatic field is off already, so this stops just before.
            times[n] = np.linspace(0, np.nextafter(drive.edges[-1], 0), num_points)
            fields[n] = field_values(drive.at(times[n])[1])
            bar.update()
    return times, fields


def plot_reading(reading: Reading, shots: ArrayLike | None = None, *, ax: Any = None) -> Any:
    """Draw the pointer's distribution after a protective measurement.

    Args:
        reading: From ``protective_measurement`` of one system.
        shots: Outcomes to mark on the axis, such as those of ``reading.sample``.
        ax: The axes to draw on.

    Returns:
        The axes.

    Raises:
        ValueError: If the reading is a batch.

    >>> from qiskit_adiabatic import protective_measurement
    >>> ax = plot_reading(protective_measurement("-X", "Z", duration=5, pointer_width=0.1))
    """
    if reading.density.ndim != 1:
        raise ValueError("reading must come from a single run, not from a batch.")
    ax = axes(ax)
    ax.fill_between(reading.positions, reading.density, alpha=0.6)
    if shots is not None:
        ax.plot(shots, np.zeros(np.shape(shots)), "k|", markersize=14, clip_on=False)
    ax.set(xlabel="pointer position", ylabel="probability density", ylim=(0, None))
    return ax
