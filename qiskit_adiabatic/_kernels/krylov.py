"""The recurrences of Chebyshev and Lanczos, and Gram-Schmidt, on one vector at a time.

``operators`` is what :func:`.pauli.multiply` takes, and its first operator is used.
"""

from functools import partial
from typing import Any

import numpy as np

from . import kernel
from .pauli import multiply

# A remainder below this share of a product is rounding: the vectors span an invariant space.
BREAKDOWN = 1e-14

_summing_kernel = partial(kernel, fastmath={"contract", "reassoc"})  # so that sums use all lanes


@_summing_kernel
def inner(left: np.ndarray, right: np.ndarray) -> Any:
    """Return the inner product of two real or two complex vectors, conjugating the first."""
    total = left[0] * 0
    for i in range(len(left)):
        total += np.conj(left[i]) * right[i]
    return total


@kernel
def _add_multiple(out: np.ndarray, factor: Any, v: np.ndarray) -> None:
    for i in range(len(out)):
        out[i] += factor * v[i]


@kernel
def _scale(v: np.ndarray, factor: float) -> None:
    for i in range(len(v)):
        v[i] *= factor


@kernel
def apply(operators: Any, v: np.ndarray, out: np.ndarray, weights: Any) -> None:
    """Call :func:`.pauli.multiply` from Python."""
    multiply(operators, np.intp(0), v, out, weights)


@kernel
def chebyshev(
    operators: Any, v: np.ndarray, spare: np.ndarray, degree: int, low: float, high: float
) -> None:
    """Multiply ``v`` by the Chebyshev polynomial of an even degree that is small on an interval."""
    scale = 2 / (high - low)
    shift = (low + high) / (low - high)
    first_step = (scale, shift, 0.0)
    next_step = (2 * scale, 2 * shift, -1.0)
    for n in range(0, degree, 2):
        multiply(operators, np.intp(0), v, spare, next_step if n else first_step)
        multiply(operators, np.intp(0), spare, v, next_step)


@kernel
def lanczos_steps(
    operators: Any, pair: np.ndarray, alphas: np.ndarray, betas: np.ndarray, start: int, stop: int
) -> int:
    """Take the steps of Lanczos' recurrence from ``start`` to ``stop``.

    Args:
        operators: The operator.
        pair: The two latest unit vectors. That of step n is row ``n % 2``.
        alphas: Receives the diagonal of the operator in the basis of these vectors.
        betas: Receives the entries beside the diagonal. A zero marks the end of the space.
        start: The number of steps taken so far.
        stop: The number of steps to reach.

    Returns:
        The number of steps reached.
    """
    for step in range(start, stop):
        now = pair[step % 2]
        following = pair[1 - step % 2]
        previous_beta = betas[step - 1] if step else 0.0
        multiply(operators, np.intp(0), now, following, (1.0, 0.0, -previous_beta))
        alphas[step] = inner(now, following)
        _add_multiple(following, -alphas[step], now)
        betas[step] = np.sqrt(inner(following, following))
        if betas[step] <= BREAKDOWN * (abs(alphas[step]) + previous_beta):
            betas[step] = 0.0
            return step + 1
        _scale(following, 1 / betas[step])
    return stop


@kernel
def orthonormalize(basis: np.ndarray, row: int, num_near: int, components: np.ndarray) -> float:
    """Make a row of the basis a unit vector that is orthogonal to the rows before it.

    Args:
        basis: Real or complex vectors, as rows.
        row: The row to change.
        num_near: How many of the rows just before it hold its large components.
        components: Its components along the earlier rows are added to these.

    Returns:
        The length of what was left of the row, or zero if that was only rounding.
    """
    v = basis[row]
    original = np.sqrt(inner(v, v).real)
    length = original
    first = max(row - num_near, 0)
    while True:
        for j in range(first, row):
            component = inner(basis[j], v)
            _add_multiple(v, -component, basis[j])
            components[j] += component
        before = length
        length = np.sqrt(inner(v, v).real)
        if length <= BREAKDOWN * original:
            return 0.0
        if first == 0 and length > 0.5 * before:  # little cancelled, so rounding left no trace
            _scale(v, 1 / length)
            return length
        first = 0
