"""Levels and states of a chain of finite elements, in a time linear in its length.

Each element couples to its neighbours only through the values at its two ends. Its interior has
been diagonalised, so at any energy it condenses to a 2 × 2 matrix on those ends, and the chain to
a tridiagonal one, with a corner if it is a ring. By Sylvester's law of inertia, the negative pivots
and the interior levels below an energy count the levels of the whole.

The chain is a tuple of arrays, for n elements with m interior states each:

- ``interior`` (n, m): the interior levels.
- ``links`` (n, 4, m): H and then the overlap, from the left and the right end to each of them.
- ``corners`` (n, 2, 3): V and the overlap between the ends: left-left, left-right, right-right.
- ``springs`` (n,): the kinetic energy of a unit difference between the ends.
- ``ends`` (2,): an energy added at the first and last vertex. Infinity pins the state to zero.
"""

from functools import partial

import numpy as np

from . import kernel

_TINY = 1e-200  # stands in for a pivot of exactly zero
_WALL = 1e150  # and this for an infinite one
_MAX_BISECTIONS = 120
# Each iteration shrinks a neighbour's part of a state by the bracket's width over the gap.
_ISOLATION, _ITERATIONS = 2e-3, 5
# Sums may be reordered, so that they run on vectors. Infinities keep their meaning.
_reordered = partial(kernel, fastmath={"contract", "reassoc"})


@_reordered
def _factorize(chain, is_ring, energy, factors):  # type: ignore[no-untyped-def]
    """Eliminate the vertices of H − E in order.

    The rows of ``factors`` get each vertex's pivot, its coupling to the next vertex, and its
    coupling to the last one, which on a ring is also the first.

    Returns:
        The number of levels below E.
    """
    interior, links, corners, springs, ends = chain
    walls = min(ends[0], _WALL), min(ends[1], _WALL)
    last = len(interior)
    pivots, nexts, borders = factors[0], factors[1], factors[2]
    below = 0
    own = 0.0 if is_ring else walls[0]  # the diagonal of the vertex that is next in turn
    shared = 0.0 if is_ring else walls[1]  # and of the last
    border = 0.0
    for e in range(last):
        left = corners[e, 0, 0] - energy * corners[e, 1, 0]
        across = corners[e, 0, 1] - energy * corners[e, 1, 1]
        right = corners[e, 0, 2] - energy * corners[e, 1, 2]
        for j in range(interior.shape[1]):
            gap = interior[e, j] - energy
            to_left = links[e, 0, j] - energy * links[e, 2, j]
            to_right = links[e, 1, j] - energy * links[e, 3, j]
            inverse = 1 / (gap if gap else _TINY)
            left -= to_left * to_left * inverse
            across -= to_left * to_right * inverse
            right -= to_right * to_right * inverse
            below += gap < 0
        spring = springs[e]
        if is_ring and e == 0:  # The first vertex is the last, so it is left for the end.
            pivots[0], nexts[0], borders[0] = _WALL, 0.0, 0.0
            shared, own, border = left + spring, right + spring, across - spring
            continue
        own += left
        if e == last - 1:
            across += border
            border = 0.0
        pivot = own + spring if own + spring else _TINY
        pivots[e], nexts[e], borders[e] = pivot, across - spring, border
        below += pivot < 0
        # This is right + spring − (across − spring)²/pivot, in a form in which the huge spring of a
        # tiny element does not cancel.
        own = right + (spring * (own + 2 * across) - across * across) / pivot
        shared -= border * border / pivot
        border *= -nexts[e] / pivot
    pivots[last] = own + shared if own + shared else _TINY
    return below + (pivots[last] < 0)


@kernel
def count_below(chain, is_ring, energy):  # type: ignore[no-untyped-def]
    """Return the number of levels below an energy."""
    return _factorize(chain, is_ring, energy, np.empty((3, len(chain[0]) + 1)))


@kernel
def bisect(chain, is_ring, lows, highs, start, stop, accuracy):  # type: ignore[no-untyped-def]
    """Narrow the brackets of the negative levels from ``start`` to ``stop``.

    A bracket is done when it is far narrower than the gaps to its neighbours, or is narrow to a
    relative accuracy. Each count also narrows the brackets of the levels above.
    """
    factors = np.empty((3, len(chain[0]) + 1))
    for level in range(start, stop):
        for _ in range(_MAX_BISECTIONS):
            low, high = lows[level], highs[level]
            gap = (lows[level + 1] if level + 1 < len(lows) else 0.0) - high
            if level > 0:
                gap = min(gap, low - highs[level - 1])
            if high - low < max(_ISOLATION * gap, -accuracy * high):
                break
            middle = (low + high) / 2
            below = _factorize(chain, is_ring, middle, factors)
            for other in range(level, len(lows)):
                if other < below:
                    highs[other] = min(highs[other], middle)
                elif lows[other] < middle:
                    lows[other] = middle
                else:
                    break


@_reordered
def _overlap(chain, state, image):  # type: ignore[no-untyped-def]
    """Multiply a state by the overlap matrix."""
    links, corners = chain[1], chain[2]
    last, m = links.shape[0], links.shape[2]
    image[0] = 0
    for e in range(last):
        first = last + 1 + e * m
        left = corners[e, 1, 0] * state[e] + corners[e, 1, 1] * state[e + 1]
        right = corners[e, 1, 1] * state[e] + corners[e, 1, 2] * state[e + 1]
        for j in range(m):
            inner = state[first + j]
            left += links[e, 2, j] * inner
            right += links[e, 3, j] * inner
            image[first + j] = inner + links[e, 2, j] * state[e] + links[e, 3, j] * state[e + 1]
        image[e] += left
        image[e + 1] = right


@_reordered
def _solve(chain, is_ring, energy, factors, source, state):  # type: ignore[no-untyped-def]
    """Solve (H − E) state = source, given the factors at that energy."""
    interior, links = chain[0], chain[1]
    last, m = interior.shape
    pivots, nexts, borders = factors[0], factors[1], factors[2]
    for v in range(last + 1):
        state[v] = source[v]
    for e in range(last):
        first = last + 1 + e * m
        for j in range(m):
            share = source[first + j] / (interior[e, j] - energy)
            state[e] -= (links[e, 0, j] - energy * links[e, 2, j]) * share
            state[e + 1] -= (links[e, 1, j] - energy * links[e, 3, j]) * share
    if is_ring:
        state[last] += state[0]
    for v in range(last):
        state[v] /= pivots[v]
        state[v + 1] -= nexts[v] * state[v]
        state[last] -= borders[v] * state[v]
    state[last] /= pivots[last]
    for v in range(last - 1, -1, -1):
        state[v] -= (nexts[v] * state[v + 1] + borders[v] * state[last]) / pivots[v]
    if is_ring:
        state[0] = state[last]
    for e in range(last):
        first = last + 1 + e * m
        for j in range(m):
            force = source[first + j]
            force -= (links[e, 0, j] - energy * links[e, 2, j]) * state[e]
            force -= (links[e, 1, j] - energy * links[e, 3, j]) * state[e + 1]
            state[first + j] = force / (interior[e, j] - energy)


@_reordered
def _dot(a, b):  # type: ignore[no-untyped-def]
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@kernel
def iterate(chain, is_ring, shifts, partners, states):  # type: ignore[no-untyped-def]
    """Turn random rows into the states nearest to some energies, by inverse iteration.

    A row holds the values at the vertices, and then the amplitudes of the interior states. Row n
    is kept orthogonal to the rows from ``partners[n]`` up to it, whose levels are close to its own.
    """
    factors = np.empty((3, len(chain[0]) + 1))
    image = np.empty(states.shape[1])
    for n in range(len(shifts)):
        state = states[n]
        _factorize(chain, is_ring, shifts[n], factors)
        _overlap(chain, state, image)
        for _ in range(_ITERATIONS):
            _solve(chain, is_ring, shifts[n], factors, image, state)
            _overlap(chain, state, image)
            for other in range(partners[n], n):
                projection = _dot(states[other], image)
                for i in range(len(state)):
                    state[i] -= projection * states[other, i]
            if partners[n] < n:
                _overlap(chain, state, image)
            scale = 1 / np.sqrt(_dot(state, image))
            for i in range(len(state)):
                state[i] *= scale
                image[i] *= scale
