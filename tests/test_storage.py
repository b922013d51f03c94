import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from qiskit.quantum_info import Operator, SparsePauliOp
from sklearn.datasets import load_iris
from sklearn.exceptions import NotFittedError

from qiskit_adiabatic import AdiabaticClassifier, AdiabaticRegressor, load, save
from qiskit_adiabatic.thermal import Particle, fit_circuit_qvi, fit_qvi

SAVED = Path(__file__).parent / "saved"  # written in format version 1; never regenerate them
X, codes = load_iris(return_X_y=True, as_frame=True)
y = pd.Series(np.take(["setosa", "versicolor", "virginica"], codes))
PAIR = SparsePauliOp(["ZZ", "XI", "IX"])


@pytest.fixture(scope="module")
def model():
    return AdiabaticClassifier(num_layers=2, random_state=0, callback=lambda *_: None).fit(X, y)


def test_another_process_gets_the_same_classes_and_probabilities(model, tmp_path):
    save(model, tmp_path / "model")
    script = (
        "import sys, json, qiskit_adiabatic, sklearn.datasets as d\n"
        "model = qiskit_adiabatic.load(sys.argv[1])\n"
        "probabilities = model.predict_proba(d.load_iris(as_frame=True).data)\n"
        "print(json.dumps([model.classes_.tolist(), probabilities.tolist()]))\n"
        "assert 'matplotlib' not in sys.modules"
    )
    output = subprocess.check_output([sys.executable, "-c", script, tmp_path / "model"])
    assert json.loads(output) == [model.classes_.tolist(), model.predict_proba(X).tolist()]


def test_a_loaded_estimator_is_whole_and_trains_on(tmp_path):
    model = AdiabaticRegressor(num_layers=np.int64(2), warm_start=True, random_state=0).fit(
        X, codes
    )
    save(model, tmp_path / "model")
    loaded = load(tmp_path / "model")
    np.testing.assert_equal(vars(loaded), vars(model))
    np.testing.assert_array_equal(loaded.fit(X, -codes).predict(X), model.fit(X, -codes).predict(X))


def test_thermal_states(tmp_path):
    well, pair = fit_qvi(Particle(lambda x: x**4), 1), fit_circuit_qvi(PAIR, 1, seed=0)
    for state in well, fit_qvi(PAIR, 0), pair:
        save(state, tmp_path / "state")
        loaded = load(tmp_path / "state")
        assert repr(loaded) == repr(state) and loaded.density_matrix() == state.density_matrix()
    assert Operator(loaded.circuit()) == Operator(pair.circuit())


def test_files_of_version_1_still_open():
    classifier, regressor = load(SAVED / "classifier-1.npz"), load(SAVED / "regressor-1.npz")
    assert classifier.score(X, y) == 148 / 150
    np.testing.assert_allclose(
        classifier.predict_proba(X[70:71]), [[0.0015131178, 0.517120426, 0.4813664561]], atol=1e-8
    )
    np.testing.assert_allclose(regressor.predict([[0.3]]), np.sin(0.9), atol=1e-3)
    oscillator, x = load(SAVED / "oscillator-1.npz"), np.linspace(-2, 2, 5)
    density = np.sqrt(np.tanh(1) / np.pi) * np.exp(-np.tanh(1) * x**2)
    np.testing.assert_allclose(oscillator.density(x), density, atol=1e-7)
    pair = load(SAVED / "circuit-1.npz")
    energy = pair.initial_state().evolve(pair.track().to_circuit()).expectation_value(PAIR)
    assert energy == pytest.approx(fit_qvi(PAIR, 1).energy, abs=1e-3)


def test_damaged_foreign_and_newer_files(model, tmp_path):
    path = tmp_path / "model.npz"
    save(model, path)
    whole, archive = path.read_bytes(), dict(np.load(path))
    flipped = whole.replace(model.weights_[:1].tobytes(), bytes(8))
    for content in b"", b"some text", whole[: len(whole) // 2], flipped:
        path.write_bytes(content)
        with pytest.raises(ValueError, match="damaged"):
            load(path)
    np.savez(path, a=np.ones(3))
    with pytest.raises(ValueError, match="not written by"):
        load(path)
    newer = archive["header"].tobytes().replace(b'"version": 2', b'"version": 3')
    np.savez(path, **archive | {"header": np.frombuffer(newer, np.uint8)})
    with pytest.raises(ValueError, match="version 3"):
        load(path)


def test_a_damaged_shape_is_noticed_though_the_array_is_not_read_to_its_end(tmp_path):
    path = tmp_path / "state.npz"
    save(fit_qvi(np.diag(np.arange(77.0)), 1), path)
    path.write_bytes(path.read_bytes().replace(b"(77, 77)", b"(37, 77)"))
    with pytest.raises(ValueError, match="damaged"):
        load(path)


def test_a_failed_save_keeps_the_old_file(model, tmp_path, monkeypatch):
    path = tmp_path / "model"
    path.write_text("old")

    def full(file, **arrays):
        file.write(b"half")
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(np, "savez", full)
    for bad, error in (model, OSError), (AdiabaticClassifier(), NotFittedError), ("a", TypeError):
        with pytest.raises(error):
            save(bad, path)
    assert path.read_text() == "old" and list(tmp_path.iterdir()) == [path]
