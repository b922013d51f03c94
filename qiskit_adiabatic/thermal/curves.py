"""Thermodynamic functions over a range of temperatures, with their errors."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np

from ..algebra.operators import read_only


@dataclass(frozen=True, eq=False, kw_only=True)
class Quantities:
    """The thermodynamic functions, or their errors, with one entry for each temperature.

    Attributes:
        free_energy: F = −T ln Tr exp(−H/T).
        energy: The mean energy ⟨H⟩.
        entropy: S = (⟨H⟩ − F)/T, in nats.
        heat_capacity: d⟨H⟩/dT.
        expectations: The mean of each observable, of shape ``(observables, temperatures)``.

    >>> from qiskit_adiabatic.thermal import thermodynamics
    >>> thermodynamics("Z", [1, 2]).errors.entropy.shape
    (2,)
    """

    free_energy: np.ndarray
    energy: np.ndarray
    entropy: np.ndarray
    heat_capacity: np.ndarray
    expectations: np.ndarray

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if isinstance(value, np.ndarray):
                object.__setattr__(self, name, read_only(value.copy()))

    def _quantities(self) -> dict[str, np.ndarray]:
        return {field.name: getattr(self, field.name) for field in fields(Quantities)}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ThermalCurve(Quantities):
    """What :func:`thermodynamics` returns: each of the :class:`Quantities`, and their errors.

    Attributes:
        temperatures: The temperatures, in the order given.
        errors: The error of each quantity, such as ``errors.heat_capacity``. It is one standard
            deviation where the method is statistical, and otherwise an estimate of a bound.
        method: How the curve was found.

    >>> from qiskit_adiabatic.thermal import Particle, thermodynamics
    >>> curve = thermodynamics(Particle(lambda x: x**2 / 2), [0.5, 1, 2])
    >>> curve.heat_capacity.round(4), bool(curve.errors.heat_capacity.max() < 1e-6)
    (array([0.7241, 0.9207, 0.9794]), True)
    """

    temperatures: np.ndarray
    errors: Quantities
    method: str

    @classmethod
    def _from_tables(
        cls,
        temperatures: np.ndarray,
        values: Mapping[str, np.ndarray],
        errors: Mapping[str, np.ndarray],
        method: str,
    ) -> Self:
        """Return the curve with these values and errors, by the names of :class:`Quantities`."""
        return cls(temperatures=temperatures, errors=Quantities(**errors), method=method, **values)

    def __repr__(self) -> str:
        low, high = self.temperatures.min(), self.temperatures.max()
        return (
            f"ThermalCurve({self.method}, {len(self.temperatures)} temperatures from {low:g} to "
            f"{high:g}, {len(self.expectations)} observables, "
            f"heat capacity to {self.errors.heat_capacity.max():.1g})"
        )

    def _to_record(self) -> dict[str, Any]:
        return {
            "temperatures": self.temperatures,
            "values": self._quantities(),
            "errors": self.errors._quantities(),
            "method": self.method,
        }

    @classmethod
    def _from_record(cls, record: dict[str, Any]) -> Self:
        return cls._from_tables(**record)
