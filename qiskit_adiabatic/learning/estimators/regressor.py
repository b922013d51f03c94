"""Regression by the expectations of Z strings in a rotated ground state."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils.validation import validate_data

from ... import _checks
from .base import MAX_OUTPUTS, RotationEstimator
from .objective import Loss, squared_loss
from .preparation import tamed

_OWN_QUBITS = 4  # up to this many targets each get a qubit


@dataclass(kw_only=True, eq=False, repr=False)
class AdiabaticRegressor(MultiOutputMixin, RegressorMixin, RotationEstimator):
    """A scikit-learn regressor whose model is a track of rotations.

    It predicts ``target_offset_ + target_scale_ * expectations(X)``, for one target or many.
    :doc:`/learning` lists the settings that both estimators share, and their fitted attributes.

    >>> X = np.linspace(-1, 1, 50)[:, None]
    >>> y = np.sin(3 * X[:, 0])
    >>> AdiabaticRegressor(random_state=0).fit(X, y).score(X, y) > 0.999
    True
    """

    _alphas = (1e-3, 0.03, 0.3, 2.0, 10.0, 40.0, 160.0)
    _saved = (*RotationEstimator._saved, "target_offset_", "target_scale_", "_flat")

    def _check_data(self, X: ArrayLike, y: ArrayLike, warm: bool) -> tuple[np.ndarray, np.ndarray]:
        features, targets = validate_data(
            self, X, y, reset=not warm, dtype=float, multi_output=True
        )
        targets = _checks.real_array(targets, "y")
        self._flat = targets.ndim == 1
        remedy = "Wrap the model in scikit-learn's MultiOutputRegressor."
        _checks.within_limit(targets[0].size, MAX_OUTPUTS, "The number of targets", remedy)
        if warm and targets[0].size != len(self.target_scale_):
            raise ValueError(f"warm_start needs the same number of targets, got {targets[0].size}.")
        return features, targets

    def _encode(self, y: np.ndarray, counts: np.ndarray, warm: bool) -> tuple[np.ndarray, Loss]:
        if not warm:
            # The targets' range covers ±1/2, where an expectation is nearly linear in the angle.
            # Targets that share qubits compete for the populations, and so get less each.
            shared = self.dim is not None or y.shape[1] > (self.num_qubits or _OWN_QUBITS)
            self.target_offset_: np.ndarray = (y.max(axis=0) + y.min(axis=0)) / 2
            self.target_scale_: np.ndarray = np.ptp(y, axis=0) * (
                y.shape[1] ** 0.5 if shared else 1
            )
        targets = (y - self.target_offset_) / np.where(self.target_scale_, self.target_scale_, 1)
        mean = np.average(targets, axis=0, weights=counts)
        variance = np.average((targets - mean) ** 2, axis=0, weights=counts)
        return targets, partial(squared_loss, scale=1 / np.where(variance > 1e-20, variance, 1))

    def _tamed(self, X: np.ndarray, y: np.ndarray) -> np.ndarray:
        # A wild feature may explain a wild target, so those rows are a class of their own.
        return tamed(X, (tamed(y, np.zeros(len(y)), 10) != y).any(axis=1))

    def _needs(self, num_outputs: int) -> tuple[bool, int, int, int]:
        fewest = num_outputs.bit_length()
        return False, 2 * num_outputs, fewest, min(num_outputs, max(_OWN_QUBITS, fewest + 1))

    def _decode(self, outputs: np.ndarray) -> np.ndarray:
        predictions = self.target_offset_ + self.target_scale_ * outputs
        return predictions[:, 0] if self._flat else predictions

    def _agreement(self, ideal: np.ndarray, predictions: np.ndarray) -> float:
        return float(r2_score(ideal, predictions))
