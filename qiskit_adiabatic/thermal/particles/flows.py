"""Quantum flows: bijections of space, which carry orthonormal functions to orthonormal ones."""

from dataclasses import KW_ONLY, dataclass, replace

import numpy as np

from ... import _checks

_KNOT_SPAN = 1.3  # in half-widths of the region that the basis covers
_SLIGHT = 0.01  # a change in a parameter that costs a large basis nothing


@dataclass(frozen=True)
class TanhFlow:
    """The flow f(z) = b + a z + Σ C tanh((z − knot)/width) on each coordinate of z = A x + c.

    This is the paper's Eq. 42 with a linear term. With a > 0 and every C ≥ 0 it maps the real
    line onto itself, so ψ(f(x)) √det ∇f keeps inner products. The fit finds A, c, a, b and C.

    Args:
        num_knots: The number of tanh terms, evenly spaced over the region that the states fill.
        overlap: The width of each term, in knot spacings.
        mix: Whether A may mix coordinates.
    """

    num_knots: int = 14
    _: KW_ONLY
    overlap: float = 2.0
    mix: bool = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "num_knots", _checks.integer(self.num_knots, "num_knots", 0, 500))
        object.__setattr__(self, "overlap", _checks.positive(self.overlap, "overlap"))
        _checks.choice(self.mix, "mix", (True, False))

    def knots(self) -> tuple[np.ndarray, float]:
        """Return the knots and the width of their terms."""
        spacing = 2 * _KNOT_SPAN / max(self.num_knots, 1)
        return spacing * (np.arange(self.num_knots) + 0.5) - _KNOT_SPAN, self.overlap * spacing


@dataclass(frozen=True, eq=False)
class Bijection:
    """A :class:`TanhFlow` with values for its parameters.

    It acts in three steps: y = frame (x − origin) is fixed, and brings the states into the unit
    cube; z = B y − c is linear; u = radius f(z) acts on each coordinate.

    Attributes:
        table: One row per coordinate: that row of B, then c, b, a and the C's.
        free: Which entries of the table a fit may change.
    """

    origin: np.ndarray
    frame: np.ndarray
    radii: np.ndarray
    knots: np.ndarray
    width: float
    table: np.ndarray
    free: np.ndarray

    @property
    def dim(self) -> int:
        """The number of coordinates."""
        return len(self.origin)

    @property
    def linear(self) -> np.ndarray:
        """The matrix ∂z/∂x."""
        return self.table[:, : self.dim] @ self.frame

    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        """Return limits on the free parameters, within which the map stays a bijection."""
        dim, eye = self.dim, np.eye(self.dim, dtype=bool)
        lower, upper = np.zeros(self.table.shape), np.full(self.table.shape, 20.0)
        lower[:, :dim], upper[:, :dim] = np.where(eye, 0.2, -1), np.where(eye, 5, 1)
        lower[:, dim : dim + 3] = -2, -20, 0.02
        upper[:, dim] = 2
        return lower[self.free], upper[self.free]

    def symmetrized(self) -> "Bijection":
        """Return the map with slight skews removed, so that it keeps a potential's mirrors."""
        dim, table = self.dim, self.table.copy()
        skews = np.zeros(table.shape)
        skews[:, : dim + 2] = table[:, : dim + 2] * (1 - np.eye(dim, dim + 2))
        skews[:, dim + 3 :] = (table[:, dim + 3 :] - table[:, : dim + 2 : -1]) / 2
        skews[:, :dim] *= abs(skews[:, :dim]) < _SLIGHT
        skews[:, dim:] *= abs(skews[:, dim:]).max(axis=1, keepdims=True) < _SLIGHT
        return replace(self, table=table - skews)

    def to_z(self, x: np.ndarray) -> np.ndarray:
        """Apply the linear steps to points of shape ``(..., dim)``."""
        return (x - self.origin) @ self.linear.T - self.table[:, self.dim]

    def to_x(self, z: np.ndarray) -> np.ndarray:
        """Undo :meth:`to_z`."""
        return (z + self.table[:, self.dim]) @ np.linalg.inv(self.linear).T + self.origin

    def terms(self, z: np.ndarray, order: int) -> np.ndarray:
        """Return 1, z and the tanh terms, and their derivatives: ``(order + 1, terms, len(z))``."""
        terms = np.zeros((order + 1, 2 + len(self.knots), len(z)))
        terms[0, 0], terms[0, 1], terms[1, 1] = 1, z, 1
        tanh = terms[0, 2:] = np.tanh((z - self.knots[:, None]) / self.width)
        slope = terms[1, 2:] = (1 - tanh * tanh) / self.width
        if order > 1:
            terms[2, 2:] = -2 / self.width * tanh * slope
        if order > 2:
            terms[3, 2:] = (4 / self.width - 6 * slope) * slope / self.width
        return terms

    def warp(self, axis: int, z: np.ndarray, order: int = 1) -> np.ndarray:
        """Return u(z) on one coordinate and its derivatives, of shape ``(order + 1, len(z))``."""
        return self.radii[axis] * self.table[axis, self.dim + 1 :] @ self.terms(z, order)

    def unwarp(self, axis: int, u: np.ndarray) -> np.ndarray:
        """Solve u(z) = u by Newton's method, from a table that resolves every tanh term."""
        shift, slope, *weights = self.radii[axis] * self.table[axis, self.dim + 1 :]
        if not any(weights):
            return (u - shift) / slope
        steps = np.arange(self.knots[0] / self.width - 8, self.knots[-1] / self.width + 8, 0.125)
        samples = self.width * np.concatenate([[-1e6], steps, [1e6]])
        z = np.interp(u, self.warp(axis, samples)[0], samples)
        for _ in range(20):
            value, slope = self.warp(axis, z)
            z = z - (step := (value - u) / slope)
            if abs(step).max() < 1e-8 * self.width:
                break
        return z

    def pullback(self, axis: int, z: np.ndarray, cotangents: np.ndarray) -> np.ndarray:
        """Turn gradients by the rows of :meth:`warp` into the gradient by b, a and the C's."""
        terms = self.terms(z, len(cotangents) - 1)
        return self.radii[axis] * (terms @ cotangents[:, :, None]).sum(axis=(0, 2))
