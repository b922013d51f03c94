"""Matplotlib figures. Each function takes an optional ``ax`` and returns it."""

from .learning import plot_decision_regions, plot_verification
from .paths import (
    plot_correlator,
    plot_endpoints,
    plot_gap_comparison,
    plot_paths,
    plot_state_comparison,
)
from .spectra import plot_populations, plot_spectrum
from .thermal import plot_coefficients, plot_eigenstates
from .tracks import plot_control_fields, plot_fidelity, plot_reading, plot_track

__all__ = [
    "plot_coefficients",
    "plot_eigenstates",
    "plot_control_fields",
    "plot_correlator",
    "plot_decision_regions",
    "plot_endpoints",
    "plot_fidelity",
    "plot_gap_comparison",
    "plot_paths",
    "plot_populations",
    "plot_reading",
    "plot_spectrum",
    "plot_state_comparison",
    "plot_track",
    "plot_verification",
]
