"""The patterns of qiskit-machine-learning's tutorials, with only the class name changed."""

import numpy as np
import pytest
import torch
from qiskit import ClassicalRegister, QuantumCircuit, QuantumRegister
from qiskit.circuit import Parameter, ParameterVector
from qiskit.circuit.library import real_amplitudes, z_feature_map, zz_feature_map
from qiskit.primitives import StatevectorEstimator, StatevectorSampler
from qiskit.quantum_info import SparsePauliOp
from qiskit_aer.primitives import EstimatorV2
from qiskit_machine_learning.algorithms import NeuralNetworkClassifier, NeuralNetworkRegressor
from qiskit_machine_learning.circuit.library import raw_feature_vector
from qiskit_machine_learning.connectors import TorchConnector
from qiskit_machine_learning.neural_networks import (
    EffectiveDimension,
    EstimatorQNN,
    LocalEffectiveDimension,
    SamplerQNN,
)
from qiskit_machine_learning.optimizers import SLSQP
from qiskit_machine_learning.primitives import QMLEstimator, QMLSampler
from scipy.optimize import minimize

from qiskit_adiabatic import AdjointQNN, AdjointSamplerQNN

FEATURES, ANSATZ = zz_feature_map(2, reps=1), real_amplitudes(2, reps=1)
MODEL = {
    "circuit": FEATURES.compose(ANSATZ),
    "input_params": FEATURES.parameters,
    "weight_params": ANSATZ.parameters,
}
PARITY = {"interpret": lambda outcome: f"{outcome:b}".count("1") % 2, "output_shape": 2}


def test_outputs_have_the_stock_shapes_and_values():
    stock = SamplerQNN(**MODEL, **PARITY, sampler=StatevectorSampler(default_shots=20_000, seed=0))
    ours = AdjointSamplerQNN(**MODEL, **PARITY, sampler=stock.sampler)
    for inputs in [0.1, 0.2], np.full((2, 1, 2), 0.4):
        np.testing.assert_allclose(
            ours.forward(inputs, np.ones(4)),
            stock.forward(inputs, np.ones(4)),
            atol=0.02,
            strict=True,
        )
    gradients = [qnn.backward([0.1, 0.2], np.ones(4)) for qnn in (ours, stock)]
    assert gradients[0][0] is gradients[1][0] is None
    np.testing.assert_allclose(gradients[0][1], gradients[1][1], atol=0.02, strict=True)


def test_classifier():
    qnn = AdjointSamplerQNN(**MODEL, **PARITY, sampler=QMLSampler())
    X = np.random.default_rng(0).uniform(-1, 1, (40, 2))
    y = qnn.forward(X, [0.5, 1, -1, 0.2]).argmax(axis=1)
    model = NeuralNetworkClassifier(qnn, optimizer=SLSQP(), initial_point=np.full(4, 0.1))
    assert 0 < y.mean() < 1 and model.fit(X, y).score(X, y) > 0.9


def test_regressor():
    x, w = Parameter("x"), Parameter("w")
    circuit = QuantumCircuit(1)
    circuit.ry(x, 0)
    circuit.ry(w, 0)
    qnn = AdjointQNN(circuit=circuit, input_params=[x], weight_params=[w], estimator=QMLEstimator())
    X = np.linspace(-3, 3, 20)[:, None]
    model = NeuralNetworkRegressor(qnn, optimizer=SLSQP(), initial_point=np.zeros(1))
    assert model.fit(X, np.sin(X[:, 0])).score(X, np.sin(X[:, 0])) > 0.9999


def test_convolutional_network():
    def layer(pairs, prefix):
        angles, circuit = iter(ParameterVector(prefix, 2 * len(pairs))), QuantumCircuit(4)
        for a, b in pairs:
            circuit.ry(next(angles), a)
            circuit.cx(a, b)
            circuit.ry(next(angles), b)
        return circuit.to_instruction()

    features, ansatz = z_feature_map(4), QuantumCircuit(4)
    ansatz.compose(layer([(0, 1), (2, 3), (1, 2)], "c"), range(4), inplace=True)
    ansatz.compose(layer([(0, 2), (1, 3), (2, 3)], "p"), range(4), inplace=True)
    settings = {
        "circuit": features.compose(ansatz).decompose(),
        "observables": SparsePauliOp.from_list([("ZIII", 1)]),
        "input_params": features.parameters,
        "weight_params": ansatz.parameters,
        "estimator": StatevectorEstimator(),
        "default_precision": 0,
    }
    inputs, weights = np.random.default_rng(0).normal(size=(3, 4)), np.arange(12.0)
    ours, stock = (kind(**settings).forward(inputs, weights) for kind in (AdjointQNN, EstimatorQNN))
    np.testing.assert_allclose(ours, stock, atol=1e-12, strict=True)


def test_autoencoder_of_amplitudes():
    encoding = raw_feature_vector(4)
    circuit = QuantumCircuit(QuantumRegister(4, "q"), ClassicalRegister(1, "c"))
    circuit.compose(encoding, [0, 1], inplace=True)
    circuit.compose(ANSATZ, [0, 1], inplace=True)
    circuit.barrier()
    circuit.h(3)
    circuit.cswap(3, 1, 2)
    circuit.h(3)
    circuit.measure(3, 0)
    qnn = AdjointSamplerQNN(
        circuit=circuit,
        input_params=encoding.parameters,
        weight_params=ANSATZ.parameters,
        interpret=lambda outcome: outcome,
        output_shape=2,
        sampler=StatevectorSampler(),
    )
    data = [[1, 0, 0, 2], [3, 0, 0, -1]]
    assert qnn.forward(data, np.ones(4))[:, 1].mean() > 0.05
    assert minimize(lambda w: qnn.forward(data, w)[:, 1].mean(), np.ones(4)).fun < 1e-6


@pytest.mark.parametrize("settings", [{}, PARITY])
def test_torch_gets_the_gradients_of_a_hybrid_model(settings):
    kind = AdjointSamplerQNN if settings else AdjointQNN
    qnn = kind(**MODEL, **settings, input_gradients=True)
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(3, 2), TorchConnector(qnn, np.ones(4)))
    data = torch.randn(5, 3)

    def loss():
        return (model(data)[:, 0] ** 2).sum()

    loss().backward()
    for parameter in model.parameters():
        way = torch.randn_like(parameter)
        with torch.no_grad():
            parameter += 1e-3 * way
            high = loss()
            parameter -= 2e-3 * way
            slope = (high - loss()) / 2e-3
            parameter += 1e-3 * way
        assert (parameter.grad * way).sum().item() == pytest.approx(
            slope.item(), rel=0.01, abs=2e-3
        )


@pytest.mark.parametrize("kind", [EffectiveDimension, LocalEffectiveDimension])
def test_effective_dimension(kind):
    rng = np.random.default_rng(0)
    samples = rng.uniform(size=(2 if kind is EffectiveDimension else 1, 4)), rng.normal(size=(4, 2))
    networks = [
        EstimatorQNN(**MODEL, estimator=StatevectorEstimator(), default_precision=0),
        AdjointQNN(**MODEL),
        AdjointSamplerQNN(**MODEL, **PARITY),
    ]
    stock, *ours = (kind(qnn, *samples).get_effective_dimension(5000) for qnn in networks)
    np.testing.assert_allclose(ours, stock, rtol=1e-8)


@pytest.mark.parametrize("settings", [{"estimator": EstimatorV2()}, {"default_precision": 0.1}])
def test_settings_that_would_be_ignored_raise(settings):
    with pytest.raises(ValueError, match="Use EstimatorQNN"):
        AdjointQNN(**MODEL, **settings)
