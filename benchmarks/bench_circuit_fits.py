"""`fit_circuit_qvi` with default settings and seed 0, run once per case after a warm-up.

Chains are open, with unit couplings and a unit transverse field. Fidelity is with SciPy's Gibbs
state. CX gates are counted after transpiling at level 2 for full connectivity: for the rotations
alone, and for the whole purification.
"""

import itertools
import time

from qiskit import transpile
from qiskit.quantum_info import state_fidelity

from qiskit_adiabatic.thermal import fit_circuit_qvi
from tests.thermal.circuits.test_circuit_qvi import gibbs, heisenberg, ising, two_local

from .harness import duration


def ring(n):
    return heisenberg(n, ring=True)


def run():
    fit_circuit_qvi("XX", 1.0)
    chains = itertools.product([ising, heisenberg], [4, 6, 8], [0.5, 1, 2])
    for model, n, beta in [(ring, 4, 2), *((two_local, 4, b) for b in (0.5, 1, 2)), *chains]:
        start = time.perf_counter()
        state = fit_circuit_qvi(model(n), 1 / beta, seed=0, progress=False)
        seconds = time.perf_counter() - start
        counts = [
            transpile(circuit, basis_gates=["u", "cx"], seed_transpiler=0).count_ops().get("cx", 0)
            for circuit in (state.track().to_circuit(), state.circuit())
        ]
        yield {
            "Case": f"{model.__name__}, {n} qubits, β = {beta}",
            "Time": duration(seconds),
            "Fidelity": f"{state_fidelity(state.density_matrix(), gibbs(model(n), beta)):.5f}",
            "Excess in βF": f"{beta * state.excess:.1e}",
            "Rotations": len(state.rotations),
            "CX": "{} ({} with ancillas)".format(*counts),
        }
