"""What is measured on each batch of paths while they are drawn, so that they need not be kept.

A batch has shape ``(dim, slices + 1, paths, chains)``.

The slices' bias is removed by Richardson's rule, from a single run. Giving every other point twice
its time, and the rest none, makes a lattice twice as coarse, with four times the bias. Its action
differs from the sampled one by the alternating sum D = Σ ±V a/ħ. So to leading order the bias of
ln Z is ⟨D²⟩/6, and that of an average follows by reweighting. At a step or a pole the bias grows
less than fourfold, and the factor that the chains measure is used.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
import scipy.fft

from ..._functions import call_at
from ..._kernels.correlators import cross_spectra
from ..particles.coordinates import Coordinates
from .monomials import factor_table
from .moves.base import PathMoves, shortest
from .statistics import Estimate, jackknife

NUM_PLACES = 2**16  # an end point is stored as one of this many places across the box
_MAX_KEPT_NUMBERS = 2**21  # in the points that periodic paths keep, which is 16 MB
_NUM_SPREAD_POINTS = 8  # of a path, at most, that measure its spread
_FEWEST_ROWS = 6  # in a batch of long paths; with fewer, a third of the time goes to setting up
_BATCH_NUMBERS = 2**17  # in a batch, which then stays in the cache


@dataclass
class Tally:
    """What some chains have gathered.

    Attributes:
        sums: Sums over the paths, with the chains on the last axis.
        rows: Pieces of arrays that grow with the paths, of shape ``(chains, rows, ...)``.
    """

    sums: dict[str, Any] = field(default_factory=dict)
    rows: dict[str, list[np.ndarray]] = field(default_factory=dict)

    def extend(self, later: "Tally") -> None:
        """Add what the same chains gathered later."""
        for name, value in later.sums.items():
            self.sums[name] = self.sums.get(name, 0) + value
        for name, pieces in later.rows.items():
            self.rows.setdefault(name, []).extend(pieces)


def join(tallies: Sequence[Tally]) -> dict[str, np.ndarray]:
    """Return the arrays of all groups of chains. The tallies' rows are freed on the way."""
    arrays = {
        name: np.concatenate([tally.sums[name] for tally in tallies], axis=-1)
        for name in tallies[0].sums
    }
    for name, pieces in list(tallies[0].rows.items()):
        shape = arrays["watched"].shape[-1], sum(piece.shape[1] for piece in pieces)
        arrays[name] = np.empty(shape + pieces[0].shape[2:], pieces[0].dtype)
        first = 0
        for tally in tallies:
            pieces = tally.rows.pop(name)
            np.concatenate(pieces, axis=1, out=arrays[name][first : first + len(pieces[0])])
            first += len(pieces[0])
    return arrays


def batch_rows(rows: range, numbers_per_row: int) -> list[range]:
    """Split the rows of paths that some chains are to draw into batches."""
    # Paths are transformed in pairs, and a power of two would make rows collide in the cache.
    size = _BATCH_NUMBERS // numbers_per_row // 4 * 4 + 2
    if numbers_per_row <= _BATCH_NUMBERS:
        size = max(size, _FEWEST_ROWS)
    return [rows[start : start + size] for start in range(0, len(rows), size)]


@dataclass(frozen=True)
class Recorder:
    """Measures batches of paths.

    Attributes:
        coordinates: The system's walls and angles.
        box: The corners of a box that holds the paths.
        periodic: Whether paths end where they began.
        num_paths: How many paths all chains will draw, which sets how much of each is kept.
        lattice_shape: The sites of a field, whose correlators are kept by momentum.
        observables: Functions of position to average.
        moves: The source of the action, if the paths have a known trapezoid action.
    """

    coordinates: Coordinates
    box: np.ndarray
    periodic: bool
    num_paths: int
    lattice_shape: tuple[int, ...] | None = None
    observables: Sequence[Callable[..., Any]] = ()
    moves: PathMoves | None = None

    def measure(self, batch: np.ndarray, rows: range) -> Tally:
        """Return what is kept of a batch, which holds these rows of its chains' paths."""
        centres = path_centres(batch, self.periodic)
        tally = Tally({"watched": watched_sums(batch, centres, self.coordinates, self.box)})
        if not self.periodic:
            tally.rows["ends"] = [self._places(batch[:, [0, -1]].T)]
            return tally
        tally.sums["spectra"] = self._spectra(batch)
        tally.sums["centres"] = centres.sum(axis=1)
        differences = np.zeros(batch.shape[2:])
        if self.moves:
            tally.sums["thermal"], differences = _thermal_sums(batch, centres, self.moves)
        points, corrections = self._kept_points(batch, differences, rows)
        tally.rows |= {"points": [points], "corrections": [corrections]}
        if self.observables:
            ring = batch[:, :-1]
            weights = self._corrections(differences, np.arange(ring.shape[1])[:, None])
            tally.sums["observed"] = observed_means(self.observables, ring, weights) * len(rows)
        return tally

    def _corrections(self, differences: np.ndarray, times: np.ndarray) -> np.ndarray:
        """Return the u of points, by slice and path, that frees ⟨f⟩ + cov(f, u) of the bias."""
        if self.moves is None:
            return np.zeros((len(times), *differences.shape))
        own_part = self.moves.signs[times, None] * differences
        return (own_part - differences**2 / 2) / self.moves.coarse_excess

    def _places(self, points: np.ndarray) -> np.ndarray:
        """Return the whole numbers that stand for points of shape ``(..., dim)``."""
        places = (points - self.box[0]) * (NUM_PLACES / (self.box[1] - self.box[0]))
        return places.clip(0, NUM_PLACES - 1, out=places).astype(np.uint16, order="C")

    def _spectra(self, batch: np.ndarray) -> np.ndarray:
        """Return the sums of a field's power by frequency and momentum, or else cross spectra."""
        if self.lattice_shape is None:
            variables = _unrolled(batch, self.coordinates)
            centre, width = variable_units(self.coordinates, self.box)
            return cross_spectra(variables, centre, width, monomial_factors(self.coordinates))
        fields = np.subtract(batch[:, :-1], self.box.mean(), dtype=np.float32, casting="same_kind")
        fields = fields.reshape(*self.lattice_shape, *fields.shape[1:])
        waves = scipy.fft.rfftn(fields, axes=range(len(self.lattice_shape) + 1), overwrite_x=True)
        parts = waves.view(np.float32)
        power = np.einsum("...pc,...pc->...c", parts, parts)
        power = (power[..., ::2] + power[..., 1::2]).astype(float) / len(batch)
        return np.moveaxis(power, -2, 0)

    def _kept_points(
        self, batch: np.ndarray, differences: np.ndarray, rows: range
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return evenly spread points of the paths and their corrections, with the chain first."""
        dim, slices = len(batch), batch.shape[1] - 1
        per_path = _MAX_KEPT_NUMBERS / (dim * self.num_paths)
        times = np.linspace(0, slices, int(np.clip(per_path, 1, slices)), endpoint=False, dtype=int)
        stride = math.ceil(1 / per_path)
        chosen = np.arange(-rows.start % stride, len(rows), stride)
        # Each path gives other slices than the last, so that all count alike.
        times = np.add.outer(times, (rows.start + chosen) // stride) % slices
        points = batch[:, times, chosen].T.reshape(batch.shape[-1], -1, dim)
        corrections = self._corrections(differences[chosen], times).T
        return points, corrections.reshape(points.shape[:2]).astype(np.float32)


def path_centres(batch: np.ndarray, periodic: bool) -> np.ndarray:
    """Return the mean of each path's points."""
    dim, points = batch.shape[:2]
    count = points - 1 if periodic else points
    centres = np.full(count, 1 / count) @ batch.reshape(dim, points, -1)[:, :count]
    return centres.reshape(dim, *batch.shape[2:])


def watched_sums(
    batch: np.ndarray, centres: np.ndarray, coordinates: Coordinates, box: np.ndarray
) -> np.ndarray:
    """Return the sums and sums of squares of the quantities whose mixing is watched.

    They are each coordinate's centre, first point and spread, and the means of those over the
    coordinates, which are slow in a field. An angle adds its winding.
    """
    middle, width = box.mean(axis=0)[:, None, None], (box[1] - box[0])[:, None, None]
    deviations = batch[:, :: batch.shape[1] // _NUM_SPREAD_POINTS + 1] - centres[:, None]
    spreads = np.einsum("dinc,dinc->dnc", deviations, deviations)
    watched = [centres - middle, batch[:, 0] - middle, spreads]
    if len(batch) > 3:
        units = width, width, width**2
        watched += [np.sum(a / b, axis=0)[None] for a, b in zip(watched, units, strict=True)]
    for axis in np.flatnonzero(coordinates.periodic).tolist():
        travel = shortest(np.diff(batch[axis], axis=0), coordinates, axis).sum(axis=0)
        watched.append(np.round(abs(travel) / width[axis], 9)[None])
    stacked = np.concatenate(watched)
    ones = np.ones(batch.shape[2])
    sums = ones @ stacked
    stacked *= stacked
    return np.array([sums, ones @ stacked])


def _unrolled(batch: np.ndarray, coordinates: Coordinates) -> np.ndarray:
    """Return the coordinates with each angle replaced by its cosine, followed by the sines."""
    angles = np.flatnonzero(coordinates.periodic)
    if not len(angles):
        return batch
    phases = batch[angles] * (2 * np.pi / coordinates.periods[angles])[:, None, None, None]
    variables = np.concatenate([batch, np.sin(phases)])
    variables[angles] = np.cos(phases)
    return variables


def variable_units(coordinates: Coordinates, box: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the zero and the unit of each variable from which monomials are made."""
    num_angles = np.count_nonzero(coordinates.periodic)
    centre = np.where(coordinates.periodic, 0, box.mean(axis=0))
    width = np.where(coordinates.periodic, 1, box[1] - box[0])
    return np.append(centre, np.zeros(num_angles)), np.append(width, np.ones(num_angles))


def monomial_factors(coordinates: Coordinates) -> np.ndarray:
    """Return the table of the monomials whose correlators are kept."""
    return _monomial_factors(coordinates.dim + np.count_nonzero(coordinates.periodic))


@cache
def _monomial_factors(num_variables: int) -> np.ndarray:
    """Return the table of all cubic monomials, or of the variables alone if there are many."""
    degree = 3 if num_variables <= 3 else 1
    variables = range(num_variables)
    terms = (t for n in range(degree + 1) for t in combinations_with_replacement(variables, n))
    return factor_table(terms, num_variables)[1]


def _thermal_sums(
    batch: np.ndarray, centres: np.ndarray, moves: PathMoves
) -> tuple[np.ndarray, np.ndarray]:
    """Return the sums from which ln Z follows at three temperatures, and each path's D."""
    stretches = 1 + moves.beta_step * np.array([-1, 0, 1])
    actions, differences = moves.stretched_actions(batch, centres, stretches)
    ratios = np.exp(actions[1] - actions)
    return np.array([ratios, ratios * differences**2]).sum(axis=2), differences[1]


def energy_and_heat_capacity(means: np.ndarray, moves: PathMoves) -> tuple[Estimate, Estimate]:
    """Return −∂ ln Z/∂β and β² ∂² ln Z/∂β², from each chain's means of the thermal sums."""

    def log_z(means: np.ndarray) -> np.ndarray:
        ratios, squares = means
        return np.log(ratios) - squares / ratios / (2 * moves.coarse_excess)

    def energy(means: np.ndarray) -> np.ndarray:
        warmer, _, colder = log_z(means)
        return moves.floor + moves.temperature * (warmer - colder) / (2 * moves.beta_step)

    def heat_capacity(means: np.ndarray) -> np.ndarray:
        warmer, here, colder = log_z(means)
        return (warmer - 2 * here + colder) / moves.beta_step**2

    return jackknife(energy, means), jackknife(heat_capacity, means)


def observed_means(
    observables: Sequence[Callable[..., Any]], points: np.ndarray, corrections: np.ndarray
) -> np.ndarray:
    """Average functions over each chain's points.

    Args:
        observables: The functions, with one argument for each coordinate.
        points: Positions, of shape ``(dim, ..., chains)``.
        corrections: The u of each point, with which the slices' bias is removed.

    Returns:
        The means of f, u and fu, of shape ``(3, observables, chains)``.

    Raises:
        ValueError: If a function is not finite at some point.
    """
    means = []
    for function in observables:
        values = call_at(function, *points, name="observable", allow_complex=True)
        if not np.isfinite(values).all():
            where = points[:, ~np.isfinite(values)][:, 0]
            raise ValueError(f"observable must be finite, but is not at {where}.")
        terms = values, corrections, values * corrections
        means.append([term.reshape(-1, points.shape[-1]).mean(axis=0) for term in terms])
    return np.swapaxes(means, 0, 1)


def corrected_averages(means: np.ndarray) -> Estimate:
    """Return ⟨f⟩ + cov(f, u) for each observable, from what :func:`observed_means` gave."""
    return jackknife(lambda means: means[0] + means[2] - means[0] * means[1], means)
