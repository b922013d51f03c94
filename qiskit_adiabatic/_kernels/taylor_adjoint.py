"""Differentiate the steps of :mod:`.taylor` with respect to the coefficients of the ``f_k``.

Let a change in the state at the end of a step change the result by ``Re <λ, dv>``. Running the
recurrence for the ``v_n`` backwards gives

    w_n = λ + sum_k sum_j c_kj y_(k,n+j),    y_(k,n) = i / (n + 1) A_k† w_(n+1).

Then ``w_0`` is the λ at the start of the step, and the derivative by ``c_kj`` is
``sum_n Re <y_(k,n), v_(n-j)>``. One order again costs one product with each operator.
"""

from typing import Any

import numpy as np

from . import bare_kernel
from .lanes import WIDTH, lane_sum, load, splat, store, swap
from .pauli import multiply
from .taylor import (
    MINUS_I,
    Motion,
    Settings,
    Trail,
    Workspace,
    copy,
    expand,
    find_pieces,
    localize,
    longest,
)

# The w_n give no sign of their own error, so steps and orders follow from bounds on the norms.
# With this phase, terms stay below 500 and the order below about 45.
MAX_PHASE = 8.0
_BLOCK = 1024  # floats of y that stay in the fastest cache while they are used several times


@bare_kernel
def _safe_order(norms: np.ndarray, work: Workspace, allowed: float) -> int:
    """Return an order at which the series has converged, whatever the state."""
    bounds, memory = work.sizes, longest(work.lengths)
    bounds[0] = 1.0
    quiet = 0
    for n in range(len(bounds) - 1):
        if quiet >= memory:
            return n - quiet + 1
        total = 0.0
        for k in range(len(norms)):
            for j in range(min(work.lengths[k], n + 1)):
                total += norms[k] * abs(work.local[k, j]) * bounds[n - j]
        bounds[n + 1] = total / (n + 1)
        quiet = quiet + 1 if bounds[n + 1] < allowed else 0
    return len(bounds)


@bare_kernel
def _turn_and_reset(w: np.ndarray, factor: float, out: np.ndarray, costate: np.ndarray) -> None:
    """Set ``out = i factor w``, and then ``w = costate``."""
    factors = -factor * load(MINUS_I, 0)
    for row in range(len(w) // WIDTH):
        store(out, row, factors * swap(load(w, row), 1))
        store(w, row, load(costate, row))


@bare_kernel
def _add(y: np.ndarray, factor: float, w: np.ndarray) -> None:
    for row in range(len(y) // WIDTH):
        store(w, row, load(w, row) + factor * load(y, row))


@bare_kernel
def _dot(y: np.ndarray, v: np.ndarray) -> float:
    first, second = splat(0.0), splat(0.0)
    for row in range(0, len(y) // WIDTH, 2):
        first = first + load(y, row) * load(v, row)
        second = second + load(y, row + 1) * load(v, row + 1)
    return lane_sum(first + second)


@bare_kernel
def _add_to_piece(
    motion: Motion, piece: int, t: float, h: float, slopes: np.ndarray, moments: np.ndarray
) -> None:
    """Turn derivatives by a step's ``c_kj`` into those by T times its piece's coefficients."""
    width = motion.stops[piece] - motion.starts[piece]
    offset, factor = (t - motion.starts[piece]) / width, h
    for j in range(len(slopes)):
        slopes[j] *= factor
        factor *= h / width
    for j in range(len(slopes) - 1, -1, -1):  # the transpose of the shift in `localize`
        for i in range(j, len(slopes) - 1):
            slopes[i + 1] += offset * slopes[i]
    for j in range(len(slopes)):
        moments[piece, j] += slopes[j]
        slopes[j] = 0.0


@bare_kernel
def retreat(
    operators: Any,
    first_adjoint: int,
    motion: Motion,
    work: Workspace,
    settings: Settings,
    trail: Trail,
    steps: tuple[int, int],
    series: np.ndarray,
    wanted: np.ndarray,
    slopes: np.ndarray,
    moments: np.ndarray,
) -> None:
    """Take the λ in ``work.vectors[0]`` back through recorded steps, gathering derivatives.

    Args:
        operators: The ``A_k``, and their adjoints.
        first_adjoint: Where the adjoints begin among them; 0 if the ``A_k`` are Hermitian.
        motion: The ``f_k``.
        work: As for :func:`.taylor.advance`.
        settings: Those with which the trail was recorded.
        trail: The steps.
        steps: The first of them to undo, which is undone last, and the end of their range.
        series: Room for ``MAX_ORDER + 1`` vectors.
        wanted: For each function, how many of its coefficients to differentiate by.
        slopes: Zeros, with a row for each function and a column for each such coefficient.
        moments: Receives the derivatives by T times the coefficients, with a row for each piece.
    """
    costate, turned, y, ring = work.vectors[0], work.vectors[1], work.vectors[2], work.vectors[3:]
    for index in range(steps[1] - 1, steps[0] - 1, -1):
        t = trail.times[index]
        h = trail.times[index + 1] - t
        allowed = settings.error_rate * h
        find_pieces(motion, work.cursors, t)
        localize(motion, work, settings, t, h)
        copy(trail.states[index], series[0])
        order, _ = expand(operators, motion.norms, work, series, len(series), allowed)

        depth = max(longest(work.lengths), 1)
        for slot in range(depth):
            copy(costate, ring[slot])
        top = _safe_order(motion.norms, work, allowed) + max(longest(wanted) - 1, 0)
        for n in range(top - 1, -1, -1):
            _turn_and_reset(ring[(n + 1) % depth], 1 / (n + 1), turned, costate)
            for k in range(len(wanted)):
                if work.lengths[k] or wanted[k]:
                    multiply(operators, first_adjoint + k, turned, y, (1.0, 0.0, 0.0))
                for first in range(0, len(y), _BLOCK):
                    block = y[first : first + _BLOCK]
                    slot = n % depth
                    for j in range(min(work.lengths[k], n + 1)):
                        _add(block, work.local[k, j], ring[slot, first:])
                        slot = slot - 1 if slot else depth - 1
                    for j in range(max(n - order, 0), min(wanted[k], n + 1)):
                        slopes[k, j] += _dot(block, series[n - j, first:])
        copy(ring[0], costate)
        for k in range(len(wanted)):
            _add_to_piece(motion, work.cursors[k], t, h, slopes[k, : wanted[k]], moments)
