import numpy as np
import pytest
from scipy.special import logsumexp

from qiskit_adiabatic import load, save
from qiskit_adiabatic.thermal import ForceField, Particle, fit_qvi, relative_entropy
from tests.thermal.fields.molecules import acetonitrile, water
from tests.thermal.fields.random_fields import plain_hamiltonian, product_matrix, trial

COUPLED = ForceField(
    [1, 1.9], {(1,): 0.2, (0, 1): 0.3, (0, 0, 1): 0.1, (0, 0, 0, 0): 0.05, (1, 1, 1, 1): 0.03}
)


def test_water_has_its_computed_levels():
    state = fit_qvi(water(), 200, num_states=6, tolerance=1e-7)
    np.testing.assert_allclose(state.energies[0], 4635.110, atol=1e-3)
    gaps = [1606.705, 3179.578, 3685.723, 3781.593, 4714.817]
    np.testing.assert_allclose(state.gaps, gaps, atol=1e-3)
    assert state.labels == ("0", "v0", "2v0", "v1", "v2", "3v0")


def test_water_agrees_with_the_fit_of_a_particle():
    field = water()
    particle = Particle(
        lambda *q: field.potential(np.stack(q, axis=-1)), dim=3, mass=1 / field.frequencies
    )
    levels = [fit_qvi(each, 200, num_states=6).energies for each in (field, particle)]
    np.testing.assert_allclose(*levels, rtol=0, atol=0.01)


def test_acetonitrile_has_the_levels_of_avila_and_carrington():
    state = fit_qvi(acetonitrile(), 50, num_states=7)
    np.testing.assert_allclose(state.energies[0], 9837.407, rtol=0, atol=0.01)
    gaps = [360.991, 360.991, 723.181, 723.181, 723.827, 900.66]
    np.testing.assert_allclose(state.gaps, gaps, rtol=0, atol=0.01)
    assert state.labels[-1] == "v3"


@pytest.mark.parametrize("seed", [0, 4, 6, 12, 25, 51, 62, 70, 76, 84, 1008, 1199])
def test_claimed_errors_bound_the_true_ones(seed):
    assert trial(seed).max() < 1


@pytest.mark.parametrize("temperature", [0, 0.3, 50])
def test_a_quadratic_field_of_64_modes_is_exact(temperature):
    rng = np.random.default_rng(0)
    frequencies, forces = rng.uniform(1, 3, 64), rng.normal(size=64)
    bonds = np.triu(rng.normal(0, 0.04, (64, 64)), 1)
    terms = {(i, j): bonds[i, j] for i, j in np.argwhere(bonds)} | dict(enumerate(forces))
    hessian = np.diag(frequencies) + bonds + bonds.T
    modes = np.sqrt(np.sort(np.linalg.eigvals(frequencies[:, None] * hessian).real))
    center = -np.linalg.solve(hessian, forces)
    free_energy = forces @ center / 2 + modes.sum() / 2
    if temperature:
        free_energy += temperature * np.log1p(-np.exp(-modes / temperature)).sum()
    field = ForceField(frequencies, terms)
    state = fit_qvi(field, temperature)
    assert state.free_energy == pytest.approx(free_energy, abs=1e-9)
    np.testing.assert_allclose(state.gaps[:5], modes[:5], atol=1e-11)
    assert state.expectation({7: 1}) == pytest.approx(center[7], abs=1e-11)
    squares = {(mode, mode): value / 2 for mode, value in enumerate(frequencies)}
    energy = state.expectation(field.potential.to_terms()) + state.expectation(momentum=squares)
    assert energy == pytest.approx(state.energy, abs=1e-8)
    warm, warmer = state.at(2), state.at(2 + 1e-6)
    assert (warmer.energy - warm.energy) / 1e-6 == pytest.approx(warm.heat_capacity, rel=1e-5)


def test_averages_and_matrix_elements_match_a_plain_basis():
    levels, vectors = np.linalg.eigh(plain_hamiltonian(COUPLED, 26).toarray())
    weights = np.exp(-levels / 0.4 - logsumexp(-levels / 0.4))
    state = fit_qvi(COUPLED, 0.4, tolerance=1e-10)
    assert state.log_partition_function == pytest.approx(logsumexp(-levels / 0.4), abs=1e-8)
    true_missing = weights[state.num_states :].sum()
    assert true_missing < 1e-10 and 1 / 30 < state.missing_weight / true_missing < 30
    terms = {(0,): 1.0, (0, 1): 2.0}
    for phase, given in (1, {"observable": lambda a, b: a + 2 * a * b}), (1j, {"momentum": terms}):
        matrix = vectors.T @ product_matrix(terms, 2, 26, phase=phase) @ vectors
        assert state.expectation(**given) == pytest.approx(weights @ matrix.diagonal(), abs=1e-6)
        found = state.matrix_elements(**given)[:6, :6]
        signs = np.sign((found[0] / matrix[0, :6]).real)
        signs[0] = 1
        np.testing.assert_allclose(signs[:, None] * found * signs, matrix[:6, :6], atol=1e-4)


def test_a_state_cools_saves_and_loads(tmp_path):
    state = fit_qvi(COUPLED, 0.4)
    assert state.at(0.2).free_energy == pytest.approx(fit_qvi(COUPLED, 0.2).free_energy, abs=1e-5)
    excess = state.at(0.2).energy - 0.4 * state.at(0.2).entropy - state.free_energy
    assert relative_entropy(state.at(0.2), state) == pytest.approx(excess / 0.4)
    with pytest.raises(ValueError, match="kept levels leave out"):
        state.at(2)
    for each in state, fit_qvi(ForceField([1, 2]), 3):
        save(each, tmp_path / "state")
        loaded = load(tmp_path / "state")
        assert repr(loaded) == repr(each) and loaded.labels == each.labels
        assert loaded.expectation({(0, 0): 1}) == each.expectation({(0, 0): 1})


def test_a_double_well_resolves_its_doublet():
    field = ForceField([1], {(0, 0): -6.5, (0, 0, 0, 0): 1})
    state = fit_qvi(field, 0, num_states=4, tolerance=1e-10)
    published = [-6.64272703, -6.64062823, -2.45118605, -2.3155705]  # NumberDB
    np.testing.assert_allclose(state.energies, published, rtol=0, atol=1e-7)


@pytest.mark.parametrize("cubic", [0.1, 0.3])
def test_a_hole_of_the_polynomial_raises(cubic):
    with pytest.raises(ValueError, match="hole of the polynomial"):
        fit_qvi(ForceField([1], {(0, 0, 0): cubic}), 0, num_states=2)


def test_a_deeper_well_out_of_reach_is_not_passed_over():
    field = ForceField([1, 1], {(0, 0, 0): -0.02, (0, 0, 0, 0): 1.9e-4, (1, 1, 1, 1): 0.1})
    with pytest.raises(ValueError, match="another well at"):
        fit_qvi(field, 0.1)


def test_what_cannot_be_done_is_named():
    with pytest.raises(ValueError, match="Use thermodynamics or sample_paths"):
        fit_qvi(acetonitrile(), 2000)
    with pytest.raises(TypeError, match="must be a polynomial"):
        fit_qvi(COUPLED, 0).expectation(lambda a, b: np.exp(a))
