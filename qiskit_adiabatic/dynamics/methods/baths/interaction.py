"""Integrate the adiabatic master equation in the interaction picture.

Write ``ρ = U σ U†``, where U is the closed system's propagator. Then σ moves only as fast as the
bath acts, so a Runge-Kutta method needs far fewer diagonalisations of H than it would for ρ.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy.integrate import RK45

from .... import _checks
from ...equations.davies import Dissipator
from .open_system import OpenSystem
from .pauses import Relaxation, blocks_of
from .stretches import Stretch

MAX_DECAYS = 10**6
# With this share of the tolerance for each step, seeded random sweeps stay within the tolerance.
_SHARE_OF_A_STEP = 0.008
_FINEST_RELATIVE_TOLERANCE = 1e-13  # that SciPy accepts; the absolute one decides
_FEWEST_STEPS = 4
_FIRST_STEP = 0.04  # times the life of the fastest amplitude
# Finding a block of a pause takes one slope for each of its rows. Integrating would take about this
# many in any case, and this many more for each life of the fastest amplitude.
_SLOPES_AT_LEAST, _SLOPES_PER_DECAY = 128, 10
_MAX_BLOCK = 4096


class BathStep(NamedTuple):
    """Where the integrator has got to."""

    time: float
    dissipator: Dissipator
    populations: np.ndarray  # of the dissipator's levels
    states: list[np.ndarray]  # at the times asked for that this step passed
    final: Any = None  # the state at the end of the stretch, after the last step


def follow_stretch(
    system: OpenSystem, stretch: Stretch, rho: np.ndarray, times: np.ndarray, num_checks: int = 0
) -> Iterator[BathStep]:
    """Evolve a density matrix through a stretch.

    Args:
        system: The Hamiltonian and its baths.
        stretch: The time to cover.
        rho: The state at its start.
        times: Ascending times within the stretch, at which the state is wanted.
        num_checks: How many extra steps to report in a pause, which needs none of its own.

    Returns:
        The start, and then each step.
    """
    length = stretch.stop - stretch.start
    middle = system.dissipator(system.weights(stretch.start + length / 2))
    decays = length * abs(middle.decay.diagonal().real).max()
    if stretch.is_pause:
        blocks = blocks_of(middle.energies)
        if blocks[-1].shape[1] <= min(_SLOPES_AT_LEAST + _SLOPES_PER_DECAY * decays, _MAX_BLOCK):
            checks = stretch.start + length * 0.5 ** np.arange(1, num_checks + 1)
            return _relax(middle, Relaxation(middle, blocks), stretch, rho, times, checks)
    what = "The bath's fastest rate, times the time that must be integrated,"
    _checks.within_limit(round(decays), MAX_DECAYS, what, "Check their units.")
    first_step = length * _FIRST_STEP / max(decays, _FIRST_STEP * _FEWEST_STEPS)
    return _integrate(_Picture(system, stretch, middle), rho, times, first_step)


def _relax(
    dissipator: Dissipator,
    relaxation: Relaxation,
    stretch: Stretch,
    rho: np.ndarray,
    times: np.ndarray,
    checks: np.ndarray,
) -> Iterator[BathStep]:
    """Yield the steps of a pause. H commutes with its dissipator, so σ stays in one eigenbasis."""
    sigma = dissipator.vectors.conj().T @ rho @ dissipator.vectors
    time = stretch.start
    yield BathStep(time, dissipator, sigma.diagonal().real, [])
    for reached in np.unique(np.concatenate([times, checks, [stretch.stop]])).tolist():
        sigma = relaxation.advance(sigma, reached - time)
        time = reached
        turned = dissipator.vectors * np.exp(-1j * (time - stretch.start) * dissipator.energies)
        rho = turned @ sigma @ turned.conj().T
        states = [rho] * np.count_nonzero(times == time)
        final = rho if time == stretch.stop else None
        yield BathStep(time, dissipator, sigma.diagonal().real, states, final)


class _Picture:
    """The interaction picture that begins with a stretch.

    Attributes:
        dissipator: The dissipator at the time of the latest slope.
        populations: The populations of its levels at that time.
    """

    def __init__(self, system: OpenSystem, stretch: Stretch, dissipator: Dissipator) -> None:
        self.system, self.stretch, self.dissipator = system, stretch, dissipator
        self.populations = np.zeros(system.dim)
        self._latest = np.nan  # RK45 asks for two slopes at the end of each step.
        self._propagators = {stretch.start: np.eye(system.dim, dtype=complex)}

    def slope(self, time: float, flat: np.ndarray) -> np.ndarray:
        """Return σ', as SciPy wants it."""
        start, stop, is_pause = self.stretch
        # The very ends may lie beyond a jump, or have degeneracies that last only for an instant.
        inset = self.system.tolerance * (stop - start)
        inside = min(max(time, start + inset), stop - inset)
        if inside != self._latest and not is_pause:
            self.dissipator = self.system.dissipator(self.system.weights(inside))
            self._latest = inside
        to_eigenbasis = self.dissipator.vectors.conj().T @ self._propagator(time)
        back = to_eigenbasis.conj().T
        rho = to_eigenbasis @ flat.reshape(back.shape) @ back
        self.populations = rho.diagonal().real
        return (back @ self.dissipator(rho) @ to_eigenbasis).ravel()

    def leave(self, time: float, flat: np.ndarray) -> np.ndarray:
        """Return the ρ that belongs to σ at this time."""
        propagator = self._propagator(time)
        return propagator @ flat.reshape(propagator.shape) @ propagator.conj().T

    def forget_before(self, time: float) -> None:
        """Note that the integrator will not go back beyond this time."""
        self._propagators = {time: self._propagator(time)}

    def _propagator(self, time: float) -> np.ndarray:
        time = min(time, self.stretch.stop)
        if time not in self._propagators:
            before = max(known for known in self._propagators if known < time)
            self._propagators[time] = self.system.advance(self._propagators[before], before, time)
        return self._propagators[time]


def _integrate(
    picture: _Picture, rho: np.ndarray, times: np.ndarray, first_step: float
) -> Iterator[BathStep]:
    """Yield the steps of SciPy's RK45.

    Raises:
        RuntimeError: If it fails.
    """
    start, stop, _ = picture.stretch
    step_tolerance = _SHARE_OF_A_STEP * picture.system.tolerance
    solver = RK45(
        picture.slope,
        start,
        rho.ravel(),
        stop,
        first_step=first_step,
        max_step=(stop - start) / _FEWEST_STEPS,
        rtol=_FINEST_RELATIVE_TOLERANCE,
        atol=step_tolerance / len(rho),  # SciPy's norm is the root of the mean square.
    )
    yield BathStep(start, picture.dissipator, picture.populations, [])
    while solver.t < stop:
        picture.forget_before(solver.t)
        if failure := solver.step():
            raise RuntimeError(f"The master equation failed at t = {solver.t:g}: {failure}")
        passed, times = np.split(times, [times.searchsorted(solver.t, "right")])
        states = [picture.leave(time, solver.dense_output()(time)) for time in passed.tolist()]
        final = picture.leave(stop, solver.y) if solver.t == stop else None
        yield BathStep(solver.t, picture.dissipator, picture.populations, states, final)
