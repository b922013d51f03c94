"""How often the 2σ intervals of the sampled fits hold the true gap, over 40 seeds.

Every run samples afresh with default settings. QML is scored on all the gaps that it returns. The
truth is the converged result of ``fit_qvi``. Right error bars cover 95% and have a scaled error of
root mean square 1; with 40 intervals, chance alone spreads the coverage by 3.4 points.
"""

import numpy as np

from qiskit_adiabatic.thermal import Particle, fit_lattice_gap, fit_qml, fit_qvi, sample_paths

WELLS = {
    "the paper's well": Particle(lambda x: x**4 / 16 - x**2 / 2 - x),
    "x⁴ − 2x²": Particle(lambda x: x**4 - 2 * x**2),
}


def run():
    for method, name, temperature, count in [
        ("QML", "the paper's well", 3, 10**4),
        ("QML", "the paper's well", 3, 5 * 10**6),
        ("QML", "x⁴ − 2x²", 2, 10**6),
        ("Lattice", "the paper's well", 0.1, 10**4),
        ("Lattice", "the paper's well", 0.1, 2 * 10**5),
        ("Lattice", "x⁴ − 2x²", 0.08, 3 * 10**4),
    ]:
        truth, scores = fit_qvi(WELLS[name], 3).gaps, []
        options = {"num_paths": count, "periodic": method == "Lattice", "progress": False}
        for seed in range(40):
            paths = sample_paths(WELLS[name], temperature, seed=seed, **options)
            if paths.periodic:
                fit = fit_lattice_gap(paths)
                scores.append((fit.gap - truth[0]) / fit.error)
            else:
                state = fit_qml(paths, progress=False)
                scores.extend((state.gaps - truth[: len(state.gaps)]) / state.gap_errors)
        yield {
            "Case": f"{method}, {name}, T = {temperature}, {count:,} paths",
            "Intervals": len(scores),
            "Within 2σ": f"{np.mean(np.abs(scores) < 2):.1%}",
            "Mean error/σ": f"{np.mean(scores):+.2f}",
            "RMS error/σ": f"{np.sqrt(np.mean(np.square(scores))):.2f}",
        }
