"""Time MindQuantum on the circuits that arrive as JSON. It needs nothing else from this project."""

import json
import os
import sys
import time

import numpy as np
from mindquantum.core import gates
from mindquantum.core.circuit import Circuit
from mindquantum.core.operators import Hamiltonian, QubitOperator
from mindquantum.simulator import Simulator

ROTATIONS = {"rx": gates.RX, "ry": gates.RY, "rz": gates.RZ, "rxx": gates.Rxx, "rzz": gates.Rzz}
CONTROLLED = {"cx": gates.X, "cz": gates.Z}
BUDGET = 0.2  # seconds


def measure(steps, inputs, weights, label):
    circuit = Circuit()
    for name, params, qubits in steps:
        if name in CONTROLLED:
            circuit += CONTROLLED[name].on(qubits[1], qubits[0])
        else:
            gate = ROTATIONS[name](*params)
            if isinstance(params[0], str) and params[0].startswith("x"):
                gate.coeff.as_encoder()
                gate.no_grad()
            circuit += gate.on(qubits)
    string = " ".join(f"Z{qubit}" for qubit, letter in enumerate(label[::-1]) if letter == "Z")
    input_order = [int(name[1:]) for name in circuit.encoder_params_name]
    weight_order = [int(name[1:]) for name in circuit.ansatz_params_name]
    # It loops over the samples, so a large batch is extrapolated from its first rows.
    few = np.array(inputs)[: 200 if len(label) < 10 else 8 if len(label) < 16 else 2, input_order]
    times = []
    for workers in {1, min(os.cpu_count(), len(few))}:
        operation = Simulator("mqvector", len(label)).get_expectation_with_grad(
            Hamiltonian(QubitOperator(string)), circuit, parallel_worker=workers
        )
        spent = 0
        while spent < BUDGET:
            start = time.perf_counter()
            result = operation(few, np.array(weights)[weight_order])
            times.append(time.perf_counter() - start)
            spent += times[-1]
    gradient = result[2][0, 0].real[np.argsort(weight_order)]
    return min(times) * len(inputs) / len(few), gradient.tolist()


if __name__ == "__main__":
    print(json.dumps([measure(*job) for job in json.load(sys.stdin)]))
