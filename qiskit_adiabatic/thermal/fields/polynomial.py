"""Real polynomials in many variables, held as a table of their terms."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from numbers import Integral, Real
from typing import Any, Self, TypeAlias

import numpy as np
from scipy import sparse

from ... import _checks
from ...algebra.operators import read_only

MAX_DEGREE = 12
MAX_TERMS = 2**22
# A sum this much smaller than the sizes of its parts has cancelled, and is only rounding.
_CANCELLED = 1e-13

TermsLike: TypeAlias = Mapping[Any, float] | Iterable[tuple[Any, float]]


@dataclass(frozen=True, eq=False)
class Polynomial:
    """Σ_t ``coefficients[t]`` Π_k q[``indices[t, k]``], with no term repeated.

    Polynomials add and multiply, with each other and with numbers.

    Attributes:
        indices: The variables of each term, ascending. Short terms are filled up with
            ``num_variables``, which stands for the number 1.
        coefficients: The factor of each term.
        num_variables: How many variables there are.
    """

    indices: np.ndarray
    coefficients: np.ndarray
    num_variables: int

    __array_priority__ = 1  # so that NumPy's numbers leave arithmetic to this class

    @classmethod
    def collect(cls, indices: np.ndarray, coefficients: np.ndarray, num_variables: int) -> Self:
        """Return the sum of terms that may be unsorted and repeated."""
        indices, coefficients = _merged(np.sort(indices, axis=1), coefficients)
        degree = (indices < num_variables).sum(axis=1).max(initial=0)
        return cls(read_only(indices[:, :degree]), read_only(coefficients), num_variables)

    @classmethod
    def from_terms(cls, terms: TermsLike, num_variables: int, name: str) -> Self:
        """Read a user's terms.

        Args:
            terms: A mapping, or pairs, from the modes of a term to its coefficient.
            num_variables: The number of modes.
            name: What error messages call the argument.

        Returns:
            Their sum.

        Raises:
            TypeError: If a key is not made of whole numbers.
            ValueError: If a mode is out of range, or a term is given twice.
        """
        values: dict[tuple[int, ...], float] = {}
        pairs: Iterable[Any] = terms.items() if hasattr(terms, "items") else terms
        for pair in pairs:
            if not hasattr(pair, "__len__") or len(pair) != 2:
                raise TypeError(f"{name} must pair modes with a number, as in ((0, 0, 1), 45.0).")
            key, value = pair
            if isinstance(key, str) or not isinstance(key, Iterable | Integral):
                raise TypeError(f"A key of {name} must list modes, such as (0, 0, 1), got {key!r}.")
            listed = key if isinstance(key, Iterable) else [key]
            what = f"A mode in the term {key} of {name}"
            modes = sorted(_checks.integer(mode, what, 0, num_variables - 1) for mode in listed)
            if tuple(modes) in values:
                raise ValueError(
                    f"{name} repeats the term {tuple(modes)}. Each product counts once, in any "
                    "order of its modes; for a full tensor use ForceField.from_derivatives."
                )
            values[tuple(modes)] = _checks.real(value, f"The coefficient of {key} in {name}")
        degree = max(map(len, values), default=0)
        _checks.within_limit(degree, MAX_DEGREE, f"The degree of {name}", "Drop the highest terms.")
        indices = np.full((len(values), degree), num_variables)
        for row, term in zip(indices, values, strict=True):
            row[: len(term)] = term
        return cls.collect(indices, np.array(list(values.values()), float), num_variables)

    @classmethod
    def squares(cls, factors: np.ndarray) -> Self:
        """Return Σ_i ``factors[i]`` q_i²."""
        variables = np.arange(len(factors))
        return cls.collect(np.column_stack([variables, variables]), factors, len(factors))

    @property
    def degree(self) -> int:
        """The highest number of factors in a term."""
        return self.indices.shape[1]

    @property
    def orders(self) -> np.ndarray:
        """The number of factors in each term."""
        return (self.indices < self.num_variables).sum(axis=1)

    def to_terms(self) -> dict[tuple[int, ...], float]:
        """Return the coefficients by the variables of their terms."""
        rows = zip(self.indices.tolist(), self.orders, self.coefficients.tolist(), strict=True)
        return {tuple(row[:order]): value for row, order, value in rows}

    def select(self, chosen: np.ndarray) -> Self:
        """Return the sum of the terms that a mask chooses."""
        return self.collect(self.indices[chosen], self.coefficients[chosen], self.num_variables)

    def __call__(self, points: np.ndarray) -> np.ndarray:
        """Return the values at points whose last axis holds the variables."""
        padded = np.concatenate([points, np.ones((*points.shape[:-1], 1))], axis=-1)
        values = np.zeros(points.shape[:-1])
        for row, coefficient in zip(self.indices, self.coefficients, strict=True):
            values += coefficient * padded[..., row].prod(axis=-1)
        return values

    def substitute(self, matrix: np.ndarray, shift: np.ndarray) -> Self:
        """Return the polynomial in y that this is when q = ``shift`` + ``matrix`` y."""
        size = self.num_variables
        affine = sparse.csr_array(np.block([[matrix, shift[:, None]], [np.zeros(size), 1.0]]))
        indices, coefficients = self.indices, self.coefficients
        # One factor of every term at a time becomes the sum that stands for it.
        for column in range(self.degree):
            count = int(np.diff(affine.indptr)[indices[:, column]].sum())
            what = "The number of terms in normal coordinates"
            _checks.within_limit(count, MAX_TERMS, what, "Use fewer modes, or sample_paths.")
            sums = affine[indices[:, column]].tocoo()
            indices = indices[sums.row]
            indices[:, column] = sums.col
            indices[:, : column + 1].sort(axis=1)
            indices, coefficients = _merged(indices, coefficients[sums.row] * sums.data)
        return self.collect(indices, coefficients, size)

    def gaussian_averages(
        self, mean: np.ndarray, covariance: np.ndarray
    ) -> tuple[float, np.ndarray, np.ndarray]:
        """Return the averages of the value, the gradient and the Hessian over a Gaussian."""
        size = self.num_variables
        means = np.append(mean, 1.0)
        covariances = np.pad(covariance, (0, 1))
        factors = self.indices.T
        everything = frozenset(range(self.degree))

        @cache
        def average(columns: frozenset[int]) -> np.ndarray:
            """Return each term's mean with only these factors, by Wick's theorem."""
            if not columns:
                return self.coefficients
            first = min(columns)
            rest = columns - {first}
            total = means[factors[first]] * average(rest)
            for other in rest:
                total += covariances[factors[first], factors[other]] * average(rest - {other})
            return total

        gradient = np.zeros(size + 1)
        hessian = np.zeros((size + 1, size + 1))
        for first in everything:
            np.add.at(gradient, factors[first], average(everything - {first}))
            for second in everything - {first}:
                pairs = factors[first], factors[second]
                np.add.at(hessian, pairs, average(everything - {first, second}))
        return float(average(everything).sum()), gradient[:size], hessian[:size, :size]

    def value_and_gradient(self, point: np.ndarray) -> tuple[float, np.ndarray]:
        """Return the value and the gradient at one point."""
        factors = np.append(point, 1.0)[self.indices]
        is_left_out = np.eye(self.degree, dtype=bool)
        slopes = self.coefficients[:, None] * np.where(is_left_out, 1, factors[:, None]).prod(
            axis=2
        )
        gradient = np.bincount(self.indices.ravel(), slopes.ravel(), self.num_variables + 1)
        return float(self.coefficients @ factors.prod(axis=1)), gradient[:-1]

    def derivatives(self, point: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        """Return the value, the gradient and the Hessian at one point."""
        return self.gaussian_averages(point, np.zeros((self.num_variables, self.num_variables)))

    def _as_polynomial(self, other: Any) -> "Polynomial":
        """Return the other operand of a sum or a product, as a polynomial."""
        if isinstance(other, Polynomial):
            return other
        constant = np.array([_checks.real(other, "A coefficient")])
        return Polynomial(np.empty((1, 0), int), constant, self.num_variables)

    def __add__(self, other: Any) -> Self:
        parts = self, self._as_polynomial(other)
        degree = max(part.degree for part in parts)
        filled = [
            np.pad(
                part.indices,
                [(0, 0), (0, degree - part.degree)],
                constant_values=part.num_variables,
            )
            for part in parts
        ]
        coefficients = np.concatenate([part.coefficients for part in parts])
        return self.collect(np.vstack(filled), coefficients, self.num_variables)

    def __mul__(self, other: Any) -> Self:
        other = self._as_polynomial(other)
        remedy = "Use a lower power."
        _checks.within_limit(self.degree + other.degree, MAX_DEGREE, "The degree", remedy)
        shape = len(self.coefficients), len(other.coefficients)
        _checks.within_limit(shape[0] * shape[1], MAX_TERMS, "The number of terms", remedy)
        ours, theirs = np.indices(shape).reshape(2, -1)
        indices = np.hstack([self.indices[ours], other.indices[theirs]])
        coefficients = self.coefficients[ours] * other.coefficients[theirs]
        return self.collect(indices, coefficients, self.num_variables)

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> Self:
        return self * -1

    def __sub__(self, other: Any) -> Self:
        return self + -other

    def __rsub__(self, other: Any) -> Self:
        return -self + other

    def __truediv__(self, number: float) -> Self:
        return self * (1 / number)

    def __pow__(self, exponent: Any) -> "Polynomial":
        if not isinstance(exponent, Real) or exponent < 0 or exponent % 1:
            raise TypeError(f"The power {exponent} is not a polynomial.")
        power = self._as_polynomial(1)
        for _ in range(int(exponent)):  # type: ignore[call-overload]
            power = power * self
        return power

    def __bool__(self) -> bool:
        raise TypeError("A polynomial cannot depend on a condition.")

    def __eq__(self, other: object) -> bool:
        raise TypeError("A polynomial cannot depend on a comparison.")


def _merged(indices: np.ndarray, coefficients: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct rows and their summed coefficients, without those that cancel."""
    distinct, group = distinct_rows(indices)
    sums = np.bincount(group, coefficients, len(distinct)).astype(float)
    sizes = np.bincount(group, abs(coefficients), len(distinct))
    kept = abs(sums) > _CANCELLED * sizes
    return distinct[kept], sums[kept]


def distinct_rows(table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return ``np.unique(table, axis=0, return_inverse=True)``, many times faster for integers."""
    order = np.lexsort(table.T[::-1]) if table.size else np.arange(len(table))
    ordered = table[order]
    is_first = np.ones(len(table), bool)
    is_first[1:] = (ordered[1:] != ordered[:-1]).any(axis=1)
    group = np.empty(len(table), int)
    group[order] = np.cumsum(is_first) - 1
    return ordered[is_first], group
