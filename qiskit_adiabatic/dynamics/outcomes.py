"""What measuring the qubits after an anneal gives: answers to a problem, and their costs."""

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeGuard

import numpy as np
from qiskit.quantum_info import SparsePauliOp
from scipy import sparse

from .. import _checks
from .._cached import cached_property
from ..algebra import Hermitian
from ..algebra.paulis import PauliMasks, masks_of, to_pauli_sum, walsh_hadamard
from ..linalg.degeneracy import tie
from ..linalg.matrix_free import check_qubits

MAX_SAMPLED_VALUES = 2**28
BITS = (0, 1)
SPINS = (1, -1)  # the eigenvalues of Z
_ROUNDING = 1e-16  # what the Walsh-Hadamard transform leaves in place of a zero, per unit of cost
_BLOCK_ENTRIES = 2**22  # in one table of shots by Pauli terms

Assignment = Mapping[Hashable, int] | Sequence[int]


@dataclass(frozen=True, eq=False, repr=False)
class Samples(Sequence):
    """Measured answers to a problem. ``samples[k]`` maps each variable to its value in shot k.

    Attributes:
        variables: The problem's variables.
        values: One row for each shot and one column for each variable.
        costs: The cost of each shot.

    >>> from qiskit_adiabatic.annealing import qubo
    >>> samples = qubo({("a", "a"): -1, ("a", "b"): 2}).decode({"01": 2, "11": 1})
    >>> samples.best, samples.costs
    ({'a': 1, 'b': 0}, array([-1., -1.,  1.]))
    """

    variables: tuple[Hashable, ...]
    values: np.ndarray
    costs: np.ndarray

    def __post_init__(self) -> None:
        self.values.flags.writeable = False
        self.costs.flags.writeable = False

    @property
    def best(self) -> dict[Hashable, int]:
        """The shot with the lowest cost."""
        return self[int(self.costs.argmin())]

    @property
    def counts(self) -> Counter[tuple[int, ...]]:
        """How often each row of ``values`` occurred."""
        return Counter(map(tuple, self.values.tolist()))

    def __len__(self) -> int:
        return len(self.costs)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, int | np.integer):
            return dict(zip(self.variables, self.values[index].tolist(), strict=True))
        return Samples(self.variables, self.values[index], self.costs[index])

    def __repr__(self) -> str:
        lowest = self.costs.min(initial=np.inf)
        return (
            f"Samples(shots={len(self)}, variables={len(self.variables)}, lowest_cost={lowest:g})"
        )


@dataclass(frozen=True, eq=False, repr=False)
class AnnealingProblem(Hermitian):
    """A cost to minimise, as a diagonal operator together with the names of its variables.

    Make one with :func:`~qiskit_adiabatic.annealing.ising`,
    :func:`~qiskit_adiabatic.annealing.qubo`, :func:`~qiskit_adiabatic.annealing.maxcut` or
    :func:`~qiskit_adiabatic.annealing.from_costs`. It is accepted wherever an operator is, and its
    eigenvalues are the costs, constant included.

    Attributes:
        variables: The variable that each qubit holds.
        variable_values: What a variable is when its qubit reads 0 and when it reads 1. That is
            ``(0, 1)`` for bits, and ``(1, -1)`` for spins.

    >>> from qiskit_adiabatic.annealing import maxcut
    >>> problem = maxcut([("a", "b"), ("b", "c")])
    >>> problem.minimum, problem.optima[0]
    (-2.0, {'a': 0, 'b': 1, 'c': 0})
    """

    variables: tuple[Hashable, ...]
    variable_values: tuple[int, int]

    @property
    def operator(self) -> SparsePauliOp:
        """The cost as a sum of Z strings, for the rest of Qiskit."""
        return self.data.copy()

    @cached_property
    def costs(self) -> np.ndarray:
        """The cost of every basis state, in Qiskit's order."""
        check_qubits(self.dim, what="a list of all costs")
        strings = masks_of(self.data)
        costs = walsh_hadamard(np.bincount(strings.z, strings.coeffs.real, self.dim))
        costs.flags.writeable = False
        return costs

    @property
    def minimum(self) -> float:
        """The lowest cost, found by trying every assignment."""
        return float(self.costs.min())

    @property
    def optima(self) -> Samples:
        """Every assignment that has the lowest cost."""
        return self._samples_at(self._optimal_states)

    def cost(self, assignment: Assignment) -> float:
        """Return the cost of one assignment.

        Args:
            assignment: The value of each variable, by name or in the order of ``variables``.

        Returns:
            The cost.
        """
        return float(self._costs_of(self._bits_of(assignment)[None])[0])

    def bitstring(self, assignment: Assignment) -> str:
        """Return an assignment as Qiskit writes it, for the ``initial_state`` of a reverse anneal.

        Args:
            assignment: The value of each variable, by name or in the order of ``variables``.

        Returns:
            The label of the basis state, with qubit 0 last.
        """
        return "".join(map(str, self._bits_of(assignment)[::-1]))

    def decode(self, counts: Mapping[str, int]) -> Samples:
        """Translate the counts of a measured circuit into this problem's variables.

        Args:
            counts: How often each bitstring occurred, as ``get_counts()`` gives them.

        Returns:
            The shots and their costs. No list of all costs is needed, so any size will do.

        Raises:
            ValueError: If a key is not a string of one bit for each variable.
        """
        for key in counts:
            if not isinstance(key, str) or len(key) != self.num_qubits or set(key) - {"0", "1"}:
                raise ValueError(f"counts must have keys of {self.num_qubits} bits, got {key!r}.")
        repeats = [_checks.integer(count, "Each of counts", 0) for count in counts.values()]
        self._check_shots(sum(repeats))
        bits = np.array([list(map(int, reversed(key))) for key in counts], np.int8)
        bits = bits.reshape(len(counts), self.num_qubits)
        values = np.repeat(self._values_of(bits), repeats, axis=0)
        return Samples(self.variables, values, np.repeat(self._costs_of(bits), repeats))

    def __repr__(self) -> str:
        kind = "spins" if self.variable_values == SPINS else "bits"
        return f"AnnealingProblem({kind}={self.num_qubits}, terms={len(self.data)})"

    @cached_property
    def _optimal_states(self) -> np.ndarray:
        lowest = self.minimum
        return np.flatnonzero(self.costs <= lowest + tie(lowest, self.costs.max()))

    def _check_shots(self, shots: int) -> None:
        what = "The number of shots times the number of variables"
        _checks.within_limit(shots * self.num_qubits, MAX_SAMPLED_VALUES, what, "Take fewer shots.")

    def _values_of(self, bits: np.ndarray) -> np.ndarray:
        return np.array(self.variable_values)[bits]

    def _samples_at(self, states: np.ndarray) -> Samples:
        """Return the basis states with these indices as samples."""
        bits = (states[:, None] >> np.arange(self.num_qubits)) & 1
        return Samples(self.variables, self._values_of(bits), self.costs[states])

    def _bits_of(self, assignment: Assignment) -> np.ndarray:
        if hasattr(assignment, "items"):
            named = dict(assignment.items())
            if missing := [name for name in self.variables if name not in named]:
                raise ValueError(f"assignment has no value for the variable {missing[0]!r}.")
            assignment = [named[name] for name in self.variables]
        values = _checks.real_array(assignment, "assignment")
        if values.shape != (self.num_qubits,) or not np.isin(values, self.variable_values).all():
            raise ValueError(
                f"assignment must give each of {self.num_qubits} variables one of the values "
                f"{self.variable_values}, got {assignment}."
            )
        return (values == self.variable_values[1]).astype(int)

    def _costs_of(self, bits: np.ndarray) -> np.ndarray:
        """Return the cost of each row of bits, term by term."""
        strings = sparse.csr_array(self.data.paulis.z, dtype=int)
        block = max(1, _BLOCK_ENTRIES // len(self.data))
        costs = np.empty(len(bits))
        for first in range(0, len(bits), block):
            signs = 1 - 2 * (strings @ bits[first : first + block].T % 2)
            costs[first : first + block] = self.data.coeffs.real @ signs
        return costs


def is_problem(final: Hermitian | None) -> TypeGuard[Hermitian]:
    """Return whether the last operator of a sweep is diagonal on qubits."""
    if final is None or final.dim != 2**final.num_qubits:
        return False
    if final.is_pauli_sum:
        return not final.data.paulis.x.any()
    is_matrix = isinstance(final.data, np.ndarray) or sparse.issparse(final.data)
    return is_matrix and np.array_equal(*final.data.nonzero())


def as_problem(final: Hermitian | None) -> AnnealingProblem:
    """Return the last operator of a sweep as a problem. A plain one is over the bits 0, 1, ..."""
    if isinstance(final, AnnealingProblem):
        return final
    if not is_problem(final):
        raise ValueError(
            "Success probabilities and samples need a sweep from "
            "TimeDependentHamiltonian.annealing whose final operator is diagonal on qubits. "
            "For any other run, use fidelity and final_state."
        )
    terms = final.data if final.is_pauli_sum else z_strings(final.data.diagonal().real)
    return AnnealingProblem(terms, final.dim, tuple(range(final.num_qubits)), BITS)


def z_strings(costs: np.ndarray) -> SparsePauliOp:
    """Return the sum of Z strings that has this diagonal."""
    weights = walsh_hadamard(costs / len(costs))
    masks = np.union1d([0], np.flatnonzero(abs(weights) > _ROUNDING * abs(costs).max()))
    strings = PauliMasks(np.zeros_like(masks), masks, weights[masks])
    return to_pauli_sum(strings, len(costs).bit_length() - 1)


def basis_probabilities(state: np.ndarray) -> np.ndarray:
    """Return the probability of each basis state, in a vector or a density matrix."""
    return abs(state) ** 2 if state.ndim == 1 else state.diagonal().real.clip(0)


def success_probability(final: Hermitian | None, state: np.ndarray) -> float:
    """Return the probability that measuring a state gives an optimum of the problem."""
    optimal = as_problem(final)._optimal_states
    return min(1.0, float(basis_probabilities(state)[optimal].sum()))


def sample(final: Hermitian | None, probabilities: np.ndarray, shots: int, seed: Any) -> Samples:
    """Draw basis states with these probabilities, and name them by the problem's variables."""
    problem = as_problem(final)
    shots = _checks.integer(shots, "shots")
    problem._check_shots(shots)
    weights = probabilities.clip(0)
    states = np.random.default_rng(seed).choice(len(weights), shots, p=weights / weights.sum())
    return problem._samples_at(states)
