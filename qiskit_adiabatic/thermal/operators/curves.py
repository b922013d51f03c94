"""Thermal averages of an operator at many temperatures, with errors that meet a tolerance.

Small symmetry sectors are diagonalised, and the others are sampled in rounds. After each round the
scatter of the samples gives the errors, and more work goes where it lowers them most.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ... import _checks
from ..._jobs import run_jobs
from ..._kernels.threads import one_blas_thread
from ..._progress import progress_bar
from ...algebra import Hermitian
from ...algebra.operators import MAX_DENSE_DIM
from ...algebra.paulis import masks_of
from ...exceptions import AccuracyWarning, warn
from ...linalg import MatrixFree, Sector, Symmetries, tie
from ...linalg.matrix_free import check_qubits
from .averages import (
    ENTROPY,
    FREE_ENERGY,
    HEAT_CAPACITY,
    NUM_QUANTITIES,
    TraceRule,
    averages,
    boltzmann_sums,
    joined,
)
from .estimates import TraceEstimate, estimate
from .planning import (
    MAX_SAMPLES,
    ROUND,
    SamplingPlan,
    first_plans,
    further_plans,
    predicted_variances,
)
from .quadrature import Goal
from .traces import Job, SectorTrace, System, run_job, survey

MAX_QUBITS = 26
TOLERANCE = 4e-3  # Plans aim lower, so three standard errors are about 1% of a curve's peak.

_ALWAYS_EXACT_DIM = 700  # a sector that LAPACK solves in the time of a first round
_MAX_WORKING_ENTRIES = 2**30  # 8 GB
# Each job finds the low vectors again, so it must run enough random ones to repay that.
_MIN_SAMPLES_PER_JOB = 64
_SAMPLES_PER_LOW_VECTOR = 6
# Of the allowed error: the share for each quadrature, and for the faint traces of low levels that
# a quadrature may stop before meeting.
_QUADRATURE_SHARE = 0.03
_UNSEEN_SHARE = 1e-3
_ROUNDING = 1e-13  # relative, in every result
_DIAGONALISE = SamplingPlan(basis_size=0, num_samples=0)


class OperatorCurves(NamedTuple):
    """Rows of F, E, S, C and each observable, by temperature; their standard errors; the method."""

    values: np.ndarray
    errors: np.ndarray
    method: str


def operator_curves(
    operator: Hermitian,
    temperatures: np.ndarray,
    observables: Sequence[Hermitian],
    *,
    tolerance: float | None = None,
    seed: Any = None,
    n_jobs: int | None = None,
    progress: bool = True,
) -> OperatorCurves:
    """Return the averages of ρ = exp(−H/T)/Z.

    Args:
        operator: H.
        temperatures: One or more, from zero up.
        observables: Operators of the same size, which need not commute with H.
        tolerance: The standard error to reach, as a share of each curve's scale.
        seed: The seed of the random vectors.
        n_jobs: The number of joblib workers.
        progress: Whether a long run shows a bar.

    Returns:
        The curves and their errors.

    Raises:
        ValueError: If the system is too large, or an observable has another size.
    """
    check_qubits(operator.dim, MAX_QUBITS, "a thermal trace")
    tolerance = TOLERANCE if tolerance is None else _checks.positive(tolerance, "tolerance")
    for k, observable in enumerate(observables):
        if observable.dim != operator.dim:
            raise ValueError(
                f"observables[{k}] must have {operator.dim} levels, got {observable.dim}."
            )
    system = System(_as_linear(operator), [_as_linear(each) for each in observables])
    sizes = np.array([_typical_size(each) for each in observables])
    with progress_bar(0, "Thermal traces", progress) as bar, one_blas_thread():
        sampler = _TraceSampler(system, temperatures, sizes, tolerance, seed, n_jobs, bar)
        values, errors = sampler.run()
    for row in ENTROPY, HEAT_CAPACITY:  # Noise must not make them negative.
        values[row] = values[row].clip(0)
    return OperatorCurves(values, errors, "exact" if sampler.is_exact else "lanczos")


def _as_linear(operator: Hermitian) -> MatrixFree:
    data = masks_of(operator.data) if operator.is_pauli_sum else operator.data
    return MatrixFree(data, operator.dim)


def _typical_size(observable: Hermitian) -> float:
    """Return the root mean square of an operator's eigenvalues, or 1 if they are all zero."""
    if observable.is_pauli_sum:
        return float(np.linalg.norm(observable.data.coeffs)) or 1.0
    entries = observable.data.data if sparse.issparse(observable.data) else observable.data
    return float(np.linalg.norm(entries)) / math.sqrt(observable.dim) or 1.0


def _check_memory(sector: Sector, num_observables: int) -> None:
    batch = 1 if sector.num_ones is None else ROUND
    _checks.within_limit(
        sector.dim * batch * (3 + num_observables),
        _MAX_WORKING_ENTRIES,
        "The number of entries in the vectors of one sector",
        "Use fewer observables at a time, or fewer qubits.",
    )


class _TraceSampler:
    """Surveys the sectors, and runs rounds of jobs until the errors meet the tolerance."""

    def __init__(
        self,
        system: System,
        temperatures: np.ndarray,
        sizes: np.ndarray,
        tolerance: float,
        seed: Any,
        n_jobs: int | None,
        bar: Any,
    ) -> None:
        self._system = system
        self._temperatures = temperatures
        self._observable_sizes = sizes
        self._tolerance = tolerance
        self._rng = np.random.default_rng(seed)
        self._n_jobs = n_jobs
        self._bar = bar

        hamiltonian = system.hamiltonian
        sectors = sorted(Symmetries([hamiltonian]).sectors(), key=lambda sector: -sector.dim)
        _check_memory(sectors[0], len(sizes))
        all_exact = hamiltonian.dim <= MAX_DENSE_DIM or isinstance(hamiltonian.data, np.ndarray)
        arguments = [(system, each, all_exact or each.dim <= _ALWAYS_EXACT_DIM) for each in sectors]
        surveys = self._map(survey, arguments)
        self._traces = [SectorTrace(*pair) for pair in zip(sectors, surveys, strict=True)]
        self._low = min(each.rule.energies[0] for each in surveys)
        self._high = max(each.high for each in surveys)
        self._resolution = float(tie(self._low, self._high))

    @property
    def is_exact(self) -> bool:
        """Whether every sector was diagonalised."""
        return not self._sampled()

    def run(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the averages and their errors."""
        values, plans = self._rough_values_and_plans()
        if any(plan.num_samples > MAX_SAMPLES for plan in plans.values()):
            raise ValueError(
                f"tolerance={self._tolerance:g} would take about "
                f"{max(plan.num_samples for plan in plans.values()):,} random vectors in a sector, "
                f"and the limit is {MAX_SAMPLES:,}. Errors fall as their square root; raise it."
            )
        while True:
            self._carry_out(plans, values)
            found = estimate(self._traces, self._temperatures, self._resolution)
            values = found.values
            errors = self._errors(found)
            allowed = self._allowed_errors(values)
            fails = errors > allowed
            if self.is_exact or not fails.any():
                return values, errors
            variances = found.variances[:, fails] / allowed[fails] ** 2
            plans = self._worth_sampling(dict(enumerate(further_plans(self._traces, variances))))
            if self._is_stuck(plans):
                warn(
                    f"The errors are up to {(errors / allowed).max():.2g} times the tolerance, "
                    f"which {MAX_SAMPLES:,} random vectors in a sector would not reach. Raise it.",
                    AccuracyWarning,
                )
                return values, errors

    def _sampled(self) -> list[int]:
        return [i for i, trace in enumerate(self._traces) if not trace.survey.is_exact]

    def _rough_values_and_plans(self) -> tuple[np.ndarray, dict[int, SamplingPlan]]:
        """Return what the surveys suggest: the averages, with zero for observables, and plans."""
        temperatures = self._temperatures
        rules = [
            TraceRule(
                trace.survey.rule.energies, len(trace.sector.copies) * trace.survey.rule.weights[:1]
            )
            for trace in self._traces
        ]
        total = boltzmann_sums(joined(rules), temperatures, self._low, self._resolution)
        values = averages(total, temperatures, self._low)
        values = np.pad(values, [(0, len(self._observable_sizes)), (0, 0)])
        for_observables = np.full(len(temperatures), self._tolerance)
        allowed = np.vstack([self._allowed_errors(values)[:NUM_QUANTITIES], for_observables])
        sampled = [self._traces[i] for i in self._sampled()]
        variances = [
            predicted_variances(trace, total, temperatures, self._low, self._resolution, allowed)
            for trace in sampled
        ]
        plans = first_plans([trace.sector.dim for trace in sampled], variances)
        return values, self._worth_sampling(dict(zip(self._sampled(), plans, strict=True)))

    def _worth_sampling(self, plans: dict[int, SamplingPlan]) -> dict[int, SamplingPlan]:
        """Return the plans that ask for more, and diagonalise where that is cheaper."""
        return {
            i: _DIAGONALISE if plan.is_dearer_than_exact(self._traces[i].sector.dim) else plan
            for i, plan in plans.items()
            if plan.num_samples > self._traces[i].num_samples
        }

    @staticmethod
    def _is_stuck(plans: dict[int, SamplingPlan]) -> bool:
        return not plans or any(plan.num_samples > MAX_SAMPLES for plan in plans.values())

    def _carry_out(self, plans: dict[int, SamplingPlan], values: np.ndarray) -> None:
        """Bring each sector up to its plan."""
        exact = [i for i, plan in plans.items() if plan is _DIAGONALISE]
        arguments = [(self._system, self._traces[i].sector, True) for i in exact]
        for i, found in zip(exact, self._map(survey, arguments), strict=True):
            self._traces[i] = SectorTrace(self._traces[i].sector, found)

        jobs = [
            (self._traces[i], job)
            for i, plan in plans.items()
            for job in self._jobs(self._traces[i], plan)
        ]
        accuracy = _QUADRATURE_SHARE * self._allowed_errors(values)
        goal = Goal(self._temperatures, values[FREE_ENERGY], accuracy, self._resolution)
        calls = [(self._system, trace.sector, trace.survey, job, goal) for trace, job in jobs]
        results = self._map(run_job, calls)
        for (trace, _), (basis_rules, sample_rules) in zip(jobs, results, strict=True):
            trace.basis_rules += basis_rules
            trace.sample_rules += sample_rules

    def _jobs(self, trace: SectorTrace, plan: SamplingPlan) -> list[Job]:
        """Cut a sector's new work into jobs, in a way that does not depend on the workers."""
        is_new = not trace.num_samples
        if is_new:
            trace.basis_size = plan.basis_size
            trace.basis_seed = self._new_seed()
        size = max(_MIN_SAMPLES_PER_JOB, _SAMPLES_PER_LOW_VECTOR * trace.basis_size)
        return [
            Job(
                basis_size=trace.basis_size,
                basis_seed=trace.basis_seed,
                runs_basis=first == 0,
                num_samples=min(size, plan.num_samples - first),
                sample_seed=self._new_seed(),
            )
            for first in range(trace.num_samples, plan.num_samples, size)
        ]

    def _new_seed(self) -> int:
        return int(self._rng.integers(2**63))

    def _map(self, function: Callable[..., Any], arguments: Sequence[tuple]) -> list[Any]:
        self._bar.total += len(arguments)
        results = []
        for result in run_jobs(function, arguments, self._n_jobs, prefer="threads"):
            results.append(result)
            self._bar.update()
        return results

    def _allowed_errors(self, values: np.ndarray) -> np.ndarray:
        """Return the tolerance times each curve's peak, or its natural size if that is more."""
        peaks = abs(values).max(axis=1)
        scales = np.empty(values.shape)
        scales[ENTROPY] = max(peaks[ENTROPY], 1)
        scales[HEAT_CAPACITY] = max(peaks[HEAT_CAPACITY], 1)
        scales[NUM_QUANTITIES:] = np.maximum(peaks[NUM_QUANTITIES:], self._observable_sizes)[
            :, None
        ]
        # An error in F or E is T times one in S, until T is too small to tell levels apart.
        blur = self._resolution + _ROUNDING * max(-self._low, self._high)
        coldest = 10 * blur / self._tolerance or 1.0
        scales[:ENTROPY] = scales[ENTROPY] * self._temperatures + coldest
        return self._tolerance * scales

    def _errors(self, found: TraceEstimate) -> np.ndarray:
        """Return the statistical errors, together with those of quadrature and of rounding."""
        values = found.values
        sizes = np.maximum(abs(values), 1)
        sizes[:ENTROPY] = np.maximum(abs(values[:ENTROPY]), max(-self._low, self._high))
        sizes[NUM_QUANTITIES:] = self._observable_sizes[:, None]
        squares = found.variances.sum(axis=0) + found.last_changes**2 + (_ROUNDING * sizes) ** 2
        if not self.is_exact:
            coldness = np.exp(-abs(values[ENTROPY]))
            squares += (_UNSEEN_SHARE * coldness * self._allowed_errors(values)) ** 2
        return np.sqrt(squares)
