"""Finite-time runs of tracks and of any H(t), and what a measurement then reveals."""

from .evolve import evolve
from .result import Evolution
from .timings import ConstantSpeed, Counterdiabatic, Resonant, SmoothRamp, Timing
from .track import Track

__all__ = [
    "ConstantSpeed",
    "Counterdiabatic",
    "Evolution",
    "Resonant",
    "SmoothRamp",
    "Timing",
    "Track",
    "evolve",
]
