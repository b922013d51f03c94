"""The thermal traces of one symmetry sector, exact or sampled.

For any orthonormal vectors q, Tr A is the sum of ``<q|A|q>`` plus the mean of ``<r|A|r>`` over
random vectors r from which the q's are projected out. If the q's span the lowest levels, which hold
most of the variance, little of it remains. They need not be exact eigenvectors for the result to
be unbiased. Meyer, Musco, Musco and Woodruff, "Hutch++: Optimal Stochastic Trace Estimation",
analyse this.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ..._kernels.batches import Batches
from ..._kernels.threads import one_blas_thread
from ...algebra.diagonalization import diagonalize
from ...linalg import MatrixFree, Sector
from ...linalg.lanczos import Lanczos
from .averages import TraceRule
from .deflation import low_basis, random_outside
from .quadrature import BatchLanczos, Goal, RulePair

_SURVEY_STEPS = 40
# The filter for the lowest k levels damps from about this many times as high in the spectrum.
_LEVELS_BELOW_CUTOFF = 3


class System(NamedTuple):
    """H and the observables on the whole space."""

    hamiltonian: MatrixFree
    observables: Sequence[MatrixFree]


class Survey(NamedTuple):
    """A first look at a sector.

    Attributes:
        rule: Its levels if they are exact, and otherwise one random vector's rough rule.
        high: A bound above its levels.
        is_exact: Whether it was diagonalised.
        is_diagonal: Whether H is diagonal, so that random signs give its trace exactly.
    """

    rule: TraceRule
    high: float
    is_exact: bool
    is_diagonal: bool = False

    def filter_interval(self, count: int) -> tuple[float, float, float]:
        """Return the lowest level, an energy well above the lowest ``count``, and the bound."""
        energies, counts = self.rule.energies, self.rule.weights[0]
        levels_below = np.maximum(counts.cumsum() - counts / 2, np.finfo(float).tiny)
        cutoff = np.interp(np.log(_LEVELS_BELOW_CUTOFF * count), np.log(levels_below), energies)
        low = float(energies[0])
        width = self.high - low
        return low, float(np.clip(cutoff, low + 0.005 * width, low + width / 2)), self.high


class Job(NamedTuple):
    """Some vectors to run in one sector.

    Attributes:
        basis_size: The number of low vectors q.
        basis_seed: Their seed. Jobs that share it find the same vectors.
        runs_basis: Whether this job is the one that runs the q's themselves.
        num_samples: The number of random vectors r.
        sample_seed: Their seed.
    """

    basis_size: int
    basis_seed: int
    runs_basis: bool
    num_samples: int
    sample_seed: int


@dataclass
class SectorTrace:
    """All that is known of one sector's traces.

    Attributes:
        sector: The sector.
        survey: The first look at it.
        basis_size: The number of low vectors.
        basis_seed: Their seed.
        basis_rules: Their rules, a batch at a time.
        sample_rules: Those of the random vectors.
    """

    sector: Sector
    survey: Survey
    basis_size: int = 0
    basis_seed: int = 0
    basis_rules: list[RulePair] = field(default_factory=list)
    sample_rules: list[RulePair] = field(default_factory=list)

    @property
    def num_samples(self) -> int:
        """The number of random vectors so far."""
        return sum(len(rules.final.energies) for rules in self.sample_rules)


def survey(system: System, sector: Sector, is_exact: bool) -> Survey:
    """Diagonalise a sector, or estimate its density of levels from one random vector."""
    operator = sector.restrict(system.hamiltonian)
    if not is_exact:
        with one_blas_thread():
            rough = Lanczos(operator).extend(_SURVEY_STEPS).quadrature()
        rule = TraceRule(rough.nodes, sector.dim * rough.weights[None])
        return Survey(rule, rough.bounds[1], False, operator.as_diagonal() is not None)
    if not system.observables:
        energies = np.linalg.eigvalsh(operator.matrix)
        return Survey(TraceRule(energies, np.ones((1, sector.dim))), energies[-1], True)
    energies, vectors = diagonalize(operator.matrix)
    means = [
        np.vecdot(vectors.T, (sector.restrict_mean(observable) @ vectors).T).real
        for observable in system.observables
    ]
    return Survey(TraceRule(energies, np.array([np.ones(sector.dim), *means])), energies[-1], True)


def run_job(
    system: System, sector: Sector, found: Survey, job: Job, goal: Goal
) -> tuple[list[RulePair], list[RulePair]]:
    """Return the rules of the low vectors, if this job runs them, and of its random vectors."""
    operator = sector.restrict(system.hamiltonian)
    observables = [sector.restrict_mean(observable) for observable in system.observables]
    batches = Batches(operator.prepared)
    share = len(sector.copies)
    basis_rules, sample_rules = [], []
    with one_blas_thread():
        basis = operator.zeros(0)
        if job.basis_size:
            interval = found.filter_interval(job.basis_size)
            rng = np.random.default_rng(job.basis_seed)
            basis = low_basis(operator, job.basis_size, interval, rng)
        if job.runs_basis:
            for first in range(0, len(basis), batches.width):
                rows = basis[first : first + batches.width].astype(operator.dtype)
                basis_rules.append(BatchLanczos(batches, rows, observables).converge(goal, share))
                del rows  # to make room for what follows
        rng = np.random.default_rng(job.sample_seed)
        for first in range(0, job.num_samples, batches.width):
            count = min(batches.width, job.num_samples - first)
            run = BatchLanczos(
                batches, random_outside(basis, operator.dtype, count, rng), observables
            )
            sample_rules.append(run.converge(goal, share))
            del run  # to make room for the next
    return basis_rules, sample_rules
