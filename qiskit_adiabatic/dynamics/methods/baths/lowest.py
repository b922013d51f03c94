"""Follow a large system in a bath through its lowest levels only.

The run is cut into windows. In each, the state lives in the span of the lowest levels at three
times, which holds those levels at all the times between to third order. Within that span the whole
master equation is solved, so levels may cross, and transitions need not be slow.

Probability leaks in three ways, which are added up: the bath lifts it above the levels that are
kept, the sweep lifts it within the span, or it leaves the span. The span itself cannot show a drive
that is resonant with a level outside, so one vector crosses each window in the whole space too.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import orth

from .... import _checks
from ...._cached import cached_property
from ....algebra import Hermitian
from ....linalg import LevelSolver, MatrixFree
from ...equations.davies import Davies, Dissipator, stacked, widest_transition
from ...systems.hamiltonian import TimeDependentHamiltonian
from .interaction import BathStep, follow_stretch
from .open_system import ClosedMotion, OpenSystem
from .stretches import Stretch, split_run

FIRST_NUM_LEVELS = 16
MAX_NUM_LEVELS = 128
MAX_WHOLE_DIM = 1024
MAX_SPAN_ENTRIES = 2**27
_NODES = (1 + np.polynomial.chebyshev.chebpts1(3)) / 2  # within a window
_INDEPENDENT = 1e-6  # the least singular value of the levels that adds a direction to their span
_NARROWEST = 1e-4  # window, as a share of its stretch
_EARLY_SHARE = 0.25  # of the leakage allowed, which may be spent at once; the rest comes with time
_CHECKS_IN_A_PAUSE = 16  # of the leak, at times that double
_NEGLIGIBLE_WEIGHT = 1e-12
# As with the steps of an ODE solver, a window aims below its ideal width, and changes gradually.
_WIDTH_SAFETY = 0.8
_MIN_WIDTH_FACTOR = 0.2
_MAX_WIDTH_FACTOR = 2
_LEAST_MISSED = 1e-16  # A missed weight below this is rounding, and may be zero or negative.


class SpanState(NamedTuple):
    """The state ``ρ = C C†``, where C is ``span @ factor``. Many states may share a span."""

    span: np.ndarray
    factor: np.ndarray

    def columns(self) -> np.ndarray:
        """Return C."""
        return self.span @ self.factor


class _Leak(NamedTuple):
    """The probability that has left the levels that are kept."""

    gone: float = 0.0  # lifted by the bath, or outside a window's span
    above: float = 0.0  # the most that was ever in the span but above the levels

    @property
    def total(self) -> float:
        return self.gone + self.above


class LowestLevels:
    """One run in the lowest levels.

    Args:
        hamiltonian: H(t).
        equation: The bath and its couplings.
        tolerance: The error allowed in integrating each window.
        num_levels: How many levels to keep. With None, they are doubled whenever too much leaks.
        max_leakage: How much may leak.

    Attributes:
        num_levels: How many levels are being kept.
    """

    def __init__(
        self,
        hamiltonian: TimeDependentHamiltonian,
        equation: Davies,
        tolerance: float,
        num_levels: int | None,
        max_leakage: float,
    ) -> None:
        self.hamiltonian, self.tolerance = hamiltonian, tolerance
        self._may_grow, self._max_leakage = num_levels is None, max_leakage
        self.num_levels = num_levels or FIRST_NUM_LEVELS
        self._check_span()
        self._solver = LevelSolver([operator for operator, _ in hamiltonian.terms])
        self.bath = equation.bath
        self.widest = widest_transition(hamiltonian)
        self.operators = self._solver.operators
        self.couplings = [MatrixFree(coupling) for coupling in equation.couplings]
        self.response = equation.response(hamiltonian)
        self.fastest_gain = _fastest_gain(self.response.rate, self.widest)
        self._leak = _Leak()

    @cached_property
    def _whole_space(self) -> ClosedMotion:
        operators, schedules = zip(*self.hamiltonian.terms, strict=True)
        return ClosedMotion(operators, schedules, (self.hamiltonian.dim,), self.tolerance)

    @property
    def leakage(self) -> float:
        """The probability that has leaked so far."""
        return min(1.0, self._leak.total)

    def follow(
        self, columns: np.ndarray, times: np.ndarray, report: Callable[[float], object]
    ) -> list[SpanState]:
        """Return the state at each time, starting from the columns C of ``ρ = C C†``."""
        first = SpanState(columns, np.eye(columns.shape[1]))
        found = [first] * np.count_nonzero(times <= self.hamiltonian.start)
        for stretch in split_run(self.hamiltonian, times[-1]):
            start = stretch.start
            width = stretch.stop - stretch.start
            while start < stretch.stop:
                window, span, width = self._choose_window(stretch, start, width)
                wanted = times[(times > start) & (times <= window.stop)]
                states = self._cross(window, span, columns, wanted, report)
                if states is None:
                    self._grow()
                    continue
                found += [SpanState(span, _factor(rho)) for rho in states[:-1]]
                columns = span @ _factor(states[-1])
                start = window.stop
        return found

    def _choose_window(
        self, stretch: Stretch, start: float, width: float
    ) -> tuple[Stretch, np.ndarray, float]:
        """Return a window of at most this width, its span, and the width to try after it.

        The lower half of the levels in the middle must nearly lie in the span of those at the two
        outer times. What they miss grows as the fourth power of the width, and what is missed with
        all three times as the sixth.
        """
        if self.num_levels >= self.hamiltonian.dim:
            return stretch._replace(start=start), np.eye(self.hamiltonian.dim), width
        if stretch.is_pause:
            return stretch, self._levels_at((stretch.start + stretch.stop) / 2), width
        allowed = self._max_leakage ** (2 / 3) / 4
        while True:
            remaining = stretch.stop - start
            num_windows = np.ceil(remaining / width)
            width = remaining / num_windows
            first, middle, last = (self._levels_at(start + width * node) for node in _NODES)
            outer = orth(np.hstack([first, last]), _INDEPENDENT)
            lower_half = middle[:, : (self.num_levels + 1) // 2]
            missed = 1 - (abs(outer.conj().T @ lower_half) ** 2).sum(axis=0).min()
            ideal_factor = (allowed / max(missed, _LEAST_MISSED)) ** 0.25
            factor = np.clip(_WIDTH_SAFETY * ideal_factor, _MIN_WIDTH_FACTOR, _MAX_WIDTH_FACTOR)
            if missed <= allowed or width <= _NARROWEST * (stretch.stop - stretch.start):
                stop = stretch.stop if num_windows == 1 else start + width
                span = orth(np.hstack([outer, middle]), _INDEPENDENT)
                return Stretch(start, stop, is_pause=False), span, width * max(factor, 1)
            width *= factor

    def _levels_at(self, time: float) -> np.ndarray:
        weights = [float(schedule(time)) for _, schedule in self.hamiltonian.terms]
        return self._solver.solve(weights, self.num_levels).vectors

    def _cross(
        self,
        window: Stretch,
        span: np.ndarray,
        columns: np.ndarray,
        times: np.ndarray,
        report: Callable[[float], object],
    ) -> list[np.ndarray] | None:
        """Return ρ in the span at these times and at the end, or None if more levels are needed."""
        inside = span.conj().T @ columns
        rho = inside @ inside.conj().T
        held = rho.trace().real
        gone = self._leak.gone + max(0, 1 - held) + self._driven_out(window, span, columns)
        leak = self._leak._replace(gone=gone)
        if self._is_too_much(leak, window.stop):
            return None
        if held < _NEGLIGIBLE_WEIGHT:
            raise ValueError(f"The state lies outside the lowest {self.num_levels} levels.")
        system = _Projection(self, span)
        states, time, flux = [], window.start, 0.0
        for step in follow_stretch(system, window, rho / held, times, _CHECKS_IN_A_PAUSE):
            new_flux, above = system.leaks(step)
            lifted = (flux + new_flux) / 2 * (step.time - time)
            leak = _Leak(leak.gone + lifted, max(leak.above, above))
            if self._is_too_much(leak, window.stop):
                return None
            time, flux = step.time, new_flux
            states += step.states
            report(time)
        self._leak = leak
        return [*states, step.final]

    def _driven_out(self, window: Stretch, span: np.ndarray, columns: np.ndarray) -> float:
        """Return the probability that H alone takes out of the span during a window."""
        if window.is_pause or span.shape[1] == len(span):
            return 0.0
        # With random phases, the mean of this vector's projector is the state.
        phases = np.exp(2j * np.pi * np.random.default_rng(0).random(columns.shape[1]))
        vector = self._whole_space.advance(columns @ phases, window.start, window.stop)
        return float(np.linalg.norm(vector - span @ (span.conj().T @ vector)) ** 2)

    def _is_too_much(self, leak: _Leak, time: float) -> bool:
        elapsed = (time - self.hamiltonian.start) / self.hamiltonian.duration
        share = _EARLY_SHARE + (1 - _EARLY_SHARE) * elapsed
        if self.num_levels >= MAX_NUM_LEVELS:
            share = 1  # There is nothing to be gained by stopping early.
        can_leak = self.num_levels < self.hamiltonian.dim
        return self._may_grow and can_leak and leak.total > share * self._max_leakage

    def _grow(self) -> None:
        if self.num_levels < MAX_NUM_LEVELS:
            self.num_levels *= 2
        elif self.hamiltonian.dim <= MAX_WHOLE_DIM:
            self.num_levels = self.hamiltonian.dim
        else:
            raise ValueError(
                f"More than {self._max_leakage:g} of the probability leaks out of the lowest "
                f"{self.num_levels} levels: the bath is too warm, the sweep too fast or the "
                "initial state too high. Raise max_leakage, or fix num_levels."
            )
        self._check_span()

    def _check_span(self) -> None:
        what = f"The number of entries in the span of {self.num_levels} levels"
        entries = len(_NODES) * self.num_levels * self.hamiltonian.dim
        _checks.within_limit(entries, MAX_SPAN_ENTRIES, what, "Use fewer qubits or levels.")


class _Projection(OpenSystem):
    """A large system, seen within the span of a window."""

    def __init__(self, run: LowestLevels, span: np.ndarray) -> None:
        self._run = run
        self._num_kept = min(run.num_levels, span.shape[1])
        dim = span.shape[1]

        def overlaps(left: np.ndarray, right: np.ndarray) -> np.ndarray:
            matrix = left.conj().T @ right
            return (matrix + matrix.conj().T) / 2

        couplings = []
        squares = np.zeros((dim, dim))
        energies = np.zeros((len(run.operators), dim, dim))
        for coupling in run.couplings:
            image = coupling @ span
            couplings.append(Hermitian(overlaps(span, image), dim))
            squares = squares + overlaps(image, image)
            energies = energies + np.array([overlaps(image, op @ image) for op in run.operators])
        self._squares, self._energies = squares, energies  # Σ A A, and Σ A H_k A for each term
        terms = [
            (Hermitian(overlaps(span, operator @ span).astype(complex), dim), schedule)
            for operator, (_, schedule) in zip(run.operators, run.hamiltonian.terms, strict=True)
        ]
        super().__init__(terms, stacked(couplings), run.response, run.tolerance)

    def dissipator(self, weights: np.ndarray) -> Dissipator:
        """Add to the Lamb shift that of the levels outside, as if all had their mean energy."""
        dissipator = super().dissipator(weights)
        if self._run.bath.lamb_shift:
            levels, outside = dissipator.energies, self._strength_outside(dissipator)
            total = _diagonal(np.tensordot(weights, self._energies, 1), dissipator.vectors)
            mean = (total - dissipator.strengths @ levels) / np.maximum(outside, _NEGLIGIBLE_WEIGHT)
            frequencies = (levels - mean).clip(-self._run.widest, self._run.widest)
            dissipator.decay -= np.diag(1j * outside * self.response.shift(frequencies))
        return dissipator

    def leaks(self, step: BathStep) -> tuple[float, float]:
        """Return the bath's flux out of the kept levels, and the population above them."""
        kept, dissipator = self._num_kept, step.dissipator
        levels = dissipator.energies
        rates = self.response.rate(levels[:kept, None] - levels[kept:])
        within_span = (rates * dissipator.strengths[:kept, kept:]).sum(axis=1)
        fastest = self._run.fastest_gain(levels[kept - 1] - levels[:kept])
        beyond_span = fastest * self._strength_outside(dissipator)[:kept]
        populations = step.populations.clip(0)
        return populations[:kept] @ (within_span + beyond_span), populations[kept:].sum()

    def _strength_outside(self, dissipator: Dissipator) -> np.ndarray:
        """Return each level's ``Σ |<b|A|a>|²`` to all the levels b that are not in the span."""
        total = _diagonal(self._squares, dissipator.vectors)
        return (total - dissipator.strengths.sum(axis=1)).clip(0)


def _diagonal(matrix: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    return (vectors.conj() * (matrix @ vectors)).sum(axis=0).real


def _factor(rho: np.ndarray) -> np.ndarray:
    """Return C with ``ρ = C C†``, without the columns of negligible weight."""
    weights, vectors = np.linalg.eigh(rho)
    used = weights > _NEGLIGIBLE_WEIGHT
    return vectors[:, used] * np.sqrt(weights[used] / weights[used].sum())


def _fastest_gain(rate: Callable, widest: float) -> Callable[[np.ndarray], np.ndarray]:
    """Return the largest rate at which the bath gives at least some energy, by that energy."""
    energies = widest * np.linspace(0, 1, 2049) ** 2
    largest = np.maximum.accumulate(rate(-energies[::-1]))[::-1]
    return lambda least: np.interp(least, energies, largest)
