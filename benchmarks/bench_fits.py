"""Whole fits of the paper's circuit on its circle, with 200 samples.

sQUlearn trains the same circuit on Qulacs with the same squared loss and L-BFGS-B, from one start.
Scores are on 4,000 held-out samples.
"""

from functools import partial

import numpy as np

from qiskit_adiabatic import AdiabaticClassifier, reuploading_circuit
from qiskit_adiabatic.learning import make_circle

from .harness import best_time, compare

ONE_START = {"encoding": "fixed", "loss": "squared", "n_starts": 1}


def classifier(**settings):
    return AdiabaticClassifier(**{"random_state": 0, "progress": False} | settings)


def ours(settings):
    return partial(classifier(**settings).fit, *make_circle(200, seed=0))


def squlearn_fit():
    from squlearn import Executor
    from squlearn.encoding_circuit import QiskitEncodingCircuit
    from squlearn.observables import SinglePauli
    from squlearn.optimizers import LBFGSB
    from squlearn.qnn import QNNRegressor, SquaredLoss

    circuit, x, w = reuploading_circuit(2, 3)
    circuit = QiskitEncodingCircuit(
        circuit.decompose(), feature_label=x.name, parameter_label=w.name
    )
    X, y = make_circle(200, seed=0)
    start = np.random.default_rng(0).uniform(-np.pi, np.pi, 9)
    model = QNNRegressor(
        circuit,
        SinglePauli(1, 0),
        Executor("qulacs"),
        SquaredLoss(),
        LBFGSB(),
        start,
        callback=None,
    )
    model.fit(X, 2 * y - 1)
    return model


def run():
    X, y = make_circle(4000, seed=99)
    score = ours(ONE_START)().score(X, y)
    theirs = np.mean((squlearn_fit().predict(X) > 0) == y)
    peers, scores = {"sQUlearn": best_time(squlearn_fit)}, f"{score:.3f} (sQUlearn {theirs:.3f})"
    yield compare("circle, one start", ours, (ONE_START,), peers, Score=scores)

    results = []
    for seed in range(10):
        model = classifier(encoding="fixed", random_state=seed)
        model.fit(*make_circle(200, seed=seed))
        results.append([model.score(X, y), np.mean(model.verify(X).predictions == y)])
    scores = "{:.3f}; {:.3f} at g = 20 (medians of 10 seeds)".format(*np.median(results, axis=0))
    yield compare("circle, fixed encoding", ours, ({"encoding": "fixed"},), Score=scores)
