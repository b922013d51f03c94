"""Tracks under the Lindblad equation and their gradients, with one sample in each vector lane.

Hermitian matrices are real vectors here, and ``a × b`` stands for their commutator, given by a
table of structure constants. While a rotation by θ about m runs for the time T, with s going from
0 to 1 at the speed v(s), the Hamiltonian's vector h and the state's vector r obey

    h' = θ v m × h,        r' = (T h + c θ v m) × r + T A r,

where A holds all that stands still in the laboratory, and c is 1 under counterdiabatic driving
and otherwise 0. The ground space's projector turns like h. Adaptive Dormand-Prince steps of order
eight solve this.

The way back adds the costate λ, the torque Q on all later Hamiltonians, and two integrals:

    λ' = (T h + c θ v m) × λ - T Aᵀ λ,        Q' = θ v m × Q - T h × (r × λ),
    dL/d(θ m) = ∫ v (Q + c r × λ) ds,        dL/dT = ∫ h · (r × λ) + λ · A r ds.

Running r backwards amplifies errors as fast as it decayed, so r is reset from checkpoints.
"""

import math
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.integrate import DOP853

from . import bare_kernel, inline
from .blocks import from_blocks, to_blocks
from .lanes import WIDTH, Lanes, aligned_zeros, load, splat, sqrt, store
from .threads import spread

_STAGES = DOP853.n_stages
# A row for each stage, then the solution, then the two embedded estimates of the error.
_WEIGHTS = np.vstack([DOP853.A, DOP853.B, DOP853.E5[:_STAGES], DOP853.E3[:_STAGES]])
_NODES = np.array(DOP853.C)

_DECAY_PER_CHECKPOINT = 3.0  # errors grow by at most e³ on the way back
_OVERSTATEMENT = 10.0  # the estimate is of lower order; in trials it was 70 or more times the error
_BACKWARD_SLACK = 10.0  # a gradient may be this much less accurate than its value
_ROUNDING = 1e-16  # of one step
_ENTRY_SECONDS = 3e-8  # measured, for one entry of the tables over a radian, in one block
_MAX_CALL_SECONDS = 0.1  # of one block, so that Ctrl-C is seen


class Generator(NamedTuple):
    """The constant parts of the equations.

    Attributes:
        triples: Rows ``(a, b, c)`` with ``a < b`` ...
        constants: ... for which ``(x × y)[c]`` gains ``constant (x[a] y[b] - x[b] y[a])``.
        pairs: The rows and columns of the entries of A ...
        rates: ... and those entries.
        edges: Where the polynomials of v start, and then 1.
        speeds: Their coefficients, with the highest power first, one column for each.
        driving: The number c.
    """

    triples: np.ndarray
    constants: np.ndarray
    pairs: np.ndarray
    rates: np.ndarray
    edges: np.ndarray
    speeds: np.ndarray
    driving: float


@inline
def _speed(generator: Generator, s: float) -> float:
    piece = 0
    while piece + 2 < len(generator.edges) and generator.edges[piece + 1] <= s:
        piece += 1
    value = 0.0
    for power in range(len(generator.speeds)):
        value = value * (s - generator.edges[piece]) + generator.speeds[power, piece]
    return value


@inline
def _add(vector: np.ndarray, row: int, value: Lanes) -> None:
    store(vector, row, load(vector, row) + value)


@inline
def _add_cross(
    generator: Generator, factor: Lanes, x: np.ndarray, y: np.ndarray, out: np.ndarray
) -> None:
    """Add ``factor x × y``."""
    triples = generator.triples
    for entry in range(len(triples)):
        a, b = triples[entry, 0], triples[entry, 1]
        area = load(x, a) * load(y, b) - load(x, b) * load(y, a)
        _add(out, triples[entry, 2], generator.constants[entry] * factor * area)


@bare_kernel
def _slope(
    generator: Generator,
    speed: float,
    angles: np.ndarray,
    durations: np.ndarray,
    y: np.ndarray,
    spare: np.ndarray,
    out: np.ndarray,
) -> None:
    """Write the derivative by s of (r, h, projector), or on the way back of (r, h, λ, Q, ...).

    The first third of ``spare`` holds m.
    """
    size, zero, one = len(spare) // 3, splat(0.0), splat(1.0)
    axis, field, torque = spare[:size], spare[size : 2 * size], spare[2 * size :]
    turning, duration = speed * load(angles, 0), load(durations, 0)
    r, h, third = y[:size], y[size : 2 * size], y[2 * size : 3 * size]
    for row in range(len(out)):
        store(out, row, zero)
    for a in range(size):
        store(field, a, duration * load(h, a) + generator.driving * turning * load(axis, a))
    _add_cross(generator, one, field, r, out)
    _add_cross(generator, turning, axis, h, out[size:])
    for entry in range(len(generator.rates)):
        i, j = generator.pairs[entry, 0], generator.pairs[entry, 1]
        _add(out, i, generator.rates[entry] * duration * load(r, j))
    if len(y) == 3 * size:
        _add_cross(generator, turning, axis, third, out[2 * size :])
        return

    costate, later = third, y[3 * size : 4 * size]
    for a in range(size):
        store(torque, a, zero)
    _add_cross(generator, one, r, costate, torque)
    _add_cross(generator, one, field, costate, out[2 * size :])
    _add_cross(generator, turning, axis, later, out[3 * size :])
    _add_cross(generator, duration, torque, h, out[3 * size :])
    by_duration = zero
    for entry in range(len(generator.rates)):
        i, j = generator.pairs[entry, 0], generator.pairs[entry, 1]
        pulled = -generator.rates[entry] * load(costate, i)
        _add(out, 2 * size + j, duration * pulled)
        by_duration += pulled * load(r, j)
    for a in range(size):
        by_duration -= load(h, a) * load(torque, a)
        store(out, 4 * size + a, -speed * (load(later, a) + generator.driving * load(torque, a)))
    store(out, 5 * size, by_duration)


@bare_kernel
def _combine(weights: np.ndarray, step: float, slopes: np.ndarray, out: np.ndarray) -> None:
    """Add ``step Σ weights[j] slopes[j]``."""
    for j in range(len(weights)):
        if weights[j]:
            factor = step * weights[j]
            for row in range(len(out)):
                _add(out, row, factor * load(slopes, j * len(out) + row))


@inline
def _copy(source: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(out)):
        store(out, row, load(source, row))


@inline
def _squared_norm(weights: np.ndarray, step: float, slopes: np.ndarray, spare: np.ndarray) -> Lanes:
    total = splat(0.0)
    for row in range(len(spare)):
        store(spare, row, total)
    _combine(weights, step, slopes, spare)
    for row in range(len(spare)):
        total += load(spare, row) * load(spare, row)
    return total


@bare_kernel
def _advance(
    generator: Generator,
    weights: np.ndarray,
    nodes: np.ndarray,
    axes: np.ndarray,
    angles: np.ndarray,
    durations: np.ndarray,
    begin: float,
    end: float,
    tolerance: float,
    states: np.ndarray,
    slopes: np.ndarray,
    spare: np.ndarray,
    first: int,
    stop: int,
) -> None:
    """Take blocks from one s to another, with an error of ``tolerance`` for each unit of s."""
    num_stages = len(nodes)
    trial, sense = slopes[num_stages], math.copysign(1.0, end - begin)
    margin = 1e-12 * abs(end - begin)  # v is never asked beyond a jump at either end
    low, high = min(begin, end) + margin, max(begin, end) - margin
    for block in range(first, stop):
        model, y = block // (len(states) // len(axes)), states[block]
        angle, duration = angles[block, 0], durations[block, 0]
        for a in range(axes.shape[1]):
            store(spare, a, splat(axes[model, a]))
        rate = 1.0
        for lane in range(WIDTH):
            rate = max(rate, duration[lane] + abs(angle[lane]))
        s, wanted = begin, 6 * tolerance ** (1 / 8) / rate
        while s != end:
            num_left = math.ceil(abs(end - s) / wanted)
            step = (end - s) / num_left
            for i in range(num_stages):
                _copy(y, trial)
                _combine(weights[i, :i], step, slopes, trial)
                speed = _speed(generator, min(max(s + nodes[i] * step, low), high))
                _slope(generator, speed, angle, duration, trial, spare, slopes[i])
            fifth = _squared_norm(weights[num_stages + 1], step, slopes, trial)
            third = _squared_norm(weights[num_stages + 2], step, slopes, trial)
            store(trial, 0, fifth / sqrt(fifth + 0.01 * third + 1e-300))  # Hairer's estimate
            error = 1e-300
            for lane in range(WIDTH):
                error = max(error, trial[0, lane])
            room = (tolerance * abs(step) + _ROUNDING) / error
            if room >= 1 or s + step == s:
                _combine(weights[num_stages], step, slopes, y)
                s = end if num_left == 1 else s + step
            wanted = sense * step * min(4.0, max(0.2, 0.9 * room ** (1 / 8)))
            wanted = max(wanted, 4 * _ROUNDING)


class OpenTracks:
    """A batch of runs, kept so that it can be retraced. The vectors h and m should be of order one.

    Args:
        generator: The constant parts of the equations.
        corners: Values of s, from 0 to 1, between which v is smooth.
        decay: A bound on the rate at which A damps any vector.
        start: ``(3, size, 1 or samples)``: the first r, h and projector.
        axes: ``(models, rotations, size)``.
        angles: ``(models, rotations, samples)``.
        durations: The same shape.
        tolerance: The error allowed in a whole run.
        keeps_checkpoints: Whether :meth:`retrace` will be called.
        report: Is told of each fraction of a rotation that has been done, both ways.

    Attributes:
        ends: ``(models, 3, size, samples)``: the last r, h and projector.
    """

    def __init__(
        self,
        generator: Generator,
        corners: np.ndarray,
        decay: float,
        start: np.ndarray,
        axes: np.ndarray,
        angles: np.ndarray,
        durations: np.ndarray,
        tolerance: float,
        keeps_checkpoints: bool,
        report: Callable[[float], object],
    ) -> None:
        self._report = report
        num_models, num_rotations, num_samples = angles.shape
        self._generator, self._size = generator, axes.shape[2]
        self._tolerance = _OVERSTATEMENT * tolerance / max(num_rotations, 1)
        self._legs = []
        radian = _ENTRY_SECONDS * (len(generator.constants) + len(generator.rates) + 4 * self._size)
        for k in range(num_rotations):
            longest = durations[:, k].max()
            seconds = radian * (1 + longest * (1 + decay) + abs(angles[:, k]).max())
            num_parts = max(longest * decay / _DECAY_PER_CHECKPOINT, seconds / _MAX_CALL_SECONDS)
            cuts = np.union1d(corners, np.linspace(0, 1, 1 + math.ceil(num_parts)))
            inputs = axes[:, k].copy(), to_blocks(angles[:, [k]]), to_blocks(durations[:, [k]])
            self._legs.append((inputs, cuts.tolist(), seconds))

        rows = start.reshape(3 * self._size, -1)
        states = to_blocks(np.broadcast_to(rows, (num_models, len(rows), num_samples)))
        self._checkpoints = []
        for inputs, cuts, seconds in self._legs:
            for begin, end in pairwise(cuts):
                self._advance(inputs, begin, end, self._tolerance, states, seconds)
                if keeps_checkpoints:
                    self._checkpoints.append(states[:, : self._size].copy())
        self.ends = from_blocks(states, num_samples).reshape(num_models, 3, self._size, num_samples)

    def _advance(
        self,
        inputs: tuple,
        begin: float,
        end: float,
        tolerance: float,
        states: np.ndarray,
        seconds: float,
    ) -> None:
        kernel = partial(
            _advance, self._generator, _WEIGHTS, _NODES, *inputs, begin, end, tolerance
        )

        def task(first: int, stop: int) -> None:
            slopes = aligned_zeros(_STAGES + 1, states.shape[1])
            kernel(states, slopes, aligned_zeros(3 * self._size), first, stop)

        spread(task, len(states), len(states) * seconds * abs(end - begin))
        self._report(abs(end - begin))

    def retrace(self, costates: np.ndarray, torques: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Differentiate a loss.

        Args:
            costates: The last λ, as ``(models, size, samples)``.
            torques: The last Q, in the same shape.

        Returns:
            The slopes by each ``θ m``, as ``(models, rotations, size, samples)``, and by each T.
        """
        num_models, size, num_samples = costates.shape
        # Each sample's equations are linear in λ and Q, and the tolerance is meant for unit size.
        scales = np.sqrt((costates**2 + torques**2).sum(axis=1, keepdims=True)) + 1e-300
        carried = self.ends[:, 0], self.ends[:, 1], costates / scales, torques / scales
        integrals = np.zeros((num_models, size + 1, num_samples))
        states = to_blocks(np.concatenate([*carried, integrals], axis=1))
        slopes = np.empty((num_models, len(self._legs), size + 1, num_samples))
        checkpoints = reversed(self._checkpoints)
        for k, (inputs, cuts, seconds) in reversed(list(enumerate(self._legs))):
            states[:, 4 * size :] = 0
            for begin, end in pairwise(reversed(cuts)):
                states[:, :size] = next(checkpoints)
                tolerance = _BACKWARD_SLACK * self._tolerance
                self._advance(inputs, begin, end, tolerance, states, 2 * seconds)
            slopes[:, k] = scales * from_blocks(states[:, 4 * size :], num_samples)
        return slopes[:, :, :size], slopes[:, :, size]
