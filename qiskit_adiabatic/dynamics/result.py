"""What :func:`~qiskit_adiabatic.evolve` returns."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from qiskit.quantum_info import DensityMatrix, Statevector

from .. import _checks
from .._cached import cached_property
from .._kernels.threads import one_blas_thread
from ..algebra import OperatorLike
from ..algebra.operators import is_operator_list, read_only
from ..algebra.states import StateLike, as_state
from . import outcomes
from .spectra import ground_fidelities, spectrum
from .systems.states import Observable, probabilities, state_fidelities


@dataclass(frozen=True, eq=False, repr=False)
class Evolution:
    """The outcome of a finite-time run. Made by :func:`~qiskit_adiabatic.evolve`.

    For a batch every quantity is an array whose first axis counts the samples. The plural
    quantities follow the run through ``times``, and the singular ones belong to the last of those.

    Attributes:
        system: The track or time-dependent Hamiltonian that was run.
        method: The name of the method that computed the run.
        times: The times that were asked for; by default only the end.
        states: The state vectors or density matrices at those times, as one array. A run with
            ``observables`` keeps only the last.
        equation: The name of the equation that was solved.
        timing: How fast a track was followed.
        expectation_values: The means of ``observables``, as ``(observables, times)``, or None.

    >>> from qiskit_adiabatic import TimeDependentHamiltonian, evolve
    >>> result = evolve(TimeDependentHamiltonian.annealing("-X", "-Z", 20), num_points=3)
    >>> result.expectations(["X", "Z"]).round(1) + 0
    array([[1. , 0.7, 0. ],
           [0. , 0.7, 1. ]])
    """

    system: Any
    method: str
    times: np.ndarray
    states: np.ndarray
    _fidelities: np.ndarray | None = None
    _: KW_ONLY
    equation: str = "schrodinger"
    timing: Any = None
    expectation_values: np.ndarray | None = None
    _observables: tuple[Observable, ...] = ()
    _dims: tuple[int, ...] | None = None

    def __post_init__(self) -> None:
        for value in vars(self).values():
            if isinstance(value, np.ndarray):
                read_only(value)

    @property
    def _is_batch(self) -> bool:
        return self.times.ndim == 2

    @property
    def _last_states(self) -> np.ndarray:
        """The last state of each sample, with an axis of length one for the time."""
        return self.states[:, -1:] if self._is_batch else self.states[-1:]

    @property
    def _all_states(self) -> np.ndarray:
        """The states at all the times.

        Raises:
            ValueError: If they were not kept.
        """
        if self.states.shape[: self.times.ndim] != self.times.shape:
            raise ValueError(
                "This run kept only its observables and its last state. To keep every state, "
                "leave out observables=."
            )
        return self.states

    @property
    def is_mixed(self) -> bool:
        """Whether the states are density matrices."""
        return self.states.ndim == self.times.ndim + 2

    @property
    def duration(self) -> Any:
        """The time from the start to the last of ``times``."""
        return plain(self.times[..., -1] - getattr(self.system, "start", 0.0))

    @property
    def final_state(self) -> Any:
        """A ``Statevector``, or a ``DensityMatrix`` for a mixed state; for a batch, an array."""
        if self._is_batch:
            return self.states[:, -1].copy()
        kind = DensityMatrix if self.is_mixed else Statevector
        return kind(self.states[-1].copy(), self._dims)

    @cached_property
    def fidelity(self) -> Any:
        """The probability of ending in the ground space of the last Hamiltonian."""
        if self._fidelities is not None:
            return plain(self.fidelities[..., -1])
        return plain(self._ground_weights(self.times[..., -1:], self._last_states)[..., 0])

    @cached_property
    def fidelities(self) -> np.ndarray:
        """The probability of being in the instantaneous ground space, at each time."""
        if self._fidelities is not None:
            return read_only(self._fidelities.clip(0, 1))
        return self._ground_weights(self.times, self._all_states)

    def _ground_weights(self, times: np.ndarray, states: np.ndarray) -> np.ndarray:
        """Solve an eigenproblem for each time, which is why that waits until it is asked for."""
        hamiltonian, moments = self._instants(times)
        with one_blas_thread():
            flat = states.reshape(-1, *states.shape[times.ndim :])
            return read_only(ground_fidelities(hamiltonian, moments, flat).reshape(times.shape))

    def _instants(self, times: np.ndarray) -> tuple[Any, np.ndarray]:
        """Return one Hamiltonian, and times at which it is that of each sample at its times."""
        if not self._is_batch:
            return self.system.reference, times
        values = self.system.dependence.no_values()
        durations = self.system.dependence.durations(values)[:, None]
        fractions = (times - self.system.start) / np.where(durations > 0, durations, 1)
        weights = self.system.dependence.weights_at(values, fractions.clip(0, 1))
        return self.system._snapshots(weights.reshape(times.size, -1)), np.arange(times.size) + 0.0

    def fidelity_with(self, state: StateLike) -> Any:
        """Return the fidelity of the final state with another, ``(Tr sqrt(√σ ρ √σ))²``.

        Args:
            state: A state in any form that ``initial_state`` takes. An integer is a basis level.

        Returns:
            The fidelity, which for two vectors is their squared overlap.

        >>> from qiskit_adiabatic import TimeDependentHamiltonian, evolve
        >>> flip = TimeDependentHamiltonian([("X", np.pi / 2)], duration=1)
        >>> round(evolve(flip, initial_state=0).fidelity_with("1"), 9)
        1.0
        """
        target = as_state(state, self.system.dim, "state")
        return plain(state_fidelities(target, self._last_states, self.is_mixed)[..., 0])

    def fidelities_with(self, state: StateLike) -> np.ndarray:
        """Return the fidelity with another state at each time.

        Args:
            state: As for :meth:`fidelity_with`.

        Returns:
            An array in the shape of ``times``.
        """
        target = as_state(state, self.system.dim, "state")
        return state_fidelities(target, self._all_states, self.is_mixed)

    def level_fidelity(self, level: int) -> Any:
        """Return the probability of ending in one level of the last Hamiltonian.

        Args:
            level: Its number from the bottom, counted with multiplicity; 0 is the ground level.

        Returns:
            The probability of that level and all that are degenerate with it.

        >>> from qiskit_adiabatic import TimeDependentHamiltonian, evolve
        >>> sweep = TimeDependentHamiltonian.annealing("X", "Z", 50)
        >>> round(evolve(sweep, initial_state="+").level_fidelity(1), 3)
        1.0
        """
        level = _checks.integer(level, "level", 0, self.system.dim - 1)
        found = []
        for sample, time in enumerate(np.atleast_1d(self.times[..., -1])):
            system, timing, state = self.system, self.timing, self.states[-1]
            if self._is_batch:
                system, state = system[sample], self.states[sample, -1]
                timing = None if timing is None else timing.pick(sample)
            system = getattr(system, "reference", system)
            levels = spectrum(system, level + 1, times=[time], timing=timing)._whole_levels[0]
            members = next(multiplet for multiplet in levels.multiplets if level in multiplet)
            found.append(min(1.0, float(probabilities(levels.vectors[:, members], state).sum())))
        return np.array(found) if self._is_batch else found[0]

    def expectation(self, observable: OperatorLike) -> Any:
        """Return the mean of an operator in the final state.

        Args:
            observable: An operator, which need not be Hermitian; or a list of them.

        Returns:
            The mean, which is real for a Hermitian operator. A list gives an array, whose last
            axis runs over the operators.

        >>> from qiskit_adiabatic import TimeDependentHamiltonian, evolve
        >>> result = evolve(TimeDependentHamiltonian(["Z"], duration=1))
        >>> result.expectation(["X", "Z"]).round(9) + 0
        array([ 0., -1.])
        """
        if is_operator_list(observable):
            return np.stack([self.expectation(each) for each in observable], axis=-1)  # type: ignore[union-attr]
        reader = Observable(observable, self.system.dim)
        return plain(reader.means(self._last_states, self.is_mixed)[..., 0])

    def expectations(self, observable: OperatorLike) -> np.ndarray:
        """Return an operator's mean at each time.

        Args:
            observable: An operator, which need not be Hermitian; or a list of them. If the run
                kept only ``observables``, it must be among those.

        Returns:
            An array in the shape of ``times``; for a list, ``(operators, times)``.
        """
        if is_operator_list(observable):
            return np.stack([self.expectations(each) for each in observable], axis=-2)  # type: ignore[union-attr]
        reader = Observable(observable, self.system.dim)
        for k, recorded in enumerate(self._observables):
            if reader.equals(recorded) and self.expectation_values is not None:
                means = self.expectation_values[..., k, :]
                return (means.real if reader.is_hermitian else means).copy()
        return reader.means(self._all_states, self.is_mixed)

    @property
    def success_probability(self) -> Any:
        """The probability that measuring an anneal's final state gives an optimal solution."""
        problem = getattr(self.system, "problem", None)
        if not self._is_batch:
            return outcomes.success_probability(problem, self.states[-1])
        problem = outcomes.as_problem(problem)
        return np.array([outcomes.success_probability(problem, run[-1]) for run in self.states])

    def sample(self, shots: int, seed: Any = None) -> Any:
        """Measure an anneal's final state, and name the outcomes by the problem's variables.

        Args:
            shots: The number of measurements.
            seed: Fixes the random numbers.

        Returns:
            The samples and their energies; for a batch, a list with those of each run.

        Raises:
            ValueError: If the system is no annealing sweep towards a diagonal problem.

        >>> from qiskit_adiabatic import TimeDependentHamiltonian, evolve
        >>> samples = evolve(TimeDependentHamiltonian.annealing("-X", "Z", 50)).sample(10, seed=0)
        """
        problem = outcomes.as_problem(getattr(self.system, "problem", None))
        if not self._is_batch:
            return outcomes.sample(problem, self._final_probabilities(), shots, seed)
        generator = np.random.default_rng(seed)
        rows = [outcomes.basis_probabilities(run[-1]) for run in self.states]
        return [outcomes.sample(problem, row, shots, generator) for row in rows]

    def _final_probabilities(self) -> np.ndarray:
        return outcomes.basis_probabilities(self.states[-1])

    def __repr__(self) -> str:
        parts = [f"method={self.method!r}"]
        if self.equation != "schrodinger":
            parts.append(f"equation={self.equation!r}")
        parts.append(f"dim={self.system.dim}")
        prefix = "mean_" if self._is_batch else ""
        if self._is_batch:
            parts.append(f"batch={len(self.times)}")
        parts.append(f"{prefix}duration={np.mean(self.duration):.6g}")
        if self._fidelities is not None:
            parts.append(f"{prefix}fidelity={np.mean(self.fidelity):.6f}")
        return f"{type(self).__name__}({', '.join(parts)})"


def plain(array: np.ndarray) -> Any:
    """Return a batch's array as it is, and a single value as a Python number."""
    return array if np.ndim(array) else np.asarray(array).item()
