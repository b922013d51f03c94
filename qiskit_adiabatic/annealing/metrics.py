"""How good an anneal is, in the terms that the field uses."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .. import _checks


def time_to_solution(
    duration: ArrayLike, success_probability: ArrayLike, confidence: float = 0.99
) -> Any:
    """Return the total time of the repeated anneals that find an optimum with some confidence.

    For anneals of length t that succeed with the probability p, it is
    ``t ln(1 - confidence) / ln(1 - p)``. It is never less than t, since one anneal must be run.

    Args:
        duration: The time t of one anneal, or an array of such times.
        success_probability: Its probability p of ending in an optimum, or an array of them.
        confidence: The probability with which at least one anneal must succeed.

    Returns:
        The time, as a number or an array. It is infinite where p is zero.

    Raises:
        ValueError: If a duration is not positive, or a probability lies outside 0 to 1.

    >>> time_to_solution(10, [0.9, 0.999, 0]).round(6)
    array([20., 10., inf])
    """
    durations = _checks.real_array(duration, "duration")
    probabilities = _checks.real_array(success_probability, "success_probability")
    if (durations <= 0).any():
        raise ValueError(f"duration must be positive, got {durations.min():g}.")
    if (outside := probabilities[(probabilities < 0) | (probabilities > 1)]).size:
        raise ValueError(f"success_probability must lie between 0 and 1, got {outside[0]}.")
    if not 0 < _checks.real(confidence, "confidence") < 1:
        raise ValueError(f"confidence must lie strictly between 0 and 1, got {confidence}.")
    with np.errstate(divide="ignore"):
        repeats = abs(np.log1p(-confidence) / np.log1p(-probabilities))
    times = durations * np.maximum(repeats, 1)
    return times if times.ndim else float(times)
