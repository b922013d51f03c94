"""Final states of batches of tracks from plain arrays, and their gradients by the adjoint method.

:class:`TrackSimulator` applies the timing and picks an engine. Each engine is one file.
"""

from .simulator import TrackGradients, TrackRun, TrackSimulator

__all__ = ["TrackGradients", "TrackRun", "TrackSimulator"]
