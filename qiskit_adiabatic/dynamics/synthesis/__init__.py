"""Finite-time runs as circuits: exact gates for tracks, and product formulas for any H(t)."""

from .circuits import finite_time_circuit
from .pointer import protective_circuit

__all__ = ["finite_time_circuit", "protective_circuit"]
