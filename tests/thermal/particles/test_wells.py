"""The search for wells, wherever they lie and however narrow, stiff or open they are."""

import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize
from scipy.special import logsumexp
from threadpoolctl import threadpool_info, threadpool_limits

from qiskit_adiabatic.thermal import Particle, fit_qvi
from tests.thermal.particles.random_wells import KINDS, lobatto_levels, sinc_levels, trial


def close(actual, expected, tolerance):
    assert_allclose(actual, expected, rtol=0, atol=tolerance)


def free_energy(levels, temperature):
    return -temperature * logsumexp(-levels / temperature)


@pytest.mark.parametrize("kind", KINDS)
def test_random_potentials_agree_with_a_grid_within_their_claimed_errors(kind):
    for seed in range(2 if kind == "plane" else 8):
        result = trial(kind, seed)
        assert result.excess <= 1 and result.claimed < 1e-7 and result.free_energy_error < 1e-8


def uneven_wells(x):
    return x**2 * (x - 10) ** 2 * (1 + x**2) / 200 - 0.02 * x**2


def test_a_shallower_well_at_the_origin_holds_the_weight():
    state = fit_qvi(Particle(uneven_wells), 0.5)
    close(state.free_energy, 0.657632, 1e-6)
    assert 0.99 < state.expectation(lambda x: x < 5) < 0.999


def test_a_shallower_well_is_found_in_a_plane_too():
    state = fit_qvi(Particle(lambda x, y: uneven_wells(x) + 8 * y * y, dim=2), 0.1, tolerance=1e-6)
    close(state.energies[0], 2 + sinc_levels(uneven_wells, -5, 13, 200)[0], 1e-5)


@pytest.mark.parametrize("centre", [0, 200, 1234.5, 10_000])
def test_no_result_depends_on_the_origin(centre):
    def potential(x, y=0):
        return ((x - centre) ** 2 - 25) ** 2 / 8 + 0.05 * (x - centre) + 50 * y * y

    close(fit_qvi(Particle(potential), 0.5).free_energy, 2.083900, 1e-6)
    plane = fit_qvi(Particle(potential, dim=2), 0.5, num_states=6, tolerance=1e-7)
    close(plane.free_energy, 7.083900, 1e-6)


def test_stiff_modes_stay_in_their_ground_state():
    state = fit_qvi(Particle(lambda x, y, z: (x * x + 300**2 * (y * y + z * z)) / 2, dim=3), 0.5)
    errors = abs(state.energies - 300.5 - np.arange(state.num_states))
    assert (errors <= state.level_errors).all() and state.level_errors.max() < 3e-4
    assert_allclose(state.missing_weight, np.exp(-2 * state.num_states), rtol=0.1)


def test_a_turned_oscillator_of_ratio_3000():
    state = fit_qvi(Particle(lambda x, y: ((x + y) ** 2 + 9e6 * (x - y) ** 2) / 4, dim=2), 0.5)
    close(state.free_energy, 1500 + 0.5 * np.log(2 * np.sinh(1)), 1e-8)


def test_a_square_well_leaves_its_rim_to_the_missing_weight():
    state = fit_qvi(Particle(lambda x: np.where(abs(x) < 1, 0, 10.0)), 0.2)
    close(state.energies[0], 0.819740, 1e-6)
    assert np.exp(-46) < state.missing_weight < 1e-11


def test_a_molecule_leaves_its_rim_to_the_missing_weight():
    depth, rate, mass = 0.1697, 0.9884, 1786
    bond = Particle(lambda r: depth * (1 - np.exp(-rate * (r - 2.4086))) ** 2, mass=mass)
    state = fit_qvi(bond, 0.0057)
    quanta = rate * np.sqrt(2 * depth / mass) * (np.arange(state.num_states) + 0.5)
    close(state.energies, quanta - quanta**2 / (4 * depth), 1e-12)
    assert np.exp(-29) < state.missing_weight < 1e-11


TABLE = np.linspace(-9, 9, 35)


@pytest.mark.parametrize(
    "potential, temperature, grid, tolerance",
    [
        (lambda x: x * x / 2 - 94.5 * np.exp(-((x - 3) ** 2) / 0.005), 1, (-1, 7, 700), 1e-7),
        (lambda x: 0.002 * x * x - 30 * np.cos(2 * x), 0.1, (-40, 40, 700), 1e-7),
        (lambda x: np.interp(x, TABLE, TABLE**2 / 2), 1, (-9, 9, 700), 1e-4),
    ],
)
def test_narrow_wells_lattices_and_tables_need_no_huge_basis(
    potential, temperature, grid, tolerance
):
    state = fit_qvi(Particle(potential), temperature)
    close(state.free_energy, free_energy(sinc_levels(potential, *grid), temperature), tolerance)
    assert state.level_errors.max() < 1e-9 and state.vectors.shape[0] < 4000


def test_a_well_far_narrower_than_its_state():
    half, depth = 1e-5, 5e4
    state = fit_qvi(Particle(lambda x: np.where(abs(x - 0) < half, -depth, 0)), 0)

    def mismatch(binding):
        k = np.sqrt(2 * (depth - binding))
        return k * np.tan(k * half) - np.sqrt(2 * binding)

    close(state.energies, -optimize.brentq(mismatch, 0.1, 1, xtol=1e-14), 1e-8)


@pytest.mark.parametrize("place, half", [(0.3, 1e-6), (0.01, 1e-5), (2**-0.5, 4e-4)])
def test_a_narrow_barrier_in_a_box(place, half):
    def potential(x):
        return np.where(abs(x - place) < half, 1 / half, 0)

    exact = lobatto_levels(potential, [0, place - half, place + half, 1], 14)
    close(fit_qvi(Particle(potential, domain=(0, 1)), 0).energies, exact[0], 1e-7)


def test_large_diagonalisations_leave_the_main_thread_free_and_blas_on_one(monkeypatch):
    def spy(matrix):
        counts = {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}
        seen.add(
            (len(matrix) > 100, threading.current_thread() is threading.main_thread(), *counts)
        )
        return eigh(matrix)

    seen, eigh = set(), np.linalg.eigh
    monkeypatch.setattr(np.linalg, "eigh", spy)
    monkeypatch.setattr("qiskit_adiabatic.thermal.particles.variational.trial._WORTH_A_THREAD", 100)
    with threadpool_limits(2):
        fit_qvi(Particle(lambda x, y, z: x**4 + x + y * y + y**3 / 99 + z * z, dim=3), 0.3)
    assert (True, False, 1) in seen and seen <= {
        (True, False, 1),
        (False, True, 1),
        (False, False, 1),
    }


def test_functions_that_reduce_over_a_list_are_called_point_by_point():
    def potential(x, y):
        return (x * x + y * y) / 2 + 5 * np.exp(-(np.linalg.norm([x, y]) ** 2))

    close(fit_qvi(Particle(potential, dim=2), 0.2, tolerance=1e-6).free_energy, 2.486572, 2e-6)
    ground = fit_qvi(Particle(lambda x: x * x / 2), 0)
    close(ground.expectation(lambda x: x * np.max([x, -x]) * np.sign(x)), 0.5, 1e-10)


def test_a_potential_that_has_changed_is_surveyed_again():
    centre = [0.0]
    particle = Particle(lambda x: (x - centre[0]) ** 2 / 2)
    first = fit_qvi(particle, 1)
    close(particle.landscape.wells, 0, 0.01)
    centre[0] = 500
    second = fit_qvi(particle, 1)
    close([each.expectation(lambda x: x) for each in (first, second)], [0, 500], 1e-8)


@pytest.mark.parametrize("strength", [0.6, 4.2, 10, 10.5001])
def test_morse_wells_up_to_the_last_bound_level(strength):
    morse = Particle(lambda x: strength**2 / 2 * (1 - np.exp(-x)) ** 2)
    count = int(strength + 0.5)
    exact = (strength**2 - (strength - np.arange(count) - 0.5) ** 2) / 2
    close(fit_qvi(morse, 0, num_states=count).energies, exact, 1e-9)
    with pytest.raises(ValueError, match=f"only {count} level"):
        fit_qvi(morse, 0, num_states=count + 1)


def test_a_value_far_away_vetoes_nothing():
    state = fit_qvi(Particle(lambda x: x * x / 2 - 1e-20 * x**6), 1)
    close(state.free_energy, np.log(2 * np.sinh(0.5)), 1e-10)


def test_a_well_behind_a_barrier_keeps_the_levels_that_the_cut_off_does_not_move():
    def cubic(x):
        return x * x / 2 - 0.03 * x**3

    state = fit_qvi(Particle(cubic), 1)
    for wall in 11.5, 13:
        errors = abs(state.energies - sinc_levels(cubic, -9, wall, 200)[: state.num_states])
        assert (errors < state.level_errors + 1e-11).all()
    assert state.level_errors[0] < 1e-11 < 1e-6 < state.level_errors[-1]
    with pytest.raises(ValueError, match=r"cut off by 0\.00"):
        fit_qvi(Particle(lambda x: x * x / 2 - 0.1 * x**3), 0)


def henon_heiles(x, y):
    return (x * x + y * y) / 2 + 0.0125**0.5 * (x * x * y - y**3 / 3)


def test_henon_heiles():
    state = fit_qvi(Particle(henon_heiles, dim=2), 0, num_states=4)
    close(state.energies, [0.99859477, 1.99007676, 1.99007676, 2.95624299], 1e-8)
    with pytest.raises(ValueError, match="weight is at that rim"):
        fit_qvi(Particle(henon_heiles, dim=2), 3)


def test_two_bonds_that_can_break():
    def bonds(x, y):
        return 50 * (1 - np.exp(-x)) ** 2 + 50 * (1 - np.exp(-y)) ** 2

    close(fit_qvi(Particle(bonds, dim=2), 0, num_states=3).energies, [9.75, 18.75, 18.75], 1e-8)
    with pytest.raises(ValueError, match="holds only about"):
        fit_qvi(Particle(bonds, dim=2), 0, num_states=500)


@pytest.mark.parametrize(
    "particle, cause",
    [
        (Particle(lambda r: 4 * (r**-12 - r**-6), mass=500), "infinite barrier.*domain="),
        (Particle(lambda r, y: r**-2 + r * r + y * y, dim=2), "infinite barrier.*domain="),
        (Particle(lambda x: 1 - np.cos(3 * x)), "periodic.*period="),
        (Particle(lambda x, y: x * x + np.cos(y), dim=2), "periodic in coordinate 1"),
        (Particle(lambda x: 0 * x), "constant.*domain="),
        (Particle(lambda x: -1 / abs(x)), "pole.*domain="),
        (Particle(lambda r: r - 1 / r**2, domain=(0, None)), "falls into the wall"),
        (Particle(lambda x: 0.1 * x + 5 * np.cos(x)), "not bounded below"),
        (Particle(lambda x, y: x * x - y * y, dim=2), "not bounded below"),
        (Particle(lambda x, y: x * x, dim=2), "must confine"),
        (Particle(lambda *x: sum(np.square(x)), dim=4), "at most 3.*sample_paths"),
    ],
)
def test_errors_name_the_argument_to_give(particle, cause):
    with pytest.raises(ValueError, match=cause):
        fit_qvi(particle, 0.1)
