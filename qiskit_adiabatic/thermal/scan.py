"""Thermodynamic functions over a range of temperatures, for any kind of system."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .. import _checks
from .._functions import is_function
from ..algebra import OperatorLike, as_hermitian
from ..algebra.operators import is_operator_list
from .curves import ThermalCurve
from .fields.field import ForceField
from .fields.fit import fit_field
from .fields.state import GaussianState
from .level_sums import Table, summed_curve
from .operators.curves import operator_curves
from .particles.fit import fit_particle
from .particles.particle import Particle
from .qvi import read_tolerance

_FUNCTIONS = "free_energy", "energy", "entropy", "heat_capacity"


def thermodynamics(
    system: Particle | ForceField | OperatorLike,
    temperatures: ArrayLike,
    *,
    observables: Any = (),
    tolerance: float | None = None,
    seed: Any = None,
    n_jobs: int | None = None,
    progress: bool = True,
) -> ThermalCurve:
    """Return the free energy, energy, entropy and heat capacity of ρ = exp(−H/T)/Z.

    A particle or a force field is fitted once, at the highest temperature, and the curve is summed
    over its levels. An operator is diagonalised, or sampled by Lanczos quadrature if it is large.

    Args:
        system: A :class:`Particle`, a :class:`ForceField`, or an operator of up to 26 qubits.
        temperatures: One or more, in units of energy and in any order. Zero is allowed.
        observables: One or a list, whose thermal means are wanted: functions of position for a
            particle, polynomials for a force field, and Hermitian operators for an operator.
        tolerance: For a sum over levels, that of :func:`fit_qvi`. For an operator, the standard
            error to aim for, as a share of each curve's peak; by default 0.003.
        seed: A seed or generator, for the methods that sample.
        n_jobs: How many processes share the sampling, through joblib; −1 uses every core.
        progress: Whether a long run shows a bar.

    Returns:
        The curves and their errors.

    Raises:
        TypeError: If the system or an observable is of the wrong kind.
        ValueError: If a temperature is negative, or the system holds no state at the highest.

    >>> oscillator = Particle(lambda x: x**2 / 2)
    >>> curve = thermodynamics(oscillator, [0, 1, 10], observables=[lambda x: x**2])
    >>> curve.energy.round(6)
    array([ 0.5     ,  1.081977, 10.008332])
    >>> curve.expectations.round(6)
    array([[ 0.5     ,  1.081977, 10.008332]])
    """
    temperatures = _read_temperatures(temperatures)
    tolerance = read_tolerance(tolerance)
    if is_function(system):
        raise TypeError("system must be an operator or a Particle: use Particle(potential).")
    if not isinstance(system, Particle | ForceField):
        sampling = {"seed": seed, "n_jobs": n_jobs, "progress": progress}
        return _of_operator(system, temperatures, observables, tolerance, sampling)
    observables = list(observables) if isinstance(observables, list | tuple) else [observables]
    values, errors = _by_levels(system, temperatures, observables, tolerance, progress)
    return ThermalCurve._from_tables(temperatures, values, errors, "levels")


def _read_temperatures(temperatures: ArrayLike) -> np.ndarray:
    array = np.atleast_1d(_checks.real_array(temperatures, "temperatures"))
    if array.ndim > 1 or not array.size:
        raise ValueError(f"temperatures must be a list of numbers, got the shape {array.shape}.")
    if array.min() < 0:
        raise ValueError(f"temperatures must be zero or positive, got {array.min()}.")
    return array


def _of_operator(
    system: Any,
    temperatures: np.ndarray,
    observables: Any,
    tolerance: float | None,
    sampling: dict[str, Any],
) -> ThermalCurve:
    is_empty = isinstance(observables, list | tuple) and not observables
    listed = observables if is_empty or is_operator_list(observables) else [observables]
    operators = [as_hermitian(each, "observables") for each in listed]
    operator = as_hermitian(system, "system")
    found = operator_curves(operator, temperatures, operators, tolerance=tolerance, **sampling)
    values, errors = (
        dict(zip(_FUNCTIONS, rows, strict=False), expectations=rows[len(_FUNCTIONS) :])
        for rows in (found.values, found.errors)
    )
    return ThermalCurve._from_tables(temperatures, values, errors, found.method)


def _by_levels(
    system: Particle | ForceField,
    temperatures: np.ndarray,
    observables: Sequence[Any],
    tolerance: float | None,
    progress: bool,
) -> tuple[Table, Table]:
    """Fit at the highest temperature, and sum over the levels at each."""
    hottest = float(temperatures.max())
    state: Any
    if isinstance(system, Particle):
        state = fit_particle(system, hottest, tolerance=tolerance, progress=progress)
        diagonals = [state._diagonal(each) for each in observables]
    else:
        state = fit_field(system, hottest, None, tolerance, progress)
        if isinstance(state, GaussianState):
            return _in_closed_form(state, temperatures, observables)
        diagonals = [state.matrix_elements(each).diagonal() for each in observables]
    return summed_curve(state, temperatures, np.reshape(diagonals, (-1, state.num_states)))


def _in_closed_form(
    state: GaussianState, temperatures: np.ndarray, observables: Sequence[Any]
) -> tuple[Table, Table]:
    """Return the curve of a quadratic force field, whose only error is rounding."""
    states = [state.at(temperature) for temperature in temperatures]
    values = {name: np.array([getattr(each, name) for each in states]) for name in _FUNCTIONS}
    means = [[each.expectation(observable) for each in states] for observable in observables]
    values["expectations"] = np.reshape(means, (-1, len(states)))
    return values, {name: 1e-12 * abs(value) for name, value in values.items()}
