"""The path sampler, against closed forms and transfer matrices."""

import math

import joblib
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from qiskit_adiabatic.exceptions import SamplingWarning
from qiskit_adiabatic.thermal import Particle, Paths, sample_paths
from tests.thermal.paths.oracles import density_matrix, deviation, on_line

SPRING = Particle(lambda x: x**2 / 2)


def grid_density(potential, temperature, x):
    return density_matrix(*on_line(potential, x[0], x[-1], len(x))[1:], temperature)


def harmonic_p_value(paths):
    """Test the ends against rho(x, y), in which x + y and x - y are independent Gaussians."""
    x, y = paths.endpoints()[:, ::10, :, 0].reshape(-1, 2).T
    tanh = np.tanh(0.5 / paths.temperature)
    uniform = stats.norm.cdf([(x + y) * np.sqrt(tanh / 2), (x - y) / np.sqrt(2 * tanh)])
    return stats.chisquare(np.histogram2d(*uniform, 6, [(0, 1)] * 2)[0].ravel()).pvalue


@pytest.mark.parametrize("temperature", [0.25, 1, 4])
def test_harmonic_ends_match_the_closed_form(temperature):
    assert harmonic_p_value(sample_paths(SPRING, temperature, seed=0)) > 1e-3


def test_a_wrong_action_fails_that_test():
    assert harmonic_p_value(sample_paths(Particle(lambda x: 0.55 * x**2), 1, seed=0)) < 1e-6
    assert harmonic_p_value(sample_paths(SPRING, 0.25, num_slices=4, seed=0)) < 1e-6


@pytest.mark.parametrize("periodic", [False, True])
def test_each_side_of_a_tilted_double_well_gets_its_weight(periodic):
    well = Particle(lambda x: x**4 - 6 * x**2 + 0.2 * x)
    x = np.linspace(-4, 4, 200)
    rho = grid_density(well.potential, 0.5, x)
    density = rho.diagonal() if periodic else rho.sum(axis=0)
    paths = sample_paths(well, 0.5, num_paths=2e5, periodic=periodic, seed=1)
    if periodic:  # the weights set the variance
        _, correlator, errors = paths.correlator()
        assert abs(correlator[0] - np.cov(x, aweights=density, bias=True)) < 4 * errors[0] < 0.05
    else:
        assert deviation(paths.endpoints() > 0, density[x > 0].sum() / density.sum()) < 4
    assert paths.r_hat < 1.01
    assert paths.effective_sample_size > 5000


@pytest.mark.parametrize("action", ["trapezoid", "midpoint"])
@pytest.mark.parametrize("periodic", [False, True])
def test_a_coarse_lattice_matches_its_own_transfer_matrix(action, periodic):
    well = Particle(lambda x: x**4 / 16 - x**2 / 2 - x)
    x, a, v = np.linspace(-6, 7, 300), 0.4, well.potential
    y = x[:, None]
    link = v((x + y) / 2) if action == "midpoint" else (v(x) + v(y)) / 2
    rho = np.linalg.matrix_power(np.exp(-((x - y) ** 2) / (2 * a) - a * link), 5)
    paths = sample_paths(well, 0.5, num_slices=5, action=action, periodic=periodic, seed=2)
    if periodic:
        _, correlator, errors = paths.correlator()
        assert abs(correlator[0] - np.cov(x, aweights=rho.diagonal(), bias=True)) < 4 * errors[0]
    else:
        assert deviation(paths.endpoints().prod(axis=2), x @ rho @ x / rho.sum()) < 4


@pytest.mark.parametrize("dim", [2, 3])
def test_coupled_oscillators_have_their_covariance(dim):
    stiffness = np.array([[1, 0.6, 0], [0.6, 2, -0.5], [0, -0.5, 4]])[:dim, :dim]
    particle = Particle(lambda *x: np.einsum("in,ij,jn->n", x, stiffness, x) / 2, dim=dim)
    squares, modes = np.linalg.eigh(stiffness)
    expected = modes / (np.sqrt(squares) * np.sinh(np.sqrt(squares))) @ modes.T
    ends = sample_paths(particle, 1, num_paths=2e5, seed=3).endpoints()
    for i, j in np.ndindex(dim, dim):
        assert deviation(ends[:, :, 0, i] * ends[:, :, 1, j], expected[i, j]) < 4


@settings(max_examples=10)
@given(*[st.floats(-3, 3)] * 3, st.floats(-50, 50))
def test_any_units_and_origin_give_the_scaled_oscillator(log_mass, log_hbar, log_omega, offset):
    mass, hbar, omega = 10**log_mass, 10**log_hbar, 10**log_omega
    length = math.sqrt(hbar / (mass * omega))
    particle = Particle(
        lambda x: hbar * omega * ((x / length - offset) ** 2 / 2 - 600), mass=mass, hbar=hbar
    )
    ends = sample_paths(particle, hbar * omega, num_paths=2e4, seed=4).endpoints() / length - offset
    assert deviation(ends**2, 1 / np.tanh(1)) < 4.5


def test_a_step_in_the_potential_is_sampled():
    x = np.linspace(-7, 7, 700)
    density = grid_density(lambda x: x**2 / 2 + 2 * (x > 0), 1, x).sum(axis=0)
    paths = sample_paths(Particle(lambda x: x * x / 2 + (2 if x > 0 else 0)), 1, seed=5)
    assert deviation(paths.endpoints() > 0, density[x > 0].sum() / density.sum()) < 4


@pytest.mark.parametrize(
    ("scalar", "vector"),
    [
        (lambda x: math.cosh(x), np.cosh),
        (lambda x: x * x if x > 0 else -x, lambda x: np.where(x > 0, x * x, -x)),
    ],
)
def test_a_scalar_potential_is_the_same_as_its_numpy_form(scalar, vector):
    first, second = (sample_paths(Particle(v), 1, num_paths=8000, seed=6) for v in (scalar, vector))
    np.testing.assert_allclose(first.endpoints(), second.endpoints(), atol=1e-3)


def test_the_discretization_error_is_the_oscillators():
    paths = sample_paths(SPRING, 0.5, num_slices=16, periodic=True, num_paths=800, seed=7)
    lattice_frequency = np.arccosh(1 + (2 / 16) ** 2 / 2) / (2 / 16)
    error = np.log(np.sinh(1) / np.sinh(lattice_frequency))
    assert paths.discretization_error == pytest.approx(error, rel=0.25)


def test_results_do_not_depend_on_the_workers():
    def run(n_jobs):
        return sample_paths(SPRING, 1, num_paths=8000, seed=8, n_jobs=n_jobs).data

    np.testing.assert_array_equal(run(1), run(3))
    with joblib.parallel_config("loky"):
        np.testing.assert_array_equal(run(1), run(2))


def test_an_open_path_keeps_four_bytes_per_coordinate():
    paths = sample_paths(SPRING, 1, num_paths=1000, num_chains=100, seed=0)
    assert (paths.num_chains, paths.num_paths, paths.data.nbytes) == (104, 1040, 4160)
    assert 0.3 < paths.acceptance < 1
    assert 0.3 < paths.jump_acceptance < 1


def test_arrays_keep_their_ends_and_correlator():
    samples = np.random.default_rng(0).normal(3, 2, (50, 16, 12, 2))
    ends = Paths.from_array(samples.tolist(), 1).endpoints().reshape(16, 50, 2, 2)
    np.testing.assert_allclose(ends, samples[:, :, ::11].swapaxes(0, 1), atol=2e-4)
    centred = samples - samples.mean(axis=(0, 1, 2))
    expected = [2 * np.mean(centred * np.roll(centred, lag, axis=2)) for lag in range(13)]
    _, correlator, _ = Paths.from_array(samples, 1, periodic=True).correlator()
    np.testing.assert_allclose(correlator, expected, atol=1e-12)


def test_the_autocorrelation_time_is_that_of_repeated_draws():
    draws = np.random.default_rng(1).normal(size=(400, 80, 2))
    assert 7 < Paths.from_array(np.repeat(draws, 9, axis=0), 1).autocorrelation_time < 14
    with pytest.warns(SamplingWarning, match="disagree"):
        Paths.from_array(draws + np.arange(80)[:, None], 1)


def test_chains_that_cannot_agree_are_refused(monkeypatch):
    monkeypatch.setattr("qiskit_adiabatic.thermal.paths.chains._PATIENT_SECONDS", 0)
    with pytest.raises(RuntimeError, match="tunnel"):
        sample_paths(Particle(lambda x: x**4 - 6 * x**2), 0.05, seed=0)


@pytest.mark.parametrize(
    ("potential", "options", "message"),
    [
        (lambda x: -(x**2), {}, "confine"),
        (lambda x: np.sqrt(x) + x**2, {}, "NaN"),
        (lambda x: x * x if x > 0 else math.inf, {}, "domain"),
        (SPRING.potential, {"temperature": 0}, "temperature"),
        (SPRING.potential, {"temperature": 1e-6}, "temperature"),
        (SPRING.potential, {"num_paths": 1e12}, "num_paths"),
        (SPRING.potential, {"num_slices": 1}, "num_slices"),
        (SPRING.potential, {"action": "euler"}, "action"),
    ],
)
def test_bad_input_is_named(potential, options, message):
    with pytest.raises(ValueError, match=message):
        sample_paths(Particle(potential), **{"temperature": 1} | options)


@pytest.mark.parametrize(
    "samples", [np.ones(100), np.eye(5), np.ones((99, 4)), [[np.nan] * 2] * 99]
)
def test_bad_arrays_are_named(samples):
    with pytest.raises(ValueError, match="samples"):
        Paths.from_array(samples, 1)


def test_cold_paths_share_out_two_wells_with_an_opaque_barrier():
    def potential(x):
        return np.minimum((x - 9) ** 2, (x + 9) ** 2 + 0.2) / 2

    ends = sample_paths(Particle(potential), 0.1, num_paths=40_000, seed=0).endpoints()
    assert abs((ends > 0).mean() - 1 / (1 + np.exp(-1))) < 0.02


def test_a_potential_that_reduces_over_a_list_is_called_point_by_point():
    def run(bump):
        well = Particle(lambda x: x * x / 2 + bump(x))
        return sample_paths(well, 1, num_paths=800, seed=0).endpoints()

    np.testing.assert_array_equal(
        run(lambda x: np.max([x, 0 * x])), run(lambda x: np.maximum(x, 0))
    )


def test_a_potential_is_read_anew_by_each_call():
    centre = 0
    well = Particle(lambda x: (x - centre) ** 2)
    first = sample_paths(well, 1, num_paths=800, seed=0)
    centre = 50
    assert sample_paths(well, 1, num_paths=800, seed=0).endpoints().mean() == pytest.approx(
        50, abs=1
    )
    assert first.endpoints().mean() == pytest.approx(0, abs=1)


def test_work_comes_in_short_jobs_so_that_it_can_be_interrupted(monkeypatch):
    class Stop(Exception):
        pass

    def first_jobs(function, jobs, *args, **kwargs):
        raise Stop(len(jobs[0][3]))

    monkeypatch.setattr("qiskit_adiabatic.thermal.paths.chains.run_jobs", first_jobs)
    with pytest.raises(Stop) as stop:
        sample_paths(SPRING, 0.1, num_paths=1e9, num_slices=1000, periodic=True)
    assert stop.value.args[0] * 8 * 1000 < 5e7  # links in one job, each of some nanoseconds


def test_the_boundary_condition_of_an_array_is_checked():
    rng = np.random.default_rng(0)
    walks = np.cumsum(rng.normal(size=(4000, 33)), axis=1)
    closed = walks - np.linspace(0, 1, 33) * (walks[:, -1:] - walks[:, :1])
    for samples, periodic, message in [
        (closed[:, :-1], False, "closed rings.*periodic=True"),
        (closed.round(9), False, "first point.*periodic=True"),
        (closed.round(9), True, "leave out the last"),
        (walks, True, "periodic=False"),
    ]:
        with pytest.raises(ValueError, match=message):
            Paths.from_array(samples, 1, periodic=periodic)
    assert Paths.from_array(closed[:, :-1], 1, periodic=True).num_slices == 32
    assert Paths.from_array(walks, 1).num_slices == 32


def test_a_table_that_would_be_too_large_is_refused_before_it_is_built():
    calls = []

    def rough(x, y, z):
        calls.append(np.size(x))
        return (x * x + y * y + z * z) / 2 + 5 * (x + y + z > 0)

    with pytest.raises(ValueError, match="grid points"):
        sample_paths(Particle(rough, dim=3), 1.0, num_slices=4, seed=0)
    assert sum(calls) < 2**22
