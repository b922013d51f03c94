"""Angles as multiples of columns of numbers, which is all that the kernel knows of parameters."""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
from qiskit.circuit import Parameter, ParameterExpression

from ..gate import Angle


class Columns:
    """Numbers the parameters from 0, then the constant 1; non-linear angles get -1, -2, ..."""

    def __init__(self, parameters: Sequence[Parameter]) -> None:
        self.index = {parameter: column for column, parameter in enumerate(parameters)}
        self.nonlinear: dict[ParameterExpression, int] = {}

    def split(self, angle: Angle) -> list[tuple[int, float]]:
        """Return the (column, scale) pairs whose sum is the angle."""
        if isinstance(angle, Parameter):
            return [(self.index[angle], 1.0)]
        parts = []
        if isinstance(angle, ParameterExpression):
            try:
                parts = [(self.index[p], float(angle.gradient(p))) for p in angle.parameters]
            except (TypeError, RuntimeError):  # A slope that is not a constant.
                return [(self.nonlinear.setdefault(angle, -1 - len(self.nonlinear)), 1.0)]
            angle = angle.bind(dict.fromkeys(angle.parameters, 0.0))
        return sorted(parts) + [(len(self.index), float(angle))] * (float(angle) != 0)

    @cached_property
    def _functions(self) -> tuple[Callable, Callable, list[tuple[int, int]]]:
        """NumPy code for the non-linear angles and their slopes, and each slope's place."""
        import sympy  # Slow to import, and only non-linear angles need it.

        symbols = sympy.symbols(f"v:{len(self.index)}", real=True)
        angles, slopes, places = [], [], []
        for row, angle in enumerate(reversed(self.nonlinear)):
            used = {p.sympify(): self.index[p] for p in angle.parameters}
            angles.append(angle.sympify().xreplace({s: symbols[c] for s, c in used.items()}))
            slopes += [angles[-1].diff(symbols[column]) for column in used.values()]
            places += [(row, column) for column in used.values()]
        return sympy.lambdify(symbols, angles), sympy.lambdify(symbols, slopes), places

    def with_nonlinear(self, inputs: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return the inputs with the non-linear angles' values in front of them."""
        if not self.nonlinear:
            return inputs
        with np.errstate(all="ignore"):
            angles = self._functions[0](*inputs.T, *weights)
        values = np.column_stack(np.broadcast_arrays(*angles, np.empty(len(inputs)))[:-1])
        if not np.isfinite(values).all():
            bad = list(self.nonlinear)[-1 - np.isfinite(values).all(axis=0).argmin()]
            raise ValueError(f"The angle {bad} is not finite for these inputs and weights.")
        return np.hstack([values, inputs])

    def chain(self, slopes: np.ndarray, inputs: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return slopes for the parameters, from slopes for all columns; this reuses ``slopes``."""
        result = slopes[:, len(self.nonlinear) : len(self.nonlinear) + len(self.index)]
        if self.nonlinear:
            _, inner, places = self._functions
            for (row, column), slope in zip(places, inner(*inputs.T, *weights), strict=True):
                result[:, column] += slopes[:, row] * slope
        return result
