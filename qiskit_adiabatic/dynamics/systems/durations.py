"""The built-in timings as functions of arrays, with their derivatives.

Angles have the shape ``(..., rotations, samples)``. A setting, such as g, is a number or
broadcasts against ``(..., 1, samples)``. Where ``|θ|`` has its kink at zero, the slope is zero.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..._kernels import bloch_tracks

PAULIS = np.array([[[0, 1], [1, 0]], [[0, -1j], [1j, 0]], [[1, 0], [0, -1]]])

_TINY = np.finfo(float).tiny
_PARALLEL = 1e-12  # radians across the Hamiltonian, below which a rotation leaves it alone
_NO_STEPS = np.zeros(1)


class TimingSlopes(NamedTuple):
    """The slopes that a loss gets through the durations.

    Attributes:
        angles: In the shape of the angles.
        axes: Matrices G with ``dL = Tr(G dM)``, or None if the axes do not matter.
        setting: Returns each sample's slope by the setting, which few callers need.
    """

    angles: np.ndarray
    axes: np.ndarray | None
    setting: Callable[[], np.ndarray]


class Durations(NamedTuple):
    """The time of each rotation, and the chain rule for a loss that depends on those times.

    Attributes:
        times: In the shape of the angles.
        pull_back: Takes the loss's slopes by the times, and whether those by the axes are wanted.
    """

    times: np.ndarray
    pull_back: Callable[[np.ndarray, bool], TimingSlopes]


def constant_speed(g: Any, angles: np.ndarray) -> Durations:
    """Return ``T = g |θ|``."""
    times = abs(angles)
    times *= g

    def pull_back(slopes: np.ndarray, wants_axes: bool) -> TimingSlopes:
        by_angles = g * np.sign(angles) * slopes
        return TimingSlopes(by_angles, None, lambda: (slopes * abs(angles)).sum(axis=-2))

    return Durations(times, pull_back)


def smooth_ramp(g: Any, angles: np.ndarray) -> Durations:
    """Return ``T = g w Σ|θ| / Σw`` with the weights ``w = |θ|^¼``."""
    sizes = abs(angles)
    weights = np.sqrt(np.sqrt(sizes))
    fractions = weights / np.maximum(weights.sum(axis=-2, keepdims=True), _TINY)
    total = sizes.sum(axis=-2, keepdims=True)
    times = fractions * (g * total)

    def pull_back(slopes: np.ndarray, wants_axes: bool) -> TimingSlopes:
        by_total = (slopes * fractions).sum(axis=-2, keepdims=True)
        by_sharing = (slopes - by_total) * times / (4 * np.maximum(sizes, _TINY))
        by_angles = np.sign(angles) * (g * by_total + by_sharing)
        return TimingSlopes(by_angles, None, lambda: (by_total * total)[..., 0, :])

    return Durations(times, pull_back)


def bloch_vectors(matrices: np.ndarray) -> np.ndarray:
    """Return ``Tr(M σ)`` for 2 x 2 Hermitian matrices, with the components on the last axis."""
    lower, difference = matrices[..., 1, 0], matrices[..., 0, 0] - matrices[..., 1, 1]
    return np.stack([2 * lower.real, 2 * lower.imag, difference.real], axis=-1)


def resonant(
    min_fidelity: Any, angles: np.ndarray, axes: np.ndarray, hamiltonian: np.ndarray
) -> Durations:
    """Return the times of whole precessions, for ``(models, rotations, 2, 2)`` axes."""
    field = bloch_vectors(hamiltonian)
    gap = float(np.linalg.norm(field))
    if not gap:  # Every state is a ground state, so no rotation needs any time.
        gap = np.inf
    angles, no_times = np.array(angles, order="C"), np.zeros(angles.shape)
    directions = np.empty((*angles.shape[:2], 3, angles.shape[2]))
    start = np.array([field, field]) / gap
    ends = bloch_tracks.follow(start, axes, angles, no_times, _NO_STEPS, corners=directions)
    vectors = bloch_vectors(axes)[..., None] / 2
    normals = np.cross(directions, vectors, axis=2)
    overlaps, squares = (directions * vectors).sum(axis=2), (normals**2).sum(axis=2)
    along, across = angles * overlaps, abs(angles) * np.sqrt(squares)

    for_fidelity = across / np.sqrt(1 - min_fidelity)
    for_positive_time = np.hypot(np.minimum(along, 0), across)
    precession = 2 * np.pi * np.ceil(np.maximum(for_fidelity, for_positive_time) / (2 * np.pi))
    root = np.sqrt(np.maximum(precession**2 - across**2, 0))
    times = np.where(across > _PARALLEL, (along + root).clip(0) / gap, 0)

    def pull_back(slopes: np.ndarray, wants_axes: bool) -> TimingSlopes:
        by_along = np.where(times > 0, slopes / gap, 0)
        by_square = -by_along / (2 * np.where(root > 0, root, np.inf))  # by across²
        by_angles = by_along * overlaps + 2 * by_square * angles * squares
        by_overlaps = by_along * angles - 2 * by_square * angles**2 * overlaps
        by_lengths = 2 * (by_square * angles**2).sum(axis=-1)[..., None]
        by_vectors = (by_overlaps[:, :, None] * directions).sum(axis=-1)
        by_vectors += by_lengths * vectors[..., 0]

        # Earlier rotations matter too, since they turn the Hamiltonian that a later one meets.
        torques = np.zeros((len(angles), angles.shape[1] + 1, 3, angles.shape[2]))
        torques[:, :-1] = by_overlaps[:, :, None] * normals
        no_loss = np.zeros((len(angles), 4, angles.shape[2]))
        earlier = bloch_tracks.retrace(ends, no_loss, axes, angles, no_times, _NO_STEPS, torques)
        by_axes = np.tensordot(by_vectors, PAULIS, 1) / 2 + earlier[2]
        # The setting only picks whole numbers of precessions, so the times jump or stay.
        return TimingSlopes(by_angles + earlier[0], by_axes, lambda: no_loss[:, 0])

    return Durations(times, pull_back)
