"""Call a user's function at many points, whether it was written for arrays or for numbers."""

import math
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeGuard

import numpy as np
from qiskit.quantum_info import Operator, Pauli, SparsePauliOp

# An array call and a scalar call may round differently, by this share of the values.
_AGREEMENT = 1e-10
# Where an array call is checked, as fractions of the points. The uneven spacing keeps the checks
# off the symmetry points of a grid, where a wrong answer is most likely to be right by chance.
_CHECKED_FRACTIONS = np.array([0.0, 0.236, 0.382, 0.618, 0.854, 1.0])


def is_function(value: Any) -> TypeGuard[Callable[..., Any]]:
    """Tell a function from an operator, which Qiskit and QuTiP also make callable.

    Args:
        value: Whatever the user passed.

    Returns:
        Whether it is a function.
    """
    is_operator = isinstance(value, Operator | Pauli | SparsePauliOp) or hasattr(value, "full")
    return callable(value) and not is_operator


def call_at(
    function: Callable[..., Any], *coordinates: np.ndarray, name: str, allow_complex: bool = False
) -> np.ndarray:
    """Return what a function gives when it is called with the numbers of each point in turn.

    One call on whole arrays is far faster, so that is tried first. It is believed only if it
    agrees with calls on single points: a function that takes ``np.max([a, b])`` or
    ``np.linalg.norm([x, y])`` accepts arrays, but mixes their entries.

    Args:
        function: The user's function, of one number for each coordinate.
        *coordinates: One array for each argument of the function, all of one shape.
        name: What the user calls the function, for error messages.
        allow_complex: Whether the values may have an imaginary part.

    Returns:
        The values, in the shape of the coordinates. They are floats unless one is complex. They
        may be NaN or infinite; an overflow or a division by zero counts as infinity.

    Raises:
        TypeError: If the function does not return one number of the right kind for each point.
    """
    shape = np.shape(coordinates[0])
    columns = np.array(coordinates, dtype=float).reshape(len(coordinates), math.prod(shape))
    with np.errstate(all="ignore"):
        values = _on_arrays(function, columns)
        if values is None or not _agrees_with_numbers(function, columns, values, name):
            values = _on_numbers(function, columns, name)
    if values.dtype.kind == "c" and values.imag.any():
        if not allow_complex:
            example = values[np.flatnonzero(values.imag)[0]]
            raise TypeError(f"{name} must return one real number per point, got {example}.")
        return values.astype(complex).reshape(shape)
    return values.real.astype(float).reshape(shape)


def _on_arrays(function: Callable[..., Any], columns: np.ndarray) -> np.ndarray | None:
    """Return the result of one call on all points, or None if it is not a number for each."""
    num_points = columns.shape[1]
    if num_points <= len(_CHECKED_FRACTIONS):
        return None
    try:
        values = np.asarray(function(*columns.copy()))
    except Exception:  # A fault of the function's own shows again when it is called on numbers.
        return None
    if values.shape != (num_points,) or values.dtype.kind not in "biufc":
        return None
    return values.astype(np.result_type(values, float), copy=False)


def _agrees_with_numbers(
    function: Callable[..., Any], columns: np.ndarray, values: np.ndarray, name: str
) -> bool:
    """Return whether calls on single points reproduce the values of an array call.

    The extreme values are among those checked, since a narrow feature shows only there.
    """
    spaced = (_CHECKED_FRACTIONS * (len(values) - 1)).astype(int)
    checked = [*spaced.tolist(), values.real.argmin(), values.real.argmax()]
    singly = _on_numbers(function, columns[:, checked], name)
    for single, together in zip(singly.tolist(), values[checked].tolist(), strict=True):
        both_diverge = not math.isfinite(abs(single)) and not math.isfinite(abs(together))
        if not both_diverge and not abs(single - together) <= _AGREEMENT * abs(together):
            return False
    return True


def _on_numbers(function: Callable[..., Any], columns: np.ndarray, name: str) -> np.ndarray:
    """Return the results of one call for each point."""
    results = [_on_point(function, point, name) for point in columns.T]
    values = np.array(results)
    if values.dtype.kind not in "biufc" or values.size != len(results):
        raise TypeError(f"{name} must return one number per point, got {results[0]!r}.")
    return values.ravel()


def _on_point(function: Callable[..., Any], point: np.ndarray, name: str) -> Any:
    """Return the result for one point, given as numbers or else as arrays of one entry."""
    try:
        return function(*point)
    except (OverflowError, ZeroDivisionError):
        return math.inf
    except (TypeError, ValueError, AttributeError, IndexError) as error:
        with suppress(Exception):
            return np.asarray(function(*point[:, None].copy())).item()
        kind = ValueError if isinstance(error, ValueError) else TypeError
        where = tuple(point.tolist())
        raise kind(f"{name} failed at {where}, given dim={len(where)}: {error}") from error
