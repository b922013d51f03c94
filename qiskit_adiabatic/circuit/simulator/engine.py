"""Exact outputs and their gradients for a batch of parameter values."""

from collections.abc import Callable, Sequence
from itertools import chain

import numpy as np
from qiskit.circuit import Parameter, QuantumCircuit

from ... import _checks
from ..._progress import progress_bar
from ...algebra import Hermitian, OperatorLike, as_hermitian
from .compiler import CompiledCircuit
from .decompose import read_from_zero
from .steps import Amplitudes, Outcomes, Step, Unbound, within_light_cone
from .stepwise import StepwiseCircuit

MAX_QUBITS = 28
MAX_RESULT_ENTRIES = 2**29  # 4 GB
_SECONDS_PER_UPDATE = 0.5  # of the progress bar, in forward passes on one thread
_MIN_SAMPLES_PER_UPDATE = 2


class Engine:
    """A circuit compiled once, then run from ``|0>`` on many samples.

    In its methods, ``inputs`` have one row per sample and ``weights`` are shared. Both are finite
    float64 arrays, and ``weights`` and cotangents are contiguous.

    Args:
        circuit: A unitary circuit. Its final measurements are ignored.
        observables: The operators whose expectations are the outputs, or the outcomes whose
            probabilities are.
        input_params: The parameters that the columns of ``inputs`` bind.
        weight_params: The parameters that ``weights`` bind.
        progress: Whether a long batch shows a progress bar.
    """

    def __init__(
        self,
        circuit: QuantumCircuit,
        observables: Sequence[OperatorLike] | Outcomes,
        input_params: Sequence[Parameter],
        weight_params: Sequence[Parameter] = (),
        progress: bool = False,
    ) -> None:
        self._arguments = circuit, observables, input_params, weight_params, progress
        self._progress = progress
        outputs: list[Hermitian] | Outcomes
        if isinstance(observables, Outcomes):
            outputs, measured = observables, observables.qubits
            self.num_outputs = observables.num_outputs
        else:
            outputs = _checked_observables(observables, circuit)
            measured = _support(outputs)
            self.num_outputs = len(outputs)
        steps, qubits = _renumbered(within_light_cone(read_from_zero(circuit).steps, measured))
        _checks.within_limit(
            len(qubits),
            MAX_QUBITS,
            "The number of qubits that can affect the outputs",
            "Exact simulation holds every amplitude; use fewer qubits.",
        )
        parameters = _checked_parameters([*input_params, *weight_params], circuit)
        needs_numpy = any(isinstance(step, Unbound | Amplitudes) for step in steps)
        simulator = StepwiseCircuit if needs_numpy else CompiledCircuit
        self._circuit = simulator(steps, qubits, outputs, parameters)
        self._num_parameters = len(parameters)
        batch_size = int(_SECONDS_PER_UPDATE / self._circuit.seconds)
        self._batch_size = max(batch_size, _MIN_SAMPLES_PER_UPDATE)

    def __reduce__(self) -> tuple:
        """Compile anew on loading, since the tables suit only this machine's vector width."""
        return Engine, self._arguments

    def expectations(self, inputs: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return the outputs, of shape (samples, outputs)."""
        _check_entries(len(inputs) * self.num_outputs)
        if 0 < len(inputs) <= self._batch_size:
            return self._circuit.outputs(inputs, weights)
        values = np.empty((len(inputs), self.num_outputs))

        def fill(_: int, rows: slice) -> None:
            values[rows] = self._circuit.outputs(inputs[rows], weights)

        self._in_batches(fill, 1, len(inputs))
        return values

    def gradients(
        self, inputs: np.ndarray, weights: np.ndarray, cotangents: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the outputs, and each sample's gradient of ``Σ_k cotangents[k] output[k]``.

        Args:
            inputs: One row for each sample.
            weights: The shared values.
            cotangents: One row for each sample, or one for all.

        Returns:
            The outputs, and gradients with one column for each input and then each weight.
        """
        return self._circuit.gradients(inputs, weights, cotangents)

    def jacobian(self, inputs: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the outputs, and gradients of shape (samples, outputs, parameters)."""
        if self.num_outputs == 1 and 0 < len(inputs) <= self._batch_size:
            values, slopes = self._circuit.gradient_of(0, inputs, weights)
            return values[:, None], slopes[:, None]
        _check_entries(len(inputs) * self.num_outputs * self._num_parameters)
        values = np.empty((self.num_outputs, len(inputs)))
        slopes = np.empty((self.num_outputs, self._num_parameters, len(inputs)))

        def fill(output: int, rows: slice) -> None:
            value, slope = self._circuit.gradient_of(output, inputs[rows], weights)
            values[output, rows], slopes[output, :, rows] = value, slope.T

        self._in_batches(fill, self.num_outputs, len(inputs))
        return values.T, slopes.transpose(2, 0, 1)

    def _in_batches(
        self, task: Callable[[int, slice], None], num_passes: int, num_samples: int
    ) -> None:
        """Call ``task(pass, rows)`` for every pass over all samples, with a bar if that is long."""
        size = self._batch_size
        batches = [slice(start, start + size) for start in range(0, num_samples, size)]
        jobs = [(number, rows) for number in range(num_passes) for rows in batches]
        if num_passes * num_samples <= size:  # Even a hidden bar would take longer than some jobs.
            for job in jobs:
                task(*job)
            return
        with progress_bar(len(jobs), "Simulating", self._progress) as bar:
            for job in jobs:
                task(*job)
                bar.update()


def _check_entries(count: int) -> None:
    if count > MAX_RESULT_ENTRIES:
        remedy = "Pass fewer samples at a time, or use fewer outputs."
        _checks.within_limit(count, MAX_RESULT_ENTRIES, "The size of the result", remedy)


def _checked_parameters(parameters: list[Parameter], circuit: QuantumCircuit) -> list[Parameter]:
    if len(set(parameters)) < len(parameters):
        raise ValueError("input_params and weight_params must not repeat a parameter.")
    if unmatched := set(parameters) ^ set(circuit.parameters):
        raise ValueError(
            "input_params and weight_params must list exactly the circuit's parameters, but "
            f"differ in {', '.join(sorted(map(str, unmatched))[:5])}."
        )
    return parameters


def _checked_observables(
    observables: Sequence[OperatorLike], circuit: QuantumCircuit
) -> list[Hermitian]:
    operators = [as_hermitian(observable, "observables") for observable in observables]
    for operator in operators:
        if operator.num_qubits != circuit.num_qubits:
            hint = " Use apply_layout(circuit.layout)." if circuit.layout else ""
            raise ValueError(
                f"observables must act on {circuit.num_qubits} qubits, got one on "
                f"{operator.num_qubits}.{hint}"
            )
    return operators


def _support(operators: list[Hermitian]) -> list[int]:
    """Return the qubits on which some term is not the identity."""
    strings = [operator.paulis.paulis for operator in operators]
    letters = np.vstack([each.x | each.z for each in strings])
    return np.flatnonzero(letters.any(axis=0)).tolist()


def _renumbered(steps: list[Step]) -> tuple[list[Step], list[int]]:
    """Return the steps on qubits 0 to n − 1, and the circuit's own number for each of those."""
    # In the order in which gates link them, the part of the state in reach grows most slowly.
    linked = [step.qubits for step in steps if len(step.qubits) > 1]
    qubits = list(dict.fromkeys(chain(*linked, *(step.qubits for step in steps)))) or [0]
    numbers = {qubit: number for number, qubit in enumerate(qubits)}
    renumbered = [step._replace(qubits=tuple(numbers[q] for q in step.qubits)) for step in steps]
    return renumbered, qubits
