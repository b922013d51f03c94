"""Weights, labels, units and settings that users bring to the estimators."""

import numpy as np
import pandas as pd
import pytest
from sklearn import datasets
from sklearn.metrics import balanced_accuracy_score

from qiskit_adiabatic import AdiabaticClassifier, AdiabaticRegressor

X, Y = datasets.make_blobs(40, centers=2, random_state=1)


@pytest.mark.parametrize("kind", ["large", "tiny", "whole", "discrete features"])
def test_the_scale_of_sample_weights_does_not_cause_overfitting(kind):
    features, y = datasets.load_diabetes(return_X_y=True)
    weights = np.random.default_rng(0).uniform(0.5, 1.5, 221) * (1e-9 if kind == "tiny" else 1e3)
    if kind == "whole":
        weights = np.r_[1, weights[1:].round()]
    if kind == "discrete features":
        features, y = (20 * features).round(), (y / 20).round()
    model = AdiabaticRegressor(random_state=0).fit(features[::2], y[::2], sample_weight=weights)
    assert model.score(features[1::2], y[1::2]) > 0.35


def test_repeats_of_discrete_rows_count_as_evidence():
    bits = np.random.default_rng(0).integers(0, 2, (600, 5))
    parity = bits[:, :3].sum(axis=1) % 2
    assert AdiabaticClassifier(random_state=0).fit(bits, parity).score(bits, parity) == 1


@pytest.mark.parametrize("kind", ["one wild cell", "rare and distant class"])
def test_outliers_neither_flatten_a_column_nor_hide_a_class(kind):
    features = np.random.default_rng(0).normal(size=(2000, 4))
    y = features[:, 0] + features[:, 1] > 0
    if kind == "one wild cell":
        features[0, 0] = 1e6
    else:
        y = np.arange(2000) < 14
        features[y, 0] += 1000
    model = AdiabaticClassifier(random_state=0).fit(features[::2], y[::2])
    assert balanced_accuracy_score(y[1::2], model.predict(features[1::2])) > 0.97


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_features_in_extreme_units(unit):
    assert AdiabaticClassifier(random_state=0).fit(X * unit, Y).score(X * unit, Y) == 1


@pytest.mark.parametrize(("dtype", "kind"), [("Int64", "i"), ("boolean", "b"), ("string", "O")])
def test_nullable_labels_keep_their_type(dtype, kind):
    labels = pd.Series(Y).astype(dtype)
    predictions = AdiabaticClassifier(random_state=0).fit(X, labels).predict(X)
    assert predictions.dtype.kind == kind and predictions.tolist() == labels.tolist()
    labels[3] = pd.NA
    with pytest.raises(ValueError, match="missing labels"):
        AdiabaticClassifier().fit(X, labels)


@pytest.mark.parametrize("settings", [{"num_layers": 10**7}, {"n_starts": 10**9}, {"callback": 3}])
def test_bad_settings_are_named(settings):
    with pytest.raises((TypeError, ValueError), match=next(iter(settings))):
        AdiabaticClassifier(**settings).fit(X, Y)


def test_too_large_a_model_is_refused():
    with pytest.raises(ValueError, match="above the limit"):
        AdiabaticClassifier(encoding="fixed").fit(np.eye(4, 20_000), [0, 1, 0, 1])


@pytest.mark.parametrize("explains_the_target", [False, True])
def test_a_regressor_ignores_a_wild_cell_unless_the_target_follows_it(explains_the_target):
    features = np.random.default_rng(0).normal(size=(800, 4))
    y = features[:, 0] + features[:, 1]
    features[:2, 0] = 1e4
    y[:2] = 1e4 if explains_the_target else y[:2]
    rows = slice(1 if explains_the_target else 3, None, 2)
    model = AdiabaticRegressor(random_state=0).fit(features[::2], y[::2])
    assert model.score(features[rows], y[rows]) > 0.99


@pytest.mark.parametrize("count", [1, 2])
def test_sentinels_in_small_classes(count):
    features, y = datasets.load_iris(return_X_y=True)
    train = features[::2].copy()
    train[:count] = 9999 + np.c_[:count]
    model = AdiabaticClassifier(random_state=0).fit(train, y[::2])
    assert model.score(features[1::2], y[1::2]) > 0.9
