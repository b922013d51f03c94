"""Where a chain of elements ends, and what holds the states there."""

from typing import NamedTuple

import numpy as np

from ..landscape.diagnosis import refuse_collapse
from .waves import BURIED_ACTION, Waves

# Where V = g (ħ²/2m)/d² near a wall, the states rise as d^s with s = 1/2 + √(1/4 + g). Below this
# g, elements that only shrink towards the wall converge too slowly, and s is imposed instead.
_ATTRACTIVE = -0.05
_CRITICAL = -0.25
_CORE = 1e-11  # the distance from the wall at which it is imposed, in quantum lengths


class End(NamedTuple):
    """One end of a chain.

    Attributes:
        position: Where it is.
        energy: What it adds to H for a state that is 1 there. Infinity pins the states to zero.
        is_wall: Whether it is a wall of the domain, at which V may diverge.
        is_cut: Whether the line goes on, and is only cut off here.
    """

    position: float
    energy: float = np.inf
    is_wall: bool = False
    is_cut: bool = False


def find_end(
    waves: Waves, outward: int, turning_point: int, heights: np.ndarray, actions: np.ndarray
) -> End:
    """Return the end on one side.

    Args:
        waves: The states.
        outward: −1 for the left side, and 1 for the right.
        turning_point: The index of the landscape's outermost sample that is classically allowed.
        heights: V at each of the landscape's samples.
        actions: The tunnelling action to each.

    Returns:
        A cut where the states have died out or would escape from an open well, or else the wall.
    """
    landscape = waves.landscape
    limit = landscape.ends[1] if outward > 0 else landscape.ends[0]
    if waves.is_ring:
        return End(limit, energy=0.0)
    tail = slice(turning_point, None, outward)
    x = landscape.x[tail]
    has_escaped = landscape.beyond_rim(x[:, None]) & (heights[tail] < waves.ceiling)
    stops = (actions[tail] > BURIED_ACTION) | np.append(has_escaped[1:], False)
    if stops.any():
        return End(x[stops.argmax()], is_cut=True)
    return _at_wall(waves, limit, outward) if np.isfinite(limit) else End(x[-1], is_cut=True)


def _at_wall(waves: Waves, wall: float, outward: int) -> End:
    """Return a hard wall or, if V attracts as 1/d² there, an end beside it that imposes ψ ∝ d^s."""
    # Distances from a wall that is not at zero are rounded, so they must not be too small.
    rounding = np.spacing(abs(wall))
    core = max(_CORE * waves.length, 100 * np.sqrt(rounding * waves.length))
    noise = 1e-12 + 8 * rounding / core
    x = wall - outward * core * np.array([1.0, 2.0])
    distances = abs(x - wall)
    near, far = waves.landscape.surface.probe(x[:, None]) * distances**2 / waves.kinetic_scale
    strength = 2 * near - far  # A Coulomb term drops out.
    if not strength < _ATTRACTIVE:
        return End(wall, is_wall=True)
    excess = strength - _CRITICAL
    if excess < -1000 * noise:
        refuse_collapse()
    power = 0.5 + (np.sqrt(excess) if excess > noise else 0.0)
    # The Coulomb term c/d multiplies the state by 1 + cd/2s.
    log_slope = (power + (far - near) / (2 * power)) / distances[0]
    return End(x[0], energy=waves.kinetic_scale * log_slope)
