"""Regression by the expectations of Z strings in a rotated ground state."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils.validation import validate_data

from ... import _checks
from .fitting import MAX_OUTPUTS, Needs, RotationEstimator, with_settings_help
from .objective import Loss, squared_loss
from .preparation import Data, tamed

_OWN_QUBITS = 4  # up to this many targets each get a qubit
_WILD_TARGET_WIDTHS = 10  # fewer than for features, so that a target that follows one is caught
_NO_VARIANCE = 1e-20  # of a scaled target that is constant but for rounding


@with_settings_help
@dataclass(kw_only=True, eq=False, repr=False)
class AdiabaticRegressor(MultiOutputMixin, RegressorMixin, RotationEstimator):
    """A scikit-learn regressor whose model is a track of rotations.

    A sample x turns the Hamiltonian -ΣZ by ``exp(-i θ_r M_r / 2)`` with ``θ_r = w_r · x + b_r``,
    one rotation after another, and the ground state follows. The prediction is
    ``target_offset_ + target_scale_ * ⟨Z⟩``, with one string of Zs for each target. It follows
    a trend for a fifth of the training data's range beyond either end, and then stays level.

    Args:
        (shared settings)

    Attributes:
        target_offset_: The middle of each target's range.
        target_scale_: The change in each target for a unit change in its ⟨Z⟩.
        alpha_: The penalty, as given or as chosen.
        loss_curve_: The loss at each iteration of the final descent.
        n_iter_: The number of those iterations in the last fit.

    >>> X = np.linspace(-1, 1, 50)[:, None]
    >>> y = np.sin(3 * X[:, 0])
    >>> AdiabaticRegressor(random_state=0).fit(X, y).score(X, y) > 0.999
    True
    """

    _alphas = (1e-3, 0.03, 0.3, 2.0, 10.0, 40.0, 160.0)
    _stretch = 1.4  # Outputs within ±1/2 carry a trend on for this far.
    _saved = (*RotationEstimator._saved, "target_offset_", "target_scale_", "_flat")

    def _check_data(self, X: ArrayLike, y: ArrayLike, warm: bool) -> tuple[np.ndarray, np.ndarray]:
        features, targets = validate_data(
            self, X, y, reset=not warm, dtype=float, multi_output=True
        )
        targets = _checks.real_array(targets, "y")
        self._flat = targets.ndim == 1
        num_targets = targets[0].size
        remedy = "Wrap the model in scikit-learn's MultiOutputRegressor."
        _checks.within_limit(num_targets, MAX_OUTPUTS, "The number of targets", remedy)
        if warm and num_targets != len(self.target_scale_):
            raise ValueError(f"warm_start needs the same number of targets, got {num_targets}.")
        return features, targets

    def _encode(self, data: Data, warm: bool) -> tuple[np.ndarray, Loss]:
        y = data.targets
        if not warm:
            # The targets' range covers ±1/2, where an expectation is nearly linear in the angle.
            # Targets that share qubits compete for the populations, and so get less each.
            shared = self.dim is not None or y.shape[1] > (self.num_qubits or _OWN_QUBITS)
            crowding = np.sqrt(y.shape[1]) if shared else 1
            self.target_offset_: np.ndarray = (y.max(axis=0) + y.min(axis=0)) / 2
            self.target_scale_: np.ndarray = crowding * np.ptp(y, axis=0)
        targets = (y - self.target_offset_) / np.where(self.target_scale_, self.target_scale_, 1)
        mean = np.average(targets, axis=0, weights=data.counts)
        variance = np.average((targets - mean) ** 2, axis=0, weights=data.counts)
        scale = 1 / np.where(variance > _NO_VARIANCE, variance, 1)
        return targets, partial(squared_loss, scale=scale)

    def _tamed(self, data: Data) -> np.ndarray:
        # A wild feature may explain a wild target, so those rows are a class of their own.
        one_class = np.zeros(len(data.targets))
        ordinary = tamed(data.targets, one_class, _WILD_TARGET_WIDTHS)
        return tamed(data.features, (ordinary != data.targets).any(axis=1))

    def _needs(self, num_outputs: int) -> Needs:
        fewest = num_outputs.bit_length()  # n qubits have 2**n - 1 strings of Zs
        return Needs(
            populations=False,
            fewest_levels=2 * num_outputs,
            fewest_qubits=fewest,
            default_qubits=min(num_outputs, max(_OWN_QUBITS, fewest + 1)),
        )

    def _decode(
        self, outputs: np.ndarray, error: float, rng: np.random.Generator | None = None
    ) -> np.ndarray:
        predictions = self.target_offset_ + self.target_scale_ * outputs
        return predictions[:, 0] if self._flat else predictions

    def _agreement(self, own: np.ndarray, predictions: np.ndarray) -> float:
        if len(own) < 2:  # One sample has no variance to explain.
            return float("nan")
        return float(r2_score(own, predictions))
