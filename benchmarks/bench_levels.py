"""The 16 lowest levels of 16-qubit chains, against SciPy's `eigsh` and `lobpcg`.

The open chains are the critical transverse-field Ising model and the Heisenberg model. The rings
are Ising models with random couplings and transverse fields; random longitudinal fields leave the
second with no symmetry. Every time includes building the solver's own form of the operator; SciPy
gets a real CSR matrix from Qiskit. Each solver runs at a loose tolerance that gives all 16 energies
to 1e-8; for Heisenberg `eigsh` needs a tight one, or it skips members of multiplets. A peer is
stopped once it is slower than the best peer before it, and one that misses a level is not counted.
Memory is the growth of a new process. The reference is the free-fermion solution for the Ising
chain, and otherwise a run of ours with residuals below 1e-10 of the width, which `eigsh` confirms.
"""

import contextlib
import itertools
import multiprocessing
import resource
import time
import warnings

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import eigsh, lobpcg
from threadpoolctl import threadpool_limits

from qiskit_adiabatic.algebra import as_hermitian
from qiskit_adiabatic.linalg import lowest_levels

from .harness import duration
from .spin_chains import chain, free_chain

COUNT = 16
ACCURACY = 1e-8
MODELS = ["Ising", "Heisenberg", "Random ring", "Random tilted ring"]
PEERS = [("eigsh", 1), ("eigsh", None), ("lobpcg", None)]  # with BLAS threads
TOLERANCES = {"Ours": 1e-6, "eigsh": 1e-6, "lobpcg": 1e-4}


def operator_of(model, n):
    if model == "Ising":
        return free_chain(model, n)[0]
    if model == "Heisenberg":
        return chain(n, XX=1, YY=1, ZZ=1)
    rng = np.random.default_rng(7)
    bonds, fields = rng.uniform(0.5, 1.5, (2, n))
    tilts = 0.3 * rng.normal(size=n) if "tilted" in model else 0
    return chain(n, ring=True, ZZ=bonds, X=fields, Z=tilts).simplify()


def reference(model, n):
    if model != "Ising":
        return lowest_levels(as_hermitian(operator_of(model, n)), COUNT).energies[:COUNT]
    modes = free_chain(model, n)[1]
    filled = np.array(list(itertools.product([0, 1], repeat=min(n, COUNT))))
    return np.sort(filled @ modes[-COUNT:])[:COUNT] - modes.sum() / 2


def solve(solver, operator, tolerance):
    if solver == "Ours":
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


def _measure(solver, model, n, threads):
    threadpool_limits(threads)
    tolerance = 1e-11 if (solver, model) == ("eigsh", "Heisenberg") else TOLERANCES[solver]
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    start = time.perf_counter()
    energies = solve(solver, operator_of(model, n), tolerance)
    seconds = time.perf_counter() - start
    return seconds, (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1024, energies


def _in_new_process(solver, model, n, threads, patience):
    """Return the job's seconds, memory and energies, or None if it runs out of patience."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__])
    with context.Pool(1) as pool:
        pool.apply(_measure, (solver, model, 13 if solver == "Ours" else 8, 1))  # loads the code
        with contextlib.suppress(multiprocessing.TimeoutError):
            return pool.apply_async(_measure, (solver, model, n, threads)).get(patience)


def rows(n, models, peers):
    for model in models:
        exact = reference(model, n)
        row, times = {"Case": f"{model}, {n} qubits"}, {}
        for solver, threads in [("Ours", None), *peers]:
            patience = times.get("eigsh")
            trial = _in_new_process(solver, model, n, threads, patience)
            if trial is None:
                row.setdefault(solver, f"stopped after {duration(patience)}")
                continue
            seconds, memory, energies = trial
            error = abs(energies - exact).max()
            if error <= ACCURACY or solver not in times:
                row[solver] = f"{duration(seconds)}, {memory:.0f} MB, error {error:.0e}"
            if error <= ACCURACY:
                times[solver] = seconds
        ours = times.pop("Ours")
        yield row | {"Ratio": f"{min(times.values()) / ours:.3g}×" if times else "no peer is right"}


def run():
    return rows(16, MODELS, PEERS)
