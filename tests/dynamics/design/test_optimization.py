"""Optimised protocols, checked by separate runs."""

import numpy as np
import pytest
from qiskit.circuit import Parameter, ParameterVector
from qiskit.circuit.library import HGate
from qiskit.quantum_info import Operator, SparsePauliOp

from qiskit_adiabatic import (
    AccuracyWarning,
    ConstantSpeed,
    OhmicBath,
    Track,
    evolve,
    optimize_schedule,
    propagator,
)
from qiskit_adiabatic import TimeDependentHamiltonian as Sweep

x, y = ParameterVector("x", 8), ParameterVector("y", 8)
QUBIT = Sweep([("Z", 0.3), ("X", x), ("Y", y)], 3)
LOWER = np.diag([1, 2**0.5], 1)


@pytest.mark.parametrize("duration", [60, 100, 101])
def test_grover_search_beats_the_local_adiabatic_schedule(duration):
    # The search for one of 1,024 items never leaves the plane of the first and last states.
    items = 1024
    uniform, marked = np.array([1, (items - 1) ** 0.5]) / items**0.5, np.array([1, 0])
    sweep = Sweep.annealing(-np.outer(uniform, uniform), -np.outer(marked, marked), duration)
    root = (items - 1) ** 0.5
    local = sweep.with_schedule(lambda u: 0.5 + np.tan((2 * u - 1) * np.arctan(root)) / (2 * root))
    best = optimize_schedule(sweep)
    assert best.fidelity == pytest.approx(evolve(best.system, method="ode").fidelity, abs=1e-8)
    assert best.fidelity > evolve(local).fidelity > 0.5
    assert best.values.shape == (20,) and best.system.s([0, duration]).tolist() == [0, 1]
    assert best.history[0] == pytest.approx(evolve(sweep).fidelity, abs=1e-8)


@pytest.mark.parametrize("start", [None, np.zeros(16)])
def test_a_bounded_gate_on_a_transmon(start):
    drives = [(LOWER + LOWER.T) / 2, 1j * (LOWER.T - LOWER) / 2]
    transmon = Sweep([np.diag([0, 0, -1.9]), *zip(drives, (x, y), strict=True)], 10)
    best = optimize_schedule(transmon, "X", bounds=(-0.6, 0.6), initial_values=start)
    unitary = propagator(best.system, method="ode").data
    assert 1 - abs(unitary[0, 1] + unitary[1, 0]) ** 2 / 4 < 1e-6
    assert abs(best.values).max() <= 0.6


@pytest.mark.parametrize("target", [HGate(), Operator(HGate()), HGate().to_matrix().tolist()])
def test_forms_of_a_gate(target):
    assert propagator(optimize_schedule(QUBIT, target).system).equiv(HGate(), atol=1e-3)


def test_a_gate_on_chosen_levels_of_many_qubits():
    padded = [(SparsePauliOp(label), f) for label, f in [("IIIXII", x), ("IIIYII", y)]]
    best = optimize_schedule(Sweep(padded, 3), HGate(), subspace=[0, 4])
    block = propagator(best.system).data[np.ix_([0, 4], [0, 4])]
    assert Operator(block).equiv(HGate(), atol=1e-3)


@pytest.mark.parametrize("target", ["1", 1, [0, 1], np.diag([0, 1])])
def test_forms_of_a_state(target):
    best = optimize_schedule(
        QUBIT, target, initial_state="+", bounds={y: (0, 0), "x[0]": (1, None)}
    )
    assert evolve(best.system, initial_state="+").expectation("Z") == pytest.approx(-1, abs=1e-6)
    assert not best.values[8:].any() and best.values[0] >= 1


def test_minimising_an_observable_under_decay():
    options = {"initial_state": "0", "jump_operators": [0.1 * LOWER[:2, :2]]}
    best = optimize_schedule(QUBIT, observable="Z", bounds=(-2, 2), tolerance=1e-6, **options)
    assert best.fidelity is None and best.value < -0.98
    assert evolve(best.system, **options).expectation("Z") == pytest.approx(best.value, abs=1e-5)


def test_smoothness_is_traded_against_fidelity():
    sweep = Sweep.annealing("-X", "-Z", 1.5)

    def loss(values):
        s = np.array([0, *values, 1])
        roughness = 2 * np.sum(np.diff(s) ** 2) * (len(s) - 1)  # for both 1 - s and s
        return 1 - evolve(sweep.with_schedule(s), tolerance=1e-12).fidelity + 0.01 * roughness

    best = optimize_schedule(sweep, num_knots=4, smoothness=0.01).values
    assert all(loss(best + step) > loss(best) for step in 3e-3 * np.vstack([np.eye(4), -np.eye(4)]))


def test_a_batch_makes_a_pulse_robust():
    detuning = Parameter("detuning")
    sweep = Sweep([("Z", detuning), ("X", x), ("Y", y)], 3)
    batch = sweep.assign_parameters({detuning: [-0.3, 0, 0.3]})
    best = optimize_schedule(batch, "1", initial_state="0", infidelity=1e-5)
    assert (evolve(best.system, initial_state="0").fidelity_with("1") > 1 - 3e-5).all()


def test_the_speed_of_a_track():
    best = optimize_schedule(
        Track(None, [("Y", np.pi / 2)]), timing=ConstantSpeed(Parameter("g")), bounds=(1, 3)
    )
    assert best.timing.g == pytest.approx(15**0.5 / 2, abs=1e-3)  # one whole precession


def test_more_starts_escape_a_local_optimum():
    sweep = Sweep([("Z", 1), ("X", Parameter("height"))], 6)
    options = {"initial_state": "0", "initial_values": [0.3], "bounds": (0, 9)}
    assert optimize_schedule(sweep, "1", **options).fidelity < 0.5
    assert optimize_schedule(sweep, "1", num_starts=5, **options).fidelity > 0.9


def test_running_out_of_iterations_warns():
    with pytest.warns(AccuracyWarning, match="max_iterations"):
        assert not optimize_schedule(QUBIT, HGate(), max_iterations=1).converged


@pytest.mark.parametrize(
    "system, options, message",
    [
        (Sweep(["X"], 1), {}, "no free parameters"),
        (QUBIT, {"num_knots": 5}, "num_knots is for"),
        (QUBIT, {"target": "X", "initial_state": "0"}, "leave out initial_state"),
        (QUBIT, {"target": "XX"}, "4 levels, but the system has only 2"),
        (QUBIT, {"bath": OhmicBath(0.001, 8, 0.3)}, "^A run with a bath has no gradients"),
        (QUBIT, {"target": Operator(np.ones((2, 2)))}, "unitary"),
        (QUBIT, {"target": "1", "subspace": [0, 1]}, "subspace is for"),
        (QUBIT, {"target": "1", "observable": "Z"}, "leave out target"),
        (QUBIT, {"bounds": (1, 0)}, "lower limit"),
        (QUBIT, {"bounds": [1, 2, 3]}, "one such pair"),
        (QUBIT, {"bounds": (0, 1), "initial_values": np.full(16, 2)}, "within bounds"),
    ],
)
def test_bad_input_is_named(system, options, message):
    with pytest.raises(ValueError, match=message):
        optimize_schedule(system, **options)
