"""Apply the Davies dissipator in the eigenbasis of H, without building its jump operators.

Transition ``a * D + b`` takes level b to level a. Transitions of one frequency form a group, whose
matrix elements of a coupling make up one jump operator L. Most groups hold a single transition,
so the work is of the order of D² for each coupling.
"""

import numpy as np

from . import kernel


@kernel
def _number(levels: np.ndarray, place_of: np.ndarray, distinct: np.ndarray) -> int:
    """List the distinct levels, note the place of each in that list, and return their count."""
    for level in levels:
        place_of[level] = -1
    count = 0
    for level in levels:
        if place_of[level] < 0:
            place_of[level] = count
            distinct[count] = level
            count += 1
    return count


@kernel
def add_jumps(
    targets: np.ndarray,
    sources: np.ndarray,
    firsts: np.ndarray,
    elements: np.ndarray,
    rates: np.ndarray,
    rho: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add ``Σ γ L ρ L†`` over the groups and the couplings to ``out``.

    Args:
        targets: The level a that each transition ends in.
        sources: The level b that it starts from.
        firsts: Group g holds the transitions from ``firsts[g]`` to ``firsts[g + 1]``.
        elements: The elements ``A_ab``, by transition and coupling.
        rates: The γ of each group.
        rho: The density matrix.
        out: The sum so far.
    """
    dim, num_couplings = len(rho), elements.shape[1]
    row_of, column_of = np.empty(dim, np.int64), np.empty(dim, np.int64)
    rows, columns = np.empty(dim, np.int64), np.empty(dim, np.int64)
    half = np.empty((dim, dim, num_couplings), np.complex128)  # L ρ, where it is needed
    for group in range(len(rates)):
        first, stop = firsts[group], firsts[group + 1]
        if stop == first + 1:  # A lone transition only moves population.
            strength = 0.0
            for coupling in range(num_couplings):
                element = elements[first, coupling]
                strength += element.real**2 + element.imag**2
            source, target = sources[first], targets[first]
            out[target, target] += rates[group] * strength * rho[source, source]
            continue
        num_rows = _number(targets[first:stop], row_of, rows)
        num_columns = _number(sources[first:stop], column_of, columns)
        for row in range(num_rows):
            for column in range(num_columns):
                for coupling in range(num_couplings):
                    half[row, column, coupling] = 0
        for i in range(first, stop):
            row = row_of[targets[i]]
            for column in range(num_columns):
                entry = rho[sources[i], columns[column]]
                for coupling in range(num_couplings):
                    half[row, column, coupling] += elements[i, coupling] * entry
        for i in range(first, stop):
            column = column_of[sources[i]]
            for row in range(num_rows):
                total = 0j
                for coupling in range(num_couplings):
                    total += half[row, column, coupling] * np.conj(elements[i, coupling])
                out[rows[row], targets[i]] += rates[group] * total


@kernel
def sum_of_squares(
    targets: np.ndarray,
    sources: np.ndarray,
    firsts: np.ndarray,
    elements: np.ndarray,
    weights: np.ndarray,
    dim: int,
) -> np.ndarray:
    """Return ``Σ w L†L``, with a complex weight w for each group; see :func:`add_jumps`."""
    out = np.zeros((dim, dim), np.complex128)
    # Only transitions into the same level meet in L†L. Each is linked to the one before it.
    latest_into = np.full(dim, -1)
    before = np.empty(len(targets), np.int64)
    for group in range(len(weights)):
        for i in range(firsts[group], firsts[group + 1]):
            before[i] = latest_into[targets[i]]
            latest_into[targets[i]] = i
            j = i
            while j >= firsts[group]:
                product = 0j
                for coupling in range(elements.shape[1]):
                    product += np.conj(elements[i, coupling]) * elements[j, coupling]
                out[sources[i], sources[j]] += weights[group] * product
                if j != i:
                    out[sources[j], sources[i]] += weights[group] * np.conj(product)
                j = before[j]
    return out
