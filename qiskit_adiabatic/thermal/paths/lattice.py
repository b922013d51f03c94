"""The first gap from the decay of a correlator, as lattice field theory finds it."""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg, optimize, special

from ... import _checks
from ..._kernels.threads import one_blas_thread
from ...algebra.operators import read_only
from ...exceptions import SamplingWarning, warn
from .moves.base import nearest_well
from .samples import Paths, require_paths

_NUM_LAGS = 14  # that are fitted; the chains' scatter can fix the covariance of about this many
_MIN_LAGS = 5
_NUM_PARAMETERS = 3
_MIN_GAP = 5  # in T; below it, thermal excitations shift the gap by more than 1%
_POOR_FIT = 0.02  # a p-value at which the window starts later
_FAILED_FIT = 1e-4  # and one that brings a warning
_DEPENDENT = 1e-9  # an operator with this share of the variance is a combination of the others
_UNVISITED = 0.01  # a well with a smaller share of the points is out of the ground state's reach
_NUM_PLACED_POINTS = 20_000


@dataclass(frozen=True, eq=False, repr=False)
class LatticeFit:
    """A fit of C(τ) = A cosh(ΔE (τ − β/2)) + B, with τ in units of inverse energy.

    Attributes:
        gap: ΔE = E₁ − E₀. For a field it is the energy of one particle of this momentum.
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
        decay_rate: The ΔE of the fitted curve. A field's ``gap`` is (2/a) sinh(a ΔE/2) of it for
            slices of length a, which takes away their bias in a free field.
        momentum: For a field, the wave vector k, with the lattice spacing as the unit of length.
        is_lowest: False if a lower gap lies under this one. ``error`` is then the whole gap.
        well: In that case, the position of the well within which the gap was measured, if the
            paths stayed in one.

    >>> from qiskit_adiabatic.thermal import Particle, sample_paths
    >>> spring = Particle(lambda x: 2 * x**2)
    >>> paths = sample_paths(spring, 0.2, num_paths=1e4, periodic=True, seed=0)
    >>> fit_lattice_gap(paths).is_lowest
    True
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
    decay_rate: float
    momentum: np.ndarray | None = None
    is_lowest: bool = True
    well: np.ndarray | None = None

    def __post_init__(self) -> None:
        for value in vars(self).values():
            if isinstance(value, np.ndarray):
                read_only(value)

    def model(self, times: ArrayLike) -> np.ndarray:
        """Return the fitted curve.

        Args:
            times: Values of τ between 0 and β.

        Returns:
            C(τ) at each.

        >>> from qiskit_adiabatic.thermal import Particle, sample_paths
        >>> spring = Particle(lambda x: 2 * x**2)
        >>> paths = sample_paths(spring, 0.2, num_paths=1e4, periodic=True, seed=0)
        >>> fit_lattice_gap(paths).model([0, 0.5]).round(1)
        array([1. , 0.4])
        """
        fractions = _checks.real_array(times, "times") * self.temperature
        return _shapes(self.decay_rate / self.temperature, fractions) @ self.coefficients

    def __repr__(self) -> str:
        lower = "" if self.is_lowest else ", is_lowest=False"
        return (
            f"LatticeFit(gap={self.gap:.6g}, error={self.error:.2g}, "
            f"chi_squared={self.chi_squared:.1f}, degrees_of_freedom={self.degrees_of_freedom}"
            f"{lower})"
        )

    def _to_record(self) -> dict[str, Any]:
        return dict(vars(self))

    @classmethod
    def _from_record(cls, record: dict[str, Any]) -> Self:
        fields: dict[str, Any] = record | {"window": tuple(record["window"])}
        return cls(**fields)


def fit_lattice_gap(
    paths: Paths, *, momentum: Any = None, window: tuple[float, float] | None = None
) -> LatticeFit:
    """Fit the paper's Eq. 41, C(τ) = A cosh(ΔE (τ − β/2)) + B, to periodic paths.

    For a lattice field the operator is one plane wave. Otherwise it is the polynomial of position
    whose correlator decays most slowly: cubic for up to three coordinates, and linear for more. The
    fit starts at half the correlator's half-life, or later if χ² from half as early is poor.

    Args:
        paths: Periodic paths, at a temperature well below the gap.
        momentum: For a lattice field, the whole number n of the wave k = 2πn/L, or one for each
            side of the lattice. By default it is zero, which gives the mass.
        window: The range of τ to fit, in units of inverse energy, in place of the automatic one.

    Returns:
        The gap, its error and the fitted curve. If there is a lower gap that the correlator cannot
        show, as in a double well, the result and a warning say so.

    Raises:
        ValueError: If the paths are open or have too few slices, or a setting is out of range.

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
    if momentum is None and paths.lattice_shape:
        momentum = [0] * len(paths.lattice_shape)
    with one_blas_thread():
        matrices = paths._connected(None if momentum is None else paths._wave(momentum))
        chains, half_life = _best_operator(matrices)
        if window is None:
            lags = _automatic_window(paths, chains, half_life)
        else:
            lags = _read_window(paths, window)
        fit = _fit(paths, chains, half_life, *lags)
    if paths.lattice_shape:
        link = 1 / (paths.temperature * slices)
        wave_vector = 2 * np.pi * np.ravel(momentum) / paths.lattice_shape
        fit = replace(fit, gap=2 / link * math.sinh(link * fit.gap / 2), momentum=wave_vector)
    return _checked(fit, paths, matrices)


def _read_window(paths: Paths, window: Any) -> tuple[int, int]:
    """Return the first and last lag of a user's range of τ."""
    bounds = _checks.real_array(window, "window") * paths.temperature * paths.num_slices
    if bounds.shape != (2,) or bounds[0] < 0:
        raise ValueError(f"window must be (first, last), from zero on, got {window}.")
    start, end = bounds.round(9)  # A bound on a slice includes it, despite rounding.
    first, last = math.ceil(start), min(int(end), paths.num_slices // 2)
    if last - first + 1 < _MIN_LAGS:
        raise ValueError(f"window must span {_MIN_LAGS} slices below β/2, got {window}.")
    return first, last


def _automatic_window(paths: Paths, chains: np.ndarray, half_life: int) -> tuple[int, int]:
    """Return lags that start twice as late as the earliest start with an acceptable χ²."""
    last = paths.num_slices // 2
    latest = min(last + 1 - _MIN_LAGS, 2 * half_life)
    first = max(half_life // 4, 1)
    while first < latest and _fit(paths, chains, half_life, first, last).p_value < _POOR_FIT:
        first *= 2
    return min(2 * first, latest), last


def _checked(fit: LatticeFit, paths: Paths, matrices: np.ndarray) -> LatticeFit:
    """Warn if a fit is unreliable, and mark it if a lower gap lies under it."""
    is_at_rest = fit.momentum is None or not fit.momentum.any()
    wells = _home_and_lower_well(paths, fit) if is_at_rest else None
    if wells is not None:
        assert paths.wells is not None and paths.well_levels is not None
        home, other = wells
        warn(
            f"{fit} is the gap within the well at {paths.wells[home].round(3)}. A lower gap, of "
            f"about {paths.well_levels[other] - paths.well_levels[home]:.2g}, leads to the well at "
            f"{paths.wells[other].round(3)}. Use fit_qml at a temperature near that gap.",
            SamplingWarning,
        )
        return replace(fit, error=fit.gap, is_lowest=False, well=paths.wells[home])
    if fit.gap >= _MIN_GAP * paths.temperature and _has_slower_part(paths, matrices, fit):
        fit = replace(fit, error=fit.gap, is_lowest=False)
        warn(
            f"{fit} is of a higher level: part of the correlator does not decay, so a lower gap "
            "leads to another well, or tunnels between two. Use fit_qml.",
            SamplingWarning,
        )
    elif fit.gap < _MIN_GAP * paths.temperature or fit.p_value < _FAILED_FIT:
        warn(
            f"{fit} is unreliable: it needs a gap above {_MIN_GAP} T and an acceptable χ². "
            "Lower temperature, or start window later.",
            SamplingWarning,
        )
    return fit


def _home_and_lower_well(paths: Paths, fit: LatticeFit) -> tuple[int, int] | None:
    """Return the paths' well, and one that they hardly visit but whose level is within the gap."""
    if paths.wells is None or paths.well_levels is None or paths.points is None:
        return None
    points = paths.points.reshape(-1, paths.dim)
    points = points[:: 1 + len(points) // _NUM_PLACED_POINTS]
    nearest = nearest_well(points, paths.wells, paths.coordinates)
    shares = np.bincount(nearest, minlength=len(paths.wells)) / len(points)
    home = int(shares.argmax())
    gaps = np.where(shares < _UNVISITED, paths.well_levels - paths.well_levels[home], np.inf)
    other = int(gaps.argmin())
    return (home, other) if gaps[other] < fit.gap else None


def _has_slower_part(paths: Paths, matrices: np.ndarray, fit: LatticeFit) -> bool:
    """Tell whether more of some operator's correlator is left at β/2 than the fit explains."""
    mean = matrices.mean(axis=0)
    whitener = _whitener(mean[0])
    left = np.linalg.eigvalsh(whitener.T @ mean[len(mean) // 2] @ whitener)[-1]
    noise = math.sqrt(whitener.shape[1] / paths.effective_sample_size)
    # The fitted level itself leaves 2 exp(−βΔE/2). Twice that allows for the levels above it.
    explained = 4 * math.exp(-fit.gap / (2 * paths.temperature))
    return bool(left > explained + max(5 * noise, 0.02))


def _whitener(covariance: np.ndarray) -> np.ndarray:
    """Return, as columns, independent combinations of the operators that have unit variance."""
    scales = np.diag(covariance.diagonal() ** -0.5)
    variances, axes = linalg.eigh(scales @ covariance @ scales)
    kept = variances > _DEPENDENT  # In two narrow wells, x³ is all but a multiple of x.
    return scales @ axes[:, kept] / np.sqrt(variances[kept])


def _best_operator(matrices: np.ndarray) -> tuple[np.ndarray, int]:
    """Return each chain's correlator of the slowest operator, and the lag at which it halves."""
    mean = matrices.mean(axis=0)
    mean = mean - mean[len(mean) // 2]  # A conserved part, which is B, does not count as slow.
    whitener = _whitener(mean[0])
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


def _fit(paths: Paths, chains: np.ndarray, half_life: int, first: int, last: int) -> LatticeFit:
    """Fit a few lags of a window, which crowd together where the signal is."""
    count, slices = chains.shape
    offset = half_life / 2
    spaced = first - offset + np.geomspace(offset, last - first + offset, _NUM_LAGS)
    lags = np.unique(np.rint(spaced).astype(int))
    fractions, mean = lags / slices, chains.mean(axis=0)
    whiten = linalg.inv(linalg.cholesky(np.cov(chains[:, lags].T) / count, lower=True))
    data = whiten @ mean[lags]

    def best_at(rate: float) -> tuple[float, np.ndarray]:
        """Return χ² and the linear coefficients for one value of βΔE."""
        design = whiten @ _shapes(rate, fractions)
        coefficients = np.linalg.lstsq(design, data)[0]
        return float(np.sum((design @ coefficients - data) ** 2)), coefficients

    scan = np.geomspace(1e-2, 8 * slices / half_life, 24)  # up to ten times what the half-life says
    best = int(np.clip(np.argmin([best_at(rate)[0] for rate in scan]), 1, len(scan) - 2))
    bracket = scan[best - 1], scan[best + 1]
    rate = float(optimize.fminbound(lambda rate: best_at(rate)[0], *bracket, xtol=1e-7))
    chi_squared, coefficients = best_at(rate)

    # Weights that come from the same chains make the fit noisier, and look less so.
    freedom = len(lags) - _NUM_PARAMETERS
    inflation = (count - 1) * (count - 2) / ((count - 1 - freedom) * (count - 2 - freedom))
    noise = _rate_error(rate, coefficients, fractions, whiten / math.sqrt(inflation))
    hotelling = chi_squared * (count - freedom) / (freedom * (count - 1))  # is F-distributed
    times = np.linspace(0, 1 / paths.temperature, slices + 1)
    return LatticeFit(
        gap=rate * paths.temperature,
        error=math.hypot(noise, rate * math.exp(-rate)) * paths.temperature,
        chi_squared=chi_squared,
        degrees_of_freedom=freedom,
        p_value=float(special.fdtrc(freedom, count - freedom, hotelling)),
        window=(float(times[first]), float(times[last])),
        times=times,
        correlator=np.append(mean, mean[0]),
        correlator_errors=np.resize(chains.std(axis=0, ddof=1), slices + 1) / math.sqrt(count),
        temperature=paths.temperature,
        coefficients=coefficients,
        decay_rate=rate * paths.temperature,
    )


def _rate_error(
    rate: float, coefficients: np.ndarray, fractions: np.ndarray, whiten: np.ndarray
) -> float:
    """Return the standard error of βΔE, by way of its square, in which the model is regular."""
    change = (1e-3 * (1 + rate)) ** 2
    shapes = _shapes(rate, fractions)
    slope = (_shapes(math.sqrt(rate**2 + change), fractions) - shapes) @ coefficients / change
    jacobian = whiten @ np.column_stack([shapes, slope])
    error_of_square = 1 / abs(np.linalg.qr(jacobian).R[-1, -1])
    return math.sqrt(rate**2 + error_of_square) - rate
