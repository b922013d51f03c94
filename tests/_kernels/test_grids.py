"""The sum over one coordinate against einsum."""

import numpy as np
from numpy.testing import assert_allclose

from qiskit_adiabatic._kernels.grids import sum_over_axis


def test_the_sum_over_an_axis():
    rng = np.random.default_rng(0)
    pairs, matrices = rng.normal(size=(4, 4, 11)), rng.normal(size=(5, 5, 3, 11))
    pairs, matrices = pairs + pairs.swapaxes(0, 1), matrices + matrices.swapaxes(0, 1)
    heads, tails = rng.integers(4, size=9), rng.integers(5, size=9)
    out = np.empty((9, 9, 3))
    sum_over_axis(pairs, heads, matrices, tails, out)
    picked = pairs[np.ix_(heads, heads)], matrices[np.ix_(tails, tails)]
    assert_allclose(out, np.einsum("rcq,rclq->rcl", *picked), atol=1e-13)
