"""Closed one-qubit tracks and their gradients, as rotations of three-vectors.

The state is a Bloch vector r. The Hamiltonian is ``e·σ / 2`` and an axis is ``m·σ``, each up to a
multiple of the identity. A rotation by θ that lasts T is cut into equal times τ, of which the
j-th covers the angle ``shares[j] θ``. In the frame that turns with the track, that step rotates r
about the vector ``τ e - shares[j] θ m``. Afterwards r and e are both rotated about ``θ m``.

Gradients are carried backwards as torques: a small extra rotation δ changes the loss by
``δ · torque``. A torque turns like any other vector, so nothing is stored on the way.

Arrays have the samples on their last axis, and each vector lane holds one sample.
"""

from functools import partial

import numpy as np

from . import bare_kernel, inline
from .lanes import WIDTH, Lanes, lane_sum, load, sincos, splat, sqrt, store, with_lane
from .threads import spread

Vector = tuple[Lanes, Lanes, Lanes]
Turn = tuple[Vector, Lanes, Lanes, Lanes]  # the unit axis, sin φ, 1 - cos φ and 1 / φ

_CHUNK = 32 * WIDTH  # samples whose axis gradients are summed together, on any number of threads
_LONG_TRACK = 10**5  # steps, from which a chunk is one block, so that Ctrl-C is seen
_STEP_SECONDS = 3e-9  # measured, for one step of one sample
_NO_CORNERS = np.empty((0, 0, 3, 0))


@inline
def _read(row: np.ndarray, first: int) -> Lanes:
    """Return the samples from ``first`` on, with zeros past the end."""
    if first + WIDTH <= len(row):
        return load(row[first:], 0)
    lanes = splat(0.0)
    for lane in range(len(row) - first):
        lanes = with_lane(lanes, lane, row[first + lane])
    return lanes


@inline
def _write(row: np.ndarray, first: int, lanes: Lanes) -> None:
    """Write the samples from ``first`` on, as far as the row reaches."""
    if first + WIDTH <= len(row):
        store(row[first:], 0, lanes)
        return
    for lane in range(len(row) - first):
        row[first + lane] = lane_sum(lanes * with_lane(splat(0.0), lane, 1.0))


@inline
def _read_vector(rows: np.ndarray, first: int) -> Vector:
    return _read(rows[0], first), _read(rows[1], first), _read(rows[2], first)


@inline
def _write_vector(rows: np.ndarray, first: int, vector: Vector) -> None:
    for i in range(3):
        _write(rows[i], first, vector[i])


@inline
def _axis_vector(matrix: np.ndarray) -> Vector:
    z = 0.5 * (matrix[0, 0].real - matrix[1, 1].real)
    return splat(matrix[1, 0].real), splat(matrix[1, 0].imag), splat(z)


@inline
def _scaled(factor: Lanes, a: Vector) -> Vector:
    return factor * a[0], factor * a[1], factor * a[2]


@inline
def _plus(a: Vector, factor: Lanes, b: Vector) -> Vector:
    return a[0] + factor * b[0], a[1] + factor * b[1], a[2] + factor * b[2]


@inline
def _dot(a: Vector, b: Vector) -> Lanes:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inline
def _cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@inline
def _turn_about(vector: Vector) -> Turn:
    """Prepare the rotation about a vector by its length φ."""
    angle = sqrt(_dot(vector, vector) + 1e-300)
    inverse = 1.0 / angle
    sine, cosine = sincos(0.5 * angle)
    return _scaled(inverse, vector), 2.0 * sine * cosine, 2.0 * sine * sine, inverse


@inline
def _turned(turn: Turn, vector: Vector) -> Vector:
    """Apply Rodrigues' formula."""
    axis, sine, versine, _ = turn
    across = _cross(axis, vector)
    return _plus(_plus(vector, sine, across), versine, _cross(axis, across))


@inline
def _mean_while_turned(turn: Turn, vector: Vector) -> Vector:
    """Return the mean of the vector over the whole way."""
    axis, sine, versine, inverse = turn
    across = _cross(axis, vector)
    inward = _cross(axis, across)
    return _plus(_plus(vector, versine * inverse, across), 1.0 - sine * inverse, inward)


@bare_kernel
def _forward(
    start: np.ndarray,
    axes: np.ndarray,
    angles: np.ndarray,
    durations: np.ndarray,
    shares: np.ndarray,
    ends: np.ndarray,
    corners: np.ndarray,
    chunk: int,
    first_item: int,
    stop_item: int,
) -> None:
    """Fill ``ends``, and ``corners`` unless it is empty. An item is a chunk of one model."""
    _, num_rotations, num_samples = angles.shape
    num_chunks = -(-num_samples // chunk)
    for item in range(first_item, stop_item):
        model, offset = item // num_chunks, item % num_chunks * chunk
        for first in range(offset, min(offset + chunk, num_samples), WIDTH):
            state = splat(start[0, 0]), splat(start[0, 1]), splat(start[0, 2])
            field = splat(start[1, 0]), splat(start[1, 1]), splat(start[1, 2])
            for k in range(num_rotations):
                if len(corners):
                    _write_vector(corners[model, k], first, field)
                whole = _scaled(_read(angles[model, k], first), _axis_vector(axes[model, k]))
                precession = _scaled(_read(durations[model, k], first) * (1 / len(shares)), field)
                for share in shares:
                    state = _turned(_turn_about(_plus(precession, -share, whole)), state)
                turn = _turn_about(whole)
                state, field = _turned(turn, state), _turned(turn, field)
            _write_vector(ends[model, :3], first, state)
            _write_vector(ends[model, 3:], first, field)
            _write(ends[model, 6], first, _dot(state, field))


@bare_kernel
def _backward(
    ends: np.ndarray,
    by_ends: np.ndarray,
    torques: np.ndarray,
    axes: np.ndarray,
    angles: np.ndarray,
    durations: np.ndarray,
    shares: np.ndarray,
    by_angles: np.ndarray,
    by_durations: np.ndarray,
    by_axes: np.ndarray,
    chunk: int,
    first_item: int,
    stop_item: int,
) -> None:
    """Fill the three gradients; ``by_axes`` has a row for each item and starts at zero."""
    _, num_rotations, num_samples = angles.shape
    num_chunks = -(-num_samples // chunk)
    zero = splat(0.0)
    for item in range(first_item, stop_item):
        model, offset = item // num_chunks, item % num_chunks * chunk
        for first in range(offset, min(offset + chunk, num_samples), WIDTH):
            state = _read_vector(ends[model, :3], first)
            field = _read_vector(ends[model, 3:], first)
            # One torque turns the state alone. The other turns state and Hamiltonian together,
            # which leaves their overlap as it is.
            joint = _cross(state, _read_vector(by_ends[model], first))
            if len(torques):
                joint = _plus(joint, 1.0, _read_vector(torques[model, num_rotations], first))
            alone = _plus(joint, _read(by_ends[model, 3], first), _cross(state, field))
            for k in range(num_rotations - 1, -1, -1):
                axis, angle = _axis_vector(axes[model, k]), _read(angles[model, k], first)
                whole = _scaled(angle, axis)
                undo = _turn_about(_scaled(-1.0, whole))
                by_whole = _mean_while_turned(undo, joint)
                joint, alone = _turned(undo, joint), _turned(undo, alone)
                field = _turned(undo, field)

                back = _scaled(_read(durations[model, k], first) * (-1 / len(shares)), field)
                by_time, weighted = zero, (zero, zero, zero)
                for j in range(len(shares) - 1, -1, -1):
                    undo = _turn_about(_plus(back, shares[j], whole))
                    mean = _mean_while_turned(undo, alone)
                    alone = _turned(undo, alone)
                    by_time += _dot(mean, field)
                    weighted = _plus(weighted, shares[j], mean)
                joint = _plus(joint, 1.0, _cross(whole, weighted))
                by_whole = _plus(by_whole, -1.0, weighted)
                if len(torques):
                    joint = _plus(joint, 1.0, _read_vector(torques[model, k], first))

                _write(by_angles[model, k], first, _dot(by_whole, axis))
                _write(by_durations[model, k], first, by_time * (1 / len(shares)))
                # As a matrix G, such that the loss changes by Tr(G dM).
                half = _scaled(0.5 * angle, by_whole)
                x, y, z = lane_sum(half[0]), lane_sum(half[1]), lane_sum(half[2])
                by_axes[item, k, 0, 0] += z
                by_axes[item, k, 0, 1] += complex(x, -y)
                by_axes[item, k, 1, 0] += complex(x, y)
                by_axes[item, k, 1, 1] -= z


def _chunks(angles: np.ndarray, shares: np.ndarray) -> tuple[int, int]:
    """Return the number of samples in an item, and the number of items."""
    chunk = _CHUNK if angles.shape[1] * len(shares) < _LONG_TRACK else WIDTH
    return chunk, len(angles) * -(-angles.shape[2] // chunk)


def follow(
    start: np.ndarray,
    axes: np.ndarray,
    angles: np.ndarray,
    durations: np.ndarray,
    shares: np.ndarray,
    corners: np.ndarray = _NO_CORNERS,
) -> np.ndarray:
    """Follow whole tracks. All arrays must be contiguous.

    Args:
        start: The first r and the first e, as two rows.
        axes: Complex matrices, as ``(models, rotations, 2, 2)``.
        angles: ``(models, rotations, samples)``.
        durations: The same shape.
        shares: The part of each angle that each step covers.
        corners: If given, ``(models, rotations, 3, samples)``; it gets e before each rotation.

    Returns:
        ``(models, 7, samples)``: the last r, the last e, and their dot product.
    """
    ends = np.empty((len(angles), 7, angles.shape[2]))
    chunk, num_items = _chunks(angles, shares)
    task = partial(_forward, start, axes, angles, durations, shares, ends, corners, chunk)
    spread(task, num_items, _STEP_SECONDS * angles.size * (len(shares) + 1))
    return ends


def retrace(
    ends: np.ndarray,
    by_ends: np.ndarray,
    axes: np.ndarray,
    angles: np.ndarray,
    durations: np.ndarray,
    shares: np.ndarray,
    torques: np.ndarray = _NO_CORNERS,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Differentiate a loss through :func:`follow`.

    Args:
        ends: What :func:`follow` returned.
        by_ends: ``(models, 4, samples)``: the loss's slopes by the last r and by ``r·e``.
        axes: As given to :func:`follow`.
        angles: Likewise.
        durations: Likewise.
        shares: Likewise.
        torques: If given, further torques as ``(models, rotations + 1, 3, samples)``: on the e
            before each rotation, and then on the last state.

    Returns:
        The slopes by the angles, by the durations, and by the axes summed over the samples.
    """
    chunk, num_items = _chunks(angles, shares)
    by_angles, by_durations = np.empty(angles.shape), np.empty(angles.shape)
    by_axes = np.zeros((num_items, *axes.shape[1:]), complex)
    inputs = ends, by_ends, torques, axes, angles, durations, shares
    task = partial(_backward, *inputs, by_angles, by_durations, by_axes, chunk)
    spread(task, num_items, 2 * _STEP_SECONDS * angles.size * (len(shares) + 1))
    if num_items > len(axes):
        by_axes = by_axes.reshape(len(axes), num_items // len(axes), *axes.shape[1:]).sum(axis=1)
    return by_angles, by_durations, by_axes
