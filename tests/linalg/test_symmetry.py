"""Symmetries and their sectors, against dense linear algebra."""

import numpy as np
import pytest
from qiskit.quantum_info import SparsePauliOp, random_hermitian, random_pauli_list

from qiskit_adiabatic.algebra import as_hermitian
from qiskit_adiabatic.linalg import MatrixFree, Symmetries


def random_sum(n, seed):
    """Return a sum with so few terms that it has symmetries of every kind."""
    rng = np.random.default_rng(seed)
    count = int(rng.integers(2 * n - 5, 2 * n))
    return SparsePauliOp(random_pauli_list(n, count, seed, phase=False), rng.normal(size=count))


def conserving_sum(n, seed):
    """Return random hopping, perhaps with a twist, a field or a qubit that takes no part."""
    rng = np.random.default_rng(seed)
    twist, field, cut = rng.random(3) < 0.3
    terms = [("Z", [q], field * rng.normal()) for q in range(n)]
    for q in range(n - 1 - cut):
        hop, bond, turn = rng.normal(size=3) * [1, 1, twist]
        weights = {"XX": hop, "YY": hop, "ZZ": bond, "XY": turn, "YX": -turn}
        terms += [(label, [q, q + 1], weight) for label, weight in weights.items()]
    return SparsePauliOp.from_sparse_list(terms, n)


FORMS = [lambda op: op, lambda op: op.to_matrix(), lambda op: op.to_matrix(sparse=True)]


@pytest.mark.parametrize("make", [random_sum, conserving_sum])
@pytest.mark.parametrize("seed", range(18))
def test_sectors_and_their_copies_diagonalise_the_whole_operator(make, seed):
    n = 7 + seed % 2
    terms, observable = make(n, seed), random_sum(n, seed + 100) + conserving_sum(n, seed + 1)
    operator = MatrixFree(as_hermitian(FORMS[seed % 3](terms)))
    free_observable = MatrixFree(as_hermitian(FORMS[seed // 3 % 3](observable)))
    symmetries = Symmetries([operator])
    assert symmetries.conserves_ones == (make is conserving_sum)
    sectors = symmetries.sectors()
    assert not sectors[0].is_whole_space
    energies, vectors, trace = [], [], 0
    for sector in sectors:
        values, basis = np.linalg.eigh(sector.restrict(operator).matrix)
        np.testing.assert_allclose(sector.project(sector.embed(basis)), basis, atol=1e-12)
        means = np.vecdot(basis.T, (sector.restrict_mean(free_observable) @ basis).T)
        trace += len(sector.copies) * means @ np.cos(values)
        energies += [values] * len(sector.copies)
        vectors += [sector.embed(basis, copy) for copy in sector.copies]
    energies, vectors = np.concatenate(energies), np.hstack(vectors)
    np.testing.assert_allclose(vectors.conj().T @ vectors, np.eye(2**n), atol=1e-12)
    np.testing.assert_allclose(terms.to_matrix() @ vectors, vectors * energies, atol=1e-11)
    cosine = vectors * np.cos(energies) @ vectors.conj().T
    assert trace == pytest.approx(np.vdot(observable.to_matrix(), cosine), abs=1e-9)
    sizes = np.unique(energies.round(9), return_counts=True)[1]
    assert not (sizes % symmetries.least_multiplicity).any()


@pytest.mark.parametrize("make", [random_sum, conserving_sum])
@pytest.mark.parametrize("seed", range(12))
def test_the_sector_of_a_state_holds_its_whole_future(make, seed):
    operator = as_hermitian(make(6, seed))
    symmetries = Symmetries([operator])
    smallest = max(symmetries.sectors(), key=lambda sector: sector.dim)
    state = smallest.embed(
        np.random.default_rng(seed).normal(size=smallest.dim), smallest.copies[-1]
    )
    state = state / np.linalg.norm(state)
    sector = symmetries.sector_of(state)
    assert sector.dim <= smallest.dim
    block = sector.restrict(MatrixFree(operator)).to_hermitian().matrix
    image = sector.embed(block @ block @ sector.project(state))
    np.testing.assert_allclose(image, operator.matrix @ operator.matrix @ state, atol=1e-11)


def test_what_has_no_symmetry_stays_whole():
    hopping = conserving_sum(6, 0)
    leaking = as_hermitian(hopping + 1e-11 * SparsePauliOp("IIIIXX"))
    assert not Symmetries([leaking]).conserves_ones
    generic = np.random.default_rng(0).normal(size=64)
    assert Symmetries([as_hermitian(hopping)]).sector_of(generic).is_whole_space
    for dim in 64, 81:
        (sector,) = Symmetries([as_hermitian(random_hermitian(dim, seed=0))]).sectors()
        assert sector.is_whole_space
