"""Classification by the level in which a rotated ground state is found."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax
from sklearn.base import ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import validate_data

from ... import _checks
from .base import MAX_OUTPUTS, RotationEstimator
from .objective import Loss, logistic_loss, squared_loss
from .preparation import tamed


@dataclass(kw_only=True, eq=False, repr=False)
class AdiabaticClassifier(ClassifierMixin, RotationEstimator):
    """A scikit-learn classifier whose model is a track of rotations.

    With two classes, the second is predicted where ⟨Z⟩ on qubit 0 is positive. With more, class k
    is scored by the population of level k. :doc:`/learning` lists the settings that both
    estimators share, and their fitted attributes.

    Args:
        loss: ``"logistic"``, or the paper's ``"squared"``.
        sharpness: The logistic loss takes ``sharpness * expectations`` as logits. A sharper loss
            fits more closely, but leaves margins that finite time and shots erase.

    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> AdiabaticClassifier(random_state=0).fit(X, y).score(X, y) > 0.95
    True
    """

    loss: str = "logistic"
    sharpness: float = 14.0

    _alphas = (0.3, 1.5, 6.0, 20.0, 60.0)
    _saved = (*RotationEstimator._saved, "classes_", "_sharpness")

    def _check_data(self, X: ArrayLike, y: ArrayLike, warm: bool) -> tuple[np.ndarray, np.ndarray]:
        _checks.choice(self.loss, "loss", ("logistic", "squared"))
        remedy = "Such a loss leaves no margin; use a smaller value."
        _checks.within_limit(
            _checks.positive(self.sharpness, "sharpness"), 100, "sharpness", remedy
        )
        if hasattr(y, "isna"):  # scikit-learn would turn pandas' nullable labels into floats.
            if np.any(y.isna()):
                raise ValueError("y must not have missing labels, but contains NaN or NA.")
            y = np.asarray(y)
        features, labels = validate_data(self, X, y, reset=not warm, dtype=float)
        check_classification_targets(labels)
        if not warm:
            self.classes_: np.ndarray = np.unique(labels)
        elif len(new := np.setdiff1d(labels, self.classes_)):
            raise ValueError(f"warm_start cannot add classes, but y has {new.tolist()}.")
        remedy = "If y is a quantity, use AdiabaticRegressor."
        _checks.within_limit(len(self.classes_), MAX_OUTPUTS, "The number of classes", remedy)
        return features, np.searchsorted(self.classes_, labels)

    def _encode(self, y: np.ndarray, counts: np.ndarray, warm: bool) -> tuple[np.ndarray, Loss]:
        if not warm and np.ptp(y) == 0:
            raise ValueError("y must have at least two classes with weight, got only one class.")
        self._sharpness = float(self.sharpness) if self.loss == "logistic" else None
        targets = 2 * y - 1 if len(self.classes_) == 2 else 1.0 * (y == range(len(self.classes_)))
        if self._sharpness is None:
            return targets, squared_loss
        return targets, partial(logistic_loss, sharpness=self._sharpness)

    def _tamed(self, X: np.ndarray, y: np.ndarray) -> np.ndarray:
        return tamed(X, y[:, 0])

    def _needs(self, num_outputs: int) -> tuple[bool, int, int, int]:
        levels = max(num_outputs, 2)
        return num_outputs > 1, levels, (levels - 1).bit_length(), (levels - 1).bit_length()

    def _decode(self, outputs: np.ndarray) -> np.ndarray:
        return self.classes_[_populations(outputs).argmax(axis=1)]

    def _agreement(self, ideal: np.ndarray, predictions: np.ndarray) -> float:
        return float(np.mean(ideal == predictions))

    def decision_function(self, X: ArrayLike) -> np.ndarray:
        """Return ⟨Z⟩ for each sample if there are two classes, and otherwise the populations."""
        outputs = self.expectations(X)
        return outputs[:, 0] if outputs.shape[1] == 1 else outputs

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Return the probability of each of ``classes_``, as the training loss understands it."""
        populations = _populations(self.expectations(X))
        if self._sharpness is not None:
            return softmax(self._sharpness * populations, axis=1)
        populations = populations.clip(1e-15)  # Estimates from a primitive can be negative.
        return populations / populations.sum(axis=1, keepdims=True)


def _populations(outputs: np.ndarray) -> np.ndarray:
    return (1 + outputs * [-1, 1]) / 2 if outputs.shape[1] == 1 else outputs
