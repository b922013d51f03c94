"""Orthonormal functions of one coordinate, and the quadrature rules that suit them."""

import math
from abc import ABC, abstractmethod
from dataclasses import KW_ONLY, dataclass
from typing import ClassVar, NamedTuple

import numpy as np
from scipy.linalg import eigvalsh_tridiagonal
from scipy.special import roots_hermite, roots_legendre

from ... import _checks

MAX_FUNCTIONS = 6000
_RESCALE_EVERY = 16  # steps of a recurrence, over which it cannot overflow
# Smaller exponentials count as zero. Subnormal numbers, below exp(−708), would slow all algebra.
_LOWEST_EXPONENT = -600


class Extent(NamedTuple):
    """How far some functions reach.

    Attributes:
        useful: The largest u at which they still resolve a state.
        reach: The largest value of the variable t of :meth:`Basis._unfold` at which they are felt.
        wave_number: Their highest wave number in t.
    """

    useful: float
    reach: float
    wave_number: float


@dataclass(frozen=True)
class Basis(ABC):
    """The functions φ(u)/√width of u = (x − center)/width. Whatever is None is found by the fit.

    Attributes:
        is_pinned: Whether the functions are tied to a wall or a ring, so that no flow moves them.
        oversampling: The functions needed for each level of a well that they cover.
    """

    is_pinned: ClassVar[bool] = False
    oversampling: ClassVar[float]

    size: int | None = None
    _: KW_ONLY
    center: float | None = None
    width: float | None = None

    def __post_init__(self) -> None:
        if self.size is not None:
            object.__setattr__(self, "size", _checks.integer(self.size, "size", 1, MAX_FUNCTIONS))
        if self.center is not None:
            object.__setattr__(self, "center", _checks.real(self.center, "center"))
        if self.width is not None:
            object.__setattr__(self, "width", _checks.positive(self.width, "width"))

    @property
    def is_pruned(self) -> bool:
        """Whether a product basis keeps only the products of low total order on this axis."""
        return self.size is None and isinstance(self, HermiteBasis | LaguerreBasis)

    @staticmethod
    @abstractmethod
    def _functions(size: int, u: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return φ and φ' at the points ``u``, each of shape ``(size, len(u))``."""

    @staticmethod
    @abstractmethod
    def _rule(order: int) -> tuple[np.ndarray, np.ndarray]:
        """Return nodes and weights that integrate products of the first ``order`` functions."""

    @staticmethod
    @abstractmethod
    def _extent(size: int) -> Extent:
        """Return how far the first ``size`` functions reach."""

    @staticmethod
    def _unfold(size: int, t: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return u and du/dt, for a variable t in which the functions' waves are evenly spaced."""
        return t, np.ones_like(t)


class HermiteBasis(Basis):
    """The eigenstates of a harmonic oscillator, for a coordinate that runs over the whole line.

    Args:
        size: The number of functions. By default it grows until the levels have converged.
        center: The oscillator's centre. Found by the fit if None.
        width: Its length scale: the first function is exp(−(x − center)²/2 width²).
            Found by the fit if None.

    >>> from qiskit_adiabatic.thermal import Particle, fit_qvi
    >>> fit_qvi(Particle(lambda x: x**4), 0, basis=HermiteBasis(12)).energies.round(6)
    array([0.667986])
    """

    oversampling = 1.1

    @staticmethod
    def _functions(size: int, u: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the Hermite functions and their slopes."""
        u = np.clip(u, -1e3, 1e3)
        couplings = np.sqrt(np.arange(size + 1) / 2)
        values = _recurrence(u, np.zeros(size + 1), couplings, -u * u / 2 - math.log(np.pi) / 4)
        return values[:-1], u * values[:-1] - 2 * couplings[1:, None] * values[1:]

    @staticmethod
    def _rule(order: int) -> tuple[np.ndarray, np.ndarray]:
        """Return Gauss and Hermite's rule."""
        nodes = roots_hermite(order)[0]
        return nodes, 1 / (order * HermiteBasis._functions(order, nodes)[0][-1] ** 2)

    @staticmethod
    def _extent(size: int) -> Extent:
        """Return the last function's turning point, and the end of its Airy tail."""
        turning_point = math.sqrt(2 * size + 1)
        end = turning_point + 7 / turning_point ** (1 / 3)
        return Extent(turning_point, end, end)


class FourierBasis(Basis):
    """The waves 1, sin kx, cos kx, sin 2kx, ... in a periodic box (the paper's Eq. 34).

    On a coordinate that has a period, the box is that period.

    Args:
        size: The number of functions. By default it grows until the levels have converged.
        center: The middle of the box. Found by the fit if None.
        width: The whole length of the box. Found by the fit if None.

    >>> from qiskit_adiabatic.thermal import Particle, fit_qvi
    >>> box = FourierBasis(41, center=0, width=16)
    >>> fit_qvi(Particle(lambda x: x**2 / 2), 0, basis=box).energies.round(6)
    array([0.5])
    """

    oversampling = 1.6  # The waves fill a rectangle of phase space, and the states an ellipse.

    @staticmethod
    def _functions(size: int, u: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the waves and their slopes, which vanish outside the box."""
        inside = abs(u) <= 0.5
        values, slopes = RingBasis._functions(size, u)
        return values * inside, slopes * inside

    @staticmethod
    def _rule(order: int) -> tuple[np.ndarray, np.ndarray]:
        """Return Gauss and Legendre's rule, since V need not match at the two walls."""
        nodes, weights = roots_legendre(8 * order // 5 + 16)
        return nodes / 2, weights / 2

    @staticmethod
    def _extent(size: int) -> Extent:
        """Return the box, less a margin at its walls."""
        return Extent(0.45, 0.5, np.pi * (size + 1))


class RingBasis(Basis):
    """What a :class:`FourierBasis` becomes on a coordinate that has a period."""

    is_pinned = True
    oversampling = 1.6

    @staticmethod
    def _functions(size: int, u: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the waves and their slopes, which repeat for ever."""
        n = np.arange(size)[:, None]
        wave_numbers = 2 * np.pi * ((n + 1) // 2)
        phases = wave_numbers * u - np.pi / 2 * (n % 2)
        norms = np.where(n, math.sqrt(2), 1)
        return norms * np.cos(phases), -wave_numbers * norms * np.sin(phases)

    @staticmethod
    def _rule(order: int) -> tuple[np.ndarray, np.ndarray]:
        """Return evenly spaced nodes, which are the best on a ring."""
        count = order + order // 4 + 2
        return (np.arange(count) + 0.5) / count - 0.5, np.full(count, 1 / count)

    @staticmethod
    def _extent(size: int) -> Extent:
        """Return the whole cell."""
        return Extent(0.5, 0.5, np.pi * (size + 1))


class JacobiBasis(Basis):
    """Polynomials that vanish at both ends of an interval: (1 − t²) times Jacobi's P⁽²'²⁾(t).

    Unlike sines, they converge exponentially whatever slope V has at the walls.

    Args:
        size: The number of functions. By default it grows until the levels have converged.
        center: The middle of the interval, which the fit takes from the domain.
        width: Its length, likewise.

    >>> from qiskit_adiabatic.thermal import Particle, fit_qvi
    >>> box = Particle(lambda x: 0, domain=(0, np.pi))
    >>> fit_qvi(box, 0, num_states=2, basis=JacobiBasis(10)).energies.round(6)
    array([0.5, 2. ])
    """

    is_pinned = True
    oversampling = 2.0

    @staticmethod
    def _functions(size: int, u: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the polynomials and their slopes, which vanish beyond the walls."""
        t = np.clip(2 * u, -1, 1)
        inside = abs(u) <= 0.5
        n = np.arange(size + 1)
        couplings = np.sqrt(n * (n + 4) / ((2 * n + 3) * (2 * n + 5)))
        p = _recurrence(t, np.zeros(size + 1), couplings, np.full(len(t), math.log(15 / 8) / 2))
        # Jacobi's identity: (1 − t²) pₙ' = −n t pₙ + (2n + 5) bₙ pₙ₋₁.
        lowered = ((2 * n + 5) * couplings)[:, None] * np.roll(p, 1, axis=0)
        slopes = 2 * (lowered - (n[:, None] + 2) * t * p) * inside
        return (1 - t * t) * p[:-1], slopes[:-1]

    @staticmethod
    def _rule(order: int) -> tuple[np.ndarray, np.ndarray]:
        """Return Gauss and Legendre's rule."""
        nodes, weights = roots_legendre(order + 2)
        return nodes / 2, weights / 2

    @staticmethod
    def _extent(size: int) -> Extent:
        """Return the whole interval."""
        return Extent(0.5, np.pi / 2, size + 3)

    @staticmethod
    def _unfold(size: int, t: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return u = sin(t)/2, since a polynomial's waves crowd towards the walls."""
        return np.sin(t) / 2, np.cos(t) / 2


@dataclass(frozen=True)
class LaguerreBasis(Basis):
    """Functions on a half line that vanish at its wall: u exp(−u/2) times Laguerre's L⁽²⁾(u).

    They converge exponentially at a hard wall, a Coulomb pole and a centrifugal barrier.

    Args:
        size: The number of functions. By default it grows until the levels have converged.
        center: The wall, which the fit takes from the domain.
        width: The length scale. Found by the fit if None.
        mirrored: Whether the half line lies below the wall, which the fit takes from the domain.

    >>> from qiskit_adiabatic.thermal import Particle, fit_qvi
    >>> hydrogen = Particle(lambda r: -1 / r, domain=(0, np.inf))
    >>> fit_qvi(hydrogen, 0, basis=LaguerreBasis(4, width=0.5)).energies.round(9)
    array([-0.5])
    """

    is_pinned = True
    oversampling = 2.2

    _: KW_ONLY
    mirrored: bool = False

    @staticmethod
    def _functions(size: int, u: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the functions and their slopes, which vanish beyond the wall."""
        inside = u >= 0
        u = np.clip(u, 0, 1e6)
        n = np.arange(size + 1)
        couplings = np.sqrt(n * (n + 2))
        p = _recurrence(u, 2.0 * n + 3, couplings, -u / 2 - math.log(2) / 2)
        # Laguerre's identity: u pₙ' = n pₙ + bₙ pₙ₋₁.
        slopes = (n[:, None] + 1 - u / 2) * p + couplings[:, None] * np.roll(p, 1, axis=0)
        return u * p[:-1], slopes[:-1] * inside

    @staticmethod
    def _rule(order: int) -> tuple[np.ndarray, np.ndarray]:
        """Return Gauss and Laguerre's rule, with weights by Christoffel's formula."""
        n = np.arange(order + 2.0)
        nodes = eigvalsh_tridiagonal(2 * n + 1, n[1:])
        return nodes, 1 / (_recurrence(nodes, 2 * n + 1, n, -nodes / 2) ** 2).sum(axis=0)

    @staticmethod
    def _extent(size: int) -> Extent:
        """Return the last function's turning point, and half the range of √u."""
        turning_point = 4 * size + 2
        _, end, wave_number = HermiteBasis._extent(2 * size + 2)
        return Extent(turning_point, end / 2, wave_number)

    @staticmethod
    def _unfold(size: int, t: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return u = (t + reach)², since in √u these are the functions of an oscillator."""
        root = t + LaguerreBasis._extent(size).reach
        return root**2, 2 * root


def _recurrence(
    u: np.ndarray, diagonal: np.ndarray, couplings: np.ndarray, log_first: np.ndarray
) -> np.ndarray:
    """Return the solutions of u pₙ = bₙ₊₁ pₙ₊₁ + aₙ pₙ + bₙ pₙ₋₁ from p₀ = exp(log_first).

    The exponential is kept apart from the polynomial, as it underflows where that is huge.
    """
    values = np.empty((len(diagonal), len(u)))
    previous = np.zeros_like(u)
    current = np.ones_like(u)
    exponent = log_first
    for start in range(0, len(values), _RESCALE_EVERY):
        block = values[start : start + _RESCALE_EVERY]
        for n in range(start, start + len(block)):
            if n:
                following = (u - diagonal[n - 1]) * current - couplings[n - 1] * previous
                previous = current
                current = following / couplings[n]
            values[n] = current
        block *= np.where(exponent <= _LOWEST_EXPONENT, 0.0, np.exp(exponent))
        scale = abs(current) + abs(previous)
        previous = previous / scale
        current = current / scale
        exponent = exponent + np.log(scale)
    return values
