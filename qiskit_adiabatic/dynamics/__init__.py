"""Finite-time runs of tracks and of any H(t), and what a measurement then reveals."""

from .design import OptimizedSchedule, optimize_schedule, value_and_gradient
from .evolve import evolve
from .methods.baths import BathEvolution
from .methods.trajectories import StandardErrors, TrajectoryEvolution
from .propagators import propagator
from .protective import Reading, protective_measurement
from .result import Evolution
from .scan import required_g
from .spectra.gap import MinimumGap, minimum_gap
from .spectra.levels import Spectrum, spectrum
from .synthesis import finite_time_circuit, protective_circuit
from .systems.baths import Bath, OhmicBath, ThermalBath
from .systems.fields import control_fields, peak_field
from .systems.hamiltonian import TimeDependentHamiltonian
from .systems.schedules import Schedule
from .systems.timings import ConstantSpeed, Counterdiabatic, Resonant, SmoothRamp, Timing
from .systems.track import Track

__all__ = [
    "Bath",
    "BathEvolution",
    "ConstantSpeed",
    "Counterdiabatic",
    "Evolution",
    "MinimumGap",
    "OptimizedSchedule",
    "OhmicBath",
    "Reading",
    "Resonant",
    "Schedule",
    "SmoothRamp",
    "Spectrum",
    "StandardErrors",
    "ThermalBath",
    "TimeDependentHamiltonian",
    "Timing",
    "Track",
    "TrajectoryEvolution",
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
