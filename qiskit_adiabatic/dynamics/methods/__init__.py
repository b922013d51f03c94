"""How to integrate.

To add a method, make a :class:`Method` in a new file and list it in ``METHODS``.
"""

from .base import Method, Problem, Solution
from .baths import INTERACTION, LOWEST_LEVELS
from .ode import ODE
from .taylor import TAYLOR
from .trajectories import TRAJECTORIES
from .turning_frame import EXACT, MAGNUS, RUNGE_KUTTA

# ``method="auto"`` takes the first that reads all the keywords given, and does not refuse.
METHODS: list[Method] = [
    EXACT,
    MAGNUS,
    RUNGE_KUTTA,
    TAYLOR,
    INTERACTION,
    LOWEST_LEVELS,
    ODE,
    TRAJECTORIES,
]

__all__ = ["METHODS", "Method", "Problem", "Solution"]
