"""Tables with one real number for each of the 4ⁿ Pauli strings, and their matrices.

The string with the masks z and x has the place ``z * 2**n + x``. Place 0 is the identity.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from qiskit.quantum_info import PauliList, SparseObservable, SparsePauliOp

from ...algebra import OperatorLike, as_hermitian
from ...algebra.operators import expanded, is_operator_list
from ...algebra.paulis import masks_of, walsh_hadamard, y_phases


def traces(matrix: np.ndarray) -> np.ndarray:
    """Return Tr PM for every string P and a Hermitian matrix M."""
    rows, partners, phases = _layout(len(matrix))
    return (phases * walsh_hadamard(matrix[partners, rows])).real.ravel()


def weighted_sum(table: np.ndarray) -> np.ndarray:
    """Return the matrix Σ ``table[P]`` P."""
    dim = round(len(table) ** 0.5)
    rows, partners, phases = _layout(dim)
    return walsh_hadamard(phases * table.reshape(dim, dim))[rows, partners]


def places_of(terms: SparsePauliOp) -> np.ndarray:
    """Return the place of each string of a Pauli sum."""
    masks = masks_of(terms)
    return masks.z * 2**terms.num_qubits + masks.x


def label_of(place: int, num_qubits: int) -> str:
    """Return Qiskit's label for the string in a place."""
    z, x = divmod(int(place), 2**num_qubits)
    return "".join("IXZY"[(x >> q & 1) + 2 * (z >> q & 1)] for q in reversed(range(num_qubits)))


def read_terms(terms: OperatorLike | Sequence[OperatorLike]) -> list[SparsePauliOp]:
    """Return the operators that each get a coefficient: a list's items, or one sum's strings."""
    if isinstance(terms, SparseObservable):
        terms = expanded(terms, "terms")
    if isinstance(terms, SparsePauliOp):
        # Strings keep their order, and one whose coefficient is zero still counts.
        labels = [label for label in terms.paulis.to_labels() if set(label) != {"I"}]
        items: Any = list(dict.fromkeys(labels))
    elif isinstance(terms, PauliList) or is_operator_list(terms):
        items = terms
    else:
        items = [terms]
    sums = [as_hermitian(item, "terms").paulis for item in items]
    widths = sorted({each.num_qubits for each in sums})
    if len(widths) != 1:
        raise ValueError(
            f"terms must be operators on one number of qubits, got {widths or 'none'}."
        )
    return sums


@lru_cache(2)
def _layout(dim: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the rows as a column, each row's partner under each flip, and each string's phase."""
    flips = np.arange(dim)
    rows = flips[:, None]
    return rows, rows ^ flips, y_phases(flips, rows)
