"""A product basis carried by a flow: the space in which a particle's states are sought."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, Literal, Self, TypeAlias

import numpy as np

from ... import _checks
from .bases import (
    MAX_FUNCTIONS,
    Basis,
    FourierBasis,
    HermiteBasis,
    JacobiBasis,
    LaguerreBasis,
    RingBasis,
)
from .coordinates import Coordinates, mesh, principal_axes
from .flows import Bijection, TableLayout, TanhFlow

BasisLike: TypeAlias = Basis | Sequence[Basis | None] | None
FlowLike: TypeAlias = TanhFlow | Literal["auto"] | None

_KINDS = {
    kind.__name__: kind
    for kind in (HermiteBasis, FourierBasis, RingBasis, JacobiBasis, LaguerreBasis)
}
# A wall this far from the states, in widths of the region that they fill, is not felt.
_FAR_WALL = 0.75
_VALUES_AT_ONCE = 2**19


def resolve(
    basis: BasisLike,
    flow: FlowLike,
    coordinates: Coordinates,
    cloud: np.ndarray | None = None,
) -> tuple[list[Basis], TanhFlow | None]:
    """Validate a fit's ``basis`` and ``flow``, and suit a basis to each coordinate.

    Args:
        basis: What the user gave.
        flow: What the user gave.
        coordinates: The domain.
        cloud: Points that the states reach, which show whether a wall is felt. By default all are.

    Returns:
        One basis for each coordinate, tied to its walls or its ring, and the flow.

    Raises:
        TypeError: If ``basis`` or ``flow`` is of the wrong type.
    """
    given = one_basis_each(basis, coordinates.dim)
    bases = [_suited(each, coordinates, axis, cloud) for axis, each in enumerate(given)]
    if flow == "auto":  # A flow would move the walls of a Fourier box.
        flow = None if any(isinstance(each, FourierBasis) for each in bases) else TanhFlow()
    if not isinstance(flow, TanhFlow | None):
        raise TypeError(f"flow must be 'auto', a TanhFlow or None, got {flow!r}.")
    return bases, flow


def one_basis_each(basis: BasisLike, dim: int) -> list[Basis | None]:
    """Return what the user gave for each coordinate."""
    given: Any = basis if isinstance(basis, list | tuple) else [basis] * dim
    if len(given) != dim or not all(isinstance(each, Basis | None) for each in given):
        raise TypeError(
            "basis must be a HermiteBasis, FourierBasis, LaguerreBasis or JacobiBasis, or a list "
            f"of {dim}, got {basis!r}."
        )
    return list(given)


def _suited(
    given: Basis | None, coordinates: Coordinates, axis: int, cloud: np.ndarray | None
) -> Basis:
    """Return the basis of one coordinate, or raise if the given one does not obey its walls."""
    low = float(coordinates.lower[axis])
    high = float(coordinates.upper[axis])
    feels_low = math.isfinite(low)
    feels_high = math.isfinite(high)
    if cloud is not None and not (given and given.is_pinned):
        x = cloud[:, axis]
        feels_low = x.min() - low < _FAR_WALL * np.ptp(x)
        feels_high = high - x.max() < _FAR_WALL * np.ptp(x)
    size = given.size if given else None
    suited: Basis
    if coordinates.periodic[axis]:
        kind: type[Basis] = FourierBasis
        suited = RingBasis(size, center=(low + high) / 2, width=high - low)
    elif feels_low and feels_high:
        kind = JacobiBasis
        suited = JacobiBasis(size, center=(low + high) / 2, width=high - low)
    elif feels_low or feels_high:
        kind = LaguerreBasis
        wall = low if feels_low else high
        width = given.width if given else None
        suited = LaguerreBasis(size, center=wall, width=width, mirrored=not feels_low)
    elif given and not given.is_pinned:
        return given
    else:
        kind = HermiteBasis
        suited = HermiteBasis()
    if given is None or given == suited:
        return suited
    if not isinstance(given, kind):
        kind = JacobiBasis if kind is LaguerreBasis and high - low < np.inf else kind
        raise ValueError(
            f"basis must be a {kind.__name__} on coordinate {axis}, which runs from {low:g} to "
            f"{high:g}; got a {type(given).__name__}."
        )
    if given.center not in (None, suited.center) or given.width not in (None, suited.width):
        raise ValueError(
            f"The domain fixes the basis on coordinate {axis}, so leave out its center and width."
        )
    return suited


def product_indices(sizes: Sequence[int], pruned: Sequence[bool] | bool = False) -> np.ndarray:
    """List products of functions, lowest first. Over the pruned axes, Σ n/size stays below 1."""
    num_pruned = np.broadcast_to(pruned, len(sizes)).sum()
    fewest = math.prod(sizes) // math.factorial(num_pruned)
    remedy = "Use a smaller basis, fewer states or a lower temperature."
    _checks.within_limit(fewest, MAX_FUNCTIONS, "The number of basis functions", remedy)
    indices = mesh([np.arange(size) for size in sizes]).reshape(-1, len(sizes))
    indices = indices[are_among(indices, sizes, pruned)]
    return indices[np.argsort((indices / sizes).sum(axis=1), kind="stable")]


def are_among(indices: np.ndarray, sizes: Any, pruned: Sequence[bool] | bool) -> np.ndarray:
    """Tell which products of functions are among :func:`product_indices` of these sizes."""
    orders = (indices / sizes * pruned).sum(axis=1)
    return (indices < sizes).all(axis=1) & (orders < 1 - 1e-9)


def free_axes(cloud: np.ndarray, bases: Sequence[Basis], flow: TanhFlow | None) -> np.ndarray:
    """Return a cloud's principal axes among the coordinates along which the family may turn."""
    may_turn = [each.center is None and each.width is None for each in bases]
    if flow and flow.mix:
        return principal_axes(cloud, np.array(may_turn))
    return np.eye(len(bases))


@dataclass(frozen=True, eq=False, repr=False)
class FlowedBasis:
    """The orthonormal functions Π φ(u(x)) √det ∇u of the paper's Eq. 26.

    Attributes:
        kinds: The class of basis on each coordinate.
        indices: For each function, its factor on each coordinate, of shape ``(size, dim)``.
        flow: The bijection u(x).
    """

    kinds: tuple[type[Basis], ...]
    indices: np.ndarray
    flow: Bijection

    def __post_init__(self) -> None:
        self.indices.flags.writeable = False

    @classmethod
    def covering(
        cls,
        cloud: np.ndarray,
        bases: Sequence[Basis],
        flow: TanhFlow | None,
        indices: np.ndarray,
        axes: np.ndarray | None = None,
    ) -> Self:
        """Return a basis whose functions just reach some points, as a start for a fit.

        Args:
            cloud: The points, of shape ``(n, dim)``.
            bases: The basis on each coordinate, from :func:`resolve`.
            flow: The flow, whose parameters start as the identity.
            indices: The products of functions.
            axes: Rows along which the coordinates lie; by default those of :func:`free_axes`.

        Returns:
            The basis.
        """
        dim = len(bases)
        axes = free_axes(cloud, bases, flow) if axes is None else axes
        along = cloud @ axes.T
        sizes = indices.max(axis=0) + 1
        radii = np.array(
            [each._extent(size).useful for each, size in zip(bases, sizes, strict=True)]
        )
        placements = [_placement(*each) for each in zip(bases, along.T, radii, strict=True)]
        centres, reaches = np.array(placements).T

        knots, width = (flow or TanhFlow(0))._knots()
        columns = TableLayout(dim)
        table = np.eye(dim, dim + 3 + len(knots))
        table[:, columns.slope] = 1
        free = np.full(table.shape, flow is not None)
        free[:, columns.mixing] = flow is not None and flow.mix
        for axis, each in enumerate(bases):
            free[axis, axis] = each.width is None
            free[axis, columns.offset] = each.center is None
        pinned = np.flatnonzero([each.is_pinned for each in bases])
        free[pinned] = free[:, pinned] = False

        origin = np.linalg.solve(axes, centres)
        frame = axes / reaches[:, None]
        bijection = Bijection(origin, frame, radii, knots, width, table, free)
        return cls(tuple(map(type, bases)), indices, bijection)

    @property
    def dim(self) -> int:
        """The number of coordinates."""
        return len(self.kinds)

    @property
    def sizes(self) -> list[int]:
        """The number of functions on each coordinate."""
        return (self.indices.max(axis=0) + 1).tolist()

    @property
    def periodic(self) -> np.ndarray:
        """Whether each coordinate is a ring."""
        return np.array([kind is RingBasis for kind in self.kinds])

    @property
    def support(self) -> np.ndarray:
        """The lower and upper corners of a box outside which the functions vanish or repeat."""
        ends = np.array([self.ends(axis) for axis in range(self.dim)])
        corners = self.flow.to_x(mesh(list(ends)).reshape(-1, self.dim))
        return np.array([corners.min(axis=0), corners.max(axis=0)])

    def ends(self, axis: int) -> np.ndarray:
        """Return the values of z between which the functions of one coordinate are felt."""
        kind, size = self.kinds[axis], self.sizes[axis]
        reach = kind._extent(size).reach
        return self.flow.unwarp(axis, kind._unfold(size, np.array([-reach, reach]))[0])

    @property
    def parameters(self) -> np.ndarray:
        """The free parameters of the flow, centre and width, as one vector."""
        return self.flow.table[self.flow.free]

    def with_parameters(self, parameters: np.ndarray) -> "FlowedBasis":
        """Return the basis with other values of :attr:`parameters`."""
        table = self.flow.table.copy()
        table[self.flow.free] = parameters
        return replace(self, flow=replace(self.flow, table=table))

    def factor(self, axis: int, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return φ(u(z)) √u'(z) on one coordinate, and the same with φ' for φ."""
        u, slope = self.flow.warp(axis, z)
        values, slopes = self.kinds[axis]._functions(self.sizes[axis], u)
        return values * np.sqrt(slope), slopes * np.sqrt(slope)

    def _factors(self, z: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
        return [self.factor(axis, z[:, axis]) for axis in range(self.dim)]

    def _product(self, factors: list[Any], differentiated: int | None = None) -> np.ndarray:
        product = np.sqrt(abs(np.linalg.det(self.flow.linear)))
        for axis, (values, slopes) in enumerate(factors):
            factor = slopes if axis == differentiated else values
            product = product * factor[self.indices[:, axis]]
        return product.T

    def values(self, points: np.ndarray) -> np.ndarray:
        """Return the functions at points of shape ``(n, dim)``, as an ``(n, size)`` array."""
        return self._product(self._factors(self.flow.to_z(points)))

    def superpose(self, points: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
        """Return the sums of functions with each column's coefficients, one row for each point."""
        parts = np.array_split(points, 1 + len(points) * len(coefficients) // _VALUES_AT_ONCE)
        return np.concatenate([self.values(part) @ coefficients for part in parts])

    def pullback(self, points: np.ndarray, cotangent: np.ndarray) -> np.ndarray:
        """Return the gradient of ``sum(cotangent * values(points))`` by :attr:`parameters`."""
        flow, columns = self.flow, self.flow.columns
        z = flow.to_z(points)
        factors = self._factors(z)
        by_log_volume = np.einsum("pm,pm->p", cotangent, self._product(factors)) / 2
        gradient = np.zeros(flow.table.shape)
        gradient[:, columns.mixing] = by_log_volume.sum() * np.linalg.inv(flow.mixing).T
        for axis in range(self.dim):
            _, slope, bend = flow.warp(axis, z[:, axis], 2)
            by_u = np.einsum("pm,pm->p", cotangent, self._product(factors, axis))
            by_z = by_u * slope + by_log_volume * bend / slope
            by_warp = np.array([by_u, by_log_volume / slope])
            gradient[axis, columns.mixing] += flow.frame @ (by_z @ (points - flow.origin))
            gradient[axis, columns.offset] = -by_z.sum()
            gradient[axis, columns.warp] = flow.pullback(axis, z[:, axis], by_warp)
        return gradient[flow.free]

    def __repr__(self) -> str:
        names = " x ".join(kind.__name__ for kind in self.kinds)
        return f"FlowedBasis({names}, size={len(self.indices)}, knots={len(self.flow.knots)})"

    def _to_record(self) -> dict[str, Any]:
        kinds = [kind.__name__ for kind in self.kinds]
        return {"kinds": kinds, "indices": self.indices, "flow": asdict(self.flow)}

    @classmethod
    def _from_record(cls, record: dict[str, Any]) -> Self:
        kinds = tuple(_KINDS[name] for name in record["kinds"])
        return cls(kinds, record["indices"], Bijection(**record["flow"]))


def _placement(basis: Basis, x: np.ndarray, radius: float) -> tuple[float, float]:
    """Return where u = 0, and the signed distance from there at which u = radius."""
    centre = (x.max() + x.min()) / 2 if basis.center is None else basis.center
    if isinstance(basis, LaguerreBasis):
        reach = abs(x - centre).max() if basis.width is None else basis.width * radius
        return centre, -reach if basis.mirrored else reach
    return centre, np.ptp(x) / 2 if basis.width is None else basis.width * radius
