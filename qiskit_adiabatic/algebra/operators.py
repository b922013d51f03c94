"""One validated form for whatever a user calls an operator."""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from qiskit.exceptions import QiskitError
from qiskit.quantum_info import Operator, Pauli, PauliList, SparseObservable, SparsePauliOp
from scipy import sparse

from .. import _checks
from ._coordinates import to_matrices

MAX_DENSE_DIM = 4096
MAX_EXPANDED_TERMS = 2**20
_ROUNDING = 1e-10  # relative anti-Hermitian part that counts as rounding in float64


@dataclass(frozen=True, eq=False, repr=False)
class Hermitian:
    """A validated Hermitian operator, held in the form it came in. Made by :func:`as_hermitian`.

    Attributes:
        data: A Pauli sum without repeated terms, a dense matrix or a CSR array.
        dim: The number of levels, D.
    """

    data: Any
    dim: int

    @property
    def num_qubits(self) -> int:
        """The number of qubits whose lowest D levels hold the operator."""
        return (self.dim - 1).bit_length()

    @property
    def is_pauli_sum(self) -> bool:
        """Whether the operator is held as Paulis, so that no matrix need exist."""
        return isinstance(self.data, SparsePauliOp)

    @cached_property
    def matrix(self) -> np.ndarray:
        """The read-only, complex D x D matrix."""
        if isinstance(self.data, np.ndarray):
            return self.data
        check_dense(self.dim)
        matrix = self.data.to_matrix() if self.is_pauli_sum else self.data.toarray()
        matrix.flags.writeable = False
        return matrix

    @cached_property
    def paulis(self) -> SparsePauliOp:
        """The Pauli sum with real coefficients; zero on the levels that a qudit leaves unused."""
        if self.is_pauli_sum:
            return self.data
        unused = 2**self.num_qubits - self.dim
        padded = np.pad(self.matrix, (0, unused)) if unused else self.matrix
        # Qiskit's tolerance is absolute and also prunes whole blocks, so it is turned off.
        terms = SparsePauliOp.from_operator(padded, atol=0, rtol=0)
        weights = terms.coeffs.real
        if not len(terms):
            return SparsePauliOp("I" * self.num_qubits, 0)
        terms.coeffs = weights.astype(complex)
        kept = abs(weights) >= 1e-15 * abs(weights).max()
        return terms if kept.all() else terms[kept]

    @cached_property
    def eigh(self) -> tuple[np.ndarray, np.ndarray]:
        """The ascending eigenvalues, and the eigenvectors as columns (real if the matrix is)."""
        return np.linalg.eigh(real_if_exact(self.matrix))

    def __repr__(self) -> str:
        return f"Hermitian({self.data!r})"


OperatorLike: TypeAlias = (
    str | Pauli | SparsePauliOp | SparseObservable | Operator | sparse.sparray | ArrayLike
) | Hermitian


def real_if_exact(array: np.ndarray) -> np.ndarray:
    """Return a view of the real part if there is no other, since real algebra is much cheaper."""
    return array if array.imag.any() else array.real


def check_dense(dim: int) -> None:
    """Refuse to build a dense matrix with too many levels."""
    remedy = "This operation needs a dense matrix; use fewer qubits."
    _checks.within_limit(dim, MAX_DENSE_DIM, "The number of levels", remedy)


def as_hermitian(operator: OperatorLike, name: str = "operator") -> Hermitian:
    """Validate and copy an operator.

    Args:
        operator: A Pauli label, ``Pauli``, ``SparsePauliOp``, ``SparseObservable``, ``Operator``,
            dense or SciPy sparse matrix, or real Gell-Mann vector of length D² − 1.
        name: What error messages call the argument.

    >>> as_hermitian([0, 0, -1]).matrix.real
    array([[-1.,  0.],
           [ 0.,  1.]])
    """
    if isinstance(operator, Hermitian):
        return operator
    if isinstance(operator, str):
        return _from_label(operator, name)
    if isinstance(operator, SparseObservable):
        operator = expanded(operator, name)
    if isinstance(operator, SparsePauliOp) and operator.coeffs.dtype == complex:
        z, x = operator.paulis.z, operator.paulis.x
        if z.shape[1] <= 6 and len(z) <= 256:  # Equal small sums share all that is derived.
            return _from_content(z.shape, z.tobytes(), x.tobytes(), operator.coeffs.tobytes(), name)
    if isinstance(operator, Pauli | SparsePauliOp):
        return _from_paulis(operator, name)
    return _from_matrix(operator, name)


def expanded(observable: SparseObservable, name: str) -> SparsePauliOp:
    """Return what ``SparsePauliOp.from_sparse_observable`` does, without a label for each term."""
    # Each projector, whose code is above 3, doubles its term's Pauli strings.
    count = sum(2 ** int((np.asarray(term.bit_terms) > 3).sum()) for term in observable)
    what, remedy = f"The number of Pauli terms in {name}", "Use projectors on fewer qubits."
    _checks.within_limit(count, max(MAX_EXPANDED_TERMS, len(observable)), what, remedy)
    terms = observable.as_paulis()
    codes = np.zeros((len(terms) or 1, terms.num_qubits), np.uint8)  # Z is bit 0, and X bit 1
    rows = np.repeat(np.arange(len(terms)), np.diff(terms.boundaries).astype(int))
    codes[rows, np.asarray(terms.indices)] = terms.bit_terms
    paulis = PauliList.from_symplectic(codes % 2 == 1, codes > 1)
    return SparsePauliOp(paulis, np.asarray(terms.coeffs) if len(terms) else [0])


def _from_paulis(operator: str | Pauli | SparsePauliOp, name: str, copy: bool = True) -> Hermitian:
    try:
        terms = SparsePauliOp(operator, copy=copy)
        coeffs = terms.coeffs.astype(complex)
    except QiskitError:
        raise ValueError(f"{name} must be a Pauli label such as 'ZI', got {operator!r}.") from None
    except TypeError:
        raise TypeError(f"{name} has unbound parameters in its coefficients.") from None
    scale = _largest(coeffs, name)
    if not terms.num_qubits:
        raise ValueError(f"{name} must act on at least one qubit.")
    terms.coeffs = coeffs
    letters = terms.paulis.z + np.uint8(2) * terms.paulis.x
    if len(terms) > 1 and not (coeffs.all() and len(set(map(bytes, letters))) == len(terms)):
        terms = terms.simplify(atol=0, rtol=0)
    _check_hermitian(abs(terms.coeffs.imag).max(), _ROUNDING * scale, name)
    terms.coeffs = terms.coeffs.real.astype(complex)
    return Hermitian(terms, 2**terms.num_qubits)


_from_label = lru_cache(1024)(_from_paulis)


@lru_cache(256)
def _from_content(shape: tuple, z: bytes, x: bytes, coeffs: bytes, name: str) -> Hermitian:
    paulis = PauliList.from_symplectic(*(np.ndarray(shape, bool, bits).copy() for bits in (z, x)))
    terms = SparsePauliOp(paulis, np.frombuffer(coeffs, complex), copy=False)
    return _from_paulis(terms, name, copy=False)


def _from_matrix(operator: Any, name: str) -> Hermitian:
    is_sparse = sparse.issparse(operator)
    try:
        matrix: Any = sparse.csr_array(operator) if is_sparse else np.asarray(operator)
        single = matrix.dtype in (np.float32, np.complex64)
        matrix = matrix.astype(complex, copy=False)
    except (TypeError, ValueError):
        raise TypeError(
            f"{name} must be a Pauli label, a Qiskit operator, a matrix or a Gell-Mann vector, "
            f"got {type(operator).__name__}."
        ) from None
    if matrix.ndim == 1 and len(matrix) > 2 and math.sqrt(len(matrix) + 1).is_integer():
        matrix = to_matrices(_checks.real_array(matrix, name))
    if matrix.ndim != 2 or not 2 <= matrix.shape[0] == matrix.shape[1]:
        raise ValueError(
            f"{name} must be a square matrix of at least two levels or a vector of length "
            f"D**2 - 1, got shape {matrix.shape}."
        )
    scale = _largest(matrix.data if is_sparse else matrix, name)
    adjoint = matrix.conj().T
    _check_hermitian(abs(matrix - adjoint).max(), (1e-5 if single else _ROUNDING) * scale, name)
    matrix = (matrix + adjoint) / 2
    if not is_sparse:
        matrix = np.ascontiguousarray(matrix)
        matrix.flags.writeable = False
    return Hermitian(matrix, matrix.shape[0])


def _largest(entries: np.ndarray, name: str) -> float:
    largest = float(abs(entries).max(initial=0))
    return largest if math.isfinite(largest) else float(_checks.real_array(largest, name))


def _check_hermitian(defect: float, tolerance: float, name: str) -> None:
    if defect > tolerance:
        raise ValueError(f"{name} must be Hermitian, but differs from its adjoint by {defect:.3g}.")
