"""What the exact networks share."""

import math
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike
from qiskit.circuit import Parameter, QuantumCircuit
from qiskit_machine_learning.neural_networks import NeuralNetwork

from ... import _checks

_Gradient = np.ndarray | None
_FLOAT = np.dtype(float)
_MAX_QUICK_SIZE = 4096  # BLAS wakes no threads for so few


class Differentiable(Protocol):
    """What computes a network's outputs, from rows of inputs and shared weights."""

    def expectations(self, inputs: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return the outputs, of shape (samples, outputs)."""

    def jacobian(self, inputs: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the outputs, and gradients of shape (samples, outputs, inputs + weights)."""


class ExactNetwork(NeuralNetwork):
    """A network with exact outputs. Subclasses set ``_engine`` and ``_output_shape``."""

    _engine: Differentiable

    def __init__(
        self,
        input_params: Sequence[Parameter] | None,
        weight_params: Sequence[Parameter] | None,
        input_gradients: bool,
    ) -> None:
        self._input_params = [] if input_params is None else list(input_params)
        self._weight_params = [] if weight_params is None else list(weight_params)
        super().__init__(
            num_inputs=len(self._input_params),
            num_weights=len(self._weight_params),
            sparse=False,
            output_shape=None,
            input_gradients=input_gradients,
        )

    @property
    def input_params(self) -> list[Parameter]:
        """The parameters that the columns of the input data bind."""
        return list(self._input_params)

    @property
    def weight_params(self) -> list[Parameter]:
        """The parameters that the weights bind."""
        return list(self._weight_params)

    def forward_backward(
        self, input_data: ArrayLike | None, weights: ArrayLike | None
    ) -> tuple[np.ndarray, _Gradient, _Gradient]:
        """Return what ``forward`` and then ``backward`` return, for the cost of ``backward``.

        Args:
            input_data: The samples, of shape ``(..., num_inputs)``. None if there are no inputs.
            weights: The ``num_weights`` shared values. None if there are no weights.

        Returns:
            The outputs, of shape ``(..., *output_shape)``, and their gradients by the inputs and by
            the weights, with one more axis. A gradient that is empty or not wanted is None.

        Raises:
            ValueError: If a value is not finite, or there are too few or too many.

        >>> from qiskit_adiabatic import AdjointQNN, reuploading_circuit
        >>> circuit, inputs, weights = reuploading_circuit(num_features=1, num_layers=1)
        >>> qnn = AdjointQNN(circuit=circuit, input_params=inputs, weight_params=weights)
        >>> qnn.forward_backward([[0.3], [0.5]], [1, 2, 3])[2].shape
        (2, 1, 3)
        """
        inputs, shape = self._validate_input(input_data)
        values, jacobian = self._engine.jacobian(inputs, self._validate_weights(weights))
        gradients = self._validate_backward_output(*self._split(jacobian), shape)
        return self._validate_forward_output(values, shape), *gradients

    # The base class's checks take longer than a small circuit, so all four are replaced.

    def _validate_input(self, input_data: Any) -> tuple[np.ndarray, tuple[int, ...] | None]:
        """Return the samples as rows, and the leading shape to restore, if they were not rows."""
        if input_data is None:
            if self._num_inputs:
                raise ValueError(f"input_data must have {self._num_inputs} columns, got None.")
            return np.empty((1, 0)), None
        inputs = _finite(input_data, "input_data")
        if inputs.ndim == 2 and inputs.shape[1] == self._num_inputs:
            return inputs, None
        rows, _ = super()._validate_input(np.atleast_1d(inputs))
        return rows, inputs.shape[:-1] or None

    def _validate_weights(self, weights: Any) -> np.ndarray:
        values = _finite([] if weights is None else weights, "weights").ravel()
        if len(values) != self._num_weights:
            given = None if weights is None else len(values)
            raise ValueError(f"weights must have {self._num_weights} values, got {given}.")
        return values

    def _validate_forward_output(self, values: np.ndarray, leading: Any) -> np.ndarray:
        if leading is None and len(self._output_shape) == 1:
            return values
        return values.reshape(*(leading or [len(values)]), *self._output_shape)

    def _validate_backward_output(
        self, by_inputs: _Gradient, by_weights: _Gradient, leading: Any
    ) -> tuple[_Gradient, _Gradient]:
        if leading is None and len(self._output_shape) == 1:
            return by_inputs, by_weights

        def shaped(gradient: _Gradient) -> _Gradient:
            if gradient is None:
                return None
            samples = leading or [len(gradient)]
            return gradient.reshape(*samples, *self._output_shape, gradient.shape[-1])

        return shaped(by_inputs), shaped(by_weights)

    def _forward(self, input_data: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return self._engine.expectations(input_data, weights)

    def _backward(self, input_data: np.ndarray, weights: np.ndarray) -> tuple[_Gradient, _Gradient]:
        return self._split(self._engine.jacobian(input_data, weights)[1])

    def _split(self, jacobian: np.ndarray) -> tuple[_Gradient, _Gradient]:
        count = self._num_inputs
        by_inputs = jacobian[:, :, :count] if self._input_gradients and count else None
        by_weights = jacobian[:, :, count:] if self._num_weights else None
        return by_inputs, by_weights


class CircuitNetwork(ExactNetwork):
    """An exact network that is made from a circuit."""

    def __init__(
        self,
        circuit: QuantumCircuit,
        input_params: Sequence[Parameter] | None,
        weight_params: Sequence[Parameter] | None,
        input_gradients: bool,
    ) -> None:
        if not isinstance(circuit, QuantumCircuit):
            raise TypeError(f"circuit must be a QuantumCircuit, got {type(circuit).__name__}.")
        super().__init__(input_params, weight_params, input_gradients)
        self._circuit = circuit.copy()

    @property
    def circuit(self) -> QuantumCircuit:
        """A copy of the circuit."""
        return self._circuit.copy()


def _finite(values: Any, name: str) -> np.ndarray:
    """Return what ``real_array`` does, in half its time for a small array of floats."""
    is_floats = type(values) is np.ndarray and values.dtype is _FLOAT
    if is_floats and values.size <= _MAX_QUICK_SIZE and math.isfinite(np.vdot(values, values)):
        return values
    return _checks.real_array(values, name)


def require_ideal(primitive: Any, name: str, ideal: type, stock: str) -> None:
    """Refuse a primitive whose noise or device an exact network would leave out."""
    if primitive is not None and not isinstance(primitive, ideal):
        raise ValueError(
            f"{name} must be None or a {ideal.__name__}, whose exact limit this network computes, "
            f"got {type(primitive).__name__}. Use {stock} to run on that primitive."
        )
