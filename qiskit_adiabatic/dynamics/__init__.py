"""Finite-time runs of tracks and of any H(t), and what a measurement then reveals."""

from .circuits import finite_time_circuit, protective_circuit
from .evolve import evolve
from .fields import control_fields
from .hamiltonian import TimeDependentHamiltonian
from .protective import Reading, protective_measurement
from .result import Evolution
from .scan import required_g
from .timings import ConstantSpeed, Counterdiabatic, Resonant, SmoothRamp, Timing
from .track import Track

__all__ = [
    "ConstantSpeed",
    "Counterdiabatic",
    "Evolution",
    "Reading",
    "Resonant",
    "SmoothRamp",
    "TimeDependentHamiltonian",
    "Timing",
    "Track",
    "control_fields",
    "evolve",
    "finite_time_circuit",
    "protective_circuit",
    "protective_measurement",
    "required_g",
]
