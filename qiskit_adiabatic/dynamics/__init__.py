"""Finite-time runs of tracks and of any H(t), and what a measurement then reveals."""

from .design import OptimizedSchedule, optimize_schedule, value_and_gradient
from .evolve import evolve
from .propagators import propagator
from .protective import Reading, protective_measurement
from .result import Evolution
from .scan import required_g
from .spectra.gap import MinimumGap, minimum_gap
from .spectra.levels import Spectrum, spectrum
from .synthesis.circuits import finite_time_circuit, protective_circuit
from .systems.fields import control_fields, peak_field
from .systems.hamiltonian import TimeDependentHamiltonian
from .systems.schedules import Schedule
from .systems.timings import ConstantSpeed, Counterdiabatic, Resonant, SmoothRamp, Timing
from .systems.track import Track

__all__ = [
    "ConstantSpeed",
    "Counterdiabatic",
    "Evolution",
    "MinimumGap",
    "OptimizedSchedule",
    "Reading",
    "Resonant",
    "Schedule",
    "SmoothRamp",
    "Spectrum",
    "TimeDependentHamiltonian",
    "Timing",
    "Track",
    "control_fields",
    "evolve",
    "finite_time_circuit",
    "minimum_gap",
    "optimize_schedule",
    "peak_field",
    "propagator",
    "protective_circuit",
    "protective_measurement",
    "required_g",
    "spectrum",
    "value_and_gradient",
]
