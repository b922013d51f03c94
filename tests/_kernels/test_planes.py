"""The plane rotations against a plain NumPy twin."""

import numpy as np
from scipy import sparse
from scipy.optimize import approx_fprime

from qiskit_adiabatic._kernels.planes import PlaneRotations, WeightedEnergy

RNG = np.random.default_rng(0)
PLANES = [RNG.permutation(6)[: 2 * count].reshape(-1, 2) for count in (1, 2, 3)]
MATRIX = np.cov(RNG.normal(size=(6, 9)))
START, WEIGHTS = RNG.normal(size=(6, 11)), np.tile(RNG.random(11), (6, 1))
AXES, ANGLES = np.array([2, 0, 1, 2]), RNG.normal(size=4)
ROTATIONS = PlaneRotations(PLANES, sparse.csr_array(MATRIX))


def twin_states(axes, angles):
    states = START.copy()
    for axis, angle in zip(axes, angles, strict=True):
        i, j = PLANES[axis].T
        turned = (states[i] + 1j * states[j]) * np.exp(0.5j * angle)
        states[i], states[j] = turned.real, turned.imag
    return states


def twin_energy(angles, axes):
    states = twin_states(axes, angles)
    return np.sum(WEIGHTS * states * (MATRIX @ states))


def test_the_states():
    np.testing.assert_allclose(ROTATIONS.advance(AXES, ANGLES, START), twin_states(AXES, ANGLES))


def test_the_energy_its_slopes_and_those_of_new_rotations():
    places = np.array([0, 2, 4])
    expected = [twin_energy(ANGLES, AXES), *approx_fprime(ANGLES, twin_energy, 1e-7, AXES)]
    for place in places:
        for axis in range(len(PLANES)):
            longer = np.insert(AXES, place, axis)
            expected.append(
                approx_fprime(np.insert(ANGLES, place, 0), twin_energy, 1e-7, longer)[place]
            )
    out = WeightedEnergy(ROTATIONS, START, WEIGHTS)(AXES, ANGLES, places)
    np.testing.assert_allclose(out, expected, atol=1e-5)
