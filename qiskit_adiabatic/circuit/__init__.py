"""Rotation gates, circuit builders, and running circuits exactly or on primitives."""

from .gate import HamiltonianRotationGate
from .mixtures import MeasuredValue
from .preparation import state_preparation
from .reuploading import reuploading_circuit

__all__ = ["HamiltonianRotationGate", "MeasuredValue", "reuploading_circuit", "state_preparation"]
