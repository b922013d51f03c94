"""What a particle's fit is asked for, and what it finds. Energies are heights above the floor."""

from dataclasses import dataclass
from typing import Any, NamedTuple, NoReturn

import numpy as np

from ...exceptions import AccuracyWarning, warn
from ..weights import log_boltzmann, needed_rank
from .landscape import Landscape
from .particle import Particle

TOLERANCES = {1: 1e-11, 2: 1e-9, 3: 1e-6}  # by dimension
MAX_LEVELS = 3000
REMEDY = "Lower the temperature, raise tolerance, or keep fewer states with num_states."
TOO_HOT_REMEDY = f"{REMEDY} For averages alone, use thermodynamics, which samples paths."

# Where the tolerance is out of reach, levels are kept if they are right to this share of their
# height, as long as the others hold little weight. Beyond the last share, the fit warns.
_USABLE_ERROR, _USABLE_ERROR_IF_ROUGH = 1e-4, 1e-3
_USABLE_MISSING_WEIGHT = 1e-3
_QUIET_ERROR = 1e-5
# Levels count as degenerate if they differ by less than their errors, within these two limits.
_NARROWEST_TIE = 1e-11  # of a level's scale, for the rounding in a diagonalisation
_WIDEST_TIE = 1e3  # in tolerances, so that a poor fit does not merge distinct levels


class KeptStates(NamedTuple):
    """The states that a fit keeps.

    Attributes:
        space: The basis.
        levels: The ascending heights of the states.
        errors: An estimate of each one's error.
        vectors: The states' coefficients, as columns.
        omitted_levels: Heights that stand for all other levels.
        omitted_counts: How many levels each of those stands for.
    """

    space: Any
    levels: np.ndarray
    errors: np.ndarray
    vectors: np.ndarray
    omitted_levels: np.ndarray
    omitted_counts: np.ndarray


@dataclass(frozen=True)
class Request:
    """The system, and how much of its thermal state is wanted."""

    particle: Particle
    temperature: float
    num_states: int | None
    tolerance: float

    @property
    def landscape(self) -> Landscape:
        """The wells of the potential."""
        return self.particle.landscape

    def thermal_height(self) -> float:
        """Estimate the height above which the levels hold less weight than the tolerance."""
        # The density of levels grows with the dimension, and their weight falls more slowly.
        exponent = 3 * (self.particle.dim - 1) - np.log(self.tolerance)
        return self.landscape.height_of(2) + self.temperature * exponent

    def scales(self, levels: np.ndarray) -> np.ndarray:
        """Return the heights to which errors are relative. A free rotor's lowest level has none."""
        return np.maximum(abs(levels), self.landscape.zero_points[0] / 10)

    def resolution(self, levels: np.ndarray, error: float = 0.0) -> float:
        """Return how near to the lowest level another must be to count as degenerate with it."""
        scale = self.scales(levels[0])
        error = min(2 * error, self.tolerance * _WIDEST_TIE * scale)
        return float(max(_NARROWEST_TIE * scale, error)) + self.landscape.rounding

    def log_weights(self, levels: np.ndarray, error: float = 0.0) -> np.ndarray:
        """Return Boltzmann's log-weights of ascending levels, the lowest of which has an error."""
        return log_boltzmann(levels, self.temperature, self.resolution(levels, error))

    def rank(self, levels: np.ndarray, error: float = 0.0) -> int:
        """Return the number of states to keep. Half the tolerance is left for higher levels."""
        return self.num_states or needed_rank(self.log_weights(levels, error), self.tolerance / 2)

    def trusted_rank(
        self,
        levels: np.ndarray,
        wanted: int,
        errors: np.ndarray,
        shifts: np.ndarray,
        is_rough: bool = False,
    ) -> int:
        """Return how many levels to keep. Warn if they are far from the tolerance, or refuse.

        Args:
            levels: All the levels that were found.
            wanted: How many of them the state needs.
            errors: The numerical error of each wanted level.
            shifts: How much each depends on where an open well is cut off.
            is_rough: Whether V has kinks that the basis cannot follow.

        Returns:
            The number of levels that are good enough.

        Raises:
            ValueError: If needed levels depend on the cut-off.
            RuntimeError: If needed levels have not converged.
        """
        if wanted < (self.num_states or 1):
            self.refuse_unbound(wanted)
        scales = self.scales(levels[:wanted])
        errors = errors[:wanted] / scales
        shifts = shifts[:wanted] / scales
        quiet = max(_QUIET_ERROR, 10 * self.tolerance)
        is_loose = shifts > quiet
        usable = _USABLE_ERROR_IF_ROUGH if is_rough else _USABLE_ERROR
        is_bad = is_loose | (errors > max(usable, 2 * self.tolerance))
        count = int(is_bad.argmax()) if is_bad.any() else wanted
        missing = 0.0
        if count < wanted:
            missing = np.exp(self.log_weights(levels)[count:]).sum()
            if self.num_states or missing > _USABLE_MISSING_WEIGHT:
                if is_loose[count]:
                    raise ValueError(
                        f"potential is open {self.landscape.rim:.3g} above its minimum, and only "
                        f"{count} of the {wanted} levels that are needed are held by its well. The "
                        "next depends on where the well is cut off by "
                        f"{shifts[count] * scales[count]:.1g}. Lower the temperature or "
                        "num_states, or give domain= to put it in a box."
                    )
                raise RuntimeError(
                    f"Only {count} of {wanted} levels have converged, and the next is off by "
                    f"{errors[count]:.0e} of its height: the potential is too rough or the state "
                    f"too hot. {REMEDY}"
                )
        worst = max(errors[:count].max(), missing)
        if worst > quiet:
            warn(f"The fit reaches a tolerance of only {worst:.1g}.", AccuracyWarning)
        return count

    def refuse_unbound(self, count: int) -> NoReturn:
        """Raise the error for an open well that holds fewer levels than are wanted."""
        remedy = f"Ask for num_states={count}, or give" if count else "Give"
        raise ValueError(
            f"potential levels off or falls away {self.landscape.rim:.3g} above its minimum, and "
            f"holds only {count} level(s) below that. {remedy} domain= to put it in a box."
        )
