"""Classifiers that are trained through their finite-time run, with trained axes.

The circle has 200 training and 4,000 held-out samples, and its figures are medians of 10 seeds.
Other scores are means over shuffled, stratified 5-fold validation, beside a standardised RBF `SVC`.
Dephasing is set, for each of 5 seeds, to cost the ideally trained default model 15 points at
g = 20 and 100 shots. Times are for one fit.
"""

import time

import numpy as np
from qiskit.quantum_info import SparsePauliOp
from scipy.optimize import brentq
from sklearn import datasets
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from qiskit_adiabatic import AdiabaticClassifier, ConstantSpeed
from qiskit_adiabatic.learning import make_circle

from .harness import duration

SLOW, FAST = ConstantSpeed(g=20), ConstantSpeed(g=3)
X_TEST, Y_TEST = make_circle(4000, seed=99)
NOISY_ROWS = 1000
LOST_POINTS = 0.15


def trial(training, X, y, *, seed=0, verify=None, **settings):
    """Return a fitted model, and its accuracy, mean duration, mean fidelity and seconds to fit."""
    start = time.perf_counter()
    model = AdiabaticClassifier(random_state=seed, progress=False, **settings).fit(*training)
    seconds = time.perf_counter() - start
    report = model.verify(X, **verify or {})
    accuracy = np.mean(report.predictions == y)
    return model, [accuracy, report.duration.mean(), report.fidelity.mean(), seconds]


def row(case, figures, note=""):
    accuracy, mean_duration, fidelity, seconds = figures
    return {
        "Case": case,
        "Accuracy": f"{accuracy:.1%}",
        "Mean duration": f"{mean_duration:.1f}",
        "Mean fidelity": f"{fidelity:.4f}",
        "Fit": duration(seconds),
        "Note": note,
    }


def circle_rows():
    short = {"timing": FAST, "max_duration": 20, "train_axes": True}
    trial(make_circle(20, seed=0), X_TEST, Y_TEST, **short)  # loads the kernels
    for case, settings in {
        "circle, the paper's circuit trained ideally, at g = 20": {"encoding": "fixed"},
        "circle, g = 3, `max_duration=20`": short,
    }.items():
        trials = [
            trial(make_circle(200, seed=seed), X_TEST, Y_TEST, seed=seed, **settings)
            for seed in range(10)
        ]
        model, X = trials[0][0], X_TEST[:20]
        error = abs(model.verify(X, method="ode").expectations - model.verify(X).expectations).max()
        medians = np.median([figures for _, figures in trials], axis=0)
        yield row(case, medians, f'`method="ode"` agrees to {error:.0e}')


def real_data_rows():
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    settings = {"timing": FAST, "max_duration": 30, "train_axes": True}
    for name in "iris", "wine", "breast_cancer":
        X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
        figures = [
            trial((X[train], y[train]), X[test], y[test], **settings)[1]
            for train, test in folds.split(X, y)
        ]
        svc = cross_val_score(make_pipeline(StandardScaler(), SVC()), X, y, cv=folds).mean()
        yield row(f"{name}, g = 3, `max_duration=30`", np.mean(figures, axis=0), f"SVC {svc:.1%}")


def dephasing_trials(seed):
    """Return the figures of the ideal model without and with noise, and of two trained with it."""
    training, X, y = make_circle(200, seed=seed), X_TEST[:NOISY_ROWS], Y_TEST[:NOISY_ROWS]
    reading = {"shots": 100, "seed": seed, "tolerance": 1e-3}
    ideal, clean = trial(training, X, y, seed=seed, verify=reading)

    def dephasing(rate):
        return [SparsePauliOp("Z", np.sqrt(rate))]

    def further_loss(rate):
        report = ideal.verify(X, jump_operators=dephasing(rate), **reading)
        return clean[0] - np.mean(report.predictions == y) - LOST_POINTS

    jumps = dephasing(brentq(further_loss, 1e-3, 0.03, xtol=1e-4))
    figures = [
        clean,
        trial(training, X, y, seed=seed, verify=reading | {"jump_operators": jumps})[1],
    ]
    for timing in SLOW, FAST:
        settings = {"timing": timing, "jump_operators": jumps, "train_axes": True}
        figures.append(trial(training, X, y, seed=seed, verify=reading, **settings)[1])
    return figures


def dephasing_rows():
    clean, noisy, *hardened = np.mean([dephasing_trials(seed) for seed in range(5)], axis=0)
    yield row("circle, trained ideally, g = 20, 100 shots", clean, "means of 5 seeds")
    yield row("the same with dephasing", noisy)
    for g, figures in zip((20, 3), hardened, strict=True):
        won_back = (figures[0] - noisy[0]) / (clean[0] - noisy[0])
        yield row(f"trained with that dephasing at g = {g}", figures, f"wins back {won_back:.0%}")


def run():
    yield from circle_rows()
    yield from real_data_rows()
    yield from dephasing_rows()
