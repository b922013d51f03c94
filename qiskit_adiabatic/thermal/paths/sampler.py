"""Path-integral Monte Carlo that tunes itself."""

import math
from collections.abc import Iterator
from typing import Any

import joblib
import numba
import numpy as np

from ... import _checks
from ..._kernels.lanes import WIDTH, aligned_zeros
from ..._kernels.paths import run_chains
from ..._kernels.threads import spread
from ..._progress import progress_bar
from ..particles.particle import Particle
from .samples import NUM_CHAINS, Paths, check_size, gather, mixing, moments, split, summarize
from .table import Table, bounding_box

MAX_SLICES = 2**14
_MAX_WARM_UP = 2**23  # link updates per chain in the longest round of the warm-up
_MAX_SWEEPS = 50  # between one kept path and the next
_OPAQUE = 25  # a tunnelling action, over ħ, whose amplitude no sample can show


def sample_paths(
    particle: Particle,
    temperature: float,
    *,
    num_paths: int = 10**6,
    periodic: bool = False,
    num_slices: int | None = None,
    action: str = "trapezoid",
    num_chains: int = NUM_CHAINS,
    seed: Any = None,
    n_jobs: int | None = None,
    progress: bool = True,
) -> Paths:
    """Draw paths in imaginary time with weight exp(−S/ħ), where S = ∫ (mẋ²/2 + V) dτ.

    Each chain redraws stretches of its path (staging), and moves the whole path to cross between
    wells. A warm-up tunes the stretches and the sweeps between kept paths, and lasts until chains
    that began far apart agree.

    Args:
        particle: The system.
        temperature: T. The paths last ħ/T.
        num_paths: How many paths to draw, rounded up to a multiple of ``num_chains``.
        periodic: False for :func:`fit_qml`, whose paths have free ends; True for
            :func:`fit_lattice_gap`.
        num_slices: The number of steps in imaginary time. By default, enough to keep their error
            well below the statistical error of ``num_paths`` paths.
        action: ``"trapezoid"`` averages V over the ends of a step. ``"midpoint"`` is the paper's
            Eq. 9, whose error is of first order in the step; it is there for comparison.
        num_chains: The number of independent chains, at least 48, rounded up to a multiple of 8.
        seed: A seed or generator. The result does not depend on ``n_jobs``.
        n_jobs: The number of joblib workers, which are threads unless ``joblib.parallel_config``
            names a backend. By default ``NUMBA_NUM_THREADS``, which is one per core.
        progress: Whether long runs show a progress bar.

    Raises:
        RuntimeError: If the chains do not come to agree.

    >>> paths = sample_paths(Particle(lambda x: x**2 / 2), 1.0, num_paths=10**5, seed=0)
    >>> print(f"{paths.endpoints().var():.1f}")  # coth(1/T)
    1.3
    """
    if not isinstance(particle, Particle):
        raise TypeError(f"particle must be a Particle, got {particle!r}.")
    temperature = _checks.positive(temperature, "temperature")
    num_chains = WIDTH * math.ceil(_checks.integer(num_chains, "num_chains", 48, 1024) / WIDTH)
    count = -(-_checks.integer(num_paths, "num_paths") // num_chains)
    if num_slices is not None:
        num_slices = _checks.integer(num_slices, "num_slices", 2, MAX_SLICES)
    _checks.choice(periodic, "periodic", (False, True))
    _checks.choice(action, "action", ("trapezoid", "midpoint"))
    check_size(particle.dim, num_chains, count, num_slices or 2, periodic)
    pool = joblib.Parallel(
        numba.config.NUMBA_NUM_THREADS if n_jobs is None else n_jobs,  # type: ignore[attr-defined]
        prefer="threads",
        return_as="generator",
    )

    # A pilot run, with steps of half an oscillation time, shows what the table and slices need.
    rng = np.random.default_rng(seed)
    box = bounding_box(particle, temperature)
    coldness = particle.landscape.zero_point / temperature
    what, remedy = "The zero-point energy over temperature", "Raise temperature, or soften a wall."
    _checks.within_limit(math.ceil(coldness), MAX_SLICES, what, remedy)
    slices = num_slices or _allowed(max(16 if periodic else 4, 4 * coldness))
    table = Table(particle, temperature, box)
    chains = _Chains(table, slices, num_chains, bool(periodic), action == "midpoint", rng)
    pilot = chains.warm_up()
    while (table := table.refined(pilot)) is not chains.table:
        chains.resample(table, slices)
        pilot = chains.warm_up()
    error = _slice_error(table, pilot, slices, rng)
    # A cold path lasts many oscillations, and its log weight adds up the errors of them all.
    tolerance = max(2, coldness) / 4 / math.sqrt(max(count * num_chains, 10**4))
    while num_slices is None and error > tolerance:
        slices = _allowed(slices * math.sqrt(error / tolerance))
        error = _slice_error(table, pilot, slices, rng)
    if slices != chains.slices:
        check_size(particle.dim, num_chains, count, slices, periodic)
        chains.resample(table, slices)
        chains.warm_up()

    accepted = np.zeros(2)
    settings = chains.settings()
    results = pool(
        joblib.delayed(_draw)(*group, settings, chains.periodic, count)
        for group in zip(chains.states, chains.paths, strict=True)
    )

    def summaries() -> Iterator[tuple]:
        with progress_bar(count * num_chains, "Sampling paths", progress) as bar:
            for summary, counts in results:
                accepted[:] += counts.sum(axis=1)
                bar.update(count * WIDTH)
                yield summary

    fields = gather(summaries(), num_chains, count, box)
    staged, jumped = (accepted / fields["num_paths"]).tolist()
    fields |= {"acceptance": staged, "jump_acceptance": jumped, "discretization_error": error}
    return Paths(temperature, chains.periodic, hbar=particle.hbar, **fields)


def _allowed(slices: float) -> int:
    """Round a number of slices up to one that has a fast Fourier transform."""
    _checks.within_limit(
        math.ceil(slices),
        MAX_SLICES,
        "The number of slices needed",
        "Raise temperature, smooth the potential's walls, or accept an error by giving num_slices.",
    )
    unit = 2 ** max(int(math.log2(slices)) - 2, 0)
    return unit * math.ceil(slices / unit)


def _step(table: Table, slices: int) -> np.ndarray:
    """Return a free particle's spread over one slice, in units of the table's spacing."""
    return np.sqrt(2 * table.particle.kinetic_scale / (table.temperature * slices)) / table.spacing


def _slice_error(table: Table, paths: np.ndarray, slices: int, rng: np.random.Generator) -> float:
    """Return the trapezoid action's leading error, βa²⟨|∇V|²⟩/24m for slices of length a.

    The gradient is taken over a free step, so that kinks and walls count for what they do.
    """
    points = rng.choice(paths.reshape(-1, paths.shape[-1]), 4000)
    moved = points + _step(table, slices) * rng.standard_normal(points.shape)
    rises = table.exact(np.clip(moved, 0, len(table.values) - 1)) - table.exact(points)
    return float(slices * np.mean(np.minimum((rises / slices) ** 2, 4)) / 24)


def _tunnelling_action(table: Table, start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """Return the WKB exponent of the barrier on each straight line between two knots."""
    heights = table.exact(np.linspace(start, end, 64))
    above = np.maximum(heights - np.maximum(heights[0], heights[-1]), 0)
    return np.sqrt(2 * above).mean(axis=0) * np.linalg.norm(
        (end - start) / _step(table, 1), axis=-1
    )


def _run(
    states: np.ndarray, paths: np.ndarray, settings: tuple, rows: int, counts: np.ndarray
) -> np.ndarray:
    """Advance a group of chains in place, and return a batch of their paths."""
    points, dim = paths.shape[:2]
    work, batch = aligned_zeros(4, points * dim + 1), aligned_zeros(dim, points, rows)
    aligned = work[3, 1:].reshape(paths.shape)
    aligned[:] = paths
    run_chains(states, aligned, *settings, batch, counts, work[:3])
    paths[:] = aligned
    return batch


def _draw(
    states: np.ndarray, paths: np.ndarray, settings: tuple, periodic: bool, count: int
) -> tuple[tuple, np.ndarray]:
    """Return the summary of a group of chains' next paths, and its counts of accepted moves."""
    states, paths, counts = states.copy(), paths.copy(), np.zeros((2, WIDTH))

    def batches() -> Iterator[np.ndarray]:
        for rows in split(count, paths.size // WIDTH):
            yield _run(states, paths, settings, len(rows), counts)

    return summarize(batches(), periodic), counts


class _Chains:
    """The state and tuning of all chains, in groups that the kernel advances together."""

    def __init__(
        self,
        table: Table,
        slices: int,
        count: int,
        periodic: bool,
        midpoint: bool,
        rng: np.random.Generator,
    ) -> None:
        self.table, self.slices, self.periodic, self.midpoint = table, slices, periodic, midpoint
        self.states = rng.integers(2**64, size=(count // WIDTH, WIDTH), dtype=np.uint64)
        # Each path starts in two places, so that slow tunnelling shows as disagreement.
        knots = rng.choice(table.jumps[2], (count // WIDTH, 2, WIDTH))
        places = np.stack(np.unravel_index(knots, table.values.shape), axis=2)
        # No path crosses a barrier that is all but opaque, and one that did would be stuck there.
        opaque = _tunnelling_action(table, *np.moveaxis(places, [1, 2], [0, 3])) > _OPAQUE
        places[:, 1] = np.where(opaque[:, None], places[:, 0], places[:, 1])
        second = abs(np.linspace(0, 1, slices + 1) - (0.5 if periodic else 1)) < 0.25
        self.paths = np.ascontiguousarray(places[:, second.astype(int)], float)
        swing = 0.7 * table.temperature / table.particle.landscape.zero_point
        self.length, self.sweeps = slices * min(swing, 1), 1

    def settings(self) -> tuple:
        """Return the kernel's arguments between the path and the output."""
        length = int(np.clip(round(self.length), 2, self.slices))
        table, step = self.table, _step(self.table, self.slices)
        actions = np.pad(
            table.values[(slice(1, -1),) * len(step)] / self.slices, 1, constant_values=1e9
        )
        return actions, table.jumps, step, self.periodic, self.midpoint, length, self.sweeps

    def resample(self, table: Table, slices: int) -> None:
        """Carry the paths over to another table and number of slices."""
        nearest = np.rint(np.linspace(0, self.slices, slices + 1)).astype(int)
        self.paths = self.paths.take(nearest, 1) * (self.table.spacing[0] / table.spacing[0])
        self.length *= slices / self.slices
        self.table, self.slices = table, slices

    def _advance(self, groups: int, sweeps: int) -> tuple[float, float, np.ndarray]:
        """Advance the first groups; return the acceptance, autocorrelation time and some paths."""
        rows, dim = 32, self.table.particle.dim
        self.sweeps = sweeps // rows
        settings = self.settings()
        counts, sums = np.zeros((groups, 2, WIDTH)), np.empty((groups, WIDTH, 2, 3 * dim))
        kept = np.empty((groups, WIDTH, min(400 // self.slices + 1, 16), self.slices + 1, dim))

        def task(start: int, stop: int) -> None:
            for i in range(start, stop):
                batch = _run(self.states[i], self.paths[i], settings, rows, counts[i])
                sums[i], kept[i] = moments(batch), batch.T[:, -kept.shape[2] :]

        spread(task, groups, 1e-9 * sweeps * self.paths[:groups].size)
        paths = (kept.reshape(-1, *kept.shape[3:]) + 0.5) * (len(self.table.values) - 1)
        time = self.sweeps * mixing(np.concatenate(sums), rows)[0]
        return counts[:, 0].mean() / rows, time, paths

    def warm_up(self) -> np.ndarray:
        """Tune the moves, run until the chains forget their start, and return some paths."""
        for _ in range(6):
            acceptance = self._advance(1, 32)[0]
            self.length = np.clip(self.length * max(acceptance / 0.6, 0.3) ** 0.7, 2, self.slices)
        sweeps = 64
        self._advance(len(self.paths), sweeps)
        while True:
            _, time, paths = self._advance(len(self.paths), sweeps)
            if sweeps >= 8 * time:
                # Measuring a periodic path costs several sweeps, so keep those further apart.
                self.sweeps = int(np.clip(time / (1.2 if self.periodic else 2), 1, _MAX_SWEEPS))
                return paths
            sweeps *= 2
            if sweeps * self.slices > _MAX_WARM_UP:
                raise RuntimeError(
                    f"The chains still disagree after {sweeps:,} sweeps: paths tunnel between the "
                    "wells too rarely. Raise temperature, or use fit_qvi, which does not sample."
                )
