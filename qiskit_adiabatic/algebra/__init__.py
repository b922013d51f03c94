"""The su(D) algebra behind Hamiltonian vectors, and the operators that the package accepts."""

from .gell_mann import gell_mann_basis, operator_to_vector, structure_constants, vector_to_operator
from .operators import Hermitian, OperatorLike, as_hermitian
from .rotations import rotation_matrix, rotation_unitary, unitary_to_rotation

__all__ = [
    "Hermitian",
    "OperatorLike",
    "as_hermitian",
    "gell_mann_basis",
    "operator_to_vector",
    "rotation_matrix",
    "rotation_unitary",
    "structure_constants",
    "unitary_to_rotation",
    "vector_to_operator",
]
