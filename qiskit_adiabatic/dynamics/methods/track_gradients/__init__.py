"""Final states of batches of tracks from plain arrays, and their gradients by the adjoint method.

:class:`TrackSimulator` applies the timing and picks an engine. Each engine is one file.
"""

from .parameterised import ParameterisedRun, parameter_columns
from .simulator import TrackGradients, TrackRun, TrackSimulator

__all__ = ["ParameterisedRun", "TrackGradients", "TrackRun", "TrackSimulator", "parameter_columns"]
