"""The 16 lowest levels of 16-qubit chains, against SciPy's ``eigsh`` and ``lobpcg``.

The chains are the critical transverse-field Ising model and the Heisenberg model, with open ends.
Every time includes building the solver's own form of the operator; SciPy gets a real CSR matrix
from Qiskit. Each solver runs at the loosest power of ten that gives all 16 energies to 1e-8; for
Heisenberg ``eigsh`` needs a tight one, or it skips members of multiplets. Memory is the growth of
a new process. The reference is the free-fermion solution for Ising, and for Heisenberg a run of
ours with residuals below 1e-11, which the peers' agreement confirms.
"""

import itertools
import multiprocessing
import resource
import time
import warnings
from concurrent.futures import ProcessPoolExecutor

import numpy as np
from qiskit.quantum_info import SparsePauliOp
from scipy import sparse
from scipy.sparse.linalg import eigsh, lobpcg
from threadpoolctl import threadpool_limits

from qiskit_adiabatic.algebra import as_hermitian
from qiskit_adiabatic.algebra.eigensolver import lowest_levels

from .harness import duration

COUNT = 16
# None is the default, all cores. The better run counts; lobpcg is far behind with either.
BLAS_THREADS = {"ours": [None], "eigsh": [None, 1], "lobpcg": [1]}
TOLERANCES = {
    "Ising": {"ours": 1e-6, "eigsh": 1e-5, "lobpcg": 1e-4},
    "Heisenberg": {"ours": 1e-6, "eigsh": 1e-11, "lobpcg": 1e-4},
}


def chain(model, n):
    bonds = ["ZZ"] if model == "Ising" else ["XX", "YY", "ZZ"]
    terms = [(bond, [i, i + 1], 1) for bond in bonds for i in range(n - 1)]
    return SparsePauliOp.from_sparse_list(
        terms + [("X", [i], 1) for i in range(n) if len(bonds) == 1], n
    )


def reference(model, n):
    if model == "Heisenberg":
        return lowest_levels(as_hermitian(chain(model, n)), COUNT, tolerance=1e-13).energies[:COUNT]
    modes = np.linalg.svd(np.eye(n) + np.eye(n, k=1), compute_uv=False)
    filled = np.array(list(itertools.product([0, 2], repeat=min(n, COUNT))))
    return np.sort(filled @ modes[-COUNT:])[:COUNT] - modes.sum()


def solve(solver, operator, tolerance):
    if solver == "ours":
        return lowest_levels(as_hermitian(operator), COUNT, tolerance=tolerance).energies[:COUNT]
    matrix = operator.to_matrix(sparse=True)
    parts = matrix.data.real.copy(), matrix.indices.astype("i4"), matrix.indptr.astype("i4")
    matrix = sparse.csr_array(parts)
    matrix.eliminate_zeros()
    rng = np.random.default_rng(0)
    if solver == "eigsh":
        start = rng.normal(size=matrix.shape[0])
        return np.sort(eigsh(matrix, COUNT, which="SA", tol=tolerance, v0=start)[0])
    with warnings.catch_warnings(action="ignore"):
        start = rng.normal(size=(matrix.shape[0], COUNT))
        return np.sort(lobpcg(matrix, start, largest=False, tol=tolerance, maxiter=1000)[0])


def _measure(solver, model, n, tolerance, threads):
    threadpool_limits(threads)
    solve(solver, chain(model, 9), 1e-6)  # loads the code
    before, start = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.perf_counter()
    energies = solve(solver, chain(model, n), tolerance)
    seconds = time.perf_counter() - start
    return seconds, (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1024, energies


def _in_new_process(*job):
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as pool:
        return pool.submit(_measure, *job).result()


def rows(n):
    for model, tolerances in TOLERANCES.items():
        exact, row, times = reference(model, n), {"Case": f"{model}, {n} qubits"}, {}
        for solver, loosest in tolerances.items():
            for tolerance in loosest / 10.0 ** np.arange(4):
                job = solver, model, n, float(tolerance)
                trials = [_in_new_process(*job, threads) for threads in BLAS_THREADS[solver]]
                times[solver], memory, energies = min(trials, key=lambda trial: trial[0])
                if (error := abs(energies - exact).max()) <= 1e-8:
                    break
            cell = f"{duration(times[solver])}, {memory:.0f} MB, error {error:.0e}"
            row[solver.replace("ours", "Ours")] = cell
        ratio = min(times["eigsh"], times["lobpcg"]) / times["ours"]
        yield row | {"Ratio": f"{ratio:.3g}×", "Target": "2×, less memory"}


def run():
    return rows(16)
