"""Random potentials on each kind of domain, moved and rescaled, and their levels on grids."""

from typing import NamedTuple

import numpy as np
from numpy.polynomial import legendre
from scipy.linalg import eigh
from scipy.special import logsumexp, roots_jacobi

from qiskit_adiabatic.thermal import Particle, fit_qvi

KINDS = "line", "interval", "half line", "radius", "ring", "kinks", "plane"


def sinc_kinetic(x):
    n = np.subtract.outer(*[np.arange(len(x))] * 2)
    return np.where(n, (-1.0) ** n / np.maximum(n * n, 1), np.pi**2 / 6) / (x[1] - x[0]) ** 2


def sinc_levels(potential, low, high, points):
    x = np.linspace(low, high, points)
    return np.linalg.eigvalsh(sinc_kinetic(x) + np.diag(potential(x)))


def ring_levels(potential, period, points):
    x = period * (np.arange(points) / points - 0.5)
    k = 2 * np.pi * np.fft.fftfreq(points, period / points)
    kinetic = np.fft.ifft(k[:, None] ** 2 / 2 * np.fft.fft(np.eye(points), axis=0), axis=0).real
    return np.linalg.eigvalsh(kinetic + np.diag(potential(x)))


def lobatto_levels(potential, edges, points):
    """Return the levels between hard walls, on Lobatto grids that meet at the inner edges."""
    t = np.concatenate([[-1], roots_jacobi(points - 2, 1, 1)[0], [1]])
    last = legendre.legval(t, np.eye(points)[-1])
    weights = 2 / (points * (points - 1) * last**2)
    slopes = np.outer(last, 1 / last) / (np.subtract.outer(t, t) + np.eye(points))
    slopes -= np.diag(slopes.sum(axis=1))
    size = (len(edges) - 1) * (points - 1) + 1
    matrix, masses = np.zeros((size, size)), np.zeros(size)
    shift = 50 - potential(np.linspace(edges[0], edges[-1], 100)[1:-1]).min()
    for k, (start, half) in enumerate(zip(edges, np.diff(edges) / 2, strict=False)):
        own = slice(k * (points - 1), k * (points - 1) + points)
        values = potential(np.clip(start + half * (1 + t), start + 1e-14, edges[k + 1] - 1e-14))
        matrix[own, own] += slopes.T * weights @ slopes / (2 * half) + np.diag(
            half * weights * values
        )
        masses[own] += half * weights
    # The low levels of the inverse problem are free of the rounding of the grid's huge top level.
    matrix, masses = matrix[1:-1, 1:-1], np.diag(masses[1:-1])
    return 1 / eigh(masses, matrix + shift * masses, eigvals_only=True)[::-1] - shift


def _bumps(rng, low, high):
    """Return a sum of Gaussian wells and barriers, some of them narrow."""
    count = rng.integers(1, 6)
    centres = rng.uniform(low, high, count)
    widths = np.exp(rng.uniform(np.log(0.15), np.log(1.5), count))
    depths = rng.uniform(-25, 10, count)
    return lambda x: np.exp(-(((np.asarray(x)[..., None] - centres) / widths) ** 2)) @ depths


def _line(rng):
    if rng.random() < 0.5:
        bumps, stiffness = _bumps(rng, -7, 7), rng.uniform(0.3, 1)
        potential, reach = (lambda x: stiffness * x * x + bumps(x)), 15
    else:  # Two or three wells of a polynomial, with barriers that may be very high.
        wells = np.sort(rng.uniform(-6, 6, rng.integers(2, 4)))
        strength, tilt = 10 ** rng.uniform(-1, 0.3) / 8 ** (len(wells) - 2), rng.normal(0, 0.2)
        reach = 11

        def potential(x):
            rise = strength * np.prod((np.asarray(x)[..., None] - wells) ** 2, axis=-1)
            return rise + tilt * x

    def oracle(fineness):
        return sinc_levels(lambda x: potential(x).clip(max=3e3), -reach, reach, int(450 * fineness))

    return potential, {}, oracle


def _interval(rng):
    length, slope = rng.uniform(1, 8), rng.normal(0, 2)
    bumps = _bumps(rng, 0, length)

    def potential(x):
        return slope * x + bumps(x)

    return (
        potential,
        {"domain": (0, length)},
        lambda f: lobatto_levels(potential, [0, length], int(200 * f)),
    )


def _half_line(rng, charge=0.0, momentum=0):
    bumps, stiffness = _bumps(rng, 0, 6), rng.uniform(0.3, 1)

    def potential(r):
        return stiffness * r * r + bumps(r) - charge / r + momentum * (momentum + 1) / (2 * r * r)

    return (
        potential,
        {"domain": (0, np.inf)},
        lambda f: lobatto_levels(potential, [0, 8, 16], int(170 * f)),
    )


def _radius(rng):
    return _half_line(rng, rng.uniform(0, 3), rng.integers(4))


def _ring(rng):
    period, orders = rng.uniform(2, 10), rng.integers(1, 7, 3)
    sizes, phases = rng.uniform(0, 15, 3) * (rng.random(3) < 0.7), rng.uniform(0, 7, 3)

    def potential(x):
        return np.cos(2 * np.pi * np.asarray(x)[..., None] / period * orders + phases) @ sizes

    return (
        potential,
        {"period": period},
        lambda f: ring_levels(potential, period, int(100 * f) * 2 + 1),
    )


def _kinks(rng):
    places = np.sort(rng.uniform(-4, 4, 3))
    steps, bends = rng.normal(0, 6, 3) * (rng.random(3) < 0.6), rng.normal(0, 1, 3)

    def potential(x):
        offsets = np.asarray(x)[..., None] - places
        return x * x + (offsets > 0) @ steps + abs(offsets) @ bends

    return potential, {}, lambda f: lobatto_levels(potential, [-14, *places, 14], int(70 * f))


def _plane(rng):
    """Return a double well times an oscillator, turned by a random angle."""
    distance, tilt, frequency = rng.uniform(1, 3.5), rng.normal(0, 0.2), 10 ** rng.uniform(0, 1.5)
    angle = rng.uniform(0, np.pi)

    def along(u):
        return (u * u - distance**2) ** 2 / 8 + tilt * u

    def potential(x, y):
        u, v = x * np.cos(angle) + y * np.sin(angle), y * np.cos(angle) - x * np.sin(angle)
        return along(u) + (frequency * v) ** 2 / 2

    def oracle(fineness):
        levels = sinc_levels(along, -8, 8, int(130 * fineness))
        return np.sort(np.add.outer(levels, frequency * (np.arange(20) + 0.5)), axis=None)

    return potential, {"dim": 2}, oracle


class Trial(NamedTuple):
    """How a fit compares with the grid, in the grid's units."""

    excess: float  # the largest error of a level, over what the fit and the grid claim together
    claimed: float  # the largest error that the fit claims
    free_energy_error: float


def trial(kind, seed):
    rng = np.random.default_rng([KINDS.index(kind), seed])
    make = _line, _interval, _half_line, _radius, _ring, _kinks, _plane
    potential, settings, oracle = make[KINDS.index(kind)](rng)
    temperature = rng.uniform(0.02, 0.2 if kind == "plane" else 1)
    length, energy = 10 ** rng.uniform(-3, 3, 2)
    shifts = length * rng.choice([-1, 1], 2) * 10 ** rng.uniform(-1, 4, 2)
    offset = energy * rng.normal(0, 30)

    def moved(*x):
        return offset + energy * potential(
            *((c - s) / length for c, s in zip(x, shifts, strict=False))
        )

    if "domain" in settings:
        settings["domain"] = shifts[0] + length * np.array(settings["domain"])
    if "period" in settings:
        settings["period"] *= length
    particle = Particle(moved, mass=1 / (energy * length**2), **settings)
    state = fit_qvi(particle, temperature * energy, progress=False)

    coarse, exact = oracle(1), oracle(1.3)
    count = state.num_states
    doubt = 2 * abs(coarse[:count] - exact[:count]).max() + 1e-12 * (1 + abs(exact[:count]).max())
    errors, claimed = (
        abs((state.energies - offset) / energy - exact[:count]),
        state.level_errors / energy,
    )
    free_energy = -temperature * logsumexp(-exact[: 4 * count + 20] / temperature)
    return Trial(
        (errors / (claimed + doubt)).max(),
        claimed.max(),
        abs((state.free_energy - offset) / energy - free_energy),
    )
