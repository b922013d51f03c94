"""Validators whose errors name the argument, what was expected and what arrived."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np


def real(value: Any, name: str) -> float:
    """Return a finite real number as a float."""
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value.item()
    if not isinstance(value, Real):
        raise TypeError(f"{name} must be a real number, got {value!r}.")
    if not math.isfinite(value):
        raise ValueError(f"{name} must be finite, got {value}.")
    return float(value)


def positive(value: Any, name: str, *, or_zero: bool = False) -> float:
    """Return a finite number above zero, or from zero on, as a float."""
    number = real(value, name)
    if number < 0 or (number == 0 and not or_zero):
        expected = "zero or positive" if or_zero else "positive"
        raise ValueError(f"{name} must be {expected}, got {value}.")
    return number


def integer(value: Any, name: str, minimum: int = 1, maximum: float = math.inf) -> int:
    """Return a whole number within bounds. Whole floats such as ``1e6`` are accepted."""
    if isinstance(value, bool) or not (isinstance(value, Integral) or real(value, name) % 1 == 0):
        raise TypeError(f"{name} must be a whole number, got {value!r}.")
    number = int(value)
    if number < minimum:
        raise ValueError(f"{name} must be at least {minimum}, got {value}.")
    if number > maximum:
        raise ValueError(f"{name} must be at most {maximum}, got {value}.")
    return number


def real_array(value: Any, name: str) -> np.ndarray:
    """Return finite real numbers as a float64 array, which may share memory with ``value``."""
    try:
        array = np.asarray(value)
        if array.dtype.kind == "c":
            if array.imag.any():
                raise TypeError("got complex values")
            array = array.real
        array = array.astype(float, copy=False)
    except (TypeError, ValueError) as error:
        raise TypeError(f"{name} must hold real numbers: {error}") from None
    if np.count_nonzero(np.isfinite(array)) < array.size:
        raise ValueError(f"{name} must be finite, but contains NaN or infinity.")
    return array


def choice(value: Any, name: str, options: Collection[Any]) -> None:
    """Require one of a few options."""
    if value not in tuple(options):
        raise ValueError(f"{name} must be one of {', '.join(map(repr, options))}, got {value!r}.")


def within_limit(size: float, limit: float, what: str, remedy: str) -> None:
    """Refuse a job past a stated size limit. Call this before allocating."""
    if size > limit:
        raise ValueError(f"{what} is {size:,}, above the limit of {limit:,}. {remedy}")
