"""The energies of many real vectors after a sequence of rotations, and their slopes.

An *axis* is a set of disjoint planes (i, j). A rotation about it by θ turns entry i towards entry j
by θ/2, in every one of them. The vectors are the columns of a matrix, one to a lane, and the slopes
come from a backward pass with λ = weights × Hψ.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from . import bare_kernel, inline
from .lanes import WIDTH, aligned_zeros, lane_sum, load, splat, store
from .threads import spread

_SECONDS_PER_PLANE = 2e-9  # forwards and backwards, for one block of columns


class _Tables(NamedTuple):
    planes: np.ndarray  # i and j, for one axis after another
    bounds: np.ndarray  # where each axis starts among them
    row_starts: np.ndarray  # H, as a CSR matrix
    columns: np.ndarray
    entries: np.ndarray


@inline
def _rotate(tables: _Tables, axis: int, cosine: float, sine: float, state: np.ndarray) -> None:
    for plane in range(tables.bounds[axis], tables.bounds[axis + 1]):
        i, j = tables.planes[plane, 0], tables.planes[plane, 1]
        a, b = load(state, i), load(state, j)
        store(state, i, cosine * a - sine * b)
        store(state, j, sine * a + cosine * b)


@inline
def _slope(tables: _Tables, axis: int, state: np.ndarray, adjoint: np.ndarray) -> float:
    """The slope of the energy for a rotation about this axis, here."""
    rising = falling = splat(0)
    for plane in range(tables.bounds[axis], tables.bounds[axis + 1]):
        i, j = tables.planes[plane, 0], tables.planes[plane, 1]
        rising += load(adjoint, j) * load(state, i)
        falling += load(adjoint, i) * load(state, j)
    return lane_sum(rising - falling)


@inline
def _undo(
    tables: _Tables, axis: int, cosine: float, sine: float, state: np.ndarray, adjoint: np.ndarray
) -> float:
    """Undo a rotation on ψ and λ, and return its slope, in one pass."""
    rising = falling = splat(0)
    for plane in range(tables.bounds[axis], tables.bounds[axis + 1]):
        i, j = tables.planes[plane, 0], tables.planes[plane, 1]
        a, b, c, d = load(state, i), load(state, j), load(adjoint, i), load(adjoint, j)
        rising += d * a
        falling += c * b
        store(state, i, cosine * a + sine * b)
        store(state, j, cosine * b - sine * a)
        store(adjoint, i, cosine * c + sine * d)
        store(adjoint, j, cosine * d - sine * c)
    return lane_sum(rising - falling)


@bare_kernel
def _descend(
    tables: _Tables,
    axes: np.ndarray,
    turns: np.ndarray,
    probes: np.ndarray,
    start: np.ndarray,
    weights: np.ndarray,
    work: np.ndarray,
    out: np.ndarray,
    first_block: int,
    end_block: int,
) -> None:
    """Fill a row of ``out`` for each block: the energy, each angle's slope, then the probes'."""
    num_axes = len(tables.bounds) - 1
    state, adjoint = work[0], work[1]
    for block in range(first_block, end_block):
        for row in range(len(state)):
            store(state, row, load(start[block], row))
        for k in range(len(axes)):
            _rotate(tables, axes[k], turns[k].real, turns[k].imag, state)
        energy = splat(0)
        for row in range(len(state)):
            image = splat(0)
            for entry in range(tables.row_starts[row], tables.row_starts[row + 1]):
                image += tables.entries[entry] * load(state, tables.columns[entry])
            image *= load(weights[block], row)
            store(adjoint, row, image)
            energy += image * load(state, row)
        out[block, 0] = lane_sum(energy)

        probe = len(probes) - 1
        for done in range(len(axes), -1, -1):
            if probe >= 0 and probes[probe] == done:
                first = 1 + len(axes) + probe * num_axes
                for axis in range(num_axes):
                    out[block, first + axis] = _slope(tables, axis, state, adjoint)
                probe -= 1
            if done:
                turn = turns[done - 1]
                out[block, done] = _undo(
                    tables, axes[done - 1], turn.real, turn.imag, state, adjoint
                )


@bare_kernel
def _advance(
    tables: _Tables, axes: np.ndarray, turns: np.ndarray, states: np.ndarray, first: int, end: int
) -> None:
    for block in range(first, end):
        for k in range(len(axes)):
            _rotate(tables, axes[k], turns[k].real, turns[k].imag, states[block])


def _in_blocks(matrix: np.ndarray) -> np.ndarray:
    """Return a matrix as (block, row, lane), padded with columns of zeros."""
    blocks = aligned_zeros(math.ceil(matrix.shape[1] / WIDTH), len(matrix))
    for number, block in enumerate(blocks):
        part = matrix[:, number * WIDTH : (number + 1) * WIDTH]
        block[:, : part.shape[1]] = part
    return blocks


class PlaneRotations:
    """A real symmetric H, and the axes that a sequence of rotations may use.

    Args:
        planes: For each axis, an array with a row (i, j) for each of its planes.
        matrix: H.
    """

    def __init__(self, planes: Sequence[np.ndarray], matrix: sparse.csr_array) -> None:
        bounds = np.cumsum([0, *map(len, planes)])
        self.tables = _Tables(
            np.concatenate([np.empty((0, 2)), *planes]).astype(np.uint32),
            bounds.astype(np.uint32),
            matrix.indptr.astype(np.uint32),
            matrix.indices.astype(np.uint32),
            np.ascontiguousarray(matrix.data, float),
        )
        self.seconds_per_rotation = _SECONDS_PER_PLANE * bounds[-1] / max(len(planes), 1)

    def advance(self, axes: np.ndarray, angles: np.ndarray, start: np.ndarray) -> np.ndarray:
        """Return the columns of ``start`` after the rotations about these axes, in order."""
        states, turns = _in_blocks(start), np.exp(0.5j * angles)

        def task(first: int, end: int) -> None:
            _advance(self.tables, axes, turns, states, first, end)

        spread(task, len(states), self.seconds_per_rotation * len(axes) * len(states) / 3)
        return states.transpose(1, 0, 2).reshape(len(start), -1)[:, : start.shape[1]]


class WeightedEnergy:
    """``Σ weights × ψ × Hψ``, entry by entry, where ψ is ``start`` after some rotations.

    No plane and no entry of H may join two rows whose weights differ.
    """

    def __init__(self, rotations: PlaneRotations, start: np.ndarray, weights: np.ndarray) -> None:
        self._rotations = rotations
        self._start, self._weights = _in_blocks(start), _in_blocks(weights)
        self._work = aligned_zeros(2, len(start))

    def __call__(self, axes: np.ndarray, angles: np.ndarray, probes: np.ndarray) -> np.ndarray:
        """Return the energy, its slope by each angle, and at each probe its slope for every axis.

        Args:
            axes: The number of each rotation's axis.
            angles: Their angles.
            probes: Ascending places for a new rotation, as the number of those before it.

        Returns:
            Those three, one after another in a flat array.
        """
        tables, turns = self._rotations.tables, np.exp(0.5j * angles)
        num_slopes = len(axes) + len(probes) * (len(tables.bounds) - 1)
        out = np.empty((len(self._start), 1 + num_slopes))

        def task(first: int, end: int) -> None:
            work = aligned_zeros(*self._work.shape[:2]) if first else self._work
            _descend(tables, axes, turns, probes, self._start, self._weights, work, out, first, end)

        spread(task, len(out), self._rotations.seconds_per_rotation * num_slopes * len(out))
        return out.sum(axis=0)
