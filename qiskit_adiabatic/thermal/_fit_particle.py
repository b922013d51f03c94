"""Variational inference for a particle: choose the basis, fit the flow, diagonalise."""

import itertools
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import eigh

from .. import _checks
from .._progress import progress_bar
from ._energy import energy, even_moments, hamiltonian, moments
from ._matrices import gauss_rules, unwarped, wall_weights
from ._optimize import optimize_flow
from .bases import MAX_FUNCTIONS, Basis, FourierBasis
from .family import FlowedBasis, product_indices
from .flows import TanhFlow
from .gibbs import log_boltzmann, needed_rank
from .particle import Particle
from .state import ThermalState

TOLERANCES = {1: 1e-11, 2: 1e-9, 3: 1e-6}
_ROUGH_TOLERANCE = 1e-6  # enough where a kink in V makes convergence slow
_LAST_TOLERANCE = 1e-4  # enough when the basis can grow no more
_MARGINS, _GROWTHS = {1: 14, 2: 9, 3: 5}, {1: 1.3, 2: 1.2, 3: 1.15}
_REMEDY = "Lower the temperature, raise tolerance, or keep fewer states with num_states."


def _lowest(matrix: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    subset = (0, count - 1) if 8 * count < len(matrix) else None
    levels, vectors = eigh(matrix, subset_by_index=subset, driver="evr" if subset else "evd")
    return levels[:count], vectors[:, :count].copy()


def _support(space: FlowedBasis, vectors: np.ndarray, weight: float) -> np.ndarray:
    """Return two points on a line, a little outside all but ``weight`` of every state."""
    rules = gauss_rules(space, 1, 8)
    weights = ((rules[0].values.T @ vectors) ** 2).max(axis=1)
    inside = np.minimum(np.cumsum(weights), np.cumsum(weights[::-1])[::-1]) > weight
    ends = unwarped(space, rules)[0][inside][[0, -1], None]
    return space.flow.to_x(ends.mean() + 1.1 * (ends - ends.mean()))


@dataclass(frozen=True)
class ParticleFit:
    """The steps of a fit. Energies are heights above the potential's minimum until the end."""

    particle: Particle
    temperature: float
    num_states: int | None
    bases: Sequence[Basis]
    flow: TanhFlow | None
    tolerance: float
    progress: bool

    def rank(self, levels: np.ndarray) -> int:
        """Return the number of states to keep."""
        return self.num_states or needed_rank(self._log_weights(levels), self.tolerance)

    def _log_weights(self, levels: np.ndarray) -> np.ndarray:
        return log_boltzmann(levels, self.temperature, self._rounding() + 1e-11 * levels[0])

    def _rounding(self) -> float:
        return 2e-15 * abs(self.particle.landscape.floor)

    def first_space(self, growth: float = 1.0, support: np.ndarray | None = None) -> FlowedBasis:
        """Return a basis of the size that phase space suggests, with the flow that suits it whole.

        The flow minimises the trace of H, which needs no diagonalisation. Given the points that
        the states reach, the basis covers just those, and all its growth goes into resolution.
        """
        particle, landscape, dim = self.particle, self.particle.landscape, self.particle.dim
        given = [each.size for each in self.bases]
        if None not in given:
            height = landscape.height_of(len(product_indices(given)))  # type: ignore[arg-type]
        elif self.num_states:
            height = landscape.height_of(self.num_states + 1)
        else:
            exponent = 3 * (dim - 1) - np.log(self.tolerance)
            height = landscape.height_of(2) + self.temperature * exponent
        region = landscape.region(height)
        if None in given:
            count = self.num_states or round(region.count(height))
            _checks.within_limit(count, MAX_FUNCTIONS // 2, "The number of levels", _REMEDY)
        unsized = [
            each if isinstance(each, FourierBasis) else replace(each, width=None)
            for each in self.bases
        ]
        outline = FlowedBasis.covering(region.points, unsized, self.flow, np.zeros((1, dim), int))
        # Phase space on each coordinate: an ellipse for Hermite functions, a rectangle for waves.
        lengths = 1 / np.linalg.norm(outline.flow.frame, axis=1)
        counts = lengths * np.sqrt(height / particle.kinetic_scale) / 2
        sizes = []
        for each, filled in zip(self.bases, counts, strict=True):
            waves = isinstance(each, FourierBasis)
            size = int((filled * (1.6 if waves else 1.1) + _MARGINS[dim]) * growth)
            sizes.append(each.size or size | waves)  # an odd number of waves pairs them all
        indices = product_indices(sizes, self._pruned())
        _checks.within_limit(len(indices), MAX_FUNCTIONS, "The number of basis functions", _REMEDY)
        if len(indices) < (self.num_states or 0) and None not in given:
            raise ValueError(f"num_states must be at most the basis's size, {len(indices)}.")
        if support is not None:
            cloud = np.concatenate([region.points, support])
            return FlowedBasis.covering(cloud, self.bases, self.flow, indices)
        middle, stretch = outline.flow.origin, np.maximum(sizes / np.maximum(counts, 0.5), 1) ** 0.4
        cloud = (region.points - middle) @ outline.flow.frame.T * stretch
        cloud = middle + cloud @ np.linalg.inv(outline.flow.frame).T
        start = FlowedBasis.covering(cloud, self.bases, self.flow, indices)
        if landscape.rim < 100 * height:  # the trace would fall for ever as the basis spread out
            return start
        rules = gauss_rules(start, 1.2, 24 // dim)
        moment = even_moments(start, rules)
        space = self._minimize(start, lambda s: energy(particle, s, rules, moment), 40, 1e-5)
        # The trace can also fall by giving up a distant well, whose levels would then be lost.
        z = space.flow.to_z(landscape.wells[landscape.heights < height])
        held = all(
            (abs(space.flow.warp(k, z[:, k])[0]) < space.flow.radii[k]).all() for k in range(dim)
        )
        return space if held else start

    def _pruned(self) -> list[bool]:
        return [each.size is None and not isinstance(each, FourierBasis) for each in self.bases]

    @staticmethod
    def _minimize(space: FlowedBasis, loss: Callable, steps: int, tolerance: float) -> FlowedBasis:
        scale = loss(space)[0]

        def scaled(trial: FlowedBasis) -> tuple[float, np.ndarray]:
            value, gradient = loss(trial)
            return np.log(value / scale), gradient / value

        return optimize_flow(space, scaled, max_steps=steps, tolerance=tolerance)

    def converge(self) -> tuple[FlowedBasis, np.ndarray, np.ndarray, np.ndarray, int]:
        """Grow the basis until two sizes agree. Return it, H, both sets of levels and the rank."""
        dim, previous, worst, support = self.particle.dim, np.zeros(0), np.inf, None
        growth = 1.0
        with progress_bar(None, "Growing the basis", self.progress) as bar:
            for step in itertools.count():
                space = self.first_space(growth, support)
                room = (MAX_FUNCTIONS / 1.1 / len(space.indices)) ** (1 / dim) / _GROWTHS[dim]
                if room < 1 and not step:  # leave space for a second size, to compare with
                    growth, room = 0.99 * room, 1.0
                    space = self.first_space(growth)
                matrix = hamiltonian(self.particle, space)
                levels, size = np.linalg.eigvalsh(matrix), len(matrix)
                count, before = self.rank(levels), worst
                if count < len(previous):
                    noise = self._rounding() + 2e-15 * levels[-1]
                    changes = (abs(levels[: len(previous)] - previous) - noise) / previous
                    # The next level need only be placed, to show that it may be left out.
                    worst = max(
                        changes[:count].max(), 1e-4 * changes[count] * (not self.num_states)
                    )
                bar.update()
                slow = worst > before / 8 and size > 500
                if worst <= (max(self.tolerance, _ROUGH_TOLERANCE) if slow else self.tolerance):
                    break
                if self._walls(space, matrix, count) > 10 * worst:
                    break
                if room < 1 or (dim == 1 and step > 15):
                    return space, matrix, levels, previous, self._settle(levels, previous)
                previous, growth = levels, growth * _GROWTHS[dim]
        return space, matrix, levels, previous, count

    def _settle(self, levels: np.ndarray, previous: np.ndarray) -> int:
        """Return how many levels to keep when the basis can grow no more, or refuse."""
        wanted, log_p = self.rank(levels), self._log_weights(levels)
        changes = abs(levels[: len(previous)] / previous - 1)[:wanted]
        count = int(np.argmax(np.append(changes, np.inf) > _LAST_TOLERANCE))
        missing = np.exp(log_p[count:]).sum()
        if count < wanted and (self.num_states or missing > 1e-3):
            raise RuntimeError(
                f"Only {count} of {wanted} levels have converged with {len(levels)} basis "
                f"functions: the potential is too rough or the state too hot. {_REMEDY}"
            )
        if (
            worst := max(changes[:count].max(), missing * (count < wanted))
        ) > 10 * _ROUGH_TOLERANCE:
            message = f"The largest basis reaches a tolerance of only {worst:.1g}."
            warnings.warn(message, stacklevel=5)
        return count

    def _walls(self, space: FlowedBasis, matrix: np.ndarray, count: int) -> float:
        """Return the largest weight of a state at the walls of a box that the user fixed."""
        if not any(isinstance(each, FourierBasis) and each.width for each in self.bases):
            return 0.0
        return wall_weights(space, _lowest(matrix, min(count, len(matrix)))[1]).max()

    def polish(self, space: FlowedBasis, superposition: bool) -> FlowedBasis:
        """Fit the flow to the kept states, whose best coefficients are always eigenvectors.

        The loss is the free energy. If the number of states is fixed and they may mix, it is the
        sum of their levels, which has the same ideal minimum but feels every level alike.
        """
        if FourierBasis in space.kinds:  # a periodic box could lower a level by shrinking
            return space
        rules = gauss_rules(space, *((2, 32) if space.dim == 1 else (1.4, 12)))

        def loss(trial: FlowedBasis) -> tuple[float, np.ndarray]:
            levels, vectors = self.states(hamiltonian(self.particle, trial, rules), superposition)
            even = self.num_states and superposition
            log_p = (
                np.full(len(levels), -np.log(len(levels))) if even else self._log_weights(levels)
            )
            p = np.exp(log_p)
            mean, gradient = energy(
                self.particle, trial, rules, moments(trial, rules, vectors * p**0.5)
            )
            # F with the entropy measured from its largest value, which keeps the loss positive.
            entropy = -p @ np.maximum(log_p, -1e3) - np.log(len(space.indices))
            return mean - (0 if even else self.temperature * entropy), gradient

        steps = int(min(1000, 1e10 / len(space.indices) ** 3))
        return self._minimize(space, loss, steps, 1e-15) if steps > 2 else space

    def states(
        self, matrix: np.ndarray, superposition: bool, rank: int | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the levels and coefficients of the best states in a basis."""
        if superposition:
            levels, vectors = _lowest(matrix, rank or self.num_states or len(matrix))
        else:
            order = np.argsort(matrix.diagonal(), kind="stable")
            levels, vectors = matrix.diagonal()[order], np.eye(len(matrix))[:, order]
        count = rank or self.rank(levels)
        levels, vectors = levels[:count], vectors[:, :count]
        return levels, vectors * np.sign(vectors[abs(vectors).argmax(axis=0), np.arange(count)])

    def other_levels(self, space: FlowedBasis, count: int) -> np.ndarray:
        """Return the levels of a larger basis with the same flow; a smaller, if that is too big."""
        larger = len(space.indices) * 1.6**space.dim < MAX_FUNCTIONS / 2
        sizes = [int(1.4 * n) + 12 // space.dim if larger else int(0.9 * n) for n in space.sizes]
        other = replace(space, indices=product_indices(sizes, self._pruned()))
        levels = np.linalg.eigvalsh(hamiltonian(self.particle, other))
        return np.pad(levels, (0, max(count - len(levels), 0)), constant_values=np.inf)

    def missing_weight(self, count: int, levels: np.ndarray, other: np.ndarray) -> float:
        """Return the weight above ``count``: from levels that two bases agree on, then Weyl's."""
        landscape, temperature = self.particle.landscape, self.temperature
        shared = min(len(levels), len(other))
        apart = abs(levels[:shared] - other[:shared]) > 0.02 * max(
            temperature, landscape.zero_point
        )
        trusted = max(count, int(np.argmax(np.append(apart, True))))
        best = min(levels, other, key=lambda each: -len(each))
        weights = np.exp((log_p := self._log_weights(best[:trusted])) - log_p[0])
        edge, rest = best[trusted - 1 : trusted + 1].mean(), 0.0
        if edge - best[0] < 40 * temperature:
            edge = max(landscape.height_of(trusted), best[0]) if trusted > 1 else edge
            region = landscape.region(min(edge + 12 * temperature, 0.98 * landscape.rim))
            rest = region.weight_above(edge, temperature) * np.exp((best[0] - edge) / temperature)
        return float((weights[count:].sum() + rest) / (weights.sum() + rest))

    def run(self, superposition: bool, descend: Callable | None) -> ThermalState:
        """Fit the state, by diagonalising or by ``descend``, and estimate its errors."""
        given = [each.size is not None for each in self.bases]
        if all(given):
            space, rank = self.first_space(), None
        else:
            space, matrix, spectrum, other, rank = self.converge()
        restricted = any(given) or not superposition or descend is not None
        if restricted and not descend:
            space = self.polish(space, superposition)
        if restricted:
            matrix = hamiltonian(self.particle, space)
        levels, vectors = self.states(matrix, superposition, rank)
        log_p = self._log_weights(levels)
        if descend:
            space, levels, vectors, log_p = descend(self.particle, space, matrix, log_p)
            matrix = hamiltonian(self.particle, space)
        count = len(levels)
        if any(given):
            spectrum, other = np.linalg.eigvalsh(matrix), self.other_levels(space, count)
        errors = abs(levels - other[:count])
        walls = wall_weights(space, vectors)
        if walls.max() > 1e-5:
            warnings.warn(
                f"The Fourier box is too small: a state has a weight of {walls.max():.1g} at its "
                "walls. Raise the basis's width, or leave its width and center to the fit.",
                stacklevel=3,
            )
        elif restricted and (errors > 1e-3 * levels).any():
            remedy = "Raise num_steps or the temperature" if descend else "Use a larger basis"
            warnings.warn(
                f"The levels are off by up to {errors.max():.1g}; see level_errors. "
                f"{remedy if superposition else 'Allow superposition'}.",
                stacklevel=3,
            )
        return ThermalState(
            temperature=self.temperature,
            levels=levels + self.particle.landscape.floor,
            log_probabilities=log_p,
            vectors=vectors,
            method="adam" if descend else "variational",
            missing_weight=self.missing_weight(count, spectrum, other),
            level_errors=errors + walls * levels,
            basis=space,
            hbar=self.particle.hbar,
        )
