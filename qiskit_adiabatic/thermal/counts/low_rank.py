"""The most likely state of a low rank: ρ = RR†/Tr RR†, for a matrix R with few columns."""

from dataclasses import dataclass

import numpy as np

from ..._lbfgs import Stall, lbfgs
from ..._progress import ProgressBar
from ...algebra.diagonalization import diagonalize
from . import strings
from .likelihood import Likelihood

MAX_TOMOGRAPHY_QUBITS = 6
_STALL = Stall(5, absolute=1e-2)  # in ln L, where a change of 0.5 is one standard error
_NEW_WEIGHT = 0.01  # that a further column starts with
_NUM_RESTARTS = 6
# Two fits are rivals if their ln L differ by less than this, and they are this far from alike.
_EQUALLY_LIKELY = 2.0
_LEAST_FIDELITY = 0.95
_NUM_NAMED_STRINGS = 8


@dataclass(frozen=True)
class LowRankFit:
    """The maximum of the likelihood at one rank.

    Attributes:
        root: R, with Tr RR† = 1.
        loss: −ln L, above that of a perfect fit.
    """

    root: np.ndarray
    loss: float

    @property
    def rho(self) -> np.ndarray:
        """The density matrix."""
        return self.root @ self.root.conj().T


def num_parameters(dim: int, rank: int) -> int:
    """Return how many real numbers fix a state of this size and rank."""
    return 2 * dim * rank - rank**2 - 1


def fit_low_rank(
    likelihood: Likelihood, rank: int | None, rng: np.random.Generator, bar: ProgressBar
) -> LowRankFit:
    """Return the most likely state of a rank. By default Akaike's criterion chooses the rank."""
    # The gradient at the even mixture points towards the states that the counts favour.
    _, gradient = likelihood.loss(np.eye(likelihood.dim) / likelihood.dim)
    favoured = diagonalize(gradient)[1][:, : rank or 1]
    fit = _maximize(likelihood, favoured + _NEW_WEIGHT * _random_root(favoured.shape, rng), bar)
    for columns in range(1, likelihood.dim) if rank is None else ():
        direction = diagonalize(likelihood.loss(fit.rho)[1])[1][:, :1]
        larger = _maximize(likelihood, np.hstack([fit.root, np.sqrt(_NEW_WEIGHT) * direction]), bar)
        cost = num_parameters(likelihood.dim, columns + 1) - num_parameters(likelihood.dim, columns)
        if fit.loss - larger.loss < cost:
            break
        fit = larger
    unmeasured = np.setdiff1d(np.arange(likelihood.dim**2), likelihood.places)
    if len(unmeasured):
        return _without_rivals(likelihood, fit, unmeasured, rng, bar)
    return fit


def _without_rivals(
    likelihood: Likelihood,
    fit: LowRankFit,
    unmeasured: np.ndarray,
    rng: np.random.Generator,
    bar: ProgressBar,
) -> LowRankFit:
    """Return the best fit from many starts, unless another state explains the counts as well."""
    starts = [fit.root.conj(), *(_random_root(fit.root.shape, rng) for _ in range(_NUM_RESTARTS))]
    fits = [fit, *(_maximize(likelihood, start, bar) for start in starts)]
    best = min(fits, key=lambda each: each.loss)
    for rival in fits:
        fidelity = np.linalg.norm(best.root.conj().T @ rival.root, "nuc") ** 2
        if rival.loss < best.loss + _EQUALLY_LIKELY and fidelity < _LEAST_FIDELITY:
            doubts = abs(strings.traces(best.rho - rival.rho))[unmeasured]
            worst = unmeasured[np.argsort(-doubts)[:_NUM_NAMED_STRINGS]]
            names = ", ".join(strings.label_of(place, likelihood.num_qubits) for place in worst)
            raise ValueError(
                f"The bases cannot determine the state: two with a fidelity of {fidelity:.2f} fit "
                f"equally well. Add bases that measure {names}, or give terms."
            )
    return best


def _maximize(likelihood: Likelihood, start: np.ndarray, bar: ProgressBar) -> LowRankFit:
    """Descend from a root, by L-BFGS on its real and imaginary parts."""
    shape = start.shape
    # In these units one step is about one standard error.
    unit = 1 / np.sqrt(likelihood.shots.sum())

    def objective(values: np.ndarray) -> tuple[float, np.ndarray]:
        bar.update()
        norm = np.linalg.norm(values)
        root = values.view(complex).reshape(shape) / norm
        loss, by_rho = likelihood.loss(root @ root.conj().T)
        by_root = by_rho @ root
        by_root -= np.vdot(root, by_root).real * root
        return loss, 2 * by_root.ravel().view(float) / norm

    values = start.astype(complex).ravel().view(float) / (unit * np.linalg.norm(start))
    minimum = lbfgs(objective, values, stall=_STALL, memory=20)
    root = minimum.values.view(complex).reshape(shape)
    return LowRankFit(root / np.linalg.norm(root), minimum.loss)


def _random_root(shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    """Return the root of a random state."""
    root = rng.normal(size=shape) + 1j * rng.normal(size=shape)
    return root / np.linalg.norm(root)
