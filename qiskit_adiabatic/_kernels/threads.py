"""Spread independent pieces of work over threads, and keep BLAS's own threads out of the way."""

import math
import os
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from functools import cache
from itertools import pairwise
from queue import SimpleQueue
from threading import Lock, Thread

import numba
import scipy.linalg  # noqa: F401  (loads SciPy's own BLAS, so that it is found and limited too)
from threadpoolctl import ThreadpoolController

_WORTH_A_THREAD = 1e-4  # seconds of work that repay waking a thread
_LONGEST_PIECE = 0.1  # seconds; Python notices Ctrl-C only between two calls of a kernel


def num_threads() -> int:
    """Return how many threads kernels may use, which ``NUMBA_NUM_THREADS`` sets."""
    return numba.config.NUMBA_NUM_THREADS


def spread(task: Callable[[int, int], object], count: int, seconds: float) -> None:
    """Call ``task(start, stop)`` on ranges that cover ``range(count)``, from several threads.

    Args:
        task: The work on a range of items. Each item must write only its own output, so that
            results do not depend on the number of threads.
        count: The number of items.
        seconds: A rough guess of the time for all the work on one thread. Short work stays on the
            caller's thread, and long work is cut into pieces between which Ctrl-C stops it.
    """
    if seconds < 2 * _WORTH_A_THREAD or count < 2:
        task(0, count)
        return
    num_workers = min(int(seconds / _WORTH_A_THREAD), count, num_threads())
    num_pieces = min(num_workers * math.ceil(seconds / num_workers / _LONGEST_PIECE), count)
    pieces = deque(pairwise(count * piece // num_pieces for piece in range(num_pieces + 1)))

    def work() -> None:
        while True:
            try:
                start, stop = pieces.popleft()
            except IndexError:
                return
            task(start, stop)

    offers: list[Future] = [Future() for _ in range(num_workers - 1)]
    for offer in offers:
        _queue_of_workers(os.getpid()).put((offer, work))
    try:
        work()
    finally:
        pieces.clear()
    for offer in offers:
        # Taking back what no thread has started keeps nested and concurrent calls from blocking.
        if not offer.cancel():
            offer.result()


@cache
def _queue_of_workers(process: int) -> SimpleQueue:
    """Start this process's threads, and return their queue. A forked child starts its own."""
    # ThreadPoolExecutor would refuse work once the main thread has ended, though others run on.
    queue: SimpleQueue = SimpleQueue()

    def serve() -> None:
        while True:
            _fulfil(*queue.get())

    for _ in range(num_threads()):
        Thread(target=serve, name="qiskit_adiabatic", daemon=True).start()
    return queue


def _fulfil(offer: Future, work: Callable[[], None]) -> None:
    """Do the work unless it was taken back, and hand its outcome to the thread that offered it."""
    if offer.set_running_or_notify_cancel():
        try:
            work()
        except BaseException as error:
            offer.set_exception(error)
        else:
            offer.set_result(None)


class _OneBlasThread:
    """Holds BLAS to one thread while any Python thread is inside.

    That makes sums independent of the thread count, and keeps BLAS's spinning workers off the
    cores that the kernels use. The limit is process-wide, so the last one out restores it.
    """

    def __init__(self) -> None:
        self._blas = ThreadpoolController().select(user_api="blas")
        self._no_library = self._blas.select(user_api=[])
        self._lock = Lock()
        self._num_inside = 0
        self._usual: list[int] = []

    def __enter__(self) -> None:
        with self._lock:
            self._num_inside += 1
            if self._num_inside == 1:
                self._usual = [library.num_threads for library in self._blas.lib_controllers]
                self._set([1] * len(self._usual))

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._num_inside -= 1
            if self._num_inside == 0:
                self._set(self._usual)

    def _set(self, counts: list[int]) -> None:
        """Set each library's number of threads, in a way that another thread can undo."""
        # threadpoolctl ignores other threads until the one that set a limit leaves a `limit` block.
        with self._no_library.limit():
            for library, count in zip(self._blas.lib_controllers, counts, strict=True):
                library.set_num_threads(count)


_BLAS_LIMITS: dict[int, _OneBlasThread] = {}


def one_blas_thread() -> _OneBlasThread:
    """Return a context in which BLAS runs on the calling thread alone."""
    process = os.getpid()  # A forked child must not count its parent's threads as inside.
    return _BLAS_LIMITS.get(process) or _BLAS_LIMITS.setdefault(process, _OneBlasThread())
