from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from qiskit_adiabatic.thermal import ForceField
from tests.thermal.fields.random_fields import random_field


def test_derivative_tensors_carry_their_factorials():
    rng = np.random.default_rng(0)
    cubic, quartic = (
        sum(tensor.transpose(order) for order in permutations(range(tensor.ndim)))
        for tensor in (rng.normal(size=(3,) * 3), rng.normal(size=(3,) * 4))
    )
    q = rng.normal(size=3)
    expected = [1, 2, 3] @ q**2 / 2 + cubic @ q @ q @ q / 6 + quartic @ q @ q @ q @ q / 24
    field = ForceField.from_derivatives([1, 2, 3], cubic, quartic)
    assert field.potential(q) == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize("shape", [(1,), (2,), (5,), (2, 3), (4, 4)])
def test_the_lattice_has_its_textbook_potential(shape):
    phi = np.random.default_rng(0).normal(size=shape)
    gradient = sum(((np.roll(phi, 1, axis) - phi) ** 2).sum() for axis in range(len(shape)))
    expected = gradient / 2 + np.sum(-0.7 * phi**2 / 2 + 3 * phi**4 / 24)
    assert ForceField.phi4(shape, -0.7, 3).potential(phi.ravel()) == pytest.approx(expected)


@given(st.integers(0, 10**6))
def test_a_substitution_and_a_gaussian_average_agree_with_plain_sums(seed):
    rng = np.random.default_rng(seed)
    potential = random_field(seed).potential
    size = potential.num_variables
    matrix, shift = rng.normal(size=(size, size)), rng.normal(size=size)
    nodes, weights = np.polynomial.hermite_e.hermegauss(4)
    chosen = np.indices([4] * size).reshape(size, -1).T
    y, weights = nodes[chosen], (weights / weights.sum())[chosen].prod(axis=1)
    points = shift + y @ matrix.T
    values = potential(points)
    rounding = 1e-11 * abs(values).max()
    np.testing.assert_allclose(potential.substitute(matrix, shift)(y), values, atol=rounding)
    mean, slope, curvature = potential.gaussian_averages(shift, matrix @ matrix.T)
    slopes = np.array([potential.value_and_gradient(point)[1] for point in points])
    np.testing.assert_allclose(mean, weights @ values, atol=rounding)
    np.testing.assert_allclose(slope, weights @ slopes, atol=rounding)
    # Stein's lemma relates the mean derivatives to moments.
    np.testing.assert_allclose(slope @ matrix, weights * values @ y, atol=rounding)
    np.testing.assert_allclose(curvature @ matrix, slopes.T * weights @ y, atol=rounding)


def test_tables_as_users_hold_them():
    series = pd.Series([0.5, 0.25], [(1, 0), (0, 0)])
    for terms in series, [([0, 1], 0.5), (np.array([0.0, 0.0]), np.float32(0.25))]:
        assert ForceField(pd.Series([1, 2]), terms).terms == {(0, 0): 0.25, (0, 1): 0.5}


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: ForceField([1, 2], {(0, 2): 1}), r"term \(0, 2\) .* at most 1"),
        (lambda: ForceField([1, 2], {(0, -1): 1}), "at least 0"),
        (lambda: ForceField([1, 2], {(0, 0, 1): 1, (0, 1, 0): 1}), "repeats the term"),
        (lambda: ForceField([1, -2]), "mode 1 is zero or imaginary"),
        (lambda: ForceField([1, 2j]), "mode 1 is zero or imaginary"),
        (lambda: ForceField([1, 1], {(0, 1): 1.5}), "imaginary frequency"),
        (lambda: ForceField([1], {(0, 0, 0): np.nan}), "finite"),
        (lambda: ForceField(np.ones(101)), "limit of 100"),
        (lambda: ForceField.phi4(8, 0, 0), "zero or imaginary"),
        (lambda: ForceField.phi4((10**6, 10**6), 1, 1), "limit of 100"),
        (
            lambda: ForceField.from_derivatives([1, 1], np.eye(1, 8, 1).reshape(2, 2, 2)),
            "symmetric",
        ),
    ],
)
def test_errors_name_their_cause(make, cause):
    with pytest.raises(ValueError, match=cause):
        make()
