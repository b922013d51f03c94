"""Force fields, particles of many coordinates, and the estimators, against exact answers."""

import joblib
import numpy as np
import pytest
from distributed import Client

from qiskit_adiabatic import load, save, visualization
from qiskit_adiabatic.exceptions import SamplingWarning
from qiskit_adiabatic.thermal import ForceField, Particle, fit_lattice_gap, fit_qml, sample_paths
from qiskit_adiabatic.thermal.paths.curve import sampled_curve
from tests.thermal.fields.molecules import acetonitrile
from tests.thermal.paths.oracles import (
    between_walls,
    density_matrix,
    deviation,
    on_line,
    on_ring,
    oscillators,
    score,
    thermal,
)

SPRING = Particle(lambda x: x**2 / 2)
QUARTIC = on_line(lambda x: x**2 / 2 + x**4 / 4 + 0.2 * x**3, -6, 6, 80)
TURN = np.linalg.qr(np.random.default_rng(0).normal(size=(5, 5)))[0]


def rings(system, temperature, num_paths, **options):
    options = {"seed": 0, "periodic": True, "progress": False} | options
    return sample_paths(system, temperature, num_paths=num_paths, **options)


def turned_quartics(*x):
    y = np.tensordot(TURN, x, 1)
    return np.sum(y * y * (0.5 + y * (0.2 + y / 4)), axis=0)


@pytest.fixture(scope="module")
def free_field():
    return rings(ForceField.phi4(8, 1, 0), 1 / 8, 2e4)


@pytest.mark.parametrize("slices", [8, 9])
@pytest.mark.parametrize("system", [SPRING, ForceField([1.0])], ids=["table", "field"])
def test_the_bias_of_coarse_slices_is_removed(system, slices):
    paths = rings(system, 0.5, 1e6, num_slices=slices, observables=[np.square])
    _, energy, heat_capacity = oscillators([1], 0.5)
    assert score(paths.energy, energy) < 3.5
    assert score(paths.heat_capacity, heat_capacity) < 3.5
    assert score(paths.expectations, [energy]) < 3.5
    assert score(paths.expectation(np.square), energy) < 3.5
    _, uncorrected, errors = paths.correlator()
    assert energy - uncorrected[0] > 3 * errors[0]


def test_expectations_take_lists_and_complex_functions():
    paths = rings(SPRING, 1.0, 1e5)
    variance = 0.5 / np.tanh(0.5)
    assert score(paths.expectation([np.square, lambda x: x**4]), [variance, 3 * variance**2]) < 3.5
    wave = paths.expectation(lambda x: np.exp(1j * (x + 1)))
    assert score(wave, np.exp(1j - variance / 2)) < 3.5
    assert wave.error < 0.005
    few = rings(SPRING, 1.0, 80)
    reducing = few.expectation(lambda x: np.max([x, 0 * x]))
    assert reducing.value == few.expectation(lambda x: np.maximum(x, 0)).value


def test_an_anharmonic_field_has_the_exact_thermal_averages():
    x, levels, states = QUARTIC
    paths = rings(ForceField([1], {(0, 0, 0): 0.2, (0, 0, 0, 0): 0.25}), 0.7, 2e5)
    _, energy, heat_capacity = thermal(levels, 0.7)
    assert score(paths.energy, energy) < 3.5
    assert score(paths.heat_capacity, heat_capacity) < 3.5
    mean = np.average(x, weights=density_matrix(levels, states, 0.7).diagonal())
    assert score(paths.expectation(lambda q: q), mean) < 3.5


def test_open_paths_of_a_field_give_its_levels():
    field = ForceField([1], {(0, 0, 0): 0.2, (0, 0, 0, 0): 0.25})
    state = fit_qml(sample_paths(field, 1.5, seed=0))
    gaps = QUARTIC[1][1 : state.num_states] - QUARTIC[1][0]
    assert state.num_states >= 4
    assert abs((state.gaps - gaps) / state.gap_errors).max() < 3.5


def test_a_field_with_two_wells_visits_each_by_its_weight():
    x, levels, states = on_line(lambda x: x**4 - 6 * x**2 + 0.2 * x, -4, 4, 100)
    paths = rings(ForceField([1], {(0, 0, 0, 0): 1, (0, 0): -6.5, (0,): 0.2}), 1.0, 2e4)
    density = density_matrix(levels, states, 1.0).diagonal()
    assert score(paths.expectation(lambda q: q > 0), density[x > 0].sum() / density.sum()) < 3.5
    assert score(paths.energy, thermal(levels, 1.0)[1]) < 3.5


def test_an_ordered_field_takes_both_signs_and_its_fit_says_so():
    paths = rings(ForceField.phi4(4, -4, 6), 0.25, 8000)
    assert score(paths.expectation(lambda *q: sum(q) > 0), 0.5) < 3.5
    with pytest.warns(SamplingWarning, match="does not decay"):
        assert not fit_lattice_gap(paths).is_lowest


def test_a_path_that_falls_into_a_hole_raises():
    with pytest.raises(ValueError, match="left the well"):
        rings(ForceField([1], {(0, 0, 0): 0.15}), 1.0, 1e4)


def test_a_free_field_has_its_dispersion(free_field):
    fits = [fit_lattice_gap(free_field, momentum=n) for n in range(-1, 5)]
    for fit in fits:
        exact = np.sqrt(1 + 4 * np.sin(fit.momentum[0] / 2) ** 2)
        assert abs(fit.gap - exact) < 3.5 * fit.error
    assert np.median([fit.error / fit.gap for fit in fits]) < 0.01
    assert fit_lattice_gap(free_field).gap == fits[1].gap
    frequencies = np.sqrt(1 + 4 * np.sin(np.pi * np.arange(8) / 8) ** 2)
    _, total, errors = free_field.correlator()
    assert abs(total[0] - np.sum(0.5 / frequencies)) < 4 * errors[0] + 0.01
    points = visualization.plot_dispersion(fits[1:]).containers[0][0]
    np.testing.assert_array_equal(points.get_ydata(), [fit.gap for fit in fits[1:]])


def test_momenta_of_a_torus_belong_to_its_sides():
    paths = rings(ForceField.phi4((2, 4), 1, 0), 1 / 6, 8000)
    for momentum, square in [((1, 0), 5), ((0, 1), 3), ((1, -2), 9)]:
        fit = fit_lattice_gap(paths, momentum=momentum)
        assert abs(fit.gap - square**0.5) < 3.5 * fit.error < 0.15
    for momentum in 1, (0.5, 0), (3, 0):
        with pytest.raises((TypeError, ValueError), match="momentum"):
            fit_lattice_gap(paths, momentum=momentum)


def test_a_molecule_has_its_energy_and_lowest_gap():
    paths = rings(acetonitrile(), 60.0, 2000)
    assert score(paths.energy, 9837.407 + 2 * 360.991 / np.expm1(360.991 / 60)) < 3.5
    fit = fit_lattice_gap(paths)
    assert abs(fit.gap - 360.991) < 3.5 * fit.error < 60


def test_a_particle_of_five_coordinates_has_the_exact_averages():
    paths = rings(Particle(turned_quartics, dim=5), 0.7, 8000, observables=[turned_quartics])
    x, levels, states = QUARTIC
    _, energy, heat_capacity = thermal(levels, 0.7)
    assert score(paths.energy, 5 * energy) < 3.5
    assert paths.energy.error < 0.05
    assert score(paths.heat_capacity, 5 * heat_capacity) < 3.5
    density = density_matrix(levels, states, 0.7).diagonal()
    potential = np.average(x**2 / 2 + x**4 / 4 + 0.2 * x**3, weights=density)
    assert score(paths.expectations, [5 * potential]) < 3.5


@pytest.mark.parametrize("periodic", [False, True])
def test_many_coordinates_may_have_walls_rings_masses_and_two_wells(periodic):
    def potential(a, b, c, d):
        assert np.all(b > 0)
        return (a - 30) ** 2 / 2 + b + 0.5 * np.cos(c) + (d * d - 9) ** 2 / 8 + 0.1 * d

    ranges = {"domain": [None, (0, np.inf), None, None], "period": [None, None, 2 * np.pi, None]}
    particle = Particle(potential, dim=4, mass=[4, 1, 1, 1], **ranges)
    paths = rings(particle, 0.5, 1600, periodic=periodic)
    points = paths.points if periodic else paths.endpoints()
    for axis, (x, levels, states) in enumerate([
        on_line(lambda a: (a - 30) ** 2 / 2, 25, 35, 60, mass=4),
        between_walls(lambda b: b, 0, 12, 200),
        on_ring(lambda c: 0.5 * np.cos(c), 60),
        on_line(lambda d: (d * d - 9) ** 2 / 8 + 0.1 * d, -6, 6, 100),
    ]):  # fmt: skip
        rho = density_matrix(levels, states, 0.5)
        mean = np.average(np.cos(x - 2), weights=rho.diagonal() if periodic else rho.sum(axis=0))
        assert deviation(np.cos(points[..., axis] - 2), mean) < 4


def test_many_coordinates_must_all_be_confined():
    with pytest.raises(ValueError, match="confine"):
        sample_paths(Particle(lambda a, b, c, d: a**2 + b**2 + c**2 - d**2, dim=4), 1.0)


@pytest.mark.parametrize(
    ("system", "levels", "copies"),
    [
        (ForceField([1], {(0, 0, 0): 0.2, (0, 0, 0, 0): 0.25}), QUARTIC[1], 1),
        (Particle(turned_quartics, dim=5), QUARTIC[1], 5),
        (Particle(lambda x: x, domain=(0, np.inf)), between_walls(lambda x: x, 0, 30, 200)[1], 1),
        (Particle(np.cos, period=2 * np.pi), on_ring(np.cos, 60)[1], 1),
    ],
    ids=["field", "five coordinates", "half line", "ring"],
)
def test_curves_have_the_exact_free_energy(system, levels, copies):
    temperatures = np.array([0.5, 2.0])
    values, errors = sampled_curve(system, temperatures, seed=0, num_paths=3e4 / copies**2)
    free_energy, energy, heat_capacity = copies * np.transpose(
        [thermal(levels, each) for each in temperatures]
    )
    exact = free_energy, energy, (energy - free_energy) / temperatures, heat_capacity
    for name, truth in zip(
        ["free_energy", "energy", "entropy", "heat_capacity"], exact, strict=True
    ):
        assert (abs(values[name] - truth) < 3.5 * errors[name]).all()
    assert (errors["free_energy"] < 0.05 * temperatures).all()


def test_error_bars_of_the_estimators_cover_the_truth():
    x, levels, states = QUARTIC
    square = np.average(x**2, weights=density_matrix(levels, states, 0.7).diagonal())
    well, scores = Particle(lambda x: x**2 / 2 + x**4 / 4 + 0.2 * x**3), []
    for seed in range(40):
        paths = rings(well, 0.7, 8000, seed=seed)
        estimates = paths.energy, paths.heat_capacity, paths.expectation(np.square)
        scores.append(list(map(score, estimates, [*thermal(levels, 0.7)[1:], square])))
    assert (np.mean(np.less(scores, 2), axis=0) >= 0.875).all()
    np.testing.assert_allclose(np.sqrt(np.mean(np.square(scores), axis=0)), 1, atol=0.3)


def test_results_are_the_same_on_a_dask_cluster():
    def run(n_jobs):
        return rings(ForceField.phi4(2, 1, 6), 1.0, 800, n_jobs=n_jobs).energy.value

    options = {"processes": False, "n_workers": 1, "dashboard_address": None}
    with Client(**options, protocol="inproc://"), joblib.parallel_config("dask"):
        remote = run(-1)
    assert remote == run(1)


def test_paths_and_fits_save_and_load(free_field, tmp_path):
    def reloaded(value):
        save(value, tmp_path / "file")
        return load(tmp_path / "file")

    paths = reloaded(free_field)
    assert repr((paths, paths.energy)) == repr((free_field, free_field.energy))
    assert paths.expectation(lambda *q: q[0]).value == free_field.expectation(lambda *q: q[0]).value
    fit = fit_lattice_gap(free_field, momentum=1)
    assert repr(reloaded(fit)) == repr(fit_lattice_gap(paths, momentum=1)) == repr(fit)
    np.testing.assert_array_equal(reloaded(fit).model([0, 1]), fit.model([0, 1]))
    ends = sample_paths(Particle(np.cos, period=2 * np.pi), 1.0, num_paths=1e5, seed=0)
    state = fit_qml(reloaded(ends))
    np.testing.assert_array_equal(state.gaps, fit_qml(ends).gaps)
    assert reloaded(state).heat_capacity_error == state.heat_capacity_error


def test_what_paths_lack_is_named(free_field):
    ends = sample_paths(SPRING, 1.0, num_paths=80)
    for call, message in [
        (lambda: ends.energy, "periodic=True"),
        (lambda: ends.expectation(np.square), "periodic=True"),
        (lambda: free_field.expectations, "observables"),
        (lambda: free_field.expectation("Z"), "functions of position"),
        (lambda: free_field.expectation(lambda *q: np.log(q[0])), "finite"),
        (lambda: sample_paths(SPRING, 1.0, observables=[np.square]), "periodic=True"),
        (lambda: fit_lattice_gap(rings(SPRING, 0.1, 80), momentum=1), "lattice field"),
        (lambda: fit_qml(rings(ForceField([1] * 4), 1.0, 80, periodic=False)), "3 coordinates"),
        (lambda: free_field.points.fill(0), "read-only"),
    ]:
        with pytest.raises((AttributeError, TypeError, ValueError), match=message):
            call()
