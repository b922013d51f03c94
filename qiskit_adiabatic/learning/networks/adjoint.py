"""The adjoint engine as a qiskit-machine-learning network."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from qiskit.circuit import Parameter, QuantumCircuit
from qiskit.quantum_info import PauliList
from qiskit_machine_learning.neural_networks import NeuralNetwork

from ... import _checks
from ...algebra import OperatorLike, as_hermitian
from ...circuit.simulator.engine import Engine


class AdjointQNN(NeuralNetwork):
    """An exact, compiled replacement for ``EstimatorQNN``.

    It simulates any unitary circuit from ``|0>`` and differentiates it by the adjoint method, so
    a whole gradient costs about three forward passes for each observable.

    Args:
        circuit: A circuit of standard or custom gates, with any parameter expressions.
        observables: One operator, or a list with one per output. The default is Z on all qubits.
        input_params: The parameters that the columns of the input data bind, in order.
        weight_params: The trainable parameters, in order.
        input_gradients: Whether ``backward`` also returns gradients for the inputs.

    >>> from qiskit_adiabatic import reuploading_circuit
    >>> circuit, inputs, weights = reuploading_circuit(num_features=1, num_layers=1)
    >>> qnn = AdjointQNN(circuit=circuit, input_params=inputs, weight_params=weights)
    >>> qnn.forward([[0.3]], [0, 0, 0]).round(6)
    array([[0.955336]])
    """

    def __init__(
        self,
        *,
        circuit: QuantumCircuit,
        observables: OperatorLike | Sequence[OperatorLike] | None = None,
        input_params: Sequence[Parameter] | None = None,
        weight_params: Sequence[Parameter] | None = None,
        input_gradients: bool = False,
    ) -> None:
        if not isinstance(circuit, QuantumCircuit):
            raise TypeError(f"circuit must be a QuantumCircuit, got {type(circuit).__name__}.")
        if observables is None:
            observables = "Z" * circuit.num_qubits
        several = isinstance(observables, list | tuple | PauliList)
        listed: Any = observables if several else [observables]
        if not listed:
            raise ValueError("observables must not be empty.")
        operators = [as_hermitian(observable, "observables") for observable in listed]
        self.circuit = circuit.copy()
        self.input_params = [] if input_params is None else list(input_params)
        self.weight_params = [] if weight_params is None else list(weight_params)
        self._engine = Engine(self.circuit, operators, self.input_params, self.weight_params)
        self.observables = [operator.paulis for operator in operators]
        sizes = len(self.input_params), len(self.weight_params)
        super().__init__(*sizes, False, len(operators), input_gradients)

    def _validate_weights(self, weights: Any) -> np.ndarray | None:
        if weights is None:
            return None
        values = _checks.real_array(weights, "weights").ravel()
        if len(values) != self._num_weights:
            raise ValueError(f"weights must have {self._num_weights} values, got {len(values)}.")
        return values

    def _values(
        self, input_data: np.ndarray | None, weights: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        if input_data is None and self.num_inputs:
            raise ValueError(f"input_data must have {self.num_inputs} columns, got None.")
        if weights is None and self.num_weights:
            raise ValueError(f"weights must have {self.num_weights} values, got None.")
        return (
            _checks.real_array([[]] if input_data is None else input_data, "input_data"),
            np.empty(0) if weights is None else weights,
        )

    def _forward(self, input_data: np.ndarray | None, weights: np.ndarray | None) -> np.ndarray:
        return self._engine.expectations(*self._values(input_data, weights))

    def _backward(
        self, input_data: np.ndarray | None, weights: np.ndarray | None
    ) -> tuple[np.ndarray | None, np.ndarray | None]:
        return self._split(self._engine.jacobian(*self._values(input_data, weights))[1])

    def _split(self, jacobian: np.ndarray) -> tuple[np.ndarray | None, np.ndarray | None]:
        count = self._num_inputs
        return (
            jacobian[..., :count] if self._input_gradients and count else None,
            jacobian[..., count:] if self._num_weights else None,
        )

    def _validate_backward_output(self, input_grad: Any, weight_grad: Any, shape: Any) -> Any:
        if shape is None or len(shape) <= 2:  # Already in shape, and the checks take microseconds.
            return input_grad, weight_grad
        return super()._validate_backward_output(input_grad, weight_grad, shape)

    def forward_backward(
        self, input_data: ArrayLike | None, weights: ArrayLike | None
    ) -> tuple[np.ndarray, np.ndarray | None, np.ndarray | None]:
        """Return what ``forward`` and then ``backward`` return, for the cost of ``backward``."""
        inputs, shape = self._validate_input(input_data)
        values, jacobian = self._engine.jacobian(
            *self._values(inputs, self._validate_weights(weights))
        )
        gradients = self._validate_backward_output(*self._split(jacobian), shape)
        return self._validate_forward_output(values, shape), *gradients
