"""The paper's own way to minimise the free energy: Adam on all parameters at once."""

import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...algebra.operators import real_if_exact
from ..operators.gibbs import needed_rank
from ..results import ThermalState
from .energy import energy, hamiltonian, moments
from .family import FlowedBasis
from .matrices import gauss_rules
from .optimize import adam

_LEAST_WEIGHT = 1e-3  # a descent on F barely moves states that weigh less


@dataclass(frozen=True)
class Descent:
    """The paper's procedure: Adam on Eq. 27, from states near single basis functions."""

    temperature: float
    num_states: int | None
    settings: dict[str, Any]

    def __call__(
        self, particle: Any, space: FlowedBasis | None, matrix: np.ndarray, log_p: np.ndarray
    ) -> tuple[Any, np.ndarray, np.ndarray, np.ndarray]:
        """Return the basis, levels, coefficients and log-weights. ``log_p`` only sets the rank."""
        count = self.num_states or needed_rank(log_p, _LEAST_WEIGHT)
        rules = gauss_rules(space, 1.4, 24) if space and len(space.parameters) else None
        start = np.eye(len(matrix), dtype=matrix.dtype)[:, np.argsort(matrix.diagonal())[:count]]
        if self.settings["superposition"]:  # a nudge, lest a symmetry hold a state in its sector
            start = np.linalg.qr(start + np.random.default_rng(0).normal(0, 0.01, start.shape))[0]

        def gradients(space: Any, vectors: np.ndarray, log_p: np.ndarray) -> Any:
            p, by_flow = np.exp(log_p), np.zeros(0)
            product = (hamiltonian(particle, space, rules) if rules else matrix) @ vectors
            if rules:
                by_flow = energy(particle, space, rules, moments(space, rules, vectors * p**0.5))[1]
            levels = np.vecdot(vectors.T, product.T).real
            return 2 * p * product, p * (levels + self.temperature * (log_p + 1)), by_flow

        space, vectors, log_p = adam(gradients, space, start, **self.settings)
        matrix = hamiltonian(particle, space) if space else matrix
        levels = np.vecdot(vectors.T, (matrix @ vectors).T).real
        order = np.argsort(levels)
        return space, levels[order], vectors[:, order], log_p[order]

    def beside(self, exact: ThermalState, matrix: Any) -> ThermalState:
        """Descend on an operator's matrix, and measure the errors against its exact state."""
        matrix = np.ascontiguousarray(real_if_exact(matrix))
        _, levels, vectors, log_p = self(None, None, matrix, exact.log_probabilities)
        errors = abs(levels - exact.levels[: len(levels)])
        if errors.max() > 1e-3 * np.linalg.norm(matrix, np.inf):
            message = f"The levels are off by up to {errors.max():.1g}. Raise num_steps."
            warnings.warn(message, stacklevel=3)
        missing = 1 - (1 - exact.missing_weight) * exact.probabilities[: len(levels)].sum()
        found: dict[str, Any] = {"levels": levels, "vectors": vectors, "log_probabilities": log_p}
        return replace(
            exact, **found, method="adam", missing_weight=max(missing, 0), level_errors=errors
        )
