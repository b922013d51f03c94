"""Quantum maximum likelihood: a density matrix from the ends of sampled paths."""

import math
from dataclasses import dataclass, fields
from typing import Any, NamedTuple

import numpy as np

from ... import _checks
from ..._kernels.threads import one_blas_thread
from ...exceptions import SamplingWarning, TruncationWarning, warn
from ..particles.bases import Basis, FourierBasis
from ..particles.family import BasisLike, FlowedBasis, FlowLike, product_indices, resolve
from ..particles.flows import TanhFlow
from ..particles.optimize import adam, adam_settings, optimize_flow
from ..results import with_fixed_signs
from .endpoints import MAX_FUNCTIONS, Endpoints, SampledSpectrum, converge, pair_matrix, thin
from .samples import Paths, require_paths
from .state import SampledState

_MAX_DIM = 3
_MAX_BATCH_SIZE = 10**6
_NUM_ROUGH_PATHS = 10**4  # that place a basis, or give Adam its start
_NOTABLE_WEIGHT = 0.1  # left out, which brings a warning
_NOTABLE_BIAS = 3  # in standard errors
_APPRECIABLE = 0.05  # of the states' greatest density: a user's basis is placed over this much
_P_PERP_SHARE = 0.01  # of the least weight in the model


@dataclass(frozen=True)
class PathOptions:
    """The arguments of :func:`fit_qml` that only paths take, with their defaults."""

    basis: BasisLike = None
    flow: FlowLike = "auto"
    superposition: bool = True
    p_perp: float | None = None
    method: str = "exact"
    c_perp: float = 100.0
    learning_rate: float = 1e-3
    num_steps: int = 20_000
    batch_size: int = 500

    def given(self) -> list[str]:
        """Return the names of those that differ from their defaults."""
        return [each.name for each in fields(self) if getattr(self, each.name) != each.default]

    @property
    def fixes_family(self) -> bool:
        """Whether the user chose the family of states, or the paper's way to fit it."""
        is_chosen = self.basis is not None or isinstance(self.flow, TanhFlow)
        return is_chosen or not self.superposition or self.method == "adam"

    def check(self) -> None:
        """Raise for a value out of range, or one that the fit would ignore."""
        _checks.choice(self.method, "method", ("exact", "adam"))
        _checks.choice(self.superposition, "superposition", (True, False))
        _checks.integer(self.batch_size, "batch_size", 1, _MAX_BATCH_SIZE)
        for name in set(self.given()) & {"c_perp", "learning_rate", "num_steps", "batch_size"}:
            if self.method != "adam":
                raise ValueError(f"{name} applies only to method='adam'.")
        if self.p_perp is not None:
            _checks.positive(self.p_perp, "p_perp")
            if not self.fixes_family:
                raise ValueError("p_perp applies only with basis, a TanhFlow or method='adam'.")


class _WeightedStates(NamedTuple):
    """States in a basis, as columns, and the weight that the samples give to each."""

    space: FlowedBasis
    vectors: np.ndarray
    weights: np.ndarray


def fit_paths(
    paths: Paths, num_states: int | None, options: PathOptions, seed: Any, progress: bool
) -> SampledState:
    """Return the state of greatest likelihood, as :func:`fit_qml` describes."""
    require_paths(paths, periodic=False, purpose="fit_qml")
    if paths.dim > _MAX_DIM:
        raise ValueError(
            f"fit_qml takes paths of up to {_MAX_DIM} coordinates, got {paths.dim}. Sample with "
            "periodic=True for averages, and for fit_lattice_gap."
        )
    wanted = None if num_states is None else _checks.integer(num_states, "num_states")
    options.check()

    with one_blas_thread():
        ends = Endpoints(paths, progress)
        bases, flow = resolve(options.basis, options.flow, paths.coordinates, ends.points)
        _check_size(math.prod(each.size or 1 for each in bases))
        space, spectrum = converge(ends)
        solution = _WeightedStates(space, spectrum.vectors[:, :wanted], spectrum.weights[:wanted])
        errors = spectrum.errors[:wanted]
        is_short = len(spectrum.weights) < (wanted or 2)
        if is_short:
            warn(
                f"The samples resolve only {len(errors)} state(s), so no more are returned. "
                "Raise num_paths, or sample at a temperature nearer to the gaps.",
                SamplingWarning,
            )
        if options.fixes_family:
            start = _placed_family(ends, solution, bases, flow)
            _checks.integer(wanted or 1, "num_states", 1, len(start.indices))
            best = solution.weights[: len(start.indices)]
            solution = _fit_family(ends, start, best, options, seed, progress)
            errors = _with_bias(solution.weights, best, errors[: len(best)], paths, options, bases)

    weights = solution.weights
    missing = float(np.clip(1 - weights.sum() / ends.trace, 0, 1))
    if missing > _NOTABLE_WEIGHT and not is_short:
        remedy = "Raise num_paths" if len(weights) == len(spectrum.weights) else "Keep more states"
        warn(
            f"The {len(weights)} states leave out {missing:.0%} of the thermal weight. {remedy}, "
            "or sample at a lower temperature.",
            TruncationWarning,
        )
    resolved_levels, resolved_errors = _resolved_levels(spectrum, paths.temperature)
    return SampledState(
        temperature=paths.temperature,
        levels=paths.temperature * np.log(weights[0] / weights),
        log_probabilities=np.log(weights / weights.sum()),
        vectors=with_fixed_signs(solution.vectors),
        method="QML" if options.method == "exact" else "QML by Adam",
        missing_weight=missing,
        level_errors=paths.temperature * errors,
        basis=solution.space,
        hbar=paths.hbar,
        resolved_levels=resolved_levels,
        resolved_errors=resolved_errors,
    )


def _check_size(size: int) -> None:
    _checks.within_limit(size, MAX_FUNCTIONS, "The size of basis", "Use a smaller one.")


def _resolved_levels(
    spectrum: SampledSpectrum, temperature: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return all resolved levels and their errors; after a lone one, the next, which is noise."""
    weights, errors = spectrum.weights, spectrum.errors
    if len(weights) == 1:
        weights, errors = np.append(weights, spectrum.next_weight), np.append(errors, 2.0)
    return temperature * np.log(weights[0] / weights), temperature * errors


def _placed_family(
    ends: Endpoints, converged: _WeightedStates, bases: list[Basis], flow: TanhFlow | None
) -> FlowedBasis:
    """Place the user's family over the points at which the converged states are appreciable."""
    points = thin(ends.sample, _NUM_ROUGH_PATHS)[:, 0]
    density = np.sum((converged.space.values(points) @ converged.vectors) ** 2, axis=1)
    # Waves fill a square of phase space and Hermite functions its circle, so more waves are needed.
    sizes = [
        each.size or (2 * size if isinstance(each, FourierBasis) else size)
        for each, size in zip(bases, converged.space.sizes, strict=True)
    ]
    indices = product_indices(sizes, [each.size is None for each in bases])
    _check_size(len(indices))
    cloud = points[density >= _APPRECIABLE * density.max()]
    return FlowedBasis.covering(cloud, bases, flow, indices)


def _fit_family(
    ends: Endpoints,
    space: FlowedBasis,
    best: np.ndarray,
    options: PathOptions,
    seed: Any,
    progress: bool,
) -> _WeightedStates:
    """Fit as many states of a family as there are ``best`` weights, heaviest first."""
    least = best[-1] / best.sum()
    p_perp = options.p_perp or _P_PERP_SHARE * least
    if p_perp >= least:
        raise ValueError(f"p_perp must be below every weight, {least:.2g}, got {p_perp}.")
    if options.method == "adam":
        space, vectors = _descend(ends, space, len(best), p_perp, options, seed, progress)
        matrix = ends.matrices(space).mean(axis=0)
    else:
        space = _best_flow(ends, space, len(best), p_perp, options.superposition)
        matrix = ends.matrices(space).mean(axis=0)
        vectors = _likeliest_states(matrix, len(best), options.superposition)
    # These weights are the optimum on all paths. Adam's own carry the noise of its last batches.
    weights = np.maximum(_weights_of(vectors, matrix), p_perp * ends.trace)
    order = np.argsort(-weights)
    return _WeightedStates(space, vectors[:, order], weights[order])


def _with_bias(
    weights: np.ndarray,
    best: np.ndarray,
    errors: np.ndarray,
    paths: Paths,
    options: PathOptions,
    bases: list[Basis],
) -> np.ndarray:
    """Add a family's distance from the converged fit to the errors, and warn if it dominates."""
    bias = np.log(weights / weights[0]) - np.log(best / best[0])
    if (abs(bias) > _NOTABLE_BIAS * errors).any():
        has_box = any(type(each) is FourierBasis and each.width for each in bases)
        remedy = "a larger Fourier box or basis" if has_box else "a larger basis"
        if options.method == "adam":
            remedy += ", or more num_steps"
        warn(
            f"This fit moves the gaps by up to {paths.temperature * abs(bias).max():.2g}, more "
            f"than the samples' noise. Use {remedy}.",
            TruncationWarning,
        )
    return np.hypot(errors, bias)


def _likeliest_states(matrix: np.ndarray, count: int, superposition: bool) -> np.ndarray:
    """Return the leading eigenvectors of R, or without superposition the first basis functions."""
    vectors = np.linalg.eigh(matrix)[1][:, ::-1] if superposition else np.eye(len(matrix))
    return vectors[:, :count]


def _weights_of(vectors: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Return the mean of ψ(x) ψ(y) for each state."""
    return np.vecdot(vectors.T, vectors.T @ matrix)


def _best_flow(
    ends: Endpoints, space: FlowedBasis, count: int, p_perp: float, superposition: bool
) -> FlowedBasis:
    """Optimise the flow, with the best coefficients and weights for each value of it."""

    def loss_and_gradient(space: FlowedBasis) -> tuple[float, np.ndarray]:
        matrix, pullback = ends.pooled(space)
        vectors = _likeliest_states(matrix, count, superposition)
        seen = _weights_of(vectors, matrix) / ends.trace
        p = np.maximum(seen, p_perp)
        log_odds = np.log(p / p.sum() / p_perp)
        return -seen @ log_odds, pullback(-(vectors * log_odds) @ vectors.T / ends.trace)

    return optimize_flow(space, loss_and_gradient, max_steps=200, tolerance=1e-7)


def _descend(
    ends: Endpoints,
    space: FlowedBasis,
    count: int,
    p_perp: float,
    options: PathOptions,
    seed: Any,
    progress: bool,
) -> tuple[FlowedBasis, np.ndarray]:
    """Run Adam on random batches of paths; return the basis and the states."""
    pairs = ends.paths.data.reshape(-1, 2, ends.paths.dim)
    rng = np.random.default_rng(seed)

    def gradients(space: FlowedBasis, vectors: np.ndarray, log_p: np.ndarray) -> Any:
        chosen = rng.integers(len(pairs), size=int(options.batch_size))
        matrix, pullback = pair_matrix(space, ends.paths._positions(pairs[chosen]))
        images = matrix @ vectors / ends.trace
        log_odds = log_p - math.log(p_perp)
        by_flow = np.empty(0)
        if len(space.parameters):
            by_flow = pullback(-(vectors * log_odds) @ vectors.T / ends.trace)
        return -2 * images * log_odds, -np.vecdot(vectors.T, images.T), by_flow

    # States of like weight turn into each other very slowly, so start from rough eigenvectors.
    rough = pair_matrix(space, thin(ends.sample, _NUM_ROUGH_PATHS))[0]
    start = _likeliest_states(rough, count, options.superposition)
    settings = adam_settings(
        options.superposition, options.c_perp, options.learning_rate, options.num_steps, progress
    )
    fitted, vectors, _ = adam(gradients, space, start, **settings)
    assert fitted is not None
    return fitted, vectors
