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
from .fitting import MAX_OUTPUTS, Needs, RotationEstimator, with_settings_help
from .objective import Loss, logistic_loss, squared_loss
from .preparation import Anchors, Data, find_anchors, tamed

MAX_SHARPNESS = 100
_SHARPNESS = 14.0  # the logistic curve then matches the chance that 70 shots give the right sign
_LEAST_POPULATION = 1e-15  # A primitive's estimate can be negative, and a probability cannot.


@with_settings_help
@dataclass(kw_only=True, eq=False, repr=False)
class AdiabaticClassifier(ClassifierMixin, RotationEstimator):
    """A scikit-learn classifier whose model is a track of rotations.

    A sample x turns the Hamiltonian -ΣZ by ``exp(-i θ_r M_r / 2)`` with ``θ_r = w_r · x + b_r``,
    one rotation after another, and the ground state follows. With two classes, the second is
    predicted where ⟨Z⟩ on qubit 0 ends positive. With more, class k is scored by the population
    of level k.

    Args:
        (shared settings)
        loss: ``"logistic"``, or the paper's ``"squared"``.
        sharpness: The logistic loss takes ``sharpness * expectations`` as logits. A sharper loss
            fits more closely, but leaves margins that finite time and shots erase.

    Attributes:
        classes_: The labels, in the order of the outputs.
        alpha_: The penalty, as given or as chosen.
        loss_curve_: The loss at each iteration of the final descent.
        n_iter_: The number of those iterations in the last fit.

    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> AdiabaticClassifier(random_state=0).fit(X, y).score(X, y) > 0.95
    True
    """

    loss: str = "logistic"
    sharpness: float = _SHARPNESS

    _alphas = (0.3, 1.5, 6.0, 20.0, 60.0)
    _stretch = 1.0  # Outputs near ±1 turn back at once.
    _saved = (*RotationEstimator._saved, "classes_", "_sharpness")

    def _check_settings(self) -> None:
        super()._check_settings()
        _checks.choice(self.loss, "loss", ("logistic", "squared"))
        sharpness = _checks.positive(self.sharpness, "sharpness")
        remedy = "Such a loss leaves no margin; use a smaller value."
        _checks.within_limit(sharpness, MAX_SHARPNESS, "sharpness", remedy)
        if self.loss == "squared" and sharpness != _SHARPNESS:
            raise ValueError(
                "sharpness is for the logistic loss; leave it out with loss='squared'."
            )

    def _check_data(self, X: ArrayLike, y: ArrayLike, warm: bool) -> tuple[np.ndarray, np.ndarray]:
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

    def _encode(self, data: Data, warm: bool) -> tuple[np.ndarray, Loss]:
        codes = data.targets
        if not warm and np.ptp(codes) == 0:
            raise ValueError("y must have at least two classes with weight, got only one class.")
        if len(self.classes_) == 2:
            targets = 2 * codes - 1
        else:
            targets = (codes == np.arange(len(self.classes_))).astype(float)
        self._sharpness = float(self.sharpness) if self.loss == "logistic" else None
        if self._sharpness is None:
            return targets, squared_loss
        return targets, partial(logistic_loss, sharpness=self._sharpness)

    def _tamed(self, data: Data) -> np.ndarray:
        return tamed(data.features, data.targets[:, 0])

    def _needs(self, num_outputs: int) -> Needs:
        levels = max(num_outputs, 2)
        qubits = (levels - 1).bit_length()
        return Needs(
            populations=num_outputs > 1,
            fewest_levels=levels,
            fewest_qubits=qubits,
            default_qubits=qubits,
        )

    def _anchors(self, design: np.ndarray, targets: np.ndarray) -> Anchors | None:
        # The squared loss already holds every row near its target.
        if self.encoding == "affine" and self.loss == "logistic":
            return find_anchors(design, targets)
        return None

    @property
    def _miss_loss(self) -> float | None:
        return np.log(2) if self.loss == "logistic" else None  # a probability of a half

    def _decode(
        self, outputs: np.ndarray, error: float, rng: np.random.Generator | None = None
    ) -> np.ndarray:
        """Return the most populated class. A tie goes to the first, or to one drawn by ``rng``."""
        populations = _populations(outputs)
        if not error:
            return self.classes_[populations.argmax(axis=1)]
        leads = populations >= populations.max(axis=1, keepdims=True) - error
        tickets = leads if rng is None else np.where(leads, rng.random(leads.shape), -1)
        return self.classes_[tickets.argmax(axis=1)]

    def _agreement(self, own: np.ndarray, predictions: np.ndarray) -> float:
        return float(np.mean(own == predictions))

    def _margins(self, own: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        populations = _populations(outputs)
        is_own = own[:, None] == self.classes_
        return populations[is_own] - populations.max(axis=1, where=~is_own, initial=-np.inf)

    def decision_function(self, X: ArrayLike) -> np.ndarray:
        """Return the measured quantities that decide each sample's class.

        Args:
            X: The features, one row per sample.

        Returns:
            With two classes, ⟨Z⟩ for each sample. With more, a row of the classes' populations.
        """
        outputs = self.expectations(X)
        return outputs[:, 0] if outputs.shape[1] == 1 else outputs

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Return the probability of each class, as the training loss understands it.

        That is the softmax of ``sharpness`` times the populations, or under the squared loss the
        populations themselves.

        Args:
            X: The features, one row per sample.

        Returns:
            An array of shape (samples, classes), in the order of ``classes_``.
        """
        populations = _populations(self.expectations(X))
        if self._sharpness is not None:
            return softmax(self._sharpness * populations, axis=1)
        populations = populations.clip(_LEAST_POPULATION)
        return populations / populations.sum(axis=1, keepdims=True)


def _populations(outputs: np.ndarray) -> np.ndarray:
    """Return a population for each class. A lone output is ⟨Z⟩, the difference of two."""
    return (1 + outputs * [-1, 1]) / 2 if outputs.shape[1] == 1 else outputs
