"""Timing, first-call and memory measurements that all benchmarks share."""

import multiprocessing
import resource
import time
from concurrent.futures import ProcessPoolExecutor


def best_time(call, budget=1.0):
    """Return the shortest time of the calls that fit in the budget, after one to warm up.

    A call of over ten seconds is not repeated, so compile anything that slow beforehand.
    """
    times = []
    while not times or (sum(times[1:]) < budget and times[0] < 10):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def _first_call(prepare, args):
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    start = time.perf_counter()
    prepare(*args)()
    elapsed = time.perf_counter() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return elapsed, peak / 1024, (peak - before) / 1024


def first_call(prepare, *args):
    """Return the seconds, peak MB and added MB of ``prepare(*args)()`` in a new process."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as pool:
        return pool.submit(_first_call, prepare, args).result()


def duration(seconds):
    """Format a time with three digits and a fitting unit."""
    unit, factor = next(u for u in [("s", 1), ("ms", 1e3), ("µs", 1e6)] if seconds * u[1] >= 1)
    return f"{float(f'{seconds * factor:.3g}'):g} {unit}"


def compare(case, prepare, args=(), peers=None, **columns):
    """Return a table row that sets our warm time beside the fastest peer's.

    Args:
        case: The row's name.
        prepare: A module-level function; ``prepare(*args)`` returns the call to time.
        args: Its arguments.
        peers: Seconds by peer name, measured in this run.
        columns: Further columns, such as the accuracy reached.
    """
    seconds = best_time(prepare(*args))
    row = {"Case": case, "Ours": duration(seconds)}
    if peers:
        ranked = sorted(peers, key=peers.get)
        row["Peers"] = "; ".join(f"{name} {duration(peers[name])}" for name in ranked)
        row["Ratio"] = f"{float(f'{peers[ranked[0]] / seconds:.3g}'):,g}×"
    first, peak, added = first_call(prepare, *args)
    row |= {**columns, "First call": duration(first)}
    return row | {"Peak memory": f"{peak:.0f} MB (+{added:.0f})"}


def _seconds(call):
    """Return the best time within the budget. The caller has compiled what the call needs."""
    times = []
    while sum(times) < (0.2 if len(times) > 2 else 1):  # A lone call may hold a garbage collection.
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def growth_rows(cases):
    """Yield a row for each case's name, its maker, two sizes, and a peer's name and maker."""
    for case, make, sizes, peer in cases:
        make(sizes[0])()
        usual, larger = (_seconds(make(size)) for size in sizes)
        row = {"Case": case, "Sizes": "{:,} and {:,}".format(*sizes), "Usual": duration(usual)}
        row |= {"Larger": duration(larger), "Growth": f"{larger / usual:.1f}"}
        other = peer and _seconds(peer[1](sizes[0]))
        row["Peer"] = f"{peer[0]} {duration(other)}" if peer else ""
        yield row | {"Ratio": f"{float(f'{other / usual:.3g}'):,g}×" if peer else ""}
