"""Grow a particle's basis until its outermost functions no longer move the kept levels."""

import math
import warnings
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.sparse.csgraph import connected_components

from ..._progress import progress_bar
from .bases import FourierBasis
from .energy import hamiltonian, potential_action, potential_rules
from .family import FlowedBasis
from .matrices import Rule, even_rules, gauss_rules, wall_weights
from .problem import REMEDY, Problem

_LAST_TOLERANCE = 1e-4  # enough when the basis can grow no more
# By dimension:
_SLOW_TOLERANCES = {1: 1e-6, 2: 3e-5, 3: 1e-4}  # enough where a kink in V slows convergence
_SHELLS = {1: 1.25, 2: 1.2, 3: 1.15}  # the ratio of a size to the one that checks it
_SPARE = {1: 26, 2: 9, 3: 2.4}  # functions on each axis that make a second try rare
_WORTH_A_FLOW = {1: 160, 2: 450, 3: 700}  # fewer functions cost less than fitting one
_FINE_POINTS = {2: 1280, 3: 180}  # on each axis, to integrate a rough potential


class Solution(NamedTuple):
    """A basis, its ascending levels with their errors, and the kept states' coefficients."""

    space: FlowedBasis
    levels: np.ndarray
    errors: np.ndarray
    vectors: np.ndarray


class _Trial:
    """H in one basis, diagonalised one sector at a time where reflections leave it unchanged."""

    def __init__(self, problem: Problem, space: FlowedBasis, rough: bool) -> None:
        self.problem, self.space, self.rough = problem, space, rough
        self.rules = self._rules(check=False)
        self.matrix = hamiltonian(problem.particle, space, self.rules, capped=True)
        self.sectors = self._sectors()
        parts = [np.linalg.eigh(self.matrix[np.ix_(each, each)]) for each in self.sectors]
        self.levels = np.sort(levels := np.concatenate([each[0] for each in parts]))
        self.count = min(problem.rank(self.levels), len(levels))
        self.vectors = np.zeros((len(levels), self.count))
        places = np.argsort(np.argsort(levels, kind="stable"))
        for members, (_, vectors) in zip(self.sectors, parts, strict=True):
            own, places = np.split(places, [len(vectors)])
            self.vectors[np.ix_(members, own[own < self.count])] = vectors[:, own < self.count]
        self.noise = problem.rounding + 1e-15 * self.levels[-1]

    def _rules(self, check: bool) -> list[Rule]:
        """Return the quadrature for H, or another that checks it."""
        if self.space.dim == 1:
            return potential_rules(self.problem.particle, self.space, 1.4 + 0.4 * check)
        if self.rough:
            return even_rules(self.space, _FINE_POINTS[self.space.dim] * (10 - 3 * check) // 20 * 2)
        return gauss_rules(self.space, 1.4, 12 + 3 * check)

    def _sectors(self) -> np.ndarray:
        """Return a mask for each set of parities that H couples to no other."""
        if len(self.matrix) < 120:
            return np.ones((1, len(self.matrix)), bool)
        parities = self.space.indices % 2 @ 2 ** np.arange(self.space.dim)
        masks = parities == np.unique(parities)[:, None]
        strongest = np.array([abs(self.matrix[mask]).max(axis=0) for mask in masks])
        negligible = 0.1 * self.problem.tolerance * self.problem.particle.landscape.zero_point
        count, labels = connected_components((strongest > negligible) @ masks.T, directed=False)
        return (labels == np.arange(count)[:, None]) @ masks

    def rises(self, sizes: np.ndarray) -> np.ndarray:
        """Return how far each level rises, beyond rounding, in the part of these sizes."""
        inner = self.problem.within(self.space.indices, sizes)
        blocks = (self.matrix[np.ix_(each, each)] for each in self.sectors & inner)
        levels = np.sort(np.concatenate([np.linalg.eigvalsh(block) for block in blocks]))
        rises = np.full(len(self.levels), np.inf)
        rises[: len(levels)] = np.maximum(levels - self.levels[: len(levels)] - self.noise, 0)
        return rises

    def worst(self, errors: np.ndarray) -> float:
        """Return the largest relative error of a kept level."""
        return (errors / self.levels)[: self.count].max()

    def unseen(self) -> tuple[float, float]:
        """Return two relative errors that no smaller basis shows, measured on a few states.

        The first is the quadrature's. The second bounds, in second order, the shift from ripples in
        V that are too fine for any of the functions.
        """
        few = np.unique(np.geomspace(1, self.count, 4).round().astype(int) - 1)
        particle, levels, vectors = self.problem.particle, self.levels, self.vectors[:, few]
        action = partial(potential_action, particle, self.space, vectors=vectors, cap=levels[-1])
        first, outside = action(self.rules)
        second = first if self.rules[0].proven else action(self._rules(check=True))[0]
        errors = abs(first - second) - self.noise, outside / levels[len(levels) // 2]
        misfit, ripples = (max((each / levels[few]).max(), 0) for each in errors)
        return misfit, ripples


def converge(problem: Problem, always_flow: bool, progress: bool) -> Solution:
    """Diagonalise in larger and larger bases, until the kept levels meet the tolerance."""
    dim, largest, tries, rough = problem.particle.dim, problem.largest_growth(), 0, False
    growth = min(_SHELLS[dim] + _SPARE[dim] / np.mean(problem.sizes(1)), max(largest, 0.8))
    walled = any(isinstance(each, FourierBasis) and each.width for each in problem.bases)
    with progress_bar(None, "Growing the basis", progress) as bar:
        while True:
            # The smaller basis sets the error estimate, so the width and flow are made to suit it.
            space = problem.space(growth / _SHELLS[dim])
            if always_flow or tries > 2 or len(space.indices) > _WORTH_A_FLOW[dim]:
                space = problem.flowed(space)
            inner = np.array(space.sizes)
            space = replace(space, indices=problem.indices(problem.sizes(growth)))
            trial = _Trial(problem, space, rough)
            levels, count, errors = trial.levels, trial.count, trial.rises(inner)
            (misfit, ripples), worst = trial.unseen(), trial.worst(errors)
            goal, gain = problem.tolerance, 2.0
            bar.update()
            if dim > 1 and not rough and misfit > max(worst, goal):
                rough = True
                continue
            if walled and worst < wall_weights(space, trial.vectors).max() / 10:
                return Solution(space, levels, errors, trial.vectors)  # the fit will name the box
            if goal < worst < np.inf:
                gain = max(trial.worst(trial.rises(inner**2 // space.sizes)) / worst, 2)
                if gain < 8 and len(levels) > 500:
                    goal = max(goal, _SLOW_TOLERANCES[dim])
            if ripples > 1000 * worst:  # short of that, the bound is only being pessimistic
                errors, worst = errors + ripples * levels, worst + ripples
            goal = max(goal, misfit)  # no more functions can make up for that
            # The next level need only be placed, to show that it may be left out.
            placed = problem.num_states or (
                count < len(levels)
                and errors[count]
                < 1e-2 * (levels[count] - levels[count - 1]) + goal * levels[count]
            )
            if (worst <= goal and placed) or growth >= largest:
                errors = errors + misfit * levels + trial.noise
                count = _trusted_rank(problem, trial, errors / levels)
                return Solution(space, levels, errors, trial.vectors[:, :count])
            shells = math.log(np.clip(worst / goal, 1, 1e30)) / math.log(gain)
            growth = min(growth * _SHELLS[dim] ** min(0.5 + 1.3 * shells, 1 + 2 / dim), largest)
            tries += 1


def _trusted_rank(problem: Problem, trial: _Trial, relative: np.ndarray) -> int:
    """Return how many levels to keep. Warn if they are far from the tolerance, or refuse."""
    wanted, enough = trial.count, max(_LAST_TOLERANCE * 10**trial.rough, 2 * problem.tolerance)
    count = int(np.argmax(np.append(relative[:wanted] > enough, True)))
    missing = np.exp(problem.log_weights(trial.levels)[count:]).sum() * (count < wanted)
    if count < wanted and (problem.num_states or missing > 1e-3):
        raise RuntimeError(
            f"Only {count} of {wanted} levels have converged with {len(relative)} basis functions, "
            f"and the next is off by {relative[count]:.0e} of its height: the potential is too "
            f"rough or the state too hot. {REMEDY}"
        )
    worst = max(relative[:count].max(), missing)
    if worst > 10 * max(1e-6, problem.tolerance):
        warnings.warn(f"The fit reaches a tolerance of only {worst:.1g}.", stacklevel=5)
    return count
