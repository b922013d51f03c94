"""A particle in a potential that the user writes as a Python function, or gives as a table."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ... import _checks
from ..._cached import cached_property
from ..._functions import is_function
from .coordinates import Coordinates, as_points, one_per_coordinate
from .landscape import Landscape, Surface, survey
from .tables import SplinePotential


@dataclass(frozen=True)
class Particle:
    """The Hamiltonian H = Σ p²/2m + V(x), with a mass and a range for each coordinate.

    Args:
        potential: V, with one argument for each coordinate. It may be written for NumPy arrays,
            which is faster, or for numbers. No derivative, box or centre is needed.
        dim: The number of coordinates. :func:`fit_qvi` takes up to three.
        mass: The mass m, or a list with one for each coordinate. For an angle it is the moment
            of inertia.
        hbar: Planck's constant ħ.
        domain: ``(low, high)`` for hard walls, at which the wave function vanishes; either may be
            infinite. A list gives one for each coordinate, with None for the whole line. V is
            called only strictly between the walls.
        period: The period of an angle, or a list with one for each coordinate and None for those
            that are not angles. V is called from −period/2 to period/2, or in ``domain`` if that
            is one period long.

    Raises:
        TypeError: If ``potential`` is not a function.
        ValueError: If a setting is out of range, or a list does not have ``dim`` entries.

    >>> Particle(lambda x, y: x**2 + y**4, dim=2, mass=[1, 16]).potential_at([[1, 2], [3, 0]])
    array([17.,  9.])
    >>> Particle(lambda r: -1 / r, domain=(0, np.inf)).potential_at([-1, 2])
    array([ inf, -0.5])
    """

    potential: Callable[..., Any]
    _: KW_ONLY
    dim: int = 1
    mass: float | Sequence[float] = 1.0
    hbar: float = 1.0
    domain: Any = None
    period: Any = None
    coordinates: Coordinates = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        if not is_function(self.potential):
            raise TypeError(f"potential must be a function of position, got {self.potential!r}.")
        dim = _checks.integer(self.dim, "dim")
        given = one_per_coordinate(self.mass, dim, "mass")
        masses = tuple(_checks.positive(each, "mass") for each in given)
        checked = {
            "dim": dim,
            "mass": masses if np.iterable(self.mass) else masses[0],
            "hbar": _checks.positive(self.hbar, "hbar"),
            "coordinates": Coordinates.read(dim, self.domain, self.period),
            "domain": _as_tuples(self.domain),
            "period": _as_tuples(self.period),
        }
        for name, value in checked.items():
            object.__setattr__(self, name, value)

    @classmethod
    def from_table(
        cls,
        x: Any,
        values: ArrayLike,
        *,
        mass: float | Sequence[float] = 1.0,
        hbar: float = 1.0,
        period: Any = None,
        degree: int = 3,
    ) -> Self:
        """Return a particle whose potential is the spline through computed points.

        Nothing is extrapolated: the ends of the table are hard walls, and a fit warns if its
        states reach them.

        Args:
            x: The positions, in any order. In two or three dimensions, either a list with the
                positions along each coordinate, or one row for each point of a full grid.
            values: V on that grid, or at each row.
            mass: The mass, or one for each coordinate.
            hbar: Planck's constant ħ.
            period: The period of an angle, or a list with one entry for each coordinate.
            degree: The degree of the spline, from 1 to 5.

        Returns:
            The particle.

        Raises:
            ValueError: If the points repeat, are too few, or do not fill a grid.

        >>> x = np.linspace(-6, 6, 13)
        >>> Particle.from_table(x, x**2 / 2).potential_at([0.5, 7]).round(6)
        array([0.125,   inf])
        """
        spline = SplinePotential(x, values, period, _checks.integer(degree, "degree", 1, 5))
        dim = len(spline.axes)
        return cls(spline, dim=dim, mass=mass, hbar=hbar, domain=spline.ranges, period=period)

    def potential_at(self, x: ArrayLike) -> np.ndarray:
        """Return V at some points.

        Args:
            x: Points of shape ``(..., dim)``. In one dimension the last axis may be left out.

        Returns:
            The values, which are infinite outside the domain and where V overflows.

        Raises:
            ValueError: If V is NaN or minus infinity at a point.

        >>> Particle(np.cos, period=2 * np.pi).potential_at([0, 3 * np.pi])
        array([ 1., -1.])
        """
        return self.surface.checked(as_points(x, self.dim))

    @property
    def masses(self) -> np.ndarray:
        """The mass on each coordinate."""
        return np.full(self.dim, self.mass)

    @property
    def kinetic_scales(self) -> np.ndarray:
        """The factor ħ²/2m of the second derivative along each coordinate."""
        return self.hbar**2 / (2 * self.masses)

    @cached_property
    def surface(self) -> Surface:
        """The potential on its domain, as the solvers call it."""
        return Surface(self.potential, self.coordinates, self.kinetic_scales)

    @cached_property
    def landscape(self) -> Landscape:
        """The wells of the potential and their scales, found on first use.

        A potential may read variables that change later, so each fit starts from a copy of the
        particle, ``dataclasses.replace(particle)``, which has not found them yet.
        """
        return survey(self.surface)


def _as_tuples(value: Any) -> Any:
    """Return nested lists or arrays as nested tuples, which cannot change."""
    return tuple(_as_tuples(each) for each in value) if np.iterable(value) else value
