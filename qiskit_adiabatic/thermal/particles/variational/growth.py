"""Grow a particle's basis until its outermost functions no longer move the kept levels."""

import math
from dataclasses import replace

import numpy as np

from ...._progress import progress_bar
from ..bases import FourierBasis
from ..family import FlowedBasis
from ..matrices import wall_weights
from ..request import KeptStates
from .layout import Layout
from .trial import Trial

# By dimension:
_SLOW_TOLERANCES = {1: 1e-6, 2: 3e-5, 3: 1e-4}  # enough where a kink in V slows convergence
_SHELLS = {1: 1.25, 2: 1.2, 3: 1.15}  # the ratio of a size to the one that checks it
_SPARE = {1: 26, 2: 9, 3: 2.4}  # functions on each axis that make a second try rare
_WORTH_A_FLOW = {1: 160, 2: 450, 3: 700}  # Fewer functions cost less than fitting one.

_TRIES_WITHOUT_FLOW = 3
# Convergence is slow if, in a basis of this size, one more shell gains less than this factor.
_SLOW_SIZE, _SLOW_GAIN = 500, 8
_SLOW_SMOOTH_SIZE = 2000  # the size, if the quadrature has found no kink
# The bound on ripples is pessimistic, so it counts only when it is this far above the error.
_RIPPLE_MARGIN = 1000
_LEAST_GROWTH = 0.6  # of the first basis, however little room the limit on its size leaves
_LEAST_GAIN = 2.0  # A shell is taken to halve the error at least.
_MAX_SHORTFALL = 1e30  # keeps the ratio of an infinite error to the goal finite
# A further try costs more than a basis that is slightly too large, so the shells that seem to be
# needed are multiplied by the first of these, and the second is added.
_SHELL_SAFETY = 1.15
_SPARE_SHELLS = 0.3
_GAP_SHARE = 0.01  # The first level left out must be known to this share of the gap below it.


def grow(layout: Layout, always_flow: bool, progress: bool) -> KeptStates:
    """Diagonalise in larger and larger bases, until the kept levels meet the tolerance.

    A shell is the outer layer of a basis. The error of a level is estimated from how far it rises
    without that layer, and the gain is the factor by which one more shell lowers the error.

    Args:
        layout: Makes the basis for each growth, which is its size over the size just needed.
        always_flow: Whether to fit a flow even to a basis that is small.
        progress: Whether to show a progress bar.

    Returns:
        The kept states with their errors, and an estimate of the levels that are left out.
    """
    request, dim = layout.request, layout.request.particle.dim
    largest = layout.largest_growth()
    ample = _SHELLS[dim] + _SPARE[dim] / np.mean(layout.sizes(1))
    growth = min(ample, max(largest, _LEAST_GROWTH))
    has_box = any(isinstance(each, FourierBasis) and each.width for each in layout.bases)
    tries, is_rough = 0, False
    with progress_bar(None, "Growing the basis", progress) as bar:
        while True:
            space, inner = _spaces(layout, growth, always_flow or tries >= _TRIES_WITHOUT_FLOW)
            trial = Trial(layout, space, is_rough)
            bar.update()
            errors = trial.rises(inner)
            shifts = trial.cutoff_shifts()
            worst = _worst(trial, errors, shifts)
            misfit, ripples = trial.unseen()
            felt = _felt(trial, shifts)
            has_kink = misfit > max(worst, request.tolerance, felt)
            if has_kink and dim > 1 and not is_rough:
                is_rough = True
                continue
            if has_box and worst < wall_weights(space, trial.vectors).max() / 10:
                return _solution(layout, trial, errors, shifts, trial.count)  # The fit will warn.

            goal = max(request.tolerance, misfit)  # No more functions mend a misfit.
            gain = _LEAST_GAIN
            if request.tolerance < worst < np.inf:
                innermost = trial.rises(inner**2 // space.sizes)
                gain = max(_worst(trial, innermost, shifts) / worst, gain)
                slow_size = _SLOW_SIZE if is_rough or dim == 1 else _SLOW_SMOOTH_SIZE
                if gain < _SLOW_GAIN and len(trial.levels) > slow_size:
                    goal = max(goal, _SLOW_TOLERANCES[dim])
            if ripples > _RIPPLE_MARGIN * max(worst, felt):
                errors = errors + ripples * trial.scales
                worst = worst + ripples
            has_converged = worst <= goal and _is_next_placed(layout, trial, errors, goal)
            if has_converged or growth >= largest:
                errors = errors + misfit * trial.scales + trial.noise
                count = request.trusted_rank(trial.levels, trial.count, errors, shifts, is_rough)
                return _solution(layout, trial, errors, shifts, count)

            # Add the shells that this rate of convergence calls for, and a few more to be safe.
            shortfall = np.clip(worst / goal, 1, _MAX_SHORTFALL)
            needed_shells = math.log(shortfall) / math.log(gain)
            most_shells = 1 + 2 / dim  # A shell costs more in more dimensions.
            added_shells = min(_SPARE_SHELLS + _SHELL_SAFETY * needed_shells, most_shells)
            growth = min(growth * _SHELLS[dim] ** added_shells, largest)
            tries += 1


def _spaces(layout: Layout, growth: float, needs_flow: bool) -> tuple[FlowedBasis, np.ndarray]:
    """Return a basis, and the sizes of the smaller one inside it that checks it.

    The smaller basis sets the estimate of the error, so the width and flow are made to suit it.
    """
    dim = layout.request.particle.dim
    inner = layout.space(growth / _SHELLS[dim])
    if needs_flow or len(inner.indices) > _WORTH_A_FLOW[dim]:
        inner = layout.flowed(inner)
    space = replace(inner, indices=layout.indices(layout.sizes(growth)))
    # One more function may have the wrong parity to move a level, so the check leaves out two.
    sizes = np.minimum(inner.sizes, np.array(space.sizes) - 2)
    return space, np.where(layout.grows, sizes, inner.sizes)


def _worst(trial: Trial, errors: np.ndarray, shifts: np.ndarray) -> float:
    """Return the largest relative error of a kept level, beyond what the cut-off leaves open."""
    kept = slice(trial.count)
    return (np.maximum(errors[kept] - shifts, 0) / trial.scales[kept]).max()


def _felt(trial: Trial, shifts: np.ndarray) -> float:
    """Return the largest relative shift by the cut-off, whose kink also troubles the quadrature."""
    return (shifts / trial.scales[: trial.count]).max()


def _is_next_placed(layout: Layout, trial: Trial, errors: np.ndarray, goal: float) -> bool:
    """Return whether the first level left out is known well enough to show that it may be."""
    request, levels, count = layout.request, trial.levels, trial.count
    if request.num_states:
        return True
    if count == len(levels):
        return False
    if levels[count] > request.landscape.ceiling:
        return True
    gap = levels[count] - levels[count - 1]
    return errors[count] < _GAP_SHARE * gap + goal * levels[count]


def _solution(
    layout: Layout, trial: Trial, errors: np.ndarray, shifts: np.ndarray, count: int
) -> KeptStates:
    omitted = layout.omitted(count, trial.levels, errors)
    kept_errors = errors[:count] + shifts[:count]
    return KeptStates(
        trial.space, trial.levels[:count], kept_errors, trial.vectors[:, :count], *omitted
    )
