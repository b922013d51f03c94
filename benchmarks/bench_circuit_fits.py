"""`fit_circuit_qvi` with seed 0, run once per case after a warm-up.

Chains are open, with unit couplings and a unit transverse field. Fidelity is with SciPy's Gibbs
state. CX gates are those of the whole purification, `state.circuit()`, for full connectivity. Exact
synthesis is Qiskit's Shannon decomposition of the eigenbasis, with general weights. The last rows
have `backend=FakeMumbaiV2()`, and give the gates after transpiling and the noisy fidelity.
"""

import itertools
import time

from qiskit.quantum_info import state_fidelity
from qiskit_ibm_runtime.fake_provider import FakeMumbaiV2

from qiskit_adiabatic.thermal import fit_circuit_qvi
from tests.thermal.circuits.test_circuit_qvi import gibbs, heisenberg, ising, two_local
from tests.thermal.circuits.test_growth import noisy_fidelity, num_cx

from .harness import duration


def ring(n):
    return heisenberg(n, ring=True)


def exact_cx(n):
    """What Qiskit takes for a general unitary, and 2ⁿ − 1 to load and copy the weights."""
    return round(22 / 48 * 4**n - 3 / 2 * 2**n + 5 / 3) + 2**n - 1


def row(model, n, beta, backend=None):
    start = time.process_time()
    state = fit_circuit_qvi(model(n), 1 / beta, backend=backend, seed=0, progress=False)
    seconds = time.process_time() - start
    exact = gibbs(model(n), beta)
    fidelity, count = state_fidelity(state.density_matrix(), exact), num_cx(state.circuit())
    if backend:
        fidelity, count = noisy_fidelity(state.circuit(), backend, exact)
    return {
        "Case": f"{model.__name__}, {n} qubits, β = {beta}" + (", noisy" if backend else ""),
        "Processor time": duration(seconds),
        "Fidelity": f"{fidelity:.5f}",
        "Excess in βF": f"{beta * state.excess:.1e}",
        "CX": count,
        "CX of exact synthesis": exact_cx(n),
    }


def run():
    fit_circuit_qvi(ising(2), 1.0)
    chains = itertools.product([ising, heisenberg], [4, 6, 8], [0.5, 1, 2])
    for case in [(ring, 4, 2), *((two_local, 4, beta) for beta in (0.5, 1, 2)), *chains]:
        yield row(*case)
    for model in ising, heisenberg:
        yield row(model, 4, 1, FakeMumbaiV2())
