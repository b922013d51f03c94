"""Protective measurement."""

import numpy as np
import pytest
import qutip
from numpy.testing import assert_allclose, assert_array_equal
from qiskit.quantum_info import (
    SparsePauliOp,
    Statevector,
    random_density_matrix,
    random_hermitian,
    state_fidelity,
)
from scipy import special, stats
from scipy.linalg import expm

from qiskit_adiabatic import (
    AdiabaticClassifier,
    ConstantSpeed,
    Counterdiabatic,
    TimeDependentHamiltonian,
    Track,
    evolve,
    protective_measurement,
)
from qiskit_adiabatic.learning import make_circle
from tests.published import circle_data, circle_track

TILTED = [-0.8, 0, -0.6]  # its ground state has <Z> = 0.6


def read(duration, envelope="raised_cosine", **options):
    return protective_measurement(TILTED, "Z", duration, 0.05, envelope=envelope, **options)


@pytest.mark.parametrize(
    ("duration", "envelope", "mean", "low", "high"),
    [
        (200, "constant", 0.5981, 7.5e-4, 8.5e-4),
        (1000, "constant", 0.5999, 2.5e-5, 3.5e-5),
        (200, "raised_cosine", 0.5964, 0, 1e-9),
        (1000, "raised_cosine", 0.5999, 0, 1e-12),
    ],
)
def test_reference_values(duration, envelope, mean, low, high):
    reading = read(duration, envelope)
    assert reading.mean == pytest.approx(mean, abs=5e-5)
    assert low < reading.disturbance < high


@pytest.mark.parametrize(("envelope", "power"), [("constant", -2), ("raised_cosine", -6)])
def test_power_laws(envelope, power):
    durations = [300, 600, 1200]
    disturbances = [read(duration, envelope).disturbance for duration in durations]
    slope = np.polyfit(np.log(durations), np.log(disturbances), 1)[0]
    assert slope == pytest.approx(power, abs=0.1)


def test_a_sudden_coupling_is_a_projective_measurement():
    reading = read(1e-9)
    peaks = stats.norm.pdf(reading.positions[:, None], [1, -1], 0.05)
    assert_allclose(reading.density, peaks @ [0.8, 0.2], atol=1e-5)
    assert reading.disturbance == pytest.approx(2 * 0.8 * 0.2)
    assert reading.std == pytest.approx(np.sqrt(0.64 + 0.05**2))
    shots = reading.sample(20_000, seed=0)
    assert_array_equal(shots, reading.sample(20_000, seed=0))
    cdf = stats.norm([1, -1], 0.05).cdf
    assert stats.kstest(shots, lambda x: cdf(x[:, None]) @ [0.8, 0.2]).pvalue > 0.01


def test_a_mixed_qutrit_against_an_oscillator_as_pointer():
    """The oracle never splits by momentum: it exponentiates the joint H in the Fock basis."""
    hamiltonian, observable = (random_hermitian(3, seed=seed).data / 2 for seed in (1, 2))
    state, width = random_density_matrix(3, seed=3).data, 0.4
    lower = np.diag(np.sqrt(np.arange(1, 50)), 1)
    position, momentum = width * (lower + lower.T), 1j * (lower.T - lower) / (2 * width)
    step = expm(-1j * (3 * np.kron(hamiltonian, np.eye(50)) + np.kron(observable, momentum)))
    joint = step @ np.kron(state, np.diag(np.eye(50)[0])) @ step.conj().T
    pointer = np.einsum("aiaj->ij", joint.reshape(3, 50, 3, 50))
    mean, square = np.trace(pointer @ position).real, np.trace(pointer @ position @ position).real
    for envelope in "constant", lambda s: 5:
        options = {"envelope": envelope, "initial_state": state}
        reading = protective_measurement(hamiltonian, observable, 3, width, **options)
        assert_allclose([reading.mean, reading.std], [mean, np.sqrt(square - mean**2)], atol=1e-7)


def test_a_result_supplies_its_hamiltonian_and_state():
    expected_h = [-np.sin(1), 0, -np.cos(1)]
    for result in (
        evolve(Track(None, [("Y", 1.0)]), ConstantSpeed(1)),
        evolve(Track(None, [("Y", 1.0)]), ConstantSpeed(1), jump_operators=[[[0, 0.3], [0, 0]]]),
        evolve(TimeDependentHamiltonian.annealing("-Z", expected_h, 1)),
    ):
        reading = protective_measurement(result, "Z", 200, 0.05)
        direct = protective_measurement(
            expected_h, "Z", 200, 0.05, initial_state=result.final_state
        )
        assert_allclose(reading.density, direct.density, atol=1e-7)
        assert reading.disturbance == pytest.approx(1 - result.fidelity, abs=1e-4)


def test_one_reading_per_sample_classifies_the_circle():
    points, labels = circle_data()
    track = circle_track(points)
    ideal = np.mean((evolve(track, Counterdiabatic(1)).expectation("Z") > 0) == labels)
    reading = protective_measurement(evolve(track, ConstantSpeed(20)), "Z", 200, 0.05)
    assert np.mean((reading.sample(seed=0)[:, 0] > 0) == labels) == pytest.approx(ideal, abs=0.02)
    last = protective_measurement(evolve(track[-1], ConstantSpeed(20)), "Z", 200, 0.05)
    assert_allclose(reading.density[-1], last.density, atol=1e-6)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: protective_measurement("Z", "ZZ", 1, 1), "observable must have 2"),
        (lambda: protective_measurement("Z", "X", 0, 1), "duration must be positive"),
        (lambda: protective_measurement("Z", "X", 1, 0), "pointer_width must be positive"),
        (lambda: protective_measurement("Z", "X", 1, 1e-9), "above the limit"),
        (lambda: protective_measurement("Z" * 30, "X" * 30, 1, 1), "above the limit"),
        (lambda: read(1, lambda s: s - 0.2), "envelope must not be negative"),
        (lambda: read(1e12), "above the limit"),
        (lambda: read(1, jump_operators=[("Z", np.exp)]), "must be numbers"),
        (
            lambda: protective_measurement(
                np.diag(range(65)), np.eye(65), 1, 1, jump_operators=[np.eye(65)]
            ),
            "limit of 64",
        ),
        (lambda: read(1).state_at([0.1, 0.2]), "one number for each reading"),
        (lambda: read(1).sample(0), "shots must be at least 1"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_one_reading_per_sample_keeps_a_trained_models_accuracy():
    model = AdiabaticClassifier(encoding="fixed", random_state=0).fit(*make_circle(200, seed=0))
    X, y = make_circle(4000, seed=5)
    report = model.verify(X, pointer_width=0.05, seed=0)
    assert np.mean(report.predictions == y) > model.score(X, y) - 0.02
    scatter = report.expectations - model.verify(X).expectations
    assert 0.045 < scatter.std() < 0.1


def fock_oracle(hamiltonian, observable, state, width, duration, jumps, size=24):
    """Return the joint state from QuTiP, with an oscillator as the pointer, and its position."""
    lower = qutip.destroy(size)
    position, momentum = width * (lower + lower.dag()), 1j * (lower.dag() - lower) / (2 * width)
    one = qutip.qeye(size)

    def envelope(t):
        return (1 - np.cos(2 * np.pi * t / duration)) / duration

    terms = [qutip.Qobj(hamiltonian) & one, [qutip.Qobj(observable) & momentum, envelope]]
    start = qutip.Qobj(state) & qutip.fock_dm(size, 0)
    jumps = [qutip.Qobj(jump) & one for jump in jumps]
    options = {"atol": 1e-11, "rtol": 1e-11, "nsteps": 10**5}
    return qutip.mesolve(terms, start, [0, duration], jumps, options=options).final_state, position


@pytest.mark.parametrize("is_open", [False, True])
def test_states_after_the_reading_against_an_oscillator_as_pointer(is_open):
    hamiltonian, observable = (random_hermitian(3, seed=seed).data / 3 for seed in (1, 2))
    state, width, outcome = random_density_matrix(3, seed=3).data, 0.5, 0.3
    jumps = [0.4 * np.diag([1, 1j], 1), 0.2 * observable] if is_open else []
    joint, position = fock_oracle(hamiltonian, observable, state, width, 3, jumps)
    options = {"initial_state": state, "jump_operators": jumps}
    reading = protective_measurement(hamiltonian, observable, 3, width, **options)

    pointer = joint.ptrace(1)
    moments = qutip.expect(position, pointer), qutip.variance(position, pointer) ** 0.5
    assert_allclose([reading.mean, reading.std], moments, atol=1e-6)
    assert_allclose(reading.final_state.data, joint.ptrace(0).full(), atol=1e-7)
    ground = np.linalg.eigh(hamiltonian)[1][:, 0]
    assert reading.disturbance == pytest.approx(
        1 - ground.conj() @ reading.final_state.data @ ground
    )
    levels = np.arange(24)
    waves = special.eval_hermitenorm(levels, outcome / width) / special.factorial(levels) ** 0.5
    given = np.einsum("m,imjn,n->ij", waves, joint.full().reshape(3, 24, 3, 24), waves)
    assert_allclose(reading.state_at(outcome).data, given / given.trace(), atol=1e-6)


def test_a_slow_reading_keeps_the_state_and_a_sudden_one_collapses_it():
    ground = Statevector([0.8**0.5, 0.2**0.5])
    slow, sudden = read(1000), read(1e-9)
    assert state_fidelity(slow.state_at(slow.sample(seed=0)), ground) > 1 - 1e-9
    assert sudden.state_at(-1.02).equiv(Statevector([0, 1]))
    assert_allclose(sudden.final_state.data, np.diag([0.8, 0.2]), atol=1e-7)
    for impossible in 0.0, 1 + 2.8:
        with pytest.raises(ValueError, match="all but never found"):
            sudden.state_at(impossible)


def test_a_batch_with_decoherence_is_its_samples():
    track, options = Track("-Z", [("Y", [0.5, 2.0, 0.0])]), {"jump_operators": [("Z", 0.01)]}
    batch = protective_measurement(evolve(track, ConstantSpeed(5)), "Z", 20, 0.2, **options)
    single = protective_measurement(evolve(track[1], ConstantSpeed(5)), "Z", 20, 0.2, **options)
    assert_allclose(batch.density[1], single.density, atol=1e-7)
    assert_allclose(batch.state_at([0.8, -0.3, 1])[1], single.state_at(-0.3).data, atol=1e-7)
    assert (batch.mean[2], batch.disturbance[2]) == pytest.approx((1, 0), abs=1e-6)


def test_a_chain_of_six_qubits_against_its_adiabatic_limit():
    """Slowly, each momentum only gathers the phase of its own instantaneous ground level."""
    terms = [("ZZ", [q, q + 1], -0.5) for q in range(5)] + [("X", [q], -1.5) for q in range(6)]
    chain, width = SparsePauliOp.from_sparse_list(terms, 6), 0.1
    observable = SparsePauliOp("IIZZII")
    reading = protective_measurement(chain, observable, 200, width)
    nodes, weights = np.polynomial.hermite_e.hermegauss(12)
    envelope = 1 - np.cos(2 * np.pi * np.arange(0.5, 8) / 8)
    strengths = np.outer(nodes / (2 * width), envelope / 200)[..., None, None]
    grounds = np.linalg.eigh(chain.to_matrix() + strengths * observable.to_matrix())[1][..., 0]
    means = np.einsum("pti,ij,ptj->pt", grounds.conj(), observable.to_matrix(), grounds).real
    assert reading.mean == pytest.approx(weights @ means @ envelope / 8 / weights.sum(), abs=1e-6)
    assert reading.disturbance < 1e-10


def test_a_constant_coupling_of_any_length():
    qutrit = [[-0.6, -0.8, 0], [-0.8, 0.6, 0], [0, 0, 2]], np.diag([1, -1, 0])
    for system in (TILTED, "Z"), qutrit:
        reading = protective_measurement(*system, 1e9, 0.05, envelope="constant")
        assert (reading.mean, reading.std) == pytest.approx((0.6, 0.05), abs=1e-6)


def test_a_result_that_stops_early_gives_the_hamiltonian_of_that_time():
    early = evolve(Track("-Z", [("Y", 1.0), ("X", 1.0)]), Counterdiabatic(1), times=[0.5])
    reading = protective_measurement(early, "Z", 1000, 0.05)
    assert reading.mean == pytest.approx(np.cos(0.5), abs=1e-3)
    assert reading.disturbance < 1e-10


def test_a_reading_keeps_its_parts_and_cannot_be_changed():
    start = Statevector(np.eye(9)[0], dims=(3, 3))
    reading = protective_measurement(np.diag(range(9)), np.eye(9), 1, 1, initial_state=start)
    assert reading.final_state.dims() == reading.state_at(1).dims() == (3, 3)
    with pytest.raises(ValueError, match="read-only"):
        reading.density[0] = 1


def test_an_envelope_that_reduces_over_a_list():
    for_numbers = read(20, lambda s: s * np.max([np.sin(3 * s), np.cos(3 * s)]))
    for_arrays = read(20, lambda s: s * np.maximum(np.sin(3 * s), np.cos(3 * s)))
    assert_allclose(for_numbers.density, for_arrays.density, atol=1e-7)
