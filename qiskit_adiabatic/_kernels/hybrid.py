"""Hybrid Monte Carlo of paths in a polynomial potential, one chain in each lane.

A path is held in the normal modes y of a harmonic reference, and its positions are
q = centre + matrix y. The reference's action y·My/2 serves as the mass of the fictitious motion,
so every Fourier mode of every normal mode turns at the same rate, and that turn is exact. Only
what the reference leaves out of the action is integrated in steps, as kicks.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from . import bare_kernel, inline
from .chain_blocks import in_blocks, lane_seeds, pointwise
from .lanes import WIDTH, Lanes, aligned_zeros, load, splat, store
from .random_lanes import exponential, if_below, normals

_BLOCK = 8  # rows of a matrix product that are summed at once, to hide the latency of each sum


class Monomials(NamedTuple):
    """A sum of monomials, which begin with the constant and then each coordinate."""

    factors: np.ndarray  # for each, an earlier monomial and the coordinate that multiplies it
    coefficients: np.ndarray


class Reference(NamedTuple):
    """Normal modes, and the Cholesky factor L of the action M of each one's path.

    L has a diagonal, the line below it, and a last row. These are stored by point and mode.
    """

    centre: np.ndarray
    matrix: np.ndarray
    inverse: np.ndarray  # of the matrix
    stiffness: np.ndarray  # of each mode: the reference's potential is Σ stiffness y²/2
    weights: np.ndarray  # of each point's potential in the action
    inverse_diagonal: np.ndarray
    below_diagonal: np.ndarray  # zero in the first row and the last
    last_row: np.ndarray


class _PointRoom(NamedTuple):
    """Room for what is computed at one point of a path."""

    monomials: np.ndarray
    slopes: np.ndarray  # of the polynomial, by each monomial
    product: np.ndarray
    border: np.ndarray


def run_trajectories(
    paths: np.ndarray,
    polynomial: Monomials,
    reference: Reference,
    angles: np.ndarray,
    num_steps: int,
    rng: np.random.Generator,
) -> tuple[np.ndarray, float]:
    """Advance Markov chains, and return their paths after each row of trajectories.

    Args:
        paths: The present paths, of shape ``(dim, slices + 1, chains)``. They are periodic if the
            reference has one point fewer.
        polynomial: The potential.
        reference: The harmonic part of the action.
        angles: How far each trajectory turns, of shape ``(draws, trajectories per draw)``.
        num_steps: The kicks in a trajectory.
        rng: The source of the chains' seeds.

    Returns:
        Paths of shape ``(dim, slices + 1, draws, chains)``, and the accepted fraction.
    """
    dim, points = len(paths), len(reference.weights)
    matrices = _in_row_blocks(reference.matrix), _in_row_blocks(reference.matrix.T)
    acceptances = []

    def run(block: np.ndarray) -> np.ndarray:
        work = tuple(aligned_zeros(5, points * dim + 1))  # Normal variates come in pairs.
        offsets = block[:, :points].swapaxes(0, 1) - reference.centre[:, None]
        work[0][:-1] = (reference.inverse @ offsets).reshape(-1, WIDTH)
        out, accepted = aligned_zeros(dim, block.shape[1], len(angles)), np.zeros((1, WIDTH))
        room = _room(polynomial, dim)
        states = lane_seeds(rng)
        _run(states, work, room, polynomial, reference, matrices, angles, num_steps, out, accepted)
        acceptances.append(accepted.mean() / angles.size)
        return out

    return in_blocks(run, paths), float(np.mean(acceptances))


def polynomial_at(polynomial: Monomials, points: np.ndarray) -> np.ndarray:
    """Return a polynomial at points of shape ``(dim, ...)``."""
    return pointwise(partial(_evaluate, polynomial, _room(polynomial, len(points))), points)


def _room(polynomial: Monomials, dim: int) -> _PointRoom:
    size = len(polynomial.factors) + _BLOCK
    room = _PointRoom(*aligned_zeros(2, size), *aligned_zeros(2, dim + _BLOCK))
    room.monomials[0] = 1
    return room


def _in_row_blocks(matrix: np.ndarray) -> np.ndarray:
    """Return a matrix by block of rows, column, and row within the block, padded with zeros."""
    padded = np.pad(matrix, [(0, -len(matrix) % _BLOCK), (0, 0)])
    return np.ascontiguousarray(padded.reshape(-1, _BLOCK, matrix.shape[1]).swapaxes(1, 2))


@inline
def _multiply(blocks: np.ndarray, source: np.ndarray, first: int, target: np.ndarray) -> None:
    """Write the product of a matrix with the rows of ``source`` from ``first`` on."""
    for block in range(len(blocks)):
        s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = splat(0.0)
        for j in range(blocks.shape[1]):
            x = load(source, first + j)
            s0 += blocks[block, j, 0] * x
            s1 += blocks[block, j, 1] * x
            s2 += blocks[block, j, 2] * x
            s3 += blocks[block, j, 3] * x
            s4 += blocks[block, j, 4] * x
            s5 += blocks[block, j, 5] * x
            s6 += blocks[block, j, 6] * x
            s7 += blocks[block, j, 7] * x
        row = _BLOCK * block
        store(target, row, s0)
        store(target, row + 1, s1)
        store(target, row + 2, s2)
        store(target, row + 3, s3)
        store(target, row + 4, s4)
        store(target, row + 5, s5)
        store(target, row + 6, s6)
        store(target, row + 7, s7)


@inline
def _value(polynomial: Monomials, monomials: np.ndarray, dim: int) -> Lanes:
    """Complete the monomials from the coordinates among them, and return their sum."""
    factors, coefficients = polynomial
    total = splat(0.0)
    for term in range(dim + 1):
        total += coefficients[term] * load(monomials, term)
    for term in range(dim + 1, len(factors)):
        value = load(monomials, factors[term, 0]) * load(monomials, factors[term, 1] + 1)
        store(monomials, term, value)
        total += coefficients[term] * value
    return total


@inline
def _differentiate(polynomial: Monomials, room: _PointRoom, dim: int) -> None:
    """Leave the gradient in rows 1 to ``dim`` of the slopes, by the chain rule run backwards."""
    factors, coefficients = polynomial
    monomials, slopes = room.monomials, room.slopes
    _value(polynomial, monomials, dim)
    for term in range(len(factors)):
        store(slopes, term, splat(coefficients[term]))
    for term in range(len(factors) - 1, dim, -1):
        parent, coordinate = factors[term, 0], factors[term, 1] + 1
        slope = load(slopes, term)
        store(slopes, parent, load(slopes, parent) + slope * load(monomials, coordinate))
        store(slopes, coordinate, load(slopes, coordinate) + slope * load(monomials, parent))


@bare_kernel
def _evaluate(polynomial: Monomials, room: _PointRoom, points: np.ndarray, out: np.ndarray) -> None:
    dim, rows = points.shape[:2]
    for row in range(rows):
        for axis in range(dim):
            store(room.monomials, axis + 1, load(points, axis * rows + row))
        store(out, row, _value(polynomial, room.monomials, dim))


@inline
def _move(
    reference: Reference,
    to_positions: np.ndarray,
    modes: np.ndarray,
    velocity: np.ndarray,
    first: int,
    turn: tuple[float, float],
    room: _PointRoom,
) -> None:
    """Turn the point whose rows start at ``first``, and put its position among the monomials."""
    cosine, sine = turn
    dim = len(reference.centre)
    for row in range(first, first + dim):
        y, v = load(modes, row), load(velocity, row)
        store(modes, row, cosine * y + sine * v)
        store(velocity, row, cosine * v - sine * y)
    _multiply(to_positions, modes, first, room.product)
    for axis in range(dim):
        store(room.monomials, axis + 1, reference.centre[axis] + load(room.product, axis))


@inline
def _push(reference: Reference, source: np.ndarray, factor: float, velocity: np.ndarray) -> None:
    """Solve Lᵀu = source in place, and add ``factor`` times u to the velocity."""
    points, dim = reference.last_row.shape
    last = (points - 1) * dim
    for i in range(points - 1, -1, -1):
        for mode in range(dim):
            row = i * dim + mode
            u = load(source, row)
            if i < points - 1:
                u -= reference.below_diagonal[i + 1, mode] * load(source, row + dim)
                u -= reference.last_row[i, mode] * load(source, last + mode)
            u *= reference.inverse_diagonal[i, mode]
            store(source, row, u)
            store(velocity, row, load(velocity, row) + factor * u)


@inline
def _turn_and_kick(
    polynomial: Monomials,
    reference: Reference,
    matrices: tuple[np.ndarray, np.ndarray],
    motion: tuple[np.ndarray, np.ndarray, np.ndarray],
    angle: float,
    kick: float,
    room: _PointRoom,
) -> Lanes:
    """Turn by an angle, then change the velocity by −kick M⁻¹g.

    g is the gradient of what the reference leaves out. The sweep that finds it also solves Lz = g.

    Returns:
        The change in v·Mv/2.
    """
    modes, velocity, solved = motion
    points, dim = reference.last_row.shape
    turn = np.cos(angle), np.sin(angle)
    work_done = norm = splat(0.0)
    for mode in range(dim):
        store(room.border, mode, splat(0.0))
    for i in range(points):
        _move(reference, matrices[0], modes, velocity, i * dim, turn, room)
        _differentiate(polynomial, room, dim)
        _multiply(matrices[1], room.slopes, 1, room.product)
        for mode in range(dim):
            row = i * dim + mode
            g = load(room.product, mode) - reference.stiffness[mode] * load(modes, row)
            g *= reference.weights[i]
            work_done += g * load(velocity, row)
            if i == points - 1:
                g -= load(room.border, mode)
            elif i > 0:
                g -= reference.below_diagonal[i, mode] * load(solved, row - dim)
            z = g * reference.inverse_diagonal[i, mode]
            store(solved, row, z)
            store(room.border, mode, load(room.border, mode) + reference.last_row[i, mode] * z)
            norm += z * z
    _push(reference, solved, -kick, velocity)
    return (0.5 * kick**2) * norm - kick * work_done


@inline
def _turn_and_weigh(
    polynomial: Monomials,
    reference: Reference,
    to_positions: np.ndarray,
    motion: tuple[np.ndarray, np.ndarray, np.ndarray],
    angle: float,
    room: _PointRoom,
) -> Lanes:
    """Turn by an angle, store the positions, and return the action beyond the reference's."""
    modes, velocity, positions = motion
    points, dim = reference.last_row.shape
    turn = np.cos(angle), np.sin(angle)
    action = splat(0.0)
    for i in range(points):
        _move(reference, to_positions, modes, velocity, i * dim, turn, room)
        harmonic = splat(0.0)
        for mode in range(dim):
            y = load(modes, i * dim + mode)
            harmonic += reference.stiffness[mode] * y * y
            store(positions, i * dim + mode, load(room.monomials, mode + 1))
        action += reference.weights[i] * (_value(polynomial, room.monomials, dim) - 0.5 * harmonic)
    return action


@bare_kernel
def _run(
    states: np.ndarray,
    work: tuple[np.ndarray, ...],
    room: _PointRoom,
    polynomial: Monomials,
    reference: Reference,
    matrices: tuple[np.ndarray, np.ndarray],
    angles: np.ndarray,
    num_steps: int,
    out: np.ndarray,
    accepted: np.ndarray,
) -> None:
    modes, positions, trial, velocity, spare = work
    motion = trial, velocity, spare
    points, dim = reference.last_row.shape
    num_draws = len(angles)
    present = modes, velocity, positions
    action = _turn_and_weigh(polynomial, reference, matrices[0], present, 0.0, room)
    for draw in range(num_draws):
        for angle in angles[draw]:
            for row in range(0, points * dim, 2):
                one, other = normals(states)
                store(spare, row, one)
                store(spare, row + 1, other)
            for row in range(points * dim):
                store(trial, row, load(modes, row))
                store(velocity, row, splat(0.0))
            _push(reference, spare, 1.0, velocity)  # which gives it the covariance M⁻¹

            step = angle / num_steps
            excess = 0.0 - action - exponential(states)
            for count in range(num_steps):
                turn = step if count else step / 2
                excess += _turn_and_kick(polynomial, reference, matrices, motion, turn, step, room)
            new_action = _turn_and_weigh(polynomial, reference, matrices[0], motion, step / 2, room)
            excess += new_action
            excess += 0.0 * excess  # A trajectory that overflowed becomes NaN, and is refused.

            action = if_below(excess, new_action, action)
            store(accepted, 0, load(accepted, 0) + if_below(excess, 1.0, 0.0))
            for row in range(points * dim):
                store(modes, row, if_below(excess, load(trial, row), load(modes, row)))
                store(positions, row, if_below(excess, load(spare, row), load(positions, row)))
        for i in range(out.shape[1]):
            for axis in range(dim):
                row = (axis * out.shape[1] + i) * num_draws + draw
                store(out, row, load(positions, i % points * dim + axis))
