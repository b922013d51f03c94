"""The method for the adiabatic master equation, in all levels or in the lowest only."""

from .method import INTERACTION, BathEvolution

__all__ = ["INTERACTION", "BathEvolution"]
