"""The turning frame for rotations about Pauli strings, with no matrix.

The lanes are samples. In a block's state, rows ``2j`` and ``2j + 1`` are the real and imaginary
parts of amplitude j. A string is a pair of masks ``(x, z)`` and stands for ``X^x Z^z``, times i if
that is what makes it Hermitian.
"""

from functools import partial

import numpy as np

from . import inline, kernel
from .blocks import from_blocks, to_blocks
from .lanes import WIDTH, Lanes, aligned_zeros, load, parity, sincos, splat, store
from .threads import spread
from .tracks import chebyshev_terms

PAIR_SECONDS = 1.5e-9  # measured, for one amplitude of a block under one string
MAX_CALL_SECONDS = 0.2  # so that Ctrl-C is seen


@inline
def mix(state: np.ndarray, x: int, z: int, keep: Lanes, turn: Lanes) -> None:
    """Multiply the state by ``keep - i turn P``."""
    size, minus = len(state) // 2, 0.0 - turn
    lowest_flip = x & -x
    is_real = parity(x & z)  # -i P is real if P has an odd number of Y factors
    for pair in range(size // 2 if x else size):
        j = pair + (pair & -lowest_flip)  # a zero is put in at that bit, so each pair comes once
        k, s = j ^ x, minus if parity(j & z) else turn
        a, b = load(state, 2 * j), load(state, 2 * j + 1)
        c, d = load(state, 2 * k), load(state, 2 * k + 1)
        if is_real:
            a, b, c, d = keep * a - s * c, keep * b - s * d, keep * c + s * a, keep * d + s * b
        else:
            a, b, c, d = keep * a + s * d, keep * b - s * c, keep * c + s * b, keep * d - s * a
        store(state, 2 * j, a)
        store(state, 2 * j + 1, b)
        store(state, 2 * k, c)
        store(state, 2 * k + 1, d)


@kernel
def rotate(strings: np.ndarray, angles: np.ndarray, sense: int, state: np.ndarray) -> None:
    """Apply the rotations to one block in order, or with a ``sense`` of -1 undo them."""
    for g in range(len(strings)):
        k = g if sense > 0 else len(strings) - 1 - g
        sine, cosine = sincos(0.5 * sense * load(angles, k))
        mix(state, strings[k, 0], strings[k, 1], cosine, sine)


@kernel
def _steps(
    levels: np.ndarray,
    strings: np.ndarray,
    angles: np.ndarray,
    times: np.ndarray,
    shares: np.ndarray,
    state: np.ndarray,
    work: np.ndarray,
) -> None:
    """Take one block through the last of the rotations, in the frame that the others have made.

    The series is that of :mod:`.tracks`. ``levels`` is the centred diagonal of the Hamiltonian,
    and ``times`` holds the length of one step.
    """
    near, far, image = work[0], work[1], work[2]
    tau, top, widest, longest = load(times, 0), 0.0, 0.0, 0.0
    for level in levels:
        top = max(top, level)
    for lane in range(WIDTH):
        widest, longest = max(widest, abs(angles[-1, lane])), max(longest, times[lane])
    for share in shares:
        phi = -0.5 * share * load(angles, len(angles) - 1)
        radius = top * longest + abs(share) * widest / 2 + 1e-17
        work[:] = 0.0
        bessel, above, total = 1.0, 0.0, 0.0
        for k in range(chebyshev_terms(radius), -1, -1):
            double = 2.0 if k else 1.0
            scale, weight = double / radius, double * bessel
            rotate(strings[:-1], angles, 1, image)
            mix(image, strings[-1, 0], strings[-1, 1], splat(0.0), scale * phi)
            rotate(strings[:-1], angles, -1, image)
            for row in range(len(state)):
                # A factor -i swaps the real and imaginary rows, and negates the imaginary one.
                rate = (-scale if row % 2 else scale) * levels[row // 2] * tau
                value = load(far, row) + weight * load(state, row) + load(image, row)
                value += rate * load(near, row ^ 1)
                store(far, row, value)
                store(image, row, value)
            near, far = far, near
            if k % 2 == 0:
                total += weight
            bessel, above = 2 * k / radius * bessel - above, bessel
        for row in range(len(state)):
            store(state, row, load(near, row) / total)


def as_blocks(states: np.ndarray) -> np.ndarray:
    """Return blocks for ``(samples, D)`` states."""
    return to_blocks(states.T[None] + 0j)


def as_rows(blocks: np.ndarray, num_samples: int) -> np.ndarray:
    """Undo :func:`as_blocks`."""
    return from_blocks(blocks, num_samples, is_complex=True)[0].T


def rotated(strings: np.ndarray, angles: np.ndarray, states: np.ndarray) -> np.ndarray:
    """Return ``(samples, D)`` states after rotations by ``(strings, samples)`` angles."""
    blocks, angle_blocks = as_blocks(states), to_blocks(angles[None])

    def task(first: int, stop: int) -> None:
        for block in range(first, stop):
            rotate(strings, angle_blocks[block], 1, blocks[block])

    spread(task, len(blocks), PAIR_SECONDS * len(blocks) * len(strings) * states.shape[1])
    return as_rows(blocks, len(states))


def stepped(
    levels: np.ndarray,
    strings: np.ndarray,
    angles: np.ndarray,
    durations: np.ndarray,
    states: np.ndarray,
    shares: np.ndarray,
) -> np.ndarray:
    """Return the amplitudes after the last rotation, in the frame that the others have made.

    Args:
        levels: The centred diagonal of the first Hamiltonian.
        strings: The masks ``(x, z)`` of the axes.
        angles: ``(strings, samples)``.
        durations: The time of the last rotation, for each sample.
        states: The amplitudes before it, as ``(samples, D)``.
        shares: The part of its angle that each step covers.
    """
    blocks, angle_blocks = as_blocks(states), to_blocks(angles[None])
    times = to_blocks(durations[None, None] / len(shares))
    radius = (levels.max() * durations.max() + abs(angles[-1]).max() / 2) / len(shares)
    step_seconds = PAIR_SECONDS * chebyshev_terms.py_func(radius) * 2 * len(strings) * len(levels)

    def task(some: np.ndarray, first: int, stop: int) -> None:
        work = aligned_zeros(3, blocks.shape[1])
        for block in range(first, stop):
            _steps(levels, strings, angle_blocks[block], times[block, 0], some, blocks[block], work)

    stride = 1 + int(MAX_CALL_SECONDS / step_seconds)
    for start in range(0, len(shares), stride):
        some = shares[start : start + stride]
        spread(partial(task, some), len(blocks), len(blocks) * len(some) * step_seconds)
    return as_rows(blocks, len(states))
