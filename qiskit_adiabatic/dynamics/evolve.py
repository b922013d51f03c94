"""The one entry point for finite-time runs."""

import numpy as np

from .. import _checks
from .._progress import progress_bar
from ._exact import follow
from ._states import StateLike, starting_state
from .fields import Drive
from .result import Evolution
from .timings import Timing, durations_of
from .track import Track


def evolve(
    system: Track,
    timing: Timing | None = None,
    *,
    initial_state: StateLike | None = None,
    num_points: int | None = None,
    method: str = "exact",
    tolerance: float = 1e-8,
    progress: bool = True,
) -> Evolution:
    """Run a timed track."""
    durations = durations_of(system, timing)
    grid = (
        np.ones(1)
        if num_points is None
        else np.linspace(0, 1, _checks.integer(num_points, "num_points", 2))
    )
    initial = starting_state(initial_state, *system.hamiltonian.eigh)
    times = durations.sum(0)[:, None] * grid
    if method == "exact":
        states, fidelities = follow(system, timing, durations, initial, times, tolerance, progress)
    else:
        drives = [Drive(system[n] if system.shape else system, timing) for n in range(len(times))]
        states = np.array([d.integrate(initial, d.edges[-1] * grid, tolerance) for d in drives])
        fidelities = np.array([d.fidelities(d.edges[-1] * grid, s) for d, s in zip(drives, states)])
    arrays = (a if system.shape else a[0] for a in (times, states, fidelities))
    return Evolution(system, method, *arrays)
