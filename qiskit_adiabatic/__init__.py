"""Adiabatic quantum learning and thermal density matrices for Qiskit."""

from .circuit import HamiltonianRotationGate, reuploading_circuit
from .learning.qnn import AdjointQNN

__all__ = ["AdjointQNN", "HamiltonianRotationGate", "reuploading_circuit"]
