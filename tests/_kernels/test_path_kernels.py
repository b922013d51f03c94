"""The kernels of path sampling, each against a plain NumPy twin."""

import numba
import numpy as np
import pytest
from scipy import ndimage, stats

from qiskit_adiabatic._kernels import random_lanes
from qiskit_adiabatic._kernels.correlators import cross_spectra
from qiskit_adiabatic._kernels.hybrid import polynomial_at, run_trajectories
from qiskit_adiabatic._kernels.lanes import WIDTH, store
from qiskit_adiabatic._kernels.paths import Grid, interpolate
from qiskit_adiabatic.thermal import ForceField, Particle
from qiskit_adiabatic.thermal.paths.monomials import factor_table
from qiskit_adiabatic.thermal.paths.moves.base import PathMoves
from qiskit_adiabatic.thermal.paths.moves.hybrid import HybridMoves
from qiskit_adiabatic.thermal.paths.moves.staging import StagingMoves
from qiskit_adiabatic.thermal.paths.moves.table import TableMoves

FIELD = ForceField([1, 1.5, 2], {(0, 1): 0.3, (0, 0, 2): 0.1, (1, 1, 1, 1): 0.2, (2,): 0.4})


class Streams:
    """SplitMix64 in NumPy, with one stream for each lane."""

    def __init__(self, seed):
        self.states = np.random.default_rng(seed).integers(2**64, size=WIDTH, dtype=np.uint64)

    def uniform(self):
        self.states = bits = self.states + np.uint64(0x9E3779B97F4A7C15)
        bits = (bits ^ bits >> 30) * np.uint64(0xBF58476D1CE4E5B9)
        bits = (bits ^ bits >> 27) * np.uint64(0x94D049BB133111EB)
        return ((bits ^ bits >> 31) >> 12 | 1) / 2**52

    def exponential(self):
        return -np.log(self.uniform())

    def normals(self, count):
        rows = []
        while len(rows) < count:
            radius, angle = np.sqrt(2 * self.exponential()), 2 * np.pi * self.uniform()
            rows += [radius * np.sin(angle), radius * np.cos(angle)]
        return np.array(rows[:count])


def test_random_lanes_are_splitmix_streams_with_the_right_distributions():
    @numba.njit
    def fill(states, out):
        for i in range(0, len(out), 3):
            first, second = random_lanes.normals(states)
            store(out, i, first)
            store(out, i + 1, second)
            store(out, i + 2, random_lanes.exponential(states))

    out, twin = np.empty((60_000, WIDTH)), Streams(0)
    fill(twin.states.copy(), out)
    expected = [[*twin.normals(2), twin.exponential()] for _ in range(100)]
    np.testing.assert_allclose(out[:300], np.concatenate(expected), atol=1e-13)
    for row, name in enumerate(["norm", "norm", "expon"]):
        assert stats.kstest(out[row::3].ravel(), name).pvalue > 1e-3
    assert abs(np.corrcoef(out.reshape(-1, 3 * WIDTH).T) - np.eye(3 * WIDTH)).max() < 0.03


@pytest.mark.parametrize("dim", [1, 2, 3])
def test_interpolation_is_multilinear(dim):
    rng = np.random.default_rng(dim)
    table, places = rng.normal(size=(7,) * dim), rng.uniform(0, 5.99, (dim, 5, 11))
    origin, spacing = rng.normal(size=dim), rng.uniform(1, 2, dim)
    grid = Grid(origin, spacing, *np.zeros((3, dim), bool))
    values = interpolate(table, grid, (origin + spacing * places.T).T)
    np.testing.assert_allclose(values, ndimage.map_coordinates(table, places, order=1), atol=1e-12)


@pytest.mark.parametrize(("slices", "count"), [(2, 1), (16, 4), (21, 3), (40, 2)])
def test_cross_spectra_are_those_of_numpys_transform(slices, count):
    batch = np.random.default_rng(0).normal(size=(2, slices + 1, count, 11))
    centre, width = np.array([0.3, -1]), np.array([2, 0.5])
    rows, factors = factor_table([(0, 0, 1), (1, 1)], 2)
    variables = ((batch[:, :-1].T - centre) / width).T
    waves = np.fft.rfft([variables[list(term)].prod(axis=0) for term in rows], axis=1)
    expected = np.tril(np.einsum("akpc,bkpc->ckab", waves, waves.conj()).real)
    spectra = cross_spectra(batch, centre, width, factors)
    np.testing.assert_allclose(np.moveaxis(spectra, -1, 0), expected, rtol=1e-9, atol=1e-7)


def test_the_table_of_monomials_gives_the_polynomial():
    points = np.random.default_rng(0).normal(size=(3, 4, 13))
    values = polynomial_at(HybridMoves(FIELD, 1.0, True)._monomials, points)
    np.testing.assert_allclose(values, FIELD.potential(points.T).T, atol=1e-13)


@pytest.mark.parametrize("periodic", [False, True])
@pytest.mark.parametrize("slices", [2, 5])
def test_a_trajectory_is_that_of_dense_matrices(periodic, slices):
    moves = HybridMoves(FIELD, 0.4, periodic)
    moves.reslice(slices)
    reference, points = moves._reference, slices + (not periodic)
    links = np.diff(np.eye(points)[np.arange(slices + 1) % points], axis=0)
    stiffness = np.kron(np.diag(reference.weights), np.diag(reference.stiffness))
    mass = np.kron(slices * links.T @ links, np.eye(3)) + stiffness

    def positions(y):
        return y.T.reshape(WIDTH, points, 3) @ reference.matrix.T + reference.centre

    def force(y):
        slopes = np.apply_along_axis(lambda q: FIELD.potential.derivatives(q)[1], 2, positions(y))
        slopes = reference.weights[:, None] * slopes @ reference.matrix
        return stiffness @ y - slopes.reshape(WIDTH, -1).T

    def energy(y, v):
        quadratic = y * ((mass - stiffness) @ y) + v * (mass @ v)
        return quadratic.sum(axis=0) / 2 + FIELD.potential(positions(y)) @ reference.weights

    def turned(y, v, angle):
        return np.cos(angle) * y + np.sin(angle) * v, np.cos(angle) * v - np.sin(angle) * y

    twin, start = Streams(1), np.random.default_rng(0).normal(0, 0.8, (3 * points, WIDTH))
    velocity = np.linalg.solve(np.linalg.cholesky(mass).T, twin.normals(3 * points))
    y, v = start, velocity
    for _ in range(2):
        y, v = turned(y, v, 0.4)
        y, v = turned(y, v + 0.8 * np.linalg.solve(mass, force(y)), 0.4)
    accepted = energy(y, v) - energy(start, velocity) < twin.exponential()
    assert 0 < accepted.sum() < WIDTH

    paths = positions(start).T.take(range(slices + 1), axis=1, mode="wrap")
    arguments = moves._monomials, reference, np.array([[1.6]]), 2, np.random.default_rng(1)
    batch, acceptance = run_trajectories(paths, *arguments)
    expected = positions(np.where(accepted, y, start)).T
    np.testing.assert_allclose(batch[:, :points, 0], expected, atol=1e-10)
    assert acceptance == accepted.mean()


def test_scaled_sums_are_those_of_scaled_paths():
    moves = TableMoves(Particle(lambda x, y: x**2 + y**4 + x * y, dim=2), 1.0, True)
    moves.reslice(5)
    rng = np.random.default_rng(0)
    arguments = rng.normal(size=(2, 6, 3, 8)), rng.normal(size=(2, 3, 8)), rng.random((3, 2))
    expected = PathMoves.scaled_actions(moves, *arguments)
    np.testing.assert_allclose(moves.scaled_actions(*arguments), expected, atol=1e-10)


@pytest.mark.parametrize("periodic", [False, True])
def test_compiled_sweeps_draw_what_numpys_do(periodic):
    ranges = {"domain": [(0, 4), None], "period": [None, 4]}
    particle = Particle(lambda x, y: x * (2 + np.cos(np.pi * y / 2)) / 4, dim=2, **ranges)
    means = []
    for kind in TableMoves, StagingMoves:
        moves, rng = kind(particle, 0.5, periodic), np.random.default_rng(0)
        moves.reslice(16)
        x, y = moves.advance(moves.start(203, rng), 300, 1, rng)[0][:, :, 100:]
        watched = (
            x[0],
            x[8] ** 2,
            x[0] * x[5],
            np.cos(np.pi * y[0] / 2),
            np.cos(np.pi * (y[0] - y[8]) / 2),
        )
        means.append(np.mean(watched, axis=1))
    assert stats.ttest_ind(*means, axis=1).pvalue.min() > 1e-3
