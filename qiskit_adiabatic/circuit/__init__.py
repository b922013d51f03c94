"""Rotation gates, circuit builders, and running circuits exactly or on primitives."""

from .gate import HamiltonianRotationGate

__all__ = ["HamiltonianRotationGate"]
