"""Expectations of functions of position and momentum in ρ = root root†, and a grid for it."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from . import matrices as _matrices
from .family import FlowedBasis
from .landscape import mesh
from .particle import evaluate, require


def _field(function: Callable[..., Any], name: str) -> _matrices.Field:
    def field(points: np.ndarray) -> np.ndarray:
        values = evaluate(function, points, name)
        require(np.isfinite(values), values, points, name)
        return values

    return field


def _settled(space: FlowedBasis, root: np.ndarray, matrix: Callable[[float], Any]) -> float:
    """Return Tr ρ matrix(excess). Product rules do not adapt, so a finer one checks them."""
    products = [matrix(excess) @ root for excess in ([1.4] if space.dim == 1 else [1.4, 2.1])]
    first, last = (np.vdot(root, products[k]).real for k in (0, -1))
    if abs(last - first) > 1e-5 * np.linalg.norm(products[-1]):
        message = f"The observable is not smooth, so it is known only to {abs(last - first):.1g}."
        warnings.warn(message, stacklevel=4)
    return float(last)


def of_position(space: FlowedBasis, root: np.ndarray, function: Callable[..., Any]) -> float:
    """Return the expectation of a function of position."""
    field = _field(function, "observable")

    def matrix(excess: float) -> np.ndarray:
        return _matrices.position_matrix(space, field, _matrices.fitted_rules(space, field, excess))

    return _settled(space, root, matrix)


def _fourier_transform(space: FlowedBasis, root: np.ndarray, axis: int) -> tuple[Any, float, float]:
    """Return one coordinate's functions as functions of k, and how far ρ reaches in k and z."""
    size = space.sizes[axis]
    _, reach, wave_number = space.kinds[axis].extent(size)
    weights = np.bincount(space.indices[:, axis], (root**2).sum(axis=1))
    coarse = space.flow.unwarp(axis, np.linspace(-reach, reach, 256))
    step = np.pi / (1.5 * wave_number * space.flow.warp(axis, coarse)[1].max())
    z = np.arange(coarse[0] + step / 2, coarse[-1], step)
    values = space.factor(axis, z)[0]

    def filled(amplitudes: np.ndarray) -> np.ndarray:
        density = weights @ abs(amplitudes) ** 2
        return np.flatnonzero(density > 1e-15 * density.max())

    top = 2 * np.pi * np.fft.rfftfreq(len(z), step)[filled(np.fft.rfft(values))[-1]]
    inside = slice(filled(values)[0], filled(values)[-1] + 1)
    z, values = z[inside] - z[inside].mean(), values[:, inside] * step / np.sqrt(2 * np.pi)
    return lambda k: values @ np.exp(-1j * np.outer(z, k)), top, z[-1]


def of_momentum(
    space: FlowedBasis, root: np.ndarray, function: Callable[..., Any], hbar: float
) -> float:
    """Return the expectation of a function of momentum."""
    field, to_momentum = _field(function, "momentum"), hbar * space.flow.linear
    transforms = [_fourier_transform(space, root, axis) for axis in range(space.dim)]

    def matrix(excess: float) -> np.ndarray:
        nodes, factors = [], []
        weights: Any
        for transform, top, reach in transforms:
            if space.dim == 1:
                k, weights = _matrices.panels(
                    lambda k: field(k[..., None] @ to_momentum), top, reach
                )
            else:
                k, weights = np.linspace(
                    -top, top, int(excess * top * reach / np.pi) + 8, retstep=True
                )
            nodes.append(k)
            factors.append(transform(k) * np.sqrt(weights))
        return _matrices.assemble(field(mesh(nodes) @ to_momentum), factors, space.indices)

    return _settled(space, root, matrix)


def balanced_box(space: FlowedBasis, root: np.ndarray, points: int) -> np.ndarray:
    """Return bounds whose grid spans as many deviations of position as it does of momentum."""
    rules, bounds = _matrices.gauss_rules(space, 1.4, 12), []
    for axis in np.eye(space.dim):
        moved = _matrices.position_matrix(space, axis.__rmatmul__, rules) @ root
        mean = np.vdot(root, moved)
        spread = np.linalg.norm(moved - mean * root)
        kinetic = np.vdot(root, _matrices.kinetic_matrix(space, np.diag(axis), rules) @ root)
        deviations = min(np.sqrt(np.pi * points / (2 * spread * np.sqrt(kinetic))), 10)
        bounds.append([mean - deviations * spread, mean + deviations * spread])
    return np.array(bounds)
