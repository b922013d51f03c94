"""Integrate the adiabatic master equation in the interaction picture.

Write ``ρ = U σ U†``, where U is the closed system's propagator. Then σ moves only as fast as the
bath acts, so a Runge-Kutta method needs far fewer diagonalisations of H than it would for ρ. U
comes from the Taylor series, or during a pause from the eigenvalues.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from qiskit.quantum_info import SparsePauliOp
from scipy import sparse
from scipy.integrate import RK45

from ....algebra import Hermitian
from ...equations.davies import Dissipator, Response, stacked
from ...equations.liouvillian import as_matrix
from ...systems.schedules import Schedule
from ...systems.terms import split_trace
from ..taylor.generators import Generators
from ..taylor.stepper import Course, Run
from .stretches import Stretch

# Shares of the tolerance. With these, the errors of seeded random sweeps stay within it.
_SHARE_OF_A_STEP = 0.008
_SHARE_OF_A_STEP_IN_A_PAUSE = 1e-3  # Steps are cheap there.
_SHARE_OF_THE_PROPAGATOR = 0.1
_FINEST_RELATIVE_TOLERANCE = 1e-13  # that SciPy accepts; the absolute one decides
# RK45 damps a mode only while its rate times the step is below 3.3. No mode decays more than four
# times as fast as the fastest amplitude.
_STABLE_STEP = 2.5 / 4
_ROUNDING = 1e-13  # the change in a step below which a state has stopped
_MAX_SPARSE_DIM = 24  # up to here the sparse kernel beats a call of BLAS from Python


class OpenSystem:
    """H(t) and the couplings to the baths, small enough to be held as matrices."""

    def __init__(
        self,
        terms: Sequence[tuple[Hermitian, Schedule]],
        couplings: np.ndarray,
        response: Response,
        tolerance: float,
    ) -> None:
        self.terms, self.couplings, self.response = terms, couplings, response
        self.tolerance = tolerance
        self.dim = terms[0][0].dim
        self._matrices = stacked([operator for operator, _ in terms]).reshape(len(terms), -1)
        self._start, self.duration = terms[0][1].start, terms[0][1].duration

    @cached_property
    def _closed_run(self) -> Run:
        """What advances a propagator: as one long vector if that is quick, or else by BLAS."""
        operators = [split_trace(operator.data)[1] for operator, _ in self.terms]
        if all(isinstance(operator, SparsePauliOp) for operator in operators):
            identity = SparsePauliOp("I" * operators[0].num_qubits)
            generators = Generators([op ^ identity for op in operators], (self.dim**2,))
        elif self.dim <= _MAX_SPARSE_DIM:
            identity = sparse.eye_array(self.dim)
            widened = [sparse.kron(as_matrix(op), identity, format="csr") for op in operators]
            generators = Generators(widened, (self.dim**2,))
        else:
            generators = Generators(operators, (self.dim, self.dim))
        pieces = [schedule.pieces for _, schedule in self.terms]
        course = Course(generators, pieces, np.array([self.duration]))
        tolerance = _SHARE_OF_THE_PROPAGATOR * self.tolerance
        return Run(generators.products, generators.shape, course, tolerance)

    def advance(self, propagator: np.ndarray, first: float, last: float) -> np.ndarray:
        """Return the closed system's propagator at a later time, up to a phase."""
        run = self._closed_run
        run.state[:] = propagator.reshape(run.state.shape)
        run.time = (first - self._start) / self.duration
        stop = min((last - self._start) / self.duration, 1.0)
        while run.time < stop:
            run.take_steps(stop, run.steps_per_call)
        return run.state.reshape(propagator.shape).copy()

    def weights(self, time: float) -> np.ndarray:
        """Return the coefficient of each term."""
        fraction = (time - self._start) / self.duration
        return np.array([schedule.polynomial(fraction) for _, schedule in self.terms])

    def dissipator(self, weights: np.ndarray) -> Dissipator:
        """Return what the baths do while the terms have these coefficients."""
        matrix = (weights @ self._matrices).reshape(self.dim, self.dim)
        return Dissipator(matrix, self.couplings, self.response)


class BathStep(NamedTuple):
    """Where the integrator has got to."""

    time: float
    dissipator: Dissipator
    populations: np.ndarray  # of the dissipator's levels
    states: list[np.ndarray]  # at the times asked for that this step passed
    final: Any = None  # the state at the end of the stretch, after the last step


def follow_stretch(
    system: OpenSystem, stretch: Stretch, rho: np.ndarray, times: np.ndarray
) -> Iterator[BathStep]:
    """Evolve a density matrix through a stretch, and yield its start and then each step.

    Args:
        system: The Hamiltonian and its baths.
        stretch: The time to cover.
        rho: The state at its start.
        times: Ascending times within the stretch, at which the state is wanted.

    Yields:
        The steps.

    Raises:
        RuntimeError: If the integrator fails.
    """
    picture = (_Pause if stretch.is_pause else _Sweep)(system, stretch)
    solver = RK45(
        picture.slope,
        stretch.start,
        picture.enter(rho).ravel(),
        stretch.stop,
        first_step=picture.first_step,
        max_step=picture.max_step,
        rtol=_FINEST_RELATIVE_TOLERANCE,
        atol=picture.step_tolerance / system.dim,  # SciPy's norm is the root of the mean square.
    )
    yield BathStep(stretch.start, picture.dissipator, picture.populations, [])
    while solver.t < stretch.stop:
        picture.forget_before(solver.t)
        if failure := solver.step():
            raise RuntimeError(f"The master equation failed at t = {solver.t:g}: {failure}")
        reached = stretch.stop if picture.is_at_rest(solver.f) else solver.t
        passed, times = np.split(times, [times.searchsorted(reached, "right")])
        states = []
        for time in passed.tolist():
            sigma = solver.dense_output()(time) if time < solver.t else solver.y
            states.append(picture.leave(time, sigma.reshape(rho.shape)))
        step = BathStep(reached, picture.dissipator, picture.populations, states)
        if reached == stretch.stop:
            yield step._replace(final=picture.leave(reached, solver.y.reshape(rho.shape)))
            return
        yield step


class _Picture:
    """The interaction picture within one stretch.

    Attributes:
        dissipator: The dissipator at the time of the latest slope.
        populations: The populations of its levels at that time.
        step_tolerance: The error allowed in one step.
        first_step: The step to try first.
        max_step: The longest step allowed.
    """

    def __init__(self, system: OpenSystem, stretch: Stretch) -> None:
        self._system, self._stretch = system, stretch
        self._length = stretch.stop - stretch.start
        self.dissipator = system.dissipator(system.weights(stretch.start + self._length / 2))
        self.populations = np.zeros(system.dim)
        fastest = abs(self.dissipator.decay.diagonal().real).max()
        self._stable_step = _STABLE_STEP / fastest if fastest else np.inf
        self.first_step = min(self._length, self._stable_step / 16)

    def _in_eigenbasis(self, rho: np.ndarray) -> np.ndarray:
        self.populations = rho.diagonal().real
        return self.dissipator(rho)

    def forget_before(self, time: float) -> None:
        """Note that the integrator will not go back beyond this time."""

    def is_at_rest(self, slope: np.ndarray) -> bool:
        """Return whether σ can no longer change by a step's tolerance within the stretch."""
        return False


class _Sweep(_Picture):
    """H changes, so each slope takes a diagonalisation and the propagator at its time."""

    def __init__(self, system: OpenSystem, stretch: Stretch) -> None:
        super().__init__(system, stretch)
        self.step_tolerance = _SHARE_OF_A_STEP * system.tolerance
        self.max_step = self._length / 4
        self._latest = np.nan  # RK45 asks for two slopes at the end of each step.
        self._propagators = {stretch.start: np.eye(system.dim, dtype=complex)}

    def enter(self, rho: np.ndarray) -> np.ndarray:
        return rho

    def slope(self, time: float, flat: np.ndarray) -> np.ndarray:
        # The very ends may lie beyond a jump, or have degeneracies that last only for an instant.
        inset = self._system.tolerance * self._length
        inside = min(max(time, self._stretch.start + inset), self._stretch.stop - inset)
        if inside != self._latest:
            self.dissipator = self._system.dissipator(self._system.weights(inside))
            self._latest = inside
        to_eigenbasis = self.dissipator.vectors.conj().T @ self._propagator(time)
        back = to_eigenbasis.conj().T
        rho = to_eigenbasis @ flat.reshape(back.shape) @ back
        return (back @ self._in_eigenbasis(rho) @ to_eigenbasis).ravel()

    def leave(self, time: float, sigma: np.ndarray) -> np.ndarray:
        propagator = self._propagator(time)
        return propagator @ sigma @ propagator.conj().T

    def forget_before(self, time: float) -> None:
        self._propagators = {time: self._propagator(time)}

    def _propagator(self, time: float) -> np.ndarray:
        time = min(time, self._stretch.stop)
        if time not in self._propagators:
            before = max(known for known in self._propagators if known < time)
            self._propagators[time] = self._system.advance(self._propagators[before], before, time)
        return self._propagators[time]


class _Pause(_Picture):
    """H is constant. It then commutes with the dissipator, so σ stays in one eigenbasis."""

    def __init__(self, system: OpenSystem, stretch: Stretch) -> None:
        super().__init__(system, stretch)
        self.step_tolerance = _SHARE_OF_A_STEP_IN_A_PAUSE * system.tolerance
        self.max_step = self._stable_step

    def enter(self, rho: np.ndarray) -> np.ndarray:
        return self.dissipator.vectors.conj().T @ rho @ self.dissipator.vectors

    def slope(self, time: float, flat: np.ndarray) -> np.ndarray:
        return self._in_eigenbasis(flat.reshape(self._system.dim, -1)).ravel()

    def leave(self, time: float, sigma: np.ndarray) -> np.ndarray:
        phases = np.exp(-1j * (time - self._stretch.start) * self.dissipator.energies)
        turned = self.dissipator.vectors * phases
        return turned @ sigma @ turned.conj().T

    def is_at_rest(self, slope: np.ndarray) -> bool:
        # The trace norm of the slope never grows under a constant generator, and this bounds it.
        return abs(slope).sum() <= max(
            self.step_tolerance / self._length, _ROUNDING / self.max_step
        )
