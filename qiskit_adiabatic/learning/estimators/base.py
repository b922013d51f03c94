"""The settings and the ``fit`` that the classifier and the regressor share."""

import copy
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from qiskit.transpiler import PassManager
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from ... import _checks
from ..._kernels.threads import one_blas_thread
from ..._progress import progress_bar
from ...circuit.primitives import Primitive
from . import preparation, training
from .ansatz import Shape, get_ansatz
from .model import RotationModel
from .objective import Loss, Objective

MAX_QUBITS = 10  # the widest track that evolve runs
MAX_QUDIT_DIM = 64
MAX_OUTPUTS = 256
MAX_STARTS = 1000
MAX_LAYERS = 1000
MAX_TABLE = 5_000_000  # entries of the matrix from features to angles
_MAX_FULL_BATCH = 20_000  # rows
_GENTLE, _STEEP = 0.3, 1.2  # the spread of a start's slopes


@dataclass(kw_only=True, eq=False, repr=False)
class RotationEstimator(RotationModel):
    """The settings of both estimators; the manual's page on learning describes them."""

    num_layers: int | None = None
    num_qubits: int | None = None
    dim: int | None = None
    encoding: str = "affine"
    alpha: float | None = None
    n_starts: int | None = None
    max_iter: int | None = None
    tol: float = 1e-3
    batch_size: int | None = None
    learning_rate: float = 0.02
    warm_start: bool = False
    primitive: Primitive | None = None
    pass_manager: PassManager | None = None
    callback: Callable[[np.ndarray, float], object] | None = None
    progress: bool = True
    n_jobs: int | None = None
    random_state: Any = None

    _alphas: ClassVar[tuple[float, ...]]  # the penalties to choose from, weakest first
    _saved: ClassVar[tuple[str, ...]] = (
        *("_table", "_scaled", "_centre", "_gain"),
        *("alpha_", "loss_curve_", "n_iter_"),
    )

    def _check_data(self, X: ArrayLike, y: ArrayLike, warm: bool) -> tuple[np.ndarray, np.ndarray]:
        """Return validated features, and the targets as numbers."""
        raise NotImplementedError

    def _encode(self, y: np.ndarray, counts: np.ndarray, warm: bool) -> tuple[np.ndarray, Loss]:
        """Return the outputs to aim for, and the loss."""
        raise NotImplementedError

    def _tamed(self, X: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Return the features to train on, with wild values pulled in."""
        raise NotImplementedError

    def _needs(self, num_outputs: int) -> tuple[bool, int, int, int]:
        """Return whether outputs are populations, the fewest levels of a qudit and of qubits that
        hold them, and the default number of qubits."""
        raise NotImplementedError

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Train the model. If this raises, the model stays as it was.

        Args:
            X: The features, one row per sample. They need no scaling.
            y: The labels or targets.
            sample_weight: Each row's weight, on any scale.
        """
        draft = copy.copy(self)
        with one_blas_thread():
            draft._fit(X, y, sample_weight)
        self.__dict__ = draft.__dict__
        return self

    def _fit(self, X: Any, y: Any, sample_weight: ArrayLike | None) -> None:
        self._check_settings()
        warm = self.warm_start and self.__sklearn_is_fitted__()
        X, y = self._check_data(X, y, warm)
        self._choose_shape(X.shape[1], 1)  # Too many features are refused before any copy is made.
        given = preparation.sample_weights(sample_weight, len(X))
        X, y, counts, copies = preparation.merge_duplicates(X, y, given)
        targets, loss = self._encode(y, counts, warm)
        shape = self._choose_shape(X.shape[1], targets.shape[1])
        if warm and self.num_layers is None:
            shape = shape._replace(num_layers=self._shape.num_layers)
        if warm and shape != self._shape:
            raise ValueError("warm_start needs the same encoding, layers, qubits and targets.")
        runner = self._runner(get_ansatz(shape))
        if affine := self.encoding == "affine":
            X = self._tamed(X, y)
        if not warm:
            self._centre, self._gain = preparation.standardiser(X, counts, affine)
        design = np.column_stack([(X - self._centre) * self._gain, np.ones(len(X))])
        objective = Objective(shape, loss, design, targets, counts)
        rng = np.random.default_rng(check_random_state(self.random_state).randint(2**31))
        if warm:
            alphas = self._penalties(shape)
            weights, self.alpha_ = self._scaled, self.alpha_ if len(alphas) > 1 else alphas[0]
        else:
            self._shape, weights, self.alpha_, _ = self._screen(objective, copies, rng)
        if self._shape != shape:
            runner = self._runner(get_ansatz(self._shape))
        objective = replace(objective.penalised(self.alpha_), shape=self._shape, runner=runner)
        self._scaled = self._finish(objective, weights, rng, self.loss_curve_ if warm else [])
        self._table = self._unscaled(objective.table(self._scaled))

    def _penalties(self, shape: Shape) -> list[float]:
        if self.encoding == "fixed":
            return [0.0]
        if self.alpha is not None:
            return [self.alpha]
        return [alpha * training.extra_depth(shape) ** 2 for alpha in self._alphas]

    def _screen(
        self, objective: Objective, copies: np.ndarray, rng: np.random.Generator
    ) -> training.Candidate:
        """Search, and if the held-out loss is poor try once more, deeper or with steeper starts."""

        def search(shape: Shape, slope: float, rng: np.random.Generator) -> training.Candidate:
            count = int(self.n_starts or (16 if self.encoding == "fixed" else 4))
            starts, alphas = (count, slope), self._penalties(shape)
            with progress_bar(count, "Starts", self.progress) as bar:
                trial = replace(objective, shape=shape)
                return training.search(trial, copies, alphas, starts, rng, self.n_jobs, bar)

        shape, rows, same_folds = objective.shape, len(copies), copy.deepcopy(rng)
        found = search(shape, _GENTLE, rng)
        # One qubit can run out of rotations. Few features can hold detail that gentle starts miss.
        deeper = not self.num_layers and shape.dim == 2 and rows >= 300 and found.held_out > 0.05
        steeper = shape.num_features <= 4 and rows >= 100 and found.held_out > 0.15
        if not (deeper or steeper):
            return found
        shape = shape._replace(num_layers=shape.num_layers * (1 + deeper))
        other = search(shape, _STEEP if steeper else _GENTLE, same_folds)
        return other if other.held_out < 0.8 * found.held_out else found

    def _finish(
        self, objective: Objective, weights: np.ndarray, rng: np.random.Generator, curve: list
    ) -> np.ndarray:
        """Descend on all the data, by L-BFGS if that is exact and affordable, otherwise by Adam."""
        rows, noisy = len(objective.counts), objective.runner is not None
        batched = noisy or self.batch_size is not None or rows > _MAX_FULL_BATCH
        limit = int(self.max_iter or (30 if batched else 2000))
        self.loss_curve_ = list(curve)
        with progress_bar(limit if batched else None, "Training", self.progress) as bar:

            def report(weights: np.ndarray, loss: float) -> None:
                self.loss_curve_.append(float(loss))
                bar.update()
                if self.callback is not None:
                    table = self._unscaled(objective.table(weights))
                    self.callback(table[get_ansatz(self._shape).trainable], float(loss))

            if batched:
                size = int(self.batch_size or (32 if noisy else 512))
                steps = limit, 1 if noisy else max(rows // size, 50)
                rate = self.learning_rate
                weights = training.descend_in_batches(
                    objective, weights, size, steps, rate, rng, report
                )
            else:
                weights, converged = training.descend(objective, weights, limit, self.tol, report)
                if not converged:
                    message = f"The loss was still falling after max_iter={limit} iterations."
                    warnings.warn(message, ConvergenceWarning, stacklevel=4)
        self.n_iter_ = len(self.loss_curve_) - len(curve)
        return weights

    def _unscaled(self, table: np.ndarray) -> np.ndarray:
        """Return the table for unscaled features, with the mean angles at their shortest."""
        slopes = self._gain[:, None] * table[:-1]
        offsets = get_ansatz(self._shape).shorten(table[-1])
        return np.vstack([slopes, offsets - self._centre @ slopes])

    def _to_record(self) -> dict[str, Any]:
        """Return the settings and fitted state as data. Live objects are left out."""
        check_is_fitted(self)
        settings = self.get_params(deep=False)
        live = ["primitive", "pass_manager", "callback"]
        live += ["random_state"] * isinstance(self.random_state, np.random.RandomState)
        fitted = {name: getattr(self, name) for name in self._saved}
        if hasattr(self, "feature_names_in_"):
            fitted["feature_names_in_"] = self.feature_names_in_
        return {"settings": settings | dict.fromkeys(live), "shape": self._shape._asdict()} | fitted

    @classmethod
    def _from_record(cls, record: dict[str, Any]) -> Self:
        model = cls(**record["settings"])
        for name in cls._saved + ("feature_names_in_",) * ("feature_names_in_" in record):
            setattr(model, name, record[name])
        model._shape = Shape(**record["shape"])
        model.n_features_in_ = model._shape.num_features
        return model

    def _check_settings(self) -> None:
        _checks.choice(self.encoding, "encoding", ("affine", "fixed"))
        limits = {"num_layers": MAX_LAYERS, "n_starts": MAX_STARTS}
        for name in *limits, "max_iter", "batch_size":
            if getattr(self, name) is not None:
                _checks.integer(getattr(self, name), name, 1, limits.get(name, np.inf))
        if self.callback is not None and not callable(self.callback):
            raise TypeError(f"callback must be a function, got {self.callback!r}.")
        _checks.positive(self.learning_rate, "learning_rate")
        _checks.positive(self.tol, "tol", or_zero=True)
        _checks.positive(self.alpha or 0, "alpha", or_zero=True)
        if self.dim is not None and self.num_qubits is not None:
            raise ValueError("Give dim for one qudit or num_qubits for qubits, not both.")

    def _choose_shape(self, num_features: int, num_outputs: int) -> Shape:
        populations, levels, qubits, default = self._needs(num_outputs)
        if self.dim is not None:
            dim = _checks.integer(self.dim, "dim for these targets", levels, MAX_QUDIT_DIM)
        else:
            given = default if self.num_qubits is None else self.num_qubits
            dim = 2 ** _checks.integer(given, "num_qubits for these targets", qubits, MAX_QUBITS)
        layers = int(self.num_layers or (3 if self.encoding == "fixed" else training.NUM_LAYERS))
        qudit = self.dim is not None and dim > 2
        sites = dim - 1 if qudit else (dim - 1).bit_length()
        rotations = layers * sites * (3 + num_features * (self.encoding == "fixed"))
        what, remedy = "Features times rotations", "Use fewer features or layers."
        _checks.within_limit(num_features * rotations, MAX_TABLE, what, remedy)
        return Shape(self.encoding, num_features, layers, dim, qudit, num_outputs, populations)
