"""Maximum likelihood and the lattice fit, against known levels."""

import matplotlib.pyplot as plt
import numpy as np
import pytest

from qiskit_adiabatic import visualization
from qiskit_adiabatic.exceptions import SamplingWarning, TruncationWarning
from qiskit_adiabatic.thermal import (
    FourierBasis,
    HermiteBasis,
    Particle,
    Paths,
    TanhFlow,
    fit_lattice_gap,
    fit_qml,
    sample_paths,
)
from qiskit_adiabatic.thermal.paths.endpoints import Endpoints, pair_matrix
from qiskit_adiabatic.visualization._axes import literal
from tests.thermal.paths.oracles import on_line, oscillators, sinc_kinetic, thermal

WELL = Particle(lambda x: x**4 / 16 - x**2 / 2 - x)
SPRING = Particle(lambda x: x**2 / 2)


def grid_gaps(potential, dim=1, reach=7, size=100):
    """Return the gaps by diagonalising on a sinc grid."""
    x = np.linspace(-reach, reach, size)
    kinetic = sinc_kinetic(size)
    if dim == 2:
        kinetic = np.kron(kinetic, np.eye(size)) + np.kron(np.eye(size), kinetic)
    energies = potential(*np.meshgrid(*[x] * dim)).ravel()
    levels = np.linalg.eigvalsh(kinetic / (x[1] - x[0]) ** 2 + np.diag(energies))
    return levels[1:] - levels[0]


GAPS = grid_gaps(WELL.potential)


def scores(state, gaps):
    return (state.gaps - gaps[: len(state.gaps)]) / state.gap_errors


@pytest.fixture(scope="module")
def warm():
    return sample_paths(WELL, 3, num_paths=5e6, seed=0)


@pytest.fixture(scope="module")
def cold():
    return sample_paths(WELL, 0.1, periodic=True, num_slices=160, num_paths=1e6, seed=0)


def test_the_papers_well_gives_nine_gaps(warm):
    state = fit_qml(warm, num_states=10)
    np.testing.assert_allclose(state.gaps, GAPS[:9], rtol=0.005)
    assert abs(scores(state, GAPS)).max() < 3.5
    weights = np.exp(-np.append(0, GAPS) / 3)
    assert state.missing_weight == pytest.approx(weights[10:].sum() / weights.sum(), abs=0.01)
    assert not hasattr(state, "energies")
    assert not hasattr(state, "free_energy")


def test_the_fitted_state_gives_thermal_averages(warm):
    state = fit_qml(warm)
    assert state.expectation(lambda x: x) == pytest.approx(1.1840135916, abs=0.01)
    assert state.expectation(lambda x: x * x) == pytest.approx(4.4802500751, abs=0.02)


def test_the_three_families_rank_as_in_the_paper(warm):
    def upper_error(**family):
        state = fit_qml(warm, num_states=10, basis=HermiteBasis(11), **family)
        assert abs(scores(state, GAPS)).max() < 3.5
        return abs(state.gaps / GAPS[:9] - 1)[-3:].mean()

    with pytest.warns(TruncationWarning, match="larger basis"):
        plain = upper_error(flow=None)
    with pytest.warns(TruncationWarning, match="larger basis"):
        alone = upper_error(superposition=False)
    assert 3 * upper_error() < plain < alone


def test_adam_reaches_the_exact_optimum():
    paths = sample_paths(Particle(lambda x: x**2 / 2 + x**4 / 10), 2, num_paths=1e5, seed=1)
    family = {"num_states": 3, "basis": HermiteBasis(5), "flow": TanhFlow(4)}
    with pytest.warns(TruncationWarning, match="leave out"):
        exact = fit_qml(paths, **family)
        adam = fit_qml(paths, **family, method="adam", num_steps=4000, learning_rate=3e-3, seed=0)
    np.testing.assert_allclose(adam.gaps, exact.gaps, rtol=0.002)
    assert adam.missing_weight == pytest.approx(exact.missing_weight, abs=0.002)
    x = np.linspace(-4, 4, 50)
    np.testing.assert_allclose(adam.density(x), exact.density(x), atol=0.01)


def test_binned_matrices_and_flow_gradients_are_those_of_the_samples():
    paths = sample_paths(WELL, 3, num_paths=8e4, seed=2)
    space = fit_qml(paths, basis=HermiteBasis(14), flow=TanhFlow(4)).basis
    ends, rng = Endpoints(paths, False), np.random.default_rng(0)
    x, y = map(space.values, ends.sample.swapaxes(0, 1))
    expected = (x.T @ y + y.T @ x) / (2 * len(x))
    np.testing.assert_allclose(ends.matrices(space).mean(axis=0), expected, atol=3e-5)
    by = np.cov(rng.normal(size=(14, 20)))
    step = 1e-6 * rng.normal(size=len(space.parameters))
    for matrix in ends.pooled, lambda space: pair_matrix(space, ends.sample[:500]):
        up, down = (matrix(space.with_parameters(space.parameters + s))[0] for s in (step, -step))
        assert matrix(space)[1](by) @ step == pytest.approx(np.vdot(by, up - down) / 2, rel=1e-5)


def test_a_non_separable_well_gives_three_gaps():
    plane = Particle(lambda x, y: x**2 / 2 + 0.75 * y**2 + 0.3 * x * y + (x * y) ** 2 / 10, dim=2)
    state = fit_qml(sample_paths(plane, 1, num_paths=2e6, seed=0))
    gaps = grid_gaps(plane.potential, 2, 6, 30)
    np.testing.assert_allclose(state.gaps[:3], gaps[:3], rtol=0.01)
    assert abs(scores(state, gaps)).max() < 4


def test_coupled_oscillators_in_three_dimensions():
    particle = Particle(lambda x, y, z: x**2 / 2 + y**2 + 1.5 * z**2 + 0.5 * x * z, dim=3)
    frequencies = np.sqrt(np.linalg.eigvalsh([[1, 0, 0.5], [0, 2, 0], [0.5, 0, 3]]))
    state = fit_qml(sample_paths(particle, 0.7, num_paths=2e5, seed=0))
    assert state.num_states >= 4
    assert abs(scores(state, np.sort(np.dot(list(np.ndindex(5, 5, 5)), frequencies))[1:])).max() < 4
    fit = fit_lattice_gap(sample_paths(particle, 0.1, num_paths=1e4, periodic=True, seed=0))
    assert abs(fit.gap - frequencies[0]) < 4 * fit.error < 0.1


def test_mass_and_hbar():
    particle = Particle(lambda x: 18 * x**2, mass=4, hbar=2)
    state = fit_qml(sample_paths(particle, 8, seed=0))
    np.testing.assert_allclose(state.gaps[:4], [6, 12, 18, 24], rtol=0.01)
    assert state.expectation(momentum=lambda p: p**2 / 8) == pytest.approx(
        1.5 / np.tanh(0.375), 0.03
    )
    fit = fit_lattice_gap(sample_paths(particle, 0.6, num_paths=5e4, periodic=True, seed=0))
    assert abs(fit.gap - 6) < 4 * fit.error < 0.2


def test_far_too_few_paths_give_few_levels_with_wide_errors():
    with pytest.warns(SamplingWarning, match="resolve only"):
        state = fit_qml(sample_paths(WELL, 3, num_paths=400, seed=0), num_states=10)
    assert 1 < state.num_states < 5
    assert state.missing_weight > 0.15
    assert (state.gap_errors > 0.05 * state.gaps).all()
    assert abs(scores(state, GAPS)).max() < 3
    with pytest.warns(SamplingWarning, match="resolve only 1 "):
        assert fit_qml(sample_paths(SPRING, 0.05, num_paths=1e4, seed=0)).gaps.size == 0


def test_a_small_fourier_box_is_named(warm):
    with pytest.warns(TruncationWarning, match="box"):
        fit_qml(warm, num_states=10, basis=FourierBasis(31, center=0, width=8))


def test_ends_drawn_from_the_closed_form_give_the_ladder():
    covariance = np.array([[np.cosh(0.5), 1], [1, np.cosh(0.5)]]) / np.sinh(0.5)
    ends = np.random.default_rng(0).multivariate_normal([40, 40], covariance, 400_000)
    state = fit_qml(Paths.from_array(ends.astype(np.float32), 2))
    assert state.num_states > 6
    assert abs(scores(state, np.arange(1, 30))).max() < 3.5


def test_the_lattice_gives_the_trapezoid_gap(cold):
    fit = fit_lattice_gap(cold)
    assert abs(fit.gap - 1.5715) < 3 * fit.error <= 0.009
    assert fit.p_value > 1e-3
    inside = (fit.times >= fit.window[0]) & (fit.times <= fit.window[1])
    assert (abs(fit.model(fit.times) - fit.correlator) < 4 * fit.correlator_errors)[inside].all()
    late = fit_lattice_gap(cold, window=(1, 4))
    assert late.window == (1, 4)
    assert abs(late.gap - 1.5715) < 3 * late.error
    assert late.error > 1.5 * fit.error


def test_the_midpoint_action_gives_the_papers_gap():
    options = {"periodic": True, "num_slices": 160, "num_paths": 1e6, "seed": 0}
    fit = fit_lattice_gap(sample_paths(WELL, 0.1, action="midpoint", **options))
    assert fit.gap == pytest.approx(1.58, abs=0.01)
    assert abs(fit.gap - 1.57942) < 3 * fit.error < fit.gap - 1.5715


def test_a_warm_lattice_says_so():
    with pytest.warns(SamplingWarning, match="Lower temperature"):
        fit = fit_lattice_gap(sample_paths(WELL, 0.7, periodic=True, num_paths=5e4, seed=0))
    assert abs(fit.gap - GAPS[0]) < 3 * fit.error


def test_error_bars_cover_the_truth():
    qml, lattice = [], []
    for seed in range(40):
        qml += list(scores(fit_qml(sample_paths(WELL, 3, num_paths=4e4, seed=seed)), GAPS))
        fit = fit_lattice_gap(sample_paths(WELL, 0.1, num_paths=4000, periodic=True, seed=seed))
        lattice.append((fit.gap - GAPS[0]) / fit.error)
    for z in qml, lattice:
        assert np.mean(np.abs(z) < 2) >= 0.875
        assert 0.7 < np.sqrt(np.mean(np.square(z))) < 1.3


def test_bad_input_is_named(warm, cold):
    for call, message in [
        (lambda: fit_qml(cold), "periodic=False"),
        (lambda: fit_lattice_gap(warm), "periodic=True"),
        (lambda: fit_qml(np.ones((100, 2))), "from_array"),
        (lambda: fit_qml(warm, num_states=0), "num_states"),
        (lambda: fit_qml(warm, num_states=9, basis=HermiteBasis(4)), "num_states"),
        (lambda: fit_qml(warm, basis=HermiteBasis(5000)), "basis"),
        (lambda: fit_qml(warm, basis=HermiteBasis(11), p_perp=0.5), "p_perp"),
        (lambda: fit_qml(warm, num_steps=5), "num_steps.*adam"),
        (lambda: fit_qml(warm, p_perp=1e-9), "p_perp"),
        (lambda: fit_lattice_gap(cold, window=(3, 1)), "window"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            call()


def test_plots_show_the_data(warm, cold):
    state, fit, name = fit_qml(warm), fit_lattice_gap(cold), r"_$\oops$"
    line = visualization.plot_paths(cold).lines[2]
    np.testing.assert_array_equal(line.get_ydata(), cold.examples[2, :, 0])
    assert visualization.plot_endpoints(warm).collections[0].get_array().sum() == 10**6
    line = visualization.plot_correlator(fit).lines[-1]
    np.testing.assert_array_equal(line.get_ydata(), fit.model(fit.times))
    ax = visualization.plot_gap_comparison({name: fit, "QML": state}, state)
    np.testing.assert_allclose(ax.lines[0].get_ydata(), abs(fit.gap / state.gaps[0] - 1))
    x = np.linspace(-5, 5, 30)
    ax = visualization.plot_state_comparison({name: state, "again": state}, 3, x)
    np.testing.assert_array_equal(ax.lines[1].get_ydata(), state.wavefunctions(x)[3])
    ax.figure.canvas.draw()
    assert ax.get_legend().get_texts()[0].get_text() == literal(name)
    plt.close("all")


def test_paths_that_are_far_too_hot_are_refused_at_once():
    with pytest.raises(ValueError, match=r"need is \d\d,\d+.*lower temperature"):
        fit_qml(sample_paths(SPRING, 1e4, num_paths=10**5, seed=0))


def test_a_tunnelling_splitting_is_measured_and_the_lattice_fit_owns_up_to_missing_it():
    double = Particle(lambda x: x**4 - 4 * x**2)
    splitting = grid_gaps(double.potential)[0]
    state = fit_qml(sample_paths(double, 0.5, seed=0))
    assert abs(state.gaps[0] - splitting) < 3 * state.gap_errors[0] < 0.1 * splitting
    deeper = Particle(lambda x: x**4 - 6 * x**2)
    rings = sample_paths(deeper, 0.3, num_paths=30_000, periodic=True, seed=0)
    with pytest.warns(SamplingWarning, match="higher level"):
        fit = fit_lattice_gap(rings)
    assert not fit.is_lowest
    assert fit.gap == pytest.approx(grid_gaps(deeper.potential)[1], rel=0.05)


def test_error_bars_cover_a_splitting_that_is_no_larger_than_the_noise():
    ammonia = Particle(lambda x: 0.0092 * ((x / 0.72) ** 2 - 1) ** 2, mass=4534)
    z = []
    for seed in range(40):
        state = fit_qml(sample_paths(ammonia, 0.0019, num_paths=1e5, seed=seed))
        z.append(abs(state.gaps[0] - 6.248e-6) / state.gap_errors[0])
    assert np.mean(np.less(z, 2)) >= 0.875
    assert max(z) < 4


def test_the_heat_capacity_and_entropy_count_the_unresolved_levels():
    covariance = np.array([[np.cosh(1), 1], [1, np.cosh(1)]]) / np.sinh(1)
    ends = np.random.default_rng(0).multivariate_normal([0, 0], covariance, 100_000)
    free_energy, energy, heat_capacity = oscillators([1], 1.0)
    for num_states in None, 3:
        state = fit_qml(Paths.from_array(ends, 1.0), num_states=num_states)
        assert state.heat_capacity == pytest.approx(heat_capacity, abs=0.06)
        assert abs(state.heat_capacity - heat_capacity) < 2 * state.heat_capacity_error < 0.25
        assert abs(state.entropy - (energy - free_energy)) < 2 * state.entropy_error < 0.07


@pytest.mark.parametrize("potential", [WELL.potential, abs, lambda x: x**8])
def test_the_heat_capacitys_error_allows_for_the_shape_of_the_well(potential):
    state = fit_qml(sample_paths(Particle(potential), 1.5, num_paths=2e5, seed=0))
    reach = 25 if potential is abs else 6
    exact = thermal(on_line(potential, -reach, reach, 400)[1], 1.5)[2]
    assert abs(state.heat_capacity - exact) < 2 * state.heat_capacity_error < 0.6 * exact
