"""Products of coordinates, listed so that kernels form each one with a single multiplication."""

from collections.abc import Iterable

import numpy as np

Term = tuple[int, ...]


def factor_table(terms: Iterable[Term], dim: int) -> tuple[dict[Term, int], np.ndarray]:
    """List monomials by degree, each as an earlier one and the coordinate that multiplies it.

    Args:
        terms: The coordinates in each wanted monomial, ascending: (0, 0, 1) is x²y.
        dim: The number of coordinates.

    Returns:
        The row of each monomial, and the table. It begins with the constant and the coordinates,
        and also holds whatever the wanted monomials are built from.
    """
    needed = {(), *((axis,) for axis in range(dim))}
    for term in terms:
        needed.update(term[:length] for length in range(len(term) + 1))
    # In this order neighbours seldom share a factor, so the processor can work on several at once.
    ordered = sorted(needed, key=lambda term: (len(term), sum(term), term))
    rows = {term: row for row, term in enumerate(ordered)}
    factors = [(rows[term[:-1]], term[-1]) for term in ordered[1:]]
    return rows, np.array([(0, 0), *factors])
