"""Thermal curves of each kind of system, against closed forms and their stated errors."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import xlogy

from qiskit_adiabatic.thermal import ForceField, Particle, thermodynamics

NAMES = "free_energy", "energy", "entropy", "heat_capacity"


def oscillator(temperatures):
    with np.errstate(divide="ignore", over="ignore"):
        n = 1 / np.expm1(1 / temperatures)
    entropy = xlogy(n + 1, n + 1) - xlogy(n, n)
    capacity = n * (n + 1) / np.maximum(temperatures, 1e-9) ** 2
    return np.array([n + 0.5 - temperatures * entropy, n + 0.5, entropy, capacity])


def tables(curve):
    return (np.array([getattr(each, name) for name in NAMES]) for each in (curve, curve.errors))


@pytest.mark.parametrize("tolerance", [None, 1e-3])
@pytest.mark.parametrize("dim", [1, 2])
def test_errors_bound_those_of_an_oscillator(dim, tolerance):
    temperatures = np.array([0.7, 0, 1e-3, 0.1, 0.4])
    particle = Particle(lambda *x: sum(np.square(x)) / 2, dim=dim)
    observables = [lambda *x: x[0] ** 2, lambda *x: np.exp(1j * x[0])]
    curve = thermodynamics(particle, temperatures, observables=observables, tolerance=tolerance)
    values, errors = tables(curve)
    exact = oscillator(temperatures)
    assert (abs(values - dim * exact) <= errors + 1e-15).all()
    assert errors.max() < 2000 * (tolerance or 1e-9)
    assert (
        abs(curve.expectations - [exact[1], np.exp(-exact[1] / 2)]) <= curve.errors.expectations
    ).all()


def test_a_degenerate_ground_level_keeps_its_entropy():
    curve = thermodynamics(Particle(lambda x: (x * x - 100) ** 2 / 20), 0)
    assert_allclose(curve.entropy, [np.log(2)])


def test_force_fields():
    temperatures = np.array([0.2, 50])
    curve = thermodynamics(ForceField([1.0, 1.0]), temperatures, observables={(0, 0): 1})
    assert_allclose(next(tables(curve)), 2 * oscillator(temperatures), rtol=1e-12)
    assert_allclose(curve.expectations[0], oscillator(temperatures)[1], rtol=1e-12)

    systems = ForceField([1.0], {(0, 0, 0, 0): 0.1}), Particle(lambda x: x * x / 2 + 0.1 * x**4)
    field, exact = (thermodynamics(each, [0.1, 1], observables=lambda x: x * x) for each in systems)
    values, errors = tables(field)
    assert (abs(values - next(tables(exact))) <= errors + 1e-10).all() and errors.max() < 1e-2
    assert (abs(field.expectations - exact.expectations) <= field.errors.expectations).all()


def test_paths_take_over_where_levels_are_too_many():
    temperatures = np.array([40.0, 0.3])
    plane = Particle(lambda x, y: (x * x + y * y) / 2, dim=2)
    curve = thermodynamics(plane, temperatures, observables=lambda x, y: x * x, seed=0)
    values, errors = tables(curve)
    exact = oscillator(temperatures)
    assert curve.method == "levels and paths"
    assert (abs(values - 2 * exact) < 4 * errors).all()
    assert (abs(curve.expectations - exact[1]) < 4 * curve.errors.expectations).all()
    assert errors[:, 1].max() < 1e-5 and (errors[:, 0] < 0.1 * abs(values[:, 0])).all()


def test_paths_of_a_force_field_agree_with_its_levels():
    field, observable = ForceField([1.0], {(0, 0, 0, 0): 0.1}), {(0, 0): 1}
    summed = thermodynamics(field, 1, observables=observable, method="levels")
    sampled = thermodynamics(field, 1, observables=observable, method="paths", seed=0)
    values, errors = tables(sampled)
    assert (abs(values - next(tables(summed))) < 4 * errors).all()
    assert abs(sampled.expectations - summed.expectations) < 4 * sampled.errors.expectations


def test_a_qubit():
    temperatures = np.array([2.0, 0.5])
    curve = thermodynamics("Z", temperatures, observables="Z")
    assert_allclose(curve.free_energy, -temperatures * np.log(2 * np.cosh(1 / temperatures)))
    assert_allclose(curve.expectations, [-np.tanh(1 / temperatures)])
    assert thermodynamics("Z", 1).expectations.shape == (0, 1)


def test_a_curve_holds_its_own_temperatures():
    temperatures = np.array([1.0, 2.0])
    curve = thermodynamics("Z", temperatures)
    temperatures[0] = 5
    assert curve.temperatures[0] == 1
    with pytest.raises(ValueError, match="read-only"):
        curve.errors.energy[0] = 0


@pytest.mark.parametrize(
    "system, temperatures, options, error, cause",
    [
        ("Z", [], {}, ValueError, "temperatures"),
        ("Z", [1, -1], {}, ValueError, "temperatures"),
        ("Z", [np.nan], {}, ValueError, "temperatures"),
        ("Z", 1, {"method": "paths"}, TypeError, "apply only"),
        (Particle(abs), 1, {"method": "paths", "tolerance": 0.1}, TypeError, "ignored"),
        (Particle(abs), 1, {"method": "levels", "seed": 0}, TypeError, "ignored"),
        (Particle(abs), 0, {"method": "paths"}, ValueError, "positive"),
        (Particle(abs), 1e6, {"method": "levels"}, ValueError, "number of levels"),
        (np.square, 1, {}, TypeError, "Particle"),
        (Particle(np.square), 1, {"observables": ["Z"]}, TypeError, "function"),
    ],
)
def test_errors_name_their_cause(system, temperatures, options, error, cause):
    with pytest.raises(error, match=cause):
        thermodynamics(system, temperatures, **options)
