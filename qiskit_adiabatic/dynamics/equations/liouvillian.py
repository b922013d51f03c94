"""The one definition of the Lindblad generator, and the forms in which it can be applied."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from qiskit.quantum_info import SparsePauliOp
from scipy import sparse
from scipy.sparse.linalg import LinearOperator

from ...algebra import Hermitian
from ...algebra.paulis import PauliMasks, masks_of, masks_of_matrix, parity_signs
from ..systems.terms import norm_bound

_MAX_ALWAYS_DENSE_DIM = 32
_MAX_TINY_DIM = 4  # up to here, forming a map's whole matrix is faster than listing its entries
_SPARSE_SHARE = 0.05  # below this share of entries, SciPy's sparse product beats BLAS


def count_entries(data: Any) -> int:
    """Bound the number of entries that are not zero, in a Pauli sum or a matrix."""
    if isinstance(data, SparsePauliOp):
        return len(set(masks_of(data).x.tolist())) * 2**data.num_qubits
    return int(data.nnz if sparse.issparse(data) else np.count_nonzero(data))


def as_matrix(operator: Any) -> Any:
    """Return a matrix that is sparse if that pays. A ``LinearOperator`` stays as it is."""
    data = operator.data if isinstance(operator, Hermitian) else operator
    if isinstance(data, LinearOperator):
        return data
    if isinstance(data, SparsePauliOp):
        data = data.to_matrix(sparse=data.dim[0] > _MAX_ALWAYS_DENSE_DIM, force_serial=True)
    dim = data.shape[0]
    if dim > _MAX_ALWAYS_DENSE_DIM and count_entries(data) < _SPARSE_SHARE * dim**2:
        return sparse.csr_array(data)
    return data.toarray() if sparse.issparse(data) else data


def as_masks(data: Any) -> PauliMasks:
    """Return the masks of a Pauli sum, or of a matrix on whole qubits."""
    if isinstance(data, SparsePauliOp):
        return masks_of(data)
    return masks_of_matrix(data.toarray() if sparse.issparse(data) else data)


class _Strings(PauliMasks):
    """Pauli masks with the arithmetic of matrices; ``SparsePauliOp`` takes ten times as long."""

    def __add__(self, other: Any) -> "_Strings":
        return _Strings(*map(np.concatenate, zip(self, other, strict=True)))

    def __rmul__(self, factor: Any) -> "_Strings":
        return _Strings(self.x, self.z, factor * self.coeffs)

    def __matmul__(self, other: "_Strings") -> "_Strings":
        x, z = self.x[:, None], self.z[:, None]
        coeffs = self.coeffs[:, None] * other.coeffs * parity_signs(x & other.z)  # XZ = -ZX
        return _Strings((x ^ other.x).ravel(), (z ^ other.z).ravel(), coeffs.ravel())

    def conj(self) -> "_Strings":
        return _Strings(self.x, self.z, self.coeffs.conj())

    @property
    def T(self) -> "_Strings":
        return _Strings(self.x, self.z, self.coeffs * parity_signs(self.x & self.z))


class _Parts(NamedTuple):
    """The map ``K ρ + ρ K† + Σ L ρ L†``."""

    drift: Any  # K
    jumps: list[Any]


@dataclass(frozen=True, eq=False)
class Liouvillian:
    """The map ``-i[H, ρ] + Σ (L ρ L† - {L†L, ρ} / 2)``.

    Attributes:
        hamiltonian: H, as a Pauli sum or a matrix; or None.
        jumps: The L, likewise.
        is_adjoint: Whether the map is instead its adjoint, which moves observables.
    """

    hamiltonian: Any
    jumps: Sequence[Any] = ()
    is_adjoint: bool = False

    @property
    def operators(self) -> list[Any]:
        """H, if there is one, and the L."""
        return list(self.jumps) if self.hamiltonian is None else [self.hamiltonian, *self.jumps]

    def norm_bound(self, norm: Callable[[Any], float] = norm_bound) -> float:
        """Bound how much the map enlarges the Euclidean norm of a matrix's entries."""
        energy = 0.0 if self.hamiltonian is None else norm(self.hamiltonian)
        return 2 * energy + 2 * sum(norm(jump) ** 2 for jump in self.jumps)

    def _parts(self, convert: Callable[[Any], Any]) -> _Parts:
        """Write the map with ``K = -iH - Σ L†L / 2``. Every form below starts from this."""
        jumps = [convert(jump) for jump in self.jumps]
        shares = [-0.5 * (jump.conj().T @ jump) for jump in jumps]
        if self.hamiltonian is not None:
            shares.append(-1j * convert(self.hamiltonian))
        drift = sum(shares[1:], shares[0])
        if self.is_adjoint:
            return _Parts(drift.conj().T, [jump.conj().T for jump in jumps])
        return _Parts(drift, jumps)

    def as_function(self) -> Callable[[np.ndarray], np.ndarray]:
        """Return the map for Hermitian matrices. As ``M + M†`` it takes few matrix products."""
        drift, jumps = self._parts(as_matrix)

        def apply(rho: np.ndarray) -> np.ndarray:
            half = drift @ rho
            for jump in jumps:
                half += jump @ (0.5 * (jump @ rho).conj().T)
            half += half.conj().T
            return half

        return apply

    def count_entries(self, dim: int) -> int:
        """Estimate the length of what :meth:`as_entries` returns."""
        counts = [count_entries(operator) for operator in self.operators]
        in_jumps = counts[len(counts) - len(self.jumps) :]
        return 2 * dim * min(sum(counts), dim**2) + sum(count**2 for count in in_jumps)

    def as_entries(self) -> tuple[np.ndarray, ...]:
        """Return the rows, columns and values of the map's matrix on ``ρ.ravel()``; some repeat."""
        drift, jumps = self._parts(as_matrix)
        dim = drift.shape[0]
        if dim <= _MAX_TINY_DIM:
            one = np.eye(dim)
            lefts, rights = np.array([[drift, one, *jumps], [one, drift, *jumps]])
            whole = np.einsum("nij,nkl->ikjl", lefts, rights.conj())
            return entries_of(whole.reshape(dim**2, dim**2))
        identity = (np.arange(dim), np.arange(dim), np.ones(dim))
        jumps = [entries_of(jump) for jump in jumps]
        return _sum_of_sandwiches(entries_of(drift), jumps, identity, dim)

    def as_masks(self, dim: int) -> PauliMasks:
        """Return the map as a Pauli sum on twice the qubits, which acts on ``ρ.ravel()``."""
        drift, jumps = self._parts(lambda data: _Strings(*as_masks(data)))
        identity = (np.zeros(1, int), np.zeros(1, int), np.ones(1))
        return PauliMasks(*_sum_of_sandwiches(drift, jumps, identity, dim))


def entries_of(matrix: Any) -> tuple[np.ndarray, ...]:
    """Return the rows, columns and values of a matrix's entries that are not zero."""
    rows, columns = np.array(matrix.nonzero(), np.int64)
    return rows, columns, matrix[rows, columns] if len(rows) else np.zeros(0)


def _sum_of_sandwiches(drift: Any, jumps: list, identity: Any, dim: int) -> tuple[np.ndarray, ...]:
    """Return ``K ⊗ 1 + 1 ⊗ conj(K) + Σ L ⊗ conj(L)``.

    Each operator is two arrays of indices and one of values. Whether the indices are rows and
    columns or Pauli masks, a Kronecker product combines them in the same way.
    """
    products = []
    for left, right in [(drift, identity), (identity, drift), *zip(jumps, jumps, strict=True)]:
        first = (dim * left[0][:, None] + right[0]).ravel()
        second = (dim * left[1][:, None] + right[1]).ravel()
        products.append((first, second, (left[2][:, None] * right[2].conj()).ravel()))
    return tuple(map(np.concatenate, zip(*products, strict=True)))
