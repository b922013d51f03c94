"""`AdjointQNN.forward` plus `backward`, for ⟨Z⟩ on the last qubit.

Sizes are (qubits, layers, samples). A re-uploading layer is RY(x), RZ, RY, RZ on each qubit and a
chain of CZ; on one qubit it is the paper's. Library ansätze follow one RY(x) per qubit. All run in
float64. JAX is PennyLane's `default.qubit` under `jax.jit` and `vmap`, warm, and returns only the
gradient summed over samples. `lightning.qubit` (adjoint) and `EstimatorQNN` loop over samples, so
they are timed on the first few and scaled up, as is JAX from 16 qubits on.
"""

import functools

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector, library

from qiskit_adiabatic import AdjointQNN, reuploading_circuit

from .harness import best_time, compare
from .peers import jax_gradient, pennylane_gates

CORE = [(1, 3, 200), (1, 3, 20000), (4, 4, 200), (8, 4, 200), (12, 2, 64)]
CASES = [("re-uploading", *size) for size in CORE] + [
    ("efficient_su2", 6, 3, 200),
    ("real_amplitudes", 10, 3, 64),
    ("pauli_two_design", 10, 3, 64),
    ("rxx_rzz", 10, 2, 64),
    *(("efficient_su2", qubits, 2, samples) for qubits in (16, 20) for samples in (1, 8)),
]


def problem(kind, qubits, layers, samples):
    if qubits == 1:
        circuit, x, _ = reuploading_circuit(2, layers)
        circuit = circuit.decompose()
    else:
        circuit, x = QuantumCircuit(qubits), ParameterVector("x", qubits)
        w = iter(ParameterVector("w", 3 * qubits * layers))
        for _ in range(layers if kind == "re-uploading" else 1):
            for q in range(qubits):
                circuit.ry(x[q], q)
            if kind == "re-uploading":
                for q in range(qubits):
                    for gate in circuit.rz, circuit.ry, circuit.rz:
                        gate(next(w), q)
                circuit.cz(range(qubits - 1), range(1, qubits))
        if kind == "rxx_rzz":
            circuit &= library.n_local(qubits, "ry", ["rxx", "rzz"], "linear", reps=layers)
        elif kind != "re-uploading":
            options = {"seed": 0} if kind == "pauli_two_design" else {}
            circuit &= getattr(library, kind)(qubits, reps=layers, **options)
    weights = [p for p in circuit.parameters if p not in list(x)]
    rng = np.random.default_rng(0)
    settings = {"circuit": circuit, "input_params": list(x), "weight_params": weights}
    return settings, rng.uniform(-1, 1, (samples, len(x))), rng.uniform(-1, 1, len(weights))


def ours(*case):
    settings, x, w = problem(*case)
    qnn = AdjointQNN(**settings, observables="Z".ljust(case[1], "I"))
    return lambda: (qnn.forward(x, w), qnn.backward(x, w)[1])


@functools.cache
def peers(*case):
    """Return the peers' times, and our gradient's distance from JAX's."""
    import jax
    import pennylane as qml

    jax.config.update("jax_enable_x64", True)
    settings, x, w = problem(*case)
    qubits, samples = case[1], case[3]
    gates = pennylane_gates(
        settings["circuit"], settings["input_params"] + settings["weight_params"]
    )

    def model(w, x):
        gates([*x, *w])
        return qml.expval(qml.Z(qubits - 1))

    node = jax.vmap(qml.QNode(model, qml.device("default.qubit", qubits)), (None, 0))
    seconds, gradient = jax_gradient(lambda w, x: node(w, x).sum(), (w, x), small=qubits <= 4)
    times = {"JAX": seconds}
    error = abs(ours(*case)()[1].sum(axis=(0, 1)) - gradient).max() / samples

    # Tapes go straight to the device, which spares Lightning the cost of a QNode and of autograd.
    device, few = qml.device("lightning.qubit", qubits), x[:20]
    tapes = [qml.tape.make_qscript(model)(qml.numpy.array(w), row) for row in few]
    for tape in tapes:
        tape.trainable_params = qml.math.get_trainable_indices(tape.get_parameters(False))
    seconds = best_time(lambda: device.execute_and_compute_derivatives(tapes))
    times["Lightning"] = seconds * samples / len(few)
    return times, error


def estimator_qnn(*case):
    from qiskit.primitives import StatevectorEstimator
    from qiskit.quantum_info import SparsePauliOp
    from qiskit_machine_learning.neural_networks import EstimatorQNN

    settings, x, w = problem(*case)
    observable, few = SparsePauliOp("Z".ljust(case[1], "I")), x[: 20 if case[1] == 1 else 2]
    qnn = EstimatorQNN(
        **settings, observables=observable, estimator=StatevectorEstimator(), default_precision=0
    )
    return best_time(lambda: (qnn.forward(few, w), qnn.backward(few, w)), 0.3) * len(x) / len(few)


def run():
    for case in CASES:
        repeats = case[3] if case[1] >= 16 else 1
        times, error = peers(*case[:3], case[3] // repeats)
        times = {name: repeats * seconds for name, seconds in times.items()}
        columns = {"Difference": f"{error:.0e}", "Ratio to EstimatorQNN": ""}
        if case[0] == "re-uploading":
            ratio = estimator_qnn(*case) / best_time(ours(*case))
            columns["Ratio to EstimatorQNN"] = f"{float(f'{ratio:.2g}'):,.0f}×"
        yield compare(f"{case[0]} {case[1:]}", ours, case, times, "3×", **columns)
