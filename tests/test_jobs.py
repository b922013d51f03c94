import joblib
import pytest

from qiskit_adiabatic import AdiabaticClassifier
from qiskit_adiabatic._jobs import run_jobs
from qiskit_adiabatic.learning import make_circle


@pytest.mark.parametrize("backend", ["threading", "multiprocessing", "sequential"])
@pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")
def test_results_come_in_order_from_every_backend(backend):
    with joblib.parallel_config(backend):
        assert list(run_jobs(pow, [(k, 2) for k in range(5)], n_jobs=2)) == [0, 1, 4, 9, 16]


@pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")
def test_a_fit_shares_its_starts_under_the_multiprocessing_backend():
    X, y = make_circle(200, seed=0)
    with joblib.parallel_config("multiprocessing"):
        model = AdiabaticClassifier(num_layers=3, n_jobs=2, random_state=0).fit(X, y)
    assert model.score(X, y) > 0.9
