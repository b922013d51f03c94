"""Whatever a user calls a state, as an array, and the checks of size that go with states."""

from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from qiskit import QuantumCircuit
from qiskit.exceptions import QiskitError
from qiskit.quantum_info import DensityMatrix, Statevector

from ... import _checks
from ...algebra import Hermitian, OperatorLike, as_hermitian
from ...linalg.eigensolver import tie

StateLike: TypeAlias = Statevector | DensityMatrix | QuantumCircuit | str | ArrayLike

MAX_STORED = 2**27
_ROUNDING = 1e-6  # admits states that went through single precision


def check_stored(count: int, remedy: str) -> None:
    """Refuse a result that is too large to hold."""
    _checks.within_limit(count, MAX_STORED, "The count of numbers to store", remedy)


def check_levels(dim: int, limit: int) -> None:
    """Refuse a system that is too large."""
    _checks.within_limit(dim, limit, "The number of levels", "Use fewer qubits.")


def as_observable(observable: OperatorLike, dim: int) -> Hermitian:
    """Return an observable with this many levels."""
    operator = as_hermitian(observable, "observable")
    if operator.dim != dim:
        raise ValueError(f"observable must have {dim} levels, got {operator.dim}.")
    return operator


def as_state(state: StateLike, dim: int) -> np.ndarray:
    """Return a normalised vector or density matrix with this many levels."""
    if isinstance(state, QuantumCircuit) and state.num_qubits != (dim - 1).bit_length():
        raise ValueError(f"initial_state must have {dim} levels, got {state.num_qubits} qubits.")
    try:
        state = Statevector.from_label(state) if isinstance(state, str) else state
        array = np.array(Statevector(state) if isinstance(state, QuantumCircuit) else state)
        array = array.astype(complex)
    except (QiskitError, TypeError, ValueError) as error:
        raise ValueError(f"initial_state must be a quantum state: {error}") from None
    array = array[:, 0] if array.shape == (dim, 1) else array
    if array.shape not in ((dim,), (dim, dim)):
        raise ValueError(f"initial_state must have {dim} levels, got shape {array.shape}.")
    norm = np.linalg.norm(array) if array.ndim == 1 else array.trace().real
    if not (abs(norm - 1) < _ROUNDING and np.isfinite(array).all()):
        raise ValueError(f"initial_state must be finite and normalised, got norm {norm:.8g}.")
    if array.ndim == 2 and (
        abs(array - array.conj().T).max() > _ROUNDING or np.linalg.eigvalsh(array)[0] < -_ROUNDING
    ):
        raise ValueError("initial_state must be Hermitian, with no negative eigenvalue.")
    return array / norm


def ground_size(energies: np.ndarray) -> int:
    """Return how many of the ascending levels share the lowest energy."""
    return int(np.sum(energies <= energies[0] + tie(energies[0], energies[-1])))


def starting_state(state: StateLike | None, energies: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """Return the given state, or by default the ground state."""
    if state is not None:
        return as_state(state, len(energies))
    if (count := ground_size(energies)) > 1:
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
