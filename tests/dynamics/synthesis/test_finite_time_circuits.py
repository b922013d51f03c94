"""Finite-time runs and protective measurements as circuits on Aer."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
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
