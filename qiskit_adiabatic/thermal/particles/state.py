"""Thermal states of a particle: wavefunctions, expectations, and their image on qubits."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from qiskit.circuit import QuantumCircuit
from qiskit.quantum_info import DensityMatrix

from ... import _checks
from ..._functions import is_function
from ..._kernels.threads import one_blas_thread
from ...algebra import OperatorLike
from ...algebra.operators import check_dense, hermitian_parts, is_operator_list, real_if_exact
from ...circuit.primitives import Primitive
from ...exceptions import TruncationWarning, warn
from ..qubits import QubitState
from ..results import ThermalState, VariationalState
from . import observables
from .coordinates import Coordinates, as_points, mesh
from .elements.basis import ElementBasis
from .family import FlowedBasis
from .matrices import Field
from .momentum import times_momentum

_MAX_AMPLITUDES = 2**27
_MAX_GRID_QUBITS = 24
# An imaginary part below this share of an observable's size is rounding.
_ROUNDING = 1e-11
# A state of less weight adds nothing to an expectation, and its squared amplitudes underflow.
_LEAST_LOG_WEIGHT = -300


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SpatialState(ThermalState):
    """A thermal state whose vectors are coefficients of orthonormal functions of position.

    Attributes:
        basis: The functions: polynomials on elements, or a product basis carried by a flow.
        hbar: The particle's ħ.
        coordinates: The particle's domain, outside which the state is zero.

    >>> from qiskit_adiabatic.thermal import Particle, fit_qvi
    >>> state = fit_qvi(Particle(lambda x: x**2 / 2), temperature=0)
    >>> round(state.expectation(lambda x: x**2), 9)
    0.5
    """

    basis: FlowedBasis | ElementBasis
    hbar: float = 1.0
    coordinates: Coordinates | None = None

    def wavefunctions(self, x: ArrayLike) -> np.ndarray:
        """Return the wave function ψₙ(x) of each kept state.

        Args:
            x: Points of shape ``(..., dim)``. In one dimension the last axis may be left out.

        Returns:
            Real values of shape ``(num_states, ...)``.

        >>> from qiskit_adiabatic.thermal import Particle, fit_qvi
        >>> box = fit_qvi(Particle(lambda x: 0, domain=(0, 2)), temperature=0)
        >>> box.wavefunctions([1, 3]).round(6)
        array([[1., 0.]])
        """
        return np.moveaxis(self._at(x, self.vectors), -1, 0)

    def density(self, x: ArrayLike, y: ArrayLike | None = None) -> np.ndarray:
        """Return ρ(x, y) = Σ p ψ(x) ψ(y).

        Args:
            x: Points, as for :meth:`wavefunctions`.
            y: Other points, which broadcast with them. By default they are the same.

        Returns:
            The values. With ``y`` left out they are the probability density.

        >>> from qiskit_adiabatic.thermal import Particle, fit_qvi
        >>> rotor = fit_qvi(Particle(lambda x: 0, period=4), temperature=1)
        >>> rotor.density([0, 1]).round(6)
        array([0.25, 0.25])
        """
        root = self._root()
        left = self._at(x, root)
        return np.vecdot(left, left if y is None else self._at(y, root, "y"))

    def expectation(self, observable: Any = None, *, momentum: Any = None) -> Any:
        """Return Tr ρO.

        Args:
            observable: A function of position, with one argument for each coordinate, which may
                be complex. Or an operator, which acts on the :meth:`grid` of that many qubits.
                Or a list of these.
            momentum: A function of momentum, or a list of them, in place of ``observable``.

        Returns:
            A float, or a complex number if there is an imaginary part. A list gives an array.

        Raises:
            TypeError: If both or neither are given.
            ValueError: If a function is not finite where the state is.

        >>> from qiskit_adiabatic.thermal import Particle, fit_qvi
        >>> state = fit_qvi(Particle(lambda x: (x - 1) ** 2 / 2), temperature=0)
        >>> state.expectation([lambda x: x, lambda x: np.exp(1j * x)]).round(4)
        array([1.    +0.j    , 0.4208+0.6553j])
        """
        given = _one_of(observable, momentum)
        if _is_list(given):
            if momentum is None:
                return np.array([self.expectation(each) for each in given])
            return np.array([self.expectation(momentum=each) for each in given])
        if momentum is None and not is_function(observable):
            return self._on_grid_of(observable).expectation(observable)
        root = self._root()[:, : np.flatnonzero(self.log_probabilities > _LEAST_LOG_WEIGHT)[-1] + 1]
        images = self._apply(root, observable, momentum)
        mean = np.vdot(root, images)
        return (
            complex(mean)
            if abs(mean.imag) > _ROUNDING * np.linalg.norm(images)
            else float(mean.real)
        )

    def matrix_elements(self, observable: Any = None, *, momentum: Any = None) -> np.ndarray:
        """Return the matrix ``⟨m|O|n⟩`` between the kept states, such as transition moments.

        Args:
            observable: A function of position, which may be complex, or a list of them.
            momentum: A function of momentum, or a list of them, in place of ``observable``.

        Returns:
            An array of shape ``(num_states, num_states)``, or one for each item of a list. The sign
            of each state is that of :meth:`wavefunctions`.

        Raises:
            TypeError: If both or neither are given, or one is not a function.

        >>> from qiskit_adiabatic.thermal import Particle, fit_qvi
        >>> state = fit_qvi(Particle(lambda x: x**2 / 2), temperature=0, num_states=2)
        >>> abs(state.matrix_elements(lambda x: x)).round(4)
        array([[0.    , 0.7071],
               [0.7071, 0.    ]])
        """
        given = _one_of(observable, momentum)
        if _is_list(given):
            if momentum is None:
                return np.array([self.matrix_elements(each) for each in given])
            return np.array([self.matrix_elements(momentum=each) for each in given])
        return real_if_exact(self.vectors.T @ self._apply(self.vectors, observable, momentum))

    def _diagonal(self, observable: Callable[..., Any]) -> np.ndarray:
        """Return the expectation of a function of position in each kept state."""
        return np.vecdot(self.vectors.T, self._apply(self.vectors, observable, None).T)

    def _apply(self, columns: np.ndarray, observable: Any, momentum: Any) -> np.ndarray:
        """Return the coefficients of a function of position or of momentum times some states."""
        name, function = ("observable", observable) if momentum is None else ("momentum", momentum)
        if not is_function(function):
            raise TypeError(f"{name} must be a function, got {function!r}.")
        field = observables.as_field(function, name)
        with one_blas_thread():
            if momentum is None:
                return observables.times_position(self.basis, columns, self._inside(field))
            return times_momentum(self.basis, columns, field, self.hbar)

    def _inside(self, field: Field) -> Field:
        """Return a function that is called only in the domain, with angles in their cells."""
        coordinates = self.coordinates
        if coordinates is None or coordinates.free.all():
            return field

        def restricted(points: np.ndarray) -> np.ndarray:
            is_inside = coordinates.contains(points)
            inner = field(coordinates.wrap(points[is_inside]))
            values = np.zeros(is_inside.shape, inner.dtype)
            values[is_inside] = inner
            return values

        return restricted

    def grid(self, num_qubits: int, bounds: ArrayLike | None = None) -> np.ndarray:
        """Return the position that each basis state stands for when the particle is put on qubits.

        Args:
            num_qubits: Qubits for each coordinate. The first coordinate has the lowest qubits.
            bounds: ``(low, high)`` of the box, or one pair for each coordinate. By default the
                box is fitted to the state.

        Returns:
            The centres of the box's cells, with a last axis of length ``dim`` if that is over 1.

        Raises:
            ValueError: If ``bounds`` has the wrong shape or order.

        >>> from qiskit_adiabatic.thermal import Particle, fit_qvi
        >>> fit_qvi(Particle(lambda x: x**2), temperature=0).grid(2, bounds=(-2, 2))
        array([-1.5, -0.5,  0.5,  1.5])
        """
        dim = self.basis.dim
        num_points = 2 ** _checks.integer(num_qubits, "num_qubits", 1, _MAX_GRID_QUBITS // dim)
        if bounds is None:
            bounds = observables.balanced_box(self.basis, self._root(), num_points)
            if self.coordinates:
                cell = np.transpose([self.coordinates.lower, self.coordinates.upper])
                bounds = np.where(self.basis.periodic[:, None], cell, bounds)
        box = _checks.real_array(bounds, "bounds")
        if box.shape not in ((2,), (dim, 2)) or (np.diff(box) <= 0).any():
            raise ValueError(f"bounds must be (low, high) or one per coordinate, got {bounds!r}.")
        box = np.broadcast_to(box, (dim, 2))
        axes = [np.linspace(low, high, 2 * num_points + 1)[1::2] for low, high in box]
        return mesh(axes[::-1])[..., ::-1].reshape(-1, dim).squeeze()

    def density_matrix(
        self, num_qubits: int | None = None, bounds: ArrayLike | None = None
    ) -> DensityMatrix:
        """Return ρ as a matrix.

        Args:
            num_qubits: The qubits for each coordinate of a :meth:`grid`. By default the matrix is
                in ``basis``.
            bounds: The box of the grid.

        Returns:
            The matrix, of up to 4,096 levels.

        >>> from qiskit_adiabatic.thermal import Particle, fit_qvi
        >>> fit_qvi(Particle(lambda x: x**2), temperature=1).density_matrix(5).num_qubits
        5
        """
        if num_qubits is not None:
            per_axis = _checks.integer(num_qubits, "num_qubits", 1, _MAX_GRID_QUBITS)
            check_dense(2 ** (per_axis * self.basis.dim))
        root = self._on_grid(num_qubits, bounds)._root()
        return DensityMatrix(root @ root.conj().T)

    def reduced(
        self, qubits: Sequence[int], num_qubits: int, bounds: ArrayLike | None = None
    ) -> DensityMatrix:
        """Return the state of some qubits of a :meth:`grid`, without forming ρ.

        Args:
            qubits: The qubits to keep, in the order wanted.
            num_qubits: The grid's qubits for each coordinate.
            bounds: The box of the grid.

        Returns:
            The partial trace over the other qubits.

        >>> from qiskit_adiabatic.thermal import Particle, fit_qvi
        >>> fit_qvi(Particle(lambda x: x**2), 1).reduced([4], 5).probabilities().round(4)
        array([0.5, 0.5])
        """
        return self._on_grid(num_qubits, bounds).reduced(qubits)

    def circuit(
        self,
        num_qubits: int | None = None,
        bounds: ArrayLike | None = None,
        *,
        ancillas: bool = True,
    ) -> QuantumCircuit:
        """Return a circuit whose first qubits end in :meth:`density_matrix`.

        Args:
            num_qubits: The qubits for each coordinate of a :meth:`grid`.
            bounds: The box of the grid.
            ancillas: Whether to purify the state. If not, each shot samples a basis state by a
                measurement, and rotates it.

        Returns:
            The circuit.

        >>> from qiskit_adiabatic.thermal import Particle, fit_qvi
        >>> fit_qvi(Particle(lambda x: x**2), 1).circuit(4, ancillas=False).num_qubits
        4
        """
        return self._on_grid(num_qubits, bounds).circuit(ancillas=ancillas)

    def estimate(self, observable: OperatorLike, primitive: Primitive, **options: Any) -> Any:
        """Return Tr ρO as a V2 estimator or sampler measures it.

        Args:
            observable: An operator, which acts on the :meth:`grid` of that many qubits.
            primitive: It runs with its own precision or shots.
            **options: The settings of :meth:`QubitState.estimate`.

        Returns:
            What :meth:`QubitState.estimate` returns.

        >>> from qiskit.primitives import StatevectorEstimator
        >>> from qiskit_adiabatic.thermal import Particle, fit_qvi
        >>> state = fit_qvi(Particle(lambda x: x**2), temperature=0)
        >>> round(float(state.estimate("XXX", StatevectorEstimator())), 6)
        1.0
        """
        return self._on_grid_of(observable).estimate(observable, primitive, **options)

    def _on_grid_of(self, observable: Any) -> QubitState:
        """Return the state on the grid that has as many qubits as an operator."""
        num_qubits = hermitian_parts(observable, "observable")[0].num_qubits
        return self._on_grid(max(num_qubits // self.basis.dim, 1), None)

    def _on_grid(self, num_qubits: int | None, bounds: ArrayLike | None) -> QubitState:
        """Return the state with its values on a grid, or its coefficients, as amplitudes."""
        count = np.flatnonzero(self.probabilities)[-1] + 1
        if num_qubits is not None:
            vectors = self._amplitudes(count, num_qubits, bounds)
        elif bounds is None:
            vectors = self.vectors[:, :count]
        else:
            raise TypeError("bounds needs num_qubits.")
        return QubitState(
            temperature=self.temperature,
            levels=self.levels[:count],
            log_probabilities=self.log_probabilities[:count],
            vectors=vectors,
            method=self.method,
        )

    def _amplitudes(self, count: int, num_qubits: int, bounds: ArrayLike | None) -> np.ndarray:
        """Return the first states on a grid, scaled so that ρ has unit trace."""
        points = self.grid(num_qubits, bounds)
        size = len(points) * count
        _checks.within_limit(size, _MAX_AMPLITUDES, "Points times states", "Use fewer qubits.")
        values = self._at(points, self.vectors[:, :count])
        total = np.vecdot(values.T, values.T) @ self.probabilities[:count]
        if not total:
            raise ValueError(f"bounds must enclose the state, which vanishes in {bounds!r}.")
        weight = total * np.prod(np.ptp(points, axis=0) / (2**num_qubits - 1))
        if abs(weight - 1) > 0.01:
            message = f"The grid is too coarse or too small: it sums the density to {weight:.3g}."
            warn(message, TruncationWarning)
        return values / np.sqrt(total)

    def _at(self, x: ArrayLike, coefficients: np.ndarray, name: str = "x") -> np.ndarray:
        points = as_points(x, self.basis.dim, name)
        values = self.basis.superpose(points.reshape(-1, self.basis.dim), coefficients)
        values = values.reshape(*points.shape[:-1], coefficients.shape[1])
        if self.coordinates and self.coordinates.has_walls:
            values[~self.coordinates.contains(points)] = 0
        return values

    def _overlaps(self, other: ThermalState) -> np.ndarray | None:
        if not isinstance(other, SpatialState) or other.basis.dim != self.basis.dim:
            return None
        return observables.overlaps(self.basis, self.vectors, other.basis, other.vectors)

    def _describe_space(self) -> str:
        return str(self.basis)

    def _to_record(self) -> dict[str, Any]:
        coordinates = self.coordinates and self.coordinates._to_record()
        return super()._to_record() | {"basis": self.basis._to_record(), "coordinates": coordinates}

    @classmethod
    def _from_record(cls, record: dict[str, Any]) -> Self:
        kind = ElementBasis if "edges" in record["basis"] else FlowedBasis
        ends = record.get("coordinates")
        parts = {
            "basis": kind._from_record(record["basis"]),
            "coordinates": ends and Coordinates._from_record(ends),
        }
        return super()._from_record(record | parts)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ParticleState(SpatialState, VariationalState):
    """The thermal state of a :class:`Particle`, as :func:`fit_qvi` returns it.

    >>> from qiskit_adiabatic.thermal import Particle, fit_qvi
    >>> fit_qvi(Particle(lambda x: x**2 / 2), temperature=1).energies[:3].round(9)
    array([0.5, 1.5, 2.5])
    """


def _one_of(observable: Any, momentum: Any) -> Any:
    if (observable is None) == (momentum is None):
        raise TypeError("Give either observable or momentum.")
    return momentum if observable is None else observable


def _is_list(value: Any) -> bool:
    has_functions = isinstance(value, list | tuple) and any(map(is_function, value))
    return has_functions or is_operator_list(value)
