"""Exact expectations and their gradients for a batch of parameter values."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from qiskit.circuit import Parameter, QuantumCircuit

from .. import _checks
from .._kernels.adjoint import DENSE, Program, execute
from .._kernels.lanes import aligned_zeros
from .._kernels.threads import spread
from ..algebra import OperatorLike, as_hermitian
from .angles import Columns
from .compiler import compile_program
from .decompose import read

MAX_QUBITS = 28
_SHARED_SIZE = 2**14  # from this many row pairs (17 qubits), threads share one state
_SHARES = 16  # fixed, so that sums do not depend on the number of threads
_SECONDS_PER_ROW = 2e-9


class Engine:
    """A circuit compiled once, then run from ``|0>`` on many samples.

    ``inputs`` have one row per sample and ``weights`` are shared. Both are finite float64 arrays,
    ordered like ``input_params`` and ``weight_params``.
    """

    def __init__(
        self,
        circuit: QuantumCircuit,
        observables: Sequence[OperatorLike],
        input_params: Sequence[Parameter],
        weight_params: Sequence[Parameter] = (),
    ) -> None:
        width = circuit.num_qubits
        remedy = "Exact simulation holds every amplitude; use fewer qubits."
        _checks.within_limit(width, MAX_QUBITS, "The number of qubits", remedy)
        parameters = [*input_params, *weight_params]
        if len(set(parameters)) < len(parameters):
            raise ValueError("input_params and weight_params must not repeat a parameter.")
        if odd := set(parameters) ^ set(circuit.parameters):
            raise ValueError(
                "input_params and weight_params must list exactly the circuit's parameters, but "
                f"differ in {', '.join(sorted(map(str, odd))[:5])}."
            )
        operators = [as_hermitian(observable, "observables") for observable in observables]
        if odd := {operator.num_qubits for operator in operators} - {width}:
            raise ValueError(f"observables must act on {width} qubits, got one on {odd.pop()}.")
        self.num_outputs = len(operators)
        self._columns = Columns(parameters)
        self._program = program = compile_program(read(circuit), width, operators, self._columns)
        dense = program.operations[program.operations[:, 0] == DENSE, 4]
        self._local_rows = int(2 * dense.max(initial=2))
        passes = 2 * len(program.operations) + len(program.terms) + dense.sum()
        self._block_seconds = _SECONDS_PER_ROW * (program.size * passes + 8 * len(program.scales))

    def expectations(self, inputs: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return the expectations, of shape (samples, observables)."""
        return self._run(self._program, inputs, weights, np.zeros((1, self.num_outputs)), False)

    def gradients(
        self, inputs: np.ndarray, weights: np.ndarray, cotangents: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the expectations, and each sample's gradient of ``Σ_k cotangents[k] <O_k>``.

        ``cotangents`` has one row per sample, or one for all. The gradients have one column for
        each input, then one for each weight.
        """
        out = self._run(self._program, inputs, weights, cotangents, True)
        return out[:, -self.num_outputs :], self._columns.chain(out, inputs, weights)

    def jacobian(self, inputs: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return all gradients, of shape (samples, observables, inputs + weights)."""
        rows = []
        for output in range(self.num_outputs):
            own = self._program.terms[:, 2] == output
            terms, coefficients = self._program.terms[own] * [1, 1, 0], self._program.weights[own]
            program = self._program._replace(terms=terms, weights=coefficients)
            out = self._run(program, inputs, weights, np.ones((1, 1)), True)
            rows.append(self._columns.chain(out, inputs, weights))
        return np.stack(rows, axis=1) if len(rows) > 1 else rows[0][:, None]

    def _run(
        self,
        program: Program,
        inputs: np.ndarray,
        weights: np.ndarray,
        cotangents: np.ndarray,
        backward: bool,
    ) -> np.ndarray:
        varying = self._columns.with_nonlinear(inputs, weights)
        arrays = varying, np.append(weights, 1.0), cotangents
        data = tuple(np.require(array, float, "CW") for array in arrays)
        width = sum(array.shape[-1] for array in data)
        blocks = -(-len(inputs) // program.samples)
        steps = (1 + backward) * len(program.operations) + 2
        shares = _SHARES if program.size >= _SHARED_SIZE else 1
        out = np.zeros((shares, blocks * program.samples, width if backward else self.num_outputs))
        state_rows = 2 * program.size * (1 + backward)
        memo_rows = 2 * len(program.scales) + 4 * len(program.operations)
        scratch_rows = 2 * width + self._local_rows

        def run_blocks(start: int, stop: int) -> None:
            rows = aligned_zeros(state_rows + memo_rows + scratch_rows)
            buffers = rows[:state_rows], rows[state_rows:-scratch_rows], rows[-scratch_rows:]
            execute(program, data, out, buffers, (start, stop), (0, steps), (0, 1))

        if shares == 1:
            spread(run_blocks, blocks, blocks * self._block_seconds * (1 + 2 * backward))
            return out[0, : len(inputs)]

        def run_shares(block: int, step: int, start: int, stop: int) -> None:
            buffers = state, memo, aligned_zeros(scratch_rows)
            span = (block, block + 1), (step, step + 1), (start, stop)
            execute(program, data, out, buffers, *span)

        state, memo = aligned_zeros(state_rows), aligned_zeros(memo_rows)
        for block, step in np.ndindex(blocks, steps):
            spread(partial(run_shares, block, step), shares, 1.0)
        return out.sum(axis=0)
