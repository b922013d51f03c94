"""The default circuit for a thermal state: rotations that move an operator towards the diagonal."""

from collections.abc import Iterator

import numpy as np
from qiskit.circuit import ParameterVector, QuantumCircuit
from qiskit.quantum_info import Clifford, PauliList, SparsePauliOp

from ... import _checks
from ...algebra import Hermitian, as_hermitian
from ...circuit import HamiltonianRotationGate

MAX_ROTATIONS = 100_000
Layer = list[tuple[Hermitian, list[int]]]  # each rotation's axis and qubits


def frames(terms: SparsePauliOp) -> list[tuple[SparsePauliOp, QuantumCircuit]]:
    """Return the distinct forms of an operator in the Z, X and Y bases, each with its way back.

    The basis in which a symmetry is diagonal needs far fewer layers, so those whose flips reach
    the fewest states come first.
    """
    found: list[tuple[SparsePauliOp, QuantumCircuit]] = []
    for gate in None, "ry", "rx":
        ending = QuantumCircuit(terms.num_qubits)
        if gate:
            getattr(ending, gate)(np.pi / 2, ending.qubits)
        turned = SparsePauliOp(terms.paulis.evolve(Clifford(ending)), terms.coeffs).sort()
        if not any(turned.equiv(other, atol=0) for other, _ in found):
            found.append((turned, ending))
    return sorted(found, key=lambda frame: _reach(frame[0]))


def _reach(terms: SparsePauliOp) -> int:
    states = {0}
    for flip in set(terms.paulis.x @ 2 ** np.arange(terms.num_qubits)):
        states |= {state ^ flip for state in states}
    return len(states)


def check_layers(terms: SparsePauliOp, num_layers: int) -> None:
    """Refuse too large an ansatz before its axes are built. This counts repeated axes too."""
    x, z = terms.paulis.x, terms.paulis.z
    flips = np.unique(np.column_stack([x, (x & z).sum(axis=1) % 2 == 1]), axis=0)[:, :-1]
    neighbours = (flips @ ((x | z).T @ (x | z)) & ~flips).sum(axis=1)
    _check_rotations(num_layers * int(flips.sum(axis=1) @ (1 + neighbours)))


def _check_rotations(count: int) -> None:
    remedy = "Use a smaller num_layers, or an operator with fewer terms."
    _checks.within_limit(count, MAX_ROTATIONS, "The number of rotations", remedy)


def default_layer(terms: SparsePauliOp, keep_symmetries: bool) -> Layer:
    """Return one layer's rotations.

    To first order, the terms H_x that flip the same qubits are removed by rotating about
    ``i[H_x, Z_q]``. Each such axis comes alone and times Z on each coupled qubit, so that its angle
    can depend on that qubit. These axes keep H real if it is, and keep any conserved sum of Zs,
    which spares most of the parameters of a general circuit.
    """
    width, terms = terms.num_qubits, terms[terms.coeffs != 0] if terms.coeffs.any() else terms
    touched = terms.paulis.x | terms.paulis.z
    coupled = touched.T @ touched
    z = [SparsePauliOp.from_sparse_list([("Z", [q], 1)], width) for q in range(width)]
    is_complex = ((terms.paulis.x & terms.paulis.z).sum(axis=1) % 2).any()
    axes = list(z) if is_complex else []
    groups = [terms[(terms.paulis.x == flips).all(axis=1)] for flips in _brickwork(terms.paulis.x)]
    if not keep_symmetries:
        groups += [SparsePauliOp.from_sparse_list([("X", [q], 1)], width) for q in range(width)]
    for group in groups:
        flips = group.paulis.x[0]
        neighbours = np.flatnonzero(coupled[flips].any(axis=0) & ~flips)
        odd = (group.paulis.x & group.paulis.z).sum(axis=1) % 2 == 1
        for part in (group[half] for half in (odd, ~odd) if half.any()):  # each half commutes
            for qubit in np.flatnonzero(flips):
                axis = 1j * part.dot(z[qubit])
                axes += [axis, *(axis.dot(z[other]) for other in neighbours)]
    return list(dict(map(_localised, axes)).values())


def _brickwork(flips: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the distinct non-empty sets of qubits, in rounds of disjoint ones."""
    waiting = [row for row in np.unique(flips, axis=0) if row.any()]
    while waiting:
        busy, later = np.zeros(flips.shape[1], bool), []
        for row in waiting:
            if (busy & row).any():
                later.append(row)
            else:
                busy |= row
                yield row
        waiting = later


def _localised(axis: SparsePauliOp) -> tuple[tuple, tuple[Hermitian, list[int]]]:
    """Return a key that ignores scale and sign, and the normalised axis on its own qubits."""
    axis = axis.sort()
    x, z, weights = axis.paulis.x, axis.paulis.z, axis.coeffs.real
    weights = weights * np.sign(weights[0]) / abs(weights).sum()
    qubits = np.flatnonzero((x | z).any(axis=0))
    local = SparsePauliOp(PauliList.from_symplectic(z[:, qubits], x[:, qubits]), weights)
    return (*axis.paulis.to_labels(), *weights.round(9)), (as_hermitian(local), qubits.tolist())


def layered_circuit(layer: Layer, num_layers: int, ending: QuantumCircuit) -> QuantumCircuit:
    """Return the layer repeated, with a parameter for each rotation, and then the ending."""
    _check_rotations(num_layers * len(layer))
    circuit = QuantumCircuit(ending.num_qubits)
    angles = ParameterVector("θ", num_layers * len(layer))
    for (axis, qubits), angle in zip(layer * num_layers, angles, strict=True):
        circuit.append(HamiltonianRotationGate(axis, angle), qubits, copy=False)
    return circuit.compose(ending)
