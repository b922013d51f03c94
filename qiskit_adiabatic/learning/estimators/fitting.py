"""The settings and the ``fit`` that the classifier and the regressor share."""

import copy
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from qiskit.transpiler import PassManager
from sklearn.utils import check_random_state

from ... import _checks
from ..._kernels.threads import one_blas_thread
from ..._progress import progress_bar
from ...algebra import OperatorLike
from ...circuit.primitives import Primitive
from ...dynamics import Timing
from . import finite_time, search, training
from .ansatz import Shape
from .finite_time import FiniteTimeObjective, Protocol
from .fitted import FittedEstimator
from .model import TrainedModel
from .objective import CircuitObjective, Loss
from .preparation import Anchors, Data, Domain, Scaler, box_around, merge_duplicates, sample_weights

MAX_QUBITS = 10  # the widest track that evolve runs
MAX_QUDIT_DIM = 64
MAX_OUTPUTS = 256
MAX_STARTS = 1000
MAX_LAYERS = 1000
MAX_TABLE = 5_000_000  # entries of the matrix from features to angles

_PAPER_LAYERS = 3
_MAX_FULL_BATCH = 20_000  # rows; above this, Adam reaches the same loss sooner than L-BFGS
_MAX_ITERATIONS = 2000  # of L-BFGS
_MAX_ROUNDS = 30  # of Adam
_FEWEST_STEPS = 50  # in a round of Adam on the simulator
_BATCH = 512  # rows, on the simulator
_PRIMITIVE_BATCH = 32  # rows, each of which costs two circuits for each rotation
_SHRINK = 0.99  # the factor by which angles shrink, until the runs fit in max_duration
_MAX_SHRINKS = 300  # then a twentieth of each angle is left

SETTINGS_HELP = """\
num_layers: The depth. By default, the least of 1, 2, 4, 8 and 16 layers that validation
    cannot tell from the best. It is 3 for the fixed encoding. With a ``timing`` it is 8 on one
    qubit, and grows from 2 for more levels or a ``SmoothRamp``.
num_qubits: The number of qubits; by default the fewest that suit the targets.
dim: The number of levels of one qudit, in place of qubits.
encoding: ``"affine"`` trains each angle as an affine function of all the features.
    ``"fixed"`` is the paper's circuit, in which the features themselves are angles.
timing: How fast the tracks are followed, such as ``ConstantSpeed(g=3)``. The loss and the
    predictions then come from that finite-time run, and not from the ideal circuit.
max_duration: A bound on the run's duration, as a mean over the training rows. It needs a
    ``timing``.
jump_operators: Decoherence during that run, as for :func:`~qiskit_adiabatic.evolve`: a
    list of operators on the whole model, rates included. It needs a ``timing``.
fidelity_weight: The weight in the loss of that run's final infidelity, which keeps the
    state in the ground space. It needs a ``timing``. The default is 30, or 3 for the fixed
    encoding and with ``jump_operators``.
train_axes: Whether each rotation's axis is learned too, as a unit vector in su(D) of the
    qubits or the qudit that it turns.
alpha: The penalty ``alpha |slopes|² / 2`` on the summed loss, for standardised features.
    By default validation chooses it. The fixed encoding has no slopes, and takes none.
n_starts: The number of random starts at each depth; 4 by default. It is 16 for the fixed
    encoding, and with a ``timing`` where the depth is 8.
max_iter: The most iterations of L-BFGS in the final descent, 2,000 by default. With Adam
    it is the number of rounds, 30 by default.
tol: L-BFGS stops once ten iterations lower the loss by less than
    ``tol * (loss + 0.01 * outputs)``.
batch_size: If given, the final descent is Adam on batches of this many rows. By default it
    is L-BFGS on all rows, or Adam on 512 above 20,000 rows, or on 32 with a ``primitive``.
learning_rate: Adam's rate, which falls to zero by the end.
warm_start: Whether ``fit`` goes on from the fitted weights, with no new starts.
primitive: A V2 estimator or sampler, through which predictions and the final descent run.
    By default they are simulated exactly.
pass_manager: What transpiles the circuit for ``primitive``, in place of the default.
callback: Called as ``callback(weights, loss)`` for each entry of ``loss_curve_``. It may
    raise ``StopIteration`` to end the fit.
progress: Whether a call that takes over two seconds shows a bar.
n_jobs: The number of joblib workers for the starts. The result does not depend on it.
random_state: The seed of the starts, the folds and the batches.
"""


def with_settings_help(estimator: Any) -> Any:
    """Put the help on the shared settings where a class's docstring marks its place."""
    if estimator.__doc__:  # Python -OO drops docstrings, and from 3.13 on they are dedented.
        before, after = estimator.__doc__.split("(shared settings)\n")
        indent = before[len(before.rstrip(" ")) :]
        estimator.__doc__ = before.rstrip(" ") + textwrap.indent(SETTINGS_HELP, indent) + after
    return estimator


class Needs(NamedTuple):
    """What a task's outputs ask of a model."""

    populations: bool  # whether the outputs are the populations of levels
    fewest_levels: int  # of a qudit
    fewest_qubits: int
    default_qubits: int


@dataclass(kw_only=True, eq=False, repr=False)
class RotationEstimator(FittedEstimator):
    """The settings of both estimators, which ``SETTINGS_HELP`` describes, and their ``fit``."""

    num_layers: int | None = None
    num_qubits: int | None = None
    dim: int | None = None
    encoding: str = "affine"
    timing: Timing | None = None
    max_duration: float | None = None
    jump_operators: Sequence[OperatorLike] | None = None
    fidelity_weight: float | None = None
    train_axes: bool = False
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
    _stretch: ClassVar[float]  # the range that predictions follow, over that of the training data
    _saved: ClassVar[tuple[str, ...]] = ("alpha_", "loss_curve_", "n_iter_")

    def _check_data(self, X: ArrayLike, y: ArrayLike, warm: bool) -> tuple[np.ndarray, np.ndarray]:
        """Return validated features, and the targets as numbers."""
        raise NotImplementedError

    def _encode(self, data: Data, warm: bool) -> tuple[np.ndarray, Loss]:
        """Return the outputs to aim for, and the loss."""
        raise NotImplementedError

    def _tamed(self, data: Data) -> np.ndarray:
        """Return the features, with wild values pulled in."""
        raise NotImplementedError

    def _needs(self, num_outputs: int) -> Needs:
        """Return what this many outputs ask of the model."""
        raise NotImplementedError

    def _anchors(self, design: np.ndarray, targets: np.ndarray) -> Anchors | None:
        """Return any made-up rows to train on, beside the samples."""
        return None

    @property
    def _miss_loss(self) -> float | None:
        """The loss above which a row counts as misclassified, if there is one."""
        return None

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Train the model. If this raises, the model stays as it was.

        Args:
            X: The features, one row per sample. They need no scaling.
            y: The labels or targets.
            sample_weight: Each row's weight, on any scale.

        Returns:
            The estimator itself.

        Raises:
            ValueError: If the data or a setting is invalid, or the model would pass a limit.
        """
        draft = copy.copy(self)
        with one_blas_thread():
            draft._fit(X, y, sample_weight)
        self.__dict__ = draft.__dict__
        return self

    def _fit(self, X: Any, y: Any, sample_weight: ArrayLike | None) -> None:
        self._check_settings()
        protocol = None if self.timing is None else Protocol.read(self.timing, self.jump_operators)
        earlier = self._model if self.warm_start and self.__sklearn_is_fitted__() else None
        warm = earlier is not None
        X, y = self._check_data(X, y, warm)
        self._choose_shape(X.shape[1], 1)  # Too many features are refused before any copy is made.
        data = merge_duplicates(X, y, sample_weights(sample_weight, len(X)))
        targets, loss = self._encode(data, warm)
        shape = self._choose_shape(X.shape[1], targets.shape[1], earlier)

        affine = self.encoding == "affine"
        known = None if earlier is None else earlier.domain
        X = data.features
        if affine:
            box = box_around(self._tamed(data), self._stretch, known)
            X = X.clip(*box)
        if earlier is not None:
            scaler = earlier.scaler
        elif affine:
            scaler = Scaler.standardising(X, data.counts)
        else:
            scaler = Scaler.identity(X.shape[1])
        design = scaler.design(X)
        objective = self._objective(
            shape,
            protocol,
            loss=loss,
            design=design,
            targets=targets,
            counts=data.counts,
            anchors=self._anchors(design, targets),
        )

        rng = np.random.default_rng(check_random_state(self.random_state).randint(2**31))
        if earlier is None:
            found = self._search(objective, data.copies, rng)
            objective = replace(objective, shape=shape._replace(num_layers=found.num_layers))
            values = found.values
            self.alpha_: float = found.alpha
            self.loss_curve_: list[float] = []
            self._parameters = {}
        else:
            weights = scaler.scale(earlier.table)[objective.ansatz.trainable]
            values = np.concatenate([weights, earlier.axes])
            self.alpha_ = self.alpha_ if self.alpha is None else self.alpha
            self.loss_curve_ = list(self.loss_curve_)

        objective = objective.penalised(self.alpha_)
        if self.primitive is not None:  # Anchors would multiply the circuits of each small batch.
            runner = objective.ansatz.runner(self.primitive, self.pass_manager)
            objective = replace(objective, runner=runner, anchors=None)
        values = self._finish(objective, values, scaler, rng)
        model = self._model_at(objective, values, scaler)._replace(protocol=protocol)
        if self.max_duration is not None:
            model = _within_duration(model, X, data.counts, self.max_duration)
        if affine:
            rows = X if known is None else np.vstack([X, known.rim])
            domain = Domain.around(rows, box, scaler.centre, model.table[:-1], self._stretch)
            model = model._replace(domain=domain)
        self._model = model

    def _objective(self, shape: Shape, protocol: Protocol | None, **data: Any) -> CircuitObjective:
        """Return the objective of the ideal circuit, or of the run that the settings ask for."""
        if protocol is None and not self.train_axes:
            return CircuitObjective(shape=shape, **data)
        if protocol is None:
            protocol = finite_time.IDEAL
            fidelity_weight = 0.0
        elif self.fidelity_weight is not None:
            fidelity_weight = float(self.fidelity_weight)
        elif self.encoding == "fixed" or protocol.jump_operators:
            fidelity_weight = finite_time.LIGHT_FIDELITY_WEIGHT
        else:
            fidelity_weight = finite_time.FIRM_FIDELITY_WEIGHT
        return FiniteTimeObjective.of(
            shape, protocol, fidelity_weight=fidelity_weight, max_duration=self.max_duration, **data
        )

    def _search(
        self, objective: CircuitObjective, copies: np.ndarray, rng: np.random.Generator
    ) -> search.Candidate:
        """Return the start, the penalty and the depth to go on with."""
        fixed = self.encoding == "fixed"
        if fixed:
            alphas: Sequence[float] = [0.0]
        elif self.alpha is not None:
            alphas = [float(self.alpha)]
        else:
            alphas = self._alphas if search.can_validate(copies) else self._alphas[:1]
        # One qubit's short run needs its depth, and max_duration bounds its cost.
        timed = self.timing is not None
        choose_depth = self.num_layers is None and not fixed and (objective.is_costly or not timed)
        validate = search.can_validate(copies) and (len(alphas) > 1 or choose_depth)
        sample, held = search.deal(objective.for_search(), copies, validate, rng)
        rugged = (fixed or timed) and not objective.is_costly
        num_starts = int(self.n_starts or (search.MANY_STARTS if rugged else search.FEW_STARTS))
        # Under decoherence the smooth starts also differ in their duration, so more of them pay.
        is_open = self.jump_operators is not None and len(self.jump_operators) > 0
        num_smooth_starts = num_starts if is_open else min(num_starts, search.FEW_STARTS)
        with progress_bar(None, "Starts", self.progress) as bar:
            trial = search.StartSearch(
                sample=sample,
                held=held,
                alphas=alphas,
                scale_alphas=self.alpha is None,
                num_starts=num_starts,
                num_smooth_starts=num_smooth_starts,
                first_iterations=search.TIMED_ITERATIONS if timed else search.FIRST_ITERATIONS,
                miss_loss=None if timed else self._miss_loss,
                n_jobs=self.n_jobs,
                rng=rng,
                bar=bar,
            )
            if choose_depth and objective.is_costly:
                return trial.grown()
            return trial.best(objective.shape.num_layers, choose_depth)

    def _finish(
        self,
        objective: CircuitObjective,
        values: np.ndarray,
        scaler: Scaler,
        rng: np.random.Generator,
    ) -> np.ndarray:
        """Descend on all the data, by L-BFGS if that is exact and affordable, otherwise by Adam."""
        rows = len(objective.counts)
        noisy = objective.runner is not None
        batched = noisy or self.batch_size is not None or rows > _MAX_FULL_BATCH
        limit = int(self.max_iter or (_MAX_ROUNDS if batched else _MAX_ITERATIONS))
        earlier_iterations = len(self.loss_curve_)
        with progress_bar(limit if batched else None, "Training", self.progress) as bar:

            def report(values: np.ndarray, loss: float) -> None:
                self.loss_curve_.append(float(loss))
                bar.update()
                if self.callback is not None:
                    self.callback(self._model_at(objective, values, scaler).weights, float(loss))

            if batched:
                size = int(self.batch_size or (_PRIMITIVE_BATCH if noisy else _BATCH))
                values = training.descend_in_batches(
                    objective,
                    values,
                    batch_size=size,
                    num_rounds=limit,
                    steps_per_round=1 if noisy else max(rows // size, _FEWEST_STEPS),
                    learning_rate=self.learning_rate,
                    rng=rng,
                    report=report,
                )
            else:
                values = training.descend(objective, values, limit, self.tol, report)
        self.n_iter_: int = len(self.loss_curve_) - earlier_iterations
        return values

    def _model_at(
        self, objective: CircuitObjective, values: np.ndarray, scaler: Scaler
    ) -> TrainedModel:
        """Return the model that an objective's values stand for."""
        table = objective.table(values)
        if self.timing is None:  # In finite time, a whole turn more or less is another run.
            table[-1] = objective.ansatz.shorten(table[-1])
        axes = tuple(objective.axes(values).tolist())
        return TrainedModel(objective.shape, scaler.unscale(table), scaler, axes)

    def _check_settings(self) -> None:
        _checks.choice(self.encoding, "encoding", ("affine", "fixed"))
        _checks.choice(self.train_axes, "train_axes", (False, True))
        largest = {"num_layers": MAX_LAYERS, "n_starts": MAX_STARTS}
        for name in "num_layers", "n_starts", "max_iter", "batch_size":
            if getattr(self, name) is not None:
                _checks.integer(getattr(self, name), name, 1, largest.get(name, np.inf))
        for name in "alpha", "fidelity_weight":
            if getattr(self, name) is not None:
                _checks.positive(getattr(self, name), name, or_zero=True)
        if self.max_duration is not None:
            _checks.positive(self.max_duration, "max_duration")
        _checks.positive(self.learning_rate, "learning_rate")
        _checks.positive(self.tol, "tol", or_zero=True)
        if self.callback is not None and not callable(self.callback):
            raise TypeError(f"callback must be a function, got {self.callback!r}.")
        if not isinstance(self.primitive, Primitive | None):
            kind = type(self.primitive).__name__
            raise TypeError(f"primitive must be a V2 estimator or sampler, got {kind}.")
        self._check_combinations()

    def _check_combinations(self) -> None:
        if self.dim is not None and self.num_qubits is not None:
            raise ValueError("Give dim for one qudit or num_qubits for qubits, not both.")
        if self.encoding == "fixed" and self.alpha:
            raise ValueError(
                "alpha penalises slopes, and the fixed encoding has none; leave it out."
            )
        if self.timing is not None:
            self._check_no_primitive()
        for name in "max_duration", "jump_operators", "fidelity_weight":
            if self.timing is None and getattr(self, name) is not None:
                raise ValueError(
                    f"{name} is for a finite-time run. Give a timing, such as ConstantSpeed(g=3)."
                )
        if self.train_axes and self.primitive is not None:
            raise ValueError(
                "A primitive gives no gradient by the axes. With train_axes, fit without one, "
                "and then set it for the predictions."
            )

    def _choose_shape(
        self, num_features: int, num_outputs: int, earlier: TrainedModel | None = None
    ) -> Shape:
        """Return the shape that the settings ask for, at the depth that is tried first."""
        needs = self._needs(num_outputs)
        if self.dim is not None:
            name = "dim for these targets"
            dim = _checks.integer(self.dim, name, needs.fewest_levels, MAX_QUDIT_DIM)
        else:
            name = "num_qubits for these targets"
            qubits = needs.default_qubits if self.num_qubits is None else self.num_qubits
            dim = 2 ** _checks.integer(qubits, name, needs.fewest_qubits, MAX_QUBITS)
        if self.timing is not None or self.train_axes:
            limit = finite_time.MAX_TRAINED_DIM
            _checks.within_limit(dim, limit, "The number of levels", finite_time.FEWER_LEVELS)

        if self.num_layers is not None:
            layers = int(self.num_layers)
        elif earlier is not None:
            layers = earlier.shape.num_layers
        elif self.encoding == "fixed":
            layers = _PAPER_LAYERS
        else:
            layers = search.NUM_LAYERS

        qudit = self.dim is not None and dim > 2
        sites = dim - 1 if qudit else (dim - 1).bit_length()
        per_site = 3 + num_features if self.encoding == "fixed" else 3
        table_size = num_features * layers * sites * per_site
        remedy = "Use fewer features or layers."
        _checks.within_limit(table_size, MAX_TABLE, "Features times rotations", remedy)
        shape = Shape(
            encoding=self.encoding,
            num_features=num_features,
            num_layers=layers,
            dim=dim,
            qudit=qudit,
            num_outputs=num_outputs,
            populations=needs.populations,
            train_axes=bool(self.train_axes),
        )
        if earlier is not None and shape != earlier.shape:
            raise ValueError(
                "warm_start needs the same encoding, layers, qubits, train_axes and targets."
            )
        return shape

    def _to_record(self) -> dict[str, Any]:
        """Return the settings and fitted state as data. Live objects are left out."""
        record = {"model": self._fitted.to_record()}
        settings = self.get_params(deep=False)
        settings |= {"primitive": None, "pass_manager": None, "callback": None}
        if isinstance(self.random_state, np.random.RandomState):
            settings["random_state"] = None
        if self.timing is not None:
            settings["timing"] = finite_time.timing_to_record(self.timing)
        if self.jump_operators is not None:
            settings["jump_operators"] = finite_time.dense_jumps(self.jump_operators)
        record["settings"] = settings
        for name in (*self._saved, "feature_names_in_"):
            if hasattr(self, name):
                record[name] = getattr(self, name)
        return record

    @classmethod
    def _from_record(cls, record: dict[str, Any]) -> Self:
        estimator = cls(**record["settings"])
        if estimator.timing is not None:
            estimator.timing = finite_time.timing_from_record(record["settings"]["timing"])
        for name in cls._saved:
            setattr(estimator, name, record[name])
        if "feature_names_in_" in record:
            estimator.feature_names_in_ = record["feature_names_in_"]
        if "model" in record:
            estimator._model = TrainedModel.from_record(record["model"])
        else:  # Format 1 has no domain, so such a model takes features as they come.
            scaler = Scaler(record["_centre"], record["_gain"])
            estimator._model = TrainedModel(Shape(**record["shape"]), record["_table"], scaler)
        estimator._parameters = {}
        estimator.n_features_in_ = estimator._model.shape.num_features
        return estimator


def _within_duration(
    model: TrainedModel, X: np.ndarray, counts: np.ndarray, limit: float
) -> TrainedModel:
    """Shrink the weights until the mean duration is within the limit. Mostly it already is."""
    for _ in range(_MAX_SHRINKS):
        duration = model.mean_duration(X, counts)
        if duration <= limit:
            return model
        model = model.with_weights(_SHRINK * model.weights)
    raise ValueError(
        f"max_duration={limit} is out of reach: even with weights near zero, the mean duration is "
        f"{duration:.4g}. Raise it, or use a faster timing or fewer layers."
    )
