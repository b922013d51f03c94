"""Parameter expressions, against Qiskit's own binding and against central differences."""

import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter, ParameterVector

from qiskit_adiabatic.dynamics.systems.parameters import Expressions, as_values, union

a, b = Parameter("a"), Parameter("b")
ENTRIES = [
    0.5,
    b,
    a * b / (1 + a**2),
    (2 * a).log() - a.log() + a.sin() * b.cos() - b.tan(),
    a.arcsin() + b.arccos() * a.arctan(),
    a**b + 2**a + (-(b**2)).exp(),
    (a - 1).abs() * (b - 1).sign(),
    (1j * a * b).exp().conjugate() * (a + 1j * b).abs(),
    (1j * a).sin() + (1j * b).cos() + (1j * a).exp().abs(),
    a - a + 1,
]


def by_qiskit(row):
    values = {a: row[0], b: row[1]}
    return [e if e == 0.5 else e.bind(values, True).numeric() for e in ENTRIES]


def test_values_agree_with_qiskit():
    rows = np.random.default_rng(0).uniform(0.1, 0.9, (5, 2))
    values = Expressions(ENTRIES).complex_values(rows)
    np.testing.assert_allclose(values, [by_qiskit(row) for row in rows], atol=1e-13)


@pytest.mark.parametrize("factor", [1, -1j])
def test_gradients_agree_with_central_differences(factor):
    row, weights = np.array([0.3, 0.7]), np.random.default_rng(0).normal(size=len(ENTRIES))
    changes = [np.subtract(by_qiskit(row + h), by_qiskit(row - h)) for h in 1e-6 * np.eye(2)]
    expected = (factor * np.array(changes)).real @ weights / 2e-6
    gradient = Expressions(ENTRIES).pull_back(row[None], weights[None], factor)
    np.testing.assert_allclose(gradient[0], expected, atol=1e-7)


def test_parameters_are_in_qiskits_order():
    parameters = [*ParameterVector("s", 12), Parameter("s2"), Parameter("s10"), Parameter("T"), a]
    circuit = QuantumCircuit(1)
    for parameter in parameters:
        circuit.rx(parameter, 0)
    assert union(parameters) == tuple(circuit.parameters)


def test_values_by_name_vector_and_batch():
    s = ParameterVector("s", 2)
    table = as_values((a, *s), {"a": [1, 2, 3], s: [4, 5]})
    np.testing.assert_array_equal(table, [[1, 4, 5], [2, 4, 5], [3, 4, 5]])


@pytest.mark.parametrize(
    "values, message",
    [
        ({a: 1}, "leaves out b"),
        ({a: 1, b: 1, "c": 1}, "names c"),
        ({a: [1, 2], b: [1, 2, 3]}, "one length"),
        ({a: np.nan, b: 1}, "value of a must be finite"),
        ([1, 2, 3], r"shape \(2,\)"),
    ],
)
def test_bad_values_are_named(values, message):
    with pytest.raises(ValueError, match=message):
        as_values((a, b), values)
