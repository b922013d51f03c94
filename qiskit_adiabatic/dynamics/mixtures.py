"""Results whose state is held as a mixture of vectors, because its matrix may be too large."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np
from qiskit.quantum_info import DensityMatrix

from .._cached import cached_property
from .._kernels.threads import one_blas_thread
from ..algebra import OperatorLike
from ..algebra.operators import is_operator_list, read_only
from ..algebra.states import StateLike, as_state
from ..linalg import LevelSolver
from . import outcomes
from .result import Evolution, plain
from .systems.fields import Drive
from .systems.hamiltonian import TimeDependentHamiltonian
from .systems.states import Observable, check_state_size, check_stored
from .systems.track import Track

# From vectors as rows, and the index of each one's time, to a quadratic form's value in each.
Reader: TypeAlias = Callable[[np.ndarray, np.ndarray], np.ndarray]


class Average(NamedTuple):
    """A mean at each of some times, and its standard error."""

    mean: np.ndarray
    error: np.ndarray


class Mixture(Protocol):
    """The state of one run at each of its times, as ``ρ = Σ v v†``.

    Attributes:
        probabilities: The diagonal of ρ at the last time.
    """

    probabilities: np.ndarray

    def average(self, reader: Reader, first_point: int) -> Average:
        """Return ``Σ reader(v)`` at each time from this one on."""

    def density_matrices(self, first_point: int) -> np.ndarray:
        """Return ρ at each time from this one on."""


def read_observable(observable: Observable, states: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Return an observable's mean in each vector. With the observable given, this is a reader."""
    return observable.means(states, is_mixed=False)


def read_success(optimal: np.ndarray, states: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Return the weight of some basis states in each vector."""
    return (abs(states[:, optimal]) ** 2).sum(axis=1)


def _read_overlap(target: np.ndarray, states: np.ndarray, points: np.ndarray) -> np.ndarray:
    return abs(states @ target.conj()) ** 2


class _GroundWeights:
    """The reader of the weight of the ground space, which it finds once for each time."""

    def __init__(
        self, hamiltonian: TimeDependentHamiltonian, times: np.ndarray, first: int
    ) -> None:
        check_stored(hamiltonian.dim * (len(times) - first), "Use fewer times.")
        solver = LevelSolver(hamiltonian.operators)
        weights = hamiltonian.coefficients(times)
        self._spaces = {k: solver.solve(weights[k], 1).vectors for k in range(first, len(times))}

    def __call__(self, states: np.ndarray, points: np.ndarray) -> np.ndarray:
        weights = np.empty(len(points))
        for point in np.unique(points).tolist():
            overlaps = states[points == point].conj() @ self._spaces[point]
            weights[points == point] = (abs(overlaps) ** 2).sum(axis=1)
        return weights


def _read_on_track(drive: Drive, times: np.ndarray, states: np.ndarray, points: np.ndarray) -> Any:
    # A track is also recorded at its end, which may come after the times that were asked for.
    return drive.fidelities(times.take(points, mode="clip").clip(0, drive.edges[-1]), states)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class MixtureEvolution(Evolution):
    """An ``Evolution`` that forms density matrices only if ``states`` or ``final_state`` is read.

    Those two stop at 10 qubits. Everything else works at any size.
    """

    _mixtures: tuple[Mixture, ...]

    @property  # type: ignore[misc]  # a field of the base, made lazy
    def states(self) -> np.ndarray:
        """The density matrices at all the times."""
        return self._density_matrices(0)

    @states.setter
    def states(self, nothing: Any) -> None:
        """Take the None that the constructor of ``Evolution`` stores."""

    @property
    def is_mixed(self) -> bool:
        """Always true."""
        return True

    @property
    def _last_states(self) -> np.ndarray:
        return self._density_matrices(self._last)

    @property
    def final_state(self) -> Any:
        """The ``DensityMatrix`` at the last time; for a batch, an array."""
        matrices = self._last_states[..., 0, :, :]
        return matrices if self._is_batch else DensityMatrix(matrices, self._dims)

    @property
    def fidelity(self) -> Any:
        """The probability of ending in the ground space of the last Hamiltonian."""
        return plain(self._fidelity.mean.clip(0, 1))

    @property
    def fidelities(self) -> np.ndarray:
        """The probability of being in the instantaneous ground space, at each time."""
        return self._all_fidelities.mean.clip(0, 1)

    def fidelity_with(self, state: StateLike) -> Any:
        """Return the fidelity of the final state with another.

        Args:
            state: A state in any form that ``initial_state`` takes.

        Returns:
            The fidelity.
        """
        target = as_state(state, self.system.dim, "state")
        if target.ndim == 2:
            return super().fidelity_with(target)
        return plain(self._overlaps(target, self._last).mean[..., 0])

    def fidelities_with(self, state: StateLike) -> np.ndarray:
        """Return the fidelity with another state, at each time.

        Args:
            state: A state in any form that ``initial_state`` takes.

        Returns:
            The fidelities.
        """
        target = as_state(state, self.system.dim, "state")
        if target.ndim == 2:
            return super().fidelities_with(target)
        return self._overlaps(target, 0).mean

    def expectation(self, observable: OperatorLike) -> Any:
        """Return the mean of an operator in the final state.

        Args:
            observable: An operator, which need not be Hermitian; or a list of them.

        Returns:
            The mean. A list gives an array, whose last axis runs over the operators.
        """
        return plain(self._means(observable, self._last).mean[..., 0])

    def expectations(self, observable: OperatorLike) -> np.ndarray:
        """Return the mean of an operator at each time.

        Args:
            observable: An operator, which need not be Hermitian; or a list of them.

        Returns:
            The means; for a list, as ``(operators, times)``.
        """
        return self._means(observable, 0).mean

    @property
    def success_probability(self) -> Any:
        """The probability that measuring an anneal's final state gives an optimum."""
        optimal = outcomes.as_problem(getattr(self.system, "problem", None))._optimal_states
        totals = [mixture.probabilities[optimal].sum() for mixture in self._mixtures]
        return plain(self._joined(totals).clip(0, 1))

    def sample(self, shots: int, seed: Any = None) -> Any:
        """Measure an anneal's final state, and name the outcomes by the problem's variables.

        Args:
            shots: The number of measurements.
            seed: Fixes the random numbers.

        Returns:
            The samples and their costs; for a batch, a list with those of each run.
        """
        problem, generator = getattr(self.system, "problem", None), np.random.default_rng(seed)
        drawn = [
            outcomes.sample(problem, m.probabilities, shots, generator) for m in self._mixtures
        ]
        return drawn if self._is_batch else drawn[0]

    @property
    def _last(self) -> int:
        return self.times.shape[-1] - 1

    def _joined(self, per_sample: list[Any]) -> np.ndarray:
        return np.array(per_sample if self._is_batch else per_sample[0])

    def _density_matrices(self, first_point: int) -> np.ndarray:
        check_state_size(self.system.dim, is_mixed=True)
        count = self.times.shape[-1] - first_point
        check_stored(len(self._mixtures) * count * self.system.dim**2, "Read expectations instead.")
        return self._joined([m.density_matrices(first_point)[:count] for m in self._mixtures])

    def _average(self, reader_of: Callable[[int], Reader], first_point: int) -> Average:
        """Return the average of each sample's reader, from a point on."""
        count = self.times.shape[-1] - first_point
        with one_blas_thread():
            found = [m.average(reader_of(n), first_point) for n, m in enumerate(self._mixtures)]
        means = self._joined([each.mean[:count] for each in found])
        errors = self._joined([each.error[:count] for each in found])
        return Average(read_only(means), read_only(errors))

    def _means(self, observable: Any, first_point: int) -> Average:
        if is_operator_list(observable):
            means, errors = zip(*(self._means(op, first_point) for op in observable), strict=True)
            return Average(np.stack(means, axis=-2), np.stack(errors, axis=-2))
        return self._mean_of(Observable(observable, self.system.dim), first_point)

    def _mean_of(self, observable: Observable, first_point: int) -> Average:
        return self._average(lambda sample: partial(read_observable, observable), first_point)

    def _overlaps(self, target: np.ndarray, first_point: int) -> Average:
        return self._average(lambda sample: partial(_read_overlap, target), first_point)

    @cached_property
    def _fidelity(self) -> Average:
        mean, error = self._average(partial(self._ground_reader, self._last), self._last)
        return Average(mean[..., 0], error[..., 0])

    @cached_property
    def _all_fidelities(self) -> Average:
        return self._average(partial(self._ground_reader, 0), 0)

    def _ground_reader(self, first_point: int, sample: int) -> Reader:
        system = self.system[sample] if self._is_batch else self.system
        times = self.times[sample] if self._is_batch else self.times
        if isinstance(system, Track):
            return partial(_read_on_track, Drive(system, self.timing.pick(sample)), times)
        return _GroundWeights(system.reference, times, first_point)
