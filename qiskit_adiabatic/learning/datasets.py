"""The two tasks of "Adiabatic quantum learning", and the weights that it publishes."""

import numpy as np

from .. import _checks

#: The published weights. The paper's rotations are clockwise: use them with negated axes.
PAPER_WEIGHTS = {
    "interval": (-0.572, 0.643, 0.478, 1.57, 1.886, -1.225, -1.4, -1.568, 0.856),
    "circle": (-0.268, 1.628, 0.0176, 2.367, 0.1684, 2.796, 1.044, 1.616, 0.866),
}


def make_interval(num_samples: int, *, seed: int | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Return uniform points of [-1, 1] as a column, labelled 0 in the middle third, else 1."""
    X = _uniform(num_samples, 1, seed)
    return X, (abs(X[:, 0]) > 1 / 3).astype(int)


def make_circle(num_samples: int, *, seed: int | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Return uniform points of [-1, 1]², labelled 0 in the disc of half that area, else 1."""
    X = _uniform(num_samples, 2, seed)
    return X, ((X**2).sum(axis=1) > 2 / np.pi).astype(int)


def _uniform(count: int, dim: int, seed: int | None) -> np.ndarray:
    return np.random.default_rng(seed).uniform(-1, 1, (_checks.integer(count, "num_samples"), dim))
