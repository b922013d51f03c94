"""The search over starts and penalties, and the descent that finishes the best start."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from joblib import Parallel, delayed
from scipy.optimize import minimize

from ..._adam import Adam
from ..._kernels.threads import one_blas_thread
from .ansatz import Shape, get_ansatz
from .objective import Objective

Report = Callable[[np.ndarray, float], None]  # told of each iterate; may raise StopIteration
NUM_LAYERS = 8  # by default, for the affine encoding
_FOLDS = 4
_SEARCH_ROWS = 2000  # the search sees a random subset of larger data
_SCOUT_ITERATIONS = 50, 18  # from a random start, and after each change of penalty
_FEWEST_TO_VALIDATE = 20
_PATIENCE = 10  # iterations over which the loss must fall by the tolerance
_LOSS_FLOOR = 0.01  # for each output; the tolerance is relative to the loss plus this


def extra_depth(shape: Shape) -> float:
    """Return the depth over the default, or 1. Slopes must shrink by it to keep a model smooth."""
    return max(shape.num_layers / NUM_LAYERS, 1)


class Candidate(NamedTuple):
    """The outcome of a search."""

    shape: Shape
    weights: np.ndarray
    alpha: float
    held_out: float  # the better half of the starts' loss on rows left out; zero if none were


def search(
    objective: Objective,
    copies: np.ndarray,
    alphas: Sequence[float],
    starts: tuple[int, float],
    rng: np.random.Generator,
    n_jobs: int | None,
    bar: Any,
) -> Candidate:
    """Return the most promising weights, and the penalty with the lowest held-out loss.

    Each start holds out one fold and walks from the weakest penalty, where it finds the structure
    in the data, to the strongest. ``starts`` are their number, and the spread of their slopes.
    """
    if copies.sum() < _FEWEST_TO_VALIDATE:
        alphas = alphas[:1]
    rows = rng.permutation(len(objective.counts))[:_SEARCH_ROWS]
    rows = rows[np.lexsort(objective.targets[rows].T)]  # so that the folds are stratified
    sample = objective.subset(rows, objective.counts[rows])
    # The copies of a repeated row are dealt to the folds in turn, as separate rows would be.
    copies = copies[rows]
    dealt = np.diff(np.ceil((np.r_[0, copies.cumsum()] - np.c_[:_FOLDS]) / _FOLDS)) / copies
    dealt *= len(alphas) > 1
    trainable = get_ansatz(objective.shape).trainable
    tables = rng.normal(0, starts[1] / extra_depth(objective.shape), (starts[0], *trainable.shape))
    tables[:, -1] = rng.uniform(-np.pi, np.pi, tables[:, -1].shape)
    walks = []
    for walk in Parallel(n_jobs, return_as="generator")(
        delayed(_walk)(sample, dealt[k % _FOLDS], start[trainable], alphas)
        for k, start in enumerate(tables)
    ):
        walks.append(walk)
        bar.update()
    losses = np.sort([held_out for _, held_out in walks], axis=0)
    judge = sample.penalised(alphas[best := losses.sum(axis=0).argmin()])
    weights = min((path[best] for path, _ in walks), key=lambda w: judge(w)[0])
    held_out = losses[: -(-len(walks) // 2)].mean(axis=0).min()
    return Candidate(objective.shape, weights, alphas[best], held_out)


def _walk(
    sample: Objective, held: np.ndarray, weights: np.ndarray, alphas: Sequence[float]
) -> tuple[list[np.ndarray], list[float]]:
    train, test = (sample.subset(s > 0, (s * sample.counts)[s > 0]) for s in (1 - held, held))
    path: list[np.ndarray] = []
    losses = []
    with one_blas_thread():
        for alpha in alphas:
            weights = _lbfgs(train.penalised(alpha), weights, _SCOUT_ITERATIONS[bool(path)]).x
            path.append(weights)
            losses.append(test(weights)[0] if held.any() else 0.0)
    return path, losses


def _lbfgs(objective: Objective, weights: np.ndarray, limit: int, callback: Any = None) -> Any:
    options = {"maxiter": limit, "maxfun": 20 * limit, "ftol": 1e-12, "gtol": 1e-8}
    return minimize(
        objective, weights, jac=True, method="L-BFGS-B", callback=callback, options=options
    )


def descend(
    objective: Objective, weights: np.ndarray, max_iter: int, tol: float, report: Report
) -> tuple[np.ndarray, bool]:
    """Return the weights after full-batch L-BFGS, and whether it stopped before ``max_iter``."""
    losses, floor = [], _LOSS_FLOOR * objective.shape.num_outputs

    def watch(intermediate_result: Any) -> None:
        losses.append(intermediate_result.fun)
        report(intermediate_result.x, losses[-1])
        goal = tol * (losses[-1] + floor)
        if len(losses) > _PATIENCE and losses[-1 - _PATIENCE] - losses[-1] < goal:
            raise StopIteration

    result = _lbfgs(objective, weights, max_iter, watch)
    if not losses:
        report(result.x, result.fun)
    return result.x, len(losses) < max_iter


def descend_in_batches(
    objective: Objective,
    weights: np.ndarray,
    batch_size: int,
    steps: tuple[int, int],
    rate: float,
    rng: np.random.Generator,
    report: Report,
) -> np.ndarray:
    """Return the weights after ``steps = (rounds, steps per round)`` of Adam on random batches."""
    adam = Adam(weights.copy(), rate, steps[0] * steps[1], cooling=0.7)
    size, waiting = len(objective.counts), np.empty(0, int)
    for _ in range(steps[0]):
        total = 0.0
        for _ in range(steps[1]):
            if len(waiting) < batch_size:
                waiting = rng.permutation(size)
            rows, waiting = waiting[:batch_size], waiting[batch_size:]
            loss, gradient = objective.subset(rows, objective.counts[rows])(adam.values)
            adam.step(gradient)
            total += loss
        try:
            report(adam.values, total / steps[1])
        except StopIteration:
            break
    return adam.values
