"""`thermodynamics` of spin chains, against free fermions and against QuSpin.

The open chains run under default settings at 60 temperatures from 0.02 to 10, each in a new
process. Their deviations are the largest from the free-fermion curves, as a share of the peak.
On the Heisenberg ring, at 40 temperatures from 0.2 to 10, QuSpin runs 10 vectors of 80 Lanczos
steps in every magnetisation sector on one BLAS thread. Its error is the largest jackknife error of
the heat capacity, and our tolerance is set to that.
"""

import multiprocessing
import resource
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np
from threadpoolctl import threadpool_limits

from qiskit_adiabatic.thermal import thermodynamics

from .harness import best_time, duration
from .spin_chains import chain, free_chain, free_curves

RING_TEMPERATURES = np.geomspace(0.2, 10, 40)


def free_fermion_row(model, n):
    temperatures = np.geomspace(0.02, 10, 60)
    thermodynamics(free_chain(model, 13)[0], [1], tolerance=0.1)  # loads the code
    operator, modes = free_chain(model, n)
    start = time.perf_counter()
    curve = thermodynamics(operator, temperatures, seed=0, progress=False)
    seconds = time.perf_counter() - start
    exact = free_curves(modes, temperatures)[2:]
    entropy, capacity = abs(exact - [curve.entropy, curve.heat_capacity]).max(1) / exact.max(1)
    return {
        "Case": f"{model} chain, {n} sites",
        "Ours": duration(seconds),
        "Accuracy": f"C within {capacity:.2%}, S within {entropy:.2%}",
        "Peak memory": f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MB",
    }


def quspin_ring(n, num_vectors=10, num_steps=80):
    """Return the heat capacity and its jackknife error."""
    from quspin.basis import spin_basis_1d
    from quspin.operators import hamiltonian
    from quspin.tools.lanczos import lanczos_iter

    rng = np.random.default_rng(0)
    hop, bond = ([[coupling, i, (i + 1) % n] for i in range(n)] for coupling in (2, 4))
    unchecked = {"check_herm": False, "check_symm": False, "check_pcon": False}
    sums = np.zeros((num_vectors, 3, len(RING_TEMPERATURES)))
    for num_up in range(n + 1):
        basis = spin_basis_1d(n, Nup=num_up, pauli=0)
        terms = [["+-", hop], ["-+", hop], ["zz", bond]]
        operator = hamiltonian(terms, [], basis=basis, dtype=np.float64, **unchecked)
        for own in sums:
            if basis.Ns <= 4 * num_steps:
                nodes, weights = operator.eigvalsh(), 1
            else:
                start = rng.choice([-1.0, 1.0], basis.Ns) / basis.Ns**0.5
                nodes, vectors = lanczos_iter(operator, start, num_steps, return_vec_iter=False)
                weights = basis.Ns * vectors[0] ** 2
            x = np.outer(1 / RING_TEMPERATURES, nodes + 1.8 * n)  # from near the ground level
            own += [(weights * x**power * np.exp(-x)).sum(axis=1) for power in range(3)]
    total, first, second = np.moveaxis(sums.sum(axis=0) - sums, 1, 0)
    leaving_one_out = second / total - (first / total) ** 2
    return leaving_one_out.mean(axis=0), leaving_one_out.std(axis=0) * (num_vectors - 1) ** 0.5


def ring_row(n):
    with threadpool_limits(1):
        quspin_ring(12)
        start = time.perf_counter()
        capacity, errors = quspin_ring(n)
        peer = time.perf_counter() - start
    operator, tolerance = chain(n, ring=True, XX=1, YY=1, ZZ=1), errors.max() / capacity.max()

    def ours():
        options = {"tolerance": tolerance, "seed": 0, "progress": False}
        return thermodynamics(operator, RING_TEMPERATURES, **options)

    seconds, curve = best_time(ours), ours()
    own_errors = curve.errors.heat_capacity
    apart = abs(curve.heat_capacity - capacity) / np.hypot(own_errors, errors)
    return {
        "Case": f"Heisenberg ring, {n} sites",
        "Ours": duration(seconds),
        "Accuracy": f"C to {own_errors.max():.2g}, the peer's to {errors.max():.2g}; "
        f"at most {apart.max():.1f}σ apart",
        "Peer": f"QuSpin {duration(peer)}",
        "Ratio": f"{peer / seconds:.3g}×",
    }


def run():
    yield ring_row(20)
    for case in ("Ising", 20), ("XY", 24):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            yield pool.submit(free_fermion_row, *case).result()
