"""Thermal states of particles and of small operators.

`fit_qvi` gets only the potential, and its time includes finding the wells, choosing the basis and
checking convergence. In two and three dimensions its `tolerance` is the peer's.
The peer is a sinc grid, diagonalised by SciPy's `eigh` in one dimension and
by matrix-free `eigsh` in more, and is told the number of levels. The refined grid does what a user
would: from a box of ±4 and a step of 0.7, it widens the box or shortens the step by a quarter
until neither moves a level by the accuracy aimed for. The tuned grid is given a good box and the
fewest points that reach that accuracy, found beforehand and not timed, and it checks nothing.
Errors are the largest over the levels, against a finer grid. `gibbs_state` is set beside
`scipy.linalg.expm` and `eigh`, both on a real matrix.
"""

import itertools
from functools import partial

import numpy as np
from qiskit.quantum_info import SparsePauliOp
from scipy.linalg import eigh, expm
from scipy.sparse.linalg import LinearOperator, eigsh

from qiskit_adiabatic.thermal import Particle, fit_qvi, gibbs_state

from .harness import best_time, compare


def well(x):
    return x**4 / 16 - x**2 / 2 - x


def plane(x, y):
    return (x * x + y * y) / 2 + 0.1 * x * x * y * y + 0.3 * x * y


def space(x, y, z):
    return (x * x + y * y + z * z) / 2 + 0.1 * (x * x * y * y + y * y * z * z) + 0.2 * x * z


CHAINS = {"Ising": {"ZZ": -1, "X": -0.8}, "Heisenberg": {"XX": 1, "YY": 1, "ZZ": 1}}
PARTICLES = [  # name, potential, dim, temperature, num_states, the box's half-width, accuracy
    ("The paper's well, T = 1", well, 1, 1, None, 7, 1e-8),
    ("The paper's well, T = 3", well, 1, 3, None, 8, 1e-8),
    ("Coupled 2-D well, ten levels", plane, 2, 0.3, 10, 6.5, 1e-7),
    ("Coupled 3-D well, ten levels", space, 3, 0.3, 10, 5, 1e-5),
]


def grid_levels(potential, dim, count, half_width, points):
    x, step = np.linspace(-half_width, half_width, points, retstep=True)
    n = np.subtract.outer(*[np.arange(points)] * 2)
    kinetic = np.where(n, (1 - 2 * (n % 2)) / np.maximum(n * n, 1), np.pi**2 / 6) / step**2
    values = potential(*np.meshgrid(*[x] * dim, indexing="ij")).ravel()
    if dim == 1:
        return eigh(kinetic + np.diag(values))[0][:count]

    def apply(v):
        total = values * v + (v.reshape(-1, points) @ kinetic).ravel()
        for axis in range(dim - 1):
            total += (kinetic @ v.reshape(points**axis, points, -1)).ravel()
        return total

    start = np.random.default_rng(0).random(len(values))
    operator = LinearOperator((len(values),) * 2, apply, dtype=float)
    return np.sort(eigsh(operator, count, which="SA", v0=start, ncv=40, tol=1e-7)[0])


def refined_levels(potential, dim, count, accuracy):
    def levels(half_width, step):
        return grid_levels(potential, dim, count, half_width, round(2 * half_width / step) + 1)

    grid = np.array([4, min(0.7, 8 / count ** (1 / dim))])
    best, settled = levels(*grid), 0
    for change in itertools.cycle([(1.25, 1), (1, 0.8)]):
        trial = levels(*grid * change)
        if abs(trial - best).max() > accuracy:
            grid, best, settled = grid * change, trial, 0
        elif (settled := settled + 1) == 2:
            return best


def prepare_fit(potential, dim, temperature, num_states, tolerance):
    settings = {"num_states": num_states, "tolerance": tolerance}
    return lambda: fit_qvi(Particle(potential, dim=dim), temperature, **settings)


def chain(name, n):
    terms = [
        (label, range(i, i + len(label)), value)
        for label, value in CHAINS[name].items()
        for i in range(n + 1 - len(label))
    ]
    return SparsePauliOp.from_sparse_list(terms, n)


def prepare_gibbs(name, n):
    return partial(gibbs_state, chain(name, n), 1)


def by_expm(operator):
    rho = expm(-operator.to_matrix().real)
    return rho / rho.trace()


def by_eigh(operator):
    levels, vectors = eigh(operator.to_matrix().real, driver="evd")
    root = vectors * np.exp((levels[0] - levels) / 2)
    return root @ root.T / np.exp(levels[0] - levels).sum()


def run():
    for name, potential, dim, temperature, num_states, half_width, accuracy in PARTICLES:
        args = potential, dim, temperature, num_states, accuracy if dim > 1 else None
        levels = prepare_fit(*args)().energies
        peer = partial(grid_levels, potential, dim, len(levels))
        exact = peer(half_width + 1.5, {1: 300, 2: 64, 3: 32}[dim])
        for points in range(len(levels), 300):
            if abs(peer(half_width, points) - exact).max() < accuracy:
                break
        tuned = partial(peer, half_width, points)
        refined = partial(refined_levels, potential, dim, len(levels), accuracy)
        ours = abs(levels - exact).max()
        for label, call in ("refined grid", refined), ("tuned grid", tuned):
            errors = f"{ours:.0e} (peer {abs(call() - exact).max():.0e})"
            yield compare(name, prepare_fit, args, {label: best_time(call, 0.3)}, Error=errors)
    for name in CHAINS:
        for n in 8, 10:
            operator = chain(name, n)
            peers = {
                f.__name__[3:]: best_time(partial(f, operator), 0.3) for f in (by_expm, by_eigh)
            }
            error = abs(gibbs_state(operator, 1).data - by_expm(operator)).max()
            case = f"`gibbs_state`, {name}, {n} qubits"
            yield compare(case, prepare_gibbs, (name, n), peers, Error=f"{error:.0e}")
