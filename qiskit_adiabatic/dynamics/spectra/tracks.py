"""The levels of a track, which never move, and its eigenvectors, which turn with it."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from ...linalg import Levels, LevelSolver, Sector
from ...linalg.matrix_free import check_qubits
from ..systems.timings import Timing, durations_of
from ..systems.track import Rotation, Track


class TrackLevels:
    """Gives the levels of ``U(t) H U(t)†`` at any time, without a counterdiabatic field.

    Args:
        track: One track.
        timing: How fast it is followed. With None, each rotation takes a time of 1.

    Attributes:
        edges: The times at which the rotations start, and the end of the last.
        sector: The whole space, in which gaps are measured.
    """

    def __init__(self, track: Track, timing: Timing | None) -> None:
        track.require_single("spectrum")
        check_qubits(track.dim)
        self._rotations = track.rotations
        self._progress = None if timing is None else timing.profile.progress
        durations = np.ones((len(self._rotations), 1))
        if timing is not None:
            durations = durations_of(track, timing)
        if durations.shape[1] > 1:
            raise ValueError("spectrum needs one timing, not a batch.")
        self.edges = np.append(0, durations.cumsum())
        self.sector = Sector(track.dim)
        self._solver = LevelSolver([track.hamiltonian])

    def along(self, times: np.ndarray, count: int, report: Callable[[], Any]) -> list[Levels]:
        """Return the lowest levels at each time, in whole multiplets."""
        first = self._solver.solve([1], count)
        vectors = first.vectors
        num_done = 0
        found = {}
        for time in np.unique(times):
            while num_done < len(self._rotations) and self.edges[num_done + 1] <= time:
                vectors = _turned(vectors, self._rotations[num_done], 1.0)
                num_done += 1
            found[time] = replace(first, vectors=self._partly_turned(vectors, num_done, time))
            report()
        return [found[time] for time in times]

    def gaps(self, times: np.ndarray, known: np.ndarray, report: Callable[[], Any]) -> np.ndarray:
        """Return the distance from the ground level to the next distinct one, at each time."""
        degeneracy = len(self._solver.solve([1], 1).energies)
        count = min(degeneracy + 1, self._solver.dim)
        return np.full(len(times), np.ptp(self._solver.solve([1], count, whole=False).energies))

    def _partly_turned(self, vectors: np.ndarray, k: int, time: float) -> np.ndarray:
        if k == len(self._rotations):
            return vectors
        elapsed = (time - self.edges[k]) / (self.edges[k + 1] - self.edges[k])
        share = elapsed if self._progress is None else float(self._progress(elapsed))
        return _turned(vectors, self._rotations[k], share)


def _turned(vectors: np.ndarray, rotation: Rotation, share: float) -> np.ndarray:
    """Apply a share of a rotation to each column."""
    values, basis = rotation.axis.eigh
    unitary = basis * np.exp(-0.5j * share * rotation.angle * values) @ basis.conj().T
    levels = rotation.levels(len(vectors))
    turned = vectors.astype(complex)
    turned[levels] = unitary @ turned[levels]
    return turned
