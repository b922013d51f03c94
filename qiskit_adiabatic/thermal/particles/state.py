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
from ...algebra import OperatorLike, as_hermitian
from ...algebra.operators import check_dense
from ...circuit.primitives import Primitive
from ...exceptions import TruncationWarning, warn
from ..qubits import QubitState
from ..results import ThermalState, VariationalState
from . import observables
from .family import FlowedBasis
from .landscape import mesh
from .matrices import overlap_matrix
from .particle import as_points

_MAX_AMPLITUDES = 2**27


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SpatialState(ThermalState):
    """A thermal state whose vectors are coefficients of functions of position.

    Attributes:
        basis: The fitted basis and flow.
        hbar: The particle's ħ.
    """

    basis: FlowedBasis
    hbar: float = 1.0

    def wavefunctions(self, x: ArrayLike) -> np.ndarray:
        """Return a particle's states at points ``(..., dim)``, with shape ``(num_states, ...)``."""
        return np.moveaxis(self._at(x, self.vectors), -1, 0)

    def density(self, x: ArrayLike, y: ArrayLike | None = None) -> np.ndarray:
        """Return a particle's ρ(x, y), with x and y broadcast; ρ(x, x) if y is left out."""
        left = self._at(x, self._root())
        return np.vecdot(left, left if y is None else self._at(y, self._root(), "y"))

    def expectation(
        self,
        observable: OperatorLike | Callable[..., Any] | None = None,
        *,
        momentum: Callable[..., Any] | None = None,
    ) -> float:
        """Return Tr ρO.

        Args:
            observable: An operator or, for a particle, a function of position with one argument
                per coordinate. An operator acts on a particle's :meth:`grid` of that many qubits.
            momentum: A function of a particle's momentum, in place of ``observable``.
        """
        if (observable is None) == (momentum is None):
            raise TypeError("Give either observable or momentum.")
        if momentum is not None:
            return observables.of_momentum(self.basis, self._root(), momentum, self.hbar)
        if is_function(observable):
            return observables.of_position(self.basis, self._root(), observable)
        return self._on_grid_of(observable).expectation(observable)

    def grid(self, num_qubits: int, bounds: ArrayLike | None = None) -> np.ndarray:
        """Return the position that each basis state stands for when a particle is put on qubits.

        Args:
            num_qubits: Qubits per coordinate. The first coordinate has the lowest qubits.
            bounds: ``(low, high)`` of the box, or one pair per coordinate. The points are the
                centres of its cells. By default the box is fitted to the state.
        """
        space = self.basis
        points = 2 ** _checks.integer(num_qubits, "num_qubits", 1, 24 // space.dim)
        if bounds is None:
            bounds = observables.balanced_box(space, self._root(), points)
        box = _checks.real_array(bounds, "bounds")
        if box.shape not in ((2,), (space.dim, 2)) or (np.diff(box) <= 0).any():
            raise ValueError(f"bounds must be (low, high) or one per coordinate, got {bounds!r}.")
        box = np.broadcast_to(box, (space.dim, 2))
        axes = [np.linspace(low, high, 2 * points + 1)[1::2] for low, high in box]
        return mesh(axes[::-1])[..., ::-1].reshape(-1, space.dim).squeeze()

    def density_matrix(
        self, num_qubits: int | None = None, bounds: ArrayLike | None = None
    ) -> DensityMatrix:
        """Return ρ in ``basis``, or on the :meth:`grid` if one is named."""
        if num_qubits is not None:
            check_dense(2 ** (_checks.integer(num_qubits, "num_qubits", 1, 24) * self.basis.dim))
        root = self._on_grid(num_qubits, bounds)._root()
        return DensityMatrix(root @ root.conj().T)

    def reduced(
        self, qubits: Sequence[int], num_qubits: int, bounds: ArrayLike | None = None
    ) -> DensityMatrix:
        """Return the state of some qubits of the :meth:`grid`, in the order given."""
        return self._on_grid(num_qubits, bounds).reduced(qubits)

    def circuit(
        self,
        num_qubits: int | None = None,
        bounds: ArrayLike | None = None,
        *,
        ancillas: bool = True,
    ) -> QuantumCircuit:
        """Return :meth:`QubitState.circuit` for :meth:`density_matrix`."""
        return self._on_grid(num_qubits, bounds).circuit(ancillas=ancillas)

    def estimate(self, observable: OperatorLike, primitive: Primitive, **options: Any) -> float:
        """Return :meth:`QubitState.estimate` on the grid that has the observable's qubits."""
        return self._on_grid_of(observable).estimate(observable, primitive, **options)

    def _on_grid_of(self, observable: Any) -> QubitState:
        """Return the state on the grid that has as many qubits as an operator."""
        num_qubits = as_hermitian(observable, "observable").num_qubits
        return self._on_grid(max(num_qubits // self.basis.dim, 1), None)

    def _on_grid(self, num_qubits: int | None, bounds: ArrayLike | None) -> QubitState:
        """Return the state with its values on a grid, or its coefficients, as amplitudes."""
        count = np.flatnonzero(self.probabilities)[-1] + 1
        vectors = self.vectors[:, :count]
        if num_qubits is not None:
            points = self.grid(num_qubits, bounds)
            remedy = "Use fewer qubits."
            _checks.within_limit(
                len(points) * count, _MAX_AMPLITUDES, "Points times states", remedy
            )
            vectors = self._at(points, vectors)
            total = np.vecdot(vectors.T, vectors.T).real @ self.probabilities[:count]
            if not total:
                raise ValueError(f"bounds must enclose the state, which vanishes in {bounds!r}.")
            weight = total * np.prod(np.ptp(points, axis=0) / (2**num_qubits - 1))
            if abs(weight - 1) > 0.01:
                warn(
                    f"The grid is too coarse or too small: it sums the density to {weight:.3g}.",
                    TruncationWarning,
                )
            vectors = vectors / np.sqrt(total)
        elif bounds is not None:
            raise TypeError("bounds needs num_qubits.")
        return QubitState(
            temperature=self.temperature,
            levels=self.levels[:count],
            log_probabilities=self.log_probabilities[:count],
            vectors=vectors,
            method=self.method,
        )

    def _at(self, x: ArrayLike, coefficients: np.ndarray, name: str = "x") -> np.ndarray:
        space = self.basis
        points = as_points(x, space.dim, name)
        flat = points.reshape(-1, space.dim)
        parts = np.array_split(flat, 1 + len(flat) * len(coefficients) // 2**19)
        values = np.concatenate([space.values(part) @ coefficients for part in parts])
        return values.reshape(*points.shape[:-1], coefficients.shape[1])

    def _overlaps(self, other: ThermalState) -> np.ndarray | None:
        if not isinstance(other, SpatialState) or other.basis.dim != self.basis.dim:
            return None
        return self.vectors.T @ overlap_matrix(self.basis, other.basis) @ other.vectors

    def _describe_space(self) -> str:
        return str(self.basis)

    def _to_record(self) -> dict[str, Any]:
        return super()._to_record() | {"basis": self.basis._to_record()}

    @classmethod
    def _from_record(cls, record: dict[str, Any]) -> Self:
        return super()._from_record(record | {"basis": FlowedBasis._from_record(record["basis"])})


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ParticleState(SpatialState, VariationalState):
    """The thermal state of a :class:`Particle`, as :func:`fit_qvi` returns it."""
