"""Counterdiabatic driving by the variational gauge potential, worked out in Pauli sums.

Write K for the map ``O → i [H, O]``. The field that is added is ``A = Σ_k a_k K^(2k-1) H'``, and
the a_k minimise the norm of ``H' - K A``. That is the ansatz of "Floquet-engineering
counterdiabatic protocols in quantum many-body systems", with the principle of "Minimizing
irreversible losses in quantum systems by local counterdiabatic driving".

With ``H = Σ f_j(t) H_j``, each ``K^n H'`` is a polynomial in the f_j with constant operators for
its coefficients. Those are found once, and each time then takes a few small matrix products.
"""

from collections.abc import Iterable
from functools import partial
from itertools import combinations
from typing import NamedTuple, TypeAlias

import numpy as np
from qiskit.quantum_info import SparsePauliOp
from scipy import sparse

from .. import _checks
from .._progress import progress_bar
from ..algebra.commutators import commutator_times_i
from ..dynamics.systems.hamiltonian import TimeDependentHamiltonian
from ..dynamics.systems.schedules import Schedule, as_schedule

MAX_ORDER = 6
MAX_MONOMIALS = 2000
# Keeps the a_k finite where H has fewer distinct transition frequencies than the order.
_REGULARISATION = 1e-8
_NOISE = 1e-9  # the relative error of a fitted coefficient's slope
_FIT_TOLERANCE = 1e-6  # above the rounding error that the regularisation lets through


class _Monomial(NamedTuple):
    """The function ``(f_i f_j' - f_j f_i') Π_k f_k``, for a pair (i, j) and some factors k."""

    pair: tuple[int, int]
    factors: tuple[int, ...]


_Polynomial: TypeAlias = dict[_Monomial, SparsePauliOp]


def counterdiabatic(
    sweep: TimeDependentHamiltonian, order: int = 1, *, progress: bool = True
) -> TimeDependentHamiltonian:
    """Return the sweep with a field added that suppresses transitions between its levels.

    The field is ``A(t) = i Σ_k α_k(t) [H, [H, ... [H, dH/dt]]]``, with 1, 3, ..., ``2 order - 1``
    commutators. At each time the α_k minimise ``Tr (dH/dt + i [A, H])²``. No matrix is formed, so
    this works on any number of qubits. The field cancels all transitions if H has no more than
    ``order`` distinct transition frequencies, as a single qubit has.

    Args:
        sweep: Any time-dependent Hamiltonian.
        order: The number of α_k. Each order makes the Pauli strings longer.
        progress: Whether a long computation shows a bar.

    Returns:
        ``H + A``. A run of it starts in the ground state of H, and its fidelity and success
        probability refer to H as well.

    Raises:
        TypeError: If ``sweep`` is not a time-dependent Hamiltonian.
        ValueError: If the commutators have too many terms.

    >>> from qiskit_adiabatic import evolve
    >>> sweep = TimeDependentHamiltonian.annealing("X", "Z", duration=0.1)
    >>> round(evolve(sweep).fidelity, 3), round(evolve(counterdiabatic(sweep)).fidelity, 9)
    (0.501, 1.0)
    """
    if not isinstance(sweep, TimeDependentHamiltonian):
        raise TypeError(
            f"sweep must be a TimeDependentHamiltonian, got {type(sweep).__name__}. "
            "For a track, use the timing Counterdiabatic."
        )
    sweep.require_single("counterdiabatic")
    order = _checks.integer(order, "order", 1, MAX_ORDER)
    potential = _GaugePotential(sweep, order, progress)
    edges = np.concatenate([schedule.edges for _, schedule in sweep.terms])
    controls = []
    for k in range(order):
        for column, operator in enumerate(potential.powers[2 * k].values()):
            schedule = as_schedule(
                partial(potential.coefficient, k, column),
                sweep.start,
                sweep.duration,
                "The counterdiabatic field",
                breakpoints=edges,
                tolerance=_FIT_TOLERANCE,
            )
            controls.append((_on_levels(operator, sweep.dim), schedule))
    return sweep.with_controls(controls) if controls else sweep


class _GaugePotential:
    """The operators ``K^n H'`` of a sweep, and the best coefficients for them at any time.

    Attributes:
        powers: ``K^n H'`` for n from 1 to twice the order.
    """

    def __init__(self, sweep: TimeDependentHamiltonian, order: int, progress: bool) -> None:
        operators, self._schedules = _normalised_terms(sweep)
        self._slopes = [schedule.derivative() for schedule in self._schedules]
        self._largest = max((schedule.bound for schedule in self._schedules), default=0)
        self._order = order
        self.powers = [_first_power(operators)]
        with progress_bar(2 * order - 1, "Commutators", progress) as bar:
            while len(self.powers) < 2 * order:
                self.powers.append(_next_power(operators, self.powers[-1]))
                bar.update()
        self._overlaps = [_overlaps(list(power.values())) for power in self.powers]

    def coefficient(self, k: int, column: int, times: np.ndarray) -> np.ndarray:
        """Return what multiplies one of the constant operators of ``K^(2k+1) H'`` in the field."""
        values = np.array([schedule(np.ravel(times)) for schedule in self._schedules])
        slopes = np.array([slope(np.ravel(times)) for slope in self._slopes])
        # The field is the same for any multiple of H, which keeps high powers within range.
        size = np.linalg.norm(values, axis=0)
        size[size <= _NOISE * self._largest] = np.inf  # Where H vanishes, it has no direction.
        monomials = [_evaluate(power, values / size, slopes / size) for power in self.powers]
        moments = [
            np.sum(rows * (overlaps @ rows), axis=0)
            for rows, overlaps in zip(monomials, self._overlaps, strict=True)
        ]
        weights = _best_weights(np.transpose(moments), self._order)
        return np.reshape(weights[:, k] * monomials[2 * k][column], np.shape(times))


def _normalised_terms(
    sweep: TimeDependentHamiltonian,
) -> tuple[list[SparsePauliOp], list[Schedule]]:
    """Return the H_j, scaled so that their largest coefficient is 1, and the f_j to match."""
    operators, schedules = [], []
    for operator, schedule in sweep.terms:
        terms = operator.paulis
        is_identity = ~(terms.paulis.x | terms.paulis.z).any(axis=1)
        if unit := abs(terms.coeffs[~is_identity]).max(initial=0):
            operators.append(terms / unit)
            schedules.append(schedule * unit)
    return operators, schedules


def _first_power(operators: list[SparsePauliOp]) -> _Polynomial:
    """Return ``K H' = Σ_(i<j) (f_i f_j' - f_j f_i') i [H_i, H_j]``."""
    pairs = combinations(range(len(operators)), 2)
    return _collect(
        (_Monomial((i, j), ()), commutator_times_i(operators[i], operators[j])) for i, j in pairs
    )


def _next_power(operators: list[SparsePauliOp], power: _Polynomial) -> _Polynomial:
    """Apply K to a polynomial."""
    return _collect(
        (_Monomial(pair, tuple(sorted((*factors, j)))), commutator_times_i(operator, term))
        for (pair, factors), term in power.items()
        for j, operator in enumerate(operators)
    )


def _collect(terms: Iterable[tuple[_Monomial, SparsePauliOp]]) -> _Polynomial:
    """Add up the operators of equal monomials, and leave out those that are zero."""
    polynomial: _Polynomial = {}
    for monomial, operator in terms:
        if monomial in polynomial:
            polynomial[monomial] = (polynomial[monomial] + operator).simplify(atol=0, rtol=0)
        elif operator.coeffs.any():
            polynomial[monomial] = operator
        what = "The number of products of the sweep's coefficients"
        _checks.within_limit(len(polynomial), MAX_MONOMIALS, what, "Use a lower order.")
    return polynomial


def _overlaps(operators: list[SparsePauliOp]) -> np.ndarray:
    """Return ``Tr(O_a O_b) / Tr(1)`` for each two of these Hermitian sums."""
    if not operators:
        return np.zeros((0, 0))
    joined = SparsePauliOp.sum(operators)
    letters = np.packbits(np.hstack([joined.paulis.x, joined.paulis.z]), axis=1)
    rows_as_bytes = np.ascontiguousarray(letters).view(f"V{letters.shape[1]}").ravel()
    strings = np.unique(rows_as_bytes, return_inverse=True)[1]
    owners = np.repeat(np.arange(len(operators)), [len(operator) for operator in operators])
    table = sparse.csr_array((joined.coeffs.real, (owners, strings)))
    return (table @ table.T).toarray()


def _evaluate(power: _Polynomial, values: np.ndarray, slopes: np.ndarray) -> np.ndarray:
    """Return each monomial at each time, from the f_j and f_j' by term and time."""
    rows = np.empty((len(power), values.shape[1]))
    for row, ((i, j), factors) in zip(rows, power, strict=True):
        forwards, backwards = values[i] * slopes[j], values[j] * slopes[i]
        row[:] = (forwards - backwards) * values[list(factors)].prod(axis=0)
        row[abs(forwards - backwards) < _NOISE * abs(forwards)] = 0
    return rows


def _best_weights(moments: np.ndarray, order: int) -> np.ndarray:
    """Return the a_k at each time, from the squared norms μ_n of ``K^n H'`` for n = 1, 2, ...

    Since K is antisymmetric, the least squares are ``Σ_l μ_(k+l) (-1)^l a_l = μ_k``.
    """
    k = np.arange(1, order + 1)
    matrix, right_side = moments[:, k[:, None] + k - 1], moments[:, k - 1]
    scale = np.sqrt(abs(moments[:, 2 * k - 1]))
    scale[scale == 0] = np.inf  # Where H' commutes with H, no field is needed.
    matrix = matrix / scale[:, :, None] / scale[:, None, :] + _REGULARISATION * np.eye(order)
    solution = np.linalg.solve(matrix, (right_side / scale)[:, :, None])[:, :, 0]
    return (-1) ** k * solution / scale


def _on_levels(operator: SparsePauliOp, dim: int) -> SparsePauliOp | np.ndarray:
    """Return a Pauli sum as it is, or for a qudit its matrix on the levels in use."""
    return operator if dim == 2**operator.num_qubits else operator.to_matrix()[:dim, :dim]
