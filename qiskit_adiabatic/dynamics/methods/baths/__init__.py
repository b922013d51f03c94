"""The methods for the adiabatic master equation, in all levels or in the lowest only."""

from .method import INTERACTION, LOWEST_LEVELS, BathEvolution

__all__ = ["INTERACTION", "LOWEST_LEVELS", "BathEvolution"]
