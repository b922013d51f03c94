"""The first gap from the decay of a correlator, as lattice field theory finds it."""

import warnings
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg, optimize, stats

from ... import _checks
from .samples import Paths, require_paths

_NUM_LAGS = 14
_MIN_LAGS = 5
_MIN_GAP = 5  # temperatures


@dataclass(frozen=True, eq=False, repr=False)
class LatticeFit:
    """A fit of C(τ) = A cosh(ΔE (τ − β/2)) + B, with τ in units of inverse energy.

    Attributes:
        gap: ΔE = E₁ − E₀.
        error: Its standard error, with an allowance ΔE exp(−βΔE) for thermal excitations.
        chi_squared: χ² with the full covariance of the fitted points.
        degrees_of_freedom: The number of fitted points, less three.
        p_value: The chance of a larger χ², given that the covariance is itself an estimate.
        window: The first and last fitted τ.
        times: τ at every slice from 0 to β.
        correlator: The connected correlator of the chosen operator there, with C(0) = 1.
        correlator_errors: Its standard errors.
        temperature: T = 1/β.
        coefficients: The model at τ = β/2, and how far it lies above that at τ = 0.
    """

    gap: float
    error: float
    chi_squared: float
    degrees_of_freedom: int
    p_value: float
    window: tuple[float, float]
    times: np.ndarray
    correlator: np.ndarray
    correlator_errors: np.ndarray
    temperature: float
    coefficients: np.ndarray

    def model(self, times: ArrayLike) -> np.ndarray:
        """Return the fitted curve at times between 0 and β."""
        fractions = _checks.real_array(times, "times") * self.temperature
        return _shapes(self.gap / self.temperature, fractions) @ self.coefficients

    def __repr__(self) -> str:
        return (
            f"LatticeFit(gap={self.gap:.6g}, error={self.error:.2g}, "
            f"chi_squared={self.chi_squared:.1f}, degrees_of_freedom={self.degrees_of_freedom})"
        )


def fit_lattice_gap(paths: Paths, *, window: tuple[float, float] | None = None) -> LatticeFit:
    """Fit the paper's Eq. 41, C(τ) = A cosh(ΔE (τ − β/2)) + B, to periodic paths.

    The operator is the cubic polynomial of position whose correlator decays most slowly, which
    leaves out most of the higher states that x alone excites. The fit then starts at half the
    correlator's half-life, or later if χ² from half as early is poor.

    Args:
        paths: Periodic paths, at a temperature well below the gap.
        window: The range of τ to fit, in units of inverse energy, in place of the automatic one.

    >>> from qiskit_adiabatic.thermal import Particle, sample_paths
    >>> spring = Particle(lambda x: 2 * x**2)
    >>> paths = sample_paths(spring, 0.2, num_paths=1e5, periodic=True, seed=0)
    >>> round(fit_lattice_gap(paths).gap, 1)
    2.0
    """
    require_paths(paths, periodic=True, purpose="fit_lattice_gap")
    slices = paths.num_slices
    if slices < 2 * _MIN_LAGS:
        raise ValueError(f"paths must have num_slices of at least {2 * _MIN_LAGS}, got {slices}.")
    matrices = paths.connected()
    chains, decay = _best_operator(matrices)
    if window is not None:
        bounds = _checks.real_array(window, "window") * paths.temperature * slices
        if bounds.shape != (2,) or bounds[0] < 0:
            raise ValueError(f"window must be (first, last), from zero on, got {window}.")
        first, last = int(np.ceil(bounds[0] - 1e-9)), min(int(bounds[1] + 1e-9), slices // 2)
        if last - first + 1 < _MIN_LAGS:
            raise ValueError(f"window must span {_MIN_LAGS} slices below β/2, got {window}.")
    else:
        last = slices // 2
        latest = min(last + 1 - _MIN_LAGS, 2 * decay)
        first = max(decay // 4, 1)
        while first < latest and _fit(paths, chains, decay, first, last).p_value < 0.02:
            first *= 2
        first = min(2 * first, latest)
    fit = _fit(paths, chains, decay, first, last)
    if fit.gap < _MIN_GAP * paths.temperature or fit.p_value < 1e-4:
        warnings.warn(
            f"{fit} is unreliable: it needs a gap above {_MIN_GAP} T and an acceptable χ². "
            "Lower temperature, start window later, or use fit_qml.",
            stacklevel=2,
        )
    elif _has_slower_part(matrices, fit.gap / paths.temperature):
        fit = replace(fit, error=fit.gap)
        warnings.warn(
            f"{fit} is of a higher level: part of the correlator does not decay, so a gap near or "
            "below T lies under it, as in a double well. Lower temperature, or use fit_qml.",
            stacklevel=2,
        )
    return fit


def _has_slower_part(matrices: np.ndarray, rate: float) -> bool:
    """Tell whether more of some correlator is left at β/2 than a gap of ``rate`` T explains."""
    start, middle = (np.einsum("caa->ca", matrices[:, lag]) for lag in (0, matrices.shape[1] // 2))
    left = middle.mean(axis=0) - 5 * middle.std(axis=0) / np.sqrt(len(middle))
    return bool((left > (0.02 + 4 * np.exp(-rate / 2)) * start.mean(axis=0)).any())


def _best_operator(matrices: np.ndarray) -> tuple[np.ndarray, int]:
    """Return each chain's correlator of the slowest operator, and the lag at which it halves."""
    mean = matrices.mean(axis=0)
    mean = mean - mean[len(mean) // 2]  # a conserved part, which is B, does not count as slow
    whitener = np.diag(mean[0].diagonal() ** -0.5)
    variances, axes = linalg.eigh(whitener @ mean[0] @ whitener)
    kept = variances > 1e-9  # in two narrow wells, x³ is all but a multiple of x
    whitener = whitener @ axes[:, kept] / np.sqrt(variances[kept])
    for lag in range(1, len(mean) // 2 + 1):
        remaining, vectors = np.linalg.eigh(whitener.T @ mean[lag] @ whitener)
        if remaining[-1] < 0.5:
            break
    operator = whitener @ vectors[:, -1]
    chains = matrices @ operator @ operator
    return chains / chains[:, 0].mean(), lag


def _shapes(rate: float, fractions: np.ndarray) -> np.ndarray:
    """Return 1 and a cosh scaled to fall from 1 to 0, stably for any rate βΔE."""
    near = np.minimum(fractions, 1 - fractions)
    cosh = np.exp(-rate * near) * (np.expm1(rate * (near - 0.5)) / np.expm1(-rate / 2)) ** 2
    return np.stack([np.ones_like(cosh), cosh], axis=-1)


def _fit(paths: Paths, chains: np.ndarray, decay: int, first: int, last: int) -> LatticeFit:
    """Fit a few lags of a window, which crowd together where the signal is."""
    count, slices = chains.shape
    offset = decay / 2
    spaced = first - offset + np.geomspace(offset, last - first + offset, _NUM_LAGS)
    lags = np.unique(np.rint(spaced).astype(int))
    fractions, mean = lags / slices, chains.mean(axis=0)
    root = linalg.cholesky(np.cov(chains[:, lags].T) / count, lower=True)
    whiten = linalg.inv(root)
    data = whiten @ mean[lags]

    def profile(rate: float) -> tuple[float, np.ndarray]:
        design = whiten @ _shapes(rate, fractions)
        coefficients = np.linalg.lstsq(design, data)[0]
        return float(np.sum((design @ coefficients - data) ** 2)), coefficients

    scan = np.geomspace(1e-2, 8 * slices / decay, 24)
    best = int(np.clip(np.argmin([profile(rate)[0] for rate in scan]), 1, len(scan) - 2))
    rate = optimize.fminbound(
        lambda rate: profile(rate)[0], scan[best - 1], scan[best + 1], xtol=1e-7
    )
    chi_squared, coefficients = profile(rate)

    # The model is linear in rate² near zero, so the error is found for that.
    slope = _shapes(np.hypot(rate, 1e-3 * (1 + rate)), fractions) - _shapes(rate, fractions)
    slope = slope @ coefficients / (1e-3 * (1 + rate)) ** 2
    jacobian = whiten @ np.column_stack([_shapes(rate, fractions), slope])
    # Weights that come from the same chains make the fit noisier, and look less so.
    freedom = len(lags) - 3
    inflation = (count - 1) * (count - 2) / ((count - 1 - freedom) * (count - 2 - freedom))
    spread = np.sqrt(inflation) / abs(np.linalg.qr(jacobian).R[2, 2])
    error = np.hypot(np.sqrt(rate**2 + spread) - rate, rate * np.exp(-rate))
    ratio = chi_squared * (count - freedom) / (freedom * (count - 1))
    times = np.linspace(0, 1 / paths.temperature, slices + 1)
    return LatticeFit(
        gap=float(rate * paths.temperature),
        error=float(error * paths.temperature),
        chi_squared=chi_squared,
        degrees_of_freedom=freedom,
        p_value=float(stats.f.sf(ratio, freedom, count - freedom)),
        window=(float(times[first]), float(times[last])),
        times=times,
        correlator=np.append(mean, mean[0]),
        correlator_errors=np.resize(chains.std(axis=0, ddof=1), slices + 1) / np.sqrt(count),
        temperature=paths.temperature,
        coefficients=coefficients,
    )
