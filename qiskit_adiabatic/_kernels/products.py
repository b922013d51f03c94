"""Turn operators into what :func:`.pauli.multiply` takes, and make the vectors to go with it."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .lanes import WIDTH, aligned_zeros
from .matrices import Entries, pack, to_rows, to_slices
from .pauli import TILE, StringSum, Tiles, multiply_tiles, on_floats, tabulate
from .threads import spread

MIN_PAULI_DIM = TILE  # real Pauli sums with fewer levels would need padding
# From this many floats on, one product takes long enough to be shared among threads.
MIN_THREADED_SIZE = 2**18
# Rough costs in seconds, measured on one core with AVX-512. They only decide on threads.
_SECONDS_PER_GROUP_TILE = 4e-9
_SECONDS_PER_ENTRY = 6e-10

Product: TypeAlias = Callable[[np.ndarray, np.ndarray, tuple[float, float, float]], None]


class Products(NamedTuple):
    """Some operators on vectors of one size."""

    operators: Any  # as `multiply` takes them; a list if kernels must run as plain Python
    size: int  # the number of floats in a vector, with any padding
    seconds: float  # a rough time for one product with each operator

    def runner(self, kernel: Any) -> Callable[..., Any]:
        """Return a kernel whose first argument is the operators, with that argument given."""
        is_python = isinstance(self.operators, list)
        return partial(kernel.py_func if is_python else kernel, self.operators)

    def on_threads(self) -> "Products":
        """Return the same products, shared among threads if they are large Pauli sums."""
        if not isinstance(self.operators, Tiles) or self.size < MIN_THREADED_SIZE:
            return self
        count = len(self.operators.firsts) - 1
        return self._replace(operators=[threaded_product(self.operators, k) for k in range(count)])


def zero_vectors(count: int, size: int) -> np.ndarray:
    """Return rows of ``size`` floats, which start on a cache line."""
    floats = aligned_zeros(_round_up(count * size, WIDTH) // WIDTH).ravel()
    return floats[: count * size].reshape(count, size)


def of_real_strings(strings: StringSum, dim: int) -> Products:
    """Prepare a real Pauli sum for real vectors of at least ``MIN_PAULI_DIM`` entries."""
    tiles = tabulate([strings], dim)
    return Products(tiles, dim, _SECONDS_PER_GROUP_TILE * tiles.slots.size)


def of_strings(sums: Sequence[StringSum], dim: int) -> Products:
    """Prepare complex Pauli sums for complex vectors of ``dim`` entries."""
    size = _round_up(2 * dim, TILE)
    tiles = tabulate([on_floats(strings) for strings in sums], size)
    return Products(tiles, size, _SECONDS_PER_GROUP_TILE * tiles.slots.size)


def of_real_sparse(matrix: Any) -> Products:
    """Prepare a real CSR array for real vectors."""
    return Products(to_rows(matrix), matrix.shape[0], _SECONDS_PER_ENTRY * matrix.nnz)


def of_entries(matrices: Sequence[Entries], dim: int) -> Products:
    """Prepare complex sparse matrices for complex vectors of ``dim`` entries."""
    size = _round_up(2 * dim, 2 * WIDTH)
    slices = to_slices(matrices, size)
    return Products(slices, size, _SECONDS_PER_ENTRY * len(slices.columns))


def of_dense(matrices: Sequence[np.ndarray], dim: int) -> Products:
    """Prepare dense Hermitian matrices for complex vectors. One thread at a time may use them."""
    size = _round_up(2 * dim, 2 * WIDTH)
    return Products(pack(matrices, size), size, _SECONDS_PER_ENTRY * len(matrices) * dim**2)


def of_functions(
    functions: Sequence[Callable[[Any], np.ndarray]], shape: tuple[int, ...], dtype: Any = complex
) -> Products:
    """Prepare linear functions of arrays with this shape and type. They take any padding."""
    num_floats = math.prod(shape) * np.dtype(dtype).itemsize // 8
    operators = [as_product(function, dtype, shape) for function in functions]
    return Products(operators, _round_up(num_floats, 2 * WIDTH), 0.0)


def as_product(apply: Callable[[Any], np.ndarray], dtype: Any, shape: tuple[int, ...]) -> Product:
    """Wrap a function of arrays for :func:`.pauli.multiply`, which passes them as padded floats."""
    size = math.prod(shape)

    def product(v: np.ndarray, out: np.ndarray, weights: tuple[float, float, float]) -> None:
        scale, shift, keep = weights
        image = apply(v.view(dtype)[:size].reshape(shape))
        image = np.ascontiguousarray(image, dtype).ravel().view(float)
        if keep != 1:
            out *= keep
        out[: len(image)] += image if scale == 1 else scale * image
        if shift:
            out += shift * v

    return product


def threaded_product(tiles: Tiles, k: int) -> Product:
    """Return the product with one sum of ``tiles``, each vector shared out among threads."""
    num_tiles = len(tiles.slots)
    num_groups = tiles.firsts[k + 1] - tiles.firsts[k]
    seconds = _SECONDS_PER_GROUP_TILE * num_tiles * (num_groups + 1)

    def product(v: np.ndarray, out: np.ndarray, weights: tuple[float, float, float]) -> None:
        spread(partial(multiply_tiles, tiles, k, v, out, weights), num_tiles, seconds)

    return product


def _round_up(count: int, unit: int) -> int:
    return unit * math.ceil(count / unit)
