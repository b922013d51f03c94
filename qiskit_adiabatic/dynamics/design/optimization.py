"""The search for the parameters that make a protocol work best."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from qiskit.circuit import Parameter, ParameterVector
from scipy.optimize import Bounds

from ... import _checks
from ..._kernels.threads import one_blas_thread
from ..._lbfgs import Stall, lbfgs
from ..._progress import progress_bar
from ...algebra import OperatorLike
from ...algebra.operators import read_only
from ...algebra.states import StateLike
from ...exceptions import AccuracyWarning, warn
from .. import problems
from ..systems.hamiltonian import TimeDependentHamiltonian
from ..systems.parameters import as_assignment, as_values
from ..systems.schedules.formulas import Formula
from ..systems.timings import Timing
from ..systems.track import Track
from .gradients import Evaluator
from .objectives import Mean, from_target

NUM_KNOTS = 20
MAX_KNOTS = 10**5
# Ten iterations that lower the infidelity by less than a thousandth of itself end the search.
_STALL = Stall(patience=10, relative=1e-3)
_STALL_OF_A_MEAN = Stall(patience=10, absolute=1e-9, relative=1e-7)  # which has no natural zero
_GOAL_PER_TOLERANCE = 10  # A smaller infidelity could be the solver's error.
_TOLERANCES = (1e-12, 1e-7)  # the range of those that follow from a goal
_REFINEMENT, _FEWEST_KNOTS = 3, 2  # An anneal is optimised at 2, 6 and then 20 knots.
_MEMORY = 30  # past steps in L-BFGS; they cost little beside a run
_NUDGE = 1e-2  # the share of the way towards a random start, to leave a stationary point


@dataclass(frozen=True, eq=False, repr=False)
class OptimizedSchedule:
    """The best protocol that was found. Made by :func:`optimize_schedule`.

    Attributes:
        system: The system with the best values, ready for ``evolve``.
        timing: A track's timing, with the best values.
        parameters: The parameters that were varied.
        values: Their best values. For an annealing sweep these are s at the inner knots.
        fidelity: The fidelity reached, or None if an observable was minimised.
        value: The fidelity, or the observable's mean.
        history: The same at the start and after each iteration.
        initial_values: The values from which the search began.
        converged: False if the search ran out of iterations.

    >>> best = optimize_schedule(TimeDependentHamiltonian.annealing("-X", "-Z", 3), num_knots=4)
    >>> best
    OptimizedSchedule(fidelity=1.000000, parameters=4, iterations=..., converged=True)
    """

    system: Any
    timing: Timing | None
    parameters: tuple[Parameter, ...]
    values: np.ndarray
    fidelity: float | None
    value: float
    history: np.ndarray
    initial_values: np.ndarray
    converged: bool
    _unbound: Any

    @property
    def initial_system(self) -> Any:
        """The system with the values from which the search began."""
        return _bound(self._unbound, self.parameters, self.initial_values)

    def __repr__(self) -> str:
        figure = (
            f"value={self.value:.6g}" if self.fidelity is None else f"fidelity={self.value:.6f}"
        )
        sizes = f"parameters={len(self.values)}, iterations={len(self.history) - 1}"
        return f"OptimizedSchedule({figure}, {sizes}, converged={self.converged})"


def optimize_schedule(
    system: TimeDependentHamiltonian | Track,
    target: Any = None,
    *,
    timing: Timing | None = None,
    observable: OperatorLike | None = None,
    num_knots: int | None = None,
    initial_values: Any = None,
    bounds: Any = None,
    smoothness: float = 0.0,
    initial_state: StateLike | None = None,
    jump_operators: Sequence[Any] = (),
    subspace: Sequence[int] | None = None,
    infidelity: float | None = None,
    max_iterations: int = 1000,
    num_starts: int = 1,
    seed: Any = 0,
    method: str = "auto",
    tolerance: float | None = None,
    progress: bool = True,
    **settings: Any,
) -> OptimizedSchedule:
    """Minimise ``1 - fidelity + smoothness × roughness`` over a system's parameters.

    SciPy's L-BFGS-B follows the gradients of :func:`value_and_gradient` to a local optimum.

    Args:
        system: A system with parameters, or an annealing sweep without any, whose s is then varied
            between its two ends. For a batch that still has free parameters, the mean over the
            samples is optimised, which makes a protocol robust.
        target: A state: a ``Statevector``, ``DensityMatrix``, label, level or vector. Or a gate: a
            ``Gate``, circuit, ``Operator``, Pauli label or unitary matrix, which may have fewer
            levels than the system. By default, the final ground space.
        timing: How fast a track is followed. It may hold parameters too.
        observable: Minimise the mean of this operator, in place of the infidelity.
        num_knots: For an annealing sweep, the number of evenly spaced inner points at which s is
            varied; by default 20.
        initial_values: Where to begin, as an array or a mapping. By default an annealing sweep
            begins from its own schedule, and other systems from random values within the bounds.
        bounds: ``(low, high)`` for all parameters, one such pair for each, or a mapping from
            parameters or whole vectors to pairs. None is no limit. For s the default is (0, 1).
        smoothness: The weight of the roughness, which is ``∫ (df/du)² du`` summed over the
            coefficients f that hold parameters, where ``u = t / duration``.
        initial_state: As for ``evolve``; by default the ground state.
        jump_operators: As for ``evolve``.
        subspace: The levels on which a gate acts; by default the lowest.
        infidelity: Stop once the loss is this small; by default ten times the tolerance.
        max_iterations: The most iterations to take. Running out of them issues a warning.
        num_starts: The most searches to make. All but the first begin from random values, and the
            best counts.
        seed: Fixes the random starts.
        method: ``"auto"``, or the name of a method that has gradients.
        tolerance: The error aimed for in each run's final state. By default it is 1e-9, or a
            tenth of ``infidelity`` up to 1e-7.
        progress: Whether a long search shows a bar.
        **settings: Further keywords of ``evolve`` that an equation or a method reads.

    Returns:
        The best system, its values, its fidelity and the course of the search.

    Raises:
        ValueError: If there is nothing to vary, the start is out of bounds, or a setting would be
            ignored.

    >>> pulse = ParameterVector("pulse", 4)
    >>> qubit = TimeDependentHamiltonian([("Z", 0.1), ("X", pulse[:2]), ("Y", pulse[2:])], 5)
    >>> round(optimize_schedule(qubit, target="X", bounds=(-3, 3)).fidelity, 6)
    1.0
    """
    system = problems.read_system(system, timing)
    if observable is not None and (target is not None or infidelity is not None):
        raise ValueError("With observable, leave out target and infidelity.")
    sweep = None  # an annealing sweep whose own schedule is the only hint where to start
    if not system.parameters and getattr(system, "problem", None) is not None:
        num_knots = NUM_KNOTS if num_knots is None else num_knots
        num_knots = _checks.integer(num_knots, "num_knots", 1, MAX_KNOTS)
        own_values = _inner_values(system, num_knots)
        if initial_values is None:
            sweep = system
        system = _with_knots(system, num_knots)
        bounds = (min(0, *own_values), max(1, *own_values)) if bounds is None else bounds
    elif num_knots is not None:
        raise ValueError("num_knots is for an annealing sweep without parameters; leave it out.")
    smoothness = _checks.positive(smoothness, "smoothness", or_zero=True)
    if smoothness and isinstance(system, Track):
        raise ValueError("smoothness is for the coefficients of a Hamiltonian; leave it out.")
    max_iterations = _checks.integer(max_iterations, "max_iterations")
    num_starts = _checks.integer(num_starts, "num_starts")
    objective = from_target(target, system.dim, subspace)
    if observable is not None:
        objective = Mean(observable, system.dim)
    if infidelity is not None:
        infidelity = _checks.positive(infidelity, "infidelity", or_zero=True)
        if tolerance is None:
            tolerance = float(np.clip(infidelity / _GOAL_PER_TOLERANCE, *_TOLERANCES))
    settings = problems.given(settings | {"jump_operators": jump_operators})

    def loss_of(candidate: Any) -> _Loss:
        options = (initial_state, settings, method, tolerance, progress)
        evaluate = Evaluator(candidate, timing, objective, *options)
        return _Loss(evaluate, candidate, smoothness, is_fidelity=observable is None)

    with one_blas_thread(), progress_bar(None, "Optimising", progress) as bar:
        loss = loss_of(system)
        parameters = loss.evaluate.parameters
        limits = _read_bounds(parameters, bounds)
        goal = _GOAL_PER_TOLERANCE * loss.evaluate.tolerance if infidelity is None else infidelity
        if observable is not None:
            goal = -np.inf
        descend = partial(_descend, goal=goal, max_iterations=max_iterations, bar=bar)
        generator = np.random.default_rng(seed)
        attempts: list[_Attempt] = []
        for given in [initial_values] + [None] * (num_starts - 1):
            if sweep is not None and not attempts:
                attempts.append(_coarse_to_fine(sweep, loss, limits, loss_of, descend))
            else:
                first = _starting_point(loss, parameters, given, limits, goal, generator)
                attempts.append(descend(loss, first, limits))
            if attempts[-1].loss <= goal:
                break
    first, best, current, history, converged = min(attempts, key=lambda attempt: attempt.loss)
    if not converged:
        warn(
            f"The search was still improving after {max_iterations} iterations, at a loss of "
            f"{current:.3g}. Raise max_iterations, or pass its values as initial_values.",
            AccuracyWarning,
        )

    return OptimizedSchedule(
        _bound(system, parameters, best),
        None if timing is None else _bound(timing, parameters, best),
        parameters,
        read_only(best.copy()),
        history[-1] if observable is None else None,
        history[-1],
        read_only(np.array(history)),
        read_only(first),
        converged,
        system,
    )


def _bound(owner: Any, parameters: tuple[Parameter, ...], values: np.ndarray) -> Any:
    """Return a system or a timing with its share of the values."""
    if len(owner.parameters) == len(parameters):
        return owner.assign_parameters(values)
    return owner.assign_parameters(values[[parameters.index(p) for p in owner.parameters]])


class _Loss:
    """What L-BFGS minimises. It remembers its latest point, at which it is often asked again."""

    def __init__(
        self, evaluate: Evaluator, system: Any, smoothness: float, is_fidelity: bool
    ) -> None:
        self.evaluate, self.system = evaluate, system
        self.smoothness, self.is_fidelity = smoothness, is_fidelity
        self._point = b""

    def __call__(self, values: np.ndarray) -> tuple[float, np.ndarray]:
        if values.tobytes() != self._point:
            rows = values[None].repeat(math.prod(self.system.shape), axis=0)
            figures, gradients = self.evaluate(rows)
            self._figure = float(figures.sum()) / len(rows)
            loss, gradient = self._figure, gradients.sum(axis=0) / len(rows)
            if self.is_fidelity:
                loss, gradient = 1 - loss, -gradient
                self._figure = min(self._figure, 1.0)
            if self.smoothness:
                roughness, slopes = _roughness(self.system, rows)
                loss += self.smoothness * roughness
                gradient += self.smoothness * slopes
            self._point, self._result = values.tobytes(), (loss, gradient)
        return self._result

    def figure(self, values: np.ndarray) -> float:
        """Return the fidelity or the mean, without the penalty."""
        self(values)
        return self._figure


class _Attempt(NamedTuple):
    """One descent: where it began and ended, and the figure of merit on the way."""

    first: np.ndarray
    best: np.ndarray
    loss: float
    history: list[float]
    converged: bool


def _descend(
    loss: _Loss, first: np.ndarray, limits: Bounds, goal: float, max_iterations: int, bar: Any
) -> _Attempt:
    history = [loss.figure(first)]

    def report(values: np.ndarray, current: float) -> None:
        history.append(loss.figure(values))
        bar.set_postfix_str(f"loss {current:.3g}")
        bar.update()
        if current <= goal:
            raise StopIteration

    best, current, _, converged = lbfgs(
        loss,
        first,
        max_iterations=max_iterations,
        stall=_STALL if loss.is_fidelity else _STALL_OF_A_MEAN,
        bounds=limits,
        memory=_MEMORY,
        loss_tolerance=1e-15,
        gradient_tolerance=1e-12,
        report=report,
    )
    if len(history) == 1 or history[-1] != loss.figure(best):
        history.append(loss.figure(best))
    return _Attempt(first, best, current, history, converged or current <= goal)


def _roughness(hamiltonian: TimeDependentHamiltonian, rows: np.ndarray) -> tuple[float, np.ndarray]:
    """Return the mean over the samples of ``Σ ∫ (df/du)² du``, and its gradient."""
    total, gradient = 0.0, np.zeros(rows.shape)
    for _, formula in hamiltonian.terms:
        if isinstance(formula, Formula) and formula.expressions.parameters:
            samples = hamiltonian.dependence.runs(formula, rows)
            pieces = formula.pieces(samples, 0.0, for_gradient=True)
            # The integrals of the products of the slopes of two powers.
            i, j = np.ogrid[: pieces.coeffs.shape[1], : formula.degree + 1]
            products = i * j / np.maximum(i + j - 1, 1)
            moments = pieces.coeffs @ products / (pieces.stops - pieces.starts)[:, None]
            total += np.vdot(moments[:, : len(i)], pieces.coeffs)
            slopes = formula.pull_back_pieces(samples, pieces, 2 * moments)
            hamiltonian.dependence.add_gradient(gradient, formula, rows, slopes)
    return total / len(rows), gradient.mean(axis=0)


def _inner_values(sweep: TimeDependentHamiltonian, count: int) -> np.ndarray:
    """Return a sweep's s at evenly spaced inner knots."""
    if sweep.s is None:
        raise ValueError("This sum of Hamiltonians has no one schedule; give it parameters.")
    return sweep.s.at_fractions(np.linspace(0, 1, count + 2)[1:-1])


def _with_knots(sweep: Any, count: int) -> TimeDependentHamiltonian:
    """Return the sweep with a parameter for s at each inner knot."""
    first, last = sweep.s.ends
    return sweep.with_schedule([first, *ParameterVector("s", count), last])


def _coarse_to_fine(
    sweep: Any, loss: _Loss, limits: Bounds, loss_of: Callable, descend: Callable
) -> _Attempt:
    """Optimise s at a third of the knots first, and go on from there.

    Many knots at once often end in a jagged local optimum, which a few cannot form.

    Returns:
        The whole search, from the sweep's own schedule.
    """
    own = _inner_values(sweep, len(limits.lb)).clip(limits.lb, limits.ub)
    count = len(own) // _REFINEMENT
    if count < _FEWEST_KNOTS:
        return descend(loss, own, limits)
    widest = Bounds(np.full(count, limits.lb.min()), np.full(count, limits.ub.max()))
    coarse = _coarse_to_fine(sweep, loss_of(_with_knots(sweep, count)), widest, loss_of, descend)
    best_coarse = sweep.with_schedule([sweep.s.ends[0], *coarse.best, sweep.s.ends[1]])
    refined = _inner_values(best_coarse, len(own)).clip(limits.lb, limits.ub)
    own_loss, own_figure = loss(own)[0], loss.figure(own)
    if own_loss <= loss(refined)[0]:
        return descend(loss, own, limits)
    fine = descend(loss, refined, limits)
    return fine._replace(first=own, history=[own_figure, *coarse.history[1:], *fine.history[1:]])


def _read_bounds(parameters: Sequence[Parameter], bounds: Any) -> Bounds:
    """Return the limits of each parameter.

    Raises:
        ValueError: If they are no pairs, or a lower limit is above an upper one.
    """
    table = np.full((len(parameters), 2), None)
    if isinstance(bounds, Bounds):
        bounds = np.stack(np.broadcast_arrays(bounds.lb, bounds.ub), axis=-1)
    row_of = {parameter: row for row, parameter in enumerate(parameters)}
    entries = bounds.items() if hasattr(bounds, "items") else [(None, bounds)]
    for key, pairs in entries if bounds is not None else []:
        rows: Any = slice(None)
        if key is not None:
            zeros = np.zeros(len(key)) if isinstance(key, ParameterVector) else 0
            rows = [row_of[p] for p in as_assignment(parameters, {key: zeros}, "bounds")]
        pairs = np.array(pairs, object)
        if pairs.shape not in [(2,), (1, 2), table[rows].shape]:
            raise ValueError("bounds must be (low, high), or one such pair for each parameter.")
        table[rows] = pairs
    low, high = np.where(np.equal(table, None), [-np.inf, np.inf], table).astype(float).T  # type: ignore[call-overload]
    if not (low <= high).all():
        raise ValueError("bounds must have each lower limit at or below its upper limit.")
    return Bounds(low, high)


def _starting_point(
    loss: _Loss, parameters: Sequence[Parameter], given: Any, limits: Bounds, goal: float, seed: Any
) -> np.ndarray:
    """Return the given values, or random ones. A point without a slope is left for one nearby.

    Raises:
        ValueError: If the given values are out of bounds, or more than one set.
    """
    low = np.where(np.isfinite(limits.lb), limits.lb, np.minimum(limits.ub, 1) - 2)
    high = np.where(np.isfinite(limits.ub), limits.ub, np.maximum(low, -1) + 2)
    random = low + (high - low) * np.random.default_rng(seed).uniform(0.25, 0.75, len(low))
    if given is None:
        return random
    values = as_values(parameters, given, "initial_values")
    if values.ndim != 1 or (values < limits.lb).any() or (values > limits.ub).any():
        raise ValueError("initial_values must be one value for each parameter, within bounds.")
    current, gradient = loss(values)
    # No drive at all is a common guess, and often the worst point, from which no slope leads.
    is_stationary = current > goal and abs(gradient).max() < 1e-8
    return values + _NUDGE * (random - values) if is_stationary else values
