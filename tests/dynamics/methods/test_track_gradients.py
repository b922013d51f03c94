"""The array-level runs against SciPy in the laboratory frame, and their gradients."""

import pickle

import numpy as np
import pytest
from scipy.integrate import solve_ivp
from scipy.linalg import expm

from qiskit_adiabatic import ConstantSpeed, Counterdiabatic, Resonant, SmoothRamp, Timing, Track
from qiskit_adiabatic.dynamics.methods.track_gradients import TrackSimulator, levels


class DrivenRamp(SmoothRamp):
    counterdiabatic = True


class ByAxisSize(Timing):
    def durations(self, track):
        sizes = [np.linalg.norm(rotation.axis.matrix) for rotation in track.rotations]
        return np.array([size + angle**2 for size, angle in zip(sizes, track.angles, strict=True)])


def hermitian(rng, *shape):
    matrices = rng.normal(size=(*shape, shape[-1])) + 1j * rng.normal(size=(*shape, shape[-1]))
    return (matrices + matrices.conj().swapaxes(-1, -2)) / (2 * shape[-1] ** 0.5)


def problem(dim, is_open, num_samples=3, num_columns=1):
    rng = np.random.default_rng(dim)
    columns = rng.normal(size=(dim, num_columns)) + 1j * rng.normal(size=(dim, num_columns))
    settings = {
        "hamiltonian": hermitian(rng, dim),
        "observables": hermitian(rng, 2, dim),
        "columns": columns / np.linalg.norm(columns),
        "keeps_states": True,
    }
    if is_open:
        settings["jump_operators"] = [0.4 * (hermitian(rng, dim) + 1j * hermitian(rng, dim))]
        settings["perturbation"] = 0.2 * hermitian(rng, dim)
    return settings, hermitian(rng, 2, 3, dim), rng.uniform(-2, 2, (2, 3, num_samples))


def in_laboratory(settings, timing, axes, angles):
    """Return one track's last state and Hamiltonian."""
    hamiltonian, state = settings["hamiltonian"], settings["columns"]
    jumps = settings.get("jump_operators")
    if jumps:
        state = state @ state.conj().T
    durations = timing.durations(Track(hamiltonian, zip(axes, angles, strict=True)))

    def slope(s, flat, axis, angle, duration):
        turn = expm(-0.5j * angle * timing.profile.progress(s) * axis)
        field = duration * (turn @ hamiltonian @ turn.conj().T + settings.get("perturbation", 0))
        field = field + timing.counterdiabatic * angle * timing.profile.speed(s) / 2 * axis
        now = flat.reshape(state.shape)
        if not jumps:
            return -1j * (field @ now).ravel()
        jump = jumps[0]
        loss = jump.conj().T @ jump
        decay = jump @ now @ jump.conj().T - (loss @ now + now @ loss) / 2
        return (-1j * (field @ now - now @ field) + duration * decay).ravel()

    for leg in zip(axes, angles, durations, strict=True):
        run = solve_ivp(slope, (0, 1), state.ravel(), "DOP853", args=leg, rtol=1e-11, atol=1e-11)
        state, turn = run.y[:, -1].reshape(state.shape), expm(-0.5j * leg[1] * leg[0])
        hamiltonian = turn @ hamiltonian @ turn.conj().T
    return state, hamiltonian


TIMINGS = {
    "constant": ConstantSpeed(2.0),
    "counterdiabatic": Counterdiabatic(0.7),
    "ramp": SmoothRamp(2.0),
    "driven ramp": DrivenRamp(1.0),
    "resonant": Resonant(0.9),
    "own": ByAxisSize(),
}
CASES = [
    pytest.param(engine, name, id=f"{engine}, {name}")
    for engine in ("qubit", "lanes", "matrices", "open qubit", "open qutrit")
    for name in TIMINGS
    if name != "resonant" or "qubit" in engine
]


@pytest.fixture
def case(engine, monkeypatch):
    monkeypatch.setattr(levels, "matrix_seconds", lambda *job: 0 if engine == "matrices" else 1e9)
    return problem(2 if "qubit" in engine else 3, "open" in engine, num_columns=2)


@pytest.mark.parametrize(("engine", "name"), CASES)
def test_runs_agree_with_the_laboratory_frame(case, name):
    settings, axes, angles = case
    run = TrackSimulator(timing=TIMINGS[name], **settings).run(axes, angles)
    state, hamiltonian = in_laboratory(settings, TIMINGS[name], axes[1], angles[1, :, 2])
    np.testing.assert_allclose(run.states[1, 2], state, atol=3e-9)
    density = state if "jump_operators" in settings else state @ state.conj().T
    means = np.einsum("kij,ji->k", settings["observables"], density).real
    np.testing.assert_allclose(run.expectations[1, :, 2], means, atol=5e-9)
    ground = np.linalg.eigh(hamiltonian)[1][:, 0]
    assert run.fidelity[1, 2] == pytest.approx((ground.conj() @ density @ ground).real, abs=5e-9)


@pytest.mark.parametrize(("engine", "name"), CASES)
def test_gradients_agree_with_central_differences(case, name):
    settings, axes, angles = case
    timing, rng = TIMINGS[name], np.random.default_rng(1)
    simulator = TrackSimulator(timing=timing, tolerance=1e-11, **settings)
    run = simulator.run(axes, angles)
    names = "expectations", "fidelity", "duration", "states"
    seeds = {name: rng.normal(size=getattr(run, name).shape) for name in names}
    seeds["states"] = seeds["states"] + 1j * rng.normal(size=run.states.shape)
    gradients = run.gradients(**seeds)

    def slope(axis_step=0, angle_step=0, g_step=None):
        losses = []
        for step in 1e-5, -1e-5:
            setting = None if g_step is None else timing.g + step * g_step.ravel()
            moved = simulator.run(axes + step * axis_step, angles + step * angle_step, setting)
            losses.append(sum(np.vdot(seeds[name], getattr(moved, name)).real for name in names))
        return pytest.approx((losses[0] - losses[1]) / 2e-5, abs=1e-6, rel=1e-7)

    angle_step, axis_step = rng.normal(size=angles.shape), hermitian(rng, *axes.shape[:3])
    assert np.vdot(gradients.angles, angle_step) == slope(angle_step=angle_step)
    assert np.vdot(gradients.axes, axis_step).real == slope(axis_step=axis_step)
    if hasattr(timing, "g"):
        g_step = rng.normal(size=run.duration.shape)
        assert np.vdot(gradients.timing, g_step) == slope(g_step=g_step)


@pytest.mark.parametrize(("dim", "is_open"), [(2, False), (4, False), (2, True)])
def test_a_large_batch_is_the_sum_of_its_samples(dim, is_open):
    settings, axes, angles = problem(dim, is_open, num_samples=261)
    simulator = TrackSimulator(timing=ConstantSpeed(3), **settings)
    simulator = pickle.loads(pickle.dumps(simulator))
    whole = simulator.run(axes, angles).gradients(fidelity=1.0)
    halves = np.split(angles, [130], axis=2)
    parts = [simulator.run(axes, half).gradients(fidelity=1.0) for half in halves]
    joined = np.concatenate([part.angles for part in parts], axis=2)
    np.testing.assert_allclose(whole.angles, joined, atol=1e-7)
    np.testing.assert_allclose(whole.axes, parts[0].axes + parts[1].axes, atol=1e-6)


@pytest.mark.parametrize(("dim", "is_open"), [(2, False), (3, False), (2, True)])
@pytest.mark.parametrize("timing", [ConstantSpeed(3), SmoothRamp(3)])
def test_zero_angles_zero_axes_and_empty_tracks_change_nothing(dim, is_open, timing):
    settings, axes, angles = problem(dim, is_open)
    simulator = TrackSimulator(timing=timing, **settings)
    empty = simulator.run(axes[:, :0], angles[:, :0])
    assert empty.gradients(fidelity=1.0).angles.shape == (2, 0, 3)
    axes[:, 1] = 0
    run = simulator.run(axes, 0 * angles)
    np.testing.assert_allclose(run.expectations, empty.expectations, atol=1e-10)
    gradients = run.gradients(np.ones_like(run.expectations), 1.0, 1.0)
    assert np.isfinite(gradients.angles).all()
    np.testing.assert_allclose(gradients.axes, 0, atol=1e-12)


def test_long_rotations_are_split_in_the_lanes(monkeypatch):
    settings, axes, angles = problem(3, is_open=False)
    gradients = []
    for seconds in 0, 1e9:
        monkeypatch.setattr(levels, "matrix_seconds", lambda *job, seconds=seconds: seconds)
        run = TrackSimulator(timing=ConstantSpeed(300), **settings).run(axes, angles)
        gradients.append(run.gradients(np.ones_like(run.expectations), 1.0))
    np.testing.assert_allclose(gradients[0].angles, gradients[1].angles, atol=1e-6)
    np.testing.assert_allclose(gradients[0].axes, gradients[1].axes, atol=1e-6)


def test_gradients_survive_a_decay_that_cannot_be_run_backwards():
    settings, axes, angles = problem(2, is_open=True)
    settings["jump_operators"] = [np.array([[0, 3.0], [0, 0]])]
    simulator = TrackSimulator(timing=ConstantSpeed(10), tolerance=1e-11, **settings)
    ahead, behind = (simulator.run(axes, angles + step).fidelity for step in (1e-5, -1e-5))
    slopes = simulator.run(axes, angles).gradients(fidelity=1.0).angles.sum(axis=1)
    np.testing.assert_allclose(slopes, (ahead - behind) / 2e-5, atol=1e-6)
