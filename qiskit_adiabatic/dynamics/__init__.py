"""Finite-time runs of tracks and of any H(t), and what a measurement then reveals."""

from .circuits import finite_time_circuit, protective_circuit
from .evolve import evolve
from .fields import control_fields
from .gap import MinimumGap, minimum_gap
from .hamiltonian import TimeDependentHamiltonian
from .protective import Reading, protective_measurement
from .result import Evolution
from .scan import required_g
from .spectra import Spectrum, spectrum
from .timings import ConstantSpeed, Counterdiabatic, Resonant, SmoothRamp, Timing
from .track import Track

__all__ = [
    "ConstantSpeed",
    "Counterdiabatic",
    "Evolution",
    "MinimumGap",
    "Reading",
    "Resonant",
    "SmoothRamp",
    "Spectrum",
    "TimeDependentHamiltonian",
    "Timing",
    "Track",
    "control_fields",
    "evolve",
    "finite_time_circuit",
    "minimum_gap",
    "protective_circuit",
    "protective_measurement",
    "required_g",
    "spectrum",
]
