"""The models of "Adiabatic quantum learning" with their published weights, as tracks."""

import numpy as np

from qiskit_adiabatic.learning import paper_track


def interval_track(x):
    return paper_track("interval", np.expand_dims(x, -1))


def circle_track(points):
    return paper_track("circle", points)


def circle_data(size=2000):
    points = np.random.default_rng(0).uniform(-1, 1, (size, 2))
    return points, (points**2).sum(axis=1) > 2 / np.pi
