"""Thermal averages of an operator at many temperatures, with errors that meet a tolerance.

Small symmetry sectors are diagonalised, and the others are sampled in rounds. After each round the
scatter of the samples gives the errors, and more work goes where it lowers them most.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import ndtr, stdtrit

from ... import _checks
from ..._jobs import run_jobs
from ..._kernels.threads import one_blas_thread
from ..._progress import progress_bar
from ...algebra import Hermitian
from ...algebra.operators import MAX_DENSE_DIM
from ...algebra.paulis import masks_of
from ...exceptions import AccuracyWarning, warn
from ...linalg import MatrixFree, Symmetries, tie
from ...linalg.matrix_free import check_qubits
from ..weights import boltzmann_exponents
from .averages import (
    ENTROPY,
    FREE_ENERGY,
    HEAT_CAPACITY,
    NUM_QUANTITIES,
    TraceRule,
    averages,
    boltzmann_sums,
    joined,
    shifts,
)
from .quadrature import Goal, RulePair
from .traces import Job, SectorTrace, System, run_job, survey

MAX_QUBITS = 26
TOLERANCE = 3e-3  # so that three standard errors stay within 1% of a curve's peak

_ALWAYS_EXACT_DIM = 700  # a sector that LAPACK solves in the time of a first round
_EXACT_SHARE = 1 / 16  # as many vectors, for each level, take as long as diagonalising
_ROUND = 8  # vectors; the scatter of fewer says too little
_MAX_GROWTH = 8  # of the samples in one round, since the scatter so far is itself uncertain
_MAX_SAMPLES = 2**14
_MIN_SAMPLES_PER_JOB = 32
_MAX_BASIS_ENTRIES = 3 * 2**24  # 400 MB
_MAX_BASIS_SIZE = 256
_MAX_WORKING_ENTRIES = 2**30
# On spin chains, the cheapest runs took out about this many low levels, times the square root of
# the largest probability that the sector's lowest can have, and divided by the tolerance.
_FIRST_BASIS_FACTOR = 0.1
# Taking out k low levels pays if at most this many times k levels carry the variance.
_CARRIERS_PER_VECTOR = 8
_QUADRATURE_SHARE = 0.03  # of the allowed error
_UNSEEN_SHARE = 1e-3  # likewise
_ROUNDING = 1e-13  # relative, in every result


class OperatorCurves(NamedTuple):
    """Rows of F, E, S, C and each observable, by temperature; their standard errors; the method."""

    values: np.ndarray
    errors: np.ndarray
    method: str


class _Estimate(NamedTuple):
    """The averages so far, their errors, and each sector's share of their variance."""

    values: np.ndarray
    errors: np.ndarray
    variances: np.ndarray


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
        sampler = _Sampler(system, temperatures, sizes, tolerance, seed, n_jobs, bar)
        estimate = sampler.run()
    is_exact = all(trace.survey.is_exact for trace in sampler.traces)
    values = estimate.values
    values[ENTROPY : HEAT_CAPACITY + 1] = values[ENTROPY : HEAT_CAPACITY + 1].clip(0)
    return OperatorCurves(values, estimate.errors, "exact" if is_exact else "lanczos")


def _as_linear(operator: Hermitian) -> MatrixFree:
    data = masks_of(operator.data) if operator.is_pauli_sum else operator.data
    return MatrixFree(data, operator.dim)


def _typical_size(observable: Hermitian) -> float:
    """Return the root mean square of an operator's eigenvalues, or 1 if they are all zero."""
    if observable.is_pauli_sum:
        return float(np.linalg.norm(observable.data.coeffs)) or 1.0
    entries = observable.data.data if sparse.issparse(observable.data) else observable.data
    return float(np.linalg.norm(entries)) / math.sqrt(observable.dim) or 1.0


class _Sampler:
    """Plans the rounds, runs their jobs, and puts the sectors together."""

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
        self._sizes = sizes
        self._tolerance = tolerance
        self._rng = np.random.default_rng(seed)
        self._n_jobs = n_jobs
        self._bar = bar

        hamiltonian = system.hamiltonian
        sectors = sorted(Symmetries([hamiltonian]).sectors(), key=lambda sector: -sector.dim)
        _checks.within_limit(
            sectors[0].dim * _ROUND * (3 + len(sizes))
            if sectors[0].num_ones
            else sectors[0].dim * (3 + len(sizes)),
            _MAX_WORKING_ENTRIES,
            "The number of entries in the vectors of one sector",
            "Use fewer observables at a time, or fewer qubits.",
        )
        all_exact = hamiltonian.dim <= MAX_DENSE_DIM or isinstance(hamiltonian.data, np.ndarray)
        arguments = [(system, each, all_exact or each.dim <= _ALWAYS_EXACT_DIM) for each in sectors]
        surveys = self._map(survey, arguments)
        self.traces = [SectorTrace(*pair) for pair in zip(sectors, surveys, strict=True)]
        low = min(each.rule.energies[0] for each in surveys)
        self._resolution = float(tie(low, max(each.high for each in surveys)))
        self._energy_size = max(abs(low), *(abs(each.high) for each in surveys))

    def run(self) -> _Estimate:
        """Return the first estimate whose errors meet the tolerance."""
        values = self._rough_averages()
        jobs = self._first_jobs(values[FREE_ENERGY])
        while True:
            allowed = self._allowed_errors(values)
            accuracy = _QUADRATURE_SHARE * allowed
            self._run(
                jobs, Goal(self._temperatures, values[FREE_ENERGY], accuracy, self._resolution)
            )
            estimate = self._estimate()
            values = estimate.values
            allowed = self._allowed_errors(values)
            if (estimate.errors <= allowed).all():
                return estimate
            further = self._further_jobs(estimate, allowed)
            if further is None:
                reached = self._tolerance * (estimate.errors / allowed).max()
                warn(
                    f"The errors reach {reached:.2g} of the curves' scales. A tolerance of "
                    f"{self._tolerance:.2g} would take over {_MAX_SAMPLES:,} random vectors in a "
                    "sector; raise it.",
                    AccuracyWarning,
                )
                return estimate
            jobs = further

    def _map(self, function: Any, arguments: list[tuple]) -> list[Any]:
        self._bar.total += len(arguments)
        results = []
        for result in run_jobs(function, arguments, self._n_jobs, prefer="threads"):
            results.append(result)
            self._bar.update()
        return results

    def _run(self, jobs: list[tuple[SectorTrace, Job]], goal: Goal) -> None:
        arguments = [(self._system, trace.sector, trace.survey, job, goal) for trace, job in jobs]
        for (trace, _), rules in zip(jobs, self._map(run_job, arguments), strict=True):
            trace.basis_rules += rules[0]
            trace.sample_rules += rules[1]

    def _rough_averages(self) -> np.ndarray:
        """Return the averages that the surveys suggest, with zero for the observables."""
        rules = [
            TraceRule(
                trace.survey.rule.energies, len(trace.sector.copies) * trace.survey.rule.weights[:1]
            )
            for trace in self.traces
        ]
        values = self._averages_of(joined(rules), self._temperatures)
        return np.pad(values, [(0, len(self._sizes)), (0, 0)])

    def _averages_of(self, rule: TraceRule, temperatures: np.ndarray) -> np.ndarray:
        origin = rule.energies.min()
        sums = boltzmann_sums(rule, temperatures, origin, self._resolution)
        return averages(sums, temperatures, origin)

    def _allowed_errors(self, values: np.ndarray) -> np.ndarray:
        """Return the tolerance times each curve's peak, or times its natural size if that is more."""
        peaks = abs(values).max(axis=1)
        entropy = max(peaks[ENTROPY], 1)
        scales = np.empty(values.shape)
        scales[:ENTROPY] = entropy * self._temperatures  # errors in F and E are T times one in S
        scales[ENTROPY] = entropy
        scales[HEAT_CAPACITY] = max(peaks[HEAT_CAPACITY], 1)
        scales[NUM_QUANTITIES:] = np.maximum(peaks[NUM_QUANTITIES:], self._sizes)[:, None]
        allowed = self._tolerance * scales
        allowed[:ENTROPY] += 10 * self._resolution + np.finfo(float).tiny ** 0.25
        return allowed

    def _first_jobs(self, free_energies: np.ndarray) -> list[tuple[SectorTrace, Job]]:
        jobs = []
        for trace in self.traces:
            if not trace.survey.is_exact:
                heights = trace.survey.rule.energies[0] - free_energies
                weight = np.exp(boltzmann_exponents(heights, self._temperatures, self._resolution))
                wish = _FIRST_BASIS_FACTOR * math.sqrt(weight.max()) / self._tolerance
                jobs += self._restart(trace, self._basis_size(trace, round(wish / _ROUND) * _ROUND))
        return jobs

    def _further_jobs(
        self, estimate: _Estimate, allowed: np.ndarray
    ) -> list[tuple[SectorTrace, Job]] | None:
        """Return the next round, or None if the tolerance is out of reach."""
        fails = estimate.errors > allowed
        temperatures = np.broadcast_to(self._temperatures, allowed.shape)[fails]
        counts = np.array([trace.num_samples for trace in self.traces])
        costs = np.array([trace.sector.dim for trace in self.traces])
        # Neyman's allocation meets each bound at the least cost. It aims a little below them.
        spreads = np.sqrt(estimate.variances[:, fails] * counts[:, None]) / (0.85 * allowed[fails])
        needs = spreads / np.sqrt(costs)[:, None] * (np.sqrt(costs) @ spreads)
        if not (needs.max(axis=1) > counts).any():  # What remains is not statistical.
            return None
        jobs = []
        for trace, count, need in zip(self.traces, counts, needs, strict=True):
            if need.max() <= count:
                continue
            basis_size = self._basis_size(trace, max(2 * trace.basis_size, _ROUND))
            pays = need.max() > 2 * (count + basis_size)
            pays = pays and self._basis_helps(trace, basis_size, temperatures[need.argmax()])
            effort = 2 * basis_size if pays else need.max()
            if trace.sector.dim <= MAX_DENSE_DIM and effort > _EXACT_SHARE * trace.sector.dim:
                trace.survey = survey(self._system, trace.sector, is_exact=True)
                trace.basis_rules, trace.sample_rules = [], []
            elif pays:
                jobs += self._restart(trace, basis_size)
            elif need.max() > _MAX_SAMPLES:
                return None
            else:
                more = min(need.max(), _MAX_GROWTH * count) - count
                jobs += self._sampling_jobs(trace, _ROUND * math.ceil(more / _ROUND))
        return jobs

    def _basis_size(self, trace: SectorTrace, wish: int) -> int:
        """Return a number of low vectors, as far as memory allows and they can help."""
        if trace.survey.is_diagonal:
            return 0
        fits = max(_MAX_BASIS_ENTRIES // trace.sector.dim, 2)
        most = min(_MAX_BASIS_SIZE, trace.sector.dim // _ROUND, fits)
        return min(wish, most - most % _ROUND or most)

    def _basis_helps(self, trace: SectorTrace, size: int, temperature: float) -> bool:
        """Tell whether few levels carry the variance, which weights them as half of T would."""
        if size <= trace.basis_size:
            return False
        entropy = self._averages_of(trace.survey.rule, np.array([temperature / 2]))[ENTROPY, 0]
        return bool(entropy < math.log(_CARRIERS_PER_VECTOR * size))

    def _restart(self, trace: SectorTrace, basis_size: int) -> list[tuple[SectorTrace, Job]]:
        trace.basis_size = basis_size
        trace.basis_seed = self._new_seed()
        trace.basis_rules, trace.sample_rules = [], []
        count = _ROUND * max(math.ceil(basis_size / 2 / _ROUND), 1)
        return [(trace, Job(basis_size, trace.basis_seed, True, count, self._new_seed()))]

    def _sampling_jobs(self, trace: SectorTrace, count: int) -> list[tuple[SectorTrace, Job]]:
        # Each job finds the low vectors again, so it must be long enough to repay that.
        size = max(_MIN_SAMPLES_PER_JOB, 4 * trace.basis_size)
        counts = [min(size, count - first) for first in range(0, count, size)]
        return [
            (trace, Job(trace.basis_size, trace.basis_seed, False, each, self._new_seed()))
            for each in counts
        ]

    def _new_seed(self) -> int:
        return int(self._rng.integers(2**63))

    def _estimate(self) -> _Estimate:
        temperatures = self._temperatures
        origin = min(map(_lowest_energy, self.traces))
        parts = [self._sums_of(trace, origin) for trace in self.traces]
        total = sum(sums for sums, _, _ in parts)
        values = averages(total, temperatures, origin)
        variances = np.zeros((len(parts), *values.shape))
        noise_of_variance = np.zeros(values.shape)
        for variance, (_, samples, _) in zip(variances, parts, strict=True):
            if len(samples):
                variance[:] = shifts(total, samples, temperatures).var(axis=0, ddof=1) / len(
                    samples
                )
        # The scatter of few samples is itself uncertain. Student's t, with the degrees of freedom
        # of Welch and Satterthwaite, widens the errors so that twice them covers 95%.
        shares = variances / np.maximum(variances.sum(axis=0), np.finfo(float).tiny)
        for share, (_, samples, _) in zip(shares, parts, strict=True):
            noise_of_variance += share**2 / max(len(samples) - 1, 1)
        variances *= (stdtrit(1 / np.maximum(noise_of_variance, 1e-6), ndtr(2)) / 2) ** 2
        unconverged = shifts(total, sum(change for _, _, change in parts), temperatures)
        rounding = _ROUNDING * np.maximum(abs(values), 1)
        rounding[:ENTROPY] = _ROUNDING * np.maximum(abs(values[:ENTROPY]), self._energy_size)
        rounding[NUM_QUANTITIES:] = _ROUNDING * self._sizes[:, None]
        squares = variances.sum(axis=0) + unconverged**2 + rounding**2
        if not all(trace.survey.is_exact for trace in self.traces):
            # A run may stop before it meets the faint trace that its vector has of a low level.
            unseen = _UNSEEN_SHARE * self._allowed_errors(values) * np.exp(-abs(values[ENTROPY]))
            squares += unseen**2
        errors = np.sqrt(squares)
        return _Estimate(values, errors, variances)

    def _sums_of(self, trace: SectorTrace, origin: float) -> tuple[Any, np.ndarray, Any]:
        """Return a sector's Boltzmann sums, those of each sample, and their last change."""

        def sums(rule: TraceRule) -> np.ndarray:
            found = boltzmann_sums(rule, self._temperatures, origin, self._resolution)
            return len(trace.sector.copies) * found

        def stacked(batches: list[RulePair]) -> np.ndarray:
            return np.concatenate([[sums(final), sums(earlier)] for final, earlier in batches], 1)

        if trace.survey.is_exact:
            return sums(trace.survey.rule), np.zeros(0), np.zeros((3 + len(self._sizes), 1))
        samples = stacked(trace.sample_rules)
        final, earlier = samples.mean(axis=1)
        if trace.basis_rules:
            final, earlier = stacked(trace.basis_rules).sum(axis=1) + [final, earlier]
        return final, samples[0], final - earlier


def _lowest_energy(trace: SectorTrace) -> float:
    if trace.survey.is_exact:
        return float(trace.survey.rule.energies[0])
    return min(rules.final.energies.min() for rules in trace.basis_rules + trace.sample_rules)
