"""Follow wide tracks of Pauli rotations from a diagonal Hamiltonian, without dense frames."""

from functools import partial

import numpy as np

from ..._kernels import pauli_tracks as kernels
from ..._kernels.lanes import WIDTH, aligned_zeros
from ..._kernels.threads import spread
from ..._progress import progress_bar
from ..systems.states import ground_size
from ..systems.timings import Timing
from ..systems.track import Track
from .propagators import shaped


def pays(track: Track, durations: np.ndarray) -> bool:
    """Whether the track is of this kind, and is estimated to run faster this way."""
    (count, size), dim, axes = durations.shape, track.dim, (r.axis for r in track.rotations)
    if dim < 64 or not count or not all(m.is_pauli_sum and len(m.data) == 1 for m in axes):
        return False
    terms = 10 + durations.mean() * np.ptp(track.hamiltonian.eigh[0]) / 2
    dense = size * dim * min(0.15 * terms + 0.3 * dim, 1.5 * dim)
    is_diagonal = dim == 2**track.num_qubits and not track.hamiltonian.paulis.paulis.x.any()
    return is_diagonal and 0.25 * -(-size // WIDTH) * terms * count < dense


def follow_paulis(
    track: Track,
    timing: Timing,
    durations: np.ndarray,
    start: np.ndarray,
    tolerance: float,
    progress: bool,
) -> tuple[np.ndarray, np.ndarray]:
    """Return each sample's final state vector and fidelity."""
    (strings, weights), diagonal = _strings(track), track.hamiltonian.matrix.diagonal().real
    centre, size = (diagonal.max() + diagonal.min()) / 2, durations.shape[1]
    ground = np.argsort(diagonal)[: ground_size(np.sort(diagonal))]
    angles, times = _blocks(track.angle_table * weights[:, None]), _blocks(durations)
    phases = np.outer(durations.sum(0), diagonal if timing.counterdiabatic else centre)
    states, fidelities = _blocks((np.exp(-1j * phases) * start).view(float).T), np.empty(size)
    cones = [_light_cone(strings[: k + 1]) for k in range(len(strings))]

    def follow(block: int) -> None:
        work = aligned_zeros(4, 2 * track.dim)

        def run(cone: list[int], shares: np.ndarray) -> np.ndarray:
            work[3] = states[block]
            rotations = strings[cone], angles[block, cone], times[block, cone[-1]]
            kernels.steps(diagonal - centre, *rotations, shares[0], work[3], work[:3])
            return work[3].T[..., None].copy()

        for k, cone in enumerate([] if timing.counterdiabatic else cones):
            phase = (times[block, k] * np.ptp(diagonal) + abs(angles[block, k])).max()
            states[block] = shaped(partial(run, cone), timing._profile, phase, tolerance)[..., 0].T
            bar.update()
        part = fidelities[block * WIDTH : (block + 1) * WIDTH]
        part[:] = (states[block].reshape(-1, 2, WIDTH)[ground] ** 2).sum((0, 1))[: len(part)]
        kernels.rotate(strings, angles[block], 1, states[block])

    with progress_bar(len(states) * len(strings), "Rotations", progress) as bar:
        spread(lambda first, stop: [*map(follow, range(first, stop))], len(states), 1.0)
    rows = states.swapaxes(1, 2).reshape(-1, 2 * track.dim)[:size]
    return np.ascontiguousarray(rows).view(complex), fidelities


def _blocks(table: np.ndarray) -> np.ndarray:
    """Turn ``(rows, samples)`` into ``(blocks, rows, lanes)``."""
    padded = np.pad(table, [(0, 0), (0, -table.shape[1] % WIDTH)])
    return padded.reshape(len(table), -1, WIDTH).swapaxes(0, 1).copy()


def _strings(track: Track) -> tuple[np.ndarray, np.ndarray]:
    """Return each axis's masks, and its weight with the sign that pairs of Y factors bring."""
    strings, weights = [], []
    for axis, _, qubits in track.rotations:
        x, z, bits = axis.data.paulis.x[0], axis.data.paulis.z[0], 1 << np.array(qubits)
        strings.append((bits @ x, bits @ z))
        weights.append(axis.data.coeffs[0].real * (-1) ** (np.sum(x & z) // 2))
    return np.array(strings), np.array(weights)


def _light_cone(strings: np.ndarray) -> list[int]:
    """Return the last rotation, after the earlier ones that may change how its axis looks."""
    *earlier, (x, z) = strings.tolist()
    cone = [len(earlier)]
    for k, (other_x, other_z) in reversed(list(enumerate(earlier))):
        if x & other_z or z & other_x:
            cone.append(k)
            x, z = x | other_x, z | other_z
    return cone[::-1]
