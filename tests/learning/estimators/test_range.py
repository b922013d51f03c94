"""What a model does at the edge of its training data and beyond, and what it hands out."""

import pickle

import numpy as np
import pytest
from qiskit.primitives import StatevectorEstimator
from qiskit.quantum_info import Statevector
from sklearn.datasets import load_iris

from qiskit_adiabatic import AdiabaticClassifier, AdiabaticRegressor, Counterdiabatic

LINE = np.linspace(0, 1, 100)[:, None]
IRIS, SPECIES = load_iris(return_X_y=True)


def classifier(**settings):
    return AdiabaticClassifier(**{"random_state": 0} | settings)


def measured(model, circuit):
    return [Statevector(circuit).expectation_value(o).real for o in model.observables_]


@pytest.mark.parametrize("settings", [{}, {"num_layers": 8}])
def test_a_class_holds_beyond_the_training_range(settings):
    model = classifier(**settings).fit(LINE, LINE[:, 0] > 0.5)
    assert model.predict_proba([[1], [1.1], [100], [1e20]])[:, 1].min() > 0.99
    assert model.predict_proba([[0], [-0.1], [-100]])[:, 0].min() > 0.99


@pytest.mark.parametrize(("rows", "features"), [(400, 1), (400, 2), (2000, 2), (400, 10)])
def test_a_class_holds_at_the_extremes_of_gaussian_features(rows, features):
    rng = np.random.default_rng(rows + features)
    X, normal = rng.normal(size=(rows, features)), rng.normal(size=features)
    normal /= np.linalg.norm(normal)
    model = classifier().fit(X, X @ normal > 0)
    outwards = np.outer([1.5, 2, 2.5, 3, 3.5, 4, 6], normal)
    positive = np.vstack([outwards, X[(X @ normal).argmax()]])
    negative = np.vstack([-outwards, X[(X @ normal).argmin()]])
    assert model.predict_proba(positive)[:, 1].min() > 0.95
    assert model.predict_proba(negative)[:, 0].min() > 0.95


def test_a_class_holds_in_the_gaps_of_a_heavy_tail():
    x = np.random.default_rng(0).standard_t(3, (400, 1))
    far = np.linspace(1, 30, 200)[:, None]
    model = classifier().fit(x, x[:, 0] > 0)
    assert model.predict(far).all() and not model.predict(-far).any()


def test_a_regressor_follows_a_trend_a_little_way_and_then_stays_level():
    model = AdiabaticRegressor(random_state=0).fit(LINE, 3 * LINE[:, 0])
    np.testing.assert_allclose(model.predict([[-9], [1.1], [100]]), [-0.6, 3.3, 3.6], atol=0.15)


def test_tracks_circuits_and_primitives_agree_beyond_the_range():
    model = classifier(num_layers=2).fit(IRIS, SPECIES)
    np.testing.assert_allclose(model.confine(IRIS), IRIS, rtol=1e-14)
    far = np.array([[100, 3, 1, 0.2], [-5, 9, 30, 30]])
    expected = model.expectations(far)
    np.testing.assert_allclose(expected, model.expectations(model.confine(far)), atol=1e-12)
    np.testing.assert_allclose(model.verify(far, Counterdiabatic(1)).expectations, expected)
    values = {model.input_params_: model.confine(far)[1], model.weight_params_: model.weights_}
    for circuit in model.track(far)[1].to_circuit(), model.circuit_.assign_parameters(values):
        np.testing.assert_allclose(measured(model, circuit), expected[1], atol=1e-10)
    model.set_params(primitive=StatevectorEstimator())
    np.testing.assert_allclose(model.expectations(far), expected, atol=1e-10)


def test_a_warm_start_keeps_the_range_that_it_saw_before():
    model = AdiabaticRegressor(warm_start=True, random_state=0).fit(LINE, LINE[:, 0])
    model.fit(LINE + 0.5, LINE[:, 0] + 0.5)
    np.testing.assert_allclose(model.confine([[-1], [0], [1.5], [2]])[:, 0], [-0.2, 0, 1.5, 1.7])


def test_rows_with_a_sentinel_are_predicted_as_they_were_trained():
    X = np.random.default_rng(0).normal(size=(400, 2))
    y = X[:, 1] + 0.3 * X[:, 0]
    X[:20, 0] = 9999
    assert AdiabaticRegressor(random_state=0).fit(X, y).score(X[:20], y[:20]) > 0.8
    assert classifier().fit(X, y > 0).score(X[:20], y[:20] > 0) >= 0.95


@pytest.mark.parametrize("unit", [1e-9, 1e7, 1e15, 3e17, 1e40, 1e200])
def test_the_circuit_binds_by_hand_in_any_units(unit):
    X = IRIS * unit
    model = classifier(num_layers=2).fit(X, SPECIES)
    inputs, weights = {model.input_params_: X[70]}, {model.weight_params_: model.weights_}
    for circuit in (
        model.circuit_.assign_parameters(inputs | weights),
        model.circuit_.assign_parameters(weights).assign_parameters(inputs),
        model.circuit_.assign_parameters(inputs).assign_parameters(weights),
    ):
        np.testing.assert_allclose(measured(model, circuit), model.expectations(X)[70], atol=1e-8)


def test_features_that_qiskit_would_take_for_zero_are_refused():
    model = classifier(num_layers=1).fit(IRIS * 1e-20, SPECIES)
    with pytest.raises(ValueError, match="to_circuit"):
        _ = model.circuit_


def test_a_kept_circuit_binds_after_other_fits_and_after_pickling():
    model = classifier(num_layers=1).fit(IRIS, SPECIES)
    circuit = model.circuit_
    for width in range(1, 35):
        classifier(num_layers=1, n_starts=1).fit(np.eye(2, width), [0, 1])
    model.input_params_.resize(9)
    for each, kept in (model, circuit), pickle.loads(pickle.dumps((model, circuit))):
        values = {each.input_params_: IRIS[70], each.weight_params_: each.weights_}
        outputs = measured(each, kept.assign_parameters(values))
        np.testing.assert_allclose(outputs, model.expectations(IRIS)[70], atol=1e-10)


def test_weights_are_assigned_whole_or_not_at_all():
    model = classifier(num_layers=2).fit(LINE, LINE[:, 0] > 0.5)
    trained, before = model.weights_, model.expectations(LINE)
    with pytest.raises(ValueError, match="read-only"):
        model.weights_[:] = 0
    with pytest.raises(ValueError, match="shape"):
        model.weights_ = [0]
    zeros = np.zeros(len(trained))
    model.weights_ = zeros
    zeros += 1
    np.testing.assert_allclose(model.expectations(LINE), 1)
    model.weights_ = trained
    np.testing.assert_array_equal(model.expectations(LINE), before)


def test_nothing_that_a_model_hands_out_or_was_given_changes_it():
    X = IRIS.copy()
    model = classifier(num_layers=2).fit(X, SPECIES)
    before = model.expectations(IRIS)
    X[:] = 0
    model.observables_[0].coeffs *= 2
    model.circuit_.clear()
    model.confine(IRIS)[:] = 0
    np.testing.assert_array_equal(model.expectations(IRIS), before)
    again = classifier(num_layers=2).fit(IRIS, SPECIES)
    np.testing.assert_array_equal(again.expectations(IRIS), before)
    assert len(again.circuit_) == 7 and again.observables_[0].coeffs.sum() == 1
