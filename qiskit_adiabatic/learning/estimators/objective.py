"""What training minimises: a weighted mean loss plus a penalty on the angles' slopes."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from ..._cached import cached_property
from ..._kernels.threads import spread
from ...circuit.primitives import PrimitiveRunner
from .ansatz import NO_WEIGHTS, Ansatz, Shape, get_ansatz
from .preparation import Anchors

# From outputs and targets, to each sample's loss and its slopes by the outputs.
Loss = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]
_ANCHOR_SHARE = 0.02  # each anchor's weight over all samples'; the outskirts then reach 0.99
_CHUNK = 512  # rows at most; fixed, so that sums do not depend on the number of threads
_SECONDS_PER_LEVEL = 1e-9  # the engine's time for one row, rotation and level, as measured
_OVERHEAD_LEVELS = 4  # a rotation's sine and cosine cost as much as this many levels


def squared_loss(
    outputs: np.ndarray, targets: np.ndarray, scale: np.ndarray | float = 1.0
) -> tuple[np.ndarray, np.ndarray]:
    """Return half the squared error, with each output's weighted by ``scale``."""
    errors = outputs - targets
    slopes = scale * errors
    return 0.5 * np.vecdot(errors, slopes), slopes


def logistic_loss(
    outputs: np.ndarray, targets: np.ndarray, sharpness: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the cross-entropy of ``sharpness * outputs`` as logits, for ±1 or one-hot targets."""
    if outputs.shape[1] == 1:
        signed = -sharpness * targets
        odds_against = np.exp(signed * outputs)
        return np.log1p(odds_against[:, 0]), signed * odds_against / (1 + odds_against)
    odds = np.exp(sharpness * outputs)
    total = odds @ np.ones(outputs.shape[1])  # faster than a sum over short rows
    losses = np.log(total) - sharpness * np.vecdot(outputs, targets)
    return losses, sharpness * (odds / total[:, None] - targets)


class WeightedRows(NamedTuple):
    """Rows, and each one's share in the mean loss."""

    design: np.ndarray
    targets: np.ndarray
    shares: np.ndarray


@dataclass(frozen=True, kw_only=True)
class CircuitObjective:
    """The training data, and the loss and gradient of the ideal circuit on them.

    It is called with a flat vector of values: the weights, and then any trained axes.
    """

    shape: Shape
    loss: Loss
    design: np.ndarray  # the scaled features, then a column of ones
    targets: np.ndarray
    counts: np.ndarray  # how many samples each row stands for
    anchors: Anchors | None = None  # They join every subset, and count in the loss alone.
    penalty: float = 0.0
    runner: PrimitiveRunner | None = None

    @property
    def ansatz(self) -> Ansatz:
        """The rotations, about the axes that training starts from."""
        return get_ansatz(self.shape)

    @property
    def is_costly(self) -> bool:
        """Whether a search must be thrifty with depth and starts."""
        return False

    def for_search(self) -> Self:
        """Return what the starts are compared by: this objective, or a faster stand-in."""
        return self

    def smoothed(self) -> Self | None:
        """Return a stand-in with fewer poor minima, if there is one."""
        return None

    @cached_property
    def all_rows(self) -> WeightedRows:
        """The samples, and after them the anchors."""
        shares = self.counts / self.counts.sum()
        if self.anchors is None:
            return WeightedRows(self.design, self.targets, shares)
        return WeightedRows(
            np.vstack([self.design, self.anchors.design]),
            np.vstack([self.targets, self.anchors.targets]),
            np.append(shares, np.full(len(self.anchors.design), _ANCHOR_SHARE)),
        )

    def subset(self, rows: np.ndarray, counts: np.ndarray) -> Self:
        """Return the objective on some rows, with new counts."""
        return replace(self, design=self.design[rows], targets=self.targets[rows], counts=counts)

    def penalised(self, alpha: float) -> Self:
        """Return the objective that adds ``alpha |slopes|² / 2`` to the summed loss."""
        return replace(self, penalty=alpha / self.counts.sum())

    def table(self, values: np.ndarray) -> np.ndarray:
        """Return the matrix from a row of the design to its angles."""
        ansatz = self.ansatz
        table = ansatz.constants.copy()
        table[ansatz.trainable] = values[: ansatz.num_weights]
        return table

    def axes(self, values: np.ndarray) -> np.ndarray:
        """Return the trained axes as unit vectors, end to end; nothing if they are not trained."""
        vectors = values[self.ansatz.num_weights :]
        return vectors / self.ansatz.axis_norms(vectors) if len(vectors) else vectors

    def random_start(self, slope_spread: float, rng: np.random.Generator) -> np.ndarray:
        """Return values with normally distributed slopes, and any mean angles."""
        trainable = self.ansatz.trainable
        table = rng.normal(0, slope_spread, trainable.shape)
        table[-1] = rng.uniform(-np.pi, np.pi, len(table[-1]))
        return table[trainable]

    def row_losses(self, values: np.ndarray) -> np.ndarray:
        """Return each row's loss, with no weight or penalty."""
        outputs = self.ansatz.outputs(self.design @ self.table(values), self.runner)
        return self.loss(outputs, self.targets)[0]

    def __call__(self, values: np.ndarray) -> tuple[float, np.ndarray]:
        """Return the penalised mean loss, and its gradient by the values."""
        table = self.table(values)
        loss, by_table, by_axes = self._mean_loss(values, table)
        slopes = table[:-1]
        loss += 0.5 * self.penalty * np.vdot(slopes, slopes)
        by_table[:-1] += self.penalty * slopes
        return loss, np.concatenate([by_table[self.ansatz.trainable], by_axes])

    def _mean_loss(
        self, values: np.ndarray, table: np.ndarray
    ) -> tuple[float, np.ndarray, np.ndarray]:
        """Return the mean loss, and its gradients by the table and by the axes."""
        size = len(self.all_rows.design)
        if size <= _CHUNK:
            return *self._chunk_loss(slice(None), table), NO_WEIGHTS
        num_chunks = 2 * int(np.ceil(size / (2 * _CHUNK)))  # even, so that two threads are level
        edges = size * np.arange(num_chunks + 1) // num_chunks
        losses = np.empty(num_chunks)
        gradients = np.empty((num_chunks, *table.shape))

        def run(start: int, stop: int) -> None:
            for chunk in range(start, stop):
                rows = slice(edges[chunk], edges[chunk + 1])
                losses[chunk], gradients[chunk] = self._chunk_loss(rows, table)

        if self.runner is None:
            levels = size * table.shape[1] * (self.shape.dim + _OVERHEAD_LEVELS)
            spread(run, num_chunks, _SECONDS_PER_LEVEL * levels)
        else:  # A primitive need not be safe to call from several threads.
            run(0, num_chunks)
        return losses.sum(), gradients.sum(axis=0), NO_WEIGHTS

    def _chunk_loss(self, rows: slice, table: np.ndarray) -> tuple[float, np.ndarray]:
        ansatz = self.ansatz
        design, targets, shares = (array[rows] for array in self.all_rows)
        angles = design @ table
        losses, by_outputs = self.loss(ansatz.outputs(angles, self.runner), targets)
        by_paulis = (shares[:, None] * by_outputs) @ ansatz.readout.T
        if self.runner is None:
            _, by_angles = ansatz.engine.gradients(angles, NO_WEIGHTS, by_paulis)
        else:
            trained = np.flatnonzero(ansatz.trainable[-1])
            qudit = self.shape.qudit
            by_angles = self.runner.gradients(angles, by_paulis, trained, idle_levels=qudit)
        return shares @ losses, design.T @ by_angles
