"""Protective measurement: one slow, weak coupling that moves a pointer by an expectation value."""

from .measurement import as_envelope, protective_measurement
from .reading import Reading

__all__ = ["Reading", "as_envelope", "protective_measurement"]
