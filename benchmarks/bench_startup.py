"""What a newcomer waits for, as the wall time of a whole new process.

A first run has an empty Numba cache, as after installation. Later runs are the best of two.
"""

import os
import subprocess
import sys
import tempfile
import time

from .harness import duration

DEPENDENCIES = "import numba, qiskit"
JOBS = {
    "`import qiskit_adiabatic`": "",
    "import of `thermal`": "import qiskit_adiabatic.thermal",
    "import of `fit_qvi`": "from qiskit_adiabatic.thermal import fit_qvi",
    "classifier fit": "qa.AdiabaticClassifier().fit([[0], [1], [2], [3]], [0, 1, 1, 0])",
    "`evolve` of a sweep": "qa.evolve(qa.TimeDependentHamiltonian.annealing('-X', 'Z', 10))",
    "`fit_qvi`": "qa.thermal.fit_qvi(qa.thermal.Particle(lambda x: x**4), 1)",
}


def seconds(code, cache):
    start = time.perf_counter()
    subprocess.run(
        [sys.executable, "-c", code], check=True, env=os.environ | {"NUMBA_CACHE_DIR": cache}
    )
    return time.perf_counter() - start


def run():
    floor = min(seconds(DEPENDENCIES, "") for _ in range(3))
    yield {"Case": "import of Qiskit and Numba", "First run": "", "Later runs": duration(floor)}
    for name, code in JOBS.items():
        with tempfile.TemporaryDirectory() as cache:
            first, *later = (
                seconds(f"import qiskit_adiabatic as qa; {code}", cache) for _ in range(3)
            )
        row = {"Case": name, "First run": duration(first), "Later runs": duration(min(later))}
        yield row | {"Above Qiskit and Numba": f"{min(later) - floor:.2f} s"}
