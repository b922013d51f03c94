"""Pauli strings as pairs of bit masks, and the Walsh–Hadamard transform that goes with them."""

from typing import NamedTuple

import numpy as np
from qiskit.quantum_info import PauliList, SparsePauliOp

from .. import _checks

MAX_MASK_QUBITS = 62  # the bits of a positive int64
# A weight this far below the largest is the rounding error of a transform.
NEGLIGIBLE_WEIGHT = 1e-15
_POWERS_OF_MINUS_I = np.array([1, -1j, -1, 1j])


class PauliMasks(NamedTuple):
    """The operator Σ_k ``coeffs[k]`` Z^``z[k]`` X^``x[k]``, in which bit q stands for qubit q.

    Term k has one entry in each row r, in column ``r ^ x[k]``. It is ``coeffs[k]``, negated if
    ``r & z[k]`` has an odd number of bits. As Y = −i ZX, the coefficients hold a −i for each Y.

    Attributes:
        x: The qubits that each term flips, as int64.
        z: The qubits whose value gives each term's sign, as int64.
        coeffs: The complex coefficients.
    """

    x: np.ndarray
    z: np.ndarray
    coeffs: np.ndarray


def masks_of(terms: SparsePauliOp) -> PauliMasks:
    """Return the masks of a Pauli sum, term for term."""
    remedy = "Use fewer qubits."
    _checks.within_limit(terms.num_qubits, MAX_MASK_QUBITS, "The number of qubits", remedy)
    bits = 1 << np.arange(terms.num_qubits)
    x = terms.paulis.x @ bits
    z = terms.paulis.z @ bits
    return PauliMasks(x, z, terms.coeffs * y_phases(x, z))


def masks_of_matrix(matrix: np.ndarray) -> PauliMasks:
    """Return the masks of a dense matrix on whole qubits, without its negligible terms."""
    dim = len(matrix)
    rows, columns = np.nonzero(matrix)
    flips, flip_of_entry = np.unique(rows ^ columns, return_inverse=True)
    diagonals = np.zeros((dim, len(flips)), complex)
    diagonals[rows, flip_of_entry] = matrix[rows, columns]
    coeffs = walsh_hadamard(diagonals).T / dim
    flip_of_term, z = np.nonzero(abs(coeffs) > NEGLIGIBLE_WEIGHT * abs(coeffs).max(initial=0))
    return PauliMasks(flips[flip_of_term], z, coeffs[flip_of_term, z])


def to_pauli_sum(masks: PauliMasks, num_qubits: int) -> SparsePauliOp:
    """Return the Pauli sum that has these masks."""
    bits = 1 << np.arange(num_qubits)
    strings = PauliList.from_symplectic(masks.z[:, None] & bits > 0, masks.x[:, None] & bits > 0)
    return SparsePauliOp(strings, masks.coeffs / y_phases(masks.x, masks.z))


def y_phases(x: np.ndarray, z: np.ndarray) -> np.ndarray:
    """Return the factors that turn Z^z X^x into the Hermitian string with these masks."""
    return _POWERS_OF_MINUS_I[np.bitwise_count(x & z) % 4]


def parity_signs(integers: np.ndarray) -> np.ndarray:
    """Return −1.0 where an integer has an odd number of bits set, and 1.0 elsewhere."""
    return 1.0 - 2.0 * (np.bitwise_count(integers) & 1)


def walsh_hadamard(values: np.ndarray) -> np.ndarray:
    """Return the diagonal of the sum of Z strings with these weights, along the first axis.

    Entry r of the result is Σ_z (−1)^(r·z) ``values[z]``. Doing it twice multiplies by the length.

    Args:
        values: The weights, in an array whose first axis is a power of two long.

    Returns:
        An array of the same shape.

    >>> walsh_hadamard(np.array([0, 1, 0, 0]))
    array([ 1, -1,  1, -1])
    """
    for _ in range(len(values).bit_length() - 1):
        even, odd = values[::2], values[1::2]
        values = np.concatenate([even + odd, even - odd])
    return values
