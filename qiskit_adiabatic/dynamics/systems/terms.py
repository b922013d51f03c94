"""Read the terms of H(t), in whatever form, as Hermitian operators with real coefficients."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from qiskit.circuit import Parameter
from qiskit.quantum_info import SparsePauliOp
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, aslinearoperator, eigsh

from ... import _checks
from ..._functions import is_function
from ...algebra import Hermitian, as_hermitian
from ...algebra.operators import as_operator, hermitian_parts
from .parameters import union
from .schedules import fitting
from .schedules.formulas import Coefficient, Formula, Runs, complex_coefficient
from .schedules.schedule import Schedule, Span, fit_probed

MAX_FUNCTION_DIM = 256
MAX_FUNCTION_TERMS = 256
_MAX_DENSIFIED_DIM = 256  # a LinearOperator up to this size is read as a matrix
_ANTI_HERMITIAN = 1e-6  # the relative part that counts as rounding, which may be single precision
_NEW_DIRECTION = 1e-13  # the relative size from which a part of H(t) gets a term of its own
_MAX_TINY_DIM = 32  # up to here a dense matrix is built faster than a sparse one
_ENTRIES_AT_ONCE = 2**18


class Term(NamedTuple):
    """An operator and its real coefficient."""

    operator: Any
    coefficient: Any


def norm_bound(data: Any) -> float:
    """Return a cheap upper bound on the norm of a Pauli sum, a matrix or a ``LinearOperator``."""
    if isinstance(data, SparsePauliOp):
        return float(abs(data.coeffs).sum())
    if isinstance(data, LinearOperator):  # Hermitian; the margin covers Lanczos' loose tolerance
        guess = np.random.default_rng(0).normal(size=data.shape[0])
        if not data.matvec(guess).any():
            return 0.0
        return 1.1 * abs(eigsh(data, 1, v0=guess, tol=0.03, return_eigenvectors=False)[0])
    sizes = abs(data)
    return math.sqrt(sizes.sum(axis=0).max() * sizes.sum(axis=1).max())


def split_trace(data: Any) -> tuple[float, Any]:
    """Return the mean of an operator's levels, and the operator without it."""
    if isinstance(data, LinearOperator):
        return 0.0, data
    if isinstance(data, SparsePauliOp):
        is_identity = ~(data.paulis.x | data.paulis.z).any(axis=1)
        mean = float(data.coeffs.real[is_identity].sum())
        return mean, SparsePauliOp(data.paulis, data.coeffs * ~is_identity) if mean else data
    dim = data.shape[0]
    mean = float(data.trace().real / dim)
    identity = sparse.eye_array if sparse.issparse(data) else np.eye
    return mean, data - mean * identity(dim) if mean else data


def weighted_sum(operators: Sequence[Hermitian], weights: Iterable[float]) -> Hermitian:
    """Return a real combination of operators, as a Pauli sum or sparse matrix if they allow."""
    pairs = list(zip(operators, weights, strict=True))
    dim = operators[0].dim
    if len(pairs) == 1 and pairs[0][1] == 1:
        return operators[0]
    if all(operator.is_pauli_sum for operator in operators):
        return as_hermitian(SparsePauliOp.sum([op.data * weight for op, weight in pairs]))
    is_matrix_free = any(isinstance(operator.data, LinearOperator) for operator in operators)
    if not is_matrix_free and any(isinstance(operator.data, np.ndarray) for operator in operators):
        return Hermitian(sum(op.matrix * weight for op, weight in pairs), dim)
    parts = [(op.data.to_matrix(True) if op.is_pauli_sum else op.data) * w for op, w in pairs]
    if is_matrix_free:
        first, *others = map(aslinearoperator, parts)
        return Hermitian(sum(others, first), dim)
    return Hermitian(sparse.csr_array(sum(parts)), dim)


def side_by_side(operator: Hermitian, count: int) -> Hermitian:
    """Return ``1 ⊗ operator``, with an identity on this many levels."""
    data, dim = operator.data, count * operator.dim
    if dim <= _MAX_TINY_DIM:
        blocks = np.eye(count)[:, None, :, None] * operator.matrix[:, None]
        return Hermitian(blocks.reshape(dim, dim), dim)
    if operator.is_pauli_sum and count.bit_count() == 1:
        return Hermitian(data.expand(SparsePauliOp("I" * (count.bit_length() - 1))), dim)
    if isinstance(data, LinearOperator):

        def apply(vector: np.ndarray) -> np.ndarray:
            return np.concatenate([data.matvec(part) for part in vector.reshape(count, -1)])

        return Hermitian(LinearOperator((dim, dim), apply, dtype=complex), dim)
    matrix = data.to_matrix(sparse=True) if operator.is_pauli_sum else data
    return Hermitian(sparse.kron(sparse.eye_array(count), matrix, "csr"), dim)


def merged(terms: Iterable[Term]) -> list[Term]:
    """Return the same H(t) in few terms: one for all the static ones, and one for each schedule."""
    groups: dict[Any, tuple[Any, list[Hermitian], list[float]]] = {}
    for operator, coefficient in terms:
        key: Any = id(coefficient)
        weight = 1.0
        if isinstance(coefficient, Schedule) and coefficient.is_constant:
            key, weight = None, coefficient.ends[0]
            coefficient = Schedule.constant(1.0, coefficient.start, coefficient.duration)
        elif isinstance(coefficient, Schedule):
            # A drive and its conjugate have imaginary parts that differ only in sign.
            sign = np.sign(coefficient.coeffs.flat[abs(coefficient.coeffs).argmax()])
            key = (coefficient.knots.tobytes(), (sign * coefficient.coeffs + 0.0).tobytes())
            if key in groups and not np.array_equal(groups[key][0].coeffs, coefficient.coeffs):
                weight = -1.0
        _, operators, weights = groups.setdefault(key, (coefficient, [], []))
        operators.append(operator)
        weights.append(weight)
    return [Term(weighted_sum(operators, weights), f) for f, operators, weights in groups.values()]


def is_pair(term: Any) -> bool:
    """Tell ``(operator, coefficient)`` from a 2 x 2 matrix that is written as two rows."""
    if not isinstance(term, tuple | list) or len(term) != 2:
        return False
    row = term[0].tolist() if isinstance(term[0], np.ndarray) and term[0].ndim == 1 else term[0]
    return not (isinstance(row, tuple | list) and len(row) == 2 and np.isscalar(row[0]))


def is_matrix_function(term: Any) -> bool:
    """Tell a function of time that returns an operator from an operator that can be called."""
    return is_function(term) and not isinstance(term, LinearOperator)


def read_terms(terms: Sequence[Any], span: Span, time: Parameter | None) -> list[Term]:
    """Return Hermitian operators with real coefficients, whose sum is that of the given terms.

    ``(a + ib)(A + iB)`` has the Hermitian part ``aA - bB``. The rest, ``aB + bA``, must cancel
    between the terms.

    Raises:
        ValueError: If the terms differ in size.
    """
    kept: list[Term] = []
    cancelling: dict[int, list[Term]] = {}
    known: dict[int, tuple[Coefficient, Coefficient | None]] = {}
    for k, term in enumerate(terms):
        name = f"terms[{k}]"
        if is_matrix_function(term):
            new = _from_matrix_function(term, span, name)
        else:
            operator, coefficient = term if is_pair(term) else (term, 1.0)
            A, B = read_parts(operator, name)
            if id(coefficient) not in known:
                label = f"The coefficient of {name}"
                known[id(coefficient)] = complex_coefficient(coefficient, span, time, label)
            a, b = known[id(coefficient)]
            new = [Term(A, a)]
            if B is not None:
                cancelling.setdefault(k, []).append(Term(B, a))
            if b is not None:
                cancelling.setdefault(k, []).append(Term(A, b))
            if B is not None and b is not None:
                new.append(Term(B, b * -1.0))
        dim = new[0].operator.dim
        if kept and dim != kept[0].operator.dim:
            raise ValueError(f"{name} has {dim} levels, terms[0] has {kept[0].operator.dim}.")
        kept += new
    if cancelling:
        _require_cancellation(cancelling, kept, span)
    return kept


def read_hermitian(operator: Any, name: str) -> Hermitian:
    """Do ``as_hermitian``, and also take a SciPy ``LinearOperator``.

    Returns:
        The operator. A large ``LinearOperator`` is its own ``data``.

    Raises:
        ValueError: If it is not Hermitian.
    """
    if not isinstance(operator, LinearOperator):
        return as_hermitian(operator, name)
    rows, dim = operator.shape
    if dim <= _MAX_DENSIFIED_DIM:
        return as_hermitian(_densified(operator), name)
    left, right = np.random.default_rng(0).normal(size=(2, 2 * dim)).view(complex)
    image = operator.matvec(right)
    defect = rows != dim or abs(np.vdot(left, image) - np.vdot(operator.matvec(left), right))
    if rows != dim or not defect <= _ANTI_HERMITIAN * np.linalg.norm(image):
        raise ValueError(
            f"{name} is a LinearOperator, so it must be finite and Hermitian, and must take "
            "complex vectors."
        )
    return Hermitian(operator, dim)


def _densified(operator: LinearOperator) -> np.ndarray:
    return np.transpose(
        [operator.matvec(unit) for unit in np.eye(operator.shape[1], dtype=complex)]
    )


def read_parts(operator: Any, name: str) -> tuple[Hermitian, Hermitian | None]:
    """Return the Hermitian A and B of A + iB; B is None for a Hermitian operator."""
    try:
        return read_hermitian(operator, name), None
    except ValueError:
        if not isinstance(operator, LinearOperator):
            return hermitian_parts(operator, name)
        if operator.shape[1] > _MAX_DENSIFIED_DIM:
            raise
        return hermitian_parts(_densified(operator), name)


def _require_cancellation(cancelling: dict[int, list[Term]], kept: list[Term], span: Span) -> None:
    """Check that the anti-Hermitian parts of the terms add up to zero at all times.

    Raises:
        ValueError: If they do not.
    """
    parts = [part for group in cancelling.values() for part in group]
    values = _typical_values([coefficient for _, coefficient in parts + kept], span)
    sizes = abs(values).max(axis=0) * [norm_bound(operator.data) for operator, _ in parts + kept]
    # Every row of coefficients is a combination of these few, with weights of at most one.
    _, strengths, directions = np.linalg.svd(values[:, : len(parts)], full_matrices=False)
    operators = [operator for operator, _ in parts]
    for weights in strengths[:, None] * directions / math.sqrt(len(values)):
        if norm_bound(weighted_sum(operators, weights).data) > _ANTI_HERMITIAN * sizes.max():
            names = ", ".join(f"terms[{k}]" for k in cancelling)
            raise ValueError(
                f"{names} must be Hermitian with a real coefficient, or the terms must add up to "
                "a Hermitian H(t), as (A, f) does with the adjoint of A and the conjugate of f."
            )


def _typical_values(coefficients: list[Coefficient], span: Span) -> np.ndarray:
    """Return a column of values for each coefficient: in all its pieces, for random parameters."""
    formulas = [f for f in coefficients if isinstance(f, Formula)]
    knots = [f.knots for f in coefficients if isinstance(f, Schedule)]
    cuts = np.unique(np.concatenate([np.linspace(0, 1, 1001 if formulas else 17), *knots]))
    fractions = (cuts[:-1] + 0.382 * np.diff(cuts))[np.diff(cuts) > 1e-12]
    parameters = union(*(f.expressions.parameters for f in formulas))
    draws = np.random.default_rng(0).uniform(0.3, 0.9, len(parameters))
    value_of = dict(zip(parameters, draws, strict=True))
    columns = []
    for f in coefficients:
        if isinstance(f, Schedule):
            columns.append(f.at_fractions(fractions))
        else:
            row = np.array([[value_of[parameter] for parameter in f.expressions.parameters]])
            samples = Runs(row, span.start, np.array([span.duration]))
            columns.append(np.nan_to_num(f.at_fractions(samples, fractions[None])[0], posinf=0))
    return np.transpose(columns)


class _MatrixFunction:
    """A function that returns matrices, as coordinates in a basis that grows to hold them all."""

    def __init__(self, function: Callable[[float], Any], span: Span, name: str) -> None:
        self.function, self.span, self.name = function, span, name
        first = as_hermitian(function(span.start), f"What {name} returns")
        remedy = "Write H(t) as a list of (operator, coefficient) pairs."
        _checks.within_limit(first.dim, MAX_FUNCTION_DIM, f"The number of levels of {name}", remedy)
        self.dim = first.dim
        self.basis = np.empty((0, 2 * self.dim**2))  # orthonormal matrices, viewed as floats
        self._largest = 0.0

    def _matrices(self, fractions: np.ndarray) -> np.ndarray:
        matrices = np.empty((len(fractions), self.dim, self.dim), complex)
        for matrix, time in zip(
            matrices, self.span.start + self.span.duration * fractions, strict=True
        ):
            value = self.function(time)
            if not isinstance(value, np.ndarray):
                value = as_operator(value, f"What {self.name} returns")
                value = value.to_matrix() if isinstance(value, SparsePauliOp) else value
                value = value.toarray() if sparse.issparse(value) else value
            if value.shape != matrix.shape:
                raise ValueError(f"{self.name} changes shape to {value.shape} at t = {time:g}.")
            matrix[:] = value
        sizes = _checks.real_array(abs(matrices), f"What {self.name} returns")
        adjoints = matrices.conj().swapaxes(1, 2)
        if abs(matrices - adjoints).max() > _ANTI_HERMITIAN * sizes.max():
            raise ValueError(f"What {self.name} returns must be Hermitian at all times.")
        return (matrices + adjoints) / 2

    def coordinates(self, fractions: np.ndarray) -> np.ndarray:
        """Return the coordinates as ``(basis, times)``, after adding the directions they need."""
        blocks = []
        for part in np.array_split(fractions, 1 + len(fractions) * self.dim**2 // _ENTRIES_AT_ONCE):
            rows = self._matrices(part).reshape(len(part), -1).view(float)
            self._largest = max(self._largest, np.linalg.norm(rows, axis=1).max())
            rest = rows - rows @ self.basis.T @ self.basis
            while (sizes := np.linalg.norm(rest, axis=1)).max() > _NEW_DIRECTION * self._largest:
                self._add(rest[sizes.argmax()])
                rest -= np.outer(rest @ self.basis[-1], self.basis[-1])
            blocks.append(self.basis @ rows.T)
        return np.hstack([np.pad(b, [(0, len(self.basis) - len(b)), (0, 0)]) for b in blocks])

    def _add(self, direction: np.ndarray) -> None:
        what = f"The number of independent matrices in {self.name}"
        remedy = "Write H(t) as a list of (operator, coefficient) pairs."
        _checks.within_limit(len(self.basis) + 1, MAX_FUNCTION_TERMS, what, remedy)
        direction = direction - self.basis @ direction @ self.basis
        self.basis = np.vstack([self.basis, direction / np.linalg.norm(direction)])


def _from_matrix_function(function: Callable[[float], Any], span: Span, name: str) -> list[Term]:
    """Expand a function that returns an operator in the few matrices that span its values."""
    if not span.duration:
        operator = as_hermitian(function(span.start), f"What {name} returns")
        return [Term(operator, Schedule.constant(1.0, span.start, 0.0))]
    source = _MatrixFunction(function, span, name)

    def sampler(owners: np.ndarray, fractions: np.ndarray) -> tuple[np.ndarray, bool]:
        distinct, places = np.unique(fractions, return_inverse=True)
        return source.coordinates(distinct)[owners[:, None], places.reshape(fractions.shape)], False

    # The ends and the inside of any pulse between breakpoints must be in the basis too.
    tick = fitting.clock_tick(span.start, span.duration)
    nodes = fitting.node_times(fitting.between(span.cuts()), tick).ravel()
    fractions = np.concatenate([[0], np.union1d(span.probes(), nodes), [1]])
    probed = source.coordinates(fractions)
    if not len(probed):
        zero = as_hermitian(np.zeros((source.dim, source.dim)))
        return [Term(zero, Schedule.constant(0.0, span.start, span.duration))]
    pieces = fit_probed(sampler, fitting.Probes(fractions, probed), span, name)
    matrices = source.basis[: len(probed)].view(complex).reshape(-1, source.dim, source.dim)
    return [
        Term(hermitian_parts(matrix, name)[0], Schedule.from_pieces(pieces, k, span, ends))
        for k, (matrix, ends) in enumerate(zip(matrices, probed[:, [0, -1]], strict=True))
    ]
