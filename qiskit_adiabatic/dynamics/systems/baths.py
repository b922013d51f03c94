"""Thermal baths: the rates at which they exchange energy, and the level shifts that they cause."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.polynomial import legendre
from numpy.typing import ArrayLike
from scipy.interpolate import CubicSpline

from ... import _checks
from ..._functions import call_at, is_function

# The limit of J(ω)/ω is read at this share of the temperature.
_NEAR_ZERO = 1e-12
_NODES, _WEIGHTS = legendre.leggauss(16)
# Values at the nodes, times this, give the last two coefficients of their Legendre series.
_TO_LAST_COEFFICIENTS = np.linalg.inv(legendre.legvander(_NODES, len(_NODES) - 1))[-2:].T
# The Lamb shift's integral covers these octaves around the widest transition of the system.
_OCTAVES = np.concatenate([np.arange(-24, -8), np.arange(-8, 8, 0.5), np.arange(8, 33)])
_RESOLVED = 1e-8  # the error of the rates on an interval, as a share of the largest rate
_NARROWEST = 1e-8  # the width of an interval round a jump, as a share of its frequency
_MAX_INTERVALS = 4000


class Bath:
    """A bath, given by the rate γ(ω) at which it takes the energy ω from a system.

    This is the noise spectrum that QuTiP's ``brmesolve`` takes. A thermal bath has
    ``γ(-ω) = exp(-ω / T) γ(ω)``; :class:`ThermalBath` and :class:`OhmicBath` see to that.

    Args:
        rates: The function γ, for frequencies of both signs.
        lamb_shift: Whether the bath also shifts the levels, by
            ``S(ω) = P∫ γ(x) / (ω - x) dx / 2π``.

    Raises:
        TypeError: If ``rates`` is not a function.

    >>> Bath(lambda omega: 0.1 if omega > 0 else 0, lamb_shift=False).rate([-1, 1])
    array([0. , 0.1])
    """

    def __init__(self, rates: Callable[[Any], Any], lamb_shift: bool = True) -> None:
        if not is_function(rates):
            raise TypeError(f"rates must be a function of the frequency, got {rates!r}.")
        self._function = rates
        self.lamb_shift = lamb_shift

    def rate(self, frequencies: ArrayLike) -> np.ndarray:
        """Return γ(ω).

        Args:
            frequencies: The energies ω that the system loses; negative ones are gains.

        Returns:
            The rates, in the shape of ``frequencies``.
        """
        return self._rates(_checks.real_array(frequencies, "frequencies"))

    def shift(self, frequencies: ArrayLike) -> np.ndarray:
        """Return the Lamb shift S(ω), or zeros if the bath has none.

        Args:
            frequencies: The energies ω that the system would lose.

        Returns:
            The shifts, in the shape of ``frequencies``.
        """
        frequencies = _checks.real_array(frequencies, "frequencies")
        return self._shift_function(abs(frequencies).max(initial=0))(frequencies)

    def _rates(self, frequencies: np.ndarray) -> np.ndarray:
        return _call_nonnegative(self._function, frequencies, "rates")

    def _shift_function(self, widest: float) -> Callable[[np.ndarray], np.ndarray]:
        """Return S as a function that is quick to call, for frequencies up to ``widest``."""
        return _hilbert_transform(self._rates, widest or 1.0) if self.lamb_shift else np.zeros_like


@dataclass(frozen=True)
class ThermalBath(Bath):
    """Oscillators in equilibrium, with any spectral density J(ω).

    The rates are ``γ(ω) = 2π J(|ω|) / |1 - exp(-ω / T)|``, and γ(0) is their limit.

    Args:
        spectral_density: The function J, for positive frequencies.
        temperature: The temperature T, which may be zero.
        lamb_shift: Whether the bath also shifts the levels.

    Raises:
        TypeError: If ``spectral_density`` is not a function.
        ValueError: If J falls more slowly than ω towards zero, which makes γ(0) infinite.

    >>> drude = ThermalBath(lambda omega: 0.01 * omega / (1 + omega**2), temperature=0.5)
    >>> drude.rate([-1, 0, 1]).round(4)
    array([0.0049, 0.0314, 0.0363])
    """

    spectral_density: Callable[[Any], Any]
    temperature: float
    lamb_shift: bool = True

    def __post_init__(self) -> None:
        if not is_function(self.spectral_density):
            raise TypeError(f"spectral_density must be a function, got {self.spectral_density!r}.")
        if _checks.positive(self.temperature, "temperature", or_zero=True):
            near, nearer = self._rates(_NEAR_ZERO * self.temperature * np.array([1e3, 1]))
            if nearer > 1.01 * near:
                raise ValueError(
                    "spectral_density must fall at least as fast as ω towards zero, or the rate of "
                    "dephasing is infinite. Give it a lower cutoff."
                )

    def _rates(self, frequencies: np.ndarray) -> np.ndarray:
        def density(energies: np.ndarray) -> np.ndarray:
            return _call_nonnegative(self.spectral_density, energies, "spectral_density")

        return _thermal_rates(density, float(self.temperature), frequencies)


@dataclass(frozen=True)
class OhmicBath(Bath):
    """The thermal bath with the spectral density ``J(ω) = η ω exp(-ω / ω_c)``.

    Its rates are ``γ(ω) = 2π η ω exp(-|ω| / ω_c) / (1 - exp(-ω / T))``, and ``γ(0) = 2π η T``.

    Args:
        eta: The strength η. The master equation assumes that it is well below 1.
        cutoff: The frequency ω_c.
        temperature: The temperature T, which may be zero.
        lamb_shift: Whether the bath also shifts the levels.

    Raises:
        ValueError: If a number is negative or not finite, or the cutoff is zero.

    >>> OhmicBath(eta=0.01, cutoff=20, temperature=0.5).rate([-1, 0, 1]).round(4)
    array([0.0094, 0.0314, 0.0691])
    """

    eta: float
    cutoff: float
    temperature: float
    lamb_shift: bool = True

    def __post_init__(self) -> None:
        _checks.positive(self.eta, "eta", or_zero=True)
        _checks.positive(self.cutoff, "cutoff")
        _checks.positive(self.temperature, "temperature", or_zero=True)

    def _rates(self, frequencies: np.ndarray) -> np.ndarray:
        def density(energies: np.ndarray) -> np.ndarray:
            return float(self.eta) * energies * np.exp(energies / -float(self.cutoff))

        return _thermal_rates(density, float(self.temperature), frequencies)


def _call_nonnegative(function: Callable, frequencies: np.ndarray, name: str) -> np.ndarray:
    values = call_at(function, frequencies, name=name)
    if (is_bad := ~np.isfinite(values) | (values < 0)).any():
        raise ValueError(
            f"{name} must be finite and not negative, but is {values[is_bad][0]} at the "
            f"frequency {frequencies[is_bad][0]:g}."
        )
    return values


def _thermal_rates(density: Callable, temperature: float, frequencies: np.ndarray) -> np.ndarray:
    """Return 2π J (n + 1) for emission and 2π J n for absorption, with Bose's n."""
    if not temperature:
        rates = np.zeros(frequencies.shape)
        rates[frequencies > 0] = 2 * np.pi * density(frequencies[frequencies > 0])
        return rates
    energies = np.maximum(abs(frequencies), _NEAR_ZERO * temperature)
    with np.errstate(over="ignore"):
        occupations = 1 / np.expm1(energies / temperature)
    return 2 * np.pi * density(energies) * (occupations + (frequencies > 0))


def _hilbert_transform(rates: Callable, widest: float) -> CubicSpline:
    """Return ``P∫ γ(x) / (ω - x) dx / 2π`` for ω between ``-widest`` and ``widest``.

    Subtracting γ(ω) from γ(x) removes the pole, and what was subtracted integrates to a logarithm.
    The result varies on the same scales as γ, so it is tabulated on the same intervals.

    Raises:
        ValueError: If the integral does not converge.
    """
    reach = widest * 2.0 ** _OCTAVES[-1]
    starts, stops = _resolve(rates, widest * 2.0**_OCTAVES)
    nodes = _nodes_in(starts, stops).ravel()
    weights = np.outer((stops - starts) / 2, _WEIGHTS).ravel()
    values = rates(nodes)
    far_below, far_above = rates(np.array([-reach, reach]))
    if abs(far_above - far_below) > 1e-4 * values.max():
        raise ValueError(
            "The Lamb shift is infinite, because the bath's rates do not fall off at high "
            "frequencies. Give the bath a cutoff, or pass lamb_shift=False."
        )

    needed = (stops >= -widest) & (starts <= widest)
    fractions = np.arange(0.5, len(_NODES)) / len(_NODES)
    table = (starts[needed, None] + np.outer((stops - starts)[needed], fractions)).ravel()
    own_rates = rates(table)
    shifts = own_rates * np.log((reach + table) / (reach - table))
    for block in np.split(np.arange(len(table)), len(table) // len(_NODES)):
        slopes = (values - own_rates[block, None]) / (table[block, None] - nodes)
        shifts[block] += slopes @ weights
    return CubicSpline(table, shifts / (2 * np.pi))


def _nodes_in(starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
    return starts[:, None] + np.outer(stops - starts, (_NODES + 1) / 2)


def _resolve(rates: Callable, positive_edges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Halve the intervals between these edges, on both sides of zero, until γ is smooth on each."""
    edges = np.concatenate([-positive_edges[::-1], [0], positive_edges])
    while len(edges) <= _MAX_INTERVALS:
        starts, stops = edges[:-1], edges[1:]
        values = rates(_nodes_in(starts, stops))
        is_rough = abs(values @ _TO_LAST_COEFFICIENTS).sum(axis=1) > _RESOLVED * values.max()
        is_rough &= stops - starts > _NARROWEST * np.maximum(abs(stops), positive_edges[0])
        if not is_rough.any():
            return starts, stops
        edges = np.union1d(edges, (starts + stops)[is_rough] / 2)
    raise ValueError(
        "The bath's rates have too many kinks or jumps to work out the Lamb shift. Smooth them, or "
        "pass lamb_shift=False."
    )
