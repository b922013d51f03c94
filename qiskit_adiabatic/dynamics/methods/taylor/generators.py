"""The operators ``A_k`` of ``i dv/dt = sum_k f_k(t) A_k v``, in the form that is fastest to apply.

For a density matrix, v is its entries, and ``A_k`` is i times a ``Liouvillian``.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from qiskit.quantum_info import SparsePauliOp
from scipy import sparse
from scipy.sparse.linalg import LinearOperator

from ...._cached import cached_property
from ...._kernels import products
from ...._kernels.matrices import Entries, Rows, to_rows
from ...._kernels.products import Products
from ....algebra import Hermitian
from ....algebra.operators import MAX_DENSE_DIM
from ....algebra.paulis import masks_of, walsh_hadamard
from ....linalg.matrix_free import MatrixFree
from ...equations.liouvillian import Liouvillian, as_masks, as_matrix, count_entries, entries_of
from ...systems.terms import norm_bound, split_trace

# The limits between the forms were found with the annealing benchmark.
_MAX_ENTRIES = 2**22  # in all the generators, as sparse matrices
_MAX_STRINGS = 2**18  # in all the generators of a density matrix, as Pauli sums
_MAX_STRINGS_PER_LEVEL = 32  # the same if they came as matrices, which suits only a few strings
_MAX_TINY = 8  # entries of a vector that would leave most of a Pauli tile empty
_DENSE_SHARE = 0.3  # from this share of entries on, the dense kernel wins
# One matrix product by BLAS takes as long as the sparse kernel takes for this many entries ...
_ENTRIES_PER_CALL = 2**15
_ENTRIES_PER_ELEMENT = 32  # ... and for this many more for each element of the density matrix.
_TINY_NORM = 1e-200  # stands in for zero, since the kernels divide by the norms
_MIN_EXACT_DIAGONAL_QUBITS = 8  # from here on, the terms of an Ising model largely cancel
_MAX_EXACT_NORM_DIM = 64  # above this, Lanczos is faster than an SVD


class Generators:
    """Operators on vectors, or Liouvillians, made ready for the kernels on first use.

    Args:
        operators: ``Hermitian`` objects, Pauli sums and matrices; or ``Liouvillian`` objects.
        shape: The shape of a state: a vector, a block of columns, or a density matrix.

    Attributes:
        traces: The multiples of the identity that were taken out of the Hermitian operators. They
            only turn the phase, but would cost steps.
        norms: Bounds on the norms of the rest.
    """

    def __init__(self, operators: Sequence[Any], shape: tuple[int, ...]) -> None:
        self.shape = shape
        self.is_mixed = isinstance(operators[0], Liouvillian)
        self.is_hermitian = all(isinstance(operator, Hermitian) for operator in operators)
        self.traces = np.zeros(len(operators))
        self.operators = []
        for k, operator in enumerate(operators):
            if isinstance(operator, Hermitian):
                self.traces[k], operator = split_trace(operator.data)
            elif self.is_mixed and operator.hamiltonian is not None:
                operator = replace(operator, hamiltonian=split_trace(operator.hamiltonian)[1])
            self.operators.append(operator)
        norms = [op.norm_bound() if self.is_mixed else norm_bound(op) for op in self.operators]
        self.norms = np.maximum(norms, _TINY_NORM)

    def tighten_norms(self) -> None:
        """Improve the bounds, at some cost. They set the orders of a gradient's series."""
        for k, operator in enumerate(self.operators):
            if self.is_mixed:
                self.norms[k] = max(operator.norm_bound(_tight_norm), _TINY_NORM)
            else:
                self.norms[k] = max(_tight_norm(operator), _TINY_NORM)

    @cached_property
    def products(self) -> Products:
        """The operators, as the kernels multiply by them."""
        return self._prepare(self.operators)

    @cached_property
    def products_with_adjoints(self) -> Products:
        """The operators and then, unless they are Hermitian, their adjoints."""
        if self.is_hermitian:
            return self.products
        if self.is_mixed:
            adjoints = [replace(operator, is_adjoint=True) for operator in self.operators]
        else:
            adjoints = [as_matrix(operator).conj().T for operator in self.operators]
        return self._prepare(self.operators + adjoints)

    @cached_property
    def rows(self) -> Rows:
        """The matrices ``-i A_k`` side by side, for complex vectors that are seen as floats."""
        size = math.prod(self.shape)
        blocks = np.zeros((size, len(self.operators), size), complex)
        for k, operator in enumerate(self.operators):
            rows, columns, values = _entries(operator)
            np.add.at(blocks[:, k], (rows, columns), -1j * values)
        # A row's product with a vector has the real part Re(conj(row)) · v, seen as floats.
        real = np.stack([blocks.conj(), 1j * blocks.conj()], axis=1).view(float)
        return to_rows(sparse.csr_array(real.reshape(2 * size, -1)))

    def _prepare(self, operators: list[Any]) -> Products:
        if self.is_mixed:
            return _for_density_matrices(operators, self.shape[0])
        if len(self.shape) == 2:
            return products.of_functions([_product(op) for op in operators], self.shape)
        return _for_vectors(operators, self.shape[0], self.is_hermitian)


def _tight_norm(data: Any) -> float:
    if isinstance(data, SparsePauliOp) and data.num_qubits >= _MIN_EXACT_DIAGONAL_QUBITS:
        x, z, coeffs = masks_of(data)
        weights = np.zeros(data.dim[0])
        np.add.at(weights, z[x == 0], coeffs.real[x == 0])
        others = abs(coeffs[x != 0]).sum() + abs(coeffs.imag[x == 0]).sum()
        return float(others + (abs(walsh_hadamard(weights)).max() if weights.any() else 0))
    if not isinstance(data, np.ndarray):
        return norm_bound(data)
    if len(data) <= _MAX_EXACT_NORM_DIM:
        return float(np.linalg.norm(data, 2))
    square = LinearOperator(data.shape, lambda v: ((data @ v).conj() @ data).conj(), dtype=complex)
    return norm_bound(square) ** 0.5


def _factor(generator: Liouvillian) -> complex:
    """Return what turns a Liouvillian into an ``A_k``, or its adjoint into the adjoint of that."""
    return -1j if generator.is_adjoint else 1j


def _entries(operator: Any) -> Entries:
    if isinstance(operator, Liouvillian):
        rows, columns, values = operator.as_entries()
        return Entries(rows, columns, _factor(operator) * values)
    return Entries(*entries_of(as_matrix(operator)))


def _product(data: Any) -> Callable[[np.ndarray], np.ndarray]:
    """Return the product with an operator, which for a Hermitian Pauli sum needs no matrix."""
    if isinstance(data, SparsePauliOp) and not data.coeffs.imag.any():
        return MatrixFree(Hermitian(data, data.dim[0])).__matmul__
    return as_matrix(data).dot


def _for_vectors(operators: list[Any], dim: int, is_hermitian: bool) -> Products:
    if dim > _MAX_TINY and all(isinstance(data, SparsePauliOp) for data in operators):
        return products.of_strings([masks_of(data) for data in operators], dim)
    if not any(isinstance(data, LinearOperator) for data in operators):
        count = sum(map(count_entries, operators))
        is_dense = count > _DENSE_SHARE * len(operators) * dim**2
        if is_hermitian and is_dense and _MAX_TINY < dim <= MAX_DENSE_DIM:
            return products.of_dense([Hermitian(data, dim).matrix for data in operators], dim)
        if count <= _MAX_ENTRIES:
            return products.of_entries([_entries(data) for data in operators], dim)
    return products.of_functions([_product(data) for data in operators], (dim,))


def _for_density_matrices(generators: list[Liouvillian], dim: int) -> Products:
    if dim**2 <= _MAX_TINY:
        return products.of_entries([_entries(generator) for generator in generators], dim**2)
    given = [data for generator in generators for data in generator.operators]
    if not any(isinstance(data, LinearOperator) for data in given):
        if dim.bit_count() == 1:
            is_pauli = all(isinstance(data, SparsePauliOp) for data in given)
            limit = _MAX_STRINGS if is_pauli else _MAX_STRINGS_PER_LEVEL * dim
            if sum(map(_count_strings, generators)) <= limit:
                sums = [(generator.as_masks(dim), _factor(generator)) for generator in generators]
                return products.of_strings([(x, z, f * c) for (x, z, c), f in sums], dim**2)
        calls = sum(1 + 2 * len(generator.jumps) for generator in generators)
        limit = min(_MAX_ENTRIES, calls * (_ENTRIES_PER_CALL + _ENTRIES_PER_ELEMENT * dim**2))
        if sum(generator.count_entries(dim) for generator in generators) <= limit:
            return products.of_entries([_entries(generator) for generator in generators], dim**2)
    return products.of_functions([_by_matrix_products(g) for g in generators], (dim, dim))


def _count_strings(generator: Liouvillian) -> int:
    """Return the length of a Liouvillian as a Pauli sum."""

    def length(data: Any) -> int:
        return len(data if isinstance(data, SparsePauliOp) else as_masks(data).x)

    in_hamiltonian = 0 if generator.hamiltonian is None else 2 * length(generator.hamiltonian)
    return in_hamiltonian + sum(3 * length(jump) ** 2 for jump in generator.jumps)


def _by_matrix_products(generator: Liouvillian) -> Callable[[np.ndarray], np.ndarray]:
    apply = generator.as_function()
    if generator.is_adjoint:
        # The kernel applies an adjoint to i times a Hermitian matrix.
        return lambda turned: apply(-1j * turned)
    return lambda rho: 1j * apply(rho)
