"""The 16 lowest levels of 16-qubit chains, against SciPy's ``eigsh`` and ``lobpcg``.

The chains are the critical transverse-field Ising model and the Heisenberg model, with open ends.
Every time includes building the solver's own form of the operator; SciPy gets a real CSR matrix
from Qiskit. Each solver runs at the loosest power of ten that gives all 16 energies to 1e-8; for
Heisenberg ``eigsh`` needs a tight one, or it skips members of multiplets, and on 20 qubits it can
skip them even so. A peer is stopped once it is slower than the best peer before it. Memory is the
growth of a new process. The reference is the free-fermion solution for Ising, and for Heisenberg a
run of ours with residuals below 1e-11, which the peers confirm on 16 qubits.
"""

import contextlib
import itertools
import multiprocessing
import resource
import time
import warnings

import numpy as np
from qiskit.quantum_info import SparsePauliOp
from scipy import sparse
from scipy.sparse.linalg import eigsh, lobpcg
from threadpoolctl import threadpool_limits

from qiskit_adiabatic.algebra import as_hermitian
from qiskit_adiabatic.linalg.eigensolver import lowest_levels

from .harness import duration

COUNT = 16
RUNS = [("ours", None), ("eigsh", 1), ("eigsh", None), ("lobpcg", None)]  # with BLAS threads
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
    before, start = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.perf_counter()
    energies = solve(solver, chain(model, n), tolerance)
    seconds = time.perf_counter() - start
    return seconds, (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1024, energies


def _in_new_process(job, patience):
    """Return the job's seconds, memory and energies, or None if it runs out of patience."""
    with multiprocessing.get_context("forkserver").Pool(1) as pool:
        pool.apply(_measure, (job[0], job[1], 9, 1e-6, 1))  # starts the process and loads the code
        with contextlib.suppress(multiprocessing.TimeoutError):
            return pool.apply_async(_measure, job).get(patience)


def rows(n):
    for model, tolerances in TOLERANCES.items():
        exact, row, times = reference(model, n), {"Case": f"{model}, {n} qubits"}, {}
        for solver, threads in RUNS:
            patience = times.get("eigsh")
            trial = _in_new_process((solver, model, n, tolerances[solver], threads), patience)
            name = solver.replace("ours", "Ours")
            if trial is None:
                row.setdefault(name, f"stopped after {duration(patience)}")
            else:
                times[solver], memory, energies = trial
                error = abs(energies - exact).max()
                row[name] = f"{duration(times[solver])}, {memory:.0f} MB, error {error:.0e}"
        ratio = min(times["eigsh"], times.get("lobpcg", np.inf)) / times["ours"]
        yield row | {"Ratio": f"{ratio:.3g}×", "Target": "2×, less memory"}


def run():
    return rows(16)
