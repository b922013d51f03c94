"""Apply a Hermitian operator to vectors, without a matrix if it is a Pauli sum."""

import math
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from itertools import islice
from typing import Any

import numpy as np
from qiskit.quantum_info import SparsePauliOp
from scipy import sparse
from scipy.linalg import eigh_tridiagonal, hadamard

from .. import _checks
from .._kernels import krylov, pauli
from .._kernels.lanes import WIDTH, aligned_zeros
from .._kernels.threads import spread
from ..algebra.operators import Hermitian

MAX_QUBITS = 24
Product = Callable[[np.ndarray, np.ndarray, tuple[float, float, float]], None]


def check_qubits(dim: int, limit: int = MAX_QUBITS, what: str = "a state vector") -> None:
    """Refuse a system with too many levels."""
    num_qubits = (dim - 1).bit_length()
    _checks.within_limit(num_qubits, limit, f"The number of qubits in {what}", "Use fewer qubits.")


def to_strings(data: Any) -> pauli.Strings:
    """Write a ``SparsePauliOp``, or a matrix on whole qubits, as strings."""
    if isinstance(data, SparsePauliOp):
        x, z, bits = data.paulis.x, data.paulis.z, 1 << np.arange(data.num_qubits)
        phases = np.array([1, -1j, -1, 1j])[(x & z).sum(axis=1) % 4]
        return pauli.Strings(x @ bits, z @ bits, data.coeffs * phases)
    matrix = data.toarray() if sparse.issparse(data) else data
    rows, columns = np.nonzero(matrix)
    dim = len(matrix)
    flips, groups = np.unique(rows ^ columns, return_inverse=True)
    diagonals = np.zeros((len(flips), dim), complex)
    diagonals[groups, rows] = matrix[rows, columns]
    coeffs = diagonals @ hadamard(dim, float) / dim
    groups, z = np.nonzero(abs(coeffs) > 1e-15 * abs(coeffs).max(initial=0))
    return pauli.Strings(flips[groups], z, coeffs[groups, z])


def as_product(apply: Callable[[Any], np.ndarray], dtype: Any, shape: tuple[int, ...]) -> Product:
    """Wrap a function of arrays for :func:`pauli.multiply`, which passes them as padded floats."""
    size = math.prod(shape)

    def product(v: np.ndarray, out: np.ndarray, weights: tuple[float, float, float]) -> None:
        scale, shift, keep = weights
        image = apply(v.view(dtype)[:size].reshape(shape)).ravel().view(float)
        if keep != 1:
            out *= keep
        out[: len(image)] += image if scale == 1 else scale * image
        if shift:
            out += shift * v

    return product


def threaded_product(tiles: pauli.Tiles, k: int) -> Product:
    """Return the product with one sum of ``tiles``, each vector shared out among threads."""
    seconds = 2e-9 * len(tiles.slots) * (3 + tiles.firsts[k + 1] - tiles.firsts[k])
    return lambda v, out, weights: spread(
        partial(pauli.multiply_tiles, tiles, k, v, out, weights), len(tiles.slots), seconds
    )


class MatrixFree:
    """An operator as a product with vectors: ``operator @ v``, for one vector or for columns.

    Attributes:
        hermitian: The operator.
        dim: Its number of levels.
        dtype: ``float64`` if its matrix is real, otherwise ``complex128``.
        seconds: A rough time for one product.
    """

    def __init__(self, hermitian: Hermitian) -> None:
        check_qubits(hermitian.dim)
        self.hermitian, self.dim = hermitian, hermitian.dim
        self._tiles = None
        if hermitian.is_pauli_sum and self.dim >= pauli.TILE:
            x, z, c = strings = to_strings(hermitian.data)
            self.dtype = np.dtype(complex if c.imag.any() else float)
            strings = strings.on_floats() if c.imag.any() else pauli.Strings(x, z, c.real)
            self._tiles = pauli.tabulate([strings], self.dim * self.dtype.itemsize // 8)
            self._product = threaded_product(self._tiles, 0)
            self.seconds = 4e-9 * self._tiles.slots.size
        else:
            matrix = hermitian.data if sparse.issparse(hermitian.data) else hermitian.matrix
            matrix = matrix if abs(matrix.imag).max() else matrix.real.copy()
            self.dtype = matrix.dtype
            self._product = as_product(matrix.dot, self.dtype, (self.dim,))
            self.seconds = 1e-9 * matrix.size

    def zeros(self, count: int) -> np.ndarray:
        """Return zero vectors as rows, aligned for the kernels."""
        size = count * self.dim * self.dtype.itemsize // 8
        floats = aligned_zeros(-(-size // WIDTH)).ravel()[:size]
        return floats.view(self.dtype).reshape(count, self.dim)

    def multiply(self, v: np.ndarray, out: np.ndarray, shift: float = 0, keep: float = 0) -> None:
        """Set ``out = (H + shift) v + keep * out``, for contiguous vectors of this ``dtype``."""
        self._product(v.view(float), out.view(float), (1.0, float(shift), float(keep)))

    def __matmul__(self, vectors: np.ndarray) -> np.ndarray:
        if len(vectors) != self.dim:
            raise ValueError(f"Expected vectors of {self.dim} entries, got {len(vectors)}.")
        if self._tiles is None and not sparse.issparse(self.hermitian.data):
            matrix = self.hermitian.matrix
            return (matrix.real if self.dtype == float else matrix) @ vectors
        if np.iscomplexobj(vectors) and self.dtype == float:
            return self @ vectors.real + 1j * (self @ vectors.imag)
        rows = np.ascontiguousarray(vectors.T, self.dtype).reshape(-1, self.dim)
        out = self.zeros(len(rows))
        for v, product in zip(rows, out, strict=True):
            self.multiply(v, product)
        return out.T.reshape(vectors.shape)

    def filter(self, rows: np.ndarray, degrees: np.ndarray, cutoff: float, high: float) -> None:
        """Amplify in each row the levels below ``cutoff``, by a polynomial of about its degree."""
        run, operators = krylov.chebyshev, self._tiles
        if operators is None:
            run, operators = run.py_func, [self._product]  # type: ignore[assignment]
        queue = iter(np.argsort(-degrees).tolist())  # shared, which balances the threads

        def task(*_: int) -> None:
            spare = self.zeros(1)[0].view(float)
            for j in queue:
                run(operators, rows[j].view(float), spare, int(degrees[j]), cutoff, high)

        spread(task, len(rows), self.seconds * degrees.sum())

    def lanczos(self, vector: np.ndarray) -> Iterator[tuple[float, float]]:
        """Yield the diagonal and next off-diagonal entries of H in the Krylov basis of a vector."""
        is_split = np.iscomplexobj(vector) and self.dtype == float
        parts = [vector.real, vector.imag] if is_split else [vector]
        now, before = self.zeros(len(parts)), self.zeros(len(parts))
        now[:], beta = parts, 0.0
        now /= np.linalg.norm(now)
        while True:
            for v, out in zip(now, before, strict=True):
                self.multiply(v, out, keep=-beta)
            alpha, previous = np.vdot(now, before).real, beta
            before -= alpha * now
            beta = float(np.sqrt(np.vdot(before, before).real))
            yield alpha, beta
            if beta <= 1e-14 * (abs(alpha) + previous):
                return
            before *= 1 / beta
            now, before = before, now

    def quadrature(self, vector: np.ndarray, steps: int) -> tuple[np.ndarray, np.ndarray]:
        """Return Gauss nodes and weights, so that ``<v|f(H)|v>`` is near ``weights @ f(nodes)``."""
        alphas, betas = np.transpose(list(islice(self.lanczos(vector), steps)))
        nodes, vectors = eigh_tridiagonal(alphas, betas[:-1])
        return nodes, vectors[0] ** 2 * np.vdot(vector, vector).real

    def random(self) -> np.ndarray:
        """Return a fixed vector with a share in every level."""
        return np.random.default_rng(0).random(self.dim) - 0.5

    @cached_property
    def bounds(self) -> tuple[float, float]:
        """An interval around the spectrum: Lanczos' extremes, widened by their residuals and 1%."""
        alphas, betas = np.transpose(list(islice(self.lanczos(self.random()), 32)))
        nodes, vectors = eigh_tridiagonal(alphas, betas[:-1])
        margins = 0.02 * abs(nodes[[0, -1]] - np.median(nodes))
        below, above = betas[-1] * abs(vectors[-1, [0, -1]]) + margins
        return float(nodes[0] - below), float(nodes[-1] + above)
