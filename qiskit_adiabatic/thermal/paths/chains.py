"""Markov chains of paths: their warm-up, their number of slices, and their run."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ... import _checks
from ..._jobs import run_jobs
from ..._kernels.threads import num_threads, spread
from ..._progress import progress_bar
from .measure import Tally, batch_rows, path_centres, watched_sums
from .moves.base import ROUGH_GROWTH, SMOOTH_GROWTH, PathMoves
from .statistics import mixing

MAX_SLICES = 2**14
_NUM_TUNINGS = 6  # short rounds of one group, before the warm-up
_WARM_UP_TIMES = 8  # autocorrelation times that the last round of the warm-up must span
# The warm-up gives up after a round of at least this many sweeps and about this many seconds.
_PATIENT_SWEEPS = 1024
_PATIENT_SECONDS = 4.0
_DRAWS_PER_ROUND = 32
_PILOT_POINTS = 400  # per chain, that the warm-up returns to check the action
_MAX_SWEEPS = 50  # between one kept path and the next
_JOB_SECONDS = 0.2  # of work in one job, so that progress shows and Ctrl-C is heard
_TRIAL_NUMBERS = 20_000  # in the steps that measure the slices' bias
_FEWEST_TRIAL_STEPS = 4000
_ROUGH_BELOW = 3.5  # a growth of the bias that is too far below four to be noise
_ROUGH_CAUTION = 2  # The bias of a rough potential is known, and so removed, less well.


@dataclass
class Group:
    """The chains that one worker advances: their paths, and their random numbers."""

    paths: np.ndarray
    rng: np.random.Generator

    def batches(
        self, moves: PathMoves, rows: range, num_sweeps: int
    ) -> Iterator[tuple[np.ndarray, range, np.ndarray]]:
        """Advance; yield each batch of paths, its rows, and the accepted shares of the moves."""
        for part in batch_rows(rows, self.paths.size):
            batch, acceptance = moves.advance(self.paths, len(part), num_sweeps, self.rng)
            self.paths = batch[:, :, -1].copy()
            yield batch, part, acceptance

    def rehearse(
        self, moves: PathMoves, num_draws: int, num_sweeps: int
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Advance; return the sums that show mixing, the latest paths, and the accepted shares."""
        num_kept = min(_PILOT_POINTS // moves.slices + 1, num_draws // 2)
        units = moves.wells[0] + np.outer([-1, 1], moves.wavelengths)  # Any box will do here.
        sums, latest, accepted = [], [], np.zeros(2)
        for batch, rows, shares in self.batches(moves, range(num_draws), num_sweeps):
            centres = path_centres(batch, moves.periodic)
            sums.append(watched_sums(batch, centres, moves.coordinates, units))
            latest.append(batch[:, :, -num_kept:].copy())
            accepted += shares * len(rows) / num_draws
        return np.sum(sums, axis=0), np.concatenate(latest, axis=2)[:, :, -num_kept:], accepted


class Chains:
    """Independent chains that tune their moves, and run until they have forgotten their start.

    Attributes:
        moves: How paths are moved.
        groups: The chains.
        pilot: A batch of paths from the end of the warm-up.
        num_sweeps: The sweeps between kept paths.
    """

    def __init__(
        self,
        moves: PathMoves,
        slices: int,
        num_chains: int,
        rng: np.random.Generator,
        progress: bool,
    ) -> None:
        self.moves, self.num_chains = moves, num_chains
        self._rng, self._progress = rng, progress
        moves.reslice(slices)
        num_groups = math.ceil(num_chains / moves.group_size)
        starts = np.array_split(moves.start(num_chains, rng), num_groups, axis=-1)
        seeds = rng.integers(2**63, size=(num_groups, 2))
        self.groups = list(map(Group, starts, map(np.random.default_rng, seeds)))
        self._warm_up()
        while moves.refine(self.pilot):
            self._warm_up()

    def fit_slices(self, tolerance: float) -> None:
        """Give the moves as many slices as keep :meth:`slice_error` within a tolerance."""
        moves = self.moves
        while True:
            error = self.slice_error()
            if error <= tolerance and moves.bias_growth < SMOOTH_GROWTH:
                error *= _ROUGH_CAUTION
            if error <= tolerance:
                return
            moves.reslice(allowed_slices(moves.slices * math.sqrt(error / tolerance)))

    def slice_error(self) -> float:
        """Return the trapezoid action's leading error, βa²⟨``|∇V|``²⟩/24m for links of length a.

        The gradient is taken over a free step, so that kinks and steps count for what they do.
        Doing so for two lengths of step also sets the moves' ``bias_growth``.

        Returns:
            The error in ln Z.
        """
        moves = self.moves
        count = max(_TRIAL_NUMBERS // moves.dim, _FEWEST_TRIAL_STEPS)
        points = self._rng.choice(self.pilot.reshape(moves.dim, -1).T, count)
        steps = moves.step * self._rng.standard_normal(points.shape)
        before = moves.heights(points.T)

        def error(slices: float) -> float:
            moved = points + steps * math.sqrt(moves.slices / slices)
            is_inside = (moves.low_walls < moved) & (moved < moves.high_walls)
            moved = moves.coordinates.wrap(np.where(is_inside, moved, points))
            rises = (moves.heights(moved.T) - before) / slices
            # A step that costs more than 2ħ is not taken, so its cost is no error.
            return float(slices * np.clip(rises - np.median(rises), -2, 2).var() / 24)

        fine, coarse = error(moves.slices), error(moves.slices / 2)
        is_rough = not moves.is_smooth and coarse < _ROUGH_BELOW * fine
        moves.bias_growth = max(coarse / fine, ROUGH_GROWTH) if is_rough else SMOOTH_GROWTH
        return fine

    def settle(self) -> None:
        """Carry the paths over to the moves' number of slices, and warm up again if it is new."""
        old = self.pilot.shape[1] - 1
        if old != self.moves.slices:
            nearest = np.rint(np.linspace(0, old, self.moves.slices + 1)).astype(int)
            for group in self.groups:
                group.paths = group.paths[:, nearest]
            self._warm_up()

    def run(self, recorder: Any, count: int, n_jobs: int | None) -> tuple[list[Tally], np.ndarray]:
        """Draw paths and measure them.

        Args:
            recorder: Its ``measure(batch, rows)`` returns a tally.
            count: The number of paths for each chain.
            n_jobs: The number of joblib workers; by default as many as kernels have threads.

        Returns:
            Each group's tally, and the accepted shares of the moves.
        """
        seconds = self.moves.sweep_seconds() * self.moves.group_size * (self.num_sweeps + 2)
        size = max(int(_JOB_SECONDS / seconds), 2)
        workers = num_threads() if n_jobs is None else n_jobs
        tallies = [Tally() for _ in self.groups]
        accepted = np.zeros(2)
        with progress_bar(count * self.num_chains, "Sampling paths", self._progress) as bar:
            for start in range(0, count, size):
                rows = range(start, min(start + size, count))
                jobs = [(each, self.moves, recorder, rows, self.num_sweeps) for each in self.groups]
                for index, result in enumerate(run_jobs(_draw, jobs, workers, prefer="threads")):
                    self.groups[index], tally, counts = result
                    tallies[index].extend(tally)
                    accepted += counts
                    bar.update(len(rows) * self.groups[index].paths.shape[-1])
        return tallies, accepted / (count * len(self.groups))

    def _warm_up(self) -> None:
        """Tune the moves, and double the length of a round until the chains agree."""
        moves = self.moves
        with progress_bar(None, "Warming up", self._progress) as bar:
            for _ in range(_NUM_TUNINGS):
                self._round(self.groups[:1], moves.first_round // 2, bar)
            sweeps = moves.first_round
            self._round(self.groups, sweeps, bar)
            while sweeps < _WARM_UP_TIMES * (time := self._round(self.groups, sweeps, bar)):
                seconds = sweeps * moves.sweep_seconds() * self.num_chains
                if sweeps >= _PATIENT_SWEEPS and seconds >= _PATIENT_SECONDS:
                    raise RuntimeError(
                        f"The chains still disagree after {2 * sweeps:,} sweeps: paths tunnel "
                        "between the wells too rarely, or a coordinate is not confined. If it is "
                        "the first, raise temperature, or use fit_qvi, which does not sample."
                    )
                sweeps *= 2
        # Measuring a periodic path costs several sweeps, so keep those further apart.
        self.num_sweeps = int(np.clip(time / (1.2 if moves.periodic else 2), 1, _MAX_SWEEPS))

    def _round(self, groups: list[Group], sweeps: int, bar: Any) -> float:
        """Advance some groups and tune the moves; return the autocorrelation time in sweeps."""
        moves = self.moves
        draws = min(sweeps, _DRAWS_PER_ROUND)
        results: list[Any] = [None] * len(groups)

        def task(start: int, stop: int) -> None:
            for index in range(start, stop):
                results[index] = groups[index].rehearse(moves, draws, sweeps // draws)
                bar.update(sweeps)

        spread(task, len(groups), sweeps * moves.sweep_seconds() * moves.group_size * len(groups))
        sums, latest, acceptances = zip(*results, strict=True)
        num_kept = min(each.shape[2] for each in latest)
        self.pilot = np.concatenate([each[:, :, -num_kept:] for each in latest], axis=-1)
        moves.tune(self.pilot, np.mean(acceptances, axis=0))
        return sweeps / draws * mixing(np.concatenate(sums, axis=-1), draws)[0]


def _draw(
    group: Group, moves: PathMoves, recorder: Any, rows: range, num_sweeps: int
) -> tuple[Group, Tally, np.ndarray]:
    """Advance a group, perhaps in another process; return it, its tally and its accepted moves."""
    tally, accepted = Tally(), np.zeros(2)
    for batch, part, shares in group.batches(moves, rows, num_sweeps):
        tally.extend(recorder.measure(batch, part))
        accepted += shares * len(part)
    return group, tally, accepted


def allowed_slices(slices: float) -> int:
    """Round a number of slices up to an even one that has a fast Fourier transform."""
    _checks.within_limit(
        math.ceil(slices),
        MAX_SLICES,
        "The number of slices needed",
        "Raise temperature, smooth the potential's steepest parts, or accept an error by giving "
        "num_slices.",
    )
    unit = 2 ** max(int(math.log2(slices)) - 2, 1)
    return unit * math.ceil(slices / unit)
