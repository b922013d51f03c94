"""Variational inference for an operator: its lowest levels, and the weight of the rest."""

import numpy as np

from ...algebra import Hermitian
from ...algebra.operators import MAX_DENSE_DIM
from ...linalg.eigensolver import Levels, lowest_levels
from ...linalg.matrix_free import MatrixFree, check_qubits
from ..qubits import OperatorState
from .gibbs import diagonalize, log_boltzmann, resolution

TOLERANCE = 1e-7
_DENSE_DIM = 1024  # up to here every level costs less than a search for the low ones
_MAX_RANK, _MAX_AMPLITUDES = 512, 2**26


def _rest(operator: MatrixFree, temperature: float, found: Levels | None) -> tuple[np.ndarray, ...]:
    """Estimate the levels outside those found, by Lanczos quadrature from random vectors.

    Returns:
        Ascending energies, and how many levels each stands for.
    """
    low, high = operator.bounds
    # A polynomial of this degree matches exp(−H/T) to a small part of one level's weight.
    steps = 12 + np.sqrt(6 * (high - low) / max(temperature, 1e-3 * (high - low)))
    rng, samples = np.random.default_rng(0), []
    for _ in range(int(np.clip(2**21 // operator.dim, 4, 24))):
        vector = rng.integers(2, size=operator.dim) * 2.0 - 1
        if found:
            vector = vector - found.vectors @ (vector @ found.vectors).conj()
        samples.append(operator.quadrature(vector, int(steps)))
    energies, counts = np.concatenate(samples, axis=1)
    if found:
        energies = np.maximum(energies, found.energies[-1] + 2 * found.tie)
    order = np.argsort(energies)
    return energies[order], counts[order] / len(samples) + 1e-300


def _is_surely_hot(hermitian: Hermitian, temperature: float, rank: int, tolerance: float) -> bool:
    """Tell, with no product, whether this rank must leave out more than the tolerance.

    No level lies further below the mean than the sum of the Pauli coefficients. That bounds the
    kept weight from above and, by Jensen's inequality, the rest from below.
    """
    if not hermitian.is_pauli_sum:
        return False
    terms, rest = hermitian.paulis, hermitian.dim - rank
    depth = abs(terms.coeffs[(terms.paulis.x | terms.paulis.z).any(axis=1)]).sum()
    return depth * hermitian.dim / rest < temperature * np.log(rest / rank * (1 / tolerance - 1))


def _too_hot(temperature: float, needed: str, tolerance: float, limit: int) -> ValueError:
    return ValueError(
        f"temperature={temperature:g} is too high for a state of low rank: it takes {needed} "
        f"levels to leave a weight of {tolerance:g}, and the limit at this size is {limit}. "
        "Lower the temperature, raise tolerance, or fix num_states."
    )


def _low_rank(
    hermitian: Hermitian, temperature: float, num_states: int | None, tolerance: float, show: bool
) -> OperatorState | None:
    """Grow the rank until little weight is missing. Return None if all levels would cost less."""
    check_qubits(dim := hermitian.dim)
    limit = dim // 40 if dim <= MAX_DENSE_DIM else min(_MAX_RANK, _MAX_AMPLITUDES // dim)
    count, known = num_states or int(not temperature), np.zeros(0)
    if dim <= MAX_DENSE_DIM and count > limit:
        return None
    if not num_states and _is_surely_hot(hermitian, temperature, limit, tolerance):
        if dim <= MAX_DENSE_DIM:
            return None
        raise _too_hot(temperature, f"over {limit}", tolerance, limit)
    operator, found = MatrixFree(hermitian), None
    while True:
        if count:  # otherwise the first pass only estimates the rank
            start = found.vectors if found else None
            found = lowest_levels(operator, count, start=start, progress=show)
            known = found.energies
        energies, counts = _rest(operator, temperature, found) if temperature else (known[:0],) * 2
        log_p = log_boltzmann(np.append(known, energies), temperature, found.tie if found else 0)
        weights = np.exp(log_p) * np.append(np.ones(len(known)), counts)
        tails = np.append(np.cumsum(weights[::-1])[::-1] / weights.sum(), 0)
        kept = num_states or len(known)
        if found and (num_states or tails[kept] <= tolerance):
            return OperatorState(
                temperature=temperature,
                levels=known[:kept],
                log_probabilities=log_boltzmann(known[:kept], temperature, found.tie),
                vectors=found.vectors[:, :kept],
                method="matrix-free",
                missing_weight=float(tails[kept]),
                level_errors=np.full(kept, found.residual),
            )
        needed = len(known) + round(counts[tails[len(known) : -1] > tolerance].sum())
        if needed > limit or len(known) >= limit:
            if dim <= MAX_DENSE_DIM:
                return None
            raise _too_hot(temperature, f"about {needed:,}", tolerance, limit)
        # A margin saves a pass, but before a wide gap it could draw in a huge multiplet.
        beyond = len(known) + counts[tails[len(known) : -1] > tolerance / 100].sum()
        if needed > 4 and beyond > 1.15 * needed:
            count = min(int(1.15 * needed) + 1, limit)
        else:
            count = len(known) + max((needed - len(known)) // 2, 1)


def fit_operator(
    operator: Hermitian, temperature: float, num_states: int | None, tolerance: float, show: bool
) -> OperatorState:
    """Return the state of least free energy, which is made of the lowest eigenvectors."""
    is_large = operator.dim > _DENSE_DIM and not isinstance(operator.data, np.ndarray)
    if is_large and (state := _low_rank(operator, temperature, num_states, tolerance, show)):
        return state
    levels, vectors = diagonalize(operator)
    count, tie = num_states or operator.dim, resolution(levels)
    return OperatorState(
        temperature=temperature,
        levels=levels[:count],
        log_probabilities=log_boltzmann(levels[:count], temperature, tie),
        vectors=np.ascontiguousarray(vectors[:, :count]),
        method="dense",
        missing_weight=float(np.exp(log_boltzmann(levels, temperature, tie)[count:]).sum()),
        level_errors=np.full(count, tie),
    )
