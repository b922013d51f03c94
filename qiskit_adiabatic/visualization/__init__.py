"""Matplotlib figures. Each function takes an optional ``ax`` and returns it."""

from .tracks import plot_control_fields, plot_fidelity, plot_reading, plot_track

__all__ = ["plot_control_fields", "plot_fidelity", "plot_reading", "plot_track"]
