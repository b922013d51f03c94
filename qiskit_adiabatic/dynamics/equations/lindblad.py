"""The motion of a system with jump operators."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from qiskit.quantum_info import SparsePauliOp
from scipy import sparse

from ...algebra.operators import as_operator
from ..systems.hamiltonian import TimeDependentHamiltonian
from ..systems.schedules.formulas import holds_expressions
from ..systems.schedules.schedule import Schedule, complex_schedule
from ..systems.terms import Term, is_pair
from .base import Equation
from .liouvillian import Liouvillian


class Jump(NamedTuple):
    """A jump operator, as a Pauli sum or a matrix, and its rate as the user gave it, or None."""

    operator: Any
    rate: Any = None


class Lindblad(Equation):
    """``ρ' = -i[H, ρ] + Σ γ(t) (L ρ L† - {L†L, ρ} / 2)``.

    Args:
        dim: The number of levels.
        jump_operators: Operators L, for which γ is 1, and ``(L, γ)`` pairs. The rate γ may take any
            form that a coefficient can, but holds no parameters.

    Attributes:
        jumps: The validated operators and their rates.

    Raises:
        TypeError: If ``jump_operators`` is no list.
    """

    name = "lindblad"
    keywords = ("jump_operators",)

    def __init__(self, dim: int, jump_operators: Sequence[Any]) -> None:
        super().__init__(dim)
        if not isinstance(jump_operators, list | tuple) and getattr(jump_operators, "ndim", 0) != 3:
            raise TypeError(f"jump_operators must be a list, got {type(jump_operators).__name__}.")
        self.jumps = [
            _as_jump(j, dim, f"jump_operators[{k}]") for k, j in enumerate(jump_operators)
        ]

    def rates(self, hamiltonian: TimeDependentHamiltonian) -> list[Schedule]:
        """Return each γ over the time of a run.

        Raises:
            ValueError: If a rate is negative or complex, or is tied to times that are not known.
        """
        span = hamiltonian.dependence.span
        known = {id(None): Schedule.constant(1.0, span.start, span.duration)}
        for k, (_, rate) in enumerate(self.jumps):
            if id(rate) in known:
                continue
            name = f"The rate of jump_operators[{k}]"
            if hamiltonian.dependence.duration is not None and (
                callable(rate) or np.ndim(rate) > 1
            ):
                raise ValueError(
                    f"{name} must be a number or even samples when duration is a parameter."
                )
            real, imaginary = complex_schedule(rate, span, name)
            values = np.append(real.polynomial(np.linspace(0, 1, 1001)), real.coeffs[:, 0])
            if imaginary is not None or values.min() < -1e-6 * abs(values).max():
                raise ValueError(f"{name} must be real and never negative.")
            known[id(rate)] = real
        return [known[id(rate)] for _, rate in self.jumps]

    def terms(self, hamiltonian: TimeDependentHamiltonian) -> list[Term]:
        """Return a generator for each term of H, and for each rate that none of those has."""
        one = self.constant(hamiltonian)
        by_rate: dict[Schedule, list[Any]] = {}
        for (operator, _), rate in zip(self.jumps, self.rates(hamiltonian), strict=True):
            if not rate.is_constant:
                by_rate.setdefault(rate, []).append(operator)
            else:
                size = rate.ends[0] ** 0.5
                by_rate.setdefault(one, []).append(operator if size == 1 else size * operator)
        terms = []
        for operator, coefficient in hamiltonian.terms:
            is_static = isinstance(coefficient, Schedule) and coefficient.is_constant
            jumps = by_rate.pop(one, []) if is_static else []
            terms.append(Term(Liouvillian(operator.data, jumps), coefficient))
        return terms + [Term(Liouvillian(None, jumps), rate) for rate, jumps in by_rate.items()]


def _as_jump(jump: Any, dim: int, name: str) -> Jump:
    operator, rate = jump if is_pair(jump) else (jump, None)
    if holds_expressions(rate):
        raise TypeError(f"The rate of {name} cannot hold parameters; give a function of time.")
    # No result keeps a jump operator, so a valid Pauli sum can spare Qiskit's slow copy.
    is_plain = isinstance(operator, SparsePauliOp) and operator.coeffs.dtype == complex
    if not (is_plain and np.isfinite(operator.coeffs).all()):
        operator = as_operator(operator, name)
    shape = operator.dim if isinstance(operator, SparsePauliOp) else operator.shape
    if shape != (dim, dim):
        raise ValueError(f"{name} must have shape {(dim, dim)}, like the Hamiltonian; got {shape}.")
    return Jump(operator, rate)


def superoperator(hamiltonian: Any, jumps: Sequence[Any] = ()) -> sparse.csr_array:
    """Return the matrix of ``ρ' = -i[H, ρ] + Σ (L ρ L† - {L†L, ρ} / 2)`` on ``ρ.ravel()``."""
    generator = Liouvillian(hamiltonian, jumps)
    first = generator.operators[0]
    dim = first.dim[0] if isinstance(first, SparsePauliOp) else first.shape[0]
    rows, columns, values = generator.as_entries()
    return sparse.csr_array((values, (rows, columns)), (dim**2, dim**2), complex)
