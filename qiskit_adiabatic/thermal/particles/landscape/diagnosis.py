"""Errors that name what is wrong with a potential, and the argument that mends it."""

from collections.abc import Callable
from typing import NoReturn

import numpy as np

from ..coordinates import mesh
from .base import FARTHEST
from .surface import Surface

# A stencil that follows a pole is halved this often. Over the last few halvings, a pole gains far
# more than over all the others, and anything smooth gains nothing.
_ZOOMS, _LAST_ZOOMS = 36, 10
_FAR_SAMPLES = np.geomspace(FARTHEST / 1e4, FARTHEST, 128)
_SEGMENT = np.linspace(0, 1, 64)
_POLE_FALL = 3  # the least ratio of a pole's fall in the last halvings to its fall in the others
_NOISE = 1e-6  # A smaller relative fall is not taken as a sign of a pole.
_CORE = 0.03  # of a well's length. A pole has over half of its depth this near to its centre.
_BLUNT_PEAK = 0.2  # A barrier that loses at most this share of its height in 3 samples is no pole.
_SAME_HEIGHT = 0.3  # of the swing of V; generous, as the samples miss its crests and troughs
_AT_A_WALL = 1e-12  # a relative distance that is little more than rounding


def _diverges(function: Callable[[np.ndarray], np.ndarray], point: np.ndarray, step: float) -> bool:
    """Return whether a function falls without end near a point, by closing in on its minimum."""
    stencil = mesh([np.linspace(-1, 1, 5)] * len(point)).reshape(-1, len(point))
    lowest = []
    for zoom in range(_ZOOMS):
        trials = point + step / 2**zoom * stencil
        values = function(trials)
        point = trials[values.argmin()]
        lowest.append(values.min())
        if lowest[-1] == -np.inf:
            return True
    before = lowest[-_LAST_ZOOMS]
    early_fall = lowest[0] - before
    late_fall = before - lowest[-1]
    return late_fall > _POLE_FALL * early_fall + _NOISE * abs(before)


def refuse_pole(surface: Surface, well: np.ndarray, lengths: np.ndarray) -> None:
    """Raise if the deepest well is a pole. Nearly all the depth of a pole lies at its centre."""
    offsets = np.multiply.outer([0, _CORE, -_CORE, 1, -1], lengths)
    bottom, *sides = surface.softened(well + offsets)
    core_depth = min(sides[:2]) - bottom
    whole_depth = min(sides[2:]) - bottom
    is_spike = core_depth > 0.5 * whole_depth
    if is_spike and _diverges(lambda t: surface.softened(well + t * lengths), 0 * well, _CORE):
        place = np.where(abs(well) < lengths, 0, well)
        raise ValueError(
            f"potential must be bounded below, but has a pole at {place}. For a Coulomb problem, "
            "write the radial equation, with the pole at the end of domain=(0, np.inf)."
        )


def refuse_impenetrable(surface: Surface, starts: np.ndarray, ends: np.ndarray) -> None:
    """Raise if V is infinite somewhere between a pair of wells, which then share no state."""
    segments = starts[:, None] + _SEGMENT[:, None] * (ends - starts)[:, None]
    for segment, values in zip(segments, surface.probe(segments), strict=True):
        peak = values.argmax()
        top = values[peak]
        shoulder = values[np.clip([peak - 3, peak + 3], 0, len(values) - 1)].max()
        if top < np.inf and top - shoulder <= _BLUNT_PEAK * (top - values.min()):
            continue

        def depth(t: np.ndarray, segment: np.ndarray = segment) -> np.ndarray:
            return -surface.probe(segment[0] + t * (segment[-1] - segment[0]))

        if _diverges(depth, _SEGMENT[[peak]], _SEGMENT[1]):
            step = abs(segment[1] - segment[0])
            place = np.where(abs(segment[peak]) < step, 0, segment[peak])
            raise ValueError(
                f"An infinite barrier near {place} splits the potential into wells that no "
                "particle passes between, so their levels would all be counted. Choose one side "
                "with domain=, such as domain=(0, np.inf) for a radius."
            )


def refuse_periodic(surface: Surface, point: np.ndarray, lowest: float) -> None:
    """Raise if, far along an open coordinate, V keeps coming back down to its lowest value."""
    coordinates = surface.coordinates
    for axis in np.flatnonzero(np.isinf(coordinates.periods)):
        direction = np.eye(surface.dim)[axis] * (1 if np.isinf(coordinates.upper[axis]) else -1)
        values = surface.probe(point + _FAR_SAMPLES[:, None] * direction)
        if not np.isfinite(values).all():
            continue
        nearer, farther = np.split(values, 2)
        swing = np.ptp(farther)
        repeats = abs(nearer.max() - farther.max()) < _SAME_HEIGHT * swing
        if repeats and abs(farther.min() - lowest) < _SAME_HEIGHT * swing:
            raise ValueError(
                f"potential looks periodic in coordinate {axis}: its wells repeat for ever. If "
                "that is an angle, give its period=, such as 2 * np.pi; if not, give a domain=."
            )


def refuse_unconfined(surface: Surface, points: np.ndarray, values: np.ndarray) -> NoReturn:
    """Raise the error for a potential in which a scan at these points found no well."""
    if values.min() == np.inf:
        surface.checked(points)
        raise ValueError("potential must be finite somewhere, but returned inf at every point.")
    if values.min() == values.max():
        raise ValueError(
            "potential is constant, so it does not confine the particle. Give domain= for a box, "
            "or period= for a rotor."
        )
    lowest = np.unravel_index(values.argmin(), values.shape)
    coordinates = surface.coordinates
    distances = np.minimum(points[lowest] - coordinates.lower, coordinates.upper - points[lowest])
    is_at_end = distances < _AT_A_WALL * np.maximum(abs(points[lowest]), 1)
    if is_at_end[coordinates.walled].any():
        refuse_collapse()
    raise ValueError(
        "potential must confine the particle, but it is not bounded below or has no well that "
        f"holds a level: V = {values[lowest]:.3g} at {points[lowest]}. If a wall holds the "
        "particle, or the well is narrow and far from the origin, give domain=."
    )


def refuse_collapse() -> NoReturn:
    """Raise the error for a potential that pulls the particle into a wall."""
    raise ValueError(
        "potential must be bounded below, but at a distance d from a wall it falls faster than "
        "−ħ²/8md², so the particle falls into the wall and has no ground state."
    )
