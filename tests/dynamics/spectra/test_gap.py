"""The minimum gap: narrow dips, and the levels that a sweep can reach."""

import numpy as np
import pytest
from qiskit.quantum_info import SparsePauliOp

from benchmarks.bench_gap_trials import close_crossings, scanned_gap
from qiskit_adiabatic.dynamics import TimeDependentHamiltonian as Sweep
from qiskit_adiabatic.dynamics import minimum_gap, spectrum

X, Z = SparsePauliOp("X"), SparsePauliOp("Z")


def field(n):
    return SparsePauliOp.from_sparse_list([("X", [q], -1) for q in range(n)], n)


@pytest.mark.parametrize("coupling", [0.3, 1e-6, 0])
def test_a_narrow_crossing_between_grid_points(coupling):
    found = minimum_gap(Sweep([coupling * X, (Z, lambda t: np.sinh(t - 3.21))], 10))
    assert found.gap == pytest.approx(2 * coupling, rel=1e-6, abs=1e-8)
    assert found.time == pytest.approx(3.21, abs=1e-6)


def test_the_deepest_dip_is_found_inside_a_narrow_pulse():
    def bias(t):
        return 1 + np.cos(t / 10) / 2 - np.exp(-(((t - 70.3) / 0.02) ** 2))

    found = minimum_gap(Sweep([(Z, bias)], 100))
    assert (found.gap, found.time) == pytest.approx((2 * bias(70.3), 70.3), abs=1e-4)


@pytest.mark.parametrize("options", [{}, {"sectors": "all"}])
def test_a_steep_crossing_that_leaves_no_trace_nearby(options):
    coupling = np.zeros((4, 4))
    coupling[0, 2] = coupling[2, 0] = 1e-3
    first, last = np.diag([0, 0.1, 370, 370.1]), np.diag([0, 0.09, -630, -629.9])
    found = minimum_gap(Sweep.annealing(first + coupling, last + coupling, 1), **options)
    assert (found.gap, found.time) == pytest.approx((0.002, 0.37), rel=1e-6)


@pytest.mark.parametrize("seed", range(25))
def test_random_sweeps_with_close_crossings(seed):
    sweep, matrices, crossings = close_crossings(seed)
    assert minimum_gap(sweep).gap == pytest.approx(scanned_gap(matrices, crossings), rel=1e-5)


def test_a_jump_skips_the_crossing():
    found = minimum_gap(Sweep([0.1 * X, (Z, ([0, 1, 1, 2], [-2, -1, 0.5, 3]))], 2))
    assert (found.gap, found.time) == pytest.approx((2 * np.hypot(0.1, 0.5), 1))


def test_a_gap_that_never_changes():
    assert minimum_gap(Sweep([("Z", np.cos), ("X", np.sin)], 2 * np.pi)).gap == pytest.approx(2)
    assert minimum_gap(Sweep(["Z"], 0)).gap == 2


@pytest.mark.parametrize("n", [3, 6, 9, 12])
def test_the_ferromagnetic_ring(n):
    bonds = SparsePauliOp.from_sparse_list([("ZZ", [q, (q + 1) % n], -1) for q in range(n)], n)
    found = minimum_gap(Sweep.annealing(field(n), bonds, 10))
    assert found.gap == pytest.approx(4 * np.sin(np.pi / (2 * n)), rel=1e-8)
    assert (found.s, found.level, found.sector_dim) == (pytest.approx(0.5), 1, 2 ** (n - 1))


@pytest.mark.parametrize("leftover", [0, 0.01])
@pytest.mark.parametrize("dense", [False, True])
def test_maxcut_counts_only_even_states(leftover, dense):
    n, rng = 6, np.random.default_rng(3)
    edges = [(i, j) for i in range(n) for j in range(i) if rng.random() < 0.6]
    cut = SparsePauliOp.from_sparse_list([("ZZ", e, rng.uniform(0.5, 1)) for e in edges], n)
    driver, problem = field(n).to_matrix().real, (cut + leftover * field(n)).to_matrix().real
    operators = (driver, problem) if dense else (field(n), cut + leftover * field(n))
    sweep, s = Sweep.annealing(*operators, 1), np.linspace(0, 1, 401)
    matrices = driver + s[:, None, None] * (problem - driver)
    even = np.linalg.eigvalsh(matrices[:, :32, :32] + matrices[:, :32, :31:-1])
    gaps = even[:, 1] - even[:, 0]
    assert minimum_gap(sweep).gap == pytest.approx(gaps.min(), rel=1e-4)
    levels = spectrum(sweep, times=s[:-1:40])
    np.testing.assert_allclose(levels.gaps, gaps[:-1:40])
    distances = abs(levels.energies[:, :, None] - even[:-1:40, None]).min(axis=2)
    np.testing.assert_array_equal(levels.reachable, distances < 1e-11)


def test_a_conserved_number_of_ones_and_a_chosen_start():
    n = 6
    hops = [(label, [q, q + 1], -1) for q in range(n - 1) for label in ("XX", "YY")]
    tilt = SparsePauliOp.from_sparse_list([("Z", [q], q - 1.3) for q in range(n)], n)
    hopping = SparsePauliOp.from_sparse_list(hops, n)
    sweep = Sweep.annealing(tilt, hopping, 1)
    for start, num_ones in (None, 4), ("000001", 1):
        kept = np.ix_(*[np.flatnonzero(np.bitwise_count(np.arange(2**n)) == num_ones)] * 2)
        levels = np.linalg.eigvalsh([m[kept] for m in sweep.matrices(np.linspace(0, 1, 1001))])
        found = minimum_gap(sweep, initial_state=start)
        assert found.gap == pytest.approx(np.min(levels[:, 1] - levels[:, 0]), rel=1e-5)
        assert found.sector_dim == levels.shape[1]
    assert minimum_gap(sweep, sectors="all").gap < 1e-8
