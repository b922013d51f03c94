"""What a gate needs to know of its axis: a name, and an exact factorisation of its rotations."""

import hashlib
from collections.abc import Callable, Iterator
from functools import wraps
from typing import NamedTuple, TypeVar
from weakref import WeakKeyDictionary

import numpy as np
from qiskit.quantum_info import PauliList, SparsePauliOp
from scipy.sparse.csgraph import connected_components

from ..algebra import Hermitian, as_hermitian

T = TypeVar("T")
_MAX_COMPARED_TERMS = 5000  # longer sums are not searched pair by pair for commuting parts


class PauliStep(NamedTuple):
    """A rotation by ``weight * theta`` about a Pauli string; an empty one is a global phase."""

    label: str  # one letter for each of the qubits, in their order
    qubits: list[int]
    weight: float


class BasisStep(NamedTuple):
    """A change of basis that does not depend on the angle."""

    matrix: np.ndarray
    qubits: list[int]


def _once_per_axis(function: Callable[[Hermitian], T]) -> Callable[[Hermitian], T]:
    results: WeakKeyDictionary[Hermitian, T] = WeakKeyDictionary()

    @wraps(function)
    def cached(axis: Hermitian) -> T:
        if axis not in results:
            results[axis] = function(axis)
        return results[axis]

    return cached


@_once_per_axis
def name_and_label(axis: Hermitian) -> tuple[str, str]:
    """Return a gate name that differs between axes, as Qiskit's caches need, and a short label."""
    terms = axis.paulis.sort()
    weights = terms.coeffs.real + 0.0
    content = np.hstack([terms.paulis.x, terms.paulis.z]).tobytes() + weights.tobytes()
    digest = hashlib.sha256(str(axis.dim).encode() + content).hexdigest()[:16]
    text = "".join(
        f"{weight:+.3g}".removesuffix("1" if abs(weight) == 1 else "") + label
        for label, weight in zip(terms.paulis[:8].to_labels(), weights, strict=False)
    ).removeprefix("+")
    return f"hrot_{digest}", f"R[{text if len(text) <= 16 else 'M#' + digest[:4]}]"


@_once_per_axis
def factorise(axis: Hermitian) -> list[PauliStep | BasisStep]:
    """Return steps whose product is ``exp(-i theta axis / 2)`` exactly, for every angle.

    Terms that commute with all others rotate on their own. Each remaining group is diagonalised
    on the qubits that it touches, as V†, rotations about Z strings, V.
    """
    terms = axis.paulis
    if len(terms) > _MAX_COMPARED_TERMS:
        groups = np.arange(len(terms)) * (not terms.paulis.x.any())
    else:
        crossings = terms.paulis.x.astype(np.float32) @ terms.paulis.z.T.astype(np.float32)
        groups = connected_components((crossings + crossings.T) % 2, directed=False)[1]
    sizes = np.bincount(groups)
    alone = sizes[groups] == 1
    steps: list[PauliStep | BasisStep] = []
    if alone.any():
        steps += _pauli_steps(terms[alone], np.arange(axis.num_qubits))
    for index in np.flatnonzero(sizes > 1):
        group = terms[groups == index]
        x, z = group.paulis.x, group.paulis.z
        qubits = np.flatnonzero((x | z).any(axis=0))
        local = SparsePauliOp(PauliList.from_symplectic(z[:, qubits], x[:, qubits]), group.coeffs)
        values, vectors = as_hermitian(local).eigh
        steps.append(BasisStep(vectors.conj().T, qubits.tolist()))
        steps += _pauli_steps(as_hermitian(np.diag(values)).paulis, qubits)
        steps.append(BasisStep(vectors, qubits.tolist()))
    return steps


def _pauli_steps(terms: SparsePauliOp, qubits: np.ndarray) -> Iterator[PauliStep]:
    for label, places, weight in terms.to_sparse_list():
        yield PauliStep(label, qubits[list(places)].tolist(), float(weight.real))
