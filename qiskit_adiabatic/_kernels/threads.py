"""Spread independent pieces of work over threads."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import cache, cached_property
from threading import Lock

import numba
from threadpoolctl import ThreadpoolController

_WORTH_A_THREAD = 1e-4  # seconds of work that repay waking a thread


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """Return this process's pool. A forked child has a new id, and so gets its own."""
    return ThreadPoolExecutor(numba.config.NUMBA_NUM_THREADS, "qiskit_adiabatic")


def spread(task: Callable[[int, int], object], count: int, seconds: float) -> None:
    """Call ``task(start, stop)`` on ranges that cover ``range(count)``, one range per thread.

    ``seconds`` is a rough guess of the time for all the work on one thread; short work stays on
    the caller's. Each item must write only its own output, so that results do not depend on the
    number of threads, which ``NUMBA_NUM_THREADS`` sets.
    """
    shares = int(seconds / _WORTH_A_THREAD)
    if shares < 2 or (shares := min(shares, count, numba.config.NUMBA_NUM_THREADS)) < 2:
        task(0, count)
        return
    ranges = [(count * i // shares, count * (i + 1) // shares) for i in range(shares)]
    futures = [_pool(os.getpid()).submit(task, *bounds) for bounds in ranges[1:]]
    task(*ranges[0])
    for future, bounds in zip(futures, ranges[1:], strict=True):
        # Taking back what no thread has started keeps nested and concurrent calls from blocking.
        if future.cancel():
            task(*bounds)
        else:
            future.result()


class _OneBlasThread:
    """Holds BLAS to one thread while any Python thread is inside.

    That makes sums independent of the thread count, and keeps BLAS's spinning workers off the
    cores that the kernels use. The limit is process-wide, so the last one out restores it.
    """

    def __init__(self) -> None:
        self._lock, self._inside, self._limit = Lock(), 0, ExitStack()

    @cached_property
    def _controller(self) -> ThreadpoolController:
        return ThreadpoolController()

    def __enter__(self) -> None:
        with self._lock:
            self._inside += 1
            if self._inside == 1:
                self._limit.enter_context(self._controller.limit(limits=1, user_api="blas"))

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._inside -= 1
            if not self._inside:
                self._limit.close()


@cache
def _one_blas_thread(process: int) -> _OneBlasThread:
    return _OneBlasThread()


def one_blas_thread() -> _OneBlasThread:
    """Return a context in which BLAS runs on the calling thread alone."""
    return _one_blas_thread(os.getpid())
