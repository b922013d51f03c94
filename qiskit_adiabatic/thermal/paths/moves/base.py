"""What the sampler asks of a set of moves, and the parts of the action that all of them share.

Arrays of paths have the coordinate on their first axis, the point in imaginary time on their
second, and the chain on their last. A *batch* has several paths of each chain, on a third axis.
The last point of a periodic path repeats its first.
"""

import math
from abc import ABC, abstractmethod

import numpy as np

from ...particles.coordinates import Coordinates

# A free step may span at most these shares of a ring and of the room between two walls. A link then
# goes the long way round, or feels both walls at once, with a chance below 1e-6.
_STEP_PER_PERIOD = 1 / 10
_STEP_PER_INTERVAL = 1 / 4
# The trapezoid rule's bias is of order 2 where V is smooth, and 3/2 at a step or a Coulomb pole.
SMOOTH_GROWTH = 2.0**2
ROUGH_GROWTH = 2.0**1.5
_AIMED_ACCEPTANCE = 0.6  # of stretches; the efficiency is flat from about 0.4 to 0.7


class PathMoves(ABC):
    """Markov moves that keep the weight exp(−S/ħ) of paths, and the settings that tune them.

    Attributes:
        coordinates: The system's walls and angles.
        temperature: T.
        periodic: Whether paths end where they began.
        wavelengths: A free particle's spread over the whole time, ħ/√(mT), on each axis.
        low_walls: The lower wall that paths can reach on each axis, or minus infinity.
        high_walls: The same for upper walls.
        slices: The number of links in a path.
        floor: The energy from which :meth:`heights` are measured.
        coldness: The zero-point energy over T, roughly.
        wells: The potential's minima, of shape ``(k, dim)``.
        well_levels: A variational estimate of the lowest level in each of them, above the floor.
        default_paths: A number of paths that takes a few seconds.
        hbar: The system's ħ.
        lattice_shape: The sites of a lattice field; otherwise None.
        midpoint: Whether a link's V is that at its middle, and not the mean of those at its ends.
        bias_growth: The factor by which the slices' bias grows when they are twice as long.
        is_smooth: Whether the potential is known to have no step or pole.
        beta_step: The share by which β is varied, to differentiate ln Z. It leaves an error of half
            its square, but a smaller one would be noisy at a step in the potential.
        group_size: How many chains one worker advances together.
        first_round: The sweeps in the first round of the warm-up.
    """

    slices: int
    floor: float
    coldness: float
    wells: np.ndarray
    well_levels: np.ndarray
    default_paths: int
    hbar = 1.0
    lattice_shape: tuple[int, ...] | None = None
    midpoint = False
    bias_growth = SMOOTH_GROWTH
    beta_step = 0.01
    is_smooth = False
    group_size = 8
    first_round = 64

    def __init__(
        self,
        coordinates: Coordinates,
        kinetic_scales: np.ndarray,
        temperature: float,
        periodic: bool,
    ) -> None:
        self.coordinates = coordinates
        self.temperature = temperature
        self.periodic = periodic
        self.wavelengths = np.sqrt(2 * kinetic_scales / temperature)
        self.low_walls = np.where(coordinates.periodic, -np.inf, coordinates.lower)
        self.high_walls = np.where(coordinates.periodic, np.inf, coordinates.upper)

    @property
    def dim(self) -> int:
        """The number of coordinates."""
        return len(self.wavelengths)

    @property
    def step(self) -> np.ndarray:
        """A free particle's spread over one link, on each axis."""
        return self.wavelengths / math.sqrt(self.slices)

    @property
    def is_bounded(self) -> np.ndarray:
        """Whether each coordinate is an angle, or has a wall that paths can reach."""
        has_wall = np.isfinite(self.low_walls) | np.isfinite(self.high_walls)
        return self.coordinates.periodic | has_wall

    @property
    def signs(self) -> np.ndarray:
        """How each point's weight in a ring's action changes on a lattice twice as coarse."""
        signs = (-1.0) ** np.arange(self.slices)
        if self.slices % 2:  # One link stays short.
            signs[[0, -1]] = 0.5
        return signs

    @property
    def coarse_excess(self) -> float:
        """The extra bias of that lattice, in units of this one's."""
        return (self.bias_growth - 1) * (self.slices - self.slices % 2) / self.slices

    def fewest_slices(self) -> int:
        """Return the least number of slices for which the action of walls and rings holds."""
        longest_steps = np.where(
            self.coordinates.periodic,
            _STEP_PER_PERIOD * (self.coordinates.upper - self.coordinates.lower),
            _STEP_PER_INTERVAL * (self.high_walls - self.low_walls),
        )
        return math.ceil(np.max(self.wavelengths / longest_steps) ** 2)

    def free_action(self, paths: np.ndarray, axes: np.ndarray, stretch: float = 1.0) -> np.ndarray:
        """Return −ln of the free propagators along paths, with their walls and normalisation.

        Args:
            paths: Paths within the walls.
            axes: The coordinates to count.
            stretch: A factor on the length of every link in time.

        Returns:
            The action of each path.
        """
        action = np.zeros(paths.shape[2:])
        for axis in axes:
            x, variance = paths[axis], stretch * self.step[axis] ** 2
            links = shortest(np.diff(x, axis=0), self.coordinates, axis)
            action += np.einsum("i...,i...->...", links, links) / (2 * variance)
            action += self.slices / 2 * math.log(2 * math.pi * variance)
            for wall in self.low_walls[axis], self.high_walls[axis]:
                if math.isfinite(wall):  # The image behind the wall takes its part away.
                    exponents = 2 / variance * (x[:-1] - wall) * (x[1:] - wall)
                    action -= np.log(-np.expm1(-exponents)).sum(axis=0)
        return action

    def stretched_actions(
        self, batch: np.ndarray, centres: np.ndarray, stretches: np.ndarray
    ) -> np.ndarray:
        """Carry periodic paths to other values of β, from which ratios of Z follow.

        Scaling a path about its centre as √β keeps its kinetic action. The derivative of this is
        the centroid virial, and needs no gradient. On a half line the path is scaled about the
        wall, which keeps the wall's action too. Between two walls or on a ring it is not scaled, so
        its free action changes instead.

        Args:
            batch: The paths.
            centres: Their centres.
            stretches: The factors on β.

        Returns:
            For each factor and path, the action less the log of the map's Jacobian, up to a part
            that the factor does not change; and the alternating sum of the potential's action.
        """
        has_low, has_high = np.isfinite(self.low_walls), np.isfinite(self.high_walls)
        is_fixed = self.coordinates.periodic | (has_low & has_high)
        origins = centres.copy()
        origins[has_low] = self.low_walls[has_low, None, None]
        origins[has_high] = self.high_walls[has_high, None, None]
        factors = np.where(is_fixed, 1, np.sqrt(stretches)[:, None])
        sums = stretches[:, None, None] * self.scaled_actions(batch, origins, factors)
        # Each centre, which is not scaled, leaves one link's normalisation over.
        sums[0] += np.count_nonzero(~self.is_bounded) / 2 * np.log(stretches)[:, None, None]
        if is_fixed.any():
            sums[0] += [self.free_action(batch, np.flatnonzero(is_fixed), s) for s in stretches]
        return sums

    def scaled_actions(
        self, batch: np.ndarray, centres: np.ndarray, factors: np.ndarray
    ) -> np.ndarray:
        """Return the plain and alternating means of V/T along periodic paths, once scaled.

        Args:
            batch: The paths.
            centres: The point of each about which it is scaled.
            factors: For each scaling, the factor on each axis.

        Returns:
            An array of shape ``(2, len(factors), paths, chains)``.
        """
        rules = np.ones(self.slices), self.signs
        sums = np.empty((2, len(factors), centres[0].size))
        for index, factor in enumerate(factors[..., None, None]):
            scaled = batch[:, :-1] * factor[:, None]
            scaled += ((1 - factor) * centres)[:, None]
            heights = self.heights(scaled).reshape(self.slices, -1)
            sums[:, index] = [rule @ heights for rule in rules]
        return sums.reshape(2, len(factors), *centres.shape[1:]) / self.slices

    @abstractmethod
    def pilot_slices(self) -> float:
        """Return a number of slices that shows the rough shape of paths."""

    @abstractmethod
    def reslice(self, slices: int) -> None:
        """Prepare to move paths of this many slices."""

    @abstractmethod
    def heights(self, points: np.ndarray) -> np.ndarray:
        """Return (V − floor)/T at points of shape ``(dim, ...)``."""

    @abstractmethod
    def start(self, num_chains: int, rng: np.random.Generator) -> np.ndarray:
        """Return first paths, so far apart that slow mixing shows as disagreement."""

    @abstractmethod
    def advance(
        self, paths: np.ndarray, num_draws: int, num_sweeps: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return a batch of the next paths, and the accepted shares of local and global moves."""

    @abstractmethod
    def tune(self, batch: np.ndarray, acceptance: np.ndarray) -> None:
        """Adapt the moves to what :meth:`advance` returned."""

    @abstractmethod
    def sweep_seconds(self) -> float:
        """Return a rough time for one sweep of one chain."""

    def require_soft_edges(self) -> None:  # noqa: B027
        """Raise if the potential is known to have a hard wall that its domain does not declare."""

    def refine(self, batch: np.ndarray) -> bool:
        """Make :meth:`heights` more accurate if typical paths need it; return whether they did."""
        return False

    def box(self, batch: np.ndarray) -> np.ndarray:
        """Return the corners of a box that paths all but never leave, given typical ones."""
        points = np.concatenate([batch.reshape(self.dim, -1).T, self.wells])
        margin = np.ptp(points, axis=0)
        corners = np.array([points.min(axis=0) - margin, points.max(axis=0) + margin])
        return corners.clip(self.coordinates.lower, self.coordinates.upper)


def shortest(differences: np.ndarray, coordinates: Coordinates, axis: int) -> np.ndarray:
    """Return differences along one coordinate; if it is an angle, the short way round."""
    if not coordinates.periodic[axis]:
        return differences
    period = coordinates.periods[axis]
    return differences - period * np.rint(differences / period)


def nearest_well(points: np.ndarray, wells: np.ndarray, coordinates: Coordinates) -> np.ndarray:
    """Return the index of the well nearest to each point. Both have shape ``(n, dim)``."""
    squares = np.zeros((len(points), len(wells)))
    for axis in range(wells.shape[1]):
        squares += shortest(points[:, axis, None] - wells[:, axis], coordinates, axis) ** 2
    return squares.argmin(axis=1)


def in_two_places(first: np.ndarray, second: np.ndarray, slices: int, periodic: bool) -> np.ndarray:
    """Return paths that tunnel between two places, each given with shape ``(chains, dim)``."""
    middle_of_visit = 0.5 if periodic else 1.0
    is_away = abs(np.linspace(0, 1, slices + 1) - middle_of_visit) < 0.25
    return np.where(is_away[:, None], second.T[:, None], first.T[:, None])


def tuned_length(length: float, acceptance: float, slices: int) -> float:
    """Return a length of stretches that brings their acceptance nearer to its aim."""
    factor = max(acceptance / _AIMED_ACCEPTANCE, 0.3) ** 0.7  # damped, since acceptance is noisy
    return float(np.clip(length * factor, 2, slices))


def stretch_lengths(length: float, slices: int, tunnels: bool) -> np.ndarray:
    """Return the lengths of stretches for successive sweeps.

    Only a stretch that holds a whole passage between wells, or round a ring, can make or remove
    one. So where paths tunnel, every other sweep takes longer stretches.
    """
    multiples = np.array([1, 2, 1, 4] if tunnels else [1])
    return np.clip(multiples * round(length), 2, slices)
