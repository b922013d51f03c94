"""The lowest levels of an operator, in whole degenerate multiplets.

Large operators use Chebyshev-filtered subspace iteration. Each vector of a block is multiplied
by a polynomial that amplifies the low levels, one vector at a time so that it stays in the cache,
and H is then diagonalised in the block's span.
"""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cached_property
from itertools import islice, pairwise
from typing import Any

import numpy as np
from scipy.linalg import eigh, eigh_tridiagonal

from .. import _checks
from .._kernels.threads import one_blas_thread, spread
from .._progress import progress_bar
from ..algebra.operators import MAX_DENSE_DIM, Hermitian, real_if_exact
from .degeneracy import tie
from .matrix_free import MatrixFree

MAX_BLOCK_ENTRIES = 2**28
MAX_MULTIPLET = 512
SMALL_DIM = 256  # dense diagonalisation is faster up to here
_MAX_DEGREE = 500
_MAX_SWEEPS = 200
_MAX_LANCZOS = 20_000


class DegeneracyError(ValueError):
    """The last multiplet has more members than the caller can use."""


@dataclass(frozen=True, eq=False, repr=False)
class Levels:
    """The lowest levels of an operator.

    Attributes:
        energies: The eigenvalues, ascending.
        vectors: The orthonormal eigenvectors, as columns.
        residual: The largest norm of ``H v - E v``; zero after dense diagonalisation.
        tie: The distance up to which two levels count as degenerate.
    """

    energies: np.ndarray
    vectors: np.ndarray
    residual: float
    tie: float

    @cached_property
    def multiplets(self) -> list[range]:
        """The indices of the levels, grouped by degeneracy."""
        starts = np.flatnonzero(np.diff(self.energies) > self.tie) + 1
        return [range(*ends) for ends in pairwise([0, *starts.tolist(), len(self.energies)])]



def _whole(energies: np.ndarray, count: int, distance: float) -> int:
    """Round a number of levels up to the end of a multiplet."""
    return count + int(np.argmax(np.diff(energies[count - 1 :], append=np.inf) > distance))


def lowest_levels(
    operator: Hermitian | MatrixFree,
    count: int,
    *,
    start: np.ndarray | None = None,
    tolerance: float = 1e-10,
    max_count: int | None = None,
    progress: bool = True,
) -> Levels:
    """Return the lowest ``count`` levels, and any more that are degenerate with the last.

    Args:
        operator: The operator. Arithmetic is real if its matrix is.
        count: The least number of levels.
        start: Guesses for the lowest eigenvectors, as columns.
        tolerance: The largest residual norm, as a share of the spectrum's width.
        max_count: Raise :class:`DegeneracyError` rather than return more levels than this.
        progress: Whether a long run shows a bar.

    >>> from qiskit_adiabatic.algebra import as_hermitian
    >>> lowest_levels(as_hermitian("ZZ"), 1).energies
    array([-1., -1.])
    """
    hermitian = operator.hermitian if isinstance(operator, MatrixFree) else operator
    count = _checks.integer(count, "count", 1, hermitian.dim)
    size = count + max(5, count // 2)
    if not _prefers_dense(hermitian, size):
        _check_block(size, hermitian.dim)
        most = max_count or count + MAX_MULTIPLET
        if hermitian.is_pauli_sum and (max_count or hermitian.dim > MAX_DENSE_DIM):
            # Every level is doubled by each qubit that is idle, or beyond the number of terms.
            strings = hermitian.paulis.paulis
            needed = min(len(strings), int((strings.x | strings.z).any(axis=0).sum()))
            _check_multiplet(hermitian.dim >> needed, most)
        operator = operator if isinstance(operator, MatrixFree) else MatrixFree(operator)
        with one_blas_thread():
            if levels := _iterate(operator, count, most, size, start, tolerance, progress):
                return levels
    levels = _dense(hermitian, count)
    _check_multiplet(len(levels.energies), max_count or hermitian.dim)
    return levels


def _dense(operator: Hermitian, count: int) -> Levels:
    """Diagonalise the matrix: only in part, if that is cheaper and holds the last multiplet."""
    if 16 * (count + 1) < operator.dim:
        matrix = real_if_exact(operator.matrix)
        with one_blas_thread() if operator.dim <= SMALL_DIM else nullcontext():
            energies, vectors = eigh(matrix, subset_by_index=(0, count), check_finite=False)
        diagonal = matrix.diagonal().real
        high = (abs(matrix).sum(axis=1) - abs(diagonal) + diagonal).max()  # Gershgorin's bound
        if energies[-1] - energies[-2] > (distance := float(tie(energies[0], high))):
            return Levels(energies[:-1], vectors[:, :-1], 0.0, distance)
    energies, vectors = operator.eigh
    distance = float(tie(energies[0], energies[-1]))
    count = _whole(energies, count, distance)
    return Levels(energies[:count], vectors[:, :count].copy(), 0.0, distance)


def _prefers_dense(operator: Hermitian, size: int) -> bool:
    is_dense = isinstance(operator.data, np.ndarray)
    return is_dense or operator.dim <= min(max(SMALL_DIM, 8 * size), MAX_DENSE_DIM)


def _check_block(size: int, dim: int) -> None:
    what = f"The number of entries in a block of {size} vectors"
    _checks.within_limit(size * dim, MAX_BLOCK_ENTRIES, what, "Use fewer levels or qubits.")


def _check_multiplet(count: int, most: int) -> None:
    if count > most:
        raise DegeneracyError(
            f"Finding whole degenerate multiplets takes over {most} levels. Leave out idle qubits, "
            "or split the levels with a small field."
        )


def _iterate(
    operator: MatrixFree,
    count: int,
    most: int,
    size: int,
    start: np.ndarray | None,
    tolerance: float,
    progress: bool,
) -> Levels | None:
    """Run the subspace iteration. Give up if the block grows until a dense matrix is better."""
    low, high = operator.bounds
    distance = float(tie(low, high))
    goal = max(tolerance * (high - low), 1e-14 * max(-low, high))
    if high - low <= distance:  # one multiplet
        size = operator.dim
    rng = np.random.default_rng(1)
    # No more guesses than levels: the next level, which shows that none is missed, starts random.
    block = operator.zeros(0) if start is None else start.T[:count]
    cutoff, degree = low + (high - low) / 4, 14
    with progress_bar(None, "Lowest levels", progress) as bar:
        for sweep in range(_MAX_SWEEPS):
            if size > len(block):
                if _prefers_dense(operator.hermitian, size):
                    return None
                _check_multiplet(size // 2, count + MAX_MULTIPLET)
                _check_block(size, operator.dim)
                kept, block = block, operator.zeros(size)
                block[: len(kept)] = kept.real if operator.dtype == float else kept
                fresh = block[len(kept) :]
                del kept
                rng.random(out=fresh.view(float))
                fresh -= 0.5 + 0.5j if operator.dtype == complex else 0.5
                operator.filter(fresh, np.full(len(fresh), degree), cutoff, high)
            energies, residuals = _rayleigh_ritz(operator, block)
            wanted = _whole(energies, count, distance)
            if (residuals[: most + 1] <= goal).all():
                _check_multiplet(wanted, most)
            goals = np.full(min(wanted + 1, size), goal)
            if wanted < size:
                goals[-1] = max(goal, 0.01 * (energies[wanted] - energies[wanted - 1]))
                if (residuals[: wanted + 1] <= goals).all():
                    residual = float(residuals[:wanted].max())
                    return Levels(energies[:wanted], block[:wanted].T, residual, distance)
            bar.update()
            bar.set_postfix(residual=residuals[:wanted].max(), refresh=False)

            if energies[-1] > high:
                high = energies[-1] + residuals[-1] + 0.01 * (high - low)
            # The levels that must converge stay clear of the interval that the filter damps.
            last, edge = energies[wanted - 1], energies[len(goals) - 1]
            cutoff = max(energies[-1] + residuals[-1] / 50, edge + (edge - last) / 10)
            cutoff = min(cutoff, high - 0.005 * (high - last) - distance)
            depths = np.maximum(cutoff - np.append(energies[: len(goals)], low), goal)
            *rates, fastest = np.arccosh(1 + 2 * depths / (high - cutoff))
            # Whatever the other vectors hold of the lowest level must not swamp them.
            room = 16 - np.log(np.clip(residuals[0] / depths[0], 1e-8, 1))
            cap = min(room / (rates[0] if sweep else fastest), 24 << min(sweep, 9), _MAX_DEGREE)
            excess = np.maximum(residuals[: len(goals)] / goals, 1)
            needed = np.minimum((excess > 1) * np.log(6 * excess) / rates, max(cap, 2))
            degree = int(needed.max())
            degrees = np.append(needed, np.full(size - len(goals), degree))
            operator.filter(block, np.ceil(degrees), cutoff, high)
            crowded = sweep % 25 == 24 or (sweep and energies[-1] - last < 1e-5 * (high - last))
            size = 2 * size if crowded else max(size, wanted + 2)
    raise RuntimeError(
        f"The lowest {count} levels did not converge: the residual is {residuals[:count].max():.2g}"
        f", above {goal:.2g}. Their spacing is too small beside the spectrum's width."
    )


def _rayleigh_ritz(operator: MatrixFree, block: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Turn the rows, in place, into the best eigenvectors in their span; add residual norms."""
    size, products = len(block), operator.zeros(min(len(block), 6))
    count = 1 + operator.dim // max(2**16 // size, 16 * size)  # slabs that fit in the cache
    slabs = [
        slice(operator.dim * i // count, operator.dim * (i + 1) // count) for i in range(count)
    ]

    def on_slabs(task: Callable[[slice], Any]) -> list[Any]:
        results: list[Any] = [None] * count

        def share(start: int, stop: int) -> None:
            results[start:stop] = map(task, slabs[start:stop])

        spread(share, count, 1e-9 * block.size)
        return results

    def overlaps(left: np.ndarray, right: np.ndarray) -> np.ndarray:
        return np.sum(on_slabs(lambda slab: left[:, slab].conj() @ right[:, slab].T), axis=0)

    def rotate(matrix: np.ndarray) -> None:
        on_slabs(lambda slab: np.copyto(block[:, slab], matrix.T @ block[:, slab]))

    for _ in range(4):  # a nearly dependent block takes more than one pass to orthonormalise
        gram = overlaps(block, block)
        norms = np.sqrt(np.maximum(np.diag(gram).real, 1e-300))
        weights, basis = np.linalg.eigh(gram / norms / norms[:, None])
        basis = basis / np.sqrt(np.maximum(weights, 1e-15)) / norms[:, None]
        if weights[0] > 1e-3:
            break
        rotate(basis)
    projected = np.zeros((size, size), block.dtype)
    for first in range(0, size, len(products)):
        stop = min(first + len(products), size)
        for row, product in zip(block[first:stop], products, strict=False):
            operator.multiply(row, product)
        projected[first:stop, :stop] = overlaps(products[: stop - first], block[:stop])
    projected = np.tril(projected) + np.tril(projected, -1).conj().T
    energies, rotation = np.linalg.eigh(basis.conj().T @ projected @ basis)
    rotate(basis @ rotation)
    residuals = np.empty(size)
    for j, row in enumerate(block):
        operator.multiply(row, products[0], shift=-energies[j])
        residuals[j] = np.sqrt(np.vdot(products[0], products[0]).real)
    return energies, residuals


def ground_weight(operator: MatrixFree, vector: np.ndarray) -> float:
    """Return a unit vector's weight in the whole ground space, however degenerate that is.

    A vector's Krylov space meets each multiplet in one direction, its projection, so Lanczos'
    method finds the weight with no basis of the multiplet.
    """
    low, high = operator.bounds
    distance = float(tie(low, high))

    def bottom(start: np.ndarray, ceiling: float | None) -> tuple[float, float]:
        steps, entries = operator.lanczos(start), list[tuple[float, float]]()
        for length in range(8, _MAX_LANCZOS, 8):
            entries += islice(steps, 8)
            alphas, betas = np.transpose(entries)
            last = min(len(entries) - 1, 3)
            nodes, vectors = eigh_tridiagonal(alphas, betas[:-1], False, "i", (0, last))
            if len(entries) < length or betas[-1] * abs(vectors[-1, 0]) <= distance / 10:
                ceiling = nodes[0] if ceiling is None else ceiling
                return nodes[0], float(np.sum(vectors[0, nodes <= ceiling + distance] ** 2))
        raise RuntimeError("The ground level did not converge: the gap above it is too small.")

    with one_blas_thread():
        return bottom(vector, bottom(operator.random(), None)[0])[1]
