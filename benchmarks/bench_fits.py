"""Whole fits of the estimators, with default settings unless named.

sQUlearn trains the same circuit on Qulacs with the same squared loss and L-BFGS-B, from one start.
Scores are means over shuffled 5-fold validation, stratified for classes, beside a standardised
RBF `SVC` or ridge regression. Times are for one fit on all rows.
"""

from functools import partial

import numpy as np
from sklearn import datasets
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold, StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from qiskit_adiabatic import AdiabaticClassifier, AdiabaticRegressor, reuploading_circuit
from qiskit_adiabatic.learning import make_circle

from .harness import best_time, compare

LINE = np.linspace(-1, 1, 200)
LARGE = partial(datasets.make_classification, 100_000, 20, n_informative=10, random_state=0)
DATA = {
    **{
        name: partial(getattr(datasets, f"load_{name}"), return_X_y=True)
        for name in ("iris", "wine", "breast_cancer", "digits", "diabetes")
    },
    "circle": partial(make_circle, 200, seed=0),
    "sin 3x": lambda: (LINE[:, None], np.sin(3 * LINE)),
    "100,000 × 20, 2 classes": LARGE,
    "100,000 × 20, 10 classes": partial(LARGE, n_classes=10),
}
ONE_START = {"encoding": "fixed", "loss": "squared", "n_starts": 1}


def estimator(name, **settings):
    kind = AdiabaticRegressor if name in ("diabetes", "sin 3x") else AdiabaticClassifier
    return kind(random_state=0, progress=False, **settings)


def ours(name, settings):
    return partial(estimator(name, **settings).fit, *DATA[name]())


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
    X, y = DATA["circle"]()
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


def small_rows():
    X, y = make_circle(4000, seed=99)
    score = ours("circle", ONE_START)().score(X, y)
    theirs = np.mean((squlearn_fit().predict(X) > 0) == y)
    peers, scores = {"sQUlearn": best_time(squlearn_fit)}, f"{score:.3f} (sQUlearn {theirs:.3f})"
    yield compare("circle, one start", ours, ("circle", ONE_START), peers, Score=scores)

    results = []
    for seed in range(10):
        model = estimator("circle", encoding="fixed").set_params(random_state=seed)
        model.fit(*make_circle(200, seed=seed))
        results.append([model.score(X, y), np.mean(model.verify(X).predictions == y)])
    scores = "{:.3f}; {:.3f} at g = 20 (medians of 10 seeds)".format(*np.median(results, axis=0))
    yield compare("circle, fixed encoding", ours, ("circle", {"encoding": "fixed"}), Score=scores)

    for name, load in DATA.items():
        if name.startswith("100,000"):
            continue
        X, y = load()
        model = estimator(name)
        regression = isinstance(model, AdiabaticRegressor)
        folds = (KFold if regression else StratifiedKFold)(5, shuffle=True, random_state=0)
        peer = Ridge() if regression else SVC()
        score, theirs = (
            cross_val_score(each, X, y, cv=folds).mean()
            for each in (model, make_pipeline(StandardScaler(), peer))
        )
        scores = f"{score:.4f} ({type(peer).__name__} {theirs:.4f})"
        yield compare(name, ours, (name, {}), Score=scores)


def large_rows():
    for name in DATA:
        if name.startswith("100,000"):
            X, y = DATA[name]()
            model = estimator(name).fit(X[:80_000], y[:80_000])
            score = f"{model.score(X[80_000:], y[80_000:]):.3f} held out"
            yield compare(name, ours, (name, {}), Score=score)


def run():
    yield from small_rows()
    yield from large_rows()
