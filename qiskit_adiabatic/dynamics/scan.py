"""Find how slowly a batch of tracks must be run."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .. import _checks
from .._progress import progress_bar
from ._states import ground_size
from .evolve import evolve
from .timings import ConstantSpeed, Timing, durations_of
from .track import Track

MAX_SCAN = 10**6
_WINDOW = 2.5  # how far past the last failure the scan goes on, as a factor in g
_PHASE_STEP = 0.5  # radians of the fastest oscillation between two values of g ...
_MARGIN = 0.98  # ... at which a peak can be missed by under 2%
_BATCH = 4096  # runs per call


class _Scan(Timing):
    """The timing with a g of its own for each sample."""

    def __init__(self, unit: Timing, values: np.ndarray) -> None:
        self.unit, self.values, self._profile = unit, values, unit._profile

    def durations(self, track: Track) -> np.ndarray:
        return self.unit.durations(track) * self.values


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
    if not callable(timing):
        raise TypeError(f"timing must make a timing from g, as SmoothRamp does; got {timing!r}.")
    unit, loss = timing(1.0), _MARGIN * (1 - fidelity)
    durations = durations_of(track, unit)
    if not np.allclose(durations_of(track, timing(2.0)), 2 * durations) or unit.counterdiabatic:
        raise ValueError("timing must be one that nears the adiabatic limit as g grows.")
    batch = Track(track.hamiltonian, [(m, np.ravel(a), q) for m, a, q in track.rotations])
    energies = track.hamiltonian.eigh[0]
    if ground_size(energies) > 1:
        raise ValueError("The hamiltonian of track must have a unique ground state.")
    # A track whose rotations cannot add up to the loss, even if sudden, never fails.
    speeds = np.array([np.ptp(rotation.axis.eigh[0]) / 4 for rotation in track.rotations])
    samples = np.flatnonzero(speeds @ abs(track.angle_table) > np.sqrt(loss))
    if not len(samples):
        return 0.0

    def fails(values: np.ndarray) -> np.ndarray:
        many, scan = batch[np.tile(samples, len(values))], _Scan(unit, values.repeat(len(samples)))
        tolerance = 0.02 * np.sqrt(loss)
        reached = evolve(many, scan, tolerance=tolerance, progress=False).fidelity
        return values[(1 - reached.reshape(len(values), -1)).max(axis=1) > loss]

    totals = durations[:, samples].sum(axis=0)
    step = _PHASE_STEP / (np.ptp(energies) * totals.max())
    # The envelope starts to fall only once a typical rotation outlasts a precession.
    onset = 2 * np.pi * (np.count_nonzero(durations[:, samples], axis=0) / totals).max()
    onset /= energies[1] - energies[0]
    failed = done = 0
    with progress_bar(None, "Values of g", progress) as bar:
        while done < (end := max(_WINDOW * failed, onset / step)):
            if failed and len(fails(np.array([2.0 * failed * step]))):
                failed, done = 2 * failed, max(2 * failed, done)
            remedy = "Ask for a lower fidelity, or use SmoothRamp."
            _checks.within_limit(int(end), MAX_SCAN, "The number of values of g to try", remedy)
            count = max(1, min(_BATCH // len(samples), int(end) - done))
            bad = fails(step * np.arange(done + 1, done + count + 1))
            failed, done = max(failed, round(bad.max(initial=0) / step)), done + count
            bar.update(count)
    return float((failed + 1) * step)
