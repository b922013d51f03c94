"""Path-integral Monte Carlo that tunes itself."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ... import _checks
from ..._kernels.threads import one_blas_thread
from ..fields.field import ForceField
from ..particles.particle import Particle
from .chains import MAX_SLICES, Chains, allowed_slices
from .measure import Recorder
from .moves.base import PathMoves
from .moves.hybrid import HybridMoves
from .moves.staging import StagingMoves
from .moves.table import TableMoves
from .samples import NUM_CHAINS, Paths, as_functions, check_size

_MAX_TABLE_DIM = 3
_FEWEST_CHAINS = 48  # for the covariance of a lattice fit
_MOST_CHAINS = 1024
_CHAIN_MULTIPLE = 8
_FEWEST_COUNTED_PATHS = 10**4  # A smaller sample still gets the slices of this one.


def sample_paths(
    particle: Particle | ForceField,
    temperature: float,
    *,
    num_paths: int | None = None,
    periodic: bool = False,
    observables: Sequence[Callable[..., Any]] | None = None,
    num_slices: int | None = None,
    action: str = "trapezoid",
    num_chains: int = NUM_CHAINS,
    seed: Any = None,
    n_jobs: int | None = None,
    progress: bool = True,
) -> Paths:
    """Draw paths in imaginary time with weight exp(−S/ħ), where S = ∫ (mẋ²/2 + V) dτ.

    A force field is sampled by Fourier-accelerated hybrid Monte Carlo. A particle's chains redraw
    stretches of their paths (staging), and move whole paths to cross between wells. Paths stay
    within walls and wind round rings. A warm-up tunes the moves and the sweeps between kept paths,
    and lasts until chains that began far apart agree.

    Args:
        particle: A :class:`Particle` of any dimension, or a :class:`ForceField`.
        temperature: T. The paths last ħ/T.
        num_paths: How many paths to draw, rounded up to a multiple of ``num_chains``. By default
            1,000,000 for a particle in up to three dimensions, 20,000 in more, and 100,000 for a
            force field.
        periodic: True for closed paths, which give the energy, the heat capacity, expectations and
            :func:`fit_lattice_gap`. False for :func:`fit_qml`, whose paths have free ends.
        observables: Functions of position, with one argument for each coordinate, to average over
            every point of periodic paths. The results are the paths' ``expectations``.
        num_slices: The number of steps in imaginary time. By default, enough to keep their error
            well below the statistical error of ``num_paths`` paths.
        action: ``"trapezoid"`` averages V over the ends of a step. ``"midpoint"`` is the paper's
            Eq. 9, whose error is of first order in the step. It is there for comparison, for a
            particle in up to three dimensions without walls or angles.
        num_chains: The number of independent chains, at least 48, rounded up to a multiple of 8.
        seed: A seed or generator. The result does not depend on ``n_jobs``.
        n_jobs: The number of joblib workers, which are threads unless ``joblib.parallel_config``
            names a backend. By default ``NUMBA_NUM_THREADS``, which is one per core.
        progress: Whether long runs show a progress bar.

    Returns:
        What is kept of the paths, with measures of how well the chains mixed.

    Raises:
        TypeError: If the system is of another kind.
        ValueError: If the potential holds no thermal state, or a size limit would be passed.
        RuntimeError: If the chains do not come to agree.

    >>> paths = sample_paths(Particle(lambda x: x**2 / 2), 1.0, num_paths=10**5, seed=0)
    >>> print(f"{paths.endpoints().var():.1f}")  # coth(1/T)
    1.3
    """
    kind = moves_for(particle)
    temperature = _checks.positive(temperature, "temperature")
    num_chains = _checks.integer(num_chains, "num_chains", _FEWEST_CHAINS, _MOST_CHAINS)
    num_chains = _CHAIN_MULTIPLE * math.ceil(num_chains / _CHAIN_MULTIPLE)
    num_paths = kind.default_paths if num_paths is None else num_paths
    count = -(-_checks.integer(num_paths, "num_paths") // num_chains)
    if num_slices is not None:
        num_slices = _checks.integer(num_slices, "num_slices", 2, MAX_SLICES)
    _checks.choice(periodic, "periodic", (False, True))
    _checks.choice(action, "action", ("trapezoid", "midpoint"))
    functions = [] if observables is None else as_functions(observables, "observables")
    if functions and not periodic:
        raise ValueError("observables needs periodic=True: open paths do not sample ρ(x, x).")

    with one_blas_thread():
        moves = kind(particle, temperature, bool(periodic))
        if action == "midpoint":
            if not isinstance(moves, TableMoves) or moves.is_bounded.any():
                raise ValueError(
                    "action='midpoint' needs a Particle in up to three dimensions, without walls "
                    "or angles."
                )
            moves.midpoint = True
        rng = np.random.default_rng(seed)
        chains = warm_chains(moves, num_chains, count, num_slices, rng, progress)
        return draw_paths(chains, count, functions, n_jobs)


def draw_paths(
    chains: Chains, count: int, observables: Sequence[Callable[..., Any]], n_jobs: int | None
) -> Paths:
    """Draw ``count`` paths from each of some warm chains."""
    moves = chains.moves
    slice_error = chains.slice_error()
    recorder = Recorder(
        coordinates=moves.coordinates,
        box=moves.box(chains.pilot),
        periodic=moves.periodic,
        num_paths=chains.num_chains * count,
        lattice_shape=moves.lattice_shape,
        observables=observables,
        moves=None if moves.midpoint else moves,
    )
    tallies, acceptance = chains.run(recorder, count, n_jobs)
    return Paths._gathered(
        recorder,
        tallies,
        np.concatenate([group.paths for group in chains.groups], axis=-1),
        moves.temperature,
        hbar=moves.hbar,
        acceptance=float(acceptance[0]),
        jump_acceptance=float(acceptance[1]),
        discretization_error=slice_error,
        wells=moves.wells.copy(),
        well_levels=moves.floor + moves.well_levels,
    )


def moves_for(system: Any) -> Any:
    """Return the class of moves that suits a system."""
    if isinstance(system, ForceField):
        return HybridMoves
    if isinstance(system, Particle):
        return TableMoves if system.dim <= _MAX_TABLE_DIM else StagingMoves
    raise TypeError(f"particle must be a Particle or a ForceField, got {system!r}.")


def warm_chains(
    moves: PathMoves,
    num_chains: int,
    count: int,
    num_slices: int | None,
    rng: np.random.Generator,
    progress: bool,
) -> Chains:
    """Return chains that are ready to draw ``count`` paths each, with enough slices for those.

    A pilot run with few slices shows how many are needed. Limits are checked before each run.

    Raises:
        ValueError: If the slices would be too many, or the given ones are too few.
    """
    what, remedy = "The zero-point energy over temperature", "Raise temperature, or soften a wall."
    _checks.within_limit(math.ceil(moves.pilot_slices() / 4), MAX_SLICES, what, remedy)
    fewest = moves.fewest_slices()
    if num_slices is not None and num_slices < fewest:
        raise ValueError(
            f"num_slices must be at least {fewest}, so that one step is short beside the domain or "
            f"the period, got {num_slices}."
        )
    # A lattice fit needs a correlator of several points.
    least = max(fewest, 16 if moves.periodic else 4)
    slices = num_slices or allowed_slices(max(moves.pilot_slices(), least))
    check_size(moves.coordinates, moves.lattice_shape, num_chains, count, slices, moves.periodic)
    if num_slices is None:
        moves.require_soft_edges()
    chains = Chains(moves, slices, num_chains, rng, progress)
    if num_slices is None:
        chains.fit_slices(_slice_tolerance(moves, max(count * num_chains, _FEWEST_COUNTED_PATHS)))
        check_size(
            moves.coordinates, moves.lattice_shape, num_chains, count, moves.slices, moves.periodic
        )
        chains.settle()
    return chains


def _slice_tolerance(moves: PathMoves, num_paths: int) -> float:
    """Return the error in a path's log weight that the noise of this many paths hides."""
    noise = 1 / math.sqrt(num_paths)
    coldness = max(moves.coldness, 2)
    # A cold path lasts many oscillations, and its log weight adds up the errors of them all.
    tolerance = coldness * noise / 4
    if moves.periodic and moves.dim > _MAX_TABLE_DIM:
        # Here the averages matter, which have that error removed. For oscillators an error ε leaves
        # 60 ε²/coldness in the energy over T, whose noise is √(coldness + dim) for one path.
        hidden = 0.15 * noise * math.sqrt(coldness + moves.dim)
        tolerance = max(tolerance, math.sqrt(hidden * coldness / 60))
    return tolerance
