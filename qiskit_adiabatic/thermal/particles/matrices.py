"""Matrix elements in a flowed basis, by quadrature in the coordinates that the flow maps to."""

import itertools
import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.polynomial import legendre

from .bases import Basis, FourierBasis
from .family import FlowedBasis
from .landscape import mesh

Field = Callable[[np.ndarray], np.ndarray]  # points (..., dim) to values (...)
_NODES, _WEIGHTS = legendre.leggauss(48)
# Values at a panel's nodes give its last Legendre coefficients, and its values at both ends.
_FIT = np.linalg.inv(legendre.legvander(_NODES, 47)).T
_TAIL, _ENDS = _FIT[:, -4:], _FIT @ legendre.legvander([-1, 1], 47).T


class Rule(NamedTuple):
    """Nodes in u, φ and φ' at them times the root of the weights, and if it is known to suffice."""

    nodes: np.ndarray
    values: np.ndarray
    slopes: np.ndarray
    proven: bool = False


def _rule(kind: type[Basis], size: int, nodes: np.ndarray, weights: np.ndarray) -> Rule:
    values, slopes = kind.functions(size, nodes)
    return Rule(nodes, values * np.sqrt(weights), slopes * np.sqrt(weights))


def _gauss_rule(kind: type[Basis], size: int, order: int) -> Rule:
    return _rule(kind, size, *kind.rule(order))


_small_gauss_rule = lru_cache(64)(_gauss_rule)


def gauss_rules(space: FlowedBasis, excess: float, extra: int) -> list[Rule]:
    """Return for each coordinate the Gauss rule of order ``excess * size + extra``."""
    return [
        (_small_gauss_rule if size < 200 else _gauss_rule)(kind, size, int(excess * size) + extra)
        for kind, size in zip(space.kinds, space.sizes, strict=True)
    ]


def even_rules(space: FlowedBasis, points: int) -> list[Rule]:
    """Return midpoint rules. On a kink, many even points do far better than Gauss's."""
    rules = []
    for kind, size in zip(space.kinds, space.sizes, strict=True):
        reach, count = kind.extent(size)[1], max(points, 3 * size)
        nodes = np.linspace(-reach, reach, 2 * count + 1)[1::2]
        rules.append(_rule(kind, size, nodes, np.full(count, 2 * reach / count)))
    return rules


def _num_panels(reach: float, wave_number: float) -> int:
    return 2 * math.ceil(reach * wave_number / 44)


def panels(function: Field, reach: float, wave_number: float) -> tuple[np.ndarray, np.ndarray]:
    """Return nodes and weights on ±reach for a function times two waves, kinks and steps included.

    Gauss-Legendre panels short enough for the waves are split until they resolve the function.
    """
    count = _num_panels(reach, wave_number)
    half = reach / count
    middles, nodes, weights = half * (2 * np.arange(count) + 1) - reach, [], []
    for depth in range(14):
        samples = function(middles[:, None] + half * np.append(_NODES, [-1 + 1e-13, 1 - 1e-13]))
        inner = samples[:, :-2]
        misfit = abs(np.hstack([inner @ _TAIL, inner @ _ENDS - samples[:, -2:]])).max(axis=1)
        if depth == 0:
            typical = np.median(abs(inner).max(axis=1)) or abs(inner).max()
        rough = misfit > 1e-11 * 8**depth * np.maximum(abs(inner).max(axis=1), typical)
        rough &= depth < 13 and rough.sum() <= max(count, 64)
        nodes.append((middles[~rough, None] + half * _NODES).ravel())
        weights.append(np.tile(half * _WEIGHTS, (~rough).sum()))
        if not rough.any():
            break
        half /= 8
        middles = (middles[rough, None] + half * np.arange(-7, 8, 2)).ravel()
    return np.concatenate(nodes), np.concatenate(weights)


def fitted_rules(space: FlowedBasis, field: Field, excess: float = 1.4) -> list[Rule]:
    """Return accurate rules for a field: adaptive in one dimension, Gaussian in more."""
    if space.dim > 1:
        return gauss_rules(space, excess, 12)
    (kind,), (size,), flow = space.kinds, space.sizes, space.flow

    def along_u(u: np.ndarray) -> np.ndarray:
        return field(flow.to_x(flow.unwarp(0, u.ravel()).reshape(*u.shape, 1)))

    _, reach, wave_number = kind.extent(size)
    nodes, weights = panels(along_u, reach, wave_number := wave_number * (excess / 1.4))
    unsplit = len(nodes) == len(_NODES) * _num_panels(reach, wave_number)
    return [_rule(kind, size, nodes, weights)._replace(proven=unsplit)]


def unwarped(space: FlowedBasis, rules: Sequence[Rule]) -> list[np.ndarray]:
    """Return the nodes of the rules in z."""
    return [space.flow.unwarp(axis, rule.nodes) for axis, rule in enumerate(rules)]


def assemble(field: np.ndarray, factors: Sequence[np.ndarray], indices: np.ndarray) -> np.ndarray:
    """Return the matrix of a field on a product grid, summing over one coordinate at a time."""
    last = factors[-1]
    lines = field.reshape(-1, 1, last.shape[1])
    parts = np.array_split(lines, min(1 + field.size * len(last) // 2**18, len(lines)))
    matrix = np.concatenate([(last.conj() * part) @ last.T for part in parts])
    place = indices[:, -1]  # of each function, among the products formed so far
    for axis in range(len(factors) - 2, -1, -1):
        factor, width = factors[axis], matrix.shape[-1]
        partial = matrix.reshape(-1, factor.shape[1], width, width)
        keys, place = np.unique(indices[:, axis] * width + place, return_inverse=True)
        heads, tails = np.divmod(keys, width)
        matrix = np.empty((len(partial), len(keys), len(keys)), partial.dtype)
        for head, function in enumerate(factor):
            rows = np.flatnonzero(heads == head)
            block = partial[:, :, tails[rows]].reshape(*partial.shape[:2], -1)
            block = ((function.conj() * factor) @ block).reshape(
                len(partial), len(factor), -1, width
            )
            matrix[:, rows] = block.transpose(0, 2, 1, 3)[:, :, heads, tails]
    return matrix[0][np.ix_(place, place)]


def position_matrix(space: FlowedBasis, field: Field, rules: Sequence[Rule]) -> np.ndarray:
    """Return the matrix of a function of position."""
    values = field(space.flow.to_x(mesh(unwarped(space, rules))))
    return assemble(values, [rule.values for rule in rules], space.indices)


def kinetic_matrix(space: FlowedBasis, form: np.ndarray, rules: Sequence[Rule]) -> np.ndarray:
    """Return the matrix of −Σ form[i, j] ∂²/∂x[i]∂x[j]."""
    metric = space.flow.linear @ form @ space.flow.linear.T
    derivatives = []
    for axis, z in enumerate(unwarped(space, rules)):
        _, slope, bend = space.flow.warp(axis, z, 2)
        derivatives.append(slope * rules[axis].slopes + bend / (2 * slope) * rules[axis].values)
    if space.dim == 1:
        return metric[0, 0] * (derivatives[0] @ derivatives[0].T)
    n = space.indices.T
    matrix = np.zeros((n.shape[1],) * 2)
    for i, j in itertools.combinations_with_replacement(range(space.dim), 2):
        if metric[i, j] ** 2 < 1e-30 * metric[i, i] * metric[j, j]:
            continue
        others = np.delete(n.T * np.cumprod([1, *space.sizes[:-1]]), [i, j], axis=1).sum(axis=1)
        r, c = np.divmod(np.flatnonzero(others[:, None] == others), len(others))
        if i == j:
            term = (derivatives[i] @ derivatives[i].T)[n[i, r], n[i, c]]
        else:
            a, b = (rules[k].values @ derivatives[k].T for k in (i, j))
            term = (
                a[n[i, c], n[i, r]] * b[n[j, r], n[j, c]]
                + a[n[i, r], n[i, c]] * b[n[j, c], n[j, r]]
            )
        matrix[r, c] += metric[i, j] * term
    return matrix


def overlap_matrix(space: FlowedBasis, other: FlowedBasis) -> np.ndarray:
    """Return the inner products of the functions of two bases."""
    rules, lengths = [], np.maximum(space.sizes, max(other.sizes))
    for axis, kind in enumerate(space.kinds):
        u, weights = kind.rule((4, 2, 1)[space.dim - 1] * lengths[axis] + 16)
        z = space.flow.unwarp(axis, u)
        rules.append((z, weights / space.flow.warp(axis, z)[1]))
    z, weights = (mesh(part).reshape(-1, space.dim) for part in zip(*rules, strict=True))
    x, volumes = space.flow.to_x(z), weights.prod(axis=1) / abs(np.linalg.det(space.flow.linear))
    parts = np.array_split(np.arange(len(x)), 1 + len(x) // 2048)
    products = (space.values(x[i]).T * volumes[i] @ other.values(x[i]) for i in parts)
    return sum(products, np.zeros(()))


def wall_weights(space: FlowedBasis, vectors: np.ndarray) -> np.ndarray:
    """Return each state's weight in the outermost fiftieth of a Fourier box, if there is one."""
    weights = np.zeros(vectors.shape[1])
    for axis in np.flatnonzero([kind is FourierBasis for kind in space.kinds]):
        tensor = np.zeros((*space.sizes, len(weights)))
        tensor[tuple(space.indices.T)] = vectors
        u = np.concatenate([0.005 * _NODES - 0.495, 0.005 * _NODES + 0.495])
        band = _rule(FourierBasis, space.sizes[axis], u, np.tile(0.005 * _WEIGHTS, 2)).values
        weights += (np.tensordot(band, tensor, (0, axis)) ** 2).sum(axis=tuple(range(space.dim)))
    return weights
