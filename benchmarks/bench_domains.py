"""Ten levels of ten one-dimensional problems, to 1e-8, and a curve at 50 temperatures.

`fit_qvi` gets the potential and its domain. So does the peer, a discrete variable representation
(DVR) that refines itself, diagonalised by LAPACK. It is tried on an even grid, with sines or waves,
and except on a ring also on a Lobatto grid, which suits walls and poles. From a box of ±4 and 24
points it widens an open box or shortens the step by a quarter, until neither moves a level by 1e-8.
It is stopped at 1,000 points. A peer that ends over 1e-7 from the answer is listed as wrong and
gets no ratio. pyslise is a compiled shooting method. It is given a good box, found beforehand, and
the places of the steps and kinks, so it does less than the other two; its time is shown but is not
in the ratio. The answers are closed forms, or fine Lobatto grids.
"""

import itertools
import time
from functools import cache, partial

import numpy as np
import pyslise
from scipy import optimize, special, stats

from qiskit_adiabatic.thermal import Particle, fit_qvi, thermodynamics
from tests.thermal.particles.random_wells import lobatto_levels, ring_levels

from .harness import best_time, compare, duration

COUNT, ACCURACY, MAX_POINTS = 10, 1e-8, 1000
N = np.arange(1, COUNT + 1)
HALF_LINE = {"domain": (0, np.inf)}


def square_well_levels():
    def mismatch(k, n):
        return 4 * k + np.arcsin(k / 5) - n * np.pi / 2

    return np.array([optimize.brentq(mismatch, 0, 5, (n,), xtol=1e-15) ** 2 / 2 for n in N])


PROBLEMS = {  # V, its domain, a good box with any breaks, and the answer if it has a closed form
    "The paper's well": (lambda x: x**4 / 16 - x**2 / 2 - x, {}, [-7, 8], None),
    "A double well far from the origin": (
        lambda x: ((x - 12) ** 2 - 9) ** 2 / 8,
        {},
        [5, 19],
        None,
    ),
    "A narrow dip in a wide well": (
        lambda x: x * x / 2 - 30 * np.exp(-50 * (x - 1) ** 2),
        {},
        [-8, 8],
        None,
    ),
    "Morse's well, all bound levels": (
        lambda x: 50 * (1 - np.exp(-x)) ** 2,
        {},
        [-2.5, 40],
        50 - (10.5 - N) ** 2 / 2,
    ),
    "A tilted box": (lambda x: 20 * x, {"domain": (0, 2)}, [0, 2], None),
    "A ball that bounces": (
        lambda x: x,
        HALF_LINE,
        [0, 18],
        -special.ai_zeros(COUNT)[0] / 2 ** (1 / 3),
    ),
    "Hydrogen": (lambda r: -1 / r, HALF_LINE, [1e-10, 400], -0.5 / N**2),
    "Lennard-Jones, mass 5,000": (lambda r: 2e4 * (r**-12 - r**-6), HALF_LINE, [0.85, 2.5], None),
    "A threefold torsion": (
        lambda x: 20 * (1 - np.cos(3 * x)),
        {"period": 2 * np.pi},
        [-np.pi, np.pi],
        None,
    ),
    "A finite square well": (
        lambda x: 12.5 * (abs(x) > 4),
        {},
        [-9, -4, 4, 9],
        square_well_levels(),
    ),
}


def sine_levels(potential, low, high, points):
    n = np.arange(1, points + 1)
    sines = np.sqrt(2 / (points + 1)) * np.sin(np.pi / (points + 1) * np.outer(n, n))
    matrix = (sines * (np.pi * n / (high - low)) ** 2 / 2) @ sines
    matrix[n - 1, n - 1] += potential(low + (high - low) * n / (points + 1)).clip(max=1e6)
    return np.linalg.eigvalsh(matrix)[:COUNT]


@cache
def lobatto_grid(points):
    t = np.concatenate([[-1], special.roots_jacobi(points, 1, 1)[0], [1]])
    last = special.eval_legendre(points + 1, t)
    slopes = np.outer(last, 1 / last) / (np.subtract.outer(t, t) + np.eye(len(t)))
    slopes -= np.diag(slopes.sum(axis=1))
    scaled = (slopes * abs(np.outer(1 / last, last)))[:, 1:-1]
    return t[1:-1], scaled.T @ scaled / 2


def polynomial_levels(potential, low, high, points):
    t, kinetic = lobatto_grid(points)
    half = (high - low) / 2
    values = potential(low + half * (t + 1)).clip(max=1e6)
    return np.linalg.eigvalsh(kinetic / half**2 + np.diag(values))[:COUNT]


def refined_dvr(potential, settings, solve):
    lobatto_grid.cache_clear()

    low, high = settings.get("domain", (-np.inf, np.inf))

    def levels(reach, points):
        if "period" in settings:
            return ring_levels(potential, settings["period"], round(points) | 1)[:COUNT]
        return solve(potential, max(low, -reach), min(high, reach), round(points))

    is_open = high == np.inf and "period" not in settings
    changes = [(1.25, 1.25), (1, 1.25)] if is_open else [(1, 1.25)]
    grid = np.array([4, 24.0])
    best, settled = levels(*grid), 0
    for change in itertools.cycle(changes):
        if settled == len(changes) or grid[1] * 1.25 > MAX_POINTS:
            return best
        trial = levels(*grid * change)
        if abs(trial - best).max() > ACCURACY:
            grid, best, settled = grid * change, trial, 0
        else:
            settled += 1


def shooting(potential, settings, box):
    def doubled(x):  # pyslise solves −ψ'' + Vψ = Eψ.
        return 2 * potential(x)

    if "period" in settings:
        found = pyslise.PyslisePeriodic(doubled, *box, ACCURACY).eigenvaluesByIndex(0, COUNT)
        return np.array([level / 2 for _, level, count in found for _ in range(count)])[:COUNT]
    problem = pyslise.Pyslise(doubled, box[0], box[-1], ACCURACY, box[1:-1])
    return np.array([level / 2 for _, level in problem.eigenvaluesByIndex(0, COUNT, (0, 1))])


def prepare_fit(name):
    potential, settings, *_ = PROBLEMS[name]
    return lambda: fit_qvi(Particle(potential, **settings), 0, num_states=COUNT)


def prepare_curve(dim, hottest, whole):
    def potential(*x):
        return sum(each**4 / 16 - each**2 / 2 - each for each in x)

    if whole:
        temperatures = np.linspace(hottest / 50, hottest, 50)
        return lambda: thermodynamics(Particle(potential, dim=dim), temperatures)
    return lambda: fit_qvi(Particle(potential, dim=dim), hottest)


def timed(call, exact):
    """Return a peer's time if it is right, and a description."""
    start = time.perf_counter()
    levels = call()
    seconds = time.perf_counter() - start
    error = abs(levels - exact).max() if len(levels) == COUNT else np.inf
    if error > 10 * ACCURACY:
        return None, f"wrong by {error:.0e} after {duration(seconds)}"
    seconds = best_time(call, 0.2)
    return seconds, duration(seconds)


def run():
    ratios = []
    for name, (potential, settings, box, exact) in PROBLEMS.items():
        if "period" in settings:
            exact = ring_levels(potential, settings["period"], 151)[:COUNT]
        elif exact is None:
            exact = lobatto_levels(potential, np.linspace(*box, 11), 50)[:COUNT]
        grids = {"even": sine_levels, "Lobatto": polynomial_levels}
        outcomes = {
            grid: timed(partial(refined_dvr, potential, settings, solve), exact)
            for grid, solve in grids.items()
            if grid == "even" or "period" not in settings
        }
        peers = {grid: seconds for grid, (seconds, _) in outcomes.items() if seconds}
        row = compare(name, prepare_fit, (name,), peers)
        if peers:
            ratios.append(float(row["Ratio"][:-1].replace(",", "")))
        yield {
            "Case": name,
            "Ours": row["Ours"],
            "Peers": "; ".join(f"{grid} DVR {text}" for grid, (_, text) in outcomes.items()),
            "Ratio": row.get("Ratio", ""),
            "pyslise": timed(partial(shooting, potential, settings, box), exact)[1],
            "Error": f"{abs(prepare_fit(name)().energies - exact).max():.0e}",
            "First call": row["First call"],
            "Peak memory": row["Peak memory"],
        }
    case = f"Geometric mean of the {len(ratios)} that a DVR solves"
    yield {"Case": case, "Ratio": f"{stats.gmean(ratios):.3g}×"}
    for dim, hottest in (1, 3), (2, 0.3):
        peers = {"its hottest fit": best_time(prepare_curve(dim, hottest, False), 0.5)}
        case = f"`thermodynamics`, 50 temperatures up to {hottest}, dim = {dim}"
        yield compare(case, prepare_curve, (dim, hottest, True), peers)
