"""The chain of elements against its dense matrices."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import eigh

from qiskit_adiabatic._kernels import elements

COUNT, INNER = 5, 3


def random_chain(seed, ends):
    rng = np.random.default_rng(seed)
    links = rng.normal(size=(COUNT, 4, INNER)) * [[1], [1], [0.1], [0.1]]
    corners = rng.normal(size=(COUNT, 2, 3)) * [[1], [0.05]] + [[0, 0, 0], [1, 0, 1]]
    return (
        rng.normal(0, 5, (COUNT, INNER)),
        links,
        corners,
        rng.uniform(1, 5, COUNT),
        np.array(ends),
    )


def dense(chain, is_ring):
    """Return H, the overlap, and the matrix whose columns are the allowed vectors."""
    interior, links, corners, springs, ends = chain
    size = COUNT + 1 + COUNT * INNER
    matrices = np.zeros((2, size, size))
    for e in range(COUNT):
        own = np.r_[e, e + 1, COUNT + 1 + e * INNER + np.arange(INNER)]
        for k, diagonal in enumerate([interior[e], np.ones(INNER)]):
            outer = corners[e, k][[[0, 1], [1, 2]]] + (1 - k) * springs[e] * (2 * np.eye(2) - 1)
            link = links[e, 2 * k : 2 * k + 2]
            matrices[k][np.ix_(own, own)] += np.block([[outer, link], [link.T, np.diag(diagonal)]])
    allowed = np.eye(size)
    if is_ring:
        allowed[0, COUNT] = 1
        return *matrices, allowed[:, 1:]
    matrices[0][[0, COUNT], [0, COUNT]] += np.where(ends < np.inf, ends, 0)
    return *matrices, np.delete(allowed, np.array([0, COUNT])[ends == np.inf], axis=1)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "is_ring, ends", [(True, [0.0, 0]), (False, [np.inf] * 2), (False, [2, np.inf])]
)
def test_levels_and_states(seed, is_ring, ends):
    chain = random_chain(seed, ends)
    matrix, overlap, allowed = dense(chain, is_ring)
    levels, vectors = eigh(allowed.T @ matrix @ allowed, allowed.T @ overlap @ allowed)
    for energy in np.linspace(-12, 12, 25):
        assert elements.count_below(chain, is_ring, energy) == np.count_nonzero(levels < energy)

    count = np.count_nonzero(levels < 0)
    lows, highs = np.full(count, -100.0), np.zeros(count)
    elements.bisect(chain, is_ring, lows, highs, 0, count, 1e-8)
    assert ((lows <= levels[:count]) & (levels[:count] <= highs)).all()

    states = np.random.default_rng(seed).normal(size=(count, len(matrix)))
    elements.iterate(chain, is_ring, (lows + highs) / 2, np.arange(count) // 2 * 2, states)
    assert_allclose(
        abs(states @ overlap @ allowed @ vectors), np.eye(count, len(levels)), atol=1e-9
    )
