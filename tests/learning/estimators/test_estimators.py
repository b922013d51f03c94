import multiprocessing
from concurrent.futures import ThreadPoolExecutor

import joblib
import numba
import numpy as np
import pandas as pd
import pytest
from qiskit.quantum_info import Statevector
from scipy.optimize import approx_fprime
from sklearn import datasets
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, KFold, StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import parametrize_with_checks

from qiskit_adiabatic import (
    AdiabaticClassifier,
    AdiabaticRegressor,
    AdjointQNN,
    ConstantSpeed,
    Counterdiabatic,
    reuploading_circuit,
)
from qiskit_adiabatic.learning import make_circle
from qiskit_adiabatic.learning.estimators import objective
from qiskit_adiabatic.learning.estimators.ansatz import Shape, get_ansatz
from qiskit_adiabatic.learning.estimators.preparation import Anchors

IRIS = datasets.load_iris(return_X_y=True)
CIRCLE, HELD_OUT = make_circle(200, seed=0), make_circle(4000, seed=99)
VARIANTS = [{}, {"dim": 3}, {"num_qubits": 3}, {"encoding": "fixed", "n_starts": 2}]


def classifier(**settings):
    return AdiabaticClassifier(**{"random_state": 0} | settings)


def fitted_weights(_=None):
    return classifier(n_starts=2).fit(*make_circle(3000, seed=0)).weights_


@parametrize_with_checks([AdiabaticClassifier(), AdiabaticRegressor()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("name", ["iris", "wine", "breast_cancer"])
def test_accuracy_is_close_to_an_svc(name):
    X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    svc = cross_val_score(make_pipeline(StandardScaler(), SVC()), X, y, cv=folds).mean()
    assert cross_val_score(classifier(), X, y, cv=folds).mean() > svc - 0.015


def test_ten_digits():
    X, y = datasets.load_digits(return_X_y=True)
    svc = make_pipeline(StandardScaler(), SVC()).fit(X[::4], y[::4]).score(X[1::4], y[1::4])
    assert classifier().fit(X[::4], y[::4]).score(X[1::4], y[1::4]) > svc - 0.015


def test_the_shallowest_model_that_does_as_well_is_kept():
    X, y = datasets.load_breast_cancer(return_X_y=True)
    model = classifier().fit(X, y)
    assert model.num_layers_ <= 2 and model.verify(X).duration.mean() < 80
    assert classifier().fit(*CIRCLE).num_layers_ >= 4


def test_the_defaults_learn_the_circle():
    assert classifier().fit(*CIRCLE).score(*HELD_OUT) >= 0.95


def test_one_qubit_deepens_only_where_validation_shows_a_gain():
    X, y = datasets.make_hastie_10_2(3000, random_state=5)
    model = classifier(warm_start=True).fit(X[:2000], y[:2000])
    assert model.num_layers_ == 16 and model.score(X[2000:], y[2000:]) > 0.93
    assert model.fit(X, y).num_layers_ == 16
    assert classifier().fit(*datasets.make_moons(600, noise=0.3, random_state=0)).num_layers_ <= 8


@pytest.mark.parametrize("arms", [2, 3])
def test_spirals_and_fast_waves_are_found(arms):
    rng = np.random.default_rng(arms)
    y, t = rng.integers(arms, size=2000), rng.uniform(1, 4 * np.pi, 2000)
    X = (t * np.exp(1j * (t + 2 * np.pi * y / arms)))[:, None].view(float)
    assert classifier().fit(X[:600], y[:600]).score(X[600:], y[600:]) > 0.97
    x = rng.uniform(-1, 1, (400, 1))
    model = AdiabaticRegressor(random_state=0).fit(x[:200], np.sin(20 * x[:200, 0]))
    assert model.score(x[200:], np.sin(20 * x[200:, 0])) > 0.99


def test_a_deep_model_does_not_overfit():
    X, y = datasets.make_friedman1(1000, noise=1, random_state=5)
    model = AdiabaticRegressor(num_layers=32, random_state=0).fit(X[:500], y[:500])
    assert model.score(X[500:], y[500:]) > 0.92


def test_the_papers_nine_weights_learn_the_circle_and_survive_finite_time():
    scores = []
    for seed in range(10):
        model = classifier(encoding="fixed", random_state=seed).fit(*make_circle(200, seed=seed))
        finite = model.verify(HELD_OUT[0], ConstantSpeed(g=20)).predictions
        scores.append([model.score(*HELD_OUT), np.mean(finite == HELD_OUT[1])])
    assert (np.median(scores, axis=0) >= [0.975, 0.95]).all()


@pytest.mark.parametrize("loss", ["logistic", "squared"])
def test_the_fixed_encoding_is_the_papers_circuit_with_short_angles(loss):
    X, y = CIRCLE
    model = classifier(encoding="fixed", loss=loss).fit(X, y)
    circuit, inputs, weights = reuploading_circuit(2, 3)
    qnn = AdjointQNN(circuit=circuit, input_params=inputs, weight_params=weights)
    z = qnn.forward(X, model.weights_)[:, 0]
    np.testing.assert_allclose(model.decision_function(X), z, atol=1e-12)
    sign = 2 * y - 1
    losses = (
        (z - sign) ** 2 / 2 if loss == "squared" else np.logaddexp(0, -model.sharpness * sign * z)
    )
    assert losses.mean() == pytest.approx(model.loss_curve_[-1])
    first, _, last = abs(model.weights_.reshape(3, 3).T)
    assert abs(model.weights_).max() <= np.pi and (first + last <= np.pi).all() and last[-1] == 0


def test_regression_matches_ridge_and_fits_a_sine():
    X, y = datasets.load_diabetes(return_X_y=True, scaled=False)
    folds, model = KFold(5, shuffle=True, random_state=0), AdiabaticRegressor(random_state=0)
    ridge = cross_val_score(make_pipeline(StandardScaler(), Ridge()), X, y, cv=folds).mean()
    assert cross_val_score(model, X, y, cv=folds).mean() > ridge - 0.03
    x = np.linspace(-1, 1, 200)[:, None]
    assert cross_val_score(model, x, np.sin(3 * x[:, 0]), cv=folds).mean() >= 0.999


@pytest.mark.parametrize(("targets", "settings"), [(2, {}), (2, {"dim": 4}), (6, {})])
def test_many_targets(targets, settings):
    X, y = datasets.make_regression(120, 4, n_targets=targets, random_state=0)
    model = AdiabaticRegressor(random_state=0, **settings).fit(X[:90], y[:90])
    assert model.score(X[90:], y[90:]) > 0.99
    assert model.verify(X[:9], Counterdiabatic(g=1)).agreement == pytest.approx(1)


@pytest.mark.parametrize("settings", VARIANTS)
def test_the_public_circuit_and_the_track_are_the_whole_model(settings):
    X, y = IRIS
    model = classifier(num_layers=3, **settings).fit(X, y)
    assert model.score(X, y) > 0.9
    bound = model.circuit_.assign_parameters(
        {model.input_params_: X[70], model.weight_params_: model.weights_}
    )
    for circuit in bound, model.track(X)[70].to_circuit():
        measured = [Statevector(circuit).expectation_value(o) for o in model.observables_]
        np.testing.assert_allclose(measured, model.decision_function(X)[70], atol=1e-10)
    slow, fast = (model.verify(X, ConstantSpeed(g=g)) for g in (1e5, 0.1))
    np.testing.assert_allclose(slow.expectations, slow.ideal_expectations, atol=1e-3)
    assert fast.agreement < slow.agreement == 1
    assert fast.fidelity.mean() < 0.9 < slow.fidelity.min()


@pytest.mark.parametrize("outputs", [1, 3])
def test_the_objectives_gradient(outputs):
    rng, shape = np.random.default_rng(0), Shape("affine", 2, 2, 4, False, outputs, outputs > 1)
    targets = np.eye(3)[rng.integers(3, size=600)] if outputs > 1 else rng.choice([-1, 1], (600, 1))
    function = objective.CircuitObjective(
        shape=shape,
        loss=lambda *pair: objective.logistic_loss(*pair, 5),
        design=rng.normal(size=(600, 3)),
        targets=targets,
        counts=rng.random(600),
        anchors=Anchors(rng.normal(size=(9, 3)), targets[:9]),
    ).penalised(30)
    weights = rng.normal(size=get_ansatz(shape).trainable.sum())
    numeric = approx_fprime(weights, lambda w: function(w)[0])
    np.testing.assert_allclose(function(weights)[1], numeric, atol=1e-6)


@pytest.mark.parametrize("labels", [[5, 6], [False, True], ["in", "out"]])
def test_any_labels_in_a_dataframe_give_the_same_model(labels):
    X, y = CIRCLE
    index = np.random.default_rng(0).permutation(len(X))
    frame = pd.DataFrame(X, index, ["a", "b"])
    model = classifier().fit(frame, pd.Series(np.take(labels, y), index))
    clean = classifier().fit(X.tolist(), y.tolist())
    np.testing.assert_array_equal(model.predict(frame), np.take(labels, clean.predict(X)))
    np.testing.assert_array_equal(model.predict_proba(frame), clean.predict_proba(X))


@pytest.mark.parametrize("loss", ["logistic", "squared"])
def test_four_clusters(loss):
    X, y = datasets.make_blobs(80, centers=4, cluster_std=0.3, random_state=1)
    model = classifier(loss=loss).fit(X, y)
    probabilities = model.predict_proba(X)
    assert np.isfinite(model.loss_curve_).all() and model.score(X, y) == 1
    assert probabilities.shape == (80, 4) and probabilities.min() >= 0
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)


def test_scales_and_constant_columns_do_not_matter():
    def distort(X):
        return np.column_stack([X * [5000, 1e-4] + [1e9, 3], np.full(len(X), 0.1)])

    model = classifier().fit(distort(CIRCLE[0]), CIRCLE[1])
    clean = classifier().fit(*CIRCLE).score(*HELD_OUT)
    assert model.score(distort(HELD_OUT[0]), HELD_OUT[1]) == pytest.approx(clean, abs=0.02)


@pytest.mark.parametrize("repeats", [1, 500])
def test_xor_from_few_distinct_rows(repeats):
    X, y = [[0, 0], [0, 1], [1, 0], [1, 1]] * repeats, [0, 1, 1, 0] * repeats
    assert classifier().fit(X, y).score(X, y) == 1


def test_bad_input_names_the_cause_and_leaves_the_model_as_it_was():
    model = classifier().fit(*CIRCLE)
    before = model.predict_proba(CIRCLE[0])
    for X, y, cause in ([[np.nan], [1]], [0, 1], "NaN"), ([[0], [1]], ["a", "a"], "one class"):
        with pytest.raises(ValueError, match=cause):
            model.fit(X, y)
    with pytest.raises(ValueError, match="3 features"):
        model.predict([[1, 2, 3]])
    np.testing.assert_array_equal(model.predict_proba(CIRCLE[0]), before)
    assert model.classes_.tolist() == [0, 1]


@pytest.mark.parametrize(
    "bad",
    [{"num_layers": 0}, {"num_qubits": 1}, {"num_qubits": 40}, {"dim": 2}, {"encoding": "x"}]
    + [{"loss": "x"}, {"sharpness": -1}, {"alpha": -1}, {"primitive": "aer"}],
)
def test_bad_settings_are_named(bad):
    with pytest.raises((TypeError, ValueError), match=next(iter(bad))):
        classifier(**bad).fit(*IRIS)


def test_warm_start_callback_and_loss_curve():
    seen = []
    model = classifier(max_iter=2, warm_start=True, callback=lambda *call: seen.append(call))
    with pytest.warns(ConvergenceWarning):
        model.fit(*IRIS)
    model.set_params(max_iter=None).fit(*IRIS)
    assert [loss for _, loss in seen] == model.loss_curve_ and len(seen) == model.n_iter_ + 2
    assert (np.diff(model.loss_curve_) <= 0).all()
    np.testing.assert_array_equal(seen[-1][0], model.weights_)


def test_mini_batches():
    model = classifier(batch_size=64).fit(*make_circle(3000, seed=1))
    assert model.score(*HELD_OUT) > 0.985 and model.n_iter_ == 30


def test_results_do_not_depend_on_jobs_or_threads(monkeypatch):
    expected = fitted_weights()
    with ThreadPoolExecutor(3) as pool:
        np.testing.assert_array_equal(list(pool.map(fitted_weights, range(3))), [expected] * 3)
    parallel = classifier(n_starts=2, n_jobs=2).fit(*make_circle(3000, seed=0))
    np.testing.assert_array_equal(parallel.weights_, expected)
    monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", 1)
    np.testing.assert_array_equal(fitted_weights(), expected)


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
def test_a_fit_after_a_fork():
    expected = fitted_weights()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        np.testing.assert_array_equal(pool.apply_async(fitted_weights).get(120), expected)


def test_starts_and_grid_search_on_a_dask_cluster():
    from dask.distributed import Client

    def results():
        grid = GridSearchCV(classifier(), {"num_layers": [1, 3]}, cv=2, n_jobs=2).fit(*CIRCLE)
        return [*classifier(n_jobs=2).fit(*IRIS).weights_, *grid.cv_results_["mean_test_score"]]

    with joblib.parallel_config(backend="sequential"):
        expected = results()
    cluster = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1"}
    with Client(**cluster, dashboard_address="127.0.0.1:0"), joblib.parallel_config(backend="dask"):
        assert results() == expected
