"""Solve ``i dv/dt = T sum_k f_k(t) A_k v`` by Taylor series, for t from 0 to 1.

The ``f_k`` are piecewise polynomials. Let u run from 0 to 1 across a step of length h, and write
``h T f_k = sum_j c_kj u**j``. The terms of the state's series in u then obey

    v_(n+1) = -i / (n + 1) sum_k A_k sum_j c_kj v_(n-j).

One order thus costs one product with each operator, the order is as high as the tolerance needs,
and the terms show their own error.
"""

from typing import Any, NamedTuple

import numpy as np
from numba.extending import register_jitable

from . import bare_kernel, kernel
from .lanes import WIDTH, lane_sum, load, splat, store, swap
from .pauli import multiply
from .products import zero_vectors

MAX_ORDER = 80
_GOOD_ORDER = 56  # steps grow or shrink towards this order, where they cost least per unit of time
NEGLIGIBLE = 0.02  # the share of a step's error that dropping high powers of u may use
HOPELESS = 30  # a step whose terms exceed the good peak by this factor is given up


class Motion(NamedTuple):
    """The ``f_k``, one after another as in ``Pieces``, and bounds on the norms of the ``A_k``."""

    norms: np.ndarray
    starts: np.ndarray
    stops: np.ndarray
    coeffs: np.ndarray


class Settings(NamedTuple):
    """The numbers that stay the same throughout a run."""

    duration: float  # T
    error_rate: float  # the error allowed per unit of t
    max_phase: float  # a limit on the integral of the norm of H over one step


class Workspace(NamedTuple):
    """What one run needs beside its operators. It is kept from call to call."""

    cursors: np.ndarray  # each function's current piece
    lengths: np.ndarray  # how many of its c_kj count
    local: np.ndarray  # the c_kj
    sizes: np.ndarray  # the norms of the v_n
    vectors: np.ndarray  # the state, the sum of the series, a spare, and a ring of the latest v_n


class Trail(NamedTuple):
    """Room to record where each step began, and the state there. It may have no rows."""

    times: np.ndarray  # one more than there are states, for the end of the last step
    states: np.ndarray


def new_workspace(motion: Motion, size: int) -> Workspace:
    """Return a workspace for vectors of ``size`` floats. Its cursors must still be set."""
    count, length = len(motion.norms), motion.coeffs.shape[1]
    cursors, lengths = np.zeros((2, count), np.intp)
    sizes = np.empty(2 * MAX_ORDER + 1)
    return Workspace(
        cursors, lengths, np.empty((count, length)), sizes, zero_vectors(length + 4, size)
    )


@kernel
def largest_phase(motion: Motion, firsts: np.ndarray, durations: np.ndarray) -> float:
    """Estimate the largest ``T ∫ sum_k |f_k| |A_k| dt`` among samples with these first pieces."""
    largest = 0.0
    for sample in range(len(firsts)):
        total = 0.0
        for k in range(len(motion.norms)):
            for piece in range(firsts[sample, k], len(motion.stops)):
                width = motion.stops[piece] - motion.starts[piece]
                for u in (0.1, 0.5, 0.9):
                    value = 0.0
                    for j in range(motion.coeffs.shape[1] - 1, -1, -1):
                        value = value * u + motion.coeffs[piece, j]
                    total += motion.norms[k] * abs(value) * width / 3
                if motion.stops[piece] == 1:
                    break
        largest = max(largest, durations[sample] * total)
    return largest


@bare_kernel
def find_pieces(motion: Motion, cursors: np.ndarray, t: float) -> float:
    """Move the cursors to the pieces that follow the time t; return when the first of them ends."""
    end = 1.0
    for k in range(len(cursors)):
        while motion.starts[cursors[k]] > t:
            cursors[k] -= 1
        while motion.stops[cursors[k]] <= t:
            cursors[k] += 1
        end = min(end, motion.stops[cursors[k]])
    return end


@bare_kernel
def localize(motion: Motion, work: Workspace, settings: Settings, t: float, h: float) -> float:
    """Work out the ``c_kj`` of the step from t to t + h; return a bound on the step's phase."""
    count, length = work.local.shape
    phase = 0.0
    for k in range(count):
        piece, c = work.cursors[k], work.local[k]
        width = motion.stops[piece] - motion.starts[piece]
        offset = (t - motion.starts[piece]) / width
        small = NEGLIGIBLE * settings.error_rate * h / (count * motion.norms[k])
        for j in range(length):
            c[j] = motion.coeffs[piece, j]
        factor = h * settings.duration
        work.lengths[k] = 0
        for j in range(length):
            if offset:  # Horner's scheme, repeated, shifts the polynomial's origin.
                for i in range(length - 2, j - 1, -1):
                    c[i] += offset * c[i + 1]
            c[j] *= factor
            factor *= h / width
            phase += motion.norms[k] * abs(c[j]) / (j + 1)
            if abs(c[j]) > small:
                work.lengths[k] = j + 1
    return phase


@bare_kernel
def _mix(ring: np.ndarray, depth: int, n: int, coeffs: np.ndarray, out: np.ndarray) -> None:
    """Set ``out = sum_j coeffs[j] v_(n-j)``, where ``v_n`` is row ``n % depth`` of the ring."""
    rows, newest = len(out) // WIDTH, n % depth
    for row in range(0, rows, 2):
        first, second, slot = splat(0.0), splat(0.0), newest
        for j in range(len(coeffs)):
            first = first + coeffs[j] * load(ring, slot * rows + row)
            second = second + coeffs[j] * load(ring, slot * rows + row + 1)
            slot = slot - 1 if slot else depth - 1
        store(out, row, first)
        store(out, row + 1, second)


# Swapping the parts of a complex number, and then multiplying by these, multiplies it by -i.
MINUS_I = np.resize([1.0, -1.0], WIDTH)


@bare_kernel
def _accumulate(term: np.ndarray, factor: float, total: np.ndarray) -> float:
    """Multiply a complex vector by ``-i factor``, add it to ``total`` and return its norm."""
    factors, squares = factor * load(MINUS_I, 0), splat(0.0)
    for row in range(len(term) // WIDTH):
        turned = factors * swap(load(term, row), 1)
        store(term, row, turned)
        store(total, row, load(total, row) + turned)
        squares = squares + turned * turned
    return lane_sum(squares) ** 0.5


@bare_kernel
def still_owed(
    local: np.ndarray, lengths: np.ndarray, norms: np.ndarray, sizes: Any, n: int
) -> float:
    """Bound what the terms up to ``v_n`` have yet to add through higher powers of the time."""
    owed = 0.0
    for k in range(len(norms)):
        pending = sizes[n]
        for j in range(1, lengths[k]):
            if j <= n:
                pending += sizes[n - j]
            owed += norms[k] * abs(local[k, j]) * pending
    return owed / (n + 1)


@bare_kernel
def copy(source: np.ndarray, out: np.ndarray) -> None:
    """Copy one vector to another."""
    for row in range(len(out) // WIDTH):
        store(out, row, load(source, row))


@bare_kernel
def longest(lengths: np.ndarray) -> int:
    """Return the largest of the lengths."""
    result = 0
    for length in lengths:
        result = max(result, length)
    return result


@bare_kernel
def good_peak(allowed: float) -> float:
    """Return how large terms may grow. They cancel, but their rounding errors remain."""
    return min(max(1e15 * allowed, 10.0), 1e4)


@bare_kernel
def next_step(step: float, h: float, order: int, peak: float, allowed: float) -> float:
    """Return the size to try after a step of length h, which ``step`` may have exceeded."""
    # The largest term is about exp(phase), and the phase grows in step with h.
    by_peak = (2 + np.log(good_peak(allowed))) / (2 + np.log(1 + peak))
    growth = min(by_peak, _GOOD_ORDER / (order + 1), 2.0)
    return h * growth if growth < 1 else max(step, h * growth)


@register_jitable(error_model="numpy", _nrt=False)  # plain Python if its caller is
def expand(
    operators: Any, norms: np.ndarray, work: Workspace, ring: np.ndarray, depth: int, allowed: float
) -> tuple[Any, float]:
    """Sum the series that starts from ``ring[0]``; return its order, or -1, and its peak."""
    lengths, local, sizes = work.lengths, work.local, work.sizes
    total, spare = work.vectors[1], work.vectors[2]
    copy(ring[0], total)
    sizes[0] = 1.0
    n, peak, limit = np.intp(0), 0.0, HOPELESS * good_peak(allowed)
    error = np.inf if longest(lengths) else 0.0
    while not error <= allowed:
        if n == MAX_ORDER or not peak < limit:
            return -1, peak
        term, keep = ring[(n + 1) % depth], 0.0
        for k in range(len(norms)):
            length = min(lengths[k], n + 1)
            if length > 1:
                _mix(ring, depth, n, local[k, :length], spare)
            if length:
                source = spare if length > 1 else ring[n % depth]
                scale = 1.0 if length > 1 else local[k, 0]
                multiply(operators, k, source, term, (scale, 0.0, keep))
                keep = 1.0
        n += 1
        error = sizes[n] = _accumulate(term, 1 / n, total)
        peak = max(peak, error)
        if error <= allowed:
            error += still_owed(local, lengths, norms, sizes, n)
    return n, peak


@bare_kernel
def advance(
    operators: Any,
    motion: Motion,
    work: Workspace,
    settings: Settings,
    trail: Trail,
    t: float,
    step: float,
    stop: float,
    max_steps: int,
) -> tuple[float, float, int]:
    """Evolve the state in ``work.vectors[0]``, whose norm is about 1 or less, towards ``stop``.

    Args:
        operators: The ``A_k``, as :func:`.pauli.multiply` takes them.
        motion: The ``f_k``.
        work: From :func:`new_workspace`, with each cursor on any piece of its function.
        settings: The duration and the accuracy.
        trail: Receives the steps, as far as it has room.
        t: The state's time.
        step: The step size to try.
        stop: The time to reach.
        max_steps: Return early after this many steps.

    Returns:
        The time reached, the step size to try next, and the number of steps taken.
    """
    state, total, ring = work.vectors[0], work.vectors[1], work.vectors[3:]
    count = 0
    while t < stop and count < max_steps and t + step / 4 > t:
        end = min(stop, find_pieces(motion, work.cursors, t))
        if t + step < end:  # Equal steps cost less than long ones and a short remainder.
            end = t + (end - t) / np.ceil((end - t) / step)
        h = end - t
        phase = localize(motion, work, settings, t, h)
        if phase > settings.max_phase:
            step = h * max(0.5, 0.9 * settings.max_phase / phase)
            continue
        allowed = settings.error_rate * h
        copy(state, ring[0])
        depth = longest(work.lengths) + 1
        order, peak = expand(operators, motion.norms, work, ring, depth, allowed)
        if order < 0:
            step = h / 2
            continue
        if count < len(trail.states):
            copy(state, trail.states[count])
            trail.times[count], trail.times[count + 1] = t, end
        step = next_step(step, h, order, peak, allowed)
        copy(total, state)
        t = end
        count += 1
    return t, step, count
