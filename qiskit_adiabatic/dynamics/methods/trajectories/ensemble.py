"""Many trajectories of one run: share them out, measure them, and repeat them when needed."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from threading import Event
from typing import NamedTuple

import numpy as np

from ...._jobs import run_jobs
from ...._kernels.threads import one_blas_thread, spread
from ...._progress import progress_bar
from ...mixtures import Average, Reader
from ...systems.states import check_stored
from .unravelling import Unravelling

MAX_KEPT_AMPLITUDES = 2**23
# Trajectories go in shards, each with a seed of its own. Their number follows from the problem
# alone, so results do not depend on who runs them.
_MAX_SHARDS = 64
_AMPLITUDES_PER_SHARD = 2**12  # at least, so that the work outweighs setting it up
_MAX_TOTALS = 2**24  # the entries of all the shards' sums of probabilities
_LONG = 1.0  # seconds for a shard, as told to `spread`, which then hands out one at a time


class _Wanted(NamedTuple):
    """What to take from each trajectory."""

    readers: Sequence[Reader]
    first_read: int  # the first point at which the readers are applied
    first_kept: int  # the first point at which the state is kept


class _Harvest(NamedTuple):
    """What was taken from some trajectories."""

    values: np.ndarray  # by reader, trajectory and point
    states: np.ndarray  # by trajectory and point
    probabilities: np.ndarray  # of the basis states at the last point, summed over the trajectories
    jumps: np.ndarray


@dataclass(frozen=True, eq=False)
class Trajectories:
    """A set of trajectories that is fixed by its seeds, and can be run any number of times."""

    unravelling: Unravelling
    count: int
    seed: int
    n_jobs: int | None
    progress: bool

    def harvest(self, readers: Sequence[Reader], first_read: int, first_kept: int) -> _Harvest:
        """Run the trajectories; apply the readers, and keep the states, from these points on."""
        num_points = len(self.unravelling.times)
        dim = self.unravelling.hamiltonian.dim
        size = len(readers) * (num_points - first_read) + dim * (num_points - first_kept)
        check_stored(self.count * size, "Use fewer trajectories, times or observables.")
        num_shards = min(_MAX_SHARDS, self.count, self.count * dim // _AMPLITUDES_PER_SHARD)
        num_shards = max(2, min(num_shards, _MAX_TOTALS // dim))
        edges = self.count * np.arange(num_shards + 1) // num_shards
        seeds = np.random.SeedSequence(self.seed).spawn(num_shards)
        wanted = _Wanted(readers, first_read, first_kept)
        jobs = [
            (self.unravelling, range(*ends), seed, wanted)
            for ends, seed in zip(pairwise(edges.tolist()), seeds, strict=True)
        ]
        with one_blas_thread():
            shards = self._on_threads(jobs) if self.n_jobs is None else list(self._on_workers(jobs))
        return _Harvest(
            np.concatenate([shard.values for shard in shards], axis=1),
            np.concatenate([shard.states for shard in shards]),
            np.sum([shard.probabilities for shard in shards], axis=0),
            np.concatenate([shard.jumps for shard in shards]),
        )

    def _on_workers(self, jobs: list[tuple]) -> Iterator[_Harvest]:
        with progress_bar(self.count, "Trajectories", self.progress) as bar:
            for shard in run_jobs(_run_shard, jobs, self.n_jobs):
                bar.update(len(shard.states))
                yield shard

    def _on_threads(self, jobs: list[tuple]) -> list[_Harvest]:
        shards: dict[int, _Harvest] = {}
        has_ended = Event()
        _ = self.unravelling.products  # made once, before the threads share them

        def report(finished: int) -> None:
            if has_ended.is_set():
                raise InterruptedError("Another thread has failed or was interrupted.")
            bar.update(finished)

        def task(start: int, stop: int) -> None:
            for index in range(start, stop):
                unravelling, members, seed, wanted = jobs[index]
                shards[index] = _run_shard(unravelling, members, seed, wanted, report)

        with progress_bar(self.count, "Trajectories", self.progress) as bar:
            try:
                spread(task, len(jobs), _LONG * len(jobs))
            finally:
                has_ended.set()
        return [shards[index] for index in range(len(jobs))]


def _run_shard(
    unravelling: Unravelling,
    members: range,
    seed: np.random.SeedSequence,
    wanted: _Wanted,
    report: Callable[[int], None] = lambda finished: None,
) -> _Harvest:
    num_points = len(unravelling.times)
    dim = unravelling.hamiltonian.dim
    values = np.empty((len(wanted.readers), len(members), num_points - wanted.first_read), complex)
    kept = np.empty((len(members), num_points - wanted.first_kept, dim), complex)
    probabilities = np.zeros(dim)
    all_jumps = []
    for owners, points, states, jumps in unravelling.draw(len(members), seed):
        if (is_read := points >= wanted.first_read).any():
            for table, reader in zip(values, wanted.readers, strict=True):
                found = reader(states[is_read], points[is_read])
                table[owners[is_read], points[is_read] - wanted.first_read] = found
        is_kept = points >= wanted.first_kept
        kept[owners[is_kept], points[is_kept] - wanted.first_kept] = states[is_kept]
        is_last = points == num_points - 1
        if is_last.any():
            probabilities += (abs(states[is_last]) ** 2).sum(axis=0)
        jumps["trajectory"] += members.start
        all_jumps.append(jumps)
        report(int(is_last.sum()))
    return _Harvest(values, kept, probabilities, np.concatenate(all_jumps))


class Ensemble:
    """The mixture of many trajectories.

    It keeps their states if they fit in memory. What cannot be had from those is found by running
    the same trajectories again.

    Args:
        trajectories: The trajectories.
        readers: What to measure while they first run.
        num_sharing: How many ensembles share the memory.

    Attributes:
        probabilities: The mean probability of each basis state, at the last time.
        jumps: The trajectory, time and operator of every jump.
        averages: What the readers gave.
    """

    def __init__(
        self, trajectories: Trajectories, readers: Sequence[Reader], num_sharing: int
    ) -> None:
        self._trajectories = trajectories
        self._num_points = len(trajectories.unravelling.times)
        per_point = trajectories.count * trajectories.unravelling.hamiltonian.dim
        room = MAX_KEPT_AMPLITUDES // num_sharing // per_point
        num_kept = self._num_points if room >= self._num_points else min(room, 1)
        self._first_kept = self._num_points - num_kept
        values, self._states, totals, self.jumps = trajectories.harvest(
            readers, 0, self._first_kept
        )
        self.probabilities = totals / trajectories.count
        self.averages = [_average(table) for table in values]

    def average(self, reader: Reader, first_point: int) -> Average:
        """Return the mean of a reader over the trajectories, and its error, from a point on."""
        if first_point < self._first_kept:
            return _average(
                self._trajectories.harvest([reader], first_point, self._num_points)[0][0]
            )
        states = self.vectors(first_point)
        points = np.tile(np.arange(first_point, self._num_points), len(states))
        values = reader(states.reshape(len(points), -1), points)
        return _average(values.reshape(states.shape[:2]))

    def vectors(self, first_point: int) -> np.ndarray:
        """Return the state of each trajectory at each point from this one on."""
        if first_point < self._first_kept:
            return self._trajectories.harvest([], self._num_points, first_point).states
        return self._states[:, first_point - self._first_kept :]

    def density_matrices(self, first_point: int) -> np.ndarray:
        """Return the mean state at each point from this one on."""
        by_point = self.vectors(first_point).transpose(1, 2, 0)
        return by_point @ by_point.conj().swapaxes(1, 2) / self._trajectories.count


def _average(values: np.ndarray) -> Average:
    return Average(values.mean(axis=0), values.std(axis=0, ddof=1) / np.sqrt(len(values)))
