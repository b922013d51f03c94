"""Metropolis sweeps of imaginary-time paths, one chain in each lane.

Paths have shape ``(slices + 1, dim, WIDTH)``, and the last point of a periodic path repeats its
first. Positions are in units of the table's spacing. The table holds the potential's action per
link, and is huge on its border.
"""

import numpy as np

from . import inline, kernel
from .lanes import WIDTH, Lanes, load, rint, splat, store
from .random_lanes import exponential, if_below, neighbours, normals, uniform


@inline
def _between(left: Lanes, right: Lanes, part: Lanes) -> Lanes:
    return left + part * (right - left)


@inline
def _clip(x: Lanes, size: int) -> Lanes:
    return if_below(x, 0.0, if_below(x - (size - 1.001), x, size - 1.001))


@inline
def _along(table: np.ndarray, knot: Lanes, shift: int, part: Lanes) -> Lanes:
    left, right = neighbours(table, knot, shift)
    return _between(left, right, part)


@inline
def _lookup(table: np.ndarray, path: np.ndarray, first: int, second: int) -> Lanes:
    """Interpolate the table midway between two points of a path."""
    dim, size = table.ndim, len(table)
    knot = x = y = z = splat(0.0)
    for axis in range(dim):
        place = 0.5 * (load(path, first * dim + axis) + load(path, second * dim + axis))
        place = _clip(place, size)
        whole = rint(place - 0.5)
        knot, x, y, z = knot * size + whole, y, z, place - whole
    value = _along(table, knot, 0, z)
    if dim > 1:
        value = _between(value, _along(table, knot, size, z), y)
    if dim > 2:
        far = _between(_along(table, knot, size**2, z), _along(table, knot, size**2 + size, z), y)
        value = _between(value, far, x)
    return value


@inline
def _offer(
    table: np.ndarray, midpoint: bool, state: tuple, low: int, high: int, allowance: Lanes
) -> Lanes:
    """Adopt the trial's points ``low`` to ``high`` where the action rises less than is allowed."""
    path, links, trial, trial_links = state
    excess = 0.0 - allowance
    previous = _lookup(table, trial, low, low)
    for i in range(low, high):
        value = _lookup(table, trial, i + 1 - midpoint, i + 1)
        link = value if midpoint else 0.5 * (previous + value)
        store(trial_links, i, link)
        excess += link - load(links, i)
        previous = value
    for i in range(low, high):
        store(links, i, if_below(excess, load(trial_links, i), load(links, i)))
    for i in range(low * table.ndim, (high + 1) * table.ndim):
        store(path, i, if_below(excess, load(trial, i), load(path, i)))
    return if_below(excess, 1.0, 0.0)


@inline
def _turn(rows: np.ndarray, spare: np.ndarray, period: int, cut: int, count: int) -> None:
    """Turn a ring of rows so that it starts at ``cut``."""
    for i in range(period):
        store(spare, i, load(rows, i + cut - period * (i + cut >= period)))
    for i in range(count):
        store(rows, i, load(spare, i - period * (i >= period)))


@inline
def _redraw(state: tuple, step: np.ndarray, dim: int, fixed: int, end: int, free: bool) -> None:
    """Sum the noise that the trial holds into a walk from point ``fixed``, or into a bridge."""
    path, trial = state[0], state[2]
    links, way = abs(end - fixed), 1 if end > fixed else -1
    for axis in range(dim):
        x = load(path, fixed * dim + axis)
        store(trial, fixed * dim + axis, x)
        for i in range(1, links + 1):
            x += step[axis] * load(trial, (fixed + way * i) * dim + axis)
            store(trial, (fixed + way * i) * dim + axis, x)
        if not free:
            miss = (load(path, end * dim + axis) - x) * (1 / links)
            for i in range(1, links + 1):
                row = (fixed + way * i) * dim + axis
                store(trial, row, load(trial, row) + i * miss)


@inline
def _jump(table: np.ndarray, jumps: tuple, state: tuple, states: np.ndarray) -> Lanes:
    """Move the trial path to a new centre, mirrored at random; return the move's log odds."""
    log_odds, cumulative, quantiles = jumps
    path, _, trial, spare = state
    dim, size, slices = table.ndim, len(table), len(path) - 1
    store(spare, 0, uniform(states, 0))
    for lane in range(WIDTH):
        knot = quantiles[int(spare[0, lane] * len(quantiles))]
        knot += cumulative[knot] <= spare[0, lane]
        while cumulative[knot] <= spare[0, lane]:
            knot += 1
        spare[0, lane] = knot
    rest, old = load(spare, 0), splat(0.0)
    for axis in range(dim):
        centre = 0.5 * (load(path, slices * dim + axis) - load(path, axis))
        for i in range(slices):
            centre += load(path, i * dim + axis)
        centre *= 1 / slices
        old = old * size + rint(_clip(centre, size))
        stride = size ** (dim - 1 - axis)
        place = rint((rest + 0.5) / stride - 0.5)
        rest -= place * stride
        draw = 2.0 * uniform(states, 0) - 1.0
        sign = if_below(draw, -1.0, 1.0)
        shift = place - 0.5 + sign * (draw - centre)
        for i in range(axis, (slices + 1) * dim, dim):
            store(trial, i, shift + sign * load(path, i))
    return neighbours(log_odds, old, 0)[0] - neighbours(log_odds, load(spare, 0), 0)[0]


@kernel
def run_chains(
    states: np.ndarray,
    path: np.ndarray,
    table: np.ndarray,
    jumps: tuple[np.ndarray, np.ndarray, np.ndarray],
    step: np.ndarray,
    periodic: bool,
    midpoint: bool,
    length: int,
    sweeps: int,
    out: np.ndarray,
    counts: np.ndarray,
    work: np.ndarray,
) -> None:
    """Advance the paths by ``sweeps`` sweeps for each ``out[:, :, i]``, which spans ±1/2.

    A sweep cuts a path at random into stretches of ``length`` links, and redraws each with the
    spread ``step`` per link. Every other one then offers the whole path a centre drawn from
    ``jumps``. These moves are exact for the kinetic action, so only the potential decides. The
    accepted fractions of the two kinds are added to the rows of ``counts``. ``work`` is three
    arrays of zeros, each a row longer than the paths.
    """
    dim, slices, rows = table.ndim, len(path) - 1, out.shape[2]
    trial = work[0]
    state = path, work[1], trial, work[2]
    for i in range((slices + 1) * dim):
        store(trial, i, load(path, i))
    _offer(table, midpoint, state, 0, slices, splat(np.inf))
    staged = jumped = splat(0.0)
    for row in range(rows):
        for sweep in range(sweeps):
            store(trial, 0, uniform(states, 0))
            cut = int(trial[0, 0] * (slices if periodic else length))
            if periodic:
                _turn(path, trial, slices * dim, cut * dim, (slices + 1) * dim)
                _turn(state[1], state[3], slices, cut, slices)
            for i in range(0, (slices + 1) * dim, 2):
                first, second = normals(states)
                store(trial, i, first)
                store(trial, i + 1, second)
            for start in range(0 if periodic else cut + 1 - length, slices, length):
                low, high = max(start, 0), min(start + length, slices)
                fixed, end = (high, low) if start < 0 else (low, high)
                _redraw(state, step, dim, fixed, end, high - low < length and not periodic)
                accepted = _offer(table, midpoint, state, low, high, exponential(states))
                staged += accepted * (high - low)
            if sweep % 2 == 0:
                allowance = _jump(table, jumps, state, states) + exponential(states)
                jumped += _offer(table, midpoint, state, 0, slices, allowance)
        for axis in range(dim):
            for i in range(slices + 1):
                scaled = load(path, i * dim + axis) * (1 / (len(table) - 1)) - 0.5
                store(out, (axis * (slices + 1) + i) * rows + row, scaled)
    store(counts, 0, load(counts, 0) + staged * (1 / (slices * sweeps)))
    store(counts, 1, load(counts, 1) + jumped * (1 / ((sweeps + 1) // 2)))
