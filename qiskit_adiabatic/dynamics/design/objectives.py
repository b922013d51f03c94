"""The figures by which a run is judged, and how they change with its final states."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from numbers import Integral, Number
from typing import Any, NamedTuple

import numpy as np
from qiskit.circuit import Gate, QuantumCircuit
from qiskit.quantum_info import DensityMatrix, Operator, Pauli, SparsePauliOp, Statevector

from ... import _checks
from ...algebra.operators import as_operator, from_qutip
from ...algebra.states import as_state
from ..propagators import spanning_states
from ..systems.states import Observable, as_columns, dagger


class Judgement(NamedTuple):
    """Each sample's value, and the weights in ``d value = Re <λ, d states> + μ d fidelity``."""

    values: np.ndarray
    costates: np.ndarray | None
    fidelity_weights: np.ndarray | None = None


class Objective(ABC):
    """A real function of the final states of one or more runs of each sample."""

    needs_fidelities = False

    def initial_states(self, is_mixed: bool) -> np.ndarray | None:
        """Return the vectors from which the runs start, or None if that is the user's choice."""
        return None

    @abstractmethod
    def __call__(self, states: np.ndarray, fidelities: Any) -> Judgement:
        """Judge final states of shape ``(runs, samples, ...)``, which are matrices if mixed."""


class GroundFidelity(Objective):
    """The probability of ending in the ground space."""

    needs_fidelities = True

    def __call__(self, states: np.ndarray, fidelities: Any) -> Judgement:
        """Pass on what the method found."""
        return Judgement(fidelities[0], None, np.ones(fidelities.shape))


class Mean(Objective):
    """The mean of a Hermitian operator.

    Raises:
        ValueError: If it is not Hermitian.
    """

    def __init__(self, operator: Any, dim: int) -> None:
        self.observable = Observable(operator, dim)
        if not self.observable.is_hermitian:
            raise ValueError(
                "observable must be Hermitian. For the fidelity with a unitary U, wrap it in a "
                "gate, UnitaryGate(U), which optimize_schedule takes as its target. For a complex "
                "mean, take the two Hermitian parts one at a time."
            )

    def __call__(self, states: np.ndarray, fidelities: Any) -> Judgement:
        """Return ``<ψ|O|ψ>`` or ``Tr Oρ``."""
        if states.ndim == 4:
            costates = np.broadcast_to(self.observable.parts[0].matrix, states.shape)
            return Judgement(self.observable.means(states[0], is_mixed=True), costates)
        images = self.observable.images(states)
        return Judgement(np.vecdot(states, images)[0].real, 2 * images)


class StateFidelity(Objective):
    """Uhlmann's fidelity with a state ``σ = A A†``: the squared trace of the root of ``A† ρ A``."""

    def __init__(self, target: Any, dim: int, name: str) -> None:
        state = as_state(target, dim, name)
        self.columns = as_columns(state, state.ndim == 2)

    def __call__(self, states: np.ndarray, fidelities: Any) -> Judgement:
        """Return the fidelity."""
        A = self.columns
        if states.ndim == 3:
            overlaps = states @ A.conj()
            return Judgement((abs(overlaps[0]) ** 2).sum(axis=1), 2 * overlaps @ A.T)
        if A.shape[1] == 1:
            values = (dagger(A) @ states[0] @ A)[:, 0, 0].real
            return Judgement(values, np.broadcast_to(A @ dagger(A), states.shape))
        weights, vectors = np.linalg.eigh(dagger(A) @ states @ A)
        roots = np.sqrt(weights.clip(0))
        traces = roots.sum(axis=-1, keepdims=True)
        slopes = np.divide(traces, roots, np.zeros_like(roots), where=weights > 1e-14)
        turned = A @ vectors
        return Judgement(traces[0, :, 0] ** 2, (turned * slopes[..., None, :]) @ dagger(turned))


class GateFidelity(Objective):
    """The process fidelity with a gate V on d of the levels: ``|Tr V†U|² / d²`` for a unitary U.

    Whatever leaks out of those levels lowers it.

    Raises:
        ValueError: If the gate is not unitary, or does not fit the levels.
    """

    def __init__(self, gate: Any, dim: int, subspace: Sequence[int] | None, name: str) -> None:
        if isinstance(gate, Gate | QuantumCircuit):
            gate = Operator(gate)
        matrix = as_operator(gate, name)
        matrix = matrix.toarray() if hasattr(matrix, "toarray") else Operator(matrix).data
        if not _is_unitary(matrix):
            raise ValueError(f"{name} must be a unitary gate or a state.")
        if len(matrix) > dim:
            raise ValueError(f"{name} acts on {len(matrix)} levels, but the system has only {dim}.")
        levels = range(len(matrix)) if subspace is None else subspace
        levels = [_checks.integer(level, f"A level of {name}", 0, dim - 1) for level in levels]
        if len(set(levels)) != len(levels) or len(levels) != len(matrix):
            raise ValueError(f"subspace must list {len(matrix)} distinct levels, got {levels}.")
        self.inputs = np.zeros((len(levels), dim), complex)
        self.inputs[range(len(levels)), levels] = 1
        self.outputs = matrix.T @ self.inputs

    def initial_states(self, is_mixed: bool) -> np.ndarray:
        """Return the levels; or, for density matrices, states whose projectors span all others."""
        return spanning_states(len(self.inputs))[0] @ self.inputs if is_mixed else self.inputs

    def __call__(self, states: np.ndarray, fidelities: Any) -> Judgement:
        """Return the fidelity."""
        d = len(self.outputs)
        if states.ndim == 3:
            traces = np.einsum("ri,rsi->s", self.outputs.conj(), states) / d
            return Judgement(abs(traces) ** 2, 2 / d * traces[:, None] * self.outputs[:, None])
        # The sum of <Vi| E(|i><j|) |Vj> over i and j, with each |i><j| made of the projectors.
        shares = spanning_states(d)[1].toarray().T.reshape(-1, d, d)
        costates = self.outputs.T @ shares.conj() @ self.outputs.conj() / d**2
        values = np.einsum("rij,rsij->s", costates.conj(), states).real
        return Judgement(values, np.broadcast_to(costates[:, None], states.shape))


def _is_unitary(matrix: np.ndarray) -> bool:
    is_square = matrix.ndim == 2 and matrix.shape[0] == matrix.shape[1]
    return is_square and np.allclose(dagger(matrix) @ matrix, np.eye(len(matrix)), atol=1e-6)


def from_observable(observable: Any, dim: int, subspace: Sequence[int] | None) -> Objective:
    """Read the ``observable`` of ``value_and_gradient``, where a matrix is an observable."""
    if isinstance(observable, Gate | QuantumCircuit):
        return GateFidelity(observable, dim, subspace, "observable")
    _require_no_subspace(subspace)
    if isinstance(observable, str) and observable == "fidelity":
        return GroundFidelity()
    if _is_state(observable):
        return StateFidelity(observable, dim, "The state given as observable")
    return Mean(observable, dim)


def _is_state(value: Any) -> bool:
    """Return whether this has the form of a state, and of no operator."""
    if isinstance(value, Statevector | DensityMatrix | Integral):
        return True
    if isinstance(value, str):
        return bool(value) and set(value) <= set("01+-rl")
    if isinstance(value, list | tuple):
        return bool(value) and all(isinstance(entry, Number) for entry in value)
    shape = getattr(value, "shape", ())
    return len(shape) == 1 or shape[1:] == (1,)


def from_target(target: Any, dim: int, subspace: Sequence[int] | None) -> Objective:
    """Read the ``target`` of ``optimize_schedule``, where a matrix is a gate if it is unitary."""
    target = from_qutip(target)
    target = target.toarray() if hasattr(target, "toarray") else target
    if isinstance(target, str):
        is_gate = set(target) <= set("IXYZ")
    elif isinstance(target, np.ndarray | list | tuple):
        is_gate = _is_unitary(np.asarray(target))
    else:
        is_gate = isinstance(target, Gate | QuantumCircuit | Operator | Pauli | SparsePauliOp)
    if is_gate:
        return GateFidelity(target, dim, subspace, "target")
    _require_no_subspace(subspace)
    return GroundFidelity() if target is None else StateFidelity(target, dim, "target")


def _require_no_subspace(subspace: Sequence[int] | None) -> None:
    if subspace is not None:
        raise ValueError("subspace is for the fidelity of a gate; leave it out.")
