"""The operators ``A_k`` of ``i dv/dt = sum_k f_k(t) A_k v``, ready for the Taylor kernel.

For the Schrödinger equation v is the state and ``A_k = H_k``. For Lindblad's, v is the flattened
density matrix, ``A_k = [H_k, .]``, and one more A, with coefficient 1, is i times the dissipator.
Both are Pauli sums for one kernel, unless the matrices are so full that NumPy is faster.
"""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from qiskit.exceptions import QiskitError
from qiskit.quantum_info import Pauli, SparseObservable, SparsePauliOp
from scipy import sparse

from .. import _checks
from .._kernels.pauli import TILE, Strings, join, tabulate
from ..algebra import Hermitian
from ..algebra.matrix_free import MatrixFree, as_product, check_qubits, threaded_product, to_strings

MAX_MIXED_QUBITS = 10
_MAX_TILED_DIM = 64  # of a matrix that acts on state vectors
_MAX_STRINGS = 2**18  # in a Lindblad generator
_MIN_THREADED = 2**18  # floats in a vector


class Generators(NamedTuple):
    """The operators, and the layout of the vectors that they act on."""

    operators: Any  # as the kernel's `multiply` takes them
    side: int  # the number of levels, with padding
    size: int  # the number of floats in a vector, with padding


def check_mixed(dim: int) -> None:
    """Refuse a density matrix with too many levels."""
    check_qubits(dim, MAX_MIXED_QUBITS, "a density matrix")


def as_jumps(jump_operators: Any, dim: int) -> list[Any]:
    """Validate jump operators, which need not be Hermitian, as Pauli sums or dense matrices."""
    if jump_operators is None:
        return []
    if not isinstance(jump_operators, list | tuple) and getattr(jump_operators, "ndim", 0) != 3:
        raise TypeError(f"jump_operators must be a list, got {type(jump_operators).__name__}.")
    if len(jump_operators):
        check_mixed(dim)
    return [_as_jump(op, dim, f"jump_operators[{k}]") for k, op in enumerate(jump_operators)]


def _as_jump(operator: Any, dim: int, name: str) -> Any:
    if isinstance(operator, SparseObservable):
        operator = SparsePauliOp.from_sparse_observable(operator)
    try:
        if isinstance(operator, str | Pauli | SparsePauliOp):
            operator = operator if isinstance(operator, SparsePauliOp) else SparsePauliOp(operator)
            entries, shape = operator.coeffs.astype(complex), operator.dim
        else:
            operator = operator.toarray() if sparse.issparse(operator) else operator
            entries = operator = np.asarray(operator).astype(complex)
            shape = operator.shape
    except (QiskitError, TypeError, ValueError):
        raise TypeError(f"{name} must be a Pauli label, a Qiskit operator or a matrix.") from None
    _checks.real_array(abs(entries), name)
    if shape != (dim, dim):
        raise ValueError(f"{name} must have shape {(dim, dim)}, like the Hamiltonian; got {shape}.")
    return operator


def split_trace(operator: Hermitian) -> tuple[float, Hermitian]:
    """Split off the multiple of the identity, which only turns the phase but would cost steps."""
    data = operator.data
    if operator.is_pauli_sum:
        is_identity = ~(data.paulis.x | data.paulis.z).any(axis=1)
        mean = float(data.coeffs.real[is_identity].sum())
        data = SparsePauliOp(data.paulis, data.coeffs * ~is_identity) if mean else data
    elif mean := float(data.trace().real / operator.dim):
        identity = sparse.eye_array if sparse.issparse(data) else np.eye
        data = data - mean * identity(operator.dim)
    return mean, Hermitian(data, operator.dim)


def _floats(entries: int) -> int:
    return TILE * -(-2 * entries // TILE)


def _tiled(sums: Sequence[Strings], side: int, entries: int) -> Generators:
    size = _floats(entries)
    tiles = tabulate([strings.on_floats() for strings in sums], size)
    products = [threaded_product(tiles, k) for k in range(len(sums))]
    return Generators(products if size >= _MIN_THREADED else tiles, side, size)


def _untiled(functions: Sequence[Any], shape: tuple[int, ...]) -> Generators:
    products = [as_product(function, complex, shape) for function in functions]
    return Generators(products, shape[0], _floats(math.prod(shape)))


def schrodinger(operators: Sequence[Hermitian]) -> Generators:
    """Return the generators of a state vector's motion."""
    dim, side = operators[0].dim, 2 ** operators[0].num_qubits
    if dim <= _MAX_TILED_DIM or all(op.is_pauli_sum for op in operators):
        return _tiled([to_strings(op.data) for op in operators], side, side)
    products = [MatrixFree(op).__matmul__ if op.is_pauli_sum else op.data.dot for op in operators]
    return _untiled(products, (dim,))


def lindblad(operators: Sequence[Hermitian], jumps: Sequence[Any]) -> Generators:
    """Return the generators of a density matrix's motion, the dissipator's last."""
    dim, side = operators[0].dim, 2 ** operators[0].num_qubits
    hs, ls = [to_strings(op.data) for op in operators], [to_strings(jump) for jump in jumps]
    if sum(2 * len(h.x) for h in hs) + sum(3 * len(jump.x) ** 2 for jump in ls) > _MAX_STRINGS:
        return _untiled(_matrix_lindblad([op.data for op in operators], jumps), (dim, dim))

    def on_both_sides(a: Strings) -> Strings:  # A rho - rho A†
        return join([Strings(a.x * side, a.z * side, a.c), Strings(a.x, a.z, -a.c.conj())])

    dissipator = []
    for x, z, c in ls:  # the outer sums run over pairs of the strings of L
        xa, za, products = x[:, None], z[:, None], np.outer(c, c.conj())
        dissipator.append(Strings(*map(np.ravel, (xa * side + x, za * side + z, 1j * products))))
        signs = 1.0 - 2 * (np.bitwise_count(x & (za ^ z)) & 1)
        decay = Strings(*map(np.ravel, (xa ^ x, za ^ z, -0.5j * signs * products)))
        dissipator.append(on_both_sides(decay))
    sums = [on_both_sides(h) for h in hs] + ([join(dissipator)] if jumps else [])
    return _tiled(sums, side, side * side)


def _matrix_lindblad(operators: Sequence[Any], jumps: Sequence[Any]) -> list[Any]:
    """Return the generators as ``M - M†``, which on a Hermitian rho takes half the products."""

    def compact(data: Any) -> Any:
        matrix = sparse.csr_array(data.to_matrix(True) if isinstance(data, SparsePauliOp) else data)
        return matrix if matrix.nnz < 0.05 * matrix.shape[0] ** 2 else matrix.toarray()

    def generator(left: Any, sandwiches: Sequence[Any], rho: np.ndarray) -> np.ndarray:
        half = left @ rho
        for jump in sandwiches:
            half += jump @ (0.5j * (jump @ rho).conj().T)
        half -= half.conj().T
        return half

    functions = [partial(generator, compact(data), []) for data in operators]
    if jumps := [compact(jump) for jump in jumps]:
        decay = compact(-0.5j * sum(jump.conj().T @ jump for jump in jumps))
        functions.append(partial(generator, decay, jumps))
    return functions
