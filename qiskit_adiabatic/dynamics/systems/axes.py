"""The axes of a track: fixed, different in each sample of a batch, or with parameters."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from qiskit.circuit import ParameterExpression, ParameterVector
from qiskit.quantum_info import SparsePauliOp

from ..._cached import cached_property
from ...algebra import Hermitian, as_hermitian, gell_mann_basis
from ...algebra.operators import check_dense
from .states import dagger


@dataclass(frozen=True, eq=False, repr=False)
class AxisBatch:
    """One axis for each sample of a batch. It has the attributes of a ``Hermitian``, stacked."""

    matrix: np.ndarray
    is_pauli_sum = False

    def __post_init__(self) -> None:
        self.matrix.flags.writeable = False

    @property
    def dim(self) -> int:
        """The number of levels."""
        return self.matrix.shape[-1]

    @property
    def num_qubits(self) -> int:
        """The number of qubits that hold the levels."""
        return (self.dim - 1).bit_length()

    @cached_property
    def eigh(self) -> tuple[np.ndarray, np.ndarray]:
        """Each sample's ascending eigenvalues and eigenvectors."""
        values, vectors = np.linalg.eigh(self.matrix)
        values.flags.writeable = vectors.flags.writeable = False
        return values, vectors

    def __getitem__(self, index: Any) -> "AxisBatch | Hermitian":
        matrix = self.matrix[index]
        return AxisBatch(matrix) if matrix.ndim == 3 else as_hermitian(matrix)

    def __repr__(self) -> str:
        return f"AxisBatch(dim={self.dim}, batch={len(self.matrix)})"


@dataclass(frozen=True, eq=False)
class AxisSum:
    """An axis ``Σ c_j B_j`` whose real coefficients are numbers or parameter expressions.

    Attributes:
        coefficients: The c_j.
        basis: The Hermitian matrices B_j, stacked.
        paulis: The same as Pauli strings, if they were given so.
    """

    coefficients: list[Any]
    basis: np.ndarray
    paulis: Any = None
    is_pauli_sum = False

    @property
    def dim(self) -> int:
        """The number of levels."""
        return self.basis.shape[-1]

    @property
    def num_qubits(self) -> int:
        """The number of qubits that hold the levels."""
        return (self.dim - 1).bit_length()

    def matrices(self, values: np.ndarray) -> np.ndarray:
        """Return the matrix for each row of coefficients."""
        return np.tensordot(values, self.basis, 1)

    def bound(self, values: np.ndarray) -> Hermitian | AxisBatch:
        """Return the axis for ``(samples, terms)`` coefficients; one axis if all rows agree."""
        if (values != values[0]).any():
            return AxisBatch(self.matrices(values))
        if self.paulis is None:
            return as_hermitian(self.matrices(values[0]))
        return as_hermitian(SparsePauliOp(self.paulis, values[0]))


def as_axis(axis: Any, name: str) -> Hermitian | AxisBatch | AxisSum:
    """Read an axis, which may have parameters in its Pauli coefficients or Gell-Mann vector.

    Returns:
        The axis in the form that a track holds.

    Raises:
        TypeError: If it has parameters in any other form.
    """
    if isinstance(axis, AxisBatch):
        return axis
    if isinstance(axis, SparsePauliOp) and axis.parameters:
        check_dense(2**axis.num_qubits)
        basis = np.array([pauli.to_matrix() for pauli in axis.paulis])
        return AxisSum(list(axis.coeffs), basis, axis.paulis.copy())
    if isinstance(axis, ParameterExpression) or not _holds_parameters(axis):
        return as_hermitian(axis, name)
    dim = math.isqrt(len(axis) + 1)
    if np.ndim(axis) != 1 or dim < 2 or dim**2 != len(axis) + 1:
        raise TypeError(
            f"{name} has parameters, so it must be a SparsePauliOp or a Gell-Mann vector of "
            f"length D**2 - 1; got shape {np.shape(axis)}."
        )
    return AxisSum(list(axis), gell_mann_basis(dim))


def _holds_parameters(entries: Any) -> bool:
    if isinstance(entries, np.ndarray):
        return entries.dtype == object and _holds_parameters(entries.tolist())
    if isinstance(entries, list | tuple):
        return any(map(_holds_parameters, entries))
    return isinstance(entries, ParameterExpression | ParameterVector)


def product(matrices: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Return ``matrices @ columns``, without a BLAS call for each 2 x 2 matrix."""
    if matrices.shape[-1] == 2:
        return matrices[..., :1] * columns[..., :1, :] + matrices[..., 1:] * columns[..., 1:, :]
    return matrices @ columns


class Rotation(NamedTuple):
    """``exp(-i angle axis / 2)`` on some qubits; ``angle`` is an array in a batch."""

    axis: Any
    angle: Any
    qubits: tuple[int, ...]

    def levels(self, dim: int) -> np.ndarray:
        """Return the levels that the axis mixes: one row for each state of the other qubits."""
        width = (dim - 1).bit_length()
        places = [width - 1 - qubit for qubit in reversed(self.qubits)]
        table = np.arange(2**width).reshape((2,) * width)
        table = np.moveaxis(table, places, range(-len(places), 0))
        return table.reshape(-1, 2 ** len(places))[:, : self.axis.dim]

    def matrix(self, dim: int) -> np.ndarray:
        """Return the axis as a matrix on all ``dim`` levels, or one for each sample."""
        return self.embedded(self.axis.matrix, dim)

    def embedded(self, local: np.ndarray, dim: int) -> np.ndarray:
        """Return matrices on this rotation's qubits as matrices on all ``dim`` levels."""
        if self.axis.dim == dim and self.qubits == tuple(range(len(self.qubits))):
            return local
        levels = self.levels(dim)
        matrices = np.zeros((*local.shape[:-2], dim, dim), complex)
        matrices[..., levels[:, :, None], levels[:, None]] = local[..., None, :, :]
        return matrices

    def reduced(self, matrices: np.ndarray) -> np.ndarray:
        """Return the partial trace over the other qubits: the adjoint of :meth:`embedded`."""
        levels = self.levels(matrices.shape[-1])
        return matrices[..., levels[:, :, None], levels[:, None]].sum(axis=-3)

    def turn(self, columns: np.ndarray) -> np.ndarray:
        """Return each sample's columns after the rotation, which has an angle for each sample."""
        values, vectors = self.axis.eigh
        phases = np.exp(-0.5j * self.angle[:, None, None] * values[..., None, :])
        return self._multiply(product(vectors * phases, dagger(vectors)), columns, columns + 0j)

    def axis_times(self, columns: np.ndarray) -> np.ndarray:
        """Return the axis times each sample's columns."""
        return self._multiply(self.axis.matrix, columns, np.zeros(columns.shape, complex))

    def _multiply(self, local: np.ndarray, columns: np.ndarray, out: np.ndarray) -> np.ndarray:
        """Fill the levels of ``out`` that the axis reaches, which for a qudit may not be all."""
        levels = self.levels(columns.shape[1])
        out[:, levels] = product(local[..., None, :, :], columns[:, levels])
        return out

    def pick(self, samples: Any) -> "Rotation":
        """Return the rotation of some samples. A single track counts as one sample."""
        axis = self.axis[samples] if isinstance(self.axis, AxisBatch) else self.axis
        return Rotation(axis, np.atleast_1d(self.angle)[samples], self.qubits)
