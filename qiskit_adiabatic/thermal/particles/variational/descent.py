"""The paper's own way to minimise the free energy: Adam on all parameters at once."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ....algebra.operators import real_if_exact
from ....exceptions import AccuracyWarning, warn
from ...results import ThermalState
from ...weights import needed_rank
from ..family import FlowedBasis
from ..matrices import gauss_rules
from ..optimize import adam
from ..particle import Particle
from .energy import energy, hamiltonian, moments

LEAST_WEIGHT = 1e-3  # A descent on F barely moves states that weigh less.
_NUDGE = 0.01  # at the start, lest a symmetry hold a state in its sector

State = TypeVar("State", bound=ThermalState)


class Descended(NamedTuple):
    """Where a descent ends: its basis, and its states in ascending order of energy."""

    space: Any
    levels: np.ndarray
    vectors: np.ndarray
    log_weights: np.ndarray


def _descend(
    matrix_in: Callable[[Any], np.ndarray],
    flow_gradient: Callable[[Any, np.ndarray], np.ndarray],
    space: FlowedBasis | None,
    temperature: float,
    count: int,
    settings: dict[str, Any],
) -> tuple[Any, np.ndarray, np.ndarray]:
    """Run Adam on the paper's Eq. 27, from states near the lowest single basis functions."""
    matrix = matrix_in(space)
    start = np.eye(len(matrix), dtype=matrix.dtype)[:, np.argsort(matrix.diagonal())[:count]]
    if settings["superposition"]:
        start = np.linalg.qr(start + np.random.default_rng(0).normal(0, _NUDGE, start.shape))[0]

    def gradients(space: Any, vectors: np.ndarray, log_p: np.ndarray) -> Any:
        p = np.exp(log_p)
        images = matrix_in(space) @ vectors
        levels = np.vecdot(vectors.T, images.T).real
        by_log_p = p * (levels + temperature * (log_p + 1))
        return 2 * p * images, by_log_p, flow_gradient(space, vectors * p**0.5)

    return adam(gradients, space, start, **settings)


def _in_order(space: Any, matrix: np.ndarray, vectors: np.ndarray, log_p: np.ndarray) -> Descended:
    levels = np.vecdot(vectors.T, (matrix @ vectors).T).real
    order = np.argsort(levels)
    return Descended(space, levels[order], vectors[:, order], log_p[order])


def _descend_on_matrix(
    matrix: np.ndarray, temperature: float, count: int, settings: dict[str, Any]
) -> Descended:
    no_flow = np.zeros(0)
    ends = _descend(lambda _: matrix, lambda *_: no_flow, None, temperature, count, settings)
    return _in_order(None, matrix, *ends[1:])


def descend_in_basis(
    particle: Particle, space: FlowedBasis, temperature: float, count: int, settings: dict[str, Any]
) -> Descended:
    """Descend on a particle's coefficients and weights, and on its flow if that is free."""
    if not len(space.parameters):
        found = _descend_on_matrix(hamiltonian(particle, space), temperature, count, settings)
        return found._replace(space=space)
    rules = gauss_rules(space, extra=24)
    space, vectors, log_p = _descend(
        lambda trial: hamiltonian(particle, trial, rules),
        lambda trial, root: energy(particle, trial, rules, moments(trial, rules, root))[1],
        space,
        temperature,
        count,
        settings,
    )
    return _in_order(space, hamiltonian(particle, space), vectors, log_p)


def descend_on_operator(
    exact: State, matrix: np.ndarray, num_states: int | None, settings: dict[str, Any]
) -> State:
    """Descend on an operator's matrix, and measure the errors against its exact state."""
    matrix = np.ascontiguousarray(real_if_exact(matrix))
    count = num_states or needed_rank(exact.log_probabilities, LEAST_WEIGHT)
    found = _descend_on_matrix(matrix, exact.temperature, count, settings)
    errors = abs(found.levels - exact.levels[:count])
    if errors.max() > 1e-3 * np.linalg.norm(matrix, np.inf):
        warn(f"The levels are off by up to {errors.max():.1g}. Raise num_steps.", AccuracyWarning)
    kept = (1 - exact.missing_weight) * exact.probabilities[:count].sum()
    return replace(
        exact,
        levels=found.levels,
        vectors=found.vectors,
        log_probabilities=found.log_weights,
        method="adam",
        missing_weight=max(1 - kept, 0),
        level_errors=errors,
        omitted_levels=None,
        omitted_counts=None,
    )
