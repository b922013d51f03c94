"""A particle's energy in a flowed basis, and its gradient by the flow.

The quadrature nodes are fixed in u, so that the functions stay orthonormal, and move in x. A
density matrix enters only through its moments: Σ p Ψa Ψb on the grid of nodes, where Ψ0 is the
wave function of u and Ψ1, Ψ2, ... are its derivatives.
"""

from collections.abc import Sequence

import numpy as np

from ..coordinates import mesh
from ..family import FlowedBasis
from ..landscape.surface import DOMAIN_REMEDY, require
from ..matrices import (
    USUAL_EXCESS,
    Rule,
    assemble,
    fitted_rules,
    kinetic_matrix,
    on_grid,
    positions,
    unwarped,
)
from ..particle import Particle

_STEP = 1e-5  # in z, for the potential's slope
_WALL = 100  # A potential this many times the basis's top kinetic energy is a hard wall to it.
_TALLEST = 1e60  # in zero-point energies; V is cut off there, so that a gradient does not overflow
_STATES_AT_ONCE = 64


def heights_at(particle: Particle, points: np.ndarray) -> np.ndarray:
    """Return the height of V, which may be infinite only where the states cannot go.

    Functions that ignore a distant wall reach beyond it, and there see V's mirror image.
    """
    coordinates, landscape = particle.coordinates, particle.landscape
    heights = landscape.confined(coordinates.reflect(points))
    if heights.max() == np.inf:
        is_excused = ~coordinates.contains(points) | landscape.beyond_rim(points)
        require(is_excused | (heights < np.inf), heights, points, "potential", DOMAIN_REMEDY)
    return heights


def _capped(
    particle: Particle, space: FlowedBasis, points: np.ndarray, heights: np.ndarray, cap: float
) -> np.ndarray:
    """Cut V off at a height. Functions that vanish at a wall still see a centrifugal barrier."""
    if any(kind.is_pinned for kind in space.kinds):
        barrier = particle.surface.with_wall_energy(points, np.zeros(heights.shape))
        return np.minimum(heights, cap + _WALL**2 * barrier)
    return np.minimum(heights, cap)


def potential_rules(
    particle: Particle, space: FlowedBasis, excess: float = USUAL_EXCESS
) -> list[Rule]:
    """Return rules fitted to V. The search for them may land on a pole, which their nodes miss."""

    def bounded(points: np.ndarray) -> np.ndarray:
        return particle.surface.probe(particle.coordinates.reflect(points)).clip(-1e300, 1e300)

    return fitted_rules(space, bounded, excess)


def hamiltonian(
    particle: Particle,
    space: FlowedBasis,
    rules: Sequence[Rule] | None = None,
    *,
    capped: bool = False,
) -> np.ndarray:
    """Return the matrix of H above the floor.

    Args:
        particle: The system.
        space: The basis.
        rules: The quadrature; by default one that is fitted to the potential.
        capped: Whether V stops at a height that the basis cannot tell from a hard wall. The
            rounding of a singular V would otherwise swamp the low levels.

    Returns:
        The matrix.
    """
    rules = rules or potential_rules(particle, space)
    matrix = kinetic_matrix(space, np.diag(particle.kinetic_scales), rules)
    points = positions(space, rules)
    heights = heights_at(particle, points)
    wall = _WALL * matrix.diagonal().max()
    if capped:
        heights = _capped(particle, space, points, heights, wall)
    else:
        heights = np.where(heights < np.inf, heights, wall)
    matrix += assemble(heights, [rule.values for rule in rules], space.indices)
    return matrix


def potential_action(
    particle: Particle, space: FlowedBasis, rules: Sequence[Rule], vectors: np.ndarray, cap: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return each state's mean height, and the squared norm of Vψ outside the basis."""
    points = positions(space, rules)
    heights = _capped(particle, space, points, heights_at(particle, points), cap)
    waves = on_grid(space, vectors, [rule.values for rule in rules])
    images = inside = waves * heights
    for rule in rules:
        inside = np.tensordot(inside, rule.values, (1, 1))
    waves, images, inside = (each.reshape(len(waves), -1) for each in (waves, images, inside))
    outside = (1 - 1e-12) * np.vecdot(images, images) - np.vecdot(inside, inside)
    return np.vecdot(waves, images), outside


def _fields(rules: Sequence[Rule]) -> list[list[np.ndarray]]:
    """Return the factors on each coordinate of Ψ0, Ψ1, Ψ2, ..."""
    return [
        [rule.slopes if axis == differentiated else rule.values for axis, rule in enumerate(rules)]
        for differentiated in (None, *range(len(rules)))
    ]


def moments(space: FlowedBasis, rules: Sequence[Rule], root: np.ndarray) -> np.ndarray:
    """Return the moments of ρ = root rootᵀ, of shape ``(dim + 1, dim + 1, *grid)``."""
    total = np.zeros(())
    for start in range(0, root.shape[1], _STATES_AT_ONCE):
        part = root[:, start : start + _STATES_AT_ONCE]
        fields = np.array([on_grid(space, part, factors) for factors in _fields(rules)])
        total = total + np.einsum("an...,bn...->ab...", fields, fields)
    return total


def even_moments(space: FlowedBasis, rules: Sequence[Rule]) -> np.ndarray:
    """Return the moments of the even mixture of all the basis functions."""
    weights = np.full((len(space.indices), 1), 1 / len(space.indices))

    def moment(left: list[np.ndarray], right: list[np.ndarray]) -> np.ndarray:
        return on_grid(space, weights, [a * b for a, b in zip(left, right, strict=True)])[0]

    fields = _fields(rules)
    return np.array([[moment(left, right) for right in fields] for left in fields])


def energy(
    particle: Particle, space: FlowedBasis, rules: Sequence[Rule], moment: np.ndarray
) -> tuple[float, np.ndarray]:
    """Return Tr ρH above the floor, and its gradient by ``space.parameters``."""
    flow, dim, columns = space.flow, space.dim, space.flow.columns
    nodes = unwarped(space, rules)
    z = mesh(nodes)
    heights, slopes = _heights_and_slopes(particle, space, z)
    forces = moment[0, 0] * slopes

    # The derivative of a flowed function along z is u' Ψ' + (u''/2u') Ψ.
    warps = [flow.warp(axis, nodes[axis], 3)[1:] for axis in range(dim)]
    blend = np.zeros((dim, dim + 1, *z.shape[:-1]))
    for axis, (slope, bend, _) in enumerate(warps):
        along_axis = (-1, *[1] * (dim - 1 - axis))
        blend[axis, 0] = (bend / slope / 2).reshape(along_axis)
        blend[axis, axis + 1] = slope.reshape(along_axis)
    flux = np.einsum("ib...,ab...->ia...", blend, moment)
    stress = blend.reshape(dim, -1) @ flux.reshape(dim, -1).T
    scaled = flow.linear * particle.kinetic_scales
    metric = scaled @ flow.linear.T
    by_blend = 2 * (metric @ flux.reshape(dim, -1)).reshape(flux.shape)

    gradient = np.empty(flow.table.shape)
    y = (z.reshape(-1, dim) + flow.offsets) @ np.linalg.inv(flow.mixing).T
    gradient[:, columns.mixing] = 2 * stress @ scaled @ flow.frame.T - forces.reshape(dim, -1) @ y
    gradient[:, columns.offset] = forces.reshape(dim, -1).sum(axis=1)
    for axis, (slope, bend, twist) in enumerate(warps):
        other_axes = tuple(k for k in range(dim) if k != axis)
        by_node = forces[axis].sum(axis=other_axes)
        by_bend = by_blend[axis, 0].sum(axis=other_axes) / (2 * slope)
        by_slope = by_blend[axis, axis + 1].sum(axis=other_axes) - by_bend * bend / slope
        by_u = -(by_node + by_slope * bend + by_bend * twist) / slope  # A node keeps its u.
        by_warp = np.array([by_u, by_slope, by_bend])
        gradient[axis, columns.warp] = flow.pullback(axis, nodes[axis], by_warp)
    return np.vdot(moment[0, 0], heights) + np.vdot(metric, stress), gradient[flow.free]


def _heights_and_slopes(
    particle: Particle, space: FlowedBasis, z: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the height of V on a grid in z, and its central differences along each axis."""
    dim, landscape = space.dim, particle.landscape
    steps = _STEP * np.concatenate([np.zeros((1, dim)), np.eye(dim), -np.eye(dim)])
    moves = (steps @ np.linalg.inv(space.flow.linear).T).reshape(-1, *[1] * dim, dim)
    heights = landscape.confined(particle.coordinates.reflect(space.flow.to_x(z) + moves))
    heights = np.minimum(heights, _TALLEST * landscape.zero_point)
    return heights[0], (heights[1 : dim + 1] - heights[dim + 1 :]) / (2 * _STEP)
