"""Matrix elements in a flowed basis, by quadrature in the coordinates that the flow maps to."""

import itertools
import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.polynomial import legendre

from ..._kernels.grids import sum_over_axis
from .bases import Basis, FourierBasis
from .coordinates import mesh
from .family import FlowedBasis

Field = Callable[[np.ndarray], np.ndarray]  # points (..., dim) to values (...)

_NODES, _WEIGHTS = legendre.leggauss(48)
_PANEL_PHASE = 44  # the phase of a wave across a panel, whose square 48 nodes integrate fully
_PANEL_POINTS = np.append(_NODES, [-1 + 1e-13, 1 - 1e-13])
# Values at a panel's nodes give its last Legendre coefficients, and its values at both ends.
_TO_LEGENDRE = np.linalg.inv(legendre.legvander(_NODES, 47)).T
_TO_TAIL = _TO_LEGENDRE[:, -4:]
_TO_ENDS = _TO_LEGENDRE @ legendre.legvander([-1, 1], 47).T
_PIECES, _MAX_DEPTH = 8, 13  # A rough panel is cut into 8, at most 13 times: to 2e-12 of its width.

# The order of a Gauss rule, over the size of the basis, that integrates a smooth V.
USUAL_EXCESS = 1.4
_CACHED_SIZES = 200
_VALUES_AT_ONCE = 2**20
# A Fourier box spans −½ ≤ u ≤ ½. The band beside each of its walls is a hundredth of that.
_BAND_HALF_WIDTH = 0.005
_BAND_CENTRE = 0.495


class Rule(NamedTuple):
    """Nodes in u, φ and φ' at them times the root of the weights, and if it is known to suffice."""

    nodes: np.ndarray
    values: np.ndarray
    slopes: np.ndarray
    proven: bool = False


def _rule_at(kind: type[Basis], size: int, nodes: np.ndarray, weights: np.ndarray) -> Rule:
    values, slopes = kind._functions(size, nodes)
    return Rule(nodes, values * np.sqrt(weights), slopes * np.sqrt(weights))


def _gauss_rule(kind: type[Basis], size: int, order: int) -> Rule:
    return _rule_at(kind, size, *kind._rule(order))


_cached_gauss_rule = lru_cache(64)(_gauss_rule)


def gauss_rules(space: FlowedBasis, excess: float = USUAL_EXCESS, extra: int = 12) -> list[Rule]:
    """Return for each coordinate the Gauss rule of order ``excess * size + extra``."""
    rules = []
    for kind, size in zip(space.kinds, space.sizes, strict=True):
        make = _cached_gauss_rule if size < _CACHED_SIZES else _gauss_rule
        rules.append(make(kind, size, int(excess * size) + extra))
    return rules


def even_rules(space: FlowedBasis, points: int) -> list[Rule]:
    """Return midpoint rules. On a kink, many even points do far better than Gauss's."""
    rules = []
    for kind, size in zip(space.kinds, space.sizes, strict=True):
        reach = kind._extent(size).reach
        count = max(points, 3 * size)
        nodes, stretch = kind._unfold(size, np.linspace(-reach, reach, 2 * count + 1)[1::2])
        rules.append(_rule_at(kind, size, nodes, stretch * 2 * reach / count))
    return rules


def panel_edges(reach: float, wave_number: float) -> np.ndarray:
    """Return the edges of panels on ±reach that are short enough for a product of two waves."""
    return np.linspace(-reach, reach, 2 * math.ceil(reach * wave_number / _PANEL_PHASE) + 1)


def panels(function: Field, edges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Split Gauss and Legendre's panels until they resolve a function, kinks and steps included.

    Returns:
        The nodes and the weights, with one row for each panel.
    """
    halves = np.diff(edges)[:, None] / 2
    middles = (edges[1:] + edges[:-1])[:, None] / 2
    interior = np.nextafter(edges[0], edges[-1]), np.nextafter(edges[-1], edges[0])
    most_rough = max(len(edges), 64)  # More than this is noise, which no splitting resolves.
    nodes, weights = [], []
    for depth in range(_MAX_DEPTH + 1):
        samples = function(np.clip(middles + halves * _PANEL_POINTS, *interior))
        inner, ends = samples[:, :-2], samples[:, -2:]
        misfits = abs(np.hstack([inner @ _TO_TAIL, inner @ _TO_ENDS - ends])).max(axis=1)
        scales = abs(inner).max(axis=1)
        if depth == 0:
            typical = np.median(scales) or scales.max()
        rough = misfits > 1e-11 * _PIECES**depth * np.maximum(scales, typical)
        rough &= depth < _MAX_DEPTH and rough.sum() <= most_rough
        nodes.append(np.clip((middles + halves * _NODES)[~rough], *interior))
        weights.append((halves * _WEIGHTS)[~rough])
        if not rough.any():
            break
        halves = halves[rough] / _PIECES
        middles = (middles[rough] + halves * np.arange(1 - _PIECES, _PIECES, 2)).reshape(-1, 1)
        halves = halves.repeat(_PIECES, axis=0)
    return np.concatenate(nodes), np.concatenate(weights)


def fitted_rules(space: FlowedBasis, field: Field, excess: float = USUAL_EXCESS) -> list[Rule]:
    """Return accurate rules for a field: adaptive in one dimension, Gaussian in more."""
    if space.dim > 1:
        return gauss_rules(space, excess)
    (kind,), (size,), flow = space.kinds, space.sizes, space.flow

    def unfolded(t: np.ndarray) -> np.ndarray:
        z = flow.unwarp(0, kind._unfold(size, t.ravel())[0])
        return field(flow.to_x(z.reshape(*t.shape, 1)))

    extent = kind._extent(size)
    edges = panel_edges(extent.reach, extent.wave_number * excess / USUAL_EXCESS)
    t, weights = panels(unfolded, edges)
    nodes, stretch = kind._unfold(size, t.ravel())
    rule = _rule_at(kind, size, nodes, weights.ravel() * stretch)
    return [rule._replace(proven=len(t) == len(edges) - 1)]


def unwarped(space: FlowedBasis, rules: Sequence[Rule]) -> list[np.ndarray]:
    """Return the nodes of the rules in z."""
    return [space.flow.unwarp(axis, rule.nodes) for axis, rule in enumerate(rules)]


def positions(space: FlowedBasis, rules: Sequence[Rule]) -> np.ndarray:
    """Return the grid of the rules' nodes in x, of shape ``(*lengths, dim)``."""
    return space.flow.to_x(mesh(unwarped(space, rules)))


def assemble(field: np.ndarray, factors: Sequence[np.ndarray], indices: np.ndarray) -> np.ndarray:
    """Return the matrix of a field on a product grid, summing over one coordinate at a time.

    After each sum, ``matrices`` holds one matrix for each node of the coordinates that are left.
    Its rows are the distinct products of the factors summed so far, and ``rows`` is each basis
    function's row.

    Args:
        field: The values on the grid.
        factors: For each coordinate, its functions at its nodes, times the root of the weights.
        indices: The factors of each basis function.

    Returns:
        The matrix between the basis functions.
    """
    rows = indices[:, -1]
    if len(factors) == 1:
        return ((factors[0] * field) @ factors[0].T)[np.ix_(rows, rows)]
    pairs = [factor[:, None] * factor for factor in factors]
    matrices = np.tensordot(pairs[-1], field, (2, -1))
    for axis in reversed(range(len(factors) - 1)):
        width = len(matrices)
        products = indices[:, axis] * width + rows
        if axis:
            products, rows = np.unique(products, return_inverse=True)
        heads, tails = np.divmod(products, width)  # this axis's function, and the rest's row
        lines = matrices.reshape(width, width, -1, pairs[axis].shape[-1])
        matrices = np.empty((len(products), len(products), lines.shape[2]))
        sum_over_axis(pairs[axis], heads, lines, tails, matrices)
    return matrices[..., 0]


def on_grid(space: FlowedBasis, columns: np.ndarray, factors: Sequence[np.ndarray]) -> np.ndarray:
    """Sum products of the factors with each column's coefficients: ``(columns, *grid)``."""
    tensor = np.zeros((*space.sizes, columns.shape[1]))
    tensor[tuple(space.indices.T)] = columns
    for factor in factors:
        tensor = (tensor.reshape(len(factor), -1).T @ factor).reshape(*tensor.shape[1:], -1)
    return tensor


def multiply(
    space: FlowedBasis, columns: np.ndarray, factors: Sequence[np.ndarray], field: np.ndarray
) -> np.ndarray:
    """Return the coefficients of some states times a field on the grid of the factors' nodes."""
    images = []
    num_parts = min(1 + field.size * columns.shape[1] // _VALUES_AT_ONCE, columns.shape[1])
    for part in np.array_split(columns, num_parts, axis=1):
        tensor = on_grid(space, part, factors) * field
        for factor in factors:
            tensor = np.tensordot(tensor, factor.conj(), (1, 1))
        images.append(tensor[:, *space.indices.T])
    return np.concatenate(images).T


def _derivatives(space: FlowedBasis, rules: Sequence[Rule]) -> list[np.ndarray]:
    """Return for each coordinate the derivatives by z of its flowed functions, at the nodes."""
    derivatives = []
    for axis, z in enumerate(unwarped(space, rules)):
        _, slope, bend = space.flow.warp(axis, z, 2)
        derivatives.append(slope * rules[axis].slopes + bend / (2 * slope) * rules[axis].values)
    return derivatives


def _pairs(space: FlowedBasis, axes: list[int]) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows and columns at which two functions differ only along some axes."""
    strides = np.cumprod([1, *space.sizes[:-1]])
    others = np.delete(space.indices * strides, axes, axis=1).sum(axis=1)
    # Sorted by their other factors, the functions fall into groups within which all are paired.
    order = np.argsort(others)
    starts = np.searchsorted(others[order], others, "left")
    counts = np.searchsorted(others[order], others, "right") - starts
    ranks = np.arange(counts.sum()) - (counts.cumsum() - counts).repeat(counts)
    return np.arange(len(others)).repeat(counts), order[starts.repeat(counts) + ranks]


def kinetic_matrix(space: FlowedBasis, form: np.ndarray, rules: Sequence[Rule]) -> np.ndarray:
    """Return the matrix of −Σ form[i, j] ∂²/∂x[i]∂x[j]."""
    metric = space.flow.linear @ form @ space.flow.linear.T
    derivatives = _derivatives(space, rules)
    if space.dim == 1:
        return metric[0, 0] * (derivatives[0] @ derivatives[0].T)
    matrix = np.zeros((len(space.indices),) * 2)
    for i, j in itertools.combinations_with_replacement(range(space.dim), 2):
        if metric[i, j] ** 2 <= 1e-30 * abs(metric[i, i] * metric[j, j]):
            continue
        rows, columns = _pairs(space, [i, j])
        left, right = space.indices[rows].T, space.indices[columns].T
        if i == j:
            term = (derivatives[i] @ derivatives[i].T)[left[i], right[i]]
        else:
            along_i, along_j = (rules[k].values @ derivatives[k].T for k in (i, j))
            term = along_i[right[i], left[i]] * along_j[left[j], right[j]]
            term += along_i[left[i], right[i]] * along_j[right[j], left[j]]
        matrix[rows, columns] += metric[i, j] * term
    return matrix


def slope_matrix(space: FlowedBasis, direction: np.ndarray, rules: Sequence[Rule]) -> np.ndarray:
    """Return the matrix of Σ direction[i] ∂/∂x[i]."""
    rates = space.flow.linear @ direction
    matrix = np.zeros((len(space.indices),) * 2, rates.dtype)
    for axis, derivative in enumerate(_derivatives(space, rules)):
        rows, columns = _pairs(space, [axis])
        left, right = space.indices[rows, axis], space.indices[columns, axis]
        matrix[rows, columns] += rates[axis] * (rules[axis].values @ derivative.T)[left, right]
    return matrix


def quadrature(space: FlowedBasis, least_size: int) -> tuple[np.ndarray, np.ndarray]:
    """Return points and volumes that integrate these functions times those of another basis."""
    excess = {1: 4, 2: 2, 3: 1}[space.dim]
    nodes, weights = [], []
    for axis, (kind, size) in enumerate(zip(space.kinds, space.sizes, strict=True)):
        u, weights_in_u = kind._rule(excess * max(size, least_size) + 16)
        nodes.append(space.flow.unwarp(axis, u))
        weights.append(weights_in_u / space.flow.warp(axis, nodes[-1])[1])
    volumes = mesh(weights).prod(axis=-1).ravel() / abs(np.linalg.det(space.flow.linear))
    return space.flow.to_x(mesh(nodes).reshape(-1, space.dim)), volumes


def wall_weights(space: FlowedBasis, vectors: np.ndarray) -> np.ndarray:
    """Return each state's weight in the outermost fiftieth of a Fourier box, if there is one."""
    weights = np.zeros(vectors.shape[1])
    for axis in np.flatnonzero([kind is FourierBasis for kind in space.kinds]):
        tensor = np.zeros((*space.sizes, len(weights)))
        tensor[tuple(space.indices.T)] = vectors
        offsets = _BAND_HALF_WIDTH * _NODES
        u = np.concatenate([offsets - _BAND_CENTRE, offsets + _BAND_CENTRE])
        node_weights = np.tile(_BAND_HALF_WIDTH * _WEIGHTS, 2)
        band = _rule_at(FourierBasis, space.sizes[axis], u, node_weights).values
        weights += (np.tensordot(band, tensor, (0, axis)) ** 2).sum(axis=tuple(range(space.dim)))
    return weights
