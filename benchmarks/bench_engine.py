"""`AdjointQNN.forward` plus `backward`, for the product of Z on all qubits.

Every gate affects that observable. The row marked "last qubit" measures Z there alone, so that only
its light cone is simulated. Sizes are (qubits, layers, samples). A re-uploading layer is RY(x), RZ,
RY, RZ on each qubit and a chain of CZ; on one qubit it is the paper's. `efficient_su2` follows one
RY(x) per qubit.

All run in float64. JAX is PennyLane's `default.qubit` under `jax.jit` and `vmap`, warm, and returns
only the gradient summed over samples; from 12 qubits on it is slower than Lightning and
is left out. `lightning.qubit` (adjoint), MindQuantum and `EstimatorQNN` loop over samples, so their
times are extrapolated from the first few. MindQuantum runs `mqvector` at its better number of
workers. It pins an old `rich`, so `MINDQUANTUM_PYTHON` may name another environment's Python.
"""

import functools

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector, library
from qiskit.quantum_info import SparsePauliOp

from qiskit_adiabatic import AdjointQNN, reuploading_circuit

from .harness import best_time, compare
from .peers import jax_gradient, mindquantum_gradients, pennylane_gates

CASES = [
    ("re-uploading", 1, 3, 200),
    ("re-uploading", 1, 3, 20000),
    ("re-uploading", 4, 4, 200),
    ("re-uploading", 8, 4, 200),
    ("re-uploading", 12, 2, 64),
    ("efficient_su2", 16, 2, 1),
    ("efficient_su2", 20, 2, 1),
]
LAST_QUBIT_CASES = [("efficient_su2", 16, 2, 1)]
BUDGET = 0.3  # seconds for each peer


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
        if kind != "re-uploading":
            circuit &= getattr(library, kind)(qubits, reps=layers)
    weights = [p for p in circuit.parameters if p not in list(x)]
    rng = np.random.default_rng(0)
    settings = {"circuit": circuit, "input_params": list(x), "weight_params": weights}
    return settings, rng.uniform(-1, 1, (samples, len(x))), rng.uniform(-1, 1, len(weights))


def label(case, whole):
    return "Z" * case[1] if whole else "Z".ljust(case[1], "I")


def ours(case, whole):
    settings, x, w = problem(*case)
    qnn = AdjointQNN(**settings, observables=label(case, whole))
    return lambda: (qnn.forward(x, w), qnn.backward(x, w)[1])


def pennylane(case, whole):
    """Return the times of Lightning and JAX, and Lightning's gradient for the first sample."""
    import jax
    import pennylane as qml

    jax.config.update("jax_enable_x64", True)
    settings, x, w = problem(*case)
    qubits, parameters = case[1], settings["input_params"] + settings["weight_params"]
    gates = pennylane_gates(settings["circuit"], parameters)

    def model(w, x):
        gates([*x, *w])
        return qml.expval(qml.pauli.string_to_pauli_word(label(case, whole)[::-1]))

    # Tapes go straight to the device, which spares Lightning the cost of a QNode and of autograd.
    device, few = qml.device("lightning.qubit", qubits), x[: 20 if qubits < 16 else 1]
    tapes = [qml.tape.make_qscript(model)(qml.numpy.array(w), row) for row in few]
    for tape in tapes:
        tape.trainable_params = qml.math.get_trainable_indices(tape.get_parameters(False))
    call = functools.partial(device.execute_and_compute_derivatives, tapes)
    times = {"Lightning": best_time(call, BUDGET) * len(x) / len(few)}
    if qubits <= 4:
        node = jax.vmap(qml.QNode(model, qml.device("default.qubit", qubits)), (None, 0))
        times["JAX"], _ = jax_gradient(lambda w, x: node(w, x).sum(), (w, x), small=True)
    elif qubits < 12:
        # XLA compiles a sum over the probabilities far better than PennyLane's product of Zs.
        signs = SparsePauliOp(label(case, whole)[::-1]).to_matrix(sparse=True).diagonal().real

        @qml.qnode(qml.device("default.qubit", qubits))
        def probabilities(w, x):
            gates([*x, *w])
            return qml.probs(wires=range(qubits))

        def total(w, x):
            return (jax.vmap(probabilities, (None, 0))(w, x) @ signs).sum()

        times["JAX"], _ = jax_gradient(total, (w, x), small=False)
    return times, np.ravel(call()[1][0])


def estimator_qnn(case):
    from qiskit.primitives import StatevectorEstimator
    from qiskit_machine_learning.neural_networks import EstimatorQNN

    settings, x, w = problem(*case)
    observable, few = SparsePauliOp(label(case, True)), x[: 20 if case[1] == 1 else 1]
    qnn = EstimatorQNN(
        **settings, observables=observable, estimator=StatevectorEstimator(), default_precision=0
    )
    seconds = best_time(lambda: (qnn.forward(few, w), qnn.backward(few, w)), BUDGET)
    return seconds * len(x) / len(few)


def run():
    jobs = [(case, True) for case in CASES] + [(case, False) for case in LAST_QUBIT_CASES]
    mindquantum = mindquantum_gradients(
        [(*problem(*case), label(case, whole)) for case, whole in jobs]
    )
    for (case, whole), (seconds, other) in zip(jobs, mindquantum, strict=True):
        times, lightning = pennylane(case, whole)
        times["MindQuantum"] = seconds
        if case == CASES[3]:
            times["EstimatorQNN"] = estimator_qnn(case)
        gradient = ours(case, whole)()[1][0, 0]
        # Lightning lists its slopes in the order of the gates.
        error = max(abs(gradient - other).max(), abs(np.sort(gradient) - np.sort(lightning)).max())
        name = f"{case[0]} {case[1:]}" + ("" if whole else ", last qubit")
        yield compare(name, ours, (case, whole), times, Difference=f"{error:.0e}")
