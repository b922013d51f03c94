"""Thermodynamic functions over a range of temperatures, for any kind of system."""

import bisect
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .. import _checks
from .._functions import is_function
from ..algebra import OperatorLike, as_hermitian
from ..algebra.operators import is_operator_list
from .curves import ThermalCurve
from .fields.field import ForceField
from .fields.fit import TOLERANCE as FIELD_TOLERANCE
from .fields.fit import fit_field
from .fields.flow import HoleError, fit_flow
from .fields.harmonic import tail_weights
from .fields.polynomial import Polynomial
from .fields.state import GaussianState
from .level_sums import Table, summed_curve
from .operators.curves import operator_curves
from .particles.fit import fit_particle
from .particles.landscape.base import NEAR_THE_RIM
from .particles.particle import Particle
from .particles.request import TOLERANCES, Request
from .paths.curve import sampled_curve
from .qvi import read_tolerance

_FUNCTIONS = "free_energy", "energy", "entropy", "heat_capacity"

# The most levels that a fit finds in seconds: of a particle, by dimension, and of a force field.
_PARTICLE_LEVELS = {1: 2800, 2: 600, 3: 300}
_FIELD_LEVELS, _FEW_MODES, _LEVELS_OF_FEW_MODES = 100, 3, 500


def thermodynamics(
    system: Particle | ForceField | OperatorLike,
    temperatures: ArrayLike,
    *,
    observables: Any = (),
    method: str = "auto",
    tolerance: float | None = None,
    num_paths: int | None = None,
    seed: Any = None,
    n_jobs: int | None = None,
    progress: bool = True,
) -> ThermalCurve:
    """Return the free energy, energy, entropy and heat capacity of ρ = exp(−H/T)/Z.

    A particle or a force field is fitted once, and the curve is summed over its levels. At
    temperatures that would need too many levels, paths are sampled instead. An operator is
    diagonalised, or sampled by Lanczos quadrature if it is large.

    Args:
        system: A :class:`Particle`, a :class:`ForceField`, or an operator of up to 26 qubits.
        temperatures: One or more, in units of energy and in any order. Zero is allowed.
        observables: One or a list, whose thermal means are wanted: functions of position for a
            particle, polynomials for a force field, and Hermitian operators for an operator.
        method: For a particle or a force field, ``"levels"`` or ``"paths"`` uses only that.
        tolerance: For a sum over levels, that of :func:`fit_qvi`. For an operator, the standard
            error to aim for, as a share of each curve's peak; by default 0.003.
        num_paths: The paths at each temperature that is sampled by paths.
        seed: A seed or generator, for the methods that sample.
        n_jobs: How many processes share the sampling, through joblib; −1 uses every core.
        progress: Whether a long run shows a bar.

    Returns:
        The curves and their errors.

    Raises:
        TypeError: If the system or an observable is of the wrong kind, or a setting does not apply.
        ValueError: If a temperature is negative, or the system holds no state at the highest.
        HoleError: If the levels of a force field leak from its well, and paths may not serve.

    >>> oscillator = Particle(lambda x: x**2 / 2)
    >>> curve = thermodynamics(oscillator, [0, 1, 10], observables=[lambda x: x**2])
    >>> curve.energy.round(6)
    array([ 0.5     ,  1.081977, 10.008332])
    >>> curve.expectations.round(6)
    array([[ 0.5     ,  1.081977, 10.008332]])
    """
    temperatures = _read_temperatures(temperatures)
    tolerance = read_tolerance(tolerance)
    _checks.choice(method, "method", ("auto", "levels", "paths"))
    num_paths = None if num_paths is None else _checks.integer(num_paths, "num_paths")
    sampling = {"seed": seed, "n_jobs": n_jobs, "progress": progress}
    if is_function(system):
        raise TypeError("system must be an operator or a Particle: use Particle(potential).")
    if not isinstance(system, Particle | ForceField):
        if method != "auto" or num_paths:
            raise TypeError("method and num_paths apply only to a Particle or a ForceField.")
        return _of_operator(system, temperatures, observables, tolerance, sampling)
    if method == "levels" and not (num_paths is None and seed is None and n_jobs is None):
        raise TypeError("num_paths, seed and n_jobs would be ignored with method='levels'.")
    if method == "paths" and tolerance is not None:
        raise TypeError("tolerance would be ignored with method='paths'. Give num_paths.")

    if isinstance(system, Particle):
        system = replace(system)  # The potential may have changed since its wells were found.
    observables = list(observables) if isinstance(observables, list | tuple) else [observables]
    is_summed = np.full(len(temperatures), method == "levels")
    if method == "auto":
        is_summed = temperatures <= _hottest_by_levels(system, temperatures, tolerance)
    parts = {}
    if is_summed.any():
        try:
            summed = temperatures[is_summed]
            parts["levels"] = _by_levels(system, summed, observables, tolerance, progress)
        except HoleError:  # Paths still serve where only the highest levels leak from the well.
            if method == "levels" or not temperatures.all():
                raise
            is_summed[:] = False
    if not is_summed.all():
        sampled = temperatures[~is_summed]
        parts["paths"] = _by_paths(system, sampled, observables, num_paths=num_paths, **sampling)
    order = np.argsort(np.argsort(~is_summed, kind="stable"))
    values, errors = (_joined(tables, order) for tables in zip(*parts.values(), strict=True))
    return ThermalCurve._from_tables(temperatures, values, errors, " and ".join(parts))


def _joined(tables: Sequence[Table], order: np.ndarray) -> Table:
    """Return the tables of several sets of temperatures as one, with its columns in some order."""
    return {
        name: np.concatenate([table[name] for table in tables], axis=-1)[..., order]
        for name in tables[0]
    }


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


def _hottest_by_levels(
    system: Particle | ForceField, temperatures: np.ndarray, tolerance: float | None
) -> float:
    """Return the highest of the temperatures whose levels are affordable, or −1 if none is."""
    if isinstance(system, ForceField):
        if system.potential.degree <= 2:
            return np.inf
        frequencies = fit_flow(system).frequencies
        most = _FIELD_LEVELS if len(frequencies) > _FEW_MODES else _LEVELS_OF_FEW_MODES

        def is_too_hot(temperature: float) -> bool:
            tail = tail_weights(frequencies, temperature, most)[-1]
            return tail > (tolerance or FIELD_TOLERANCE)

    elif system.dim in _PARTICLE_LEVELS:

        def is_too_hot(temperature: float) -> bool:
            request = Request(system, temperature, None, tolerance or TOLERANCES[system.dim])
            landscape = request.landscape
            height = min(request.thermal_height(), NEAR_THE_RIM * landscape.rim)
            count = float(landscape.count(landscape.region(height), height))
            return count > _PARTICLE_LEVELS[system.dim]

    else:
        return -1
    ascending = np.unique(temperatures).tolist()
    if not is_too_hot(ascending[-1]):
        return ascending[-1]
    count = bisect.bisect_left(ascending, True, key=is_too_hot)
    return ascending[count - 1] if count else -1


def _by_paths(
    system: Particle | ForceField, temperatures: np.ndarray, observables: list[Any], **options: Any
) -> tuple[Table, Table]:
    """Sample paths at each temperature."""
    if not temperatures.all():
        raise ValueError("temperatures must be positive where the curve comes from paths, got 0.")
    if isinstance(system, ForceField):
        observables = [_as_function(each, system) for each in observables]
    return sampled_curve(system, temperatures, observables, **options)


def _as_function(observable: Any, field: ForceField) -> Any:
    """Return an observable of a force field, which may be given by its terms, as a function."""
    if callable(observable):
        return observable
    polynomial = Polynomial.from_terms(observable, len(field.frequencies), "observables")
    return lambda *q: polynomial(np.stack(q, axis=-1))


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
