from functools import partial

import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit import AnnotatedOperation, ControlModifier, Parameter, PowerModifier, library
from qiskit.quantum_info import SparseObservable, SparsePauliOp, Statevector, random_statevector
from qiskit_machine_learning.circuit.library import raw_feature_vector

from qiskit_adiabatic import AdjointQNN, HamiltonianRotationGate
from tests.circuit.awkward_states import tiny_tailed_state
from tests.circuit.simulator.random_circuits import differences_from_statevector, odd_circuit

A = Parameter("a")


def assert_agrees(circuit, bind=None, seed=0):
    bind = bind or circuit.assign_parameters
    value_error, slope_error = differences_from_statevector(circuit, bind, seed)
    assert value_error < 1e-10 and slope_error < 1e-6, f"seed {seed}"


def after_a_start(operation):
    circuit = library.efficient_su2(operation.num_qubits, reps=0)
    circuit.append(operation, circuit.qubits)
    return circuit


def test_random_annotated_nested_and_oddly_named_circuits():
    for seed in range(80):
        assert_agrees(odd_circuit(seed), partial(odd_circuit, seed), seed)


@pytest.mark.parametrize("name", ["initialize", "delay", "reset", "barrier", "measure", "clifford"])
def test_a_gate_may_have_any_name(name):
    inner = QuantumCircuit(1, name=name)
    inner.ry(A, 0)
    inner.rx(0.2, 0)
    circuit = QuantumCircuit(1)
    circuit.append(inner.to_gate(), [0])
    assert_agrees(circuit)


@pytest.mark.parametrize(
    "operation",
    [
        library.RYGate((2 * A).log() - A.log()),
        library.RYGate(A * A.sign()),
        library.RYGate((A - 1).abs() * (A - 1).sign()),
        library.RYGate(A * A / A),
        library.UGate(A, 0, 0).power(2, annotated=True),
        library.PermutationGate([1, 2, 0]).control(1, annotated=True),
        library.PermutationGate([1, 2, 3, 4, 0]).control(1, annotated=True),
        library.RVGate(A, 0.2, 2 * A),
        AnnotatedOperation(
            library.XXPlusYYGate(3 * A, 1), [PowerModifier(0.3), ControlModifier(1)]
        ),
    ],
)
def test_operations_that_are_awkward_until_bound(operation):
    assert_agrees(after_a_start(operation))


def test_amplitude_encoding_and_its_gradients_where_features_are_zero():
    circuit = QuantumCircuit(3)
    circuit.ry(A, 1)
    circuit.compose(raw_feature_vector(4), [2, 0], inplace=True)
    circuit.compose(library.efficient_su2(3, reps=1), inplace=True)
    assert_agrees(circuit)
    encoding = raw_feature_vector(4)
    qnn = AdjointQNN(
        circuit=encoding, observables="XI", input_params=encoding.parameters, input_gradients=True
    )
    values, slopes, _ = qnn.forward_backward([[3, 4, 0, 0], [1, 0, 1, 0]], None)
    np.testing.assert_allclose(values, [[0], [1]], atol=1e-15)
    np.testing.assert_allclose(slopes[:, 0], [[0, 0, 6 / 25, 8 / 25], [0] * 4], atol=1e-15)
    with pytest.raises(ValueError, match="all zeros"):
        qnn.forward(np.zeros(4), None)


def test_final_measurements_are_ignored():
    circuit = library.real_amplitudes(2, reps=1)
    outputs = [
        AdjointQNN(circuit=each, observables="XZ", weight_params=circuit.parameters).forward(
            None, [1, 2, 3, 4]
        )
        for each in (circuit, circuit.measure_all(inplace=False))
    ]
    np.testing.assert_array_equal(*outputs)


@pytest.mark.parametrize("angle", [1e9, 1e18, -1e300])
@pytest.mark.parametrize("width", [1, 10])
def test_huge_angles(angle, width):
    circuit = QuantumCircuit(width)
    circuit.ry(A, range(width))
    qnn = AdjointQNN(circuit=circuit, input_params=[A])
    outputs = qnn.forward([[0.3], [angle]], None)[:, 0]
    np.testing.assert_allclose(outputs, np.cos([0.3, angle]) ** width, atol=1e-12)


def test_a_huge_angle_in_a_long_diagonal_run():
    circuit = QuantumCircuit(8)
    circuit.h(range(8))
    circuit.rzz(A, 0, range(1, 8))
    qnn = AdjointQNN(circuit=circuit, observables="IIIIIIIX", input_params=[A])
    assert qnn.forward([1e18], None).item() == pytest.approx(np.cos(1e18) ** 7, abs=1e-12)


def test_initialize_with_a_narrow_gaussian():
    state = np.exp(-(((np.arange(64) - 31.5) / 2) ** 2))
    circuit = QuantumCircuit(6)
    circuit.initialize(state / np.linalg.norm(state))
    qnn = AdjointQNN(circuit=circuit, observables="X" * 6)
    assert qnn.forward(None, None).item() == pytest.approx(1, abs=1e-12)


def test_two_hundred_tiny_tailed_preparations_nested_or_inverted():
    for seed in range(200):
        state = tiny_tailed_state(seed, max_qubits=5)
        inner = QuantumCircuit(len(state).bit_length() - 1)
        inner.initialize(state)
        circuit = inner.copy_empty_like()
        circuit.append(inner.to_instruction(), circuit.qubits)
        observable = np.outer(state, state.conj())
        if seed % 5 == 0:
            circuit.append(library.StatePreparation(state).inverse(), circuit.qubits)
            observable = SparseObservable("0" * circuit.num_qubits)
        fidelity = AdjointQNN(circuit=circuit, observables=observable).forward(None, None)
        assert fidelity.item() == pytest.approx(1, abs=1e-9), f"seed {seed}"


def test_a_preparation_on_qubits_in_use_is_the_unitary_that_qiskit_chose():
    assert_agrees(after_a_start(library.StatePreparation(random_statevector(4, seed=0))))


def test_only_the_light_cone_is_simulated():
    wide, narrow = (library.real_amplitudes(n, reps=2) for n in (100, 4))
    last = SparsePauliOp.from_sparse_list([("Z", [99], 1)], 100)
    weights = np.random.default_rng(0).normal(size=(3, 100))
    qnn = AdjointQNN(circuit=wide, observables=last, weight_params=wide.parameters)
    state = Statevector(narrow.assign_parameters(weights[:, -4:].ravel()))
    assert qnn.forward(None, weights).item() == pytest.approx(
        state.expectation_value(SparsePauliOp("ZIII"))
    )


def test_the_numpy_simulator_takes_wide_rotations_and_batches():
    circuit = after_a_start(HamiltonianRotationGate(SparsePauliOp(["XYZIY", "IIZXI", "IIYXI"]), A))
    circuit.rv(A, 1, 2, 3)
    assert_agrees(circuit)
