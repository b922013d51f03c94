"""The rotations and observables of an estimator's model, without its weights."""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import combinations, islice
from typing import NamedTuple

import numpy as np
from qiskit.circuit import ParameterVector, QuantumCircuit
from qiskit.quantum_info import SparsePauliOp

from ..._cached import cached_property
from ...algebra import Hermitian, as_hermitian, operator_to_vector
from ...circuit import HamiltonianRotationGate
from ...circuit.gate import Angle
from ...circuit.primitives import Primitive, PrimitiveRunner, pauli_table
from ...circuit.reuploading import paper_axes
from ...circuit.simulator.engine import Engine
from ...dynamics import Track

NO_WEIGHTS = np.empty(0)  # The engine takes every angle as an input.


class Shape(NamedTuple):
    """All that determines an ansatz before it is trained."""

    encoding: str
    num_features: int
    num_layers: int
    dim: int  # levels in all
    qudit: bool
    num_outputs: int
    populations: bool  # whether outputs are the populations of levels, or lie in [-1, 1]
    train_axes: bool = False


class Slot(NamedTuple):
    """A rotation. Its angle is one of the features if that is given, and otherwise trained."""

    axis: Hermitian
    qubits: tuple[int, ...]
    feature: int | None = None


class Ansatz:
    """A sequence of rotations whose angles are ``X @ table[:-1] + table[-1]``.

    Args:
        shape: Its sizes and its kind.
        axes: The Gell-Mann vectors of trained axes, end to end. Without them the axes are Paulis.

    Attributes:
        slots: The rotations, in order.
        observables: What is measured, one Pauli sum per output.
        paulis: The distinct Z strings in them.
        readout: The matrix from those strings' expectations to the outputs.
        trainable: Which entries of the table are weights.
        constants: The table with all weights at zero.
    """

    def __init__(self, shape: Shape, axes: tuple[float, ...] = ()) -> None:
        self.shape = shape
        self.num_qubits = (shape.dim - 1).bit_length()
        self.slots = list(self._slots())
        if axes:
            vectors = np.split(np.array(axes), self.axis_starts[1:])
            for index, vector in enumerate(vectors):
                self.slots[index] = self.slots[index]._replace(axis=as_hermitian(vector))
        self.observables = [as_hermitian(operator).paulis for operator in self._observables()]
        self.paulis, self.readout = pauli_table(self.observables)
        self.constants = np.zeros((shape.num_features + 1, len(self.slots)))
        self.trainable = np.full(self.constants.shape, shape.encoding == "affine")
        for column, slot in enumerate(self.slots):
            if slot.feature is None:
                self.trainable[-1, column] = True
            else:
                self.constants[slot.feature, column] = 1
        self.num_weights = int(self.trainable.sum())

    def _sites(self) -> Iterator[dict[str, Slot]]:
        """Yield X, Y and Z on each qubit, or on each pair of neighbouring levels of the qudit."""
        paulis = {label: as_hermitian(label) for label in "XYZ"}
        if not self.shape.qudit:
            for qubit in range(self.num_qubits):
                yield {label: Slot(pauli, (qubit,)) for label, pauli in paulis.items()}
            return
        all_qubits = tuple(range(self.num_qubits))
        for level in range(self.shape.dim - 1):
            other_levels = (level, self.shape.dim - level - 2)  # below and above the pair
            yield {
                label: Slot(as_hermitian(np.pad(pauli.matrix, other_levels)), all_qubits)
                for label, pauli in paulis.items()
            }

    def _ring(self) -> list[Slot]:
        """Return the ZZ rotations between neighbouring qubits."""
        width = self.num_qubits
        if self.shape.qudit or width == 1:
            return []
        num_pairs = 1 if width == 2 else width
        return [Slot(as_hermitian("ZZ"), (q, (q + 1) % width)) for q in range(num_pairs)]

    def _slots(self) -> Iterator[Slot]:
        sites = list(self._sites())
        encoding, variational = paper_axes(self.shape.num_features)
        for layer in range(self.shape.num_layers):
            if layer > 0:
                yield from self._ring()
            for site in sites:
                if self.shape.encoding == "fixed":
                    for feature, label in enumerate(encoding):
                        yield site[label]._replace(feature=feature)
                    for label in variational:
                        yield site[label]
                    continue
                # A first rotation that stays about Z would only turn the initial state's phase.
                if layer > 0 or self.shape.train_axes:
                    yield site["Z"]
                yield site["Y"]

    def _observables(self) -> Iterable[np.ndarray | SparsePauliOp]:
        shape = self.shape
        width = self.num_qubits
        if shape.qudit:
            levels = np.eye(shape.dim)
            differences = levels[:-1:2] - levels[1::2]
            diagonals = levels if shape.populations else differences
            return [np.diag(diagonal) for diagonal in diagonals[: shape.num_outputs]]
        if shape.populations:
            lowest_qubits = list(range((shape.num_outputs - 1).bit_length()))
            levels = np.eye(2 ** len(lowest_qubits))[: shape.num_outputs]
            projectors = [as_hermitian(np.diag(level)).paulis for level in levels]
            return [projector.apply_layout(lowest_qubits, width) for projector in projectors]
        shortest_first = (
            qubits for size in range(1, width + 1) for qubits in combinations(range(width), size)
        )
        return [
            SparsePauliOp.from_sparse_list([("Z" * len(qubits), qubits, 1)], width)
            for qubits in islice(shortest_first, shape.num_outputs)
        ]

    @cached_property
    def diagonals(self) -> np.ndarray:
        """Each observable's value on each level, of shape (levels, outputs). All are diagonal."""
        values = [operator.to_matrix(sparse=True).diagonal().real for operator in self.observables]
        return np.column_stack(values)[: self.shape.dim]

    @cached_property
    def excitations(self) -> np.ndarray:
        """The number of excited qubits in each level, or for a qudit the level's own number."""
        levels = np.arange(self.shape.dim)
        return levels if self.shape.qudit else np.bitwise_count(levels).astype(int)

    @cached_property
    def axis_starts(self) -> np.ndarray:
        """Where each axis begins, when their Gell-Mann vectors are laid end to end."""
        sizes = [slot.axis.dim**2 - 1 for slot in self.slots]
        return np.cumsum([0, *sizes[:-1]])

    @cached_property
    def axis_vectors(self) -> np.ndarray:
        """The Gell-Mann vectors of the axes, end to end."""
        return np.concatenate([operator_to_vector(slot.axis) for slot in self.slots])

    def axis_norms(self, vectors: np.ndarray) -> np.ndarray:
        """Return, for each entry of such vectors, the length of the axis that it belongs to."""
        return np.sqrt(self.sum_by_axis(vectors * vectors))

    def sum_by_axis(self, values: np.ndarray) -> np.ndarray:
        """Return, for each entry of such vectors, the sum over the axis that it belongs to."""
        return np.add.reduceat(values, self.axis_starts)[self._axis_of_entry]

    @cached_property
    def _axis_of_entry(self) -> np.ndarray:
        return np.searchsorted(self.axis_starts, np.arange(len(self.axis_vectors)), "right") - 1

    def track(self, angles: np.ndarray) -> Track:
        """Return a batch of tracks, one for each row of angles.

        They start from -ΣZ, or on a qudit from -1 on level 0 and +1 above it.
        """
        hamiltonian = np.diag([-1] + [1] * (self.shape.dim - 1)) if self.shape.qudit else None
        columns = zip(self.slots, angles.T, strict=True)
        return Track(hamiltonian, [(slot.axis, column, slot.qubits) for slot, column in columns])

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
    def engine(self) -> Engine:
        """The exact simulator from angles to the expectations of ``paulis``."""
        return Engine(self.template, self.paulis.to_labels(), self.template.parameters)

    def runner(self, primitive: Primitive | None, pass_manager: object) -> PrimitiveRunner | None:
        """Return what takes the engine's place when there is a primitive."""
        if primitive is None:
            return None
        circuit = self.template
        return PrimitiveRunner(primitive, circuit, self.paulis, circuit.parameters, pass_manager)

    def outputs(self, angles: np.ndarray, runner: PrimitiveRunner | None = None) -> np.ndarray:
        """Return the observables' means for rows of angles, exactly or through a primitive."""
        if runner is None:
            return self.engine.expectations(angles, NO_WEIGHTS) @ self.readout
        return runner.expectations(angles) @ self.readout

    def shorten(self, offsets: np.ndarray) -> np.ndarray:
        """Return the smallest constant parts of the angles that give the same ideal outputs."""
        if self.shape.train_axes:
            # Above two levels, an axis has unrelated eigenvalues, and its rotation has no period.
            periodic = [slot.axis.dim == 2 for slot in self.slots]
            return np.where(periodic, _wrapped(offsets, 2 * np.pi), offsets)
        if self.shape.qudit:  # A turn by 2π flips the sign of two levels against the others.
            return _wrapped(offsets, 4 * np.pi)
        offsets = _wrapped(offsets, 2 * np.pi)
        if self.shape.encoding == "fixed":
            in_blocks = self.trainable[-1] & [len(slot.qubits) == 1 for slot in self.slots]
            offsets[in_blocks] = self._shorter_blocks(offsets[in_blocks].reshape(-1, 3)).ravel()
        return offsets

    def _shorter_blocks(self, blocks: np.ndarray) -> np.ndarray:
        """Return the shorter of Z(a) Y(b) Z(c) and its equal, Z(a + π) Y(-b) Z(c + π)."""
        twins = _wrapped(blocks * [1, -1, 1] + [np.pi, 0, np.pi], 2 * np.pi)
        for form in blocks, twins:
            form[-self.num_qubits :, 2] = 0  # No output sees a qubit's last Z.
        twin_is_shorter = abs(twins).sum(axis=1) < abs(blocks).sum(axis=1)
        return np.where(twin_is_shorter[:, None], twins, blocks)


def _wrapped(angles: np.ndarray, period: float) -> np.ndarray:
    return angles - period * np.round(angles / period)


get_ansatz = lru_cache(32)(Ansatz)
