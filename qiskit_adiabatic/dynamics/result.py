"""What :func:`~qiskit_adiabatic.evolve` returns."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from qiskit.quantum_info import DensityMatrix, Statevector

from ..algebra import OperatorLike
from ..linalg.matrix_free import MatrixFree
from .spectra.levels import ground_fidelities
from .systems.states import as_observable


@dataclass(frozen=True, eq=False, repr=False)
class Evolution:
    """The outcome of a finite-time run.

    For a batch of tracks every quantity is an array whose first axis counts the samples. The
    plural quantities follow the run through ``times``.

    Attributes:
        system: The track or time-dependent Hamiltonian that was run.
        method: How the run was computed.
        times: ``num_points`` even times from the start to the end; by default only the end.
        states: The state vectors or density matrices at those times, as one array.
    """

    system: Any
    method: str
    times: np.ndarray
    states: np.ndarray
    _fidelities: np.ndarray | None = None

    @property
    def is_mixed(self) -> bool:
        """Whether the states are density matrices."""
        return self.states.ndim == self.times.ndim + 2

    @property
    def duration(self) -> Any:
        """The time that the run takes."""
        return plain(self.times[..., -1])

    @property
    def final_state(self) -> Any:
        """A ``Statevector``, or a ``DensityMatrix`` after a mixed start or jump operators."""
        if self.times.ndim == 2:
            return self.states[:, -1]
        return (DensityMatrix if self.is_mixed else Statevector)(self.states[-1])

    @cached_property
    def fidelity(self) -> Any:
        """The probability of ending in the ground space of the last Hamiltonian."""
        return plain(self._ground_weights(slice(-1, None))[..., 0])

    @cached_property
    def fidelities(self) -> np.ndarray:
        """The probability of being in the instantaneous ground space, at each time."""
        return self._ground_weights(slice(None))

    def _ground_weights(self, points: slice) -> np.ndarray:
        if self._fidelities is None:  # an eigenproblem per time, so solved only on demand
            return ground_fidelities(self.system, self.times[points], self.states[points])
        return self._fidelities[..., points].clip(0, 1)

    def expectation(self, observable: OperatorLike) -> Any:
        """Return the mean of an observable in the final state."""
        return plain(self._means(observable, np.take(self.states, -1, self.times.ndim - 1)))

    def expectations(self, observable: OperatorLike) -> np.ndarray:
        """Return the mean of an observable at each time."""
        return self._means(observable, self.states)

    def _means(self, observable: OperatorLike, states: np.ndarray) -> np.ndarray:
        dim = states.shape[-1]
        operator = as_observable(observable, dim)
        if self.is_mixed:
            return np.einsum("...ij,ji->...", states, operator.matrix).real
        rows = states.reshape(-1, dim)
        images = (operator.matrix if dim <= 64 else MatrixFree(operator)) @ rows.T
        return np.einsum("ni,in->n", rows.conj(), images).real.reshape(states.shape[:-1])

    def __repr__(self) -> str:
        parts = [f"method={self.method!r}", f"dim={self.states.shape[-1]}"]
        mean = "mean_" * (self.times.ndim == 2)
        parts += [f"batch={len(self.times)}"] if mean else []
        parts += [f"{mean}duration={np.mean(self.duration):.6g}"]
        if self._fidelities is not None:
            parts += [f"{mean}fidelity={np.mean(self.fidelity):.6f}"]
        return f"Evolution({', '.join(parts)})"


def plain(array: np.ndarray) -> Any:
    """Return a batch's array as it is, and a single value as a float."""
    return array if np.ndim(array) else float(array)
