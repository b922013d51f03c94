"""Problems, counterdiabatic terms and digitised anneals, against what users would write otherwise.

The graphs are random and 3-regular. The peer for the counterdiabatic field is dense NumPy, which
solves the least squares at 100 times; we fit the field at all times. The peer for the circuit is
Qiskit's `PauliEvolutionGate` for each layer, transpiled to the same gates.
"""

import networkx as nx
import numpy as np
from qiskit import QuantumCircuit, transpile
from qiskit.circuit.library import PauliEvolutionGate

from qiskit_adiabatic import TimeDependentHamiltonian, finite_time_circuit
from qiskit_adiabatic.annealing import counterdiabatic, ising, maxcut, transverse_field

from .harness import best_time, compare


def graph(n):
    return nx.random_regular_graph(3, n, seed=0)


def anneal(n):
    return TimeDependentHamiltonian.annealing(transverse_field(n), maxcut(graph(n)), 5)


def optima(n):
    couplings = dict.fromkeys(graph(n).edges, 1)
    return lambda: ising(J=couplings).optima


def optima_by_dimod(n):
    import dimod

    couplings = dict.fromkeys(graph(n).edges, 1)
    return lambda: dimod.ExactSolver().sample_ising({}, couplings).lowest()


def field(n, order):
    sweep = anneal(n)
    return lambda: counterdiabatic(sweep, order, progress=False)


def dense_field(n, order):
    driver, problem = (operator.matrix.real.copy() for operator in anneal(n).operators)

    def at(s):
        hamiltonian, nested = (1 - s) * driver + s * problem, [problem - driver]
        for _ in range(2 * order):
            nested.append(hamiltonian @ nested[-1] - nested[-1] @ hamiltonian)
        weights = np.linalg.lstsq(np.reshape(nested[2::2], (order, -1)).T, -nested[0].ravel())[0]
        return np.tensordot(weights, nested[1::2], 1)

    return lambda: [at(s) for s in np.linspace(0, 1, 100)]


def circuit(n, steps):
    sweep = anneal(n)
    return lambda: finite_time_circuit(sweep, num_steps=steps, order=1, progress=False)


def circuit_by_qiskit(n, steps):
    driver, problem = transverse_field(n), maxcut(graph(n)).operator

    def call():
        layers = QuantumCircuit(n)
        layers.h(layers.qubits)
        for s in np.arange(0.5, steps) / steps:
            layers.append(PauliEvolutionGate(problem, 5 * s / steps), layers.qubits)
            layers.append(PauliEvolutionGate(driver, 5 * (1 - s) / steps), layers.qubits)
        return transpile(layers, basis_gates=["h", "rx", "rzz"], optimization_level=0)

    return call


def run():
    cases = [
        ("All optima of 18 spins", optima, (18,), "dimod", optima_by_dimod),
        ("Counterdiabatic field, 8 qubits, order 1", field, (8, 1), "NumPy", dense_field),
        ("Counterdiabatic field, 8 qubits, order 2", field, (8, 2), "NumPy", dense_field),
        ("Counterdiabatic field, 100 qubits, order 2", field, (100, 2), None, None),
        ("Circuit, 100 qubits, 20 steps", circuit, (100, 20), "Qiskit", circuit_by_qiskit),
        ("Circuit, 100 qubits, 200 steps", circuit, (100, 200), "Qiskit", circuit_by_qiskit),
    ]
    for case, ours, arguments, name, theirs in cases:
        peers = {name: best_time(theirs(*arguments), 0.3)} if name else None
        yield compare(case, ours, arguments, peers)
