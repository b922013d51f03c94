"""A product basis carried by a flow: the space in which a particle's states are sought."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, Literal, TypeAlias

import numpy as np

from ... import _checks
from .bases import MAX_FUNCTIONS, Basis, FourierBasis, HermiteBasis
from .flows import Bijection, TanhFlow
from .landscape import mesh, principal_axes

BasisLike: TypeAlias = Basis | Sequence[Basis] | None
FlowLike: TypeAlias = TanhFlow | Literal["auto"] | None
_KINDS = {kind.__name__: kind for kind in (HermiteBasis, FourierBasis)}


def resolve(basis: BasisLike, flow: FlowLike, dim: int) -> tuple[list[Basis], TanhFlow | None]:
    """Validate a fit's ``basis`` and ``flow``; return one basis per coordinate, and the flow."""
    bases: Any = basis if isinstance(basis, list | tuple) else [basis or HermiteBasis()] * dim
    if len(bases) != dim or not all(isinstance(each, Basis) for each in bases):
        raise TypeError(
            f"basis must be a HermiteBasis, a FourierBasis or a list of {dim}, got {basis!r}."
        )
    if flow == "auto":  # a flow would move the walls of a Fourier box
        flow = None if any(isinstance(each, FourierBasis) for each in bases) else TanhFlow()
    if not isinstance(flow, TanhFlow | None):
        raise TypeError(f"flow must be 'auto', a TanhFlow or None, got {flow!r}.")
    return list(bases), flow


def product_indices(sizes: Sequence[int], pruned: Sequence[bool] | bool = False) -> np.ndarray:
    """List products of functions, lowest first. Over the pruned axes, Σ n/size stays below 1."""
    remedy = "Use a smaller basis, fewer states or a lower temperature."
    least = math.prod(sizes) // math.factorial(np.broadcast_to(pruned, len(sizes)).sum())
    _checks.within_limit(least, MAX_FUNCTIONS, "The number of basis functions", remedy)
    indices = mesh([np.arange(size) for size in sizes]).reshape(-1, len(sizes))
    indices = indices[(indices / sizes * pruned).sum(axis=1) < 1 - 1e-9]
    return indices[np.argsort((indices / sizes).sum(axis=1), kind="stable")]


def free_axes(cloud: np.ndarray, bases: Sequence[Basis], flow: TanhFlow | None) -> np.ndarray:
    """Return a cloud's principal axes if the family may turn, and otherwise the coordinates."""
    placed = any(each.center is not None or each.width is not None for each in bases)
    return principal_axes(cloud) if flow and flow.mix and not placed else np.eye(len(bases))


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

    @classmethod
    def covering(
        cls,
        cloud: np.ndarray,
        bases: Sequence[Basis],
        flow: TanhFlow | None,
        indices: np.ndarray,
        axes: np.ndarray | None = None,
    ) -> "FlowedBasis":
        """Return a basis whose functions just reach the points ``cloud``, as a start for a fit.

        Its coordinates lie along the rows of ``axes``, by default those of :func:`free_axes`.
        """
        dim, axes = len(bases), free_axes(cloud, bases, flow) if axes is None else axes
        along = cloud @ axes.T
        centre, half = (along.max(axis=0) + along.min(axis=0)) / 2, np.ptp(along, axis=0) / 2
        sizes = indices.max(axis=0) + 1
        radii = np.array([each.extent(size)[0] for each, size in zip(bases, sizes, strict=True)])
        knots, width = (flow or TanhFlow(0)).knots()
        table = np.eye(dim, dim + 3 + len(knots))
        table[:, dim + 2] = 1
        free = np.full(table.shape, flow is not None)
        free[:, :dim] = flow is not None and flow.mix
        for axis, each in enumerate(bases):
            free[axis, [axis, dim]] = each.width is None, each.center is None
            centre[axis] = centre[axis] if each.center is None else each.center
            half[axis] = half[axis] if each.width is None else each.width * radii[axis]
        bijection = Bijection(centre @ axes, axes / half[:, None], radii, knots, width, table, free)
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
        values, slopes = self.kinds[axis].functions(self.sizes[axis], u)
        return values * np.sqrt(slope), slopes * np.sqrt(slope)

    def _factors(self, z: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
        return [self.factor(axis, z[:, axis]) for axis in range(self.dim)]

    def _product(self, factors: list[Any], differentiated: int | None = None) -> np.ndarray:
        product = np.sqrt(abs(np.linalg.det(self.flow.linear)))
        for axis, pair in enumerate(factors):
            product = product * pair[axis == differentiated][self.indices[:, axis]]
        return product.T

    def values(self, points: np.ndarray) -> np.ndarray:
        """Return the functions at points of shape ``(n, dim)``, as an ``(n, size)`` array."""
        return self._product(self._factors(self.flow.to_z(points)))

    def pullback(self, points: np.ndarray, cotangent: np.ndarray) -> np.ndarray:
        """Return the gradient of ``sum(cotangent * values(points))`` by :attr:`parameters`."""
        flow, dim = self.flow, self.dim
        factors = self._factors(z := flow.to_z(points))
        by_scale = np.einsum("pm,pm->p", cotangent, self._product(factors)) / 2
        gradient = np.zeros(flow.table.shape)
        gradient[:, :dim] = by_scale.sum() * np.linalg.inv(flow.table[:, :dim]).T
        for axis in range(dim):
            _, slope, bend = flow.warp(axis, z[:, axis], 2)
            by_u = np.einsum("pm,pm->p", cotangent, self._product(factors, axis))
            by_z = by_u * slope + by_scale * bend / slope
            gradient[axis, :dim] += flow.frame @ (by_z @ (points - flow.origin))
            gradient[axis, dim] = -by_z.sum()
            by_warp = np.array([by_u, by_scale / slope])
            gradient[axis, dim + 1 :] = flow.pullback(axis, z[:, axis], by_warp)
        return gradient[flow.free]

    def __repr__(self) -> str:
        names = " x ".join(kind.__name__ for kind in self.kinds)
        return f"FlowedBasis({names}, size={len(self.indices)}, knots={len(self.flow.knots)})"

    def _to_record(self) -> dict[str, Any]:
        kinds = [kind.__name__ for kind in self.kinds]
        return {"kinds": kinds, "indices": self.indices, "flow": asdict(self.flow)}

    @classmethod
    def _from_record(cls, record: dict[str, Any]) -> "FlowedBasis":
        kinds = tuple(_KINDS[name] for name in record["kinds"])
        return cls(kinds, record["indices"], Bijection(**record["flow"]))
