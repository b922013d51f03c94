"""Apply sums of Pauli strings to vectors, with no matrix.

The kernels see only real vectors and real strings: the string ``(x, z, c)`` adds
``c (-1)**parity(i & z) v[i ^ x]`` to entry ``i``. A complex vector is a real one with one more
qubit, on which the imaginary unit is one more such string. Strings with the same ``x`` merge into
one table of factors, which holds only the tiles of 64 entries that its signs can tell apart.

A sum of strings is passed as its three arrays ``(x, z, c)``, in which strings may repeat.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numba.extending import overload

from .. import _checks
from . import inline, kernel
from .lanes import WIDTH, Lanes, aligned_zeros, load, parity, splat, store, swap
from .matrices import Packed, Rows, Slices, multiply_packed, multiply_rows, multiply_slices

TILE = WIDTH * WIDTH
MAX_TABLE_BYTES = 2**31
# More tiles than these 128 kB crowd the vector out of the cache, so equal ones are then shared.
_MAX_UNSHARED_TILES = 256
_LANE_BITS = WIDTH.bit_length() - 1

StringSum: TypeAlias = tuple[np.ndarray, np.ndarray, np.ndarray]


def on_floats(strings: StringSum) -> StringSum:
    """Return the real strings that do the same to a complex vector that is viewed as floats."""
    x, z, c = strings
    return np.append(2 * x, 2 * x + 1), np.append(2 * z, 2 * z + 1), np.append(c.real, -c.imag)


class Tiles(NamedTuple):
    """Several real sums, ready to apply. A group is the strings of one sum with one ``x``."""

    firsts: np.ndarray  # sum k owns the groups from firsts[k] to firsts[k + 1]
    flips: np.ndarray  # each group's x
    slots: np.ndarray  # by tile of the output and by group: a tile of `factors`, or -1 for zeros
    factors: np.ndarray


def tabulate(sums: Sequence[StringSum], size: int) -> Tiles:
    """Prepare real sums for vectors of ``size`` floats, a power of two of at least ``TILE``."""
    keys = np.concatenate([k * size + strings[0] for k, strings in enumerate(sums)])
    z = np.concatenate([strings[1] for strings in sums])
    c = np.concatenate([strings[2] for strings in sums])
    order = np.flatnonzero(c)
    order = order[np.argsort(keys[order], kind="stable")]
    z, c = z[order], c[order]
    group_keys, starts = np.unique(keys[order], return_index=True)
    starts = np.append(starts, len(order))

    bases = np.zeros((len(group_keys), size.bit_length()), np.int64)
    num_slots = _span(starts, z, bases)
    num_bytes = 8 * TILE * num_slots + 4 * len(group_keys) * (size // TILE)
    remedy = "Use fewer qubits or fewer Pauli terms."
    _checks.within_limit(num_bytes, MAX_TABLE_BYTES, "The operator's size in bytes", remedy)
    slots = np.empty((size // TILE, len(group_keys)), np.int32)
    factors = aligned_zeros(num_slots * WIDTH).ravel()
    _fill(starts, z, c, bases, slots, factors)
    if num_slots > _MAX_UNSHARED_TILES:
        tile_bytes = factors.view(f"V{8 * TILE}")
        _, first_copy, kind = np.unique(tile_bytes, return_index=True, return_inverse=True)
        slots = np.append(first_copy[kind], -1).astype(np.int32)[slots]
    firsts = np.searchsorted(group_keys, size * np.arange(len(sums) + 1))
    return Tiles(firsts, group_keys % size, slots, factors)


@kernel
def _span(starts: np.ndarray, z: np.ndarray, bases: np.ndarray) -> int:
    """Find a basis of the masks that give each group's tiles their signs; count the slots."""
    num_slots = 0
    for group in range(len(bases)):
        rank = 0
        for term in range(starts[group], starts[group + 1]):
            rest, _ = _reduce(z[term] // TILE, bases[group])
            if rest:
                bases[group, rank] = rest
                rank += 1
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


@inline
def _walsh_hadamard(table: np.ndarray) -> None:
    """Turn the weights of Z strings into the diagonal of their sum, in place."""
    half = 1
    while half < len(table):
        for pair in range(len(table) // 2):
            i = pair + (pair & -half)  # the pair's number with a zero bit put in at `half`
            table[i], table[i + half] = table[i] + table[i + half], table[i] - table[i + half]
        half *= 2


@kernel
def _fill(
    starts: np.ndarray,
    z: np.ndarray,
    c: np.ndarray,
    bases: np.ndarray,
    slots: np.ndarray,
    factors: np.ndarray,
) -> None:
    """Make each group's table of factors, and point each tile of the output to its part."""
    first = 0
    for group in range(len(bases)):
        rank = 0
        while bases[group, rank]:
            rank += 1
        table = factors[first * TILE : (first + (1 << rank)) * TILE]
        for term in range(starts[group], starts[group + 1]):
            _, slot = _reduce(z[term] // TILE, bases[group])
            table[slot * TILE + z[term] % TILE] += c[term]
        _walsh_hadamard(table)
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
                row = (tile * WIDTH) ^ (flip >> _LANE_BITS)
                lanes = flip & (WIDTH - 1)
                if lanes:
                    total = _add(total, factors, slot * WIDTH, v, row, lanes)
                else:  # most groups, which then compile with no shuffle
                    total = _add(total, factors, slot * WIDTH, v, row, 0)
        for r in range(WIDTH):
            row = tile * WIDTH + r
            store(out, row, scale * total[r] + shift * load(v, row) + keep * load(out, row))


def multiply(operators: Any, k: Any, v: np.ndarray, out: np.ndarray, weights: Any) -> None:
    """Set ``out = scale * A_k v + shift * v + keep * out``, with these three ``weights``.

    In compiled code ``operators`` is a ``Tiles``, ``Rows``, ``Slices`` or ``Packed``. In a kernel
    that is run as plain Python it is a list of functions, so that one recurrence also serves BLAS
    and threads.
    """
    operators[k](v, out, weights)


@overload(multiply)
def _compiled_multiply(operators, k, v, out, weights):  # type: ignore[no-untyped-def]
    """Pick, while compiling, the kernel for this type of ``operators``."""
    if operators.instance_class is Tiles:
        return lambda operators, k, v, out, weights: multiply_tiles(
            operators, k, v, out, weights, 0, len(v) // TILE
        )
    kernels = {Slices: multiply_slices, Packed: multiply_packed, Rows: multiply_rows}
    run = kernels[operators.instance_class]
    return lambda operators, k, v, out, weights: run(operators, k, v, out, weights)
