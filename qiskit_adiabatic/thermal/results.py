"""The result of every thermal fit."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from qiskit.circuit import QuantumCircuit
from qiskit.quantum_info import DensityMatrix
from qiskit.transpiler import PassManager

from .. import _checks
from ..algebra import Hermitian, OperatorLike, as_hermitian
from ..algebra.operators import check_dense
from ..circuit import mixtures as _preparation
from ..circuit.primitives import Primitive
from ..linalg.matrix_free import MatrixFree
from .particles import observables as _observables
from .particles.family import FlowedBasis
from .particles.landscape import mesh
from .particles.particle import as_points, is_function

_MAX_AMPLITUDES = 2**27


def with_fixed_signs(vectors: np.ndarray) -> np.ndarray:
    """Return real columns with the sign that makes the largest entry of each positive."""
    return vectors * np.sign(vectors[abs(vectors).argmax(axis=0), np.arange(vectors.shape[1])])


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ThermalState:
    """A density matrix held as weights and orthonormal states: ρ = Σ p ``|n⟩⟨n|``.

    Attributes:
        temperature: T, in units of energy.
        levels: The energy of each state; measured from the lowest unless ``absolute``.
        log_probabilities: ln p, which stays exact where p underflows. The p's sum to one.
        vectors: The states as columns: amplitudes for an operator, and for a particle the
            coefficients in ``basis``.
        method: How the state was found.
        missing_weight: An estimate of the true state's weight on the levels left out.
        level_errors: An estimate of each level's error, if there is one.
        absolute: Whether the zero of energy is known. Samples do not reveal it.
        basis: A particle's fitted basis and flow; None for an operator.
        hbar: A particle's ħ.
    """

    temperature: float
    levels: np.ndarray
    log_probabilities: np.ndarray
    vectors: np.ndarray
    method: str
    missing_weight: float = 0.0
    level_errors: np.ndarray | None = None
    absolute: bool = True
    basis: FlowedBasis | None = None
    hbar: float = 1.0

    def __post_init__(self) -> None:
        for value in vars(self).values():
            if isinstance(value, np.ndarray):
                value.flags.writeable = False

    @property
    def num_states(self) -> int:
        """The number of states that are kept."""
        return len(self.levels)

    @property
    def energies(self) -> np.ndarray:
        """The energy of each state."""
        if not self.absolute:
            raise AttributeError("Samples fix no absolute energy, only differences: use gaps.")
        return self.levels

    @property
    def gaps(self) -> np.ndarray:
        """The energies of the excited states above the first."""
        return self.levels[1:] - self.levels[0]

    @property
    def gap_errors(self) -> np.ndarray | None:
        """An estimate of each gap's error, if there is one."""
        errors = self.level_errors
        return None if errors is None else np.hypot(errors[1:], errors[0])

    @property
    def probabilities(self) -> np.ndarray:
        """The weight of each state."""
        return np.exp(self.log_probabilities)

    @property
    def energy(self) -> float:
        """The mean energy ⟨H⟩."""
        return float(self.probabilities @ self.energies)

    @property
    def entropy(self) -> float:
        """The von Neumann entropy S, in nats."""
        return abs(float(self.probabilities @ np.maximum(self.log_probabilities, -1e3)))

    @property
    def free_energy(self) -> float:
        """F = ⟨H⟩ − TS, which is never below that of the true thermal state."""
        return self.energy - self.temperature * self.entropy

    @property
    def heat_capacity(self) -> float:
        """The variance of the levels over T², which is d⟨H⟩/dT for Boltzmann weights."""
        p = self.probabilities
        spread = np.sqrt(p @ (self.levels - p @ self.levels) ** 2)
        return float(spread / self.temperature) ** 2 if self.temperature else 0.0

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
            return _observables.of_momentum(self._space(), self._root(), momentum, self.hbar)
        if is_function(observable):
            return _observables.of_position(self._space(), self._root(), observable)
        operator = as_hermitian(observable, "observable")
        root = self._root(self._grid_qubits(operator))
        if operator.dim != len(root):
            raise ValueError(f"observable must have {len(root)} levels, got {operator.dim}.")
        return float(np.vecdot(root.T, (MatrixFree(operator) @ root).T).sum().real)

    def grid(self, num_qubits: int, bounds: ArrayLike | None = None) -> np.ndarray:
        """Return the position that each basis state stands for when a particle is put on qubits.

        Args:
            num_qubits: Qubits per coordinate. The first coordinate has the lowest qubits.
            bounds: ``(low, high)`` of the box, or one pair per coordinate. The points are the
                centres of its cells. By default the box is fitted to the state.
        """
        space = self._space()
        points = 2 ** _checks.integer(num_qubits, "num_qubits", 1, 24 // space.dim)
        if bounds is None:
            bounds = _observables.balanced_box(space, self._root(), points)
        box = _checks.real_array(bounds, "bounds")
        if box.shape not in ((2,), (space.dim, 2)) or (np.diff(box) <= 0).any():
            raise ValueError(f"bounds must be (low, high) or one per coordinate, got {bounds!r}.")
        box = np.broadcast_to(box, (space.dim, 2))
        axes = [np.linspace(low, high, 2 * points + 1)[1::2] for low, high in box]
        return mesh(axes[::-1])[..., ::-1].reshape(-1, space.dim).squeeze()

    def density_matrix(
        self, num_qubits: int | None = None, bounds: ArrayLike | None = None
    ) -> DensityMatrix:
        """Return ρ. A particle's is in its ``basis``, or on the :meth:`grid` if one is named."""
        if self.basis and num_qubits is not None:
            check_dense(2 ** (_checks.integer(num_qubits, "num_qubits", 1, 24) * self.basis.dim))
        elif not self.basis:
            check_dense(len(self.vectors))
        root = self._root(num_qubits, bounds)
        return DensityMatrix(root @ root.conj().T)

    def reduced(
        self, qubits: Sequence[int], num_qubits: int | None = None, bounds: ArrayLike | None = None
    ) -> DensityMatrix:
        """Return the state of some qubits, in the order given, without forming ρ.

        For a particle, ``num_qubits`` and ``bounds`` name the :meth:`grid`.
        """
        if self.basis and num_qubits is None:
            raise TypeError("num_qubits is needed, to put the particle on a grid of qubits.")
        root = self._root(num_qubits, bounds)
        total = (len(root) - 1).bit_length()
        kept = [_checks.integer(each, "qubits", 0, total - 1) for each in np.ravel(qubits)]
        if not 0 < len(set(kept)) == len(kept):
            raise ValueError(f"qubits must be one or more different qubits, got {qubits}.")
        check_dense(2 ** len(kept))
        if len(root) < 2**total:
            root = np.pad(root, [(0, 2**total - len(root)), (0, 0)])
        tensor = root.T.reshape(-1, *[2] * total)
        tensor = np.moveaxis(tensor, [total - each for each in kept[::-1]], range(len(kept)))
        root = tensor.reshape(2 ** len(kept), -1)
        return DensityMatrix(root @ root.conj().T)

    def circuit(
        self,
        num_qubits: int | None = None,
        bounds: ArrayLike | None = None,
        *,
        ancillas: bool = True,
    ) -> QuantumCircuit:
        """Return a circuit whose first qubits end in :meth:`density_matrix`.

        With ``ancillas`` it is a purification. Without, each shot samples a basis state by a
        measurement into the register ``basis_state``, and rotates it.
        """
        return _preparation.preparation(*self._eigenbasis(num_qubits, bounds), ancillas)

    def estimate(
        self,
        observable: OperatorLike,
        primitive: Primitive,
        *,
        ancillas: bool = False,
        num_samples: int | None = None,
        seed: int | None = None,
        pass_manager: PassManager | None = None,
    ) -> float:
        """Return Tr ρO as any V2 estimator or sampler measures it.

        Args:
            observable: An operator, as for :meth:`expectation`.
            primitive: It runs with its own precision or shots.
            ancillas: Whether to run the purification once, and not a circuit per basis state.
            num_samples: Draw this many basis states, with ``seed``, in place of weighting all.
            pass_manager: Replaces the default transpilation for the primitive's backend.
        """
        operator = as_hermitian(observable, "observable")
        weights, rotation = self._eigenbasis(self._grid_qubits(operator), None)
        if operator.num_qubits != (width := rotation.num_qubits):
            raise ValueError(f"observable must act on {width} qubits, got {operator.num_qubits}.")
        if num_samples is not None:
            count = _checks.integer(num_samples, "num_samples")
            weights = (
                np.random.default_rng(seed).multinomial(count, weights / weights.sum()) / count
            )
        arguments = operator.paulis, primitive, pass_manager, ancillas
        return _preparation.estimate(weights, rotation, *arguments)

    def _eigenbasis(
        self, num_qubits: int | None, bounds: ArrayLike | None
    ) -> tuple[np.ndarray, QuantumCircuit]:
        """Return the weights of the basis states, and the circuit that turns them into ρ."""
        return _preparation.eigenbasis(self._root(num_qubits, bounds))

    def _grid_qubits(self, operator: Hermitian) -> int | None:
        return max(operator.num_qubits // self.basis.dim, 1) if self.basis else None

    def _space(self) -> FlowedBasis:
        if self.basis is None:
            raise TypeError("Only the state of a Particle has positions and momenta.")
        return self.basis

    def _at(self, x: ArrayLike, coefficients: np.ndarray, name: str = "x") -> np.ndarray:
        space = self._space()
        points = as_points(x, space.dim, name)
        flat = points.reshape(-1, space.dim)
        parts = np.array_split(flat, 1 + len(flat) * len(coefficients) // 2**19)
        values = np.concatenate([space.values(part) @ coefficients for part in parts])
        return values.reshape(*points.shape[:-1], coefficients.shape[1])

    def _root(self, num_qubits: int | None = None, bounds: ArrayLike | None = None) -> np.ndarray:
        """Return a matrix R with ρ = R R†, on a particle's grid if one is named."""
        count = np.flatnonzero(self.probabilities)[-1] + 1
        root = self.vectors[:, :count] * np.exp(self.log_probabilities[:count] / 2)
        if num_qubits is None:
            if bounds is not None:
                raise TypeError("bounds needs num_qubits.")
            return root
        points = self.grid(num_qubits, bounds)
        remedy = "Use fewer qubits."
        _checks.within_limit(len(points) * count, _MAX_AMPLITUDES, "Points times states", remedy)
        root = self._at(points, root)
        norm = np.linalg.norm(root)
        if not norm:
            raise ValueError(f"bounds must enclose the state, which vanishes in {bounds!r}.")
        weight = norm**2 * np.prod(np.ptp(points, axis=0) / (2**num_qubits - 1))
        if abs(weight - 1) > 0.01:
            message = f"The grid is too coarse or too small: it sums the density to {weight:.3g}."
            warnings.warn(message, stacklevel=3)
        return root / norm

    def __repr__(self) -> str:
        space = self.basis or f"dim={len(self.vectors)}"
        value = f"free_energy={self.free_energy:.10g}, " if self.absolute else ""
        return (
            f"{type(self).__name__}({self.method}, temperature={self.temperature:g}, {space}, "
            f"num_states={self.num_states}, {value}missing_weight={self.missing_weight:.1g})"
        )

    def _to_record(self) -> dict[str, Any]:
        record = {field.name: getattr(self, field.name) for field in fields(self)}
        return record | {"basis": self.basis and self.basis._to_record()}

    @classmethod
    def _from_record(cls, record: dict[str, Any]) -> Self:
        basis = record["basis"] and FlowedBasis._from_record(record["basis"])
        record = record | {"basis": basis}
        return cls(**record)
