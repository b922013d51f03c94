"""Rotations as unitaries on states and as orthogonal matrices on Hamiltonian vectors."""

import numpy as np
from numpy.typing import ArrayLike
from qiskit.quantum_info import Operator
from scipy.linalg import schur

from .. import _checks
from ._coordinates import sparse_basis, to_vectors
from .gell_mann import MAX_BASIS_DIM
from .operators import OperatorLike, as_hermitian, check_dense

_ROUNDING = 1e-6  # admits a unitary that went through single precision


def rotation_unitary(axis: OperatorLike, theta: ArrayLike) -> np.ndarray:
    """Return the matrix ``exp(-i θ M / 2)``.

    Args:
        axis: The Hermitian operator M, of D levels.
        theta: The angle θ, or an array of angles.

    Returns:
        An array with the shape of ``theta``, followed by ``(D, D)``.

    >>> abs(rotation_unitary("X", np.pi)).round(12)
    array([[0., 1.],
           [1., 0.]])
    """
    values, vectors = as_hermitian(axis, "axis").eigh
    phases = np.exp(-0.5j * _checks.real_array(theta, "theta")[..., None, None] * values)
    return (vectors * phases) @ vectors.conj().T


def rotation_matrix(axis: OperatorLike, theta: float) -> np.ndarray:
    """Return the element of SO(D² − 1) that moves the vector of H to that of ``U H U†``.

    It is ``exp(θ A)`` with ``A_ij = -Σ_k C_ijk m_k``, for ``U = exp(-i θ M / 2)``.

    Args:
        axis: The Hermitian operator M, of up to 64 levels.
        theta: The angle θ.

    Returns:
        A real orthogonal matrix with D² − 1 rows.

    >>> (rotation_matrix("Z", np.pi / 2) @ [1, 0, 0]).round(12) + 0
    array([0., 1., 0.])
    """
    axis = as_hermitian(axis, "axis")
    dim = _checks.integer(axis.dim, "The number of levels of axis", 2, MAX_BASIS_DIM)
    unitary = rotation_unitary(axis, _checks.real(theta, "theta"))
    # Row (j, k) of the Kronecker product is U|j><k|U†, and each e_a has few entries.
    turned = sparse_basis(dim) @ np.kron(unitary.T, unitary.conj().T)
    return to_vectors(turned.reshape(-1, dim, dim)).T


def unitary_to_rotation(unitary: ArrayLike | Operator) -> tuple[np.ndarray, float]:
    """Return a unit axis vector and the smallest angle that give a unitary, up to its phase.

    Args:
        unitary: A matrix, or anything that ``Operator`` accepts, such as a gate or a circuit.

    Returns:
        The Gell-Mann vector of M, and the θ with which ``exp(-i θ M / 2)`` is the unitary.

    Raises:
        ValueError: If the matrix is not unitary.

    >>> from qiskit.circuit.library import SGate
    >>> axis, theta = unitary_to_rotation(SGate())
    >>> axis.round(12) + 0, round(theta / np.pi, 12)
    (array([0., 0., 1.]), 0.5)
    """
    check_dense(2 ** (getattr(unitary, "num_qubits", None) or 0))
    operator = Operator(unitary)
    if operator.dim[0] < 2 or not operator.is_unitary(atol=_ROUNDING):
        raise ValueError("unitary must be a unitary matrix of at least two levels.")
    triangle, vectors = schur(operator.data, output="complex")
    phases = np.angle(triangle.diagonal())
    # Each eigenphase in turn is taken as the lowest; the tightest bunch is the shortest rotation.
    branches = (phases - phases[:, None]) % (2 * np.pi)
    phases = branches[branches.var(axis=1).argmin()]
    vector = to_vectors((vectors * (-2 * phases)) @ vectors.conj().T)
    theta = float(np.linalg.norm(vector))
    if theta == 0:  # Any axis will do for the identity, so take the last diagonal one.
        vector[-1] = 1
        return vector, theta
    return vector / theta, theta
