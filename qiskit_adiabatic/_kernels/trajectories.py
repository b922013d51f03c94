"""Take quantum trajectories through lists of events whose times were drawn beforehand."""

from typing import Any, NamedTuple

import numpy as np
from numba.extending import register_jitable

from . import bare_kernel, kernel
from .pauli import multiply
from .taylor import Motion, Settings, Trail, Workspace, advance, copy

BEGIN, ATTEMPT, RECORD = range(3)
_advance = register_jitable(error_model="numpy", _nrt=False)(advance.py_func)  # as its caller runs


class Events(NamedTuple):
    """What happens to some trajectories, one trajectory after another and each in order of time."""

    times: np.ndarray  # as fractions of the duration
    kinds: np.ndarray  # BEGIN, ATTEMPT or RECORD
    targets: np.ndarray  # the initial state to begin from, the operator to try, or the time's index
    thresholds: np.ndarray  # an attempt succeeds if |L ψ|² exceeds this, for a normalised ψ
    succeeded: np.ndarray  # receives whether it did


@kernel
def _square(vector: np.ndarray) -> float:
    total = 0.0
    for value in vector:
        total += value * value
    return total


@kernel
def _normalise(source: np.ndarray, out: np.ndarray) -> None:
    factor = 1 / np.sqrt(_square(source))
    for i in range(len(out)):
        out[i] = factor * source[i]


@bare_kernel
def run_events(
    operators: Any,
    motion: Motion,
    work: Workspace,
    settings: Settings,
    trail: Trail,
    events: Events,
    initial: np.ndarray,
    out: np.ndarray,
    position: int,
    t: float,
    step: float,
    max_steps: int,
) -> tuple[int, float, float, int]:
    """Work through the events, until they end, ``out`` is full, or ``max_steps`` have been taken.

    Args:
        operators: The terms of the effective Hamiltonian, and then the jump operators.
        motion: The coefficients of those terms.
        work: Holds the state, as for :func:`.taylor.advance`.
        settings: The duration and the accuracy.
        trail: One with no room.
        events: The events.
        initial: The states that trajectories begin from, as rows.
        out: Receives the states that are recorded, as rows.
        position: The next event.
        t: The state's time.
        step: The step size to try.
        max_steps: Return early after about this many steps.

    Returns:
        The new ``position``, ``t`` and ``step``, and the number of rows of ``out`` that are filled.
    """
    state, jumped = work.vectors[0], work.vectors[2]
    filled = 0
    while position < len(events.times) and filled < len(out) and max_steps > 0:
        kind, target, time = (
            events.kinds[position],
            events.targets[position],
            events.times[position],
        )
        if kind == BEGIN:
            copy(initial[target], state)
            t = time
        t, step, count = _advance(
            operators, motion, work, settings, trail, t, step, time, max_steps
        )
        max_steps -= max(count, 1)
        _normalise(state, state)
        if t < time:
            break
        if kind == RECORD:
            copy(state, out[filled])
            filled += 1
        elif kind == ATTEMPT:
            multiply(operators, target, state, jumped, (1.0, 0.0, 0.0))
            if _square(jumped) > events.thresholds[position]:
                events.succeeded[position] = True
                _normalise(jumped, state)
        position += 1
    return position, t, step, filled
