"""Angles as multiples of columns of numbers, which is all that the kernel knows of parameters."""

import math
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from qiskit.circuit import Parameter, ParameterExpression

from ..._cached import cached_property
from ..synthesis import Angle

# A function or a power. Its slope can be constant though it is not linear: log(2a) − log(a).
_NOT_ARITHMETIC = re.compile(r"\w\(|\*\*")


class Formulas:
    """Evaluates expressions of the parameters, and their slopes, for a batch.

    Args:
        expressions: Numbers and parameter expressions.
        columns: The number of each parameter: the inputs first, and then the weights.
    """

    def __init__(self, expressions: Sequence[Angle], columns: dict[Parameter, int]) -> None:
        self._expressions = list(expressions)
        self._columns = columns

    def __len__(self) -> int:
        return len(self._expressions)

    def values(self, inputs: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return the real, finite values, of shape (samples, expressions)."""
        with np.errstate(all="ignore"):
            results = self._functions[0](*inputs.T, *weights)
        values = np.empty((len(inputs), len(self)))
        for row, result in enumerate(results):
            values[:, row] = np.real(result)
        finite = np.isfinite(values).all(axis=0)
        if not finite.all():
            expression = self._expressions[finite.argmin()]
            raise ValueError(f"The angle {expression} is not finite for these inputs and weights.")
        return values

    def add_slopes(
        self, total: np.ndarray, slopes: np.ndarray, inputs: np.ndarray, weights: np.ndarray
    ) -> None:
        """Add to the parameters' slopes what follows by the chain rule from the expressions'."""
        _, derivatives, places = self._functions
        with np.errstate(all="ignore"):  # The slope of √x at 0 is infinite, and may not be wanted.
            for (row, column), inner in zip(places, derivatives(*inputs.T, *weights), strict=True):
                total[:, column] += slopes[:, row] * np.real(inner)

    @cached_property
    def _functions(self) -> tuple[Callable, Callable, list[tuple[int, int]]]:
        """NumPy code for the values and for their derivatives, and each derivative's place."""
        import sympy  # Slow to import, and most circuits never need it.

        symbols = sympy.symbols(f"v:{len(self._columns)}", real=True)
        formulas, derivatives, places = [], [], []
        for row, expression in enumerate(self._expressions):
            if not isinstance(expression, ParameterExpression):
                formulas.append(expression)
                continue
            used = {p.sympify(): self._columns[p] for p in expression.parameters}
            renaming = {symbol: symbols[column] for symbol, column in used.items()}
            formula = sympy.sympify(expression.sympify()).xreplace(renaming)
            formulas.append(formula)
            for column in used.values():
                derivatives.append(_derivative(formula, symbols[column]))
                places.append((row, column))
        return sympy.lambdify(symbols, formulas), sympy.lambdify(symbols, derivatives), places


def _derivative(formula: Any, symbol: Any) -> Any:
    """Return a SymPy derivative in which signs are locally constant, and |u| is ``u sign(u)``."""
    import sympy

    formula = formula.replace(sympy.Abs, lambda u: u * sympy.sign(u, evaluate=False))
    constants = {sign: sympy.Dummy(real=True) for sign in formula.atoms(sympy.sign)}
    derivative = formula.xreplace(constants).diff(symbol)
    return derivative.xreplace({constant: sign for sign, constant in constants.items()})


class Columns:
    """Numbers the non-linear angles, then the parameters, and last the constant 1.

    Args:
        parameters: The inputs, and then the weights.
        angles: All the symbolic angles that will be split.
    """

    def __init__(self, parameters: Sequence[Parameter], angles: Sequence[Angle]) -> None:
        index = {parameter: column for column, parameter in enumerate(parameters)}
        self._forms = {
            angle: _linear_form(angle, index)
            for angle in angles
            if isinstance(angle, ParameterExpression)
        }
        nonlinear = [angle for angle, form in self._forms.items() if form is None]
        self._rows = {angle: row for row, angle in enumerate(nonlinear)}
        self._formulas = Formulas(nonlinear, index)
        self._parameters = slice(len(nonlinear), len(nonlinear) + len(index))

    def split(self, angle: Angle) -> list[tuple[int, float]]:
        """Return the (column, scale) pairs whose sum is the angle."""
        if not isinstance(angle, ParameterExpression):
            return [(self._parameters.stop, float(angle))] if angle else []
        form = self._forms[angle]
        if form is None:
            return [(self._rows[angle], 1.0)]
        return [(self._parameters.start + column, scale) for column, scale in form]

    def varying(self, inputs: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return the contiguous columns that differ between samples."""
        if self._rows:
            inputs = np.hstack([self._formulas.values(inputs, weights), inputs])
        return np.ascontiguousarray(inputs)

    def chain(self, slopes: np.ndarray, inputs: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return slopes for the parameters, from slopes for all columns; this reuses ``slopes``."""
        total = slopes[:, self._parameters]
        if self._rows:
            self._formulas.add_slopes(total, slopes, inputs, weights)
        return total


def _linear_form(
    angle: ParameterExpression, index: dict[Parameter, int]
) -> list[tuple[int, float]] | None:
    """Return each parameter's number and slope, then the offset's. None if it is not linear."""
    if isinstance(angle, Parameter):
        return [(index[angle], 1.0)]
    if _NOT_ARITHMETIC.search(str(angle)):
        return None
    try:
        form = sorted((index[p], float(angle.gradient(p))) for p in angle.parameters)
        offset = float(angle.bind(dict.fromkeys(angle.parameters, 0.0)))
    except (TypeError, RuntimeError, ZeroDivisionError):  # A slope varies, or there is a pole.
        return None
    if not math.isfinite(offset):
        return None
    return [*form, (len(index), offset)] if offset else form
