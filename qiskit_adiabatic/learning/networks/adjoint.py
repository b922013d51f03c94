"""Exact expectations of a circuit as a qiskit-machine-learning network."""

from collections.abc import Sequence
from typing import Any

from qiskit.circuit import Parameter, QuantumCircuit
from qiskit.primitives import StatevectorEstimator
from qiskit.quantum_info import SparsePauliOp
from qiskit_machine_learning.neural_networks import EstimatorQNN

from ...algebra import OperatorLike, as_hermitian
from ...algebra.operators import is_operator_list
from ...circuit.simulator.engine import Engine
from .base import CircuitNetwork, require_ideal


@EstimatorQNN.register  # EffectiveDimension tells expectations from probabilities by this class.
class AdjointQNN(CircuitNetwork):
    """An exact, compiled replacement for ``EstimatorQNN``.

    Output k is ``⟨0|U(x, w)† O_k U(x, w)|0⟩``. It is differentiated by the adjoint method, so a
    whole gradient costs about three forward passes for each observable.

    Args:
        circuit: U: standard or custom gates, with any parameter expressions. Fresh qubits may be
            reset or initialised, and final measurements are ignored.
        observables: One operator, or a list with one per output. The default is Z on all qubits.
        input_params: The parameters that the columns of the input data bind, in order.
        weight_params: The trainable parameters, in order.
        input_gradients: Whether ``backward`` also returns gradients for the inputs.
        estimator: None, or a ``StatevectorEstimator``, so that code written for ``EstimatorQNN``
            runs as it is. The network computes its results without their random error.
        default_precision: Zero, for the same reason.
        progress: Whether a call that takes seconds shows a progress bar.

    Raises:
        ValueError: If the circuit is not unitary, the parameters or observables do not match it,
            or more than 28 qubits can affect the outputs.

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
        estimator: StatevectorEstimator | None = None,
        default_precision: float = 0.0,
        progress: bool = True,
    ) -> None:
        super().__init__(circuit, input_params, weight_params, input_gradients)
        require_ideal(estimator, "estimator", StatevectorEstimator, "EstimatorQNN")
        if default_precision != 0:
            raise ValueError(
                f"default_precision must be 0, since this network is exact, got "
                f"{default_precision}. Use EstimatorQNN for random errors."
            )
        if observables is None:
            observables = "Z" * circuit.num_qubits
        listed: Any = observables if is_operator_list(observables) else [observables]
        if not len(listed):
            raise ValueError("observables must not be empty.")
        self._observables = [as_hermitian(observable, "observables") for observable in listed]
        self._output_shape = (len(self._observables),)
        self._engine = Engine(
            self._circuit, self._observables, self._input_params, self._weight_params, progress
        )

    @property
    def observables(self) -> list[SparsePauliOp]:
        """Copies of the observables, one for each output."""
        return [observable.paulis.copy() for observable in self._observables]
