import io
import os
import pickle
import signal
import subprocess
import sys

import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from qiskit import QuantumCircuit, qpy, transpile
from qiskit.circuit import Parameter, ParameterVector, library
from qiskit.circuit.random import random_circuit
from qiskit.primitives import StatevectorEstimator
from qiskit.quantum_info import (
    SparseObservable,
    SparsePauliOp,
    Statevector,
    random_clifford,
    random_hermitian,
    random_pauli_list,
    random_unitary,
)
from qiskit_aer.primitives import EstimatorV2
from qiskit_machine_learning.algorithms import NeuralNetworkClassifier
from qiskit_machine_learning.neural_networks import EstimatorQNN
from qiskit_machine_learning.optimizers import SLSQP

from qiskit_adiabatic import AdjointQNN, HamiltonianRotationGate, reuploading_circuit
from qiskit_adiabatic._kernels.lanes import NATIVE

seeds = st.integers(0, 10**6)


def observable(width, seed):
    paulis = random_pauli_list(width, 4, seed=seed, phase=False)
    return SparsePauliOp([*paulis, "Z" * width], np.random.default_rng(seed).normal(size=5))


def assert_matches_estimator_qnn(circuit, num_inputs, samples=2):
    parameters = list(circuit.parameters)[::-1]
    settings = {
        "circuit": circuit,
        "observables": [observable(circuit.num_qubits, seed) for seed in range(2)],
        "input_params": parameters[:num_inputs],
        "weight_params": parameters[num_inputs:],
        "input_gradients": True,
    }
    ours = pickle.loads(pickle.dumps(AdjointQNN(**settings)))
    stock = EstimatorQNN(**settings, estimator=StatevectorEstimator(), default_precision=0)
    rng = np.random.default_rng(0)
    x, w = rng.uniform(0.1, 3, (samples, num_inputs)), rng.uniform(0.1, 3, ours.num_weights)
    np.testing.assert_allclose(ours.forward(x, w), stock.forward(x, w), rtol=0, atol=1e-9)
    for got, expected in zip(ours.backward(x, w), stock.backward(x, w), strict=True):
        np.testing.assert_allclose(got, expected, rtol=0, atol=1e-9)
    separate = ours.forward(x[None], w), *ours.backward(x[None], w)
    np.testing.assert_equal(ours.forward_backward(x[None], w), separate)


def assert_matches_statevector(circuit, samples, seed=0):
    """Check the last sample's value, and its slope along a random direction."""
    rng = np.random.default_rng(seed)
    operator = observable(circuit.num_qubits, seed)
    qnn = AdjointQNN(
        circuit=circuit, observables=operator, input_params=circuit.parameters, input_gradients=True
    )
    x, way = rng.uniform(0.1, 0.9, (samples, qnn.num_inputs)), rng.normal(size=qnn.num_inputs)
    low, middle, high = (
        Statevector(circuit.assign_parameters(x[-1] + h * way)).expectation_value(operator).real
        for h in (-1e-6, 0, 1e-6)
    )
    assert qnn.forward(x, None)[-1, 0] == pytest.approx(middle, abs=1e-10)
    assert qnn.backward(x, None)[0][-1, 0] @ way == pytest.approx((high - low) / 2e-6, abs=1e-6)


def mixed_circuit(width, seed, rounds=3):
    """Random standard gates around parameterised, custom and dense ones."""
    rng = np.random.default_rng(seed)
    a, b, c = ParameterVector("p", 3)
    circuit = QuantumCircuit(width)
    for _ in range(rounds):
        circuit.compose(
            random_circuit(width, 2, max_operands=min(width, 4), seed=rng), inplace=True
        )
        size = int(rng.integers(1, min(width, 3) + 1))
        axis = random_hermitian(2**size, seed=rng)
        pauli = random_pauli_list(size, 1, seed=rng, phase=False)[0]
        for gate in (
            library.UGate(a, 2 * b - c + 1, c),
            HamiltonianRotationGate(axis, a * b),
            library.UnitaryGate(random_unitary(2**size, seed=rng)),
            HamiltonianRotationGate(pauli, -c),
        ):
            circuit.append(gate, rng.permutation(width)[: gate.num_qubits].tolist())
    return circuit


@given(st.integers(1, 9), st.integers(1, 20), seeds)
def test_random_circuits_match_statevector(width, samples, seed):
    assert_matches_statevector(mixed_circuit(width, seed), samples, seed)


@pytest.mark.parametrize("width", [1, 2, 3])
def test_random_circuits_match_estimator_qnn(width):
    assert_matches_estimator_qnn(mixed_circuit(width, width, rounds=1), 1)


@pytest.mark.parametrize(
    "ansatz",
    [
        library.real_amplitudes(3, reps=1),
        library.efficient_su2(3, reps=1, entanglement="circular"),
        library.excitation_preserving(3, mode="fsim", reps=1),
        library.pauli_two_design(3, reps=1, seed=1),
        library.qaoa_ansatz(SparsePauliOp(["ZZI", "IZZ"], [1, 0.5]), reps=1),
        library.pauli_feature_map(3, reps=1, paulis=["Y", "XZ"]),
    ],
    ids=lambda ansatz: ansatz.name,
)
def test_library_ansatze_match_estimator_qnn(ansatz):
    features = library.zz_feature_map(3, reps=1, parameter_prefix="ω")
    assert_matches_estimator_qnn(features.compose(ansatz), 3, samples=1)


def test_every_standard_gate():
    circuit = library.efficient_su2(4, reps=0)
    for name, gate in library.get_standard_gate_name_mapping().items():
        if name not in ("measure", "reset", "delay"):
            circuit.append(gate, [2, 0, 3, 1][: gate.num_qubits])
    assert_matches_statevector(circuit, 3)


@pytest.mark.filterwarnings("ignore::scipy.sparse.SparseEfficiencyWarning")  # from Qiskit's oracle
def test_expressions_and_unusual_operations():
    a, b = Parameter("a"), Parameter("b")
    circuit = library.real_amplitudes(6, reps=1)
    for angle in (
        a / b,
        2 / a,
        3 - a * b,
        a**b,
        2**a,
        (a - b).abs(),
        a.sin() * b.log(),
        a.arccos(),
    ):
        circuit.rx(angle, 0)
        circuit.cx(0, 1)
    circuit.append(library.PauliEvolutionGate(SparsePauliOp(["XI", "ZZ"]), a), [1, 2])
    circuit.append(library.HamiltonianGate(random_hermitian(4, seed=1), b), [3, 0])
    circuit.append(library.RYGate(a).control(2, ctrl_state=1, annotated=True), [0, 1, 2])
    circuit.append(HamiltonianRotationGate(np.ones((3, 3)), b).control(), [4, 1, 2])
    circuit.append(library.QFTGate(5), range(5))
    circuit.append(library.PermutationGate([1, 2, 3, 4, 0]), range(5))
    circuit.append(random_clifford(2, seed=0), [0, 5])
    circuit.mcx([0, 1, 2, 3, 4], 5)
    circuit.cx(0, 1, ctrl_state=0)
    circuit.barrier()
    assert_matches_statevector(circuit, 2)


def test_threads_share_a_wide_state_and_do_not_change_the_result(monkeypatch):
    circuit = mixed_circuit(17, 0, rounds=2)
    assert_matches_statevector(circuit, 2)
    qnn = AdjointQNN(circuit=circuit, weight_params=circuit.parameters)
    results = []
    for threads in 1, 3:
        monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", threads)
        results.append(qnn.backward(None, [1, 2, 3])[1])
    np.testing.assert_array_equal(*results)


def test_a_circuit_from_qpy():
    file = io.BytesIO()
    qpy.dump(mixed_circuit(3, 5), file)
    file.seek(0)
    assert_matches_statevector(qpy.load(file)[0], 1)


@pytest.mark.parametrize("names", [("x", "a"), ("a", "x"), ("w10", "w2")])
def test_parameter_names_do_not_matter(names):
    x, a = map(Parameter, names)
    circuit = QuantumCircuit(1)
    circuit.ry(x, 0)
    circuit.rz(a, 0)
    qnn = AdjointQNN(circuit=circuit, input_params=[x], weight_params=[a])
    assert qnn.forward([0.3], [1.1]).item() == pytest.approx(0.955336, abs=1e-6)


def test_qubit_order_and_projectors():
    circuit = QuantumCircuit(2)
    circuit.x(0)
    qnn = AdjointQNN(circuit=circuit, observables=["IZ", "ZI", SparseObservable("01")])
    np.testing.assert_allclose(qnn.forward(None, None), [[-1, 1, 1]])


def test_training_in_the_stock_classifier_exactly_and_on_aer():
    circuit, inputs, weights = reuploading_circuit(1, 1)
    x = np.linspace(-3, 3, 10)[:, None]
    y = np.where(x[:, 0] > 0, 1, -1)
    settings = {"input_params": inputs, "weight_params": weights}
    unrolled = transpile(circuit, basis_gates=["rx", "ry", "rz"], optimization_level=0)
    for qnn in (
        AdjointQNN(circuit=circuit, **settings),
        EstimatorQNN(circuit=unrolled, estimator=EstimatorV2(), default_precision=0, **settings),
    ):
        model = NeuralNetworkClassifier(qnn, optimizer=SLSQP(), initial_point=np.full(3, 0.5))
        assert model.fit(x, y).score(x, y) == 1


def test_bad_input_names_its_cause():
    circuit, inputs, weights = reuploading_circuit(1, 1)
    settings = {"input_params": inputs, "weight_params": weights}
    with pytest.raises(ValueError, match=r"differ in w\[0\]"):
        AdjointQNN(circuit=circuit, input_params=inputs)
    with pytest.raises(ValueError, match="observables must act on 1"):
        AdjointQNN(circuit=circuit, observables="ZZ", **settings)
    with pytest.raises(ValueError, match="follows a measurement"):
        AdjointQNN(circuit=circuit.measure_all(inplace=False).compose(circuit), **settings)
    with pytest.raises(ValueError, match="input_data must be finite"):
        AdjointQNN(circuit=circuit, **settings).forward([np.nan], [0, 0, 0])
    with pytest.raises(ValueError, match="limit"):
        AdjointQNN(circuit=library.real_amplitudes(40))
    with pytest.raises(ValueError, match="one size"):
        reuploading_circuit(1, encoding_axes=["XX"])


def test_a_network_sent_to_a_machine_with_the_other_vector_width(tmp_path):
    """Numba keeps the features that it started with, so only the width of the lanes changes."""
    networks = [
        AdjointQNN(circuit=circuit, input_params=circuit.parameters, input_gradients=True)
        for circuit in (mixed_circuit(3, 0), mixed_circuit(10, 0))
    ]
    x = np.random.default_rng(0).uniform(0.1, 0.9, (11, 3))
    jobs = [(qnn, x, qnn.forward_backward(x, None)[:2]) for qnn in networks]
    script = f"""
import pickle, sys, numba, numpy
numba.njit(lambda: 0)()
numba.config.CPU_FEATURES = {"" if NATIVE == 8 else "+avx512f"!r}
for qnn, x, expected in pickle.load(sys.stdin.buffer):
    assert sys.modules["qiskit_adiabatic._kernels.lanes"].NATIVE != {NATIVE}
    for got, wanted in zip(qnn.forward_backward(x, None), expected):
        numpy.testing.assert_allclose(got, wanted, rtol=0, atol=1e-12)
"""
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, "-c", script]
    subprocess.run(command, input=pickle.dumps(jobs), env=environment, check=True)


@pytest.mark.parametrize("width", [8, 11])
def test_observables_with_many_terms_that_flip_the_same_qubits(width):
    circuit = mixed_circuit(width, 1, rounds=2)
    projector = SparseObservable("01" * 3 + "1" + "I" * (width - 7))
    flipping = SparseObservable("0110" + "I" * (width - 8) + "101r")
    observables = [projector, flipping, projector - flipping]
    qnn = AdjointQNN(circuit=circuit, observables=observables, weight_params=circuit.parameters)

    def exact(w):
        state = Statevector(circuit.assign_parameters(w))
        sums = map(SparsePauliOp.from_sparse_observable, observables)
        return np.real([state.expectation_value(each) for each in sums])

    w = np.array([0.3, 0.5, 0.7])
    slopes = [(exact(w + step) - exact(w - step)) / 2e-6 for step in 1e-6 * np.eye(3)]
    np.testing.assert_allclose(qnn.forward(None, w)[0], exact(w), rtol=0, atol=1e-12)
    np.testing.assert_allclose(qnn.backward(None, w)[1][0].T, slopes, rtol=0, atol=1e-8)


def test_changing_the_observables_changes_no_network():
    circuit = QuantumCircuit(1)
    first = AdjointQNN(circuit=circuit, observables="Z")
    first.observables[0].coeffs *= 2
    for qnn in first, AdjointQNN(circuit=circuit, observables="Z"):
        assert qnn.forward(None, None).item() == 1


def test_no_samples_give_no_rows():
    circuit, inputs, weights = reuploading_circuit(1, 1)
    qnn = AdjointQNN(circuit=circuit, input_params=inputs, weight_params=weights)
    outputs, _, gradients = qnn.forward_backward(np.empty((0, 1)), np.ones(3))
    assert outputs.shape == qnn.forward(np.empty((0, 1)), np.ones(3)).shape == (0, 1)
    assert gradients.shape == (0, 1, 3)


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs a timer of processor time")
def test_signals_are_heard_throughout_a_long_call():
    """The timer counts processor time, so a busy machine makes no difference."""
    circuit = library.efficient_su2(14, reps=10)
    qnn = AdjointQNN(
        circuit=circuit, input_params=circuit.parameters[:1], weight_params=circuit.parameters[1:]
    )
    weights = np.ones(qnn.num_weights)
    qnn.backward([0.0], weights)
    previous = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    start = os.times().user
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.1)
    with pytest.raises(KeyboardInterrupt):
        qnn.backward(np.ones((30_000, 1)), weights)
    signal.signal(signal.SIGVTALRM, previous)
    assert os.times().user - start < 2 * os.cpu_count()
