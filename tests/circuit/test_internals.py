"""Each private name that `circuit.internals` relies on. A failure here means that one has moved."""

import pytest
from qiskit import QuantumCircuit, qasm2, qasm3
from qiskit.circuit import Gate
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel, depolarizing_error
from qiskit_aer.primitives import EstimatorV2, SamplerV2
from qiskit_machine_learning.circuit.library import raw_feature_vector

from qiskit_adiabatic import HamiltonianRotationGate
from qiskit_adiabatic.circuit import internals


@pytest.mark.parametrize("name", ["_define", "_definition", "_compare_parameters"])
def test_qiskit_gates_still_have(name):
    assert hasattr(Gate("g", 1, []), name), f"qiskit.circuit.Gate no longer has {name}"


@pytest.mark.parametrize("exporter", [qasm2, qasm3])
def test_the_exporters_still_call_qasm_decomposition(exporter):
    circuit = QuantumCircuit(1)
    circuit.append(HamiltonianRotationGate("X", 0.5), [0])
    assert exporter.dumps(circuit).count("0.5") == 1, "_qasm_decomposition is no longer called"


@pytest.mark.parametrize("primitive", [EstimatorV2, SamplerV2])
def test_aer_primitives_still_keep_their_backend(primitive):
    assert isinstance(internals.backend_of(primitive()), AerSimulator), "_backend has moved"


def test_aer_noise_models_still_list_their_errors():
    noise = NoiseModel()
    noise.add_quantum_error(depolarizing_error(0.1, 2), "cx", [1, 0])
    noise.add_all_qubit_quantum_error(depolarizing_error(0.1, 2), "cz")
    assert internals.noisy_places(noise) == {"cx": {(1, 0)}}, "_local_quantum_errors has changed"


def test_amplitude_encoding_is_still_recognised():
    operation = raw_feature_vector(2).data[0].operation
    assert internals.is_amplitude_encoding(operation), "ParameterizedInitialize has been renamed"
