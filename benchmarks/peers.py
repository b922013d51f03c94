"""A Qiskit circuit as the same circuit in PennyLane."""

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
