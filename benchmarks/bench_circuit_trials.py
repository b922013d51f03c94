"""Seeded random trials of the circuits against independent answers. The tests run the first few."""

from functools import partial

import numpy as np
from qiskit.quantum_info import Statevector

from qiskit_adiabatic.circuit import state_preparation
from tests.circuit.awkward_states import tiny_tailed_state
from tests.circuit.simulator.random_circuits import differences_from_statevector, odd_circuit
from tests.thermal.circuits.test_growth import check_a_random_operator


def row(trial, oracle, errors):
    return {"Trial": trial, "Against": oracle, "Cases": len(errors), "Worst": f"{max(errors):.0e}"}


def run():
    values, slopes = np.transpose(
        [
            differences_from_statevector(odd_circuit(k), partial(odd_circuit, k), k)
            for k in range(500)
        ]
    )
    yield row("Annotated, nested and oddly named gates", "`Statevector`", values)
    yield row("Their gradients", "Its finite differences", slopes)
    states = [tiny_tailed_state(seed, max_qubits=8) for seed in range(200)]
    errors = [abs(Statevector(state_preparation(state)).data - state).max() for state in states]
    yield row("Preparing states with tiny tails", "Their amplitudes", errors)
    infidelities = [check_a_random_operator(seed) for seed in range(300)]
    yield row(
        "Gibbs circuits of degenerate, shifted and rescaled operators", "Infidelity", infidelities
    )
