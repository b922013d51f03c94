import joblib
import pytest

from qiskit_adiabatic._jobs import run_jobs


@pytest.mark.parametrize("backend", ["threading", "multiprocessing", "sequential"])
@pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")
def test_results_come_in_order_from_every_backend(backend):
    with joblib.parallel_config(backend):
        assert list(run_jobs(pow, [(k, 2) for k in range(5)], n_jobs=2)) == [0, 1, 4, 9, 16]
