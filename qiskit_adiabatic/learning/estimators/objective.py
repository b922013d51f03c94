"""What training minimises: a weighted mean loss plus a penalty on the angles' slopes."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..._kernels.threads import spread
from ...circuit.primitives import PrimitiveRunner
from .ansatz import Shape, get_ansatz

# From outputs and targets, to each sample's loss and its slopes by the outputs.
Loss = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]
_CHUNK = 512  # rows at most; fixed, so that sums do not depend on the number of threads
_NO_WEIGHTS = np.empty(0)


def squared_loss(outputs: np.ndarray, targets: np.ndarray, scale: Any = 1.0) -> tuple:
    """Return half the squared error, with each output's weighted by ``scale``."""
    errors = outputs - targets
    slopes = scale * errors
    return 0.5 * np.vecdot(errors, slopes), slopes


def logistic_loss(outputs: np.ndarray, targets: np.ndarray, sharpness: float) -> tuple:
    """Return the cross-entropy of ``sharpness * outputs`` as logits, for ±1 or one-hot targets."""
    if outputs.shape[1] == 1:
        signed = -sharpness * targets
        odds = np.exp(signed * outputs)
        return np.log1p(odds[:, 0]), signed * odds / (1 + odds)
    odds = np.exp(sharpness * outputs)
    total = odds @ np.ones(outputs.shape[1])
    losses = np.log(total) - sharpness * np.vecdot(outputs, targets)
    return losses, sharpness * (odds / total[:, None] - targets)


def string_means(shape: Shape, angles: np.ndarray, runner: PrimitiveRunner | None) -> np.ndarray:
    """Return the expectations of the ansatz's Z strings, exactly or through a primitive."""
    if runner is None:
        return get_ansatz(shape).engine.expectations(angles, _NO_WEIGHTS)
    return runner.expectations(angles)


@dataclass(frozen=True)
class Objective:
    """The training data, and the loss and gradient of a flat vector of weights on them."""

    shape: Shape
    loss: Loss
    design: np.ndarray  # the scaled features, then a column of ones
    targets: np.ndarray
    counts: np.ndarray  # how many samples each row stands for
    penalty: float = 0.0
    runner: PrimitiveRunner | None = None

    def subset(self, rows: np.ndarray, counts: np.ndarray) -> "Objective":
        """Return the objective on some rows, with new counts."""
        return replace(self, design=self.design[rows], targets=self.targets[rows], counts=counts)

    def penalised(self, alpha: float) -> "Objective":
        """Return the objective that adds ``alpha |slopes|² / 2`` to the summed loss."""
        return replace(self, penalty=alpha / self.counts.sum())

    def table(self, weights: np.ndarray) -> np.ndarray:
        """Return the matrix from a row of the design to its angles."""
        ansatz = get_ansatz(self.shape)
        table = ansatz.constants.copy()
        table[ansatz.trainable] = weights
        return table

    def __call__(self, weights: np.ndarray) -> tuple[float, np.ndarray]:
        ansatz, table = get_ansatz(self.shape), self.table(weights)
        size = len(self.design)
        values = np.empty(1 if size <= _CHUNK else 2 * -(-size // (2 * _CHUNK)))  # even shares
        gradients = np.empty((len(values), *table.shape))

        def run(start: int, stop: int) -> None:
            for chunk in range(start, stop):
                rows = slice(size * chunk // len(values), size * (chunk + 1) // len(values))
                angles, counts = self.design[rows] @ table, self.counts[rows]
                outputs = string_means(self.shape, angles, self.runner) @ ansatz.readout
                losses, slopes = self.loss(outputs, self.targets[rows])
                cotangents = (counts[:, None] * slopes) @ ansatz.readout.T
                if self.runner is None:
                    by_angle = ansatz.engine.gradients(angles, _NO_WEIGHTS, cotangents)[1]
                else:
                    trained = np.flatnonzero(ansatz.trainable[-1])
                    qudit = self.shape.qudit
                    by_angle = self.runner.gradients(angles, cotangents, trained, idle_levels=qudit)
                values[chunk], gradients[chunk] = counts @ losses, self.design[rows].T @ by_angle

        work = size * len(ansatz.slots) * (self.shape.dim + 4) * (self.runner is None)
        spread(run, len(values), 1e-9 * work)
        total = self.counts.sum()
        gradient = gradients.sum(axis=0) / total
        gradient[:-1] += self.penalty * table[:-1]
        value = values.sum() / total + 0.5 * self.penalty * np.vdot(table[:-1], table[:-1])
        return value, gradient[ansatz.trainable]
