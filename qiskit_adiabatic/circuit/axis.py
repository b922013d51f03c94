"""What a gate needs to know of its axis: a name, and an exact factorisation of its rotations."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from functools import wraps
from itertools import compress
from typing import NamedTuple, TypeVar
from weakref import WeakKeyDictionary

import numpy as np
from qiskit.quantum_info import PauliList, SparsePauliOp
from scipy.sparse.csgraph import connected_components

from .. import _checks
from ..algebra import Hermitian
from ..algebra.operators import MAX_DENSE_DIM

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


def _labels(terms: SparsePauliOp) -> list[str]:
    """Return ``terms.paulis.to_labels()`` in a fraction of its time."""
    codes = terms.paulis.x + np.uint8(2) * terms.paulis.z
    return [row.tobytes().decode() for row in np.frombuffer(b"IXZY", np.uint8)[codes[:, ::-1]]]


@_once_per_axis
def name_and_label(axis: Hermitian) -> tuple[str, str]:
    """Return a gate name that differs between axes, as Qiskit's caches need, and a short label."""
    paulis, labels = axis.paulis.paulis, _labels(axis.paulis)
    order = np.array(sorted(range(len(labels)), key=labels.__getitem__))
    weights = axis.paulis.coeffs.real[order] + 0.0
    content = np.concatenate([paulis.x, paulis.z], axis=1)[order].tobytes() + weights.tobytes()
    digest = hashlib.sha256(str(axis.dim).encode() + content).hexdigest()[:16]
    text = "".join(
        f"{weight:+.3g}".removesuffix("1" if abs(weight) == 1 else "") + labels[index]
        for index, weight in zip(order[:9].tolist(), weights[:9].tolist(), strict=True)
    ).removeprefix("+")
    return f"hrot_{digest}", f"R[{text if len(text) <= 16 else 'M#' + digest[:4]}]"


@_once_per_axis
def factorise(axis: Hermitian) -> list[PauliStep | BasisStep]:
    """Return steps whose product is ``exp(-i theta axis / 2)`` exactly, for every angle.

    Terms that commute with all others rotate on their own. Each remaining group is diagonalised
    on the qubits that it touches, as V†, rotations about Z strings, V.
    """
    terms, groups = axis.paulis, _groups(axis.paulis)
    sizes = np.bincount(groups)
    steps: list[PauliStep | BasisStep] = []
    steps += compress(_pauli_steps(terms, range(axis.num_qubits)), sizes[groups] == 1)
    for index in np.flatnonzero(sizes > 1):
        x, z, coeffs = (a[groups == index] for a in (terms.paulis.x, terms.paulis.z, terms.coeffs))
        qubits = np.flatnonzero((x | z).any(axis=0)).tolist()
        what = "The number of levels that a group of non-commuting terms in the axis acts on"
        _checks.within_limit(2 ** len(qubits), MAX_DENSE_DIM, what, "Split the rotation up.")
        local = SparsePauliOp(PauliList.from_symplectic(z[:, qubits], x[:, qubits]), coeffs)
        values, vectors = Hermitian(local, 2 ** len(qubits)).eigh
        steps.append(BasisStep(vectors.conj().T, qubits))
        steps += _diagonal_steps(values, qubits)
        steps.append(BasisStep(vectors, qubits))
    return steps


def _groups(terms: SparsePauliOp) -> np.ndarray:
    """Number the terms so that those with different numbers commute."""
    if len(terms) > _MAX_COMPARED_TERMS:
        return np.arange(len(terms)) * (not terms.paulis.x.any())
    crossings = terms.paulis.x.astype(np.float32) @ terms.paulis.z.T.astype(np.float32)
    links = (crossings + crossings.T) % 2
    return connected_components(links, directed=False)[1] if links.any() else np.arange(len(terms))


def walsh_hadamard(values: np.ndarray) -> np.ndarray:
    """Return the diagonal of the Z strings with these weights. Up to a factor, it inverts too."""
    for _ in range(len(values).bit_length() - 1):
        values = np.concatenate([values[::2] + values[1::2], values[::2] - values[1::2]])
    return values


def _diagonal_steps(values: np.ndarray, qubits: Sequence[int]) -> Iterator[PauliStep]:
    """Yield the Z strings of a traceless diagonal."""
    values = walsh_hadamard(values / len(values))
    for mask in np.flatnonzero(abs(values) > 1e-15 * abs(values).max()).tolist():
        used = [qubit for bit, qubit in enumerate(qubits) if mask >> bit & 1]
        yield PauliStep("Z" * len(used), used, float(values[mask]))


def _pauli_steps(terms: SparsePauliOp, qubits: Sequence[int]) -> Iterator[PauliStep]:
    for label, weight in zip(_labels(terms), terms.coeffs.real.tolist(), strict=True):
        used = [qubit for qubit, letter in zip(qubits, label[::-1], strict=True) if letter != "I"]
        yield PauliStep(label[::-1].replace("I", ""), used, weight)
