"""What every search for a Gibbs circuit knows of its problem, and what it gives back."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from qiskit.circuit import QuantumCircuit
from qiskit.quantum_info import Clifford, SparsePauliOp

from ...algebra import Hermitian
from ...circuit.simulator.decompose import rotations_of

Pair = tuple[int, int]
Rotations = list[tuple[Hermitian, float, tuple[int, ...]]]


@dataclass(frozen=True)
class GibbsProblem:
    """An operator in thermal units.

    Attributes:
        terms: (H − E₀)/T.
        levels: Its exact spectrum, ascending from zero.
        tolerance: The excess in F/T that is good enough.
        product: Whether the weights must be those of independent qubits.
    """

    terms: SparsePauliOp
    levels: np.ndarray
    tolerance: float
    product: bool

    @property
    def num_qubits(self) -> int:
        """The number of qubits."""
        return self.terms.num_qubits

    def excess(self, free_energy: float) -> float:
        """Return how far an F/T lies above the exact one. That is the relative entropy."""
        return max(free_energy - least_free_energy(self.levels), 0.0)


def least_free_energy(energies: np.ndarray) -> float:
    """Return F/T of Boltzmann's weights, the best for states with these energies over T."""
    lowest = energies.min()
    return float(lowest - np.log(np.exp(lowest - energies).sum()))


class Frame(NamedTuple):
    """An operator in another basis, and the one-qubit gates that lead back from it."""

    terms: SparsePauliOp
    ending: QuantumCircuit


def frames(terms: SparsePauliOp) -> list[Frame]:
    """Return the distinct forms of an operator in the Z, X and Y bases, most symmetric first."""
    found: list[Frame] = []
    for gate in None, "ry", "rx":
        ending = QuantumCircuit(terms.num_qubits)
        if gate:
            getattr(ending, gate)(np.pi / 2, ending.qubits)
        turned = SparsePauliOp(terms.paulis.evolve(Clifford(ending)), terms.coeffs).sort()
        if not any(turned.equiv(other.terms, atol=0) for other in found):
            found.append(Frame(turned, ending))

    def cost(frame: Frame) -> tuple[int, bool]:
        return len(flip_span(flips_of(frame.terms))), not is_real(frame.terms)

    return sorted(found, key=cost)


def flips_of(terms: SparsePauliOp) -> set[int]:
    """Return the sets of qubits that the terms flip, as masks."""
    return set((terms.paulis.x @ (1 << np.arange(terms.num_qubits))).tolist())


def flip_span(flips: set[int]) -> set[int]:
    """Return the basis states that these flips reach from zero."""
    states = {0}
    for flip in flips:
        if flip not in states:
            states |= {state ^ flip for state in states}
    return states


def coupled_pairs(terms: SparsePauliOp) -> list[Pair]:
    """Return the pairs of qubits that some term acts on together."""
    touched = (terms.paulis.x | terms.paulis.z)[terms.coeffs != 0]
    return [(a, b) for a, b in np.argwhere(np.triu(touched.T @ touched, 1)).tolist()]


def is_real(terms: SparsePauliOp) -> bool:
    """Return whether every term has an even number of Ys."""
    return not ((terms.paulis.x & terms.paulis.z).sum(axis=1) % 2).any()


class Eigenbasis(Protocol):
    """A circuit U, of which the costly forms are built only when asked for."""

    @property
    def energies(self) -> np.ndarray:
        """The mean of (H − E₀)/T in the image of each basis state, from zero on."""

    def vectors(self) -> np.ndarray:
        """Return those images, as columns."""

    def circuit(self) -> QuantumCircuit:
        """Return U."""

    def rotations(self) -> Rotations:
        """Return U as axes, angles and qubits."""


class KnownBasis(NamedTuple):
    """An :class:`Eigenbasis` that is given in full, or for its first basis states."""

    known_circuit: QuantumCircuit
    images: np.ndarray
    energies: np.ndarray

    def vectors(self) -> np.ndarray:
        """Return the images of the basis states, as columns."""
        return self.images

    def circuit(self) -> QuantumCircuit:
        """Return U."""
        return self.known_circuit

    def rotations(self) -> Rotations:
        """Return U as axes, angles and qubits."""
        return rotations_of(self.known_circuit)


class Design(NamedTuple):
    """A way to prepare a state: U, ln p for each basis state, and what that costs and achieves."""

    basis: Eigenbasis
    log_weights: np.ndarray
    excess: float
    num_cx: int  # in the whole purification, before any routing
