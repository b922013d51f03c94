import math

import numpy as np
import pytest

from qiskit_adiabatic._functions import call_at

X, Y = np.random.default_rng(0).normal(size=(2, 40, 5))


@pytest.mark.parametrize(
    "function",
    [
        lambda x, y: x * np.max([np.sin(x), np.cos(y)]),
        lambda x, y: x * x + 5 * np.exp(-(np.linalg.norm([x, y]) ** 2)),
        lambda x, y: y + np.sum([x, y]),
        lambda x, y: x - np.mean(x) + y,
        lambda x, y: x + 1e-6 * np.min([x, y]),
        lambda x, y: math.cosh(x) if y > 0 else 2,
        lambda x, y: np.where(x > y, x, y),
        lambda x, y: 3,
        lambda x, y: x > y,
    ],
)
def test_values_are_those_of_calls_on_numbers(function):
    expected = np.vectorize(function, otypes=[float])(X, Y)
    np.testing.assert_allclose(call_at(function, X, Y, name="f"), expected, rtol=1e-14)


def test_a_function_of_arrays_is_not_called_for_each_point():
    calls = []
    call_at(lambda x: calls.append(1) or np.sin(x), np.linspace(0, 1, 10_000), name="f")
    assert len(calls) < 20


@pytest.mark.parametrize("count", [1, 3, 50])
def test_a_function_that_takes_only_arrays(count):
    def ramp(x):
        values = np.zeros(len(x))
        values[x > 0] = x[x > 0]
        return values

    x = np.linspace(-1, 1, count)
    np.testing.assert_array_equal(call_at(ramp, x, name="f"), np.maximum(x, 0))


def test_overflow_is_infinite_and_complex_values_need_leave():
    assert call_at(math.exp, np.array([0, 1e4]), name="f").tolist() == [1, math.inf]
    assert call_at(lambda t: 1j * t, np.ones(1), name="f", allow_complex=True) == 1j
    with pytest.raises(TypeError, match="drive must return one real number"):
        call_at(lambda t: 1j * t, np.ones(1), name="drive")
    with pytest.raises(TypeError, match="drive must return one number"):
        call_at(lambda t: [t, t], np.ones(20), name="drive")
