"""One value and gradient of the free energy over all basis states, for a fixed circuit.

PennyLane runs the same rotations on `default.qubit` under `jax.jit` and `vmap` in float64, warm.
The circuit is that of `num_layers` = n/2.
"""

import numpy as np
from qiskit import QuantumCircuit

from qiskit_adiabatic.thermal.circuits.descent import FreeEnergy
from qiskit_adiabatic.thermal.circuits.layers import default_layer, layered_circuit
from tests.thermal.circuits.test_circuit_qvi import heisenberg

from .harness import compare
from .peers import jax_gradient


def problem(n):
    circuit = layered_circuit(default_layer(heisenberg(n), True), n // 2, QuantumCircuit(n))
    return circuit, np.random.default_rng(0).normal(size=circuit.num_parameters)


def ours(n):
    circuit, angles = problem(n)
    objective = FreeEnergy(heisenberg(n), circuit, False)
    return lambda: objective(angles, 1.0)


def pennylane(n):
    import jax
    import pennylane as qml

    jax.config.update("jax_enable_x64", True)
    circuit, angles = problem(n)
    matrix = heisenberg(n).to_matrix()

    @qml.qnode(qml.device("default.qubit", n))
    def column(angles, start):
        qml.StatePrep(start, wires=range(n))
        for item, angle in zip(circuit.data, angles, strict=True):
            wires = [n - 1 - circuit.find_bit(qubit).index for qubit in item.qubits]
            # One matrix for each rotation is faster than a Pauli rotation for each term.
            values, vectors = item.operation.axis.eigh
            unitary = (vectors * jax.numpy.exp(-0.5j * angle * values)) @ vectors.conj().T
            qml.QubitUnitary(unitary, wires=wires[::-1])
        return qml.state()

    def free_energy(angles):
        states = jax.vmap(column, (None, 0))(angles, np.eye(2**n, dtype=complex))
        return -jax.nn.logsumexp(-(states.conj() * (states @ matrix.T)).sum(axis=1).real)

    return jax_gradient(free_energy, (angles,), small=n <= 4)


def run():
    for n in 4, 8:
        seconds, gradient = pennylane(n)
        error = abs(gradient - ours(n)()[1]).max()
        case = f"Heisenberg, {n} qubits, {len(gradient)} rotations"
        yield compare(case, ours, (n,), {"JAX": seconds}, Difference=f"{error:.0e}")
