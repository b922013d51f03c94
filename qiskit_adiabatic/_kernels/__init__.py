"""Numba kernels: arrays in, arrays out.

Kernels release the GIL and are spread over Python threads by :mod:`.threads`. Numba's own
``parallel=True`` is not used, because no one of its threading layers is both always installed
and safe under threads and forks.

All that the package takes from Numba's and llvmlite's internals is here (the compiler's lock and
the option ``_nrt``) and in :mod:`.lanes` (the vector type).
"""

import os
import re
import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core.compiler_lock import global_compiler_lock

if numba.config.DISABLE_JIT:
    raise ImportError(
        "qiskit_adiabatic cannot run with NUMBA_DISABLE_JIT set, because its kernels are written "
        "in vector instructions that exist only once compiled. Unset that variable."
    )
if hasattr(os, "register_at_fork"):  # Windows has no fork.
    # A child forked while another thread compiles would wait for that thread's lock for ever.
    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=global_compiler_lock.release,
    )

_FOLDER = Path(__file__).parent
_SIBLING_IMPORT = re.compile(rb"^from \.(\w+) import", re.MULTILINE)
_OPTIONS: dict[str, Any] = {
    "error_model": "numpy",
    "fastmath": {"contract"},
    "no_cfunc_wrapper": True,
}


@cache
def _revision(module: str) -> int:
    """Return a checksum of a kernel module, and of those that it imports from this folder.

    Numba renews a cached kernel only when its own file changes, but it holds code from others too.
    """
    source = (_FOLDER / f"{module}.py").read_bytes()
    imported = [_revision(name.decode()) for name in _SIBLING_IMPORT.findall(source)]
    return zlib.crc32(source + repr([imported, _OPTIONS]).encode())


def kernel(function: Callable[..., Any], **options: Any) -> Any:
    """Compile, on first use, a function that Python calls; the machine code is cached on disk."""
    function.__qualname__ += f"_{_revision(Path(function.__code__.co_filename).stem):x}"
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
