"""Three-term recurrences on a batch of independent real vectors, held as the columns of an array.

A sparse matrix takes one vector in each lane, so that every entry that is read serves them all. A
Pauli sum already fills the lanes with one vector, so its batch is that vector alone. Sums are taken
over fixed chunks, which makes them independent of the number of threads.
"""

import math
from functools import partial

import numpy as np

from . import kernel
from .lanes import WIDTH, aligned_zeros, load, splat, store
from .matrices import Rows
from .pauli import Tiles, multiply_tiles
from .products import Products
from .threads import spread

_CHUNK = 1024  # rows of lanes: 64 kB, which stay in the cache between two passes
_SECONDS_PER_ROW = 4e-9  # for one pass through memory


class Batches:
    """Applies one operator to batches of vectors.

    Args:
        products: A real sparse matrix or a Pauli sum.

    Attributes:
        width: The number of vectors in a batch.
    """

    def __init__(self, products: Products) -> None:
        is_sparse = isinstance(products.operators, Rows)
        self.width = WIDTH if is_sparse else 1
        self._multiply = partial(_with_rows if is_sparse else _with_tiles, products.operators)
        self._num_rows = products.size * self.width // WIDTH
        self._num_chunks = math.ceil(self._num_rows / _CHUNK)
        self._pass_seconds = _SECONDS_PER_ROW * self._num_rows
        self._product_seconds = products.seconds + self._pass_seconds

    def zeros(self, count: int) -> np.ndarray:
        """Return this many batches of zero vectors, with shape ``(count, size, width)``."""
        size = self._num_rows * WIDTH // self.width
        return aligned_zeros(count, self._num_rows).reshape(count, size, self.width)

    def multiply(self, v: np.ndarray, out: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Set ``out = scale * A v + shift * v + keep * out``; return the products ``v . out``."""
        # The three rows of the weights hold a number for each vector, or one for all.
        in_lanes = np.empty((3, WIDTH))
        in_lanes[:] = weights
        sums = np.empty((self._num_chunks, WIDTH))
        task = partial(self._multiply, v.ravel(), out.ravel(), in_lanes, sums)
        spread(task, self._num_chunks, self._product_seconds)
        return self._by_vector(sums)

    def subtract(
        self, out: np.ndarray, factors: np.ndarray, v: np.ndarray, probes: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Set ``out -= factors * v``; return the norms of ``out``, and each ``probe . v``."""
        in_lanes = np.empty(WIDTH)
        in_lanes[:] = factors
        sums = np.empty((self._num_chunks, 1 + len(probes), WIDTH))
        task = partial(_subtract, out.ravel(), in_lanes, v.ravel(), probes.ravel(), sums)
        spread(task, self._num_chunks, self._pass_seconds * (1 + len(probes)))
        totals = self._by_vector(sums)
        return np.sqrt(totals[0]), totals[1:]

    def _by_vector(self, sums: np.ndarray) -> np.ndarray:
        totals = sums.sum(axis=0)
        return totals if self.width == WIDTH else totals.sum(axis=-1, keepdims=True)


@kernel
def _with_rows(
    rows: Rows,
    v: np.ndarray,
    out: np.ndarray,
    weights: np.ndarray,
    sums: np.ndarray,
    start: int,
    stop: int,
) -> None:
    firsts, columns, values = rows
    scale, shift, keep = load(weights, 0), load(weights, 1), load(weights, 2)
    for chunk in range(start, stop):
        overlap = splat(0.0)
        for row in range(chunk * _CHUNK, min((chunk + 1) * _CHUNK, len(firsts) - 1)):
            total = splat(0.0)
            for entry in range(firsts[row], firsts[row + 1]):
                total = total + values[entry] * load(v, columns[entry])
            own = load(v, row)
            result = scale * total + shift * own + keep * load(out, row)
            store(out, row, result)
            overlap = overlap + own * result
        store(sums, chunk, overlap)


@kernel
def _with_tiles(
    tiles: Tiles,
    v: np.ndarray,
    out: np.ndarray,
    weights: np.ndarray,
    sums: np.ndarray,
    start: int,
    stop: int,
) -> None:
    numbers = (weights[0, 0], weights[1, 0], weights[2, 0])
    for chunk in range(start, stop):
        first = chunk * _CHUNK
        end = min(first + _CHUNK, len(v) // WIDTH)
        multiply_tiles(tiles, np.intp(0), v, out, numbers, first // WIDTH, end // WIDTH)
        overlap = splat(0.0)
        for row in range(first, end):
            overlap = overlap + load(v, row) * load(out, row)
        store(sums, chunk, overlap)


@kernel
def _subtract(
    out: np.ndarray,
    factors: np.ndarray,
    v: np.ndarray,
    probes: np.ndarray,
    sums: np.ndarray,
    start: int,
    stop: int,
) -> None:
    num_rows = len(v) // WIDTH
    num_sums = sums.shape[1]
    factor = load(factors, 0)
    for chunk in range(start, stop):
        first = chunk * _CHUNK
        end = min(first + _CHUNK, num_rows)
        square = splat(0.0)
        for row in range(first, end):
            result = load(out, row) - factor * load(v, row)
            store(out, row, result)
            square = square + result * result
        store(sums, chunk * num_sums, square)
        for probe in range(num_sums - 1):
            overlap = splat(0.0)
            for row in range(first, end):
                overlap = overlap + load(v, row) * load(probes, probe * num_rows + row)
            store(sums, chunk * num_sums + 1 + probe, overlap)
