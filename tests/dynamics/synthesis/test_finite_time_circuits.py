"""Finite-time runs and protective measurements as circuits on Aer."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from qiskit import QuantumCircuit
from qiskit.quantum_info import SparsePauliOp, Statevector, random_hermitian
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel, phase_damping_error

from qiskit_adiabatic import (
    ConstantSpeed,
    Counterdiabatic,
    SmoothRamp,
    TimeDependentHamiltonian,
    Track,
    evolve,
    finite_time_circuit,
    protective_circuit,
    protective_measurement,
)
from qiskit_adiabatic.annealing import maxcut, transverse_field
from tests.circuit.awkward_states import tiny_tailed_state
from tests.dynamics.plain_davies import spin_glass

QUTRIT = [random_hermitian(3, seed=seed).data for seed in range(3)]


def distance(circuit, result):
    state, target = Statevector(circuit).data, result.final_state.data
    return np.linalg.norm(state - np.pad(target, (0, len(state) - len(target))))


@pytest.mark.parametrize("steps", [None, 1, 7])
@pytest.mark.parametrize("timing", [ConstantSpeed(2), SmoothRamp(2), Counterdiabatic(1)], ids=repr)
def test_track_circuits(timing, steps):
    qutrit = Track(QUTRIT[0], [(QUTRIT[1], 1.0), (QUTRIT[2], -0.5)])
    for track in qutrit, Track("X", [("Y", 1.0)]), Track(None, [("XY", 1.0, [2, 0])]):
        circuit = finite_time_circuit(track, timing, accuracy=1e-7, num_steps=steps)
        assert distance(circuit, evolve(track, timing)) < 1e-7


def test_noise_on_each_step_is_decoherence():
    track, timing, rate, steps = Track(None, [("Y", 2.0)]), ConstantSpeed(5), 0.02, 400
    circuit = finite_time_circuit(track, timing, num_steps=steps)
    circuit.save_density_matrix()
    noise = NoiseModel()
    noise.add_all_qubit_quantum_error(
        phase_damping_error(-np.expm1(-4 * rate * 10 / steps)), "unitary"
    )
    run = AerSimulator(method="density_matrix", noise_model=noise).run(circuit).result()
    expected = evolve(track, timing, jump_operators=[SparsePauliOp("Z", rate**0.5)]).final_state
    assert_allclose(run.data()["density_matrix"].data, expected.data, atol=1e-3)


@pytest.mark.parametrize("accuracy", [1e-2, 1e-5])
def test_sweep_circuits(accuracy):
    driver = -SparsePauliOp(["XII", "IXI", "IIX"])
    problem = SparsePauliOp(["ZZI", "IYZ", "XIZ", "IIZ", "III"], [1, -0.7, 0.4, 0.3, 2])
    for ends in (driver, problem), QUTRIT[:2]:
        sweep = TimeDependentHamiltonian.annealing(*ends, 2)
        assert (
            accuracy / 100
            < distance(finite_time_circuit(sweep, accuracy=accuracy), evolve(sweep))
            < accuracy
        )


def test_a_narrow_pulse_gets_the_steps():
    pulse = TimeDependentHamiltonian(["Z", ("X", lambda t: 5 * np.pi * (70 <= t < 70.1))], 100)
    circuit = finite_time_circuit(pulse, initial_state="0")
    assert distance(circuit, evolve(pulse, initial_state="0")) < 1e-3
    assert circuit.size() < 3000


@pytest.mark.parametrize(
    ("hamiltonian", "observable", "duration", "width"),
    [([-0.8, 0, -0.6], "Z", 200, 0.05), ([-0.8, 0, -0.6], "Z", 1, 0.1), (*QUTRIT[:2], 2, 0.5)],
)
def test_protective_circuit_on_aer(hamiltonian, observable, duration, width):
    circuit, positions = protective_circuit(hamiltonian, observable, duration, width)
    counts = AerSimulator().run(circuit, shots=50_000, seed_simulator=0).result().get_counts()
    found = np.array([counts.get(f"{j:0{circuit.num_clbits}b}", 0) for j in range(len(positions))])
    reading = protective_measurement(hamiltonian, observable, duration, width)
    resolution = positions[1] - positions[0]
    expected = resolution * np.interp(positions, reading.positions, reading.density)
    assert abs(found / 50_000 - expected).sum() / 2 < 0.02
    assert np.average(positions, weights=found) == pytest.approx(reading.mean, abs=resolution / 5)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: finite_time_circuit(Track("Z", [("X", [1, 2])]), ConstantSpeed(1)), "not a batch"),
        (lambda: finite_time_circuit(Track("Z", []), ConstantSpeed(1), accuracy=0), "accuracy"),
        (lambda: finite_time_circuit(TimeDependentHamiltonian(["Z" * 30], 1)), "above the limit"),
        (lambda: finite_time_circuit(spin_glass(5, 1e6)), "gates needed"),
        (lambda: finite_time_circuit(spin_glass(5, 600), accuracy=1e-8), "gates needed"),
        (lambda: finite_time_circuit(spin_glass(5, 1), num_steps=10**6), "Lower num_steps"),
        (lambda: finite_time_circuit(spin_glass(30, 1, schedule=[1, 0]), num_steps=1), "a label"),
        (lambda: finite_time_circuit(spin_glass(3, 1), num_steps=1, initial_state="0"), "3 qubits"),
        (lambda: finite_time_circuit(spin_glass(2, 1), order=3), "order"),
        (lambda: finite_time_circuit(Track("Z", []), ConstantSpeed(1), order=2), "are exact"),
        (lambda: protective_circuit("Z", "X", 1, 0.1, initial_state=np.eye(2) / 2), "pure state"),
        (lambda: protective_circuit("Z", "X", 1, 0.1, num_pointer_qubits=2), "at least 5"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("unit", [1e-24, 1e20])
def test_a_sweep_in_any_units(unit):
    sweep = TimeDependentHamiltonian.annealing([-unit, 0, 0], [0, 0, -unit], 5 / unit)
    state = Statevector(finite_time_circuit(sweep))
    assert np.linalg.norm(state.data - evolve(sweep).final_state.data) < 1e-3


def test_a_state_with_tiny_tails_is_prepared():
    state = np.exp(-(((np.arange(64) - 31.5) / 2) ** 2))
    state /= np.linalg.norm(state)
    given = QuantumCircuit(6)
    given.initialize(state)
    idle = TimeDependentHamiltonian([SparsePauliOp("ZIIIII", 1e-9)], 1)
    for initial_state in state, given:
        circuit = finite_time_circuit(idle, initial_state=initial_state)
        assert_allclose(Statevector(circuit), state, atol=1e-8)


def test_two_hundred_states_with_tiny_tails_are_prepared():
    for seed in range(200):
        state = tiny_tailed_state(seed)
        rest = Track(np.diag(np.arange(len(state))), [])
        circuit = finite_time_circuit(rest, ConstantSpeed(1), initial_state=state)
        assert np.linalg.norm(Statevector(circuit).data - state) < 1e-12


def test_a_fine_pointer_reads_the_mean():
    circuit, positions = protective_circuit([-0.8, 0, -0.6], "Z", 20, 0.3, num_pointer_qubits=6)
    circuit.remove_final_measurements()
    probabilities = Statevector(circuit).probabilities(range(1, 7))
    assert probabilities @ positions == pytest.approx(0.590, abs=2e-3)


@pytest.mark.parametrize("order", [1, 2, 4])
def test_fixed_steps_converge_at_their_order(order):
    sweep = spin_glass(3, 2)
    exact = evolve(sweep, initial_state="+++")
    coarse, fine = (
        distance(
            finite_time_circuit(sweep, num_steps=steps, order=order, initial_state="+++"), exact
        )
        for steps in (8, 16)
    )
    assert np.log2(coarse / fine) == pytest.approx(order, abs=0.15)


def test_steps_with_an_accuracy_are_the_fewest_to_use():
    sweep = spin_glass(3, 5)
    assert distance(finite_time_circuit(sweep, num_steps=2, accuracy=1e-3), evolve(sweep)) < 1e-3
    assert finite_time_circuit(sweep, num_steps=200, accuracy=0.1).count_ops()["rzz"] == 3 * 200


def test_a_hundred_qubits_anneal_as_a_small_ring_does():
    def digitised(n):
        ring = maxcut([(i, (i + 1) % n) for i in range(n)])
        sweep = TimeDependentHamiltonian.annealing(transverse_field(n), ring, 2)
        return finite_time_circuit(sweep, num_steps=2)

    large = digitised(100)
    assert large.depth(lambda gate: len(gate.qubits) == 2) == 4
    light_cone = QuantumCircuit(8)  # of the bond between the qubits 80 and 81
    for gate in large:
        places = [large.find_bit(qubit).index - 77 for qubit in gate.qubits]
        if min(places) >= 0 and max(places) < 8:
            light_cone.append(gate.operation, places)
    expected = Statevector(digitised(8)).expectation_value(SparsePauliOp("ZZ"), [0, 1])
    found = Statevector(light_cone).expectation_value(SparsePauliOp("ZZ"), [3, 4])
    assert found == pytest.approx(expected)
    assert expected.real < -0.3


def test_fields_in_any_direction_start_in_their_ground_state():
    fields = SparsePauliOp(["IIX", "IIY", "IZI", "IYI", "XII", "III"], [1, -2, 0.5, 1, 3, 7])
    sweep = TimeDependentHamiltonian.annealing(fields, "ZZZ", 1e-9)
    state = Statevector(finite_time_circuit(sweep, num_steps=1))
    assert state.expectation_value(fields) == pytest.approx(np.linalg.eigvalsh(fields)[0])
