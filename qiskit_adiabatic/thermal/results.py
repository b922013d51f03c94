"""What the results of all thermal fits have in common."""

from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar, Self

import numpy as np

from .. import _checks
from ..algebra.operators import read_only
from .weights import boltzmann_exponents, entropy_of, log_boltzmann

# The missing weight that ``at`` accepts by default. Averages then hold to about five digits.
_ACCEPTED_MISSING_WEIGHT = 1e-6


def with_fixed_signs(vectors: np.ndarray) -> np.ndarray:
    """Return real columns with the sign that makes the largest entry of each positive."""
    largest = vectors[abs(vectors).argmax(axis=0), np.arange(vectors.shape[1])]
    return vectors * np.sign(largest)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ThermalState:
    """A density matrix held as weights and orthonormal states: ρ = Σ p ``|n⟩⟨n|``.

    Every thermal fit returns a subclass, which adds what its kind of system allows.

    Attributes:
        temperature: T, in units of energy.
        levels: The energy of each state; measured from the lowest unless ``absolute``.
        log_probabilities: ln p, which stays exact where p underflows. The p's sum to one.
        vectors: The states as columns: amplitudes for qubits, or coefficients in a basis.
        method: How the state was found.
        missing_weight: An estimate of the true state's weight on the levels left out.
        level_errors: An estimate of each level's error, if there is one.
        resolution: Levels this close to the lowest count as degenerate with it.
        omitted_levels: Energies that stand for the levels left out, if they were estimated.
        omitted_counts: How many levels each of those energies stands for.
        absolute: Whether the zero of energy is known. Samples do not reveal it.

    >>> from qiskit_adiabatic.thermal import fit_qvi
    >>> fit_qvi("Z", temperature=1).probabilities.round(4)
    array([0.8808, 0.1192])
    """

    absolute: ClassVar[bool] = False

    temperature: float
    levels: np.ndarray
    log_probabilities: np.ndarray
    vectors: np.ndarray
    method: str
    missing_weight: float = 0.0
    level_errors: np.ndarray | None = None
    resolution: float = 0.0
    omitted_levels: np.ndarray | None = None
    omitted_counts: np.ndarray | None = None
    # dataclasses.replace copies this, which shows when it is asked to change only the temperature.
    _weighted_at: float | None = None

    def __post_init__(self) -> None:
        if self._weighted_at not in (None, self.temperature):
            raise ValueError(
                f"The weights of this state belong to temperature {self._weighted_at}. "
                f"Use state.at({self.temperature}) for those of another."
            )
        object.__setattr__(self, "_weighted_at", self.temperature)
        for value in vars(self).values():
            if isinstance(value, np.ndarray):
                read_only(value)

    @property
    def num_states(self) -> int:
        """The number of states that are kept."""
        return len(self.levels)

    @property
    def gaps(self) -> np.ndarray:
        """The energies of the excited states above the first."""
        return self.levels[1:] - self.levels[0]

    @property
    def gap_errors(self) -> np.ndarray | None:
        """An estimate of each gap's error, if there is one."""
        errors = self.level_errors
        return None if errors is None else np.hypot(errors[1:], errors[0])

    @property
    def probabilities(self) -> np.ndarray:
        """The weight of each state."""
        return np.exp(self.log_probabilities)

    @property
    def entropy(self) -> float:
        """The von Neumann entropy S = −Σ p ln p, in nats."""
        return entropy_of(self.log_probabilities)

    @property
    def heat_capacity(self) -> float:
        """The variance of the levels over T², which is d⟨H⟩/dT for Boltzmann weights."""
        if not self.temperature:
            return 0.0
        weights = self.probabilities
        deviations = self.levels - weights @ self.levels
        spread = np.sqrt(weights @ deviations**2)
        return float(spread / self.temperature) ** 2

    def at(self, temperature: float, tolerance: float | None = None) -> Self:
        """Return the state at another temperature, p ∝ exp(−E/T), without a new fit.

        Args:
            temperature: The new T, in units of energy.
            tolerance: The largest weight that the levels left out may have there. By default it
                is 1e-6, or this state's own ``missing_weight`` if that is more.

        Returns:
            A state with the same levels and vectors, and new weights.

        Raises:
            ValueError: If the kept levels do not suffice at that temperature.

        >>> from qiskit_adiabatic.thermal import fit_qvi
        >>> fit_qvi("Z", temperature=1).at(0).probabilities
        array([1., 0.])
        """
        temperature = _checks.positive(temperature, "temperature", or_zero=True)
        if tolerance is None:
            tolerance = max(_ACCEPTED_MISSING_WEIGHT, self.missing_weight)
        tolerance = _checks.positive(tolerance, "tolerance")
        missing = self._missing_weight_at(temperature)
        if missing > tolerance:
            amount = f"about {missing:.1g}" if missing < 1 else "an unknown part"
            raise ValueError(
                f"The {self.num_states} kept levels leave out {amount} of the weight at "
                f"temperature {temperature:g}, and tolerance is {tolerance:.1g}. Fit at the "
                "highest temperature that you need, and cool from there."
            )
        return replace(
            self,
            temperature=temperature,
            log_probabilities=log_boltzmann(self.levels, temperature, self.resolution),
            missing_weight=missing,
            _weighted_at=None,
        )

    def _missing_weight_at(self, temperature: float) -> float:
        """Return the weight of the levels left out at another temperature, or 1 if unknown."""
        if self._is_complete():
            return 0.0
        if temperature == self.temperature:
            return self.missing_weight

        def factors(levels: np.ndarray, at: float) -> np.ndarray:
            return np.exp(boltzmann_exponents(levels - self.levels.min(), at, self.resolution))

        if self.omitted_levels is not None:
            omitted = self.omitted_counts @ factors(self.omitted_levels, temperature)
        elif temperature < self.temperature:
            # No omitted level lies below the last kept one, so none loses weight more slowly.
            odds = self.missing_weight / (1 - self.missing_weight)
            omitted = odds * factors(self.levels, self.temperature).sum()
            cooling = temperature * self.temperature / (self.temperature - temperature)
            omitted *= factors(self.levels, cooling).min()
        else:
            return 1.0
        return float(omitted / (omitted + factors(self.levels, temperature).sum()))

    def _is_complete(self) -> bool:
        """Return whether the system has no levels besides the kept ones."""
        return False

    def _root(self) -> np.ndarray:
        """Return a matrix R with ρ = R R†, without the states whose weight underflows."""
        count = np.flatnonzero(self.probabilities)[-1] + 1
        return self.vectors[:, :count] * np.exp(self.log_probabilities[:count] / 2)

    def _overlaps(self, other: "ThermalState") -> np.ndarray | None:
        """Return ⟨m|n⟩ for our states m and another's n, or None if it is of another system."""
        return None

    def _describe_space(self) -> str:
        """Return a few words on the space in which the vectors live."""
        return f"dim={len(self.vectors)}"

    def _describe_fit(self) -> str:
        """Return a few words on how good the fit is."""
        return f"missing_weight={self.missing_weight:.1g}"

    def __repr__(self) -> str:
        return (
            f"{type(self).__name__}({self.method}, temperature={self.temperature:g}, "
            f"{self._describe_space()}, num_states={self.num_states}, {self._describe_fit()})"
        )

    def _to_record(self) -> dict[str, Any]:
        """Return the arrays, numbers and text from which :meth:`_from_record` rebuilds this."""
        names = [field.name for field in fields(self) if not field.name.startswith("_")]
        return {name: getattr(self, name) for name in names}

    @classmethod
    def _from_record(cls, record: dict[str, Any]) -> Self:
        """Return the state that gave this record."""
        return cls(**record)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class VariationalState(ThermalState):
    """A thermal state of a known Hamiltonian, so that its energies are absolute.

    >>> from qiskit_adiabatic.thermal import fit_qvi
    >>> round(fit_qvi("Z", temperature=1).log_partition_function, 6)
    1.126928
    """

    absolute: ClassVar[bool] = True

    @property
    def energies(self) -> np.ndarray:
        """The energy of each state."""
        return self.levels

    @property
    def energy(self) -> float:
        """The mean energy ⟨H⟩."""
        return float(self.probabilities @ self.levels)

    @property
    def free_energy(self) -> float:
        """F = ⟨H⟩ − TS, which is never below that of the true thermal state."""
        return self.energy - self.temperature * self.entropy

    @property
    def log_partition_function(self) -> float:
        """The logarithm of Z = Tr exp(−H/T), which is −F/T. At T = 0 it is the limit."""
        if self.temperature:
            return self.entropy - self.energy / self.temperature
        return self.entropy if self.energy == 0 else -np.sign(self.energy) * np.inf

    def _describe_fit(self) -> str:
        return f"free_energy={self.free_energy:.10g}, {super()._describe_fit()}"
