"""The adiabatic master equation, in all levels and in the lowest."""

import pickle

import numpy as np
import pytest
import qutip
from numpy.testing import assert_allclose
from qiskit.circuit import Parameter
from qiskit.quantum_info import SparsePauliOp, random_hermitian
from scipy.integrate import quad
from scipy.linalg import expm

from qiskit_adiabatic import (
    Bath,
    ConstantSpeed,
    OhmicBath,
    ThermalBath,
    TimeDependentHamiltonian,
    Track,
    TruncationWarning,
    evolve,
)
from qiskit_adiabatic.annealing import maxcut, transverse_field
from qiskit_adiabatic.dynamics.methods.baths import interaction
from qiskit_adiabatic.thermal import fit_qvi
from tests.dynamics.plain_davies import integrate, spin_glass, z_on_each

BATH = OhmicBath(0.005, 8, 0.5)
RING = SparsePauliOp.from_sparse_list(
    [(pair, [i, (i + 1) % 3], 0.5) for i in range(3) for pair in ("XX", "YY", "ZZ")], 3
)
EVERY_PAULI = [SparsePauliOp.from_sparse_list([(p, [i], 1)], 3) for i in range(3) for p in "XYZ"]


def gibbs(matrix, temperature):
    weights = expm(-matrix / temperature)
    return weights / weights.trace()


@pytest.mark.parametrize("duration", [2e3, 1e9])
@pytest.mark.parametrize(
    "hamiltonian",
    [spin_glass(3, 1)(0.5), RING, transverse_field(3)],
    ids=["glass", "ring", "field"],
)
def test_a_constant_hamiltonian_reaches_the_gibbs_state(hamiltonian, duration):
    still = TimeDependentHamiltonian([hamiltonian], duration)
    result = evolve(still, initial_state="0+r", bath=BATH, couplings=EVERY_PAULI)
    assert_allclose(result.final_state, gibbs(hamiltonian.to_matrix(), 0.5), atol=1e-9)


def test_the_bath_reaches_the_state_that_the_variational_fit_finds():
    hamiltonian = spin_glass(3, 1)(0.5)
    result = evolve(TimeDependentHamiltonian([hamiltonian], 1e4), bath=BATH)
    fitted = fit_qvi(hamiltonian, temperature=0.5, num_states=8)
    assert_allclose(result.final_state, fitted.density_matrix(), atol=1e-8)


def test_one_qubit_relaxes_dephases_and_shifts_at_the_textbook_rates():
    still = TimeDependentHamiltonian([[0, 0, -0.5]], 20)
    result = evolve(still, initial_state="+", bath=BATH, couplings=["X", "Z"], num_points=5)
    (up, zero, down), (lower, upper) = BATH.rate([-1, 0, 1]), BATH.shift([-1, 1])
    along_z = np.tanh(1) * (1 - np.exp(-(up + down) * result.times))
    exponent = 1j * (1 + upper - lower) - (up + down) / 2 - 2 * zero
    assert_allclose(result.expectations("Z"), along_z, atol=1e-8)
    assert_allclose(result.states[:, 0, 1], np.exp(exponent * result.times) / 2, atol=1e-8)


def symmetric_sweep():
    triangle = maxcut([(0, 1), (1, 2), (2, 0)])
    return TimeDependentHamiltonian.annealing(transverse_field(3), triangle, 3, [0.1, 0.8])


def qutrit_drive():
    static, driven = (random_hermitian(3, seed=seed).data for seed in range(2))
    return TimeDependentHamiltonian([static, (driven, np.cos)], 4, start=-1)


@pytest.mark.parametrize(
    ("make", "couplings"),
    [
        (lambda: spin_glass(2, 12, schedule=[0, 0.6, 0.6, 1]), z_on_each(2)),
        (symmetric_sweep, z_on_each(3)),
        (qutrit_drive, np.array([random_hermitian(3, seed=5).data])),
    ],
    ids=["pause", "degenerate", "complex"],
)
def test_sweeps_agree_with_a_plain_integration(make, couplings):
    sweep = make()
    state = np.exp(1j * np.arange(sweep.dim) ** 2) / sweep.dim**0.5
    result = evolve(sweep, initial_state=state, bath=BATH, couplings=couplings, num_points=4)
    expected = integrate(sweep, couplings, BATH, state, result.times)
    assert np.linalg.norm(result.states - expected, axis=(1, 2)).max() < 1e-6


def test_the_general_integrator_solves_the_same_equation():
    sweep = spin_glass(2, 3)
    checked = evolve(sweep, bath=BATH, method="ode", tolerance=1e-7)
    assert_allclose(evolve(sweep, bath=BATH).final_state, checked.final_state, atol=1e-6)


def test_a_sweep_agrees_with_bloch_redfield_at_a_tight_secular_cutoff():
    sweep, bath = spin_glass(2, 10), OhmicBath(0.005, 8, 0.5, lamb_shift=False)
    driver, problem = (qutip.Qobj(operator.matrix) for operator in sweep.operators)
    terms = [[driver, lambda t: 1 - t / 10], [problem, lambda t: t / 10]]
    baths = [(qutip.Qobj(z), lambda w: float(bath.rate(w))) for z in z_on_each(2)]
    run = qutip.brmesolve(terms, qutip.Qobj(np.ones(4) / 2), [0, 10], baths, sec_cutoff=1e-4)
    assert_allclose(evolve(sweep, bath=bath).final_state, run.states[-1].full(), atol=1e-4)


def test_a_track_is_its_control_fields():
    track, timing = Track("Z", [("Y", [1.0, 2.0])]), ConstantSpeed(3)
    result = evolve(track, timing, bath=BATH, couplings="X")
    turning = TimeDependentHamiltonian(
        [("Z", lambda t: np.cos(t / 3)), ("X", lambda t: np.sin(t / 3))], 6
    )
    expected = integrate(turning, np.array([[[0, 1], [1, 0]]]), BATH, np.array([0, 1]), [3, 6])
    assert_allclose(result.final_state, expected, atol=1e-6)
    ground = np.linalg.eigh(turning.matrices(6))[1][:, 0]
    assert result.fidelity[1] == pytest.approx((ground @ expected[1] @ ground).real, abs=1e-6)


def test_a_pulse_after_a_long_rest_is_not_stepped_over():
    def gap(t):
        return 1 + 2 * np.exp(-((t - 700) ** 2))

    def window(omega):
        return 0.3 * np.exp(-8 * (omega - 3) ** 2)

    pulse = TimeDependentHamiltonian([([0, 0, -0.5], gap)], 1000)
    result = evolve(pulse, initial_state="1", bath=Bath(window, lamb_shift=False), couplings="X")
    survival = np.exp(-quad(lambda t: window(gap(t)), 690, 710, points=[700])[0])
    assert result.fidelity == pytest.approx(1 - survival, abs=1e-6)


@pytest.mark.parametrize(("unit", "offset"), [(1e-9, 0), (1e9, 0), (1, 1e4)])
def test_units_and_offsets_change_nothing(unit, offset):
    sweep = spin_glass(2, 5)
    driver, problem = (unit * op.paulis + SparsePauliOp("II", offset) for op in sweep.operators)
    scaled = TimeDependentHamiltonian.annealing(driver, problem, 5 / unit)
    bath = ThermalBath(lambda w: 0.005 * w * np.exp(-w / 8 / unit), 0.5 * unit)
    assert_allclose(evolve(scaled, bath=bath).states, evolve(sweep, bath=BATH).states, atol=1e-6)


def test_a_batch_of_durations():
    duration = Parameter("duration")
    result = evolve(spin_glass(2, duration).assign_parameters({duration: [2, 5]}), bath=BATH)
    single = evolve(spin_glass(2, 5), bath=BATH)
    assert result.success_probability[1] == pytest.approx(single.success_probability, abs=1e-7)
    assert result.leakage.tolist() == [0, 0]


@pytest.fixture(scope="module")
def cold_anneal():
    sweep = spin_glass(6, 15, seed=1, schedule=[(0, 0), (6, 0.5), (9, 0.5), (15, 1)])
    options = {"bath": OhmicBath(0.002, 8, 0.2), "num_points": 3, "tolerance": 1e-4}
    return sweep, options, evolve(sweep, **options)


def test_the_lowest_levels_are_right_within_their_leakage(cold_anneal):
    sweep, options, whole = cold_anneal
    result = evolve(sweep, num_levels=18, max_leakage=0.06, observables=["IIIIZZ"], **options)
    result = pickle.loads(pickle.dumps(result))
    assert 0 < result.leakage < 0.06
    assert abs(result.success_probability - whole.success_probability) < result.leakage
    assert_allclose(result.fidelities, whole.fidelities, atol=result.leakage)
    assert_allclose(result.expectation_values[0], whole.expectations("IIIIZZ"), atol=0.03)
    assert result.fidelity_with(whole.final_state) > 1 - result.leakage
    assert len(result.sample(5, seed=0)) == 5


def test_levels_are_added_until_little_leaks(cold_anneal):
    sweep, options, whole = cold_anneal
    result = evolve(sweep, max_leakage=1e-4, **options)
    assert result.num_levels > 16
    assert result.leakage <= 1e-4
    assert result.success_probability == pytest.approx(whole.success_probability, abs=1e-4)


def test_a_drive_that_is_resonant_with_a_high_level_is_noticed():
    levels, drive = np.diag(np.arange(64.0)), np.zeros((64, 64))
    drive[0, 20:] = drive[20:, 0] = 1
    driven = TimeDependentHamiltonian([levels, (drive, lambda t: 0.1 * np.sin(21 * t))], 10)
    assert evolve(driven).fidelity < 0.8
    with pytest.warns(TruncationWarning, match="leaked"):
        evolve(driven, bath=OhmicBath(1e-4, 8, 0.1), couplings=[levels / 64], num_levels=4)


def test_too_few_levels_are_reported():
    sweep, bath = spin_glass(4, 5), OhmicBath(0.02, 8, 2)
    with pytest.warns(TruncationWarning, match="leaked"):
        result = evolve(sweep, bath=bath, num_levels=2)
    assert 0.05 < abs(result.fidelity - evolve(sweep, bath=bath).fidelity) < result.leakage


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"couplings": ["ZI"]}, "bath must be"),
        ({"bath": np.exp}, "ThermalBath"),
        ({"bath": BATH, "couplings": ["Z"]}, r"couplings\[0\] must have 4 levels"),
        ({"bath": BATH, "couplings": [SparsePauliOp("ZI", 1j)]}, "Hermitian"),
        ({"bath": BATH, "num_levels": 5}, "at most 4"),
        ({"bath": BATH, "max_leakage": 0}, "max_leakage"),
        ({"bath": BATH, "jump_operators": ["ZI"]}, "leave some out"),
        ({"bath": OhmicBath(1e7, 8, 1)}, "Check their units"),
        ({"num_levels": 2}, "needs a bath"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        evolve(spin_glass(2, 5), **options)


@pytest.mark.parametrize("hamiltonian", [RING, transverse_field(3)], ids=["ring", "field"])
def test_a_pause_is_the_same_whether_it_is_exponentiated_or_integrated(hamiltonian, monkeypatch):
    still = TimeDependentHamiltonian([hamiltonian], 5)
    options = {"initial_state": "0+r", "bath": BATH, "times": [1, 2, 2, 4.5]}
    exact = evolve(still, **options)
    monkeypatch.setattr(interaction, "_MAX_BLOCK", 0)
    assert_allclose(evolve(still, **options).states, exact.states, atol=1e-6)


def test_square_pulses_given_as_a_function():
    def in_function(t):
        return 1.0 if 0.7 <= t < 1.3 else 0.0

    in_samples = ([0, 0.7, 0.7, 1.3, 1.3, 3], [0, 0, 1, 1, 0, 0])
    first, second = (
        evolve(TimeDependentHamiltonian(["Z", ("X", pulse)], 3), bath=BATH)
        for pulse in (in_function, in_samples)
    )
    assert_allclose(first.final_state, second.final_state, atol=1e-9)
