"""Apply sums of Pauli strings to vectors, with no matrix.

The kernels see only real vectors and real strings: the string ``(x, z, c)`` adds
``c (-1)**parity(i & z) v[i ^ x]`` to entry ``i``. A complex vector is a real one with one more
qubit, on which the imaginary unit is one more such string. Strings with the same ``x`` merge into
one table of factors, which holds only the tiles of 64 entries that its signs can tell apart.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numba.extending import overload

from .. import _checks
from . import inline, kernel
from .lanes import WIDTH, Lanes, aligned_zeros, load, parity, splat, store, swap
from .matrices import Packed, Slices, multiply_packed, multiply_slices

TILE = WIDTH * WIDTH
MAX_TABLE_BYTES = 2**31


class Strings(NamedTuple):
    """The sum of ``c Z**z X**x`` over bit masks ``x`` and ``z``. Strings may repeat."""

    x: np.ndarray
    z: np.ndarray
    c: np.ndarray

    def on_floats(self) -> "Strings":
        """Return the real strings that do the same to a complex vector viewed as floats."""
        x, z = 2 * self.x, 2 * self.z
        return join([Strings(x, z, self.c.real), Strings(x + 1, z + 1, -self.c.imag)])


def join(sums: Sequence[Strings]) -> Strings:
    """Return the sum of several sums."""
    return Strings(*map(np.concatenate, zip(*sums, strict=True)))


class Tiles(NamedTuple):
    """Several real sums, ready to apply. A group is the strings of one sum with one ``x``."""

    firsts: np.ndarray  # sum k owns the groups from firsts[k] to firsts[k + 1]
    flips: np.ndarray  # each group's x
    slots: np.ndarray  # by tile of the output and by group: a tile of `factors`, or -1 for zeros
    factors: np.ndarray


def tabulate(sums: Sequence[Strings], size: int) -> Tiles:
    """Prepare real sums for vectors of ``size`` floats, a power of two of at least ``TILE``."""
    x, z, c = join(sums)
    keys = x + size * np.repeat(np.arange(len(sums)), [len(strings.x) for strings in sums])
    order = np.flatnonzero(c)
    order = order[np.argsort(keys[order], kind="stable")]
    keys, starts = np.unique(keys[order], return_index=True)
    z, c, starts = z[order], c[order], np.append(starts, len(order))
    bases = np.zeros((len(keys), size.bit_length()), np.int64)
    num_slots = _span(starts, z, bases)
    num_bytes = 8 * TILE * num_slots + 4 * len(keys) * (size // TILE)
    remedy = "Use fewer qubits or fewer Pauli terms."
    _checks.within_limit(num_bytes, MAX_TABLE_BYTES, "The operator's size in bytes", remedy)
    slots = np.empty((size // TILE, len(keys)), np.int32)
    factors = aligned_zeros(num_slots * WIDTH).ravel()
    _fill(starts, z, c, bases, slots, factors)
    if num_slots > 256:  # chains repeat a few tiles, and reading only those spares the cache
        _, first, same = np.unique(factors.view(f"V{8 * TILE}"), True, True)
        slots = np.append(first[same], -1).astype(np.int32)[slots]
    return Tiles(
        np.searchsorted(keys, size * np.arange(len(sums) + 1)), keys % size, slots, factors
    )


@kernel
def _span(starts: np.ndarray, z: np.ndarray, bases: np.ndarray) -> int:
    """Find a basis of the masks that give each group's tiles their signs; count the slots."""
    num_slots = 0
    for group in range(len(bases)):
        rank = 0
        for term in range(starts[group], starts[group + 1]):
            rest, _ = _reduce(z[term] // TILE, bases[group])
            bases[group, rank] = rest
            rank += rest != 0
        num_slots += 1 << rank
    return num_slots


@inline
def _reduce(mask: int, basis: np.ndarray) -> tuple[int, int]:
    """Return the part of a mask outside an echelon basis, and the coordinates of the rest."""
    coordinates = 0
    for j in range(len(basis)):
        if mask ^ basis[j] < mask:
            mask ^= basis[j]
            coordinates |= 1 << j
    return mask, coordinates


@kernel
def _fill(
    starts: np.ndarray,
    z: np.ndarray,
    c: np.ndarray,
    bases: np.ndarray,
    slots: np.ndarray,
    factors: np.ndarray,
) -> None:
    """Make each group's table, the Walsh-Hadamard transform of its coefficients, and its slots."""
    first = 0
    for group in range(len(bases)):
        rank = 0
        while bases[group, rank]:
            rank += 1
        table = factors[first * TILE : (first + (1 << rank)) * TILE]
        for term in range(starts[group], starts[group + 1]):
            table[_reduce(z[term] // TILE, bases[group])[1] * TILE + z[term] % TILE] += c[term]
        half = 1
        while half < len(table):
            for pair in range(len(table) // 2):
                i = pair + (pair & -half)
                table[i], table[i + half] = table[i] + table[i + half], table[i] - table[i + half]
            half *= 2
        for tile in range(len(slots)):
            slot = 0
            for j in range(rank):
                slot |= parity(tile & bases[group, j]) << j
            slots[tile, group] = -1
            for i in range(slot * TILE, (slot + 1) * TILE):
                if table[i]:
                    slots[tile, group] = first + slot
                    break
        first += 1 << rank


@inline
def _add(total: Any, factors: np.ndarray, at: int, v: np.ndarray, row: int, lanes: int) -> Lanes:
    """Add one group to a tile that is held in eight registers."""
    return (
        total[0] + load(factors, at) * swap(load(v, row), lanes),
        total[1] + load(factors, at + 1) * swap(load(v, row ^ 1), lanes),
        total[2] + load(factors, at + 2) * swap(load(v, row ^ 2), lanes),
        total[3] + load(factors, at + 3) * swap(load(v, row ^ 3), lanes),
        total[4] + load(factors, at + 4) * swap(load(v, row ^ 4), lanes),
        total[5] + load(factors, at + 5) * swap(load(v, row ^ 5), lanes),
        total[6] + load(factors, at + 6) * swap(load(v, row ^ 6), lanes),
        total[7] + load(factors, at + 7) * swap(load(v, row ^ 7), lanes),
    )


@kernel
def multiply_tiles(
    tiles: Tiles, k: int, v: np.ndarray, out: np.ndarray, weights: Any, start: int, stop: int
) -> None:
    """Do :func:`multiply` for a range of the tiles of ``out``."""
    firsts, flips, slots, factors = tiles
    scale, shift, keep = weights
    zero = splat(0.0)
    for tile in range(start, stop):
        total = (zero, zero, zero, zero, zero, zero, zero, zero)
        for group in range(firsts[k], firsts[k + 1]):
            slot, flip = slots[tile, np.uint64(group)], flips[np.uint64(group)]
            if slot >= 0:
                row, lanes = (tile * WIDTH) ^ (flip >> 3), flip & 7
                if lanes:
                    total = _add(total, factors, slot * WIDTH, v, row, lanes)
                else:  # most groups, which then compile with no shuffle
                    total = _add(total, factors, slot * WIDTH, v, row, 0)
        for r in range(WIDTH):
            row = tile * WIDTH + r
            store(out, row, scale * total[r] + shift * load(v, row) + keep * load(out, row))


def multiply(operators: Any, k: Any, v: np.ndarray, out: np.ndarray, weights: Any) -> None:
    """Set ``out = scale * A_k v + shift * v + keep * out``, with these three ``weights``.

    In compiled code ``operators`` is a ``Tiles``, ``Slices`` or ``Packed``. In a kernel that is run
    as plain Python it is a list of functions, so that one recurrence serves BLAS and threads too.
    """
    operators[k](v, out, weights)


@overload(multiply)
def _compiled_multiply(operators, k, v, out, weights):  # type: ignore[no-untyped-def]
    if run := {Slices: multiply_slices, Packed: multiply_packed}.get(operators.instance_class):
        return lambda operators, k, v, out, weights: run(operators, k, v, out, weights)
    return lambda operators, k, v, out, weights: multiply_tiles(
        operators, k, v, out, weights, 0, len(v) // TILE
    )


@kernel
def chebyshev(
    operators: Any, v: np.ndarray, spare: np.ndarray, degree: int, low: float, high: float
) -> None:
    """Multiply ``v`` by the Chebyshev polynomial of an even degree that is small on an interval."""
    scale, shift = 2 / (high - low), (low + high) / (low - high)
    for n in range(0, degree, 2):
        weights = (2 * scale, 2 * shift, -1.0)
        multiply(operators, np.intp(0), v, spare, weights if n else (scale, shift, 0.0))
        multiply(operators, np.intp(0), spare, v, weights)
