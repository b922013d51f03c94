"""Noise models, fake devices and IBM's rules. Everything runs on this machine."""

import numpy as np
import pytest
import qiskit_ibm_runtime as runtime
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter
from qiskit.primitives import StatevectorEstimator, StatevectorSampler
from qiskit.primitives.containers import SamplerPub
from qiskit.primitives.containers.estimator_pub import EstimatorPub
from qiskit.providers.fake_provider import GenericBackendV2
from qiskit.quantum_info import PauliList, Statevector
from qiskit.transpiler import generate_preset_pass_manager
from qiskit_aer.noise import NoiseModel, depolarizing_error
from qiskit_aer.primitives import EstimatorV2, SamplerV2
from qiskit_ibm_runtime.fake_provider import FakeFractionalBackend, FakeManilaV2
from qiskit_ibm_runtime.utils.validations import validate_isa_circuits, validate_rzz_pubs
from qiskit_machine_learning.primitives import QMLEstimator, QMLSampler
from sklearn.datasets import load_iris

from qiskit_adiabatic import AdiabaticClassifier
from qiskit_adiabatic.circuit.primitives import PrimitiveRunner

X, y = load_iris(return_X_y=True)


@pytest.fixture
def model():
    return AdiabaticClassifier(num_layers=2, random_state=0).fit(X, y)


def depolarising(gate):
    noise = NoiseModel()
    noise.add_all_qubit_quantum_error(depolarizing_error(0.1, 2), gate)
    return noise


@pytest.mark.parametrize("gate", ["cx", "cz"])
@pytest.mark.parametrize("kind", [EstimatorV2, SamplerV2])
def test_noise_acts_alike_in_run_options_and_backend_options(model, kind, gate):
    exact, results = model.expectations(X[[60]]), []
    for place in "backend_options", "run_options":
        options = {place: {"noise_model": depolarising(gate)}}
        seed = {"seed": 0, "default_shots": 4000} if kind is SamplerV2 else {}
        results.append(
            model.set_params(primitive=kind(options=options, **seed)).expectations(X[[60]])
        )
    np.testing.assert_allclose(*results, atol=1e-12)
    assert abs(results[0] - exact).max() > 0.05


def test_noise_that_is_added_later_is_followed(model):
    exact = model.set_params(primitive=EstimatorV2()).expectations(X[[60]])
    model.primitive.options.run_options["noise_model"] = depolarising("cx")
    assert abs(model.expectations(X[[60]]) - exact).max() > 0.05


@pytest.mark.parametrize("place", ["backend_options", "run_options"])
def test_no_gate_lands_on_a_pair_without_noise(place):
    noise = NoiseModel()
    for pair in (0, 1), (1, 2):
        noise.add_quantum_error(depolarizing_error(0.2, 2), "cx", pair)
    circuit = QuantumCircuit(3)
    circuit.h(2)
    circuit.cx(2, 0)
    runner = PrimitiveRunner(
        EstimatorV2(options={place: {"noise_model": noise}}), circuit, PauliList(["ZIZ"])
    )
    assert runner.expectations(np.empty((1, 0))).item() == pytest.approx(0.8)


@pytest.mark.parametrize("primitive", [QMLSampler(), QMLEstimator(default_precision=0)])
def test_the_exact_primitives_of_qiskit_machine_learning(model, primitive):
    exact = model.expectations(X[::50])
    measured = model.set_params(primitive=primitive).expectations(X[::50])
    np.testing.assert_allclose(measured, exact, atol=1e-9)


@pytest.mark.parametrize("kind", [runtime.SamplerV2, runtime.EstimatorV2])
def test_predictions_in_local_mode_of_ibm_runtime(model, kind):
    exact = model.expectations(X[::50])
    model.set_params(primitive=kind(FakeManilaV2(), options={"default_shots": 1000}))
    np.testing.assert_allclose(model.expectations(X[::50]), exact, atol=0.2)


def checking(kind, backend):
    """Return an ideal primitive that first applies IBM's checks for this backend."""

    class Checking(kind):
        def run(self, pubs):
            coerce = SamplerPub.coerce if kind is StatevectorSampler else EstimatorPub.coerce
            validate_isa_circuits([pub[0] for pub in pubs], backend.target)
            validate_rzz_pubs([coerce(pub) for pub in pubs])
            self.num_rzz = pubs[0][0].count_ops()["rzz"]
            return super().run(pubs)

    primitive = Checking(seed=0)
    primitive.backend = backend
    return primitive


@pytest.mark.parametrize("own_manager", [False, True])
@pytest.mark.parametrize(
    ("kind", "tolerance"), [(StatevectorEstimator, 1e-9), (StatevectorSampler, 0.08)]
)
def test_predictions_pass_the_validators_for_fractional_gates(model, kind, tolerance, own_manager):
    exact, backend = model.expectations(X[::50]), FakeFractionalBackend()
    manager = generate_preset_pass_manager(1, backend, seed_transpiler=0) if own_manager else None
    model.set_params(primitive=checking(kind, backend), pass_manager=manager)
    np.testing.assert_allclose(model.expectations(X[::50]), exact, atol=tolerance)
    assert model.primitive.num_rzz > 0


@pytest.mark.parametrize("one_qubit_gates", [["rx", "rz", "sx"], ["rz", "sx"]])
def test_every_rzz_angle_is_folded_exactly(one_qubit_gates):
    angle, circuit = Parameter("a"), QuantumCircuit(2)
    circuit.u(0.7, 0.4, 0, [0, 1])
    circuit.rzz(2 * angle + 1, 0, 1)
    circuit.rzz(-4.0, 0, 1)
    backend = GenericBackendV2(2, [*one_qubit_gates, "rzz", "cz"], seed=0)
    paulis, values = PauliList(["XI", "IY", "ZX"]), np.linspace(-4, 4, 17)[:, None]
    runner = PrimitiveRunner(checking(StatevectorEstimator, backend), circuit, paulis, [angle])
    states = [Statevector(circuit.assign_parameters(row)) for row in values]
    exact = [[state.expectation_value(pauli).real for pauli in paulis] for state in states]
    np.testing.assert_allclose(runner.expectations(values), exact, atol=1e-12)


def test_no_job_passes_ten_million_executions():
    executions = []

    class Counting(StatevectorSampler):
        def run(self, pubs):
            executions.append(self.default_shots * sum(len(pub[1]) for pub in pubs))
            return super().run(pubs, shots=1)

    angle, circuit = Parameter("a"), QuantumCircuit(1)
    circuit.rx(angle, 0)
    bits = np.random.default_rng(0).integers(2, size=(25, 1))
    runner = PrimitiveRunner(Counting(default_shots=409_600), circuit, PauliList(["Z"]), [angle])
    np.testing.assert_array_equal(runner.expectations(np.pi * bits), 1 - 2 * bits)
    assert len(executions) == 2 and max(executions) <= 10**7
