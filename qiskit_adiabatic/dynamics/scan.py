"""Find how slowly a batch of tracks must be run."""

from collections.abc import Callable

import numpy as np

from .. import _checks
from .._kernels.threads import one_blas_thread
from .._progress import progress_bar
from ..linalg.degeneracy import ground_size
from .methods.exact import follow
from .methods.propagators import MAX_DIM
from .systems.states import check_levels
from .systems.timings import ConstantSpeed, Resonant, Timing, durations_of
from .systems.track import Track

MAX_SCAN = 10**6
_SMALLEST_LOSS = 1e-10  # which rounding errors still leave resolved
_WINDOW = 2.5  # how far past the last failure the scan goes on, as a factor in g
_PHASE_STEP = 0.5  # radians of the fastest oscillation between two values of g ...
_MARGIN = 0.98  # ... at which a peak can be missed by under 2%
_STRIDE, _NEAR = 6, 0.5  # six times as far apart, it can be missed by under half
_NUM_SCOUTS, _SUSPECT = 32, 1 / 8  # see _last_failure
_RELATIVE_TOLERANCE = 0.02  # of the largest amplitude that may leave the ground state
_RUNS_PER_CALL, _VALUES_PER_PASS = 4096, 1024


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

    Returns:
        A positive g. If every g will do, it is one at which the run is all but sudden.

    Raises:
        TypeError: If ``timing`` does not make a timing from g.
        ValueError: If the fidelity is out of range, the ground level is degenerate, or the scan
            would need more than a million values of g.

    >>> round(required_g(Track(None, [("Y", np.pi)]), 0.999), 1)
    15.6
    """
    if not 0 < _checks.real(fidelity, "fidelity") <= 1 - _SMALLEST_LOSS:
        raise ValueError(f"fidelity must be above 0 and at most 1 - 1e-10, got {fidelity}.")
    if not callable(timing) or timing is Resonant:
        raise TypeError(f"timing must make a timing from g, as SmoothRamp does; got {timing!r}.")
    unit = timing(1.0)
    durations = durations_of(track, unit)
    if not np.allclose(durations_of(track, timing(2.0)), 2 * durations) or unit.counterdiabatic:
        raise ValueError("timing must be one that nears the adiabatic limit as g grows.")
    check_levels(track.dim, MAX_DIM)
    with one_blas_thread():
        if ground_size(track.hamiltonian.eigh[0]) > 1:
            raise ValueError("The hamiltonian of track must have a unique ground state.")
        scan = _Scan(track, unit, durations, _MARGIN * (1 - fidelity))
        return float((_last_failure(scan, progress) + 1) * scan.step)


class _Scan:
    """The infidelities of a batch at whole multiples of one step in g.

    Attributes:
        samples: The samples that could fail at all.
        step: The step in g.
        onset: The multiple from which the envelope of the infidelity falls.
    """

    def __init__(self, track: Track, unit: Timing, durations: np.ndarray, allowed: float) -> None:
        self._batch = track if track.shape else track.repeated(1)
        self._unit, self._durations, self._allowed = unit, durations, allowed
        energies = track.hamiltonian.eigh[0]
        # A state moves by at most a quarter of the axis's spread for each radian, even if sudden.
        reach = np.zeros(durations.shape[1])
        for axis, angles, _ in self._batch.rotations:
            reach += np.ptp(axis.eigh[0], axis=-1) / 4 * abs(angles)
        totals = durations.sum(axis=0)
        self.samples = np.flatnonzero(reach > np.sqrt(allowed))
        if not totals[self.samples].all():
            raise ValueError("timing gives no time to a track that needs some.")

        longest = totals[self.samples].max() if len(self.samples) else max(totals.max(), 1)
        self.step = _PHASE_STEP / (np.ptp(energies) * longest)
        # The envelope starts to fall only once a typical rotation outlasts a precession.
        counts = np.count_nonzero(durations[:, self.samples], axis=0)
        precession = 2 * np.pi / (energies[1] - energies[0])
        self.onset = precession * (counts / totals[self.samples]).max(initial=0) / self.step

    def losses(self, samples: np.ndarray, multiples: np.ndarray) -> np.ndarray:
        """Return the infidelity over the allowed one, as ``(multiples, samples)``."""
        ground = self._batch.hamiltonian.eigh[1][:, :1]
        tolerance = _RELATIVE_TOLERANCE * np.sqrt(self._allowed)
        group = 1 + _RUNS_PER_CALL // len(samples)
        fidelities = []
        for first in range(0, len(multiples), group):
            values = self.step * multiples[first : first + group]
            picks = np.tile(samples, len(values))
            durations = self._durations[:, picks] * values.repeat(len(samples))
            ends = durations.sum(axis=0)[:, None]
            tracks = self._batch[picks]
            _, part = follow(tracks, self._unit, durations, ground, ends, tolerance, progress=False)
            fidelities.append(part)
        return (1 - np.concatenate(fidelities).reshape(len(multiples), -1)) / self._allowed


def _last_failure(scan: _Scan, progress: bool) -> int:
    """Return the last multiple at which any sample's loss exceeds 1, or 0 if there is none.

    Each stretch is scouted at a few scattered multiples: for the samples that were worst before,
    and if they pass, for all. If those pass too, the samples that came within a factor of eight of
    failing are scanned through the whole stretch.
    """
    failed, done, scatter = 0, 0, np.random.default_rng(0)
    worst = scan.samples
    with progress_bar(None, "Values of g", progress) as bar:
        while done < (end := int(max(_WINDOW * failed, scan.onset))):
            remedy = "Ask for a lower fidelity, or use SmoothRamp."
            _checks.within_limit(end, MAX_SCAN, "The number of values of g to try", remedy)
            stretch = np.arange(done, min(end, done + done // 4 + _NUM_SCOUTS)) + 1
            scouts = scatter.permutation(stretch)[:_NUM_SCOUTS]
            tried, losses = worst, scan.losses(worst, scouts)
            if losses.max() <= 1 and len(worst) < len(scan.samples):
                tried, losses = scan.samples, scan.losses(scan.samples, scouts)
            worst = tried[np.argsort(-losses.max(axis=0))[:_NUM_SCOUTS]]
            if losses.max() > 1:
                failed = reached = scouts[losses.max(axis=1) > 1].max()
            else:
                suspects = tried[losses.max(axis=0) > _SUSPECT]
                failed = max(failed, _last_in(scan, suspects, stretch))
                reached = stretch[-1]
            bar.update(reached - done)
            done = reached
    return int(failed)


def _last_in(scan: _Scan, samples: np.ndarray, stretch: np.ndarray) -> int:
    """Return the last of some consecutive multiples at which one of these samples fails, or 0.

    They are scanned coarsely from the end, and in full around each one that comes near failing.
    """
    if not len(samples):
        return 0
    for stop in range(len(stretch), 0, -_VALUES_PER_PASS):
        multiples = stretch[max(stop - _VALUES_PER_PASS, 0) : stop]
        coarse = np.append(multiples[:-1:_STRIDE], multiples[-1])
        is_near = scan.losses(samples, coarse) > _NEAR
        if not is_near.any():
            continue
        distances = abs(multiples[:, None] - coarse[is_near.any(axis=1)]).min(axis=1)
        fine = multiples[distances <= _STRIDE / 2]
        fails = scan.losses(samples[is_near.any(axis=0)], fine).max(axis=1) > 1
        if fails.any():
            return int(fine[fails].max())
    return 0
