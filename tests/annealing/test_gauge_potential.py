"""Counterdiabatic terms against dense least squares and exact cases."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from qiskit.quantum_info import SparsePauliOp, random_hermitian

from qiskit_adiabatic import TimeDependentHamiltonian, Track, evolve, finite_time_circuit
from qiskit_adiabatic.annealing import counterdiabatic, ising, transverse_field
from tests.dynamics.plain_davies import spin_glass


def dense_field(hamiltonian, slope, order):
    nested = [slope]
    for _ in range(2 * order):
        nested.append(hamiltonian @ nested[-1] - nested[-1] @ hamiltonian)
    columns = np.reshape(nested[2::2], (order, -1)).T
    weights = np.linalg.lstsq(columns, -slope.ravel())[0]
    return 1j * np.tensordot(weights, nested[1::2], 1)


def qutrit():
    terms = [random_hermitian(3, seed=seed).data for seed in range(3)]
    return TimeDependentHamiltonian([terms[0], (terms[1], np.sin), (terms[2], [1, 0, 2])], 2)


@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize("make", [lambda: spin_glass(3, 2, schedule=np.square), qutrit])
def test_the_field_is_the_least_squares_solution(make, order):
    sweep = make()
    driven = counterdiabatic(sweep, order)
    for time in 0.3, 0.9, 1.7:
        before, now, after = sweep.matrices([time - 1e-5, time, time + 1e-5])
        expected = dense_field(now, (after - before) / 2e-5, order)
        assert_allclose(driven.matrices(time) - now, expected, atol=1e-5)


@pytest.mark.parametrize(("unit", "order"), [(1, 1), (1, 3), (1e-12, 2), (1e12, 2)])
def test_one_qubit_follows_exactly_through_a_narrow_gap(unit, order):
    terms = [SparsePauliOp(["X", "I"], [1e-3 * unit, 50 * unit]), ("Z", [-unit, unit])]
    sweep = TimeDependentHamiltonian(terms, 1 / unit, start=-0.5 / unit)
    assert evolve(sweep).fidelity < 0.01
    assert_allclose(evolve(counterdiabatic(sweep, order), num_points=4).fidelities, 1, atol=1e-8)


def test_pulses_with_vanishing_tails():
    pump, stokes = np.zeros((2, 3, 3))
    pump[[0, 1], [1, 0]] = stokes[[1, 2], [2, 1]] = 1
    terms = [
        (pump, lambda t: np.exp(-((t - 0.5) ** 2))),
        (stokes, lambda t: np.exp(-((t + 0.5) ** 2))),
    ]
    driven = counterdiabatic(TimeDependentHamiltonian(terms, 20, start=-10))
    assert evolve(driven, initial_state=0).fidelity_with(2) > 1 - 1e-6


def test_each_order_helps_a_fast_anneal():
    sweep = spin_glass(4, 0.5, schedule=[0, 0.5, 0.5, 1])
    runs = [sweep, *(counterdiabatic(sweep, order) for order in (1, 2, 3))]
    assert (np.diff([evolve(run).success_probability for run in runs]) > 0.02).all()


@pytest.mark.parametrize("terms", [["Z"], ["ZI", ("IX", np.sin)], [("X", [0, 1]), ("Z", [0, 0.3])]])
def test_no_field_is_added_where_the_levels_do_not_turn(terms):
    sweep = TimeDependentHamiltonian(terms, 1)
    assert_allclose(counterdiabatic(sweep, 2).matrices(0.4), sweep.matrices(0.4), atol=1e-12)


def test_a_ring_of_a_hundred_spins_has_the_known_field():
    ring = ising(J={(i, (i + 1) % 100): -1 for i in range(100)})
    driven = counterdiabatic(TimeDependentHamiltonian.annealing(transverse_field(100), ring, 1))
    terms = {(text, *qubits): value for text, qubits, value in driven(0.3).to_sparse_list()}
    # From free fermions: the field is the first harmonic of the exact one, weighted by the gap².
    assert abs(terms["YZ", 7, 8]) == pytest.approx(1 / (8 * (0.3**2 + 0.7**2)), rel=1e-5)
    assert finite_time_circuit(driven, num_steps=2).num_qubits == 100


def test_bad_input_is_named():
    with pytest.raises(TypeError, match="timing Counterdiabatic"):
        counterdiabatic(Track("Z", [("X", 1)]))
    with pytest.raises(ValueError, match="order"):
        counterdiabatic(spin_glass(2, 1), 0)
    with pytest.raises(ValueError, match="lower order"):
        counterdiabatic(spin_glass(60, 1), 3)
