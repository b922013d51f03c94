"""The turning frame for rotations about Pauli strings, with no matrix.

The lanes are samples. In a block's state, rows ``2j`` and ``2j + 1`` are the real and imaginary
parts of amplitude j. A string is a pair of masks ``(x, z)`` and stands for ``X^x Z^z``, times i if
that is what makes it Hermitian.
"""

import numpy as np

from . import inline, kernel
from .lanes import WIDTH, Lanes, load, parity, sincos, splat, store
from .tracks import chebyshev_terms


@inline
def _mix(state: np.ndarray, x: int, z: int, keep: Lanes, turn: Lanes) -> None:
    """Multiply the state by ``keep - i turn P``."""
    size, skip, is_real, minus = len(state) // 2, x & -x, parity(x & z), 0.0 - turn
    for t in range(size // 2 if x else size):
        j = t + (t & -skip)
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
        _mix(state, strings[k, 0], strings[k, 1], cosine, sine)


@kernel
def steps(
    levels: np.ndarray,
    strings: np.ndarray,
    angles: np.ndarray,
    durations: np.ndarray,
    shares: np.ndarray,
    state: np.ndarray,
    work: np.ndarray,
) -> None:
    """Take one block through the last of the rotations, in the frame that the others have made.

    The series is that of :mod:`.tracks`. ``levels`` is the centred diagonal of the Hamiltonian.
    """
    near, far, image = work[0], work[1], work[2]
    tau, top, widest, longest = load(durations, 0) / len(shares), 0.0, 0.0, 0.0
    for level in levels:
        top = max(top, level)
    for lane in range(WIDTH):
        widest, longest = max(widest, abs(angles[-1, lane])), max(longest, durations[lane])
    for share in shares:
        phi = -0.5 * share * load(angles, len(angles) - 1)
        radius = top * longest / len(shares) + abs(share) * widest / 2 + 1e-17
        work[:] = 0.0
        bessel, above, total = 1.0, 0.0, 0.0
        for k in range(chebyshev_terms(radius), -1, -1):
            double = 2.0 if k else 1.0
            scale, weight = double / radius, double * bessel
            rotate(strings[:-1], angles, 1, image)
            _mix(image, strings[-1, 0], strings[-1, 1], splat(0.0), scale * phi)
            rotate(strings[:-1], angles, -1, image)
            for row in range(len(state)):
                rate = (scale - 2 * scale * (row % 2)) * levels[row // 2] * tau
                value = load(far, row) + weight * load(state, row) + load(image, row)
                value += rate * load(near, row ^ 1)
                store(far, row, value)
                store(image, row, value)
            near, far = far, near
            total += weight * (1 - k % 2)
            bessel, above = 2 * k / radius * bessel - above, bessel
        for row in range(len(state)):
            store(state, row, load(near, row) / total)
