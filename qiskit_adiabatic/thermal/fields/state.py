"""The thermal state of a force field."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, Self, TypeAlias

import numpy as np
from scipy.special import xlogy

from ... import _checks
from ..results import ThermalState, VariationalState
from ..weights import boltzmann_exponents
from . import harmonic
from .flow import LinearFlow
from .polynomial import Polynomial
from .products import ProductOperator, check_quanta, from_lower_triangle, keys_of

PolynomialLike: TypeAlias = Mapping[Any, float] | Callable[..., Any]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class FieldState(VariationalState):
    """The thermal state of a :class:`ForceField`, as :func:`fit_qvi` returns it.

    Its ``energies`` hold a perturbative correction, so they may lie below the true levels, by no
    more than ``level_errors``.

    Attributes:
        flow: The fitted modes: ``center``, ``matrix`` and ``frequencies``.
        products: The basis. Each row holds the quanta of the fitted modes.

    >>> from qiskit_adiabatic.thermal import ForceField, fit_qvi
    >>> field = ForceField([1.0, 2.3], {(0, 0, 1): 0.05, (0, 0, 0, 0): 0.01})
    >>> fit_qvi(field, temperature=0.2, num_states=4).labels
    ('0', 'v0', '2v0', 'v1')
    """

    flow: LinearFlow
    products: np.ndarray

    @property
    def quanta(self) -> np.ndarray:
        """The quanta of each state's leading product, with shape ``(num_states, num_modes)``."""
        return self.products[abs(self.vectors).argmax(axis=0)].astype(int)

    @property
    def leading_weights(self) -> np.ndarray:
        """The weight of each state's leading product. A small one shows a resonance."""
        return abs(self.vectors).max(axis=0) ** 2

    @property
    def labels(self) -> tuple[str, ...]:
        """The leading quanta as text: ``"v3 + 2v10"`` is one in mode 3 and two in mode 10."""
        return tuple(map(_label, self.quanta))

    def expectation(
        self,
        observable: PolynomialLike | Sequence[PolynomialLike] | None = None,
        *,
        momentum: PolynomialLike | Sequence[PolynomialLike] | None = None,
    ) -> Any:
        """Return Tr ρO, for a polynomial in the coordinates or in the momenta.

        Args:
            observable: Terms in q, written as for ``ForceField``, or a function with one argument
                for each mode that only adds and multiplies them. It may be a list of either.
            momentum: The same in p, in place of ``observable``.

        Returns:
            A number, or an array for a list.

        >>> from qiskit_adiabatic.thermal import ForceField, fit_qvi
        >>> state = fit_qvi(ForceField([1.0], {(0,): 2}), temperature=0)
        >>> state.expectation([{(0,): 1}, lambda q: (q + 2) ** 2]).round(9)
        array([-2. ,  0.5])
        """
        if isinstance(observable, Sequence):
            return np.array([self.expectation(each, momentum=momentum) for each in observable])
        if isinstance(momentum, Sequence):
            return np.array([self.expectation(observable, momentum=each) for each in momentum])
        return self._mean(self._in_fitted_modes(observable, momentum), momentum is not None)

    def matrix_elements(
        self, observable: PolynomialLike | None = None, *, momentum: PolynomialLike | None = None
    ) -> np.ndarray:
        """Return the matrix ⟨m|O|n⟩ between the kept states, such as the transition dipoles.

        Args:
            observable: A polynomial in q, as for :meth:`expectation`.
            momentum: One in p, in place of ``observable``.

        Returns:
            An array of shape ``(num_states, num_states)``, which is complex for ``momentum``.

        >>> from qiskit_adiabatic.thermal import ForceField, fit_qvi
        >>> state = fit_qvi(ForceField([1.0]), temperature=0, num_states=3)
        >>> (state.matrix_elements(lambda q: q)[1] ** 2).round(9)
        array([0.5, 0. , 1. ])
        """
        polynomial = self._in_fitted_modes(observable, momentum)
        return self._matrix(polynomial, of_momentum=momentum is not None)

    def _in_fitted_modes(self, observable: Any, momentum: Any) -> Polynomial:
        """Return an observable as a polynomial in the fitted modes' coordinates or momenta."""
        if (observable is None) == (momentum is None):
            raise TypeError("Give either observable or momentum.")
        num_modes = len(self.flow.frequencies)
        if momentum is None:
            polynomial = _as_polynomial(observable, num_modes, "observable")
            return polynomial.substitute(self.flow.matrix, self.flow.center)
        polynomial = _as_polynomial(momentum, num_modes, "momentum")
        return polynomial.substitute(np.linalg.inv(self.flow.matrix).T, np.zeros(num_modes))

    def _matrix(self, polynomial: Polynomial, of_momentum: bool) -> np.ndarray:
        """Return the matrix of a polynomial in the fitted modes, between the kept states."""
        check_quanta(self.products)
        operator = ProductOperator.build(polynomial, np.zeros(polynomial.num_variables))
        matrix = from_lower_triangle(operator.lower_rows(self.products.astype(np.uint8)))
        vectors = self.vectors
        if of_momentum:  # In momentum space, a Hermite function is itself times (−i)^n.
            vectors = vectors * (-1j) ** (self.products.sum(axis=1, keepdims=True) % 4)
        return vectors.conj().T @ (matrix @ vectors)

    def _mean(self, polynomial: Polynomial, of_momentum: bool) -> float:
        """Return the thermal mean of a polynomial in the fitted modes."""
        return float(self.probabilities @ self._matrix(polynomial, of_momentum).diagonal().real)

    def _missing_weight_at(self, temperature: float) -> float:
        return harmonic.missing_weight(self.flow.frequencies, self.levels, temperature)

    def _overlaps(self, other: ThermalState) -> np.ndarray | None:
        if not isinstance(other, FieldState):
            return None
        if not all(map(np.array_equal, asdict(self.flow).values(), asdict(other.flow).values())):
            return None
        keys = keys_of(self.products), keys_of(other.products)
        _, ours, theirs = np.intersect1d(*keys, return_indices=True)
        return self.vectors[ours].T @ other.vectors[theirs]

    def _describe_space(self) -> str:
        return f"{len(self.products):,} products of {len(self.flow.frequencies)} modes"

    def _to_record(self) -> dict[str, Any]:
        return super()._to_record() | {"flow": asdict(self.flow)}

    @classmethod
    def _from_record(cls, record: dict[str, Any]) -> Self:
        return super()._from_record(record | {"flow": LinearFlow(**record["flow"])})


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class GaussianState(FieldState):
    """The exact thermal state of a quadratic :class:`ForceField`, at any temperature.

    Its thermodynamics and expectations are closed forms, summed over all levels. Only the lowest
    levels are listed, each with its true probability, so these may add up to less than one.

    >>> from qiskit_adiabatic.thermal import ForceField, fit_qvi
    >>> state = fit_qvi(ForceField.phi4(64, mass_squared=1, coupling=0), temperature=1000)
    >>> round(state.heat_capacity, 3)
    64.0
    """

    @property
    def occupations(self) -> np.ndarray:
        """The mean number of quanta in each normal mode."""
        return harmonic.occupations(self.flow.frequencies, self.temperature)

    @property
    def energy(self) -> float:
        """The mean energy ⟨H⟩."""
        return float(self.levels[0] + self.occupations @ self.flow.frequencies)

    @property
    def entropy(self) -> float:
        """The von Neumann entropy S, in nats."""
        quanta = self.occupations
        return float(np.sum((quanta + 1) * np.log1p(quanta) - xlogy(quanta, quanta)))

    @property
    def heat_capacity(self) -> float:
        """The heat capacity d⟨H⟩/dT."""
        if not self.temperature:
            return 0.0
        variances = self.occupations * (self.occupations + 1)
        spread = np.sqrt(variances @ self.flow.frequencies**2)
        return float(spread / self.temperature) ** 2

    def at(self, temperature: float, tolerance: float | None = None) -> Self:
        """Return the state at another temperature.

        Args:
            temperature: The new T, in units of energy.
            tolerance: Always met, since no weight is left out.

        Returns:
            A state with the same listed levels, and new weights.

        >>> from qiskit_adiabatic.thermal import ForceField, fit_qvi
        >>> round(fit_qvi(ForceField([1.0]), temperature=0).at(1000).energy, 3)
        1000.0
        """
        temperature = _checks.positive(temperature, "temperature", or_zero=True)
        exponents = boltzmann_exponents(self.levels - self.levels[0], temperature, resolution=0)
        log_p = exponents - harmonic.log_partition_sum(self.flow.frequencies, temperature)
        return replace(self, temperature=temperature, log_probabilities=log_p, _weighted_at=None)

    def _mean(self, polynomial: Polynomial, of_momentum: bool) -> float:
        covariance = np.diag(self.occupations + 0.5)  # of the coordinates and the momenta alike
        return polynomial.gaussian_averages(np.zeros(len(covariance)), covariance)[0]


def _label(quanta: np.ndarray) -> str:
    """Return a product's quanta as text."""
    parts = [f"v{mode}" if n == 1 else f"{n}v{mode}" for mode, n in enumerate(quanta) if n]
    return " + ".join(parts) or "0"


def _as_polynomial(observable: Any, num_modes: int, name: str) -> Polynomial:
    """Read terms, or find a function's terms by calling it on the variables themselves."""
    if not callable(observable):
        return Polynomial.from_terms(observable, num_modes, name)
    variables = [Polynomial.from_terms({mode: 1}, num_modes, name) for mode in range(num_modes)]
    try:
        return Polynomial.from_terms({}, num_modes, name) + observable(*variables)
    except TypeError as error:
        raise TypeError(
            f"{name} must be a polynomial with one argument for each of the {num_modes} modes "
            f"({error}). For other functions of position, use sample_paths."
        ) from error
