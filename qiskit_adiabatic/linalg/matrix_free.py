"""Hermitian operators as SciPy ``LinearOperator``s, with no matrix if they are Pauli sums."""

from collections import deque
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator

from .. import _checks
from .._cached import cached_property
from .._kernels import krylov, products
from .._kernels.threads import spread
from ..algebra.operators import Hermitian, as_hermitian, check_dense, real_if_exact
from ..algebra.paulis import PauliMasks, masks_of, to_pauli_sum, walsh_hadamard

MAX_QUBITS = 24
# Up to this size, sums of operators are formed as dense matrices.
_MAX_STACKED_DIM = 128
# A filter returns to Python after each product that takes this many seconds, to notice Ctrl-C.
_SLOW_PRODUCT = 1e-3


def check_qubits(dim: int, limit: int = MAX_QUBITS, what: str = "a state vector") -> None:
    """Refuse a system with too many levels."""
    num_qubits = (dim - 1).bit_length()
    _checks.within_limit(num_qubits, limit, f"The number of qubits in {what}", "Use fewer qubits.")


class MatrixFree(LinearOperator):
    """A Hermitian operator as a SciPy ``LinearOperator``: ``operator @ v``, or ``eigsh(operator)``.

    Args:
        operator: What ``as_hermitian`` returned. With ``dim``, it is instead trusted data: Pauli
            masks, a dense matrix, a CSR array or another ``LinearOperator``.
        dim: The number of levels of such data.

    Attributes:
        data: The masks or the matrix, real if they can be.
        dim: The number of levels.
        dtype: ``float64`` if the matrix is real, otherwise ``complex128``.

    >>> from qiskit_adiabatic.algebra import as_hermitian
    >>> MatrixFree(as_hermitian("XI")) @ np.arange(4)
    array([2., 3., 0., 1.])
    """

    def __init__(self, operator: Any, dim: int | None = None) -> None:
        if dim is None:
            dim = operator.dim
            check_qubits(dim)
            operator = masks_of(operator.data) if operator.is_pauli_sum else operator.data
        self.data = _real_if_possible(operator)
        self.dim: int = dim
        entries = self.data.coeffs if isinstance(self.data, PauliMasks) else self.data
        super().__init__(np.result_type(entries.dtype, float), (dim, dim))

    @cached_property
    def prepared(self) -> products.Products:
        """The operator in the form that the kernels apply, to vectors viewed as floats."""
        return self.prepare_for(self.dtype)

    def prepare_for(self, dtype: Any) -> products.Products:
        """Return the kernels' form for vectors of this type, which may be complex if H is real."""
        is_real = np.dtype(dtype).kind == "f"
        data = self.data
        if isinstance(data, PauliMasks):
            if self.dim < products.MIN_PAULI_DIM:
                data = sparse.csr_array(self.matrix)
            elif is_real:
                return products.of_real_strings(data, self.dim)
            else:
                return products.of_strings([data], self.dim)
        if sparse.issparse(data):
            return products.of_real_sparse(data if is_real else _on_floats(data))
        return products.of_functions([data.dot], (self.dim,), dtype)

    @cached_property
    def matrix(self) -> np.ndarray:
        """The dense matrix, of this ``dtype``."""
        if isinstance(self.data, np.ndarray):
            return self.data
        check_dense(self.dim)
        if sparse.issparse(self.data):
            return self.data.toarray()
        if isinstance(self.data, LinearOperator):
            return self.data @ np.eye(self.dim)
        flips, entries = entries_by_flip(self.data, self.dim)
        rows = np.arange(self.dim)[:, None]
        matrix = np.zeros(self.shape, self.dtype)
        matrix[rows, rows ^ flips] = entries
        return matrix

    def as_diagonal(self) -> np.ndarray | None:
        """Return the diagonal of a Pauli sum or sparse matrix that has nothing else, or None."""
        if isinstance(self.data, PauliMasks):
            if not self.data.coeffs[self.data.x != 0].any():
                return (self @ np.ones(self.dim)).real
        elif sparse.issparse(self.data):
            count = np.count_nonzero(self.data.data)
            if count <= self.dim and count == np.count_nonzero(self.data.diagonal()):
                return self.data.diagonal().real
        return None

    def zeros(self, count: int) -> np.ndarray:
        """Return zero vectors of this ``dtype`` as rows, aligned for the kernels."""
        return products.zero_vectors(count, self.dim * self.dtype.itemsize // 8).view(self.dtype)

    def multiply(self, v: np.ndarray, out: np.ndarray, shift: float = 0.0) -> None:
        """Set ``out = (H + shift) v``, for contiguous vectors of this ``dtype``."""
        self._apply(v.view(float), out.view(float), (1.0, float(shift), 0.0))

    @cached_property
    def _apply(self) -> Any:
        return self.prepared.on_threads().runner(krylov.apply)

    def filter(self, rows: np.ndarray, degrees: Any, cutoff: float, high: float) -> None:
        """Amplify in each row the levels below ``cutoff``, by a polynomial of about its degree."""
        # The threads take rows from one queue, longest first, which balances their work.
        queue = deque(sorted(range(len(rows)), key=degrees.__getitem__))

        def work(*_: int) -> None:
            spare = self.zeros(1)[0].view(float)
            while True:
                try:
                    j = queue.pop()
                except IndexError:
                    return
                self.chebyshev(rows[j].view(float), spare, int(degrees[j]), cutoff, high)

        try:
            spread(work, len(rows), self.prepared.seconds * sum(degrees))
        finally:
            queue.clear()  # so that Ctrl-C also stops the other threads

    @cached_property
    def chebyshev(self) -> Any:
        """The filter of one vector: ``chebyshev(floats, spare, degree, cutoff, high)``."""
        prepared = self.prepared
        if prepared.seconds > _SLOW_PRODUCT:
            prepared = prepared._replace(operators=[partial(krylov.apply, prepared.operators)])
        return prepared.runner(krylov.chebyshev)

    def _matmat(self, vectors: np.ndarray) -> np.ndarray:
        if isinstance(self.data, np.ndarray | LinearOperator):
            return self.data @ vectors
        if self.dim < products.MIN_PAULI_DIM:
            return self.matrix @ vectors
        if np.iscomplexobj(vectors) and self.dtype == float:
            return self._matmat(vectors.real) + 1j * self._matmat(vectors.imag)
        rows = np.require(vectors.T, self.dtype, ["C", "W"])
        images = self.zeros(len(rows))
        for v, image in zip(rows, images, strict=True):
            self.multiply(v, image)
        return images.T

    def _matvec(self, vector: np.ndarray) -> np.ndarray:
        return self._matmat(vector.reshape(-1, 1))

    def _adjoint(self) -> "MatrixFree":
        return self

    def __reduce__(self) -> tuple:
        """Pickle only the data, since the prepared forms are larger and hold closures."""
        return MatrixFree, (self.data, self.dim)

    def to_hermitian(self) -> Hermitian:
        """Return the operator in the form that ``as_hermitian`` gives."""
        if isinstance(self.data, PauliMasks) and self.dim > 1:
            return as_hermitian(to_pauli_sum(self.data, self.dim.bit_length() - 1))
        if isinstance(self.data, LinearOperator):
            return Hermitian(self.data, self.dim)
        data = self.data if sparse.issparse(self.data) else self.matrix
        return Hermitian(data.astype(complex), self.dim)


def as_matrix_free(operator: Hermitian | MatrixFree) -> MatrixFree:
    """Return the operator as a ``LinearOperator``, unless it is one."""
    return operator if isinstance(operator, MatrixFree) else MatrixFree(operator)


class Combination:
    """The operators ``sum_k w_k H_k``, prepared so that forming one for new weights is cheap.

    Args:
        terms: The ``H_k``, all of one size.
    """

    def __init__(self, terms: Sequence[MatrixFree]) -> None:
        self.terms = list(terms)
        self.dim = terms[0].dim

    def at(self, weights: np.ndarray) -> MatrixFree:
        """Return the sum with these real weights."""
        if len(self.terms) == 1 and weights[0] == 1:
            return self.terms[0]
        data = [term.data for term in self.terms]
        if self.dim <= _MAX_STACKED_DIM or any(isinstance(each, np.ndarray) for each in data):
            total: Any = sum(w * term.matrix for w, term in zip(weights, self.terms, strict=True))
        elif all(isinstance(each, PauliMasks) for each in data):
            x, z, coeffs, term_of_string = self._strings
            total = PauliMasks(x, z, coeffs * weights[term_of_string])
        elif any(isinstance(each, LinearOperator) for each in data):
            total = _weighted_sum(weights, self.terms)
        else:
            total = _weighted_sum(weights, self._sparse_terms)
        return MatrixFree(total, self.dim)

    @cached_property
    def _strings(self) -> tuple[np.ndarray, ...]:
        """The masks and coefficients of all the terms' strings, and the term that each is from."""
        masks = [term.data for term in self.terms]
        term_of_string = np.repeat(range(len(masks)), [len(each.x) for each in masks])
        return *map(np.concatenate, zip(*masks, strict=True)), term_of_string

    @cached_property
    def _sparse_terms(self) -> list[sparse.csr_array]:
        return [
            _masks_to_sparse(term.data, self.dim)
            if isinstance(term.data, PauliMasks)
            else term.data
            for term in self.terms
        ]


def entries_by_flip(masks: PauliMasks, dim: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct flips x, and by row r and flip the entry in column ``r ^ x``."""
    flips, flip_of_string = np.unique(masks.x, return_inverse=True)
    weights = np.zeros((dim, len(flips)), masks.coeffs.dtype)
    np.add.at(weights, (masks.z, flip_of_string), masks.coeffs)
    return flips, walsh_hadamard(weights)


def _masks_to_sparse(masks: PauliMasks, dim: int) -> sparse.csr_array:
    terms = to_pauli_sum(masks, dim.bit_length() - 1)
    return _real_if_possible(sparse.csr_array(terms.to_matrix(sparse=True)))


def _weighted_sum(weights: np.ndarray, operators: Sequence[Any]) -> Any:
    scaled = [operator * float(w) for w, operator in zip(weights, operators, strict=True)]
    return sum(scaled[1:], scaled[0])


def _real_if_possible(data: Any) -> Any:
    """Drop an imaginary part that is zero, since real products take half the time or less."""
    if isinstance(data, PauliMasks):
        return data._replace(coeffs=real_if_exact(data.coeffs))
    if isinstance(data, LinearOperator) or data.dtype == float:
        return data
    if isinstance(data, np.ndarray):
        return np.ascontiguousarray(real_if_exact(data))
    values = np.ascontiguousarray(real_if_exact(data.data))
    return sparse.csr_array((values, data.indices, data.indptr), data.shape)


def _on_floats(matrix: sparse.csr_array) -> sparse.csr_array:
    """Return the real matrix that does the same to a complex vector that is viewed as floats."""
    imaginary_unit = sparse.csr_array([[0.0, -1.0], [1.0, 0.0]])
    doubled = sparse.kron(matrix.real, sparse.eye_array(2), "csr")
    return sparse.csr_array(doubled + sparse.kron(matrix.imag, imaginary_unit, "csr"))
