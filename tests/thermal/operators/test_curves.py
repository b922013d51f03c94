"""Thermodynamics of qubit operators, against dense matrices, free fermions and enumeration."""

import joblib
import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from qiskit.quantum_info import SparsePauliOp, random_hermitian

from benchmarks.spin_chains import chain, free_chain, free_curves
from qiskit_adiabatic.algebra import as_hermitian
from qiskit_adiabatic.thermal import thermodynamics
from qiskit_adiabatic.thermal.operators import curves, planning
from qiskit_adiabatic.thermal.operators.averages import TraceRule, averages, boltzmann_sums, shifts

TEMPERATURES = np.geomspace(0.02, 10, 13)


def traces(operator, temperatures=TEMPERATURES, observables=(), **options):
    hermitians = [as_hermitian(each) for each in observables]
    options = {"seed": 0, "progress": False} | options
    return curves.operator_curves(
        as_hermitian(operator), np.array(temperatures), hermitians, **options
    )


def from_levels(levels, means, temperatures):
    gaps = np.where(levels - levels.min() < 1e-10 * np.ptp(levels), 0, levels - levels.min())
    x = (gaps[:, None] / np.maximum(temperatures, 1e-100)).clip(0, 1e3)
    p = np.exp(-x) / np.exp(-x).sum(axis=0)
    mean = (p * x).sum(axis=0)
    entropy, energy = np.log(np.exp(-x).sum(axis=0)) + mean, levels @ p
    capacity = (p * (x - mean) ** 2).sum(axis=0)
    return np.array([energy - temperatures * entropy, energy, entropy, capacity, *(means @ p)])


def dense(operator, temperatures, observables):
    levels, vectors = np.linalg.eigh(as_hermitian(operator).matrix)
    means = [np.vecdot(vectors.T, (as_hermitian(o).matrix @ vectors).T).real for o in observables]
    return from_levels(levels, np.array(means), temperatures)


@pytest.fixture
def always_sampled(monkeypatch):
    """Sample sectors that are small enough for a dense matrix to check."""
    monkeypatch.setattr(curves, "MAX_DENSE_DIM", 0)
    monkeypatch.setattr(curves, "_ALWAYS_EXACT_DIM", 64)
    monkeypatch.setattr(planning, "MAX_DENSE_DIM", 0)


OPERATORS = {
    "frustrated": chain(9, True, XX=1, YY=1, ZZ=1),
    "ferromagnet": chain(9, XX=-1, YY=-1, ZZ=-1),
    "twisted": chain(9, XY=1, YX=-1, ZZ=0.5, Z=0.2),
    "complex": chain(9, XY=1, ZZ=0.5, Y=0.3, Z=0.4),
    "ordered": chain(9, ZZ=-1, X=0.2),
    "shifted": chain(9, ZZ=1, X=0.7, Z=0.3, I=1e4),
    "sparse": chain(9, ZZ=1, Y=0.7).to_matrix(sparse=True),
}
OBSERVABLES = [
    chain(9, X=1),
    chain(9, Z=1) @ chain(9, Z=1),
    chain(9, XY=1, ZZ=0.3, Y=1).to_matrix(sparse=True),
]


@pytest.mark.parametrize("name", OPERATORS)
def test_small_systems_are_exact(name):
    temperatures = np.array([0.3, 0, 5])
    found = traces(OPERATORS[name], temperatures, OBSERVABLES)
    assert found.method == "exact"
    assert_allclose(found.values, dense(OPERATORS[name], temperatures, OBSERVABLES), 1e-9, 1e-8)


def test_a_qudit():
    operator, observable = random_hermitian(5, seed=0), random_hermitian(5, seed=1)
    expected = dense(operator, TEMPERATURES, [observable])
    assert_allclose(traces(operator, observables=[observable]).values, expected, atol=1e-12)


@pytest.mark.parametrize("name", OPERATORS)
def test_sampled_averages_lie_within_their_errors(name, always_sampled):
    temperatures = np.append(0, TEMPERATURES)
    found = traces(OPERATORS[name], temperatures, OBSERVABLES, tolerance=0.02)
    expected = dense(OPERATORS[name], temperatures, OBSERVABLES)
    assert found.method == "lanczos"
    assert (abs(found.values - expected) <= 4.5 * found.errors + 1e-9).all()
    peaks = np.maximum(abs(expected[2:]).max(axis=1), [1, 1, 3, 15, 4.3])
    assert (found.errors[2:].max(axis=1) <= 0.022 * peaks).all()


@pytest.mark.parametrize("scale", [1e-9, 1e9])
def test_the_unit_of_energy_does_not_matter(scale):
    operator, modes = free_chain("Ising", 13)
    found = traces(scale * operator, scale * TEMPERATURES, tolerance=0.02)
    units = np.array([[scale], [scale], [1], [1]])
    assert (abs(found.values - units * free_curves(modes, TEMPERATURES)) <= 4 * found.errors).all()


@pytest.mark.parametrize("model", ["XY", "Ising"])
def test_free_fermions_to_one_percent_by_default(model):
    operator, modes = free_chain(model, 14)
    found, exact = traces(operator), free_curves(modes, TEMPERATURES)
    assert found.method == "lanczos"
    assert (abs(found.values - exact)[2:].max(axis=1) < 0.01 * exact[2:].max(axis=1)).all()


def test_errors_cover_the_truth():
    (operator, modes), temperatures = free_chain("XY", 13), np.geomspace(0.4, 10, 6)
    runs = [traces(operator, temperatures, seed=seed, tolerance=0.03) for seed in range(30)]
    deviations = [(run.values - free_curves(modes, temperatures)) / run.errors for run in runs]
    assert np.mean(np.abs(deviations) < 2) > 0.9
    assert 0.7 < np.sqrt(np.mean(np.square(deviations))) < 1.2


def test_a_classical_chain_has_no_statistical_error():
    rng = np.random.default_rng(0)
    operator = chain(14, ZZ=rng.normal(size=13), Z=rng.normal(size=14) / 3)
    levels, spin = (op.to_matrix(True).diagonal().real for op in (operator, chain(14, Z=1)))
    found = traces(operator, observables=[chain(14, Z=1)])
    assert_allclose(found.values, from_levels(levels, spin[None], TEMPERATURES), atol=1e-3)


@pytest.mark.parametrize("operator", [SparsePauliOp("I" * 14, 2), SparsePauliOp("XI" * 7, -2)])
def test_enormous_multiplets(operator):
    levels = (
        np.repeat([-2.0, 2.0], 2**13)
        if "X" in operator.paulis[0].to_label()
        else np.full(2**14, 2.0)
    )
    expected = from_levels(
        levels + 1e-30 * np.arange(2**14), np.zeros((0, 2**14)), np.array([0, 1.0])
    )
    assert_allclose(traces(operator, [0, 1.0]).values, expected, atol=0.02)


def test_workers_and_threads_do_not_change_the_result(monkeypatch):
    from dask.distributed import Client

    operator, options = free_chain("XY", 13)[0], {"tolerance": 0.03}
    expected = traces(operator, **options).values
    assert (traces(operator, **options, seed=1).values != expected).any()
    assert_array_equal(traces(operator, **options, n_jobs=2).values, expected)
    with Client(processes=False, dashboard_address=None), joblib.parallel_config("dask"):
        assert_array_equal(traces(operator, **options, n_jobs=2).values, expected)
    monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", 1)
    assert_array_equal(traces(operator, **options).values, expected)


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda: traces(chain(27, X=1)), "qubits in a thermal trace is 27"),
        (lambda: traces("ZZ", observables=["Z"]), r"observables\[0\] must have 4 levels"),
        (lambda: traces("Z", tolerance=0), "tolerance must be positive"),
        (lambda: traces(chain(14, ZZ=1, X=1), tolerance=1e-6), "random vectors in a sector"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_the_entropy_of_a_ring_is_smooth_from_cold_to_hot():
    temperatures = np.geomspace(0.01, 1000, 200)
    ring = chain(16, True, XX=1, YY=1, ZZ=1)
    curve = thermodynamics(ring, temperatures, tolerance=0.01, seed=0, progress=False)
    assert curve.entropy[0] == pytest.approx(0, abs=1e-4)
    assert curve.entropy[-1] == pytest.approx(16 * np.log(2), abs=1e-3)
    slopes = np.gradient(curve.entropy, np.log(temperatures))  # dS/d ln T is the heat capacity
    assert_allclose(slopes, curve.heat_capacity, atol=0.02)
    assert curve.entropy.min() >= 0


def test_errors_are_propagated_by_the_true_derivatives():
    rng, temperatures = np.random.default_rng(0), np.array([0.3, 2])
    rule = TraceRule(rng.random(9), rng.random((2, 9)))
    sums = boltzmann_sums(rule, temperatures, 0.0, 0.0)
    change = 1e-6 * rng.normal(size=sums.shape)
    above, below = (averages(sums + sign * change, temperatures, 0.0) for sign in (1, -1))
    assert_allclose(shifts(sums, change, temperatures), (above - below) / 2, rtol=1e-6)
