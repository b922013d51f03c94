"""The minimum gap of a sweep."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize_scalar

from ... import _checks
from ..._progress import progress_bar
from ..systems.hamiltonian import TimeDependentHamiltonian, norm_bound
from .levels import level_solver


@dataclass(frozen=True)
class MinimumGap:
    """The narrowest point of a sweep. Made by :func:`minimum_gap`.

    Attributes:
        gap: The least distance from the lowest level to level number ``level``.
        time: When it occurs.
        level: The upper level, counted from 0 with multiplicity.
    """

    gap: float
    time: float
    level: int


def minimum_gap(
    hamiltonian: TimeDependentHamiltonian, *, level: int | None = None, progress: bool = True
) -> MinimumGap:
    """Return the narrowest gap of a sweep, and when it occurs.

    Levels that end in a degenerate final ground space are no failure, so the gap is measured to
    the first level that does not. The search looks at 65 even times and inside every pulse, and
    refines each dip that could be the deepest.

    Args:
        hamiltonian: H(t).
        level: The upper level, counted from 0. By default the final ground level's degeneracy.
        progress: Whether a long run shows a bar.

    >>> found = minimum_gap(TimeDependentHamiltonian.annealing("X", "Z", duration=10))
    >>> round(found.gap, 6), round(found.time, 6)
    (1.414214, 5.0)
    """
    if not isinstance(hamiltonian, TimeDependentHamiltonian):
        kind = type(hamiltonian).__name__
        raise TypeError(f"hamiltonian must be a TimeDependentHamiltonian, got {kind}.")
    solve, dim = level_solver(hamiltonian), hamiltonian.dim
    if level is None:
        level = len(solve(hamiltonian.duration, 1).energies) % dim or 1
    upper = _checks.integer(level, "level", 1, dim - 1)
    times = _telling_times(hamiltonian)
    with progress_bar(None, "Minimum gap", progress) as bar:

        def gap(time: float) -> float:
            bar.update()
            energies = solve(time, upper + 1).energies
            return float(energies[upper] - energies[0])

        gaps = np.array([gap(time) for time in times])
        best = gaps.min(), times[gaps.argmin()]
        for i in np.argsort(gaps):
            around = slice(max(i - 1, 0), i + 2)
            # A crossing between two samples lies no deeper than the steeper side can reach.
            slopes = abs(np.diff(gaps[around])) / np.diff(times[around])
            reach = 2 * slopes.max(initial=0) * np.diff(times[around]).max(initial=0)
            if gaps[i] == gaps[around].min() and gaps[i] - reach < best[0] - 1e-9 * gaps.max():
                dip = minimize_scalar(  # the square is a parabola at a narrow crossing too
                    lambda shift, origin: gap(origin + shift) ** 2,
                    bounds=times[around][[0, -1]] - times[i],
                    args=(times[i],),
                    options={"xatol": 1e-7 * np.ptp(times[around])},
                )
                best = min(best, (np.sqrt(dip.fun), times[i] + dip.x))
    return MinimumGap(float(best[0]), float(best[1]), upper)


def _telling_times(hamiltonian: TimeDependentHamiltonian) -> np.ndarray:
    """Return 65 even times, and more wherever a coefficient strays from the line between."""
    times = np.unique(np.linspace(0, hamiltonian.duration, 65))
    if not hamiltonian.duration:
        return times
    terms = hamiltonian._polynomial_terms(1e-6)
    inner = [a[:, None] + np.outer(b - a, np.arange(1, 16, 2) / 16) for _, (a, b, _) in terms]
    fine = np.unique(np.append(times, np.concatenate(inner)).clip(0, hamiltonian.duration))
    values = hamiltonian.coefficients(fine) * [norm_bound(op.data) for op in hamiltonian.operators]
    allowed = 0.002 * np.ptp(values, axis=0).sum() + 1e-12 * abs(values).max()
    while True:  # add the worst time of each interval, as in simplifying a polyline
        known = values[np.searchsorted(fine, times)]
        lines = np.transpose([np.interp(fine, times, column) for column in known.T])
        errors = abs(values - lines).sum(axis=1)
        bad = np.argsort(-errors)[: np.count_nonzero(errors > allowed)]
        if not len(bad):
            return times
        _, worst = np.unique(np.searchsorted(times, fine[bad]), return_index=True)
        times = np.union1d(times, fine[bad[worst]])
