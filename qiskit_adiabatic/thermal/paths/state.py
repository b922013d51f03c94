"""The thermal state that sampled paths reveal."""

from dataclasses import dataclass

from ..particles.state import SpatialState


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SampledState(SpatialState):
    """A particle's state as :func:`fit_qml` returns it. Samples fix gaps, but no zero of energy."""
