"""Cut a run into stretches of time within which an adaptive integrator can miss nothing."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ...systems.hamiltonian import TimeDependentHamiltonian
from ...systems.terms import norm_bound

# No stretch of several polynomials holds more than this share of the whole change in H.
_MAX_SHARE_OF_CHANGE = 1 / 16
_INSIDE = np.linspace(0.01, 0.99, 9)  # where each polynomial is sampled
_ROUNDING = 1e-14


class Stretch(NamedTuple):
    """A time in which H does not jump. It is a pause if H does not change at all."""

    start: float
    stop: float
    is_pause: bool


def split_run(hamiltonian: TimeDependentHamiltonian, stop: float) -> list[Stretch]:
    """Cut the time up to ``stop`` at every jump, round every pause, and where H has changed much.

    An integrator that is at rest takes long steps. The last rule keeps it from stepping over a
    pulse that would leave the state as it was, but for what the bath does meanwhile.

    Returns:
        The stretches, in order.
    """
    if stop <= hamiltonian.start:
        return []
    terms = hamiltonian.terms
    jumps = hamiltonian.breakpoints
    edges = np.unique(np.concatenate([jumps, *(schedule.edges for _, schedule in terms)]))
    edges = np.append(edges[edges < stop], stop)
    samples = edges[:-1, None] + np.outer(np.diff(edges), _INSIDE)
    values = np.array([norm_bound(op.data) * schedule(samples) for op, schedule in terms])
    changes = abs(np.diff(values)).sum(axis=(0, 2))
    is_flat = changes <= _ROUNDING * abs(values).max(axis=2).sum(axis=0)

    shares = np.append(0, changes.cumsum()) / (changes.sum() or 1)
    passes_a_mark = np.diff(shares // _MAX_SHARE_OF_CHANGE) > 0
    is_cut = np.isin(edges, jumps)
    is_cut[1:-1] |= (is_flat[1:] != is_flat[:-1]) | passes_a_mark[1:] | passes_a_mark[:-1]
    is_cut[[0, -1]] = True
    return [
        Stretch(float(edges[first]), float(edges[last]), bool(is_flat[first]))
        for first, last in pairwise(np.flatnonzero(is_cut))
    ]
