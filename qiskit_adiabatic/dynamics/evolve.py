"""The one entry point for finite-time runs."""

import math
from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from .. import _checks
from .._progress import progress_bar
from .equations.generators import as_jumps
from .methods.exact import follow
from .methods.propagators import MAX_DIM, as_tolerance
from .methods.solver import check_size, solve
from .result import Evolution
from .systems.fields import MAX_FIELD_DIM, Drive, control_fields
from .systems.hamiltonian import TimeDependentHamiltonian
from .systems.states import (
    StateLike,
    as_columns,
    as_state,
    check_levels,
    check_stored,
    from_columns,
    starting_state,
)
from .systems.timings import Timing, durations_of
from .systems.track import Track


def evolve(
    system: Track | TimeDependentHamiltonian,
    timing: Timing | None = None,
    *,
    initial_state: StateLike | None = None,
    jump_operators: Sequence[Any] = (),
    num_points: int | None = None,
    method: str = "auto",
    tolerance: float = 1e-9,
    progress: bool = True,
) -> Evolution:
    """Solve ``i ψ' = H(t) ψ``, or with jump operators the Lindblad equation.

    Args:
        system: A track or a batch of tracks, or any time-dependent Hamiltonian.
        timing: How fast a track is followed. A time-dependent Hamiltonian takes none.
        initial_state: A ``Statevector``, ``DensityMatrix``, array, label or circuit. The default is
            the ground state at the start, which must then be unique.
        jump_operators: The L in ``ρ' = -i[H, ρ] + Σ (L ρ L† - {L†L, ρ} / 2)``, rates included.
        num_points: Keep the state at this many even times, from the start to the end.
        method: ``"auto"`` follows a track in its turning frame, where constant speed has an exact
            propagator. ``"ode"`` checks that: it gives the control fields to SciPy's DOP853.
        tolerance: The error aimed for in the final state, where no exact propagator applies.
        progress: Whether a long run shows a bar.

    >>> from qiskit_adiabatic import ConstantSpeed
    >>> evolve(Track(None, [("Y", 1.0), ("X", 0.5)]), ConstantSpeed(g=20))
    Evolution(method='exact', dim=2, duration=30, fidelity=0.99...)
    """
    _checks.choice(method, "method", ("auto", "ode"))
    if not isinstance(system, Track | TimeDependentHamiltonian):
        raise TypeError(
            f"system must be a Track or a TimeDependentHamiltonian, got {type(system).__name__}."
        )
    tolerance, jumps = as_tolerance(tolerance), as_jumps(jump_operators, system.dim)
    points = 1 if num_points is None else _checks.integer(num_points, "num_points", 2, 2**24)
    grid = np.linspace(0, 1, points) if num_points else np.ones(1)
    if method != "auto" and (jumps or isinstance(system, TimeDependentHamiltonian)):
        raise ValueError(f"method={method!r} is for tracks without jump_operators; leave it out.")

    if isinstance(system, TimeDependentHamiltonian):
        if timing is not None:
            raise ValueError("timing is for tracks; a TimeDependentHamiltonian has its duration.")
        check_size(system.dim, points, bool(jumps))
        initial = None if initial_state is None else as_state(initial_state, system.dim)
        times = system.duration * grid
        states = solve(system, initial, times, jumps, tolerance, progress)
        return Evolution(system, "lindblad" if jumps else "schrodinger", times, states)

    limit, timing = MAX_FIELD_DIM if jumps else MAX_DIM, cast(Timing, timing)  # checked below
    check_levels(system.dim, limit)
    durations = durations_of(system, timing)
    initial = starting_state(initial_state, *system.hamiltonian.eigh)
    shape = (durations.shape[1], points, *((system.dim,) * 2 if jumps else initial.shape))
    check_stored(math.prod(shape), "Lower num_points, or split the batch.")
    times = durations.sum(0)[:, None] * grid
    if jumps or method == "ode":
        name = "lindblad" if jumps else "ode"
        states, fidelities = np.empty(shape, complex), np.empty(times.shape)
        with progress_bar(len(times), "Tracks", progress and len(times) > 1) as bar:
            for n in range(len(times)):
                track = system[n] if system.shape else system
                drive = Drive(track, timing)
                own = drive.edges[-1] * grid  # rounded as the corners are
                if jumps:
                    fields, show = control_fields(track, timing), progress and len(times) == 1
                    states[n] = solve(fields, initial, own, jumps, tolerance, show)
                else:
                    states[n] = drive.integrate(initial, own, tolerance)
                fidelities[n] = drive.fidelities(own, states[n])
                bar.update()
    else:
        name = "exact" if timing._profile.is_constant else "magnus"
        start = as_columns(initial, initial.ndim == 2)
        columns, fidelities = follow(system, timing, durations, start, times, tolerance, progress)
        states = from_columns(columns, initial.ndim == 2)
    arrays = (array if system.shape else array[0] for array in (times, states, fidelities))
    return Evolution(system, name, *arrays)
