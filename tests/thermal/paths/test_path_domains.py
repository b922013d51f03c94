"""Paths between walls, on rings, in open wells and in tables, against exact density matrices."""

import numpy as np
import pytest
from scipy import optimize, special

from qiskit_adiabatic.exceptions import SamplingWarning
from qiskit_adiabatic.thermal import Particle, Paths, fit_lattice_gap, fit_qml, sample_paths
from tests.thermal.paths.oracles import (
    between_walls,
    density_matrix,
    deviation,
    ends_p_value,
    on_line,
    on_ring,
    oscillators,
    score,
    thermal,
)

BOX = Particle(lambda x: 0 * x, domain=(0, 1))
RAMP = Particle(lambda x: x, domain=(0, np.inf))
ROTOR = Particle(lambda x: 0 * x, period=2 * np.pi)
PENDULUM = Particle(lambda x: 0.5 * np.cos(x), period=2 * np.pi)
CASES = {
    "box": (BOX, 16.0, between_walls(BOX.potential, 0, 1, 320)),
    "half line": (RAMP, 0.7, between_walls(RAMP.potential, 0, 12, 320)),
    "ring": (PENDULUM, 0.3, on_ring(PENDULUM.potential, 320)),
}


def gap_scores(state, levels):
    return abs(state.gaps - (levels[1 : state.num_states] - levels[0])) / state.gap_errors


@pytest.mark.parametrize("name", CASES)
def test_ends_have_the_exact_density_matrix(name):
    particle, temperature, (x, levels, states) = CASES[name]
    paths = sample_paths(particle, temperature, num_paths=4e5, seed=0)
    assert ends_p_value(paths, x, density_matrix(levels, states, temperature), 16) > 1e-3
    assert ends_p_value(paths, x, density_matrix(levels, states, 1.25 * temperature), 16) < 1e-6
    state = fit_qml(paths)
    assert state.num_states >= 3
    assert gap_scores(state, levels).max() < 3.5
    weights = np.exp((levels[0] - levels) / temperature)
    missing = weights[state.num_states :].sum() / weights.sum()
    assert state.missing_weight == pytest.approx(missing, abs=0.02)


@pytest.mark.parametrize("name", CASES)
def test_closed_paths_have_the_exact_energy_and_averages(name):
    particle, temperature, (x, levels, states) = CASES[name]
    paths = sample_paths(particle, temperature, num_paths=1e5, periodic=True, seed=0)
    _, energy, heat_capacity = thermal(levels, temperature)
    assert score(paths.energy, energy) < 3.5
    assert paths.energy.error < 0.03 * temperature
    assert score(paths.heat_capacity, heat_capacity) < 3.5
    density = density_matrix(levels, states, temperature).diagonal()
    assert score(paths.expectation(np.cos), np.average(np.cos(x), weights=density)) < 3.5


def test_paths_wind_round_a_ring_as_often_as_a_free_rotors():
    paths = sample_paths(ROTOR, 0.05, periodic=True, num_paths=2e4, num_chains=1024, seed=0)
    windings = np.diff(np.unwrap(paths.examples[..., 0])[:, [0, -1]]) / (2 * np.pi)
    turns = np.arange(-5, 6)
    expected = np.average(turns**2, weights=np.exp(-((2 * np.pi * turns) ** 2) * 0.05 / 2))
    assert deviation(windings**2, expected) < 3.5
    fit = fit_lattice_gap(paths)
    assert abs(fit.gap - 0.5) < 3.5 * fit.error < 0.05


@pytest.mark.parametrize("centrifugal", [0, 1])
def test_a_coulomb_pole_is_sampled_and_never_touched(centrifugal):
    def potential(r):
        assert np.all(r > 0)
        return -1 / r + centrifugal / r**2 + r**2 / 8

    levels = between_walls(potential, 0, 12, 600)[1]
    atom = Particle(potential, domain=(0, np.inf))
    paths = sample_paths(atom, 0.5, num_paths=5e4, periodic=True, seed=0)
    assert score(paths.energy, thermal(levels, 0.5)[1]) < 3.5
    assert gap_scores(fit_qml(sample_paths(atom, 0.7, num_paths=1e5, seed=0)), levels).max() < 3.5


def test_hydrogen_has_its_ground_energy():
    atom = Particle(lambda r: -1 / r, domain=(0, np.inf))
    paths = sample_paths(atom, 0.03, num_paths=8000, periodic=True, seed=0)
    assert score(paths.energy, -0.5) < 3.5
    assert score(paths.expectation(lambda r: r), 1.5) < 3.5


@pytest.mark.parametrize(("depth", "temperature"), [(10, 0.2), (0.3, 0.006)])
def test_a_finite_square_well_holds_its_paths(depth, temperature):
    def mismatch(k):
        return k * np.tan(k) - np.sqrt(2 * depth - k**2)

    k = optimize.brentq(mismatch, 0, min(1.57, np.sqrt(2 * depth) - 1e-9))
    inside, decay = 1 + np.sin(2 * k) / (2 * k), k * np.tan(k)
    well = Particle(lambda x: depth * (abs(x) > 1))
    paths = sample_paths(well, temperature, num_paths=1e4, periodic=True, seed=0)
    assert score(paths.energy, k**2 / 2) < 3.5
    share = inside / (inside + np.cos(k) ** 2 / decay)
    assert score(paths.expectation(lambda x: abs(x) < 1), share) < 3.5


def test_a_morse_well_gives_its_levels_until_it_boils():
    morse = Particle(lambda r: 0.1697 * (1 - np.exp(-0.9884 * (r - 2.4086))) ** 2, mass=1786)
    quanta = 0.9884 * np.sqrt(2 * 0.1697 / 1786) * (np.arange(10) + 0.5)
    state = fit_qml(sample_paths(morse, 0.0057, num_paths=2e5, seed=0))
    assert gap_scores(state, quanta - quanta**2 / (4 * 0.1697)).max() < 3.5
    with pytest.raises(ValueError, match="cut off"):
        sample_paths(morse, 0.05)


def test_paths_stay_in_the_well_of_a_cubic_force_field():
    well = Particle(lambda x, y: (x**2 + y**2) / 2 + 0.1118 * (x**2 * y - y**3 / 3), dim=2)
    paths = sample_paths(well, 0.1, num_paths=2e4, periodic=True, seed=0)
    assert score(paths.energy, 0.998595) < 3.5  # the ground level of Henon and Heiles's well


def test_each_coordinate_has_its_own_mass_and_domain():
    particle = Particle(
        lambda x, y, z: x**2 / 2 + y + 0.5 * np.cos(z),
        dim=3,
        mass=[16, 1, 1],
        domain=[None, (0, np.inf), None],
        period=[None, None, 2 * np.pi],
    )
    paths = sample_paths(particle, 0.4, num_paths=4e4, periodic=True, seed=0)
    airy = -special.ai_zeros(30)[0] / 2 ** (1 / 3)
    parts = oscillators([0.25], 0.4), thermal(airy, 0.4), thermal(CASES["ring"][2][1], 0.4)
    assert score(paths.energy, np.sum(parts, axis=0)[1]) < 3.5
    assert score(paths.expectation(lambda x, y, z: x**2), parts[0][1]) < 3.5


def test_a_table_is_sampled_like_its_function():
    x = np.linspace(-7, 7, 35)
    state = fit_qml(sample_paths(Particle.from_table(x, x**2 / 2), 1.0, num_paths=2e5, seed=0))
    assert gap_scores(state, np.arange(20)).max() < 3.5


def test_ends_from_an_array_may_lie_on_a_ring():
    rng = np.random.default_rng(0)
    starts = rng.uniform(0, 50, 200_000)
    ends = np.column_stack([starts, starts + rng.normal(0, 1, len(starts))])
    state = fit_qml(Paths.from_array(ends, 1.0, period=2 * np.pi))
    assert state.num_states >= 5
    assert gap_scores(state, np.repeat(np.arange(9) ** 2 / 2, 2)[1:]).max() < 3.5
    with pytest.raises(ValueError, match="domain"):
        Paths.from_array(ends, 1.0, domain=(0, 10))


def test_settings_that_a_domain_cannot_take_are_named():
    with pytest.raises(ValueError, match="num_slices must be at least"):
        sample_paths(BOX, 1.0, num_slices=4)
    with pytest.raises(ValueError, match="midpoint"):
        sample_paths(ROTOR, 1.0, action="midpoint")


@pytest.mark.parametrize("shift", [0, 200, 10_000])
def test_no_result_depends_on_the_origin(shift):
    def potential(x):
        return (x**2 - 25) ** 2 / 8 + 0.05 * x

    x, levels, states = on_line(potential, -8, 8, 300)
    well = Particle(lambda x: potential(x - shift))
    paths = sample_paths(well, 0.5, num_paths=4e4, periodic=True, seed=0)
    density = density_matrix(levels, states, 0.5).diagonal()
    assert score(paths.expectation(lambda x: x > shift), density[x > 0].sum() / density.sum()) < 3.5
    assert score(paths.energy, thermal(levels, 0.5)[1]) < 3.5


def test_a_wide_well_beside_a_deeper_narrow_one_gets_its_paths():
    well = Particle(lambda x: x**2 * (x - 10) ** 2 * (1 + x**2) / 200 - 0.02 * x**2)
    x, levels, states = on_line(well.potential, -5, 12, 400)
    density = density_matrix(levels, states, 0.5).sum(axis=0)
    share = density[x < 5].sum() / density.sum()
    assert share == pytest.approx(0.996, abs=1e-3)
    assert deviation(sample_paths(well, 0.5, num_paths=1e5, seed=0).endpoints() < 5, share) < 3.5


@pytest.mark.parametrize("temperature", [0.1, 0.03])
def test_the_lattice_fit_names_its_well_when_a_lower_gap_leads_to_another(temperature):
    tilted = Particle(lambda x: (x * x - 4) ** 2 / 4 + 0.2 * x)
    paths = sample_paths(tilted, temperature, num_paths=2e4, periodic=True, seed=0)
    with pytest.warns(SamplingWarning, match=r"within the well at \[-2.03.*about 0.7"):
        fit = fit_lattice_gap(paths)
    assert not fit.is_lowest
    assert fit.well == pytest.approx([-2.03], abs=0.01)
    assert abs(fit.gap - 0.7369) < fit.error


def test_a_higher_well_brings_no_warning():
    tilted = Particle(lambda x: (x * x - 4) ** 2 / 4 + x)
    levels = on_line(tilted.potential, -5, 5, 100)[1]
    fit = fit_lattice_gap(sample_paths(tilted, 0.2, num_paths=2e4, periodic=True, seed=0))
    assert abs(fit.gap - (levels[1] - levels[0])) < 3.5 * fit.error < 0.15
