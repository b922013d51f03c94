"""The sampled density matrix in a basis: R = mean of φ(x) φ(y)ᵀ over the ends of open paths."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import ndimage, sparse, special

from ... import _checks
from ..._cached import cached_property
from ..._kernels.threads import spread
from ..._progress import progress_bar
from ..particles.coordinates import principal_axes
from ..particles.family import FlowedBasis, product_indices, resolve
from .moves.base import shortest
from .samples import Paths
from .statistics import standard_error

MAX_FUNCTIONS = 1200
_MAX_MATRIX_ENTRIES = 2**27  # over all chains, which is a gigabyte
_INNER = 0.8  # the part of each axis's functions against which convergence is checked
_GROWTH = 1.6  # of the basis, from one try to the next
_NUM_BINS = 1024
_SPARE_BINS = 2  # at each end, for Sheppard's correction
_NUM_SAMPLED = 400_000  # paths that place the basis and give the trace
_FLOW_PATHS = 30_000  # that guide a flow in two or three dimensions
_PATHS_AT_ONCE = 2048
_CLEAR = 4  # times its noise, which is twice what noise alone can give an eigenvalue
_TINY = 1e-300

Pullback = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class SampledSpectrum:
    """The leading eigenstates of R.

    Attributes:
        weights: The eigenvalues that stand clear of the noise; at least the first.
        errors: The standard error of each one's logarithm, taken relative to the first's.
        vectors: Their eigenvectors, as columns.
        next_weight: The size of the next eigenvalue, which is mostly noise.
    """

    weights: np.ndarray
    errors: np.ndarray
    vectors: np.ndarray
    next_weight: float

    @classmethod
    def of(cls, matrices: np.ndarray) -> Self:
        """Diagonalise the mean of each chain's matrix, with an infinitesimal jackknife."""
        values, vectors = np.linalg.eigh(matrices.mean(axis=0))
        values, vectors = values[::-1], vectors[:, ::-1]
        # The lowest eigenvalue is pure noise, so none that is smaller in size can be more.
        count = max(np.count_nonzero(values > abs(values[-1])), 1)
        turned = vectors[:, :count].T @ matrices @ vectors
        noise = turned.var(axis=0, ddof=1) / len(matrices)
        is_clear = values[:count] > _CLEAR * np.sqrt(noise.sum(axis=1))
        count = max(int(np.cumprod(is_clear).sum()), 1)

        # Noise pushes each pair of eigenvalues apart in second order, until they are as close as
        # the noise. That is taken back here.
        distances, noise = values[:count, None] - values, noise[:count]
        pushes = noise * distances / (distances**2 + 2 * noise + _TINY)
        weights = np.sort(values[:count] - pushes.sum(axis=1))[::-1]
        ratios = np.einsum("cnn->cn", turned[:, :count, :count]) / weights
        first_order = standard_error(ratios - ratios[:, :1])
        # A push is the square of a normal variate, so it scatters by √2 times its mean. This is
        # most of the error of a splitting that is no larger than the noise.
        shares = abs(pushes) / weights[:, None]
        squares = np.sum(shares**2, axis=1)
        second_order = 2 * (squares + squares[0] + 2 * shares[:, 0] * shares[0, :count])
        second_order[0] = 0
        errors = np.sqrt(first_order**2 + second_order)
        next_weight = abs(values[min(count, len(values) - 1)])
        return cls(weights, errors, vectors[:, :count], float(next_weight))


class Endpoints:
    """The ends of open paths, arranged so that R is cheap. In one dimension they are binned.

    Attributes:
        paths: The paths.
        sample: Up to 400,000 pairs of ends, of shape ``(n, 2, dim)``.
        points: Up to 200,000 single ends, of shape ``(n, dim)``.
    """

    def __init__(self, paths: Paths, progress: bool) -> None:
        self.paths, self._progress = paths, progress
        self.sample = paths.endpoints(_NUM_SAMPLED).reshape(-1, 2, paths.dim)
        self.points = thin(self.sample, 10**5).reshape(-1, paths.dim)
        if paths.dim == 1:
            self._bin()

    def _bin(self) -> None:
        """Count each chain's pairs of ends on a square grid."""
        places = self.paths.data
        low = int(places.min())
        width = (int(places.max()) - low) // (_NUM_BINS - 2 * _SPARE_BINS) + 1
        middles = low + (width - 1) / 2 + width * (np.arange(_NUM_BINS) - _SPARE_BINS)
        self._grid = self.paths._positions(middles[:, None])
        shares = np.full(places.shape[1], 1 / places.shape[1])
        self._counts = []
        for ends in places:
            bins = (ends[..., 0].T - low) // width + _SPARE_BINS
            self._counts.append(sparse.csr_array((shares, bins), (_NUM_BINS, _NUM_BINS)))

    @cached_property
    def _pooled_counts(self) -> sparse.csr_array:
        total = sum(self._counts[1:], self._counts[0])
        return (total + total.T) / (2 * len(self._counts))

    @cached_property
    def steps(self) -> np.ndarray:
        """The difference x − y of each pair in the sample, the short way round a ring."""
        steps = (self.sample[:, 0] - self.sample[:, 1]).T
        return np.column_stack(
            [shortest(each, self.paths.coordinates, axis) for axis, each in enumerate(steps)]
        )

    @cached_property
    def trace(self) -> float:
        """Tr ρ / ∬ρ(x, y), by which R exceeds a density matrix. It is the density of x − y at 0."""
        coordinates, dim = self.paths.coordinates, self.paths.dim
        steps = self.steps @ principal_axes(thin(self.steps, 10**4), coordinates.free).T
        spreads = np.median(abs(thin(steps, 10**4)), axis=0) / special.ndtri(0.75)
        scales = np.minimum(spreads / 2, coordinates.periods / 14)  # The kernel reaches 7 scales.
        # This kernel is exact for polynomials of degree nine, and within 1e-3 for the Gaussian.
        half_squares = steps**2 @ scales**-2.0 / 2
        kernel = np.exp(-half_squares) * special.eval_genlaguerre(4, dim / 2, half_squares)
        return float(kernel.mean() / ((2 * np.pi) ** (dim / 2) * scales.prod()))

    def matrices(self, space: FlowedBasis) -> np.ndarray:
        """Return R for each chain."""
        paths, size = self.paths, len(space.indices)
        what = "The number of chains times the square of the basis size"
        _checks.within_limit(
            paths.num_chains * size**2, _MAX_MATRIX_ENTRIES, what, "Use fewer chains."
        )
        matrices = np.zeros((paths.num_chains, size, size))
        if paths.dim == 1:
            values = _unbin(space.values(self._grid))
            for matrix, counts in zip(matrices, self._counts, strict=True):
                matrix += values.T @ (counts @ values)
        else:
            self._project(space, matrices)
        for matrix in matrices:
            matrix[:] = (matrix + matrix.T) / 2
        return matrices

    def _project(self, space: FlowedBasis, matrices: np.ndarray) -> None:
        """Add the mean of φ(x) φ(y)ᵀ to each chain's matrix, a few paths at a time."""
        paths, size = self.paths, len(space.indices)
        count = paths.data.shape[1]

        def task(start: int, stop: int) -> None:
            for chain in range(start, stop):
                x, y = map(space.values, paths._positions(part[chain]).swapaxes(0, 1))
                matrices[chain] += x.T @ y / count

        with progress_bar(paths.num_paths, "Projecting paths", self._progress) as bar:
            for part in np.array_split(paths.data, math.ceil(count / _PATHS_AT_ONCE), axis=1):
                num_paths = paths.num_chains * part.shape[1]
                spread(task, paths.num_chains, num_paths * size * (1e-8 + 5e-11 * size))
                bar.update(num_paths)

    def pooled(self, space: FlowedBasis) -> tuple[np.ndarray, Pullback]:
        """Return R over all chains, and a map from a gradient by R to one by the flow."""
        if self.paths.dim > 1:
            return pair_matrix(space, thin(self.sample, _FLOW_PATHS))
        values = _unbin(space.values(self._grid))
        partners = self._pooled_counts @ values
        return values.T @ partners, lambda by: space.pullback(self._grid, _unbin(2 * partners @ by))


def converge(ends: Endpoints) -> tuple[FlowedBasis, SampledSpectrum]:
    """Grow a basis that suits the domain until its last functions move no level by its error."""
    paths, points, coordinates = ends.paths, ends.points, ends.paths.coordinates
    axes = principal_axes(points, coordinates.free)
    bases, _ = resolve(None, None, coordinates, points)

    # Noise hides weights below 1/√paths, so cover that much of position and of momentum. Each
    # function covers one cell of phase space.
    reach = math.sqrt(math.log(paths.num_paths))
    low, high = np.quantile(points @ axes.T, special.ndtr([-reach, reach]), axis=0)
    needed = (high - low) / 4 * reach / np.std(thin(ends.steps, 10**5) @ axes.T, axis=0)
    what = "The number of basis functions that these paths need"
    remedy = "Sample at a lower temperature."
    # In more dimensions the corners of phase space are empty, so refuse only what is hopeless.
    _checks.within_limit(int(needed.prod() / 40 ** (paths.dim - 1)), MAX_FUNCTIONS, what, remedy)
    sizes = needed / _INNER + 2
    room = MAX_FUNCTIONS / _GROWTH * math.factorial(paths.dim) / sizes.prod()
    sizes *= min(1, 0.95 * room) ** (1 / paths.dim)

    while True:
        sizes = np.ceil(sizes).astype(int)
        indices = product_indices(sizes.tolist(), True)
        _checks.within_limit(len(indices), MAX_FUNCTIONS, what, remedy)
        half = (high - low) / 2 * np.sqrt(sizes / needed)
        corners = ((low + high) / 2 + np.array([-half, half])) @ axes
        corners = corners.clip(coordinates.lower, coordinates.upper)
        space = FlowedBasis.covering(corners, bases, None, indices, axes)
        matrices = ends.matrices(space)
        inner_share = min(_INNER, 1 - 1.5 / sizes.max())  # which leaves out at least one function
        inner = np.count_nonzero((indices / sizes).sum(axis=1) < inner_share)
        full = SampledSpectrum.of(matrices)
        part = SampledSpectrum.of(matrices[:, :inner, :inner])
        count = min(len(full.weights), len(part.weights))
        shifts = abs(np.log(full.weights[:count] / part.weights[:count]))
        if (shifts < np.maximum(full.errors[:count], paths.num_paths**-0.5)).all():
            return space, full
        sizes = sizes * _GROWTH ** (1 / paths.dim)


def thin(rows: np.ndarray, limit: int) -> np.ndarray:
    """Return at most ``limit`` evenly spaced rows."""
    return rows[:: 1 + len(rows) // limit]


def pair_matrix(space: FlowedBasis, pairs: np.ndarray) -> tuple[np.ndarray, Pullback]:
    """Return R over some pairs of ends, and a map from a gradient by R to one by the flow."""
    points = np.concatenate(pairs.swapaxes(0, 1))
    values = space.values(points)
    partners = np.roll(values, len(pairs), axis=0) / len(points)
    return values.T @ partners, lambda by: space.pullback(points, 2 * partners @ by)


def _unbin(values: np.ndarray) -> np.ndarray:
    """Undo the blur of moving points to the centres of their bins (Sheppard's correction)."""
    return ndimage.correlate1d(values, np.array([-1, 26, -1]) / 24, axis=0, mode="constant")
