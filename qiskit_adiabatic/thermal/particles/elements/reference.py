"""The element (−1, 1), of which every other is a stretched copy: its nodes and its functions.

A state on an element is a straight line between its values at the two ends, plus "bubbles":
polynomials that vanish at both ends. The bubbles are chosen to be orthonormal and to make the
kinetic energy diagonal. Their slopes have no mean, so it does not couple them to the line either.
"""

import numpy as np
from numpy.polynomial import legendre
from scipy.linalg import eigh

from .basis import differentiation, polynomials

DEGREE = 17  # which leaves 16 bubbles
_CHECKED_DEGREE = 28  # The bubbles up to this degree measure what a state lacks.
NODES, WEIGHTS = legendre.leggauss(32)
_LEGENDRE = polynomials(NODES, len(NODES) - 1)


def _integrated_legendre() -> np.ndarray:
    """Return as rows the Legendre coefficients of the bubbles whose slopes are orthonormal."""
    n = np.arange(2, _CHECKED_DEGREE + 1)
    coefficients = np.zeros((len(n), _CHECKED_DEGREE + 1))
    coefficients[n - 2, n] = 1 / np.sqrt((2 * n - 1) * (2 * n + 1))
    coefficients[n - 2, n - 2] = -1 / np.sqrt((2 * n - 1) * (2 * n - 3))
    return coefficients


_RAW = _integrated_legendre()
_KEPT = _RAW[: DEGREE - 1, : DEGREE + 1]
_NORMS_SQUARED, _MODES = eigh(_KEPT @ _KEPT.T)

# Legendre coefficients, as rows, of the lines that are 1 at one end and 0 at the other.
LINES = np.zeros((2, DEGREE + 1))
LINES[:, 0], LINES[:, 1] = 2**-0.5, np.array([-1, 1]) * 6**-0.5
# And of the bubbles, with the integral of each one's squared slope.
BUBBLES = (_MODES / np.sqrt(_NORMS_SQUARED)).T @ _KEPT
STIFFNESS = 1 / _NORMS_SQUARED

# From Legendre coefficients to values at the nodes, and to the coefficients of the slope.
TO_VALUES = _LEGENDRE[:, : DEGREE + 1]
TO_SLOPE = differentiation(DEGREE)
AT_ENDS = polynomials(np.array([-1.0, 1.0]), DEGREE)

# The higher bubbles at the nodes, as rows, and their squared norms. Their squared slopes sum to 1.
SPARE_BUBBLES = _RAW[DEGREE - 1 :] @ _LEGENDRE[:, : _CHECKED_DEGREE + 1].T
SPARE_NORMS = (_RAW[DEGREE - 1 :] ** 2).sum(axis=1)

# From values at the nodes to the last Legendre coefficients, and to the values at both ends.
_TO_LEGENDRE = np.linalg.inv(_LEGENDRE).T
TO_TAIL = _TO_LEGENDRE[:, -4:]
TO_ENDS = _TO_LEGENDRE @ polynomials(np.array([-1.0, 1.0]), len(NODES) - 1).T
