"""A problem's equation as the Taylor kernels see it: in the smallest space that its states need."""

import math
from collections.abc import Sequence

import numpy as np

from ....algebra import Hermitian
from ....linalg import MatrixFree, Sector, Symmetries
from ...systems.hamiltonian import TimeDependentHamiltonian
from ...systems.schedules.fitting import economized
from ...systems.schedules.formulas import Formula
from ..base import Problem
from .generators import Generators
from .stepper import ERROR_SHARE, Course

_MIN_SECTOR_SEARCH_DIM = 2**10  # below this, the search takes about as long as a run
_OUTSIDE_SHARE = 0.1  # of the tolerance: how much of a state may lie outside its sector
_SPARSE_COST = 5  # of a sparse matrix's product for each entry, relative to a Pauli sum's


class Model:
    """The generators and coefficients of a problem whose system is a ``TimeDependentHamiltonian``.

    Attributes:
        terms: What the equation gave.
        sector: The symmetry sector to which the run is confined, or None.
        shape: The shape of a state within it.
        generators: The operators within it.
    """

    def __init__(self, problem: Problem) -> None:
        self.terms = problem.equation.terms(problem.system)
        self.tolerance = problem.tolerance
        self.shape = problem.state_shape
        operators = [operator for operator, _ in self.terms]
        self.sector = _find_sector(operators, problem)
        if self.sector is not None:
            self.shape = (self.sector.dim,)
            operators = [self.sector.restrict(MatrixFree(op)).to_hermitian() for op in operators]
        self.generators = Generators(operators, self.shape)

    @property
    def entries(self) -> int:
        """The number of complex numbers in a state."""
        return math.prod(self.shape)

    def holds(self, states: np.ndarray) -> bool:
        """Return whether rows of other states lie in the sector too."""
        if self.sector is None:
            return True
        outside = np.linalg.norm(states - self.embed(self.project(states)), axis=1)
        return outside.max() <= _OUTSIDE_SHARE * self.tolerance

    def project(self, states: np.ndarray) -> np.ndarray:
        """Return the parts of rows of states that lie in the sector."""
        return states if self.sector is None else self.sector.project(states.T).T

    def embed(self, states: np.ndarray) -> np.ndarray:
        """Undo :meth:`project`, for states along the last axis."""
        if self.sector is None:
            return states
        rows = self.sector.embed(states.reshape(-1, self.sector.dim).T).T
        return rows.reshape(*states.shape[:-1], -1)

    def plan(
        self, hamiltonian: TimeDependentHamiltonian, values: np.ndarray, for_gradient: bool = False
    ) -> Course:
        """Return the course of the problem's Hamiltonian, or of a part of its batch."""
        coefficients = [f for _, f in (*hamiltonian.terms, *self.terms[len(hamiltonian.terms) :])]
        sizes = self.generators.norms + abs(self.generators.traces)
        durations = hamiltonian.dependence.durations(values)
        error = ERROR_SHARE * self.tolerance / len(coefficients) / (durations.max() or 1)
        pieces = []
        for coefficient, size in zip(coefficients, sizes, strict=True):
            if isinstance(coefficient, Formula):
                samples = hamiltonian.dependence.runs(coefficient, values)
                pieces.append(coefficient.pieces(samples, error / size, for_gradient))
            else:
                pieces.append(economized(coefficient.pieces, error / size))
        return Course(self.generators, pieces, durations)


def _find_sector(operators: Sequence[object], problem: Problem) -> Sector | None:
    """Return the sector that holds all the first states, if running within it pays."""
    dim = problem.system.dim
    sums = [op for op in operators if isinstance(op, Hermitian) and op.is_pauli_sum]
    if dim < _MIN_SECTOR_SEARCH_DIM or len(sums) < len(operators):
        return None
    sector = Symmetries(sums).sector_of(problem.initial.T, _OUTSIDE_SHARE * problem.tolerance)
    cost = sector.dim if sector.num_ones is None else _SPARSE_COST * sector.dim
    return sector if sector.dim > 1 and cost < dim else None
