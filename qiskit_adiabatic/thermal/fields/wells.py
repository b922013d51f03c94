"""An independent check that a basis, grown from the origin, has reached a field's other wells."""

import numpy as np
from scipy.special import gammaln, xlogy

from ..._lbfgs import lbfgs
from .field import ForceField
from .flow import LinearFlow
from .levels import FieldLevels

# Descents start this far out, in widths of the ground state; 16 is as far as a basis can reach.
_START_DISTANCES = (8.0, 32.0)
_NUM_RANDOM_DIRECTIONS = 4
_MOST_AXES = 16
# States that reach a well hold far more of a Gaussian there than this.
_LEAST_OVERLAP = 1e-4


def check_wells(field: ForceField, flow: LinearFlow, levels: FieldLevels) -> None:
    """Refuse levels of a confining field if a well that they do not reach holds a lower one.

    Args:
        field: The force field, which must be bounded below.
        flow: The modes of the basis.
        levels: The levels that were found.

    Raises:
        ValueError: If there is such a well. The message says where it is.
    """
    roots = np.sqrt(field.frequencies)
    for bottom in _minima(field, flow):
        depth, _, hessian = field.potential.derivatives(bottom)
        squares = np.linalg.eigvalsh(roots[:, None] * hessian * roots)
        ground_level = depth + np.sqrt(squares.clip(0)).sum() / 2
        if ground_level < levels.energies[-1] and _overlap(flow, levels, bottom) < _LEAST_OVERLAP:
            raise ValueError(
                f"The field has another well at q = {bottom.round(3)}, with a level near "
                f"{ground_level:.6g}, which a basis grown from the origin does not reach. Expand "
                "the field about that well, or for up to three modes use a Particle."
            )


def _minima(field: ForceField, flow: LinearFlow) -> list[np.ndarray]:
    """Return the ends of descents that start far out along the softest modes, and at random."""
    axes = np.eye(field.num_modes)[np.argsort(flow.frequencies)[:_MOST_AXES]]
    scattered = np.random.default_rng(0).normal(size=(_NUM_RANDOM_DIRECTIONS, field.num_modes))
    directions = np.vstack([axes, -axes, scattered, -scattered])
    scale = flow.frequencies.mean()

    def objective(y: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = field.potential.value_and_gradient(flow.center + flow.matrix @ y)
        return value / scale, gradient @ flow.matrix / scale

    starts = [distance * direction for distance in _START_DISTANCES for direction in directions]
    ends = np.array([lbfgs(objective, start, gradient_tolerance=1e-4).values for start in starts])
    _, distinct = np.unique(ends.round(1) + 0.0, axis=0, return_index=True)
    return [flow.center + flow.matrix @ end for end in ends[distinct]]


def _overlap(flow: LinearFlow, levels: FieldLevels, point: np.ndarray) -> float:
    """Return the weight that the states have in the flow's Gaussian, moved to a point."""
    alphas = np.linalg.solve(flow.matrix, point - flow.center) / np.sqrt(2)
    quanta = levels.quanta.astype(float)
    log_weights = xlogy(quanta, alphas**2) - gammaln(quanta + 1) - alphas**2
    signs = (-1) ** (quanta @ (alphas < 0))
    coherent_state = signs * np.exp(log_weights.sum(axis=1) / 2)
    return float(np.sum((coherent_state @ levels.vectors) ** 2))
