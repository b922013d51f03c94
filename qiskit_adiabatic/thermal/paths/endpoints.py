"""The sampled density matrix in a basis: R = mean of φ(x) φ(y)ᵀ over the ends of open paths."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage, sparse, special

from ... import _checks
from ..._kernels.threads import spread
from ..._progress import progress_bar
from ..particles.bases import HermiteBasis
from ..particles.family import FlowedBasis, product_indices
from ..particles.landscape import principal_axes
from .samples import Paths

MAX_FUNCTIONS = 1200
_INNER = 0.8  # the part of each axis's functions against which convergence is checked
_BINS = 1024
_FLOW_PATHS = 30_000  # that guide a flow in two or three dimensions
_CLEAR = 4  # times its noise, which is twice what noise alone can give an eigenvalue


@dataclass(frozen=True)
class Spectrum:
    """The leading eigenstates of R.

    Attributes:
        weights: The eigenvalues that stand clear of the noise; at least the first.
        errors: The standard error of each one's logarithm, taken relative to the first's.
        vectors: Their eigenvectors, as columns.
    """

    weights: np.ndarray
    errors: np.ndarray
    vectors: np.ndarray

    @classmethod
    def of(cls, matrices: np.ndarray) -> "Spectrum":
        """Diagonalise the mean of each chain's matrix, with an infinitesimal jackknife."""
        values, vectors = np.linalg.eigh(matrices.mean(axis=0))
        values, vectors = values[::-1], vectors[:, ::-1]
        count = max(np.count_nonzero(values > abs(values[-1])), 1)
        turned = vectors[:, :count].T @ matrices @ vectors
        noise = turned.var(axis=0, ddof=1) / len(matrices)
        clear = values[:count] > _CLEAR * np.sqrt(noise.sum(axis=1))
        count = max(int(np.cumprod(clear).sum()), 1)
        # Noise pushes eigenvalues apart in second order, until they are as close as the noise.
        distances, noise = values[:count, None] - values, noise[:count]
        push = np.sum(noise * distances / (distances**2 + 2 * noise + 1e-300), axis=1)
        weights = np.sort(values[:count] - push)[::-1]
        ratios = np.einsum("cnn->cn", turned[:, :count, :count]) / weights
        errors = np.std(ratios - ratios[:, :1], axis=0, ddof=1) / math.sqrt(len(matrices))
        return cls(weights, errors, vectors[:, :count])


class Endpoints:
    """The ends of open paths, arranged so that R is cheap. In one dimension they are binned.

    Attributes:
        sample: Up to 400,000 pairs of ends, of shape ``(n, 2, dim)``.
    """

    def __init__(self, paths: Paths, progress: bool) -> None:
        self.paths, self._progress = paths, progress
        self.sample = paths.endpoints(4 * 10**5).reshape(-1, 2, paths.dim)
        if paths.dim == 1:
            low = int(paths.data.min())
            width = (int(paths.data.max()) - low) // (_BINS - 4) + 1
            self._grid = paths.positions(low - 0.5 + width * np.arange(-1.5, _BINS - 2)[:, None])
            share = np.full(paths.data.shape[1], 1 / paths.data.shape[1])
            self._counts = [
                sparse.csr_array((share, (ends[..., 0].T - low) // width + 2), (_BINS, _BINS))
                for ends in paths.data
            ]
            self._pooled: np.ndarray | None = None

    @cached_property
    def trace(self) -> float:
        """Tr ρ / ∬ρ(x, y), the factor by which R exceeds a density matrix."""
        return _density_at_zero(self.sample[:, 0] - self.sample[:, 1])

    def matrices(self, space: FlowedBasis) -> np.ndarray:
        """Return R for each chain."""
        paths, size = self.paths, len(space.indices)
        what = "The number of chains times the square of the basis size"
        _checks.within_limit(paths.num_chains * size**2, 2**27, what, "Use fewer chains.")
        matrices = np.zeros((paths.num_chains, size, size))
        on_grid = _unbin(space.values(self._grid)) if paths.dim == 1 else np.empty(0)

        def task(start: int, stop: int) -> None:
            for chain in range(start, stop):
                matrix, ends = matrices[chain], paths.data[chain]
                if paths.dim == 1:
                    matrix += on_grid.T @ (self._counts[chain] @ on_grid)
                else:
                    for part in np.array_split(ends, 1 + len(ends) // 2048):
                        x, y = map(space.values, paths.positions(part).swapaxes(0, 1))
                        matrix += x.T @ y / len(ends)
                matrix[:] = (matrix + matrix.T) / 2
                bar.update()

        with progress_bar(paths.num_chains, "Projecting paths", self._progress) as bar:
            spread(task, paths.num_chains, 1e-9 * paths.num_paths * size)
        return matrices

    def pooled(self, space: FlowedBasis) -> tuple[np.ndarray, Callable[[np.ndarray], np.ndarray]]:
        """Return R over all chains, and a map from a gradient by R to one by the flow."""
        if self.paths.dim > 1:
            return pair_matrix(space, thin(self.sample, _FLOW_PATHS))
        if self._pooled is None:
            total = sum(self._counts[1:], self._counts[0])
            self._pooled = (total + total.T) / (2 * len(self._counts))
        values = _unbin(space.values(self._grid))
        partners = self._pooled @ values
        return values.T @ partners, lambda by: space.pullback(self._grid, _unbin(2 * partners @ by))


def converge(ends: Endpoints) -> tuple[FlowedBasis, Spectrum]:
    """Grow a Hermite basis until its last functions move no resolved level by its error."""
    dim, pairs = ends.paths.dim, thin(ends.sample, 10**5)
    axes = principal_axes(pairs[:, 0])
    along = pairs @ axes.T
    # Noise hides weights below 1/√paths, so cover that much of position and of momentum.
    reach = math.sqrt(math.log(ends.paths.num_paths))
    low, high = np.quantile(along, special.ndtr([-reach, reach]), axis=(0, 1))
    needed = (high - low) / 4 * reach / np.std(along[:, 0] - along[:, 1], axis=0)
    what, remedy = (
        "The number of basis functions that these paths need",
        "Sample at a lower temperature.",
    )
    _checks.within_limit(int(needed.prod() / 40 ** (dim - 1)), MAX_FUNCTIONS, what, remedy)
    sizes = needed / _INNER + 2
    sizes *= min(1, (0.6 * MAX_FUNCTIONS * math.factorial(dim) / sizes.prod()) ** (1 / dim))
    while True:
        sizes = np.ceil(sizes).astype(int)
        indices = product_indices(sizes.tolist(), True)
        _checks.within_limit(len(indices), MAX_FUNCTIONS, what, remedy)
        half = (high - low) / 2 * np.sqrt(sizes / needed)
        corners = ((low + high) / 2 + np.array([-half, half])) @ axes
        space = FlowedBasis.covering(corners, [HermiteBasis()] * dim, None, indices, axes)
        matrices = ends.matrices(space)
        inner = np.count_nonzero((indices / sizes).sum(axis=1) < min(_INNER, 1 - 1.5 / sizes.max()))
        full, part = Spectrum.of(matrices), Spectrum.of(matrices[:, :inner, :inner])
        count = min(len(full.weights), len(part.weights))
        shifts = abs(np.log(full.weights[:count] / part.weights[:count]))
        if (shifts < np.maximum(full.errors[:count], ends.paths.num_paths**-0.5)).all():
            return space, full
        sizes = sizes * 1.6 ** (1 / dim)


def thin(rows: np.ndarray, limit: int) -> np.ndarray:
    """Return at most ``limit`` evenly spaced rows."""
    return rows[:: 1 + len(rows) // limit]


def pair_matrix(
    space: FlowedBasis, pairs: np.ndarray
) -> tuple[np.ndarray, Callable[[np.ndarray], np.ndarray]]:
    """Return R over some pairs of ends, and a map from a gradient by R to one by the flow."""
    points = np.concatenate(pairs.swapaxes(0, 1))
    values = space.values(points)
    partners = np.roll(values, len(pairs), axis=0) / len(points)
    return values.T @ partners, lambda by: space.pullback(points, 2 * partners @ by)


def _unbin(values: np.ndarray) -> np.ndarray:
    """Undo the blur of moving points to the centres of their bins (Sheppard's correction)."""
    return ndimage.correlate1d(values, np.array([-1, 26, -1]) / 24, axis=0, mode="constant")


def _density_at_zero(steps: np.ndarray) -> float:
    """Estimate the density of nearly Gaussian vectors at the origin, by a Laguerre series."""
    dim = steps.shape[1]
    steps = steps @ principal_axes(thin(steps, 10**4)).T
    scales = np.median(abs(thin(steps, 10**4)), axis=0) / special.ndtri(0.75)
    squares = steps**2 @ scales**-2.0
    kernel = np.exp(-squares / 2) * special.eval_genlaguerre(4, dim / 2, squares)
    return float(kernel.mean() / (np.pi ** (dim / 2) * scales.prod()))
