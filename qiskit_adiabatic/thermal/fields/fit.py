"""Variational inference for a force field: a linear flow, then a superposition of products."""

import numpy as np

from ..._kernels.threads import one_blas_thread
from ..._progress import progress_bar
from ...linalg.degeneracy import tie, whole_count
from ..results import with_fixed_signs
from ..weights import log_boltzmann
from . import harmonic
from .field import ForceField
from .flow import LinearFlow, fit_flow
from .levels import FieldLevels, harmonic_levels, selected_levels
from .products import lowest_products
from .state import FieldState, GaussianState
from .wells import check_wells

TOLERANCE = 3e-6  # a few hundredths of a wavenumber, in a small molecule
MAX_STATES = 1000
_LISTED_HARMONIC_LEVELS = 100
# A molecule's bonds soften as they stretch, so its levels lie a few percent closer than harmonic
# ones, and more of them are warm. They are counted with the frequencies lowered by this factor.
_ANHARMONIC_SOFTENING = 0.97


class TooManyLevelsError(ValueError):
    """A force field is so hot that its thermal state needs more levels than can be found."""


def fit_field(
    field: ForceField,
    temperature: float,
    num_states: int | None = None,
    tolerance: float | None = None,
    progress: bool = True,
) -> FieldState:
    """Return the thermal state of a force field. The arguments are those of ``fit_qvi``."""
    tolerance = TOLERANCE if tolerance is None else tolerance
    if num_states is not None and num_states > MAX_STATES:
        raise ValueError(f"num_states is {num_states:,}, above the limit of {MAX_STATES:,}.")
    with one_blas_thread():
        flow = fit_flow(field)
        if field.potential.degree <= 2:
            return _fit_quadratic(field, flow, temperature, num_states)
        frequencies = flow.frequencies
        with progress_bar(None, "Selecting the basis", progress) as bar:
            count = num_states or _needed_rank(frequencies, temperature, tolerance)
            levels = selected_levels(field, flow, count, tolerance, bar)
            while num_states is None and (
                harmonic.missing_weight(frequencies, levels.energies, temperature) > tolerance
            ):
                stretched = frequencies * harmonic.stretch(frequencies, levels.energies)
                count = max(_needed_rank(stretched, temperature, tolerance), count + 1)
                levels = selected_levels(field, flow, count, tolerance, bar)
        if field.is_confining:
            check_wells(field, flow, levels)
    return _as_state(FieldState, levels, flow, temperature, "selected basis")


def _fit_quadratic(
    field: ForceField, flow: LinearFlow, temperature: float, num_states: int | None
) -> FieldState:
    """Return the exact Gaussian state, or its lowest levels if the rank is fixed."""
    levels = harmonic_levels(field, flow, num_states or _LISTED_HARMONIC_LEVELS)
    if num_states is not None:
        return _as_state(FieldState, levels, flow, temperature, "normal modes")
    return _as_state(GaussianState, levels, flow, 0.0, "normal modes").at(temperature)


def _needed_rank(frequencies: np.ndarray, temperature: float, tolerance: float) -> int:
    """Estimate the rank, which is the number of levels that the thermal state must keep.

    The estimate treats the modes as harmonic. It is rounded up so that a set of degenerate levels
    is kept whole, since keeping only some of them would break the molecule's symmetry.

    Args:
        frequencies: The quantum ħω of each normal mode.
        temperature: The temperature, in the same unit.
        tolerance: The most Boltzmann weight that the levels left out may have together.

    Returns:
        The number of levels.

    Raises:
        TooManyLevelsError: If ``MAX_STATES`` levels are not enough.
    """
    softened = _ANHARMONIC_SOFTENING * frequencies
    # Entry n is the weight that is left out if the lowest n + 1 levels are kept.
    tails = harmonic.tail_weights(softened, temperature, MAX_STATES)
    if tails[-1] > tolerance:
        raise TooManyLevelsError(
            f"At temperature {temperature:g}, even {MAX_STATES:,} levels leave out {tails[-1]:.1g} "
            f"of the weight, and tolerance is {tolerance:.1g}. Use thermodynamics or sample_paths, "
            "which need no levels, or give num_states."
        )
    fewest = int(np.sum(tails > tolerance)) + 1
    quanta = lowest_products(
        frequencies, MAX_STATES
    )  # a row for each level, a column for each mode
    excitation_energies = quanta @ frequencies
    degenerate_within = tie(0.0, excitation_energies[-1])
    return whole_count(excitation_energies, fewest, degenerate_within)


def _as_state(
    kind: type[FieldState], levels: FieldLevels, flow: LinearFlow, temperature: float, method: str
) -> FieldState:
    """Return the levels with their Boltzmann weights."""
    return kind(
        temperature=temperature,
        levels=levels.energies,
        log_probabilities=log_boltzmann(levels.energies, temperature),
        vectors=with_fixed_signs(levels.vectors),
        method=method,
        missing_weight=harmonic.missing_weight(flow.frequencies, levels.energies, temperature),
        level_errors=levels.errors,
        flow=flow,
        products=levels.quanta,
    )
