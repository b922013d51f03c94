"""What a fitted estimator is: a circuit that can be measured, and a track that can be verified."""

import copy
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from qiskit.circuit import ParameterVector, QuantumCircuit
from qiskit.quantum_info import SparsePauliOp
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, validate_data

from ... import _checks
from ..._kernels.threads import one_blas_thread
from ...algebra import operator_to_vector
from ...algebra.operators import read_only
from ...dynamics import ConstantSpeed, Timing, Track, peak_field
from .finite_time import Protocol
from .model import TrainedModel, final_populations
from .verification import Imperfections, Verification

_PAPER_PROTOCOL = Protocol(ConstantSpeed(g=20))
_TOLERANCE = 1e-9  # evolve's default
_ERROR_PER_TOLERANCE = 100  # outputs closer than this many tolerances count as equal


class FittedEstimator(BaseEstimator):
    """The side of both estimators that follows a fit."""

    primitive: Any
    pass_manager: Any
    progress: bool
    _model: TrainedModel
    _parameters: dict[str, ParameterVector]  # of circuit_, by name; each is made on first use

    def _decode(
        self, outputs: np.ndarray, error: float, rng: np.random.Generator | None = None
    ) -> np.ndarray:
        """Return predictions for outputs that are known to within this error."""
        raise NotImplementedError

    def _agreement(self, own: np.ndarray, predictions: np.ndarray) -> float:
        """Return how well predictions agree with the model's own."""
        raise NotImplementedError

    def _margins(self, own: np.ndarray, outputs: np.ndarray) -> np.ndarray | None:
        """Return how safely these outputs give the model's own predictions."""
        return None

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_model")

    @property
    def _fitted(self) -> TrainedModel:
        check_is_fitted(self)
        return self._model

    @property
    def _output_error(self) -> float:
        """How closely the model's own outputs are known."""
        return 0.0 if self._model.protocol is None else _ERROR_PER_TOLERANCE * _TOLERANCE

    def _features(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self)
        return validate_data(self, X, reset=False, dtype=float, order="C")

    def _check_no_primitive(self) -> None:
        if self.primitive is not None:
            raise ValueError(
                "A primitive runs the ideal circuit, but a model with a timing answers with its "
                "finite-time run. Use verify(X, shots=...), or give the primitive "
                "finite_time_circuit(model.track(X)[i], timing)."
            )

    def expectations(self, X: ArrayLike) -> np.ndarray:
        """Return the means of ``observables_`` in each sample's final state.

        That is the state after the circuit, exactly or as ``primitive`` measures it. For a model
        that was fitted with a ``timing``, it is the state after that finite-time run.

        Args:
            X: The features, one row per sample.

        Returns:
            An array of shape (samples, observables).
        """
        features = self._features(X)
        if self._model.protocol is not None:
            self._check_no_primitive()
        runner = self._model.ansatz.runner(self.primitive, self.pass_manager)
        with one_blas_thread():
            return self._model.outputs(features, runner, self.progress)

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return the prediction that each sample's ``expectations`` stand for.

        Args:
            X: The features, one row per sample.

        Returns:
            A label, a target, or a row of targets for each sample.
        """
        return self._decode(self.expectations(X), self._output_error)

    def confine(self, X: ArrayLike) -> np.ndarray:
        """Bring samples into the range that training saw, as every prediction does first.

        Rotations are periodic, so beyond that range the outputs would turn back. Each feature is
        clipped, and a sample whose angles still lie outside then moves towards the mean until they
        do not. Samples within the range are left alone, as are all under the fixed encoding.

        Args:
            X: The features, one row per sample.

        Returns:
            The values to bind to ``input_params_``, in the shape of X.
        """
        return self._fitted.confine(self._features(X))

    def track(self, X: ArrayLike) -> Track:
        """Return the rotations that each sample asks for.

        Args:
            X: The features, one row per sample.

        Returns:
            A batch of tracks; ``track(X)[i]`` is a single one.
        """
        return self._fitted.track(self._features(X))

    def verify(
        self,
        X: ArrayLike,
        timing: Timing | None = None,
        *,
        shots: int | None = None,
        angle_error: float = 0.0,
        detuning: float = 0.0,
        pointer_width: float | None = None,
        measurement_duration: float | None = None,
        seed: int | None = None,
        **options: Any,
    ) -> Verification:
        """Run each sample's track as hardware would, and compare with the model's predictions.

        Args:
            X: The features, one row per sample.
            timing: How the tracks are followed. The default is the timing that the model was
                fitted with, or else the paper's ``ConstantSpeed(g=20)``.
            shots: If given, each output is the mean of this many measurements.
            angle_error: The standard deviation, in radians, of an independent normal error in each
                rotation of each sample. The rotation keeps its planned time, and a sample's shots
                share its errors.
            detuning: A static error δ in the level spacing. It adds ``δ |1><1|`` on each qubit, or
                ``δ k |k><k|`` on each level of a qudit, to a Hamiltonian whose gap is 2.
            pointer_width: If given, each measurement is a protective one with this pointer spread.
                There is one for each output, unless ``shots`` asks for more.
            measurement_duration: How long each such measurement lasts. The default is
                ``100 / pointer_width``, slow enough not to widen the pointer.
            seed: The seed for the angle errors, the measurements, and ties between classes.
            **options: Passed to :func:`~qiskit_adiabatic.evolve`, for example ``method="ode"``.
                ``jump_operators`` default to those that the model was fitted with.

        Returns:
            The predictions and their agreement with the model's own, and each sample's duration,
            peak field, final fidelity and margin.

        Raises:
            ValueError: If X does not fit the model, or a setting is out of range.

        >>> from qiskit_adiabatic import AdiabaticClassifier
        >>> from qiskit_adiabatic.learning import make_interval
        >>> X, y = make_interval(50, seed=0)
        >>> model = AdiabaticClassifier(random_state=0).fit(X, y)
        >>> model.verify(X, shots=1000, angle_error=0.01, seed=0).agreement > 0.9
        True
        """
        features = self._features(X)
        model = self._model
        imperfections = Imperfections(
            shots, angle_error, detuning, pointer_width, measurement_duration
        )
        own_timing, own_jumps = model.protocol or _PAPER_PROTOCOL
        timing = own_timing if timing is None else timing
        options.setdefault("jump_operators", list(own_jumps))
        options.setdefault("progress", self.progress)
        rng = np.random.default_rng(seed)

        with one_blas_thread():
            angles = model.angles(features)
            run = imperfections.run(model.ansatz, angles, timing, rng, options)
            measured = imperfections.read(model.ansatz, run, rng)
            ideal = model.ideal_outputs(features)
            own_outputs = ideal if model.protocol is None else model.outputs(features)
            fields = peak_field(model.ansatz.track(angles), timing)
        own = self._decode(own_outputs, self._output_error)
        error = _ERROR_PER_TOLERANCE * (options.get("tolerance") or _TOLERANCE)
        predictions = self._decode(measured, error, rng)
        return Verification(
            predictions=predictions,
            agreement=self._agreement(own, predictions),
            fidelity=run.fidelity,
            duration=run.duration,
            expectations=measured,
            ideal_expectations=ideal,
            peak_field=fields,
            margins=self._margins(own, final_populations(run) @ model.ansatz.diagonals),
        )

    @property
    def num_layers_(self) -> int:
        """The depth, as given or as chosen."""
        return self._fitted.shape.num_layers

    @property
    def weights_(self) -> np.ndarray:
        """The values of ``weight_params_``. The array is read-only; assign one to change them."""
        return read_only(self._fitted.weights)

    @weights_.setter
    def weights_(self, weights: ArrayLike) -> None:
        size = self._fitted.ansatz.num_weights
        values = _checks.real_array(weights, "weights_")
        if values.shape != (size,):
            raise ValueError(f"weights_ must have shape ({size},), got {values.shape}.")
        self._model = self._model.with_weights(values)

    @property
    def axes_(self) -> list[np.ndarray]:
        """The Gell-Mann vector of each rotation's axis, on the qubits or levels that it turns."""
        return [read_only(operator_to_vector(slot.axis)) for slot in self._fitted.ansatz.slots]

    @property
    def observables_(self) -> list[SparsePauliOp]:
        """What is measured after ``circuit_``, one operator for each output."""
        return [observable.copy() for observable in self._fitted.ansatz.observables]

    @property
    def input_params_(self) -> ParameterVector:
        """The parameters of ``circuit_`` that the unscaled features bind."""
        return self._parameter_vector("x", self._fitted.shape.num_features)

    @property
    def weight_params_(self) -> ParameterVector:
        """The parameters of ``circuit_`` that ``weights_`` bind."""
        return self._parameter_vector("w", self._fitted.ansatz.num_weights)

    def _parameter_vector(self, name: str, length: int) -> ParameterVector:
        if name not in self._parameters:
            self._parameters.setdefault(name, ParameterVector(name, length))
        return copy.deepcopy(self._parameters[name])

    @property
    def circuit_(self) -> QuantumCircuit:
        """The ideal circuit, in terms of ``input_params_`` and ``weight_params_``.

        For samples beyond the training data's range, bind ``confine(X)`` in place of X.
        """
        return self._fitted.circuit(self.input_params_, self.weight_params_)
