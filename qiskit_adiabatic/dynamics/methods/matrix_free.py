"""Follow wide tracks of Pauli rotations from a diagonal Hamiltonian, without dense frames.

In the turning frame an axis is a product of the earlier rotations, itself, and their inverses.
Each of those factors only mixes pairs of amplitudes.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from ..._kernels.blocks import count_blocks
from ..._kernels.pauli_tracks import rotated, stepped
from ..._progress import progress_bar
from ...algebra.paulis import masks_of
from ...linalg.degeneracy import ground_size
from ..systems.timings import Timing
from ..systems.track import Track
from .magnus import shaped

_MIN_DIM = 64
_SPARE_TERMS = 10  # that a Chebyshev series needs beyond its radius
# Nanoseconds for each amplitude and rotation, measured on one core.
_STRING_COST = 0.25  # a block of samples, for one term and one earlier rotation
_DENSE_TERM_COST, _DENSE_FRAME_COST, _DENSE_EIGH_COST = 0.15, 0.3, 1.5  # these also for each level


def diagonal_of(track: Track) -> np.ndarray | None:
    """Return the diagonal of H if the track is of this kind, and otherwise None."""
    axes = [axis for axis, _ in track.slots]
    if track.dim < _MIN_DIM or track.dim != 2**track.num_qubits or not axes:
        return None
    if not all(axis.is_pauli_sum and len(axis.data) == 1 for axis in axes):
        return None
    if track.hamiltonian.paulis.paulis.x.any():
        return None
    return track.hamiltonian.paulis.to_matrix(sparse=True).diagonal().real


def pays(track: Track, durations: np.ndarray) -> bool:
    """Return whether the track is of this kind, and is estimated to run faster this way."""
    diagonal = diagonal_of(track)
    if diagonal is None:
        return False
    num_rotations, num_samples = durations.shape
    num_terms = _SPARE_TERMS + durations.mean() * np.ptp(diagonal) / 2
    by_series = _DENSE_TERM_COST * num_terms + _DENSE_FRAME_COST * track.dim
    dense = num_samples * track.dim * min(by_series, _DENSE_EIGH_COST * track.dim)
    return bool(_STRING_COST * count_blocks(num_samples) * num_terms * num_rotations < dense)


def follow_paulis(
    track: Track,
    timing: Timing,
    durations: np.ndarray,
    start: np.ndarray,
    tolerance: float,
    progress: bool,
) -> tuple[np.ndarray, np.ndarray]:
    """Return each sample's final state vector and fidelity, from one state vector."""
    diagonal = diagonal_of(track)
    assert diagonal is not None
    strings, weights = strings_of(track)
    angles, totals = track.angle_table * weights[:, None], durations.sum(axis=0)
    if timing.counterdiabatic:
        amplitudes = np.exp(-1j * np.outer(totals, diagonal)) * start
    else:
        centre = (diagonal.max() + diagonal.min()) / 2
        amplitudes = np.exp(-1j * centre * totals)[:, None] * start
        with progress_bar(len(strings), "Rotations", progress) as bar:
            for k, (times, cone) in enumerate(zip(durations, light_cones(strings), strict=True)):
                leg = partial(
                    stepped, diagonal - centre, strings[cone], angles[cone], times, amplitudes
                )
                phase = (times * np.ptp(diagonal) + abs(angles[k])).max()
                amplitudes = shaped(partial(_columns, leg), timing.profile, phase, tolerance)[
                    ..., 0
                ]
                bar.update()
    ground = ground_levels(diagonal)
    return rotated(strings, angles, amplitudes), (abs(amplitudes[:, ground]) ** 2).sum(axis=1)


def _columns(step: Callable, shares: np.ndarray) -> np.ndarray:
    return step(shares[0])[..., None]


def ground_levels(diagonal: np.ndarray) -> np.ndarray:
    """Return the basis states that span the ground space."""
    return np.argsort(diagonal)[: ground_size(np.sort(diagonal))]


def strings_of(track: Track) -> tuple[np.ndarray, np.ndarray]:
    """Return each axis's masks, and its weight with the sign that pairs of Y factors bring."""
    strings, weights = [], []
    for axis, qubits in track.slots:
        (x,), (z,), _ = masks_of(axis.data)
        x, z = (
            sum((mask >> bit & 1) << qubit for bit, qubit in enumerate(qubits)) for mask in (x, z)
        )
        num_pairs = int(x & z).bit_count() // 2
        strings.append((x, z))
        weights.append(axis.data.coeffs[0].real * (-1) ** num_pairs)
    return np.array(strings), np.array(weights)


def light_cones(strings: np.ndarray) -> list[list[int]]:
    """Return for each rotation the earlier ones that may change how its axis looks, and itself."""
    return [_light_cone(strings[: k + 1]) for k in range(len(strings))]


def _light_cone(strings: np.ndarray) -> list[int]:
    *earlier, (x, z) = strings.tolist()
    cone = [len(earlier)]
    for k, (other_x, other_z) in reversed(list(enumerate(earlier))):
        if x & other_z or z & other_x:
            cone.append(k)
            x, z = x | other_x, z | other_z
    return cone[::-1]
