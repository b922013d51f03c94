"""The most likely state of the form ρ ∝ exp(−Σ θ_k A_k), and the covariance of the θ_k."""

from dataclasses import dataclass

import numpy as np
from qiskit.quantum_info import SparsePauliOp
from scipy import sparse
from scipy.special import exprel

from ... import _checks
from ..._lbfgs import Stall, lbfgs
from ..._progress import ProgressBar
from ...algebra.diagonalization import diagonalize
from ..weights import log_boltzmann
from . import strings
from .likelihood import Likelihood

MAX_JACOBIAN = 2**27  # terms times bases times outcomes
# A Gaussian prior of this width on θ, for terms of unit size, keeps it finite for a pure state.
# It moves θ by θ(σ/30)², where σ is the error: far less than σ.
_PRIOR_WIDTH = 30.0
# The search ends once Newton's step, squared in units of the errors, is below this.
_CONVERGED = 1e-3
_MAX_ROUNDS = 30
_ITERATIONS_PER_ROUND = 40
_DEPENDENT = 1e-10


@dataclass(frozen=True)
class GibbsFit:
    """The maximum of the likelihood.

    Attributes:
        exponents: The θ_k.
        covariance: Their covariance, the inverse of Fisher's information.
        sizes: The root mean square eigenvalue of each term.
        levels: The eigenvalues of Σ θ_k A_k, ascending.
        vectors: Its eigenvectors, as columns.
    """

    exponents: np.ndarray
    covariance: np.ndarray
    sizes: np.ndarray
    levels: np.ndarray
    vectors: np.ndarray


class _Exponential:
    """The state exp(−K)/Z of one matrix K, and how it changes with K."""

    def __init__(self, matrix: np.ndarray) -> None:
        self.levels, self.vectors = diagonalize(matrix)
        self._weights = np.exp(log_boltzmann(self.levels, temperature=1))
        self.rho = (self.vectors * self._weights) @ self.vectors.conj().T
        # The divided differences (p_m − p_n)/(K_n − K_m), in a form that is safe for equal levels.
        distances = abs(self.levels[:, None] - self.levels)
        self._differences = np.maximum.outer(self._weights, self._weights) * exprel(-distances)

    def response(self, change: np.ndarray | sparse.sparray) -> np.ndarray:
        """Return dρ for a change dK. The map is its own adjoint, so it pulls gradients back."""
        in_eigenbasis = self.vectors.conj().T @ (change @ self.vectors)
        mean = self._weights @ in_eigenbasis.diagonal().real
        response = mean * np.diag(self._weights) - self._differences * in_eigenbasis
        return self.vectors @ response @ self.vectors.conj().T


def fit_gibbs(likelihood: Likelihood, terms: list[SparsePauliOp], bar: ProgressBar) -> GibbsFit:
    """Maximise the likelihood by L-BFGS, in coordinates that Fisher's information makes round.

    Args:
        likelihood: The counts.
        terms: The operators A_k.
        bar: Counts the diagonalisations and the terms' responses.

    Returns:
        The fit.

    Raises:
        RuntimeError: If the search does not converge.
    """
    size = len(terms) * likelihood.counts.size
    _checks.within_limit(size, MAX_JACOBIAN, "Terms times bases times outcomes", "Use fewer.")
    table = _table_of(terms)
    # At infinite temperature, each shot that measures a string brings one unit of information.
    shots = np.broadcast_to(likelihood.shots, likelihood.places.shape)
    shots_by_string = np.bincount(likelihood.places.ravel(), shots.ravel(), table.shape[1])
    shots_by_string[0] = 0
    _check_determined(table, shots_by_string > 0, terms)
    sizes = np.sqrt((table**2)[:, 1:].sum(axis=1))
    prior = (sizes / _PRIOR_WIDTH) ** 2
    information = (table * shots_by_string @ table.T).toarray()

    def evaluate(exponents: np.ndarray) -> tuple[float, np.ndarray, _Exponential]:
        bar.update()
        state = _Exponential(strings.weighted_sum(exponents @ table))
        loss, by_rho = likelihood.loss(state.rho)
        gradient = table @ strings.traces(state.response(by_rho))
        return loss + prior @ exponents**2 / 2, gradient + prior * exponents, state

    def descend(start: np.ndarray, covariance: np.ndarray) -> np.ndarray:
        whitening = np.linalg.cholesky(covariance)

        def objective(step: np.ndarray) -> tuple[float, np.ndarray]:
            loss, gradient, _ = evaluate(start + whitening @ step)
            return loss, gradient @ whitening

        step = lbfgs(
            objective,
            np.zeros(len(start)),
            max_iterations=_ITERATIONS_PER_ROUND,
            memory=_ITERATIONS_PER_ROUND,
            stall=Stall(2, absolute=_CONVERGED / 100),
        )
        return start + whitening @ step.values

    exponents = np.zeros(len(terms))
    covariance = _inverse(information + np.diag(prior))
    for _ in range(_MAX_ROUNDS):
        exponents = descend(exponents, covariance)
        _, gradient, state = evaluate(exponents)
        covariance = _inverse(_information(likelihood, state, terms, bar) + np.diag(prior))
        if gradient @ covariance @ gradient < _CONVERGED:
            return GibbsFit(exponents, covariance, sizes, state.levels, state.vectors)
    raise RuntimeError("The likelihood has no clear maximum. Use fewer terms, or more shots.")


def _table_of(terms: list[SparsePauliOp]) -> sparse.csr_array:
    """Return the coefficients of each term's strings, as one row of a table."""
    coefficients = np.concatenate([term.coeffs.real for term in terms])
    places = np.concatenate([strings.places_of(term) for term in terms])
    starts = np.cumsum([0, *map(len, terms)])
    return sparse.csr_array((coefficients, places, starts), (len(terms), 4 ** terms[0].num_qubits))


def _check_determined(
    table: sparse.csr_array, is_measured: np.ndarray, terms: list[SparsePauliOp]
) -> None:
    """Refuse terms of which some combination holds no string that a basis measures."""
    overlaps = (table * is_measured @ table.T).toarray()
    norms = np.sqrt(overlaps.diagonal())
    norms[norms == 0] = 1
    weights, combinations = np.linalg.eigh(overlaps / np.outer(norms, norms))
    is_lost = np.sum(combinations[:, weights < _DEPENDENT] ** 2, axis=1) > _DEPENDENT
    if is_lost.any():
        raise ValueError(
            f"The bases cannot determine the coefficients of {names_of(terms, is_lost)}. Either no "
            "basis measures such a term, or it repeats others or the identity. Leave it out, or "
            "take the bases from measurement_circuits."
        )


def names_of(terms: list[SparsePauliOp], chosen: np.ndarray) -> str:
    """Return the labels of some terms for a message; a sum goes by its place in the list."""
    return ", ".join(
        terms[index].paulis[0].to_label() if len(terms[index]) == 1 else f"terms[{index}]"
        for index in np.flatnonzero(chosen)
    )


def _information(
    likelihood: Likelihood, state: _Exponential, terms: list[SparsePauliOp], bar: ProgressBar
) -> np.ndarray:
    """Return Fisher's information Σ N (∂p/∂θ_k)(∂p/∂θ_l)/p."""
    scales = np.sqrt(likelihood.information_weights(state.rho))
    jacobian = np.empty((len(terms), scales.size))
    for row, term in zip(jacobian, terms, strict=True):
        change = state.response(term.to_matrix(sparse=True, force_serial=True))
        row[:] = (scales * likelihood.probabilities(change)).ravel()
        bar.update()
    return jacobian @ jacobian.T


def _inverse(information: np.ndarray) -> np.ndarray:
    """Return the inverse of a positive matrix, exactly symmetric."""
    root = np.linalg.inv(np.linalg.cholesky(information))
    return root.T @ root
