"""Variational inference for an operator: its lowest levels, and the weight of the rest."""

import math
from contextlib import nullcontext
from typing import Any, NamedTuple

import numpy as np

from ..._kernels.threads import one_blas_thread
from ..._progress import progress_bar
from ...algebra import Hermitian
from ...algebra.diagonalization import diagonalize
from ...algebra.operators import MAX_DENSE_DIM
from ...linalg import Levels, LevelSolver, MatrixFree, tie
from ...linalg.lanczos import BOUNDING_STEPS, Lanczos
from ...linalg.matrix_free import check_qubits
from ..qubits import OperatorState
from ..weights import log_boltzmann

TOLERANCE = 1e-7
_ALWAYS_DENSE_DIM = 1024  # up to here every level costs less than a search for the low ones
_MAX_ITERATED_SHARE = 1 / 40  # of the levels; more take longer than the dense matrix
_MAX_RANK = 512
_MAX_AMPLITUDES = 2**26
# The random vectors for the weight of the rest: 16 MB of them, within these limits.
_SAMPLED_ENTRIES = 2**21
_NUM_SAMPLES = (4, 24)
# The estimate of the rank is this much too low at times, and asking for more saves a pass.
_RANK_MARGIN = 1.15
_ONE_SAMPLE_MARGIN = 30  # far more than the estimate from one vector can be too high


class _Rest(NamedTuple):
    """Ascending energies that stand for the levels left out, and how many each stands for."""

    energies: np.ndarray
    counts: np.ndarray


def fit_operator(
    operator: Hermitian, temperature: float, num_states: int | None, tolerance: float, show: bool
) -> OperatorState:
    """Return the state of least free energy, which is made of the lowest eigenvectors."""
    if operator.dim > _ALWAYS_DENSE_DIM and not isinstance(operator.data, np.ndarray):
        check_qubits(operator.dim)
        with progress_bar(None, "Lowest levels", show) as bar, one_blas_thread():
            state = _low_rank(operator, temperature, num_states, tolerance, bar)
        if state is not None:
            return state
    with one_blas_thread() if operator.dim < _ALWAYS_DENSE_DIM else nullcontext():
        energies, vectors = diagonalize(operator.matrix)
    found = Levels(energies, vectors, 0.0, float(tie(energies[0], energies[-1])))
    nothing = _Rest(np.zeros(0), np.zeros(0))
    return _state(found, nothing, num_states or operator.dim, temperature, "dense")


def _low_rank(
    hermitian: Hermitian, temperature: float, num_states: int | None, tolerance: float, bar: Any
) -> OperatorState | None:
    """Grow the rank until little weight is missing. Return None if all levels would cost less."""
    can_be_dense = hermitian.dim <= MAX_DENSE_DIM
    limit = min(_MAX_RANK, _MAX_AMPLITUDES // hermitian.dim)
    if can_be_dense:
        limit = int(_MAX_ITERATED_SHARE * hermitian.dim)
    if num_states and can_be_dense and num_states > limit:
        return None
    solver = LevelSolver([hermitian])
    operator = solver.operators[0]
    if num_states or not temperature:
        found = solver.solve([1], num_states or 1, whole=not num_states, report=bar.update)
        rest = _estimate_rest(operator, temperature, found, bar)
        return _state(found, rest, len(found.energies), temperature, "matrix-free")

    if _is_surely_hot(hermitian, temperature, limit, tolerance):
        if can_be_dense:
            return None
        raise _too_hot(temperature, f"over {limit}", tolerance, limit)
    found = Levels(np.zeros(0), np.zeros((operator.dim, 0)), 0.0, 0.0)
    if operator.dim > _SAMPLED_ENTRIES // _NUM_SAMPLES[0]:  # Each sample is slow, so try one first.
        glance = _estimate_rest(operator, temperature, found, bar, num_samples=1)
        needed = round(glance.counts[_tails(found, glance, temperature)[:-1] > tolerance].sum())
        if needed > _ONE_SAMPLE_MARGIN * limit:
            raise _too_hot(temperature, f"about {needed:,}", tolerance, limit)
    while True:
        known = len(found.energies)
        rest = _estimate_rest(operator, temperature, found, bar)
        tails = _tails(found, rest, temperature)[known:]
        if known and tails[0] <= tolerance:
            return _state(found, rest, known, temperature, "matrix-free")
        needed = known + round(rest.counts[tails[:-1] > tolerance].sum())
        if needed > limit or known >= limit:
            if can_be_dense:
                return None
            raise _too_hot(temperature, f"about {needed:,}", tolerance, limit)
        # Before a wide gap, a margin could draw in a huge multiplet that has no weight.
        nearly_needed = known + rest.counts[tails[:-1] > tolerance / 100].sum()
        if needed > 4 and nearly_needed > _RANK_MARGIN * needed:
            count = min(int(_RANK_MARGIN * needed) + 1, limit)
        else:
            count = known + max((needed - known) // 2, 1)
        del found  # to make room for the next
        found = solver.solve([1], count, report=bar.update)


def _estimate_rest(
    operator: MatrixFree, temperature: float, found: Levels, bar: Any, num_samples: int = 0
) -> _Rest:
    """Estimate the levels outside those found, by Lanczos quadrature from random vectors."""
    if not temperature and found.is_whole:
        return _Rest(np.zeros(0), np.zeros(0))
    num_samples = num_samples or int(np.clip(_SAMPLED_ENTRIES // operator.dim, *_NUM_SAMPLES))
    rng = np.random.default_rng(0)
    energies, counts = [], []
    for _ in range(num_samples):
        vector = 2.0 * rng.integers(2, size=operator.dim, dtype=np.int8) - 1
        vector = vector - found.vectors @ (vector @ found.vectors).conj()
        run = Lanczos(operator, vector).extend(BOUNDING_STEPS)
        width = np.ptp(run.quadrature().nodes)
        # A polynomial of twice this degree matches exp(−H/T) to a small part of one level's weight.
        steps = 12 + math.sqrt(6 * width / max(temperature, 1e-3 * width, 1e-300))
        rule = run.extend(int(steps) - BOUNDING_STEPS).quadrature()
        energies.append(rule.nodes)
        counts.append(rule.weights * np.vdot(vector, vector).real / num_samples)
        bar.update()
    nodes = np.concatenate(energies)
    if len(found.energies):  # Rounding brings back traces of the levels that were removed.
        nodes = np.maximum(nodes, found.energies[-1] + (2 * found.tie if found.is_whole else 0))
    order = np.argsort(nodes)
    return _Rest(nodes[order], np.concatenate(counts)[order] + np.finfo(float).tiny)


def _tails(found: Levels, rest: _Rest, temperature: float) -> np.ndarray:
    """Return the weight from each level on, first of those found and then of the rest; then 0."""
    energies = np.append(found.energies, rest.energies)
    counts = np.append(np.ones(len(found.energies)), rest.counts)
    weights = counts * np.exp(log_boltzmann(energies, temperature, found.tie))
    return np.append(np.cumsum(weights[::-1])[::-1] / weights.sum(), 0)


def _state(found: Levels, rest: _Rest, kept: int, temperature: float, method: str) -> OperatorState:
    """Return the thermal state on the first levels that were found."""
    omitted = np.append(found.energies[kept:], rest.energies)
    counts = np.append(np.ones(len(found.energies) - kept), rest.counts)
    return OperatorState(
        temperature=temperature,
        levels=found.energies[:kept],
        log_probabilities=log_boltzmann(found.energies[:kept], temperature, found.tie),
        vectors=found.vectors if kept == len(found.energies) else found.vectors[:, :kept].copy(),
        method=method,
        missing_weight=float(_tails(found, rest, temperature)[kept]),
        level_errors=np.full(kept, found.residual or _rounding_error(found.energies)),
        resolution=found.tie,
        omitted_levels=omitted if len(omitted) else None,
        omitted_counts=counts if len(omitted) else None,
    )


def _rounding_error(energies: np.ndarray) -> float:
    """Return a generous bound on LAPACK's error in any level."""
    return 1e-13 * float(abs(energies).max())


def _is_surely_hot(hermitian: Hermitian, temperature: float, rank: int, tolerance: float) -> bool:
    """Tell, with no product, whether this rank must leave out more than the tolerance."""
    # No level lies further below the mean than the sum of the Pauli coefficients. That bounds the
    # kept weight from above and, by Jensen's inequality, the rest from below.
    if not hermitian.is_pauli_sum:
        return False
    terms = hermitian.paulis
    is_traceless = (terms.paulis.x | terms.paulis.z).any(axis=1)
    depth = abs(terms.coeffs[is_traceless]).sum()
    num_others = hermitian.dim - rank
    entropy_needed = np.log(num_others / rank * (1 / tolerance - 1))
    return depth * hermitian.dim / num_others < temperature * entropy_needed


def _too_hot(temperature: float, needed: str, tolerance: float, limit: int) -> ValueError:
    return ValueError(
        f"temperature={temperature:g} is too high for a state of low rank: it takes {needed} "
        f"levels to leave a weight of {tolerance:g}, and the limit at this size is {limit}. "
        "thermodynamics(operator, temperatures) gives thermal averages at any temperature. For "
        "the state itself, lower the temperature, raise tolerance, or fix num_states."
    )
