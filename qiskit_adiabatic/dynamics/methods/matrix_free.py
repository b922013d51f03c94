"""Follow wide tracks of Pauli rotations from a diagonal Hamiltonian, without dense frames.

A track turns the Hamiltonian by one rotation after another, H(t) = U(t) H₀ U(t)†. The turning frame
follows U(t)†ψ instead of ψ. There H₀ stays diagonal, and the rotation under way adds a field along
its axis. In that frame an axis is a product of the earlier rotations, itself, and their inverses.
Each of those factors only mixes pairs of amplitudes.

A rotation's light cone is itself and those earlier rotations that may fail to commute with its
axis, directly or through one another. All the others cancel against their inverses.
"""

from collections.abc import Callable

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
    """Evolve a state vector along a track, for each sample of its angles.

    The work is done in the turning frame, where H is always the diagonal H₀ that it starts as.

    Args:
        track: Rotations about Pauli strings, which :func:`diagonal_of` accepts.
        timing: How an angle grows in time, and whether counterdiabatic driving is added.
        durations: The time that each rotation takes, as ``(rotations, samples)``.
        start: The state vector from which all samples start.
        tolerance: The error allowed in each rotation, if its speed is not constant.
        progress: Whether to show a progress bar.

    Returns:
        The final states in the laboratory frame, as ``(samples, D)``, and their fidelities, which
        are their weights in the ground space of the final Hamiltonian.
    """
    diagonal = diagonal_of(track)
    assert diagonal is not None
    strings, weights = strings_of(track)
    angles = track.angle_table * weights[:, None]
    total_times = durations.sum(axis=0)
    if timing.counterdiabatic:
        # The driving cancels the field that turning adds, so each level only gains its phase.
        amplitudes = np.exp(-1j * np.outer(total_times, diagonal)) * start
    else:
        # The middle of the spectrum gives only a global phase, and would lengthen the series.
        centre = (diagonal.max() + diagonal.min()) / 2
        levels = diagonal - centre
        amplitudes = np.exp(-1j * centre * total_times)[:, None] * start
        with progress_bar(len(strings), "Rotations", progress) as bar:
            for k, (times, cone) in enumerate(zip(durations, light_cones(strings), strict=True)):
                largest_phase = (times * np.ptp(diagonal) + abs(angles[k])).max()
                run = _rotation_in_steps(levels, strings[cone], angles[cone], times, amplitudes)
                # This takes finer and finer steps along the profile, until the states converge.
                columns = shaped(run, timing.profile, largest_phase, tolerance)
                amplitudes = columns[..., 0]
                bar.update()
    ground = ground_levels(diagonal)
    laboratory_states = rotated(strings, angles, amplitudes)
    fidelities = (abs(amplitudes[:, ground]) ** 2).sum(axis=1)
    return laboratory_states, fidelities


def _rotation_in_steps(
    levels: np.ndarray,
    strings: np.ndarray,
    angles: np.ndarray,
    durations: np.ndarray,
    amplitudes: np.ndarray,
) -> Callable[[np.ndarray], np.ndarray]:
    """Return a function that makes one rotation in equally long steps, each at a constant speed.

    Args:
        levels: The diagonal of H₀, centred on zero.
        strings: The masks ``(x, z)`` of the axes in the light cone. The rotation's own comes last.
        angles: Their angles, as ``(strings, samples)``.
        durations: The time that the rotation takes, for each sample.
        amplitudes: The states before it, in the turning frame, as ``(samples, D)``.

    Returns:
        A function from the share of the angle that each step covers, as ``(1, steps)``, to the
        states after the rotation, as ``(samples, D, 1)``. ``shaped`` needs these shapes.
    """

    def run(shares: np.ndarray) -> np.ndarray:
        after = stepped(levels, strings, angles, durations, amplitudes, shares[0])
        return after[..., None]

    return run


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
            x = x | other_x
            z = z | other_z
    return cone[::-1]
