"""Run the adjoint kernel on a batch: its memory, its padding to whole vectors, and its threads."""

from collections.abc import Callable
from functools import partial

import numpy as np

from .adjoint import Program, measure_shares, memory_size, run_blocks, run_stage
from .adjoint_tables import Stage
from .lanes import NATIVE, WIDTH, aligned_zeros
from .threads import spread

_SECONDS_PER_ROW = 2e-9  # for one pass over one pair of rows, on a core at about 3 GHz
_ROWS_PER_ROTATION = 8  # a rotation's sine and quaternion take as long as a pass over so many rows
_BACKWARD_COST = 3  # forward passes
_NUM_SHARES = 16  # of a tiled state; fixed, so that sums do not depend on the number of threads
_MAX_PRIVATE_SIZE = 2**18 // NATIVE  # Up to 18 qubits, each thread takes samples of its own.


class AdjointRunner:
    """Runs the tables that :func:`.adjoint_tables.lay_out` made.

    Attributes:
        seconds: A rough guess of the time for one sample, forwards, on one thread.
    """

    def __init__(self, program: Program, stages: list[Stage] | None) -> None:
        self._program = program
        self._stages = stages
        self._block_size = program.samples
        passes = 2 * len(program.operations) + len(program.terms) + program.operations["dim"].sum()
        rows = program.size * (passes + 1) + _ROWS_PER_ROTATION * len(program.rotations)
        self.seconds = float(_SECONDS_PER_ROW * rows / program.samples)
        self._memory_size = memory_size(program, num_columns=0, state_size=2 * program.size)

    def only(self, output: int) -> "AdjointRunner":
        """Return the runner whose one output is this sum of terms."""
        terms = self._program.terms[self._program.terms["output"] == output]
        terms["output"] = 0
        return AdjointRunner(self._program._replace(terms=terms), self._stages)

    def run(
        self, varying: np.ndarray, shared: np.ndarray, cotangents: np.ndarray, backward: bool
    ) -> np.ndarray:
        """Return a row for each sample: its outputs, after its slopes if ``backward``.

        Args:
            varying: The columns that differ between samples. All arrays are contiguous floats.
            shared: The columns that do not. A constant 1 follows them.
            cotangents: The outputs' weights in the slopes: a row for each sample, or one for all.
            backward: Whether to find the slope for every column, the constant included.

        Returns:
            The array, which may be a transposed view.
        """
        num_samples, num_varying = varying.shape
        num_outputs = cotangents.shape[1]
        num_columns = num_varying + len(shared) + 1 + num_outputs
        num_blocks = -(-num_samples // self._block_size)
        out = np.empty((num_columns if backward else num_outputs, num_blocks * self._block_size))
        seconds = num_samples * self.seconds * (_BACKWARD_COST if backward else 1)
        arrays = varying, shared, cotangents, out
        if self._stages is None:
            spread(partial(self._run_whole, arrays, num_columns), num_blocks, seconds)
        elif self._program.size <= _MAX_PRIVATE_SIZE:
            spread(partial(self._run_tiled, arrays, backward), num_samples, seconds)
        else:
            self._run_tiled(arrays, backward, 0, num_samples)
        return out.T if out.shape[1] == num_samples else out.T[:num_samples]

    def _run_whole(self, arrays: tuple, num_columns: int, start: int, stop: int) -> None:
        memory = np.empty(self._memory_size + 2 * NATIVE * num_columns)
        run_blocks(self._program, *arrays, memory, start, stop)

    def _run_tiled(self, arrays: tuple, backward: bool, start: int, stop: int) -> None:
        varying, shared, cotangents, out = arrays
        for sample in range(start, stop):
            weights = cotangents[min(sample, len(cotangents) - 1)]
            values = np.concatenate([varying[sample], shared, [1.0], weights])
            out[:, sample] = self._run_sample(values, len(weights), backward)[-len(out) :]

    def _run_sample(self, values: np.ndarray, num_outputs: int, backward: bool) -> np.ndarray:
        """Return the slopes and outputs of one wide sample, whose tiles the threads share."""
        program, stages = self._program, self._stages or []
        num_states = 2 if backward else 1
        state = aligned_zeros(num_states * 2 * NATIVE * program.size // WIDTH).ravel()
        state[0] = 1
        slopes = np.zeros((_NUM_SHARES, len(values)))

        def run_shares(kernel: Callable, tile_size: int, start: int, stop: int) -> None:
            memory = np.empty(memory_size(program, len(values), num_states * tile_size))
            kernel(values, state, slopes, memory, start, stop)

        def run_one(stage: Stage, back: bool) -> None:
            tile_size, num_tiles = len(stage.offsets), len(stage.bases)
            rows = tile_size * num_tiles * (stage.end - stage.first)
            seconds = _SECONDS_PER_ROW * rows * (_BACKWARD_COST if back else 1)
            task = partial(run_shares, partial(run_stage, program, stage, back), tile_size)
            spread(task, min(_NUM_SHARES, num_tiles), seconds)

        for stage in stages:
            run_one(stage, back=False)
        measure = partial(measure_shares, program, len(values) - num_outputs, backward)
        seconds = _SECONDS_PER_ROW * program.size * (len(program.terms) + 1)
        spread(partial(run_shares, measure, 0), _NUM_SHARES, seconds)
        if backward:
            for stage in reversed(stages):
                run_one(stage, back=True)
        return slopes.sum(axis=0)
