"""Adiabatic quantum learning and thermal density matrices for Qiskit."""

from .circuit import HamiltonianRotationGate, reuploading_circuit
from .dynamics import (
    ConstantSpeed,
    Counterdiabatic,
    Evolution,
    Reading,
    Resonant,
    SmoothRamp,
    TimeDependentHamiltonian,
    Timing,
    Track,
    control_fields,
    evolve,
    finite_time_circuit,
    protective_circuit,
    protective_measurement,
    required_g,
)
from .learning.qnn import AdjointQNN

__all__ = [
    "AdjointQNN",
    "ConstantSpeed",
    "Counterdiabatic",
    "Evolution",
    "HamiltonianRotationGate",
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
    "reuploading_circuit",
]
