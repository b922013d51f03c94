"""The two optimisers that variational inference and maximum likelihood share."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.optimize import Bounds, minimize
from scipy.special import log_softmax

from ... import _checks
from ..._adam import Adam
from ..._progress import progress_bar
from .family import FlowedBasis

Objective = Callable[[FlowedBasis], tuple[float, np.ndarray]]
Gradients = Callable[..., tuple[np.ndarray, np.ndarray, np.ndarray]]


def optimize_flow(
    space: FlowedBasis, objective: Objective, *, max_steps: int = 1000, tolerance: float = 1e-14
) -> FlowedBasis:
    """Return the basis that minimises a loss of order one, given with its gradient."""
    if not len(space.parameters):
        return space
    best = np.inf, space

    def loss(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        nonlocal best
        trial = space.with_parameters(parameters)
        value, gradient = objective(trial)
        if value < best[0]:
            best = value, trial
        return value, gradient

    options = {"maxiter": max_steps, "ftol": tolerance}
    bounds = Bounds(*space.flow.bounds())
    minimize(loss, space.parameters, jac=True, method="SLSQP", bounds=bounds, options=options)
    return best[1]


def minimize_energy(
    space: FlowedBasis, objective: Objective, *, max_steps: int, tolerance: float
) -> FlowedBasis:
    """Return the basis that minimises a positive loss in any units."""
    first = None

    def logarithm(trial: FlowedBasis) -> tuple[float, np.ndarray]:
        nonlocal first
        value, gradient = objective(trial)
        first = first or value
        return np.log(value / first), gradient / value

    return optimize_flow(space, logarithm, max_steps=max_steps, tolerance=tolerance)


def adam_settings(
    superposition: bool, c_perp: float, learning_rate: float, num_steps: int, progress: bool
) -> dict[str, Any]:
    """Validate the keywords of :func:`adam`."""
    _checks.choice(superposition, "superposition", (True, False))
    return {
        "superposition": superposition,
        "c_perp": _checks.positive(c_perp, "c_perp"),
        "learning_rate": _checks.positive(learning_rate, "learning_rate"),
        "num_steps": _checks.integer(num_steps, "num_steps"),
        "progress": progress,
    }


def adam(
    gradients: Gradients,
    space: FlowedBasis | None,
    vectors: np.ndarray,
    *,
    superposition: bool,
    c_perp: float,
    learning_rate: float,
    num_steps: int,
    progress: bool,
) -> tuple[FlowedBasis | None, np.ndarray, np.ndarray]:
    """Run the paper's descent on coefficients, softmax weights and the flow together.

    The columns of ``vectors`` are normalised after each step, and the penalty of Eq. 25 keeps
    them apart. The rate falls to zero over the last fifth of the steps, to end Adam's jitter.

    Args:
        gradients: Maps ``(space, vectors, log_p)`` to the loss's gradients by ``vectors``, by
            ``log_p`` and by ``space.parameters``, without the penalty or any constraint.
        space: The basis to start from, or None if there is no flow to fit.
        vectors: The coefficients to start from.
        superposition: Whether the coefficients may change.
        c_perp: The weight of the penalty.
        learning_rate: Adam's step size.
        num_steps: The number of steps.
        progress: Whether a long run shows a bar.

    Returns:
        The basis, the coefficients made exactly orthonormal, and the log-weights.
    """
    count = vectors.shape[1]
    coefficients = np.array(vectors, order="C").view(float).ravel()
    flow = space.parameters if space else np.zeros(0)
    # Adam moves one array in place, and these three are views of it.
    flat = np.concatenate([coefficients, -np.arange(count) / count, flow])
    coefficients, logits, flow = np.split(flat, [len(coefficients), len(coefficients) + count])
    vectors = coefficients.view(vectors.dtype).reshape(vectors.shape)
    optimizer = Adam(flat, learning_rate, num_steps, cooling=0.2)
    identity = np.eye(count)
    with progress_bar(num_steps, "Adam", progress) as bar:
        for _ in range(num_steps):
            log_p = logits - np.logaddexp.reduce(logits)
            by_vectors, by_log_p, by_flow = gradients(space, vectors, log_p)
            if superposition:
                overlaps = vectors.conj().T @ vectors - identity
                by_vectors = by_vectors + vectors @ (2 * c_perp * overlaps)
                by_vectors -= vectors * np.vecdot(vectors.T, by_vectors.T).real  # Norms stay 1.
            else:
                by_vectors = np.zeros_like(vectors)
            by_logits = by_log_p - np.exp(log_p) * by_log_p.sum()
            optimizer.step(np.concatenate([by_vectors.ravel().view(float), by_logits, by_flow]))
            vectors /= np.sqrt(np.vecdot(vectors.T, vectors.T).real)
            if space and len(flow):
                space = space.with_parameters(flow.clip(*space.flow.bounds(), out=flow))
            bar.update()
    left, _, right = np.linalg.svd(vectors, full_matrices=False)
    return space, left @ right, log_softmax(logits)
