"""Exact outcome probabilities of a circuit as a qiskit-machine-learning network."""

import math
from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np
from qiskit.circuit import Parameter, QuantumCircuit
from qiskit.primitives import StatevectorSampler
from qiskit_machine_learning.neural_networks import SamplerQNN

from ... import _checks
from ...circuit.simulator.decompose import read_from_zero
from ...circuit.simulator.engine import Engine
from ...circuit.simulator.steps import Outcomes
from .base import CircuitNetwork, require_ideal

MAX_OUTCOME_BITS = 22  # interpret is called on every outcome, which then takes seconds
Interpret: TypeAlias = Callable[[int], int | tuple[int, ...]]


@SamplerQNN.register
class AdjointSamplerQNN(CircuitNetwork):
    """An exact, compiled replacement for ``SamplerQNN``.

    Output k is the sum of ``|⟨b|U(x, w)|0⟩|²`` over the outcomes b with ``interpret(b) = k``. One
    pass gives all outputs, and the gradient of each costs about three more.

    Args:
        circuit: U, as for :class:`AdjointQNN`. If it ends in measurements, an outcome is the
            integer that its classical bits spell. Otherwise all its qubits are measured, in the
            order that they had before any transpilation.
        input_params: The parameters that the columns of the input data bind, in order.
        weight_params: The trainable parameters, in order.
        interpret: From an outcome to the index of an output, an integer or a tuple. It is called
            once for each outcome, here. By default each outcome is an output.
        output_shape: The shape of the outputs. It is needed with ``interpret``.
        input_gradients: Whether ``backward`` also returns gradients for the inputs.
        sampler: None, or a ``StatevectorSampler``, so that code written for ``SamplerQNN`` runs as
            it is. The network computes its results for infinitely many shots.
        sparse: False, for the same reason. Exact probabilities are dense.
        progress: Whether a call that takes seconds shows a progress bar.

    Raises:
        ValueError: If the circuit is not unitary up to its final measurements, the parameters do
            not match it, ``interpret`` leaves ``output_shape``, or over 22 qubits are measured.

    >>> from qiskit.circuit.library import real_amplitudes
    >>> circuit = real_amplitudes(2, reps=0)
    >>> qnn = AdjointSamplerQNN(
    ...     circuit=circuit,
    ...     weight_params=circuit.parameters,
    ...     interpret=lambda outcome: outcome.bit_count() % 2,
    ...     output_shape=2,
    ... )
    >>> qnn.forward(None, [np.pi / 3, 0]).round(6)
    array([[0.75, 0.25]])
    """

    def __init__(
        self,
        *,
        circuit: QuantumCircuit,
        input_params: Sequence[Parameter] | None = None,
        weight_params: Sequence[Parameter] | None = None,
        interpret: Interpret | None = None,
        output_shape: int | Sequence[int] | None = None,
        input_gradients: bool = False,
        sampler: StatevectorSampler | None = None,
        sparse: bool = False,
        progress: bool = True,
    ) -> None:
        super().__init__(circuit, input_params, weight_params, input_gradients)
        require_ideal(sampler, "sampler", StatevectorSampler, "SamplerQNN")
        if sparse:
            raise ValueError("sparse must be False, since exact probabilities are dense.")
        self._progress = progress
        self.set_interpret(interpret, output_shape)

    @property
    def interpret(self) -> Interpret | None:
        """The function from an outcome to the index of an output, if there is one."""
        return self._interpret

    def set_interpret(
        self, interpret: Interpret | None = None, output_shape: int | Sequence[int] | None = None
    ) -> None:
        """Change which outcomes make up each output.

        Args:
            interpret: From an outcome to the index of an output. None makes each outcome one.
            output_shape: The shape of the outputs. It is needed with ``interpret``.

        Raises:
            ValueError: If ``output_shape`` is missing, or does not hold every index.

        >>> qnn = AdjointSamplerQNN(circuit=QuantumCircuit(3))
        >>> qnn.set_interpret(lambda outcome: divmod(outcome, 4), (2, 4))
        >>> qnn.forward(None, None).shape
        (1, 2, 4)
        """
        layout = self._circuit.layout
        virtual = layout.final_index_layout() if layout else range(self._circuit.num_qubits)
        qubit_of_bit = read_from_zero(self._circuit).measured or dict(enumerate(virtual))
        remedy = "End the circuit with measurements of just the qubits that matter."
        what = "The number of measured qubits"
        _checks.within_limit(len(qubit_of_bit), MAX_OUTCOME_BITS, what, remedy)
        if output_shape is not None:
            shape = tuple(_checks.integer(size, "output_shape") for size in np.ravel(output_shape))
        elif interpret is None:
            shape = (2 ** max(len(virtual), max(qubit_of_bit, default=0) + 1),)  # as in SamplerQNN
        else:
            raise ValueError("output_shape must be given with interpret.")
        remedy = "Give interpret and a smaller output_shape."
        _checks.within_limit(math.prod(shape), 2**MAX_OUTCOME_BITS, "The number of outputs", remedy)

        labels = _labels(list(qubit_of_bit), interpret, shape)
        outcomes = Outcomes(list(qubit_of_bit.values()), labels, math.prod(shape))
        self._engine = Engine(
            self._circuit, outcomes, self._input_params, self._weight_params, self._progress
        )
        self._interpret = interpret
        self._output_shape = shape


def _labels(bits: list[int], interpret: Interpret | None, shape: tuple[int, ...]) -> np.ndarray:
    """Return the flat index of the output for each value of these classical bits."""
    outcomes = [0]
    for bit in bits:
        outcomes += [outcome | 1 << bit for outcome in outcomes]
    results = outcomes if interpret is None else [interpret(outcome) for outcome in outcomes]
    indices = np.array(results).reshape(len(outcomes), -1)
    if indices.dtype.kind not in "biu" or indices.shape[1] != len(shape):
        raise ValueError(
            f"interpret must return one integer for each axis of output_shape {shape}, "
            f"got {results[0]!r}."
        )
    outside = ((indices < 0) | (indices >= shape)).any(axis=1)
    if outside.any():
        first = outside.argmax()
        raise ValueError(
            f"output_shape {shape} must hold every index, but the outcome {outcomes[first]} has "
            f"the index {results[first]}."
        )
    return np.asarray(np.ravel_multi_index(tuple(indices.astype(int).T), shape))
