"""The Taylor kernels against a plain NumPy recurrence with many short steps."""

import numpy as np
from numpy.polynomial import Polynomial
from scipy import sparse

from qiskit_adiabatic._kernels import polynomials, products, taylor, taylor_adjoint, taylor_batch
from qiskit_adiabatic._kernels.matrices import Entries, to_rows

RNG = np.random.default_rng(0)
DIM, DURATION = 5, 1.5
MATRICES = RNG.normal(size=(2, DIM, DIM, 2)).view(complex)[..., 0] / 3  # not Hermitian
STARTS, STOPS = np.array([0, 0.3, 0]), np.array([0.3, 1, 1])
OWNERS, FIRSTS = [0, 0, 1], [0, 2]
COEFFS = RNG.normal(size=(3, 4))
START = np.ones(DIM, complex) / DIM**0.5
MOTION = taylor.Motion(np.linalg.norm(MATRICES, 2, axis=(1, 2)), STARTS, STOPS, COEFFS)


def twin(coeffs, duration=DURATION):
    state, h = START, 0.1
    for t in np.arange(10) * h:
        generators = np.zeros((coeffs.shape[1], DIM, DIM), complex)
        for k, start, stop, row in zip(OWNERS, STARTS, STOPS, coeffs, strict=True):
            if start < t + h / 2 < stop:
                local = Polynomial(row)(Polynomial([t - start, h]) / (stop - start)).coef
                generators += -1j * h * duration * local[:, None, None] * MATRICES[k]
        terms = [state]
        for n in range(30):
            terms.append(
                sum(g @ v for g, v in zip(generators, terms[::-1], strict=False)) / (n + 1)
            )
        state = sum(terms)
    return state


def test_advance_and_retreat():
    both = [*MATRICES, *MATRICES.conj().swapaxes(1, 2)]
    entries = [Entries(*np.indices(m.shape).reshape(2, -1), m.ravel()) for m in both]
    operators, size, _ = products.of_entries(entries, DIM)
    work = taylor.new_workspace(MOTION, size)
    work.cursors[:] = FIRSTS
    vector = work.vectors[0].view(complex)[:DIM]
    settings = taylor.Settings(DURATION, 1e-12, 2.0)
    trail = taylor.Trail(np.zeros(101), products.zero_vectors(100, size))
    vector[:] = START
    time, _, count = taylor.advance(operators, MOTION, work, settings, trail, 0.0, 1.0, 1.0, 100)
    assert time == 1
    np.testing.assert_allclose(vector, twin(COEFFS), atol=1e-11)

    vector[:] = costate = np.exp(1j * np.arange(DIM)) / DIM**0.5
    series = products.zero_vectors(taylor.MAX_ORDER + 1, size)
    wanted, slopes, moments = np.array([4, 4]), np.zeros((2, 4)), np.zeros((3, 4))
    walk = (MOTION, work, settings, trail, (0, count))
    taylor_adjoint.retreat(operators, 2, *walk, series, wanted, slopes, moments)
    steps = 1e-5 * np.eye(12).reshape(12, 3, 4)
    expected = [np.vdot(costate, twin(COEFFS + h) - twin(COEFFS - h)).real / 2e-5 for h in steps]
    np.testing.assert_allclose(DURATION * moments.ravel(), expected, atol=1e-8)


def test_a_batch_in_lanes():
    real = [np.kron(m.imag, np.eye(2)) + np.kron(m.real, [[0, 1], [-1, 0]]) for m in MATRICES]
    durations, out = np.linspace(0, 2, 11), np.empty((11, 1, DIM), complex)
    initial = np.tile(START, (11, 1)).view(float)
    firsts, times = np.tile(FIRSTS, (11, 1)), np.ones((11, 1))
    batch = taylor_batch.Batch(firsts, durations, times, initial, out.view(float))
    rows = to_rows(sparse.csr_array(np.hstack(real)))
    assert list(taylor_batch.run_batch(rows, MOTION, batch, 1e-12, 1.0))[-1] == 11
    np.testing.assert_allclose(out[:, 0], [twin(COEFFS, T) for T in durations], atol=1e-11)


def test_the_estimate_of_the_phase():
    sizes = abs(np.polynomial.polynomial.polyval([0.1, 0.5, 0.9], COEFFS.T)).mean(axis=1)
    expected = 3 * np.sum(MOTION.norms[OWNERS] * sizes * (STOPS - STARTS))
    found = taylor.largest_phase(MOTION, np.array([FIRSTS, FIRSTS]), np.array([3.0, 1.0]))
    np.testing.assert_allclose(found, expected)


def test_probes():
    times = np.arange(0.5, 1000) / 1000
    values = RNG.normal(size=(2, 1000))
    assert np.allclose(
        polynomials.mean_and_largest(values), (abs(values).mean(1).max(), abs(values).max())
    )
    worst = []
    for k, start, stop, row in zip(OWNERS, STARTS, STOPS, COEFFS, strict=True):
        inside = (start < times) & (times < stop)
        worst.append(
            abs(Polynomial(row)((times[inside] - start) / (stop - start)) - values[k, inside]).max()
        )
    for factor in 0.999, 1.001:
        is_good = np.ones(3, bool)
        allowed = factor * np.array(worst)
        polynomials.check_probes(
            np.array(OWNERS), STARTS, STOPS, COEFFS, allowed, times, values, is_good
        )
        assert is_good.tolist() == [factor > 1] * 3
