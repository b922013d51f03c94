"""Products of ``exp(-i (τ E - φ M / 2))``: evolution in the frame that turns with a track.

A rotation by θ that lasts T is cut into equal times τ, and step j covers the angle
``φ = shares[j] θ``. The caller removes the mean of the extreme eigenvalues from E and M.
"""

import math
from functools import partial

import numpy as np

from . import inline, kernel
from .lanes import WIDTH, Lanes, lane_sum, load, sincos, splat, sqrt, store
from .threads import spread

Quaternion = tuple[Lanes, Lanes, Lanes, Lanes]  # (w, x, y, z) stands for w - i (xX + yY + zZ)

# Taylor's series of sin(x) / x and cos(x) in x², exact to rounding up to that square.
_SHORT_SQUARE = 2.5
_SINC = tuple((-1) ** k / math.factorial(2 * k + 1) for k in range(10, -1, -1))
_COSINE = tuple((-1) ** k / math.factorial(2 * k) for k in range(10, -1, -1))

# Measured on one core.
_QUBIT_STEP_SECONDS = 2e-9
_TERM_SECONDS = 1e-8  # for each term of a series, whatever its size
_ENTRY_SECONDS = 1e-10  # and for each entry of the matrix ...
_CACHED_ENTRIES, _UNCACHED_ENTRY_SECONDS = 2**16, 1e-9  # ... or of one that outgrows the cache
_MAX_CALL_SECONDS = 0.2  # for one column, so that Ctrl-C is seen


@inline
def _row(array: np.ndarray, row: int, block: int) -> Lanes:
    """Read a block of samples from a row that has an entry per sample, or one for all."""
    if array.shape[1] == 1:
        return splat(array[row, 0])
    return load(array, row * (array.shape[1] // WIDTH) + block)


@inline
def _turned(q: Quaternion, x: Lanes, y: Lanes, z: Lanes) -> Quaternion:
    """Return ``exp(-i (xX + yY + zZ)) q``."""
    square = x * x + y * y + z * z
    if lane_sum(square) < _SHORT_SQUARE:  # as in a ramp's steps, which then need no square root
        sine, w = splat(_SINC[0]), splat(_COSINE[0])
        for k in range(1, len(_SINC)):
            sine, w = sine * square + _SINC[k], w * square + _COSINE[k]
    else:
        norm = sqrt(square + 1e-300)
        sine, w = sincos(norm)
        sine = sine / norm
    x, y, z = x * sine, y * sine, z * sine
    return (
        w * q[0] - x * q[1] - y * q[2] - z * q[3],
        w * q[1] + x * q[0] + y * q[3] - z * q[2],
        w * q[2] + y * q[0] + z * q[1] - x * q[3],
        w * q[3] + z * q[0] + x * q[2] - y * q[1],
    )


@inline
def _in_frame(q: Quaternion, x: Lanes, y: Lanes, z: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """Return the vector of ``q† (xX + yY + zZ) q``."""
    a, b, c = 2 * (y * q[3] - z * q[2]), 2 * (z * q[1] - x * q[3]), 2 * (x * q[2] - y * q[1])
    return (
        x + q[0] * a + b * q[3] - c * q[2],
        y + q[0] * b + c * q[1] - a * q[3],
        z + q[0] * c + a * q[2] - b * q[1],
    )


@kernel
def _qubit_steps(
    energy: float,
    axes: np.ndarray,
    angles: np.ndarray,
    durations: np.ndarray,
    shares: np.ndarray,
    out: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Follow whole one-qubit tracks from ``H = energy Z``, a block of samples at a time.

    Samples run along the second axis of every array; ``axes`` has three rows per rotation. The
    rows of ``out`` get the quaternions of the frame and of the propagator within it.
    """
    blocks, zero = out.shape[1] // WIDTH, splat(0.0)
    for block in range(start, stop):
        frame = inner = (splat(1.0), zero, zero, zero)
        for k in range(len(angles)):
            x, y = _row(axes, 3 * k, block), _row(axes, 3 * k + 1, block)
            z, half = _row(axes, 3 * k + 2, block), 0.5 * _row(angles, k, block)
            seen = _in_frame(frame, x, y, z)
            frame = _turned(frame, half * x, half * y, half * z)
            phase = _row(durations, k, block) * (energy / len(shares))
            for j in range(len(shares)):
                back = (zero - half) * _row(shares, j, block)
                inner = _turned(inner, back * seen[0], back * seen[1], back * seen[2] + phase)
        for i in range(4):
            store(out, i * blocks + block, frame[i])
            store(out, (4 + i) * blocks + block, inner[i])


def qubit_steps(
    energy: float, axes: np.ndarray, angles: np.ndarray, durations: np.ndarray, shares: np.ndarray
) -> np.ndarray:
    """Follow whole one-qubit tracks from ``H = energy Z``.

    The last axis of each array runs over the samples, or has one entry for all of them.

    Args:
        energy: The coefficient of Z.
        axes: The coefficients of X, Y and Z, as ``(rotations, 3, samples)``.
        angles: ``(rotations, samples)``, with an entry for every sample.
        durations: ``(rotations, samples)``.
        shares: ``(steps, samples)``.

    Returns:
        ``(2, samples, 2, 2)``: the product of the rotations, and the propagator within their frame.
    """
    num_samples = angles.shape[1]
    num_blocks = -(-num_samples // WIDTH)

    def padded(array: np.ndarray) -> np.ndarray:
        rows = np.empty((len(array), 1 if array.shape[1] == 1 else num_blocks * WIDTH))
        rows[:, : array.shape[1]], rows[:, array.shape[1] :] = array, 0
        return rows

    out = np.empty((8, num_blocks * WIDTH))
    arrays = map(padded, (axes.reshape(-1, axes.shape[2]), angles, durations, shares))
    task = partial(_qubit_steps, energy, *arrays, out)
    spread(task, num_blocks, _QUBIT_STEP_SECONDS * angles.size * len(shares))
    w, x, y, z = out[:, :num_samples].reshape(2, 4, num_samples).swapaxes(0, 1)
    # The samples stay innermost in memory, where NumPy's loops over them are fastest.
    pair = np.empty((2, 2, 2, num_samples), complex)
    pair[0, 0].real, pair[0, 0].imag, pair[1, 0].real, pair[1, 0].imag = w, -z, y, -x
    pair[0, 1], pair[1, 1] = -pair[1, 0].conj(), pair[0, 0].conj()
    return pair.transpose(2, 3, 0, 1)


@inline
def chebyshev_terms(radius: float) -> int:
    """Return how many Chebyshev terms give ``exp(i radius x)`` to rounding on [-1, 1]."""
    return int(radius + 10.5 * radius ** (1 / 3)) + 4


@inline
def _exponentiate(
    levels: np.ndarray, axis: np.ndarray, tau: float, phi: float, radius: float, work: np.ndarray
) -> None:
    """Apply ``exp(-i (tau levels + phi axis))`` to ``work[0]`` as a Chebyshev series.

    Clenshaw's sum and Miller's recurrence for the Bessel coefficients both run downwards, so they
    share one loop, and the result is normalised at the end.
    """
    dim, blocks = len(axis), len(levels) // WIDTH
    work[1:] = 0.0
    near, far = 2 * blocks, 4 * blocks
    flat = work.reshape(-1)
    bessel, above, total = 1.0, 0.0, 0.0
    for k in range(chebyshev_terms(radius), -1, -1):
        double = 2.0 if k else 1.0
        scale, weight = double / radius, double * bessel
        for b in range(blocks):
            rr = ii = ri = ir = splat(0.0)
            for j in range(dim):
                re, im = load(axis, 2 * j * blocks + b), load(axis, (2 * j + 1) * blocks + b)
                x, y = flat[near * WIDTH + j], flat[(near + blocks) * WIDTH + j]
                rr, ii, ri, ir = rr + re * x, ii + im * y, ri + re * y, ir + im * x
            diagonal, c = tau * load(levels, b), blocks + b
            re = diagonal * load(work, near + b) + phi * (rr - ii)
            im = diagonal * load(work, near + c) + phi * (ri + ir)
            store(work, far + b, load(work, far + b) + weight * load(work, b) + scale * im)
            store(work, far + c, load(work, far + c) + weight * load(work, c) - scale * re)
        near, far = far, near
        if k % 2 == 0:
            total += weight  # J_0 + 2 J_2 + 2 J_4 + ... is one
        bessel, above = 2 * k / radius * bessel - above, bessel
    for b in range(2 * blocks):
        store(work, b, load(work, near + b) / total)


@kernel
def _dense_steps(
    levels: np.ndarray,
    axes: np.ndarray,
    norm: float,
    angles: np.ndarray,
    durations: np.ndarray,
    shares: np.ndarray,
    states: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Take ``states[n, column]`` through one rotation about ``axes[n]``, in place.

    ``levels`` is padded to whole lanes, ``norm`` bounds the eigenvalues of the axes, and
    ``shares`` has one row per sample or one for all. The range counts samples times columns.
    """
    _, columns, dim = states.shape
    axis, work = np.zeros((dim, 2, len(levels))), np.zeros((3, 2, len(levels)))
    for item in range(start, stop):
        n, column = item // columns, item % columns
        for j in range(dim):
            work[0, 0, j], work[0, 1, j] = states[n, column, j].real, states[n, column, j].imag
        if item == start or column == 0:
            for j in range(dim):
                for i in range(dim):
                    axis[j, 0, i], axis[j, 1, i] = axes[n, j, i].real, -axes[n, j, i].imag
        tau = durations[n] / shares.shape[1]
        for j in range(shares.shape[1]):
            phi = -0.5 * angles[n] * shares[n % len(shares), j]
            radius = tau * levels[dim - 1] + abs(phi) * norm
            if radius > 1e-17:
                _exponentiate(levels, axis, tau, phi, radius, work)
        for j in range(dim):
            states[n, column, j] = complex(work[0, 0, j], work[0, 1, j])


def series_seconds(dim: int, radius: float) -> float:
    """Estimate the time of one step of :func:`dense_steps` for one column."""
    entries = dim * (dim + -dim % WIDTH)
    each = _ENTRY_SECONDS if entries <= _CACHED_ENTRIES else _UNCACHED_ENTRY_SECONDS
    return chebyshev_terms.py_func(radius) * (_TERM_SECONDS + each * entries)


def dense_steps(
    levels: np.ndarray,
    axes: np.ndarray,
    norm: float,
    angles: np.ndarray,
    durations: np.ndarray,
    shares: np.ndarray,
    states: np.ndarray,
) -> np.ndarray:
    """Take states through one rotation, with a Chebyshev series for each step and column.

    Args:
        levels: E, ascending and centred on zero.
        axes: Each sample's M, as ``(samples, D, D)``.
        norm: A bound on the size of their eigenvalues.
        angles: Each sample's θ.
        durations: Each sample's T.
        shares: ``(samples, steps)``, or one row for all.
        states: ``(samples, D, columns)``.

    Returns:
        The new states.
    """
    num_samples, dim, num_columns = states.shape
    num_steps = shares.shape[1]
    radius = (durations * levels[-1] + abs(angles) * norm / 2).mean() / num_steps
    rows = np.array(states.swapaxes(1, 2), complex, order="C")
    operators = np.pad(levels, (0, -dim % WIDTH)), np.ascontiguousarray(axes), norm
    count, step_seconds = num_samples * num_columns, series_seconds(dim, radius)
    stride = 1 + int(_MAX_CALL_SECONDS / step_seconds)
    for first in range(0, num_steps, stride):
        some = shares[:, first : first + stride]
        times = durations * (some.shape[1] / num_steps)
        tables = (np.array(array, order="C") for array in (angles, times, some))
        task = partial(_dense_steps, *operators, *tables, rows)
        spread(task, count, count * some.shape[1] * step_seconds)
    return rows.swapaxes(1, 2)
