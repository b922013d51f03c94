"""Exact expectations and their gradients for a batch of parameter values."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from qiskit.circuit import Parameter, QuantumCircuit

from ... import _checks
from ..._kernels.adjoint import DENSE, Program, execute
from ..._kernels.lanes import NATIVE, WIDTH
from ..._kernels.threads import spread
from ...algebra import OperatorLike, as_hermitian
from .angles import Columns
from .compiler import compile_program
from .decompose import from_zero

MAX_QUBITS = 28
_SHARED_SIZE = 2**17 // NATIVE  # from this many row pairs (17 qubits), threads share one state
_PARTS = 4  # it has 2**4 shares: fixed, so that sums do not depend on the number of threads
_SECONDS_PER_ROW = 2e-9
_ONE = np.ones((1, 1))


class Engine:
    """A circuit compiled once, then run from ``|0>`` on many samples.

    ``inputs`` have one row per sample and ``weights`` are shared. Both are finite float64 arrays,
    and ``weights`` and cotangents are contiguous. They are ordered like ``input_params`` and
    ``weight_params``.
    """

    def __init__(
        self,
        circuit: QuantumCircuit,
        observables: Sequence[OperatorLike],
        input_params: Sequence[Parameter],
        weight_params: Sequence[Parameter] = (),
    ) -> None:
        self._arguments = circuit, observables, input_params, weight_params
        width, (circuit, used) = circuit.num_qubits, from_zero(circuit)
        remedy = "Exact simulation holds every amplitude; use fewer qubits."
        _checks.within_limit(len(used), MAX_QUBITS, "The number of qubits", remedy)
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
            hint = " Use apply_layout(circuit.layout)." if circuit.layout else ""
            raise ValueError(
                f"observables must act on {width} qubits, got one on {odd.pop()}.{hint}"
            )
        self.num_outputs = len(operators)
        self._columns = Columns(parameters)
        self._program = program = compile_program(circuit, used, operators, self._columns)
        dense = program.operations[program.operations[:, 0] == DENSE, 4]
        passes = 2 * len(program.operations) + len(program.terms) + int(dense.sum())
        self._block_seconds = _SECONDS_PER_ROW * (
            program.size * passes + 8 * len(program.rotations)
        )
        self._by_output = [_only(program, output) for output in range(self.num_outputs)]
        self._parts = _PARTS * (program.size >= _SHARED_SIZE)
        # Sizes in floats, for one state and for two. The spare ones let the kernel align them.
        memo = 2 * len(program.scales) + 4 * len(program.operations)
        self._memory = [NATIVE * (rows * program.size + memo) + WIDTH for rows in (2, 4)]
        self._scratch = 2 * NATIVE * int(dense.max(initial=2)) + WIDTH
        self._unused = np.zeros((1, self.num_outputs))

    def __reduce__(self) -> tuple:
        """Compile anew on loading, since the tables suit only this machine's vector width."""
        return Engine, self._arguments

    def expectations(self, inputs: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return the expectations, of shape (samples, observables)."""
        return self._run(self._program, inputs, weights, self._unused, False)

    def gradients(
        self, inputs: np.ndarray, weights: np.ndarray, cotangents: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the expectations, and each sample's gradient of ``Σ_k cotangents[k] <O_k>``.

        ``cotangents`` has one row per sample, or one for all. The gradients have one column for
        each input, then one for each weight.
        """
        out = self._run(self._program, inputs, weights, cotangents, True)
        return out[:, -self.num_outputs :], self._columns.chain(out, inputs, weights)

    def jacobian(self, inputs: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the expectations, and gradients of shape (samples, observables, parameters)."""
        outs = [self._run(program, inputs, weights, _ONE, True) for program in self._by_output]
        rows = [self._columns.chain(out, inputs, weights) for out in outs]
        if len(rows) == 1:
            return outs[0][:, -1:], rows[0][:, None]
        return np.column_stack([out[:, -1] for out in outs]), np.stack(rows, axis=1)

    def _run(
        self,
        program: Program,
        inputs: np.ndarray,
        weights: np.ndarray,
        cotangents: np.ndarray,
        backward: bool,
    ) -> np.ndarray:
        varying = np.ascontiguousarray(self._columns.with_nonlinear(inputs, weights))
        width = varying.shape[1] + len(weights) + 1 + cotangents.shape[1]
        blocks, parts = -(-len(inputs) // program.samples), self._parts
        steps = (1 + backward) * len(program.operations) + 2
        out = np.zeros(
            (1 << parts, width if backward else self.num_outputs, blocks * program.samples)
        )
        data = program, varying, weights, cotangents, out
        memory_size, scratch_size = self._memory[backward], 2 * NATIVE * width + self._scratch
        if not parts:

            def run_blocks(start: int, stop: int) -> None:
                ranges = start, stop, 0, steps, 0, 1, 0
                execute(*data, np.empty(memory_size), np.empty(scratch_size), ranges)

            spread(run_blocks, blocks, blocks * self._block_seconds * (1 + 2 * backward))
            return out[0].T[: len(inputs)]

        def run_shares(block: int, step: int, start: int, stop: int) -> None:
            ranges = block, block + 1, step, step + 1, start, stop, parts
            execute(*data, memory, np.empty(scratch_size), ranges)

        memory = np.empty(memory_size)
        for block, step in np.ndindex(blocks, steps):
            spread(partial(run_shares, block, step), 2**parts, 1.0)
        return out.sum(axis=0).T


def _only(program: Program, output: int) -> Program:
    """Return the program with just one of its observables."""
    own = program.terms[:, 2] == output
    return program._replace(terms=program.terms[own] * [1, 1, 0, 1], weights=program.weights[own])
