"""Arrays of states: their limits of size, and what can be measured in them."""

from typing import Any

import numpy as np

from ... import _checks
from ..._cached import cached_property
from ...algebra import Hermitian, OperatorLike, as_hermitian
from ...algebra.operators import is_operator_list
from ...algebra.states import StateLike, as_state
from ...linalg.degeneracy import ground_size
from ...linalg.matrix_free import MatrixFree, check_qubits
from .terms import norm_bound, read_parts, weighted_sum

MAX_STORED = 2**27
MAX_MIXED_QUBITS = 10
_MAX_DENSE_OBSERVABLE_DIM = 64  # up to here a matrix is faster than preparing a Pauli sum


def check_stored(count: int, remedy: str) -> None:
    """Refuse a result that is too large to hold."""
    _checks.within_limit(count, MAX_STORED, "The count of numbers to store", remedy)


def check_levels(dim: int, limit: int) -> None:
    """Refuse a system that is too large."""
    _checks.within_limit(dim, limit, "The number of levels", "Use fewer qubits.")


def check_state_size(dim: int, is_mixed: bool) -> None:
    """Refuse a state vector, or a density matrix, with too many levels."""
    if is_mixed:
        check_qubits(dim, MAX_MIXED_QUBITS, "a density matrix")
    check_qubits(dim)


def check_record(dim: int, is_mixed: bool, shape: tuple[int, ...], num_observables: int) -> None:
    """Refuse to record ``(samples, points)`` states, or else means, if they are too many."""
    check_state_size(dim, is_mixed)
    samples, points = shape
    entries = dim**2 if is_mixed else dim
    per_sample = entries + points * num_observables if num_observables else entries * points
    remedy = "Lower num_points, split the batch, or record only observables."
    check_stored(samples * per_sample, remedy)


def as_observable(observable: OperatorLike, dim: int) -> Hermitian:
    """Return a Hermitian observable with this many levels."""
    operator = as_hermitian(observable, "observable")
    _require_levels(operator, dim, "observable")
    return operator


def _require_levels(operator: Hermitian, dim: int, name: str) -> None:
    if operator.dim != dim:
        raise ValueError(f"{name} must have {dim} levels, got {operator.dim}.")


class Observable:
    """An operator ``A + iB`` whose mean is wanted, with Hermitian A and B.

    Attributes:
        parts: A, and B unless the operator is Hermitian.
    """

    def __init__(self, operator: OperatorLike, dim: int, name: str = "observable") -> None:
        self.parts = [part for part in read_parts(operator, name) if part is not None]
        _require_levels(self.parts[0], dim, name)

    @property
    def is_hermitian(self) -> bool:
        """Whether the means are real."""
        return len(self.parts) == 1

    @cached_property
    def _products(self) -> list[Any]:
        if self.parts[0].dim <= _MAX_DENSE_OBSERVABLE_DIM:
            return [part.matrix for part in self.parts]
        return [MatrixFree(part) for part in self.parts]

    def images(self, vectors: np.ndarray, part: int = 0) -> np.ndarray:
        """Return A, or B, times each vector along the last axis."""
        columns = vectors.reshape(-1, vectors.shape[-1]).T
        return (self._products[part] @ columns).T.reshape(vectors.shape)

    def means(self, states: np.ndarray, is_mixed: bool) -> np.ndarray:
        """Return the mean in each of the vectors or density matrices along the last axes."""
        if is_mixed:
            values = [np.einsum("...ij,ji->...", states, part.matrix).real for part in self.parts]
        else:
            values = [
                np.vecdot(states, self.images(states, k)).real for k in range(len(self.parts))
            ]
        return values[0] if self.is_hermitian else values[0] + 1j * values[1]

    def equals(self, other: "Observable") -> bool:
        """Return whether two observables are the same operator, in whatever forms."""
        return len(self.parts) == len(other.parts) and all(
            norm_bound(weighted_sum(pair, [1, -1]).data) <= 1e-14 * norm_bound(pair[0].data)
            for pair in zip(self.parts, other.parts, strict=True)
        )

    def __getstate__(self) -> dict[str, Any]:
        return {"parts": self.parts}


def as_observables(observables: Any, dim: int) -> tuple[Observable, ...]:
    """Validate a list of operators, or one operator, or None."""
    if observables is None or (isinstance(observables, list | tuple) and not observables):
        return ()
    if not is_operator_list(observables):
        observables = [observables]
    return tuple(Observable(each, dim, f"observables[{k}]") for k, each in enumerate(observables))


def starting_state(state: StateLike | None, energies: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """Return the given state, or by default the ground state, which must then be unique."""
    if state is not None:
        return as_state(state, len(energies))
    count = ground_size(energies)
    if count > 1:
        raise ValueError(f"The ground level is {count} times degenerate; give initial_state.")
    return basis[:, 0].astype(complex)


def dagger(matrices: np.ndarray) -> np.ndarray:
    """Return the adjoint of each matrix."""
    return matrices.conj().swapaxes(-1, -2)


def probabilities(vectors: np.ndarray, states: np.ndarray) -> np.ndarray:
    """Return the probability of each orthonormal column in each state, pure or mixed."""
    if states.ndim < vectors.ndim:
        return abs(states[..., None, :].conj() @ vectors)[..., 0, :] ** 2
    return np.sum(vectors.conj() * (states @ vectors), axis=-2).real


def state_fidelities(target: np.ndarray, states: np.ndarray, is_mixed: bool) -> np.ndarray:
    """Return Uhlmann's fidelity of each state with a vector or a density matrix."""
    columns = as_columns(target, target.ndim == 2)
    if not is_mixed:
        return (abs(states.conj() @ columns) ** 2).sum(axis=-1).clip(0, 1)
    weights = np.linalg.eigvalsh(dagger(columns) @ states @ columns).clip(0)
    return (np.sqrt(weights).sum(axis=-1) ** 2).clip(0, 1)


def as_columns(states: np.ndarray, mixed: bool) -> np.ndarray:
    """Return A with ``A A†`` equal to each state, and as few columns as the ranks allow."""
    if not mixed:
        return states[..., None]
    weights, vectors = np.linalg.eigh(states)
    used = (weights > 1e-15).reshape(-1, weights.shape[-1]).any(axis=0)
    return (vectors * np.sqrt(weights.clip(0))[..., None, :])[..., used]


def from_columns(columns: np.ndarray, mixed: bool) -> np.ndarray:
    """Undo :func:`as_columns`."""
    return columns @ dagger(columns) if mixed else columns[..., 0]
