"""Path sampling beside emcee, and the fits at the sizes of the paper.

Both samplers draw the trapezoid action of the paper's well, and are timed for the same number of
effective samples. Ours includes its table and warm-up, counts its slowest watched quantity, and
uses all cores. emcee is vectorised, starts from equilibrium, counts only the path's centre, and
gets the better of its stretch and differential-evolution moves; its time is scaled up from a
shorter run. Autocorrelation times come from the scatter of chain means in both.
Errors of the fits are against the converged levels of ``fit_qvi``. With 160 slices the exact gap is
1.5715 for the trapezoid action and 1.5794 for the midpoint one.
"""

import time

import numpy as np

from qiskit_adiabatic.thermal import Particle, fit_lattice_gap, fit_qml, fit_qvi, sample_paths

from .harness import compare, duration, first_call


def potential(x):
    square = x * x
    return square * (square / 16 - 0.5) - x


WELL = Particle(potential)
PLANE = Particle(lambda x, y: x**2 / 2 + 0.75 * y**2 + 0.3 * x * y + (x * y) ** 2 / 10, dim=2)


def sampling(beta, slices, periodic, count):
    options = {"num_slices": slices, "periodic": periodic, "num_paths": count, "progress": False}
    return lambda: sample_paths(Particle(potential), 1 / beta, seed=0, **options)


def emcee_rates(beta, slices, periodic, steps):
    """Yield the effective samples per second of each of emcee's moves."""
    import emcee

    points, a = slices + (not periodic), beta / slices
    weights = np.full(points, a)
    weights[[0, -1]] /= 1 if periodic else 2

    def log_weight(x):
        links = np.diff(x, append=x[:, :1]) if periodic else np.diff(x)
        return -np.vecdot(links, links) / (2 * a) - potential(x) @ weights

    walkers = max(256, 2 * points)
    options = {"num_slices": slices, "periodic": periodic, "num_chains": walkers}
    start = sample_paths(WELL, 1 / beta, num_paths=walkers, seed=1, **options).examples
    for move in emcee.moves.StretchMove(), emcee.moves.DEMove():
        sampler = emcee.EnsembleSampler(walkers, points, log_weight, moves=move, vectorize=True)
        sampler.random_state = np.random.RandomState(0).get_state()
        began = time.perf_counter()
        states = sampler.sample(start[:, :points, 0], iterations=steps, store=False)
        centres = np.array([state.coords.mean(axis=1) for state in states])
        seconds = time.perf_counter() - began
        tau = steps * centres.mean(axis=0).var(ddof=1) / centres.var()
        yield type(move).__name__, centres.size / tau / seconds


def qml(dim, temperature, count):
    def call():
        particle = WELL if dim == 1 else PLANE
        paths = sample_paths(particle, temperature, num_paths=count, seed=0, progress=False)
        return fit_qml(paths, progress=False)

    return call


def lattice(action):
    options = {"num_slices": 160, "periodic": True, "action": action, "progress": False}
    return lambda: fit_lattice_gap(sample_paths(WELL, 0.1, seed=0, **options))


def run():
    for beta, slices, periodic, count, steps in [
        (1 / 3, 16, False, 5 * 10**6, 5000),
        (1, 32, False, 5 * 10**6, 8000),
        (10, 160, True, 10**6, 10000),
    ]:
        args = beta, slices, periodic, count
        size = sampling(*args)().effective_sample_size
        rates = emcee_rates(beta, slices, periodic, steps)
        peers = {f"emcee {name} (extrapolated)": size / rate for name, rate in rates}
        case = f"{'Periodic' if periodic else 'Open'} paths, β = {beta:.2g}, {slices} slices"
        yield compare(case, sampling, args, peers, Result=f"{size:.2g} effective samples")

    for case, particle, args, levels in [
        ("QML, the paper's well, 5e6 paths", WELL, (1, 3, 5 * 10**6), 9),
        ("QML, a non-separable 2-D well, 2e6 paths", PLANE, (2, 1, 2 * 10**6), 3),
    ]:
        gaps = qml(*args)().gaps[:levels]
        error = abs(gaps / fit_qvi(particle, args[1]).gaps[: len(gaps)] - 1).max()
        yield compare(case, qml, args, Result=f"{len(gaps)} gaps within {error:.2%}")

    for action in "trapezoid", "midpoint":
        fit = lattice(action)()
        case, result = f"Lattice fit, {action}, 1e6 paths", f"{fit.gap:.4f} ± {fit.error:.4f}"
        yield compare(case, lattice, (action,), Result=result)

    seconds, peak, added = first_call(qml, 1, 3, 10**8)
    yield {
        "Case": "QML, the paper's well, 1e8 paths",
        "First call": duration(seconds),
        "Peak memory": f"{peak:.0f} MB (+{added:.0f})",
    }
