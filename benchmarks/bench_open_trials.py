"""Seeded random trials of the errors that baths and trajectories state.

Each trial draws a spin glass or a MaxCut problem, a duration, a bath and a start.

- The master equation at its default tolerance of 1e-6 is compared with a plain dense integration
  that builds every jump operator.
- Runs in the lowest levels are compared with runs in all levels. The ratio is the error of the
  success probability over the stated leakage.
- Means of 200 trajectories are compared with the Lindblad equation, in units of their stated
  errors. For a normal error, 68.3% and 95.4% lie within one and two of them.
"""

import warnings

import numpy as np

from qiskit_adiabatic import OhmicBath, TimeDependentHamiltonian, TruncationWarning, evolve
from qiskit_adiabatic.annealing import maxcut, transverse_field
from tests.dynamics.plain_davies import integrate, spin_glass, z_on_each

from .bench_trajectories import decays


def draw(seed, n, shortest, longest):
    """Return a sweep, a bath and the generator that chose them."""
    rng = np.random.default_rng(seed)
    duration = shortest * (longest / shortest) ** rng.random()
    sweep = spin_glass(n, duration, seed)
    if seed % 3 == 0:
        edges = [(i, j) for i in range(n) for j in range(i) if j == i - 1 or rng.random() < 0.4]
        sweep = TimeDependentHamiltonian.annealing(transverse_field(n), maxcut(edges), duration)
    return sweep, OhmicBath(10 ** rng.uniform(-4, -2), 8, 10 ** rng.uniform(-1, 0)), rng


def distance_from_plain(seed):
    n = 2 + seed % 2
    sweep, bath, rng = draw(seed, n, 2, 30)
    state = np.ones(2**n) if seed % 4 < 2 else rng.normal(size=2**n)
    state /= np.linalg.norm(state)
    result = evolve(sweep, initial_state=state, bath=bath, progress=False)
    return np.linalg.norm(result.states - integrate(sweep, z_on_each(n), bath, state, result.times))


def share_of_leakage(seed):
    sweep, bath, rng = draw(seed, 6, 5, 60)
    options = {"bath": bath, "tolerance": 1e-4, "progress": False}
    with warnings.catch_warnings(action="ignore", category=TruncationWarning):
        result = evolve(sweep, num_levels=rng.integers(4, 17), **options)
    return (
        abs(result.success_probability - evolve(sweep, **options).success_probability)
        / result.leakage
    )


def scores(seed):
    sweep = draw(seed, 3, 10, 30)[0]
    jumps = [(decay, 3.0) for decay in decays(3)]
    exact = evolve(sweep, jump_operators=jumps)
    result = evolve(sweep, jump_operators=jumps, num_trajectories=200, seed=seed)
    quantities = [lambda run: run.success_probability, lambda run: run.expectation("IZZ")]
    return [abs(read(result) - read(exact)) / read(result.errors) for read in quantities]


def run():
    trials = {
        "Distance from the plain integration": (distance_from_plain, 40),
        "Error over leakage": (share_of_leakage, 40),
    }
    for name, (trial, count) in trials.items():
        found = [trial(seed) for seed in range(count)]
        outcome = f"median {np.median(found):.1g}, largest {max(found):.1g}"
        yield {"Quantity": name, "Trials": count, "Outcome": outcome}
    found = np.array([scores(seed) for seed in range(500)])
    for name, column in zip(["success probability", "correlation"], found.T, strict=True):
        outcome = (
            f"{np.mean(column < 1):.1%} within one error, {np.mean(column < 2):.1%} within two"
        )
        yield {"Quantity": f"Trajectories' {name}", "Trials": len(found), "Outcome": outcome}
