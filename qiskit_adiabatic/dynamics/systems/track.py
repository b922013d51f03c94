"""A Hamiltonian and the rotations that carry it along."""

import copy
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter, ParameterExpression
from qiskit.quantum_info import SparsePauliOp

from ... import _checks
from ...algebra import Hermitian, OperatorLike, as_hermitian
from ...circuit import HamiltonianRotationGate
from ...circuit.simulator.decompose import rotations_of
from .axes import AxisBatch, AxisSum, Rotation, as_axis
from .parameters import Expressions, as_assignment, batch_shape
from .states import check_stored


class Track:
    """A path ``H → R H R†`` through rotations ``R = exp(-i θ M / 2)``, which keeps the spectrum.

    A track is only geometry; a timing says how fast it is followed. In a batch, ``track[i]`` is
    one sample's track, and slices and masks give smaller batches.

    Args:
        hamiltonian: The starting Hamiltonian. None stands for ``-ΣZ`` on the qubits that the
            rotations reach.
        rotations: ``(axis, angle)`` or ``(axis, angle, qubits)``, in order. One-dimensional arrays
            of angles make a batch, in which plain numbers are shared by all samples. An angle may
            be a Qiskit parameter expression. So may the coefficients of an axis that is a
            ``SparsePauliOp``, and the entries of one that is a Gell-Mann vector.

    Raises:
        TypeError: If a rotation is not such a tuple, or an angle is not real.
        ValueError: If an operator is not Hermitian or does not fit the Hamiltonian, or if the
            arrays of angles differ in length.

    Attributes:
        hamiltonian: The validated starting Hamiltonian.

    >>> Track([0, 0, -1], [("Y", [0.1, 0.2, 0.3]), ("X", 1.0)])
    Track(dim=2, rotations=2, batch=3)
    """

    def __init__(self, hamiltonian: OperatorLike | None, rotations: Iterable[Sequence]) -> None:
        given = list(rotations)  # kept alive, so that an axis is recognised by its id
        known: dict[int, Any] = {}
        parsed = [_parse(entry, f"rotations[{k}]", known) for k, entry in enumerate(given)]
        if hamiltonian is None:
            hamiltonian = _minus_z(max((max(r.qubits) + 1 for r in parsed), default=1))
        self.hamiltonian: Hermitian = as_hermitian(hamiltonian, "hamiltonian")
        for k, (entry, rotation) in enumerate(zip(given, parsed, strict=True)):
            self._check_fit(rotation, is_placed=len(entry) == 3, name=f"rotations[{k}]")
        self._axes = [rotation.axis for rotation in parsed]
        self._qubits = [rotation.qubits for rotation in parsed]

        # Expressions are kept in one list: the symbolic angles, then each axis's coefficients.
        symbolic = {k: r.angle for k, r in enumerate(parsed) if not isinstance(r.angle, np.ndarray)}
        numeric = {k: r.angle for k, r in enumerate(parsed) if k not in symbolic}
        shapes = {angle.shape for angle in numeric.values()} - {()}
        shapes |= {axis.matrix.shape[:1] for axis in self._axes if isinstance(axis, AxisBatch)}
        if len(shapes) > 1:
            raise ValueError(f"The angle arrays in rotations differ in shape: {sorted(shapes)}.")
        self._angles = np.empty((len(parsed), *max(shapes, default=())))
        self._angles[list(symbolic)] = 0
        for k, angle in numeric.items():
            self._angles[k] = angle
        self._symbolic_angles = list(symbolic)
        entries = list(symbolic.values())
        for axis in self._axes:
            if isinstance(axis, AxisSum):
                entries += axis.coefficients
        self._expressions = Expressions(entries, "An angle or axis") if entries else None
        self._settle()

    def _check_fit(self, rotation: Rotation, is_placed: bool, name: str) -> None:
        if not is_placed and rotation.axis.dim == self.dim:
            return
        if not is_placed:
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

    def _settle(self) -> None:
        """Replace the expressions by their values, once no parameter is free."""
        if self._expressions is not None and not self._expressions.parameters:
            shape, values = self.shape, self._expressions.values()
            self._angles = self._angles_from(values).reshape(len(self._axes), *shape)
            self._axes = list(self._axes)
            for k, columns in self._symbolic_axes():
                self._axes[k] = self._axes[k].bound(values[:, columns])
            self._expressions, self._symbolic_angles = None, []
        self._angles.flags.writeable = False

    def _symbolic_axes(self) -> Iterator[tuple[int, slice]]:
        """Yield the place of each axis with parameters, and of its entries in the expressions."""
        start = len(self._symbolic_angles)
        for k, axis in enumerate(self._axes):
            if isinstance(axis, AxisSum):
                yield k, slice(start, start + len(axis.coefficients))
                start += len(axis.coefficients)

    def _angles_from(self, values: np.ndarray) -> np.ndarray:
        """Return ``(rotations, samples)`` angles, given the values of the expressions."""
        numbers = self._angles if self._angles.ndim == 2 else self._angles[:, None]
        angles = np.empty((len(numbers), max(len(values), numbers.shape[1])))
        angles[:] = numbers
        angles[self._symbolic_angles] = values[:, : len(self._symbolic_angles)].T
        return angles

    @classmethod
    def from_circuit(
        cls, circuit: QuantumCircuit, hamiltonian: OperatorLike | None = None
    ) -> "Track":
        """Return the track with one rotation for each gate of a circuit.

        Args:
            circuit: A unitary circuit. Its parameters become the track's.
            hamiltonian: The starting Hamiltonian. The default is ``-ΣZ``, whose ground state is
                the all-zero state from which a circuit starts.

        Returns:
            A track whose ideal run is the circuit, up to a phase.

        >>> circuit = QuantumCircuit(2)
        >>> _ = circuit.ry(0.4, 0), circuit.rzz(1.1, 0, 1)
        >>> Track.from_circuit(circuit)
        Track(dim=4, rotations=2)
        """
        rotations = rotations_of(circuit)
        return cls(_minus_z(circuit.num_qubits) if hamiltonian is None else hamiltonian, rotations)

    def to_circuit(self) -> QuantumCircuit:
        """Return the rotations as gates: what an infinitely slow run does to any level.

        Returns:
            A circuit with one ``HamiltonianRotationGate`` for each rotation.

        Raises:
            ValueError: If this is a batch, or has free parameters.

        >>> Track(None, [("Y", 0.4), ("X", 1.1)]).to_circuit().size()
        2
        """
        self.require_single("to_circuit")
        circuit = QuantumCircuit(self.num_qubits)
        for axis, angle, qubits in self.rotations:
            circuit.append(HamiltonianRotationGate(axis, float(angle)), qubits)
        return circuit

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        """The free parameters of the angles and axes, in Qiskit's order."""
        return () if self._expressions is None else self._expressions.parameters

    def assign_parameters(self, values: Any) -> "Track":
        """Return a track with values for some or all of the parameters.

        Args:
            values: A mapping from parameters, their names or whole ``ParameterVector`` objects to
                numbers, or an array whose last axis runs over ``parameters``. An array for one
                parameter, or a table with a row for each sample, makes a batch.

        Returns:
            A new track. Parameters that were left out stay free.

        Raises:
            ValueError: If a parameter is unknown, or the arrays differ in length.

        >>> x, tilt = Parameter("x"), Parameter("tilt")
        >>> track = Track("-Z", [([tilt.sin(), tilt.cos(), 0], 2 * x)])
        >>> track.assign_parameters({x: [0.1, 0.2, 0.3], tilt: 0.5}).angles
        array([[0.2, 0.4, 0.6]])
        """
        assignment = as_assignment(self.parameters, values)
        if self._expressions is None:
            return self
        bound = copy.copy(self)
        bound._expressions = self._expressions.assign(assignment)
        batch_shape([self.shape, bound._expressions.shape])
        bound._settle()
        return bound

    def as_arrays(self, values: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Return the axes and angles as arrays, grouped into models that share their axes.

        Args:
            values: ``(samples, parameters)``, if there are any.

        Returns:
            The axes, as ``(models, rotations, D, D)``, and the angles, as ``(models, rotations,
            samples)``. Either there is one model, or each sample is a model of its own.
        """
        entries = self._entries(values)
        angles = self._angles_from(entries)
        is_shared = all(isinstance(axis, Hermitian) for axis in self._axes)
        num_models = 1 if is_shared else angles.shape[1]
        check_stored(num_models * len(angles) * self.dim**2, "Use fewer qubits or rotations.")
        axes = np.empty((num_models, len(angles), self.dim, self.dim), complex)
        columns = dict(self._symbolic_axes())
        for k, (axis, qubits) in enumerate(self.slots):
            local = axis.matrices(entries[:, columns[k]]) if k in columns else axis.matrix
            axes[:, k] = Rotation(axis, None, qubits).embedded(local, self.dim)
        return axes, angles[None] if is_shared else angles.T[:, :, None].copy()

    def angles_for(self, values: np.ndarray) -> np.ndarray:
        """Return the angles alone, which is cheaper than :meth:`as_arrays` on many levels.

        Args:
            values: ``(samples, parameters)``.

        Returns:
            The angles, as ``(rotations, samples)``.
        """
        return self._angles_from(self._entries(values))

    def _entries(self, values: np.ndarray | None) -> np.ndarray:
        """Return the values of the expressions, as ``(samples, expressions)``."""
        if self._expressions is None:
            return np.zeros((1 if values is None else len(values), 0))
        return self._expressions.values(values)

    @property
    def has_free_axes(self) -> bool:
        """Whether any axis is still waiting for values."""
        return any(isinstance(axis, AxisSum) for axis in self._axes)

    def pull_back(
        self, values: np.ndarray, by_angles: np.ndarray, by_axes: np.ndarray | None
    ) -> np.ndarray:
        """Apply the chain rule to :meth:`as_arrays`.

        Args:
            values: As given to :meth:`as_arrays`.
            by_angles: The slopes of a loss by the angles, in their shape.
            by_axes: Matrices G such that it changes by ``Tr(G dM)``, if ``has_free_axes``.

        Returns:
            Its slopes by the parameters, as ``(samples, parameters)``.
        """
        num_samples = by_angles.shape[0] * by_angles.shape[2]
        if self._expressions is None:
            return np.zeros((num_samples, 0))
        weights = np.empty((num_samples, len(self._expressions)))
        by_sample = by_angles.swapaxes(1, 2).reshape(num_samples, len(self._axes))
        weights[:, : len(self._symbolic_angles)] = by_sample[:, self._symbolic_angles]
        for k, columns in self._symbolic_axes():
            assert by_axes is not None
            local = Rotation(self._axes[k], None, self._qubits[k]).reduced(by_axes[:, k])
            weights[:, columns] = np.einsum("nab,jba->nj", local, self._axes[k].basis).real
        return self._expressions.pull_back(values, weights)

    def require_bound(self) -> None:
        """Raise a ``ValueError`` if a parameter has no value."""
        if self.parameters:
            names = ", ".join(parameter.name for parameter in self.parameters[:4])
            more = ", ..." if len(self.parameters) > 4 else ""
            raise ValueError(
                f"The track has free parameters ({names}{more}); call assign_parameters first."
            )

    def require_single(self, purpose: str) -> None:
        """Refuse a batch.

        Args:
            purpose: What needs a single track, for the message.

        Raises:
            ValueError: If this is a batch.
        """
        if self.shape:
            raise ValueError(f"{purpose} needs one track, not a batch; pick one with track[i].")

    @property
    def angles(self) -> np.ndarray:
        """The read-only angles, of shape ``(rotations, *shape)``."""
        self.require_bound()
        return self._angles

    @property
    def rotations(self) -> list[Rotation]:
        """The ``(axis, angle, qubits)`` of each rotation."""
        return list(map(Rotation, self._axes, self.angles, self._qubits))

    @property
    def angle_table(self) -> np.ndarray:
        """The angles as ``(rotations, samples)``, where a single track is one sample."""
        return self.angles if self.shape else self.angles[:, None]

    @property
    def slots(self) -> list[tuple[Any, tuple[int, ...]]]:
        """The ``(axis, qubits)`` of each rotation, which are known before its angle is."""
        return list(zip(self._axes, self._qubits, strict=True))

    @property
    def num_rotations(self) -> int:
        """The number of rotations."""
        return len(self._axes)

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
        if self._expressions is not None and self._expressions.shape:
            return self._expressions.shape
        return self._angles.shape[1:]

    def repeated(self, num_samples: int) -> "Track":
        """Return a batch of copies of this single track.

        Args:
            num_samples: How many.

        Returns:
            The batch, which shares this track's memory.
        """
        self.require_single("Making a batch")
        batch = copy.copy(self)
        batch._angles = np.broadcast_to(self._angles[:, None], (len(self._axes), num_samples))
        return batch

    def __getitem__(self, index: Any) -> "Track":
        if not self.shape:
            raise TypeError("Only a batch of tracks can be indexed.")
        picked = np.broadcast_to(0, self.shape)[index].shape
        if len(picked) > 1 or 0 in picked:
            raise IndexError(f"The index must pick at least one sample, got shape {picked}.")
        part = copy.copy(self)
        if self._angles.ndim == 2:
            part._angles = self._angles[:, index]
            part._angles.flags.writeable = False
        if self._expressions is not None:
            part._expressions = self._expressions[index]
        part._axes = [axis[index] if isinstance(axis, AxisBatch) else axis for axis in self._axes]
        return part

    def __repr__(self) -> str:
        parts = [f"dim={self.dim}", f"rotations={len(self._axes)}"]
        if self.parameters:
            parts.append(f"parameters={len(self.parameters)}")
        if self.shape:
            parts.append(f"batch={self.shape[0]}")
        return f"Track({', '.join(parts)})"


def _minus_z(width: int) -> SparsePauliOp:
    return SparsePauliOp.from_sparse_list([("Z", [qubit], -1) for qubit in range(width)], width)


def _parse(entry: Sequence, name: str, known: dict[int, Any]) -> Rotation:
    """Read one rotation. ``known`` holds the axes that have been read, by their ids."""
    if not isinstance(entry, tuple | list) or len(entry) not in (2, 3):
        raise TypeError(f"{name} must be (axis, angle) or (axis, angle, qubits), got {entry!r}.")
    if id(entry[0]) not in known:
        known[id(entry[0])] = as_axis(entry[0], f"The axis of {name}")
    axis, angle = known[id(entry[0])], entry[1]
    if not isinstance(angle, ParameterExpression):
        angle = _checks.real_array(angle, f"The angle of {name}")
        if angle.ndim > 1 or not angle.size:
            raise ValueError(
                f"The angle of {name} must be a number or one per sample, got shape {angle.shape}."
            )
    if len(entry) == 2:
        return Rotation(axis, angle, tuple(range(axis.num_qubits)))
    places = np.ravel(entry[2]).tolist()
    qubits = tuple(_checks.integer(place, f"A qubit of {name}", 0) for place in places)
    if not len(qubits) == len(set(qubits)) == axis.num_qubits:
        raise ValueError(f"{name} needs {axis.num_qubits} distinct qubits, got {qubits}.")
    return Rotation(axis, angle, qubits)
