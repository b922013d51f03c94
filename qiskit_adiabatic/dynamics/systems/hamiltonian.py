"""Hamiltonians that depend on time in any way."""

import copy
import math
from collections.abc import Callable, Iterable
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from qiskit.circuit import Parameter, ParameterExpression
from qiskit.quantum_info import Operator, SparsePauliOp

from ... import _checks
from ...algebra import Hermitian, OperatorLike
from .parameters import Expressions, as_assignment
from .schedules import sweeps
from .schedules.dependence import Dependence
from .schedules.formulas import Coefficient, Formula
from .schedules.schedule import NUM_PROBES, Schedule, Span, through
from .terms import (
    Term,
    is_matrix_function,
    is_pair,
    merged,
    read_hermitian,
    read_terms,
    side_by_side,
    weighted_sum,
)

MAX_PROBES = 10**7


class TimeDependentHamiltonian:
    """The Hamiltonian ``H(t) = sum_k f_k(t) H_k``, for t from ``start`` to ``start + duration``.

    Functions are read once, here, so nothing that changes later affects the Hamiltonian. Two
    Hamiltonians over the same times can be added, and one can be multiplied by a number.

    Args:
        terms: A list of static operators, ``(operator, coefficient)`` pairs, and functions of time
            that return an operator; or one such function. An operator may also be a SciPy
            ``LinearOperator``. A coefficient is a number; a function of time, written for numbers
            or for arrays; samples at evenly spaced times; ``(times, samples)`` or a list of
            ``(time, sample)`` pairs; a SciPy spline; or a Qiskit expression. Samples may be
            expressions too. They are joined by straight lines, and a repeated time makes a jump.
            Coefficients and operators may be complex, as long as their sum is Hermitian.
        duration: How long the run lasts: a number, or an expression.
        start: The time at which it begins.
        time: The ``Parameter`` that stands for t in expressions.
        breakpoints: Times at which a function may jump or have a kink. A pulse between two
            breakpoints is never missed.
        resolution: The spacing at which functions are probed, by default ``duration / 20000``.
            Every pulse that is wider is found.

    Raises:
        TypeError: If a term is of none of these kinds.
        ValueError: If the terms differ in size, do not cover the time, or are not Hermitian.

    >>> drive = TimeDependentHamiltonian(["Z", ("X", [0, 2.5])], duration=10)
    >>> drive(2).to_list()
    [('Z', (1+0j)), ('X', (0.5+0j))]
    """

    __array_ufunc__ = None  # so that NumPy leaves ``array + hamiltonian`` to this class

    _reference: "TimeDependentHamiltonian | None" = None
    _weights: tuple[Schedule, ...] = ()  # an annealing sweep's A and B

    def __init__(
        self,
        terms: Iterable[Any] | Callable[[float], OperatorLike],
        duration: float | ParameterExpression,
        *,
        start: float = 0.0,
        time: Parameter | None = None,
        breakpoints: ArrayLike = (),
        resolution: float | None = None,
    ) -> None:
        if is_matrix_function(terms):
            terms = [terms]
        if not isinstance(terms, Iterable) or isinstance(terms, str | np.ndarray):
            raise TypeError(f"terms must be a list of terms, got {type(terms).__name__}.")
        terms = list(terms)
        if not terms:
            raise ValueError("terms must hold at least one operator.")
        _check_time(time)
        self._set_span(start, duration, breakpoints, resolution)
        if self._free_duration is not None:
            _require_stretchable(terms, breakpoints, resolution)
        self._given = read_terms(terms, self._span, time)
        self._s: Coefficient | None = None
        self._problem: Hermitian | None = None
        self._settle()

    def _set_span(
        self, start: float, duration: Any, breakpoints: ArrayLike, resolution: float | None
    ) -> None:
        self._free_duration: Expressions | None = None
        self._duration_expression = duration
        if isinstance(duration, ParameterExpression):
            # Until the duration is known, schedules are held over a time of 1.
            self._free_duration, duration = Expressions([duration], "duration"), 1.0
        duration = _checks.positive(duration, "duration", or_zero=True)
        num_probes = NUM_PROBES
        if resolution is not None:
            num_probes = max(1, math.ceil(duration / _checks.positive(resolution, "resolution")))
            remedy = "Give narrow pulses breakpoints."
            _checks.within_limit(num_probes, MAX_PROBES, "duration / resolution", remedy)
        points = _checks.real_array(breakpoints, "breakpoints").flatten()
        self._span = Span(_checks.real(start, "start"), duration, points, num_probes)

    def _settle(self, change: Callable[[Any], Coefficient] = lambda f: f) -> None:
        """Change each coefficient, and turn whatever then has one value into a schedule."""
        duration = self._free_duration
        if duration is not None and not duration.parameters and not duration.shape:
            length = _checks.positive(duration.values()[0, 0], "duration", or_zero=True)
            self._span, self._free_duration = self._span._replace(duration=length), None
        self._change(lambda coefficient: self._settled(change(coefficient)))

    def _settled(self, coefficient: Coefficient) -> Coefficient:
        if isinstance(coefficient, Schedule):
            is_in_place = coefficient.duration == self._span.duration
            return coefficient if is_in_place else coefficient.over(*self._span[:2])
        expressions = coefficient.expressions
        if expressions.parameters or expressions.shape or self._free_duration is not None:
            return coefficient
        return coefficient.to_schedule(self._span)

    def _coefficients(self) -> list[Coefficient]:
        return [coefficient for _, coefficient in self._given]

    def _change(self, change: Callable[[Any], Coefficient]) -> None:
        """Replace each coefficient, such that those which were shared still are."""
        distinct = {id(f): f for f in [*self._coefficients(), self._s] if f is not None}
        changed = {key: change(coefficient) for key, coefficient in distinct.items()}
        self._given = [Term(operator, changed[id(f)]) for operator, f in self._given]
        self._s = changed.get(id(self._s))
        self._reference = None
        self._terms = tuple(merged(self._given))
        coefficients = [coefficient for _, coefficient in self._terms]
        self._dependence = Dependence(coefficients, self._span, self._free_duration)

    @classmethod
    def annealing(
        cls,
        initial: OperatorLike,
        final: OperatorLike,
        duration: float | ParameterExpression,
        schedule: Any = None,
        *,
        A: Any = None,
        B: Any = None,
        time: Parameter | None = None,
    ) -> "TimeDependentHamiltonian":
        """Return the sweep ``H(t) = A(s) initial + B(s) final``, where s follows a schedule.

        Args:
            initial: The Hamiltonian at s = 0, the driver.
            final: The Hamiltonian at s = 1, the problem.
            duration: The final time: a number, or an expression.
            schedule: s as a function of ``t / duration``, in any form that a coefficient can
                take. By default it is ``t / duration`` itself. Samples and splines that bring
                their own times may use real ones instead, from 0 to the duration. s may pause and
                go back.
            A: The weight of ``initial`` for s from 0 to 1, as a function, samples or a spline. By
                default it is ``1 - s``.
            B: The same for ``final``. By default it is s.
            time: The ``Parameter`` that stands for ``t / duration``, if ``schedule`` holds one.

        Returns:
            The Hamiltonian, whose ``s`` and ``problem`` are set.

        Raises:
            ValueError: If the operators differ in size, or the schedule's times end neither at 1
                nor at the duration.

        >>> pause = [(0, 0), (3, 0.6), (7, 0.6), (10, 1)]
        >>> TimeDependentHamiltonian.annealing("X", "Z", 10, pause).coefficients(5)
        array([0.4, 0.6])
        """
        driver, problem = read_hermitian(initial, "initial"), read_hermitian(final, "final")
        if driver.dim != problem.dim:
            raise ValueError(f"initial has {driver.dim} levels, but final has {problem.dim}.")
        if not isinstance(duration, ParameterExpression):
            duration = _checks.positive(duration, "duration")
        _check_time(time)
        sweep = cls.__new__(cls)
        sweep._set_span(0.0, duration, (), None)
        sweep._problem = problem
        sweep._weights = sweeps.read_weights(A, B)
        sweep._follow(driver, sweeps.read_schedule(schedule, duration, time))
        return sweep

    def _follow(self, driver: Hermitian, s: Coefficient) -> None:
        first, second = (sweeps.along(weight, s) for weight in self._weights)
        self._given, self._s = [Term(driver, first), Term(self._problem, second)], s
        self._settle()

    def with_schedule(self, schedule: Any) -> "TimeDependentHamiltonian":
        """Return the same annealing sweep with another schedule, given as to :meth:`annealing`.

        Args:
            schedule: s as a function of ``t / duration``.

        Returns:
            A sweep with the same operators, duration, A and B.

        Raises:
            ValueError: If this Hamiltonian was not made by :meth:`annealing`.

        >>> sweep = TimeDependentHamiltonian.annealing("X", "Z", 10)
        >>> float(sweep.with_schedule([0, 0.8, 1]).s(5))
        0.8
        """
        if self._s is None or self._reference is not None:
            raise ValueError("Only a sweep from TimeDependentHamiltonian.annealing has a schedule.")
        sweep = copy.copy(self)
        sweep._follow(self.operators[0], sweeps.read_schedule(schedule, self.duration, None))
        return sweep

    def with_controls(self, terms: Iterable[Any]) -> "TimeDependentHamiltonian":
        """Return this Hamiltonian plus fields that only help the state to follow it.

        Args:
            terms: The added terms, as the constructor takes them.

        Returns:
            The sum. Its ``reference`` is the Hamiltonian without them, so a run starts in the
            ground state of that, and reports the fidelity with it.

        >>> sweep = TimeDependentHamiltonian.annealing("X", "Z", 10)
        >>> sweep.with_controls([("Y", 0.1)]).reference is sweep
        True
        """
        self.require_single("with_controls")
        controls = TimeDependentHamiltonian(terms, self.duration, start=self.start)
        controls.require_single("with_controls")
        total = self + controls
        total._s, total._reference = self._s, self.reference
        return total

    @property
    def reference(self) -> "TimeDependentHamiltonian":
        """The Hamiltonian whose ground state counts: this one, without any added controls."""
        return self if self._reference is None else self._reference

    @property
    def operators(self) -> tuple[Hermitian, ...]:
        """The Hermitian ``H_k``. A complex term gives two."""
        return tuple(operator for operator, _ in self._given)

    @property
    def schedules(self) -> tuple[Schedule, ...]:
        """The real ``f_k``."""
        self.require_single("schedules")
        return tuple(coefficient for _, coefficient in self._given)

    @property
    def terms(self) -> tuple[Term, ...]:
        """Pairs of operators and coefficients, in which static terms and equal ones are merged."""
        return self._terms

    @property
    def s(self) -> Schedule | None:
        """An annealing sweep's s as a function of time, and None for other Hamiltonians."""
        self.require_single("s")
        return self._s if isinstance(self._s, Schedule) else None

    @property
    def problem(self) -> Hermitian | None:
        """An annealing sweep's final Hamiltonian, and None for other Hamiltonians."""
        return self._problem

    @property
    def dim(self) -> int:
        """The number of levels."""
        return self._given[0].operator.dim

    @property
    def num_qubits(self) -> int:
        """The number of qubits that hold the levels."""
        return self._given[0].operator.num_qubits

    @property
    def start(self) -> float:
        """The first time."""
        return self._span.start

    @property
    def duration(self) -> Any:
        """How long a run lasts: a number, an array if that varies in a batch, or an expression."""
        if self._free_duration is None:
            return self._span.duration
        if self._free_duration.parameters:
            return self._duration_expression
        return self._free_duration.values()[:, 0]

    @property
    def stop(self) -> Any:
        """The last time."""
        return self.start + self.duration

    @property
    def breakpoints(self) -> np.ndarray:
        """The breakpoints that were given, and the times of jumps, in ascending order."""
        given = np.asarray(self._span.breakpoints)
        found = np.concatenate([schedule.jumps for schedule in self.schedules])
        if len(given):
            found = found[[abs(given - time).min() > 1e-12 * self.duration for time in found]]
        points = np.union1d(given, found)
        return points[(points > self.start) & (points < self.stop)]

    @property
    def resolution(self) -> float:
        """The spacing at which functions were probed."""
        return self._span.duration / self._span.num_probes

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        """The parameters that have no value yet, in Qiskit's order and without the time."""
        return self._dependence.parameters

    @property
    def dependence(self) -> Dependence:
        """How the coefficients of ``terms`` depend on the parameters; the solvers use it."""
        return self._dependence

    @property
    def shape(self) -> tuple[int, ...]:
        """``(samples,)`` for a batch, and ``()`` for one Hamiltonian."""
        return self._dependence.shape

    def assign_parameters(self, values: Any) -> "TimeDependentHamiltonian":
        """Return a copy in which some or all of the parameters have values.

        Args:
            values: A mapping from parameters, their names or whole ``ParameterVector`` objects to
                values; or values for all of ``parameters``, in order. Arrays with one more axis,
                which comes first and counts the samples, make a batch.

        Returns:
            One Hamiltonian, or a batch in which ``batch[i]`` is sample i.

        Raises:
            ValueError: If a parameter is unknown, or the arrays differ in length.

        >>> height = Parameter("height")
        >>> ramp = TimeDependentHamiltonian(["Z", ("X", [0, height])], duration=10)
        >>> ramp.assign_parameters({height: [1, 2, 3]})
        TimeDependentHamiltonian(terms=2, dim=2, duration=10, batch=3)
        """
        assignment = as_assignment(self.parameters, values)
        return self._derived(lambda part: part.assign(assignment)) if assignment else self

    def __getitem__(self, index: Any) -> "TimeDependentHamiltonian":
        if not self.shape:
            raise TypeError("Only a batch of Hamiltonians can be indexed.")
        picked = np.arange(self.shape[0])[index]
        if picked.ndim > 1 or not picked.size:
            raise IndexError(f"The index must pick at least one sample, got shape {picked.shape}.")
        return self._derived(lambda part: part[picked])

    def _derived(self, change: Callable[[Any], Any]) -> "TimeDependentHamiltonian":
        """Return a copy in which all that holds parameters has been changed."""
        derived = copy.copy(self)
        if self._free_duration is not None:
            derived._free_duration = change(self._free_duration)
        derived._settle(lambda f: change(f) if isinstance(f, Formula) else f)
        return derived

    def require_bound(self, purpose: str) -> None:
        """Raise unless every parameter has a value.

        Args:
            purpose: What needs that, for the error message.

        Raises:
            ValueError: If one has none.
        """
        if self.parameters:
            names = ", ".join(parameter.name for parameter in self.parameters[:5])
            raise ValueError(
                f"{purpose} needs values for the parameters ({names}); use assign_parameters. If "
                "one of them is the time, say so with time=."
            )

    def require_single(self, purpose: str) -> None:
        """Raise unless this is one Hamiltonian with no free parameter.

        Args:
            purpose: What needs that, for the error message.

        Raises:
            ValueError: If it is a batch, or has a free parameter.
        """
        self.require_bound(purpose)
        if self.shape:
            raise ValueError(f"{purpose} needs one Hamiltonian, not a batch; pick one with [i].")

    def coefficients(self, times: ArrayLike) -> np.ndarray:
        """Return every ``f_k`` at some times.

        Args:
            times: One or more times within the run.

        Returns:
            An array of shape ``(*times.shape, len(operators))``.
        """
        times = _checks.real_array(times, "times")
        return np.stack([schedule(times) for schedule in self.schedules], axis=-1)

    def matrices(self, times: ArrayLike) -> np.ndarray:
        """Return the dense matrix of H at some times.

        Args:
            times: One or more times within the run.

        Returns:
            An array of shape ``(*times.shape, dim, dim)``.
        """
        return np.tensordot(self.coefficients(times), [op.matrix for op in self.operators], 1)

    def at(self, time: float) -> Hermitian:
        """Return H at one time, without a dense matrix if its terms have none.

        Args:
            time: A time within the run.

        Returns:
            The validated operator. Calling the Hamiltonian gives a Qiskit operator instead.
        """
        return weighted_sum(self.operators, self.coefficients(_checks.real(time, "time")).tolist())

    def __call__(self, time: float) -> SparsePauliOp | Operator:
        """Return H at one time: a ``SparsePauliOp`` if every term is one, else an ``Operator``."""
        operator = self.at(time)
        return operator.data.copy() if operator.is_pauli_sum else Operator(operator.matrix.copy())

    def __add__(self, other: Any) -> "TimeDependentHamiltonian":
        if isinstance(other, Real) and other == 0:  # how sum() starts
            return self
        total = copy.copy(self)
        if isinstance(other, TimeDependentHamiltonian):
            if self.start != other.start or not np.array_equal(self.duration, other.duration):
                raise ValueError("Only Hamiltonians with the same start and duration can be added.")
            added = other._given
            points = np.append(self._span.breakpoints, other._span.breakpoints)
            total._span = self._span._replace(breakpoints=points)
        else:
            one = Schedule.constant(1.0, *self._span[:2])
            added = [Term(read_hermitian(other, "An operator that is added"), one)]
        if added[0].operator.dim != self.dim:
            raise ValueError(f"Cannot add {added[0].operator.dim} levels to {self.dim}.")
        total._given, total._s = self._given + added, None
        total._problem = self._problem or getattr(other, "problem", None)
        total._settle()
        return total

    __radd__ = __add__

    def __mul__(self, factor: float) -> "TimeDependentHamiltonian":
        factor = _checks.real(factor, "The factor of a Hamiltonian")
        scaled = copy.copy(self)
        scaled._s = None
        scaled._settle(lambda coefficient: coefficient * factor)
        if self._reference is not None:
            scaled._reference = self._reference * factor
        if self._s is not None:
            scaled._s, scaled._weights = self._s, tuple(w * factor for w in self._weights)
        return scaled

    __rmul__ = __mul__

    def __neg__(self) -> "TimeDependentHamiltonian":
        return self * -1.0

    def __sub__(self, other: Any) -> "TimeDependentHamiltonian":
        return -(-self + other)

    def __repr__(self) -> str:
        parts = [f"terms={len(self._given)}", f"dim={self.dim}"]
        if self.start:
            parts.append(f"start={self.start:g}")
        if self._free_duration is None:
            parts.append(f"duration={self.duration:g}")
        if self.parameters:
            parts.append(f"parameters={len(self.parameters)}")
        if self.shape:
            parts.append(f"batch={self.shape[0]}")
        return f"TimeDependentHamiltonian({', '.join(parts)})"

    def _snapshots(self, weights: np.ndarray) -> "TimeDependentHamiltonian":
        """Return the Hamiltonian whose ``terms`` have row n of these weights at the time n."""
        span = Span(0.0, len(weights) - 1.0)
        pairs = zip(self.terms, weights.T, strict=True)
        terms = [(operator, through(None, column, span)) for (operator, _), column in pairs]
        return TimeDependentHamiltonian(terms, span.duration)

    def _copies(self, count: int) -> "TimeDependentHamiltonian":
        """Return ``1 ⊗ H``, which moves this many states that lie end to end in one vector."""
        copies = copy.copy(self)
        copies._given = [Term(side_by_side(operator, count), f) for operator, f in self._given]
        copies._settle()
        return copies


def _check_time(time: Any) -> None:
    if time is not None and not isinstance(time, Parameter):
        raise TypeError(f"time must be the Parameter that stands for the time, got {time!r}.")


def _require_stretchable(terms: list[Any], breakpoints: ArrayLike, resolution: Any) -> None:
    """Refuse whatever is tied to fixed times, since the duration is not known yet.

    Raises:
        ValueError: If there is any such thing.
    """
    for k, term in enumerate(terms):
        coefficient = term[1] if is_pair(term) else 1.0
        if is_matrix_function(term) or callable(coefficient) or np.ndim(coefficient) > 1:
            raise ValueError(
                f"When duration is a parameter, the coefficient of terms[{k}] must be a number, "
                "evenly spaced samples or an expression."
            )
    if np.size(breakpoints) or resolution is not None:
        raise ValueError("When duration is a parameter, leave out breakpoints and resolution.")
