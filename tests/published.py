"""The models of "Adiabatic quantum learning" with their published weights, as tracks.

The paper's rotations are clockwise, so the axes are negated.
"""

import numpy as np

from qiskit_adiabatic import Track

INTERVAL = [-0.572, 0.643, 0.478, 1.57, 1.886, -1.225, -1.4, -1.568, 0.856]
CIRCLE = [-0.268, 1.628, 0.0176, 2.367, 0.1684, 2.796, 1.044, 1.616, 0.866]


def _track(encoding, weights):
    rotations = []
    for layer in np.reshape(weights, (3, 3)):
        rotations += [*encoding, *zip(["-Z", "-Y", "-Z"], layer, strict=True)]
    return Track("-Z", rotations)


def interval_track(x):
    return _track([("-X", x)], INTERVAL)


def circle_track(points):
    first, second = np.transpose(points)
    return _track([("-Z", first), ("-Y", second)], CIRCLE)


def circle_data(size=2000):
    points = np.random.default_rng(0).uniform(-1, 1, (size, 2))
    return points, (points**2).sum(axis=1) > 2 / np.pi
