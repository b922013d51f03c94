"""One validated form for whatever a user calls an operator."""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from qiskit.exceptions import QiskitError
from qiskit.quantum_info import Operator, Pauli, PauliList, SparseObservable, SparsePauliOp
from scipy import linalg, sparse

from .. import _checks
from .._cached import cached_property
from ._coordinates import to_matrices
from .diagonalization import diagonalize
from .paulis import NEGLIGIBLE_WEIGHT

MAX_DENSE_DIM = 4096
MAX_EXPANDED_TERMS = 2**20
# The anti-Hermitian part, relative to the largest entry, that counts as rounding.
_ROUNDING = 1e-10
_SINGLE_PRECISION_ROUNDING = 1e-5
# Equal Pauli sums up to this size share one validated form, and all that is derived from it.
_MAX_SHARED_QUBITS = 6
_MAX_SHARED_TERMS = 256
# Qiskit's codes for the letters of a SparseObservable: Z is 1, X is 2, Y is 3, projectors are more.
_LAST_PAULI_CODE = 3


@dataclass(frozen=True, eq=False, repr=False)
class Hermitian:
    """A validated Hermitian operator, held in the form it came in. Made by :func:`as_hermitian`.

    Its arrays are read-only, since equal operators may share them. Copy one to change it.

    Attributes:
        data: A Pauli sum without repeated terms, a dense matrix or a CSR array.
        dim: The number of levels, D.

    >>> as_hermitian("ZI").dim
    4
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
        """The complex D x D matrix."""
        if isinstance(self.data, np.ndarray):
            return self.data
        check_dense(self.dim)
        return read_only(self.data.to_matrix() if self.is_pauli_sum else self.data.toarray())

    @cached_property
    def paulis(self) -> SparsePauliOp:
        """The Pauli sum with real coefficients; zero on the levels that a qudit leaves unused."""
        if self.is_pauli_sum:
            return self.data
        unused = 2**self.num_qubits - self.dim
        padded = np.pad(self.matrix, (0, unused)) if unused else self.matrix
        # Qiskit's tolerance is absolute and also prunes whole blocks, so it is turned off.
        terms = SparsePauliOp.from_operator(padded, atol=0, rtol=0)
        if not len(terms):
            return _read_only_sum(SparsePauliOp("I" * self.num_qubits, 0))
        weights = terms.coeffs.real
        terms.coeffs = weights.astype(complex)
        kept = abs(weights) >= NEGLIGIBLE_WEIGHT * abs(weights).max()
        return _read_only_sum(terms if kept.all() else terms[kept])

    @cached_property
    def eigh(self) -> tuple[np.ndarray, np.ndarray]:
        """The ascending eigenvalues, and the eigenvectors as columns (real if the matrix is)."""
        values, vectors = diagonalize(self.matrix)
        return read_only(values), read_only(vectors)

    def __repr__(self) -> str:
        return f"Hermitian({self.data!r})"


OperatorLike: TypeAlias = (
    str | Pauli | SparsePauliOp | SparseObservable | Operator | sparse.sparray | ArrayLike
) | Hermitian
_OPERATOR_TYPES = (str, Pauli, SparsePauliOp, SparseObservable, Operator, Hermitian)


def as_hermitian(operator: OperatorLike, name: str = "operator") -> Hermitian:
    """Validate and copy a Hermitian operator.

    Args:
        operator: A Pauli label, ``Pauli``, ``SparsePauliOp``, ``SparseObservable``, ``Operator``,
            dense or SciPy sparse matrix, QuTiP object, or real Gell-Mann vector of length D² − 1.
        name: What error messages call the argument.

    Returns:
        The operator, as a Pauli sum, a dense matrix or a sparse one, whichever it was.

    Raises:
        TypeError: If it is no operator, or has unbound parameters.
        ValueError: If it is not square, finite and Hermitian.

    >>> as_hermitian([0, 0, -1]).matrix.real
    array([[-1.,  0.],
           [ 0.,  1.]])
    """
    if isinstance(operator, Hermitian):
        return operator
    if isinstance(operator, str):
        return _shared_label(operator, name)
    if isinstance(operator, SparsePauliOp) and _is_shared(operator):
        z, x = operator.paulis.z, operator.paulis.x
        return _shared_sum(z.shape, z.tobytes(), x.tobytes(), operator.coeffs.tobytes(), name)
    is_single = getattr(operator, "dtype", None) in (np.float32, np.complex64)
    rounding = _SINGLE_PRECISION_ROUNDING if is_single else _ROUNDING
    return _require_hermitian(as_operator(operator, name), rounding, name)


def as_operator(operator: OperatorLike, name: str = "operator") -> Any:
    """Validate and copy an operator that need not be Hermitian, such as a jump operator.

    Args:
        operator: Anything that :func:`as_hermitian` takes.
        name: What error messages call the argument.

    Returns:
        A ``SparsePauliOp`` without repeated terms, a dense matrix or a CSR array. All are complex.

    >>> as_operator([[0, 1], [0, 0]]).real
    array([[0., 1.],
           [0., 0.]])
    """
    if isinstance(operator, Hermitian):
        return operator.data.copy()
    if isinstance(operator, SparseObservable):
        operator = expanded(operator, name)
    if isinstance(operator, str | Pauli | SparsePauliOp):
        return _read_pauli_sum(operator, name)
    return _read_matrix(from_qutip(operator), name)


def hermitian_parts(operator: OperatorLike, name: str) -> tuple[Hermitian, Hermitian | None]:
    """Return the Hermitian A and B of an operator A + iB. B is None if it is only rounding."""
    data = as_operator(operator, name)
    imaginary = _hermitian_part(-1j * data)
    is_hermitian = _largest(imaginary.data) <= _ROUNDING * _largest(data)
    return _hermitian_part(data), None if is_hermitian else imaginary


def is_operator_list(value: Any) -> bool:
    """Tell a list of operators from one operator. A square table of numbers is one matrix."""
    if isinstance(value, PauliList):
        return True
    if hasattr(value, "to_numpy"):  # a column or a table of pandas
        value = value.to_numpy()
    if isinstance(value, np.ndarray) and value.dtype.kind in "biufc":
        return value.ndim == 3
    if not isinstance(value, list | tuple | np.ndarray):
        return False
    if any(isinstance(item, _OPERATOR_TYPES) or hasattr(item, "full") for item in value):
        return True
    shapes = {np.shape(item) for item in value}
    is_vector = shapes == {()}
    is_matrix = shapes == {(len(value),)}
    return not is_vector and not is_matrix


def from_qutip(value: Any) -> Any:
    """Return the matrix of a QuTiP object, sparse if it was. Anything else is returned as it is."""
    return value.data_as() if hasattr(value, "data_as") else value


def real_if_exact(array: np.ndarray) -> np.ndarray:
    """Return a view of the real part if there is no other, since real algebra is much cheaper."""
    return array if array.imag.any() else array.real


def read_only(array: np.ndarray) -> np.ndarray:
    """Return the same array, which now refuses to be changed."""
    array.flags.writeable = False
    return array


def check_dense(dim: int) -> None:
    """Refuse to build a dense matrix with too many levels."""
    remedy = "This operation needs a dense matrix; use fewer qubits."
    _checks.within_limit(dim, MAX_DENSE_DIM, "The number of levels", remedy)


def expanded(observable: SparseObservable, name: str) -> SparsePauliOp:
    """Return what ``SparsePauliOp.from_sparse_observable`` does, without a label for each term."""
    # Each projector doubles the number of its term's Pauli strings.
    projectors = [np.sum(np.asarray(term.bit_terms) > _LAST_PAULI_CODE) for term in observable]
    _checks.within_limit(
        sum(2 ** int(count) for count in projectors),
        max(MAX_EXPANDED_TERMS, len(observable)),
        f"The number of Pauli terms in {name}",
        "Use projectors on fewer qubits.",
    )
    terms = observable.as_paulis()
    if not len(terms):
        return SparsePauliOp("I" * terms.num_qubits, 0)
    codes = np.zeros((len(terms), terms.num_qubits), np.uint8)
    rows = np.repeat(np.arange(len(terms)), np.diff(terms.boundaries).astype(int))
    codes[rows, np.asarray(terms.indices)] = terms.bit_terms
    strings = PauliList.from_symplectic(z=codes % 2 == 1, x=codes > 1)
    return SparsePauliOp(strings, np.asarray(terms.coeffs))


def _read_pauli_sum(operator: str | Pauli | SparsePauliOp, name: str) -> SparsePauliOp:
    """Return a copy with finite complex coefficients, and no zero or repeated term."""
    try:
        terms = SparsePauliOp(operator)
        coeffs = terms.coeffs.astype(complex)
    except QiskitError:
        raise ValueError(f"{name} must be a Pauli label such as 'ZI', got {operator!r}.") from None
    except TypeError:
        raise TypeError(f"{name} has unbound parameters in its coefficients.") from None
    if terms.coeffs.dtype != complex:
        terms = SparsePauliOp(terms.paulis, coeffs)
    _check_finite(coeffs, name)
    if not terms.num_qubits:
        raise ValueError(f"{name} must act on at least one qubit.")
    if len(terms) == 1:
        return terms
    letters = terms.paulis.z + np.uint8(2) * terms.paulis.x
    is_simple = coeffs.all() and len(set(map(bytes, letters))) == len(terms)
    return terms if is_simple else terms.simplify(atol=0, rtol=0)


def _read_matrix(operator: Any, name: str) -> Any:
    """Return a finite, square, complex copy of a matrix, or the matrix of a Gell-Mann vector."""
    if is_operator_list(operator):
        raise TypeError(f"{name} must be one operator, got a list of {len(operator)}.")
    try:
        if sparse.issparse(operator):
            matrix: Any = sparse.csr_array(operator).astype(complex)
        else:
            matrix = np.asarray(operator).astype(complex, order="C")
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
    _check_finite(matrix.data if sparse.issparse(matrix) else matrix, name)
    return matrix


def _require_hermitian(data: Any, rounding: float, name: str) -> Hermitian:
    """Return the Hermitian part of what :func:`as_operator` gave, if the rest is only rounding."""
    if isinstance(data, SparsePauliOp):
        defect = abs(data.coeffs.imag).max()
    elif sparse.issparse(data) or not linalg.ishermitian(data):
        defect = abs(data - data.conj().T).max()
    else:
        return Hermitian(read_only(data), len(data))
    if defect and defect > rounding * _largest(data):
        raise ValueError(f"{name} must be Hermitian, but differs from its adjoint by {defect:.3g}.")
    return _hermitian_part(data)


def _hermitian_part(data: Any) -> Hermitian:
    """Return (O + O†)/2. A Pauli sum is taken over, and not copied."""
    if isinstance(data, SparsePauliOp):
        data.coeffs = data.coeffs.real
        return Hermitian(_read_only_sum(data), 2**data.num_qubits)
    matrix = (data + data.conj().T) / 2
    if not sparse.issparse(matrix):
        matrix = read_only(np.ascontiguousarray(matrix))
    return Hermitian(matrix, matrix.shape[0])


def _read_only_sum(terms: SparsePauliOp) -> SparsePauliOp:
    """Return the same Pauli sum, whose coefficients and letters now refuse to be changed."""
    for array in terms.coeffs, terms.paulis.x, terms.paulis.z:
        read_only(array)
    return terms


def _largest(data: Any) -> float:
    """Return the size of the largest coefficient or entry."""
    if isinstance(data, SparsePauliOp):
        data = data.coeffs
    elif sparse.issparse(data):
        data = data.data
    return float(abs(data).max(initial=0))


def _check_finite(entries: np.ndarray, name: str) -> None:
    """Refuse coefficients or entries that are NaN or infinite."""
    if not np.isfinite(entries).all():
        raise ValueError(f"{name} must be finite, but contains NaN or infinity.")


def _is_shared(terms: SparsePauliOp) -> bool:
    """Return whether a Pauli sum is small enough to be looked up by its content."""
    is_small = terms.num_qubits <= _MAX_SHARED_QUBITS and len(terms) <= _MAX_SHARED_TERMS
    return is_small and terms.coeffs.dtype == complex


@lru_cache(1024)
def _shared_label(label: str, name: str) -> Hermitian:
    """Return the one validated form of a Pauli label."""
    return _require_hermitian(_read_pauli_sum(label, name), _ROUNDING, name)


@lru_cache(256)
def _shared_sum(shape: tuple, z: bytes, x: bytes, coeffs: bytes, name: str) -> Hermitian:
    """Return the one validated form of the Pauli sum whose arrays hold these bytes."""
    strings, are_distinct = _shared_strings(shape, z, x)
    weights = np.frombuffer(coeffs, complex).copy()
    terms = SparsePauliOp(strings, weights, ignore_pauli_phase=True, copy=False)
    if not (are_distinct and all(0 < abs(weight) < math.inf for weight in weights.tolist())):
        terms = _read_pauli_sum(terms, name)
    return _require_hermitian(terms, _ROUNDING, name)


@lru_cache(256)
def _shared_strings(shape: tuple, z: bytes, x: bytes) -> tuple[PauliList, bool]:
    """Return the strings that sums with different weights share, and whether none is repeated."""
    strings = PauliList.from_symplectic(np.ndarray(shape, bool, z), np.ndarray(shape, bool, x))
    return strings, bool(strings.num_qubits) and len(strings.unique()) == len(strings)
