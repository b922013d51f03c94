"""Lanczos quadrature of ``<v|exp(−H/T) O|v>`` for a batch of vectors, at all temperatures at once.

With the Lanczos vectors as the columns of V, and H tridiagonal in them, f(H)v is about
V f(V†HV) V†v. So the only extra work for an observable is the product V†(Ov), and V is not kept.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..._kernels.batches import Batches
from ..._kernels.krylov import BREAKDOWN
from ...linalg import MatrixFree
from ...linalg.lanczos import tridiagonal
from ..weights import boltzmann_exponents
from .averages import ENTROPY, FREE_ENERGY, TraceRule, averages, boltzmann_sums

_FIRST_STEPS = 10
_MIN_STEPS_PER_CHECK = 6
_GROWTH_PER_CHECK = 0.15
_MAX_STEPS = 1500


class Goal(NamedTuple):
    """How well each quadrature must converge.

    Attributes:
        temperatures: Where it is needed.
        free_energies: A rough free energy of the whole system there, to tell what matters.
        allowed: By average and temperature, the change that counts as converged.
        resolution: Levels this close to the lowest are degenerate with it.
    """

    temperatures: np.ndarray
    free_energies: np.ndarray
    allowed: np.ndarray
    resolution: float


class RulePair(NamedTuple):
    """A rule for each vector, and the same a few steps earlier, which shows its error."""

    final: TraceRule
    earlier: TraceRule


class BatchLanczos:
    """Lanczos' recurrence on one batch of vectors.

    Args:
        batches: H, prepared for batches.
        rows: The vectors, at most one batch of them.
        observables: Each O.
    """

    def __init__(
        self, batches: Batches, rows: np.ndarray, observables: Sequence[MatrixFree]
    ) -> None:
        self._batches = batches
        self._count = len(rows)
        self._now, self._before = batches.zeros(2)
        self._now[:, : len(rows)] = rows.view(float).T
        self._probes = batches.zeros(len(observables))
        for probe, observable in zip(self._probes, observables, strict=True):
            for j, row in enumerate(rows):
                image = observable @ row
                # A real H and v leave only the real part of O in a trace.
                image = image.astype(complex) if np.iscomplexobj(rows) else image.real.copy()
                probe[:, j] = image.view(float)
        # The vectors are never normalised, which saves a pass. Their lengths are the betas.
        self._lengths = [np.sqrt(np.einsum("ij,ij->j", self._now, self._now))]
        self._alphas: list[np.ndarray] = []
        self._overlaps: list[np.ndarray] = []

    def converge(self, goal: Goal, share: float) -> RulePair:
        """Take steps until no average that matters changes any more.

        Args:
            goal: The temperatures and the accuracy.
            share: The factor with which each vector enters the whole trace.

        Returns:
            The rules.

        Raises:
            RuntimeError: If the temperature is too low for the spacing of the lowest levels.
        """
        earlier, _ = self._extend(_FIRST_STEPS)
        while len(self._alphas) < _MAX_STEPS:
            steps = max(_MIN_STEPS_PER_CHECK, int(_GROWTH_PER_CHECK * len(self._alphas)))
            rule, residuals = self._extend(steps)
            if _has_converged(RulePair(rule, earlier), residuals, goal, share):
                return RulePair(rule, earlier)
            earlier = rule
        raise RuntimeError(
            f"The lowest levels are too close together to resolve at temperature "
            f"{goal.temperatures.min():g} in {_MAX_STEPS} steps. Start from a higher temperature."
        )

    def _extend(self, num_steps: int) -> tuple[TraceRule, np.ndarray]:
        """Take more steps. Return the rules, and how far each lowest node can be from a level."""
        for _ in range(num_steps):
            self._step()
        used = slice(self._count)
        lengths = np.transpose(self._lengths)[used]
        nodes, vectors = np.linalg.eigh(
            tridiagonal(np.transpose(self._alphas)[used], lengths[:, 1:])
        )
        amplitudes = lengths[:, :1, None] * vectors[:, :1]  # of v on each node
        images = np.transpose(self._overlaps)[used] @ vectors  # of Ov on each node
        weights = amplitudes * np.concatenate([amplitudes, images], axis=1)
        return TraceRule(nodes, weights), lengths[:, -1] * abs(vectors[:, -1, 0])

    def _step(self) -> None:
        length = self._lengths[-1]
        inverse = _reciprocal(length)
        is_first = not self._alphas
        zero = np.zeros_like(length)
        keep = zero if is_first else -length * _reciprocal(self._lengths[-2])
        weights = np.array([inverse, zero, keep])
        alpha = inverse * self._batches.multiply(self._now, self._before, weights)
        beta, overlaps = self._batches.subtract(
            self._before, alpha * inverse, self._now, self._probes
        )
        beta[beta <= BREAKDOWN * (abs(alpha) + (zero if is_first else length))] = 0
        if not is_first:  # A run that has ended adds nodes of no weight, inside the spectrum.
            alpha = np.where(length > 0, alpha, self._alphas[0])
        self._alphas.append(alpha)
        self._overlaps.append(overlaps * inverse)
        self._lengths.append(beta)
        self._now, self._before = self._before, self._now


def _reciprocal(lengths: np.ndarray) -> np.ndarray:
    return 1 / np.where(lengths > 0, lengths, np.inf)


def _has_converged(rules: RulePair, residuals: np.ndarray, goal: Goal, share: float) -> bool:
    """Tell whether each vector's own averages have settled, as far as the vector matters."""
    temperatures = goal.temperatures
    origins = rules.final.energies[:, 0]
    resolution = goal.resolution / 10  # so that the nodes of one multiplet end within a tie
    final, earlier = (
        averages(boltzmann_sums(rule, temperatures, origins, resolution), temperatures, origins)
        for rule in rules
    )
    excess = (abs(final - earlier) / goal.allowed).max(axis=1)
    # The vector's largest plausible share of the partition function, had its nodes converged.
    lowered = final[:, FREE_ENERGY] - residuals[:, None] - temperatures * math.log(share)
    importance = np.exp(boltzmann_exponents(lowered - goal.free_energies, temperatures, resolution))
    # Leaving the vector out altogether would change the entropy by about its importance.
    excess_if_absent = 1 / goal.allowed[ENTROPY]
    return bool((importance * np.minimum(excess, excess_if_absent) <= 1).all())
