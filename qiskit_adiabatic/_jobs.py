"""Hand independent jobs to joblib, and through it to processes or a Dask cluster."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import joblib


def run_jobs(
    function: Callable[..., Any],
    arguments: Iterable[tuple],
    n_jobs: int | None,
    prefer: str | None = None,
) -> Iterator[Any]:
    """Return the results of ``function(*each)``, in order, each as soon as it is ready.

    Args:
        function: The job.
        arguments: One tuple of arguments for each call.
        n_jobs: The number of workers, as joblib counts them.
        prefer: ``"threads"`` or ``"processes"``, unless ``joblib.parallel_config`` names a backend.

    Returns:
        An iterator over the results.
    """
    backend, _ = joblib.parallel.get_active_backend(prefer=prefer)
    # The "multiprocessing" backend can only return everything at the end.
    return_as = "generator" if backend.supports_return_generator else "list"
    pool = joblib.Parallel(n_jobs, prefer=prefer, return_as=return_as)
    return iter(pool(joblib.delayed(function)(*each) for each in arguments))
