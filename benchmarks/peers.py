"""PennyLane, JAX and MindQuantum as peers."""

import json
import os
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np

from .harness import best_time

_GATES = {"rx": "RX", "ry": "RY", "rz": "RZ", "cx": "CNOT", "cz": "CZ", "h": "Hadamard"}
_GATES |= {"rxx": "IsingXX", "ryy": "IsingYY", "rzz": "IsingZZ"}


def pennylane_gates(circuit, parameters):
    """Return a function that queues the circuit's gates, given a value for each parameter."""
    import pennylane as qml

    steps = []
    for item in circuit.data:
        wires = [circuit.find_bit(qubit).index for qubit in item.qubits]
        steps.append((getattr(qml, _GATES[item.name]), item.params, wires))

    def queue(values):
        bound = dict(zip(parameters, values, strict=True))
        for gate, params, wires in steps:
            gate(*(bound.get(p, p) for p in params), wires=wires)

    return queue


def jax_gradient(function, args, small):
    """Return the best warm time of a jitted value and gradient, and that gradient.

    On small states XLA's fusion can repeat work many times over, so there it is also turned off.
    That miscompiles some programs, and counts only if the gradient stays the same.
    """
    import jax

    times, gradients = [], []
    for options in [{}, {"xla_disable_hlo_passes": "fusion"}][: 1 + small]:
        jitted = jax.jit(jax.value_and_grad(function), compiler_options=options)
        call = partial(
            lambda f, args: jax.block_until_ready(f(*args)), jitted, jax.device_put(args)
        )
        gradients.append(np.asarray(call()[1]))
        if np.allclose(gradients[-1], gradients[0]):
            times.append(best_time(call, 0.3))
    return min(times), gradients[0]


def mindquantum_gradients(jobs):
    """Return MindQuantum's time and first gradient for each (settings, inputs, weights, label)."""
    described = []
    for settings, inputs, weights, label in jobs:
        circuit = settings["circuit"]
        names = {p: f"x{i}" for i, p in enumerate(settings["input_params"])}
        names |= {p: f"w{i}" for i, p in enumerate(settings["weight_params"])}
        gates = [
            (
                item.name,
                [names.get(param, param) for param in item.params],
                [circuit.find_bit(qubit).index for qubit in item.qubits],
            )
            for item in circuit.data
        ]
        described.append([gates, inputs.tolist(), weights.tolist(), label])
    python = os.environ.get("MINDQUANTUM_PYTHON", sys.executable)
    script = Path(__file__).with_name("mindquantum_peer.py")
    done = subprocess.run(
        [python, script], input=json.dumps(described), stdout=subprocess.PIPE, text=True, check=True
    )
    return json.loads(done.stdout.splitlines()[-1])
