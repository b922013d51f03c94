"""Taylor steps of ``y' = A y + κ(t) Σ_j p_j B_j y``, with one set of momenta p in each vector lane.

The sparse matrices stand side by side as ``[A, B_1, B_2, ...]``, so that one product with the
stacked vector ``[y, p_1 z, p_2 z, ...]`` gives the next term of the series. Here z is the matching
term of the product ``κ y``.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from . import bare_kernel
from .blocks import from_blocks, load_complex, store_complex, to_blocks
from .lanes import aligned_zeros, lane_sum, load, splat, store
from .threads import spread

_MAX_TERMS = 200  # far more than any step of a radius up to 40 needs
_ENTRY_SECONDS, _ROW_SECONDS = 1e-9, 8e-9  # measured, for one term of one block
_TERMS_PER_STEP = 40
_MAX_CALL_SECONDS = 0.2  # of one block, so that Ctrl-C is seen


class Matrices(NamedTuple):
    """Sparse matrices by rows, which share the places of their entries.

    Attributes:
        starts: Where each row's entries start, and then their number.
        columns: The column of each entry.
        values: ``(models, entries)``.
    """

    starts: np.ndarray
    columns: np.ndarray
    values: np.ndarray


@bare_kernel
def _stack(
    history: np.ndarray, n: int, envelope: np.ndarray, momenta: np.ndarray, stacked: np.ndarray
) -> None:
    """Write the stacked vector of order n. Term k is ``history[k % len(history)]``."""
    length, newest = history.shape[1], n % len(history)
    for row in range(length):
        own = load(history, newest * length + row)
        product = envelope[0] * own
        for j in range(1, min(n + 1, len(envelope))):
            slot = newest - j if newest >= j else newest - j + len(history)
            product += envelope[j] * load(history, slot * length + row)
        store(stacked, row, own)
        for j in range(len(momenta)):
            store(stacked, (j + 1) * length + row, load(momenta, j) * product)


@bare_kernel
def _add_term(
    matrices: Matrices,
    model: int,
    factor: float,
    stacked: np.ndarray,
    term: np.ndarray,
    state: np.ndarray,
) -> float:
    """Write the next term, add it to the state, and return its squared norm over all lanes."""
    starts, columns, values = matrices.starts, matrices.columns, matrices.values[model]
    squares = zero = splat(0.0)
    for row in range(len(starts) - 1):
        real = imaginary = real_cross = imaginary_cross = zero  # four sums run side by side
        for entry in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            value, (x, y) = values[entry], load_complex(stacked, columns[entry])
            real, real_cross = real + value.real * x, real_cross + value.imag * y
            imaginary, imaginary_cross = (
                imaginary + value.real * y,
                imaginary_cross + value.imag * x,
            )
        x, y = factor * (real - real_cross), factor * (imaginary + imaginary_cross)
        old = load_complex(state, row)
        store_complex(term, row, (x, y))
        store_complex(state, row, (old[0] + x, old[1] + y))
        squares += x * x + y * y
    return lane_sum(squares)


@bare_kernel
def _steps(
    matrices: Matrices,
    momenta: np.ndarray,
    states: np.ndarray,
    accuracy: float,
    widths: np.ndarray,
    envelopes: np.ndarray,
    lengths: np.ndarray,
    history: np.ndarray,
    stacked: np.ndarray,
    first: int,
    stop: int,
) -> None:
    for block in range(first, stop):
        model, state = block // (len(states) // len(matrices.values)), states[block]
        for step in range(len(widths)):
            envelope, ring = envelopes[step, : lengths[step]], history[: lengths[step]]
            for row in range(len(state)):
                store(ring, row, load(state, row))
            previous = np.inf
            for n in range(_MAX_TERMS):
                _stack(ring, n, envelope, momenta[block], stacked)
                term = ring[(n + 1) % len(ring)]
                size = _add_term(matrices, model, widths[step] / (n + 1), stacked, term, state)
                # Each power of κ must have had its say, or a quiet start would end the series.
                if n >= len(envelope) and size + previous < accuracy**2:
                    break
                previous = size


def advance(
    matrices: Matrices,
    momenta: np.ndarray,
    states: np.ndarray,
    widths: np.ndarray,
    envelopes: np.ndarray,
    tolerance: float,
    report: Callable[[float], object],
) -> np.ndarray:
    """Take states through some steps.

    Args:
        matrices: ``[A, B_1, B_2, ...]`` for each model.
        momenta: The p_j, as ``(j, runs)``.
        states: ``(models, size, runs)``.
        widths: The length of each step.
        envelopes: κ on each step, as a polynomial in a variable that runs from 0 to 1, with the
            lowest power first. Zeros at the end cost nothing.
        tolerance: The error allowed in each step, in the norm over all the runs of a model.
        report: Is told of each number of steps that has been done.

    Returns:
        The new states.
    """
    num_models, size, num_runs = states.shape
    blocks = to_blocks(states + 0j)
    momentum_blocks = to_blocks(np.broadcast_to(momenta, (num_models, *momenta.shape)))
    lengths = np.maximum((envelopes != 0) * (1 + np.arange(envelopes.shape[1])), 1).max(axis=1)
    accuracy = tolerance / np.sqrt(len(blocks) / num_models)
    kernel = partial(_steps, matrices, momentum_blocks, blocks, accuracy)

    def task(steps: slice, first: int, stop: int) -> None:
        history = aligned_zeros(lengths.max(), 2 * size)
        stacked = aligned_zeros(2 * size * (1 + len(momenta)))
        kernel(widths[steps], envelopes[steps], lengths[steps], history, stacked, first, stop)

    seconds = step_seconds(size, len(matrices.columns))
    stride = 1 + int(_MAX_CALL_SECONDS / seconds)
    for start in range(0, len(widths), stride):
        steps = slice(start, start + stride)
        count = len(widths[steps])
        spread(partial(task, steps), len(blocks), len(blocks) * count * seconds)
        report(count)
    return from_blocks(blocks, num_runs, is_complex=True)


def step_seconds(size: int, num_entries: int) -> float:
    """Estimate the time of one step for one block of runs."""
    return _TERMS_PER_STEP * (_ROW_SECONDS * size + _ENTRY_SECONDS * num_entries)
