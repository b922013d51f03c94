"""The gradients that Adam follows, against finite differences of the paper's losses."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from qiskit.quantum_info import random_hermitian
from scipy.special import log_softmax

from qiskit_adiabatic.thermal import HermiteBasis, Particle, fit_qml, fit_qvi, sample_paths
from qiskit_adiabatic.thermal.particles.matrices import gauss_rules
from qiskit_adiabatic.thermal.particles.variational.energy import hamiltonian
from qiskit_adiabatic.thermal.paths.endpoints import Endpoints

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
WELL = Particle(lambda x: x**4 / 16 - x**2 / 2 - x)
COUNT, C_PERP, TEMPERATURE = 3, 7.0, 2.0
OPTIONS = {"num_states": COUNT, "method": "adam", "c_perp": C_PERP, "num_steps": 2}


@pytest.fixture
def steps(monkeypatch):
    """Replace Adam by a random step, to a point where no term vanishes, and record what it gets."""
    seen = []

    class Recorder:
        def __init__(self, flat, *args, **kwargs):
            self.flat = flat

        def step(self, gradient):
            seen.append((self.flat.copy(), gradient))
            self.flat += 0.1 * np.random.default_rng(0).random(len(self.flat))

    monkeypatch.setattr("qiskit_adiabatic.thermal.particles.optimize.Adam", Recorder)
    return seen


def check(state, step, loss):
    """Compare every component: coefficients, then logits, then the flow."""
    point, gradient = step
    size = np.ascontiguousarray(state.vectors).view(float).size

    def penalized(flat):
        coefficients, logits, flow = np.split(flat, [size, size + COUNT])
        vectors = coefficients.view(state.vectors.dtype).reshape(-1, COUNT)
        vectors = vectors / np.linalg.norm(vectors, axis=0)
        penalty = C_PERP * np.sum(abs(np.triu(vectors.conj().T @ vectors, 1)) ** 2)
        space = state.basis.with_parameters(flow) if len(flow) else None
        return loss(space, vectors, log_softmax(logits)) + penalty

    shifts = 1e-6 * np.eye(len(point))
    differences = [(penalized(point + h) - penalized(point - h)) / 2e-6 for h in shifts]
    assert abs(gradient[: size + COUNT]).min() > 1e-5
    assert_allclose(gradient, differences, rtol=1e-6, atol=1e-6)


def free_energy(matrix, vectors, log_p):
    return np.exp(log_p) @ (np.diag(vectors.conj().T @ matrix @ vectors).real + TEMPERATURE * log_p)


def test_a_complex_operator(steps):
    matrix = random_hermitian(5, seed=0).data
    state = fit_qvi(matrix, TEMPERATURE, **OPTIONS)
    check(state, steps[1], lambda _, *rest: free_energy(matrix, *rest))


def test_a_particle_with_a_flow(steps):
    state = fit_qvi(WELL, TEMPERATURE, basis=HermiteBasis(6), **OPTIONS)
    rules = gauss_rules(state.basis, 1.4, 24)
    check(state, steps[1], lambda space, *rest: free_energy(hamiltonian(WELL, space, rules), *rest))


def test_the_likelihood(steps):
    paths = sample_paths(WELL, TEMPERATURE, num_paths=40_000, seed=0)
    state = fit_qml(paths, basis=HermiteBasis(6), p_perp=1e-3, batch_size=50, seed=1, **OPTIONS)
    pairs, trace = paths.endpoints().reshape(-1, 2, 1), Endpoints(paths, False).trace
    batch = pairs[np.random.default_rng(1).integers(len(pairs), size=(2, 50))[1]]

    def loss(space, vectors, log_p):
        left, right = (space.values(batch[:, end]) @ vectors for end in (0, 1))
        return -(left * right).mean(axis=0) / trace @ (log_p - np.log(1e-3))

    check(state, steps[1], loss)
