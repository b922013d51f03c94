"""Quantum trajectories against the Lindblad equation and closed forms."""

import pickle

import joblib
import numba
import numpy as np
import pytest
from distributed import Client
from numpy.testing import assert_allclose, assert_array_equal
from qiskit.circuit import Parameter
from qiskit.quantum_info import SparsePauliOp
from scipy import stats

from qiskit_adiabatic import (
    Counterdiabatic,
    SamplingWarning,
    TimeDependentHamiltonian,
    Track,
    evolve,
)
from qiskit_adiabatic._kernels import products
from qiskit_adiabatic.dynamics.methods.trajectories import ensemble
from tests.dynamics.plain_davies import spin_glass

LOWER = np.array([[0, 1], [0, 0]])
DECAYS = [SparsePauliOp.from_sparse_list([("X", [i], 0.1), ("Y", [i], 0.1j)], 4) for i in range(4)]
JUMPS = [*DECAYS, ("ZIII", lambda t: 0.1 * np.sin(t) ** 2)]


def anneal(**options):
    options = {"num_trajectories": 600, "seed": 0, "num_points": 3} | options
    return evolve(spin_glass(4, 8), jump_operators=JUMPS, **options)


def assert_within_errors(found, expected, errors, largest):
    assert (abs(found - expected) <= 4 * errors + 1e-6).all()
    assert np.max(errors) < largest


def test_every_quantity_agrees_with_the_density_matrix():
    exact = evolve(spin_glass(4, 8), jump_operators=JUMPS, num_points=3)
    observables = ["IIZZ", DECAYS[1]]
    result = anneal(num_trajectories=4000, observables=observables)
    quantities = [
        lambda run: run.fidelity,
        lambda run: run.fidelities,
        lambda run: run.success_probability,
        lambda run: run.expectation(["XIIX", "IIZZ"]),
        lambda run: run.expectations(DECAYS[1]),
        lambda run: run.fidelity_with("0101"),
        lambda run: run.fidelities_with("++++"),
    ]
    for read in quantities:
        assert_within_errors(np.array(read(result)), read(exact), read(result.errors), 0.02)
    expected = exact.expectations(observables)
    assert_within_errors(
        result.expectation_values, expected, result.errors.expectation_values, 0.02
    )
    assert_allclose(result.states, exact.states, atol=0.02)
    costs = result.sample(4000, seed=0).costs
    assert costs.mean() == pytest.approx(exact.expectation(exact.system.problem), abs=0.06)


def test_jump_times_follow_a_pulsed_rate():
    idle = TimeDependentHamiltonian(["Z"], 100)
    jumps = [(LOWER, ([0, 70, 70, 70.3, 70.3, 100], [0, 0, 5, 5, 0, 0]))]
    result = evolve(idle, initial_state="1", jump_operators=jumps, num_trajectories=2000, seed=0)
    assert len(result.jumps) / 2000 == pytest.approx(1 - np.exp(-1.5), abs=0.03)
    assert stats.kstest(result.jumps["time"], stats.truncexpon(1.5, 70, 0.2).cdf).pvalue > 0.01


def test_the_errors_cover_the_truth_as_often_as_they_should():
    drive, strength = TimeDependentHamiltonian(["X"], 2), Parameter("strength")
    batch = TimeDependentHamiltonian([("X", strength)], 2).assign_parameters({strength: [1] * 200})
    options = {"initial_state": "1", "jump_operators": [LOWER]}
    result = evolve(batch, num_trajectories=100, seed=0, **options)
    misses = result.expectation("Z") - evolve(drive, **options).expectation("Z")
    scores = abs(misses) / result.errors.expectation("Z")
    assert np.mean(scores < 1) == pytest.approx(0.68, abs=0.08)
    assert np.mean(scores < 2) == pytest.approx(0.95, abs=0.04)


def test_a_mixed_start_of_an_oscillator():
    lowering = np.diag(np.arange(1, 12) ** 0.5, 1)
    number, weights = lowering.T @ lowering, np.eye(12)[2] * 0.3 + np.eye(12)[7] * 0.7
    options = {"jump_operators": [(lowering, 0.5)], "num_trajectories": 2000, "seed": 0}
    result = evolve(
        TimeDependentHamiltonian([number], 2), initial_state=np.diag(weights), **options
    )
    error = result.errors.expectation(number)
    assert_within_errors(np.array(result.expectation(number)), 5.5 / np.e, error, 0.04)


def test_a_batch_of_tracks_is_judged_without_its_counterdiabatic_field():
    arguments = Track(None, [("Y", [1.0, 2.0])]), Counterdiabatic(1)
    options = {"jump_operators": [("X", 0.3)], "times": [0.4, 0.8]}
    exact = evolve(*arguments, **options)
    result = evolve(*arguments, num_trajectories=2000, seed=0, **options)
    assert_within_errors(result.fidelities, exact.fidelities, result.errors.fidelities, 0.01)
    assert_allclose(result.final_state, exact.final_state, atol=0.03)
    assert result.jumps[1]["time"].max() <= 0.8


def test_a_seed_fixes_the_result_whoever_runs_it(monkeypatch):
    expected = anneal().trajectories
    assert not np.array_equal(anneal(seed=1).trajectories, expected)
    with joblib.parallel_config("threading"):
        assert_array_equal(anneal(n_jobs=3).trajectories, expected)
    with Client(processes=False, dashboard_address=None), joblib.parallel_config("dask"):
        assert_array_equal(anneal(n_jobs=-1).trajectories, expected)
    monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", 1)
    assert_array_equal(anneal().trajectories, expected)


def test_products_on_threads_give_the_same_trajectories(monkeypatch):
    expected = anneal(num_trajectories=12).trajectories
    monkeypatch.setattr(products, "MIN_THREADED_SIZE", 0)
    assert_allclose(anneal(num_trajectories=12).trajectories, expected, atol=1e-9)


def test_states_that_do_not_fit_are_found_again(monkeypatch):
    kept = anneal()
    monkeypatch.setattr(ensemble, "MAX_KEPT_AMPLITUDES", 0)
    repeated = pickle.loads(pickle.dumps(anneal()))
    assert_allclose(repeated.fidelities, kept.fidelities)
    assert repeated.errors.expectation("XXII") == pytest.approx(kept.errors.expectation("XXII"))
    assert_allclose(repeated.final_state, kept.final_state)


def test_too_few_jumps_are_reported():
    with pytest.warns(SamplingWarning, match="Only 0 of 100"):
        evolve(spin_glass(2, 1), jump_operators=[("ZI", 1e-9)], num_trajectories=100, seed=0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"num_trajectories": 10}, "needs jump_operators"),
        ({"jump_operators": ["ZI"], "num_trajectories": 1}, "at least 2"),
        ({"jump_operators": ["ZI"], "seed": 0}, "num_trajectories"),
        ({"jump_operators": [("ZI", 1e6)], "num_trajectories": 10**4}, "number of jumps"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        evolve(spin_glass(2, 1), **options)
