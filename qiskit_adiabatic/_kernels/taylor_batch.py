"""The steps of :mod:`.taylor` for a batch of small systems, with one sample in each lane.

Each lane has its own time, pieces and step, so samples need nothing in common but the operators.
Only the order of a step's series is shared.
"""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from . import bare_kernel
from .lanes import WIDTH, aligned_zeros, lane_sum, load, splat, store
from .matrices import Rows
from .taylor import (
    HOPELESS,
    MAX_ORDER,
    NEGLIGIBLE,
    Motion,
    find_pieces,
    good_peak,
    longest,
    next_step,
    still_owed,
)

GROUP = WIDTH  # samples are grouped by this number, so a batch is best cut at its multiples
_WORK_BETWEEN_CHECKS = 2**21  # steps times entries; then Python gets a chance to see Ctrl-C


class Batch(NamedTuple):
    """What differs between the samples, each of which has a row."""

    firsts: np.ndarray  # the first piece of each function
    durations: np.ndarray
    times: np.ndarray  # when to record the state, from 0 to 1
    initial: np.ndarray  # the state, as floats
    out: np.ndarray  # receives the state at each time, as floats


class _Lanes(NamedTuple):
    """The progress of one group of samples. The last axis of most arrays runs over the lanes."""

    clock: np.ndarray  # rows: the time, the step's end, and three that `_localize` needs
    cursors: np.ndarray
    local: np.ndarray  # the c_kj
    largest: np.ndarray  # their magnitudes, as a bound for all lanes
    lengths: np.ndarray
    sizes: np.ndarray
    vectors: np.ndarray  # the state, the sum of the series, and a ring of the latest v_n
    mixed: np.ndarray  # sum_j c_kj v_(n-j), for one k after another


def run_batch(
    rows: Rows, motion: Motion, batch: Batch, error_rate: float, step: float
) -> Iterator[int]:
    """Evolve every sample, pausing now and then.

    Args:
        rows: The matrices ``-i A_k`` side by side, as they act on complex vectors seen as floats.
        motion: The ``f_k`` of all the samples.
        batch: The samples.
        error_rate: The error allowed per unit of time.
        step: The first step size to try.

    Yields:
        The number of samples that are done.

    Raises:
        RuntimeError: If a step became too small to move the time.
    """
    count, length, size = len(motion.norms), motion.coeffs.shape[1], batch.initial.shape[1]
    lanes = _Lanes(
        aligned_zeros(5),
        np.zeros((WIDTH, count), np.intp),
        aligned_zeros(count, length),
        np.zeros((count, length)),
        np.zeros(count, np.intp),
        np.zeros(MAX_ORDER + 1),
        aligned_zeros(length + 3, size),
        aligned_zeros(count * size),
    )
    budget = 1 + _WORK_BETWEEN_CHECKS // (len(rows.values) + count * length * size)
    resume = partial(_run, rows, motion, batch, lanes, error_rate, step, budget)
    first, point = 0, -1
    while first < len(batch.durations):
        first, point, step = resume(first, point, step)
        if not step:
            raise RuntimeError(f"H(t) is too large for a step to resolve, near sample {first}.")
        yield min(first, len(batch.durations))


@bare_kernel
def _run(
    rows: Rows,
    motion: Motion,
    batch: Batch,
    lanes: _Lanes,
    error_rate: float,
    first_step: float,
    budget: int,
    first: int,
    point: int,
    step: float,
) -> tuple[int, int, float]:
    """Go on with the group that begins at sample ``first``, towards its time number ``point``."""
    num_samples, state = len(batch.durations), lanes.vectors[0]
    while first < num_samples and budget:
        if point < 0:
            for lane in range(WIDTH):
                sample = min(first + lane, num_samples - 1)  # spare lanes repeat the last sample
                lanes.clock[0, lane] = 0.0
                for k in range(len(motion.norms)):
                    lanes.cursors[lane, k] = batch.firsts[sample, k]
                for i in range(len(state)):
                    state[i, lane] = batch.initial[sample, i]
            point, step = 0, first_step

        mean, most = _localize(motion, batch, lanes, first, point, step, error_rate)
        if most:
            # No lane errs by more than this, and the mean steps add up to 1.
            allowed = error_rate * mean
            order, peak = _expand(rows, motion.norms, lanes, allowed)
            budget -= 1
            if order < 0:
                step = most / 2
                if 1 + step == 1:
                    return first, point, 0.0
                continue
            step = next_step(step, most, order, peak, allowed)
            for i in range(len(state)):
                store(state, i, load(lanes.vectors[1], i))
            store(lanes.clock, 0, load(lanes.clock, 1))
            continue

        for lane in range(min(WIDTH, num_samples - first)):
            for i in range(len(state)):
                batch.out[first + lane, point, i] = state[i, lane]
        point += 1
        if point == batch.times.shape[1]:
            first, point = first + WIDTH, -1
    return first, point, step


@bare_kernel
def _localize(
    motion: Motion,
    batch: Batch,
    lanes: _Lanes,
    first: int,
    point: int,
    step: float,
    error_rate: float,
) -> tuple[float, float]:
    """Choose each lane's step and work out its ``c_kj``; return the mean and the longest step."""
    clock, (count, length) = lanes.clock, lanes.largest.shape
    mean = most = 0.0
    for lane in range(WIDTH):
        sample = min(first + lane, len(batch.durations) - 1)
        t = end = clock[0, lane]
        if t < batch.times[sample, point]:
            end = find_pieces(motion, lanes.cursors[lane], t)
            end = min(end, t + step, batch.times[sample, point])
        clock[1, lane] = end
        clock[2, lane] = (end - t) * batch.durations[sample]
        mean += (end - t) / WIDTH
        most = max(most, end - t)
    for k in range(count):
        c = lanes.local[k]
        for lane in range(WIDTH):
            piece = lanes.cursors[lane, k]
            width = motion.stops[piece] - motion.starts[piece]
            clock[3, lane] = (clock[0, lane] - motion.starts[piece]) / width
            clock[4, lane] = (clock[1, lane] - clock[0, lane]) / width
            for j in range(length):
                c[j, lane] = motion.coeffs[piece, j]
        factor, offset, ratio = load(clock, 2), load(clock, 3), load(clock, 4)
        small = NEGLIGIBLE * error_rate * mean / (count * motion.norms[k])
        lanes.lengths[k] = 0
        for j in range(length):
            shifted = load(c, length - 1)
            for i in range(length - 2, j - 1, -1):
                shifted = load(c, i) + offset * shifted
                store(c, i, shifted)
            scaled = factor * shifted
            store(c, j, scaled)
            factor = factor * ratio
            lanes.largest[k, j] = lane_sum(scaled * scaled) ** 0.5
            if lanes.largest[k, j] > small:
                lanes.lengths[k] = j + 1
    return mean, most


@bare_kernel
def _expand(rows: Rows, norms: np.ndarray, lanes: _Lanes, allowed: float) -> tuple[int, float]:
    """Do :func:`.taylor.expand` for the state in every lane."""
    state, total, ring = lanes.vectors[0], lanes.vectors[1], lanes.vectors[2:]
    size, depth = len(state), longest(lanes.lengths) + 1
    for i in range(size):
        store(total, i, load(state, i))
        store(ring, i, load(state, i))
    lanes.sizes[0] = 1.0
    n, peak, limit = 0, 0.0, HOPELESS * good_peak(allowed)
    error = np.inf
    while not error <= allowed:
        if n == MAX_ORDER or not peak < limit:
            return -1, peak
        for k in range(len(norms)):
            length = min(lanes.lengths[k], n + 1)
            _mix(ring, depth, n % depth, lanes.local[k], length, lanes.mixed[k * size :])
        n += 1
        term, squares = ring[n % depth], splat(0.0)
        for i in range(size):
            image = splat(0.0)
            for entry in range(rows.firsts[i], rows.firsts[i + 1]):
                image = image + rows.values[entry] * load(lanes.mixed, rows.columns[entry])
            image = image * (1 / n)
            store(term, i, image)
            store(total, i, load(total, i) + image)
            squares = squares + image * image
        error = lanes.sizes[n] = lane_sum(squares) ** 0.5
        peak = max(peak, error)
        if error <= allowed:
            error += still_owed(lanes.largest, lanes.lengths, norms, lanes.sizes, n)
    return n, peak


@bare_kernel
def _mix(
    ring: np.ndarray, depth: int, newest: int, coeffs: np.ndarray, length: int, out: np.ndarray
) -> None:
    """Set ``out = sum_j coeffs[j] v_(n-j)``, where ``v_n`` is the ring's newest vector."""
    size = ring.shape[1]
    for i in range(0, size, 2):
        real, imaginary, slot = splat(0.0), splat(0.0), newest
        for j in range(length):
            c = load(coeffs, j)
            real = real + c * load(ring, slot * size + i)
            imaginary = imaginary + c * load(ring, slot * size + i + 1)
            slot = slot - 1 if slot else depth - 1
        store(out, i, real)
        store(out, i + 1, imaginary)
