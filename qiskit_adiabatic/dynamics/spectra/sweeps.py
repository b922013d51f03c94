"""The levels of a time-dependent Hamiltonian: all of them, and those that a run can reach."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ... import _checks
from ..._cached import cached_property
from ...algebra.diagonalization import diagonalize
from ...algebra.states import StateLike, as_state
from ...linalg import Levels, LevelSolver, Sector
from ...linalg.matrix_free import check_qubits
from ..systems.hamiltonian import TimeDependentHamiltonian

# A unique ground state has every symmetry exactly, so this only has to exceed the solver's error.
GROUND_STATE_TOLERANCE = 1e-3
_NEGLIGIBLE_PROBABILITY = 1e-14


class SweepLevels:
    """Solves for the levels of H(t) at any time.

    Args:
        hamiltonian: H(t).
        sectors: ``"reachable"`` or ``"all"``: which levels count for gaps.
        initial_state: The state whose sector is reachable. By default the first ground state.

    Attributes:
        hamiltonian: H(t).
        solver: The solver for all levels.
    """

    def __init__(
        self,
        hamiltonian: TimeDependentHamiltonian,
        sectors: str = "reachable",
        initial_state: StateLike | None = None,
    ) -> None:
        _checks.choice(sectors, "sectors", ("reachable", "all"))
        if sectors == "all" and initial_state is not None:
            raise ValueError('initial_state has no effect with sectors="all"; leave one out.')
        check_qubits(hamiltonian.dim)
        self.hamiltonian = hamiltonian
        self.solver = LevelSolver([operator for operator, _ in hamiltonian.terms])
        self._sectors = sectors
        self._start = None if initial_state is None else _support(initial_state, hamiltonian.dim)

    def weights(self, times: Any) -> np.ndarray:
        """Return the coefficient of each of the solver's operators, along a last axis."""
        return np.stack([schedule(times) for _, schedule in self.hamiltonian.terms], axis=-1)

    def at(self, time: float, count: int, whole: bool) -> Levels:
        """Return the lowest levels of all sectors."""
        return self.solver.solve(self.weights(time), count, whole=whole)

    @cached_property
    def sector(self) -> Sector:
        """The sector in which gaps are measured."""
        everything = Sector(self.solver.dim)
        if self._sectors == "all":
            return everything
        symmetries = self.solver.symmetries
        if self._start is not None:
            sector = symmetries.sector_of(self._start)
        elif self.hamiltonian.duration and (symmetries.strings or symmetries.conserves_ones):
            first = self.at(self.hamiltonian.start, 1, whole=False)
            if not first.is_whole:  # A degenerate ground level does not say where a run starts.
                return everything
            sector = symmetries.sector_of(first.vectors, GROUND_STATE_TOLERANCE)
        else:
            return everything
        return sector if sector.dim > 1 else everything  # A lone state has no gap of its own.

    @cached_property
    def sector_solver(self) -> LevelSolver:
        """The solver for the levels of that sector."""
        if self.sector.is_whole_space:
            return self.solver
        return LevelSolver([self.sector.restrict(term) for term in self.solver.operators])

    @cached_property
    def first_excited(self) -> int:
        """The number of the sector's first level that ends outside its final ground space."""
        final = self.sector_solver.solve(self.weights(self.hamiltonian.stop), 1)
        degeneracy = len(final.energies)
        return degeneracy if degeneracy < self.sector.dim else 1

    def gaps(self, times: np.ndarray, known: np.ndarray, report: Callable[[], Any]) -> np.ndarray:
        """Return the gap to that level at each time, given the lowest levels of all sectors."""
        level = self.first_excited
        if self.sector.is_whole_space and level < known.shape[1]:
            return known[:, level] - known[:, 0]
        gaps = np.empty(len(times))
        for i, weights in enumerate(self.weights(times)):
            energies = self.sector_solver.solve(weights, level + 1, whole=False).energies
            gaps[i] = energies[level] - energies[0]
            report()
        return gaps


def _support(state: StateLike, dim: int) -> np.ndarray:
    """Return as columns a state's vector, or the vectors that its density matrix mixes."""
    array = as_state(state, dim, "initial_state")
    if array.ndim == 1:
        return array[:, None]
    weights, vectors = diagonalize(array)
    return vectors[:, weights > _NEGLIGIBLE_PROBABILITY]
