"""The motion under a Hamiltonian that is not quite the intended one."""

from collections.abc import Sequence
from typing import Any, ClassVar

from ...algebra import OperatorLike, as_hermitian
from ..systems.hamiltonian import TimeDependentHamiltonian
from ..systems.terms import Term
from .lindblad import Lindblad
from .liouvillian import Liouvillian


class Perturbed(Lindblad):
    """The Lindblad equation of ``H(t) + V``, for a static V such as a detuning.

    The first state and the fidelity still refer to the ground space of H(t) alone.

    Args:
        dim: The number of levels.
        perturbation: V.
        jump_operators: As for the Lindblad equation. There need be none.

    Raises:
        ValueError: If V has another number of levels.
    """

    name = "perturbed"
    keywords: ClassVar[Any] = ("perturbation", "jump_operators")

    def __init__(
        self, dim: int, perturbation: OperatorLike, jump_operators: Sequence[Any] = ()
    ) -> None:
        super().__init__(dim, jump_operators)
        self.perturbation = as_hermitian(perturbation, "perturbation")
        if self.perturbation.dim != dim:
            raise ValueError(f"perturbation must have {dim} levels, got {self.perturbation.dim}.")

    def terms(self, hamiltonian: TimeDependentHamiltonian) -> list[Term]:
        """Return the terms of the Lindblad equation, and then the commutator with V."""
        one = self.constant(hamiltonian)
        return [*super().terms(hamiltonian), Term(Liouvillian(self.perturbation.data), one)]
