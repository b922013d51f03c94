"""Choose a start, a penalty and a depth, by the loss on rows that training left out."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..._jobs import run_jobs
from ..._kernels.threads import one_blas_thread
from ..._lbfgs import lbfgs
from ..._progress import ProgressBar
from .objective import CircuitObjective

NUM_LAYERS = 8  # the affine model that is tried first; it fits all of the benchmark's data
_SHALLOWER = (1, 2, 4)  # the depths that are then tried in turn
_FIRST_GROWN = 2  # the depth that a costly model starts from; one layer couples no qubits
_FOLDS = 4
FEW_STARTS = _FOLDS  # a deep affine model has few poor minima
MANY_STARTS = 4 * _FOLDS  # for the paper's circuit and for short runs, which have many
_SEARCH_ROWS = 2000  # the search sees a random subset of larger data
_FEWEST_TO_VALIDATE = 20  # rows
FIRST_ITERATIONS = 50  # from a random start
TIMED_ITERATIONS = 100  # the same for a finite-time run, whose loss is more rugged
_LATER_ITERATIONS = 18  # after each change of penalty
_NEGLIGIBLE_LOSS = 1e-4  # a difference in held-out loss that is not worth more layers

# The spread of a start's slopes. Gentle starts generalise, and steep ones find fine detail.
_GENTLE = 0.3
_STEEP = 1.2
# A second search runs if the held-out loss is above these, and there are rows enough to trust it.
_DEEPEN_ABOVE_LOSS = 0.05
_DEEPEN_FROM_ROWS = 300
_STEEPEN_ABOVE_LOSS = 0.15
_STEEPEN_FROM_ROWS = 100
_STEEPEN_UP_TO_FEATURES = 4  # more features than this hold no fine detail that rows could show
_WORTH_SECOND = 0.8  # it is kept if it brings the loss down to this share


class Candidate(NamedTuple):
    """The outcome of a search at one depth."""

    num_layers: int
    values: np.ndarray
    alpha: float
    held_out: float  # the better half of the starts' loss on rows left out; zero if none were
    row_losses: np.ndarray  # each row's loss while it was left out; NaN if it never was


class Walk(NamedTuple):
    """One start's values, and its losses on the rows left out, at each penalty."""

    values: list[np.ndarray]
    row_losses: np.ndarray  # (penalties, rows), zero for the rows that it trained on


@dataclass(frozen=True)
class StartSearch:
    """Rows dealt into folds, on which models of any depth are compared.

    Attributes:
        sample: The objective on the rows that the search sees.
        held: The share of each row that each fold leaves out, of shape (folds, rows).
        alphas: The penalties to choose from, weakest first.
        scale_alphas: Whether they grow with the depth, as the default ones do.
        num_starts: How many starts each depth gets.
        num_smooth_starts: How many more descend on a smooth stand-in, if the objective has one.
        first_iterations: How long each start descends at the first penalty.
        miss_loss: The loss above which a row counts as misclassified, if there is one.
        n_jobs: The number of joblib workers for the starts.
        rng: The source of the starts.
        bar: Counts the starts.
    """

    sample: CircuitObjective
    held: np.ndarray
    alphas: Sequence[float]
    scale_alphas: bool
    num_starts: int
    num_smooth_starts: int
    first_iterations: int
    miss_loss: float | None
    n_jobs: int | None
    rng: np.random.Generator
    bar: ProgressBar

    def best(self, num_layers: int, choose_depth: bool) -> Candidate:
        """Return the candidate to finish: of this depth, or of the least that does as well."""
        best = self.at_depth(num_layers, _GENTLE)
        if not self.held.any():
            return best
        shape = self.sample.shape
        rows = len(self.sample.counts)
        # One qubit can run out of rotations. Few features can hold detail that gentle starts miss.
        deepen = (
            choose_depth
            and shape.dim == 2
            and rows >= _DEEPEN_FROM_ROWS
            and best.held_out > _DEEPEN_ABOVE_LOSS
        )
        steepen = (
            shape.num_features <= _STEEPEN_UP_TO_FEATURES
            and rows >= _STEEPEN_FROM_ROWS
            and best.held_out > _STEEPEN_ABOVE_LOSS
        )
        if deepen or steepen:
            depth = 2 * num_layers if deepen else num_layers
            second = self.at_depth(depth, _STEEP if steepen else _GENTLE)
            if second.held_out < _WORTH_SECOND * best.held_out:
                best = second
        if choose_depth:
            # Fewer rotations need steeper slopes, and so never a stronger penalty.
            weaker = replace(self, alphas=[alpha for alpha in self.alphas if alpha <= best.alpha])
            for depth in _SHALLOWER:
                shallow = weaker.at_depth(depth, _GENTLE)
                if self._does_as_well(shallow, best):
                    return shallow
        return best

    def grown(self) -> Candidate:
        """Return the candidate from a shallow depth, doubled for as long as validation gains."""
        best = self.at_depth(_FIRST_GROWN, _GENTLE)
        while self.held.any() and best.num_layers < NUM_LAYERS:
            deeper = self.at_depth(2 * best.num_layers, _GENTLE)
            if self._does_as_well(best, deeper):
                break
            best = deeper
        return best

    def _does_as_well(self, candidate: Candidate, best: Candidate) -> bool:
        """Return whether validation cannot tell that the candidate is the worse of the two.

        Its loss must be within one standard error of the best's, compared row by row. Or it must
        miss no more rows: on separable classes depth always lowers the loss, to no purpose.
        """
        validated = ~np.isnan(best.row_losses)
        counts = self.sample.counts[validated]
        losses = candidate.row_losses[validated]
        best_losses = best.row_losses[validated]
        excess = np.average(losses - best_losses, weights=counts)
        variance = np.average((losses - best_losses - excess) ** 2, weights=counts)
        if excess <= np.sqrt(variance / counts.sum()) + _NEGLIGIBLE_LOSS:
            return True
        if self.miss_loss is None:
            return False
        return counts @ (losses > self.miss_loss) <= counts @ (best_losses > self.miss_loss)

    def at_depth(self, num_layers: int, slope_spread: float) -> Candidate:
        """Return the best of the starts on the objective itself, or on its smooth stand-in."""
        sample = replace(self.sample, shape=self.sample.shape._replace(num_layers=num_layers))
        direct = self._from_starts(sample, sample, self.num_starts, slope_spread)
        smooth = sample.smoothed()
        if smooth is None:
            return direct
        guided = self._from_starts(smooth, sample, self.num_smooth_starts, slope_spread)
        if self.held.any():
            return min(direct, guided, key=lambda candidate: candidate.held_out)
        return min(direct, guided, key=lambda candidate: sample(candidate.values)[0])

    def _from_starts(
        self,
        guide: CircuitObjective,
        sample: CircuitObjective,
        num_starts: int,
        slope_spread: float,
    ) -> Candidate:
        """Descend on the guide, and return what does best on the sample.

        Each start leaves out one fold and walks from the weakest penalty, where it finds the
        structure in the data, to the strongest.

        Returns:
            The best start, at the penalty with the lowest held-out loss.
        """
        num_layers = sample.shape.num_layers
        alphas = _scaled_penalties(self.alphas, num_layers) if self.scale_alphas else self.alphas
        slope_spread /= _extra_depth(num_layers)
        steps = [(alphas[0], self.first_iterations)]
        steps += [(alpha, _LATER_ITERATIONS) for alpha in alphas[1:]]
        held = self.held[np.arange(num_starts) % _FOLDS]
        jobs = [
            (guide, sample, each, sample.random_start(slope_spread, self.rng), steps)
            for each in held
        ]
        walks = []
        for walk in run_jobs(_walk, jobs, self.n_jobs):
            walks.append(walk)
            self.bar.update()

        return _best_of(walks, held, sample, alphas)


def deal(
    objective: CircuitObjective, copies: np.ndarray, validate: bool, rng: np.random.Generator
) -> tuple[CircuitObjective, np.ndarray]:
    """Return the rows that a search sees, and the share of each that each fold leaves out."""
    rows = rng.permutation(len(copies))[:_SEARCH_ROWS]
    rows = rows[np.lexsort(objective.targets[rows].T)]  # so that the folds are stratified
    sample = objective.subset(rows, objective.counts[rows])
    if not validate:
        return sample, np.zeros((_FOLDS, len(rows)))
    # The copies of a repeated row are dealt to the folds in turn, as separate rows would be.
    dealt_before = np.concatenate([[0], copies[rows].cumsum()])
    folds = np.arange(_FOLDS)[:, None]
    received_before = np.ceil((dealt_before - folds) / _FOLDS)
    return sample, np.diff(received_before) / copies[rows]


def _best_of(
    walks: list[Walk], held: np.ndarray, sample: CircuitObjective, alphas: Sequence[float]
) -> Candidate:
    """Choose the penalty by the loss on the rows left out, and the walk by its loss on all."""
    held_counts = held * sample.counts
    row_losses = np.array([walk.row_losses for walk in walks])  # (walks, penalties, rows)
    totals = np.einsum("war,wr->wa", row_losses, held_counts)
    means = totals / held_counts.sum(axis=1, keepdims=True).clip(np.finfo(float).tiny)
    chosen = means.sum(axis=0).argmin()
    better_half = np.sort(means, axis=0)[: (len(walks) + 1) // 2]

    judge = sample.penalised(alphas[chosen])
    values = min((walk.values[chosen] for walk in walks), key=lambda each: judge(each)[0])

    times_held = held.sum(axis=0)
    summed = (held * row_losses[:, chosen]).sum(axis=0)
    by_row = np.divide(summed, times_held, np.full(len(summed), np.nan), where=times_held > 0)
    return Candidate(
        num_layers=sample.shape.num_layers,
        values=values,
        alpha=alphas[chosen],
        held_out=better_half.mean(axis=0).min(),
        row_losses=by_row,
    )


def can_validate(copies: np.ndarray) -> bool:
    """Return whether there are rows enough to leave some out."""
    return copies.sum() >= _FEWEST_TO_VALIDATE


def _scaled_penalties(alphas: Sequence[float], num_layers: int) -> list[float]:
    """Return the penalties that keep a model of this depth as smooth as the usual one."""
    return [alpha * _extra_depth(num_layers) ** 2 for alpha in alphas]


def _extra_depth(num_layers: int) -> float:
    """Return the depth over the usual one, or 1. Slopes must shrink by it in a smooth model."""
    return max(num_layers / NUM_LAYERS, 1)


def _walk(
    guide: CircuitObjective,
    sample: CircuitObjective,
    held: np.ndarray,
    values: np.ndarray,
    steps: list[tuple[float, int]],
) -> Walk:
    """Take the steps, each a penalty and its iterations, without the share ``held`` of each row."""
    kept = held < 1
    left_out = held > 0
    training = guide.subset(kept, ((1 - held) * sample.counts)[kept])
    validation = sample.subset(left_out, sample.counts[left_out])
    walk = Walk([], np.zeros((len(steps), len(held))))
    with one_blas_thread():
        for step, (alpha, limit) in enumerate(steps):
            values = lbfgs(training.penalised(alpha), values, max_iterations=limit).values
            walk.values.append(values)
            if left_out.any():
                walk.row_losses[step, left_out] = validation.row_losses(values)
    return walk
