"""The states that are learned from counts."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from qiskit.quantum_info import SparsePauliOp

from ..qubits import QubitState
from ..results import VariationalState


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class MeasuredState(QubitState):
    """A state that :func:`fit_qml` has learned from :class:`Measurements`.

    Attributes:
        p_value: The goodness of fit: the chance that counts from this very state fit as badly.
            A tiny one means a missing term, too low a rank, or wrong readout errors.
        misfit_terms: The Pauli strings whose measured means the state clearly misses, the worst
            first. A missing term is usually the first of them.

    >>> from qiskit_adiabatic.thermal import Measurements, fit_qml
    >>> fair = {"0": 500, "1": 500}
    >>> state = fit_qml(Measurements({"X": {"0": 1000}, "Y": fair, "Z": fair}))
    >>> state.num_states, round(state.expectation("X"), 3)
    (1, 1.0)
    """

    p_value: float
    misfit_terms: tuple[str, ...]

    def _describe_fit(self) -> str:
        return f"p_value={self.p_value:.2g}"

    @classmethod
    def _from_record(cls, record: dict[str, Any]) -> Self:
        return super()._from_record(record | {"misfit_terms": tuple(record["misfit_terms"])})


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class LearnedGibbsState(MeasuredState, VariationalState):
    """The Gibbs state of H = Σ c_k A_k whose coefficients make the counts most likely.

    Counts fix only c/T, so the coefficients are in the units of the ``temperature`` that was given.

    Attributes:
        coefficients: The c_k, in the order of the terms.
        coefficient_errors: Their standard errors; infinite where the counts set no upper bound.
        coefficient_covariance: Their covariance matrix.
        hamiltonian_terms: H, as pairs of a Pauli label and a number.

    >>> from qiskit_adiabatic.thermal import Measurements, fit_qml
    >>> state = fit_qml(Measurements({"Z": {"0": 1192, "1": 8808}}), terms=["Z"], temperature=1)
    >>> state.coefficients.round(2), state.coefficient_errors.round(2)
    (array([1.]), array([0.02]))
    """

    coefficients: np.ndarray
    coefficient_errors: np.ndarray
    coefficient_covariance: np.ndarray
    hamiltonian_terms: tuple[tuple[str, float], ...]

    @property
    def hamiltonian(self) -> SparsePauliOp:
        """The learned H."""
        return SparsePauliOp.from_list(self.hamiltonian_terms)

    @classmethod
    def _from_record(cls, record: dict[str, Any]) -> Self:
        terms = tuple(map(tuple, record["hamiltonian_terms"]))
        return super()._from_record(record | {"hamiltonian_terms": terms})
