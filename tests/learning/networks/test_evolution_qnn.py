"""``EvolutionQNN`` against ``evolve``, and inside the stock classifier and PyTorch."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from qiskit.circuit import Parameter, ParameterVector
from qiskit.quantum_info import SparsePauliOp
from qiskit_machine_learning.algorithms import NeuralNetworkClassifier, NeuralNetworkRegressor
from qiskit_machine_learning.optimizers import L_BFGS_B

from qiskit_adiabatic import (
    AdjointQNN,
    ConstantSpeed,
    Counterdiabatic,
    EvolutionQNN,
    SmoothRamp,
    TimeDependentHamiltonian,
    Track,
    evolve,
    reuploading_circuit,
)
from qiskit_adiabatic.learning.networks import evolution

x, t, w = Parameter("x"), Parameter("t"), ParameterVector("w", 3)
X, WEIGHTS = np.array([[0.3], [-0.8], [1.1]]), np.array([1.2, 0.7, 1.9])
QUBIT = Track("-Z", [("Y", w[0] * x + w[1]), ([w[1].cos(), w[1].sin(), 0], 0.8)])
PAIR = Track(None, [("Y", w[0] * x, [0]), (SparsePauliOp(["XY", "ZX"], np.array([1, w[1]])), 1.0)])
SWEEP = TimeDependentHamiltonian(
    [("Z", -1 - x**2), ("X", [w[1] * x, w[0], 1]), ("Y", (x * t).sin())], w[2], time=t
)
STOCK_OPTIMISER = pytest.mark.filterwarnings("ignore:.*`disp` and `iprint`:DeprecationWarning")
SYSTEMS = {
    "qubit": (QUBIT, ConstantSpeed(w[2])),
    "pair": (PAIR, SmoothRamp(w[2])),
    "sweep": (SWEEP, None),
}


def network(name, **options):
    system, timing = SYSTEMS[name]
    observables = ["X" * system.num_qubits, "fidelity", "Z" * system.num_qubits]
    options = {"observables": observables, "input_params": [x], "input_gradients": True} | options
    return EvolutionQNN(system=system, timing=timing, **options)


@pytest.mark.parametrize("is_open", [False, True])
@pytest.mark.parametrize("name", SYSTEMS)
def test_outputs_and_gradients(name, is_open):
    system, timing = SYSTEMS[name]
    options = {"jump_operators": [("Y" * system.num_qubits, 0.1)] * is_open, "tolerance": 1e-11}
    qnn = pickle.loads(pickle.dumps(network(name, **options)))
    values = {x: X[1, 0], **dict(zip(w, WEIGHTS, strict=True))}
    bound = system.assign_parameters({p: values[p] for p in system.parameters})
    result = evolve(bound, timing and timing.assign_parameters(WEIGHTS[2:]), **options)
    means = result.expectation(["X" * system.num_qubits, "Z" * system.num_qubits])
    outputs, by_inputs, by_weights = qnn.forward_backward(X, WEIGHTS)
    assert_allclose(outputs[1], [means[0], result.fidelity, means[1]], atol=1e-9)
    assert_allclose(qnn.forward(X, WEIGHTS), outputs, atol=1e-9)
    for step in 1e-5 * np.eye(4):
        ahead, behind = (qnn.forward(X + way[0], WEIGHTS + way[1:]) for way in (step, -step))
        change = by_inputs @ step[:1] + by_weights @ step[1:]
        assert_allclose(change / 1e-5, (ahead - behind) / 2e-5, atol=1e-6)


def test_counterdiabatic_driving_is_the_circuit():
    circuit, inputs, weights = reuploading_circuit(num_features=2, num_layers=2)
    common = {"input_params": inputs, "weight_params": weights[::-1], "input_gradients": True}
    ours = EvolutionQNN(system=Track.from_circuit(circuit), timing=Counterdiabatic(1), **common)
    rng = np.random.default_rng(0)
    data = rng.normal(size=(5, 2)), rng.normal(size=len(weights))
    expected = AdjointQNN(circuit=circuit, **common).forward_backward(*data)
    for pair in zip(ours.forward_backward(*data), expected, strict=True):
        assert_allclose(*pair, atol=1e-12)


@pytest.mark.parametrize("name", ["qubit", "sweep"])
def test_rows_run_in_parts_and_there_may_be_none(name, monkeypatch):
    whole = network(name).forward_backward(X, WEIGHTS)
    monkeypatch.setattr(evolution, "_MAX_ROWS", 2)
    for pair in zip(network(name).forward_backward(X, WEIGHTS), whole, strict=True):
        assert_allclose(*pair, atol=1e-8)
    assert network(name).forward(X[:0], WEIGHTS).shape == (0, 3)


@STOCK_OPTIMISER
def test_the_stock_classifier_learns_an_interval_in_finite_time():
    weights = ParameterVector("w", 4)
    track = Track("-Z", [("Y", weights[0] * x + weights[1]), ("X", weights[2] * x + weights[3])])
    qnn = EvolutionQNN(system=track, timing=ConstantSpeed(3), input_params=[x])
    points = np.linspace(-1, 1, 40)[:, None]
    labels = np.where(abs(points[:, 0]) < 0.4, 1, -1)
    model = NeuralNetworkClassifier(
        qnn, optimizer=L_BFGS_B(), initial_point=np.array([3, 0.1, 0.5, 0.2])
    )
    assert model.fit(points, labels).score(points, labels) >= 0.95


@STOCK_OPTIMISER
def test_the_stock_regressor_recovers_a_rabi_frequency():
    rabi = TimeDependentHamiltonian([("X", w[0] / 2)], duration=x)
    qnn = EvolutionQNN(system=rabi, input_params=[x], initial_state="0")
    times = np.linspace(0, 2, 10)[:, None]
    model = NeuralNetworkRegressor(qnn, optimizer=L_BFGS_B(), initial_point=np.ones(1))
    assert_allclose(model.fit(times, np.cos(1.3 * times[:, 0])).weights, 1.3, atol=1e-5)


@pytest.mark.parametrize("name", ["qubit", "sweep"])
def test_torch_connector(name):
    import torch
    from qiskit_machine_learning.connectors import TorchConnector

    qnn = network(name)
    layer, data = (
        TorchConnector(qnn, WEIGHTS),
        torch.tensor(X, dtype=torch.float32, requires_grad=True),
    )
    layer(data).sum().backward()
    by_inputs, by_weights = qnn.backward(X, WEIGHTS)
    assert_allclose(layer.weight.grad, by_weights.sum(axis=(0, 1)), atol=1e-4)
    assert_allclose(data.grad, by_inputs.sum(axis=1), atol=1e-4)


@pytest.mark.parametrize("name", ["qubit", "sweep"])
def test_later_changes_to_the_arguments_do_no_harm(name):
    jump, rates = np.diag([0.3, -0.3]), np.array([0.1, 0.2])
    jumps = [jump] if name == "qubit" else [(jump, rates)]
    qnn = network(name, jump_operators=jumps)
    before = qnn.forward(X, WEIGHTS)
    jump *= 2
    rates *= 2
    assert_allclose(qnn.forward(X, WEIGHTS), before, atol=0)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: EvolutionQNN(system=QUBIT), "timing must be a timing"),
        (lambda: EvolutionQNN(system=SWEEP, timing=ConstantSpeed(1)), "timing is for tracks"),
        (lambda: EvolutionQNN(system=QUBIT, timing=ConstantSpeed([1, 2])), "must not be a batch"),
        (
            lambda: EvolutionQNN(system=Track("Z", []), timing=ConstantSpeed(1)),
            "no free parameters",
        ),
        (lambda: network("qubit", weight_params=w[:2]), r"leave out w\[2\]"),
        (lambda: network("qubit", weight_params=[*w, x]), "must not repeat"),
        (lambda: network("sweep", weight_params=[*w, t]), "t is not a free parameter"),
        (lambda: network("qubit", observables="ZZ"), "must have 2 levels"),
        (lambda: network("qubit", observables=[]), "must not be empty"),
        (lambda: network("qubit", jump_operators=[("Z", np.exp)]), "constant rates"),
        (lambda: network("qubit").forward([[np.nan]], WEIGHTS), "must be finite"),
        (lambda: network("qubit").forward(X, -WEIGHTS), "g must be positive"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()
