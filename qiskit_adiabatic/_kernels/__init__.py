"""Numba kernels: arrays in, arrays out.

Kernels release the GIL and are spread over Python threads by :mod:`.threads`. Numba's own
``parallel=True`` is not used, because no one of its threading layers is both always installed
and safe under threads and forks.
"""

import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba

# Numba renews a cached kernel only when its own file changes, but it holds code from others too.
_REVISION = zlib.crc32(b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.glob("*.py")))))
_OPTIONS: dict[str, Any] = {
    "error_model": "numpy",
    "fastmath": {"contract"},
    "no_cfunc_wrapper": True,
}


def kernel(function: Callable[..., Any], **options: Any) -> Any:
    """Compile, on first use, a function that Python calls; the machine code is cached on disk."""
    function.__qualname__ += f"_{_REVISION:x}"
    try:
        return numba.njit(function, cache=True, nogil=True, **_OPTIONS | options)
    except RuntimeError:  # No folder can be written, so each process compiles anew.
        return numba.njit(function, nogil=True, **_OPTIONS | options)


def bare_kernel(function: Callable[..., Any]) -> Any:
    """Like :func:`kernel`, for code that allocates nothing; views then need no reference counts."""
    return kernel(function, _nrt=False)


def inline(function: Callable[..., Any]) -> Any:
    """Compile a function that only kernels call, into each of its callers."""
    return numba.njit(function, forceinline=True, **_OPTIONS | {"no_cpython_wrapper": True})
