"""Thermodynamic functions at many temperatures, as sums over the levels of one fit."""

import numpy as np

from .results import VariationalState

Table = dict[str, np.ndarray]

_ROUNDING = 1e-14
# The levels left out are known only roughly, so their effect counts this many times as an error.
_OMITTED_SAFETY = 3


def summed_curve(
    state: VariationalState, temperatures: np.ndarray, diagonals: np.ndarray
) -> tuple[Table, Table]:
    """Return the values and errors of a curve, by the names of ``Quantities``.

    Args:
        state: A fit at the highest of the temperatures.
        temperatures: Where the curve is wanted.
        diagonals: The mean of each observable in each level, of shape ``(observables, levels)``.

    Returns:
        The values, and their errors: what the errors of the levels can add up to, plus the change
        that the levels left out would make.
    """
    gaps = state.levels - state.levels[0]
    gaps[gaps <= state.resolution] = 0
    factors = _boltzmann_factors(gaps, temperatures)
    values = _sums(gaps, factors, temperatures)

    higher, higher_factors = _omitted(state, temperatures, factors.sum(axis=1))
    all_gaps = np.hstack([np.broadcast_to(gaps, factors.shape), higher])
    fuller = _sums(all_gaps, np.hstack([factors, higher_factors]), temperatures)
    errors = {name: _OMITTED_SAFETY * abs(fuller[name] - values[name]) for name in values}

    # The derivatives of each function by each level, in units that make them numbers.
    level_errors = np.zeros(len(gaps)) if state.level_errors is None else state.level_errors
    level_errors = level_errors + _ROUNDING * abs(state.levels)
    weights = factors / factors.sum(axis=1, keepdims=True)
    inverse = np.divide(1, temperatures, out=np.zeros(len(temperatures)), where=temperatures > 0)
    excess = np.where(weights > 0, (gaps - values["energy"][:, None]) * inverse[:, None], 0)
    spread = values["heat_capacity"][:, None]
    errors["free_energy"] += weights @ level_errors
    errors["energy"] += (weights * abs(1 - excess)) @ level_errors
    errors["entropy"] += (weights * abs(excess)) @ level_errors * inverse + _ROUNDING
    errors["heat_capacity"] += (
        (weights * abs(2 * excess - excess**2 + spread)) @ level_errors * inverse
    )
    errors["heat_capacity"] += _ROUNDING

    values["free_energy"] += state.levels[0]
    values["energy"] += state.levels[0]
    values["expectations"] = diagonals @ weights.T
    # A state is off by at most the root of its level's error over the spacing of the levels.
    spacing = all_gaps.max() / all_gaps.shape[1] or np.inf
    missing = higher_factors.sum(axis=1) / factors.sum(axis=1)
    doubt = weights @ np.sqrt(level_errors / spacing) + 2 * _OMITTED_SAFETY * missing
    doubt += 2 * weights @ level_errors * inverse
    errors["expectations"] = np.outer(abs(diagonals).max(axis=1), doubt)
    return values, errors


def _boltzmann_factors(gaps: np.ndarray, temperatures: np.ndarray) -> np.ndarray:
    """Return exp(−gap/T), with one row for each temperature."""
    with np.errstate(divide="ignore", over="ignore", invalid="ignore"):
        return np.where(gaps > 0, np.exp(-gaps / temperatures[:, None]), 1.0)


def _omitted(
    state: VariationalState, temperatures: np.ndarray, sums: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return gaps that stand for the levels left out, and their factors, for each temperature."""
    if state.omitted_levels is not None:
        gaps = state.omitted_levels - state.levels[0]
        factors = state.omitted_counts * _boltzmann_factors(gaps, temperatures)
        return np.broadcast_to(gaps, factors.shape), factors
    missing = np.array([state._missing_weight_at(each) for each in temperatures])
    gaps = np.ptp(state.levels) + 2 * temperatures
    return gaps[:, None], (sums * missing / (1 - missing))[:, None]


def _sums(gaps: np.ndarray, factors: np.ndarray, temperatures: np.ndarray) -> Table:
    """Return F, ⟨H⟩, S and the heat capacity, with energies measured from the lowest level."""
    partition = factors.sum(axis=1)
    weights = factors / partition[:, None]
    energy = (weights * gaps).sum(axis=1)
    deviation = np.sqrt((weights * (gaps - energy[:, None]) ** 2).sum(axis=1))
    divisor = np.where(temperatures > 0, temperatures, 1)  # At T = 0 the dividends vanish.
    return {
        "free_energy": -temperatures * np.log(partition),
        "energy": energy,
        "entropy": np.log(partition) + energy / divisor,
        "heat_capacity": (deviation / divisor) ** 2,
    }
