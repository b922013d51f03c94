"""A cached property that is safe to use after a fork."""

import functools
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any, TypeVar

_Value = TypeVar("_Value")


class cached_property(functools.cached_property[_Value]):
    """The standard ``cached_property``, without the lock that it has on Python 3.11.

    All objects of a class share that lock. It makes threads wait for each other, and a child that
    is forked while another thread holds it waits for ever.
    """

    def __init__(self, function: Callable[[Any], _Value]) -> None:
        super().__init__(function)
        self.lock = nullcontext()
