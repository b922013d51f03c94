import pickle

import numpy as np
import pytest
from qiskit import QuantumCircuit, transpile
from qiskit.circuit import library
from qiskit.quantum_info import Statevector
from qiskit.transpiler import CouplingMap
from qiskit_aer.primitives import SamplerV2

from qiskit_adiabatic import AdjointSamplerQNN


def parity(outcome):
    return outcome.bit_count() % 2


def exact(circuit, values, labels, qubits=None):
    """Return Statevector's probabilities by label, and their parameter-shift gradients."""

    def probabilities(point):
        return np.bincount(
            labels, Statevector(circuit.assign_parameters(point)).probabilities(qubits)
        )

    shifts = np.pi / 2 * np.eye(len(values))
    slopes = [
        (probabilities(values + shift) - probabilities(values - shift)) / 2 for shift in shifts
    ]
    return probabilities(values), np.transpose(slopes)


@pytest.mark.parametrize(
    ("width", "interpret", "shape"),
    [(1, None, None), (4, None, None), (3, parity, 2), (10, lambda k: (k % 3, parity(k)), (3, 2))],
)
def test_probabilities_and_gradients_are_exact(width, interpret, shape):
    circuit = library.efficient_su2(width, reps=1, entanglement="circular")
    values = np.random.default_rng(0).normal(size=circuit.num_parameters)
    qnn = AdjointSamplerQNN(
        circuit=circuit,
        input_params=circuit.parameters[:2],
        weight_params=circuit.parameters[2:],
        interpret=interpret,
        output_shape=shape,
        input_gradients=True,
    )
    indices = [np.ravel(interpret(k) if interpret else k) for k in range(2**width)]
    labels = np.ravel_multi_index(np.transpose(indices), qnn.output_shape)
    probabilities, slopes = exact(circuit, values, labels)
    inputs = np.vstack([np.ones((10, 2)), values[:2]])
    outputs = qnn.forward(inputs, values[2:])
    gradients = np.concatenate(qnn.backward(inputs, values[2:]), axis=-1)
    assert outputs.shape == gradients.shape[:-1] == (11, *qnn.output_shape)
    np.testing.assert_allclose(outputs[-1].ravel(), probabilities, rtol=0, atol=1e-12)
    np.testing.assert_allclose(gradients[-1].reshape(slopes.shape), slopes, rtol=0, atol=1e-12)


@pytest.mark.parametrize("measured", [False, True])
def test_outcomes_keep_their_order_under_a_layout(measured):
    circuit = library.real_amplitudes(3, reps=1, entanglement="full")
    values = np.arange(6.0)
    source = circuit.measure_all(inplace=False) if measured else circuit
    line = CouplingMap.from_line(50)
    placed = transpile(source, coupling_map=line, initial_layout=[12, 10, 11], seed_transpiler=0)
    qnn = pickle.loads(
        pickle.dumps(AdjointSamplerQNN(circuit=placed, weight_params=placed.parameters))
    )
    outputs, _, gradients = qnn.forward_backward(None, values)
    for got, expected in zip((outputs, gradients), exact(circuit, values, range(8)), strict=True):
        np.testing.assert_allclose(got[0], expected, atol=1e-12)


@pytest.mark.parametrize("bound_each_time", [False, True])
def test_some_qubits_measured_into_bits_of_any_name(bound_each_time):
    unitary = library.real_amplitudes(3, reps=1)
    if bound_each_time:
        unitary.rv(0, 0, unitary.parameters[0], 0)  # It changes no probability.
    circuit = QuantumCircuit(3, 2).compose(unitary)
    circuit.measure([2, 0], [0, 1])
    qnn = AdjointSamplerQNN(circuit=circuit, weight_params=circuit.parameters, output_shape=4)
    outputs, _, gradients = qnn.forward_backward([], np.arange(6.0))
    probabilities, slopes = exact(unitary, np.arange(6.0), range(4), [2, 0])
    np.testing.assert_allclose(outputs[0], probabilities, atol=1e-12)
    np.testing.assert_allclose(gradients[0], slopes, atol=1e-10)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"interpret": parity}, "output_shape must be given"),
        ({"interpret": lambda k: k, "output_shape": 3}, "outcome 3 has the index 3"),
        ({"interpret": lambda k: k / 2, "output_shape": 3}, "one integer"),
        ({"sampler": SamplerV2()}, "Use SamplerQNN"),
        ({"sparse": True}, "sparse"),
        ({"circuit": QuantumCircuit(40)}, "above the limit"),
    ],
)
def test_bad_input_names_its_cause(settings, cause):
    with pytest.raises(ValueError, match=cause):
        AdjointSamplerQNN(**{"circuit": QuantumCircuit(2)} | settings)
