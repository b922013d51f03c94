"""Dense diagonalisation by blocks, against LAPACK on the whole matrix."""

import numpy as np
import pytest

from qiskit_adiabatic.algebra.diagonalization import diagonalize


@pytest.mark.parametrize("count", [None, 3, 40])
@pytest.mark.parametrize("num_blocks", [1, 2, 120])
@pytest.mark.parametrize("is_mirrored", [False, True])
@pytest.mark.parametrize("unit", [1 + 0j, 1j])
def test_levels_and_vectors(count, num_blocks, is_mirrored, unit):
    rng = np.random.default_rng(0)
    labels = rng.integers(num_blocks, size=60)
    labels = np.append(labels, labels[::-1])
    matrix = rng.normal(size=(120, 120)) + unit * rng.normal(size=(120, 120))
    matrix = (matrix + matrix.conj().T) * (labels == labels[:, None])
    matrix = matrix + matrix[::-1, ::-1] if is_mirrored else matrix
    levels, vectors = diagonalize(matrix, count)
    np.testing.assert_allclose(levels, np.linalg.eigvalsh(matrix)[:count], atol=1e-11)
    np.testing.assert_allclose(matrix @ vectors, vectors * levels, atol=1e-11)
    np.testing.assert_allclose(vectors.conj().T @ vectors, np.eye(len(levels)), atol=1e-12)
    assert np.iscomplexobj(vectors) == (unit == 1j)
