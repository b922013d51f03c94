"""The adiabatic master equation: the Davies generator of the instantaneous Hamiltonian.

It follows "Quantum adiabatic Markovian master equations". Each coupling A has a bath of its own,
and gives a jump operator ``L_ω = Σ <a|A|b> |a><b|`` for each transition frequency ω, where the sum
is over the levels with ``E_b - E_a = ω``:

    ρ' = -i [H + Σ S(ω) L†L, ρ] + Σ γ(ω) (L ρ L† - {L†L, ρ} / 2)
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from qiskit.quantum_info import SparsePauliOp

from ..._kernels.davies import add_jumps, sum_of_squares
from ...algebra import Hermitian, as_hermitian
from ...algebra.diagonalization import diagonalize
from ...algebra.operators import is_operator_list, real_if_exact
from ...linalg.degeneracy import tie
from ..systems.baths import Bath
from ..systems.hamiltonian import TimeDependentHamiltonian
from ..systems.terms import norm_bound, split_trace
from .base import Equation

# A transition this weak beside the strongest is forbidden, and shows only through rounding.
_FORBIDDEN = 1e-20


class Response(NamedTuple):
    """A bath's γ(ω) and S(ω), as functions of arrays."""

    rate: Callable[[np.ndarray], np.ndarray]
    shift: Callable[[np.ndarray], np.ndarray]


class Dissipator:
    """What the baths do under one Hamiltonian, in its eigenbasis. The Lamb shift is included.

    Args:
        hamiltonian: The matrix of H.
        couplings: The matrices of the couplings, or only their diagonals; see :func:`compact`.
        response: The bath's rates and shifts.

    Attributes:
        energies: The levels of H, ascending.
        vectors: Its eigenvectors, as columns.
        strengths: ``Σ |<a|A|b>|²`` over the couplings, for each two levels.
        decay: ``-Σ (γ / 2 + i S) L†L``, which acts on ρ from the left, and its adjoint from the
            right.
    """

    def __init__(self, hamiltonian: np.ndarray, couplings: np.ndarray, response: Response) -> None:
        self.energies, self.vectors = diagonalize(hamiltonian)
        dim = len(hamiltonian)
        are_diagonals = couplings.ndim == 2
        images = couplings[:, :, None] * self.vectors if are_diagonals else couplings @ self.vectors
        elements = self.vectors.conj().T @ images
        self.strengths = np.einsum("nab,nab->ab", elements, elements.conj()).real
        allowed = np.flatnonzero(self.strengths >= _FORBIDDEN * self.strengths.max())

        distance = tie(self.energies[0], self.energies[-1])
        frequencies = (self.energies - self.energies[:, None]).take(allowed)
        frequencies[abs(frequencies) <= distance] = 0
        order = frequencies.argsort()
        transitions, frequencies = allowed[order], frequencies[order]
        is_first = np.ones(len(transitions) + 1, bool)
        is_first[1:-1] = frequencies[1:] - frequencies[:-1] > distance
        firsts = np.flatnonzero(is_first)
        frequencies = frequencies[firsts[:-1]]

        elements = elements.reshape(len(couplings), -1).T.take(transitions, axis=0)
        self._groups = (*np.divmod(transitions, dim), firsts, elements)
        self._half_rates = response.rate(frequencies) / 2
        weights = -self._half_rates - 1j * response.shift(frequencies)
        self.decay = sum_of_squares(*self._groups, weights, dim)
        self._is_simple = (np.diff(self.energies) > 2 * distance).all()  # so the decay is diagonal

    def __call__(self, rho: np.ndarray) -> np.ndarray:
        """Return the rate of change of a density matrix that is written in the eigenbasis."""
        half = self._half(rho)
        return half + half.conj().T

    def on_any_matrix(self, matrix: np.ndarray) -> np.ndarray:
        """Return the same for a matrix that need not be Hermitian, with twice the work."""
        return self._half(matrix) + self._half(matrix.conj().T.copy()).conj().T

    def _half(self, rho: np.ndarray) -> np.ndarray:
        half = self.decay.diagonal()[:, None] * rho if self._is_simple else self.decay @ rho
        add_jumps(*self._groups, self._half_rates, rho, half)
        return half


class Davies(Equation):
    """The adiabatic master equation.

    Args:
        dim: The number of levels.
        bath: The bath that each coupling has a copy of.
        couplings: The Hermitian operators that couple to the baths. By default Z on each qubit.

    Raises:
        TypeError: If ``bath`` is not a bath.
        ValueError: If the couplings do not fit the system.
    """

    name = "davies"
    keywords = ("bath", "couplings")

    def __init__(self, dim: int, bath: Any = None, couplings: Any = None) -> None:
        if not isinstance(bath, Bath):
            raise TypeError(
                "bath must be an OhmicBath, a ThermalBath(spectral_density, temperature) or a "
                f"Bath(rates), got {bath!r}."
            )
        super().__init__(dim)
        self.bath = bath
        self.couplings = _read_couplings(couplings, dim)

    def response(self, hamiltonian: TimeDependentHamiltonian) -> Response:
        """Return the bath's response at every frequency that this Hamiltonian can have."""
        return Response(self.bath._rates, self.bath._shift_function(widest_transition(hamiltonian)))

    def derivative(self, hamiltonian: TimeDependentHamiltonian) -> Callable:
        """Return the function from a time and ρ to ρ'."""
        couplings, response = compact(self.couplings), self.response(hamiltonian)

        def slope(time: float, rho: np.ndarray) -> np.ndarray:
            matrix = hamiltonian.matrices(time)
            dissipator = Dissipator(matrix, couplings, response)
            vectors, adjoint = dissipator.vectors, dissipator.vectors.conj().T
            from_baths = vectors @ dissipator(adjoint @ rho @ vectors) @ adjoint
            return -1j * (matrix @ rho - rho @ matrix) + from_baths

        return slope


def stacked(operators: Sequence[Hermitian]) -> np.ndarray:
    """Return the matrices of some operators as one array, which is real if they are."""
    return np.ascontiguousarray(real_if_exact(np.array([op.matrix for op in operators])))


def compact(couplings: Sequence[Hermitian]) -> np.ndarray:
    """Return the stacked matrices of the couplings, or their diagonals if that is all they have."""
    matrices = stacked(couplings)
    diagonals = np.einsum("naa->na", matrices).copy()
    return diagonals if np.count_nonzero(diagonals) == np.count_nonzero(matrices) else matrices


def widest_transition(hamiltonian: TimeDependentHamiltonian) -> float:
    """Return a bound on the distance between two levels, at any time."""
    return 2 * sum(f.bound * norm_bound(split_trace(op.data)[1]) for op, f in hamiltonian.terms)


def _read_couplings(couplings: Any, dim: int) -> list[Hermitian]:
    if couplings is None:
        if dim.bit_count() != 1:
            raise ValueError(f"A system of {dim} levels has no qubits to couple; give couplings.")
        num_qubits = dim.bit_length() - 1
        on_qubits = ([("Z", [qubit], 1)] for qubit in range(num_qubits))
        couplings = [SparsePauliOp.from_sparse_list(term, num_qubits) for term in on_qubits]
    if not is_operator_list(couplings):
        couplings = [couplings]
    if not len(couplings):
        raise ValueError("couplings must hold at least one operator.")
    operators = [as_hermitian(op, f"couplings[{k}]") for k, op in enumerate(couplings)]
    for k, operator in enumerate(operators):
        if operator.dim != dim:
            raise ValueError(f"couplings[{k}] must have {dim} levels, got {operator.dim}.")
    return operators
