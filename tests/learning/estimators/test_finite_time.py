"""Training through the finite-time run."""

import pickle
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from qiskit.primitives import StatevectorEstimator
from qiskit.quantum_info import SparsePauliOp, Statevector
from sklearn import datasets
from sklearn.utils.estimator_checks import parametrize_with_checks

from qiskit_adiabatic import (
    AdiabaticClassifier,
    AdiabaticRegressor,
    ConstantSpeed,
    Counterdiabatic,
    HamiltonianRotationGate,
    Resonant,
    SmoothRamp,
    Timing,
    evolve,
    load,
    save,
)
from qiskit_adiabatic.learning import make_circle
from qiskit_adiabatic.learning.estimators import finite_time
from qiskit_adiabatic.learning.estimators.ansatz import Shape
from qiskit_adiabatic.learning.estimators.objective import squared_loss
from qiskit_adiabatic.learning.estimators.preparation import Anchors

CIRCLE, HELD_OUT = make_circle(200, seed=0), make_circle(2000, seed=99)
IRIS = datasets.load_iris(return_X_y=True)
SHORT = {"timing": ConstantSpeed(g=3), "max_duration": 20, "train_axes": True}
QUICK = {"num_layers": 2, "n_starts": 1, "alpha": 1.5}
DECAY = np.array([[0, 0.2], [0, 0]])


def classifier(**settings):
    return AdiabaticClassifier(**{"random_state": 0} | settings)


class EqualTimes(Timing):
    def durations(self, track):
        return np.full(track.angles.shape, 3.0)


@parametrize_with_checks(
    [
        AdiabaticClassifier(**SHORT, **QUICK, tol=0.1),
        AdiabaticRegressor(**SHORT, **QUICK, tol=0.1, jump_operators=[]),
    ]
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_a_short_run_learns_the_circle():
    figures = []
    for seed in range(3):
        model = classifier(**SHORT, random_state=seed).fit(*make_circle(200, seed=seed))
        report = model.verify(HELD_OUT[0])
        figures.append([model.score(*HELD_OUT), report.duration.mean(), report.fidelity.mean()])
    accuracy, duration, fidelity = np.median(figures, axis=0)
    assert accuracy >= 0.965 and duration <= 20 and fidelity >= 0.98
    checked = model.verify(HELD_OUT[0][:3], method="ode")
    np.testing.assert_allclose(checked.expectations, model.expectations(HELD_OUT[0][:3]), atol=1e-7)
    assert abs(report.ideal_expectations - report.expectations).max() > 0.01
    assert report.agreement == 1


def test_a_slow_run_is_not_trapped_by_its_ripple():
    assert classifier(timing=ConstantSpeed(g=8), n_starts=4).fit(*CIRCLE).score(*HELD_OUT) > 0.93


@pytest.mark.parametrize("settings", [{}, {"dim": 3}])
def test_three_classes_within_a_duration_of_thirty(settings):
    X, y = datasets.load_wine(return_X_y=True)
    model = classifier(**SHORT | {"max_duration": 30}, alpha=20, **settings).fit(X[::2], y[::2])
    assert model.score(X[1::2], y[1::2]) > 0.94
    assert model.verify(X[::2]).duration.mean() <= 30


def test_a_regressor_in_finite_time():
    x = np.linspace(-1, 1, 101)[:, None]
    model = AdiabaticRegressor(**SHORT, n_starts=4, random_state=0)
    model.fit(x[::2], np.sin(3 * x[::2, 0]))
    assert model.score(x[1::2], np.sin(3 * x[1::2, 0])) > 0.999


def test_training_under_dephasing_wins_back_most_of_its_cost():
    timing, jumps = ConstantSpeed(g=20), [SparsePauliOp("Z", 0.005**0.5)]
    X, y = HELD_OUT[0][:500], HELD_OUT[1][:500]

    def accuracy(model, jumps):
        report = model.verify(X, timing, jump_operators=jumps, shots=100, seed=0, tolerance=1e-4)
        return np.mean(report.predictions == y)

    ideal = classifier().fit(*CIRCLE)
    clean, noisy = accuracy(ideal, []), accuracy(ideal, jumps)
    hardened = classifier(timing=timing, jump_operators=jumps, train_axes=True, n_starts=4)
    won_back = accuracy(hardened.fit(*CIRCLE), jumps) - noisy
    assert clean - noisy > 0.1 and won_back > 2 / 3 * (clean - noisy)


@pytest.mark.parametrize(
    ("timing", "jumps"),
    [(SmoothRamp(3), None), (Resonant(0.9), None), (EqualTimes(), None)]
    + [(ConstantSpeed(3), [DECAY])],
)
def test_the_loss_and_the_predictions_are_those_of_the_run(timing, jumps):
    X, y = CIRCLE[0][:40], CIRCLE[1][:40]
    settings = QUICK | {"alpha": 0, "loss": "squared", "fidelity_weight": 2, "tol": 0.1}
    model = classifier(timing=timing, jump_operators=jumps, **settings).fit(X, y)
    outputs = evolve(model.track(X), timing, jump_operators=jumps or ()).expectation("Z")
    np.testing.assert_allclose(model.decision_function(X), outputs, atol=1e-9)
    infidelity = 1 - evolve(model.track(X), timing).fidelity
    loss = np.mean((outputs - (2 * y - 1)) ** 2 / 2 + 2 * infidelity)
    assert model.loss_curve_[-1] == pytest.approx(loss, abs=1e-3)


@pytest.mark.parametrize("kind", ["fixed axes", "qubits", "qutrit", "jumps", "fading", "pieces"])
def test_the_gradient_matches_differences(kind, monkeypatch):
    monkeypatch.setattr(finite_time, "_TOLERANCE", 1e-9)
    if kind == "pieces":
        monkeypatch.setattr(finite_time, "_CHUNK_ENTRIES", 50)
    rng = np.random.default_rng(0)
    dim = {"fixed axes": 4, "qubits": 4, "qutrit": 3}.get(kind, 2)
    shape = Shape("affine", 2, 2, dim, dim == 3, 2, True, train_axes=kind != "fixed axes")
    jumps = (DECAY,) if kind in ("jumps", "fading") else ()
    objective = finite_time.FiniteTimeObjective.of(
        shape,
        finite_time.Protocol(ConstantSpeed(2), jumps),
        fidelity_weight=3,
        max_duration=1,
        loss=squared_loss,
        design=rng.normal(size=(7, 3)),
        targets=rng.random((7, 2)),
        counts=rng.random(7),
        anchors=Anchors(rng.normal(size=(2, 3)), rng.random((2, 2))),
    ).penalised(2)
    objective = objective.for_search() if kind == "fading" else objective
    values = 1.3 * objective.random_start(0.5, rng)
    for step in 1e-6 * rng.normal(size=(3, len(values))):
        difference = (objective(values + step)[0] - objective(values - step)[0]) / 2
        assert objective(values)[1] @ step == pytest.approx(difference, rel=1e-5)


def test_fading_is_exact_for_depolarising_noise():
    rng = np.random.default_rng(0)
    jumps = tuple(SparsePauliOp(label, 0.1).to_matrix() for label in "XYZ")
    objective = finite_time.FiniteTimeObjective.of(
        Shape("affine", 2, 2, 2, False, 2, True),
        finite_time.Protocol(ConstantSpeed(5), jumps),
        fidelity_weight=0,
        max_duration=None,
        loss=partial(squared_loss, scale=10),
        design=rng.normal(size=(7, 3)),
        targets=rng.random((7, 2)),
        counts=np.ones(7),
    )
    values = objective.random_start(0.5, rng)
    faded = objective.for_search()
    assert faded(values)[0] == pytest.approx(objective(values)[0], abs=1e-3)
    assert abs(replace(faded, fading=0)(values)[0] - objective(values)[0]) > 0.03


@pytest.mark.parametrize("limit", [0.5, 4])
@pytest.mark.parametrize("settings", [{}, {"batch_size": 50, "max_iter": 2}])
def test_the_mean_duration_is_always_within_its_bound(limit, settings):
    weights = np.random.default_rng(0).random(200)
    model = classifier(**SHORT | {"max_duration": limit}, **QUICK, **settings)
    durations = model.fit(*CIRCLE, sample_weight=weights).verify(CIRCLE[0]).duration
    assert 0.5 * limit < np.average(durations, weights=weights) <= limit


def test_a_duration_that_the_features_alone_exceed_is_refused():
    with pytest.raises(ValueError, match="out of reach"):
        classifier(encoding="fixed", timing=ConstantSpeed(3), max_duration=2, n_starts=1).fit(
            *CIRCLE
        )


@pytest.mark.parametrize("settings", [{}, {"dim": 3}, {"dim": 4, "timing": Counterdiabatic(1)}])
def test_trained_axes_are_unit_vectors_and_make_a_circuit(settings):
    X, y = IRIS
    model = classifier(train_axes=True, **QUICK, **settings).fit(X, y)
    assert model.score(X, y) > 0.95
    np.testing.assert_allclose([np.linalg.norm(axis) for axis in model.axes_], 1)
    assert min(np.count_nonzero(axis) for axis in model.axes_) >= 3
    assert all(isinstance(gate.operation, HamiltonianRotationGate) for gate in model.circuit_)
    values = {model.input_params_: X[70], model.weight_params_: model.weights_}
    for circuit in model.circuit_.assign_parameters(values), model.track(X)[70].to_circuit():
        measured = [Statevector(circuit).expectation_value(o) for o in model.observables_]
        np.testing.assert_allclose(measured, model.expectations(X)[70], atol=1e-9)
    if "timing" not in settings:
        exact = model.expectations(X[:2])
        model.set_params(primitive=StatevectorEstimator())
        np.testing.assert_allclose(model.expectations(X[:2]), exact, atol=1e-8)


@pytest.mark.parametrize("timing", [ConstantSpeed(3), SmoothRamp(2), Counterdiabatic(1)])
def test_a_timed_model_saves_loads_and_trains_on(timing, tmp_path):
    X, y = CIRCLE[0][:30], CIRCLE[1][:30]
    jumps = [SparsePauliOp("Z", 0.1), DECAY.copy()]
    settings = SHORT | QUICK | {"timing": timing, "warm_start": True, "tol": 0.3}
    model = classifier(jump_operators=jumps, **settings).fit(X, y)
    expected = model.predict_proba(3 * X)
    save(model, tmp_path / "model")
    jumps[1][:] = 0
    loaded = load(tmp_path / "model")
    for each in model, loaded, pickle.loads(pickle.dumps(model)):
        np.testing.assert_array_equal(each.predict_proba(3 * X), expected)
    assert loaded.timing == timing and loaded.fit(X, y).loss_curve_[-1] <= model.loss_curve_[-1]


def test_a_timing_that_holds_code_is_not_saved(tmp_path):
    model = classifier(timing=EqualTimes(), **QUICK, tol=1).fit([[0], [1]], [0, 1])
    with pytest.raises(TypeError, match="holds code"):
        save(model, tmp_path / "model")


def test_an_ideal_model_is_adapted_to_a_timing_by_a_warm_start():
    model = classifier(num_layers=4, warm_start=True).fit(*CIRCLE)
    before = np.mean(model.verify(HELD_OUT[0], ConstantSpeed(2)).predictions == HELD_OUT[1])
    model.set_params(timing=ConstantSpeed(2), fidelity_weight=1).fit(*CIRCLE)
    assert model.score(*HELD_OUT) > max(before, 0.9)


def test_the_starts_of_a_timed_fit_run_in_other_processes():
    settings = SHORT | QUICK | {"n_starts": 2}
    alone, shared = (classifier(**settings, n_jobs=n).fit(*CIRCLE) for n in (1, 2))
    np.testing.assert_array_equal(alone.weights_, shared.weights_)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"timing": 3}, "timing must be"),
        ({"timing": ConstantSpeed([1, 2])}, "one number"),
        ({"max_duration": 9}, "Give a timing"),
        ({"jump_operators": ["Z"]}, "Give a timing"),
        ({"fidelity_weight": 1}, "Give a timing"),
        (SHORT | {"max_duration": 0}, "max_duration"),
        (SHORT | {"jump_operators": ["ZZ"]}, "model's 2 levels"),
        (SHORT | {"jump_operators": DECAY}, "list of operators"),
        (SHORT | {"jump_operators": ["Z" * 30]}, "above the limit"),
        (SHORT | {"num_qubits": 8}, "above the limit"),
        (SHORT | {"primitive": StatevectorEstimator()}, "ideal circuit"),
        ({"train_axes": True, "primitive": StatevectorEstimator()}, "by the axes"),
        ({"timing": Resonant(0.9), "dim": 3}, "two levels"),
        ({"encoding": "fixed", "alpha": 1}, "alpha"),
        ({"loss": "squared", "sharpness": 3}, "sharpness"),
    ],
)
def test_bad_settings_are_named(settings, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        classifier(**settings).fit(*CIRCLE)
