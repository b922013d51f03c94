"""States whose amplitudes span many orders of magnitude, or are exactly zero."""

import numpy as np


def tiny_tailed_state(seed, max_qubits=6):
    """Return a normalised Gaussian, exponential, log-uniform or sparse state, real or complex."""
    rng = np.random.default_rng(seed)
    size = 2 ** int(rng.integers(1, max_qubits + 1))
    k = np.arange(size)
    logs = [
        -(((k - rng.uniform(0, size)) / rng.uniform(0.5, 4)) ** 2),
        -rng.uniform(1, 30) * k,
        rng.uniform(-50, 0, size),
        np.where(rng.random(size) < 0.3, 0, -800.0) + rng.normal(size=size),
    ][seed % 4]
    phases = [1, rng.choice([-1, 1], size), np.exp(2j * np.pi * rng.random(size))][seed % 3]
    state = np.exp(logs - logs.max()) * phases
    return state / np.linalg.norm(state)
