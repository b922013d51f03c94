"""The instantaneous levels and gaps of a system."""

from .gap import MinimumGap, minimum_gap
from .ground import ground_fidelities, ground_state
from .levels import Spectrum, spectrum

__all__ = ["MinimumGap", "Spectrum", "ground_fidelities", "ground_state", "minimum_gap", "spectrum"]
