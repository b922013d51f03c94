"""PennyLane and JAX as peers."""

from functools import partial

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
            times.append(best_time(call))
    return min(times), gradients[0]
