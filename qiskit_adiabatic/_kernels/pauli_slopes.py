"""The way back through :mod:`.pauli_tracks`, which gives the slopes by all angles and times.

A costate λ is such that a loss changes by ``2 Re ⟨λ|δψ⟩``. A step is ``Σ c_k u_k``, with the terms
``u_k = (-i)^k T_k(K / r) ψ``. Clenshaw's sums b_k take λ back through it, and the loss changes by
``(2 / r) Σ f_k Im ⟨b_(k+1)|δK|u_k⟩``, where f_0 is 1 and the other f_k are 2. The recurrence of
the u_k is run backwards beside them, so no term is stored.
"""

import math
from functools import partial

import numpy as np
from scipy.special import jv

from . import bare_kernel, inline
from .blocks import from_blocks, to_blocks
from .lanes import Lanes, aligned_zeros, load, parity, sincos, splat, store
from .pauli_tracks import MAX_CALL_SECONDS, PAIR_SECONDS, as_blocks, as_rows, mix, rotate
from .threads import spread
from .tracks import chebyshev_terms

_MIN_RADIUS = 0.05  # keeps the series of a step of length zero differentiable
_PASSES = 10  # over the earlier rotations, for each term of a series


@inline
def _undo_pair(
    first: np.ndarray, second: np.ndarray, x: int, z: int, keep: Lanes, turn: Lanes
) -> Lanes:
    """Multiply two states by ``keep + i turn P``, and return ``Re ⟨first|-i P|second⟩``."""
    size, minus, plus = len(first) // 2, splat(-1.0), splat(1.0)
    lowest_flip, is_real = x & -x, parity(x & z)
    total = splat(0.0)
    for pair in range(size // 2 if x else size):
        j = pair + (pair & -lowest_flip)
        k, sign = j ^ x, minus if parity(j & z) else plus
        s = sign * turn
        a, b, c, d = (
            load(first, 2 * j),
            load(first, 2 * j + 1),
            load(first, 2 * k),
            load(first, 2 * k + 1),
        )
        e, f, g, h = (
            load(second, 2 * j),
            load(second, 2 * j + 1),
            load(second, 2 * k),
            load(second, 2 * k + 1),
        )
        if is_real:
            total += sign * (c * e + d * f - a * g - b * h)
            a, b, c, d = keep * a + s * c, keep * b + s * d, keep * c - s * a, keep * d - s * b
            e, f, g, h = keep * e + s * g, keep * f + s * h, keep * g - s * e, keep * h - s * f
        else:
            total += sign * (a * h - b * g + c * f - d * e)
            a, b, c, d = keep * a - s * d, keep * b + s * c, keep * c - s * b, keep * d + s * a
            e, f, g, h = keep * e - s * h, keep * f + s * g, keep * g - s * f, keep * h + s * e
        for row, one, other in (2 * j, a, e), (2 * j + 1, b, f), (2 * k, c, g), (2 * k + 1, d, h):
            store(first, row, one)
            store(second, row, other)
    return total if x else 0.5 * total  # a diagonal string pairs each amplitude with itself


@bare_kernel
def _undo(
    strings: np.ndarray,
    angles: np.ndarray,
    first: np.ndarray,
    second: np.ndarray,
    factor: np.ndarray,
    slopes: np.ndarray,
) -> None:
    """Undo the rotations on two states, and add ``factor Re ⟨first|-i P|second⟩`` for each."""
    for k in range(len(strings) - 1, -1, -1):
        sine, cosine = sincos(0.5 * load(angles, k))
        overlap = _undo_pair(first, second, strings[k, 0], strings[k, 1], cosine, sine)
        store(slopes, k, load(slopes, k) + load(factor, 0) * overlap)


@bare_kernel
def _assign(out: np.ndarray, factor: float, vector: np.ndarray) -> None:
    for row in range(len(out)):
        store(out, row, factor * load(vector, row))


@bare_kernel
def _add(out: np.ndarray, factor: float, vector: np.ndarray) -> None:
    for row in range(len(out)):
        store(out, row, load(out, row) + factor * load(vector, row))


@bare_kernel
def _add_step(
    out: np.ndarray,
    factor: float,
    levels: np.ndarray,
    weights: np.ndarray,
    vector: np.ndarray,
    image: np.ndarray,
) -> None:
    """Add ``-i factor K vector``, given the image ``-i A vector``, for ``K = w_0 E + w_1 A``."""
    time, angle = factor * load(weights, 0), factor * load(weights, 1)
    for j in range(len(levels)):
        rate, real, imaginary = levels[j] * time, 2 * j, 2 * j + 1
        change = rate * load(vector, imaginary) + angle * load(image, real)
        store(out, real, load(out, real) + change)
        change = angle * load(image, imaginary) - rate * load(vector, real)
        store(out, imaginary, load(out, imaginary) + change)


@bare_kernel
def _to_axis(strings: np.ndarray, turned: np.ndarray, image: np.ndarray) -> None:
    """Write ``-i P turned`` for the last string."""
    _assign(image, 1.0, turned)
    mix(image, strings[-1, 0], strings[-1, 1], splat(0.0), splat(1.0))


@bare_kernel
def _expand(
    levels: np.ndarray,
    strings: np.ndarray,
    angles: np.ndarray,
    weights: np.ndarray,
    sense: float,
    series: np.ndarray,
    state: np.ndarray,
    total: np.ndarray,
    work: np.ndarray,
) -> None:
    """Write ``exp(-i sense K) state``. Term k of the last two is left in ``work[k % 2]``."""
    image = work[2]
    _assign(work[0], 1.0, state)
    _assign(work[1], 0.0, state)
    _assign(total, series[0], work[0])
    for k in range(1, len(series)):
        last, new = work[(k - 1) % 2], work[k % 2]
        _assign(image, 1.0, last)
        rotate(strings[:-1], angles, 1, image)
        mix(image, strings[-1, 0], strings[-1, 1], splat(0.0), splat(1.0))
        rotate(strings[:-1], angles, -1, image)
        _add_step(new, 2 * sense if k > 1 else sense, levels, weights, last, image)
        _add(total, series[k], new)


@bare_kernel
def _retrace(
    levels: np.ndarray,
    strings: np.ndarray,
    angles: np.ndarray,
    times: np.ndarray,
    shares: np.ndarray,
    radius: float,
    series: np.ndarray,
    must_rewind: bool,
    state: np.ndarray,
    costate: np.ndarray,
    slopes: np.ndarray,
    weights: np.ndarray,
    work: np.ndarray,
) -> None:
    """Take one block back through some steps. The last row of ``slopes`` is for a step's time."""
    last, earlier = len(strings) - 1, strings[:-1]
    term_image, sum_image, turned_term, turned_sum = work[2], work[3], work[4], work[5]
    for step in range(len(shares) - 1, -1, -1):
        store(weights, 0, load(times, 0) * (1 / radius))
        store(weights, 1, load(angles, last) * (-0.5 * shares[step] / radius))
        if must_rewind:
            _expand(levels, strings, angles, weights, -1.0, series, state, state, work)
        _expand(levels, strings, angles, weights, 1.0, series, state, turned_term, work)
        near, far = work[6], work[7]
        _assign(near, series[-1], costate)
        _assign(far, 0.0, costate)
        for k in range(len(series) - 2, -1, -1):
            term, factor = work[k % 2], 2.0 if k else 1.0
            _assign(turned_term, 1.0, term)
            _assign(turned_sum, 1.0, near)
            rotate(earlier, angles, 1, turned_term)
            rotate(earlier, angles, 1, turned_sum)
            _to_axis(strings, turned_term, term_image)
            _to_axis(strings, turned_sum, sum_image)
            by_axis = by_time = splat(0.0)
            for j in range(len(levels)):
                real, imaginary = 2 * j, 2 * j + 1
                by_axis += load(turned_sum, real) * load(term_image, real)
                by_axis += load(turned_sum, imaginary) * load(term_image, imaginary)
                cross = load(near, real) * load(term, imaginary)
                by_time += levels[j] * (cross - load(near, imaginary) * load(term, real))
            store(slopes, last, load(slopes, last) - factor * shares[step] / radius * by_axis)
            store(slopes, last + 1, load(slopes, last + 1) + 2 * factor / radius * by_time)

            store(weights, 2, factor * load(weights, 1))
            _undo(earlier, angles, term_image, turned_sum, weights[2], slopes)
            _undo(earlier, angles, turned_term, sum_image, weights[2], slopes)
            _add_step(work[(k + 1) % 2], -2.0, levels, weights, term, term_image)
            _add_step(far, -factor, levels, weights, near, sum_image)
            _add(far, series[k], costate)
            near, far = far, near
        _assign(costate, 1.0, near)


def unrotated(
    strings: np.ndarray, angles: np.ndarray, states: np.ndarray, costates: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Take costates back through ``rotated``; return them, and the slopes by the angles."""
    blocks, pulled, angle_blocks = as_blocks(states), as_blocks(costates), to_blocks(angles[None])
    slopes, one = np.zeros(angle_blocks.shape), aligned_zeros(1)[0] + 1

    def task(first: int, stop: int) -> None:
        for n in range(first, stop):
            _undo(strings, angle_blocks[n], pulled[n], blocks[n], one, slopes[n])

    spread(task, len(blocks), 2 * PAIR_SECONDS * len(blocks) * len(strings) * states.shape[1])
    return as_rows(pulled, len(states)), from_blocks(slopes, len(states))[0]


def unstepped(
    levels: np.ndarray,
    strings: np.ndarray,
    angles: np.ndarray,
    durations: np.ndarray,
    ends: tuple[np.ndarray, np.ndarray],
    costates: np.ndarray,
    shares: np.ndarray,
    tolerance: float,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Take costates back through ``stepped``.

    Args:
        levels: As given to ``stepped``.
        strings: Likewise.
        angles: Likewise.
        durations: Likewise.
        ends: The states that it was given, and those that it returned.
        costates: Those of the latter.
        shares: As given to it.
        tolerance: The error allowed.

    Returns:
        The costates before the steps, and the slopes by the angles and by the durations.
    """
    turning = abs(shares).max() * abs(angles[-1]).max() / 2
    radius = max(levels.max() * durations.max() / len(shares) + turning, _MIN_RADIUS)
    orders = np.arange(chebyshev_terms.py_func(radius) + 1)
    series = np.where(orders, 2, 1) * jv(orders, radius)
    needed = np.flatnonzero(abs(series) > tolerance / len(shares))[-1]
    series = series[: max(needed + 2, math.ceil(radius) + 3)]

    must_rewind = len(shares) > 1
    blocks, pulled = as_blocks(ends[1] if must_rewind else ends[0]), as_blocks(costates)
    angle_blocks, times = to_blocks(angles[None]), to_blocks(durations[None, None] / len(shares))
    slopes = aligned_zeros(len(blocks), len(strings) + 1)

    def task(some: np.ndarray, first: int, stop: int) -> None:
        work = aligned_zeros(3), aligned_zeros(8, blocks.shape[1])
        for n in range(first, stop):
            steps = angle_blocks[n], times[n, 0], some, radius, series, must_rewind
            _retrace(levels, strings, *steps, blocks[n], pulled[n], slopes[n], *work)

    step_seconds = PAIR_SECONDS * len(series) * _PASSES * len(strings) * len(levels)
    stride = 1 + int(MAX_CALL_SECONDS / step_seconds)
    for start in reversed(range(0, len(shares), stride)):
        some = shares[start : start + stride]
        spread(partial(task, some), len(blocks), len(blocks) * len(some) * step_seconds)
    table = from_blocks(slopes, len(costates))[0]
    return as_rows(pulled, len(costates)), table[:-1], table[-1] / len(shares)
