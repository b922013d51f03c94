"""Taylor series in time, for any equation that is a sum of constant generators."""

from ..base import Method, Problem
from .runs import solve
from .stepper import Stepper, check_phase


def _refusal(problem: Problem) -> str | None:
    if not problem.equation.has_terms:
        return f"the {problem.equation.name} equation is not a sum of constant generators"
    return None


TAYLOR = Method("taylor", _refusal, solve)

__all__ = ["TAYLOR", "Stepper", "check_phase"]
