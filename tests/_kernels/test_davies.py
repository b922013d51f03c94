import numpy as np
from numpy.testing import assert_allclose

from qiskit_adiabatic._kernels.davies import add_jumps, sum_of_squares


def test_the_kernels_equal_sums_over_explicit_jump_operators():
    rng, dim = np.random.default_rng(0), 5
    targets, sources = np.divmod(rng.permutation(dim**2), dim)
    firsts = np.array([0, 1, 2, 5, 13, 14, 25])
    elements, rho = (rng.normal(size=(*shape, 2)) @ [1, 1j] for shape in [(25, 3), (dim, dim)])
    rates, weights = rng.random(6), rng.normal(size=(6, 2)) @ [1, 1j]
    jumps = np.zeros((6, 3, dim, dim), complex)
    jumps[np.repeat(np.arange(6), np.diff(firsts)), :, targets, sources] = elements

    out = np.ones((dim, dim), complex)
    add_jumps(targets, sources, firsts, elements, rates, rho, out)
    assert_allclose(out, 1 + np.einsum("g,gnab,bd,gncd->ac", rates, jumps, rho, jumps.conj()))
    squares = np.einsum("g,gnab,gnad->bd", weights, jumps.conj(), jumps)
    assert_allclose(sum_of_squares(targets, sources, firsts, elements, weights, dim), squares)
