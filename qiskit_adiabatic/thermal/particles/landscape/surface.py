"""A potential on its domain: the one place that calls the user's V."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...._functions import call_at
from ..coordinates import Coordinates

# At a distance d from a hard wall the kinetic energy is at least (ħ²/2m)/4d² (Hardy's inequality).
# Adding that to V gives a box, and even a Coulomb pole, a smooth well whose floor is near the
# ground level. A little more than 1/4 also covers the radial equation of a plane, where V = −1/4d².
_WALL_REPULSION = 0.3


@dataclass(frozen=True, eq=False)
class Surface:
    """The potential energy surface. Its methods take points of shape ``(..., dim)``.

    Attributes:
        function: The user's V.
        coordinates: Its domain.
        kinetic_scales: ħ²/2m on each coordinate.
    """

    function: Callable[..., Any]
    coordinates: Coordinates
    kinetic_scales: np.ndarray

    @property
    def dim(self) -> int:
        """The number of coordinates."""
        return self.coordinates.dim

    def checked(self, points: np.ndarray) -> np.ndarray:
        """Return V, which is infinite outside the domain. NaN and minus infinity are errors."""
        values = self._values(points)
        require(values > -np.inf, values, points, "potential", DOMAIN_REMEDY)
        return values

    def probe(self, points: np.ndarray) -> np.ndarray:
        """Return V during a search, which goes so far out that NaN may only mean overflow."""
        return np.fmin(self._values(points), np.inf)

    def softened(self, points: np.ndarray) -> np.ndarray:
        """Return :meth:`probe` plus :meth:`wall_energy`."""
        return self.with_wall_energy(points, self.probe(points))

    def with_wall_energy(self, points: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Add to values of V the kinetic energy that it costs to be so near a hard wall."""
        coordinates = self.coordinates
        if not coordinates.has_walls:
            return values
        distances = np.minimum(points - coordinates.lower, coordinates.upper - points)
        strengths = _WALL_REPULSION * self.kinetic_scales[coordinates.walled]
        with np.errstate(all="ignore"):
            return np.fmin(values + distances[..., coordinates.walled] ** -2.0 @ strengths, np.inf)

    def _values(self, points: np.ndarray) -> np.ndarray:
        points = self.coordinates.wrap(points)
        if not self.coordinates.has_walls:
            return self._call(points)
        inside = self.coordinates.contains(points)
        values = np.full(points.shape[:-1], np.inf)
        if inside.any():
            values[inside] = self._call(points[inside])
        return values

    def _call(self, points: np.ndarray) -> np.ndarray:
        columns = [points[..., axis] for axis in range(self.dim)]
        try:
            return call_at(self.function, *columns, name="potential")
        except ValueError as error:
            raise ValueError(f"{str(error).rstrip('.')}. {DOMAIN_REMEDY}") from error


DOMAIN_REMEDY = "If V is defined only on a part of space, give that part as domain=(low, high)."


def require(
    valid: np.ndarray, values: np.ndarray, points: np.ndarray, name: str, remedy: str = ""
) -> None:
    """Raise an error that names the first point at which a function's value is not valid."""
    if not valid.all():
        value = str(values[~valid][0]).replace("nan", "NaN")
        message = f"{name} must be finite, but returned {value} at {points[~valid][0]}. {remedy}"
        raise ValueError(message.strip())
