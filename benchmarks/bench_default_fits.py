"""Whole fits of the estimators with default settings, which include the choice of depth.

Scores are means over shuffled 5-fold validation, stratified for classes, beside a standardised
RBF `SVC` or ridge regression. Times are for one fit on all rows. The two large tables are fitted
once, in a new process, and scored after another fit that leaves out a fifth of their rows.
"""

from functools import partial

import numpy as np
from sklearn import datasets
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold, StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from qiskit_adiabatic import AdiabaticClassifier, AdiabaticRegressor
from qiskit_adiabatic.learning import make_circle

from .harness import compare, duration, first_call

LINE = np.linspace(-1, 1, 200)
SMALL = {
    **{
        name: partial(getattr(datasets, f"load_{name}"), return_X_y=True)
        for name in ("iris", "wine", "breast_cancer", "digits", "diabetes")
    },
    "circle": partial(make_circle, 200, seed=0),
    "sin 3x": lambda: (LINE[:, None], np.sin(3 * LINE)),
}
LARGE = {
    f"100,000 × 20, {count} classes": partial(
        datasets.make_classification, 100_000, 20, n_informative=10, n_classes=count, random_state=0
    )
    for count in (2, 10)
}


def estimator(name):
    kind = AdiabaticRegressor if name in ("diabetes", "sin 3x") else AdiabaticClassifier
    return kind(random_state=0, progress=False)


def ours(name):
    return partial(estimator(name).fit, *(SMALL | LARGE)[name]())


def run():
    for name, load in SMALL.items():
        model = estimator(name)
        regression = isinstance(model, AdiabaticRegressor)
        folds = (KFold if regression else StratifiedKFold)(5, shuffle=True, random_state=0)
        peer = Ridge() if regression else SVC()
        score, theirs = (
            cross_val_score(each, *load(), cv=folds).mean()
            for each in (model, make_pipeline(StandardScaler(), peer))
        )
        yield compare(
            name, ours, (name,), Score=f"{score:.4f} ({type(peer).__name__} {theirs:.4f})"
        )
    for name, load in LARGE.items():
        X, y = load()
        score = estimator(name).fit(X[:80_000], y[:80_000]).score(X[80_000:], y[80_000:])
        seconds, peak, added = first_call(ours, name)
        yield {
            "Case": name,
            "Score": f"{score:.3f} held out",
            "First call": duration(seconds),
            "Peak memory": f"{peak:.0f} MB (+{added:.0f})",
        }
