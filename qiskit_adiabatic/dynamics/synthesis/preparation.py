"""The gates that put the qubits in the initial state of a run."""

import numpy as np
from qiskit import QuantumCircuit
from qiskit.quantum_info import Statevector

from ...algebra import Hermitian
from ...algebra.states import StateLike
from ...circuit import state_preparation
from ...circuit.preparation import with_exact_preparations
from ...linalg.degeneracy import tie
from .product_formula import to_basis


def prepare(state: np.ndarray, known: QuantumCircuit | None = None) -> QuantumCircuit:
    """Return a circuit for a state vector, global phase included.

    Args:
        state: The vector.
        known: A circuit that prepares it up to a phase, if there is one.

    Returns:
        The circuit, in standard gates.

    Raises:
        ValueError: If the state is a density matrix.
    """
    if state.ndim != 1:
        raise ValueError("initial_state must be a pure state, since a circuit prepares it.")
    if known is None:
        return state_preparation(state)
    circuit = known.copy()
    circuit.global_phase += np.angle(np.vdot(Statevector(known).data[: len(state)], state))
    return circuit


def circuit_of(state: StateLike | None, num_qubits: int) -> QuantumCircuit | None:
    """Return the gates for a state given as a circuit or a label, and None for any other form."""
    if isinstance(state, QuantumCircuit):
        circuit = to_basis(with_exact_preparations(state))
    elif isinstance(state, str):
        if not state or set(state) - set("01+-rl"):
            raise ValueError(f"initial_state must be a label made of 0 1 + - r l, got {state!r}.")
        circuit = _product([Statevector.from_label(letter).data for letter in reversed(state)])
    else:
        return None
    if circuit.num_qubits != num_qubits:
        raise ValueError(f"initial_state must have {num_qubits} qubits, got {circuit.num_qubits}.")
    return circuit


def product_ground_state(hamiltonian: Hermitian) -> QuantumCircuit | None:
    """Return the gates for the ground state, if H is a field on each qubit and nothing else."""
    if not hamiltonian.is_pauli_sum:
        return None
    terms = hamiltonian.paulis
    x, z, coeffs = terms.paulis.x, terms.paulis.z, terms.coeffs.real
    rounding = tie(0, abs(coeffs[(x | z).any(axis=1)]).max(initial=0))
    is_coupling = (x | z).sum(axis=1) > 1
    if (abs(coeffs[is_coupling]) > rounding).any():
        return None
    along_x, along_y, along_z = (coeffs @ letter for letter in (x & ~z, x & z, ~x & z))
    fields = [[along_z, along_x - 1j * along_y], [along_x + 1j * along_y, -along_z]]
    energies, vectors = np.linalg.eigh(np.transpose(fields, (2, 0, 1)))
    return _product(list(vectors[:, :, 0])) if np.diff(energies).min() > rounding else None


def _product(spinors: list[np.ndarray]) -> QuantumCircuit:
    circuit = QuantumCircuit(len(spinors))
    for qubit, spinor in enumerate(spinors):
        circuit.compose(state_preparation(spinor), [qubit], inplace=True)
    return circuit
