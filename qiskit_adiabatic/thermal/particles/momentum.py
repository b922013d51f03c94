"""Functions of momentum applied to states: by derivatives if quadratic, else by transforms."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from . import matrices, observables
from .coordinates import mesh
from .elements.basis import ElementBasis
from .observables import Space

_FIRST_POINTS, _MAX_POINTS = 128, 2048  # along each axis, at which the states are sampled
_NEGLIGIBLE = 1e-15  # a share of the largest density
_WAVES_AT_ONCE, _FINE_STEPS = 128, 32
# In typical wave numbers. Differences of a quadratic are exact, and a long step loses few digits.
_DIFFERENCE_STEP = 100
_TEST_RADII = np.geomspace(0.1, 1e5, 200)  # in the same unit: where the quadratic must hold
_QUADRATIC_TOLERANCE = 1e-10  # relative; it allows for the rounding in those differences


def times_momentum(
    space: Space, columns: np.ndarray, field: matrices.Field, hbar: float
) -> np.ndarray:
    """Return the coefficients of a function of momentum applied to some states.

    A wall or a kink gives a state a long tail in momentum, so that the kinetic energy converges
    slowly in a Fourier transform. Polynomials of second degree are therefore taken exactly.
    """
    widths = np.ptp(space.support, axis=0)
    quadratic = _as_quadratic(lambda k: field(hbar * k), 1 / widths)
    if quadratic is None:
        return _by_transform(space, columns, field, hbar)
    constant, linear, form = quadratic
    images = constant * columns + observables.times_kinetic(space, columns, form)
    if linear.any():
        images = images - 1j * observables.times_slope(space, columns, linear)
    return images


def _as_quadratic(
    function: matrices.Field, units: np.ndarray
) -> tuple[float, np.ndarray, np.ndarray] | None:
    """Return c, b and A if a function is c + b·k + k·Ak on all scales that matter, or else None."""
    dim = len(units)
    steps = np.diag(_DIFFERENCE_STEP * units)
    constant = function(np.zeros((1, dim)))[0]
    linear = (function(steps) - function(-steps)) / (2 * steps.diagonal())
    sums = steps[:, None] + steps
    differences = steps[:, None] - steps
    corners = function(sums) + function(-sums) - function(differences) - function(-differences)
    form = corners / (8 * np.outer(steps.diagonal(), steps.diagonal()))
    radii = _TEST_RADII[:, None]
    k = radii * units * np.random.default_rng(0).normal(size=(len(radii), dim))
    terms = np.array([np.full(len(k), constant), k @ linear, np.vecdot(k, k @ form)])
    misfits = abs(function(k) - terms.sum(axis=0))
    is_quadratic = misfits <= _QUADRATIC_TOLERANCE * abs(terms).sum(axis=0)
    return (constant, linear, form) if is_quadratic.all() else None


@dataclass(frozen=True)
class _Axis:
    """Functions of one coordinate, sampled evenly.

    Attributes:
        z: The positions, measured from their middle.
        values: The functions there, as rows.
        top: The highest wave number that the state holds, or that the samples resolve.
        is_resolved: Whether the samples resolve all that the state holds.
        is_ring: Whether the positions span one period.
    """

    z: np.ndarray
    values: np.ndarray
    top: float
    is_resolved: bool
    is_ring: bool

    def wave_numbers(self, fineness: float) -> tuple[np.ndarray, np.ndarray]:
        """Return evenly spaced nodes and their weights. A ring allows only its own waves."""
        length = len(self.z) * (self.z[1] - self.z[0])
        step = 2 * np.pi / length / (1 if self.is_ring else matrices.USUAL_EXCESS * fineness)
        count = round(self.top / step)
        return step * np.arange(-count, count + 1), np.full(2 * count + 1, step)

    def transform(self, k: np.ndarray) -> np.ndarray:
        """Return the functions' Fourier transforms."""
        step = self.z[1] - self.z[0]
        # A wave on the even grid is the product of a coarse and a fine one, which saves most sines.
        coarse = self.z[::_FINE_STEPS]
        fine = step * np.arange(_FINE_STEPS)
        sums = []
        for part in np.array_split(k, 1 + len(k) // _WAVES_AT_ONCE):
            waves = np.exp(-1j * np.outer(coarse, part))[:, None] * np.exp(
                -1j * np.outer(fine, part)
            )
            waves = waves.reshape(-1, len(part))[: len(self.z)]
            sums.append((self.values @ waves.view(float)).view(complex))
        return np.concatenate(sums, axis=1) * step / np.sqrt(2 * np.pi)


def _sampled(
    functions: Callable[[np.ndarray], np.ndarray],
    weights: np.ndarray,
    ends: np.ndarray,
    is_ring: bool,
    max_points: int,
) -> _Axis:
    """Sample weighted functions where they matter, ever more finely until they are resolved."""

    def filled(amplitudes: np.ndarray) -> np.ndarray:
        density = weights @ abs(amplitudes) ** 2
        return np.flatnonzero(density > _NEGLIGIBLE * density.max())

    if not is_ring:
        z = np.linspace(ends[0], ends[1], _MAX_POINTS)
        ends = z[np.clip(filled(functions(z))[[0, -1]] + [-1, 1], 0, len(z) - 1)]
    count = _FIRST_POINTS
    while True:
        z, step = np.linspace(ends[0], ends[1], count, endpoint=False, retstep=True)
        values = functions(z + step / 2)
        highest = filled(np.fft.rfft(values))[-1]
        is_resolved = highest < count / 3
        if is_resolved or count >= max_points:
            top = 2 * np.pi * min(highest + 1, count // 3) / (count * step)
            return _Axis(z - z.mean(), values, top, is_resolved, is_ring)
        count = min(2 * count, max_points)


def _axes(space: Space, columns: np.ndarray, max_points: int) -> list[_Axis]:
    """Return the functions along each axis: a basis's factors, or the states themselves."""
    if isinstance(space, ElementBasis):

        def states(z: np.ndarray) -> np.ndarray:
            return space.superpose(z[:, None], columns).T

        even = np.ones(columns.shape[1])
        return [_sampled(states, even, space.edges[[0, -1]], space.is_ring, max_points)]
    axes = []
    for axis in range(space.dim):

        def factors(z: np.ndarray, axis: int = axis) -> np.ndarray:
            return space.factor(axis, z)[0]

        weights = np.bincount(space.indices[:, axis], (columns**2).sum(axis=1))
        axes.append(_sampled(factors, weights, space.ends(axis), space.periodic[axis], max_points))
    return axes


def _by_transform(
    space: Space, columns: np.ndarray, field: matrices.Field, hbar: float
) -> np.ndarray:
    """Apply any function of momentum, by integrating over the states' Fourier transforms."""
    to_momentum = hbar * (np.eye(1) if isinstance(space, ElementBasis) else space.flow.linear)
    most_points = _MAX_POINTS // space.dim**2

    def images_at(fineness: float) -> np.ndarray:
        axes = _axes(space, columns, int(most_points * fineness))
        if space.dim == 1 and not axes[0].is_ring:
            edges = matrices.panel_edges(axes[0].top, axes[0].z[-1])
            k, weights = matrices.panels(lambda k: field(k[..., None] @ to_momentum), edges)
            rules = [(k.ravel(), weights.ravel())]
        else:
            rules = [axis.wave_numbers(fineness) for axis in axes]
        factors = [axis.transform(k) * np.sqrt(w) for axis, (k, w) in zip(axes, rules, strict=True)]
        values = field(mesh([k for k, _ in rules]) @ to_momentum)
        if not isinstance(space, ElementBasis):
            return matrices.multiply(space, columns, factors, values)
        # The result is needed only within the span of the states, which are orthogonal.
        elements = (factors[0].conj() * values) @ factors[0].T
        return columns / np.vecdot(columns.T, columns.T) @ elements

    if space.dim == 1 and _axes(space, columns, most_points)[0].is_resolved:
        return images_at(1)
    return observables.settled(columns, images_at)
