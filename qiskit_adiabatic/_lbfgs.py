"""SciPy's L-BFGS, stopped once the loss has stalled."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.optimize import Bounds, OptimizeResult, minimize

_EVALUATIONS_PER_ITERATION = 20  # SciPy's limit on the steps of one line search


@dataclass(frozen=True)
class Stall:
    """A loss has stalled once ``patience`` iterations lower it by less than a threshold.

    The threshold is ``absolute + relative * |loss|``. SciPy's own test looks at one iteration, and
    so either stops on a brief plateau or runs long after the last useful step.
    """

    patience: int
    absolute: float = 0.0
    relative: float = 0.0

    def reached(self, losses: list[float]) -> bool:
        """Return whether a descent with these losses, one for each iteration, should stop."""
        if len(losses) <= self.patience:
            return False
        fall = losses[-1 - self.patience] - losses[-1]
        return fall < self.absolute + self.relative * abs(losses[-1])


class Minimum(NamedTuple):
    """Where a descent ended. ``converged`` is False only if it ran out of iterations."""

    values: np.ndarray
    loss: float
    num_iterations: int
    converged: bool


def lbfgs(
    objective: Callable[[np.ndarray], tuple[float, np.ndarray]],
    start: np.ndarray,
    *,
    max_iterations: int = 15_000,
    stall: Stall | None = None,
    bounds: Bounds | None = None,
    memory: int = 10,
    loss_tolerance: float = 1e-12,
    gradient_tolerance: float = 1e-8,
    report: Callable[[np.ndarray, float], object] | None = None,
) -> Minimum:
    """Minimise a smooth function by L-BFGS.

    Args:
        objective: From a flat array of values, to the loss and its gradient.
        start: The first values. If there are none, the loss is only evaluated.
        max_iterations: The most iterations to take.
        stall: When to stop early; by default only at the two tolerances.
        bounds: Limits on each value.
        memory: How many past steps estimate the curvature; SciPy's ``maxcor``.
        loss_tolerance: The relative fall in one iteration that counts as none; SciPy's ``ftol``.
        gradient_tolerance: The largest slope that counts as flat; SciPy's ``gtol``.
        report: Called as ``report(values, loss)`` after each iteration. It may raise
            ``StopIteration`` to end the descent.

    Returns:
        The last values, their loss, the number of iterations, and whether the descent converged.
    """
    if not len(start):
        return Minimum(start, float(objective(start)[0]), 0, converged=True)
    losses: list[float] = []
    stalled = False

    def watch(intermediate_result: OptimizeResult) -> None:  # SciPy looks for this argument name.
        nonlocal stalled
        losses.append(float(intermediate_result.fun))
        if report is not None:
            report(intermediate_result.x, losses[-1])
        stalled = stall is not None and stall.reached(losses)
        if stalled:
            raise StopIteration

    options = {
        "maxiter": max_iterations,
        "maxfun": _EVALUATIONS_PER_ITERATION * max_iterations,
        "maxcor": memory,
        "ftol": loss_tolerance,
        "gtol": gradient_tolerance,
    }
    result = minimize(
        objective,
        start,
        jac=True,
        method="L-BFGS-B",
        bounds=bounds,
        callback=watch,
        options=options,
    )
    converged = stalled or len(losses) < max_iterations
    return Minimum(result.x, float(result.fun), len(losses), converged)
