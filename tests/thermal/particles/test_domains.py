"""Walls, radii, angles, steps, masses and tables, against closed forms."""

from functools import reduce

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special
from scipy.interpolate import interp1d

from qiskit_adiabatic.exceptions import TruncationWarning
from qiskit_adiabatic.thermal import FourierBasis, HermiteBasis, Particle, fit_qvi
from qiskit_adiabatic.thermal.particles.bases import JacobiBasis, LaguerreBasis, RingBasis
from tests.thermal.particles.random_wells import ring_levels

N = np.arange(1, 31)
AIRY = -special.ai_zeros(30)[0] / 2 ** (1 / 3)
HALF_LINE = (0, np.inf)


def close(actual, expected, tolerance):
    assert_allclose(actual, expected, rtol=0, atol=tolerance)


def sums(*spectra):
    return np.sort(reduce(np.add.outer, spectra), axis=None)


def radial(momentum):
    return Particle(lambda r: -1 / r + momentum * (momentum + 1) / (2 * r * r), domain=HALF_LINE)


CLOSED_FORMS = {
    "box": (Particle(lambda x: 0, domain=(0, 1)), np.pi**2 * N**2 / 2, JacobiBasis()),
    "bouncer": (Particle(lambda x: x, domain=HALF_LINE), AIRY, LaguerreBasis()),
    "ceiling": (Particle(lambda x: 5 - x, domain=(None, 5)), AIRY, LaguerreBasis()),
    "hydrogen s": (radial(0), -0.5 / N**2, LaguerreBasis()),
    "hydrogen d": (radial(2), -0.5 / (N + 2) ** 2, LaguerreBasis()),
    "rotor": (Particle(lambda x: 0, period=2 * np.pi), (N // 2) ** 2 / 2, FourierBasis()),
}


@pytest.mark.parametrize("name", CLOSED_FORMS)
@pytest.mark.parametrize("by_elements", [True, False])
def test_closed_forms(name, by_elements):
    particle, exact, basis = CLOSED_FORMS[name]
    state = fit_qvi(particle, 0, num_states=5, basis=None if by_elements else basis)
    close(state.energies, exact[:5], 1e-10)


@pytest.mark.parametrize("momentum", [-0.5, -0.3, 0.1, 0.5, 1, 20])
def test_a_centrifugal_barrier_of_any_strength(momentum):
    state = fit_qvi(radial(momentum), 0, num_states=5)
    errors = abs(state.energies + 0.5 / (N[:5] + momentum) ** 2)
    assert (errors <= state.level_errors).all() and state.level_errors.max() < 1e-10


def test_the_polar_angle_of_a_sphere():
    legendre = Particle(lambda angle: -1 / (8 * np.sin(angle) ** 2), domain=(0, np.pi))
    close(fit_qvi(legendre, 0, num_states=4).energies, (N[:4] - 0.5) ** 2 / 2, 1e-8)


def test_hydrogen_has_a_thermal_state_only_while_it_is_cold():
    close(fit_qvi(radial(0), 0.02).free_energy, -0.5 - 0.02 * np.exp(-18.75), 1e-10)
    with pytest.warns(TruncationWarning, match="at the rim"):
        fit_qvi(radial(0), 0.05)
    with pytest.raises(ValueError, match="weight is at that rim"):
        fit_qvi(radial(0), 0.2)


def test_lennard_jones_has_no_mirror_well():
    pair = Particle(lambda r: 4 * (r**-12 - r**-6), mass=500, domain=HALF_LINE)
    close(fit_qvi(pair, 0, num_states=3).energies, [-0.8392, -0.5701, -0.3636], 5e-5)


@pytest.mark.parametrize("strength", [0.3, 5, 40])
def test_torsions_have_mathieus_values(strength):
    even = [special.mathieu_a(order, strength) for order in range(9)]
    odd = [special.mathieu_b(order, strength) for order in range(1, 9)]
    torsion = Particle(lambda x: 2 * strength * np.cos(2 * x), mass=0.5, period=2 * np.pi)
    close(fit_qvi(torsion, 0, num_states=13).energies, np.sort(even + odd)[:13], 1e-9)


@pytest.mark.parametrize("depth, centre", [(10, 0), (10, 300), (1e12, 0)])
def test_a_finite_square_well(depth, centre):
    def mismatch(k, n):
        return k + np.arcsin(k / np.sqrt(2 * depth)) - n * np.pi / 2

    top = min(np.sqrt(2 * depth), 5)
    exact = [optimize.brentq(mismatch, 0, top, (n,), xtol=1e-15) ** 2 / 2 for n in (1, 2, 3)]
    well = Particle(lambda x: np.where(abs(x - centre) < 1, 0, depth))
    close(fit_qvi(well, 0, num_states=3).energies, exact, 1e-10)


def test_a_cusp():
    # The published ground level of p² + √|x|, rescaled to p²/2.
    close(fit_qvi(Particle(lambda x: abs(x) ** 0.5), 0).energies, 1.05961736755 / 2**0.2, 1e-10)


def test_a_step_on_a_ring():
    def mismatch(energy):  # Kronig and Penney's condition, for a state that repeats every period.
        k, q = np.sqrt(2 * energy), np.sqrt(2 * (5 - energy))
        return k * np.tan(k) - q * np.tanh(q)

    ring = Particle(lambda x: np.where(x > 0, 5.0, 0), period=4)
    close(fit_qvi(ring, 0).energies, optimize.brentq(mismatch, 0.1, 1.2, xtol=1e-15), 1e-11)


HARMONIC = N - 0.5


@pytest.mark.parametrize(
    "potential, settings, exact",
    [
        (lambda x, y: 0 * x, {"domain": [(0, 1), (0, 2)]}, sums(N**2, N**2 / 4) * np.pi**2 / 2),
        (lambda x, y: y * y / 2 - x, {"domain": [(None, 0), None]}, sums(AIRY, HARMONIC)),
        (
            lambda r, y: r**-2 + (r * r + y * y) / 2,
            {"domain": [HALF_LINE, None]},
            sums(2 * N + 0.5, HARMONIC),
        ),
        (lambda x, y: y * y / 2, {"period": [2 * np.pi, None]}, sums((N // 2) ** 2 / 2, HARMONIC)),
        (lambda x, y: (x * x + y * y) / 2, {"domain": (-9, 8)}, sums(HARMONIC, HARMONIC)),
    ],
)
def test_each_coordinate_has_its_own_domain(potential, settings, exact):
    state = fit_qvi(Particle(potential, dim=2, **settings), 0, num_states=6)
    errors = abs(state.energies - exact[:6])
    assert (errors < state.level_errors + 1e-11).all() and state.level_errors.max() < 1e-7


def test_two_coupled_rotors():
    def torsion(x):
        return 2 - 2 * np.cos(3 * x)

    # In the sum and difference of the angles, states of zero total momentum have mass 1/2.
    pair = Particle(lambda x, y: torsion(x - y), dim=2, period=2 * np.pi)
    close(
        fit_qvi(pair, 0).energies, 2 * ring_levels(lambda x: torsion(x) / 2, 2 * np.pi, 61)[0], 1e-8
    )


def test_unequal_masses():
    stiffness, masses = np.array([[1, 0.3], [0.3, 1]]), np.array([1, 16])
    frequencies = np.linalg.eigvalsh(stiffness / np.sqrt(np.outer(masses, masses))) ** 0.5
    particle = Particle(lambda x, y: (x * x + y * y) / 2 + 0.3 * x * y, dim=2, mass=masses)
    state = fit_qvi(particle, 0.1)
    close(state.free_energy, 0.1 * np.log(2 * np.sinh(frequencies / 0.2)).sum(), 1e-9)
    close(state.expectation(momentum=lambda p, q: p * p / 2 + q * q / 32), state.energy / 2, 1e-8)


@pytest.mark.parametrize("dim", [1, 2])
@pytest.mark.parametrize("domain", [(1, 3), (1, np.inf), (-20, 9)])
def test_no_function_is_called_outside_the_domain(dim, domain):
    def inside(*x):
        assert np.all((domain[0] < np.array(x)) & (np.array(x) < domain[1]))
        calls.append(np.min(x))
        return 4 * sum((each - 2) ** 2 for each in x)

    calls = []
    state = fit_qvi(Particle(inside, dim=dim, domain=domain), 0)
    assert 0 < state.expectation(inside) < state.energy
    assert min(calls) > domain[0] and not state.density([[domain[0] - 0.01] * dim]).any()


def test_angles_stay_in_their_cell():
    cell = Particle(lambda x: np.sqrt(x * (4 - x)) ** 4, period=4, domain=(0, 4))
    state = fit_qvi(cell, 1)
    close(state.expectation(lambda x: x), 2, 1e-9)
    close(state.density([-1, 0.3]), state.density([3, 8.3]), 1e-12)


@pytest.mark.parametrize(
    "kind", [HermiteBasis, FourierBasis, RingBasis, JacobiBasis, LaguerreBasis]
)
def test_every_basis_is_orthonormal_and_knows_its_slopes(kind):
    nodes, weights = kind._rule(70)
    values, slopes = kind._functions(60, nodes)
    close(values * weights @ values.T, np.eye(60), 1e-12)
    ahead, behind = (kind._functions(60, nodes + step)[0] for step in (1e-7, -1e-7))
    close(slopes, (ahead - behind) / 2e-7, 1e-6 * abs(slopes).max())


def test_a_table_is_the_cubic_spline_through_it():
    x = np.linspace(-8, 8, 30)
    values = np.cosh(x / 2) + 0.3 * x
    frame = pd.DataFrame({"x": x, "v": values}).sample(frac=1, random_state=0)
    by_hand = Particle(interp1d(x, values, kind="cubic"), domain=(-8, 8))
    tabulated = Particle.from_table(frame.x, frame.v)
    close(fit_qvi(tabulated, 0.3).energies, fit_qvi(by_hand, 0.3).energies, 1e-10)
    with pytest.raises(ValueError, match="domain="):
        fit_qvi(Particle(by_hand.potential), 0.3)
    with pytest.warns(TruncationWarning, match="end of the table"):
        fit_qvi(tabulated, 5)


@pytest.mark.parametrize("closed", [False, True])
def test_a_table_of_an_angle(closed):
    x = np.linspace(0, 2 * np.pi, 90, endpoint=closed)
    tabulated = Particle.from_table(x, np.cos(x + 1), period=2 * np.pi, degree=5)
    close(
        fit_qvi(tabulated, 0, num_states=4).energies, ring_levels(np.cos, 2 * np.pi, 41)[:4], 1e-9
    )


@pytest.mark.parametrize("dim", [2, 3])
def test_tables_in_more_dimensions(dim):
    axes = [np.linspace(-7, 7 + k, 9 + k) for k in range(dim)]
    points = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1)
    values = points**2 @ np.arange(1, dim + 1) ** 2 / 2
    on_grid = Particle.from_table(axes, values)
    close(fit_qvi(on_grid, 0).energies, dim * (dim + 1) / 4, 1e-6)
    in_rows = Particle.from_table(points.reshape(-1, dim)[::-1], values.ravel()[::-1])
    close(in_rows.potential_at([[0.3] * dim]), on_grid.potential_at([[0.3] * dim]), 1e-13)


@pytest.mark.parametrize(
    "make, error, cause",
    [
        (lambda: Particle(abs, domain=(1, 0)), ValueError, "low < high"),
        (lambda: Particle(abs, domain=(0, np.nan)), ValueError, "low < high"),
        (lambda: Particle(abs, domain=3), TypeError, "domain"),
        (lambda: Particle(abs, domain=[(0, 1), (0, 1)]), ValueError, "dim=1"),
        (lambda: Particle(abs, mass=[1, 2]), ValueError, "mass.*dim=1"),
        (lambda: Particle(abs, mass=0), ValueError, "mass"),
        (lambda: Particle(abs, period=-1), ValueError, "period"),
        (lambda: Particle(abs, period=1, domain=(0, 2)), ValueError, "one period long"),
        (lambda: Particle.from_table([0, 1, 2], [1, 0, 1]), ValueError, "at least 4"),
        (lambda: Particle.from_table([0, 1, 1, 2], [1, 0, 0, 1]), ValueError, "twice"),
        (lambda: Particle.from_table([0, 1, 2], [1, 0]), ValueError, "one row for each value"),
        (lambda: Particle.from_table(N, N * np.nan), ValueError, "values must be finite"),
        (lambda: Particle.from_table(np.c_[N, N], N), ValueError, "fill a grid"),
        (lambda: Particle.from_table(N, N, period=29), ValueError, "one period apart"),
        (lambda: fit_qvi(radial(0), 0, basis=HermiteBasis(9)), ValueError, "LaguerreBasis"),
        (lambda: fit_qvi(Particle(abs), 0, basis=JacobiBasis()), ValueError, "HermiteBasis"),
    ],
)
def test_errors_name_their_cause(make, error, cause):
    with pytest.raises(error, match=cause):
        make()
