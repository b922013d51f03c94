"""A Hamiltonian and the rotations that carry it along."""

import copy
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from qiskit import QuantumCircuit
from qiskit.quantum_info import SparsePauliOp

from ... import _checks
from ...algebra import Hermitian, OperatorLike, as_hermitian
from ...circuit import HamiltonianRotationGate
from ...circuit.simulator.decompose import rotations_of


class Rotation(NamedTuple):
    """``exp(-i angle axis / 2)`` on some qubits; ``angle`` is an array in a batch."""

    axis: Hermitian
    angle: Any
    qubits: tuple[int, ...]

    def levels(self, dim: int) -> np.ndarray:
        """Return the levels that the axis mixes: one row per state of the other qubits."""
        width = (dim - 1).bit_length()
        places = [width - 1 - qubit for qubit in reversed(self.qubits)]
        table = np.arange(2**width).reshape((2,) * width)
        table = np.moveaxis(table, places, range(-len(places), 0))
        return table.reshape(-1, 2 ** len(places))[:, : self.axis.dim]

    def matrix(self, dim: int) -> np.ndarray:
        """Return the axis as a matrix on all ``dim`` levels."""
        levels, matrix = self.levels(dim), np.zeros((dim, dim), complex)
        matrix[levels[:, :, None], levels[:, None]] = self.axis.matrix
        return matrix


class Track:
    """A path ``H → R H R†`` through rotations ``R = exp(-i θ M / 2)``, which keeps the spectrum.

    A track is only geometry; a timing says how fast it is followed. In a batch, ``track[i]`` is
    one sample's track, and slices and masks give smaller batches.

    Args:
        hamiltonian: The starting Hamiltonian. None stands for ``-ΣZ`` on the qubits that the
            rotations reach.
        rotations: ``(axis, angle)`` or ``(axis, angle, qubits)``, in order. One-dimensional arrays
            of angles make a batch, in which plain numbers are shared by all samples.

    Attributes:
        hamiltonian: The validated starting Hamiltonian.
        angles: The angles, of shape ``(rotations, *shape)``.

    >>> Track([0, 0, -1], [("Y", [0.1, 0.2, 0.3]), ("X", 1.0)])
    Track(dim=2, rotations=2, batch=3)
    """

    def __init__(self, hamiltonian: OperatorLike | None, rotations: Iterable[Sequence]) -> None:
        given = list(rotations)  # kept alive, so that an axis is recognised by its id
        known: dict[int, Hermitian] = {}
        parsed = [_parse(entry, f"rotations[{k}]", known) for k, entry in enumerate(given)]
        if hamiltonian is None:
            hamiltonian = _minus_z(max((max(r.qubits) + 1 for r in parsed), default=1))
        self.hamiltonian = as_hermitian(hamiltonian, "hamiltonian")
        for k, (entry, rotation) in enumerate(zip(given, parsed, strict=True)):
            self._check_fit(rotation, len(entry) == 3, f"rotations[{k}]")
        shapes = {rotation.angle.shape for rotation in parsed} - {()}
        if len(shapes) > 1:
            raise ValueError(f"The angle arrays in rotations differ in shape: {sorted(shapes)}.")
        self._axes = [(rotation.axis, rotation.qubits) for rotation in parsed]
        self.angles = np.empty((len(parsed), *max(shapes, default=())))
        for k, rotation in enumerate(parsed):
            self.angles[k] = rotation.angle
        self.angles.flags.writeable = False

    def _check_fit(self, rotation: Rotation, placed: bool, name: str) -> None:
        if not placed and rotation.axis.dim != self.dim:
            raise ValueError(
                f"The axis of {name} has {rotation.axis.dim} levels, but hamiltonian has "
                f"{self.dim}. To rotate a part of the system, give (axis, angle, qubits)."
            )
        is_qudit = self.dim != 2**self.num_qubits
        if max(rotation.qubits) >= self.num_qubits or (
            is_qudit and rotation.levels(self.dim).max() >= self.dim
        ):
            raise ValueError(
                f"{name} acts on qubits {rotation.qubits}, which reach beyond the {self.dim} "
                "levels of hamiltonian."
            )

    @classmethod
    def from_circuit(
        cls, circuit: QuantumCircuit, hamiltonian: OperatorLike | None = None
    ) -> "Track":
        """Return the track with one rotation per gate of a bound circuit.

        The Hamiltonian is ``-ΣZ`` by default, whose ground state is the circuit's ``|0...0⟩``.
        """
        rotations = rotations_of(circuit)
        return cls(_minus_z(circuit.num_qubits) if hamiltonian is None else hamiltonian, rotations)

    def to_circuit(self) -> QuantumCircuit:
        """Return the rotations as gates: what an infinitely slow run does to any level."""
        self.require_single("to_circuit")
        circuit = QuantumCircuit(self.num_qubits)
        for axis, angle, qubits in self.rotations:
            circuit.append(HamiltonianRotationGate(axis, float(angle)), qubits)
        return circuit

    def require_single(self, purpose: str) -> None:
        """Raise unless this is one track rather than a batch."""
        if self.shape:
            raise ValueError(f"{purpose} needs one track, not a batch; pick one with track[i].")

    @property
    def rotations(self) -> list[Rotation]:
        """The ``(axis, angle, qubits)`` of each rotation."""
        return [Rotation(m, a, q) for (m, q), a in zip(self._axes, self.angles, strict=True)]

    @property
    def angle_table(self) -> np.ndarray:
        """The angles as ``(rotations, samples)``, where a single track is one sample."""
        return self.angles if self.shape else self.angles[:, None]

    def axes_in(self, basis: np.ndarray) -> np.ndarray:
        """Return the matrices of a two-level track's axes in the basis with these columns."""
        matrices = np.reshape([axis.matrix for axis, _ in self._axes], (-1, 2, 2))
        return basis.conj().T @ matrices @ basis

    @property
    def dim(self) -> int:
        """The number of levels, D."""
        return self.hamiltonian.dim

    @property
    def num_qubits(self) -> int:
        """The number of qubits that hold the levels."""
        return self.hamiltonian.num_qubits

    @property
    def shape(self) -> tuple[int, ...]:
        """``(samples,)`` for a batch, and ``()`` for a single track."""
        return self.angles.shape[1:]

    def __getitem__(self, index: Any) -> "Track":
        if not self.shape:
            raise TypeError("Only a batch of tracks can be indexed.")
        part = copy.copy(self)
        part.angles = self.angles[:, index]
        if part.angles.ndim > 2 or 0 in part.shape:
            raise IndexError(f"The index must pick at least one sample, got shape {part.shape}.")
        return part

    def __repr__(self) -> str:
        batch = f", batch={self.shape[0]}" if self.shape else ""
        return f"Track(dim={self.dim}, rotations={len(self.angles)}{batch})"


def _minus_z(width: int) -> SparsePauliOp:
    return SparsePauliOp.from_sparse_list([("Z", [qubit], -1) for qubit in range(width)], width)


def _parse(entry: Sequence, name: str, known: dict[int, Hermitian]) -> Rotation:
    if not isinstance(entry, tuple | list) or len(entry) not in (2, 3):
        raise TypeError(f"{name} must be (axis, angle) or (axis, angle, qubits), got {entry!r}.")
    if id(entry[0]) not in known:
        known[id(entry[0])] = as_hermitian(entry[0], f"The axis of {name}")
    axis, angle = known[id(entry[0])], _checks.real_array(entry[1], f"The angle of {name}")
    if angle.ndim > 1 or not angle.size:
        raise ValueError(
            f"The angle of {name} must be a number or one per sample, got shape {angle.shape}."
        )
    places = np.ravel(entry[2]).tolist() if len(entry) == 3 else range(axis.num_qubits)
    qubits = tuple(_checks.integer(place, f"A qubit of {name}", 0) for place in places)
    if not len(qubits) == len(set(qubits)) == axis.num_qubits:
        raise ValueError(f"{name} needs {axis.num_qubits} distinct qubits, got {qubits}.")
    return Rotation(axis, angle, qubits)
