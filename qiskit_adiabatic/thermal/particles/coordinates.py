"""The range of each coordinate: the whole line, a half line, an interval or a ring."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ... import _checks
from ..._cached import cached_property
from ...algebra.operators import read_only

_LEAST_GAP = 1e-30  # from a wall at zero, so that a power of the distance does not overflow


@dataclass(frozen=True, eq=False)
class Coordinates:
    """Where a particle may be.

    Attributes:
        lower: The lower end of each coordinate: a hard wall, the start of a ring's cell, or −inf.
        upper: The upper end of each.
        periodic: Whether each coordinate is a ring, whose two ends are one point.
    """

    lower: np.ndarray
    upper: np.ndarray
    periodic: np.ndarray

    def __post_init__(self) -> None:
        for array in self.lower, self.upper, self.periodic:
            read_only(array)

    @classmethod
    def unbounded(cls, dim: int) -> Self:
        """Return coordinates that each run over the whole line."""
        return cls(np.full(dim, -np.inf), np.full(dim, np.inf), np.zeros(dim, bool))

    @classmethod
    def read(cls, dim: int, domain: Any = None, period: Any = None) -> Self:
        """Return the coordinates that the arguments ``domain`` and ``period`` describe."""
        is_one_range = np.iterable(domain) and not any(np.iterable(each) for each in domain)
        if is_one_range and any(each is not None for each in domain):
            domain = [domain] * dim
        ranges = [_read_range(each) for each in one_per_coordinate(domain, dim, "domain")]
        periods = one_per_coordinate(period, dim, "period")
        cells = [
            ends if length is None else _read_cell(ends, length)
            for ends, length in zip(ranges, periods, strict=True)
        ]
        lower, upper = np.array(cells).T.copy()
        return cls(lower, upper, np.array([length is not None for length in periods]))

    @property
    def dim(self) -> int:
        """The number of coordinates."""
        return len(self.lower)

    @property
    def periods(self) -> np.ndarray:
        """The length of each range, which for a ring is its period."""
        return self.upper - self.lower

    @cached_property
    def free(self) -> np.ndarray:
        """Whether each coordinate runs over the whole line."""
        return read_only(np.isinf(self.lower) & np.isinf(self.upper))

    @cached_property
    def walled(self) -> np.ndarray:
        """Whether each coordinate has a hard wall."""
        return read_only(~self.free & ~self.periodic)

    @cached_property
    def has_walls(self) -> bool:
        """Whether any coordinate has a hard wall."""
        return bool(self.walled.any())

    @cached_property
    def has_rings(self) -> bool:
        """Whether any coordinate is a ring."""
        return bool(self.periodic.any())

    def wrap(self, points: np.ndarray) -> np.ndarray:
        """Return points of shape ``(..., dim)`` with each angle brought into its cell."""
        if not self.has_rings:
            return points
        rings = self.periodic
        wrapped = np.array(points, dtype=float)
        offsets = (wrapped[..., rings] - self.lower[rings]) % self.periods[rings]
        wrapped[..., rings] = self.lower[rings] + offsets
        return wrapped

    def contains(self, points: np.ndarray) -> np.ndarray:
        """Tell which points of shape ``(..., dim)`` lie strictly between the walls."""
        between = (self.lower < points) & (points < self.upper)
        return (between | ~self.walled).all(axis=-1)

    def reflect(self, points: np.ndarray) -> np.ndarray:
        """Return points of shape ``(..., dim)`` mirrored at the walls until they are inside."""
        if not self.has_walls:
            return points
        inside = np.array(points, dtype=float)
        for axis in np.flatnonzero(self.walled):
            low, high = self.lower[axis], self.upper[axis]
            x = inside[..., axis]
            if np.isinf(high):
                mirrored = low + abs(x - low)
            elif np.isinf(low):
                mirrored = high - abs(x - high)
            else:
                mirrored = high - abs((x - low) % (2 * (high - low)) - (high - low))
            np.copyto(x, mirrored, where=(x < low) | (x > high))
            gap = np.spacing(abs(x)) + _LEAST_GAP
            x.clip(low + gap, high - gap, out=x)
        return inside

    def _to_record(self) -> dict[str, Any]:
        return {"lower": self.lower, "upper": self.upper, "periodic": self.periodic}

    @classmethod
    def _from_record(cls, record: dict[str, Any]) -> Self:
        return cls(**record)


def one_per_coordinate(value: Any, dim: int, name: str) -> list[Any]:
    """Return a setting for each coordinate, given a list of them or one for all."""
    settings = list(value) if np.iterable(value) else [value] * dim
    if len(settings) != dim:
        raise ValueError(
            f"{name} must have one entry for each coordinate, got {len(settings)} with dim={dim}."
        )
    return settings


def _read_range(ends: Any) -> tuple[float, float]:
    """Return the two ends of one coordinate. None stands for no end."""
    if ends is None:
        return -np.inf, np.inf
    try:
        low, high = ends
        low = -np.inf if low is None else float(low)
        high = np.inf if high is None else float(high)
    except (TypeError, ValueError):
        raise TypeError(
            f"domain must be (low, high), or a list with one for each coordinate, got {ends!r}."
        ) from None
    if not low < high:
        raise ValueError(f"domain must have low < high, got ({low}, {high}).")
    return low, high


def _read_cell(ends: tuple[float, float], period: Any) -> tuple[float, float]:
    """Return the cell of a ring: its domain if it has one, and otherwise centred on zero."""
    period = _checks.positive(period, "period")
    low, high = ends
    if ends == (-np.inf, np.inf):
        return -period / 2, period / 2
    if not np.isclose(high - low, period, rtol=1e-9, atol=0):
        raise ValueError(
            f"A coordinate with period {period:g} has no walls, so its domain must be None or one "
            f"period long, got ({low:g}, {high:g})."
        )
    return low, low + period


def as_points(x: ArrayLike, dim: int, name: str = "x") -> np.ndarray:
    """Return positions with a last axis of length ``dim``, which one dimension may leave out."""
    points = _checks.real_array(x, name)
    if dim == 1 and (points.ndim < 2 or points.shape[-1] != 1):
        return points[..., None]
    if points.shape[-1:] != (dim,):
        raise ValueError(f"{name} must have shape (..., {dim}), got {points.shape}.")
    return points


def mesh(axes: Sequence[np.ndarray]) -> np.ndarray:
    """Return the product of the axes as points of shape ``(*lengths, len(axes))``."""
    return np.stack(np.meshgrid(*axes, indexing="ij", copy=False), axis=-1)


# Coordinates whose squared correlation is below this count as independent, so that the noise of a
# sample does not turn the axes away from a potential's mirror planes.
_SLIGHT_CORRELATION = 1e-3


def principal_axes(cloud: np.ndarray, free: np.ndarray | None = None) -> np.ndarray:
    """Return a cloud's principal axes as rows, turning only among the ``free`` coordinates."""
    if cloud.shape[1] == 1:
        return np.eye(1)
    deviations = cloud - cloud.mean(axis=0)
    return eigenaxes(without_slight_couplings(deviations.T @ deviations), free)


def without_slight_couplings(matrix: np.ndarray) -> np.ndarray:
    """Return a covariance or a Hessian with the entries that barely turn its axes set to zero."""
    diagonal = abs(matrix.diagonal())
    return np.where(matrix**2 < _SLIGHT_CORRELATION * np.outer(diagonal, diagonal), 0, matrix)


def eigenaxes(matrix: np.ndarray, free: np.ndarray | None = None) -> np.ndarray:
    """Return as rows the eigenvectors of the ``free`` block, each near its own coordinate."""
    axes = np.eye(len(matrix))
    block = np.ix_(free, free) if free is not None else np.s_[:, :]
    if matrix[block].size > 1:
        turned = np.linalg.eigh(matrix[block])[1].T
        turned = turned[np.argsort(abs(turned).argmax(axis=1), kind="stable")]
        axes[block] = turned * np.where(turned.diagonal() < 0, -1, 1)[:, None]
    return axes
