"""Spin chains, and the exact thermodynamics of those that are free fermions."""

import numpy as np
from qiskit.quantum_info import SparsePauliOp


def chain(n, ring=False, **couplings):
    """Return the sum of each label along a chain, with one coupling or one for each place."""
    terms = []
    for label, values in couplings.items():
        count = n if ring else n + 1 - len(label)
        for i, value in enumerate(np.broadcast_to(values, count)):
            terms.append((label, [(i + j) % n for j in range(len(label))], value))
    return SparsePauliOp.from_sparse_list(terms, n)


def free_chain(model, n):
    """Return an open XY or critical Ising chain, and the energies of its fermion modes."""
    if model == "XY":
        return chain(n, XX=1, YY=1), 4 * np.cos(np.pi * np.arange(1, n + 1) / (n + 1))
    return chain(n, ZZ=1, X=1), 2 * np.linalg.svd(np.eye(n) + np.eye(n, k=1), compute_uv=False)


def free_curves(modes, temperatures):
    """Return F, E, S and C of independent modes with the levels ±ε/2."""
    x = np.outer(abs(modes), 0.5 / temperatures)
    free_energy = -temperatures * np.logaddexp(x, -x).sum(axis=0)
    energy = -temperatures * (x * np.tanh(x)).sum(axis=0)
    capacity = (x**2 * (1 - np.tanh(x) ** 2)).sum(axis=0)
    return np.array([free_energy, energy, (energy - free_energy) / temperatures, capacity])
