"""What is kept of a sample of imaginary-time paths, and how well its chains have mixed."""

import math
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
import scipy.fft
from numpy.typing import ArrayLike

from ... import _checks
from ..._kernels.correlators import add_spectra
from ..._kernels.lanes import WIDTH, aligned_zeros

NUM_CHAINS = 80
LEVELS = 2**16  # an end point is stored as one of this many places across the box
_DEGREE = 3  # of the monomials whose correlators are kept
_BATCH = 2**14  # numbers per chain in a batch of paths, which then stays in the cache


@dataclass(frozen=True, repr=False, eq=False)
class Paths:
    """A sample of paths, reduced to what the fits need.

    Open paths keep their end points, and periodic paths the correlators of each chain.

    Attributes:
        temperature: T. The paths span β = 1/T.
        periodic: Whether each path ends where it began.
        num_paths: The number of paths.
        examples: The last path of each chain, of shape ``(num_chains, num_slices + 1, dim)``.
        autocorrelation_time: The number of paths worth one independent path, for the slowest of
            a path's centre, first point and spread. It comes from the scatter of chain means.
        r_hat: Gelman and Rubin's measure of agreement between chains, which is 1 at best.
        box: The lower and upper corners of a box that holds all paths.
        data: By chain, the end points as whole numbers across the box, or the cross spectra of
            the monomials of position. See :meth:`endpoints` and :meth:`correlator`.
        hbar: Planck's constant, which a fitted state needs for momenta.
        acceptance: The accepted fraction of redrawn stretches. None for paths from an array.
        jump_acceptance: The same for moves of the whole path, which cross between wells.
        discretization_error: The mean error that the finite slices leave in a path's log weight,
            with the trapezoid action. Levels are off by about T times this.
    """

    temperature: float
    periodic: bool
    num_paths: int
    examples: np.ndarray
    autocorrelation_time: float
    r_hat: float
    box: np.ndarray
    data: np.ndarray
    hbar: float = 1.0
    acceptance: float | None = None
    jump_acceptance: float | None = None
    discretization_error: float | None = None

    @classmethod
    def from_array(
        cls, samples: ArrayLike, temperature: float, *, periodic: bool = False, hbar: float = 1.0
    ) -> "Paths":
        """Take paths from another sampler.

        The paths are split into 80 runs of consecutive draws, which play the part of chains, and
        fewer than 80 left over are dropped. Runs that disagree bring a warning.

        Args:
            samples: Shape ``(draws, points)``, ``(draws, chains, points)`` as from emcee's
                ``get_chain``, or ``(draws, chains, points, dim)``. An open path includes both ends,
                and may be no more than those. A periodic path does not repeat its first point.
            temperature: The temperature at which they were drawn.
            periodic: Whether the paths are periodic.
            hbar: Planck's constant.
        """
        temperature = _checks.positive(temperature, "temperature")
        hbar = _checks.positive(hbar, "hbar")
        array = _checks.real_array(samples, "samples")
        shape = array.shape
        array = array[:, None] if array.ndim == 2 else array
        array = array[..., None] if array.ndim == 3 else array
        if array.ndim != 4 or array.shape[2] < 2 or not 1 <= array.shape[3] <= 3:
            raise ValueError(
                "samples must have shape (draws, points), (draws, chains, points) or (draws, "
                f"chains, points, dim), with at least 2 points and dim at most 3, got {shape}."
            )
        draws, walkers, points, dim = array.shape
        count = _checks.integer(draws * walkers, "The number of samples", NUM_CHAINS) // NUM_CHAINS
        check_size(dim, NUM_CHAINS, count, points, periodic)
        box = np.array([array.min(axis=(0, 1, 2)), array.max(axis=(0, 1, 2))])
        if (box[0] == box[1]).any():
            raise ValueError("samples must vary, but a coordinate is constant.")

        def batches(first: int) -> Iterator[np.ndarray]:
            for rows in split(count, points * dim):
                walker, draw = np.divmod(
                    np.add.outer(rows, (first + np.arange(WIDTH)) * count), draws
                )
                batch = (array[draw, walker] - box.mean(axis=0)) / (box[1] - box[0])
                yield batch.transpose(3, 2, 0, 1).take(range(points + periodic), 1, mode="wrap")

        summaries = (summarize(batches(i), periodic) for i in range(0, NUM_CHAINS, WIDTH))
        fields = gather(summaries, NUM_CHAINS, count, box)
        if fields["r_hat"] > 1.1:
            warnings.warn(
                f"Runs of samples disagree (r_hat = {fields['r_hat']:.2f}), so error bars may be "
                "too small. Run the sampler for longer, and discard its warm-up.",
                stacklevel=2,
            )
        return cls(temperature, bool(periodic), hbar=hbar, **fields)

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

    def endpoints(self, limit: int | None = None) -> np.ndarray:
        """Return the two ends of open paths, whose density is proportional to ρ(x, y).

        The shape is ``(num_chains, paths per chain, 2, dim)``. With ``limit``, evenly spaced paths
        are taken from each chain, about that many in all.
        """
        require_paths(self, periodic=False, purpose="endpoints")
        stride = 1 if limit is None else -(-self.num_paths // _checks.integer(limit, "limit"))
        return self.positions(self.data[:, ::stride])

    def positions(self, places: np.ndarray) -> np.ndarray:
        """Return the positions that whole numbers in :attr:`data` stand for."""
        return self.box[0] + places * ((self.box[1] - self.box[0]) / (LEVELS - 1))

    def correlator(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return τ from 0 to β, C(τ) = ⟨x(0)·x(τ)⟩ − ⟨x⟩² of periodic paths, and its error."""
        require_paths(self, periodic=True, purpose="correlator")
        widths = self.box[1] - self.box[0]
        chains = self.connected()[:, :, range(self.dim), range(self.dim)] @ widths**2
        chains = np.append(chains, chains[:, :1], axis=1)
        times = np.linspace(0, 1 / self.temperature, self.num_slices + 1)
        return times, chains.mean(axis=0), chains.std(axis=0, ddof=1) / np.sqrt(len(chains))

    def connected(self) -> np.ndarray:
        """Return the connected correlators of the monomials, by chain, lag and two monomials."""
        spectra = self.data + np.tril(self.data, -1).swapaxes(-1, -2)
        matrices = scipy.fft.irfft(spectra, self.num_slices, axis=1) / self.num_slices
        means = matrices[:, :1, :1, 1:]  # the first monomial is 1
        overall = means.mean(axis=0)
        product = overall.swapaxes(-1, -2) * (means - overall / 2)
        return matrices[:, :, 1:, 1:] - product - product.swapaxes(-1, -2)

    def __repr__(self) -> str:
        return (
            f"Paths({self.num_paths:,} {'periodic' if self.periodic else 'open'}, "
            f"temperature={self.temperature:g}, num_slices={self.num_slices}, "
            f"effective_sample_size={self.effective_sample_size:.2g}, r_hat={self.r_hat:.3f})"
        )


def require_paths(paths: Any, periodic: bool, purpose: str) -> None:
    """Require paths with the boundary condition that a job needs."""
    if not isinstance(paths, Paths):
        raise TypeError(
            f"paths must come from sample_paths or Paths.from_array, got {type(paths).__name__}."
        )
    if paths.periodic != periodic:
        raise ValueError(f"{purpose} needs paths sampled with periodic={periodic}.")


def check_size(dim: int, chains: int, count: int, slices: int, periodic: bool) -> None:
    """Refuse chains of ``count`` paths of which too much would be kept."""
    if periodic:
        size = chains * slices * math.comb(dim + _DEGREE, dim) ** 2
        _checks.within_limit(size, 2**26, "The size of the correlators", "Lower num_slices.")
    else:
        what = "The number of paths times dim"
        _checks.within_limit(chains * count * dim, 10**9, what, "Lower num_paths.")


def split(count: int, size: int) -> list[range]:
    """Split ``count`` paths of ``size`` numbers each into batches."""
    step = (
        max(_BATCH // size, 16) // 4 * 4 + 2
    )  # a power of two would make rows collide in the cache
    return [range(start, min(start + step, count)) for start in range(0, count, step)]


def moments(batch: np.ndarray) -> np.ndarray:
    """Return, by chain, the sums and sums of squares of the quantities whose mixing is watched.

    Here and below, a batch has shape ``(dim, slices + 1, paths, WIDTH)``, with a chain in each
    lane, and spans ±1/2 across the box.
    """
    centres = batch.mean(axis=1)
    spreads = np.einsum("dinc,dinc->dnc", batch, batch) / batch.shape[1] - centres**2
    watched = np.concatenate([centres, batch[:, 0], spreads])
    return (np.ones(batch.shape[2]) @ np.array([watched, watched**2])).transpose(2, 0, 1)


def mixing(sums: np.ndarray, count: int) -> tuple[float, float]:
    """Return the autocorrelation time and R-hat from each chain's moments over ``count`` paths."""
    means, squares = sums.swapaxes(0, 1) / count
    between, within = means.var(axis=0, ddof=1), (squares - means**2).mean(axis=0)
    share = float(np.max(between / np.maximum(between + within, 1e-30)))
    return max(count * share, 1.0), max((1 - 1 / count) / max(1 - share, 1e-12), 1.0) ** 0.5


def _spectra(batch: np.ndarray) -> np.ndarray:
    """Return the summed cross spectra of the monomials, by chain, frequency and two monomials."""
    slices = batch.shape[1] - 1
    factors = _factors(len(batch))
    roots = np.exp(2j * np.pi * np.arange(slices) / slices)
    sums = aligned_zeros(slices // 2 + 1, len(factors), len(factors))
    add_spectra(batch, factors, roots, aligned_zeros(len(factors) + 1, 2 * slices), sums)
    return np.moveaxis(sums, -1, 0)


@cache
def _factors(dim: int) -> np.ndarray:
    """List the monomials by degree, each as an earlier one and a coordinate to multiply it by."""
    terms = [t for n in range(_DEGREE + 1) for t in combinations_with_replacement(range(dim), n)]
    return np.array([(0, 0)] + [(terms.index(term[:-1]), term[-1]) for term in terms[1:]])


def summarize(batches: Iterable[np.ndarray], periodic: bool) -> tuple[Any, Any, np.ndarray]:
    """Return, by chain, the moments, the data that is kept, and the last path."""
    sums, spectra, ends = 0.0, 0.0, []
    for batch in batches:
        sums = sums + moments(batch)
        if periodic:
            spectra = spectra + _spectra(batch)
        else:
            pairs = batch[:, :: batch.shape[1] - 1] * (LEVELS - 1) + LEVELS / 2
            ends.append(pairs.astype(np.uint16))
    return sums, spectra if periodic else np.concatenate(ends, axis=2).T, batch[:, :, -1].T.copy()


def gather(summaries: Iterable[tuple], chains: int, count: int, box: np.ndarray) -> dict[str, Any]:
    """Return the fields of :class:`Paths` that follow from its chains' summaries."""
    sums, examples = [], []
    for group, (group_sums, kept, last) in enumerate(summaries):
        if group == 0:
            data = np.empty((chains, *kept.shape[1:]), kept.dtype)
        data[group * WIDTH :][:WIDTH] = kept if kept.dtype == np.uint16 else kept / count
        sums.append(group_sums)
        examples.append(box.mean(axis=0) + last * (box[1] - box[0]))
    time, r_hat = mixing(np.concatenate(sums), count)
    return {
        "num_paths": chains * count,
        "examples": np.concatenate(examples),
        "autocorrelation_time": time,
        "r_hat": r_hat,
        "box": box,
        "data": data,
    }
