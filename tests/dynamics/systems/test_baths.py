"""The rates and Lamb shifts of baths."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.integrate import quad
from scipy.special import expi

from qiskit_adiabatic import Bath, OhmicBath, ThermalBath

FREQUENCIES = np.array([-7.0, -0.9, -1e-3, 0.02, 0.5, 3.0])


def test_ohmic_rates():
    bath, omega = OhmicBath(0.01, 5, 0.3), FREQUENCIES
    expected = 2 * np.pi * 0.01 * omega * np.exp(-abs(omega) / 5) / (1 - np.exp(-omega / 0.3))
    assert_allclose(bath.rate(omega), expected)
    assert bath.rate(0) == pytest.approx(2 * np.pi * 0.01 * 0.3)
    assert OhmicBath(0.01, 5, 1e-9).rate(-100) == 0
    general = ThermalBath(lambda w: 0.01 * w * np.exp(-w / 5) if w > 0 else np.nan, 0.3)
    assert_allclose(general.rate([0, *omega]), bath.rate([0, *omega]))


def test_a_function_that_reduces_over_a_list_is_called_on_numbers():
    omega = np.linspace(-2, 2, 50)
    assert_allclose(Bath(lambda w: np.max([w, w * w])).rate(omega), np.maximum(omega, omega**2))


@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
def test_the_cold_ohmic_shift_has_a_closed_form(unit):
    x = FREQUENCIES / 5
    expected = 0.01 * 5 * (x * np.exp(-x) * expi(x) - 1)
    assert_allclose(OhmicBath(0.01, 5 * unit, 0).shift(FREQUENCIES * unit) / unit, expected, 1e-6)


def test_a_warm_shift_is_the_principal_value():
    bath = OhmicBath(0.01, 5, 0.3)
    for omega, found in zip([-0.9, 3], bath.shift([-0.9, 3]), strict=True):
        sides = [
            quad(bath.rate, *ends, weight="cauchy", wvar=omega) for ends in [(-30, 0), (0, 200)]
        ]
        assert found == pytest.approx(-(sides[0][0] + sides[1][0]) / (2 * np.pi), abs=1e-8)


def test_the_shifts_of_a_narrow_peak_and_of_a_band():
    distances = FREQUENCIES - 0.49
    peak = Bath(lambda w: 2e-3 / ((w - 0.49) ** 2 + 1e-6))
    assert_allclose(peak.shift(FREQUENCIES), distances / (distances**2 + 1e-6), 1e-5)
    band = Bath(lambda w: 2 * np.pi * (0.3 < w < 1.1))
    expected = np.log(abs((FREQUENCIES - 0.3) / (FREQUENCIES - 1.1)))
    assert_allclose(band.shift(FREQUENCIES), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: OhmicBath(-1, 1, 1), "eta"),
        (lambda: OhmicBath(1, 0, 1), "cutoff"),
        (lambda: OhmicBath(1, 1, np.nan), "temperature"),
        (lambda: ThermalBath(np.sqrt, 1), "dephasing is infinite"),
        (lambda: ThermalBath(lambda w: w, 1).shift(1), "Give the bath a cutoff"),
        (lambda: Bath(lambda w: w).rate([-1, 1]), "not negative"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
