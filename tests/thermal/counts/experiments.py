"""Simulated experiments, made with Qiskit's and SciPy's own tools."""

from functools import reduce
from itertools import product

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit.library import HGate, SdgGate
from qiskit.quantum_info import SparsePauliOp
from scipy.linalg import expm

from qiskit_adiabatic.thermal import Measurements, measurement_circuits

HADAMARD = HGate().to_matrix()
TURNS = {"X": HADAMARD, "Y": HADAMARD @ SdgGate().to_matrix(), "Z": np.eye(2), "I": np.eye(2)}


def all_bases(num_qubits):
    return ["".join(letters) for letters in product("XYZ", repeat=num_qubits)]


def bases_for(terms):
    circuits = measurement_circuits(QuantumCircuit(len(terms[0])), terms)
    return [circuit.metadata["basis"] for circuit in circuits]


def chain_terms(num_qubits):
    """Return every string on one site or on two neighbours."""
    return [
        ("I" * site + letters).ljust(num_qubits, "I")
        for width in (1, 2)
        for site in range(num_qubits - width + 1)
        for letters in all_bases(width)
    ]


def gibbs(terms, coefficients):
    weights = expm(-SparsePauliOp(terms, coefficients).to_matrix())
    return weights / weights.trace()


def turn(basis):
    return reduce(np.kron, [TURNS[letter] for letter in basis])


def measure(rho, bases, shots, rng, readout_errors=None):
    counts = {}
    for basis in bases:
        chances = np.vecdot(turn(basis), turn(basis) @ rho).real.clip(0)
        if readout_errors is not None:
            flips = [[[1 - up, down], [up, 1 - down]] for up, down in readout_errors[::-1]]
            chances = reduce(np.kron, flips) @ chances
        seen = rng.multinomial(shots, chances / chances.sum())
        counts[basis] = {f"{k:0{len(basis)}b}": seen[k] for k in np.flatnonzero(seen)}
    return Measurements(counts, 0 if readout_errors is None else readout_errors)


def random_chain(seed):
    """Return terms, coefficients and counts, for any size, coupling, shots and readout errors."""
    rng = np.random.default_rng(seed)
    num_qubits = rng.integers(2, 5)
    terms = chain_terms(num_qubits)
    coefficients = rng.normal(0, rng.uniform(0.05, 0.4), len(terms)) * (
        rng.random(len(terms)) < 0.7
    )
    errors = rng.uniform(0, 0.08, (num_qubits, 2)) if seed % 2 else None
    shots = int(10 ** rng.uniform(3.3, 5))
    return (
        terms,
        coefficients,
        measure(gibbs(terms, coefficients), bases_for(terms), shots, rng, errors),
    )
