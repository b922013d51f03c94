"""Where a potential's wells are, how wide they are, and how many states they hold."""

from .base import Landscape, Region
from .line import LineLandscape
from .space import SpaceLandscape
from .surface import Surface

__all__ = ["Landscape", "LineLandscape", "Region", "Surface", "survey"]

MAX_DIM = 3


def survey(surface: Surface) -> Landscape:
    """Find the wells of a potential in up to three dimensions."""
    if surface.dim > MAX_DIM:
        raise ValueError(
            f"dim must be at most {MAX_DIM} to find a Particle's levels, got {surface.dim}. Use "
            "sample_paths or thermodynamics, or write a polynomial potential as a ForceField."
        )
    return LineLandscape(surface) if surface.dim == 1 else SpaceLandscape(surface)
