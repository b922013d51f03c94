"""Solve ``i dv/dt = sum_k f_k(t) A_k v`` by Taylor series, for piecewise polynomial ``f_k``.

If ``f_k = sum_j c_kj t**j`` over a step, the terms of the state's series obey
``v_(n+1) = -i / (n + 1) sum_k A_k sum_j c_kj v_(n-j)``. One order thus costs one product with each
operator, the order is as high as the tolerance needs, and the terms show their own error.
"""

from typing import Any, NamedTuple

import numpy as np

from . import bare_kernel, kernel
from .lanes import WIDTH, lane_sum, load, splat, store, swap
from .pauli import multiply

_MAX_ORDER = 80
_GOOD_ORDER = 56


class Pieces(NamedTuple):
    """Polynomials on intervals, each in a variable that runs from 0 to 1 across its interval."""

    starts: np.ndarray
    stops: np.ndarray
    coeffs: np.ndarray  # one row for each piece, lowest power first


@kernel
def deviations(
    pieces: Pieces, firsts: np.ndarray, ends: np.ndarray, times: np.ndarray, values: np.ndarray
) -> np.ndarray:
    """Return how far each piece strays from its range of the samples, which are padded by a row."""
    starts, stops, coeffs = pieces
    worst, errors = np.empty(len(starts)), np.empty(WIDTH)
    for p in range(len(starts)):
        x, y, count = times[firsts[p] :], values[firsts[p] :], ends[p] - firsts[p]
        scale, largest = 1 / (stops[p] - starts[p]), 0.0
        for row in range(-(-count // WIDTH)):
            u, fit = (load(x, row) - starts[p]) * scale, splat(0.0)
            for j in range(coeffs.shape[1] - 1, -1, -1):
                fit = fit * u + coeffs[p, j]
            store(errors, 0, fit - load(y, row))
            for lane in range(min(WIDTH, count - row * WIDTH)):
                if abs(errors[lane]) > largest:
                    largest = abs(errors[lane])
        worst[p] = largest
    return worst


@kernel
def _localize(pieces: Pieces, p: int, t: float, h: float, small: float, out: np.ndarray) -> int:
    """Write ``h f(t + h u)`` in powers of u; return how many of them exceed ``small`` and count."""
    starts, stops, coeffs = pieces
    width, length = stops[p] - starts[p], 0
    for j in range(len(out)):
        out[j] = coeffs[p, j]
    u, factor = (t - starts[p]) / width, h
    for j in range(len(out)):
        for i in range(len(out) - 2, j - 1, -1):
            out[i] += u * out[i + 1]
        out[j] *= factor
        factor *= h / width
        if abs(out[j]) > small:
            length = j + 1
    return length


@kernel
def _mix(ring: np.ndarray, depth: int, n: int, coeffs: np.ndarray, out: np.ndarray) -> None:
    """Set ``out = sum_j coeffs[j] v_(n-j)``, where ``v_n`` is row ``n % depth`` of the ring."""
    rows, newest = len(out) // WIDTH, n % depth
    for row in range(0, rows, 2):
        a, b, slot = splat(0.0), splat(0.0), newest
        for j in range(len(coeffs)):
            a = a + coeffs[j] * load(ring, slot * rows + row)
            b = b + coeffs[j] * load(ring, slot * rows + row + 1)
            slot = (slot if slot else depth) - 1
        store(out, row, a)
        store(out, row + 1, b)


@kernel
def _accumulate(term: np.ndarray, factor: float, total: np.ndarray, spare: np.ndarray) -> float:
    """Multiply a complex vector by ``-i factor``, add it to ``total`` and return its norm."""
    for lane in range(WIDTH):
        spare[lane] = -factor if lane % 2 else factor
    factors, squares = load(spare, 0), splat(0.0)
    for row in range(len(term) // WIDTH):
        turned = factors * swap(load(term, row), 1)
        store(term, row, turned)
        store(total, row, load(total, row) + turned)
        squares = squares + turned * turned
    return lane_sum(squares) ** 0.5


@kernel
def _owed(local: np.ndarray, lengths: np.ndarray, norms: np.ndarray, sizes: Any, n: int) -> float:
    """Bound what the terms up to ``v_n`` have yet to add through higher powers of the time."""
    owed = 0.0
    for k in range(len(norms)):
        pending = sizes[n]
        for j in range(1, lengths[k]):
            pending += sizes[n - j] if j <= n else 0.0
            owed += norms[k] * abs(local[k, j]) * pending
    return owed / (n + 1)


@kernel
def _copy(source: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(out) // WIDTH):
        store(out, row, load(source, row))


def new_workspace(pieces: Pieces, firsts: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return each function's current piece, at first ``firsts``, and room for one step's data."""
    local = np.empty((len(firsts), pieces.coeffs.shape[1]))
    return firsts.copy(), np.empty_like(firsts), local, np.empty(_MAX_ORDER + 1)


@bare_kernel
def advance(
    operators: Any,
    norms: np.ndarray,
    pieces: Pieces,
    workspace: tuple[np.ndarray, ...],
    vectors: np.ndarray,
    t: float,
    step: float,
    stop: float,
    error_rate: float,
    max_steps: int,
) -> tuple[float, float]:
    """Evolve towards ``stop``; return the time reached and the step size to try next.

    Args:
        operators: The ``A_k``, as :func:`.pauli.multiply` takes them.
        norms: Bounds on their norms.
        pieces: The pieces of every ``f_k``, one function after another.
        workspace: From :func:`new_workspace`; kept from call to call.
        vectors: Rows of floats: the state, two spare ones, and a ring of the latest terms that is
            one longer than a piece's coefficients.
        t: The state's time.
        step: The step size to try.
        stop: The time to reach.
        error_rate: The error allowed per unit of time.
        max_steps: Return early after this many steps.
    """
    state, total, spare, ring = vectors[0], vectors[1], vectors[2], vectors[3:]
    cursors, lengths, local, sizes = workspace
    for _ in range(max_steps):
        if t >= stop:
            break
        end = min(t + step, stop)
        for k in range(len(norms)):
            while pieces.stops[cursors[k]] <= t:
                cursors[k] += 1
            end = min(end, pieces.stops[cursors[k]])
        h, memory = end - t, 0
        allowed = error_rate * h
        for k in range(len(norms)):
            small = 0.02 * allowed / (len(norms) * norms[k])
            lengths[k] = _localize(pieces, cursors[k], t, h, small, local[k])
            memory = max(memory, lengths[k])

        # Large terms cancel, and their rounding errors must stay within the tolerance too.
        good_peak = min(max(1e15 * allowed, 10.0), 1e4)
        _copy(state, ring[0])
        _copy(state, total)
        n, depth, peak, sizes[0] = np.intp(0), memory + 1, 0.0, 1.0
        error = np.inf if memory else 0.0
        while error > allowed and n < _MAX_ORDER and peak < 30 * good_peak:
            term, keep = ring[(n + 1) % depth], 0.0
            for k in range(len(norms)):
                length = min(lengths[k], n + 1)
                if length > 1:
                    _mix(ring, depth, n, local[k, :length], spare)
                if length:
                    source, scale = (spare, 1.0) if length > 1 else (ring[n % depth], local[k, 0])
                    multiply(operators, k, source, term, (scale, 0.0, keep))
                    keep = 1.0
            n += 1
            error = sizes[n] = _accumulate(term, 1 / n, total, spare)
            peak = max(peak, error)
            if error <= allowed:
                error += _owed(local, lengths, norms, sizes, n)

        if error > allowed:
            step = h / 2
            continue
        growth = min((2 + np.log(good_peak)) / (2 + np.log(1 + peak)), _GOOD_ORDER / (n + 1), 2.0)
        step = h * growth if growth < 1 else max(step, h * growth)
        _copy(total, state)
        t = end
    return t, step
