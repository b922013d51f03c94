"""The joint evolution of system and pointer under ``H + κ(t) O ⊗ P``.

P is conserved. So a closed system has one run of ``H + κ(t) p O`` for each momentum p. With jump
operators, each block ``⟨p|ρ|q⟩`` of the joint state has a run of its own, in which p acts from
the left and q from the right.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ... import _checks
from ..._cached import cached_property
from ..._kernels import pointer
from ..._kernels.blocks import count_blocks
from ..equations.lindblad import superoperator
from ..methods.magnus import MAX_STEPS, shaped
from ..methods.propagators import qubit_tracks
from ..methods.spectral import diagonalising_seconds
from ..systems.axes import product
from ..systems.profile import Profile
from ..systems.states import dagger

_NEGLIGIBLE = 1e-15  # of the largest entry: what rounding leaves of a zero
# A longer Taylor step costs less for each radian, but its terms swell to e^radius and lose digits.
_LONG_RADIUS, _SHORT_RADIUS, _TIGHT_TOLERANCE = 8.0, 4.0, 1e-10
_STEPS_PER_TABLE = 2**14


class _SparseParts(NamedTuple):
    """The entries of one sparse matrix for each sample; ``values`` may have one row for all."""

    rows: np.ndarray
    columns: np.ndarray
    values: np.ndarray


@dataclass(frozen=True)
class Coupling:
    """What is the same for all samples of a reading.

    Attributes:
        observable: O, with its spectrum centred on zero.
        norm: Its largest eigenvalue.
        half_width: Half the spread of the levels of H.
        momenta: An even grid of p.
        packet: The pointer's first amplitudes on that grid.
        envelope: The shape of κ.
        duration: How long the coupling lasts.
        jumps: The jump operators, as matrices.
        tolerance: The error allowed in the joint state.
    """

    observable: np.ndarray
    norm: float
    half_width: float
    momenta: np.ndarray
    packet: np.ndarray
    envelope: Profile
    duration: float
    jumps: Sequence[np.ndarray]
    tolerance: float

    @cached_property
    def steps_per_piece(self) -> np.ndarray:
        """How many Taylor steps each polynomial of the envelope needs."""
        speed = self.envelope.speed
        widths = np.diff(speed.x)
        peaks = abs(speed(speed.x[:-1] + np.outer(np.arange(0.5, 8) / 8, widths))).max(axis=0)
        rates = self.duration * self.half_width + peaks * self.norm * self.momenta[-1]
        if self.jumps:  # A commutator has twice the norm.
            decay = sum(np.linalg.norm(jump, 2) ** 2 for jump in self.jumps)
            rates = 2 * (rates + self.duration * decay)
        radius = _LONG_RADIUS if self.tolerance > _TIGHT_TOLERANCE else _SHORT_RADIUS
        return np.maximum(np.ceil(widths * rates / radius), 1)

    def run_closed(
        self, hamiltonians: np.ndarray, columns: np.ndarray, report: Callable[[float], object]
    ) -> np.ndarray:
        """Return the joint states, as ``(samples, momenta, D, columns)``.

        Args:
            hamiltonians: ``(samples, D, D)``, with their spectra centred on zero.
            columns: The system's first states, as ``(samples, D, columns)``.
            report: Is told of each fraction of the work that has been done.
        """
        num_samples, dim, num_columns = columns.shape
        if dim == 2:
            return self._in_closed_form(hamiltonians, columns, report)
        states = self.packet[:, None, None] * columns[:, None]
        own, coupled = _nonzero(-1j * hamiltonians), _nonzero(-1j * self.observable[None])
        matrices = _side_by_side([[own], [coupled]], dim)
        if self.envelope.is_constant:
            step = pointer.step_seconds(dim, len(matrices.columns))
            series = (
                count_blocks(len(self.momenta) * num_columns) * step * self.steps_per_piece.sum()
            )
            if series > len(self.momenta) * diagonalising_seconds(num_samples, dim, num_columns, 1):
                return self._by_diagonalising(hamiltonians, states, report)
        runs = states.swapaxes(1, 2).reshape(num_samples, dim, -1)
        runs = self._by_series(matrices, self.momenta.repeat(num_columns)[None], runs, report)
        return runs.reshape(num_samples, dim, -1, num_columns).swapaxes(1, 2)

    def run_open(
        self, hamiltonians: np.ndarray, densities: np.ndarray, report: Callable[[float], object]
    ) -> np.ndarray:
        """Return the sums of ``⟨p|ρ|q⟩`` over each ``p - q ≥ 0``, as ``(samples, momenta, D, D)``.

        The arguments are those of :meth:`run_closed`, with density matrices for the columns.
        """
        num_samples, dim, _ = densities.shape
        left, right = _commutator(_nonzero(hamiltonians), dim)
        from_left, from_right = _commutator(_nonzero(self.observable[None]), dim)
        decay = sparse.coo_array(superoperator(None, list(self.jumps)))
        own = [left, right, _SparseParts(decay.row, decay.col, decay.data[None])]
        matrices = _side_by_side([own, [from_left], [from_right]], dim**2)

        # The pairs are ordered by p - q.
        differences, lower = np.triu_indices(len(self.momenta))
        lower = lower - differences
        pairs = np.array([lower + differences, lower])
        runs = densities.reshape(num_samples, -1, 1) * self.packet[pairs].prod(axis=0)
        runs = self._by_series(matrices, self.momenta[pairs], runs, report)
        sums = np.add.reduceat(runs, np.flatnonzero(lower == 0), axis=2)
        return sums.swapaxes(1, 2).reshape(num_samples, -1, dim, dim)

    def _in_closed_form(
        self, hamiltonians: np.ndarray, columns: np.ndarray, report: Callable[[float], object]
    ) -> np.ndarray:
        """Treat one qubit's coupling as a track's turning frame, with -2p as the angle about O."""
        num_samples, num_momenta = len(columns), len(self.momenta)
        energies, frames = np.linalg.eigh(hamiltonians)
        axes = (dagger(frames) @ self.observable @ frames).repeat(num_momenta, axis=0)
        angles = np.tile(-2 * self.momenta, num_samples)
        times = self.duration * energies[:, 1].repeat(num_momenta)  # in units where H is -Z
        states = self.packet[:, None, None] * (dagger(frames) @ columns)[:, None]

        def run(shares: np.ndarray) -> np.ndarray:
            rotation = axes[None], angles[None], times[None]
            _, inner = qubit_tracks(np.array([-1.0, 1.0]), *rotation, shares)
            amplitudes = product(inner.reshape(num_samples, num_momenta, 2, 2), states)
            return amplitudes.reshape(num_samples, 2 * num_momenta, -1)

        phase = 2 * (times.max() + self.norm * self.momenta[-1])
        amplitudes = shaped(run, self.envelope, phase, self.tolerance)
        report(1)
        return product(frames[:, None], amplitudes.reshape(states.shape))

    def _by_diagonalising(
        self, hamiltonians: np.ndarray, states: np.ndarray, report: Callable[[float], object]
    ) -> np.ndarray:
        """Apply a constant coupling, at a cost that does not depend on its duration."""
        for index, momentum in enumerate(self.momenta):
            values, vectors = np.linalg.eigh(
                self.duration * hamiltonians + momentum * self.observable
            )
            amplitudes = dagger(vectors) @ states[:, index]
            states[:, index] = vectors @ (np.exp(-1j * values)[..., None] * amplitudes)
            report(1 / len(self.momenta))
        return states

    def _by_series(
        self,
        matrices: pointer.Matrices,
        momenta: np.ndarray,
        runs: np.ndarray,
        report: Callable[[float], object],
    ) -> np.ndarray:
        total = int(self.steps_per_piece.sum())
        remedy = "Shorten the duration, or check the units."
        _checks.within_limit(total, MAX_STEPS, "The number of time steps", remedy)
        speed, counts = self.envelope.speed, self.steps_per_piece.astype(int)
        accuracy = self.tolerance / total
        for first in range(0, total, _STEPS_PER_TABLE):
            steps = np.arange(first, min(first + _STEPS_PER_TABLE, total))
            pieces = counts.cumsum().searchsorted(steps, "right")
            widths = (np.diff(speed.x) / counts)[pieces]
            starts = speed.x[pieces] + widths * (steps - (counts.cumsum() - counts)[pieces])
            orders = range(len(speed.c))
            series = np.column_stack(
                [speed(starts, n) * widths**n / math.factorial(n) for n in orders]
            )
            # Leave out the high powers of κ that move no state by a tenth of the allowed error.
            pushes = abs(series) * (widths * self.norm * self.momenta[-1])[:, None]
            series[pushes[:, ::-1].cumsum(axis=1)[:, ::-1] < accuracy / 10] = 0
            table = widths * self.duration, series / self.duration
            runs = pointer.advance(
                matrices, momenta, runs, *table, accuracy, lambda count: report(count / total)
            )
        return runs


def _nonzero(matrices: np.ndarray) -> _SparseParts:
    sizes = abs(matrices).max(axis=0)
    rows, columns = np.nonzero(sizes > _NEGLIGIBLE * sizes.max())
    return _SparseParts(rows, columns, matrices[:, rows, columns])


def _commutator(matrix: _SparseParts, dim: int) -> tuple[_SparseParts, _SparseParts]:
    """Return ``ρ → -i M ρ`` and ``ρ → i ρ M``, for ρ flattened by rows."""
    i, j, other = matrix.rows[:, None], matrix.columns[:, None], np.arange(dim)
    values = matrix.values.repeat(dim, axis=1)
    left = _SparseParts((i * dim + other).ravel(), (j * dim + other).ravel(), -1j * values)
    right = _SparseParts((other * dim + j).ravel(), (other * dim + i).ravel(), 1j * values)
    return left, right


def _side_by_side(sums: list[list[_SparseParts]], size: int) -> pointer.Matrices:
    """Return ``[A, B_1, ...]``, where each is the sum of some parts."""
    parts = [(index * size, part) for index, group in enumerate(sums) for part in group]
    num_samples = max(len(part.values) for _, part in parts)
    rows = np.concatenate([part.rows for _, part in parts])
    columns = np.concatenate([offset + part.columns for offset, part in parts])
    values = [np.broadcast_to(part.values, (num_samples, len(part.rows))) for _, part in parts]
    order = np.argsort(rows, kind="stable")
    starts = rows[order].searchsorted(np.arange(size + 1))
    table = np.ascontiguousarray(np.concatenate(values, axis=1)[:, order], complex)
    return pointer.Matrices(starts, columns[order].astype(np.int32), table)
