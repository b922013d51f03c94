"""Choose phases and bases so that eigenvectors change as little as possible from time to time."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.optimize import linear_sum_assignment

from ...linalg import Levels


def with_fixed_phases(vectors: np.ndarray) -> np.ndarray:
    """Make positive the first entry of each column that is within 1% of its largest."""
    sizes = abs(vectors)
    rows = np.argmax(sizes > 0.99 * sizes.max(axis=0), axis=0)
    pivots = vectors[rows, range(len(rows))]
    return vectors * (abs(pivots) / pivots)


def aligned(found: Sequence[Levels], count: int) -> list[Levels]:
    """Return the same levels, with each time's vectors as close as possible to the last's.

    Where levels are degenerate, a neighbour that tells them apart must choose their basis. So the
    work spreads both ways from the time at which most of the lowest ``count`` levels are distinct.
    """
    num_distinct = [sum(members[0] < count for members in levels.multiplets) for levels in found]
    anchor = int(np.argmax(num_distinct))
    result = list(found)
    result[anchor] = replace(found[anchor], vectors=with_fixed_phases(found[anchor].vectors))
    for i in range(anchor + 1, len(found)):
        result[i] = _towards(found[i], result[i - 1].vectors)
    for i in reversed(range(anchor)):
        result[i] = _towards(found[i], result[i + 1].vectors)
    return result


def branches(found: Sequence[Levels]) -> np.ndarray:
    """Return, by time, the number of the level that continues each level of the first time."""
    places = [np.arange(len(found[0].energies))]
    previous = found[0].vectors
    for levels in found[1:]:
        vectors = levels.vectors.astype(np.result_type(levels.vectors, previous))
        for members in levels.multiplets:
            if len(members) > 1:  # Give the multiplet the basis of the branches that enter it.
                overlaps = vectors[:, members].conj().T @ previous
                entering = np.argsort(-np.linalg.norm(overlaps, axis=0))[: len(members)]
                left, _, right = np.linalg.svd(overlaps[:, entering])
                vectors[:, members] = vectors[:, members] @ (left @ right)
        _, continuing = linear_sum_assignment(abs(previous.conj().T @ vectors) ** 2, maximize=True)
        places.append(continuing)
        previous = vectors[:, continuing]
    table = np.array(places)
    # Branches that start in one multiplet are numbered in the order in which they leave it.
    for members in found[0].multiplets:
        table[1:, members] = table[1:, members][:, np.argsort(table[:2][-1, members])]
    return table


def _towards(levels: Levels, neighbour: np.ndarray) -> Levels:
    """Turn each multiplet's basis as close as possible to the neighbouring time's vectors."""
    vectors = levels.vectors.astype(np.result_type(levels.vectors, neighbour))
    shared = min(vectors.shape[1], neighbour.shape[1])
    phases = np.sign(np.vecdot(vectors.T[:shared], neighbour.T[:shared]))
    vectors[:, :shared] *= np.where(phases == 0, 1, phases)
    for members in levels.multiplets:
        if len(members) > 1 and members.start < shared:
            block = slice(members.start, members.stop)
            left, _, right = np.linalg.svd(vectors[:, block].conj().T @ neighbour[:, block])
            left[:, : len(right)] = left[:, : len(right)] @ right
            vectors[:, block] = vectors[:, block] @ left
    return replace(levels, vectors=vectors)
