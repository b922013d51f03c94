"""The circuits that measure a state in enough Pauli bases for a fit."""

from collections.abc import Sequence
from itertools import product

import numpy as np
from qiskit.circuit import ClassicalRegister, QuantumCircuit
from qiskit.quantum_info import SparsePauliOp

from ... import _checks
from ...algebra import OperatorLike
from .low_rank import MAX_TOMOGRAPHY_QUBITS
from .measurements import REGISTER, read_bases
from .strings import read_terms


def measurement_circuits(
    circuit: QuantumCircuit,
    terms: OperatorLike | Sequence[OperatorLike] | None = None,
    *,
    bases: Sequence[str] | None = None,
    qubits: Sequence[int] | None = None,
) -> list[QuantumCircuit]:
    """Return copies of a circuit that end by measuring its state, each in one Pauli basis.

    Run them on any V2 sampler, and pass the result to :meth:`Measurements.from_result`.

    Args:
        circuit: Prepares the state. It may have ancillas, and measurements of its own.
        terms: The terms to be learned, as for :func:`fit_qml`. Strings that agree on each qubit
            share a basis. With neither ``terms`` nor ``bases``, all 3ⁿ bases are used.
        bases: Your own bases, in place of those for ``terms``.
        qubits: The circuit's qubits that hold the state; by default its first ones.

    Returns:
        The circuits. Each has its basis in ``metadata["basis"]``, and a register ``outcome``.

    Raises:
        ValueError: If both ``terms`` and ``bases`` are given, or the qubits do not fit them.

    >>> circuits = measurement_circuits(QuantumCircuit(3), ["ZZI", "IZZ", "XII", "IXI", "IIX"])
    >>> sorted(each.metadata["basis"] for each in circuits)
    ['XXX', 'ZZZ']
    """
    if terms is not None and bases is not None:
        raise ValueError("Give terms or bases, not both.")
    if terms is not None:
        bases = _covering_bases(SparsePauliOp.sum(read_terms(terms)))
    elif bases is None:
        bases = _all_bases(circuit.num_qubits if qubits is None else len(qubits))
    labels = read_bases(bases)
    width = len(labels[0])
    measured = list(range(width) if qubits is None else qubits)
    if len(measured) != width or len(set(measured) & set(range(circuit.num_qubits))) != width:
        raise ValueError(
            f"The bases need {width} different qubits of the circuit's {circuit.num_qubits}, "
            f"got {measured}."
        )
    return [_measured_in(circuit, basis, measured) for basis in labels]


def _all_bases(num_qubits: int) -> list[str]:
    """Return the bases of full tomography."""
    remedy = "Give terms, or the qubits that hold the state."
    _checks.within_limit(num_qubits, MAX_TOMOGRAPHY_QUBITS, "The number of qubits", remedy)
    return ["".join(letters) for letters in product("XYZ", repeat=num_qubits)]


def _covering_bases(terms: SparsePauliOp) -> list[str]:
    """Return a few bases, such that each string is measured by one of them."""
    letters = np.unique([list(label) for label in terms.paulis.to_labels()], axis=0)
    is_idle = letters == "I"
    # Wide strings go first, and then from one end of a chain to the other, which packs them well.
    order = np.lexsort([is_idle.argmin(axis=1), is_idle.sum(axis=1)])
    bases = np.empty((0, terms.num_qubits), letters.dtype)
    for string, idle in zip(letters[order], is_idle[order], strict=True):
        agrees = bases == string
        fits = (agrees | idle | (bases == "I")).all(axis=1)
        if fits.any():
            best = np.where(fits, (agrees & ~idle).sum(axis=1), -1).argmax()
            bases[best, ~idle] = string[~idle]
        else:
            bases = np.vstack([bases, string])
    return ["".join(basis).replace("I", "Z") for basis in bases]


def _measured_in(circuit: QuantumCircuit, basis: str, qubits: list[int]) -> QuantumCircuit:
    """Return a copy of the circuit that turns each axis of the basis to Z, and measures."""
    measured = circuit.copy(f"{circuit.name}_{basis}")
    measured.metadata = {**circuit.metadata, "basis": basis}
    register = ClassicalRegister(len(basis), REGISTER)
    measured.add_register(register)
    for letter, qubit, bit in zip(reversed(basis), qubits, register, strict=True):
        if letter == "Y":
            measured.sdg(qubit)
        if letter in "XY":
            measured.h(qubit)
        if letter != "I":
            measured.measure(qubit, bit)
    return measured
