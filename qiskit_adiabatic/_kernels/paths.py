"""Metropolis sweeps of imaginary-time paths in a tabulated potential, one chain in each lane.

Inside the kernels a path has a row of lanes for each point and coordinate, in that order, and the
last point of a periodic path repeats its first. Positions are in units of the table's spacing.
The table's outermost knots are a border: its box runs from 1/2 to ``len(table) − 3/2``.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from . import bare_kernel, inline
from .chain_blocks import in_blocks, lane_seeds, pointwise
from .lanes import WIDTH, Lanes, aligned_zeros, load, rint, splat, store
from .random_lanes import exponential, if_below, minus_log, neighbours, normals, uniform

_FORBIDDEN = 1e30  # the action of a path that crosses a wall
_LAST_CELL = 1.001  # how far before the table's end a look-up stops, so that it has a right knot
_DEVIATIONS = 8.0  # of a free walk, beyond which an image of a point on a ring is never reached


class Grid(NamedTuple):
    """Where a table's knots lie, and what bounds its box. Each array has one entry per axis."""

    origin: np.ndarray
    spacing: np.ndarray
    is_angle: np.ndarray
    has_low_wall: np.ndarray
    has_high_wall: np.ndarray


class Jumps(NamedTuple):
    """A distribution over a table's knots, from which a path is offered a new centre."""

    log_odds: np.ndarray  # with one spare entry, since entries are read in pairs
    cumulative: np.ndarray
    quantiles: np.ndarray  # the knot at each of many evenly spaced probabilities


class Staging(NamedTuple):
    """How paths are moved."""

    step: np.ndarray  # a free particle's spread over one link, on each axis
    lengths: np.ndarray  # of the stretches, in links; successive sweeps take them in turn
    periodic: bool
    midpoint: bool  # whether a link's V is that at its middle, or the mean of those at its ends


class _PathAndTrial(NamedTuple):
    """The present path and a trial, each with the potential's action on every link."""

    path: np.ndarray
    links: np.ndarray
    trial: np.ndarray
    trial_links: np.ndarray


def sweep_paths(
    paths: np.ndarray,
    table: np.ndarray,
    grid: Grid,
    jumps: Jumps,
    sweep: Staging,
    num_draws: int,
    num_sweeps: int,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """Advance Markov chains, and return their paths after every ``num_sweeps`` sweeps.

    A sweep cuts a path at random into stretches, and redraws each as a free particle's. Every
    other sweep then offers the whole path a new centre. These moves are exact for the kinetic
    action, so only the potential and the walls decide.

    Args:
        paths: The present paths, of shape ``(dim, slices + 1, chains)``.
        table: The potential's action per link. It is huge on a border that is not to be reached.
        grid: The table's place in space.
        jumps: The distribution of new centres.
        sweep: The moves.
        num_draws: How many paths to return for each chain.
        num_sweeps: The sweeps between them.
        rng: The source of the chains' seeds.

    Returns:
        Paths of shape ``(dim, slices + 1, num_draws, chains)``, and the accepted fractions of
        stretches of the first length and of jumps.
    """
    dim, points = paths.shape[:2]
    acceptances = []

    def run(block: np.ndarray) -> np.ndarray:
        work = _PathAndTrial(*aligned_zeros(4, points * dim + 1))  # Normal variates come in pairs.
        in_knots = (block.T - grid.origin) / grid.spacing
        work.path[:-1] = in_knots.reshape(WIDTH, -1).T
        out, accepted = aligned_zeros(dim, points, num_draws), np.zeros((2, WIDTH))
        _run_chains(lane_seeds(rng), work, table, grid, jumps, sweep, num_sweeps, out, accepted)
        acceptances.append(accepted.mean(axis=1))
        return out

    return in_blocks(run, paths), np.mean(acceptances, axis=0)


def interpolate(table: np.ndarray, grid: Grid, points: np.ndarray) -> np.ndarray:
    """Return a table's multilinear interpolant at points of shape ``(dim, ...)``."""
    return pointwise(partial(_interpolate, table, grid, aligned_zeros(table.ndim)), points)


def scaled_sums(
    table: np.ndarray,
    grid: Grid,
    batch: np.ndarray,
    centres: np.ndarray,
    factors: np.ndarray,
    signs: np.ndarray,
) -> np.ndarray:
    """Sum a table's interpolant along periodic paths that are scaled about their centres.

    Args:
        table: The values at the knots.
        grid: The table's place in space.
        batch: Paths, of shape ``(dim, slices + 1, paths, chains)``, for a multiple of 8 chains.
        centres: Their centres, of shape ``(dim, paths, chains)``.
        factors: For each scaling, the factor on each axis.
        signs: A weight for each slice.

    Returns:
        The plain sums and the weighted ones, of shape ``(2, len(factors), paths, chains)``.
    """
    slopes = factors / grid.spacing
    fixed_parts = (1 - factors[..., None, None]) * centres - grid.origin[:, None, None]
    offsets = fixed_parts / grid.spacing[:, None, None]
    out = np.empty((2, len(factors), *centres.shape[1:]))
    arrays = np.ascontiguousarray(batch), np.ascontiguousarray(offsets), slopes, signs
    _scaled_sums(table, *arrays, aligned_zeros(len(batch)), out)
    return out


@inline
def _between(left: Lanes, right: Lanes, part: Lanes) -> Lanes:
    return left + part * (right - left)


@inline
def _clip(x: Lanes, size: int) -> Lanes:
    """Keep a place within a table of this size."""
    last = size - _LAST_CELL
    return if_below(x, 0.0, if_below(x - last, x, last))


@inline
def _shortest(difference: Lanes, period: float) -> Lanes:
    """Return the image of a difference of angles that is nearest to zero."""
    return difference - period * rint(difference * (1 / period))


@inline
def _wrap(angle: Lanes, size: int) -> Lanes:
    """Return the image of an angle that lies in the box of a table of this size."""
    middle = (size - 1) / 2
    return middle + _shortest(angle - middle, size - 2)


@inline
def _along(table: np.ndarray, knot: Lanes, shift: int, part: Lanes) -> Lanes:
    """Interpolate along the last axis, from the knot whose flat index is ``knot + shift``."""
    left, right = neighbours(table, knot, shift)
    return _between(left, right, part)


@inline
def _lookup(table: np.ndarray, path: np.ndarray, first: int, second: int) -> Lanes:
    """Interpolate the table midway between two points of a path, which may be the same."""
    dim, size = table.ndim, len(table)
    knot = x = y = z = splat(0.0)
    for axis in range(dim):
        place = 0.5 * (load(path, first * dim + axis) + load(path, second * dim + axis))
        place = _clip(place, size)
        whole = rint(place - 0.5)
        knot = knot * size + whole
        x, y, z = y, z, place - whole  # so z ends as the last axis's fraction, whatever dim is
    value = _along(table, knot, 0, z)
    if dim > 1:
        value = _between(value, _along(table, knot, size, z), y)
    if dim > 2:
        far = _between(_along(table, knot, size**2, z), _along(table, knot, size**2 + size, z), y)
        value = _between(value, far, x)
    return value


@bare_kernel
def _interpolate(
    table: np.ndarray, grid: Grid, point: np.ndarray, points: np.ndarray, out: np.ndarray
) -> None:
    for row in range(len(out)):
        for axis in range(table.ndim):
            x = load(points, axis * len(out) + row)
            store(point, axis, (x - grid.origin[axis]) * (1 / grid.spacing[axis]))
        store(out, row, _lookup(table, point, 0, 0))


@bare_kernel
def _scaled_sums(
    table: np.ndarray,
    batch: np.ndarray,
    offsets: np.ndarray,
    slopes: np.ndarray,
    signs: np.ndarray,
    point: np.ndarray,
    out: np.ndarray,
) -> None:
    """A position x lies at offset + slope x in the table, for each scaling, axis and path."""
    dim, points, num_scalings = table.ndim, batch.shape[1], len(slopes)
    rows = batch.shape[2] * batch.shape[3] // WIDTH
    for row in range(rows):
        for scaling in range(num_scalings):
            plain = weighted = splat(0.0)
            for i in range(points - 1):
                for axis in range(dim):
                    x = load(batch, (axis * points + i) * rows + row)
                    offset = load(offsets, (scaling * dim + axis) * rows + row)
                    store(point, axis, offset + slopes[scaling, axis] * x)
                value = _lookup(table, point, 0, 0)
                plain += value
                weighted += signs[i] * value
            store(out, scaling * rows + row, plain)
            store(out, (num_scalings + scaling) * rows + row, weighted)


@inline
def _offer(
    table: np.ndarray, midpoint: bool, work: _PathAndTrial, low: int, high: int, allowance: Lanes
) -> Lanes:
    """Adopt the trial's points ``low`` to ``high`` where the action rises less than is allowed."""
    path, links, trial, trial_links = work
    excess = 0.0 - allowance
    previous = _lookup(table, trial, low, low)
    for i in range(low, high):
        value = _lookup(table, trial, i if midpoint else i + 1, i + 1)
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
def _wall_action(before: Lanes, after: Lanes, step: float, states: np.ndarray) -> Lanes:
    """Forbid a link where it touches a wall, given the distances of its ends from that wall.

    A free bridge does so with probability exp(−2 before after/step²), by the method of images.

    Returns:
        A huge action in the lanes where it does, and otherwise zero.
    """
    product = if_below(before, 0.0, before * after)
    return if_below(exponential(states) - product * (2 / step**2), 0.0, _FORBIDDEN)


@inline
def _confine(
    table: np.ndarray,
    grid: Grid,
    step: np.ndarray,
    trial: np.ndarray,
    low: int,
    high: int,
    states: np.ndarray,
) -> Lanes:
    """Wrap the angles of the trial's points ``low`` to ``high``; return the walls' action."""
    dim, size = table.ndim, len(table)
    action = splat(0.0)
    for axis in range(dim):
        if grid.is_angle[axis]:
            for row in range(low * dim + axis, (high + 1) * dim, dim):
                store(trial, row, _wrap(load(trial, row), size))
        if grid.has_low_wall[axis] or grid.has_high_wall[axis]:
            for row in range(low * dim + axis, high * dim, dim):
                x, y = load(trial, row), load(trial, row + dim)
                if grid.has_low_wall[axis]:
                    action += _wall_action(x - 0.5, y - 0.5, step[axis], states)
                if grid.has_high_wall[axis]:
                    action += _wall_action(size - 1.5 - x, size - 1.5 - y, step[axis], states)
    return action


@inline
def _turn(rows: np.ndarray, spare: np.ndarray, period: int, cut: int, count: int) -> None:
    """Turn a ring of ``period`` rows so that it starts at ``cut``, and write ``count`` of them."""
    for i in range(period):
        store(spare, i, load(rows, i + cut if i + cut < period else i + cut - period))
    for i in range(count):
        store(rows, i, load(spare, i if i < period else i - period))


@inline
def _wind(difference: Lanes, period: float, spread: float, states: np.ndarray) -> Lanes:
    """Draw how far a free walk went round a ring, given the difference of its end angles.

    Each image of the end is a candidate. The least action, less Gumbel noise, picks one of them
    with its Boltzmann weight.

    Returns:
        The difference, plus a whole number of periods.
    """
    nearest = chosen = _shortest(difference, period)
    least = splat(np.inf)
    turns = int(_DEVIATIONS * spread / period) + 1
    for turn in range(-turns, turns + 1):
        image = nearest + turn * period
        score = image * image * (0.5 / spread**2) - minus_log(exponential(states))
        chosen = if_below(score - least, image, chosen)
        least = if_below(score - least, score, least)
    return chosen


@inline
def _redraw(
    table: np.ndarray,
    grid: Grid,
    step: np.ndarray,
    work: _PathAndTrial,
    fixed: int,
    end: int,
    free: bool,
    states: np.ndarray,
) -> None:
    """Sum the noise that the trial holds into a walk from point ``fixed`` to point ``end``.

    Unless that end is ``free``, the walk is then sheared into a bridge that meets the path there.
    """
    path, trial, dim = work.path, work.trial, table.ndim
    links = abs(end - fixed)
    way = 1 if end > fixed else -1
    for axis in range(dim):
        start = x = load(path, fixed * dim + axis)
        store(trial, fixed * dim + axis, x)
        for i in range(1, links + 1):
            row = (fixed + way * i) * dim + axis
            x += step[axis] * load(trial, row)
            store(trial, row, x)
        if free:
            continue
        target = load(path, end * dim + axis)
        if grid.is_angle[axis]:
            spread = step[axis] * np.sqrt(links)
            target = start + _wind(target - start, len(table) - 2, spread, states)
        miss = (target - x) * (1 / links)
        for i in range(1, links + 1):
            row = (fixed + way * i) * dim + axis
            store(trial, row, load(trial, row) + i * miss)


@inline
def _centre(table: np.ndarray, grid: Grid, path: np.ndarray, axis: int, slices: int) -> Lanes:
    """Return the mean of one coordinate over a path, by the trapezoid rule."""
    dim = table.ndim
    x = load(path, axis)
    total = 0.5 * x
    for row in range(dim + axis, (slices + 1) * dim, dim):
        if grid.is_angle[axis]:
            x += _shortest(load(path, row) - load(path, row - dim), len(table) - 2)
        else:
            x = load(path, row)
        total += x
    centre = (total - 0.5 * x) * (1 / slices)
    return _wrap(centre, len(table)) if grid.is_angle[axis] else centre


@inline
def _draw_knots(jumps: Jumps, spare: np.ndarray, states: np.ndarray) -> Lanes:
    """Draw the flat index of a knot in each lane."""
    store(spare, 0, uniform(states, 0))
    for lane in range(WIDTH):
        chance = spare[0, lane]
        knot = jumps.quantiles[int(chance * len(jumps.quantiles))]
        knot += jumps.cumulative[knot] <= chance  # The usual step needs no branch.
        while jumps.cumulative[knot] <= chance:
            knot += 1
        spare[0, lane] = knot
    return load(spare, 0)


@inline
def _jump(
    table: np.ndarray,
    grid: Grid,
    jumps: Jumps,
    work: _PathAndTrial,
    slices: int,
    states: np.ndarray,
) -> Lanes:
    """Make the trial the path at a new centre, mirrored at random; return the move's log odds."""
    dim, size = table.ndim, len(table)
    new_knot = rest = _draw_knots(jumps, work.trial_links, states)
    old_knot = splat(0.0)
    for axis in range(dim):
        centre = _centre(table, grid, work.path, axis, slices)
        old_knot = old_knot * size + rint(_clip(centre, size))
        stride = size ** (dim - 1 - axis)
        place = rint((rest + 0.5) / stride - 0.5)
        rest -= place * stride
        # One number gives the mirror by its sign, and the place within the cell by its size.
        draw = 2.0 * uniform(states, 0) - 1.0
        sign = if_below(draw, -1.0, 1.0)
        shift = place - 0.5 + sign * (draw - centre)
        for row in range(axis, (slices + 1) * dim, dim):
            store(work.trial, row, shift + sign * load(work.path, row))
    return neighbours(jumps.log_odds, old_knot, 0)[0] - neighbours(jumps.log_odds, new_knot, 0)[0]


@inline
def _stage(
    table: np.ndarray,
    grid: Grid,
    sweep: Staging,
    work: _PathAndTrial,
    slices: int,
    length: int,
    states: np.ndarray,
) -> Lanes:
    """Offer a new shape to every stretch of ``length`` links; return the share that took it."""
    dim, trial = table.ndim, work.trial
    store(trial, 0, uniform(states, 0))
    if sweep.periodic:
        cut, first = int(trial[0, 0] * slices), 0
        _turn(work.path, trial, slices * dim, cut * dim, (slices + 1) * dim)
        _turn(work.links, work.trial_links, slices, cut, slices)
    else:
        first = -int(trial[0, 0] * length)
    for row in range(0, (slices + 1) * dim, 2):
        one, other = normals(states)
        store(trial, row, one)
        store(trial, row + 1, other)
    accepted = splat(0.0)
    for start in range(first, slices, length):
        low, high = max(start, 0), min(start + length, slices)
        free = high - low < length and not sweep.periodic  # It overhangs an end of an open path.
        fixed, end = (high, low) if start < 0 else (low, high)
        _redraw(table, grid, sweep.step, work, fixed, end, free, states)
        walls = _confine(table, grid, sweep.step, trial, low, high, states)
        allowance = exponential(states) - walls
        accepted += (high - low) * _offer(table, sweep.midpoint, work, low, high, allowance)
    return accepted * (1 / slices)


@bare_kernel
def _run_chains(
    states: np.ndarray,
    work: _PathAndTrial,
    table: np.ndarray,
    grid: Grid,
    jumps: Jumps,
    sweep: Staging,
    num_sweeps: int,
    out: np.ndarray,
    accepted: np.ndarray,
) -> None:
    dim, points, num_draws = table.ndim, out.shape[1], out.shape[2]
    slices = points - 1
    for row in range(points * dim):
        store(work.trial, row, load(work.path, row))
    _offer(table, sweep.midpoint, work, 0, slices, splat(np.inf))  # This fills in the links.
    staged = jumped = splat(0.0)
    num_staged = 0
    for draw in range(num_draws):
        for turn in range(num_sweeps):
            length = sweep.lengths[(draw * num_sweeps + turn) % len(sweep.lengths)]
            share = _stage(table, grid, sweep, work, slices, length, states)
            if length == sweep.lengths[0]:
                staged += share
                num_staged += 1
            if turn % 2 == 0:
                odds = _jump(table, grid, jumps, work, slices, states)
                walls = _confine(table, grid, sweep.step, work.trial, 0, slices, states)
                allowance = odds + exponential(states) - walls
                jumped += _offer(table, sweep.midpoint, work, 0, slices, allowance)
        for axis in range(dim):
            for i in range(points):
                x = grid.origin[axis] + grid.spacing[axis] * load(work.path, i * dim + axis)
                store(out, (axis * points + i) * num_draws + draw, x)
    store(accepted, 0, staged * (1 / num_staged))
    store(accepted, 1, jumped * (1 / (num_draws * ((num_sweeps + 1) // 2))))
