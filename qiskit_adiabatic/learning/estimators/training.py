"""The descent on all the data, which finishes the best start."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from ..._adam import Adam
from ..._lbfgs import Stall, lbfgs
from ...exceptions import AccuracyWarning, warn
from .objective import CircuitObjective

Report = Callable[[np.ndarray, float], None]  # told of each iterate; may raise StopIteration
_PATIENCE = 10  # iterations over which the loss must fall by the tolerance
_LOSS_FLOOR = 0.01  # for each output; the tolerance is relative to the loss plus this
_COOLING = 0.7  # the share of Adam's steps over which its rate falls to zero


class TrainingWarning(AccuracyWarning, ConvergenceWarning):
    """A fit ran out of iterations. Filters for scikit-learn's ``ConvergenceWarning`` catch it."""


def descend(
    objective: CircuitObjective, values: np.ndarray, max_iter: int, tol: float, report: Report
) -> np.ndarray:
    """Return the values after full-batch L-BFGS. It warns if ``max_iter`` was too few."""
    floor = _LOSS_FLOOR * objective.shape.num_outputs
    stall = Stall(_PATIENCE, absolute=tol * floor, relative=tol)
    found = lbfgs(objective, values, max_iterations=max_iter, stall=stall, report=report)
    if not found.converged:
        warn(
            f"The loss was still falling after max_iter={max_iter} iterations. Raise max_iter, or "
            "fit again with warm_start=True.",
            TrainingWarning,
        )
    if found.num_iterations == 0:  # The loss curve is never empty.
        with suppress(StopIteration):
            report(found.values, found.loss)
    return found.values


def descend_in_batches(
    objective: CircuitObjective,
    values: np.ndarray,
    *,
    batch_size: int,
    num_rounds: int,
    steps_per_round: int,
    learning_rate: float,
    rng: np.random.Generator,
    report: Report,
) -> np.ndarray:
    """Return the values after Adam on random batches. Each round's mean loss is reported."""
    adam = Adam(values.copy(), learning_rate, num_rounds * steps_per_round, cooling=_COOLING)
    waiting = np.empty(0, int)
    for _ in range(num_rounds):
        total = 0.0
        for _ in range(steps_per_round):
            if len(waiting) < batch_size:
                waiting = rng.permutation(len(objective.counts))
            rows = waiting[:batch_size]
            waiting = waiting[batch_size:]
            loss, gradient = objective.subset(rows, objective.counts[rows])(adam.values)
            adam.step(gradient)
            total += loss
        try:
            report(adam.values, total / steps_per_round)
        except StopIteration:
            break
    return adam.values
