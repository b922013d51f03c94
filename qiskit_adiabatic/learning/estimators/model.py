"""What a fitted estimator is: a circuit that can be measured, and a track that can be verified."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from qiskit.circuit import ParameterVector, QuantumCircuit
from qiskit.quantum_info import SparsePauliOp
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, validate_data

from ... import _checks
from ...circuit.primitives import PrimitiveRunner
from ...dynamics import ConstantSpeed, Timing, Track, evolve, protective_measurement
from .ansatz import Ansatz, Shape, get_ansatz
from .objective import string_means

_CHUNK = 4096  # rows predicted at a time


@dataclass(frozen=True, eq=False, repr=False)
class Verification:
    """How a finite-time run of a model compares with the ideal one.

    Attributes:
        predictions: The finite-time run's prediction for each sample.
        agreement: The share of predictions that equal the ideal ones; for a regressor, their R²
            against the ideal ones.
        fidelity: Each sample's final ground-state fidelity.
        duration: Each sample's run time.
        expectations: What the run measured, shaped like the model's ``expectations(X)``.
        ideal_expectations: The same for an infinitely slow run.
    """

    predictions: np.ndarray
    agreement: float
    fidelity: np.ndarray
    duration: np.ndarray
    expectations: np.ndarray
    ideal_expectations: np.ndarray

    def __repr__(self) -> str:
        return (
            f"Verification(samples={len(self.fidelity)}, agreement={self.agreement:.4f}, "
            f"mean_fidelity={self.fidelity.mean():.6f}, mean_duration={self.duration.mean():.4g})"
        )


class RotationModel(BaseEstimator):
    """The fitted side of the estimators."""

    primitive: Any
    pass_manager: Any
    alpha_: float
    _shape: Shape
    _scaled: np.ndarray  # the weights for standardised features, where a warm start resumes
    _table: np.ndarray  # a sample's angles are X @ _table[:-1] + _table[-1]

    def _decode(self, outputs: np.ndarray) -> np.ndarray:
        """Return predictions for the observables' expectations."""
        raise NotImplementedError

    def _agreement(self, ideal: np.ndarray, predictions: np.ndarray) -> float:
        raise NotImplementedError

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_table")

    @property
    def _ansatz(self) -> Ansatz:
        check_is_fitted(self)
        return get_ansatz(self._shape)

    def _runner(self, ansatz: Ansatz) -> PrimitiveRunner | None:
        if self.primitive is None:
            return None
        circuit = ansatz.template
        return PrimitiveRunner(
            self.primitive, circuit, ansatz.paulis, circuit.parameters, self.pass_manager
        )

    def _features(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self)
        return validate_data(self, X, reset=False, dtype=float, order="C")

    def _angles(self, X: np.ndarray) -> np.ndarray:
        return X @ self._table[:-1] + self._table[-1]

    def _outputs(self, X: np.ndarray, runner: PrimitiveRunner | None) -> np.ndarray:
        chunks = (self._angles(X[start : start + _CHUNK]) for start in range(0, len(X), _CHUNK))
        readout = get_ansatz(self._shape).readout
        return np.vstack([string_means(self._shape, a, runner) @ readout for a in chunks])

    def expectations(self, X: ArrayLike) -> np.ndarray:
        """Return the expectations of ``observables_``, of shape (samples, observables).

        They are exact, or measured through ``primitive`` if that is set.
        """
        return self._outputs(self._features(X), self._runner(self._ansatz))

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return the prediction for each row of X."""
        return self._decode(self.expectations(X))

    def track(self, X: ArrayLike) -> Track:
        """Return a batch with the track of each row of X; ``track(X)[i]`` is a single one."""
        return self._track(self._features(X))

    def _track(self, X: np.ndarray) -> Track:
        pairs = zip(self._ansatz.slots, self._angles(X).T, strict=True)
        return Track(self._ansatz.hamiltonian, [(s.axis, angles, s.qubits) for s, angles in pairs])

    def verify(
        self,
        X: ArrayLike,
        timing: Timing | None = None,
        *,
        pointer_width: float | None = None,
        measurement_duration: float | None = None,
        seed: int | None = None,
        **options: Any,
    ) -> Verification:
        """Run each sample's track in finite time, and compare with the ideal model.

        Args:
            X: The samples.
            timing: How the tracks are followed; the paper's ``ConstantSpeed(g=20)`` by default.
            pointer_width: If given, each output is one reading of a protective measurement with
                this pointer spread, in place of an expectation.
            measurement_duration: How long each such measurement lasts. The default is
                ``100 / pointer_width``, slow enough not to widen the pointer.
            seed: The seed for those readings.
            options: Passed to :func:`~qiskit_adiabatic.evolve`, for example ``jump_operators``.
        """
        features = self._features(X)
        run = evolve(self._track(features), timing or ConstantSpeed(g=20), **options)
        dim, rng, columns = self._shape.dim, np.random.default_rng(seed), []
        for paulis in self._ansatz.observables:
            observable = paulis.to_matrix()[:dim, :dim] if self._shape.qudit else paulis
            if pointer_width is None:
                columns.append(run.expectation(observable))
            else:
                width = _checks.positive(pointer_width, "pointer_width")
                duration = 100 / width if measurement_duration is None else measurement_duration
                reading = protective_measurement(run, observable, duration, width)
                columns.append(reading.sample(1, seed=rng)[:, 0])
        outputs, ideal = np.column_stack(columns), self._outputs(features, None)
        predictions = self._decode(outputs)
        agreement = self._agreement(self._decode(ideal), predictions)
        return Verification(predictions, agreement, run.fidelity, run.duration, outputs, ideal)

    @property
    def num_layers_(self) -> int:
        """The depth, as given or as chosen."""
        return self._ansatz.shape.num_layers

    @property
    def weights_(self) -> np.ndarray:
        """The fitted values of ``weight_params_``."""
        trainable = self._ansatz.trainable
        return self._table[trainable]

    @property
    def observables_(self) -> list[SparsePauliOp]:
        """What is measured after ``circuit_``, one operator for each output."""
        return [observable.copy() for observable in self._ansatz.observables]

    @property
    def input_params_(self) -> ParameterVector:
        """The parameters of ``circuit_`` that the unscaled features bind."""
        return self._ansatz.symbolic[1]

    @property
    def weight_params_(self) -> ParameterVector:
        """The parameters of ``circuit_`` that ``weights_`` bind."""
        return self._ansatz.symbolic[2]

    @property
    def circuit_(self) -> QuantumCircuit:
        """The model's circuit, in terms of ``input_params_`` and ``weight_params_``."""
        return self._ansatz.symbolic[0].copy()
