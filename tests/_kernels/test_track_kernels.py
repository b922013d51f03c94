"""The kernels of tracks and pointers against their plain twins, which use matrix exponentials."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from qiskit.quantum_info import Pauli, random_hermitian, random_unitary
from scipy import sparse
from scipy.integrate import solve_ivp
from scipy.linalg import expm
from scipy.spatial.transform import Rotation

from qiskit_adiabatic._kernels import (
    bloch_tracks,
    blocks,
    pauli_slopes,
    pauli_tracks,
    pointer,
    tracks,
)
from qiskit_adiabatic._kernels.level_tracks import LevelTracks
from qiskit_adiabatic._kernels.open_tracks import Generator, OpenTracks
from qiskit_adiabatic.dynamics.methods.track_gradients.base import silent
from qiskit_adiabatic.dynamics.methods.track_gradients.matrix_tracks import MatrixTracks

PAULIS = np.array([Pauli(label).to_matrix() for label in "XYZ"])
SHARES = np.array([0.2, 0.5, 0.3])
NUM_SAMPLES = 11  # more than one block, and no whole number of them


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def random_complex(rng, *shape):
    return rng.normal(size=shape) + 1j * rng.normal(size=shape)


def steps_twin(hamiltonian, axis, angle, duration):
    total = np.eye(len(axis))
    for share in SHARES:
        total = (
            expm(-1j * (duration / len(SHARES) * hamiltonian - share * angle * axis / 2)) @ total
        )
    return total


def test_blocks_hold_a_batch(rng):
    batch = random_complex(rng, 2, 3, NUM_SAMPLES)
    assert_array_equal(blocks.from_blocks(blocks.to_blocks(batch), NUM_SAMPLES, True), batch)
    assert_array_equal(blocks.from_blocks(blocks.to_blocks(batch.real), NUM_SAMPLES), batch.real)


def test_qubit_steps(rng):
    vectors, (angles, durations) = (
        rng.normal(size=(2, 3, NUM_SAMPLES)),
        rng.random((2, 2, NUM_SAMPLES)),
    )
    frames, inner = tracks.qubit_steps(0.7, vectors, angles, durations, SHARES[:, None])
    for n in range(NUM_SAMPLES):
        frame = within = np.eye(2)
        for vector, angle, duration in zip(
            vectors[..., n], angles[:, n], durations[:, n], strict=True
        ):
            axis = np.tensordot(vector, PAULIS, 1)
            seen = frame.conj().T @ axis @ frame
            within = steps_twin(0.7 * PAULIS[2], seen, angle, duration) @ within
            frame = expm(-0.5j * angle * axis) @ frame
        assert_allclose([frames[n], inner[n]], [frame, within], atol=1e-13)


def test_dense_steps(rng):
    levels, axes = (
        np.linspace(-2, 2, 9),
        np.array([random_hermitian(9, seed=n).data for n in (0, 1)]),
    )
    angles, durations, states = rng.normal(size=2), 9 * rng.random(2), random_complex(rng, 2, 9, 3)
    norm = np.linalg.norm(axes, 2, axis=(1, 2)).max()
    ours = tracks.dense_steps(levels, axes, norm, angles, durations, SHARES[None], states)
    for n in range(2):
        twin = steps_twin(np.diag(levels), axes[n], angles[n], durations[n]) @ states[n]
        assert_allclose(ours[n], twin, atol=1e-12)


def test_pauli_steps(rng):
    strings = np.array([[0b01, 0b01], [0b10, 0b01], [0b00, 0b11], [0b11, 0b10]])
    axes = [Pauli(label).to_matrix() for label in ("IY", "XZ", "ZZ", "YX")]
    levels, angles = np.array([-1, 0.3, 1, 0]), rng.normal(size=(4, NUM_SAMPLES))
    durations, states = 5 * rng.random(NUM_SAMPLES), random_complex(rng, NUM_SAMPLES, 4)
    stepped = pauli_tracks.stepped(levels, strings, angles, durations, states, SHARES)
    rotated = pauli_tracks.rotated(strings[:-1], angles[:-1], states)
    for n, state in enumerate(states):
        frame = np.eye(4)
        for axis, angle in zip(axes[:-1], angles[:-1, n], strict=True):
            frame = expm(-0.5j * angle * axis) @ frame
        seen = frame.conj().T @ axes[-1] @ frame
        twin = steps_twin(np.diag(levels), seen, angles[-1, n], durations[n]) @ state
        assert_allclose([stepped[n], rotated[n]], [twin, frame @ state], atol=1e-12)


def bloch_twin(start, vectors, angles, durations):
    state, field = np.tile(start[:, None], (1, NUM_SAMPLES, 1))
    for vector, angle, duration in zip(vectors, angles, durations, strict=True):
        whole = np.outer(angle, vector)
        for share in SHARES:
            step = duration[:, None] / len(SHARES) * field - share * whole
            state = Rotation.from_rotvec(step).apply(state)
        state, field = map(Rotation.from_rotvec(whole).apply, (state, field))
    return np.vstack([state.T, field.T, (state * field).sum(axis=1)])


def test_bloch_tracks_and_their_slopes(rng):
    start, by_ends = rng.normal(size=(2, 3)), rng.normal(size=(1, 4, NUM_SAMPLES))
    inputs = [rng.normal(size=(3, 3)), *rng.random((2, 3, NUM_SAMPLES))]
    arrays = np.tensordot(inputs[0], PAULIS, 1)[None], inputs[1][None], inputs[2][None], SHARES
    ends = bloch_tracks.follow(start, *arrays)
    assert_allclose(ends[0], bloch_twin(start, *inputs), atol=1e-13)

    by_angles, by_durations, by_axes = bloch_tracks.retrace(ends, by_ends, *arrays)
    slopes = np.einsum("kij,aji->ka", by_axes[0], PAULIS).real, by_angles[0], by_durations[0]
    steps = [1e-6 * rng.normal(size=array.shape) for array in inputs]
    ahead, behind = (bloch_twin(start, *map(move, inputs, steps)) for move in (np.add, np.subtract))
    change = np.vdot(by_ends[0], (ahead - behind)[[0, 1, 2, 6]]) / 2
    assert sum(map(np.vdot, slopes, steps)) == pytest.approx(change, rel=1e-6)


@pytest.mark.parametrize("shares", [np.ones(1), SHARES])
def test_level_tracks_and_their_slopes(rng, shares):
    basis, *changes = (random_unitary(5, seed=seed).data for seed in range(5))
    hamiltonian = basis * np.linspace(-1, 1, 5) @ basis.conj().T
    levels = np.tile([-1, -0.2, 0.1, 0.5, 1.0], (2, 2, 1))
    angles, durations = 3 * rng.random((2, 2, 2, NUM_SAMPLES))
    start = hamiltonian, 1.0, random_complex(rng, 2, 5), basis.T[:1]
    path = np.reshape(changes, (2, 2, 5, 5)), levels, angles, durations, shares
    ours, twin = (kind(*start, *path, 1e-12, silent) for kind in (LevelTracks, MatrixTracks))
    assert_allclose(ours.states, twin.states, atol=1e-11)
    assert_allclose(ours.grounds, twin.grounds, atol=1e-12)
    costates, torques = (
        random_complex(rng, *ours.states.shape),
        random_complex(rng, 2, 5, 5, NUM_SAMPLES),
    )
    torques = torques + torques.conj().swapaxes(1, 2)
    for pair in zip(*(run.retrace(costates, torques, True) for run in (ours, twin)), strict=True):
        assert_allclose(*pair, atol=1e-9)


def test_open_tracks_and_their_slopes(rng):
    standing, start = 0.3 * rng.normal(size=(3, 3)) - 0.5 * np.eye(3), rng.normal(size=(3, 3))
    triples, signs = np.array([[0, 1, 2], [0, 2, 1], [1, 2, 0]], np.int32), np.array([1.0, -1, 1])
    pairs = np.array(np.argwhere(standing), np.int32, order="C")
    speed = np.array([0.0, 1.0]), np.array([[2.0], [0.0]])  # v = 2 s
    generator = Generator(triples, signs, pairs, standing.ravel(), *speed, 1.0)
    axis, costate = np.array([0.6, 0, 0.8]), rng.normal(size=3)

    def twin(turn, duration):
        def slope(s, flat):
            state, field, _ = vectors = flat.reshape(3, 3)
            change = np.cross(2 * s * turn, vectors)
            change[0] += duration * (np.cross(field, state) + standing @ state)
            return change.ravel()

        return solve_ivp(slope, (0, 1), start.ravel(), "DOP853", rtol=1e-12, atol=1e-12).y[:, -1]

    path = axis[None, None], np.full((1, 1, 1), 1.5), np.full((1, 1, 1), 4.0)
    ours = OpenTracks(generator, speed[0], 1.0, start[..., None], *path, 1e-11, True, silent)
    assert_allclose(ours.ends.ravel(), twin(1.5 * axis, 4), atol=1e-9)
    by_turn, by_duration = ours.retrace(costate[None, :, None], np.zeros((1, 3, 1)))
    step = 1e-5 * rng.normal(size=4)
    ahead, behind = (twin(1.5 * axis + way[:3], 4 + way[3]) for way in (step, -step))
    change = costate @ (ahead - behind)[:3] / 2
    assert np.append(by_turn, by_duration) @ step == pytest.approx(change, rel=1e-5)


def test_pointer_steps(rng):
    matrix = sparse.csr_array(random_complex(rng, 3, 9) * (rng.random((3, 9)) < 0.7))
    momenta, states = rng.normal(size=(2, NUM_SAMPLES)), random_complex(rng, 1, 3, NUM_SAMPLES)
    envelopes = np.array([[0.0, 0, 0, 1], [1, -1, 0, 0]])
    matrices = pointer.Matrices(matrix.indptr.astype(int), matrix.indices, matrix.data[None])
    done = []
    ours = pointer.advance(
        matrices, momenta, states, np.full(2, 0.3), envelopes, 1e-13, done.append
    )
    twin = states[0]
    for envelope in envelopes:

        def slope(u, flat, envelope=envelope):
            y = flat.reshape(3, NUM_SAMPLES)
            z = np.polyval(envelope[::-1], u) * y
            return 0.3 * (matrix @ np.vstack([y, momenta[0] * z, momenta[1] * z])).ravel()

        twin = solve_ivp(slope, (0, 1), twin.ravel(), "DOP853", rtol=1e-12, atol=1e-12).y[:, -1]
    assert_allclose(ours.ravel(), twin, atol=1e-9)
    assert sum(done) == 2


@pytest.mark.parametrize("shares", [np.ones(1), SHARES])
def test_pauli_slopes(rng, shares):
    """The twin is a central difference of the forward kernels, which are checked above."""
    strings = np.array([[0b01, 0b01], [0b10, 0b01], [0b00, 0b11], [0b11, 0b10]])
    levels, inputs = np.array([-1, 0.3, 1, 0]), 3 * rng.random((5, NUM_SAMPLES))
    start, costates = random_complex(rng, 2, NUM_SAMPLES, 4)

    def forwards(table):
        middle = pauli_tracks.stepped(levels, strings, table[:4], table[4], start, shares)
        return middle, pauli_tracks.rotated(strings, table[:4], middle)

    middle, end = forwards(inputs)
    pulled, by_turning = pauli_slopes.unrotated(strings, inputs[:4], end, costates)
    leg = levels, strings, inputs[:4], inputs[4], (start, middle)
    pulled, by_steps, by_time = pauli_slopes.unstepped(*leg, pulled, shares, 1e-12)
    assert_allclose(np.vecdot(pulled, start), np.vecdot(costates, end), atol=1e-10)
    for row, slopes in zip(1e-6 * np.eye(5), [*(by_turning + by_steps), by_time], strict=True):
        change = forwards(inputs + row[:, None])[1] - forwards(inputs - row[:, None])[1]
        assert_allclose(slopes, np.vecdot(costates, change).real / 1e-6, atol=1e-6)
