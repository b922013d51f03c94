"""Thermodynamic curves from periodic paths, for systems with too many levels to list.

The energy and the heat capacity are averages over paths. The partition function is not, so it is
measured against a Gaussian fitted to the paths, whose own is known, by the method of Bennett,
"Efficient estimation of free energy differences from Monte Carlo data".
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import scipy.fft
from scipy import optimize, special

from ..._kernels.threads import one_blas_thread
from ..._progress import progress_bar
from .chains import Chains
from .moves.base import PathMoves, shortest
from .sampler import draw_paths, moves_for, warm_chains
from .samples import NUM_CHAINS
from .statistics import Estimate, jackknife

_PATHS_SHARE = 1 / 5  # of the default number of paths, at each temperature
_BRIDGE_SHARE = 1 / 4  # of those again, for the partition function
_FITTED_DRAWS = 32  # of each chain, to which the Gaussian is fitted
_STIFFNESSES = np.append(0, np.geomspace(1e-2, 1e10, 400))  # the values of (βħω)² that are tried
_FEWEST_SHARED = 20  # paths that the Gaussian and the true distribution must have in common


def sampled_curve(
    system: Any,
    temperatures: np.ndarray,
    observables: Sequence[Callable[..., Any]] = (),
    seed: Any = None,
    progress: bool = True,
    num_paths: int | None = None,
    n_jobs: int | None = None,
) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
    """Sample a particle or a force field at each temperature.

    Args:
        system: A particle of any dimension, or a force field.
        temperatures: Positive temperatures.
        observables: Functions of position.
        seed: A seed or generator.
        progress: Whether long runs show a progress bar.
        num_paths: The paths at each temperature; by default a fifth of ``sample_paths``'s.
        n_jobs: The number of joblib workers.

    Returns:
        The values and their standard errors. Each has the arrays ``free_energy``, ``energy``,
        ``entropy`` and ``heat_capacity``, and ``expectations`` by observable and temperature.
    """
    kind = moves_for(system)
    count = math.ceil((num_paths or _PATHS_SHARE * kind.default_paths) / NUM_CHAINS)
    rng = np.random.default_rng(seed)
    points = []
    with one_blas_thread(), progress_bar(len(temperatures), "Temperatures", progress) as bar:
        for temperature in map(float, temperatures):
            moves = kind(system, temperature, True)
            chains = warm_chains(moves, NUM_CHAINS, count, None, rng, progress=False)
            paths = draw_paths(chains, count, observables, n_jobs)
            log_z = log_partition_function(chains, math.ceil(_BRIDGE_SHARE * count), rng)
            energy = paths.energy
            points.append(
                {
                    "free_energy": Estimate(-temperature * log_z.value, temperature * log_z.error),
                    "energy": energy,
                    "entropy": Estimate(
                        log_z.value + energy.value / temperature,
                        math.hypot(log_z.error, energy.error / temperature),
                    ),
                    "heat_capacity": paths.heat_capacity,
                    "expectations": paths.expectations if observables else Estimate([], []),
                }
            )
            bar.update()
    values = {name: np.array([each[name].value for each in points]).T for name in points[0]}
    errors = {name: np.array([each[name].error for each in points]).T for name in points[0]}
    return values, errors


def log_partition_function(chains: Chains, count: int, rng: np.random.Generator) -> Estimate:
    """Return ln Z, with the slices' bias removed, from ``count`` more paths of each chain.

    Raises:
        RuntimeError: If the paths resemble no Gaussian closely enough.
    """
    moves = chains.moves
    gaussian = _Gaussian(moves, chains)

    def measure(batch: np.ndarray) -> np.ndarray:
        """Return, for a batch and as many Gaussian paths, ln(weight/density); and the bias."""
        unscaled = np.ones((1, moves.dim))
        actions, differences = moves.scaled_actions(batch, batch[:, 0], unscaled)[:, 0]
        own = -actions - moves.free_action(batch, np.arange(moves.dim))
        drawn = gaussian.draw(batch.shape[2:], rng)
        others = gaussian.log_weight(drawn) - gaussian.log_density(drawn)
        own -= gaussian.log_density(gaussian.unwound(batch))
        return np.array([own, others, differences**2 / (2 * moves.coarse_excess)])

    by_group = [
        np.concatenate(
            [measure(batch) for batch, *_ in group.batches(moves, range(count), chains.num_sweeps)],
            axis=1,
        )
        for group in chains.groups
    ]
    own, others, biases = np.concatenate(by_group, axis=-1)

    def overlaps(guess: float) -> np.ndarray:
        return special.expit([others - guess, guess - own]).mean(axis=1)

    finite = own[np.isfinite(own)]
    lowest, highest = min(finite.min(), np.median(others[np.isfinite(others)])), finite.max()
    guess = optimize.brentq(
        lambda x: np.diff(overlaps(x).sum(axis=1))[0], lowest - 50, highest + 50
    )
    means = np.array([*overlaps(guess), biases.mean(axis=0)])
    if means[0].sum() * count < _FEWEST_SHARED:
        raise RuntimeError(
            f"At temperature {moves.temperature:g} the paths are too far from Gaussian for their "
            "free energy to be measured. sample_paths still gives the energy and heat capacity."
        )
    offset = guess - moves.floor / moves.temperature
    return jackknife(lambda means: offset + np.log(means[0] / means[1]) - means[2], means)


class _Gaussian:
    """Paths with a Gaussian centre, about which each normal mode moves as an oscillator's does.

    Angles are unwound, with the centre in its cell. Positions are measured in wavelengths.
    """

    def __init__(self, moves: PathMoves, chains: Chains) -> None:
        self._moves = moves
        self._units = moves.wavelengths[:, None, None, None]
        centres, covariance = [], np.zeros((moves.dim, moves.dim))
        for group in chains.groups:
            for batch, *_ in group.batches(moves, range(_FITTED_DRAWS), chains.num_sweeps):
                centre, deviations = self._split(self.unwound(batch))
                centres.append(centre.reshape(moves.dim, -1))
                flat = deviations[:, :-1].reshape(moves.dim, -1)
                covariance += flat @ flat.T / moves.slices
        cloud = np.concatenate(centres, axis=1)
        self._mean = cloud.mean(axis=1)[:, None, None]
        self._root = np.linalg.cholesky(np.atleast_2d(np.cov(cloud)))

        # Give each mode the stiffness at which an oscillator's path has the measured spread.
        variances, self._modes = np.linalg.eigh(covariance / cloud.shape[1])
        frequencies = np.pi * np.arange(1, moves.slices) / moves.slices
        kinetic = 4 * moves.slices * np.sin(frequencies) ** 2
        spreads = np.sum(1 / np.add.outer(_STIFFNESSES, moves.slices * kinetic), axis=1)
        self._stiffness = np.interp(-variances, -spreads, _STIFFNESSES)
        self._precisions = np.add.outer(self._stiffness / moves.slices, kinetic)

    def unwound(self, batch: np.ndarray) -> np.ndarray:
        """Return paths whose angles change continuously, and have their centres in the cell."""
        coordinates = self._moves.coordinates
        paths = batch.copy()
        for axis in np.flatnonzero(coordinates.periodic).tolist():
            links = shortest(np.diff(batch[axis], axis=0), coordinates, axis)
            paths[axis, 1:] = batch[axis, 0] + np.cumsum(links, axis=0)
        centres = np.moveaxis(paths[:, :-1].mean(axis=1), 0, -1)
        return paths + np.moveaxis(coordinates.wrap(centres) - centres, -1, 0)[:, None]

    def _split(self, paths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the centres, and the deviations from them, in wavelengths."""
        scaled = paths / self._units
        centres = scaled[:, :-1].mean(axis=1)
        return centres, scaled - centres[:, None]

    def draw(self, shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
        """Return a batch of Gaussian paths."""
        dim, slices = self._moves.dim, self._moves.slices
        waves = scipy.fft.rfft(rng.standard_normal((dim, slices, *shape)), axis=1)
        waves[:, 0] = 0
        waves[:, 1:] /= np.sqrt(self._precisions[:, : slices // 2, None, None])
        deviations = np.tensordot(self._modes, scipy.fft.irfft(waves, slices, axis=1), 1)
        centres = self._mean + np.tensordot(self._root, rng.standard_normal((dim, *shape)), 1)
        closed = deviations.take(range(slices + 1), axis=1, mode="wrap")
        return (closed + centres[:, None]) * self._units

    def log_density(self, paths: np.ndarray) -> np.ndarray:
        """Return the logarithm of the normalised density, which is zero for a path that winds."""
        dim, slices = self._moves.dim, self._moves.slices
        centres, deviations = self._split(paths)
        standard = np.tensordot(np.linalg.inv(self._root), centres - self._mean, 1)
        modes = np.tensordot(self._modes.T, deviations[:, :-1], 1)
        squares = np.sum(standard**2, axis=0)
        squares += slices * np.sum(np.diff(deviations, axis=1) ** 2, axis=(0, 1))
        squares += np.tensordot(self._stiffness, np.mean(modes**2, axis=1), 1)
        log_volume = (
            np.log(self._root.diagonal()).sum()
            + dim / 2 * math.log(slices)  # A centre is the first Fourier mode over √slices.
            - np.log(self._precisions).sum() / 2
            + slices * np.log(math.sqrt(2 * math.pi) * self._units).sum()
        )
        periods = self._moves.coordinates.periods[:, None, None]
        winds = (abs(paths[:, -1] - paths[:, 0]) > periods / 2).any(axis=0)
        return np.where(winds, -np.inf, -squares / 2 - log_volume)

    def log_weight(self, paths: np.ndarray) -> np.ndarray:
        """Return −S/ħ; minus infinity for a path beyond a wall, or with a centre off its cell."""
        moves, coordinates = self._moves, self._moves.coordinates
        points = np.moveaxis(paths, 0, -1)
        centres = points[:-1].mean(axis=0)
        is_valid = coordinates.contains(points).all(axis=0)
        is_valid &= ((coordinates.lower < centres) & (centres < coordinates.upper)).all(axis=-1)
        with np.errstate(invalid="ignore", divide="ignore", over="ignore"):
            heights = moves.heights(np.moveaxis(coordinates.wrap(points), -1, 0))
            action = heights[:-1].mean(axis=0) + moves.free_action(paths, np.arange(moves.dim))
        return np.where(is_valid, -action, -np.inf)
