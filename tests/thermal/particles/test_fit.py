"""Thermal states of particles, against closed forms, published values and a sinc grid."""

import math
from functools import cache, reduce

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from qiskit.quantum_info import Operator, partial_trace
from scipy import integrate, optimize, special
from scipy.sparse.linalg import LinearOperator, eigsh

from qiskit_adiabatic.storage import load, save
from qiskit_adiabatic.thermal import (
    FourierBasis,
    HermiteBasis,
    Particle,
    TanhFlow,
    fit_qvi,
    relative_entropy,
)
from qiskit_adiabatic.thermal.particles import matrices as _matrices
from qiskit_adiabatic.thermal.particles.family import FlowedBasis, product_indices
from qiskit_adiabatic.thermal.particles.variational import energy as _energy
from tests.thermal.particles.random_wells import sinc_kinetic

WELL = Particle(lambda x: x**4 / 16 - x**2 / 2 - x)
HARMONIC = Particle(lambda x: x**2 / 2)


def close(actual, expected, tolerance):
    assert_allclose(actual, expected, rtol=0, atol=tolerance)


@cache
def sinc_solution(particle=WELL):
    x = np.linspace(-9, 9, 241)
    return x, *np.linalg.eigh(sinc_kinetic(x) + np.diag(particle.potential(x)))


def grid_levels(particle, x):
    kinetic = sinc_kinetic(x)
    potential = particle.potential(*np.meshgrid(*[x] * particle.dim, indexing="ij"))

    def apply(v):
        v = v.reshape(potential.shape)
        moved = (np.moveaxis(np.tensordot(kinetic, v, (1, k)), 0, k) for k in range(v.ndim))
        return (potential * v + sum(moved)).ravel()

    operator = LinearOperator((potential.size,) * 2, apply, dtype=float)
    start = np.random.default_rng(0).random(potential.size)
    return np.sort(eigsh(operator, 12, which="SA", v0=start, tol=1e-10)[0])[:10]


@pytest.mark.parametrize("basis", [None, FourierBasis()])
@pytest.mark.parametrize(
    "temperature, expected",
    [
        (1, [-2.6151593839, -1.8060963719, 1.9926214896, 4.8675212332]),
        (3, [-5.6805187002, 0.2905790852, 1.1840135916, 4.4802500751]),
    ],
)
def test_the_papers_well(temperature, expected, basis):
    state = fit_qvi(WELL, temperature, basis=basis)
    x, levels, vectors = sinc_solution()
    close(state.energies, levels[: state.num_states], 1e-9)
    moments = [state.expectation(lambda x: x), state.expectation(lambda x: x * x)]
    close([state.free_energy, state.energy, *moments], expected, 1e-8)
    close(abs(state.wavefunctions(x)[:10]), abs(vectors[:, :10].T) / (x[1] - x[0]) ** 0.5, 1e-7)
    kinetic = state.expectation(momentum=lambda p: p * p / 2)
    close(kinetic + state.expectation(WELL.potential), state.energy, 1e-8)


def test_published_levels():
    quartic = fit_qvi(Particle(lambda x: x**4, mass=0.5), 0, num_states=3)
    close(quartic.energies, [1.060362090484183, 3.799673029801394, 7.455697937986738], 1e-11)
    double = Particle(lambda x: x**4 - 6 * x**2)
    state = fit_qvi(double, 1)
    close(state.energies[:4], [-6.64272703, -6.64062823, -2.45118605, -2.3155705], 1e-7)
    close(state.energies[:4], sinc_solution(double)[1][:4], 1e-10)


@pytest.mark.parametrize("temperature", [0, 1e-4, 1])
def test_a_double_well_stays_symmetric(temperature):
    state = fit_qvi(Particle(lambda x: x**4 - 6 * x**2), temperature, num_states=12)
    x = np.linspace(0, 3, 20)
    close(state.density(x), state.density(-x), 1e-8)
    close(state.expectation(lambda x: x), 0, 1e-8)
    close(state.gaps[0], 0.0020988, 5e-8)


def test_distant_wells_are_all_found():
    state = fit_qvi(Particle(lambda x: (x * x - 100) ** 2 / 20), 0)
    assert state.num_states == 2
    close(state.expectation(lambda x: x > 0), 0.5, 1e-8)


@pytest.mark.parametrize("temperature", [0.3, 1, 10])
def test_harmonic_closed_forms(temperature):
    state, beta = fit_qvi(HARMONIC, temperature), 1 / temperature
    x, y = np.linspace(-4, 4, 9)[:, None, None], np.linspace(-3, 3, 7)
    exponent = (x[..., 0] * y - (x[..., 0] ** 2 + y**2) * np.cosh(beta) / 2) / np.sinh(beta)
    close(state.density(x, y), np.sqrt(np.tanh(beta / 2) / np.pi) * np.exp(exponent), 1e-9)
    close(state.free_energy, temperature * np.log(2 * np.sinh(beta / 2)), 1e-9)
    close(state.heat_capacity, (beta / 2 / np.sinh(beta / 2)) ** 2, 1e-7)
    spread = np.sqrt(0.5 / np.tanh(beta / 2))
    close(state.expectation(lambda x: x > 0.7), special.ndtr(-0.7 / spread), 1e-9)
    close(state.expectation(momentum=abs), spread * np.sqrt(2 / np.pi), 1e-9)


def test_missing_weight_is_reported():
    with pytest.warns(UserWarning, match="37% of the thermal weight"):
        state = fit_qvi(HARMONIC, 10, num_states=10)
    close(state.missing_weight, np.exp(-1), 1e-3)


@pytest.mark.parametrize(
    "particle, spacing, floor",
    [
        (Particle(lambda x: x**2 / 2 - 600), 1, -600),
        (Particle(lambda x: (x - 40) ** 2 / 2), 1, 0),
        (Particle(lambda x: 18 * x**2, mass=4, hbar=2), 6, 0),
        (Particle(lambda x: 4.5e-1 * x**2, mass=9e-31, hbar=1e-34), 1e-19, 0),
    ],
)
def test_offsets_and_units(particle, spacing, floor):
    state = fit_qvi(particle, spacing)
    close((state.energies - floor) / spacing, np.arange(state.num_states) + 0.5, 1e-9)
    kinetic = state.expectation(momentum=lambda p: p * p / (2 * particle.mass))
    close(kinetic / spacing, 0.25 / np.tanh(0.5), 1e-8)


def test_scalar_potentials():
    close(fit_qvi(Particle(math.cosh), 1).energies, fit_qvi(Particle(np.cosh), 1).energies, 1e-9)
    state = fit_qvi(Particle(lambda x: x - 1 if x > 1 else 1 - x), 0, num_states=4)
    close(state.energies, np.sort(-np.ravel(special.ai_zeros(2)[:2])) / 2 ** (1 / 3), 1e-11)


def test_a_well_with_a_rim_holds_a_cold_state_only():
    morse = Particle(lambda x: 50 * (1 - np.exp(-x)) ** 2)
    n = np.arange(4) + 0.5
    close(fit_qvi(morse, 1).energies[:4], 10 * n - n * n / 2, 1e-9)
    with pytest.raises(ValueError, match="levels off"):
        fit_qvi(morse, 10)


def test_wells_in_a_plateau():
    smooth = fit_qvi(Particle(lambda x: -10 / np.cosh(x) ** 2), 0, num_states=3)
    close(smooth.energies, [-8, -4.5, -2], 1e-9)
    square = fit_qvi(Particle(lambda x: 0 if abs(x) < 1 else 20), 0)
    k = optimize.brentq(lambda k: k * np.tan(k) - np.sqrt(40 - k * k), 0, 1.57)
    close(square.energies, k * k / 2, 1e-11)


@pytest.mark.parametrize("size, tolerance", [(16, 1e-7), (11, 1e-3)])
def test_a_flow_makes_a_small_basis_accurate(size, tolerance):
    state = fit_qvi(WELL, 1, num_states=10, basis=HermiteBasis(size))
    errors = state.energies - sinc_solution()[1][:10]
    assert errors.min() > -1e-11 and errors.max() < tolerance
    assert_allclose(state.level_errors.max(), errors.max(), rtol=0.5)
    x = np.linspace(-14, 14, 4001)
    waves = state.wavefunctions(x)
    close(waves @ waves.T * (x[1] - x[0]), np.eye(10), 1e-10)


def test_the_three_families_are_ordered():
    def free_energy(**family):
        return fit_qvi(WELL, 1, num_states=10, basis=HermiteBasis(11), **family).free_energy

    with pytest.warns(UserWarning, match="larger basis"):
        mixed = free_energy(flow=None)
    with pytest.warns(UserWarning, match="Allow superposition"):
        alone = free_energy(superposition=False)
    assert -2.6151593839 < free_energy() < mixed < alone < -2.5


def test_the_papers_adam_settings():
    def waves(x):
        k = np.arange(1, 21) * np.pi / 10
        return np.concatenate([[0.5**0.5], np.sin(k * x), np.cos(k * x)]) / 10**0.5

    potential = integrate.quad_vec(lambda x: WELL.potential(x) * np.outer(*[waves(x)] * 2), -10, 10)
    kinetic = np.diag(np.r_[0, 1:21, 1:21] * np.pi / 10) ** 2 / 2
    levels = np.linalg.eigvalsh(kinetic + potential[0])[:10]
    with pytest.warns(UserWarning, match="thermal weight"):
        basis = FourierBasis(41, center=0, width=20)
        state = fit_qvi(WELL, 3, num_states=10, basis=basis, method="adam", c_perp=1000)
    close(state.energies, levels, 1e-5)
    close(-3 * (state.log_probabilities - state.log_probabilities[0]), levels - levels[0], 1e-5)


@pytest.mark.filterwarnings("ignore:The levels are off")
def test_adam_trains_the_flow_too():
    options = {"num_states": 3, "basis": HermiteBasis(3), "superposition": False}
    descents = [fit_qvi(WELL, 0.5, method="adam", num_steps=n, **options) for n in (1, 1500)]
    best, start, end = (state.free_energy for state in [fit_qvi(WELL, 0.5, **options), *descents])
    assert best - 1e-9 < end < best + (start - best) / 3


def test_a_small_box_is_named():
    with pytest.warns(UserWarning, match="box is too small"):
        fit_qvi(WELL, 1, basis=FourierBasis(center=0, width=8))


@given(st.integers(0, 10**6), st.integers(1, 3))
def test_gradients_match_finite_differences(seed, dim):
    rng = np.random.default_rng(seed)
    particle = Particle(lambda *x: sum(c**4 for c in x) + x[0] * x[-1] + x[0], dim=dim)
    bases = [HermiteBasis(), FourierBasis(), HermiteBasis()][:dim]
    indices = product_indices([4, 3, 3][:dim], True)
    space = FlowedBasis.covering(rng.normal(size=(30, dim)), bases, TanhFlow(4), indices)
    space = space.with_parameters(space.parameters + 0.2 * rng.random(len(space.parameters)))
    direction = rng.normal(size=len(space.parameters))
    ahead, behind = (space.with_parameters(space.parameters + h * direction) for h in (1e-6, -1e-6))
    rules, root = _matrices.gauss_rules(space, 1, 4), rng.normal(size=(len(indices), 2))
    value, gradient = _energy.energy(particle, space, rules, _energy.moments(space, rules, root))
    traces = [
        np.vdot(root, _energy.hamiltonian(particle, s, rules) @ root)
        for s in (space, ahead, behind)
    ]
    assert_allclose(value, traces[0], rtol=1e-11)
    close(gradient @ direction, (traces[1] - traces[2]) / 2e-6, 1e-6 * value)
    points, cotangent = rng.normal(size=(5, dim)) / 4, rng.normal(size=(5, len(indices)))
    change = np.vdot(cotangent, ahead.values(points) - behind.values(points)) / 2e-6
    close(space.pullback(points, cotangent) @ direction, change, 1e-6)


@pytest.mark.parametrize("basis", [None, [HermiteBasis(), FourierBasis()]])
def test_a_coupled_plane(basis):
    plane = Particle(lambda x, y: (x * x + y * y) / 2 + 0.1 * x * x * y * y + 0.3 * x * y, dim=2)
    state = fit_qvi(plane, 0.3, num_states=10, basis=basis)
    close(state.energies, grid_levels(plane, np.linspace(-8, 8, 48)), 1e-7)
    kinetic = state.expectation(momentum=lambda p, q: (p * p + q * q) / 2)
    close(kinetic + state.expectation(plane.potential), state.energy, 1e-7)


def test_a_coupled_space():
    def potential(x, y, z):
        return (x * x + y * y + z * z) / 2 + 0.1 * (x * x * y * y + y * y * z * z) + 0.2 * x * z

    particle = Particle(potential, dim=3)
    state = fit_qvi(particle, 0.3, num_states=10)
    close(state.energies, grid_levels(particle, np.linspace(-5.6, 5.6, 22)), 1e-5)


@pytest.mark.parametrize("dim", [2, 3])
def test_normal_modes(dim):
    stiffness = np.array([[5, 4, 0.5], [4, 4, 1], [0.5, 1, 9]])[:dim, :dim]

    def potential(*x):
        shifted = np.array(x).T - 3
        return np.vecdot(shifted @ stiffness, shifted) / 2

    state = fit_qvi(Particle(potential, dim=dim), 0.3)
    frequencies = np.linalg.eigvalsh(stiffness) ** 0.5
    levels = np.sort(reduce(np.add.outer, np.outer(frequencies, np.arange(10) + 0.5)), axis=None)
    close(state.energies[:10], levels[:10], 1e-7)
    close(state.free_energy, 0.3 * np.log(2 * np.sinh(frequencies / 0.6)).sum(), 1e-6)


@pytest.mark.parametrize("strength", [10, 45])
def test_a_singular_wall(strength):
    state = fit_qvi(Particle(lambda x: x * x / 2 + strength / x**2, domain=(0, np.inf)), 0.3)
    exact = 2 * np.arange(state.num_states) + 1 + np.sqrt(2 * strength + 0.25)
    close(state.energies, exact, 1e-8)
    assert state.level_errors.max() < 1e-8


def test_lennard_jones():
    well = Particle(lambda x: 40 * (x**-12 - x**-6), mass=100, domain=(0, None))
    x = np.linspace(0.7, 2.5, 150)
    ground = np.linalg.eigvalsh(sinc_kinetic(x) / 100 + np.diag(well.potential(x)))[0]
    close(fit_qvi(well, 0).energies, [ground], 1e-9)


def test_an_exponential_wall():
    state = fit_qvi(well := Particle(lambda x: np.exp(x) - x), 0, num_states=8)
    x = np.linspace(-20, 6, 260)
    levels = np.linalg.eigvalsh(sinc_kinetic(x) + np.diag(well.potential(x)))
    close(state.energies, levels[:8], 1e-9)


def test_a_kinked_plane_is_solved_to_its_stated_error():
    with pytest.warns(UserWarning, match="tolerance of only"):
        state = fit_qvi(Particle(lambda x, y: abs(x) + abs(y), dim=2), 0.2)
    line = -np.ravel(special.ai_zeros(9)[:2]) / 2 ** (1 / 3)
    errors = abs(state.energies - np.sort(np.add.outer(line, line), axis=None)[: state.num_states])
    assert (errors < 2 * state.level_errors).all() and state.level_errors.max() < 5e-4


@pytest.mark.parametrize("tilt", [0, 1e-6])
def test_a_slight_tilt_is_not_taken_for_a_symmetry(tilt):
    line = Particle(lambda x: x**4 - 6 * x**2 + tilt * x)
    x, _, vectors = sinc_solution(line)
    state = fit_qvi(Particle(lambda x, y: line.potential(x) + y * y, dim=2), 0)
    close(state.expectation(lambda x, y: x), vectors[:, 0] ** 2 @ x, 1e-6)


def test_a_potential_that_quadrature_cannot_follow_shows_in_the_errors():
    single = fit_qvi(Particle(lambda x: (x * x / 2).astype(np.float32)), 1)
    errors = abs(single.energies - np.arange(single.num_states) - 0.5)
    assert errors.max() < single.level_errors.max() < 1e-5
    with pytest.raises(RuntimeError, match="too rough"):
        fit_qvi(Particle(lambda x: x * x / 2 + np.sin(1e5 * x)), 1)


def test_ripples_finer_than_the_first_basis_are_resolved():
    lattice = Particle(lambda x: x * x / 2 + np.sin(30 * x))
    x = np.linspace(-7, 7, 500)
    levels = np.linalg.eigvalsh(sinc_kinetic(x) + np.diag(lattice.potential(x)))
    close(fit_qvi(lattice, 0, num_states=3).energies, levels[:3], 1e-7)


@pytest.mark.parametrize("shift", [0, 3, 9])
def test_a_thin_diagonal_valley_keeps_its_axes(shift):
    valley = Particle(lambda x, y: 25 * (x + y) ** 2 + (x - y - shift) ** 2 / 400, dim=2)
    state = fit_qvi(valley, 0.1)
    close(state.energies, 5.05 + 0.1 * np.arange(state.num_states), 1e-8)
    assert len(state.vectors) < 1500


def test_a_pole_is_named():
    with pytest.raises(ValueError, match="pole"):
        fit_qvi(Particle(lambda x, y, z: -((x * x + y * y + z * z) ** -0.5), dim=3), 0)


def test_an_explicit_flow_is_fitted_to_a_small_basis_too():
    state = fit_qvi(WELL, 1, flow=TanhFlow())
    assert state.basis.flow.table[0, 4:].max() > 1e-3
    close(state.free_energy, -2.6151593839, 1e-9)


def test_a_particle_on_qubits():
    state = fit_qvi(WELL, 1)
    x, rho = state.grid(6), state.density_matrix(6)
    assert rho.is_valid() and state.density_matrix().is_valid()
    close(rho.probabilities() @ x, 1.9926214896, 1e-7)
    close(state.expectation(np.diag(x)), 1.9926214896, 1e-7)
    close(state.reduced([4, 5], 6).data, partial_trace(rho, range(4)).data, 1e-13)
    close(state.expectation("XIIIIZ"), rho.expectation_value(Operator.from_label("XIIIIZ")), 1e-13)
    with pytest.warns(UserWarning, match="too coarse or too small"):
        state.density_matrix(5, bounds=(0, 1))
    plane = fit_qvi(Particle(lambda x, y: (x - 1) ** 2 + 2 * y * y, dim=2), 0.2)
    close(plane.reduced(range(4), 4).probabilities() @ plane.grid(4)[:16, 0], 1, 1e-6)


def test_relative_entropy_across_bases():
    cold, warm = fit_qvi(WELL, 1), fit_qvi(WELL, 3, basis=FourierBasis())
    close(relative_entropy(cold, warm), (cold.energy - warm.free_energy) / 3 - cold.entropy, 1e-8)
    assert relative_entropy(warm, fit_qvi(WELL, 0)) == np.inf


def test_a_saved_state_is_whole_without_the_potential(tmp_path):
    state = fit_qvi(WELL, 1)
    save(state, tmp_path / "state")
    copy = load(tmp_path / "state")
    assert repr(copy) == repr(state)
    close(copy.density([0, 1], [1, 2]), state.density([0, 1], [1, 2]), 0)


@pytest.mark.parametrize(
    "potential, options, error, cause",
    [
        (lambda x: -(x**2), {}, ValueError, "not bounded below"),
        (lambda x: x**2 + x**3, {}, ValueError, "not bounded below"),
        (lambda x: math.nan, {}, ValueError, "NaN"),
        (lambda x: x**2 + np.sqrt(x + 1), {}, ValueError, "NaN"),
        (lambda x: x * x if x > 0 else math.inf, {}, ValueError, "returned inf"),
        (lambda x: 1j * x, {}, TypeError, "real number"),
        (lambda x, y: x * y, {}, TypeError, "dim=1"),
        (np.square, {"temperature": -1}, ValueError, "temperature"),
        (np.square, {"temperature": 1e6}, ValueError, "Lower the temperature"),
        (np.square, {"basis": "hermite"}, TypeError, "basis"),
        (np.square, {"num_steps": 10}, TypeError, "num_steps would be ignored"),
        (np.square, {"flow": True}, TypeError, "flow"),
        (np.square, {"basis": HermiteBasis(4), "num_states": 5}, ValueError, "num_states"),
    ],
)
def test_errors_name_their_cause(potential, options, error, cause):
    with pytest.raises(error, match=cause):
        fit_qvi(Particle(potential), **{"temperature": 1} | options)
