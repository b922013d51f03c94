"""Matrix-free products and the block eigensolver, against dense linear algebra."""

from functools import cache

import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from qiskit.quantum_info import SparsePauliOp, random_hermitian, random_pauli_list
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, aslinearoperator, eigsh

from benchmarks.spin_chains import chain
from qiskit_adiabatic.algebra import Hermitian, as_hermitian
from qiskit_adiabatic.linalg import (
    DegeneracyError,
    LevelSolver,
    MatrixFree,
    eigensolver,
    lowest_levels,
    searches,
)
from qiskit_adiabatic.linalg.lanczos import Lanczos, bounds, ground_weight


def ladder(dim):
    return sparse.diags_array(
        [np.ones(dim - 1), np.arange(dim), np.ones(dim - 1)], offsets=[-1, 0, 1]
    )


OPERATORS = {
    "ising": chain(9, ZZ=-1, X=-1),
    "ordered": chain(9, ZZ=-1, X=-0.15),  # its lowest two are 1e-7 apart
    "heisenberg": chain(9, True, XX=1, YY=1, ZZ=1),
    "ferromagnet": chain(9, XX=-1, YY=-1, ZZ=-1),
    "complex": chain(9, True, XY=1, YX=-1, ZZ=0.5, Y=0.1),
    "ring": chain(10, True, ZZ=-1, X=-1),
    "tilted": chain(9, True, ZZ=1, X=0.7, Z=0.3),
    "diagonal": chain(9, ZZ=-1),
    "cluster": chain(9, X=-1, ZZ=1e-5),
    "offset": chain(9, ZZ=-1, X=-1, I=1e5),
    "tiny": 1e-12 * chain(9, ZZ=-1, X=-1),
    "huge": 1e12 * chain(9, ZZ=-1, X=-1),
    "penalty": chain(9, ZZ=1000, Z=2000, X=1),
    "isolated": sparse.diags_array(np.append(-1000, np.linspace(0, 1, 499))),
    "projector": sparse.diags_array(np.append(0.0, np.ones(499))),
    "one qubit of nine": SparsePauliOp("IIIIXIIII"),
    "zero": 0 * chain(9, Z=1),
    "sparse": ladder(700),
    "dense": random_hermitian(20, seed=0),
}


@given(st.integers(1, 11), st.integers(1, 40), st.integers(0, 2**20))
def test_pauli_products_match_qiskit(n, terms, seed):
    rng = np.random.default_rng(seed)
    operator = SparsePauliOp(random_pauli_list(n, terms, seed, phase=False), rng.normal(size=terms))
    vectors = rng.normal(size=(2**n, 3)) + 1j * rng.normal(size=(2**n, 3))
    free, matrix = MatrixFree(as_hermitian(operator)), operator.to_matrix(sparse=True)
    for v in vectors, vectors.real, vectors[:, 0]:
        np.testing.assert_allclose(free @ v, matrix @ v, atol=1e-12)


def test_products_with_shared_tiles_on_threads():
    operator = chain(16, True, XX=1, YY=1, ZZ=1, X=0.3)
    v = np.random.default_rng(0).normal(size=2**16)
    free = MatrixFree(as_hermitian(operator))
    assert free.dtype == float
    np.testing.assert_allclose(free @ v, operator.to_matrix(sparse=True) @ v, atol=1e-12)


@pytest.fixture(params=["whole space", "sectors"])
def splitting(request, monkeypatch):
    """Also split operators that are small enough for a dense matrix to check."""
    if request.param == "sectors":
        monkeypatch.setattr(eigensolver, "_MIN_SPLIT_DIM", 0)
        monkeypatch.setattr(searches, "SMALL_DIM", 64)


@cache
def hermitian(name):
    return as_hermitian(OPERATORS[name])


@pytest.mark.usefixtures("splitting")
@pytest.mark.parametrize("count", [1, 7])
@pytest.mark.parametrize("name", OPERATORS)
def test_lowest_levels_are_whole_multiplets(name, count):
    operator = hermitian(name)
    exact = operator.eigh[0]
    scale = np.ptp(exact) + 1e-3 * abs(exact).max()
    levels = lowest_levels(operator, count)
    energies, vectors, found = levels.energies, levels.vectors, len(levels.energies)
    assert found >= count
    assert found == len(exact) or exact[found] - exact[found - 1] > 1e-10 * np.ptp(exact)
    assert (np.diff(exact[count - 1 : found]) <= levels.tie).all()
    np.testing.assert_allclose(energies, exact[:found], rtol=0, atol=1e-10 * scale)
    np.testing.assert_allclose(vectors.conj().T @ vectors, np.eye(found), atol=1e-11)
    np.testing.assert_allclose(operator.matrix @ vectors, vectors * energies, atol=2e-10 * scale)
    assert np.iscomplexobj(vectors) == operator.matrix.imag.any()


@pytest.mark.usefixtures("splitting")
@pytest.mark.parametrize("name", OPERATORS)
def test_a_multiplet_may_be_cut(name):
    operator = hermitian(name)
    exact = operator.eigh[0]
    scale = np.ptp(exact) + 1e-3 * abs(exact).max()
    levels = LevelSolver([operator]).solve([1], 4, whole=False)
    np.testing.assert_allclose(levels.energies, exact[:4], rtol=0, atol=1e-10 * scale)
    images = operator.matrix @ levels.vectors
    np.testing.assert_allclose(images, levels.vectors * levels.energies, atol=2e-10 * scale)
    assert not levels.is_whole or exact[4] - exact[3] > 1e-10 * np.ptp(exact)


@pytest.mark.parametrize("seed", range(40))
def test_planted_multiplets_and_clusters_are_found(seed):
    rng, dim = np.random.default_rng(seed), 400
    low = np.repeat(rng.random(6), rng.integers(1, 6, 6))
    low += rng.choice([0, 0, 1e-8, 1e-5]) * rng.normal(size=len(low))
    exact = np.sort(np.append(low, 1 + rng.choice([1, 30]) * rng.random(dim - len(low))))
    exact = (exact + rng.choice([0, 1e3])) * rng.choice([1e-6, 1, 1e6])
    turns = np.linalg.qr(rng.normal(size=(dim // 4, 4, 4)))[0]
    rotation = sparse.block_diag(turns, "csr")
    operator = as_hermitian(rotation @ sparse.diags_array(rng.permutation(exact)) @ rotation.T)
    count = int(rng.integers(1, 12))
    levels = lowest_levels(operator, count)
    found = len(levels.energies)
    np.testing.assert_allclose(levels.energies, exact[:found], rtol=0, atol=2e-10 * np.ptp(exact))
    assert found >= count
    assert exact[found] - exact[found - 1] > 0.9e-10 * np.ptp(exact)


def test_operators_are_scipy_linear_operators():
    given = hermitian("complex")
    operator, exact = MatrixFree(given), given.eigh[0]
    assert isinstance(operator, LinearOperator)
    assert eigsh(operator, 1, which="SA")[0] == pytest.approx(exact[0])
    opaque = Hermitian(aslinearoperator(given.matrix), 512)
    mixed = LevelSolver([opaque, given]).solve([3, -1], 3)
    np.testing.assert_allclose(mixed.energies[:3], 2 * exact[:3])


def test_levels_match_free_fermions_on_any_number_of_threads(monkeypatch):
    operator = as_hermitian(chain(13, ZZ=-1, X=-1))
    modes = np.linalg.svd(np.eye(13) + np.eye(13, k=1), compute_uv=False)
    results = []
    for threads in 1, 2:
        monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", threads)
        results.append(lowest_levels(operator, 3))
        monkeypatch.undo()
    np.testing.assert_array_equal(results[0].vectors, results[1].vectors)
    np.testing.assert_allclose(results[0].energies, [0, *2 * modes[:-3:-1]] - modes.sum(), 1e-12)


@pytest.mark.parametrize("name", sorted(set(OPERATORS) - {"cluster"}))
def test_ground_weight_and_bounds(name):
    operator = hermitian(name)
    energies, vectors = operator.eigh
    ground = vectors[:, energies <= energies[0] + 1e-10 * np.ptp(energies)]
    free, noise = MatrixFree(operator), np.random.default_rng(0).normal(size=operator.dim)
    for state in vectors[:, 0] + vectors[:, 1] + 0.02j * noise, vectors[:, -1], vectors[:, 1]:
        state = state / np.linalg.norm(state)
        expected = np.linalg.norm(state.conj() @ ground) ** 2
        assert ground_weight(free, state) == pytest.approx(expected, abs=1e-6)
    low, high = bounds(free)
    assert low <= energies[0] <= energies[-1] <= high


@pytest.mark.parametrize("num_distinct", [2, 3, 7])
@pytest.mark.parametrize("seed", range(10))
def test_ground_weight_among_few_distinct_levels(num_distinct, seed):
    rng = np.random.default_rng(seed)
    diagonal = rng.integers(1, num_distinct, 1024) - 1.0
    diagonal[: rng.integers(1, 4)] = -1
    state = rng.normal(size=1024) + 1j * rng.normal(size=1024)
    state[0] *= 10 ** rng.uniform(0, 3)
    state /= np.linalg.norm(state)
    matrix = sparse.diags_array(diagonal, format="csr")
    for data in matrix, aslinearoperator(matrix):
        weight = ground_weight(MatrixFree(data, 1024), state)
        assert weight == pytest.approx(np.sum(abs(state[diagonal == -1]) ** 2), abs=1e-9)


def test_quadrature_integrates_a_boltzmann_weight():
    operator = as_hermitian(OPERATORS["complex"])
    (energies, vectors), v = operator.eigh, np.random.default_rng(0).normal(size=512)
    v /= np.linalg.norm(v)
    nodes, weights, _ = Lanczos(MatrixFree(operator), v).extend(30).quadrature()
    assert weights @ np.exp(-nodes) == pytest.approx(abs(v @ vectors) ** 2 @ np.exp(-energies))


def test_limits():
    with pytest.raises(ValueError, match="above the limit"):
        lowest_levels(as_hermitian(chain(40, X=1)), 1)
    with pytest.raises(ValueError, match="above the limit"):
        lowest_levels(as_hermitian(chain(22, X=1)), 500)
    with pytest.raises(DegeneracyError):
        lowest_levels(as_hermitian("I" * 13 + "X"), 1)
