"""Block Lanczos on a Chebyshev polynomial p of H, which is large on the lowest levels only.

A product with H costs about as much as orthogonalising against three vectors. Taking a dozen
products for each new vector thus keeps the basis small at little cost in products. A block of b
random vectors sees up to b members of each multiplet, so a multiplet that shows fewer is whole.
"""

import math

import numpy as np

from .._kernels.krylov import orthonormalize
from .._kernels.threads import spread
from .matrix_free import MatrixFree
from .subspace import fill_randomly, rotate

# What p may reach on the lowest level. More would save vectors but waste products and digits.
_AMPLIFICATION = 2e4
_MAX_DEGREE = 60


class FilteredLanczos:
    """An orthonormal basis of a Krylov space of p(H), and the estimates of levels that it gives.

    Args:
        operator: H.
        interval: The lowest level, the cutoff above which p stays within ±1, and a bound above
            the spectrum.
        block: The number of random vectors to start from.
        capacity: The largest number of vectors in the basis.

    Attributes:
        size: The number of vectors that p(H) has been projected on. Another block follows them.
        num_filtered: How many vectors have been multiplied by p(H) in all.
        values: The eigenvalues of the projected p(H), descending.
        residuals: The norm of the residual of each.
        energies: The levels that the values above 1 stand for. Each is above the true one.
    """

    def __init__(
        self, operator: MatrixFree, interval: tuple[float, float, float], block: int, capacity: int
    ) -> None:
        self.operator = operator
        self.interval = interval
        self.block = block
        self.capacity = capacity
        degree = math.acosh(_AMPLIFICATION) / self._growth_rate(interval[0])
        self._degree = 2 * max(round(min(degree, _MAX_DEGREE) / 2), 1)
        self._rng = np.random.default_rng(block)
        self._seconds_per_block = block * self._degree * operator.prepared.seconds
        self._basis = operator.zeros(capacity + 2 * block)  # the last block is spare room
        self._floats = self._basis.view(float)
        # Row j holds the components of p(H) times basis vector j.
        self._images = np.zeros((capacity, capacity + block), operator.dtype)
        self.size = 0
        self.num_filtered = 0
        for row in range(block):
            self._add_random(row)

    def value_at(self, energy: float) -> float:
        """Return p at an energy below the cutoff, and 1 from there on."""
        return math.cosh(min(self._degree * self._growth_rate(energy), 700))

    def extend(self, num_blocks: int) -> None:
        """Add blocks as far as there is room, and renew the estimates."""
        for _ in range(min(num_blocks, (self.capacity - self.size) // self.block)):
            first_new = self.size + self.block
            spread(self._filter_next, self.block, self._seconds_per_block)
            for source in range(self.size, first_new):
                row = source + self.block
                length = orthonormalize(self._basis, row, 2 * self.block, self._images[source])
                self._images[source, row] = length
                if not length:
                    self._add_random(row)
            self.size += self.block
            self.num_filtered += self.block
        self._estimate()

    def shrink(self, count: int) -> None:
        """Keep only the best ``count`` vectors, and the block from which the search goes on."""
        following = slice(self.size, self.size + self.block)
        couplings = self._coordinates[:, :count].T @ self._images[: self.size, following]
        rotate(self._basis[: self.size], self._coordinates[:, :count])
        self._basis[count : count + self.block] = self._basis[following]
        self._images[:] = 0
        self._images[range(count), range(count)] = self.values[:count]
        self._images[:count, count : count + self.block] = couplings
        self.size = count
        self._estimate()

    def best_rows(self, count: int) -> np.ndarray:
        """Return the vectors of the lowest ``count`` levels, as rows."""
        rows = self.operator.zeros(count)
        return np.matmul(self._coordinates[:, :count].T, self._basis[: self.size], out=rows)

    def _filter_next(self, start: int, stop: int) -> None:
        """Put p(H) times some vectors of the following block into the block after it."""
        _, cutoff, high = self.interval
        for j in range(start, stop):
            new = self._floats[self.size + self.block + j]
            new[:] = self._floats[self.size + j]
            self.operator.chebyshev(new, self._floats[-1 - j], self._degree, cutoff, high)

    def _growth_rate(self, energy: float) -> float:
        """Return the logarithm of what each degree multiplies a level by."""
        _, cutoff, high = self.interval
        return math.acosh(1 + 2 * max(cutoff - energy, 0) / (high - cutoff))

    def _add_random(self, row: int) -> None:
        fill_randomly(self._basis[row], self._rng)
        orthonormalize(self._basis, row, 0, np.zeros(row, self._basis.dtype))

    def _estimate(self) -> None:
        _, cutoff, high = self.interval
        images = self._images[: self.size]
        values, coordinates = np.linalg.eigh(images[:, : self.size].T, UPLO="U")
        self.values = values[::-1]
        self._coordinates = coordinates[:, ::-1].copy()
        outside = self._coordinates.T @ images[:, self.size : self.size + self.block]
        self.residuals = np.sqrt(np.vecdot(outside, outside).real)
        rates = np.arccosh(self.values[self.values > 1]) / self._degree
        self.energies = cutoff - (high - cutoff) * np.sinh(rates / 2) ** 2
