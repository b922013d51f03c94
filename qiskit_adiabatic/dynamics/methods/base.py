"""What a method is given, what it returns, and what it provides."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np

from ..equations import Equation
from ..systems.fields import MAX_FIELD_DIM, control_fields
from ..systems.hamiltonian import TimeDependentHamiltonian
from ..systems.states import Observable, check_levels, check_record, check_state_size, check_stored
from ..systems.track import Track


@dataclass(frozen=True, eq=False)
class Problem:
    """A validated run, or a batch of them.

    Attributes:
        system: A ``TimeDependentHamiltonian`` or a ``Track``, which may be a batch.
        timing: How fast a track is followed, or None.
        equation: The equation of motion.
        initial: The first state, of each sample or of all: ``(samples or 1, D)`` or
            ``(samples or 1, D, D)``. It may be a vector although the equation's states are mixed.
        times: When to record, as ``(samples, points)``. For a track, the last is always its end.
        observables: What to record in place of the states, if anything.
        tolerance: The error aimed for in the final state, in the Euclidean norm of its entries.
        progress: Whether a long run shows a bar.
        n_jobs: The number of joblib workers, for a method that shares out its own work.
        starts_in_ground_state: Whether ``initial`` is the ground state of the first Hamiltonian,
            and so moves with the parameters.
        needs_fidelities: Whether ``differentiate`` must give the final fidelities.
        cache: Where ``differentiate`` may keep what it can use again for other values.
    """

    system: Any
    timing: Any
    equation: Equation
    initial: np.ndarray
    times: np.ndarray
    observables: tuple[Observable, ...] = ()
    tolerance: float = 1e-9
    progress: bool = True
    n_jobs: int | None = None
    starts_in_ground_state: bool = False
    needs_fidelities: bool = False
    cache: dict[str, Any] = field(default_factory=dict)

    @property
    def num_samples(self) -> int:
        """The number of runs."""
        return len(self.times)

    @property
    def is_track(self) -> bool:
        """Whether the system is a track."""
        return isinstance(self.system, Track)

    @property
    def state_shape(self) -> tuple[int, ...]:
        """The shape of one state during the run."""
        dim = self.system.dim
        return (dim, dim) if self.equation.is_mixed else (dim,)

    def initial_states(self) -> np.ndarray:
        """Return every sample's first state, as a density matrix if the equation needs one."""
        states = self.initial
        check_state_size(self.system.dim, self.equation.is_mixed)
        if self.equation.is_mixed and states.ndim == 2:
            check_stored(states.size * self.system.dim, "Split the batch.")
            states = states[:, :, None] * states[:, None].conj()
        return np.broadcast_to(states, (self.num_samples, *self.state_shape))

    def hamiltonian(self, sample: int) -> TimeDependentHamiltonian:
        """Return one sample's H(t). For a track, those are its control fields."""
        system = self.system[sample] if self.system.shape else self.system
        if not self.is_track:
            return system
        check_levels(system.dim, MAX_FIELD_DIM)
        return control_fields(system, self.timing.pick(sample))

    def part(self, samples: slice) -> "Problem":
        """Return the problem of a range of the samples."""
        system = self.system[samples] if self.system.shape else self.system
        initial = self.initial[samples] if len(self.initial) > 1 else self.initial
        timing = self.timing.pick(samples) if self.is_track else None
        return replace(
            self, system=system, timing=timing, initial=initial, times=self.times[samples]
        )


@dataclass(frozen=True, eq=False)
class Solution:
    """What a method found. The first axis of every array counts the samples.

    Attributes:
        states: The states, as ``(samples, points, ...)``. A method that has recorded
            ``expectations`` may keep only the last point.
        fidelities: The weight of the ground space, as ``(samples, points)``, if it came for free.
        expectations: The observables' means, as ``(samples, observables, points)``. If there are
            none, ``evolve`` works them out from the states.
        details: Values for the further fields of ``result_type``.
        result_type: A subclass of ``Evolution`` to return in its place.
    """

    states: Any
    fidelities: np.ndarray | None = None
    expectations: np.ndarray | None = None
    details: dict[str, Any] = field(default_factory=dict)
    result_type: Any = None


# From the weights λ and μ of ``dJ = Re <λ, d state> + μ d fidelity``, either of which may be None,
# to the gradient of J as ``(samples, parameters)``. J must not depend on a global phase.
PullBack: TypeAlias = Callable[[np.ndarray | None, np.ndarray | None], np.ndarray]


@dataclass(frozen=True)
class Method:
    """A way to solve problems.

    Attributes:
        name: What users call it in ``method=``.
        refusal: Returns why a problem is not for this method, or None if it is.
        solve: Returns the solution, given the problem and the method's own keywords.
        keywords: The keywords of ``evolve`` that select this method, and are passed to ``solve``.
            If ``"n_jobs"`` is among them, the method finds that in the problem instead.
        tolerance: The default tolerance.
        differentiate: Given a problem whose system has free parameters, and a row of their values
            for each sample, returns the solution at the end and its ``PullBack``.
        gradient_refusal: Returns why a problem that it can solve has no gradient, or None.
        unitaries: Returns each sample's propagator, if that beats running every basis state.
    """

    name: str
    refusal: Callable[[Problem], str | None]
    solve: Callable[..., Solution]
    keywords: tuple[str, ...] = ()
    tolerance: float = 1e-9
    differentiate: Callable[[Problem, np.ndarray], tuple[Solution, PullBack]] | None = None
    gradient_refusal: Callable[[Problem], str | None] = lambda problem: None
    unitaries: Callable[[Problem], np.ndarray] | None = None


class Record:
    """Gathers what a problem asks for, as a method reaches each time.

    With observables it keeps their means and only the last state. A track's states are always
    kept, since its fidelities need them.
    """

    def __init__(self, problem: Problem) -> None:
        samples, self._points = problem.times.shape
        self._observables = () if problem.is_track else problem.observables
        self._is_mixed = problem.equation.is_mixed
        shape = (samples, 1 if self._observables else self._points, *problem.state_shape)
        check_record(
            problem.system.dim, self._is_mixed, problem.times.shape, len(self._observables)
        )
        self._states = np.empty(shape, complex)
        is_real = all(observable.is_hermitian for observable in self._observables)
        shape = (samples, len(self._observables), self._points)
        self._means = np.empty(shape, float if is_real else complex)

    def put(self, first_sample: int, first_point: int, states: np.ndarray) -> None:
        """Take a block of states, as ``(samples, points, ...)``."""
        samples = slice(first_sample, first_sample + states.shape[0])
        points = slice(first_point, first_point + states.shape[1])
        if not self._observables:
            self._states[samples, points] = states
        elif points.stop == self._points:
            self._states[samples, 0] = states[:, -1]
        for k, observable in enumerate(self._observables):
            self._means[samples, k, points] = observable.means(states, self._is_mixed)

    def solution(self) -> Solution:
        """Return all that was gathered."""
        return Solution(self._states, expectations=self._means if self._observables else None)
