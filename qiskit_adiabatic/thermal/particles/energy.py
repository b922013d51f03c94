"""A particle's energy in a flowed basis, and its gradient by the flow.

The quadrature nodes are fixed in u, so that the functions stay orthonormal, and move in x. A
density matrix enters only through its moments: Σ p Ψa Ψb on the grid of nodes, where Ψ0 is the
wave function of u and Ψ1, Ψ2, ... are its derivatives.
"""

from collections.abc import Sequence

import numpy as np

from .family import FlowedBasis
from .landscape import mesh
from .matrices import Rule, fitted_rules, kinetic_matrix, position_matrix, unwarped
from .particle import Particle, require

_STEP = 1e-5  # in z, for the potential's slope


def _heights(particle: Particle, points: np.ndarray) -> np.ndarray:
    values = particle.potential_at(points)
    require(values < np.inf, values, points, "potential")
    return values - particle.landscape.floor


def potential_rules(particle: Particle, space: FlowedBasis, excess: float = 1.4) -> list[Rule]:
    """Return rules fitted to V. The search for them may land on a pole, which their nodes miss."""
    return fitted_rules(space, lambda x: np.minimum(particle._probe(x), 1e300), excess)


def hamiltonian(
    particle: Particle,
    space: FlowedBasis,
    rules: Sequence[Rule] | None = None,
    *,
    capped: bool = False,
) -> np.ndarray:
    """Return the matrix of H − min V; by default with rules that are fitted to the potential.

    A ``capped`` potential stops far above any kinetic energy in the basis, which can tell no
    higher wall from that one. The rounding of a singular V would otherwise swamp the low levels.
    """
    rules = rules or potential_rules(particle, space)
    matrix = kinetic_matrix(space, particle.kinetic_scale * np.eye(space.dim), rules)
    cap = 100 * matrix.diagonal().max() if capped else np.inf
    matrix += position_matrix(space, lambda x: np.minimum(_heights(particle, x), cap), rules)
    return matrix


def potential_action(
    particle: Particle, space: FlowedBasis, rules: Sequence[Rule], vectors: np.ndarray, cap: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return each state's mean of V − min V, and the squared norm of Vψ outside the basis."""
    heights = np.minimum(_heights(particle, space.flow.to_x(mesh(unwarped(space, rules)))), cap)
    waves = _on_grid(space, vectors, [rule.values for rule in rules])
    images = inside = waves * heights
    for rule in rules:
        inside = np.tensordot(inside, rule.values, (1, 1))
    waves, images, inside = (each.reshape(len(waves), -1) for each in (waves, images, inside))
    outside = (1 - 1e-12) * np.vecdot(images, images) - np.vecdot(inside, inside)
    return np.vecdot(waves, images), outside


def _on_grid(space: FlowedBasis, columns: np.ndarray, factors: Sequence[np.ndarray]) -> np.ndarray:
    """Sum products of the factors with each column's coefficients: ``(columns, *grid)``."""
    tensor = np.zeros((*space.sizes, columns.shape[1]))
    tensor[tuple(space.indices.T)] = columns
    for factor in factors:
        tensor = (tensor.reshape(len(factor), -1).T @ factor).reshape(*tensor.shape[1:], -1)
    return tensor


def _fields(rules: Sequence[Rule]) -> list[list[np.ndarray]]:
    return [
        [rule.slopes if axis == a else rule.values for axis, rule in enumerate(rules)]
        for a in range(-1, len(rules))
    ]


def moments(space: FlowedBasis, rules: Sequence[Rule], root: np.ndarray) -> np.ndarray:
    """Return the moments of ρ = root rootᵀ, of shape ``(dim + 1, dim + 1, *grid)``."""
    total = np.zeros(())
    for part in np.split(root, range(64, root.shape[1], 64), axis=1):
        fields = np.array([_on_grid(space, part, factors) for factors in _fields(rules)])
        total = total + np.einsum("an...,bn...->ab...", fields, fields)
    return total


def even_moments(space: FlowedBasis, rules: Sequence[Rule]) -> np.ndarray:
    """Return the moments of the even mixture of all the basis functions."""
    weights, fields = np.full((len(space.indices), 1), 1 / len(space.indices)), _fields(rules)
    return np.array(
        [
            [_on_grid(space, weights, list(map(np.multiply, a, b)))[0] for b in fields]
            for a in fields
        ]
    )


def energy(
    particle: Particle, space: FlowedBasis, rules: Sequence[Rule], moment: np.ndarray
) -> tuple[float, np.ndarray]:
    """Return Tr ρ(H − min V) and its gradient by ``space.parameters``."""
    flow, dim, nodes = space.flow, space.dim, unwarped(space, rules)
    z, grid = mesh(nodes), "xyz"[:dim]
    shifts = _STEP * np.concatenate([np.zeros((1, dim)), np.eye(dim), -np.eye(dim)])
    heights = particle.potential_at(
        flow.to_x(z)
        + np.expand_dims(shifts @ np.linalg.inv(flow.linear).T, tuple(range(1, dim + 1)))
    )
    heights = np.minimum(heights - particle.landscape.floor, 1e60 * particle.landscape.zero_point)
    force = moment[0, 0] * (heights[1 : dim + 1] - heights[dim + 1 :]) / (2 * _STEP)

    # The derivative of the flowed function along z is u' Ψ' + (u''/2u') Ψ.
    warps = [flow.warp(axis, nodes[axis], 3)[1:] for axis in range(dim)]
    mixing = np.zeros((dim, dim + 1, *z.shape[:-1]))
    for axis, (slope, bend, _) in enumerate(warps):
        shape = (-1, *[1] * (dim - 1 - axis))
        mixing[axis, 0], mixing[axis, axis + 1] = (
            (bend / slope / 2).reshape(shape),
            slope.reshape(shape),
        )
    flux = particle.kinetic_scale * np.einsum("ib...,ab...->ia...", mixing, moment)
    stress = mixing.reshape(dim, -1) @ flux.reshape(dim, -1).T
    metric = flow.linear @ flow.linear.T
    by_mixing = 2 * (metric @ flux.reshape(dim, -1)).reshape(flux.shape)

    gradient, forces = np.empty(flow.table.shape), force.reshape(dim, -1)
    y = (z.reshape(-1, dim) + flow.table[:, dim]) @ np.linalg.inv(flow.table[:, :dim]).T
    gradient[:, :dim] = 2 * stress @ flow.linear @ flow.frame.T - forces @ y
    gradient[:, dim] = forces.sum(axis=1)
    for axis, (slope, bend, twist) in enumerate(warps):
        fields = np.array([force[axis], by_mixing[axis, 0], by_mixing[axis, axis + 1]])
        by_node, by_ratio, by_slope = np.einsum(f"a{grid}->a{grid[axis]}", fields)
        by_bend = by_ratio / (2 * slope)
        by_slope = by_slope - by_bend * bend / slope
        by_u = -(by_node + by_slope * bend + by_bend * twist) / slope  # a node keeps its u
        by_warp = np.array([by_u, by_slope, by_bend])
        gradient[axis, dim + 1 :] = flow.pullback(axis, nodes[axis], by_warp)
    return np.vdot(moment[0, 0], heights[0]) + np.vdot(metric, stress), gradient[flow.free]
