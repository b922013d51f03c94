"""Commutators of Pauli sums on any number of qubits."""

import numpy as np
from qiskit.quantum_info import SparsePauliOp
from scipy import sparse

from .. import _checks

MAX_PRODUCT_LETTERS = 2**27
# What is left of terms that cancel, as a share of the largest product.
_ROUNDING = 1e-14


def commutator_times_i(first: SparsePauliOp, second: SparsePauliOp) -> SparsePauliOp:
    """Return ``i [first, second]``, which is Hermitian if both are.

    Only pairs of strings that anticommute are multiplied, so the work follows the size of the
    result, where Qiskit's ``commutator`` multiplies all pairs.

    Args:
        first: A Pauli sum.
        second: Another, on as many qubits.

    Returns:
        The Pauli sum, without repeated terms.

    >>> commutator_times_i(SparsePauliOp("Z"), SparsePauliOp("X")).to_list()
    [('Y', (-2+0j))]
    """
    left = sparse.csr_array(np.hstack([first.paulis.x, first.paulis.z]), dtype=np.int32)
    right = sparse.csr_array(np.hstack([second.paulis.z, second.paulis.x]), dtype=np.int32)
    _checks.within_limit(
        int(left.sum(axis=0) @ right.sum(axis=0)) * first.num_qubits,
        MAX_PRODUCT_LETTERS,
        "The number of Pauli letters in a commutator",
        "Use fewer terms or a lower order.",
    )
    crossings = (left @ right.T).tocoo()
    anticommute = crossings.data % 2 == 1
    if not anticommute.any():
        return SparsePauliOp("I" * first.num_qubits, 0)
    rows, columns = crossings.row[anticommute], crossings.col[anticommute]
    coeffs = 2j * first.coeffs[rows] * second.coeffs[columns]
    products = SparsePauliOp(first.paulis[rows].dot(second.paulis[columns]), coeffs)
    return products.simplify(atol=_ROUNDING * abs(coeffs).max(), rtol=0)
