"""A polynomial in the coordinates of many oscillators, acting on products of their levels.

A product is a row of quanta, one for each mode. Its key is Σ quanta × a random 64-bit number for
the mode, so a change of the quanta changes the key by a fixed amount. Products are found by their
keys in a hash table: an array of slots that hold an index into the keys, or -1.
"""

from typing import NamedTuple

import numpy as np

from . import inline, kernel

EMPTY = -1


class Moves(NamedTuple):
    """An operator as a sum of moves, each of which changes the quanta by a fixed amount.

    A move's amplitude is a sum of parts, and a part is a coefficient times one-mode elements.

    Attributes:
        changes: What each move adds to the quanta. Move 0 changes nothing.
        keys: What each move adds to the key.
        starts: Where each move's parts start in the next three arrays, and where the last ends.
        coefficients: The coefficient of each part.
        modes: The mode of each factor of each part.
        kinds: The column of ``elements`` for each factor of each part.
        elements: One-mode matrix elements, with a row for each number of quanta before the move.
    """

    changes: np.ndarray
    keys: np.ndarray
    starts: np.ndarray
    coefficients: np.ndarray
    modes: np.ndarray
    kinds: np.ndarray
    elements: np.ndarray


@inline
def _amplitude(moves: Moves, move: int, quanta: np.ndarray, row: int) -> float:
    """Return a move's matrix element, from the product in one row of ``quanta``."""
    total = 0.0
    for part in range(moves.starts[move], moves.starts[move + 1]):
        value = moves.coefficients[part]
        for factor in range(moves.modes.shape[1]):
            value *= moves.elements[
                quanta[row, moves.modes[part, factor]], moves.kinds[part, factor]
            ]
        total += value
    return total


@inline
def _slot(slots: np.ndarray, keys: np.ndarray, key: np.uint64) -> np.uint64:
    """Return the slot that holds a key, or else the empty one in which it belongs."""
    mask = np.uint64(len(slots) - 1)
    slot = (key >> np.uint64(32)) & mask
    while slots[slot] != EMPTY and keys[slots[slot]] != key:
        slot = (slot + np.uint64(1)) & mask
    return slot


def empty_slots(count: int) -> np.ndarray:
    """Return a hash table with room for more than this many keys."""
    return np.full(2 ** int(count).bit_length(), EMPTY, np.int32)


@kernel
def insert(slots: np.ndarray, keys: np.ndarray, count: int) -> None:
    """Enter the first ``count`` keys in a hash table."""
    for index in range(count):
        slots[_slot(slots, keys, keys[index])] = index


@kernel
def lower_triangle(
    moves: Moves, quanta: np.ndarray, keys: np.ndarray, slots: np.ndarray, start: int, stop: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return some rows of the operator's matrix, up to the diagonal, as the arrays of CSR."""
    values = np.empty((stop - start) * len(moves.keys))
    columns = np.empty(len(values), np.int32)
    row_starts = np.zeros(stop - start + 1, np.int32)
    count = 0
    for row in range(start, stop):
        for move in range(len(moves.keys)):
            column = slots[_slot(slots, keys, keys[row] + moves.keys[move])]
            if column != EMPTY and column <= row:
                values[count] = _amplitude(moves, move, quanta, row)
                columns[count] = column
                count += 1
        row_starts[row - start + 1] = count
    return values[:count].copy(), columns[:count].copy(), row_starts


@kernel
def reach(
    moves: Moves,
    quanta: np.ndarray,
    vector: np.ndarray,
    num_moves: np.ndarray,
    slots: np.ndarray,
    keys: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Apply the operator to a vector, and return the part of the result outside the basis.

    A product is a state with a definite number of quanta in each mode, and the basis is a set of
    products. Each move, which adds fixed numbers of quanta, leads from a product to one other.
    The new products are numbered after those of the basis, in the order in which they are met.

    Args:
        moves: The operator.
        quanta: The products of the basis, as ``(products, modes)``.
        vector: Their amplitudes.
        num_moves: How many of the first moves to try on each product.
        slots: An empty hash table with room for ``keys``. It is filled here.
        keys: The keys of the basis, and behind them room for one more for each move tried. The
            keys of the new products are written there.

    Returns:
        Three arrays with an entry for each new product: its amplitude, the row of ``quanta`` from
        which it was first reached, and the move that led from there.
    """
    size = len(quanta)
    insert(slots, keys, size)
    amplitudes = np.empty(len(keys))
    parents = np.empty(len(keys), np.int32)
    steps = np.empty(len(keys), np.int32)
    count = size  # of the products known so far
    for parent in range(size):
        # Move 0 is the diagonal of the operator, which cannot lead out of the basis.
        for move in range(1, num_moves[parent]):
            element = _amplitude(moves, move, quanta, parent)
            if element == 0:  # as when the move would take more quanta than a mode has
                continue
            # A key is linear in the quanta (modulo 2⁶⁴), so where quanta add, keys add.
            key = keys[parent] + moves.keys[move]
            slot = _slot(slots, keys, key)
            is_new = slots[slot] == EMPTY
            if is_new:
                slots[slot] = count
                keys[count] = key
                amplitudes[count] = 0
                parents[count] = parent
                steps[count] = move
                count += 1
            reached = slots[slot]
            is_outside_basis = reached >= size
            if is_outside_basis:
                amplitudes[reached] += element * vector[parent]
    return amplitudes[size:count], parents[size:count], steps[size:count]


@kernel
def diagonal(moves: Moves, quanta: np.ndarray) -> np.ndarray:
    """Return the operator's diagonal element for each product."""
    elements = np.empty(len(quanta))
    for row in range(len(quanta)):
        elements[row] = _amplitude(moves, 0, quanta, row)
    return elements
