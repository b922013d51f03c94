import numpy as np
import pytest
from qiskit.quantum_info import SparsePauliOp
from scipy.integrate import solve_ivp
from sklearn import datasets

from qiskit_adiabatic import (
    AdiabaticClassifier,
    AdiabaticRegressor,
    ConstantSpeed,
    Counterdiabatic,
    Resonant,
    SmoothRamp,
)

LINE = np.linspace(-1, 1, 40)[:, None]
IRIS = datasets.load_iris(return_X_y=True)
PAULI_X, PAULI_Z = np.array([[0, 1], [1, 0]]), np.diag([1, -1])


@pytest.fixture(scope="module")
def turn():
    """One rotation about Y, by x + 1.2."""
    model = AdiabaticClassifier(num_layers=1, random_state=0).fit(LINE, LINE[:, 0] < 0)
    model.weights_ = [1, 1.2]
    return model


def test_outputs_that_decoherence_has_erased_decide_nothing():
    X, y = datasets.load_breast_cancer(return_X_y=True)
    model = AdiabaticClassifier(num_layers=8, alpha=6, random_state=0).fit(X, y)
    report = model.verify(X[:100], SmoothRamp(10), jump_operators=[SparsePauliOp("Z", 0.7)], seed=0)
    assert abs(report.expectations).max() < 1e-8
    assert report.agreement == pytest.approx(0.5, abs=0.15)


def test_duration_field_and_margins(turn):
    angles = LINE[:, 0] + 1.2
    report = turn.verify(LINE, Counterdiabatic(g=0.25))
    np.testing.assert_allclose(report.duration, 0.25 * angles)
    np.testing.assert_allclose(report.peak_field, np.hypot(1, 2))
    np.testing.assert_allclose(report.margins, abs(np.cos(angles)))
    sudden = turn.verify(LINE, ConstantSpeed(g=1e-9))
    np.testing.assert_allclose(sudden.margins, np.sign(np.cos(angles)))
    assert sudden.agreement == np.mean(sudden.margins > 0)


def test_shots_scatter_as_a_binomial(turn):
    X = np.zeros((4000, 1))
    outputs = turn.verify(X, Counterdiabatic(1), shots=25, seed=0).expectations
    assert outputs.mean() == pytest.approx(np.cos(1.2), abs=0.01)
    assert outputs.std() == pytest.approx(np.sin(1.2) / 5, rel=0.05)
    again = turn.verify(X, Counterdiabatic(1), shots=25, seed=0).expectations
    np.testing.assert_array_equal(again, outputs)


@pytest.mark.parametrize("settings", [{}, {"dim": 3}])
def test_one_shot_finds_one_level(settings):
    model = AdiabaticClassifier(num_layers=2, random_state=0, **settings).fit(*IRIS)
    outputs = model.verify(IRIS[0], shots=1, seed=0).expectations.round(12)
    assert set(outputs.ravel()) == {0, 1} and outputs.sum(axis=1).max() == 1
    assert model.verify(IRIS[0], SmoothRamp(20), shots=10**6, seed=0).agreement > 0.99


def test_angle_errors_have_their_spread_and_keep_the_planned_clock(turn):
    X = np.zeros((4000, 1))
    report = turn.verify(X, Counterdiabatic(2), angle_error=0.1, seed=0)
    turned = np.arccos(report.expectations)
    assert turned.mean() == pytest.approx(1.2, abs=0.01)
    assert turned.std() == pytest.approx(0.1, rel=0.05)
    np.testing.assert_allclose(report.duration, 2.4)
    assert turn.verify(X[:50], Resonant(0.9), angle_error=0.3, seed=0).fidelity.min() < 1 - 1e-5


@pytest.mark.parametrize("timing", [SmoothRamp(2), Counterdiabatic(2)])
def test_all_errors_at_once_agree_between_methods(turn, timing):
    errors = {"angle_error": 0.1, "detuning": 0.3, "jump_operators": [0.1 * PAULI_Z], "seed": 0}
    fast = turn.verify(LINE[::15], timing, **errors)
    checked = turn.verify(LINE[::15], timing, method="ode", **errors)
    np.testing.assert_allclose(fast.expectations, checked.expectations, atol=1e-7)


def test_detuning_raises_the_upper_level(turn):
    def slope(time, state):
        angle = time / 2
        rotated = -np.cos(angle) * PAULI_Z - np.sin(angle) * PAULI_X
        return -1j * (rotated + np.diag([0, 0.4])) @ state

    state = solve_ivp(slope, (0, 2.4), [1 + 0j, 0], rtol=1e-11, atol=1e-11).y[:, -1]
    report = turn.verify([[0]], ConstantSpeed(2), detuning=0.4)
    assert report.expectations[0, 0] == pytest.approx(abs(state) ** 2 @ [1, -1], abs=1e-7)


def test_more_protective_readings_scatter_less(turn):
    outputs = turn.verify(np.zeros((300, 1)), Resonant(0.9), pointer_width=0.2, shots=4, seed=0)
    assert outputs.expectations.std() == pytest.approx(0.1, rel=0.15)


def test_a_regressor_has_no_margins():
    model = AdiabaticRegressor(num_layers=2, random_state=0).fit(LINE, LINE[:, 0])
    report = model.verify(LINE, SmoothRamp(20), shots=10**6, seed=0)
    assert report.margins is None and report.agreement > 0.99 and "margin" not in repr(report)


@pytest.mark.parametrize(
    "bad",
    [{"shots": 0}, {"angle_error": -1}, {"detuning": np.nan}, {"measurement_duration": 5}]
    + [{"timing": 3, "angle_error": 0.1}, {"timing": 3}],
)
def test_bad_settings_are_named(turn, bad):
    with pytest.raises((TypeError, ValueError), match=next(iter(bad))):
        turn.verify(LINE, **bad)
