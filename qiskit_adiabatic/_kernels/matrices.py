"""Apply matrices to vectors that are viewed as floats.

A real sparse matrix is held by rows, as SciPy holds it.

A complex sparse matrix is cut into slices of the four rows whose results fill one set of lanes. A
piece of a slice is the next entry of each of its rows, or zero where a row has run out.

A dense Hermitian H is held as the real ``M = Re H + Im H``, which halves the memory to read, since
``2 H v = (1 + i) M v + (1 - i) M^T v``.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir

from . import kernel
from .lanes import (
    _LANES,
    NATIVE,
    WIDTH,
    _typed,
    aligned_zeros,
    lane_sum,
    load,
    sources,
    splat,
    store,
    swap,
)

_ROWS = WIDTH // 2
_ODD = np.arange(WIDTH) % 2.0
_splat, _load = sources(NATIVE)


class Rows(NamedTuple):
    """One real sparse matrix, ready to apply. Unsigned indices spare a test for a negative one."""

    firsts: np.ndarray  # by row: its first entry; then the end of the last row
    columns: np.ndarray
    values: np.ndarray


def to_rows(matrix: Any) -> Rows:
    """Prepare a real CSR array, sharing its memory where the types allow."""
    firsts = matrix.indptr.astype(np.int32, copy=False).view(np.uint32)
    columns = matrix.indices.astype(np.int32, copy=False).view(np.uint32)
    return Rows(firsts, columns, np.require(matrix.data, float, ["C", "W"]))


@kernel
def multiply_rows(rows: Rows, k: int, v: np.ndarray, out: np.ndarray, weights: Any) -> None:
    """Do :func:`.pauli.multiply` for one real sparse matrix."""
    firsts, columns, values = rows
    scale, shift, keep = weights
    for row in range(len(firsts) - 1):
        total = 0.0
        for entry in range(firsts[row], firsts[row + 1]):
            total += values[entry] * v[columns[entry]]
        out[row] = scale * total + shift * v[row] + keep * out[row]


class Entries(NamedTuple):
    """A matrix as a list of entries. Those in the same place add up."""

    rows: np.ndarray
    columns: np.ndarray
    values: np.ndarray


class Slices(NamedTuple):
    """Several matrices, ready to apply."""

    firsts: np.ndarray  # by matrix and by slice: its first piece; then the end of its last
    columns: np.ndarray  # four for each piece
    factors: np.ndarray


def to_slices(matrices: Sequence[Entries], size: int) -> Slices:
    """Prepare matrices for vectors of ``size`` floats."""
    rows, columns, values = map(np.concatenate, zip(*matrices, strict=True))
    height = size // 2 + _ROWS  # with an empty slice, which starts where the last one ends
    matrix_of_entry = np.repeat(range(len(matrices)), [len(each.rows) for each in matrices])
    stacked_rows = rows + height * matrix_of_entry
    keys, same = np.unique(stacked_rows * size + columns, return_inverse=True)
    rows = keys // size
    lengths = np.bincount(rows, minlength=len(matrices) * height)
    pieces_per_slice = lengths.reshape(-1, _ROWS).max(axis=1)
    firsts = np.append(0, pieces_per_slice.cumsum())
    rank_in_row = np.arange(len(keys)) - (lengths.cumsum() - lengths)[rows]
    places = _ROWS * (firsts[rows // _ROWS] + rank_in_row) + rows % _ROWS
    factors = aligned_zeros(firsts[-1]).ravel()
    columns = np.zeros(_ROWS * firsts[-1], np.int32)
    np.add.at(factors.view(complex), places[same], values.astype(complex))
    columns[places] = keys % size
    return Slices(firsts[:-1].reshape(len(matrices), -1), columns, factors)


@_typed(_LANES)
def _gather(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """``_gather(v, columns, piece)``: the four complex entries of v that a piece meets."""
    v, columns = (context.make_array(signature.args[i])(context, builder, args[i]) for i in (0, 1))
    entries = builder.bitcast(v.data, ir.VectorType(ir.DoubleType(), 2).as_pointer())
    first = builder.gep(columns.data, [builder.mul(args[2], args[2].type(_ROWS))])
    places = (builder.load(builder.gep(first, [args[2].type(i)])) for i in range(_ROWS))
    parts = [builder.load(builder.gep(entries, [place]), align=8) for place in places]
    for width in 4, 8:
        order = ir.VectorType(ir.IntType(32), width)(list(range(width)))
        parts = [builder.shuffle_vector(*parts[i : i + 2], order) for i in range(0, len(parts), 2)]
    return parts[0]


@kernel
def multiply_slices(slices: Slices, k: int, v: np.ndarray, out: np.ndarray, weights: Any) -> None:
    """Do :func:`.pauli.multiply` for sparse matrices."""
    firsts, columns, factors = slices
    scale, shift, keep = weights
    for row in range(len(v) // WIDTH):
        straight = crossed = splat(0.0)
        for piece in range(firsts[k, np.uint64(row)], firsts[k, np.uint64(row + 1)]):
            x = _gather(v, columns, piece)
            factor = load(factors, piece)
            straight = straight + factor * x
            crossed = crossed + factor * swap(x, 1)
        # Of (a + ib)(c + id), `straight` holds ac and bd, and `crossed` holds ad and bc.
        odd = load(_ODD, 0)
        real = straight * (1.0 - 2.0 * odd)
        image = (1.0 - odd) * (real + swap(real, 1)) + odd * (crossed + swap(crossed, 1))
        store(out, row, scale * image + shift * load(v, row) + keep * load(out, row))


class Packed(NamedTuple):
    """Several dense Hermitian matrices, ready to apply."""

    matrices: np.ndarray
    work: np.ndarray  # the real and imaginary parts of v, of M^T v and of (1 + i) M v


def pack(matrices: Sequence[np.ndarray], size: int) -> Packed:
    """Prepare matrices for vectors of ``size`` floats, which is a multiple of ``2 * WIDTH``."""
    side = size // 2
    packed = aligned_zeros(len(matrices), side, side // WIDTH).reshape(-1, side, side)
    for out, matrix in zip(packed, matrices, strict=True):
        np.add(matrix.real, matrix.imag, out=out[: len(matrix), : len(matrix)])
    return Packed(packed, aligned_zeros(6, side // WIDTH).reshape(6, side))


@kernel
def multiply_packed(packed: Packed, k: int, v: np.ndarray, out: np.ndarray, weights: Any) -> None:
    """Do :func:`.pauli.multiply` for dense matrices, four rows at a time."""
    matrix, work = packed.matrices[k], packed.work
    scale, shift, keep = weights
    side, n = len(matrix), len(matrix) // NATIVE
    for i in range(side):
        work[0, i], work[1, i], work[2, i], work[3, i] = v[2 * i], v[2 * i + 1], 0.0, 0.0
    for i in range(0, side, 4):
        # a to d are four rows of M, and x and y are the real and imaginary parts of v.
        ax = ay = bx = by = cx = cy = dx = dy = _splat(0.0)
        xa, xb, xc, xd = work[0, i], work[0, i + 1], work[0, i + 2], work[0, i + 3]
        ya, yb, yc, yd = work[1, i], work[1, i + 1], work[1, i + 2], work[1, i + 3]
        for j in range(n):
            a, b = _load(matrix, i * n + j), _load(matrix, (i + 1) * n + j)
            c, d = _load(matrix, (i + 2) * n + j), _load(matrix, (i + 3) * n + j)
            x, y = _load(work, j), _load(work, n + j)
            ax, ay, bx, by = ax + a * x, ay + a * y, bx + b * x, by + b * y
            cx, cy, dx, dy = cx + c * x, cy + c * y, dx + d * x, dy + d * y
            store(work, 2 * n + j, _load(work, 2 * n + j) + a * xa + b * xb + c * xc + d * xd)
            store(work, 3 * n + j, _load(work, 3 * n + j) + a * ya + b * yb + c * yc + d * yd)
        work[4, i], work[4, i + 1] = lane_sum(ax - ay), lane_sum(bx - by)
        work[5, i], work[5, i + 1] = lane_sum(ax + ay), lane_sum(bx + by)
        work[4, i + 2], work[4, i + 3] = lane_sum(cx - cy), lane_sum(dx - dy)
        work[5, i + 2], work[5, i + 3] = lane_sum(cx + cy), lane_sum(dx + dy)
    for i in range(side):
        real, imaginary = work[4, i] + work[3, i] + work[2, i], work[5, i] + work[3, i] - work[2, i]
        out[2 * i] = 0.5 * scale * real + shift * v[2 * i] + keep * out[2 * i]
        out[2 * i + 1] = 0.5 * scale * imaginary + shift * v[2 * i + 1] + keep * out[2 * i + 1]
