"""What is kept of a sample of imaginary-time paths, and the averages that it gives."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
import scipy.fft
from numpy.typing import ArrayLike

from ... import _checks
from ..._functions import is_function
from ..._kernels.threads import one_blas_thread
from ...algebra.operators import read_only
from ...exceptions import SamplingWarning, warn
from ..particles.coordinates import Coordinates
from . import measure
from .moves.base import shortest
from .statistics import Estimate, mixing, standard_error

NUM_CHAINS = 80  # enough to know an error bar within 8%, and to invert a covariance of 14 points
_MAX_SPECTRA = 2**26
_MAX_END_NUMBERS = 10**9
_MAX_R_HAT = 1.1  # the customary limit
_NUM_CHECKED = 4000  # paths from an array whose boundary condition is checked
_ESTIMATES = "_energy", "_heat_capacity", "_expectations"


@dataclass(frozen=True, repr=False, eq=False)
class Paths:
    """A sample of paths, reduced to what the fits and averages need.

    Open paths keep their end points. Periodic paths keep each chain's correlators, the energy and
    heat capacity, and up to two million numbers' worth of points.

    Attributes:
        temperature: T. The paths span β = 1/T.
        periodic: Whether each path ends where it began.
        num_paths: The number of paths.
        examples: The last path of each chain, of shape ``(num_chains, num_slices + 1, dim)``.
        autocorrelation_time: The number of paths worth one independent path, for the slowest of
            a path's centre, first point, spread and winding. It comes from the chains' scatter.
        r_hat: Gelman and Rubin's measure of agreement between chains, which is 1 at best.
        box: The lower and upper corners of a box that holds all paths.
        data: By chain, the end points as whole numbers across the box, or the spectra of periodic
            paths. See :meth:`endpoints` and :meth:`correlator`.
        coordinates: The walls and periods of the coordinates.
        hbar: Planck's constant, which a fitted state needs for momenta.
        acceptance: The accepted fraction of redrawn stretches, or of a force field's trajectories.
            None for paths from an array.
        jump_acceptance: The same for moves of the whole path, which cross between wells.
        discretization_error: The mean error that the finite slices leave in a path's log weight,
            with the trapezoid action. Levels are off by about T times this. The energy, the heat
            capacity and expectations have it removed.
        lattice_shape: The sites of a lattice field; otherwise None.
        points: Points of periodic paths, of shape ``(num_chains, n, dim)``, drawn from ρ(x, x).
        wells: The minima of the potential, of shape ``(k, dim)``, if it is known.
        well_levels: A rough lowest level for each of them.

    >>> from qiskit_adiabatic.thermal import Particle, sample_paths
    >>> spring = Particle(lambda x: x**2 / 2)
    >>> paths = sample_paths(spring, 1.0, num_paths=10**5, periodic=True, seed=0)
    >>> round(paths.energy.value, 1)  # coth(1/2T)/2
    1.1
    """

    temperature: float
    periodic: bool
    num_paths: int
    examples: np.ndarray
    autocorrelation_time: float
    r_hat: float
    box: np.ndarray
    data: np.ndarray
    coordinates: Coordinates
    hbar: float = 1.0
    acceptance: float | None = None
    jump_acceptance: float | None = None
    discretization_error: float | None = None
    lattice_shape: tuple[int, ...] | None = None
    points: np.ndarray | None = None
    wells: np.ndarray | None = None
    well_levels: np.ndarray | None = None
    _corrections: np.ndarray | None = None  # of the points, which remove the slices' bias
    _centres: np.ndarray | None = None  # the mean position of each chain
    _energy: Estimate | None = None
    _heat_capacity: Estimate | None = None
    _expectations: Estimate | None = None

    def __post_init__(self) -> None:
        for value in vars(self).values():
            if isinstance(value, np.ndarray):
                read_only(value)

    @classmethod
    def from_array(
        cls,
        samples: ArrayLike,
        temperature: float,
        *,
        periodic: bool = False,
        hbar: float = 1.0,
        domain: Any = None,
        period: Any = None,
    ) -> Self:
        """Take paths from another sampler.

        The paths are split into 80 runs of consecutive draws, which play the part of chains, and
        fewer than 80 left over are dropped. Runs that disagree bring a warning.

        Args:
            samples: Shape ``(draws, points)``, ``(draws, chains, points)`` as from emcee's
                ``get_chain``, or ``(draws, chains, points, dim)``. An open path includes both ends,
                and may be no more than those. A periodic path does not repeat its first point.
            temperature: The temperature at which they were drawn.
            periodic: Whether the paths are closed rings.
            hbar: Planck's constant.
            domain: The walls between which they were drawn, as for :class:`Particle`.
            period: The periods of angles, as for :class:`Particle`.

        Returns:
            The paths. They have no energy or heat capacity, since their action is not known.

        Raises:
            ValueError: If the samples have another shape, are too few, leave the domain, or do not
                have the boundary condition that ``periodic`` states.

        >>> ends = np.random.default_rng(0).normal(size=(800, 2))
        >>> Paths.from_array(ends, temperature=0.1).endpoints().shape
        (80, 10, 2, 1)
        """
        temperature = _checks.positive(temperature, "temperature")
        hbar = _checks.positive(hbar, "hbar")
        _checks.choice(periodic, "periodic", (False, True))
        array = _as_four_axes(samples)
        draws, walkers, points, dim = array.shape
        count = _checks.integer(draws * walkers, "The number of samples", NUM_CHAINS) // NUM_CHAINS
        coordinates = Coordinates.read(dim, domain, period)
        check_size(coordinates, None, NUM_CHAINS, count, points, periodic)
        box = _box_of(array, coordinates)
        _check_boundary_condition(array, coordinates, periodic)

        recorder = measure.Recorder(coordinates, box, bool(periodic), NUM_CHAINS * count)
        times = np.arange(points + 1 if periodic else points) % points
        tally = measure.Tally()
        with one_blas_thread():
            for rows in measure.batch_rows(range(count), NUM_CHAINS * points * dim):
                walker, draw = np.divmod(np.add.outer(rows, np.arange(NUM_CHAINS) * count), draws)
                batch = coordinates.wrap(array[draw, walker]).transpose(3, 2, 0, 1).take(times, 1)
                tally.extend(recorder.measure(batch, rows))
        paths = cls._gathered(recorder, [tally], batch[:, :, -1], temperature, hbar=hbar)
        if paths.r_hat > _MAX_R_HAT:
            warn(
                f"Runs of samples disagree (r_hat = {paths.r_hat:.2f}), so error bars may be too "
                "small. Run the sampler for longer, and discard its warm-up.",
                SamplingWarning,
            )
        return paths

    @classmethod
    def _gathered(
        cls,
        recorder: measure.Recorder,
        tallies: Sequence[measure.Tally],
        last_paths: np.ndarray,
        temperature: float,
        **known: Any,
    ) -> Self:
        """Return the paths of which groups of chains gathered these tallies."""
        arrays = measure.join(tallies)
        count = recorder.num_paths // last_paths.shape[-1]
        time, r_hat = mixing(arrays["watched"], count)
        if recorder.periodic:
            known["data"] = np.moveaxis(arrays["spectra"], -1, 0) / count
            known["points"], known["_corrections"] = arrays["points"], arrays["corrections"]
            known["_centres"] = arrays["centres"].T / count
        else:
            known["data"] = arrays["ends"]
        if recorder.periodic and recorder.moves:
            both = measure.energy_and_heat_capacity(arrays["thermal"] / count, recorder.moves)
            known["_energy"], known["_heat_capacity"] = both
        if recorder.observables:
            known["_expectations"] = measure.corrected_averages(arrays["observed"] / count)
        return cls(
            temperature=temperature,
            periodic=recorder.periodic,
            num_paths=recorder.num_paths,
            examples=last_paths.T.copy(),
            autocorrelation_time=time,
            r_hat=r_hat,
            box=recorder.box.copy(),
            coordinates=recorder.coordinates,
            lattice_shape=recorder.lattice_shape,
            **known,
        )

    @property
    def num_chains(self) -> int:
        """The number of independent chains, over which errors are resampled."""
        return len(self.examples)

    @property
    def num_slices(self) -> int:
        """The number of steps in imaginary time."""
        return self.examples.shape[1] - 1

    @property
    def dim(self) -> int:
        """The number of coordinates."""
        return self.examples.shape[2]

    @property
    def effective_sample_size(self) -> float:
        """The number of independent paths that the sample is worth."""
        return self.num_paths / self.autocorrelation_time

    @property
    def energy(self) -> Estimate:
        """⟨H⟩ of periodic paths, from the centroid virial, with the slices' bias removed."""
        return _present(self._energy, "energy", "the trapezoid action")

    @property
    def heat_capacity(self) -> Estimate:
        """The heat capacity d⟨H⟩/dT of periodic paths, with the slices' bias removed."""
        return _present(self._heat_capacity, "heat_capacity", "the trapezoid action")

    @property
    def expectations(self) -> Estimate:
        """The averages of the ``observables`` given to :func:`sample_paths`, over every point."""
        return _present(self._expectations, "expectations", "observables")

    def expectation(
        self, observable: Callable[..., Any] | Sequence[Callable[..., Any]]
    ) -> Estimate:
        """Return Tr ρ f(x) from the kept points of periodic paths, with the slices' bias removed.

        Args:
            observable: A real or complex function with one argument for each coordinate, or a list
                of them.

        Returns:
            The average and its error; arrays for a list.

        Raises:
            ValueError: If the paths are open, or the function is not finite on them.

        >>> from qiskit_adiabatic.thermal import Particle, sample_paths
        >>> spring = Particle(lambda x: x**2 / 2)
        >>> paths = sample_paths(spring, 1.0, num_paths=10**5, periodic=True, seed=0)
        >>> round(paths.expectation(lambda x: x**2).value, 1)
        1.1
        """
        require_paths(self, periodic=True, purpose="expectation")
        assert self.points is not None and self._corrections is not None
        functions = as_functions(observable, "observable")
        means = measure.observed_means(functions, self.points.T, self._corrections.T.astype(float))
        return measure.corrected_averages(means[:, 0] if is_function(observable) else means)

    def endpoints(self, limit: int | None = None) -> np.ndarray:
        """Return the two ends of open paths, whose density is proportional to ρ(x, y).

        Args:
            limit: Take evenly spaced paths from each chain, about this many in all.

        Returns:
            An array of shape ``(num_chains, paths per chain, 2, dim)``.

        Raises:
            ValueError: If the paths are periodic.

        >>> ends = np.random.default_rng(0).normal(size=(800, 2))
        >>> Paths.from_array(ends, temperature=0.1).endpoints(160).shape
        (80, 2, 2, 1)
        """
        require_paths(self, periodic=False, purpose="endpoints")
        stride = 1 if limit is None else -(-self.num_paths // _checks.integer(limit, "limit"))
        return self._positions(self.data[:, ::stride])

    def _positions(self, places: np.ndarray) -> np.ndarray:
        """Return the positions that whole numbers in :attr:`data` stand for."""
        return self.box[0] + (places + 0.5) * ((self.box[1] - self.box[0]) / measure.NUM_PLACES)

    def correlator(self, momentum: Any = None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the connected correlator C(τ) = ⟨x(0)·x(τ)⟩ − ⟨x⟩² of periodic paths.

        An angle counts as the point (cos, sin) on the unit circle.

        Args:
            momentum: For a lattice field, the whole numbers n of one wave k = 2πn/L, which then
                takes the place of x.

        Returns:
            τ from 0 to β, C(τ), and its standard error.

        Raises:
            ValueError: If the paths are open, or have no such momentum.

        >>> rings = np.random.default_rng(0).normal(size=(8000, 4))
        >>> abs(Paths.from_array(rings, 1.0, periodic=True).correlator()[1].round(1))
        array([1., 0., 0., 0., 1.])
        """
        require_paths(self, periodic=True, purpose="correlator")
        if momentum is not None:
            chains = self._connected(self._wave(momentum))[:, :, 0, 0]
        elif self.lattice_shape:
            waves = np.ndindex(self.lattice_shape)
            chains = np.sum([self._connected(wave)[:, :, 0, 0] for wave in waves], axis=0)
        else:
            widths = measure.variable_units(self.coordinates, self.box)[1]
            chains = np.einsum("ctaa->cta", self._connected())[..., : len(widths)] @ widths**2
        chains = np.append(chains, chains[:, :1], axis=1)
        times = np.linspace(0, 1 / self.temperature, self.num_slices + 1)
        return times, chains.mean(axis=0), standard_error(chains)

    def _wave(self, momentum: Any) -> tuple[int, ...]:
        """Return the index of a user's momentum in the lattice's Fourier transform."""
        if self.lattice_shape is None:
            raise ValueError("momentum needs paths of a lattice field, such as ForceField.phi4.")
        numbers = np.atleast_1d(momentum).tolist()
        if len(numbers) != len(self.lattice_shape):
            raise ValueError(
                "momentum must have one whole number for each side of the lattice "
                f"{self.lattice_shape}, got {momentum!r}."
            )
        return tuple(
            _checks.integer(number, "momentum, in units of 2π/L,", -side, side) % side
            for number, side in zip(numbers, self.lattice_shape, strict=True)
        )

    def _connected(self, wave: tuple[int, ...] | None = None) -> np.ndarray:
        """Return connected correlators by chain, lag and two operators.

        The operators are the monomials of position, or the one wave of a field. Each chain's share
        of the product of means is taken to first order, so that the chains stay independent.
        """
        slices = self.num_slices
        if wave is None:
            spectra = self.data + np.tril(self.data, -1).swapaxes(-1, -2)
            matrices = scipy.fft.irfft(spectra, slices, axis=1) / slices
            means, matrices = matrices[:, :1, :1, 1:], matrices[:, :, 1:, 1:]  # The first is 1.
        else:
            assert self._centres is not None
            opposite = tuple(-number for number in wave)
            by_wave = np.moveaxis(self.data, (0, 1), (-2, -1))
            power = (by_wave[wave] + by_wave[opposite]) / 2
            matrices = scipy.fft.irfft(power, slices, axis=1)[..., None, None] / slices
            means = np.zeros((self.num_chains, 1, 1, 1))
            if not any(wave):  # Only the wave at rest can have a mean.
                totals = (self._centres - self.box.mean()).sum(axis=1)
                means[:, 0, 0, 0] = totals / np.sqrt(self.dim)
        overall = means.mean(axis=0)
        product = overall.swapaxes(-1, -2) * (means - overall / 2)
        return matrices - product - product.swapaxes(-1, -2)

    def __repr__(self) -> str:
        return (
            f"Paths({self.num_paths:,} {'periodic' if self.periodic else 'open'}, "
            f"temperature={self.temperature:g}, num_slices={self.num_slices}, "
            f"effective_sample_size={self.effective_sample_size:.2g}, r_hat={self.r_hat:.3f})"
        )

    def _to_record(self) -> dict[str, Any]:
        record = {each.name: getattr(self, each.name) for each in fields(self)}
        record |= {name: record[name] and vars(record[name]) for name in _ESTIMATES}
        return record | {"coordinates": self.coordinates._to_record()}

    @classmethod
    def _from_record(cls, record: dict[str, Any]) -> Self:
        rebuilt: dict[str, Any] = dict(record)
        for name in _ESTIMATES:
            rebuilt[name] = record[name] and Estimate(**record[name])
        rebuilt["coordinates"] = Coordinates._from_record(record["coordinates"])
        rebuilt["lattice_shape"] = record["lattice_shape"] and tuple(record["lattice_shape"])
        return cls(**rebuilt)


def require_paths(paths: Any, periodic: bool, purpose: str) -> None:
    """Require paths with the boundary condition that a job needs."""
    if not isinstance(paths, Paths):
        raise TypeError(
            f"paths must come from sample_paths or Paths.from_array, got {type(paths).__name__}."
        )
    if paths.periodic != periodic:
        raise ValueError(f"{purpose} needs paths sampled with periodic={periodic}.")


def as_functions(observables: Any, name: str) -> list[Callable[..., Any]]:
    """Return one function of position, or several, as a list."""
    functions = list(observables) if isinstance(observables, list | tuple) else [observables]
    if not functions or not all(map(is_function, functions)):
        raise TypeError(f"{name} must be one or more functions of position, got {observables!r}.")
    return functions


def check_size(
    coordinates: Coordinates,
    lattice_shape: tuple[int, ...] | None,
    chains: int,
    count: int,
    slices: int,
    periodic: bool,
) -> None:
    """Refuse chains of ``count`` paths of which too much would be kept."""
    dim = coordinates.dim
    if periodic:
        per_slice = dim if lattice_shape else len(measure.monomial_factors(coordinates)) ** 2
        what, remedy = "The size of the correlators", "Lower num_slices or num_chains."
        _checks.within_limit(chains * slices * per_slice, _MAX_SPECTRA, what, remedy)
    else:
        what = "The number of paths times dim"
        _checks.within_limit(chains * count * dim, _MAX_END_NUMBERS, what, "Lower num_paths.")


def _present(estimate: Estimate | None, name: str, need: str) -> Estimate:
    """Return an estimate, or say what its paths lack."""
    if estimate is None:
        raise AttributeError(
            f"{name} needs paths from sample_paths, with periodic=True and {need}."
        )
    return estimate


def _as_four_axes(samples: ArrayLike) -> np.ndarray:
    """Return a user's paths by draw, chain, point and coordinate."""
    array = _checks.real_array(samples, "samples")
    shape = array.shape
    if array.ndim == 2:
        array = array[:, None]
    if array.ndim == 3:
        array = array[..., None]
    if array.ndim != 4 or array.shape[2] < 2 or not array.shape[3]:
        raise ValueError(
            "samples must have shape (draws, points), (draws, chains, points) or (draws, chains, "
            f"points, dim), with at least 2 points, got {shape}."
        )
    return array


def _box_of(array: np.ndarray, coordinates: Coordinates) -> np.ndarray:
    """Return the least box that holds a user's paths; for an angle, its whole cell."""
    box = np.array([array.min(axis=(0, 1, 2)), array.max(axis=(0, 1, 2))])
    if (box[0] == box[1]).any():
        raise ValueError("samples must vary, but a coordinate is constant.")
    box = np.where(coordinates.periodic, [coordinates.lower, coordinates.upper], box)
    if (box[0] < coordinates.lower).any() or (box[1] > coordinates.upper).any():
        raise ValueError(f"samples must lie in domain, but reach from {box[0]} to {box[1]}.")
    return box


def _check_boundary_condition(array: np.ndarray, coordinates: Coordinates, periodic: bool) -> None:
    """Raise if the distance between the paths' first and last points belies ``periodic``.

    On a ring they are neighbours. On an open path no two points lie further apart.

    Raises:
        ValueError: If they do not fit it.
    """
    draws, walkers, points, dim = array.shape
    chosen = np.linspace(0, draws * walkers - 1, min(_NUM_CHECKED, draws * walkers), dtype=int)
    paths = array[np.divmod(chosen, walkers)]

    def squared_distances(first: int, second: int) -> np.ndarray:
        steps = (paths[:, first] - paths[:, second]).T
        return np.sum([shortest(steps[axis], coordinates, axis) ** 2 for axis in range(dim)], 0)

    def exceeds(larger: np.ndarray, smaller: np.ndarray) -> bool:
        """Return whether one mean is above the other by a fifth, and by five standard errors."""
        excess = larger - 1.2 * smaller
        runs = np.array([run.mean() for run in np.array_split(excess, NUM_CHAINS)])
        return bool(runs.mean() > 5 * standard_error(runs))

    closing = squared_distances(0, -1)
    if not closing.any():
        remedy = "leave out the last point" if periodic else "drop it, and pass periodic=True"
        raise ValueError(f"samples repeat each path's first point as its last: {remedy}.")
    if periodic and exceeds(closing, squared_distances(points // 2 - 1, points // 2)):
        raise ValueError(
            "samples must be closed rings when periodic=True, but their first and last points lie "
            "further apart than neighbours do. For open paths, pass periodic=False."
        )
    if not periodic and exceeds(squared_distances(0, points // 2), closing):
        raise ValueError(
            "samples are closed rings: their last point lies nearer to the first than their middle "
            "does. Pass periodic=True, and use fit_lattice_gap."
        )
