"""Matplotlib figures. Each function takes an optional ``ax`` and returns it."""

from .spectra import plot_populations, plot_spectrum
from .tracks import plot_control_fields, plot_fidelity, plot_reading, plot_track

__all__ = [
    "plot_control_fields",
    "plot_fidelity",
    "plot_populations",
    "plot_reading",
    "plot_spectrum",
    "plot_track",
]
