"""Quantum flows: bijections of space, which carry orthonormal functions to orthonormal ones."""

from dataclasses import KW_ONLY, dataclass, replace

import numpy as np

from ... import _checks

_KNOT_SPAN = 1.3  # in half-widths of the region that the basis covers
_SLIGHT = 0.01  # a change in a parameter that costs a large basis nothing
_MAX_NEWTON_STEPS = 20
# The table that inverts a warp, in widths of a tanh term.
_TANH_REACH = 8  # A term is flat beyond this, and the map is linear from there on.
_TABLE_STEP = 0.125
_TABLE_END = 1e6  # One distant point on each side covers the linear part.
_LAST_NEWTON_STEP = 1e-8  # The error that it leaves is about its square, which is rounding.
# Limits on the parameters. A positive slope and weights that are not negative keep a warp rising.
_STRETCH_LIMITS = (0.2, 5)  # on the diagonal of the mixing matrix
_SHEAR_LIMITS = (-1, 1)  # off its diagonal
_OFFSET_LIMITS = (-2, 2)
_SHIFT_LIMITS = (-20, 20)
_SLOPE_LIMITS = (0.02, 20)
_WEIGHT_LIMITS = (0, 20)


@dataclass(frozen=True)
class TanhFlow:
    """The flow f(z) = b + a z + Σ C tanh((z − knot)/width) on each coordinate of z = A x + c.

    This is the paper's Eq. 42 with a linear term. With a > 0 and every C ≥ 0 it maps the real
    line onto itself, so ψ(f(x)) √det ∇f keeps inner products. The fit finds A, c, a, b and C.
    A coordinate whose basis is tied to a wall or a ring is left as it is.

    Args:
        num_knots: The number of tanh terms, evenly spaced over the region that the states fill.
        overlap: The width of each term, in knot spacings.
        mix: Whether A may mix coordinates.

    >>> from qiskit_adiabatic.thermal import HermiteBasis, Particle, fit_qvi
    >>> quartic = Particle(lambda x: x**4)
    >>> fit_qvi(quartic, 0, basis=HermiteBasis(3), flow=TanhFlow(8)).energies.round(5)
    array([0.66799])
    """

    num_knots: int = 14
    _: KW_ONLY
    overlap: float = 2.0
    mix: bool = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "num_knots", _checks.integer(self.num_knots, "num_knots", 0, 500))
        object.__setattr__(self, "overlap", _checks.positive(self.overlap, "overlap"))
        _checks.choice(self.mix, "mix", (True, False))

    def _knots(self) -> tuple[np.ndarray, float]:
        """Return the knots and the width of their terms."""
        spacing = 2 * _KNOT_SPAN / max(self.num_knots, 1)
        return spacing * (np.arange(self.num_knots) + 0.5) - _KNOT_SPAN, self.overlap * spacing


class TableLayout:
    """Where each parameter of a flow stands in a row of its table."""

    def __init__(self, dim: int) -> None:
        self.mixing = slice(0, dim)  # a row of B
        self.offset = dim  # c
        self.warp = slice(dim + 1, None)  # b, a and the C's
        self.shift = dim + 1  # b
        self.slope = dim + 2  # a
        self.weights = slice(dim + 3, None)  # the C's


@dataclass(frozen=True, eq=False)
class Bijection:
    """A :class:`TanhFlow` with values for its parameters.

    It acts in three steps: y = frame (x − origin) is fixed, and brings the states into the unit
    cube; z = B y − c is linear; u = radius f(z) acts on each coordinate.

    Attributes:
        origin: The centre of the states.
        frame: The matrix ∂y/∂x.
        radii: How far in u the functions on each coordinate reach.
        knots: The centres of the tanh terms.
        width: Their width.
        table: The parameters: one row for each coordinate, laid out as :class:`TableLayout` says.
        free: Which entries of the table a fit may change.
    """

    origin: np.ndarray
    frame: np.ndarray
    radii: np.ndarray
    knots: np.ndarray
    width: float
    table: np.ndarray
    free: np.ndarray

    def __post_init__(self) -> None:
        for array in self.origin, self.frame, self.radii, self.knots, self.table, self.free:
            array.flags.writeable = False

    @property
    def dim(self) -> int:
        """The number of coordinates."""
        return len(self.origin)

    @property
    def columns(self) -> TableLayout:
        """The layout of the table."""
        return TableLayout(self.dim)

    @property
    def mixing(self) -> np.ndarray:
        """The matrix B = ∂z/∂y."""
        return self.table[:, : self.dim]

    @property
    def offsets(self) -> np.ndarray:
        """The vector c."""
        return self.table[:, self.dim]

    @property
    def linear(self) -> np.ndarray:
        """The matrix ∂z/∂x."""
        return self.mixing @ self.frame

    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        """Return limits on the free parameters, within which the map stays a bijection."""
        columns = self.columns
        on_diagonal = np.eye(self.dim, dtype=bool)
        limits = np.empty((*self.table.shape, 2))
        limits[:, columns.mixing] = np.where(on_diagonal[..., None], _STRETCH_LIMITS, _SHEAR_LIMITS)
        limits[:, columns.offset] = _OFFSET_LIMITS
        limits[:, columns.shift] = _SHIFT_LIMITS
        limits[:, columns.slope] = _SLOPE_LIMITS
        limits[:, columns.weights] = _WEIGHT_LIMITS
        lower, upper = limits[self.free].T
        return lower, upper

    def symmetrized(self) -> "Bijection":
        """Return the map with slight skews removed, so that it keeps a potential's mirrors."""
        columns = self.columns
        table = self.table.copy()
        is_slight_shear = (abs(self.mixing) < _SLIGHT) & ~np.eye(self.dim, dtype=bool)
        table[:, columns.mixing][is_slight_shear] = 0
        for row in table:
            shifts, weights = [columns.offset, columns.shift], row[columns.weights]
            skews = (weights - weights[::-1]) / 2
            if abs(np.append(row[shifts], skews)).max() < _SLIGHT:
                row[shifts] = 0
                weights -= skews
        return replace(self, table=table)

    def to_z(self, x: np.ndarray) -> np.ndarray:
        """Apply the linear steps to points of shape ``(..., dim)``."""
        return (x - self.origin) @ self.linear.T - self.offsets

    def to_x(self, z: np.ndarray) -> np.ndarray:
        """Undo :meth:`to_z`."""
        inverse = np.linalg.inv(self.linear)
        x = inverse @ z.reshape(-1, self.dim).T  # Long rows are far faster than many short ones.
        x += (inverse @ self.offsets + self.origin)[:, None]
        return x.T.reshape(z.shape)

    def terms(self, z: np.ndarray, order: int) -> np.ndarray:
        """Return 1, z and the tanh terms, and their derivatives: ``(order + 1, terms, len(z))``."""
        terms = np.zeros((order + 1, 2 + len(self.knots), len(z)))
        tanh = np.tanh((z - self.knots[:, None]) / self.width)
        slope = (1 - tanh * tanh) / self.width
        terms[0, 0], terms[0, 1], terms[0, 2:] = 1, z, tanh
        terms[1, 1], terms[1, 2:] = 1, slope
        if order > 1:
            terms[2, 2:] = -2 / self.width * tanh * slope
        if order > 2:
            terms[3, 2:] = (4 / self.width - 6 * slope) * slope / self.width
        return terms

    def warp(self, axis: int, z: np.ndarray, order: int = 1) -> np.ndarray:
        """Return u(z) on one coordinate and its derivatives, of shape ``(order + 1, len(z))``."""
        return self.radii[axis] * self.table[axis, self.columns.warp] @ self.terms(z, order)

    def unwarp(self, axis: int, u: np.ndarray) -> np.ndarray:
        """Solve u(z) = u by Newton's method, from a table that resolves every tanh term."""
        shift, slope, *weights = self.radii[axis] * self.table[axis, self.columns.warp]
        if not any(weights):
            return (u - shift) / slope
        first = self.knots[0] / self.width - _TANH_REACH
        last = self.knots[-1] / self.width + _TANH_REACH
        steps = np.arange(first, last, _TABLE_STEP)
        samples = self.width * np.concatenate([[-_TABLE_END], steps, [_TABLE_END]])
        z = np.interp(u, self.warp(axis, samples)[0], samples)
        for _ in range(_MAX_NEWTON_STEPS):
            value, slope = self.warp(axis, z)
            step = (value - u) / slope
            z = z - step
            if abs(step).max() < _LAST_NEWTON_STEP * self.width:
                break
        return z

    def pullback(self, axis: int, z: np.ndarray, cotangents: np.ndarray) -> np.ndarray:
        """Turn gradients by the rows of :meth:`warp` into the gradient by b, a and the C's."""
        terms = self.terms(z, len(cotangents) - 1)
        return self.radii[axis] * (terms @ cotangents[:, :, None]).sum(axis=(0, 2))
