"""The two tasks of "Adiabatic quantum learning", and the models that it publishes."""

import numpy as np
from numpy.typing import ArrayLike

from .. import _checks
from ..circuit.reuploading import paper_axes
from ..dynamics import Track

_WEIGHTS = {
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


def paper_track(task: str, X: ArrayLike) -> Track:
    """Return the paper's trained ``"interval"`` or ``"circle"`` model on one sample or many rows.

    Its rotations are clockwise, so the axes are negated. It predicts 1 where ⟨Z⟩ ends positive.
    """
    _checks.choice(task, "task", _WEIGHTS)
    features = _checks.real_array(X, "X").T
    encoding, variational = paper_axes(1 if task == "interval" else 2)
    if features.shape[:1] != (len(encoding),):
        raise ValueError(f"X must have {len(encoding)} columns, got shape {features.T.shape}.")
    angles = [angle for row in np.reshape(_WEIGHTS[task], (3, 3)) for angle in (*features, *row)]
    axes = [f"-{axis}" for axis in encoding + variational] * 3
    return Track("-Z", zip(axes, angles, strict=True))


def _uniform(count: int, dim: int, seed: int | None) -> np.ndarray:
    return np.random.default_rng(seed).uniform(-1, 1, (_checks.integer(count, "num_samples"), dim))
