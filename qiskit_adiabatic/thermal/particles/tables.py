"""A potential that is known at computed points, as a spline through them."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.interpolate import NdBSpline, make_interp_spline

from ... import _checks
from .coordinates import one_per_coordinate

# A table that repeats its first row one period later may round that row differently.
_SAME_ROW = 1e-6
# The step that closes a ring may be this many times the table's widest; more is a missing stretch.
_WIDEST_CLOSING_STEP = 2.5


class SplinePotential:
    """The spline through values on a grid, as a function of one argument for each coordinate.

    Attributes:
        axes: The ascending positions along each coordinate. Those of a ring span one period.
        periods: The period of each coordinate, or None.
    """

    def __init__(self, x: Any, values: ArrayLike, period: Any, degree: int) -> None:
        self.axes, coefficients = _on_grid(x, _checks.real_array(values, "values"))
        self.periods = one_per_coordinate(period, len(self.axes), "period")
        knots = []
        for axis, length in enumerate(self.periods):
            rows = np.moveaxis(coefficients, axis, 0)
            if length is not None:
                self.axes[axis], rows = _closed_ring(self.axes[axis], rows, length)
            if len(rows) <= degree:
                raise ValueError(
                    f"x needs at least {degree + 1} positions along each coordinate for a spline "
                    f"of degree {degree}, got {len(rows)}."
                )
            ends = None if length is None else "periodic"
            spline = make_interp_spline(self.axes[axis], rows, k=degree, bc_type=ends)
            knots.append(spline.t)
            coefficients = np.moveaxis(spline.c, 0, axis)
        self._spline = NdBSpline(tuple(knots), coefficients, degree)

    @property
    def ranges(self) -> list[tuple[float, float]]:
        """The first and last position along each coordinate."""
        return [(float(axis[0]), float(axis[-1])) for axis in self.axes]

    def __call__(self, *coordinates: ArrayLike) -> np.ndarray:
        """Return the spline's values."""
        points = np.stack(np.broadcast_arrays(*coordinates), axis=-1)
        return self._spline(points.reshape(-1, len(self.axes))).reshape(points.shape[:-1])

    def __repr__(self) -> str:
        return f"SplinePotential({' x '.join(str(len(axis)) for axis in self.axes)} points)"


def _on_grid(x: Any, values: np.ndarray) -> tuple[list[np.ndarray], np.ndarray]:
    """Return ascending axes and the values on their grid, from axes or from rows of points."""
    if values.ndim == 2 and values.shape[1] == 1:  # one column of a data frame
        values = values[:, 0]
    if values.ndim > 1:
        given = [_checks.real_array(axis, "x") for axis in x]
        shapes = [axis.shape for axis in given]
        if shapes != [(length,) for length in values.shape]:
            raise ValueError(
                f"x must hold one axis for each dimension of values, whose shape is "
                f"{values.shape}; got {len(shapes)} of shapes {shapes[:3]}."
            )
        columns = [column.ravel() for column in np.meshgrid(*given, indexing="ij")]
    else:
        points = _checks.real_array(x, "x")
        if points.ndim not in (1, 2) or points.shape[:1] != values.shape or not points.size:
            raise ValueError(
                f"x must have one row for each value, got shapes {points.shape} and "
                f"{values.shape}. Join columns with np.column_stack."
            )
        columns = list(points.reshape(len(points), -1).T)
    _checks.integer(len(columns), "The number of coordinates in x", 1, 3)
    axes = [np.unique(column) for column in columns]
    shape = [len(axis) for axis in axes]
    places = np.asarray(np.ravel_multi_index(tuple(map(np.searchsorted, axes, columns)), shape))
    if len(np.unique(places)) < len(places):
        raise ValueError("x must not hold the same point twice.")
    if len(places) < np.prod(shape):
        raise ValueError(
            f"x must fill a grid, but has {len(places)} of the {np.prod(shape)} points that its "
            "positions span. Fit scattered points with a function, and give that to Particle."
        )
    return axes, values.ravel()[np.argsort(places)].reshape(shape)


def _closed_ring(axis: np.ndarray, rows: np.ndarray, period: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return the positions and values of a ring, with the first repeated one period later."""
    period = _checks.positive(period, "period")
    excess = (axis[-1] - axis[0]) / period - 1
    if excess > _SAME_ROW:
        raise ValueError(f"x must span at most the period {period:g}, got {np.ptp(axis):g}.")
    if -excess * period > _WIDEST_CLOSING_STEP * np.diff(axis).max(initial=0):
        raise ValueError(
            f"x spans only {np.ptp(axis):g} of the period {period:g}. Tabulate the whole ring, "
            "repeating the values if it is symmetric, and give both in the same unit."
        )
    if excess > -_SAME_ROW:
        if abs(rows[-1] - rows[0]).max() > _SAME_ROW * np.ptp(rows):
            raise ValueError("values must be equal at two positions that are one period apart.")
        axis, rows = axis[:-1], rows[:-1]
    return np.append(axis, axis[0] + period), np.concatenate([rows, rows[:1]])
