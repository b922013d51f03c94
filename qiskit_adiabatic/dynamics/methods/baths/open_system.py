"""A Hamiltonian and its baths, small enough to be held as matrices."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from qiskit.quantum_info import SparsePauliOp
from scipy import sparse

from ...._cached import cached_property
from ....algebra import Hermitian
from ...equations.davies import Dissipator, Response, stacked
from ...equations.liouvillian import as_matrix
from ...systems.schedules import Schedule
from ...systems.terms import split_trace
from ..taylor.generators import Generators
from ..taylor.stepper import Course, Run

_SHARE_OF_THE_PROPAGATOR = 0.1  # of the tolerance
_MAX_SPARSE_DIM = 24  # up to here the sparse kernel beats a call of BLAS from Python


class ClosedMotion:
    """Solves ``i v' = Σ f_k(t) A_k v`` between any two times, for arrays v of one shape."""

    def __init__(
        self,
        operators: Sequence[Any],
        schedules: Sequence[Schedule],
        shape: tuple[int, ...],
        tolerance: float,
    ) -> None:
        self._start, self._duration = schedules[0].start, schedules[0].duration
        generators = Generators(operators, shape)
        course = Course(generators, [f.pieces for f in schedules], np.array([self._duration]))
        self._run = Run(generators.products, shape, course, _SHARE_OF_THE_PROPAGATOR * tolerance)

    def advance(self, state: np.ndarray, first: float, last: float) -> np.ndarray:
        """Return the state at the time ``last``, up to a phase, given that at ``first``."""
        run = self._run
        run.state[:] = state.reshape(run.state.shape)
        run.time = (first - self._start) / self._duration
        stop = min((last - self._start) / self._duration, 1.0)
        while run.time < stop:
            run.take_steps(stop, run.steps_per_call)
        return run.state.reshape(state.shape).copy()


class OpenSystem:
    """Gives the dissipator at any time, and the propagator that the system would have alone.

    Args:
        terms: The operators of H(t), each with its coefficient.
        couplings: The couplings to the baths, as ``Dissipator`` takes them.
        response: The baths' rates and shifts.
        tolerance: The error allowed in the whole run.
    """

    def __init__(
        self,
        terms: Sequence[tuple[Hermitian, Schedule]],
        couplings: np.ndarray,
        response: Response,
        tolerance: float,
    ) -> None:
        self.terms, self.couplings, self.response = terms, couplings, response
        self.tolerance = tolerance
        self.dim = terms[0][0].dim
        self._matrices = stacked([operator for operator, _ in terms]).reshape(len(terms), -1)
        self._start, self.duration = terms[0][1].start, terms[0][1].duration

    @cached_property
    def _closed(self) -> ClosedMotion:
        """What advances a propagator: as one long vector if that is quick, or else by BLAS."""
        operators = [split_trace(operator.data)[1] for operator, _ in self.terms]
        shape: tuple[int, ...] = (self.dim**2,)
        if all(isinstance(operator, SparsePauliOp) for operator in operators):
            identity = SparsePauliOp("I" * operators[0].num_qubits)
            operators = [operator ^ identity for operator in operators]
        elif self.dim <= _MAX_SPARSE_DIM:
            identity = sparse.eye_array(self.dim)
            operators = [sparse.kron(as_matrix(op), identity, format="csr") for op in operators]
        else:
            shape = (self.dim, self.dim)
        return ClosedMotion(operators, [f for _, f in self.terms], shape, self.tolerance)

    def advance(self, propagator: np.ndarray, first: float, last: float) -> np.ndarray:
        """Return the closed system's propagator at a later time, up to a phase."""
        return self._closed.advance(propagator, first, last)

    def weights(self, time: float) -> np.ndarray:
        """Return the coefficient of each term."""
        fraction = (time - self._start) / self.duration
        return np.array([schedule.polynomial(fraction) for _, schedule in self.terms])

    def dissipator(self, weights: np.ndarray) -> Dissipator:
        """Return what the baths do while the terms have these coefficients."""
        matrix = (weights @ self._matrices).reshape(self.dim, self.dim)
        return Dissipator(matrix, self.couplings, self.response)
