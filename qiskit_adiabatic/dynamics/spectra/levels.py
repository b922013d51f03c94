"""The instantaneous levels of a system, and their populations."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ... import _checks
from ..._cached import cached_property
from ..._kernels.threads import one_blas_thread, spread
from ..._progress import progress_bar
from ...algebra import OperatorLike, as_hermitian
from ...algebra.operators import read_only
from ...algebra.states import StateLike
from ...linalg import Levels
from ..systems.hamiltonian import TimeDependentHamiltonian
from ..systems.states import check_stored, probabilities
from ..systems.timings import Timing
from ..systems.track import Track
from . import continuity
from .sweeps import SweepLevels
from .tracks import TrackLevels

_DEFAULT_LEVELS = 4
_DEFAULT_TIMES = 101
_SLACK = 1e-6  # of the duration; it admits times that were rounded to single precision
# In this range of sizes, threads take different times. Smaller problems are mostly Python, and
# larger ones share out their own work.
_THREADED_DIMS = range(2**11, 2**14)
_SECONDS_PER_ENTRY = 3e-7  # of an eigenvector, roughly


@dataclass(frozen=True, eq=False, repr=False)
class Spectrum:
    """The lowest solutions of ``H(t) v = E v`` at some times. Made by :func:`spectrum`.

    What needs more than these levels, such as the rest of a degenerate multiplet, is computed when
    it is first read.

    Attributes:
        times: The times, with shape ``(T,)``.
        energies: The levels of all sectors in ascending order, with shape ``(T, num_levels)``.
        s: The annealing parameter at each time, or None if the system has none.

    >>> spectrum(TimeDependentHamiltonian.annealing("X", "Z", 10), times=[0, 5]).gaps.round(3)
    array([2.   , 1.414])
    """

    times: np.ndarray
    energies: np.ndarray
    s: np.ndarray | None
    _levels: tuple[Levels, ...]
    _source: SweepLevels | TrackLevels
    _progress: bool

    @cached_property
    def gaps(self) -> np.ndarray:
        """The gap that :func:`minimum_gap` minimises, with shape ``(T,)``.

        For one operator or a track, that is the distance from the ground level to the next distinct
        one. It is zero if all levels are equal.
        """
        with progress_bar(len(self.times), "Gaps", self._progress) as bar:
            return read_only(self._source.gaps(self.times, self.energies, bar.update))

    @cached_property
    def degeneracies(self) -> np.ndarray:
        """The dimension of the ground space, with shape ``(T,)``."""
        sizes = []
        for i, levels in enumerate(self._levels):
            ground = levels if len(levels.multiplets) > 1 else self._completed(i)
            sizes.append(len(ground.multiplets[0]))
        return read_only(np.array(sizes))

    @property
    def states(self) -> np.ndarray:
        """The eigenvectors, with shape ``(T, num_levels, dim)``.

        Each is as close as it can be to the one before it: neighbours overlap positively, and a
        loop in H returns a vector with its Berry phase.
        """
        count = self.energies.shape[1]
        return np.array([levels.vectors.T[:count] for levels in self._whole_levels])

    @cached_property
    def reachable(self) -> np.ndarray:
        """Whether each level lies in the sector of the run, with the shape of ``energies``.

        Of a degenerate level that several sectors share, the reachable members come first.
        """
        is_reachable = np.zeros(self.energies.shape, bool)
        for row, levels in zip(is_reachable, self._levels, strict=True):
            weights = np.linalg.norm(self._source.sector.project(levels.vectors), axis=0) ** 2
            for members in levels.multiplets:
                row[members.start :][: round(weights[members].sum())] = True
        return read_only(is_reachable)

    @cached_property
    def branches(self) -> np.ndarray:
        """The levels followed through their crossings, as indices in the shape of ``energies``.

        Column j follows level j of the first time, by the overlaps of neighbouring eigenvectors.
        An avoided crossing that is narrower than the spacing of the times looks like a true one.
        """
        count = self.energies.shape[1]
        with one_blas_thread():
            return read_only(continuity.branches([_lowest(each, count) for each in self._levels]))

    def populations(self, result: Any) -> np.ndarray:
        """Return the probability ``|<v|ψ(t)>|**2`` of each level at each time.

        A degenerate level's whole probability is listed under its first index, and the others
        are zero. The first column is therefore the fidelity.

        Args:
            result: What ``evolve`` returned for the same times, or one state for each time.

        Returns:
            An array of shape ``(T, num_levels)``.

        Raises:
            ValueError: If the states are not those of this system at these times.

        >>> spectrum("Z").populations([[0.6, 0.8]])
        array([[0.64, 0.36]])
        """
        states = np.asarray(getattr(result, "states", result))
        times = np.asarray(getattr(result, "times", self.times))
        dim = len(self._levels[0].vectors)
        fits = states.shape in [(len(self.times), dim), (len(self.times), dim, dim)]
        if (
            not fits
            or times.shape != self.times.shape
            or not np.allclose(times, self.times, atol=0)
        ):
            raise ValueError(
                f"result must hold a state of {dim} levels at each of the spectrum's "
                f"{len(self.times)} times; call spectrum with times=result.times."
            )
        populations = np.zeros_like(self.energies)
        for row, levels, state in zip(populations, self._whole_levels, states, strict=True):
            weights = probabilities(levels.vectors, state)
            for members in levels.multiplets:
                if members.start < len(row):
                    row[members.start] = weights[members].sum()
        return populations

    @cached_property
    def _whole_levels(self) -> list[Levels]:
        with one_blas_thread():
            found = [self._completed(i) for i in range(len(self.times))]
            return continuity.aligned(found, self.energies.shape[1])

    def _completed(self, i: int) -> Levels:
        """Return the levels at one of the times, with all members of the last multiplet."""
        if self._levels[i].is_whole or isinstance(self._source, TrackLevels):
            return self._levels[i]
        return self._source.at(self.times[i], self.energies.shape[1], whole=True)

    def __repr__(self) -> str:
        return "Spectrum(times={}, levels={})".format(*self.energies.shape)


def spectrum(
    hamiltonian: TimeDependentHamiltonian | Track | OperatorLike,
    num_levels: int | None = None,
    *,
    times: ArrayLike | None = None,
    timing: Timing | None = None,
    sectors: str = "reachable",
    initial_state: StateLike | None = None,
    progress: bool = True,
) -> Spectrum:
    """Return the lowest solutions of ``H(t) v = E v`` along a sweep or track, or for one operator.

    Args:
        hamiltonian: H(t), a track, or a static operator, which has the one time 0.
        num_levels: How many levels, counted with multiplicity. By default 4, or all if fewer.
        times: When to diagonalise. By default 101 even times from the start to the end.
        timing: How fast a track is followed. Without one, each rotation takes a time of 1. A
            counterdiabatic field is left out of H.
        sectors: Which levels of a sweep ``gaps`` counts, as in :func:`minimum_gap`. ``energies``
            always lists those of all symmetry sectors.
        initial_state: The state whose sector is reachable. By default the first ground state.
        progress: Whether a long run shows a bar.

    Returns:
        The levels, their gaps and their eigenvectors.

    Raises:
        ValueError: If a time lies outside the run, the eigenvectors would not fit in memory, or an
            argument does not apply to this kind of system.

    >>> from qiskit.quantum_info import SparsePauliOp
    >>> levels = spectrum(-SparsePauliOp(["IZZ", "ZZI"]))
    >>> levels.energies, levels.degeneracies, levels.gaps
    (array([[-2., -2.,  0.,  0.]]), array([2]), array([2.]))
    """
    source: SweepLevels | TrackLevels
    if isinstance(hamiltonian, Track):
        _checks.choice(sectors, "sectors", ("reachable", "all"))
        if initial_state is not None:
            raise ValueError("initial_state picks a sector of a sweep; a track takes none.")
        source = TrackLevels(hamiltonian, timing)
        times = _as_times(times, 0.0, source.edges[-1])
        s = None
    else:
        if timing is not None:
            raise ValueError("timing is for tracks; leave it out.")
        if not isinstance(hamiltonian, TimeDependentHamiltonian):
            hamiltonian = TimeDependentHamiltonian([as_hermitian(hamiltonian, "hamiltonian")], 0)
        hamiltonian.require_single("spectrum")
        source = SweepLevels(hamiltonian, sectors, initial_state)
        times = _as_times(times, hamiltonian.start, hamiltonian.stop)
        s = None if hamiltonian.s is None else read_only(hamiltonian.s(times))
    dim = hamiltonian.dim
    num_levels = min(_DEFAULT_LEVELS, dim) if num_levels is None else num_levels
    count = _checks.integer(num_levels, "num_levels", 1, dim)
    check_stored(len(times) * count * dim, "Use fewer times or levels.")

    with progress_bar(len(times), "Spectrum", progress) as bar:
        if isinstance(source, TrackLevels):
            found = source.along(times, count, bar.update)
        else:
            found = _along_sweep(source, times, count, bar)
    energies = read_only(np.array([levels.energies[:count] for levels in found]))
    return Spectrum(times, energies, s, tuple(found), source, progress)


def _as_times(times: ArrayLike | None, start: float, stop: float) -> np.ndarray:
    """Return a read-only copy of the times, which must lie within the run."""
    if times is None:
        return read_only(np.linspace(start, stop, _DEFAULT_TIMES if stop > start else 1))
    times = _checks.real_array(times, "times").flatten()
    slack = _SLACK * (stop - start)
    if not len(times) or times.min() < start - slack or times.max() > stop + slack:
        raise ValueError(f"times must be one or more times from {start:g} to {stop:g}.")
    return read_only(times)


def _along_sweep(source: SweepLevels, times: np.ndarray, count: int, bar: Any) -> list[Levels]:
    """Return exactly ``count`` levels at each time."""
    solver = source.solver
    weights = source.weights(times)
    found: list[Any] = [None] * len(times)

    def solve(start: int, stop: int) -> None:
        for i in range(start, stop):
            found[i] = solver.solve(weights[i], count, whole=False, report=lambda: bar.update(0))
            bar.update()

    if solver.dim in _THREADED_DIMS:
        solve(0, 1)  # alone, since it prepares what all times share
        seconds = _SECONDS_PER_ENTRY * len(times) * count * solver.dim
        spread(lambda start, stop: solve(start + 1, stop + 1), len(times) - 1, seconds)
    else:
        solve(0, len(times))
    return found


def _lowest(levels: Levels, count: int) -> Levels:
    return Levels(levels.energies[:count], levels.vectors[:, :count], levels.residual, levels.tie)
