"""How often the 2σ intervals of the sampled estimates hold the truth, over 40 seeds.

Every run samples afresh with default settings. QML is scored on all the gaps that it returns. The
truth is the converged result of ``fit_qvi``. Right error bars cover 95% and have a scaled error of
root mean square 1; with 40 intervals, chance alone spreads the coverage by 3.4 points. The
lattice gaps take 200 seeds, for which the spread is 1.5 points.
"""

import numpy as np

from qiskit_adiabatic.thermal import (
    ForceField,
    Particle,
    fit_lattice_gap,
    fit_qml,
    fit_qvi,
    sample_paths,
)
from qiskit_adiabatic.thermal.paths.curve import sampled_curve

SEEDS = range(40)
LATTICE_SEEDS = range(200)


def quartic(x):
    square = x * x
    return square * (0.5 + square / 4)


SYSTEMS = {
    "the paper's well": Particle(lambda x: x * x * (x * x / 16 - 0.5) - x),
    "x⁴ − 2x²": Particle(lambda x: x * x * (x * x - 2)),
    "ammonia's inversion": Particle(lambda x: 0.0092 * ((x / 0.72) ** 2 - 1) ** 2, mass=4534),
    "a box": Particle(lambda x: 0 * x, domain=(0, 1)),
    "a pendulum": Particle(np.cos, period=2 * np.pi),
    "a step": Particle(lambda x: x * x / 2 + 2 * (x > 0.3)),
    "−1/r + r²/8": Particle(lambda r: r * r / 8 - 1 / r, domain=(0, np.inf)),
    "φ⁴ on 4 sites": ForceField.phi4(4, 1, 6),
    "four quartic wells": Particle(lambda *x: sum(map(quartic, x)), dim=4),
}


def square(*x):
    return x[0] ** 2


def row(case, scores):
    return {
        "Case": case,
        "Intervals": len(scores),
        "Within 2σ": f"{np.mean(np.abs(scores) < 2):.1%}",
        "Mean error/σ": f"{np.mean(scores):+.2f}",
        "RMS error/σ": f"{np.sqrt(np.mean(np.square(scores))):.2f}",
    }


def samples(name, temperature, count, periodic, seeds=SEEDS):
    options = {"num_paths": count, "periodic": periodic, "progress": False}
    return (sample_paths(SYSTEMS[name], temperature, seed=seed, **options) for seed in seeds)


def exact(name, temperature):
    """Return a state, and how many copies of its system make up the named one."""
    if name == "four quartic wells":
        return fit_qvi(Particle(quartic), temperature), 4
    tolerance = 1e-5 if name.startswith("φ⁴") else 1e-8
    return fit_qvi(SYSTEMS[name], temperature, tolerance=tolerance, progress=False), 1


def qml_rows(name, temperature, count):
    truth, gaps, heat = exact(name, temperature)[0], [], []
    for paths in samples(name, temperature, count, periodic=False):
        state = fit_qml(paths, progress=False)
        gaps.extend((state.gaps - truth.gaps[: len(state.gaps)]) / state.gap_errors)
        heat.append((state.heat_capacity - truth.heat_capacity) / state.heat_capacity_error)
    case = f"{name}, T = {temperature}, {count:,} paths"
    yield row(f"QML gaps, {case}", gaps)
    yield row(f"QML heat capacity, {case}", heat)


def lattice_row(name, temperature, count):
    truth = fit_qvi(SYSTEMS[name], 0, num_states=2, tolerance=1e-5, progress=False).gaps[0]
    rings = samples(name, temperature, count, periodic=True, seeds=LATTICE_SEEDS)
    fits = map(fit_lattice_gap, rings)
    scores = [(fit.gap - truth) / fit.error for fit in fits]
    return row(f"Lattice gap, {name}, T = {temperature}, {count:,} paths", scores)


def estimator_rows(name, temperature, count):
    state, copies = exact(name, temperature)
    truths = copies * state.energy, copies * state.heat_capacity, state.expectation(square)
    scores = []
    for paths in samples(name, temperature, count, periodic=True):
        estimates = paths.energy, paths.heat_capacity, paths.expectation(square)
        scores.append([(a.value - b) / a.error for a, b in zip(estimates, truths, strict=True)])
    for what, column in zip(["Energy", "Heat capacity", "⟨x²⟩"], np.transpose(scores), strict=True):
        yield row(f"{what}, {name}, T = {temperature}, {count:,} paths", column)


def free_energy_row(name, temperature, count):
    truth, scores = exact(name, temperature)[0].free_energy, []
    for seed in SEEDS:
        values, errors = sampled_curve(SYSTEMS[name], [temperature], (), seed, False, count)
        scores.append((values["free_energy"][0] - truth) / errors["free_energy"][0])
    return row(f"Free energy, {name}, T = {temperature}, {count:,} paths", scores)


def run():
    for case in [
        ("the paper's well", 3, 10**4),
        ("x⁴ − 2x²", 2, 10**5),
        ("ammonia's inversion", 0.0019, 10**5),
        ("a pendulum", 1, 10**5),
    ]:
        yield from qml_rows(*case)
    for case in [
        ("the paper's well", 0.1, 10**4),
        ("x⁴ − 2x²", 0.08, 10**4),
        ("φ⁴ on 4 sites", 0.125, 4000),
    ]:
        yield lattice_row(*case)
    for case in [
        ("the paper's well", 0.5, 2 * 10**4),
        ("a box", 5, 10**4),
        ("a pendulum", 0.3, 10**4),
        ("a step", 0.5, 10**4),
        ("−1/r + r²/8", 0.5, 2000),
        ("φ⁴ on 4 sites", 0.3, 4000),
        ("four quartic wells", 0.5, 800),
    ]:
        yield from estimator_rows(*case)
    for case in ("the paper's well", 3, 10**4), ("φ⁴ on 4 sites", 0.3, 2000):
        yield free_energy_row(*case)
