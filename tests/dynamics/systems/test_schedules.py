"""Schedules against the functions that they were fitted to."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import sici

from qiskit_adiabatic.dynamics.systems.schedules import as_schedule
from qiskit_adiabatic.dynamics.systems.schedules.fitting import economized

TIMES = np.linspace(-2, 5, 301)


@given(st.floats(0.01, 300), st.floats(-8, 8))
def test_values_slopes_and_areas(frequency, exponent):
    size = 10**exponent
    wave = as_schedule(lambda t: size * np.sin(frequency * t + 1), -2, 7) * (1 / size)
    phases = frequency * TIMES + 1
    np.testing.assert_allclose(wave(TIMES), np.sin(phases), atol=1e-11)
    np.testing.assert_allclose(wave.derivative()(TIMES) / frequency, np.cos(phases), atol=1e-7)
    areas = (np.cos(phases[0]) - np.cos(phases)) / frequency
    np.testing.assert_allclose(wave.antiderivative()(TIMES), areas, atol=1e-11)


@given(st.floats(-1.9, 4), st.floats(0.01, 0.9), st.floats(0.1, 10))
def test_a_square_pulse_has_sharp_edges_and_no_overshoot(first, width, height):
    pulse = as_schedule(lambda t: height * ((first <= t) & (t < first + width)), -2, 7)
    np.testing.assert_allclose(pulse.jumps, [first, first + width], atol=1e-13)
    assert pulse.bound == pytest.approx(height)


def test_a_function_with_rounding_noise():
    noisy = as_schedule(lambda t: (np.cos(t) + 1e6) - 1e6, -2, 7)
    assert noisy.antiderivative()(5) == pytest.approx(np.sin(5) + np.sin(2), abs=1e-10)


def test_a_function_without_a_value_at_its_start():
    sinc = as_schedule(lambda t: np.sin(t) / t, 0, 3)
    assert sinc(0) == pytest.approx(1) and sinc.antiderivative()(3) == pytest.approx(sici(3)[0])


def test_a_fine_table_behind_a_function():
    grid = np.linspace(-2, 5, 3000)
    table = as_schedule(lambda t: np.interp(t, grid, np.sin(grid)), -2, 7)
    assert table.antiderivative()(5) == pytest.approx(np.trapezoid(np.sin(grid), grid), abs=1e-10)


@pytest.mark.parametrize("error", [1e-3, 1e-9])
def test_economizing_lowers_the_degree_within_the_error(error):
    pieces = as_schedule(np.cos, -2, 7).pieces
    shorter = economized(pieces, error).coeffs
    powers = np.linspace(0, 1, 50) ** np.arange(pieces.coeffs.shape[1])[:, None]
    assert shorter.shape[1] < pieces.coeffs.shape[1]
    assert abs(shorter @ powers[: shorter.shape[1]] - pieces.coeffs @ powers).max() < error
