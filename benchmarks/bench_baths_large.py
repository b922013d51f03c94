"""The adiabatic master equation on large systems, at default settings.

The anneal is that of the benchmark `baths`, with the Lamb shift, and at a temperature of 0.25. Each
case runs once, in a new process. No peer reaches these sizes.
"""

import multiprocessing
import resource
import time
from concurrent.futures import ProcessPoolExecutor

from qiskit_adiabatic import OhmicBath, evolve
from tests.dynamics.plain_davies import spin_glass

from .harness import duration

BATH = OhmicBath(1e-3, 8, 0.25)
CASES = {
    "8 qubits, all levels": (8, {}),
    "8 qubits, lowest levels": (8, {"max_leakage": 1e-3}),
    "14 qubits, lowest levels": (14, {}),
}


def measure(n, options):
    start = time.perf_counter()
    result = evolve(spin_glass(n, 60), bath=BATH, progress=False, **options)
    return {
        "Ours": duration(time.perf_counter() - start),
        "Levels kept": result.num_levels,
        "Leakage": f"{result.leakage:.1g}",
        "Success probability": f"{result.success_probability:.5f}",
        "Peak memory": f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MB",
    }


def run():
    for case, arguments in CASES.items():
        with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as pool:
            yield {"Case": case} | pool.submit(measure, *arguments).result()
