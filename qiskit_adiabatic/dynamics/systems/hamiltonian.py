"""Hamiltonians that depend on time in any way."""

import math
from collections.abc import Callable, Iterable
from typing import Any

import cloudpickle
import numpy as np
from numpy.typing import ArrayLike
from qiskit.quantum_info import Operator, SparsePauliOp
from scipy import sparse
from scipy.interpolate import PPoly

from ... import _checks
from ..._kernels.taylor import Pieces
from ...algebra import Hermitian, OperatorLike, as_hermitian
from .schedules import Schedule, as_schedule, evaluate, to_pieces

NUM_PROBES = 20_000
MAX_PROBES = 10**7
_LINEAR = PPoly([[1.0], [0.0]], [0.0, 1.0])


def norm_bound(data: Any) -> float:
    """Return a cheap upper bound on the norm of a Pauli sum or a matrix."""
    if isinstance(data, SparsePauliOp):
        return float(abs(data.coeffs).sum())
    sizes = abs(data)
    return math.sqrt(sizes.sum(axis=0).max() * sizes.sum(axis=1).max())


def _is_pair(term: Any) -> bool:
    """Tell ``(operator, coefficient)`` from a 2 x 2 matrix that is written as two rows."""
    if not isinstance(term, tuple | list) or len(term) != 2:
        return False
    row = term[0].tolist() if isinstance(term[0], np.ndarray) and term[0].ndim == 1 else term[0]
    return not (isinstance(row, tuple | list) and len(row) == 2 and np.isscalar(row[0]))


class TimeDependentHamiltonian:
    """The Hamiltonian ``H(t) = sum_k f_k(t) H_k``, for t from 0 to ``duration``.

    Args:
        terms: A list of static operators and ``(operator, coefficient)`` pairs. A coefficient is
            real: a number; a function of time, written for numbers or for arrays; samples at
            evenly spaced times from 0 to ``duration``; ``(times, samples)``; or a SciPy spline.
            Samples are joined by straight lines, and a repeated time makes a jump.
        duration: The final time.
        breakpoints: Times at which a function may jump or have a kink. A pulse between two
            breakpoints is never missed.
        resolution: The spacing at which functions are probed, by default ``duration / 20000``.
            Every pulse that is wider is found.

    Attributes:
        operators: The ``H_k``.
        duration: The final time.
        breakpoints: The breakpoints between 0 and the final time, ascending.
        resolution: The spacing of the probes.
        dim: The number of levels.
        num_qubits: The number of qubits that hold them.

    >>> drive = TimeDependentHamiltonian(["Z", ("X", lambda t: t / 4)], duration=10)
    >>> drive(2).to_list()
    [('Z', (1+0j)), ('X', (0.5+0j))]
    """

    def __init__(
        self,
        terms: Iterable[Any],
        duration: float,
        *,
        breakpoints: ArrayLike = (),
        resolution: float | None = None,
    ) -> None:
        self.duration = _checks.positive(duration, "duration", or_zero=True)
        if not isinstance(terms, Iterable) or isinstance(terms, str | np.ndarray):
            raise TypeError(f"terms must be a list of terms, got {type(terms).__name__}.")
        pairs = [term if _is_pair(term) else (term, 1.0) for term in terms]
        if not pairs:
            raise ValueError("terms must hold at least one operator.")
        self.operators = tuple(as_hermitian(op, f"terms[{k}]") for k, (op, _) in enumerate(pairs))
        self._names = [f"The coefficient of terms[{k}]" for k in range(len(pairs))]
        self._schedules = [
            as_schedule(f, self.duration, name)
            for (_, f), name in zip(pairs, self._names, strict=True)
        ]
        self.dim, self.num_qubits = self.operators[0].dim, self.operators[0].num_qubits
        for k, operator in enumerate(self.operators):
            if operator.dim != self.dim:
                raise ValueError(f"terms[{k}] has {operator.dim} levels, terms[0] has {self.dim}.")
        points = set(_checks.real_array(breakpoints, "breakpoints").ravel().tolist())
        self.breakpoints = np.array(sorted(t for t in points if 0 < t < self.duration))
        self.resolution = self.duration / NUM_PROBES
        if resolution is not None:
            self.resolution = _checks.positive(resolution, "resolution")
            count, remedy = self.duration // self.resolution, "Give narrow pulses breakpoints."
            _checks.within_limit(count, MAX_PROBES, "duration / resolution", remedy)

    @classmethod
    def annealing(
        cls,
        initial: OperatorLike,
        final: OperatorLike,
        duration: float,
        schedule: Callable[[Any], Any] | ArrayLike | None = None,
    ) -> "TimeDependentHamiltonian":
        """Return the sweep ``H(t) = (1 - s) initial + s final``.

        Args:
            initial: The Hamiltonian at s = 0.
            final: The Hamiltonian at s = 1.
            duration: The final time.
            schedule: s as a function of ``t / duration``, in any form that a coefficient can
                take. By default it is ``t / duration`` itself.
        """
        initial, final = as_hermitian(initial, "initial"), as_hermitian(final, "final")
        if initial.dim != final.dim:
            raise ValueError(f"initial has {initial.dim} levels, but final has {final.dim}.")
        duration = _checks.positive(duration, "duration")
        s = _LINEAR if schedule is None else as_schedule(schedule, 1.0, "schedule")
        pair: tuple[Schedule, Schedule]
        if isinstance(s, float):
            pair = 1 - s, s
        elif isinstance(s, PPoly):
            up = s.c / duration ** np.arange(len(s.c))[::-1, None]
            down = np.vstack([-up[:-1], 1 - up[-1]])
            times = s.x * duration
            pair = PPoly.construct_fast(down, times), PPoly.construct_fast(up, times)
        else:
            pair = (lambda t: 1 - s(t / duration)), (lambda t: s(t / duration))
        return cls(zip((initial, final), pair, strict=True), duration)

    def coefficients(self, times: ArrayLike) -> np.ndarray:
        """Return every ``f_k`` at these times, with shape ``(*times.shape, len(terms))``."""
        times = _checks.real_array(times, "times")
        named = zip(self._schedules, self._names, strict=True)
        values = [evaluate(schedule, times.ravel(), name) for schedule, name in named]
        return np.stack(values, axis=-1).reshape(*times.shape, len(values))

    def matrices(self, times: ArrayLike) -> np.ndarray:
        """Return H at these times, with shape ``(*times.shape, dim, dim)``."""
        return np.tensordot(self.coefficients(times), [op.matrix for op in self.operators], 1)

    def at(self, time: float) -> Hermitian:
        """Return H at one time, as a Pauli sum or a sparse matrix if its terms allow."""
        return self._sum(dict(enumerate(self.coefficients(_checks.real(time, "time")).tolist())))

    def __call__(self, time: float) -> SparsePauliOp | Operator:
        """Return H at one time: a ``SparsePauliOp`` if every term is one, else an ``Operator``."""
        operator = self.at(time)
        return operator.data.copy() if operator.is_pauli_sum else Operator(operator.matrix.copy())

    def __repr__(self) -> str:
        sizes = f"terms={len(self.operators)}, dim={self.dim}, duration={self.duration:g}"
        return f"TimeDependentHamiltonian({sizes})"

    def __getstate__(self) -> bytes:
        """Let lambdas through pickle, so that a worker process can return its result."""
        return cloudpickle.dumps(vars(self))

    def __setstate__(self, state: bytes) -> None:
        vars(self).update(cloudpickle.loads(state))

    def _sum(self, weights: dict[int, float]) -> Hermitian:
        """Return a weighted sum of some of the operators."""
        terms = [(self.operators[k], weight) for k, weight in weights.items()]
        if len(terms) == 1 and terms[0][1] == 1:
            return terms[0][0]
        if all(op.is_pauli_sum for op, _ in terms):
            return as_hermitian(SparsePauliOp.sum([op.data * weight for op, weight in terms]))
        if any(isinstance(op.data, np.ndarray) for op, _ in terms):
            return Hermitian(sum(op.matrix * weight for op, weight in terms), self.dim)
        parts = [(op.data.to_matrix(True) if op.is_pauli_sum else op.data) * w for op, w in terms]
        return Hermitian(sparse.csr_array(sum(parts)), self.dim)

    def _polynomial_terms(self, tolerance: float) -> list[tuple[Hermitian, Pieces]]:
        """Return an H(t) with polynomial coefficients that moves a state by under ``tolerance``.

        Static terms are merged, and so are terms that share a function.
        """
        groups: dict[int, dict[int, float]] = {}
        for k, f in enumerate(self._schedules):
            key, weight = (0, f) if isinstance(f, float) else (id(f), 1.0)
            groups.setdefault(key, {})[k] = weight
        edges = np.concatenate([[0], self.breakpoints, [self.duration]])
        count = math.ceil(self.duration / self.resolution)
        is_probed = not all(isinstance(f, float | PPoly) for f in self._schedules)
        probes = np.arange(0.5, count * is_probed) * (self.duration / count)
        terms = []
        for key, weights in groups.items():
            operator, k = self._sum(weights), min(weights)
            area = tolerance / (len(groups) * (norm_bound(operator.data) or 1))
            schedule = self._schedules[k] if key else 1.0
            terms.append((operator, to_pieces(schedule, edges, probes, area, self._names[k])))
        return terms
