"""Runs of a track and a timing that have Qiskit parameters, and the chain rule back to those."""

from typing import Any

import numpy as np

from ...systems.parameters import union
from ...systems.timings import Timing
from ...systems.track import Track
from .base import Report, silent
from .simulator import TrackRun, TrackSimulator


class ParameterisedRun:
    """The run of a track for each row of parameter values. Samples are on the first axis here.

    Args:
        simulator: Made for the track's Hamiltonian and the timing.
        track: The track.
        timing: The timing.
        columns: What :func:`parameter_columns` gives for them.
        values: ``(samples, parameters)``.
        differentiable: Whether :meth:`pull_back` will be called.
        report: Is told of each fraction of a rotation that has been done, both ways.

    Attributes:
        expectations: ``(samples, observables)``.
        fidelity: ``(samples,)``.
        duration: ``(samples,)``.
        states: If the simulator keeps them, ``(samples, D, columns)``.
    """

    def __init__(
        self,
        simulator: TrackSimulator,
        track: Track,
        timing: Timing,
        columns: tuple[np.ndarray, np.ndarray],
        values: np.ndarray,
        differentiable: bool = True,
        report: Report = silent,
    ) -> None:
        self._track, self._timing, self._columns, self._values = track, timing, columns, values
        if simulator.fixed_axes is None:
            axes, angles = track.as_arrays(values[:, columns[0]])
        else:
            axes = simulator.fixed_axes
            angles = track.angles_for(values[:, columns[0]])[None]
        setting = None
        if timing.setting is not None:
            setting = timing.setting.values(values[:, columns[1]])[:, 0]
            timing._check(setting.min())
            timing._check(setting.max())
        self._run: TrackRun = simulator.run(axes, angles, setting, differentiable, report)
        self._shape = self._run.fidelity.shape
        num_samples = self._run.fidelity.size
        self.expectations = self._run.expectations.swapaxes(1, 2).reshape(num_samples, -1)
        self.fidelity, self.duration = self._run.fidelity.ravel(), self._run.duration.ravel()
        states = self._run.states
        self.states: Any = None if states is None else states.reshape(-1, *states.shape[2:])

    def pull_back(
        self,
        expectations: np.ndarray | None = None,
        fidelity: np.ndarray | None = None,
        states: np.ndarray | None = None,
    ) -> np.ndarray:
        """Return a loss's slopes by the parameters, given those by these attributes."""
        if expectations is not None:
            expectations = expectations.reshape(*self._shape, -1).swapaxes(1, 2)
        if states is not None:
            states = states.reshape(*self._shape, *states.shape[1:])
        slopes = self._run.gradients(
            expectations,
            0.0 if fidelity is None else fidelity.reshape(self._shape),
            states=states,
            by_axes=self._track.has_free_axes,
        )
        of_track, of_timing = self._columns
        gradient = np.zeros((len(self.fidelity), self._values.shape[1]))
        own = self._values[:, of_track]
        gradient[:, of_track] = self._track.pull_back(own, slopes.angles, slopes.axes)
        if self._timing.setting is not None and len(of_timing):
            own = self._values[:, of_timing]
            weights = slopes.timing.reshape(-1, 1)
            gradient[:, of_timing] += self._timing.setting.pull_back(own, weights)
        return gradient


def parameter_columns(track: Track, timing: Timing) -> tuple[np.ndarray, np.ndarray]:
    """Return the places of the track's parameters, and of the timing's, among those of both."""
    if not timing.parameters:
        return np.arange(len(track.parameters)), np.arange(0)
    place = {p: column for column, p in enumerate(union(track.parameters, timing.parameters))}
    of_track = np.array([place[parameter] for parameter in track.parameters], int)
    return of_track, np.array([place[parameter] for parameter in timing.parameters], int)
