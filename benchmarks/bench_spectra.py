"""`spectrum` along sweeps against SciPy's `eigsh`, and a ground state against QuSpin.

The sweeps run from a transverse field to an Ising chain, to a uniform ring, whose levels are
degenerate, and to a spin glass with fields. Four levels are found at 20 times. `eigsh` gets real
CSR matrices ready-made and a tolerance of 1e-9, and does not check that it has every member of a
multiplet, as `spectrum` does; a row where it skips one has no ratio.
The Heisenberg chain has 20 sites and random bonds. QuSpin is told to
look in the sector of zero magnetisation, with or without the flip of all spins, while `spectrum`
finds the sectors itself and rules out the others. Both times include building the operator.
"""

from functools import partial

import numpy as np
from qiskit.quantum_info import SparsePauliOp
from scipy.sparse.linalg import eigsh
from threadpoolctl import threadpool_limits

from qiskit_adiabatic import TimeDependentHamiltonian, spectrum

from .harness import best_time, duration
from .spin_chains import chain

SHARES = np.linspace(0, 1, 20)
BONDS = np.random.default_rng(5).uniform(0.5, 1.5, 19)


def problem(kind, n):
    if kind == "chain":
        return chain(n, ZZ=-1, X=-0.8)
    if kind == "ring":
        return chain(n, ring=True, ZZ=-1)
    rng = np.random.default_rng(n)
    pairs = [("ZZ", [i, j], rng.normal() / n**0.5) for i in range(n) for j in range(i)]
    return SparsePauliOp.from_sparse_list(pairs, n) + chain(n, Z=rng.normal(size=n) / 2)


def by_spectrum(first, last):
    sweep = TimeDependentHamiltonian.annealing(first, last, 1)
    return spectrum(sweep, 4, times=SHARES, progress=False).energies


def by_eigsh(first, last):
    start = np.random.default_rng(0).normal(size=first.shape[0])
    matrices = ((1 - s) * first + s * last for s in SHARES)
    return np.sort([eigsh(matrix, 4, which="SA", tol=1e-9, v0=start)[0] for matrix in matrices])


def ground_energy():
    return spectrum(chain(20, XX=BONDS, YY=BONDS, ZZ=BONDS), 1, progress=False).energies[0, 0]


def quspin_ground_energy(**symmetries):
    from quspin.basis import spin_basis_1d
    from quspin.operators import hamiltonian

    def links(factor):
        return [[factor * bond, i, i + 1] for i, bond in enumerate(BONDS)]

    basis = spin_basis_1d(20, Nup=10, pauli=0, **symmetries)
    terms = [["+-", links(2)], ["-+", links(2)], ["zz", links(4)]]
    unchecked = {"check_herm": False, "check_symm": False, "check_pcon": False}
    operator = hamiltonian(terms, [], basis=basis, dtype=np.float64, **unchecked)
    return operator.eigsh(k=1, which="SA", tol=1e-9)[0][0]


def row(case, ours, peer_name, peer, budget):
    seconds = best_time(ours, budget)
    with threadpool_limits(1):
        peer_seconds = best_time(peer, budget)
        differences = np.atleast_2d(abs(ours() - peer())).max(axis=1)
    wrong = np.count_nonzero(differences > 1e-7)
    agreement = f"{differences.max():.0e}"
    return {
        "Case": case,
        "Ours": duration(seconds),
        "Peer": f"{peer_name} {duration(peer_seconds)}",
        "Ratio": "" if wrong else f"{peer_seconds / seconds:.3g}×",
        "Difference": f"the peer skips a level at {wrong} of 20 times" if wrong else agreement,
    }


def run():
    for n in 8, 10, 12:
        for kind in "chain", "ring", "glass":
            ends = chain(n, X=-1), problem(kind, n)
            matrices = [end.to_matrix(sparse=True).real.copy() for end in ends]
            ours, peer = partial(by_spectrum, *ends), partial(by_eigsh, *matrices)
            yield row(f"Sweep to a {kind}, {n} qubits", ours, "eigsh", peer, 0.15)
    for name, symmetries in ("QuSpin", {}), ("QuSpin with the flip", {"zblock": 1}):
        peer = partial(quspin_ground_energy, **symmetries)
        yield row("Heisenberg ground state, 20 sites", ground_energy, name, peer, 0.4)
