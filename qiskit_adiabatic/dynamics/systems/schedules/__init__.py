"""Functions of time: schedules, how they are fitted, and formulas that still hold parameters."""

from .schedule import Schedule, as_schedule

__all__ = ["Schedule", "as_schedule"]
