"""Chebyshev-filtered subspace iteration: slow but sure, for large multiplets and tight clusters.

Each vector of a block is multiplied by a polynomial that amplifies the low levels, and H is then
diagonalised in the block's span. The block grows until it holds the last multiplet whole.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .. import _checks
from .._kernels.threads import spread
from ..algebra.operators import MAX_DENSE_DIM
from .degeneracy import DegeneracyError, whole_count
from .matrix_free import MatrixFree

MAX_BLOCK_ENTRIES = 2**28
MAX_MULTIPLET = 512
_MAX_DEGREE = 500
_MAX_SWEEPS = 200
_FIRST_DEGREE = 14
# A block that is this share of the space costs as much as diagonalising the dense matrix.
_DENSE_SHARE = 1 / 8
# The level after the last only has to show that it is apart, so its residual may be this share
# of its distance.
NEXT_LEVEL_SLACK = 0.01
# The logarithm of how much a filter may amplify one level over another before rounding hides it.
_LOG_DYNAMIC_RANGE = 16
# The block doubles if it ends within this share of the spectrum above the last level, or if that
# many sweeps have passed.
_CROWDED_SHARE = 1e-5
_SWEEPS_PER_DOUBLING = 25
_CACHED_ENTRIES = 2**16  # of the block in one slab, so that a slab stays in the cache


class Eigenpairs(NamedTuple):
    """Levels, their vectors as rows, the largest residual, and a bound below the next level."""

    energies: np.ndarray
    rows: np.ndarray
    residual: float
    floor: float


def block_size(count: int) -> int:
    """Return how many vectors it takes to find this many levels at a good rate."""
    return count + max(5, count // 2)


def prefers_dense(dim: int, size: int) -> bool:
    """Tell whether a dense matrix is cheaper than a block of this size."""
    return dim <= MAX_DENSE_DIM and size >= _DENSE_SHARE * dim


def check_block(size: int, dim: int) -> None:
    """Refuse more vectors than fit in memory."""
    what = f"The number of entries in a block of {size} vectors"
    _checks.within_limit(size * dim, MAX_BLOCK_ENTRIES, what, "Use fewer levels or qubits.")


def check_multiplet(count: int, most: int) -> None:
    """Refuse to find a multiplet that is too large."""
    if count > most:
        raise DegeneracyError(
            f"Finding whole degenerate multiplets takes over {most} levels. Leave out idle qubits, "
            "or split the levels with a small field."
        )


def iterate(
    operator: MatrixFree,
    count: int,
    guesses: np.ndarray,
    bounds: tuple[float, float],
    goal: float,
    distance: float,
    report: Callable[[], Any],
) -> Eigenpairs | None:
    """Find the lowest levels, up to the end of a multiplet.

    Args:
        operator: H.
        count: The least number of levels.
        guesses: Rows to start from. The level after the last, which shows that none is missed,
            always starts from a random vector.
        bounds: An interval around the spectrum.
        goal: The largest norm of a residual.
        distance: Levels this close are degenerate.
        report: Called after each sweep.

    Returns:
        The levels, or None if the block grew until a dense matrix is better.

    Raises:
        RuntimeError: If they do not converge.
    """
    low, high = bounds
    rng = np.random.default_rng(1)
    block = guesses[:count]
    size = block_size(count)
    cutoff = low + (high - low) / 4
    degree = _FIRST_DEGREE
    for sweep in range(_MAX_SWEEPS):
        if size > len(block):
            if prefers_dense(operator.dim, size):
                return None
            check_multiplet(size // 2, count + MAX_MULTIPLET)
            check_block(size, operator.dim)
            num_old = len(block)
            block = _with_random_rows(operator, block, size, rng)
            operator.filter(block[num_old:], [degree] * (size - num_old), cutoff, high)
        energies, residuals = _rayleigh_ritz(operator, block)
        wanted = whole_count(energies, count, distance)
        goals = np.full(min(wanted + 1, size), goal)
        if wanted < size:
            goals[-1] = max(goal, NEXT_LEVEL_SLACK * (energies[wanted] - energies[wanted - 1]))
            if (residuals[: wanted + 1] <= goals).all():
                floor = energies[wanted] - residuals[wanted]
                return Eigenpairs(
                    energies[:wanted], block[:wanted], residuals[:wanted].max(), floor
                )
        report()

        if energies[-1] > high:  # the bound was too low
            high = energies[-1] + residuals[-1] + 0.01 * (high - low)
        last = energies[wanted - 1]
        cutoff = _next_cutoff(energies, residuals, wanted, high, distance)
        degrees = _next_degrees(energies, residuals, goals, (low, cutoff, high), sweep)
        degree = int(degrees.max())
        operator.filter(block, degrees, cutoff, high)
        is_crowded = sweep > 0 and energies[-1] - last < _CROWDED_SHARE * (high - last)
        if is_crowded or (sweep + 1) % _SWEEPS_PER_DOUBLING == 0:
            size *= 2
        else:
            size = max(size, wanted + 2)
    raise RuntimeError(
        f"The lowest {count} levels did not converge: the residual is {residuals[:count].max():.2g}"
        f", above {goal:.2g}. Their spacing is too small beside the spectrum's width."
    )


def fill_randomly(rows: np.ndarray, rng: np.random.Generator) -> None:
    """Fill real or complex rows with numbers of mean zero, in place."""
    floats = rows.view(float)
    rng.random(out=floats)
    floats -= 0.5


def _with_random_rows(
    operator: MatrixFree, block: np.ndarray, size: int, rng: np.random.Generator
) -> np.ndarray:
    grown = operator.zeros(size)
    grown[: len(block)] = block
    fill_randomly(grown[len(block) :], rng)
    return grown


def _next_cutoff(
    energies: np.ndarray, residuals: np.ndarray, wanted: int, high: float, distance: float
) -> float:
    """Return where damping starts: at the top of the block, but clear of the wanted levels."""
    last = energies[wanted - 1]
    following = energies[min(wanted, len(energies) - 1)]
    top_of_block = energies[-1] + residuals[-1] / 50
    clear_of_wanted = following + (following - last) / 10
    below_high = high - 0.005 * (high - last) - distance
    return float(min(max(top_of_block, clear_of_wanted), below_high))


def _next_degrees(
    energies: np.ndarray,
    residuals: np.ndarray,
    goals: np.ndarray,
    interval: tuple[float, float, float],
    sweep: int,
) -> np.ndarray:
    """Return the degree that would take each vector to its goal, as far as that is safe."""
    low, cutoff, high = interval
    depths = np.maximum(cutoff - energies[: len(goals)], goals[0])
    rates = np.arccosh(1 + 2 * depths / (high - cutoff))  # the logarithm of the gain per degree
    # Whatever the other vectors hold of the lowest level must not swamp them. Before the first
    # sweep has found that level, it could lie at the lower bound.
    fastest = rates[0] if sweep else np.arccosh(1 + 2 * max(cutoff - low, 0) / (high - cutoff))
    contamination = np.clip(residuals[0] / depths[0], 1e-8, 1)
    safe = (_LOG_DYNAMIC_RANGE - np.log(contamination)) / max(fastest, rates[0])
    trusted = 24 * 2 ** min(sweep, 9)  # early cutoffs are poor, so little is staked on them
    limit = max(min(safe, trusted, _MAX_DEGREE), 2)
    excess = residuals[: len(goals)] / goals
    needed = np.where(excess > 1, np.log(6 * np.maximum(excess, 1)) / rates, 0)
    needed = np.ceil(np.minimum(needed, limit))
    return np.append(needed, np.full(len(energies) - len(goals), needed.max()))


def on_slabs(task: Callable[[slice], Any], block: np.ndarray) -> list[Any]:
    """Return the task's result on each range of columns. The ranges do not depend on threads."""
    size, dim = block.shape
    count = 1 + dim // max(_CACHED_ENTRIES // size, 16 * size)
    results: list[Any] = [None] * count

    def share(start: int, stop: int) -> None:
        for i in range(start, stop):
            results[i] = task(slice(dim * i // count, dim * (i + 1) // count))

    spread(share, count, (1e-9 + 3e-11 * size) * block.size)
    return results


def _overlaps(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return np.sum(on_slabs(lambda slab: left[:, slab].conj() @ right[:, slab].T, right), axis=0)


def rotate(block: np.ndarray, matrix: np.ndarray) -> None:
    """Replace the first rows, in place, by the combinations in the columns of a matrix."""
    count = matrix.shape[1]
    on_slabs(lambda slab: np.copyto(block[:count, slab], matrix.T @ block[:, slab]), block)


def residual_norms(operator: MatrixFree, rows: np.ndarray, energies: np.ndarray) -> np.ndarray:
    """Return the norm of ``H v - E v`` for each row and its energy."""
    image = operator.zeros(1)[0]
    norms = np.empty(len(rows))
    for j, row in enumerate(rows):
        operator.multiply(row, image, shift=-energies[j])
        norms[j] = np.sqrt(np.vdot(image, image).real)
    return norms


def _rayleigh_ritz(operator: MatrixFree, block: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Turn the rows, in place, into the best eigenvectors in their span; add residual norms."""
    for _ in range(4):  # a nearly dependent block takes more than one pass to orthonormalise
        gram = _overlaps(block, block)
        norms = np.sqrt(np.maximum(np.diag(gram).real, 1e-300))
        weights, basis = np.linalg.eigh(gram / np.outer(norms, norms))
        basis = basis / np.sqrt(np.maximum(weights, 1e-15)) / norms[:, None]
        if weights[0] > 1e-3:
            break
        rotate(block, basis)
    size = len(block)
    images = operator.zeros(min(size, 6))  # a few at a time, to spare memory
    projected = np.zeros((size, size), block.dtype)
    for first in range(0, size, len(images)):
        stop = min(first + len(images), size)
        for row, image in zip(block[first:stop], images, strict=False):
            operator.multiply(row, image)
        projected[first:stop, :stop] = _overlaps(images[: stop - first], block[:stop])
    projected = np.tril(projected) + np.tril(projected, -1).conj().T
    energies, rotation = np.linalg.eigh(basis.conj().T @ projected @ basis)
    rotate(block, basis @ rotation)
    return energies, residual_norms(operator, block, energies)
