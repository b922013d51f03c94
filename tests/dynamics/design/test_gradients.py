"""Gradients of sweeps, against central differences of separate runs."""

import tracemalloc

import numpy as np
import pytest
from qiskit.circuit import Parameter, ParameterVector
from qiskit.circuit.library import SXGate
from qiskit.quantum_info import (
    Operator,
    SparsePauliOp,
    Statevector,
    process_fidelity,
    random_density_matrix,
    random_hermitian,
    random_pauli_list,
    random_statevector,
    state_fidelity,
)
from scipy.sparse.linalg import aslinearoperator

from qiskit_adiabatic.dynamics import TimeDependentHamiltonian as Sweep
from qiskit_adiabatic.dynamics import evolve, propagator, value_and_gradient
from qiskit_adiabatic.dynamics.methods.taylor import generators, gradients

a, b, T, t = map(Parameter, ["a", "b", "T", "t"])
LOWER = np.array([[0, 1], [0, 0]])


def differences(function, values, h=1e-5):
    steps = h * np.eye(len(values))
    return np.array([function(values + step) - function(values - step) for step in steps]) / (2 * h)


def check(system, observable, values, read=None, **options):
    def function(point):
        result = evolve(system.assign_parameters(point), tolerance=1e-12, **options)
        return result.expectation(observable) if read is None else read(result)

    values = np.array(values, float)
    value, gradient = value_and_gradient(system, observable, values, **options)
    assert value == pytest.approx(function(values), abs=1e-8)
    assert abs(gradient).max() > 1e-3
    np.testing.assert_allclose(gradient, differences(function, values), atol=1e-6, rtol=0)


def operators(dim, kind):
    if kind == "pauli":
        lists = [random_pauli_list(dim.bit_length() - 1, 6, k, phase=False) for k in range(4)]
        return [SparsePauliOp(paulis, np.linspace(-1, 0.8, 6)) for paulis in lists]
    matrices = [random_hermitian(dim, seed=k).data / dim**0.5 for k in range(4)]
    return list(map(aslinearoperator, matrices)) if kind == "linear" else matrices


def everything(dim, kind):
    first, second, third, observable = operators(dim, kind)
    terms = [first, (second, [0, a, a * b, 1]), (third, b * (a * t).sin() / (1 + t**2))]
    return Sweep(terms, T, time=t), observable


@pytest.mark.parametrize("dim, kind", [(3, "dense"), (32, "pauli"), (70, "dense"), (260, "linear")])
def test_closed_systems(dim, kind):
    system, observable = everything(dim, kind)
    check(system, observable, [2.0, 0.8, -0.6], initial_state=random_statevector(dim, seed=0))


@pytest.mark.parametrize("dim, kind, tables", [(3, "dense", 1), (8, "pauli", 1), (5, "dense", 0)])
def test_open_systems(dim, kind, tables, monkeypatch):
    monkeypatch.setattr(generators, "_MAX_ENTRIES", tables * 2**22)
    system, observable = everything(dim, kind)
    first, second, *_ = operators(dim, kind)
    jumps = [0.2 * (first + 1j * second), (0.3 * second, [0, 1, 0.5])]
    start = random_density_matrix(dim, seed=0)
    check(system, observable, [2.0, 0.8, -0.6], initial_state=start, jump_operators=jumps)


@pytest.mark.parametrize("jumps", [[], [0.3 * np.kron(LOWER, np.eye(2))]])
def test_parameters_that_move_both_ground_states(jumps):
    first, second, *_ = operators(4, "dense")
    system = Sweep([first, (second, [a, 0.3, b]), ("ZI", a * t)], T, time=t)
    check(system, "fidelity", [1.5, 0.4, -0.7], lambda run: run.fidelity, jump_operators=jumps)


def test_a_degenerate_final_ground_space():
    field, bonds = -SparsePauliOp(["IIX", "IXI", "XII"]), -SparsePauliOp(["IZZ", "ZZI"])
    sweep = Sweep.annealing(field, bonds, T, [0, a, b, 1])
    check(sweep, "fidelity", [2, 0.2, 0.9], lambda run: run.fidelity)


@pytest.mark.parametrize("schedule", [[0, a, b, 1], t + a * b * t * (1 - t)])
def test_an_annealers_tables(schedule):
    tables = {"A": [2, 0.9, 0.3, 0.1, 0], "B": lambda s: 0.1 + s**2}
    sweep = Sweep.annealing("-X", "-Z", T, schedule, time=t, **tables)
    check(sweep, "Y", [3, 0.6, 0.45])


@pytest.mark.parametrize("jumps", [[], [0.3 * LOWER]])
@pytest.mark.parametrize("target", [Statevector([0.6, 0.8j]), random_density_matrix(2, seed=1)])
def test_fidelity_with_a_state(target, jumps):
    system = Sweep(["Z", ("X", [a, b])], 2)

    def read(run):
        found = run.fidelity_with(target)
        assert found == pytest.approx(state_fidelity(run.final_state, target, False))
        return found

    check(system, target, [0.4, 0.9], read, initial_state="0", jump_operators=jumps)


@pytest.mark.filterwarnings("ignore:Input channel is not")
@pytest.mark.parametrize("jumps", [[], [0.3 * LOWER]])
def test_fidelity_with_a_gate(jumps):
    system = Sweep([np.diag([0, 1]), ("X", [a, b]), ("Y", b), ("I", a)], 2)

    def function(point):
        found = propagator(system.assign_parameters(point), jump_operators=jumps, tolerance=1e-12)
        return process_fidelity(found, Operator(SXGate()))

    values = np.array([0.4, 0.9])
    value, gradient = value_and_gradient(system, SXGate(), values, jump_operators=jumps)
    assert value == pytest.approx(function(values), abs=1e-8)
    np.testing.assert_allclose(gradient, differences(function, values), atol=1e-6)


def test_a_state_at_rest_under_a_pulse_of_no_height():
    # The state's own series ends at once, but the costate's does not.
    pulse = a * (-(((t - b) / 0.05) ** 2)).exp()
    system = Sweep([np.diag([0.0, 9, -5]), (np.ones((3, 3)), pulse)], 10, time=t)
    check(system, np.ones((3, 3)), [0, 6.1], initial_state=0)


def test_a_batch_of_values_and_a_partly_assigned_batch():
    system, observable = everything(3, "dense")
    rows = np.array([[2, 0.8, -0.6], [1, 0.1, 0.3]])
    singly = [value_and_gradient(system, observable, row) for row in rows]
    values, slopes = value_and_gradient(system, observable, rows)
    np.testing.assert_allclose(values, [value for value, _ in singly], atol=1e-9)
    np.testing.assert_allclose(slopes, [gradient for _, gradient in singly], atol=1e-7)
    partly = system.assign_parameters({a: rows[:, 1]})
    _, rest = value_and_gradient(partly, observable, {T: rows[:, 0], "b": rows[:, 2]})
    np.testing.assert_allclose(rest, slopes[:, [0, 2]], atol=1e-7)


def test_checkpoints_give_the_same_gradient(monkeypatch):
    knots = ParameterVector("s", 150)
    system, values = Sweep(["Z", ("X", knots)], 30), np.sin(np.arange(150.0))
    options = {"initial_state": "0", "jump_operators": [0.2 * LOWER]}
    _, expected = value_and_gradient(system, "Z", values, **options)
    monkeypatch.setattr(gradients, "_TRAIL_FLOATS", 0)
    monkeypatch.setattr(gradients, "_MAX_CHECKPOINTS", 2)
    _, gradient = value_and_gradient(system, "Z", values, **options)
    np.testing.assert_allclose(gradient, expected, atol=1e-12)


def test_memory_does_not_follow_the_number_of_steps(monkeypatch):
    monkeypatch.setattr(gradients, "_TRAIL_FLOATS", 2**16)
    first, second, _, observable = operators(512, "pauli")

    def peak(duration):
        system = Sweep([first, (second, [a, b])], duration)
        tracemalloc.start()
        value_and_gradient(system, observable, [1, 0.5], initial_state=0)
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most

    peak(1)  # compiles
    assert peak(4000) < 1.3 * peak(100)


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda: value_and_gradient(Sweep(["X"], 1), "Z", []), "no free parameters"),
        (lambda: value_and_gradient(Sweep([("X", a)], 1), LOWER, [1]), "must be Hermitian"),
        (lambda: value_and_gradient(Sweep([("X", a)], 1), Operator(SXGate()), [1]), "in a gate"),
        (lambda: value_and_gradient(Sweep([("X", a)], 1), [1, -1], [1]), "state.*normalised"),
        (lambda: value_and_gradient(Sweep([("X", a)], 1), "Z", [1, 2]), r"shape \(1,\)"),
        (lambda: value_and_gradient(Sweep([("X", a)], 1), "Z", [1], method="ode"), "no gradients"),
        (lambda: value_and_gradient(Sweep([("X", a**0.5)], 1), "Y", [0], initial_state=0), "by a"),
        (lambda: value_and_gradient(Sweep([("X", (t - a).sign())], 2, time=t), "Z", [1]), "jump"),
        (
            lambda: value_and_gradient(Sweep([("X" * 22, a)], 1), "Z" * 22, [1], initial_state=0),
            "fewer",
        ),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize(
    "dim, state, phase",
    [
        (2, "1", 0),
        (2, "+", np.pi / 4),
        (2, 1, 0),
        (2, [0, 1], 0),
        (3, [0, 1, 0], 0),
        (3, np.eye(3)[1], 0),
    ],
)
def test_a_state_in_any_form_gives_its_fidelity(dim, state, phase):
    Y = np.pad([[0, -1j], [1j, 0]], (0, dim - 2))
    value, gradient = value_and_gradient(Sweep([(Y, a)], 1), state, [0.3], initial_state=0)
    assert value == pytest.approx(np.sin(0.3 + phase) ** 2)
    assert gradient == pytest.approx([np.sin(2 * (0.3 + phase))])
