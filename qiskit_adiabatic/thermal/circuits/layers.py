"""The circuit of a fixed depth: layers of rotations that move an operator towards the diagonal."""

from collections.abc import Iterator

import numpy as np
from qiskit.circuit import ParameterVector, QuantumCircuit
from qiskit.quantum_info import PauliList, SparsePauliOp

from ... import _checks
from ...algebra import Hermitian, as_hermitian
from ...circuit import HamiltonianRotationGate
from .problem import is_real

MAX_ROTATIONS = 100_000
Layer = list[tuple[Hermitian, list[int]]]  # each rotation's axis and qubits


def check_layers(terms: SparsePauliOp, num_layers: int) -> None:
    """Refuse too large an ansatz before its axes are built. This counts repeated axes too."""
    x, z = terms.paulis.x, terms.paulis.z
    is_odd = (x & z).sum(axis=1) % 2 == 1
    flips = np.unique(np.column_stack([x, is_odd]), axis=0)[:, :-1]
    coupled = (x | z).T @ (x | z)
    num_neighbours = (flips @ coupled & ~flips).sum(axis=1)
    _check_rotations(num_layers * int(flips.sum(axis=1) @ (1 + num_neighbours)))


def _check_rotations(count: int) -> None:
    remedy = "Use a smaller num_layers, or an operator with fewer terms."
    _checks.within_limit(count, MAX_ROTATIONS, "The number of rotations", remedy)


def default_layer(terms: SparsePauliOp, keep_symmetries: bool) -> Layer:
    """Return one layer's rotations.

    To first order, the terms H_x that flip the same qubits are removed by rotating about
    ``i[H_x, Z_q]``. Each such axis comes alone and times Z on each coupled qubit, so that its angle
    can depend on that qubit. These axes keep H real if it is, and keep any conserved sum of Zs,
    which spares most of the parameters of a general circuit.

    Args:
        terms: The operator.
        keep_symmetries: If False, rotations about Y on each qubit are added, which break them.

    Returns:
        Each rotation's axis and qubits.
    """
    width = terms.num_qubits
    if terms.coeffs.any():
        terms = terms[terms.coeffs != 0]
    touched = terms.paulis.x | terms.paulis.z
    coupled = touched.T @ touched
    z = [SparsePauliOp.from_sparse_list([("Z", [q], 1)], width) for q in range(width)]
    axes = [] if is_real(terms) else list(z)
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
        busy = np.zeros(flips.shape[1], bool)
        later = []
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
    key = *axis.paulis.to_labels(), *weights.round(9)
    return key, (as_hermitian(local), qubits.tolist())


def layered_circuit(layer: Layer, num_layers: int, ending: QuantumCircuit) -> QuantumCircuit:
    """Return the layer repeated, with a parameter for each rotation, and then the ending."""
    _check_rotations(num_layers * len(layer))
    circuit = QuantumCircuit(ending.num_qubits)
    angles = ParameterVector("θ", num_layers * len(layer))
    for (axis, qubits), angle in zip(layer * num_layers, angles, strict=True):
        circuit.append(HamiltonianRotationGate(axis, angle), qubits, copy=False)
    return circuit.compose(ending)
