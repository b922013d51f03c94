"""What a gate needs to know of its axis: a name, and an exact factorisation of its rotations."""

import hashlib
from collections.abc import Callable
from functools import cache, wraps
from itertools import compress
from typing import NamedTuple, TypeVar
from weakref import WeakKeyDictionary

import numpy as np
from qiskit.quantum_info import PauliList, SparsePauliOp, pauli_basis
from scipy.sparse.csgraph import connected_components

from .. import _checks
from ..algebra import Hermitian
from ..algebra.operators import MAX_DENSE_DIM
from ..algebra.paulis import NEGLIGIBLE_WEIGHT, walsh_hadamard

T = TypeVar("T")
_MAX_COMPARED_TERMS = 5000  # longer sums are not searched pair by pair for commuting parts
_TABLED_DIMS = 2, 4, 8  # for these, one product gives a matrix's terms faster than Qiskit does
_MAX_LABEL_LENGTH = 16
_MAX_LABEL_TERMS = _MAX_LABEL_LENGTH // 2  # each takes a sign and at least one letter
_LETTERS = np.frombuffer(b"IXZY", np.uint8)  # by x + 2z


class PauliStep(NamedTuple):
    """A rotation by ``weight * theta`` about a Pauli string; an empty one is a global phase."""

    label: str  # one letter for each of the qubits, in their order
    qubits: list[int]
    weight: float


class BasisStep(NamedTuple):
    """A change of basis that does not depend on the angle."""

    matrix: np.ndarray
    qubits: list[int]


class Block(NamedTuple):
    """Terms that do not commute among themselves, on just the qubits that they touch."""

    axis: Hermitian
    qubits: list[int]

    def steps(self) -> list[PauliStep | BasisStep]:
        """Return the rotation as V†, rotations about Z strings, and V."""
        values, vectors = self.axis.eigh
        weights = walsh_hadamard(values / len(values))
        steps: list[PauliStep | BasisStep] = [BasisStep(vectors.conj().T, self.qubits)]
        for mask in np.flatnonzero(abs(weights) > NEGLIGIBLE_WEIGHT * abs(weights).max()).tolist():
            used = [qubit for bit, qubit in enumerate(self.qubits) if mask >> bit & 1]
            steps.append(PauliStep("Z" * len(used), used, float(weights[mask])))
        return [*steps, BasisStep(vectors, self.qubits)]


def _once_per_axis(function: Callable[[Hermitian], T]) -> Callable[[Hermitian], T]:
    """Keep a function's result for as long as its axis lives."""
    results: WeakKeyDictionary[Hermitian, T] = WeakKeyDictionary()

    @wraps(function)
    def cached(axis: Hermitian) -> T:
        result = results.get(axis)
        if result is None:
            result = results[axis] = function(axis)
        return result

    return cached


@_once_per_axis
def name_and_label(axis: Hermitian) -> tuple[str, str]:
    """Return a gate name that differs between axes, as Qiskit's caches need, and a short label."""
    labels, weights = _sorted_terms(axis)
    content = f"{axis.dim}{''.join(labels)}".encode() + weights.tobytes()
    digest = hashlib.sha256(content).hexdigest()[:16]
    text = f"M#{digest[:4]}"
    if len(labels) <= _MAX_LABEL_TERMS:
        written = "".join(map(_written_term, labels, weights.tolist())).removeprefix("+")
        if len(written) <= _MAX_LABEL_LENGTH:
            text = written
    return f"hrot_{digest}", f"R[{text}]"


@_once_per_axis
def commuting_parts(axis: Hermitian) -> tuple[list[PauliStep], list[Block]]:
    """Split an axis into the terms that commute with all others, and blocks of the rest."""
    terms = axis.paulis
    groups = _groups(terms)
    sizes = np.bincount(groups)
    alone = (sizes[groups] == 1).tolist()
    strings = compress(zip(_labels(terms), terms.coeffs.real.tolist(), strict=True), alone)
    blocks = [_block(terms, groups == group) for group in np.flatnonzero(sizes > 1)]
    return [_pauli_step(label, weight) for label, weight in strings], blocks


@_once_per_axis
def factorise(axis: Hermitian) -> list[PauliStep | BasisStep]:
    """Return steps whose product is ``exp(-i theta axis / 2)`` exactly, for every angle."""
    strings, blocks = commuting_parts(axis)
    return [*strings, *(step for block in blocks for step in block.steps())]


def _labels(terms: SparsePauliOp) -> list[str]:
    """Return ``terms.paulis.to_labels()`` in a fraction of its time."""
    codes = terms.paulis.x + np.uint8(2) * terms.paulis.z
    text = _LETTERS[codes[:, ::-1]].tobytes().decode()
    width = codes.shape[1]
    return [text[start : start + width] for start in range(0, len(text), width)]


@cache
def _pauli_table(num_qubits: int) -> tuple[list[str], np.ndarray]:
    """Return all labels in order, and the matrix from a flattened operator to their weights."""
    strings = pauli_basis(num_qubits)
    matrices = np.array(strings.to_matrix()).reshape(len(strings), -1)
    return strings.to_labels(), matrices.conj() / 2**num_qubits


def _sorted_terms(axis: Hermitian) -> tuple[list[str], np.ndarray]:
    """Return the labels in alphabetical order, and their weights."""
    if not axis.is_pauli_sum and axis.dim in _TABLED_DIMS:
        labels, table = _pauli_table(axis.num_qubits)
        weights = table.dot(axis.matrix.ravel()).real
        sizes = abs(weights)
        kept = sizes > NEGLIGIBLE_WEIGHT * sizes[sizes.argmax()]
        if labels := list(compress(labels, kept.tolist())):
            return labels, weights[kept]
    labels = _labels(axis.paulis)
    order = sorted(range(len(labels)), key=labels.__getitem__)
    return sorted(labels), axis.paulis.coeffs.real[order] + 0.0  # The sum turns −0 to 0.


def _written_term(label: str, weight: float) -> str:
    factor = f"{weight:+.3g}"
    return (factor[0] if abs(weight) == 1 else factor) + label


def _pauli_step(label: str, weight: float) -> PauliStep:
    letters = label[::-1]
    qubits = [qubit for qubit, letter in enumerate(letters) if letter != "I"]
    return PauliStep(letters.replace("I", ""), qubits, weight)


def _groups(terms: SparsePauliOp) -> np.ndarray:
    """Number the terms so that those with different numbers commute."""
    x, z = terms.paulis.x, terms.paulis.z
    separate = np.arange(len(x))
    if len(x) > _MAX_COMPARED_TERMS:
        return np.zeros_like(separate) if x.any() else separate
    crossings = x.astype(np.float32) @ z.T.astype(np.float32)
    anticommuting = (crossings + crossings.T) % 2
    if not anticommuting.any():
        return separate
    return connected_components(anticommuting, directed=False)[1]


def _block(terms: SparsePauliOp, chosen: np.ndarray) -> Block:
    """Return some terms as an operator on the qubits that they touch."""
    x, z = terms.paulis.x[chosen], terms.paulis.z[chosen]
    qubits = np.flatnonzero((x | z).any(axis=0)).tolist()
    what = "The number of levels that a group of non-commuting terms in the axis acts on"
    _checks.within_limit(2 ** len(qubits), MAX_DENSE_DIM, what, "Split the rotation up.")
    strings = PauliList.from_symplectic(z[:, qubits], x[:, qubits])
    return Block(Hermitian(SparsePauliOp(strings, terms.coeffs[chosen]), 2 ** len(qubits)), qubits)
