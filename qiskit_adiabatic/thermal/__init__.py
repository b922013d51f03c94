"""Thermal density matrices, after "Inferring the quantum density matrix with machine learning"."""

from .particle import Particle

__all__ = [
    "Particle",
]
