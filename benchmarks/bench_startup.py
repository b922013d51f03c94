"""What a newcomer waits for, as the wall time of a whole new process.

A first run has an empty Numba cache, as after installation. Later runs are the best of five.
"""

import os
import subprocess
import sys
import tempfile
import time

from .harness import duration

DEPENDENCIES = "import numba, qiskit, qiskit_machine_learning.neural_networks, sklearn.base"
START = "from qiskit_adiabatic import *; from qiskit_adiabatic.thermal import *; "
JOBS = {
    "import": "",
    "classifier fit": "AdiabaticClassifier().fit([[0], [1], [2], [3]], [0, 1, 1, 0])",
    "`evolve` of a track": "evolve(Track('-Z', [('X', 1)]), ConstantSpeed(g=20))",
    "`evolve` of a sweep": "evolve(TimeDependentHamiltonian.annealing('-X', 'Z', 10))",
    "`fit_qvi`": "fit_qvi(Particle(lambda x: x**4), 1)",
    "`sample_paths`": "sample_paths(Particle(lambda x: x**4), 1, num_paths=10**4)",
}


def seconds(code, cache):
    start = time.perf_counter()
    subprocess.run(
        [sys.executable, "-c", code], check=True, env=os.environ | {"NUMBA_CACHE_DIR": cache}
    )
    return time.perf_counter() - start


def run():
    floor = min(seconds(DEPENDENCIES, "") for _ in range(5))
    yield {"Case": "import of the dependencies", "First run": "", "Later runs": duration(floor)}
    for name, code in JOBS.items():
        with tempfile.TemporaryDirectory() as cache:
            first, *later = (seconds(START + code, cache) for _ in range(6))
        row = {"Case": name, "First run": duration(first), "Later runs": duration(min(later))}
        yield row | {"Above the dependencies": f"{min(later) - floor:.2f} s"}
