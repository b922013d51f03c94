"""Tracks, their timings and ``evolve``."""

import pickle
from dataclasses import dataclass

import numba
import numpy as np
import pandas as pd
import pytest
import qutip
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from qiskit import QuantumCircuit
from qiskit.circuit.random import random_circuit
from qiskit.quantum_info import (
    DensityMatrix,
    Operator,
    SparsePauliOp,
    Statevector,
    random_density_matrix,
    random_hermitian,
    random_statevector,
)
from scipy.linalg import expm

from qiskit_adiabatic import (
    ConstantSpeed,
    Counterdiabatic,
    Resonant,
    SmoothRamp,
    TimeDependentHamiltonian,
    Timing,
    Track,
    control_fields,
    evolve,
    required_g,
)
from qiskit_adiabatic.dynamics.methods.matrix_free import pays
from qiskit_adiabatic.dynamics.methods.spectral import by_diagonalising
from tests.published import circle_data, circle_track, interval_track

TIMINGS = [ConstantSpeed(3), SmoothRamp(3), Counterdiabatic(0.1)]
ONE_TURN = Track(None, [("Y", 1.0)])


def random_track(dim, size=None, seed=0):
    rng = np.random.default_rng(seed)
    hamiltonian, *axes = (random_hermitian(dim, seed=rng).data / dim**0.5 for _ in range(4))
    return Track(hamiltonian, [(axis, rng.uniform(-2, 2, size)) for axis in axes])


def close(actual, expected, tolerance):
    assert_allclose(actual, expected, rtol=0, atol=tolerance)


def test_published_weights():
    result = evolve(interval_track([0, 0.5, -0.8]), ConstantSpeed(20))
    close(result.expectation("Z"), [-0.517034906, 0.321157392, 0.807429833], 1e-8)
    close(result.fidelity, [0.999312440, 0.999183286, 0.998261050], 1e-8)
    result = evolve(circle_track([0.3, -0.7]), ConstantSpeed(20))
    close([result.expectation("Z"), result.fidelity], [0.221998124, 0.997929812], 1e-8)
    x = np.linspace(-1, 1, 100)
    outputs = evolve(interval_track(x), ConstantSpeed(20)).expectation("Z")
    assert np.sum((outputs > 0) == (abs(x) > 1 / 3)) == 94


@pytest.mark.parametrize("timing", TIMINGS, ids=repr)
@pytest.mark.parametrize("dim", [2, 3, 4, 8])
def test_turning_frame_agrees_with_the_ode(dim, timing):
    track = random_track(dim, 2)
    for options in {}, {"num_points": 6, "initial_state": random_density_matrix(dim, seed=1)}:
        ours, ode = (evolve(track, timing, method=m, **options) for m in ("auto", "ode"))
        close(ours.states, ode.states, 1e-8)
        close(ours.fidelities, ode.fidelities, 1e-8)


@pytest.mark.parametrize("dim", [2, 5, 17])
@pytest.mark.parametrize("g", [1e-9, 20, 1e6])
def test_constant_speed_is_two_matrix_exponentials(dim, g):
    track = random_track(dim)
    hamiltonian, state = track.hamiltonian.matrix, track.hamiltonian.eigh[1][:, 0]
    for axis, angle, _ in track.rotations:
        rotation = expm(-0.5j * angle * axis.matrix)
        state = (
            rotation @ expm(-1j * (hamiltonian * g * abs(angle) - angle * axis.matrix / 2)) @ state
        )
        hamiltonian = rotation @ hamiltonian @ rotation.conj().T
    close(evolve(track, ConstantSpeed(g)).final_state.data, state, 1e-11 + 1e-13 * g)


@pytest.mark.parametrize("timing", TIMINGS[:2], ids=repr)
def test_a_mixed_start_is_the_mixture_of_its_pure_starts(timing):
    track, weights = random_track(32), np.random.default_rng(0).dirichlet(np.ones(32))
    pure = [evolve(track, timing, initial_state=row).final_state.data for row in np.eye(32)]
    mixed = evolve(track, timing, initial_state=DensityMatrix(np.diag(weights))).final_state
    close(mixed.data, np.einsum("n,ni,nj->ij", weights, pure, np.conj(pure)), 1e-9)


@pytest.mark.parametrize("timing", TIMINGS, ids=repr)
def test_pauli_strings_agree_with_their_matrices(timing):
    """Wide tracks of Pauli rotations take a path of their own, which matrices do not."""
    rng = np.random.default_rng(0)
    labels = ["Y", "X", "ZZ", "YY", "XZY", "YYY", "Z", "II", "XX", "YZ", "X", "ZZ"]
    axes = [SparsePauliOp(label, rng.normal()) for label in labels]
    rest = [(rng.normal(size=11), rng.permutation(6)[: len(label)]) for label in labels]
    hamiltonian = np.diag(rng.uniform(0, 3, 64))
    free, dense = (
        Track(hamiltonian, [(convert(axis), *more) for axis, more in zip(axes, rest, strict=True)])
        for convert in (SparsePauliOp, SparsePauliOp.to_matrix)
    )
    assert pays(free, timing.durations(free))
    for state in None, random_statevector(64, seed=0):
        ours, expected = (evolve(track, timing, initial_state=state) for track in (free, dense))
        close(ours.states, expected.states, 1e-8)
        close(ours.fidelity, expected.fidelity, 1e-8)


@given(st.integers(2, 9), st.integers(1, 20), st.integers(0, 1000))
def test_a_batch_is_its_samples(dim, size, seed):
    track = random_track(dim, size, seed)
    batch = evolve(track, ConstantSpeed(5), num_points=4)
    single = evolve(track[size - 1], ConstantSpeed(5))
    close(batch.final_state[-1], single.final_state.data, 1e-12)
    close(np.linalg.norm(batch.states, axis=-1), 1, 1e-12)
    close(batch.duration, 5 * abs(track.angles).sum(axis=0), 1e-12)
    assert batch.times.shape == batch.fidelities.shape == (size, 4)


@pytest.mark.parametrize("dim", [2, 4])
def test_threads_do_not_change_results(dim, monkeypatch):
    track, states = random_track(dim, 1001), []
    for threads in 1, 3:
        monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", threads)
        states.append(evolve(track, SmoothRamp(2), tolerance=1e-5).final_state)
    assert_array_equal(*states)


def test_circuits_to_tracks_and_back():
    circuit = random_circuit(3, 4, seed=3)
    track = Track.from_circuit(circuit)
    assert Operator(track.to_circuit()).equiv(Operator(circuit))
    assert evolve(track, Counterdiabatic(1)).final_state.equiv(Statevector(circuit))


def test_local_and_qudit_axes_follow_qiskit_order():
    qutrit = random_hermitian(3, seed=0).data
    track = Track(None, [("XY", 0.7, [2, 0]), (qutrit, -1.1, (1, 2)), ("Y", 0.4, 1)])
    ideal = Statevector(track.to_circuit())
    assert evolve(track, Counterdiabatic(1)).final_state.equiv(ideal)
    exact, ode = (evolve(track, ConstantSpeed(2), method=m).states for m in ("auto", "ode"))
    close(exact, ode, 1e-8)
    flipped = evolve(Track(None, [("X", np.pi, [0]), ("Z", 1, [1])]), Counterdiabatic(1))
    close([flipped.expectation("IZ"), flipped.expectation("ZI")], [-1, 1], 1e-12)


def test_resonant_timing_on_the_circle():
    track = circle_track(circle_data()[0])
    result = evolve(track, Resonant(0.99))
    assert (1 - result.fidelity).max() < 1e-12
    assert 3 * result.duration.mean() < evolve(track, ConstantSpeed(20)).duration.mean()
    assert 0.99 <= evolve(track[:100], Resonant(0.99), num_points=1000).fidelities.min() < 0.9901
    ode = evolve(track[0], Resonant(0.99), method="ode", num_points=300, tolerance=1e-11)
    assert ode.fidelities.min() >= 0.99
    assert 1 - ode.fidelity < 1e-11


@given(st.integers(0, 1000), st.floats(0, 0.999), st.floats(0.01, 30))
def test_resonant_timing_for_any_qubit_track(seed, floor, scale):
    base = random_track(2, 8, seed)
    track = Track(base.hamiltonian, [(axis, scale * angle) for axis, angle, _ in base.rotations])
    result = evolve(track, Resonant(floor), num_points=50)
    close(result.fidelity, 1, 1e-12)
    assert result.fidelities.min() >= floor


@pytest.mark.parametrize("method", ["auto", "ode"])
@pytest.mark.parametrize("dim", [2, 3, 8])
def test_counterdiabatic_driving_stays_in_the_ground_state(dim, method):
    result = evolve(random_track(dim), Counterdiabatic(0.1), method=method, num_points=40)
    close(result.fidelities, 1, 1e-10)


def test_smooth_ramp_on_the_circle():
    track = circle_track(circle_data()[0])
    smooth, constant = evolve(track, SmoothRamp(20)), evolve(track, ConstantSpeed(20))
    assert_allclose(smooth.duration, constant.duration)
    assert 1000 * np.mean(1 - smooth.fidelity) < np.mean(1 - constant.fidelity)


@pytest.mark.parametrize("dim", [2, 3])
def test_a_ramp_shape_with_a_jump(dim):
    """Turning for 30% of the time and then resting is a faster constant speed, and a wait."""
    base = random_track(dim)
    axis, angle, _ = base.rotations[0]
    track, ramp = (
        Track(base.hamiltonian, [(axis, angle)]),
        SmoothRamp(10, lambda s: 7 if s < 0.3 else 0),
    )
    rotation = expm(-0.5j * angle * axis.matrix)
    wait = rotation @ expm(-7j * abs(angle) * base.hamiltonian.matrix) @ rotation.conj().T
    expected = wait @ evolve(track, ConstantSpeed(3)).final_state.data
    close(evolve(track, ramp).final_state.data, expected, 1e-8)


def test_a_ramp_with_jumps_meets_its_tolerance():
    angles = np.linspace(0.5, 4, 40)
    timing = SmoothRamp(9, lambda s: 1.0 * ((s > 0.21) & (s < 0.67)))
    for angle in angles:
        track = Track("-Z", [("Y", angle)])
        exact = evolve(control_fields(track, timing), tolerance=1e-12).states
        assert np.linalg.norm(evolve(track, timing, tolerance=1e-7).states - exact) < 1e-7


def test_a_timing_of_ones_own():
    @dataclass
    class Fixed(Timing):
        def durations(self, track):
            return np.full(track.angles.shape, 4.0)

    close(evolve(ONE_TURN, Fixed()).states, evolve(ONE_TURN, ConstantSpeed(4)).states, 1e-14)


@pytest.mark.parametrize("timing", [*TIMINGS, SmoothRamp(3, lambda s: min(s, 0.3))], ids=type)
@pytest.mark.parametrize("dim", [2, 3, 4])
def test_control_fields_reproduce_the_run(dim, timing):
    track = random_track(dim)
    start = track.hamiltonian.eigh[1][:, 0]
    result = evolve(control_fields(track, timing), initial_state=start)
    close(result.states, evolve(track, timing).states, 1e-8)


def test_decoherence_on_a_track_matches_qutip():
    jumps = [0.1 * np.diag([1, -1]), np.array([[0, 0.2], [0, 0]])]
    result = evolve(Track(None, [("Y", [2.0, 1.0])]), ConstantSpeed(5), jump_operators=jumps)
    terms = [[-qutip.sigmaz(), lambda t: np.cos(t / 5)], [-qutip.sigmax(), lambda t: np.sin(t / 5)]]
    options = {"atol": 1e-12, "rtol": 1e-12}
    run = qutip.mesolve(
        terms, qutip.basis(2), [0, 5, 10], list(map(qutip.Qobj, jumps)), options=options
    )
    close(result.final_state, [run.states[2].full(), run.states[1].full()], 1e-8)
    ground = np.array([np.cos(1), np.sin(1)])
    close(result.fidelity[0], ground @ run.states[2].full() @ ground, 1e-8)


def test_a_sweep_gives_the_same_kind_of_result():
    rabi = evolve(TimeDependentHamiltonian(["X"], 2), initial_state="0", num_points=5)
    close(rabi.expectations("Z"), np.cos(2 * rabi.times), 1e-8)
    close(rabi.fidelities, 0.5, 1e-8)
    assert isinstance(rabi.final_state, Statevector)
    assert pickle.loads(pickle.dumps(rabi)).duration == 2


@pytest.mark.parametrize(("timing", "target"), [(ConstantSpeed, 0.99), (SmoothRamp, 0.9999)])
def test_required_g_is_past_the_last_failure(timing, target):
    track = circle_track(circle_data(5)[0])
    g = required_g(track, target, timing=timing)

    def worst(values):
        return min(evolve(track, timing(value), tolerance=1e-6).fidelity.min() for value in values)

    assert worst(np.linspace(g, 5 * g, 800)) >= target
    assert 1 - worst(np.linspace(0.97 * g, g, 100)) > 0.97 * (1 - target)


def test_required_g_of_a_batch_is_past_a_fine_scan():
    angles = np.random.default_rng(1).uniform(-2, 2, (3, 100))
    batch = Track(None, zip("YXY", angles, strict=True))
    g = required_g(batch, 0.998)
    worst = [evolve(batch, ConstantSpeed(x * g)).fidelity.min() for x in np.arange(0.9, 2, 0.001)]
    assert min(worst[100:]) >= 0.998 > min(worst[:100])


@pytest.mark.parametrize("dim", [2, 3])
def test_many_points_along_a_ramp(dim):
    axes = [random_hermitian(dim, seed=seed).data for seed in range(3)]
    batch = Track(axes[0], [(axes[1], [1.0, 0.0, -0.3]), (axes[2], 0.7)])
    ours, ode = (evolve(batch, SmoothRamp(3), num_points=77, method=m) for m in ("auto", "ode"))
    np.testing.assert_allclose(ours.states, ode.states, rtol=0, atol=2e-9)


@pytest.mark.parametrize("shape", ["raised_cosine", lambda s: min(s, 0.3)])
def test_a_mixed_start_on_a_long_ramp_of_many_levels(shape):
    axes = [random_hermitian(25, seed=seed).data / 5 for seed in range(2)]
    track, timing = Track(axes[0], [(axes[1], 3.0)]), SmoothRamp(20, shape)
    start = np.diag(np.arange(1, 26) / 325)
    ours = evolve(track, timing, initial_state=start)
    ode = evolve(track, timing, initial_state=start, method="ode", tolerance=1e-12)
    assert np.linalg.norm(ours.states - ode.states) < 1e-9


def test_interpolated_steps_equal_their_product():
    dim, steps = 24, 601
    axis, energies = random_hermitian(dim, seed=0).data / 5, np.linspace(-2, 2, dim)
    angles, norm = np.linspace(0, 0.1, steps) ** 2, np.linalg.norm(axis, 2)
    expected = np.eye(dim, dtype=complex)
    arrays = angles[None], np.array([200.0]), expected[None]
    (product,) = by_diagonalising(energies, axis[None], norm, *arrays)
    for angle in angles:
        expected = expm(-1j * (200 / steps * np.diag(energies) - angle * axis / 2)) @ expected
    assert np.linalg.norm(product - expected) < 1e-10


def test_required_g_is_not_fooled_by_a_quiet_start():
    """There and back is perfect when sudden, and fails only at g of about 1 / angle."""
    track = Track(None, [("Y", 0.02), ("Y", -0.02)])
    g = required_g(track, 1 - 1e-5)
    assert g > 100
    assert evolve(track, ConstantSpeed(1)).fidelity > 1 - 1e-5
    assert (
        min(evolve(track, ConstantSpeed(v)).fidelity for v in np.linspace(g, 9 * g, 200)) > 1 - 1e-5
    )


@pytest.mark.parametrize("rotations", [[], [("Y", 0.0)], [("Y", 1e-3)], [("Z", 2.0)]])
def test_required_g_of_a_track_that_needs_no_time_is_usable(rotations):
    track = Track(None, rotations)
    result = evolve(track, ConstantSpeed(required_g(track, 0.99)))
    assert result.fidelity >= 0.99
    assert result.duration <= 0.25


@pytest.mark.parametrize("method", ["auto", "ode"])
@pytest.mark.parametrize("timing", [*TIMINGS, Resonant(0.99)], ids=repr)
@pytest.mark.parametrize("rotations", [[], [("X", 0)], [("Z", 1.3)], [("X", [0, 0]), ("Z", 2)]])
def test_tracks_that_go_nowhere(rotations, timing, method):
    for points in None, 3:
        result = evolve(Track("-Z", rotations), timing, method=method, num_points=points)
        close(result.fidelities, 1, 1e-9)
        close(result.expectations("Z"), 1, 1e-9)


def test_fidelity_counts_the_whole_ground_space():
    track = Track(-SparsePauliOp(["IZZ", "ZZI"]), [("Z", 1.0, [0])])
    ghz = QuantumCircuit(3)
    ghz.h(0)
    ghz.cx(0, [1, 2])
    assert evolve(track, ConstantSpeed(1), initial_state=ghz).fidelity == pytest.approx(1)
    with pytest.raises(ValueError, match="degenerate; give initial_state"):
        evolve(track, ConstantSpeed(1))


@pytest.mark.parametrize("angles", [[1, 2], np.float32([1, 2]), pd.Series([1, 2], index=[7, 3])])
def test_any_array_of_angles(angles):
    expected = evolve(Track(None, [("X", np.array([1.0, 2.0]))]), ConstantSpeed(2.0))
    assert_array_equal(
        evolve(Track(None, [("X", angles)]), ConstantSpeed(2)).states, expected.states
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Track([[0, 1], [0, 0]], []), "hamiltonian must be Hermitian"),
        (lambda: Track("Z", [([[0, 1], [0, 0]], 1)]), r"axis of rotations\[0\] must be Hermitian"),
        (lambda: Track("Z", [("XX", 1)]), r"rotations\[0\] has 4 levels"),
        (lambda: Track("Z", [("X", 1, [1])]), "beyond the 2 levels"),
        (lambda: Track(np.eye(3), [("X", 1, [0])]), "beyond the 3 levels"),
        (lambda: Track("ZZ", [("XX", 1, [0, 0])]), "2 distinct qubits"),
        (lambda: Track("Z", [("X", 1), ("X", np.nan)]), r"angle of rotations\[1\] must be finite"),
        (lambda: Track("Z", [("X", [1, 2]), ("X", [1])]), "differ in shape"),
        (lambda: Track("Z", ["X", 1]), r"must be \(axis, angle\)"),
        (lambda: Track("Z", [("X", [1, 2])]).to_circuit(), "not a batch"),
        (lambda: ConstantSpeed(0), "g must be positive"),
        (lambda: Counterdiabatic(-1), "g must be positive"),
        (lambda: SmoothRamp(1, lambda s: 0), "shape must have a positive area"),
        (lambda: SmoothRamp(1, "round"), "shape must be one of"),
        (lambda: Resonant(1), "min_fidelity must be below 1"),
        (lambda: evolve(random_track(3), Resonant(0.9)), "needs two levels"),
        (lambda: evolve(ONE_TURN), "timing must be a timing"),
        (lambda: evolve(QuantumCircuit(1), TIMINGS[0]), "system must be a Track"),
        (
            lambda: evolve(ONE_TURN, TIMINGS[0], initial_state=[1, 1]),
            "initial_state must be finite",
        ),
        (lambda: evolve(ONE_TURN, TIMINGS[0], initial_state="00"), "initial_state must have 2"),
        (lambda: evolve(ONE_TURN, TIMINGS[0], initial_state=np.diag([2, -1])), "negative"),
        (lambda: evolve(ONE_TURN, TIMINGS[0]).expectation("ZZ"), "observable must have 2"),
        (lambda: evolve(Track(None, [("X", 1, [29])]), TIMINGS[0]), "above the limit"),
        (lambda: evolve(random_track(2, 10**4), TIMINGS[0], num_points=10**5), "above the limit"),
        (lambda: evolve(ONE_TURN, SmoothRamp(1e9)), "above the limit"),
        (lambda: required_g(ONE_TURN, 0.9, timing=Resonant), "timing must make"),
        (lambda: required_g(Track(None, [("Y", 1, [19])]), 0.9), "limit of 1,024"),
        (lambda: required_g(ONE_TURN, 0.9, timing=Counterdiabatic), "timing must be"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()
