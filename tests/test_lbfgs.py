import numpy as np
from scipy.optimize import Bounds, rosen, rosen_der

from qiskit_adiabatic._lbfgs import Stall, lbfgs

START = np.full(6, -1.0)


def valley(values):
    return rosen(values), rosen_der(values)


def test_the_minimum_is_found_within_any_bounds():
    found = lbfgs(valley, START)
    assert found.converged
    np.testing.assert_allclose(found.values, 1, atol=1e-5)
    bounded = lbfgs(lambda x: (x @ x, 2 * x), np.array([3.0, 3.0]), bounds=Bounds([1, -5], 5))
    np.testing.assert_allclose(bounded.values, [1, 0], atol=1e-8)


def test_a_descent_stops_at_its_first_stall():
    losses = []
    lbfgs(valley, START, report=lambda _, loss: losses.append(loss))
    falls = np.subtract(losses[:-3], losses[3:])
    first = 3 + np.argmax(falls < 0.01 + 0.1 * np.array(losses[3:]))
    found = lbfgs(valley, START, stall=Stall(3, absolute=0.01, relative=0.1))
    assert found.converged and found.num_iterations == first + 1 < len(losses)
    assert found.loss == losses[first]


def test_running_out_of_iterations_is_reported():
    assert lbfgs(valley, START, max_iterations=2)[2:] == (2, False)


def test_no_values_need_no_descent():
    assert lbfgs(lambda values: (1.5, values), np.empty(0))[1:] == (1.5, 0, True)
