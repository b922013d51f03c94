"""What a run of quantum trajectories returns."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ....algebra import OperatorLike
from ....algebra.states import StateLike, as_state
from ...mixtures import Average, MixtureEvolution
from ...outcomes import as_problem
from ...result import plain
from ...systems.states import Observable
from .ensemble import Ensemble


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class TrajectoryEvolution(MixtureEvolution):
    """The mean of many quantum trajectories. It has all that an ``Evolution`` has, and errors.

    The trajectories' states are kept if they take 128 MB at most. Beyond that, asking for anything
    but the ``observables``, the success probability or samples runs the same trajectories again.

    Attributes:
        num_trajectories: The number of trajectories in each run.

    >>> from qiskit_adiabatic import TimeDependentHamiltonian, evolve
    >>> idle = TimeDependentHamiltonian(["Z"], duration=1)
    >>> lower = [[0, 1], [0, 0]]
    >>> result = evolve(idle, initial_state=1, jump_operators=[lower], num_trajectories=400, seed=0)
    >>> abs(result.expectation("Z") - (1 - 2 / np.e)) < 2 * result.errors.expectation("Z")
    True
    """

    num_trajectories: int
    _mixtures: tuple[Ensemble, ...]

    @property
    def errors(self) -> "StandardErrors":
        """The standard errors, under the same names as the means."""
        return StandardErrors(self)

    @property
    def jumps(self) -> Any:
        """The ``trajectory``, ``time`` and ``operator`` of every jump; for a batch, a list."""
        ends = np.ravel(self.times[..., -1])
        found = [
            m.jumps[m.jumps["time"] <= end] for m, end in zip(self._mixtures, ends, strict=True)
        ]
        return found if self._is_batch else found[0]

    @property
    def trajectories(self) -> np.ndarray:
        """The state vector of each trajectory at each time, as ``(trajectories, times, D)``."""
        return self._joined([m.vectors(0)[:, : self._last + 1] for m in self._mixtures])

    def _mean_of(self, observable: Observable, first_point: int) -> Average:
        for index, recorded in enumerate(self._observables):
            if observable.equals(recorded):
                mean, error = self._recorded(index, first_point)
                return Average(mean.real if observable.is_hermitian else mean, error)
        return super()._mean_of(observable, first_point)

    def _recorded(self, index: int, first_point: int) -> Average:
        """Return the average of one of the readers that were applied in the first run."""
        points = slice(first_point, self._last + 1)
        found = [mixture.averages[index] for mixture in self._mixtures]
        means = self._joined([each.mean[points] for each in found])
        return Average(means, self._joined([each.error[points] for each in found]))


@dataclass(frozen=True, eq=False, repr=False)
class StandardErrors:
    """The standard errors of the means of a ``TrajectoryEvolution``, under the same names.

    Each is the spread among the trajectories over the root of their number. For a complex mean it
    is that of the real and imaginary parts together.

    >>> from qiskit_adiabatic import TimeDependentHamiltonian, evolve
    >>> sweep = TimeDependentHamiltonian.annealing("X", "Z", 10)
    >>> result = evolve(sweep, jump_operators=[("Z", 0.05)], num_trajectories=400, seed=0)
    >>> round(result.errors.fidelity, 2)
    0.02
    """

    _result: TrajectoryEvolution

    @property
    def fidelity(self) -> Any:
        """The error of the final weight of the ground space."""
        return plain(self._result._fidelity.error)

    @property
    def fidelities(self) -> np.ndarray:
        """The error of that weight at each time."""
        return self._result._all_fidelities.error

    @property
    def success_probability(self) -> Any:
        """The error of the probability of an optimum."""
        result = self._result
        as_problem(getattr(result.system, "problem", None))
        return plain(result._recorded(len(result._observables), result._last).error[..., 0])

    @property
    def expectation_values(self) -> np.ndarray | None:
        """The errors of the means of ``observables``, as ``(observables, times)``, or None."""
        errors = [self._result._recorded(k, 0).error for k in range(len(self._result._observables))]
        return np.stack(errors, axis=-2) if errors else None

    def expectation(self, observable: OperatorLike) -> Any:
        """Return the error of an operator's final mean.

        Args:
            observable: An operator, which need not be Hermitian; or a list of them.

        Returns:
            The error, in the shape of the mean.
        """
        return plain(self._result._means(observable, self._result._last).error[..., 0])

    def expectations(self, observable: OperatorLike) -> np.ndarray:
        """Return the error of an operator's mean at each time.

        Args:
            observable: An operator, which need not be Hermitian; or a list of them.

        Returns:
            The errors, in the shape of the means.
        """
        return self._result._means(observable, 0).error

    def fidelity_with(self, state: StateLike) -> Any:
        """Return the error of the final fidelity with a pure state.

        Args:
            state: A pure state.

        Returns:
            The error.
        """
        return plain(self._overlap_errors(state, self._result._last)[..., 0])

    def fidelities_with(self, state: StateLike) -> np.ndarray:
        """Return the error of the fidelity with a pure state at each time.

        Args:
            state: A pure state.

        Returns:
            The errors.
        """
        return self._overlap_errors(state, 0)

    def _overlap_errors(self, state: StateLike, first_point: int) -> np.ndarray:
        target = as_state(state, self._result.system.dim, "state")
        if target.ndim == 2:
            raise ValueError(
                "state must be pure: a mixed one's fidelity is no mean of trajectories."
            )
        return self._result._overlaps(target, first_point).error

    def __repr__(self) -> str:
        return f"StandardErrors(num_trajectories={self._result.num_trajectories})"
