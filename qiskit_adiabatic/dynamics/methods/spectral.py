"""Steps in the turning frame as whole matrices, for when a series for each column costs more."""

from functools import partial

import numpy as np
from scipy.linalg import qr

from ..._kernels.tracks import chebyshev_terms
from ..systems.states import dagger


def by_diagonalising(
    energies: np.ndarray,
    axes: np.ndarray,
    norm: float,
    tolerance: float,
    angles: np.ndarray,
    durations: np.ndarray,
    states: np.ndarray,
) -> np.ndarray:
    """Apply the steps ``angles[sample, step]``, at a cost that does not depend on their length."""
    size, steps = angles.shape
    diagonal = (durations / steps)[:, None, None] * np.diag(energies)

    def step(angle: np.ndarray) -> np.ndarray:
        values, vectors = np.linalg.eigh(diagonal - angle[:, None, None] / 2 * axes)
        return (vectors * np.exp(-1j * values)[:, None]) @ dagger(vectors)

    if steps == 1:
        return step(angles[:, 0]) @ states
    # Steps differ only in one small angle, so a few of them interpolate the rest to rounding.
    scale = abs(angles).max(axis=1) + 1e-300
    nodes = np.polynomial.chebyshev.chebpts1(chebyshev_terms.py_func(scale.max() * norm / 2))
    basis = partial(np.polynomial.chebyshev.chebvander, deg=len(nodes) - 1)
    weights = basis(angles / scale[:, None]) @ np.linalg.inv(basis(nodes))
    table = np.stack([step(node * scale).reshape(size, -1).view(float) for node in nodes], axis=1)
    if axes.shape[1] >= 24 and steps * (states.shape[2] + 16) > 100 * axes.shape[1]:
        # The series' terms, enlarged because they add up in phase over the steps.
        sizes = np.cumprod([1, *(scale.max() * norm / 4 * steps**0.5 / np.arange(1, len(nodes)))])
        features = basis(angles / scale[:, None]) * sizes
        samples = zip(features, weights, table, states, strict=True)
        return np.array([_merged(*sample, tolerance) for sample in samples])
    return _in_turn(weights, table, states)


def _in_turn(weights: np.ndarray, table: np.ndarray, states: np.ndarray) -> np.ndarray:
    """Apply the steps ``weights[..., step, :] @ table``, whose rows are matrices as floats."""
    shape = (*states.shape[:-1], -1)
    for j in range(weights.shape[-2]):
        states = (weights[..., j, None, :] @ table).view(complex).reshape(shape) @ states
    return states


def _merged(
    features: np.ndarray,
    weights: np.ndarray,
    table: np.ndarray,
    state: np.ndarray,
    tolerance: float,
) -> np.ndarray:
    """Do :func:`_in_turn` for one sample, halving the number of steps while that pays.

    Each step is linear in its row of ``features``, with coefficients of order one. The product of
    two is then linear in the outer product of their rows, and so the few pairs whose outer
    products interpolate all the others are the only ones that need multiplying.
    """
    dim = len(state)
    while len(weights) * (state.shape[1] + 16) > 40 * dim and abs(features).max() < 1e3:
        odd = len(weights) % 2
        state, weights = _in_turn(weights[:odd], table, state), weights[odd:]
        first, second = features[odd::2], features[odd + 1 :: 2]
        pairs = (first[:, :, None] * second[:, None]).reshape(len(first), -1)
        accuracy = tolerance / len(weights) / 4
        pairs = pairs[:, abs(pairs).max(axis=0) > accuracy / 10]
        triangle, order = qr(pairs.T, mode="r", pivoting=True)
        rank = np.count_nonzero(abs(triangle.diagonal()) > accuracy)
        if rank > min(len(pairs) // 2, 32):
            break
        chosen = order[:rank]
        early, late = (
            (weights[2 * chosen + i] @ table).view(complex).reshape(-1, dim, dim) for i in (0, 1)
        )
        table = (late @ early).reshape(rank, -1).view(float)
        features = triangle[:rank, np.argsort(order)].T
        weights = np.linalg.solve(triangle[:rank, :rank], features.T).T
    return _in_turn(weights, table, state)
