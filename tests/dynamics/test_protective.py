"""Protective measurement."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from qiskit.quantum_info import random_density_matrix, random_hermitian
from scipy import stats
from scipy.linalg import expm

from qiskit_adiabatic import (
    AdiabaticClassifier,
    ConstantSpeed,
    Counterdiabatic,
    TimeDependentHamiltonian,
    Track,
    evolve,
    protective_measurement,
)
from qiskit_adiabatic.learning import make_circle
from tests.published import circle_data, circle_track

TILTED = [-0.8, 0, -0.6]  # its ground state has <Z> = 0.6


def read(duration, envelope="raised_cosine", **options):
    return protective_measurement(TILTED, "Z", duration, 0.05, envelope=envelope, **options)


@pytest.mark.parametrize(
    ("duration", "envelope", "mean", "low", "high"),
    [
        (200, "constant", 0.5981, 7.5e-4, 8.5e-4),
        (1000, "constant", 0.5999, 2.5e-5, 3.5e-5),
        (200, "raised_cosine", 0.5964, 0, 1e-9),
        (1000, "raised_cosine", 0.5999, 0, 1e-12),
    ],
)
def test_reference_values(duration, envelope, mean, low, high):
    reading = read(duration, envelope)
    assert reading.mean == pytest.approx(mean, abs=5e-5)
    assert low < reading.disturbance < high


@pytest.mark.parametrize(("envelope", "power"), [("constant", -2), ("raised_cosine", -6)])
def test_power_laws(envelope, power):
    durations = [300, 600, 1200]
    disturbances = [read(duration, envelope).disturbance for duration in durations]
    slope = np.polyfit(np.log(durations), np.log(disturbances), 1)[0]
    assert slope == pytest.approx(power, abs=0.1)


def test_a_sudden_coupling_is_a_projective_measurement():
    reading = read(1e-9)
    peaks = stats.norm.pdf(reading.positions[:, None], [1, -1], 0.05)
    assert_allclose(reading.density, peaks @ [0.8, 0.2], atol=1e-5)
    assert reading.disturbance == pytest.approx(2 * 0.8 * 0.2)
    assert reading.std == pytest.approx(np.sqrt(0.64 + 0.05**2))
    shots = reading.sample(20_000, seed=0)
    assert_array_equal(shots, reading.sample(20_000, seed=0))
    cdf = stats.norm([1, -1], 0.05).cdf
    assert stats.kstest(shots, lambda x: cdf(x[:, None]) @ [0.8, 0.2]).pvalue > 0.01


def test_a_mixed_qutrit_against_an_oscillator_as_pointer():
    """The oracle never splits by momentum: it exponentiates the joint H in the Fock basis."""
    hamiltonian, observable = (random_hermitian(3, seed=seed).data / 2 for seed in (1, 2))
    state, width = random_density_matrix(3, seed=3).data, 0.4
    lower = np.diag(np.sqrt(np.arange(1, 50)), 1)
    position, momentum = width * (lower + lower.T), 1j * (lower.T - lower) / (2 * width)
    step = expm(-1j * (3 * np.kron(hamiltonian, np.eye(50)) + np.kron(observable, momentum)))
    joint = step @ np.kron(state, np.diag(np.eye(50)[0])) @ step.conj().T
    pointer = np.einsum("aiaj->ij", joint.reshape(3, 50, 3, 50))
    mean, square = np.trace(pointer @ position).real, np.trace(pointer @ position @ position).real
    for envelope in "constant", lambda s: 5:
        options = {"envelope": envelope, "initial_state": state}
        reading = protective_measurement(hamiltonian, observable, 3, width, **options)
        assert_allclose([reading.mean, reading.std], [mean, np.sqrt(square - mean**2)], atol=1e-7)


def test_a_result_supplies_its_hamiltonian_and_state():
    expected_h = [-np.sin(1), 0, -np.cos(1)]
    for result in (
        evolve(Track(None, [("Y", 1.0)]), ConstantSpeed(1)),
        evolve(Track(None, [("Y", 1.0)]), ConstantSpeed(1), jump_operators=[[[0, 0.3], [0, 0]]]),
        evolve(TimeDependentHamiltonian.annealing("-Z", expected_h, 1)),
    ):
        reading = protective_measurement(result, "Z", 200, 0.05)
        direct = protective_measurement(
            expected_h, "Z", 200, 0.05, initial_state=result.final_state
        )
        assert_allclose(reading.density, direct.density, atol=1e-7)
        assert reading.disturbance == pytest.approx(1 - result.fidelity, abs=1e-4)


def test_one_reading_per_sample_classifies_the_circle():
    points, labels = circle_data()
    track = circle_track(points)
    ideal = np.mean((evolve(track, Counterdiabatic(1)).expectation("Z") > 0) == labels)
    reading = protective_measurement(evolve(track, ConstantSpeed(20)), "Z", 200, 0.05)
    assert np.mean((reading.sample(seed=0)[:, 0] > 0) == labels) == pytest.approx(ideal, abs=0.02)
    last = protective_measurement(evolve(track[-1], ConstantSpeed(20)), "Z", 200, 0.05)
    assert_allclose(reading.density[-1], last.density, atol=1e-6)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: protective_measurement("Z", "ZZ", 1, 1), "observable must have 2"),
        (lambda: protective_measurement("Z", "X", 0, 1), "duration must be positive"),
        (lambda: protective_measurement("Z", "X", 1, 0), "pointer_width must be positive"),
        (lambda: protective_measurement("Z", "X", 1, 1e-9), "above the limit"),
        (lambda: protective_measurement("Z" * 30, "X" * 30, 1, 1), "above the limit"),
        (lambda: read(1, lambda s: s - 0.2), "envelope must not be negative"),
        (lambda: read(1).sample(0), "shots must be at least 1"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_one_reading_per_sample_keeps_a_trained_models_accuracy():
    model = AdiabaticClassifier(encoding="fixed", random_state=0).fit(*make_circle(200, seed=0))
    X, y = make_circle(4000, seed=5)
    report = model.verify(X, pointer_width=0.05, seed=0)
    assert np.mean(report.predictions == y) > model.score(X, y) - 0.02
    scatter = report.expectations - model.verify(X).expectations
    assert 0.045 < scatter.std() < 0.1
