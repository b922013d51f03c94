"""The two tasks of "Adiabatic quantum learning", and the models that it publishes."""

import numpy as np
from numpy.typing import ArrayLike

from .. import _checks
from ..circuit.reuploading import paper_axes
from ..dynamics import Track

_WEIGHTS = {  # one row for each layer
    "interval": [(-0.572, 0.643, 0.478), (1.57, 1.886, -1.225), (-1.4, -1.568, 0.856)],
    "circle": [(-0.268, 1.628, 0.0176), (2.367, 0.1684, 2.796), (1.044, 1.616, 0.866)],
}


def make_interval(num_samples: int, *, seed: int | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Draw the paper's first task: uniform points of [-1, 1], labelled 1 where ``|x| > 1/3``.

    Args:
        num_samples: The number of points.
        seed: The seed of their positions.

    Returns:
        The points as one column, and their labels, 0 or 1.

    >>> X, y = make_interval(3, seed=0)
    >>> X.round(2).tolist(), y.tolist()
    ([[0.27], [-0.46], [-0.92]], [0, 1, 1])
    """
    X = _uniform(num_samples, 1, seed)
    return X, (abs(X[:, 0]) > 1 / 3).astype(int)


def make_circle(num_samples: int, *, seed: int | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Draw the paper's second task: uniform points of [-1, 1]², labelled 1 where ``r² > 2/π``.

    The disc then holds half of the square.

    Args:
        num_samples: The number of points.
        seed: The seed of their positions.

    Returns:
        The points as two columns, and their labels, 0 or 1.

    >>> X, y = make_circle(2, seed=0)
    >>> X.round(2).tolist(), y.tolist()
    ([[0.27, -0.46], [-0.92, -0.97]], [0, 1])
    """
    X = _uniform(num_samples, 2, seed)
    return X, ((X**2).sum(axis=1) > 2 / np.pi).astype(int)


def paper_track(task: str, X: ArrayLike) -> Track:
    """Build the track of one of the paper's trained models, which predict 1 where ⟨Z⟩ > 0.

    The paper's rotations are clockwise, so the axes are negated.

    Args:
        task: ``"interval"`` or ``"circle"``.
        X: One sample's features, or one row for each sample.

    Returns:
        A track, or a batch of tracks.

    Raises:
        ValueError: If the task is unknown, or X has the wrong number of features.

    >>> from qiskit_adiabatic import ConstantSpeed, evolve
    >>> round(evolve(paper_track("interval", [0.5]), ConstantSpeed(g=20)).expectation("Z"), 4)
    0.3212
    """
    _checks.choice(task, "task", _WEIGHTS)
    features = _checks.real_array(X, "X").T
    encoding, variational = paper_axes(1 if task == "interval" else 2)
    if features.shape[:1] != (len(encoding),):
        raise ValueError(f"X must have {len(encoding)} columns, got shape {features.T.shape}.")
    axes = [f"-{label}" for label in encoding + variational]
    rotations: list[tuple] = []
    for weights in _WEIGHTS[task]:
        rotations += zip(axes, [*features, *weights], strict=True)
    return Track("-Z", rotations)


def _uniform(count: int, dim: int, seed: int | None) -> np.ndarray:
    return np.random.default_rng(seed).uniform(-1, 1, (_checks.integer(count, "num_samples"), dim))
