"""Using a particle's state: other temperatures, matrix elements and observables."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from qiskit_adiabatic import load, save
from qiskit_adiabatic.exceptions import AccuracyWarning
from qiskit_adiabatic.thermal import FourierBasis, HermiteBasis, Particle, fit_qvi, relative_entropy
from qiskit_adiabatic.thermal.particles.bases import JacobiBasis

HARMONIC = Particle(lambda x: x * x / 2)
BOX = Particle(lambda x: 0, domain=(0, np.pi))
ROTOR = Particle(lambda x: 0, period=2 * np.pi)


def close(actual, expected, tolerance):
    assert_allclose(actual, expected, rtol=0, atol=tolerance)


@pytest.mark.parametrize("dim", [1, 2])
def test_other_temperatures_need_no_new_fit(dim):
    state = fit_qvi(Particle(lambda *x: sum(np.square(x)) / 2, dim=dim), 0.5)
    for temperature in 0.1, 0.6:
        log_z = -dim * np.log(2 * np.sinh(0.5 / temperature))
        close(state.at(temperature).log_partition_function, log_z, 1e-7)
    hot = state.at(3, tolerance=1)
    kept = np.exp(-state.energies / 3).sum() * (2 * np.sinh(0.5 / 3)) ** dim
    assert 0.3 < hot.missing_weight / (1 - kept) < 1.5
    with pytest.raises(ValueError, match="kept levels leave out"):
        state.at(3)


@pytest.mark.parametrize("basis", [None, HermiteBasis()])
def test_ladder_operators(basis):
    state = fit_qvi(HARMONIC, 0, num_states=6, basis=basis)
    ladder = np.diag(np.sqrt(np.arange(1, 6) / 2), 1)
    x, x_squared = state.matrix_elements([lambda x: x, np.square])
    close(abs(x), ladder + ladder.T, 1e-8)
    close(x_squared.diagonal(), state.energies, 1e-8)
    commutator = 1j * np.subtract.outer(state.energies, state.energies) * x
    close(state.matrix_elements(momentum=lambda p: p), commutator, 1e-8)
    cubes = state.matrix_elements(momentum=lambda p: p**3)
    close(cubes[:3, :3], np.linalg.matrix_power(commutator, 3)[:3, :3], 1e-6)


def test_the_lyman_alpha_radial_integral():
    def hydrogen(momentum):
        radial = Particle(lambda r: (momentum * (momentum + 1) / 2 - r) / r**2, domain=(0, None))
        return fit_qvi(radial, 0, num_states=2)

    s = hydrogen(0)
    close(
        s.expectation([lambda r: 1 / r, lambda r: r**-2, np.log]),
        [1, 2, 1.5 - np.euler_gamma - np.log(2)],
        1e-8,
    )
    close(abs(s.matrix_elements(lambda r: r)[0, 1]), 32 * 2**0.5 / 81, 1e-9)
    r, step = np.linspace(0, 60, 6001, retstep=True)
    overlap = (s.wavefunctions(r)[0] * hydrogen(1).wavefunctions(r)[0]) @ r * step
    close(abs(overlap), 128 * 6**0.5 / 243, 1e-7)


def test_complex_observables():
    state = fit_qvi(Particle(lambda x: (x - 1) ** 2 / 2), 1)
    variance = 0.5 / np.tanh(0.5)
    close(state.expectation(lambda x: np.exp(2j * x)), np.exp(2j - 2 * variance), 1e-9)
    close(state.expectation(momentum=lambda p: np.exp(1j * p)), np.exp(-variance / 2), 1e-8)
    assert isinstance(state.expectation(lambda x: x + 0j), float)
    close(state.expectation([lambda x: x, "IIIII"]), [1, 1], 1e-9)


@pytest.mark.parametrize("basis", [None, JacobiBasis()])
def test_momentum_in_a_box(basis):
    state = fit_qvi(BOX, 3, basis=basis)
    close(state.expectation(momentum=[lambda p: p * p / 2, lambda p: p]), [state.energy, 0], 1e-9)
    ground = state.at(0)
    close(ground.expectation(momentum=lambda p: np.cos(np.pi * p / 2)), 1 / np.pi, 1e-5)
    with pytest.warns(AccuracyWarning, match="not smooth"):
        ground.expectation(momentum=lambda p: p**4)


@pytest.mark.parametrize("basis", [None, FourierBasis()])
def test_a_rotor_has_whole_momenta(basis):
    state, k = fit_qvi(ROTOR, 2, basis=basis), np.arange(-30, 31)
    weights = np.exp(-k * k / 4) / np.exp(-k * k / 4).sum()
    close(state.expectation(momentum=abs), weights @ abs(k), 1e-8)
    close(abs(state.matrix_elements(lambda x: np.exp(1j * x))[0, 1:3]) ** 2, 0.5, 1e-8)
    close(state.grid(2), np.pi * np.array([-0.75, -0.25, 0.25, 0.75]), 1e-12)


def test_relative_entropy_between_meshes():
    cold, warm = fit_qvi(BOX, 1), fit_qvi(BOX, 4)
    close(relative_entropy(cold, warm), (cold.energy - warm.free_energy) / 4 - cold.entropy, 1e-8)


@pytest.mark.parametrize(
    "particle",
    [
        BOX,
        ROTOR,
        Particle(
            lambda r, x: r + np.cos(x), dim=2, domain=[(0, None), None], period=[None, 2 * np.pi]
        ),
    ],
)
def test_a_saved_state_keeps_its_domain(particle, tmp_path):
    state = fit_qvi(particle, 0.1)
    save(state, tmp_path / "state")
    copy = load(tmp_path / "state")
    points = np.outer([-1, 1, 8], np.ones(particle.dim))
    close(copy.at(0.05).density(points), state.at(0.05).density(points), 0)
    with pytest.raises(ValueError, match="read-only"):
        copy.coordinates.lower[0] = 0
