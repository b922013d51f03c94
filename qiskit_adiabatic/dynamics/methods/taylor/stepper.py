"""Drive the Taylor kernel through one run."""

import math
from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from .... import _checks
from ...._kernels import taylor as kernels
from ...._kernels.polynomials import Pieces
from ...._kernels.products import Products, zero_vectors
from .generators import Generators

MAX_PHASE = 10**8
# The steps and the fits of expressions each get this share of the tolerance; the rest is margin.
ERROR_SHARE = 0.25
_FIRST_PHASE = 4  # the phase that the first step tries, in radians
_PRODUCTS_PER_STEP = 40  # about the order of a step
_SECONDS_PER_CALL = 0.1  # the kernel then returns, for the progress bar and for Ctrl-C
_SECONDS_PER_FLOAT = 1e-9  # what an order costs beside its products
NO_TRAIL = kernels.Trail(np.empty(1), np.empty((0, 0)))


def check_phase(phase: float) -> None:
    """Refuse a run that would take far too many steps."""
    what = "The norm of H and the jump rates, times the duration,"
    _checks.within_limit(np.ceil(phase), MAX_PHASE, what, "Check their units.")


class Course:
    """The coefficients of some samples' runs, joined as the kernels take them.

    Args:
        generators: The operators.
        pieces: The polynomials of each coefficient: one function for all samples, or one for each.
        durations: Each sample's duration.

    Attributes:
        motion: All the pieces.
        offsets: Where each coefficient's pieces begin among them.
        firsts: The first piece of each sample's coefficients, as ``(samples, coefficients)``.
        phase: An estimate of the largest integral of the norm of H.
        first_step: A step size to begin with.
    """

    def __init__(
        self, generators: Generators, pieces: Sequence[Pieces], durations: np.ndarray
    ) -> None:
        self.pieces, self.durations = pieces, durations
        self.offsets = [0, *accumulate(len(part.starts) for part in pieces)]
        coeffs = np.zeros((self.offsets[-1], max(part.coeffs.shape[1] for part in pieces)))
        self.firsts = np.empty((len(durations), len(pieces)), np.intp)
        for k, part in enumerate(pieces):
            coeffs[self.offsets[k] : self.offsets[k + 1], : part.coeffs.shape[1]] = part.coeffs
            self.firsts[:, k] = self.offsets[k] + part.firsts[:-1]
        starts = np.concatenate([part.starts for part in pieces])
        stops = np.concatenate([part.stops for part in pieces])
        self.motion = kernels.Motion(generators.norms, starts, stops, coeffs)
        self.phase = kernels.largest_phase(self.motion, self.firsts, np.array(durations, float))
        check_phase(self.phase)
        self.first_step = _FIRST_PHASE / max(self.phase, _FIRST_PHASE)

    def ranges(self, sample: int) -> list[tuple[int, int]]:
        """Return where the pieces of each of a sample's coefficients begin and end."""
        found = []
        for offset, part in zip(self.offsets, self.pieces, strict=False):
            own = sample if len(part.firsts) > 2 else 0
            found.append((offset + part.firsts[own], offset + part.firsts[own + 1]))
        return found


class Run:
    """One sample's state on its way. Times are fractions of the duration.

    Attributes:
        state: The current state. Write to it to set it.
        time: The state's time.
        step: The step size to try next.
    """

    def __init__(
        self,
        products: Products,
        shape: tuple[int, ...],
        course: Course,
        tolerance: float,
        max_phase: float = math.inf,
    ) -> None:
        if isinstance(getattr(products.operators, "work", None), np.ndarray):  # not shareable
            work = zero_vectors(*products.operators.work.shape)
            products = products._replace(operators=products.operators._replace(work=work))
        self.products = products.on_threads()
        self.course = course
        self.work = kernels.new_workspace(course.motion, products.size)
        self.state = self.work.vectors[0].view(complex)[: math.prod(shape)].reshape(shape)
        self._limits = (ERROR_SHARE * tolerance, max_phase)
        self._advance = self.products.runner(kernels.advance)
        self.steps_per_call = 1
        if not isinstance(self.products.operators, list):
            per_order = products.seconds + _SECONDS_PER_FLOAT * self.work.vectors.size
            self.steps_per_call += int(_SECONDS_PER_CALL / _PRODUCTS_PER_STEP / per_order)
        self.begin(0)

    def begin(self, sample: int) -> None:
        """Go back to the start, for this sample of the course."""
        self.work.cursors[:] = self.course.firsts[sample]
        self.settings = kernels.Settings(float(self.course.durations[sample]), *self._limits)
        self.time, self.step = 0.0, self.course.first_step

    def take_steps(self, stop: float, max_steps: int, trail: kernels.Trail = NO_TRAIL) -> int:
        """Make one call of the kernel.

        Returns:
            The number of steps that it took.

        Raises:
            RuntimeError: If a step became too small to move the time.
        """
        arguments = (self.course.motion, self.work, self.settings, trail)
        self.time, self.step, count = self._advance(
            *arguments, self.time, self.step, stop, max_steps
        )
        if self.time + self.step / 4 == self.time:
            raise RuntimeError(
                f"H(t) is too large for a step to resolve, {self.time:.1%} of the way through."
            )
        return count


def trace_phases(generators: Generators, course: Course, fractions: np.ndarray) -> np.ndarray:
    """Return the phase factors of the operators' traces, at a row of times for each sample."""
    angles = np.zeros(fractions.shape)
    for trace, part in zip(generators.traces, course.pieces, strict=True):
        if trace:
            angles += trace * course.durations[:, None] * _integrals(part, fractions)
    return np.exp(-1j * angles)


def _integrals(pieces: Pieces, fractions: np.ndarray) -> np.ndarray:
    """Integrate one function for all rows of times, or one for each, from 0 to those times."""
    firsts, starts, stops, coeffs = pieces
    powers = np.arange(1, coeffs.shape[1] + 1)
    areas = coeffs * (stops - starts)[:, None] / powers
    totals = np.append(0, areas.sum(axis=1).cumsum())
    # Complex numbers sort by their real parts first, so this searches each row's own pieces.
    owners = np.arange(len(firsts) - 1)
    keys = np.repeat(owners, np.diff(firsts)) + 1j * stops
    found = keys.searchsorted(owners[:, None] + 1j * fractions)
    along = (fractions - starts[found]) / (stops - starts)[found]
    within = np.polynomial.polynomial.polyval(along, np.moveaxis(areas[found], -1, 0), tensor=False)
    return totals[found] - totals[firsts[:-1], None] + along * within
