"""Find how slowly a batch of tracks must be run."""

from collections.abc import Callable

import numpy as np

from .. import _checks
from .._progress import progress_bar
from .methods.exact import follow
from .methods.propagators import MAX_DIM
from .systems.states import check_levels, ground_size
from .systems.timings import ConstantSpeed, Resonant, Timing, durations_of
from .systems.track import Track

MAX_SCAN = 10**6
_WINDOW = 2.5  # how far past the last failure the scan goes on, as a factor in g
_PHASE_STEP = 0.5  # radians of the fastest oscillation between two values of g ...
_MARGIN = 0.98  # ... at which a peak can be missed by under 2%
_STRIDE, _NEAR = 6, 0.5  # six times as far apart, it can be missed by under half
_SCOUTS, _SUSPECT = 32, 1 / 8  # see _last_failure
_BATCH, _PART = 4096, 1024  # runs per call, and values of g scanned at once
_Losses = Callable[[np.ndarray, np.ndarray], np.ndarray]


def required_g(
    track: Track,
    fidelity: float,
    *,
    timing: Callable[[float], Timing] = ConstantSpeed,
    progress: bool = True,
) -> float:
    """Return the g from which every track of a batch ends with at least this fidelity.

    The fidelity oscillates with g, so bisection could stop on a lucky resonance. This scans g
    finely enough to resolve the fastest oscillation, and stops once no track has failed over a
    further factor of 2.5, across which the envelope of the infidelity falls at least sixfold.

    Args:
        track: A track or a batch, started in the ground state.
        fidelity: The final fidelity to keep, below 1.
        timing: Makes a timing from g: ``ConstantSpeed``, ``SmoothRamp``, or a function such as
            ``lambda g: SmoothRamp(g, shape)``. Its durations must be proportional to g.
        progress: Whether a long scan shows a bar.

    >>> round(required_g(Track(None, [("Y", np.pi)]), 0.999), 1)
    15.6
    """
    if not 0 < _checks.real(fidelity, "fidelity") <= 1 - 1e-10:
        raise ValueError(f"fidelity must be above 0 and at most 1 - 1e-10, got {fidelity}.")
    if not callable(timing) or timing is Resonant:
        raise TypeError(f"timing must make a timing from g, as SmoothRamp does; got {timing!r}.")
    unit, loss = timing(1.0), _MARGIN * (1 - fidelity)
    durations = durations_of(track, unit)
    if not np.allclose(durations_of(track, timing(2.0)), 2 * durations) or unit.counterdiabatic:
        raise ValueError("timing must be one that nears the adiabatic limit as g grows.")
    batch = Track(track.hamiltonian, [(m, np.ravel(a), q) for m, a, q in track.rotations])
    check_levels(track.dim, MAX_DIM)
    energies, basis = track.hamiltonian.eigh
    if ground_size(energies) > 1:
        raise ValueError("The hamiltonian of track must have a unique ground state.")
    # A track whose rotations cannot add up to the loss, even if sudden, never fails.
    speeds = np.array([np.ptp(rotation.axis.eigh[0]) / 4 for rotation in track.rotations])
    samples = np.flatnonzero(speeds @ abs(track.angle_table) > np.sqrt(loss))
    if not len(samples):
        return 0.0

    totals = durations[:, samples].sum(axis=0)
    step = _PHASE_STEP / (np.ptp(energies) * totals.max())
    # The envelope starts to fall only once a typical rotation outlasts a precession.
    onset = 2 * np.pi * (np.count_nonzero(durations[:, samples], axis=0) / totals).max()
    onset /= energies[1] - energies[0]

    def losses(rows: np.ndarray, multiples: np.ndarray) -> np.ndarray:
        """Return the infidelity over the allowed one, for each multiple of the step and row."""
        parts, group = [], 1 + _BATCH // len(rows)
        for first in range(0, len(multiples), group):
            values = step * multiples[first : first + group]
            picks, scales = np.tile(samples[rows], len(values)), values.repeat(len(rows))
            lasts = durations[:, picks] * scales
            run = batch[picks], unit, lasts, basis[:, :1], lasts.sum(0)[:, None]
            parts.append(follow(*run, 0.02 * loss**0.5, False)[1])
        return (1 - np.concatenate(parts).reshape(len(multiples), -1)) / loss

    failed = _last_failure(losses, len(samples), onset / step, progress)
    return float((failed + 1) * step)


def _last_failure(losses: _Losses, size: int, onset: float, progress: bool) -> int:
    """Return the last whole number at which any row's loss exceeds 1, or 0 if there is none.

    Each stretch is scouted at a few scattered numbers: for the rows that were worst before, and
    if they pass, for all. If those pass too, the rows that came within a factor of eight of
    failing are scanned coarsely, and in full around each number where they came near.
    """
    failed, done, scatter = 0, 0, np.random.default_rng(0)
    everyone = leaders = np.arange(size)
    with progress_bar(None, "Values of g", progress) as bar:
        while done < (end := int(max(_WINDOW * failed, onset))):
            remedy = "Ask for a lower fidelity, or use SmoothRamp."
            _checks.within_limit(end, MAX_SCAN, "The number of values of g to try", remedy)
            stretch = np.arange(done, min(end, done + done // 4 + _SCOUTS)) + 1
            scouts = scatter.permutation(stretch)[:_SCOUTS]
            if len(leaders) == size or (table := losses(leaders, scouts)).max() <= 1:
                table = losses(everyone, scouts)
                leaders = np.argsort(-table.max(axis=0))[:_SCOUTS]
            if table.max() > 1:
                failed = reached = scouts[table.max(axis=1) > 1].max()
            else:
                reached, suspects = stretch[-1], everyone[table.max(axis=0) > _SUSPECT]
                for stop in range(len(stretch), 0, -_PART) if len(suspects) else ():
                    if found := _last_in(losses, suspects, stretch[max(stop - _PART, 0) : stop]):
                        failed = found
                        break
            bar.update(reached - done)
            done = reached
    return int(failed)


def _last_in(losses: _Losses, rows: np.ndarray, numbers: np.ndarray) -> int:
    """Return the last of some consecutive numbers at which one of these rows fails, or 0."""
    coarse = np.append(numbers[:-1:_STRIDE], numbers[-1])
    near = losses(rows, coarse) > _NEAR
    if not near.any():
        return 0
    numbers = numbers[(abs(numbers[:, None] - coarse[near.any(axis=1)]) <= _STRIDE / 2).any(axis=1)]
    return int(numbers[losses(rows[near.any(axis=0)], numbers).max(axis=1) > 1].max(initial=0))
