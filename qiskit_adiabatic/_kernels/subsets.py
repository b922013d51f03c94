"""The sparse matrix of a Pauli sum between some of the basis states.

A group is the strings ``(x, z, c)`` with one ``x``. The loops have no branch that depends on the
state, since the processor could not predict it.
"""

import numpy as np

from . import kernel
from .lanes import parity


@kernel
def count_entries(flips: np.ndarray, states: np.ndarray, places: np.ndarray) -> int:
    """Return how many pairs of a state and a flip lead to another of the states."""
    count = 0
    for flip in flips:
        for state in states:
            count += places[np.uint64(state ^ flip)] >= 0
    return count


@kernel
def fill_rows(
    groups: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray],
    states: np.ndarray,
    places: np.ndarray,
    firsts: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
) -> None:
    """Write rows of the matrix in SciPy's CSR form, without its zeros.

    Args:
        groups: Each group's ``x`` and first string, and each string's ``z`` and ``c``.
        states: The basis state of each row.
        places: For every basis state, its column, or -1 if it is left out.
        firsts: Gives the place of the first row's first entry, and receives the end of each row.
        columns: Receives the columns. It has room for one entry more than there are.
        values: Receives the entries, likewise.
    """
    flips, starts, z, c = groups
    end = np.uint64(firsts[0])
    for row in range(len(states)):
        state = states[row]
        for group in range(len(flips)):
            value = c[0] * 0
            for string in range(starts[group], starts[group + 1]):
                value += c[string] * (1.0 - 2.0 * parity(state & z[string]))
            column = places[np.uint64(state ^ flips[group])]
            columns[end] = column
            values[end] = value
            end += np.uint64((column >= 0) & (value != 0))
        firsts[row + 1] = end
