"""The products with Pauli sums and matrices, and the recurrences on them, against plain NumPy."""

import numpy as np
import pytest
from numpy.polynomial import chebyshev
from numpy.testing import assert_allclose
from scipy import sparse

from qiskit_adiabatic._kernels import krylov, products, subsets
from qiskit_adiabatic._kernels.batches import Batches
from qiskit_adiabatic._kernels.matrices import Entries

WEIGHTS = (0.7, -0.2, 1.3)


def random_strings(dim, is_complex, seed=0):
    rng = np.random.default_rng(seed)
    x, z = rng.integers(dim, size=(2, 30))
    x[10:20] = x[:10]  # so that some strings share a flip
    return x, z, rng.normal(size=30) + (1j * rng.normal(size=30) if is_complex else 0)


def matrix_of(strings, dim):
    matrix, rows = np.zeros((dim, dim), strings[2].dtype), np.arange(dim)
    for x, z, c in zip(*strings, strict=True):
        matrix[rows, rows ^ x] += c * (-1.0) ** np.bitwise_count(rows & z)
    return matrix


def forms():
    real, imaginary = random_strings(256, False), random_strings(16, True)
    rng = np.random.default_rng(1)
    scattered = sparse.random_array((37, 37), density=0.1, format="csr", rng=rng)
    full = rng.normal(size=(37, 37)) + 1j * rng.normal(size=(37, 37))
    some = full * (rng.random((37, 37)) < 0.1)
    entries = Entries(*np.nonzero(some), some[some != 0])
    hermitian = full + full.conj().T
    return {
        "real strings": (products.of_real_strings(real, 256), matrix_of(real, 256)),
        "strings": (products.of_strings([imaginary], 16), matrix_of(imaginary, 16)),
        "rows": (products.of_real_sparse(scattered), scattered.toarray()),
        "slices": (products.of_entries([entries], 37), some),
        "packed": (products.of_dense([hermitian], 37), hermitian),
        "function": (products.of_functions([full.dot], (37,)), full),
    }


@pytest.mark.parametrize(
    "form", ["real strings", "strings", "rows", "slices", "packed", "function"]
)
def test_every_form_multiplies_as_its_matrix_does(form):
    prepared, matrix = forms()[form]
    floats = products.zero_vectors(2, prepared.size)
    v, out = floats.view(matrix.dtype)[:, : len(matrix)]
    for vector, seed in (v, 0), (out, 1):
        np.random.default_rng(seed).random(out=vector.view(float))
    expected = WEIGHTS[0] * matrix @ v + WEIGHTS[1] * v + WEIGHTS[2] * out
    prepared.runner(krylov.apply)(*floats, WEIGHTS)
    assert_allclose(out, expected, atol=1e-12)


def symmetric(dim):
    matrix = sparse.random_array((dim, dim), density=0.2, rng=np.random.default_rng(0))
    return sparse.csr_array(matrix + matrix.T)


def test_the_filter_is_a_chebyshev_polynomial():
    matrix, v = symmetric(30), np.random.default_rng(1).normal(size=30)
    levels, vectors = np.linalg.eigh(matrix.toarray())
    factors = chebyshev.Chebyshev.basis(6, domain=[-1, 7])(levels)
    expected = vectors @ (factors * (v @ vectors))
    krylov.chebyshev(products.of_real_sparse(matrix).operators, v, np.zeros(30), 6, -1.0, 7.0)
    assert_allclose(v, expected, atol=1e-11)


def test_lanczos_steps_tridiagonalise():
    matrix, pair = symmetric(30), np.zeros((2, 30))
    pair[0] = 30**-0.5
    powers = [np.linalg.matrix_power(matrix.toarray(), n) @ pair[0] for n in range(5)]
    basis = np.linalg.qr(np.transpose(powers))[0]
    expected = basis.T @ matrix @ basis
    alphas, betas = np.zeros((2, 5))
    for start, stop in (0, 3), (3, 5):
        rows = products.of_real_sparse(matrix).operators
        assert krylov.lanczos_steps(rows, pair, alphas, betas, start, stop) == stop
    assert_allclose(alphas, expected.diagonal(), atol=1e-10)
    assert_allclose(betas[:4], abs(expected.diagonal(1)), atol=1e-10)


@pytest.mark.parametrize("unit", [1, 1j])
def test_orthonormalising_is_a_qr_decomposition(unit):
    parts = np.random.default_rng(0).normal(size=(2, 6, 20))
    rows = parts[0] + unit * parts[1]
    rows[4] = rows[0] + 1e-9 * rows[4]
    rows[5] = rows[1] - rows[2]
    basis, triangle = rows.copy(), np.zeros((6, 6), rows.dtype)
    for row in range(6):
        triangle[row, row] = krylov.orthonormalize(basis, row, 2, triangle[row])
    assert triangle[5, 5] == 0
    assert_allclose(basis[:5] @ basis[:5].conj().T, np.eye(5), atol=1e-14)
    assert_allclose(triangle @ basis, rows, atol=1e-13)


@pytest.mark.parametrize("form", ["rows", "strings"])
def test_batches_treat_each_vector_apart(form):
    dim, rng = 2**14, np.random.default_rng(0)  # several chunks
    diagonal = np.arange(dim)
    x, z, c = strings = random_strings(dim, False)
    values = c[:, None] * (-1.0) ** np.bitwise_count(diagonal & z[:, None])
    places = np.tile(diagonal, len(x)), (diagonal ^ x[:, None]).ravel()
    matrix = sparse.csr_array((values.ravel(), places))
    is_sparse = form == "rows"
    batches = Batches(
        products.of_real_sparse(matrix) if is_sparse else products.of_real_strings(strings, dim)
    )
    vectors = batches.zeros(4)
    rng.random(out=vectors)
    v, out, probes = vectors[0], vectors[1], vectors[2:]
    weights = rng.normal(size=(3, batches.width))
    expected = weights[0] * (matrix @ v) + weights[1] * v + weights[2] * out
    assert_allclose(batches.multiply(v, out, weights), (v * expected).sum(axis=0))
    expected -= weights[0] * v
    norms, overlaps = batches.subtract(out, weights[0], v, probes)
    assert_allclose(out, expected, atol=1e-11)
    assert_allclose(norms, np.linalg.norm(expected, axis=0))
    assert_allclose(overlaps, (probes * v).sum(axis=1))


def test_rows_between_some_states_are_a_submatrix():
    x, z, c = random_strings(64, False)
    order = np.argsort(x)
    flips, starts = np.unique(x[order], return_index=True)
    states = np.flatnonzero(np.random.default_rng(0).random(64) < 0.4).astype(np.int32)
    places = np.full(64, -1, np.int32)
    places[states] = range(len(states))
    expected = matrix_of((x, z, c), 64)[np.ix_(states, states)]
    count = subsets.count_entries(flips, states, places)
    assert count == np.count_nonzero(expected)
    firsts, columns = np.zeros(len(states) + 1, np.int32), np.zeros(count + 1, np.int32)
    values = np.zeros(count + 1)
    groups = flips, np.append(starts, 30).astype(np.uint64), z[order], c[order]
    subsets.fill_rows(groups, states, places, firsts, columns, values)
    assert_allclose(sparse.csr_array((values[:-1], columns[:-1], firsts)).toarray(), expected)
