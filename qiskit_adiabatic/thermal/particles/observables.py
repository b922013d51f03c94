"""Functions of position, and derivatives, applied to states in either kind of basis."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from ..._functions import call_at
from ...exceptions import AccuracyWarning, warn
from . import matrices
from .elements.basis import ElementBasis
from .family import FlowedBasis
from .landscape.surface import require

Space: TypeAlias = FlowedBasis | ElementBasis

_FINER = 1.5  # a rule that checks another has this many times its nodes
_NOTABLE_CHANGE = 1e-5
_MAX_DEVIATIONS = 10  # that a grid spans on each side of the mean
_POINTS_AT_ONCE = 2048


def as_field(function: Callable[..., Any], name: str) -> matrices.Field:
    """Return a user's function as one of points ``(..., dim)``, whose values must be finite."""

    def field(points: np.ndarray) -> np.ndarray:
        values = call_at(function, *np.moveaxis(points, -1, 0), name=name, allow_complex=True)
        require(np.isfinite(values), values, points, name)
        return values

    return field


def settled(columns: np.ndarray, images_at: Callable[[float], np.ndarray]) -> np.ndarray:
    """Return O times some states by the finer of two rules, and warn if the two disagree."""
    coarse = images_at(1)
    fine = images_at(_FINER)
    change = abs(np.vdot(columns, fine - coarse))
    if change > _NOTABLE_CHANGE * np.linalg.norm(fine) * np.linalg.norm(columns):
        message = "The observable or the state is not smooth, so the result is known only to"
        warn(f"{message} {change:.1g}.", AccuracyWarning)
    return fine


def times_position(space: Space, columns: np.ndarray, field: matrices.Field) -> np.ndarray:
    """Return the coefficients of some states times a function of position."""
    if isinstance(space, ElementBasis):
        return space.multiply(field, columns)

    def images_at(fineness: float) -> np.ndarray:
        rules = matrices.fitted_rules(space, field, fineness * matrices.USUAL_EXCESS)
        return _multiply(space, columns, field, rules)

    # In one dimension the rule adapts to the function. In more, a finer one must check it.
    return images_at(1) if space.dim == 1 else settled(columns, images_at)


def _multiply(
    space: FlowedBasis, columns: np.ndarray, field: matrices.Field, rules: list[matrices.Rule]
) -> np.ndarray:
    values = field(matrices.positions(space, rules))
    return matrices.multiply(space, columns, [rule.values for rule in rules], values)


def times_slope(space: Space, columns: np.ndarray, direction: np.ndarray) -> np.ndarray:
    """Return the coefficients of Σ direction[i] ∂/∂x[i] on some states."""
    if isinstance(space, ElementBasis):
        return direction[0] * space.differentiate(columns)
    return matrices.slope_matrix(space, direction, matrices.gauss_rules(space, 2)) @ columns


def times_kinetic(space: Space, columns: np.ndarray, form: np.ndarray) -> np.ndarray:
    """Return the coefficients of −Σ form[i, j] ∂²/∂x[i]∂x[j] on some states."""
    if isinstance(space, ElementBasis):
        return form[0, 0] * space.differentiate(space.differentiate(columns), adjoint=True)
    return matrices.kinetic_matrix(space, form, matrices.gauss_rules(space, 2)) @ columns


def means_and_spreads(space: Space, root: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean and the standard deviation of each coordinate in ρ = root rootᵀ."""
    means, spreads = np.empty((2, space.dim))
    for axis in range(space.dim):

        def coordinate(points: np.ndarray, axis: int = axis) -> np.ndarray:
            return points[..., axis]

        if isinstance(space, ElementBasis):
            moved = space.multiply(coordinate, root)
        else:
            moved = _multiply(space, root, coordinate, matrices.gauss_rules(space))
        means[axis] = np.vdot(root, moved)
        spreads[axis] = np.linalg.norm(moved - means[axis] * root)
    return means, spreads


def balanced_box(space: Space, root: np.ndarray, num_points: int) -> np.ndarray:
    """Return bounds whose grid spans as many deviations of position as it does of momentum."""
    means, spreads = means_and_spreads(space, root)
    bounds = space.support.T.copy()
    for axis in np.flatnonzero(~space.periodic):
        form = np.diag(np.eye(space.dim)[axis])
        wave_number = np.sqrt(np.vdot(root, times_kinetic(space, root, form)))
        deviations = np.sqrt(np.pi * num_points / (2 * spreads[axis] * wave_number))
        reach = min(deviations, _MAX_DEVIATIONS) * spreads[axis]
        bounds[axis] = np.clip([means[axis] - reach, means[axis] + reach], *bounds[axis])
    return bounds


def overlaps(space: Space, columns: np.ndarray, other: Space, others: np.ndarray) -> np.ndarray:
    """Return the inner products of states in one basis with states in another."""
    if isinstance(space, ElementBasis):
        kinks = other.edges if isinstance(other, ElementBasis) else other.support[:, 0]
        points, volumes = space.quadrature(kinks)
    elif isinstance(other, ElementBasis):
        return overlaps(other, others, space, columns).T
    else:
        points, volumes = matrices.quadrature(space, max(other.sizes))
    products = np.zeros((columns.shape[1], others.shape[1]))
    for start in range(0, len(points), _POINTS_AT_ONCE):
        part = slice(start, start + _POINTS_AT_ONCE)
        left = space.superpose(points[part], columns) * volumes[part, None]
        products += left.T @ other.superpose(points[part], others)
    return products
