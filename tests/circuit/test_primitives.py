import numpy as np
import pytest
from qiskit.primitives import BackendEstimatorV2, StatevectorEstimator, StatevectorSampler
from qiskit.providers.fake_provider import GenericBackendV2
from qiskit.quantum_info import DensityMatrix, Kraus, PauliList, Statevector
from qiskit.transpiler import generate_preset_pass_manager
from qiskit_aer.noise import NoiseModel, depolarizing_error
from qiskit_aer.primitives import EstimatorV2, SamplerV2
from sklearn.datasets import load_iris

from qiskit_adiabatic import AdiabaticClassifier
from qiskit_adiabatic.circuit.primitives import PrimitiveRunner
from qiskit_adiabatic.learning.estimators.ansatz import Shape, get_ansatz

X, y = load_iris(return_X_y=True)
DEVICE = GenericBackendV2(4, coupling_map=[[0, 1], [1, 2], [2, 3]], noise_info=False, seed=0)
PERMUTING = generate_preset_pass_manager(2, DEVICE, initial_layout=[3, 0], seed_transpiler=0)


def fit(**settings):
    return AdiabaticClassifier(num_layers=2, random_state=0, **settings).fit(X, y)


@pytest.mark.filterwarnings("ignore:Qiskit backend .* has no QubitProperties")
@pytest.mark.parametrize("dim", [None, 3])
@pytest.mark.parametrize("pass_manager", [None, PERMUTING])
@pytest.mark.parametrize(
    ("primitive", "tolerance"),
    [
        (EstimatorV2(), 1e-9),
        (StatevectorEstimator(), 1e-9),
        (SamplerV2(default_shots=4000, seed=0), 4 * 0.5 / 4000**0.5),
        (StatevectorSampler(default_shots=4000, seed=0), 4 * 0.5 / 4000**0.5),
        (BackendEstimatorV2(backend=DEVICE, options={"seed_simulator": 0}), 4 * 0.5 / 64),
    ],
)
def test_noiseless_primitives_agree_with_the_engine(primitive, tolerance, pass_manager, dim):
    model = fit(dim=dim)
    exact = model.decision_function(X[::30])
    model.set_params(primitive=primitive, pass_manager=pass_manager)
    np.testing.assert_allclose(model.decision_function(X[::30]), exact, rtol=0, atol=tolerance)


def test_depolarising_noise_matches_a_density_matrix():
    error, noise = depolarizing_error(0.1, 2), NoiseModel()
    noise.add_all_qubit_quantum_error(error, "cx")
    model = fit()
    state = DensityMatrix.from_label("00")
    for gate in (circuit := model.track(X)[60].to_circuit()):
        state = state.evolve(gate.operation, [circuit.find_bit(q).index for q in gate.qubits])
        if len(gate.qubits) == 2:  # A ZZ rotation is two CX, and this noise commutes with it.
            state = state.evolve(Kraus(error)).evolve(Kraus(error))
    expected = state.probabilities()[:3]
    assert abs(model.decision_function(X[[60]]) - expected).max() > 0.05
    options = {"backend_options": {"noise_model": noise}}
    for primitive, tolerance in (
        (EstimatorV2(options=options), 1e-9),
        (SamplerV2(default_shots=40_000, seed=0, options=options), 0.01),
    ):
        measured = model.set_params(primitive=primitive).decision_function(X[[60]])[0]
        np.testing.assert_allclose(measured, expected, rtol=0, atol=tolerance)


@pytest.mark.parametrize("qudit", [False, True])
def test_parameter_shift_equals_the_adjoint_gradient(qudit):
    ansatz, rng = (
        get_ansatz(Shape("affine", 1, 2, 4 - qudit, qudit, 3, True)),
        np.random.default_rng(0),
    )
    angles, cotangents = rng.normal(size=(2, len(ansatz.slots))), rng.normal(size=(2, 4))
    runner = PrimitiveRunner(
        EstimatorV2(), ansatz.template, ansatz.paulis, ansatz.template.parameters
    )
    shifted = runner.gradients(angles, cotangents, np.arange(angles.shape[1]), idle_levels=qudit)
    exact = ansatz.engine.gradients(angles, np.empty(0), cotangents)[1]
    np.testing.assert_allclose(shifted, exact, atol=1e-9)


def test_training_through_shots_unlearns_the_opposite_labels():
    x = np.linspace(-1, 1, 8)[:, None]
    model = AdiabaticClassifier(num_layers=1, warm_start=True, random_state=0).fit(x, x[:, 0] > 0)
    model.set_params(primitive=SamplerV2(default_shots=200, seed=0), learning_rate=0.3)
    assert model.fit(x, x[:, 0] < 0).score(x, x[:, 0] < 0) == 1


def test_a_sampler_measures_any_paulis():
    circuit = fit().track(X)[60].to_circuit()
    paulis = PauliList(["XY", "IY", "ZX", "II", "YZ"])
    runner = PrimitiveRunner(SamplerV2(default_shots=40_000, seed=0), circuit, paulis)
    expected = [Statevector(circuit).expectation_value(pauli).real for pauli in paulis]
    np.testing.assert_allclose(runner.expectations(np.empty((1, 0)))[0], expected, atol=0.02)
