"""The calls around a fit, through the public interface, at a usual size and at ten times that.

Each time is the best of three or more warm calls, or of as many as fit in a second. A peer runs at
the usual size, on the same circuit. Growth is the larger job's time over the usual one's, so 10 is
linear. Gates are transpiled to RZ, SX and CX at level 1. The stock gates check, name and factorise
nothing. On Aer the peer's circuit is transpiled beforehand; ours is kept from the first call, and
checked against the backend in each.
"""

import tempfile
from functools import cache, partial
from pathlib import Path

import numpy as np
from qiskit import QuantumCircuit, transpile
from qiskit.circuit.library import HamiltonianGate, PauliEvolutionGate, efficient_su2
from qiskit.quantum_info import SparsePauliOp, random_hermitian, random_unitary
from sklearn.datasets import make_classification

import qiskit_adiabatic as qa
from qiskit_adiabatic import algebra
from qiskit_adiabatic.learning import make_circle
from qiskit_adiabatic.thermal import fit_circuit_qvi

from .harness import growth_rows

ANGLES = np.random.default_rng(0).uniform(-3, 3, 10_000)


@cache
def axes(kind):
    """Return 10,000 two-qubit axes: one Pauli sum repeated, or distinct sums or matrices."""
    if kind == "one axis":
        return [SparsePauliOp(["XX", "YY", "ZZ"], [1, 1, 0.5])] * len(ANGLES)
    if kind == "distinct sums":
        return [SparsePauliOp(["XX", "YY", "ZZ"], [1, 1, angle]) for angle in ANGLES]
    matrices = np.random.default_rng(0).normal(size=(len(ANGLES), 4, 4, 2)) @ [1, 1j]
    return list(matrices + matrices.conj().mT)


def gates(kind, unroll, count, gate=qa.HamiltonianRotationGate):
    chosen = axes(kind)[:count]

    def call():
        circuit = QuantumCircuit(4)
        for i, axis in enumerate(chosen):
            circuit.append(gate(axis, ANGLES[i]), [i % 3, i % 3 + 1])
        if unroll:
            transpile(circuit, basis_gates=["rz", "sx", "cx"], optimization_level=1)

    return call


def reuploading(layers):
    return partial(qa.reuploading_circuit, 2, layers)


def first_forward(layers, network=qa.AdjointQNN):
    circuit = efficient_su2(6, reps=layers)
    inputs, weights = circuit.parameters[:6], circuit.parameters[6:]
    build = partial(network, circuit=circuit, input_params=inputs, weight_params=weights)
    return lambda: build().forward(np.ones((8, 6)), ANGLES[: len(weights)])


def estimator_qnn(estimator=None, **arguments):
    from qiskit.primitives import StatevectorEstimator
    from qiskit_machine_learning.gradients import ParamShiftEstimatorGradient
    from qiskit_machine_learning.neural_networks import EstimatorQNN

    estimator = estimator or StatevectorEstimator()
    gradient = ParamShiftEstimatorGradient(estimator)
    return EstimatorQNN(estimator=estimator, gradient=gradient, default_precision=0, **arguments)


@cache
def paper_model():
    return qa.AdiabaticClassifier(encoding="fixed", random_state=0).fit(*make_circle(200, seed=0))


@cache
def wide_model(features):
    X, y = make_classification(200, features, n_informative=4, n_classes=4, random_state=0)
    model = qa.AdiabaticClassifier(
        num_layers=8, n_starts=1, alpha=6, random_state=0, progress=False
    )
    return model.fit(X, y), X


def stock_network(estimator=None):
    model = paper_model()
    circuit = transpile(model.circuit_, basis_gates=["ry", "rz"], optimization_level=0)
    inputs, weights = model.input_params_, model.weight_params_
    return estimator_qnn(estimator, circuit=circuit, input_params=inputs, weight_params=weights)


def predict(rows):
    return partial(paper_model().predict, make_circle(rows, seed=1)[0])


def stock_predict(rows):
    from qiskit_machine_learning.algorithms import NeuralNetworkClassifier
    from scipy.optimize import OptimizeResult

    fitted = OptimizeResult(x=paper_model().weights_, fun=0)
    stock = NeuralNetworkClassifier(stock_network(), optimizer=lambda **_: fitted)
    X = make_circle(rows, seed=1)[0]
    return partial(stock.fit(np.eye(2), np.array([-1, 1])).predict, X)


def aer_predict(rows, stock=False):
    from qiskit_aer.primitives import EstimatorV2

    X = make_circle(rows, seed=1)[0]
    if stock:
        return partial(stock_network(EstimatorV2()).forward, X, paper_model().weights_)
    model = qa.AdiabaticClassifier(encoding="fixed", random_state=0).fit(*make_circle(200, seed=0))
    return partial(model.set_params(primitive=EstimatorV2()).predict, X)


def fitted_circuit(features):
    model = wide_model(features)[0]
    return lambda: model.circuit_


def on_rows(method, rows):
    model, X = wide_model(20)
    return partial(getattr(model, method), np.resize(X, (rows, 20)))


def save_and_load(features):
    model = wide_model(features)[0]

    def call():
        with tempfile.TemporaryDirectory() as folder:
            qa.save(model, Path(folder, "model"))
            qa.load(Path(folder, "model"))

    return call


def on_levels(name, dim):
    matrix = random_hermitian(dim, seed=0).data
    arguments = {
        "operator_to_vector": [matrix],
        "vector_to_operator": [algebra.operator_to_vector(matrix)],
        "rotation_matrix": [matrix, 0.3],
        "unitary_to_rotation": [random_unitary(dim, seed=0)],
    }
    return partial(getattr(algebra, name), *arguments.get(name, [dim]))


@cache
def thermal(layers):
    terms = [("ZZ", [q, q + 1], 1) for q in range(3)] + [("X", [q], 1) for q in range(4)]
    chain = SparsePauliOp.from_sparse_list(terms, 4)
    options = {"num_layers": layers, "tolerance": 0.1, "seed": 0, "progress": False}
    return fit_circuit_qvi(chain, 1.0, **options), chain


def estimate(layers):
    from qiskit_aer.primitives import EstimatorV2

    state, chain = thermal(layers)
    return partial(state.estimate, chain, EstimatorV2())


def cases():
    """Yield each case's name, its maker, the two sizes, and the peer's name and maker."""
    for kind in "one axis", "distinct sums", "distinct matrices":
        stock = HamiltonianGate if "matrices" in kind else PauliEvolutionGate
        for unroll, verb in enumerate(["Build", "Build and transpile"]):
            make = partial(gates, kind, unroll)
            peer = stock.__name__, partial(make, gate=stock)
            sizes = (300, 3000) if unroll else (1000, 10_000)
            yield f"{verb} gates, {kind}", make, sizes, peer
    yield "`reuploading_circuit`, layers", reuploading, (10, 100), None
    peer = "EstimatorQNN", partial(first_forward, network=estimator_qnn)
    yield "New `AdjointQNN` and 8 samples on 6 qubits, layers", first_forward, (3, 30), peer
    for sizes in (1, 10), (1000, 10_000):
        yield "`predict`, rows", predict, sizes, ("NeuralNetworkClassifier", stock_predict)
    peer = "EstimatorQNN", partial(aer_predict, stock=True)
    for sizes in (1, 10), (200, 2000):
        yield "`predict` on Aer, rows", aer_predict, sizes, peer
    yield "`circuit_`, features", fitted_circuit, (20, 200), None
    for method in "track", "verify":
        yield f"`{method}` on 2 qubits, rows", partial(on_rows, method), (200, 2000), None
    yield "`save` and `load`, features", save_and_load, (20, 200), None
    for name in "gell_mann_basis", "structure_constants", "rotation_matrix":
        yield f"`{name}`, levels (10× the entries)", partial(on_levels, name), (16, 28), None
    for name in "operator_to_vector", "vector_to_operator", "unitary_to_rotation":
        yield f"`{name}`, levels (10× the entries)", partial(on_levels, name), (32, 101), None
    yield "`state.circuit()` on 4 qubits, layers", lambda n: thermal(n)[0].circuit, (4, 40), None
    yield "`state.estimate` on Aer, layers", estimate, (4, 40), None


def run():
    return growth_rows(cases())
