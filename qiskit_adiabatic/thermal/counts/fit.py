"""Quantum maximum likelihood for counts: a Gibbs state of given terms, or a state of low rank."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from qiskit.quantum_info import SparsePauliOp

from ... import _checks
from ..._kernels.threads import one_blas_thread
from ..._progress import ProgressBar, progress_bar
from ...algebra import OperatorLike
from ...exceptions import AccuracyWarning, SamplingWarning, warn
from ...linalg.degeneracy import tie
from ..weights import log_boltzmann
from .gibbs import fit_gibbs, names_of
from .likelihood import SIGNIFICANCE, Likelihood
from .low_rank import MAX_TOMOGRAPHY_QUBITS, fit_low_rank, num_parameters
from .measurements import Measurements
from .state import LearnedGibbsState, MeasuredState
from .strings import read_terms

# Weights are exponential in c/T, so past an error this large the likelihood is flat on one side.
_LARGEST_ERROR = 1.0
_NUM_NAMED_STRINGS = 5


def fit_counts(
    data: Measurements,
    terms: OperatorLike | Sequence[OperatorLike] | None = None,
    temperature: float | None = None,
    num_states: int | None = None,
    seed: Any = None,
    progress: bool = True,
) -> MeasuredState:
    """Return the state that makes the counts most likely. The arguments are ``fit_qml``'s."""
    temperature = _checks.positive(1.0 if temperature is None else temperature, "temperature")
    if terms is not None and num_states is not None:
        raise TypeError("num_states applies only without terms; a Gibbs state has full rank.")
    with one_blas_thread(), progress_bar(None, "Likelihood", progress) as bar:
        if terms is None:
            state = _low_rank_state(data, temperature, num_states, seed, bar)
        else:
            state = _gibbs_state(data, read_terms(terms), temperature, bar)
    if state.p_value < SIGNIFICANCE:
        missed = ", ".join(state.misfit_terms[:_NUM_NAMED_STRINGS])
        where = f" It misses the means of {missed}." if missed else ""
        remedy = "raise num_states" if terms is None else "add terms"
        warn(
            f"The fitted state does not explain the counts (p_value = {state.p_value:.1g}).{where} "
            f"Check the readout errors, or {remedy}.",
            AccuracyWarning,
        )
    return state


def _gibbs_state(
    data: Measurements, terms: list[SparsePauliOp], temperature: float, bar: ProgressBar
) -> LearnedGibbsState:
    """Return the most likely Gibbs state of the terms."""
    if terms[0].num_qubits != data.num_qubits:
        raise ValueError(f"terms must act on {data.num_qubits} qubits, got {terms[0].num_qubits}.")
    likelihood = Likelihood(data)
    fit = fit_gibbs(likelihood, terms, bar)
    errors = np.sqrt(fit.covariance.diagonal())
    is_unbounded = errors * fit.sizes > _LARGEST_ERROR
    if is_unbounded.any():
        warn(
            f"The state is too cold, or the shots too few, to fix the coefficients of "
            f"{names_of(terms, is_unbounded)}. Their errors are infinite; the state itself holds.",
            SamplingWarning,
        )
    log_p = log_boltzmann(fit.levels, temperature=1)
    rho = (fit.vectors * np.exp(log_p)) @ fit.vectors.conj().T
    agreement = likelihood.agreement(rho, num_parameters=int(np.sum(~is_unbounded)))
    coefficients = temperature * fit.exponents
    hamiltonian: Counter = Counter()
    for term, coefficient in zip(terms, coefficients.tolist(), strict=True):
        for label, weight in term.to_list():
            hamiltonian[label] += coefficient * float(weight.real)
    levels = temperature * fit.levels
    return LearnedGibbsState(
        temperature=temperature,
        levels=levels,
        log_probabilities=log_p,
        vectors=fit.vectors,
        method="QML",
        resolution=float(tie(levels[0], levels[-1])),
        p_value=agreement.p_value,
        misfit_terms=agreement.misfit_terms,
        coefficients=coefficients,
        coefficient_errors=np.where(is_unbounded, np.inf, temperature * errors),
        coefficient_covariance=temperature**2 * fit.covariance,
        hamiltonian_terms=tuple(hamiltonian.items()),
    )


def _low_rank_state(
    data: Measurements, temperature: float, num_states: int | None, seed: Any, bar: ProgressBar
) -> MeasuredState:
    """Return the most likely state of a low rank, whose levels are −T ln p above the lowest."""
    what, remedy = "The number of qubits", "Give the terms of a Hamiltonian."
    _checks.within_limit(data.num_qubits, MAX_TOMOGRAPHY_QUBITS, what, remedy)
    likelihood = Likelihood(data)
    if num_states is not None:
        num_states = _checks.integer(num_states, "num_states", 1, likelihood.dim)
    fit = fit_low_rank(likelihood, num_states, np.random.default_rng(seed), bar)
    vectors, amplitudes, _ = np.linalg.svd(fit.root, full_matrices=False)
    # Weights within the noise rest against zero, so their parameters are not free to fit it.
    noise = np.sqrt(likelihood.dim / data.num_shots)
    free_rank = max(int(np.sum(amplitudes**2 > noise)), 1)
    agreement = likelihood.agreement(fit.rho, num_parameters(likelihood.dim, free_rank))
    log_p = 2 * np.log(np.maximum(amplitudes, np.finfo(float).eps))
    return MeasuredState(
        temperature=temperature,
        levels=temperature * (log_p[0] - log_p),
        log_probabilities=log_p,
        vectors=vectors,
        method="QML",
        p_value=agreement.p_value,
        misfit_terms=agreement.misfit_terms,
    )
