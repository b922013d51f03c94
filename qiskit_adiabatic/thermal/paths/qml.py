"""Quantum maximum likelihood: a density matrix from the ends of sampled paths."""

import math
import warnings
from typing import Any

import numpy as np

from ... import _checks
from ..._kernels.threads import one_blas_thread
from ..particles.bases import Basis, FourierBasis
from ..particles.family import BasisLike, FlowedBasis, FlowLike, product_indices, resolve
from ..particles.flows import TanhFlow
from ..particles.optimize import adam, adam_settings, optimize_flow
from ..results import with_fixed_signs
from .endpoints import MAX_FUNCTIONS, Endpoints, converge, pair_matrix, thin
from .samples import Paths, require_paths
from .state import SampledState


def fit_qml(
    paths: Paths,
    *,
    num_states: int | None = None,
    basis: BasisLike = None,
    flow: FlowLike = "auto",
    superposition: bool = True,
    p_perp: float | None = None,
    method: str = "exact",
    c_perp: float = 100.0,
    learning_rate: float = 1e-3,
    num_steps: int = 20_000,
    batch_size: int = 500,
    seed: Any = None,
    progress: bool = True,
) -> SampledState:
    """Find the density matrix of greatest likelihood, given the ends (x, y) of open paths.

    The loss is −Σ r ln(p/p⊥) (the paper's Eqs. 31 to 33), where p is a state's weight and r is the
    mean of ψ(x) ψ(y), scaled to unit trace. The Hamiltonian is not used, so the result has gaps but
    no absolute energies.

    By default the basis grows until it no longer matters. Any other family, or Adam, is also held
    against that fit: the difference is part of ``gap_errors``, and brings a warning when large.

    Args:
        paths: Open paths.
        num_states: The most states to return. Only those that the samples resolve are returned.
        basis: A :class:`HermiteBasis`, a :class:`FourierBasis`, or one for each coordinate.
        flow: A :class:`TanhFlow` or None. ``"auto"`` gives a flow to a Hermite ``basis``.
        superposition: If False, each state is a single basis function: the flow acts alone.
        p_perp: p⊥, the weight of each state outside the model. By default a hundredth of the least
            weight inside it.
        method: ``"exact"`` takes the coefficients as eigenvectors, and optimises only the flow.
            ``"adam"`` is the paper's stochastic descent on everything at once.
        c_perp: Adam's penalty on overlaps between states.
        learning_rate: Adam's rate.
        num_steps: Adam's steps. The paper takes 200,000.
        batch_size: The paths in each of Adam's steps.
        seed: A seed or generator for Adam's batches.
        progress: Whether long runs show a progress bar.

    >>> from qiskit_adiabatic.thermal import Particle, sample_paths
    >>> paths = sample_paths(Particle(lambda x: x**2 / 2), 2.0, seed=0)
    >>> fit_qml(paths).gaps[:3].round(1)
    array([1., 2., 3.])
    """
    require_paths(paths, periodic=False, purpose="fit_qml")
    bases, tanh = resolve(basis, flow, paths.dim)
    wanted = None if num_states is None else _checks.integer(num_states, "num_states")
    _checks.choice(method, "method", ("exact", "adam"))
    p_perp = None if p_perp is None else _checks.positive(p_perp, "p_perp")
    batch_size = _checks.integer(batch_size, "batch_size", 1, 10**6)
    descent = adam_settings(superposition, c_perp, learning_rate, num_steps, progress)
    given = math.prod(each.size or 1 for each in bases)
    _checks.within_limit(given, MAX_FUNCTIONS, "The size of basis", "Use a smaller one.")

    with one_blas_thread():
        ends = Endpoints(paths, progress)
        space, spectrum = converge(ends)
        weights, vectors = spectrum.weights[:wanted], spectrum.vectors[:, :wanted]
        errors = spectrum.errors[:wanted]
        if len(spectrum.weights) < (wanted or 2):
            warnings.warn(
                f"The samples resolve only {len(weights)} state(s), so no more are returned. "
                "Raise num_paths, or sample at a temperature nearer to the gaps.",
                stacklevel=2,
            )
        if basis is not None or isinstance(flow, TanhFlow) or not superposition or method == "adam":
            space = _start(ends, space, vectors, bases, tanh)
            _checks.integer(wanted or 1, "num_states", 1, len(space.indices))
            best, errors = weights[: len(space.indices)], errors[: len(space.indices)]
            least = best[-1] / best.sum()
            if p_perp is not None and p_perp >= least:
                raise ValueError(f"p_perp must be below every weight, {least:.2g}, got {p_perp}.")
            problem = ends, space, len(best), p_perp or least / 100, superposition
            if method == "adam":
                fitted = _descend(*problem, batch_size, np.random.default_rng(seed), descent)
            else:
                fitted = _maximize(*problem)
            order = np.argsort(-fitted[2])
            space, vectors, weights = fitted[0], fitted[1][:, order], fitted[2][order]
            bias = np.log(weights / weights[0]) - np.log(best / best[0])
            if (abs(bias) > 3 * errors).any():
                walled = any(isinstance(each, FourierBasis) and each.width for each in bases)
                warnings.warn(
                    f"This fit moves the gaps by up to {paths.temperature * abs(bias).max():.2g}, "
                    f"more than the samples' noise. Use a larger {'Fourier box or ' * walled}basis"
                    f"{', or more num_steps' * (method == 'adam')}.",
                    stacklevel=2,
                )
            errors = np.hypot(errors, bias)

    missing = float(np.clip(1 - weights.sum() / ends.trace, 0, 1))
    if missing > 0.1 and len(weights) >= (wanted or 2):
        message = f"The {len(weights)} states leave out {missing:.0%} of the thermal weight."
        warnings.warn(message, stacklevel=2)
    return SampledState(
        temperature=paths.temperature,
        levels=paths.temperature * np.log(weights[0] / weights),
        log_probabilities=np.log(weights / weights.sum()),
        vectors=with_fixed_signs(vectors),
        method="QML" if method == "exact" else "QML by Adam",
        missing_weight=missing,
        level_errors=paths.temperature * errors,
        basis=space,
        hbar=paths.hbar,
    )


def _start(
    ends: Endpoints,
    space: FlowedBasis,
    vectors: np.ndarray,
    bases: list[Basis],
    flow: TanhFlow | None,
) -> FlowedBasis:
    """Place the user's family over the points at which the converged states are appreciable."""
    points = thin(ends.sample, 10**4)[:, 0]
    density = np.sum((space.values(points) @ vectors) ** 2, axis=1)
    sizes = [
        each.size or size * (1 + isinstance(each, FourierBasis))
        for each, size in zip(bases, space.sizes, strict=True)
    ]
    indices = product_indices(sizes, [each.size is None for each in bases])
    _checks.within_limit(len(indices), MAX_FUNCTIONS, "The size of basis", "Use a smaller one.")
    return FlowedBasis.covering(points[density >= 0.05 * density.max()], bases, flow, indices)


def _states(matrix: np.ndarray, count: int, superposition: bool) -> tuple[np.ndarray, np.ndarray]:
    """Return the likeliest states in a basis, and the weight that the samples give to each."""
    vectors = np.linalg.eigh(matrix)[1][:, ::-1] if superposition else np.eye(len(matrix))
    vectors = vectors[:, :count]
    return vectors, np.vecdot(vectors.T, vectors.T @ matrix)


def _maximize(
    ends: Endpoints, space: FlowedBasis, count: int, p_perp: float, superposition: bool
) -> tuple[FlowedBasis, np.ndarray, np.ndarray]:
    """Optimise the flow, with the best coefficients and weights for each value of it."""

    def objective(space: FlowedBasis) -> tuple[float, np.ndarray]:
        matrix, pullback = ends.pooled(space)
        vectors, seen = _states(matrix / ends.trace, count, superposition)
        p = np.maximum(seen, p_perp)
        odds = np.log(p / p.sum() / p_perp)
        return -seen @ odds, pullback(-(vectors * odds) @ vectors.T / ends.trace)

    space = optimize_flow(space, objective, max_steps=200, tolerance=1e-7)
    vectors, seen = _states(ends.matrices(space).mean(axis=0), count, superposition)
    return space, vectors, np.maximum(seen, p_perp * ends.trace)


def _descend(
    ends: Endpoints,
    space: FlowedBasis,
    count: int,
    p_perp: float,
    superposition: bool,
    batch_size: int,
    rng: np.random.Generator,
    settings: dict[str, Any],
) -> tuple[FlowedBasis, np.ndarray, np.ndarray]:
    """Run Adam on random batches of paths."""
    pairs = ends.paths.data.reshape(-1, 2, ends.paths.dim)

    def gradients(space: FlowedBasis, vectors: np.ndarray, log_p: np.ndarray) -> Any:
        batch = ends.paths.positions(pairs[rng.integers(len(pairs), size=batch_size)])
        matrix, pullback = pair_matrix(space, batch)
        images, odds = matrix @ vectors / ends.trace, log_p - math.log(p_perp)
        free = len(space.parameters)
        by_flow = pullback(-(vectors * odds) @ vectors.T / ends.trace) if free else np.empty(0)
        return -2 * images * odds, -np.vecdot(vectors.T, images.T), by_flow

    # States of like weight turn into each other very slowly, so start from rough eigenvectors.
    start = _states(pair_matrix(space, thin(ends.sample, 10**4))[0], count, superposition)[0]
    fitted, vectors, _ = adam(gradients, space, start, **settings)
    assert fitted is not None
    # Adam's own weights carry the noise of its last batches. These are their optimum on all paths.
    seen = np.vecdot(vectors.T, vectors.T @ ends.matrices(fitted).mean(axis=0))
    return fitted, vectors, np.maximum(seen, p_perp * ends.trace)
