"""Error bars and mixing times, from the scatter between independent Markov chains."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...algebra.operators import read_only

_TINY = 1e-300  # keeps 0/0 at zero where a quantity does not vary at all


@dataclass(frozen=True, eq=False, repr=False)
class Estimate:
    """A sampled average with its standard error.

    Attributes:
        value: The estimate: a number, or an array with one for each observable.
        error: Its standard error. The truth is within twice this about 95% of the time.

    >>> Estimate(1.0817, 0.0021)
    Estimate(value=1.0817, error=0.0021)
    """

    value: Any
    error: Any

    def __post_init__(self) -> None:
        for name in "value", "error":
            array = np.array(getattr(self, name))
            object.__setattr__(self, name, read_only(array) if array.ndim else array.item())

    def __repr__(self) -> str:
        if np.ndim(self.value):
            return f"Estimate(value={self.value}, error={self.error})"
        return f"Estimate(value={self.value:.6g}, error={self.error:.2g})"


def standard_error(by_chain: np.ndarray) -> np.ndarray:
    """Return the standard error of the mean over the first axis, which lists the chains.

    When a few rare events make the scatter, seeing fewer of them lowers both the mean and its
    apparent error σ. For a count of events of size e, twice e + √(σ² + e²) reaches the upper 2σ
    limit. The skew gives e, and where it is slight this is just σ.

    Args:
        by_chain: Each chain's own estimate.

    Returns:
        The errors, in the shape of one chain's estimate.
    """
    if np.iscomplexobj(by_chain):
        return np.hypot(standard_error(by_chain.real), standard_error(by_chain.imag))
    count = len(by_chain)
    deviations = by_chain - by_chain.mean(axis=0)
    spread = deviations.std(axis=0, ddof=1)
    skew = np.mean((deviations / (spread + _TINY)) ** 3, axis=0)
    event = abs(skew) * spread / count
    return event + np.sqrt(spread**2 / count + event**2)


def jackknife(function: Callable[[np.ndarray], np.ndarray], by_chain: np.ndarray) -> Estimate:
    """Estimate a function of several means, by leaving out one chain at a time.

    Args:
        function: Maps the means to the wanted quantity. It must broadcast over a last axis.
        by_chain: Each chain's means, with the chains on the last axis.

    Returns:
        The function of the overall means, with its error.
    """
    count = by_chain.shape[-1]
    mean = by_chain.mean(axis=-1, keepdims=True)
    value = function(mean)
    without = function((count * mean - by_chain) / (count - 1))
    influences = (count - 1) * (value - without)
    return Estimate(value[..., 0], standard_error(np.moveaxis(influences, -1, 0)))


def mixing(sums: np.ndarray, count: int) -> tuple[float, float]:
    """Measure how well chains have mixed, in the slowest of some quantities.

    Args:
        sums: The sums of the quantities and of their squares: ``(2, quantities, chains)``.
        count: The number of paths in each sum.

    Returns:
        The autocorrelation time, in paths, and Gelman and Rubin's R-hat.
    """
    means, squares = sums / count
    between = means.var(axis=-1, ddof=1)
    within = np.maximum(squares - means**2, 0).mean(axis=-1)
    share = float(np.max(between / (between + within + _TINY)))
    r_hat_squared = (1 - 1 / count) / max(1 - share, np.finfo(float).eps)
    return max(count * share, 1.0), max(r_hat_squared, 1.0) ** 0.5
