"""Orthonormal functions of one coordinate, and the quadrature rules that suit them."""

import math
from abc import ABC, abstractmethod
from dataclasses import KW_ONLY, dataclass

import numpy as np
from scipy.special import roots_hermite, roots_legendre

from ... import _checks

MAX_FUNCTIONS = 6000


@dataclass(frozen=True)
class Basis(ABC):
    """The functions φ((x − center)/width)/√width. Whatever is None is found by the fit."""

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

    @staticmethod
    @abstractmethod
    def functions(size: int, u: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return φ and φ' at the points ``u``, each of shape ``(size, len(u))``."""

    @staticmethod
    @abstractmethod
    def rule(order: int) -> tuple[np.ndarray, np.ndarray]:
        """Return nodes and weights that integrate products of the first ``order`` functions."""

    @staticmethod
    @abstractmethod
    def extent(size: int) -> tuple[float, float, float]:
        """Return how far out the functions are useful and nonzero, and their top wave number."""


class HermiteBasis(Basis):
    """The eigenstates of a harmonic oscillator.

    Args:
        size: The number of functions. By default it grows until the levels have converged.
        center: The oscillator's centre. Found by the fit if None.
        width: Its length scale: the first function is exp(−(x − center)²/2 width²).
            Found by the fit if None.
    """

    @staticmethod
    def functions(size: int, u: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        u = np.clip(u, -1e3, 1e3)
        roots = np.sqrt(np.arange(size + 1) / 2)
        values = np.empty((size + 1, len(u)))
        previous, current, exponent = np.zeros_like(u), np.full_like(u, np.pi**-0.25), -u * u / 2
        # The Gaussian is kept apart from the polynomial, as it underflows where that is huge.
        for start in range(0, size + 1, 64):
            for n in range(start, min(start + 64, size + 1)):
                if n:
                    previous, current = current, (u * current - roots[n - 1] * previous) / roots[n]
                values[n] = current
            values[start : start + 64] *= np.exp(exponent) * (exponent > -600)
            scale = abs(current) + abs(previous)
            previous, current = previous / scale, current / scale
            exponent = exponent + np.log(scale)
        return values[:-1], u * values[:-1] - 2 * roots[1:, None] * values[1:]

    @staticmethod
    def rule(order: int) -> tuple[np.ndarray, np.ndarray]:
        nodes = roots_hermite(order)[0]
        return nodes, 1 / (order * HermiteBasis.functions(order, nodes)[0][-1] ** 2)

    @staticmethod
    def extent(size: int) -> tuple[float, float, float]:
        turning_point = math.sqrt(2 * size + 1)
        tail = 7 / turning_point ** (1 / 3)
        return turning_point, turning_point + tail, turning_point + tail


class FourierBasis(Basis):
    """The waves 1, sin kx, cos kx, sin 2kx, ... in a periodic box (the paper's Eq. 34).

    Args:
        size: The number of functions. By default it grows until the levels have converged.
        center: The middle of the box. Found by the fit if None.
        width: The whole length of the box. Found by the fit if None.
    """

    @staticmethod
    def functions(size: int, u: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        n = np.arange(size)[:, None]
        k = 2 * np.pi * ((n + 1) // 2)
        phase = k * u - np.pi / 2 * (n % 2)
        norm = np.where(n, math.sqrt(2), 1) * (abs(u) <= 0.5)
        return norm * np.cos(phase), -k * norm * np.sin(phase)

    @staticmethod
    def rule(order: int) -> tuple[np.ndarray, np.ndarray]:
        nodes, weights = roots_legendre(8 * order // 5 + 16)
        return nodes / 2, weights / 2

    @staticmethod
    def extent(size: int) -> tuple[float, float, float]:
        return 0.45, 0.5, np.pi * (size + 1)
