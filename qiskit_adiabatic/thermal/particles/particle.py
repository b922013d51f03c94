"""A particle in a potential that the user writes as a Python function."""

import math
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Any, TypeGuard

import numpy as np
from numpy.typing import ArrayLike
from qiskit.quantum_info import Operator, Pauli, SparsePauliOp

from ... import _checks
from .landscape import Landscape


@dataclass(frozen=True)
class Particle:
    """The Hamiltonian H = p²/2m + V(x) in one to three dimensions.

    Args:
        potential: V, with one argument per coordinate. It may be written for NumPy arrays, which
            is faster, or for numbers. No derivative, box or centre is needed.
        dim: The number of coordinates.
        mass: The mass m.
        hbar: Planck's constant ħ.

    >>> Particle(lambda x, y: x**2 + y**4, dim=2).potential_at([[1, 2], [3, 0]])
    array([17.,  9.])
    """

    potential: Callable[..., Any]
    _: KW_ONLY
    dim: int = 1
    mass: float = 1.0
    hbar: float = 1.0

    def __post_init__(self) -> None:
        if not is_function(self.potential):
            raise TypeError(f"potential must be a function of position, got {self.potential!r}.")
        object.__setattr__(self, "dim", _checks.integer(self.dim, "dim", 1, 3))
        object.__setattr__(self, "mass", _checks.positive(self.mass, "mass"))
        object.__setattr__(self, "hbar", _checks.positive(self.hbar, "hbar"))

    def potential_at(self, x: ArrayLike) -> np.ndarray:
        """Return V at points of shape ``(..., dim)``. Overflow gives infinity; NaN is an error."""
        points = as_points(x, self.dim)
        values = evaluate(self.potential, points, "potential")
        require(values > -np.inf, values, points, "potential")
        return values

    @property
    def kinetic_scale(self) -> float:
        """The factor ħ²/2m of the Laplacian."""
        return self.hbar**2 / (2 * self.mass)

    @cached_property
    def landscape(self) -> Landscape:
        """The wells of the potential and their scales, found on first use."""
        return Landscape(self)

    def _probe(self, points: np.ndarray) -> np.ndarray:
        """Return V during a search, which goes so far out that NaN may only mean overflow."""
        return np.fmin(evaluate(self.potential, points, "potential"), np.inf)


def is_function(value: Any) -> TypeGuard[Callable[..., Any]]:
    """Tell a function from an operator, which Qiskit also makes callable."""
    return callable(value) and not isinstance(value, Operator | Pauli | SparsePauliOp)


def as_points(x: ArrayLike, dim: int, name: str = "x") -> np.ndarray:
    """Return positions with a last axis of length ``dim``, which one dimension may leave out."""
    points = _checks.real_array(x, name)
    if dim == 1 and (points.ndim < 2 or points.shape[-1] != 1):
        return points[..., None]
    if points.shape[-1:] != (dim,):
        raise ValueError(f"{name} must have shape (..., {dim}), got {points.shape}.")
    return points


def evaluate(function: Callable[..., Any], points: np.ndarray, name: str) -> np.ndarray:
    """Call a real function of one argument per coordinate, on arrays if it takes them."""
    columns = points.reshape(-1, points.shape[-1]).T

    def on_numbers(*point: float) -> Any:
        try:
            return function(*point)
        except (OverflowError, ZeroDivisionError):
            return math.inf
        except (TypeError, ValueError) as error:
            kind = TypeError if isinstance(error, TypeError) else ValueError
            raise kind(f"{name} failed at {point}, given dim={len(point)}: {error}") from error

    with np.errstate(all="ignore"):
        try:
            values = np.asarray(function(*columns.copy()))
        except (TypeError, ValueError, AttributeError):
            values = np.empty(())
        if values.shape != columns.shape[1:]:
            values = np.array(list(map(on_numbers, *columns.tolist())))
    if values.dtype.kind == "c" and not values.imag.any():
        values = values.real
    if values.dtype.kind not in "biuf" or values.size != columns.shape[1]:
        raise TypeError(f"{name} must return one real number per point, got {values[0]!r}.")
    return values.astype(float, copy=False).reshape(points.shape[:-1])


def require(valid: np.ndarray, values: np.ndarray, points: np.ndarray, name: str) -> None:
    """Raise an error that names the first point at which a function's value is not valid."""
    if not valid.all():
        value = str(values[~valid][0]).replace("nan", "NaN")
        raise ValueError(f"{name} must be finite, but returned {value} at {points[~valid][0]}.")
