"""The operators ``A_k`` of ``i dv/dt = sum_k f_k(t) A_k v``, ready for the Taylor kernel.

For the Schrödinger equation v is the state and ``A_k = H_k``. For Lindblad's, v is the flattened
density matrix, ``A_k = [H_k, .]``, and an A with coefficient 1 also holds i times the dissipator.
They are applied as Pauli sums, as sparse or dense matrices, or by BLAS, whichever is fastest.
"""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from qiskit.exceptions import QiskitError
from qiskit.quantum_info import Pauli, SparseObservable, SparsePauliOp
from scipy import sparse

from ... import _checks
from ..._kernels.lanes import WIDTH
from ..._kernels.matrices import Entries, pack, to_slices
from ..._kernels.pauli import TILE, Strings, join, tabulate
from ...algebra import Hermitian
from ...algebra.operators import MAX_DENSE_DIM, expanded
from ...linalg.matrix_free import MatrixFree, as_product, check_qubits, threaded_product, to_strings

MAX_MIXED_QUBITS = 10
_MAX_ENTRIES = 2**22  # in the generators as matrices
_MAX_STRINGS = 2**18  # in a Lindblad generator
_MAX_TINY = 8  # entries of a vector that would leave most of a Pauli tile empty
_MIN_THREADED = 2**18  # floats in a vector


class Generators(NamedTuple):
    """The operators, and the size of the vectors that they act on."""

    operators: Any  # as the kernel's `multiply` takes them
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
        operator = expanded(operator, name)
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


def _floats(entries: int, unit: int = 2 * WIDTH) -> int:
    return unit * -(-2 * entries // unit)


def _tiled(sums: Sequence[Strings], entries: int) -> Generators:
    size = _floats(entries, TILE)
    tiles = tabulate([strings.on_floats() for strings in sums], size)
    products = [threaded_product(tiles, k) for k in range(len(sums))]
    return Generators(products if size >= _MIN_THREADED else tiles, size)


def _sliced(matrices: Sequence[Entries], entries: int) -> Generators:
    return Generators(to_slices(matrices, _floats(entries)), _floats(entries))


def _in_python(functions: Sequence[Any], shape: tuple[int, ...]) -> Generators:
    products = [as_product(function, complex, shape) for function in functions]
    return Generators(products, _floats(math.prod(shape)))


def _matrix(data: Any) -> Any:
    """Return a matrix that is sparse if that pays."""
    if isinstance(data, SparsePauliOp):
        data = data.to_matrix(sparse=data.num_qubits > 5, force_serial=True)
    if data.shape[0] > 32 and _count(data) < 0.05 * data.shape[0] ** 2:
        return sparse.csr_array(data)
    return data.toarray() if sparse.issparse(data) else data


def _count(data: Any) -> int:
    """Bound the number of entries that are not zero."""
    if isinstance(data, SparsePauliOp):
        return len(np.unique(to_strings(data).x)) << data.num_qubits
    return int(data.nnz if sparse.issparse(data) else np.count_nonzero(data))


def _entries(matrix: Any) -> Entries:
    rows, columns = np.array(matrix.nonzero(), np.int64)
    return Entries(rows, columns, matrix[rows, columns] if len(rows) else np.zeros(0))


def schrodinger(operators: Sequence[Hermitian]) -> Generators:
    """Return the generators of a state vector's motion."""
    dim, sums = operators[0].dim, [op.data for op in operators if op.is_pauli_sum]
    if len(sums) == len(operators) and dim > _MAX_TINY:
        return _tiled([to_strings(data) for data in sums], dim)
    counts = [_count(op.data) for op in operators]
    if _MAX_TINY < dim <= MAX_DENSE_DIM and sum(counts) > 0.3 * len(counts) * dim**2:
        return Generators(pack([op.matrix for op in operators], _floats(dim)), _floats(dim))
    if sum(counts) <= _MAX_ENTRIES:
        return _sliced([_entries(_matrix(op.data)) for op in operators], dim)
    products = [MatrixFree(op).__matmul__ if op.is_pauli_sum else op.data.dot for op in operators]
    return _in_python(products, (dim,))


def lindblad(operators: Sequence[Hermitian], jumps: Sequence[Any], static: int) -> Generators:
    """Return the generators of a density matrix's motion.

    The dissipator joins operator number ``static``, or comes last if there is no such operator.
    """
    dim, given = operators[0].dim, [op.data for op in operators]
    if dim**2 > _MAX_TINY and dim.bit_count() == 1:
        hs, ls = [to_strings(data) for data in given], [to_strings(jump) for jump in jumps]
        length = sum(2 * len(h.x) for h in hs) + sum(3 * len(jump.x) ** 2 for jump in ls)
        is_pauli = all(isinstance(data, SparsePauliOp) for data in [*given, *jumps])
        if length <= (_MAX_STRINGS if is_pauli else 32 * dim):  # or matrices of a few strings
            return _tiled(_pauli_lindblad(hs, ls, static, dim), dim**2)
    # Each generator is  A rho - rho A† + i sum L rho L†,  for an A and a list of L.
    parts: list[tuple[Any, list[Any]]] = [(_matrix(data), []) for data in given]
    if jumps := [_matrix(jump) for jump in jumps]:
        decay = -0.5j * sum(jump.conj().T @ jump for jump in jumps)
        joined = sum((a for a, _ in parts[static : static + 1]), decay)
        parts[static : static + 1] = [(_matrix(joined), jumps)]
    count = sum(2 * dim * _count(a) for a, _ in parts) + sum(_count(jump) ** 2 for jump in jumps)
    # Matrix products cost less for each entry than the kernel, but more for each call.
    if count <= min(_MAX_ENTRIES, (len(parts) + 2 * len(jumps)) * (2**15 + 32 * dim**2)):
        return _sliced([_superoperator(*part) for part in parts], dim**2)
    return _in_python([partial(_sandwich, *part) for part in parts], (dim, dim))


def _superoperator(a: Any, jumps: Sequence[Any]) -> Entries:
    dim = a.shape[0]

    def between(left: Entries, right: Entries, factor: complex) -> tuple[np.ndarray, ...]:
        rows, columns = dim * left.rows[:, None], dim * left.columns[:, None]
        values = np.outer(factor * left.values, right.values.conj())
        return (rows + right.rows).ravel(), (columns + right.columns).ravel(), values.ravel()

    a, one = _entries(a), Entries(np.arange(dim), np.arange(dim), np.ones(dim))
    terms = [between(a, one, 1), between(one, a, -1)]
    terms += [between(jump, jump, 1j) for jump in map(_entries, jumps)]
    return Entries(*map(np.concatenate, zip(*terms, strict=True)))


def _sandwich(a: Any, jumps: Sequence[Any], rho: np.ndarray) -> np.ndarray:
    """Apply a generator as ``M - M†``, which on a Hermitian rho takes half the products."""
    half = a @ rho
    for jump in jumps:
        half += jump @ (0.5j * (jump @ rho).conj().T)
    half -= half.conj().T
    return half


def _pauli_lindblad(hs: list[Strings], ls: list[Strings], static: int, side: int) -> list[Strings]:
    """Return the generators as Pauli sums on twice the qubits."""

    def on_both_sides(a: Strings) -> Strings:  # A rho - rho A†
        return join([Strings(a.x * side, a.z * side, a.c), Strings(a.x, a.z, -a.c.conj())])

    dissipator = []
    for x, z, c in ls:  # the outer sums run over pairs of the strings of L
        xa, za, products = x[:, None], z[:, None], np.outer(c, c.conj())
        dissipator.append(Strings(*map(np.ravel, (xa * side + x, za * side + z, 1j * products))))
        signs = 1.0 - 2 * (np.bitwise_count(x & (za ^ z)) & 1)
        decay = Strings(*map(np.ravel, (xa ^ x, za ^ z, -0.5j * signs * products)))
        dissipator.append(on_both_sides(decay))
    sums = [on_both_sides(h) for h in hs]
    if ls:
        sums[static : static + 1] = [join(sums[static : static + 1] + dissipator)]
    return sums
