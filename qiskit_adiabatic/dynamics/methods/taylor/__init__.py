"""Taylor series in time, for any equation that is a sum of constant generators."""

from ..base import Method, Problem
from .gradients import differentiate
from .runs import solve
from .stepper import check_phase


def _refusal(problem: Problem) -> str | None:
    if not problem.equation.has_terms:
        return f"the {problem.equation.name} equation is not a sum of constant generators"
    return None


def _gradient_refusal(problem: Problem) -> str | None:
    if problem.is_track:
        return (
            "it cannot differentiate a track's control fields, and an open track has gradients in "
            "its turning frame only at constant rates, on up to 32 levels"
        )
    return None


TAYLOR = Method(
    "taylor", _refusal, solve, differentiate=differentiate, gradient_refusal=_gradient_refusal
)

__all__ = ["TAYLOR", "check_phase"]
