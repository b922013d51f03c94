"""Batches laid out so that each vector lane holds one sample, and complex numbers in lanes.

Callers outside this folder hold a batch as ``(models, rows, samples)``. Kernels see it as
``(blocks, rows, WIDTH)``, where the blocks of each model follow each other and the last one is
filled up with zeros. A complex row becomes two: its real part, then its imaginary part.
"""

import numpy as np

from . import inline
from .lanes import WIDTH, Lanes, aligned_zeros, load, store

Complex = tuple[Lanes, Lanes]


def count_blocks(num_samples: int) -> int:
    """Return how many blocks hold this many samples."""
    return -(-num_samples // WIDTH)


def to_blocks(batch: np.ndarray) -> np.ndarray:
    """Return a new array of blocks for a real or complex ``(models, rows, samples)``."""
    if batch.dtype.kind == "c":
        parts = np.stack([batch.real, batch.imag], axis=2)
        batch = parts.reshape(len(batch), -1, batch.shape[2])
    num_models, num_rows, num_samples = batch.shape
    num_blocks = count_blocks(num_samples)
    padded = np.zeros((num_models, num_rows, num_blocks, WIDTH))
    padded.reshape(num_models, num_rows, num_blocks * WIDTH)[..., :num_samples] = batch
    blocks = aligned_zeros(num_models, num_blocks, num_rows)
    blocks[:] = padded.swapaxes(1, 2)
    return blocks.reshape(num_models * num_blocks, num_rows, WIDTH)


def from_blocks(blocks: np.ndarray, num_samples: int, is_complex: bool = False) -> np.ndarray:
    """Undo :func:`to_blocks`."""
    num_blocks, num_rows = count_blocks(num_samples), blocks.shape[1]
    num_models = len(blocks) // num_blocks
    by_row = blocks.reshape(num_models, num_blocks, num_rows, WIDTH).swapaxes(1, 2)
    batch = by_row.reshape(num_models, num_rows, num_blocks * WIDTH)[..., :num_samples]
    if is_complex:
        return batch[:, 0::2] + 1j * batch[:, 1::2]
    return batch.copy()


def filled_blocks(rows: np.ndarray, num_blocks: int) -> np.ndarray:
    """Return blocks in which every sample has the same real or complex entries."""
    numbers = np.ascontiguousarray(rows).view(float).ravel()
    blocks = aligned_zeros(num_blocks, len(numbers))
    blocks[:] = numbers[:, None]
    return blocks


def copy_of_blocks(blocks: np.ndarray) -> np.ndarray:
    """Return a copy whose rows each fill one cache line."""
    copy = aligned_zeros(*blocks.shape[:-1])
    copy[:] = blocks
    return copy


@inline
def load_complex(array: np.ndarray, row: int) -> Complex:
    """Return a complex row."""
    return load(array, 2 * row), load(array, 2 * row + 1)


@inline
def store_complex(array: np.ndarray, row: int, value: Complex) -> None:
    """Write a complex row."""
    store(array, 2 * row, value[0])
    store(array, 2 * row + 1, value[1])


@inline
def add_product(total: Complex, a: Complex, b: Complex) -> Complex:
    """Return ``total + a b``. The first factor may be a pair of plain numbers."""
    return total[0] + a[0] * b[0] - a[1] * b[1], total[1] + a[0] * b[1] + a[1] * b[0]


@inline
def add_conjugate_product(total: Complex, a: Complex, b: Complex) -> Complex:
    """Return ``total + conj(a) b``. The first factor may be a pair of plain numbers."""
    return total[0] + a[0] * b[0] + a[1] * b[1], total[1] + a[0] * b[1] - a[1] * b[0]
