"""The lowest levels of a force field, over all its symmetry sectors, with errors."""

from dataclasses import dataclass

import numpy as np

from ... import _checks
from ..._progress import ProgressBar
from ...algebra.diagonalization import diagonalize
from .field import ForceField
from .flow import HoleError, LinearFlow
from .products import (
    MAX_QUANTA,
    ProductOperator,
    check_quanta,
    from_lower_triangle,
    lowest_products,
    sign_sectors,
)
from .selection import SelectedBasis

MAX_STORED_AMPLITUDES = 2**27
# For n levels, the first basis has 4n + 50 products, and its lowest 2n + 10 levels are followed, as
# corrections reorder them. Later each sector follows two more than may be among the n.
_PRODUCTS_PER_LEVEL, _SPARE_PRODUCTS = 4, 50
_FOLLOWED_PER_LEVEL, _SPARE_LEVELS = 2, 10
_SENTINELS = 2
# A state in the well has a harmonic energy near its height there. One in a hole has far more.
_HOLE_RATIO = 2.0
# A level that met its goal early is not tested further, so at least this share of it is claimed.
_LEAST_CLAIM = 0.6
_ROUNDING = 1e-13


@dataclass(frozen=True)
class FieldLevels:
    """Levels in a basis of products.

    Attributes:
        energies: The levels, ascending.
        errors: How far each may be from the true one.
        quanta: The products, one in each row.
        vectors: The states, as columns of coefficients.
    """

    energies: np.ndarray
    errors: np.ndarray
    quanta: np.ndarray
    vectors: np.ndarray


def harmonic_levels(field: ForceField, flow: LinearFlow, count: int) -> FieldLevels:
    """Return the lowest levels of a quadratic field, which are single products of its modes."""
    quanta = lowest_products(flow.frequencies, count)
    energies = flow.gaussian_energy(field) + quanta @ flow.frequencies
    # Rounding moves each squared frequency by a share of the largest one.
    frequency_errors = _ROUNDING * flow.frequencies.max() ** 2 / flow.frequencies
    errors = (quanta + 0.5) @ frequency_errors + _ROUNDING * abs(energies)
    return FieldLevels(energies, errors, quanta, np.eye(count))


def selected_levels(
    field: ForceField, flow: LinearFlow, count: int, tolerance: float, bar: ProgressBar
) -> FieldLevels:
    """Return the lowest levels of an anharmonic field.

    Args:
        field: The force field.
        flow: Its fitted modes.
        count: The number of levels.
        tolerance: The error of each, relative to its height above the bottom of the well.
        bar: Counts the rounds.

    Returns:
        The levels, in the basis that they selected.

    Raises:
        HoleError: If the basis leaves the well of a polynomial that is not bounded below.
    """
    anharmonic = flow.anharmonic_part(field)
    # Energies are measured from the bottom of the fitted harmonic well while they are refined.
    bottom = flow.gaussian_energy(field) - flow.frequencies.sum() / 2
    operator = ProductOperator.build(anharmonic - bottom, flow.frequencies)
    products = lowest_products(flow.frequencies, _PRODUCTS_PER_LEVEL * count + _SPARE_PRODUCTS)
    check_quanta(products[:count])
    products = products[products.max(axis=1) <= MAX_QUANTA].astype(np.uint8)
    may_have_holes = not field.is_confining
    if may_have_holes:
        products = _short_of_a_hole(products, operator, flow, count)
    sectors = [
        SelectedBasis(operator, flow.frequencies, products[rows])
        for rows in sign_sectors(anharmonic, products)
    ]

    def goals(sector: SelectedBasis) -> np.ndarray:
        """Return each level's allowed error. No height counts as under half the zero point."""
        least_height = flow.frequencies.sum() / 4
        return tolerance * np.maximum(sector.energies, least_height)

    first_energies = np.sort(np.concatenate([sector.energies for sector in sectors]))
    window = first_energies[: _FOLLOWED_PER_LEVEL * count + _SPARE_LEVELS][-1]
    for sector in sectors:
        sector.keep(max(int(np.sum(sector.energies <= window)), 1))
        sector.correct(goals(sector))
    is_converged = False
    while not is_converged:
        is_converged = True
        # No level that is asked for lies above this energy.
        top = np.sort(np.concatenate([each.levels + each.errors for each in sectors]))[count - 1]
        for sector in sectors:
            is_wanted = sector.levels - sector.errors <= top
            num_wanted = np.flatnonzero(is_wanted).max(initial=-1) + 1
            sector.keep(num_wanted + _SENTINELS)
            if may_have_holes:
                _check_for_hole(sector, flow, count)
            is_open = is_wanted[: len(sector.energies)] & (sector.errors > goals(sector))
            # If even the last level followed is wanted, the one above it may be wanted too.
            may_hide_a_level = is_wanted[-1] and len(is_wanted) < len(sector.quanta)
            if is_open.any():
                sector.grow(is_open, goals(sector))
                is_converged = False
            elif may_hide_a_level:
                sector.follow_one_more(goals(sector).min())
                is_converged = False
        bar.set_postfix_str(f"{sum(len(sector.quanta) for sector in sectors):,} products")
        bar.update()
    return _lowest(sectors, count, bottom, tolerance)


def _check_for_hole(sector: SelectedBasis, flow: LinearFlow, count: int) -> None:
    """Refuse a sector in which one of the lowest ``count`` states has left the well."""
    if _has_left_the_well(sector.energies[:count], sector.vectors[:, :count], sector.quanta, flow):
        raise HoleError(
            "The basis fell into a hole of the polynomial, where the levels drop without "
            f"end. The lowest {count} levels of the well leak too much to be defined to "
            "this tolerance. Ask for fewer states or a larger tolerance, or add terms "
            "that confine the field."
        )


def _short_of_a_hole(
    products: np.ndarray, operator: ProductOperator, flow: LinearFlow, count: int
) -> np.ndarray:
    """Return as many of the first products as stay in the well. In few modes they reach far."""
    matrix = from_lower_triangle(operator.lower_rows(products))
    size = len(products)
    while size > count + 1:
        lowest = diagonalize(matrix[:size, :size].toarray(), count + 1)
        if not _has_left_the_well(*lowest, products[:size], flow):
            break
        size = (size + count) // 2
    return products[:size]


def _has_left_the_well(
    energies: np.ndarray, vectors: np.ndarray, quanta: np.ndarray, flow: LinearFlow
) -> bool:
    """Return whether a state lies in a hole of the polynomial."""
    harmonic_energies = (quanta + 0.5) @ flow.frequencies @ vectors**2
    return bool((harmonic_energies > _HOLE_RATIO * energies).any())


def _lowest(
    sectors: list[SelectedBasis], count: int, bottom: float, tolerance: float
) -> FieldLevels:
    """Return the lowest levels of all the sectors, in the basis that joins theirs."""
    levels = np.concatenate([sector.levels for sector in sectors])
    errors = np.concatenate([sector.errors for sector in sectors])
    places = [(sector, level) for sector in sectors for level in range(len(sector.energies))]
    lowest = np.argsort(levels, kind="stable")[:count]
    used = list(dict.fromkeys(places[index][0] for index in lowest))
    ends = np.cumsum([len(sector.quanta) for sector in used])
    remedy = "Ask for fewer states or a larger tolerance."
    _checks.within_limit(
        int(ends[-1]) * count, MAX_STORED_AMPLITUDES, "Products times levels", remedy
    )
    vectors = np.zeros((ends[-1], count))
    for column, index in enumerate(lowest):
        sector, level = places[index]
        end = ends[used.index(sector)]
        vectors[end - len(sector.quanta) : end, column] = sector.vectors[:, level]
    energies = levels[lowest] + bottom
    errors = np.maximum(errors[lowest], _LEAST_CLAIM * tolerance * abs(levels[lowest]))
    errors += _ROUNDING * (abs(levels[lowest]) + abs(bottom))
    return FieldLevels(energies, errors, np.vstack([sector.quanta for sector in used]), vectors)
