"""How the coefficients and the duration of a Hamiltonian depend on its parameters."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from .... import _checks
from ..parameters import Expressions, batch_shape, union
from .formulas import Coefficient, Formula, Runs
from .schedule import Schedule, Span


class Dependence:
    """Evaluates and differentiates a Hamiltonian's coefficients for many runs at once.

    Throughout, ``values`` has a row for each run and a column for each free parameter.

    Args:
        coefficients: Those of the Hamiltonian's merged terms.
        span: When it acts.
        duration: The expression that replaces the span's duration, if there is one.

    Attributes:
        parameters: The free parameters, in Qiskit's order.
        shape: ``(samples,)`` if arrays have been assigned to the others, and otherwise ``()``.
    """

    def __init__(
        self, coefficients: Sequence[Coefficient], span: Span, duration: Expressions | None
    ) -> None:
        self.coefficients, self.span, self.duration = coefficients, span, duration
        self.formulas = [f for f in coefficients if isinstance(f, Formula)]
        groups = [formula.expressions for formula in self.formulas]
        if duration is not None:
            groups.append(duration)
        self.parameters = union(*(group.parameters for group in groups))
        self.shape = batch_shape(group.shape for group in groups)
        place = {parameter: column for column, parameter in enumerate(self.parameters)}
        self._columns = {g: np.array([place[p] for p in g.parameters], int) for g in groups}

    def no_values(self) -> np.ndarray:
        """Return the ``values`` of all the samples, where no parameter is free."""
        return np.empty((math.prod(self.shape), 0))

    def durations(self, values: np.ndarray) -> np.ndarray:
        """Return each run's duration, which must not be negative."""
        if self.duration is None:
            return np.full(len(values), self.span.duration)
        durations = self.duration.values(values[:, self._columns[self.duration]])[:, 0]
        _checks.positive(durations.min(), "duration", or_zero=True)
        return np.broadcast_to(durations, len(values))

    def runs(self, formula: Formula, values: np.ndarray) -> Runs:
        """Return what one formula needs to know of the runs."""
        own = values[:, self._columns[formula.expressions]]
        return Runs(own, self.span.start, self.durations(values))

    def weights_at(self, values: np.ndarray, fractions: np.ndarray) -> np.ndarray:
        """Return all the coefficients at a row of elapsed fractions for each run."""
        columns = [
            f.at_fractions(fractions)
            if isinstance(f, Schedule)
            else f.at_fractions(self.runs(f, values), fractions)
            for f in self.coefficients
        ]
        return _checks.real_array(np.stack(columns, axis=-1), "The coefficients of H(t)")

    def add_gradient(
        self, gradient: np.ndarray, formula: Formula, values: np.ndarray, slopes: tuple
    ) -> None:
        """Add what one of a formula's ``pull_back`` methods gave to the gradient of each run."""
        by_parameters, by_duration = slopes
        gradient[:, self._columns[formula.expressions]] += by_parameters
        self.add_duration_gradient(gradient, values, by_duration)

    def add_duration_gradient(self, gradient: np.ndarray, values: np.ndarray, slopes: Any) -> None:
        """Add what follows from the derivative by each run's duration."""
        if self.duration is not None:
            columns = self._columns[self.duration]
            weights = np.broadcast_to(slopes, len(values))[:, None]
            gradient[:, columns] += self.duration.pull_back(values[:, columns], weights)

    def require_fixed_jumps(self) -> None:
        """Refuse a gradient if the parameters move a jump."""
        is_free = self.duration is not None and bool(self.duration.parameters)
        for formula in self.formulas:
            formula.require_fixed_jumps(is_free)
