"""Run a kernel that holds one Markov chain in each lane on any number of chains."""

from collections.abc import Callable

import numpy as np

from .lanes import WIDTH


def in_blocks(run: Callable[[np.ndarray], np.ndarray], array: np.ndarray) -> np.ndarray:
    """Call ``run`` on one vector's worth of chains at a time, and join what it returns.

    Args:
        run: Maps a contiguous float array to an array. The last axis of each is the chain.
        array: The input, with any number of chains. A short block repeats its last chain.

    Returns:
        The results of all chains.
    """
    num_chains = array.shape[-1]
    if num_chains == WIDTH:
        return run(np.ascontiguousarray(array, float))
    results = []
    for first in range(0, num_chains, WIDTH):
        block = array.take(range(first, first + WIDTH), axis=-1, mode="clip")
        results.append(run(np.ascontiguousarray(block, float)))
    return np.concatenate(results, axis=-1)[..., :num_chains]


def pointwise(run: Callable[[np.ndarray, np.ndarray], None], points: np.ndarray) -> np.ndarray:
    """Return the values that ``run(points, out)`` writes, for points of shape ``(dim, ...)``.

    ``run`` gets them as ``(dim, rows, WIDTH)``, and an output of shape ``(rows, WIDTH)``.
    """
    flat = np.ascontiguousarray(points, float).reshape(len(points), -1)
    count = flat.shape[1]
    if count % WIDTH:
        flat = np.hstack([flat, np.zeros((len(flat), -count % WIDTH))])
    out = np.empty(flat.shape[1])
    run(flat.reshape(len(flat), -1, WIDTH), out.reshape(-1, WIDTH))
    return out[:count].reshape(points.shape[1:])


def lane_seeds(rng: np.random.Generator) -> np.ndarray:
    """Return a fresh random state for each lane."""
    return rng.integers(2**64, size=WIDTH, dtype=np.uint64)
