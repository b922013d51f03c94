"""Optimisation by annealing: problems, drivers, laboratory units and measures of success."""

from ..dynamics.outcomes import AnnealingProblem, Samples
from .gauge_potential import counterdiabatic
from .metrics import time_to_solution
from .problems import from_costs, ising, maxcut, qubo, transverse_field
from .units import GHZ, MICROSECOND, MILLIKELVIN

__all__ = [
    "GHZ",
    "MICROSECOND",
    "MILLIKELVIN",
    "AnnealingProblem",
    "Samples",
    "counterdiabatic",
    "from_costs",
    "ising",
    "maxcut",
    "qubo",
    "time_to_solution",
    "transverse_field",
]
