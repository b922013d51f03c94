"""Exact answers on grids, and the statistics with which samples are held against them."""

import numpy as np
from scipy import stats


def sinc_kinetic(size):
    apart = np.subtract.outer(range(size), range(size))
    return np.where(apart, (-1.0) ** apart / np.maximum(apart**2, 1), np.pi**2 / 6)


def on_line(potential, low, high, size, mass=1):
    """Return the points, levels and states of a sinc grid."""
    x = np.linspace(low, high, size)
    kinetic = sinc_kinetic(size) / (mass * (x[1] - x[0]) ** 2)
    return x, *np.linalg.eigh(kinetic + np.diag(potential(x)))


def between_walls(potential, low, high, size):
    """Return the same for sine waves, at the centres of cells."""
    fractions, n = (np.arange(size) + 0.5) / size, np.arange(1, size + 1)
    waves = np.sin(np.pi * np.outer(fractions, n))
    waves /= np.linalg.norm(waves, axis=0)
    x = low + (high - low) * fractions
    kinetic = waves * (np.pi * n / (high - low)) ** 2 / 2 @ waves.T
    return x, *np.linalg.eigh(kinetic + np.diag(potential(x)))


def on_ring(potential, size):
    """Return the same for plane waves, on a ring from -pi to pi."""
    x = 2 * np.pi * (np.arange(size) + 0.5) / size - np.pi
    k = np.fft.fftfreq(size, 1 / size)
    kinetic = np.fft.ifft(k[:, None] ** 2 / 2 * np.fft.fft(np.eye(size), axis=0), axis=0).real
    return x, *np.linalg.eigh(kinetic + np.diag(potential(x)))


def density_matrix(levels, states, temperature):
    """Return the unnormalised rho(x, y)."""
    return states * np.exp((levels[0] - levels) / temperature) @ states.T


def thermal(levels, temperature):
    """Return F, E and C."""
    weights = np.exp((levels[0] - levels) / temperature)
    energy = np.average(levels, weights=weights)
    variance = np.average((levels - energy) ** 2, weights=weights)
    return levels[0] - temperature * np.log(weights.sum()), energy, variance / temperature**2


def oscillators(frequencies, temperature):
    """Return F, E and C of independent oscillators."""
    x = np.asarray(frequencies) / (2 * temperature)
    free_energy, energy = np.log(2 * np.sinh(x)).sum(), (x / np.tanh(x)).sum()
    return temperature * free_energy, temperature * energy, ((x / np.sinh(x)) ** 2).sum()


def deviation(values, expected):
    """Return how many standard errors the mean of each chain's values lies from a number."""
    means = values.reshape(len(values), -1).mean(axis=1)
    return abs(means.mean() - expected) / stats.sem(means)


def score(estimate, expected):
    """Return how many of its own errors an estimate lies from the truth."""
    return np.max(abs(estimate.value - np.asarray(expected)) / estimate.error)


def ends_p_value(paths, x, rho, bins=8):
    """Test the ends against rho(x, y) on an even grid, in cells that are blocks of its points."""
    stride = int(3 * paths.autocorrelation_time) + 1
    ends = paths.endpoints()[:, ::stride, :, 0].reshape(-1, 2)
    half = (x[1] - x[0]) / 2
    edges = np.linspace(x[0] - half, x[-1] + half, bins + 1)
    seen = np.histogram2d(*ends.T, [edges, edges])[0]
    expected = rho.reshape(bins, len(x) // bins, bins, -1).sum(axis=(1, 3)) / rho.sum() * len(ends)
    is_full = expected > 20
    return stats.chi2.sf(np.sum((seen - expected)[is_full] ** 2 / expected[is_full]), is_full.sum())
