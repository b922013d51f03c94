"""The ground spaces at the two ends of a run, and how the parameters move them.

Under a change dH, a ground vector g moves by ``-R dH g``, where R inverts ``H - E`` on all the
other levels. That is first-order perturbation theory.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from ....algebra import Hermitian
from ....linalg.eigensolver import lowest_levels
from ....linalg.matrix_free import MatrixFree
from ...systems.hamiltonian import TimeDependentHamiltonian
from ...systems.schedules.formulas import Formula
from ...systems.states import dagger, probabilities
from ...systems.terms import weighted_sum

_START, _END = 0.0, 1.0
# Conjugate gradients stop at a residual that is small beside the column, or else near rounding.
_CG_RTOL = 1e-10
_CG_ATOL = 1e-13
_CG_MAX_STEPS = 10**4


class _GroundSpace(NamedTuple):
    hamiltonian: Hermitian
    energy: float
    vectors: np.ndarray

    def resolve(self, columns: np.ndarray) -> np.ndarray:
        """Return R times each column.

        Raises:
            RuntimeError: If the gap is too small for conjugate gradients to converge.
        """
        product = MatrixFree(self.hamiltonian)
        ground = self.vectors

        def excited(vector: np.ndarray) -> np.ndarray:
            return vector - ground @ (dagger(ground) @ vector)

        def shifted(vector: np.ndarray) -> np.ndarray:
            return excited(product @ vector - self.energy * vector)

        operator = LinearOperator((len(ground),) * 2, shifted, dtype=complex)
        solutions = []
        for column in columns.T:
            solution, failed = cg(
                operator, excited(column), rtol=_CG_RTOL, atol=_CG_ATOL, maxiter=_CG_MAX_STEPS
            )
            if failed:
                raise RuntimeError("The gap at an end of the run is too small for a gradient.")
            solutions.append(solution)
        return np.transpose(solutions)


class GroundSpaces:
    """Finds the ground spaces of a Hamiltonian with parameters, and keeps the latest ones."""

    def __init__(self, hamiltonian: TimeDependentHamiltonian) -> None:
        self.hamiltonian = hamiltonian
        self._known: dict[float, dict[bytes, _GroundSpace]] = {_START: {}, _END: {}}

    def _at(self, values: np.ndarray, fraction: float) -> list[_GroundSpace]:
        operators = [operator for operator, _ in self.hamiltonian.terms]
        rows = self.hamiltonian.dependence.weights_at(values, np.full((len(values), 1), fraction))[
            :, 0
        ]
        known, latest = self._known[fraction], {}
        for row in rows:
            key = row.tobytes()
            if key not in known:
                operator = weighted_sum(operators, row.tolist())
                levels = lowest_levels(operator, 1)
                known[key] = _GroundSpace(operator, levels.energies[0], levels.vectors)
            latest[key] = known[key]
        self._known[fraction] = latest
        return [latest[row.tobytes()] for row in rows]

    def _moving_terms(self, values: np.ndarray, fraction: float) -> list[tuple]:
        """Return the operators whose coefficient at one end has a gradient, and that gradient."""
        owners = np.arange(len(values))
        ones = np.ones((len(values), 1))
        moving = []
        for operator, formula in self.hamiltonian.terms:
            if isinstance(formula, Formula):
                samples = self.hamiltonian.dependence.runs(formula, values)
                gradient = np.zeros(values.shape)
                slopes = formula.pull_back(samples, owners, fraction * ones, ones)
                self.hamiltonian.dependence.add_gradient(gradient, formula, values, slopes)
                if gradient.any():
                    moving.append((MatrixFree(operator), gradient))
        return moving

    def fidelities(self, values: np.ndarray, states: np.ndarray) -> np.ndarray:
        """Return each final state's weight in its ground space."""
        pairs = zip(self._at(values, _END), states, strict=True)
        return np.array([probabilities(space.vectors, state).sum() for space, state in pairs])

    def fidelity_slopes(self, values: np.ndarray, states: np.ndarray) -> tuple[np.ndarray, ...]:
        """Return the fidelities' costates, and their gradients if the states were held fixed."""
        costates = np.empty_like(states)
        gradient = np.zeros(values.shape)
        moving = self._moving_terms(values, _END)
        for sample, (space, state) in enumerate(zip(self._at(values, _END), states, strict=True)):
            ground = space.vectors
            if state.ndim == 1:
                costates[sample] = 2 * ground @ (dagger(ground) @ state)
            else:
                costates[sample] = ground @ dagger(ground)
            if moving:
                images = (
                    np.outer(state, state.conj() @ ground) if state.ndim == 1 else state @ ground
                )
                gradient[sample] = _slopes(space, ground, 2 * images, moving, sample)
        return costates, gradient

    def start_slopes(
        self, values: np.ndarray, initial: np.ndarray, costates: np.ndarray
    ) -> np.ndarray:
        """Return the gradient that comes from moving the first state, given its costate."""
        gradient = np.zeros(values.shape)
        moving = self._moving_terms(values, _START)
        if moving:
            for sample, space in enumerate(self._at(values, _START)):
                ground = initial[sample % len(initial), :, None]
                costate = costates[sample]
                pull = costate[:, None] if costate.ndim == 1 else 2 * costate @ ground
                gradient[sample] = _slopes(space, ground, pull, moving, sample)
        return gradient


def _slopes(
    space: _GroundSpace, ground: np.ndarray, pulls: np.ndarray, moving: list[tuple], sample: int
) -> np.ndarray:
    """Return the gradient of ``Re <pulls, ground>`` as the ground vectors move."""
    left = space.resolve(pulls)
    shares = [np.vdot(left, product @ ground).real * rows[sample] for product, rows in moving]
    return -np.sum(shares, axis=0)
