"""Move many points downhill at once, with no derivative and no scale given."""

from collections.abc import Callable
from functools import cache

import numpy as np

from ..coordinates import mesh
from .base import BOTTOMLESS

_MAX_STEPS = 80
_NEWTON_FRACTIONS = np.array([2, 1, 0.4, 0.1])  # of Newton's step, which are all tried
_MAX_NEWTON_STEP = 1e3  # in stencils
_MAX_RESHAPE = 8  # the most by which one step stretches a stencil
# A point has arrived when V varies over its stencil by this share of the kinetic energy there.
_LOCATED = 1e-4
# The next stencil is somewhat larger than the last move, within these factors of its present size.
_STENCIL_PER_MOVE = 1.5
_MIN_RESIZE = 0.15
_MAX_RESIZE = 3
_FINEST_SQUARED = 1e-24  # A stencil below 1e-12 of its distance from the origin nears rounding.


@cache
def stencil(dim: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return a cube of 3^dim points, centre first, and the maps to its gradient and Hessian."""
    points = mesh([np.array([0.0, -1, 1])] * dim).reshape(-1, dim)
    squares = (points[:, :, None] * points[:, None]).reshape(len(points), -1) / 2
    fit = np.linalg.pinv(np.column_stack([np.ones(len(points)), points, squares])).T
    return points, fit[:, 1 : dim + 1], fit[:, dim + 1 :]


def descend(
    function: Callable[[np.ndarray], np.ndarray], starts: np.ndarray, steps: np.ndarray, far: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Follow a potential downhill, in coordinates in which ħ²/2m = 1.

    Each point has a stencil, which gives Newton's step and is reshaped to the curvature, so that a
    narrow valley takes no longer than a round bowl. The point moves to the best of its stencil and
    of Newton's trials, so that kinks and walls do no harm.

    Args:
        function: The potential, of points ``(..., dim)``.
        starts: The points, of shape ``(n, dim)``.
        steps: The first size of each one's stencil.
        far: A point that gets this far from the origin has escaped.

    Returns:
        The points that have not escaped, their values, and the Hessian at each.
    """
    count, dim = starts.shape
    offsets, to_gradient, to_hessian = stencil(dim)
    points = starts.copy()
    values = np.empty(count)
    frames = steps[:, None, None] * np.eye(dim)  # Their rows are the stencil's edges.
    hessians = np.zeros_like(frames)
    escaped = np.zeros(count, bool)
    moving = np.arange(count)
    for _ in range(_MAX_STEPS):
        centres, frame = points[moving, None], frames[moving]
        near = function(centres + offsets @ frame)
        is_smooth = (abs(near) < -BOTTOMLESS).all(axis=1)
        rises = np.zeros(near.shape)
        rises[is_smooth] = near[is_smooth] - near[is_smooth, :1]
        hessian = (rises @ to_hessian).reshape(-1, dim, dim)
        newton, reshape = _newton(rises @ to_gradient, hessian)

        moves = _NEWTON_FRACTIONS[:, None] * newton[:, None]
        trials = np.concatenate([near, function(centres + moves @ frame)], axis=1)
        moves = np.concatenate([np.broadcast_to(offsets, (*near.shape, dim)), moves], axis=1)
        best = np.arange(len(moving)), trials.argmin(axis=1)
        points[moving] += (moves[best][:, None] @ frame)[:, 0]
        values[moving] = trials[best]

        inverse = np.linalg.pinv(frame)
        hessians[moving] = inverse @ hessian @ inverse.mT
        distance = abs(moves[best]).max(axis=1)
        resize = np.clip(_STENCIL_PER_MOVE * distance, _MIN_RESIZE, _MAX_RESIZE)
        frames[moving] = resize[:, None, None] * reshape @ frame
        size_squared = (frame**2).sum(axis=2).max(axis=1)
        is_fine = is_smooth & (abs(rises).max(axis=1) * size_squared < _LOCATED)
        is_fine |= size_squared < _FINEST_SQUARED * (centres**2).sum(axis=(1, 2))
        escaped[moving] = (abs(points[moving]).max(axis=1) > far) | (trials[best] < BOTTOMLESS)
        moving = moving[~(is_fine & (distance < 1)) & ~escaped[moving]]
        if not len(moving):
            break
    return points[~escaped], values[~escaped], hessians[~escaped]


def _newton(gradients: np.ndarray, hessians: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return downhill Newton steps, and the matrices that make each Hessian more nearly round."""
    curvatures, axes = np.linalg.eigh(hessians)
    slopes = (gradients[:, None] @ axes)[:, 0]
    least = abs(slopes) / _MAX_NEWTON_STEP + np.finfo(float).tiny
    curvatures = np.maximum(abs(curvatures), least)
    steps = -(axes @ (slopes / curvatures)[..., None])[..., 0]
    logs = np.log(curvatures)
    stretches = np.exp((logs.mean(axis=1, keepdims=True) - logs) / 2)
    stretches = stretches.clip(1 / _MAX_RESHAPE**0.5, _MAX_RESHAPE**0.5)
    return steps, stretches[..., None] * axes.mT
