"""Random circuits with annotated, nested and oddly named operations."""

import numpy as np
from qiskit.circuit import (
    AnnotatedOperation,
    ControlModifier,
    InverseModifier,
    ParameterVector,
    PowerModifier,
    QuantumCircuit,
    library,
)
from qiskit.quantum_info import (
    SparsePauliOp,
    Statevector,
    random_hermitian,
    random_pauli_list,
    random_unitary,
)

from qiskit_adiabatic import AdjointQNN, HamiltonianRotationGate

NAMES = ["initialize", "delay", "reset", "barrier", "measure", "unitary", "clifford"]
NAMES += ["rx", "cx", "swap", "u", "p", "x", "a-b"]
STANDARD = [
    gate
    for name, gate in library.get_standard_gate_name_mapping().items()
    if name not in ("measure", "reset", "delay", "global_phase")
]
PARAMETERS = ParameterVector("p", 2)


def angles_of(a, b):
    """Return expressions of two parameters, or their values for two numbers."""
    sign = b.sign() if b in PARAMETERS else np.sign(b)
    return [
        a,
        -b,
        2 * a - b + 1,
        a * b,
        np.sin(a) / b,
        np.log(2 * a) - np.log(a),
        b * sign,
        0.4,
        2.5,
    ]


def pick(rng, options):
    return options[rng.integers(len(options))]


def random_operation(rng, angles, width, depth):
    """Return an operation on at most `width` qubits, nested at most `depth` times."""
    size = int(rng.integers(1, min(width, 3) + 1))
    kind = rng.integers(9 if depth else 5)
    if kind <= 1:
        gate = pick(rng, [gate for gate in STANDARD if gate.num_qubits <= width])
        return gate.base_class(*(pick(rng, angles) for _ in gate.params))
    if kind == 2:
        return HamiltonianRotationGate(random_hermitian(2**size, seed=rng), pick(rng, angles))
    if kind == 3:
        return library.UnitaryGate(random_unitary(2**size, seed=rng))
    if kind == 4:
        permutation = library.PermutationGate(rng.permutation(width))
        return pick(
            rng, [permutation, library.QFTGate(width), library.RVGate(angles[0], 0.3, angles[2])]
        )
    if kind <= 6:
        inner = QuantumCircuit(size, global_phase=pick(rng, angles), name=pick(rng, NAMES))
        for _ in range(2):
            operation = random_operation(rng, angles, size, depth - 1)
            inner.append(operation, rng.permutation(size)[: operation.num_qubits].tolist())
        return inner.to_instruction()
    base = random_operation(rng, angles, max(width - 2, 1), depth - 1)
    spare, modifiers = width - base.num_qubits, []
    for choice in rng.integers(4, size=rng.integers(1, 4)):
        if choice <= 1 and spare:
            count = int(rng.integers(1, spare + 1))
            modifiers.append(ControlModifier(count, int(rng.integers(2**count))))
            spare -= count
        else:
            modifiers.append(
                PowerModifier(pick(rng, [2, -2, 0])) if choice == 2 else InverseModifier()
            )
    return AnnotatedOperation(base, modifiers)


def odd_circuit(seed, values=PARAMETERS):
    """Return a circuit. Qiskit cannot bind nested annotated operations, so it takes the values."""
    angles = angles_of(*values)
    rng = np.random.default_rng(seed)
    width = int(rng.integers(1, 7))
    circuit = QuantumCircuit(width)
    for qubit in range(width):
        circuit.u(angles[0] + rng.normal(), angles[1] + rng.normal(), 0, qubit)
    for _ in range(4):
        operation = random_operation(rng, angles, width, depth=2)
        circuit.append(operation, rng.permutation(width)[: operation.num_qubits].tolist())
    return circuit


def differences_from_statevector(circuit, bind, seed):
    """Return the errors of an expectation, and of its slope along a random direction."""
    rng = np.random.default_rng(seed)
    strings = random_pauli_list(circuit.num_qubits, 6, seed=rng, phase=False)
    observable = SparsePauliOp(strings, rng.normal(size=6))
    qnn = AdjointQNN(circuit=circuit, observables=observable, weight_params=circuit.parameters)
    weights, way = rng.uniform(0.3, 1.5, qnn.num_weights), rng.normal(size=qnn.num_weights)
    low, middle, high = (
        Statevector(bind(weights + h * way)).expectation_value(observable).real
        for h in (-1e-6, 0, 1e-6)
    )
    value, _, gradient = qnn.forward_backward(None, weights)
    return abs(value.item() - middle), abs(gradient[0, 0] @ way - (high - low) / 2e-6)
