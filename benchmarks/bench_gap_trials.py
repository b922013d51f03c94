"""`minimum_gap` on random sweeps with close crossings, and on the ferromagnetic ring.

In each random sweep, two to four steep levels dive through two to four shallow ones, with
couplings from 1e-5 to 1e-2. The matrices are then rotated at random, shifted and rescaled, and half
of the sweeps follow a curved schedule. The reference minimises the gap around every crossing of the
uncoupled levels, and around every dip on a grid. The ring's reachable gap is 4 sin(π/2n).
"""

import time
from itertools import combinations

import numpy as np
from qiskit.quantum_info import SparsePauliOp
from scipy.stats import ortho_group

from qiskit_adiabatic import TimeDependentHamiltonian, minimum_gap

from .harness import duration

NUM_SWEEPS = 1000


def close_crossings(seed):
    """Return a sweep, its first and last matrices, and the s at which uncoupled levels cross."""
    rng = np.random.default_rng(seed)
    num_shallow, num_steep = rng.integers(2, 5, 2)
    slopes = 10 ** rng.uniform(1, 3, num_steep)
    zeros = rng.uniform(0.1, 0.9) + 10 ** rng.uniform(-4, -1.3) * rng.normal(size=num_steep)
    first = np.append(0.3 * rng.random(num_shallow), slopes * zeros)
    last = np.append(0.3 * rng.random(num_shallow), slopes * (zeros - 1))
    dim = len(first)
    coupling = np.triu(10 ** rng.uniform(-5, -2, (dim, dim)) * rng.choice([-1, 1], (dim, dim)), 1)
    turn = ortho_group.rvs(dim, random_state=rng)
    scale, offset = 10 ** rng.uniform(-3, 3), rng.choice([0, 1e3])
    matrices = [
        scale * turn @ (np.diag(levels + offset) + coupling + coupling.T) @ turn.T
        for levels in (first, last)
    ]
    differences = [(first[i] - first[j], last[i] - last[j]) for i, j in combinations(range(dim), 2)]
    crossings = [a / (a - b) for a, b in differences if a * b < 0]
    schedule = (lambda u: np.sin(np.pi * u / 2) ** 2) if seed % 2 else None
    sweep = TimeDependentHamiltonian.annealing(*matrices, 10 ** rng.uniform(-2, 3), schedule)
    return sweep, matrices, crossings


def scanned_gap(matrices, crossings):
    """Return the least gap, from grids that close in on every crossing and every dip."""

    def gaps(s):
        levels = np.linalg.eigvalsh(matrices[0] + s[..., None, None] * (matrices[1] - matrices[0]))
        return levels[..., 1] - levels[..., 0]

    steps = np.logspace(-9, -1, 17)
    near = np.add.outer(crossings, np.concatenate([-steps, [0], steps]))
    s = np.unique(np.append(np.linspace(0, 1, 201), near).clip(0, 1))
    values = np.pad(gaps(s), 1, constant_values=np.inf)
    dips = np.flatnonzero((values[1:-1] <= values[:-2]) & (values[1:-1] <= values[2:]))
    low, high = s[np.maximum(dips - 1, 0)], s[np.minimum(dips + 1, len(s) - 1)]
    for _ in range(14):
        grid = np.linspace(low, high, 9)
        found = gaps(grid)
        best, columns = found.argmin(axis=0), range(len(dips))
        low, high = grid[np.maximum(best - 1, 0), columns], grid[np.minimum(best + 1, 8), columns]
    return min(found.min(), values.min())


def timed_gap(sweep):
    start = time.process_time()
    return minimum_gap(sweep, progress=False).gap, time.process_time() - start


def row(case, errors, seconds):
    misses = f"{np.sum(np.abs(errors) > 1e-5)} of {len(errors):,}"
    worst = f"{np.abs(errors).max():.0e}"
    return {"Case": case, "Off by over 1e-5": misses, "Worst relative error": worst} | {
        "Mean processor time": duration(np.mean(seconds))
    }


def run():
    trials = []
    for seed in range(NUM_SWEEPS):
        sweep, matrices, crossings = close_crossings(seed)
        gap, seconds = timed_gap(sweep)
        trials.append((gap / scanned_gap(matrices, crossings) - 1, seconds))
    yield row("Random sweeps", *np.transpose(trials))
    for sizes in range(3, 13), range(13, 18), [18], [19], [20]:
        trials = []
        for n in sizes:
            field = SparsePauliOp.from_sparse_list([("X", [q], -1) for q in range(n)], n)
            bonds = [("ZZ", [q, (q + 1) % n], -1) for q in range(n)]
            problem = SparsePauliOp.from_sparse_list(bonds, n)
            gap, seconds = timed_gap(TimeDependentHamiltonian.annealing(field, problem, 1))
            trials.append((gap / (4 * np.sin(np.pi / (2 * n))) - 1, seconds))
        span = f"{sizes[0]} to {sizes[-1]}" if len(sizes) > 1 else sizes[0]
        yield row(f"Ring of {span} qubits", *np.transpose(trials))
