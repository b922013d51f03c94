"""A polynomial force field: the vibrations of a molecule, or a field on a lattice."""

import math
from collections import defaultdict
from dataclasses import dataclass
from itertools import combinations
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from ... import _checks
from ...algebra.operators import read_only
from .polynomial import Polynomial, TermsLike

MAX_MODES = 100
# Tables of derivatives are symmetric only to the digits that were printed.
_TENSOR_ASYMMETRY = 1e-4
# A squared frequency this far below the largest is zero, up to rounding.
_ZERO_CURVATURE = 1e-14


@dataclass(frozen=True, eq=False, repr=False, init=False)
class ForceField:
    """H = Σ ω_i (p_i² + q_i²)/2 + Σ c Π q, in dimensionless coordinates with [q, p] = i.

    Each listed term counts once, with no factorial. Any unit of energy will do, such as cm⁻¹, if
    the temperature is given in it too.

    Args:
        frequencies: ω of each mode, for up to 100 modes.
        terms: The coefficient c of each product, keyed by its modes: ``(0, 0, 1)`` is q₀²q₁.
            Any degree up to 12 is allowed, constant, linear and bilinear terms included.

    Attributes:
        frequencies: ω of each mode.
        potential: The whole potential, with its Σ ω q²/2. Call it on points ``(..., num_modes)``.
        lattice_shape: The sites along each direction of a periodic lattice; None for a molecule.

    Raises:
        ValueError: If a mode is out of range, a term is repeated, or a frequency is imaginary.

    >>> ForceField([1639.13, 3799.52], {(0, 0, 1): -46.4, (1, 1, 1, 1): 31})
    ForceField(num_modes=2, num_terms=2, degree=4)
    """

    frequencies: np.ndarray
    potential: Polynomial
    lattice_shape: tuple[int, ...] | None
    _terms: Polynomial

    def __init__(self, frequencies: ArrayLike, terms: TermsLike | Polynomial = ()) -> None:
        frequencies = _read_frequencies(frequencies)
        if not isinstance(terms, Polynomial):
            terms = Polynomial.from_terms(terms, len(frequencies), "terms")
        object.__setattr__(self, "frequencies", frequencies)
        object.__setattr__(self, "potential", terms + Polynomial.squares(frequencies / 2))
        object.__setattr__(self, "lattice_shape", None)
        object.__setattr__(self, "_terms", terms)
        self._check_curvature()

    @classmethod
    def from_derivatives(
        cls,
        frequencies: ArrayLike,
        cubic: ArrayLike | None = None,
        quartic: ArrayLike | None = None,
    ) -> Self:
        """Make the field with the terms Σ φ_ijk q_i q_j q_k / 6 + Σ φ_ijkl q_i q_j q_k q_l / 24.

        The sums run over all orders of the indices, as in the output of electronic-structure codes.

        Args:
            frequencies: ω of each of n modes.
            cubic: The third derivatives of V, a symmetric array of shape ``(n, n, n)``.
            quartic: The fourth derivatives, a symmetric array of shape ``(n, n, n, n)``.

        Returns:
            The force field.

        Raises:
            ValueError: If a tensor has another shape, or is not symmetric.

        >>> ForceField.from_derivatives([1.0], quartic=[[[[12.0]]]]).terms
        {(0, 0, 0, 0): 0.5}
        """
        num_modes = len(_read_frequencies(frequencies))
        terms = Polynomial.from_terms({}, num_modes, "terms")
        for order, tensor, name in (3, cubic, "cubic"), (4, quartic, "quartic"):
            if tensor is not None:
                terms += _taylor_terms(tensor, num_modes, order, name)
        return cls(frequencies, terms)

    @classmethod
    def phi4(cls, shape: int | tuple[int, ...], mass_squared: float, coupling: float) -> Self:
        """Make H = Σ π²/2 + (∇φ)²/2 + m²φ²/2 + λφ⁴/24 on a periodic lattice of spacing 1.

        Mode i is the field φ at site i, with the sites in NumPy's order.

        Args:
            shape: The number of sites of a ring, or the two sides of a torus.
            mass_squared: The bare m². It may be zero or negative if the coupling is not zero.
            coupling: λ, zero or positive.

        Returns:
            The force field.

        Raises:
            ValueError: If the lattice has more than two directions, or more than 100 sites.

        >>> ForceField.phi4((4, 4), mass_squared=1, coupling=6)
        ForceField(num_modes=16, num_terms=64, degree=4)
        """
        sides = tuple(_checks.integer(side, "shape") for side in np.atleast_1d(shape))
        if len(sides) not in (1, 2):
            raise ValueError(f"shape must have one or two sides, got {shape}.")
        num_sites = math.prod(sides)
        _checks.within_limit(num_sites, MAX_MODES, "The number of sites", "Use a smaller lattice.")
        mass_squared = _checks.real(mass_squared, "mass_squared")
        coupling = _checks.positive(coupling, "coupling", or_zero=True)
        sites = np.arange(num_sites).reshape(sides)
        terms: dict[tuple, float] = defaultdict(float)
        for site in sites.flat:
            terms[site, site] += (mass_squared - 1) / 2  # A frequency of 1 brings φ²/2 already.
            terms[site, site, site, site] += coupling / 24
        for axis in range(len(sides)):
            for left, right in zip(sites.flat, np.roll(sites, 1, axis).flat, strict=True):
                terms[left, left] += 0.5
                terms[right, right] += 0.5
                terms[min(left, right), max(left, right)] -= 1
        field = cls(np.ones(num_sites), terms)
        object.__setattr__(field, "lattice_shape", sides)
        return field

    @property
    def num_modes(self) -> int:
        """The number of modes."""
        return len(self.frequencies)

    @property
    def terms(self) -> dict[tuple[int, ...], float]:
        """The coefficient of each product of coordinates, besides the harmonic Σ ω q²/2."""
        return self._terms.to_terms()

    @property
    def hessian(self) -> np.ndarray:
        """The matrix K of the potential's quadratic part, q·Kq/2."""
        return self.potential.derivatives(np.zeros(self.num_modes))[2]

    @property
    def is_confining(self) -> bool:
        """Whether each mode has a rising term of the highest degree that no other outweighs."""
        potential = self.potential
        if potential.degree < 4 or potential.degree % 2:
            return False
        highest = potential.select(potential.orders == potential.degree)
        is_pure = highest.indices[:, 0] == highest.indices[:, -1]
        is_square = (highest.indices[:, ::2] == highest.indices[:, 1::2]).all(axis=1)
        # A product is at most the mean of its factors' highest powers, so that is what it can cost.
        can_fall = ~is_square | (highest.coefficients < 0)
        costs = np.repeat(abs(highest.coefficients[can_fall]) / highest.degree, highest.degree)
        rises = is_pure & ~can_fall
        margins = np.zeros(self.num_modes)
        margins[highest.indices[rises, 0]] = highest.coefficients[rises]
        np.subtract.at(margins, highest.indices[can_fall].ravel(), costs)
        return bool((margins > 0).all())

    def _check_curvature(self) -> None:
        """Refuse a field that falls away from the origin, unless its highest terms hold it."""
        roots = np.sqrt(self.frequencies)
        squares = np.linalg.eigvalsh(roots[:, None] * self.hessian * roots)
        if squares[0] <= _ZERO_CURVATURE * abs(squares).max() and not self.is_confining:
            raise ValueError(
                "The quadratic terms give a normal mode a zero or imaginary frequency "
                f"(its square is {squares[0]:.6g}), and no higher term confines it."
            )

    def __repr__(self) -> str:
        return (
            f"ForceField(num_modes={self.num_modes}, num_terms={len(self._terms.coefficients)}, "
            f"degree={self.potential.degree})"
        )


def _read_frequencies(frequencies: ArrayLike) -> np.ndarray:
    """Return a read-only copy of the frequencies, which must be real and positive."""
    values = np.asarray(frequencies)
    if values.ndim != 1 or not len(values):
        raise ValueError(f"frequencies must list one or more numbers, got shape {values.shape}.")
    _checks.within_limit(len(values), MAX_MODES, "The number of modes", "Leave some out.")
    if np.iscomplexobj(values):
        values = np.where(values.imag, -abs(values), values.real)
    values = _checks.real_array(values, "frequencies").copy()
    if (values <= 0).any():
        mode = int(values.argmin())
        raise ValueError(
            f"frequencies must be positive, but that of mode {mode} is zero or imaginary "
            f"({np.asarray(frequencies)[mode]}). Expand V about a minimum, and leave out "
            "translations and rotations."
        )
    return read_only(values)


def _taylor_terms(tensor: ArrayLike, num_modes: int, order: int, name: str) -> Polynomial:
    """Return the part of a Taylor series that a symmetric tensor of derivatives gives."""
    derivatives = _checks.real_array(tensor, name)
    if derivatives.shape != (num_modes,) * order:
        raise ValueError(f"{name} must have shape {(num_modes,) * order}, got {derivatives.shape}.")
    indices = np.argwhere(derivatives)
    values = derivatives[tuple(indices.T)]
    for first, second in combinations(range(order), 2):
        swapped = derivatives.swapaxes(first, second)[tuple(indices.T)]
        differs = abs(values - swapped) > _TENSOR_ASYMMETRY * abs(values).max(initial=0)
        if differs.any():
            raise ValueError(
                f"{name} must be symmetric, but its entry {indices[differs][0].tolist()} changes "
                "when two indices are swapped. Fill in every order of the indices."
            )
    return Polynomial.collect(indices, values / math.factorial(order), num_modes)
