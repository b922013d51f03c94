"""The motion of a closed system."""

from ..systems.hamiltonian import TimeDependentHamiltonian
from ..systems.terms import Term
from .base import Equation
from .liouvillian import Liouvillian


class Schrodinger(Equation):
    """``i ψ' = H ψ``; or, once ``is_mixed`` is set for a mixed start, ``ρ' = -i[H, ρ]``."""

    name = "schrodinger"
    is_mixed = False

    def terms(self, hamiltonian: TimeDependentHamiltonian) -> list[Term]:
        """Return the terms of H, or their commutators."""
        if self.is_mixed:
            return [Term(Liouvillian(operator.data), f) for operator, f in hamiltonian.terms]
        return list(hamiltonian.terms)
