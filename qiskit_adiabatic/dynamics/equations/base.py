"""What every equation of motion provides."""

from collections.abc import Callable, Sequence
from typing import ClassVar, TypeAlias

import numpy as np

from ..systems.hamiltonian import TimeDependentHamiltonian
from ..systems.schedules import Schedule
from ..systems.terms import Term
from .liouvillian import Liouvillian, as_matrix

Derivative: TypeAlias = Callable[[float, np.ndarray], np.ndarray]


class Equation:
    """An equation of motion: what happens to a state under a Hamiltonian and an environment.

    A subclass takes the number of levels and its own keywords in ``__init__``, and overrides one
    of two methods. With :meth:`derivative`, the method ``"ode"`` can solve it. With :meth:`terms`,
    ``"taylor"`` can too, and it has batches, propagators and gradients.

    Args:
        dim: The number of levels.

    Attributes:
        name: What results call the equation.
        keywords: The keywords of ``evolve`` that select it, and are passed to ``__init__``.
        is_mixed: Whether its states are density matrices.
    """

    name: ClassVar[str]
    keywords: ClassVar[tuple[str, ...]] = ()
    is_mixed: bool = True

    def __init__(self, dim: int) -> None:
        self.dim = dim

    @property
    def has_terms(self) -> bool:
        """Whether the equation is a sum of constant generators with coefficients."""
        return type(self).terms is not Equation.terms

    @staticmethod
    def constant(hamiltonian: TimeDependentHamiltonian, value: float = 1.0) -> Schedule:
        """Return a coefficient for :meth:`terms` that keeps one value.

        Args:
            hamiltonian: H(t), whose time the coefficient covers.
            value: A real number.

        Returns:
            The coefficient.
        """
        return Schedule.constant(value, hamiltonian.start, hamiltonian.dependence.span.duration)

    def terms(self, hamiltonian: TimeDependentHamiltonian) -> Sequence[Term]:
        """Return constant generators, each with its coefficient ``f_k``, a real ``Schedule``.

        The first of them belong to ``hamiltonian.terms``, in order.

        Args:
            hamiltonian: H(t). It may be a batch, or have free parameters.

        Returns:
            For density matrices, the ``Liouvillian`` objects of ``ρ' = Σ f_k L_k(ρ)``. For vectors,
            the operators of ``i ψ' = Σ f_k A_k ψ``, which need not be Hermitian.

        Raises:
            NotImplementedError: If the equation has no such form.
        """
        raise NotImplementedError(f"The {self.name} equation has no constant generators.")

    def derivative(self, hamiltonian: TimeDependentHamiltonian) -> Derivative:
        """Return the function from a time and a state to the state's rate of change."""
        actions = []
        for generator, schedule in self.terms(hamiltonian):
            if isinstance(generator, Liouvillian):
                actions.append((generator.as_function(), schedule))
            else:
                actions.append(((-1j * as_matrix(generator)).dot, schedule))

        def slope(time: float, state: np.ndarray) -> np.ndarray:
            return sum((f(time) * apply(state) for apply, f in actions), np.zeros_like(state))

        return slope
