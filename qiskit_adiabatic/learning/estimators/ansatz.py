"""The rotations and observables of an estimator's model, without its weights."""

from collections.abc import Iterable
from functools import cached_property, lru_cache
from itertools import combinations, islice
from typing import NamedTuple

import numpy as np
from qiskit.circuit import ParameterVector, QuantumCircuit
from qiskit.quantum_info import SparsePauliOp

from ...algebra import Hermitian, as_hermitian
from ...circuit import HamiltonianRotationGate
from ...circuit.gate import Angle
from ...circuit.primitives import pauli_table
from ...circuit.reuploading import paper_axes
from ...circuit.simulator.engine import Engine


class Shape(NamedTuple):
    """All that determines an ansatz."""

    encoding: str
    num_features: int
    num_layers: int
    dim: int  # levels in all
    qudit: bool
    num_outputs: int
    populations: bool  # whether outputs are the populations of levels, or lie in [-1, 1]


class Slot(NamedTuple):
    """A rotation. Its angle is one of the features if that is given, and otherwise trained."""

    axis: Hermitian
    qubits: tuple[int, ...]
    feature: int | None = None


class Ansatz:
    """A sequence of rotations whose angles are ``X @ table[:-1] + table[-1]``.

    Attributes:
        slots: The rotations, in order.
        observables: What is measured, one Pauli sum per output.
        paulis: The distinct Z strings in them.
        readout: The matrix from those strings' expectations to the outputs.
        trainable: Which entries of the table are weights.
        constants: The table with all weights at zero.
    """

    def __init__(self, shape: Shape) -> None:
        self.shape, self.num_qubits = shape, (shape.dim - 1).bit_length()
        self.slots = list(self._slots())
        self.observables = [as_hermitian(operator).paulis for operator in self._observables()]
        self.paulis, self.readout = pauli_table(self.observables)
        self.constants = np.zeros((shape.num_features + 1, len(self.slots)))
        self.trainable = np.full(self.constants.shape, shape.encoding == "affine")
        for column, slot in enumerate(self.slots):
            if slot.feature is None:
                self.trainable[-1, column] = True
            else:
                self.constants[slot.feature, column] = 1

    def _sites(self) -> list[dict[str, Slot]]:
        """Return X, Y and Z on each qubit, or on each pair of neighbouring levels of the qudit."""
        paulis, dim = {label: as_hermitian(label) for label in "XYZ"}, self.shape.dim
        if not self.shape.qudit:
            qubits = range(self.num_qubits)
            return [{label: Slot(p, (q,)) for label, p in paulis.items()} for q in qubits]
        everywhere = tuple(range(self.num_qubits))
        return [
            {
                label: Slot(as_hermitian(np.pad(p.matrix, (level, dim - level - 2))), everywhere)
                for label, p in paulis.items()
            }
            for level in range(dim - 1)
        ]

    def _slots(self) -> Iterable[Slot]:
        sites, width = self._sites(), 1 if self.shape.qudit else self.num_qubits
        ring = [(q, (q + 1) % width) for q in range(width if width > 2 else width - 1)]
        encoding, variational = paper_axes(self.shape.num_features)
        for layer in range(self.shape.num_layers):
            if layer:
                yield from (Slot(as_hermitian("ZZ"), pair) for pair in ring)
            for site in sites:
                if self.shape.encoding == "fixed":
                    yield from (site[a]._replace(feature=i) for i, a in enumerate(encoding))
                    yield from (site[a] for a in variational)
                else:  # A first Z would only turn the phase of the initial state.
                    yield from (site[a] for a in ("ZY" if layer else "Y"))

    def _observables(self) -> Iterable[np.ndarray | SparsePauliOp]:
        shape, width = self.shape, self.num_qubits
        if shape.qudit:
            levels = np.eye(shape.dim)
            rows = levels if shape.populations else levels[:-1:2] - levels[1::2]
            return [np.diag(row) for row in rows[: shape.num_outputs]]
        if shape.populations:  # of the lowest qubits
            levels = np.eye(2 ** (shape.num_outputs - 1).bit_length())[: shape.num_outputs]
            low = [as_hermitian(np.diag(row)).paulis for row in levels]
            return [p.apply_layout(list(range(p.num_qubits)), width) for p in low]
        strings = (qs for size in range(width) for qs in combinations(range(width), size + 1))
        return [
            SparsePauliOp.from_sparse_list([("Z" * len(qubits), qubits, 1)], width)
            for qubits in islice(strings, shape.num_outputs)
        ]

    @property
    def hamiltonian(self) -> np.ndarray | None:
        """The start of the track: -ΣZ, given as None, or -1 on a qudit's level 0 and 1 above."""
        return np.diag([-1] + [1] * (self.shape.dim - 1)) if self.shape.qudit else None

    def circuit(self, angles: Iterable[Angle]) -> QuantumCircuit:
        """Return the rotations by these angles as gates."""
        circuit = QuantumCircuit(self.num_qubits)
        for slot, angle in zip(self.slots, angles, strict=True):
            circuit.append(HamiltonianRotationGate(slot.axis, angle), slot.qubits, copy=False)
        return circuit

    @cached_property
    def template(self) -> QuantumCircuit:
        """The circuit with one parameter for each angle."""
        return self.circuit(ParameterVector("angle", len(self.slots)))

    @cached_property
    def symbolic(self) -> tuple[QuantumCircuit, ParameterVector, ParameterVector]:
        """The circuit in terms of features and weights, and those two vectors."""
        inputs = ParameterVector("x", self.shape.num_features)
        weights = ParameterVector("w", int(self.trainable.sum()))
        table = np.empty(self.trainable.shape, object)
        table[self.trainable] = list(weights)
        angles = []
        for slot, (*slopes, offset) in zip(self.slots, table.T, strict=True):
            terms = [w * x for w, x in zip(slopes, inputs, strict=True) if w is not None]
            angles.append(sum(terms, offset) if slot.feature is None else inputs[slot.feature])
        return self.circuit(angles), inputs, weights

    @cached_property
    def engine(self) -> Engine:
        """The exact simulator from angles to the expectations of ``paulis``."""
        return Engine(self.template, self.paulis.to_labels(), self.template.parameters)

    def shorten(self, offsets: np.ndarray) -> np.ndarray:
        """Return the smallest constant parts of the angles that give the same outputs."""
        period = 4 * np.pi if self.shape.qudit else 2 * np.pi

        def wrap(angles: np.ndarray) -> np.ndarray:
            return angles - period * np.round(angles / period)

        offsets = wrap(offsets)
        if self.shape.encoding == "fixed" and not self.shape.qudit:
            # Z(a) Y(b) Z(c) equals Z(a + π) Y(-b) Z(c + π), and no output sees a qubit's last Z.
            variational = self.trainable[-1] & [len(slot.qubits) == 1 for slot in self.slots]
            blocks = offsets[variational].reshape(-1, 3)
            both = wrap(np.stack([blocks, blocks * [1, -1, 1] + [np.pi, 0, np.pi]]))
            both[:, -self.num_qubits :, 2] = 0
            shorter = abs(both).sum(axis=2).argmin(axis=0)
            offsets[variational] = both[shorter, range(len(blocks))].ravel()
        return offsets


get_ansatz = lru_cache(32)(Ansatz)
