"""A Hamiltonian and its baths, small enough to be held as matrices."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from qiskit.quantum_info import SparsePauliOp
from scipy import sparse

from ....algebra import Hermitian
from ...equations.davies import Dissipator, Response, stacked
from ...equations.liouvillian import as_matrix
from ...systems.schedules import Schedule
from ...systems.terms import split_trace
from ..taylor.generators import Generators
from ..taylor.stepper import Course, Run

_SHARE_OF_THE_PROPAGATOR = 0.1  # of the tolerance
_MAX_SPARSE_DIM = 24  # up to here the sparse kernel beats a call of BLAS from Python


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
    def _closed_run(self) -> Run:
        """What advances a propagator: as one long vector if that is quick, or else by BLAS."""
        operators = [split_trace(operator.data)[1] for operator, _ in self.terms]
        if all(isinstance(operator, SparsePauliOp) for operator in operators):
            identity = SparsePauliOp("I" * operators[0].num_qubits)
            generators = Generators([op ^ identity for op in operators], (self.dim**2,))
        elif self.dim <= _MAX_SPARSE_DIM:
            identity = sparse.eye_array(self.dim)
            widened = [sparse.kron(as_matrix(op), identity, format="csr") for op in operators]
            generators = Generators(widened, (self.dim**2,))
        else:
            generators = Generators(operators, (self.dim, self.dim))
        pieces = [schedule.pieces for _, schedule in self.terms]
        course = Course(generators, pieces, np.array([self.duration]))
        tolerance = _SHARE_OF_THE_PROPAGATOR * self.tolerance
        return Run(generators.products, generators.shape, course, tolerance)

    def advance(self, propagator: np.ndarray, first: float, last: float) -> np.ndarray:
        """Return the closed system's propagator at a later time, up to a phase."""
        run = self._closed_run
        run.state[:] = propagator.reshape(run.state.shape)
        run.time = (first - self._start) / self.duration
        stop = min((last - self._start) / self.duration, 1.0)
        while run.time < stop:
            run.take_steps(stop, run.steps_per_call)
        return run.state.reshape(propagator.shape).copy()

    def weights(self, time: float) -> np.ndarray:
        """Return the coefficient of each term."""
        fraction = (time - self._start) / self.duration
        return np.array([schedule.polynomial(fraction) for _, schedule in self.terms])

    def dissipator(self, weights: np.ndarray) -> Dissipator:
        """Return what the baths do while the terms have these coefficients."""
        matrix = (weights @ self._matrices).reshape(self.dim, self.dim)
        return Dissipator(matrix, self.couplings, self.response)
