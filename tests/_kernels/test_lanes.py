import numba
import numpy as np

from qiskit_adiabatic._kernels import lanes


def test_sincos_and_swap_match_numpy():
    @numba.njit
    def run(angles, out):
        for row in range(len(angles)):
            sine, cosine = lanes.sincos(lanes.load(angles, row))
            lanes.store(out[0], row, sine)
            lanes.store(out[1], row, lanes.swap(cosine, row % 8))

    angles = np.random.default_rng(0).normal(size=(64, 8)) * np.logspace(-8, 6, 64)[:, None]
    out = lanes.aligned_zeros(2, 64)
    run(angles, out)
    swapped = np.take_along_axis(angles, np.arange(8) ^ np.arange(64)[:, None] % 8, axis=1)
    np.testing.assert_allclose(out, [np.sin(angles), np.cos(swapped)], rtol=0, atol=1e-15)
