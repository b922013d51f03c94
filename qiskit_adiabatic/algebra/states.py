"""One validated form for whatever a user calls a state."""

from numbers import Integral
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from qiskit.circuit import QuantumCircuit
from qiskit.exceptions import QiskitError
from qiskit.quantum_info import DensityMatrix, Statevector
from scipy import sparse

from .. import _checks
from .operators import from_qutip

StateLike: TypeAlias = Statevector | DensityMatrix | QuantumCircuit | str | int | ArrayLike

_ROUNDING = 1e-6  # admits states that went through single precision


def as_state(state: StateLike, dim: int | None = None, name: str = "initial_state") -> np.ndarray:
    """Validate and copy a state.

    Args:
        state: A ``Statevector``, ``DensityMatrix``, circuit that prepares it, label such as
            ``"+0"``, vector, matrix or QuTiP object. With ``dim``, an integer is that basis level.
        dim: The number of levels that the state must have.
        name: What error messages call the argument.

    Returns:
        A complex vector of norm 1, or a complex matrix of trace 1.

    Raises:
        ValueError: If it is no state, or has another number of levels.

    >>> as_state(2, dim=3).real
    array([0., 0., 1.])
    """
    if isinstance(state, Integral) and dim is not None:
        level = _checks.integer(state, name, 0, dim - 1)
        return np.eye(1, dim, level, dtype=complex)[0]
    if isinstance(state, QuantumCircuit | str) and dim is not None:
        num_qubits = len(state) if isinstance(state, str) else state.num_qubits
        if num_qubits != (dim - 1).bit_length():
            raise ValueError(f"{name} must have {dim} levels, got {num_qubits} qubits.")
    array = _to_array(state, name)
    size = len(array) if dim is None else dim
    if array.shape not in ((size,), (size, size)):
        raise ValueError(f"{name} must have {size} levels, got shape {array.shape}.")
    norm = np.linalg.norm(array) if array.ndim == 1 else array.trace().real
    if not (abs(norm - 1) < _ROUNDING and np.isfinite(array).all()):
        raise ValueError(f"{name} must be finite and normalised, got norm {norm:.8g}.")
    if array.ndim == 2 and not _is_positive(array):
        raise ValueError(f"{name} must be Hermitian, with no negative eigenvalue.")
    return array / norm


def subsystem_dims(state: Any) -> tuple[int, ...] | None:
    """Return the sizes of a Qiskit state's subsystems, or None for a state that names none."""
    return state.dims() if isinstance(state, Statevector | DensityMatrix) else None


def _to_array(state: Any, name: str) -> np.ndarray:
    """Return the complex amplitudes or matrix entries, with a column made a vector."""
    try:
        if isinstance(state, str):
            state = Statevector.from_label(state)
        elif isinstance(state, QuantumCircuit):
            state = Statevector(state)
        state = from_qutip(state)
        array = np.array(state.toarray() if sparse.issparse(state) else state).astype(complex)
    except (QiskitError, TypeError, ValueError) as error:
        raise ValueError(f"{name} must be a quantum state: {error}") from None
    if array.ndim == 0:
        raise ValueError(f"{name} must be a quantum state, got {state!r}.")
    is_column = array.ndim == 2 and array.shape[1] == 1
    return array[:, 0] if is_column else array


def _is_positive(matrix: np.ndarray) -> bool:
    """Return whether a matrix is Hermitian with no negative eigenvalue, up to rounding."""
    if abs(matrix - matrix.conj().T).max() > _ROUNDING:
        return False
    try:
        np.linalg.cholesky(matrix + _ROUNDING * np.eye(len(matrix)))
    except np.linalg.LinAlgError:
        return False
    return True
