"""The method that averages quantum trajectories, in place of solving for a density matrix."""

from .method import TRAJECTORIES
from .result import StandardErrors, TrajectoryEvolution

__all__ = ["TRAJECTORIES", "StandardErrors", "TrajectoryEvolution"]
