"""Lanczos' method from one vector: the ends of a spectrum, and Gauss quadrature over it."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh_tridiagonal

from .._kernels import krylov
from .._kernels.products import zero_vectors
from .._kernels.threads import one_blas_thread
from .degeneracy import tie
from .matrix_free import MatrixFree

# After this many steps from a random vector, the outer nodes are within about 1% of the ends.
BOUNDING_STEPS = 24
_BOUND_MARGIN = 0.01  # of the width
_MAX_STEPS = 20_000
_STEPS_PER_CHECK = 12
_SECONDS_PER_CALL = 0.1  # Ctrl-C is noticed between two calls of the kernel


class GaussRule(NamedTuple):
    """The Gauss rule of a unit vector v: ``<v|f(H)|v>`` is about ``weights @ f(nodes)``.

    Attributes:
        nodes: The levels of H in the Krylov space, ascending. The n-th is above H's own n-th.
        weights: The weight of v on each.
        residuals: How far each node can be from a level of H.
    """

    nodes: np.ndarray
    weights: np.ndarray
    residuals: np.ndarray

    @property
    def bounds(self) -> tuple[float, float]:
        """An interval around the whole spectrum, if the vector was random."""
        low, high = self.nodes[[0, -1]]
        margin = _BOUND_MARGIN * (high - low)
        return float(low - self.residuals[0] - margin), float(high + self.residuals[-1] + margin)


class Lanczos:
    """The tridiagonal matrix of an operator in the Krylov space of a vector, step by step.

    The vectors are not kept, and not orthogonalised again. A converged level may therefore come
    back as a copy, which shares its weight and does quadrature no harm.

    Args:
        operator: H.
        vector: The start, which may be complex though H is real. By default a fixed random one.
    """

    def __init__(self, operator: MatrixFree, vector: np.ndarray | None = None) -> None:
        if vector is None:
            vector = np.random.default_rng(0).random(operator.dim) - 0.5
        dtype = np.result_type(vector, operator.dtype)
        prepared = operator.prepared if dtype == operator.dtype else operator.prepare_for(dtype)
        self._run = prepared.on_threads().runner(krylov.lanczos_steps)
        self._steps_per_call = 1 + int(_SECONDS_PER_CALL / max(prepared.seconds, 1e-6))
        self._pair = zero_vectors(2, operator.dim * dtype.itemsize // 8)
        self._pair[0].view(dtype)[:] = vector / np.linalg.norm(vector)
        self.alphas = np.zeros(0)
        self.betas = np.zeros(0)

    @property
    def is_exhausted(self) -> bool:
        """Whether the operator leads to no new direction, so that the nodes are exact levels."""
        return len(self.betas) > 0 and self.betas[-1] == 0

    def extend(self, num_steps: int) -> "Lanczos":
        """Take more steps, unless the space is exhausted first. Return this object."""
        goal = len(self.alphas) + num_steps
        while len(self.alphas) < goal and not self.is_exhausted:
            start = len(self.alphas)
            room = np.zeros(min(goal - start, self._steps_per_call))
            alphas = np.concatenate([self.alphas, room])
            betas = np.concatenate([self.betas, room])
            reached = self._run(self._pair, alphas, betas, start, len(alphas))
            self.alphas = alphas[:reached]
            self.betas = betas[:reached]
        return self

    def quadrature(self) -> GaussRule:
        """Return the Gauss rule so far."""
        return self._rule(*np.linalg.eigh(tridiagonal(self.alphas, self.betas)))

    def nodes_up_to(self, energy: float) -> GaussRule:
        """Return only the part of the rule up to an energy, which is cheap for a long run."""
        return self._part("v", (-np.inf, energy))

    def converge_lowest(self, residual: float) -> float:
        """Take steps until the lowest node is this close to a level.

        Returns:
            That node.

        Raises:
            RuntimeError: If the gap above it is too small.
        """
        while len(self.alphas) < _MAX_STEPS:
            lowest = self.extend(_STEPS_PER_CHECK)._part("i", (0, 0))
            if lowest.residuals[0] <= residual:
                return float(lowest.nodes[0])
        raise RuntimeError("The ground level did not converge: the gap above it is too small.")

    def weight_below(self, energy: float) -> float:
        """Bound the vector's weight on all levels up to an energy that is below every node.

        Returns:
            Christoffel's function: one over the sum of the squares of Lanczos' polynomials there.
        """
        if self.is_exhausted:
            return 0.0
        previous, value, total, previous_beta = 0.0, 1.0, 1.0, 0.0
        for alpha, beta in zip(self.alphas.tolist(), self.betas.tolist(), strict=True):
            previous, value = value, ((energy - alpha) * value - previous_beta * previous) / beta
            previous_beta = beta
            total += value * value
            if total > 1e100:
                break
        return 1 / total

    def _part(self, select: str, limits: tuple[float, float]) -> GaussRule:
        entries = self.alphas, self.betas[:-1]
        return self._rule(*eigh_tridiagonal(*entries, False, select, limits, check_finite=False))

    def _rule(self, nodes: np.ndarray, vectors: np.ndarray) -> GaussRule:
        return GaussRule(nodes, vectors[0] ** 2, self.betas[-1] * abs(vectors[-1]))


def tridiagonal(alphas: np.ndarray, betas: np.ndarray) -> np.ndarray:
    """Return the lower triangle of Lanczos' matrix, or of one for each row of the arguments."""
    size = alphas.shape[-1]
    steps = np.arange(size)
    matrix = np.zeros((*alphas.shape, size))
    matrix[..., steps, steps] = alphas
    matrix[..., steps[1:], steps[:-1]] = betas[..., :-1]
    return matrix


def bounds(operator: MatrixFree) -> tuple[float, float]:
    """Return an interval around an operator's spectrum that is a few percent too wide."""
    return Lanczos(operator).extend(BOUNDING_STEPS).quadrature().bounds


def ground_weight(operator: MatrixFree, vector: np.ndarray) -> float:
    """Return a unit vector's weight in the whole ground space, however degenerate that is.

    A vector's Krylov space meets each multiplet in one direction, its projection, so Lanczos'
    method finds the weight with no basis of the multiplet.
    """
    with one_blas_thread():
        from_random = Lanczos(operator).extend(BOUNDING_STEPS)
        distance = float(tie(*from_random.quadrature().bounds))
        ground = from_random.converge_lowest(distance / 10)
        from_vector = Lanczos(operator, vector)
        from_vector.converge_lowest(distance / 10)
        # The ground level may have come back as any number of copies, which share its weight.
        return float(from_vector.nodes_up_to(ground + distance).weights.sum())
