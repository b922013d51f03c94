"""Designing protocols: gradients of runs, and the search for better parameters."""

from .gradients import value_and_gradient
from .optimization import OptimizedSchedule, optimize_schedule

__all__ = ["OptimizedSchedule", "optimize_schedule", "value_and_gradient"]
