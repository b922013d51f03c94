"""Apply complex matrices to vectors that are viewed as floats.

Sparse matrices are cut into short pieces of their diagonals. A piece crosses the four rows whose
results fill one set of lanes, and so meets four neighbouring entries of the vector. Banded
matrices, and the Kronecker products of Lindblad's equation, fill their pieces almost completely.

A dense Hermitian H is held as the real ``M = Re H + Im H``, which halves the memory to read, since
``2 H v = (1 + i) M v + (1 - i) M^T v``.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from . import inline, kernel
from .lanes import _LANES, _VECTOR, WIDTH, Lanes, _typed, aligned_zeros, load, splat, store, swap

_ROWS = WIDTH // 2
_BITS = np.array([np.arange(WIDTH) >> bit & 1 for bit in range(3)], float)  # of each lane's number


class Entries(NamedTuple):
    """A matrix as a list of entries. Those in the same place add up."""

    rows: np.ndarray
    columns: np.ndarray
    values: np.ndarray


class Bands(NamedTuple):
    """Several matrices, ready to apply."""

    firsts: np.ndarray  # by matrix and by set of rows: its first piece; then the end of its last
    offsets: np.ndarray  # the float of the vector at which each piece starts
    factors: np.ndarray


def to_bands(matrices: Sequence[Entries], size: int) -> Bands:
    """Prepare matrices for vectors of ``size`` floats, with finite numbers on either side."""
    rows, columns, values = map(np.concatenate, zip(*matrices, strict=True))
    sets, lanes = size // WIDTH + 1, rows % _ROWS
    owners = rows // _ROWS + sets * np.repeat(range(len(matrices)), [len(m.rows) for m in matrices])
    keys, pieces = np.unique(owners * size + columns - lanes + _ROWS, return_inverse=True)
    factors = aligned_zeros(len(keys)).ravel()
    np.add.at(factors.view(complex), pieces * _ROWS + lanes, values.astype(complex))
    firsts = keys.searchsorted(size * np.arange(len(matrices) * sets)).reshape(-1, sets)
    return Bands(firsts, (2 * (keys % size - _ROWS)).astype(np.int32), factors)


@_typed(_LANES)
def _window(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """``_window(array, offset)``: the floats from any offset on, even from before the start."""
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    return builder.load(builder.bitcast(builder.gep(data, args[1:]), _VECTOR.as_pointer()), align=8)


@kernel
def multiply_bands(bands: Bands, k: int, v: np.ndarray, out: np.ndarray, weights: Any) -> None:
    """Do :func:`.pauli.multiply` for sparse matrices."""
    firsts, offsets, factors = bands
    scale, shift, keep = weights
    for row in range(len(v) // WIDTH):
        straight = crossed = straight2 = crossed2 = splat(0.0)  # two sums hide the latency
        first, end = firsts[k, np.uint64(row)], firsts[k, np.uint64(row + 1)]
        if (end - first) & 1:
            x, f = _window(v, offsets[np.uint64(first)]), load(factors, first)
            straight, crossed, first = f * x, f * swap(x, 1), first + 1
        while first < end:
            x, f = _window(v, offsets[np.uint64(first)]), load(factors, first)
            y, g = _window(v, offsets[np.uint64(first + 1)]), load(factors, first + 1)
            straight, crossed = straight + f * x, crossed + f * swap(x, 1)
            straight2, crossed2 = straight2 + g * y, crossed2 + g * swap(y, 1)
            first += 2
        straight, crossed = straight + straight2, crossed + crossed2
        total = _fold(straight * (1.0 - 2.0 * load(_BITS, 0)), crossed, 1)
        store(out, row, scale * total + shift * load(v, row) + keep * load(out, row))


class Packed(NamedTuple):
    """Several dense Hermitian matrices, ready to apply."""

    matrices: np.ndarray
    work: np.ndarray  # the real and imaginary parts of v and of M^T v


def pack(matrices: Sequence[np.ndarray], size: int) -> Packed:
    """Prepare matrices for vectors of ``size`` floats, which is a multiple of ``2 * WIDTH``."""
    side = size // 2
    packed = aligned_zeros(len(matrices), side, side // WIDTH).reshape(-1, side, side)
    for out, matrix in zip(packed, matrices, strict=True):
        np.add(matrix.real, matrix.imag, out=out[: len(matrix), : len(matrix)])
    return Packed(packed, aligned_zeros(4, side // WIDTH).reshape(4, side))


@inline
def _fold(a: Lanes, b: Lanes, mask: int) -> Lanes:
    """Add lanes that differ by ``mask``: ``a``'s into the lower, and ``b``'s into the upper."""
    upper = load(_BITS, mask >> 1)
    return (1.0 - upper) * (a + swap(a, mask)) + upper * (b + swap(b, mask))


@kernel
def multiply_packed(packed: Packed, k: int, v: np.ndarray, out: np.ndarray, weights: Any) -> None:
    """Do :func:`.pauli.multiply` for dense matrices, four rows at a time."""
    matrix, work = packed.matrices[k], packed.work
    scale, shift, keep = weights
    side, n = len(matrix), len(matrix) // WIDTH
    for i in range(side):
        work[0, i], work[1, i], work[2, i], work[3, i] = v[2 * i], v[2 * i + 1], 0.0, 0.0
    for i in range(0, side, _ROWS):
        ax = ay = bx = by = cx = cy = dx = dy = splat(0.0)
        xa, xb, xc, xd = work[0, i], work[0, i + 1], work[0, i + 2], work[0, i + 3]
        ya, yb, yc, yd = work[1, i], work[1, i + 1], work[1, i + 2], work[1, i + 3]
        for j in range(n):
            a, b = load(matrix, i * n + j), load(matrix, (i + 1) * n + j)
            c, d = load(matrix, (i + 2) * n + j), load(matrix, (i + 3) * n + j)
            x, y = load(work, j), load(work, n + j)
            ax, ay, bx, by = ax + a * x, ay + a * y, bx + b * x, by + b * y
            cx, cy, dx, dy = cx + c * x, cy + c * y, dx + d * x, dy + d * y
            store(work, 2 * n + j, load(work, 2 * n + j) + a * xa + b * xb + c * xc + d * xd)
            store(work, 3 * n + j, load(work, 3 * n + j) + a * ya + b * yb + c * yc + d * yd)
        low = _fold(_fold(ax, ay, 1), _fold(bx, by, 1), 2)
        high = _fold(_fold(cx, cy, 1), _fold(dx, dy, 1), 2)
        sums = _fold(low, high, 4)  # four entries of M v
        image = sums + (2.0 * load(_BITS, 0) - 1.0) * swap(sums, 1)
        row = i // _ROWS
        store(out, row, 0.5 * scale * image + shift * load(v, row) + keep * load(out, row))
    for i in range(side):
        out[2 * i] += 0.5 * scale * (work[3, i] + work[2, i])
        out[2 * i + 1] += 0.5 * scale * (work[3, i] - work[2, i])
