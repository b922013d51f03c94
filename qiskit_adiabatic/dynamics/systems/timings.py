"""How fast a track is followed."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from ... import _checks
from ..methods.propagators import qubit_tracks
from .profile import Profile, Shape, as_profile
from .track import Track


class Timing(ABC):
    """A rule that gives each rotation of a track its time. Subclass it for a rule of your own."""

    counterdiabatic: ClassVar[bool] = False

    @abstractmethod
    def durations(self, track: Track) -> np.ndarray:
        """Return the time that each rotation takes, in the shape of ``track.angles``."""

    @cached_property
    def _profile(self) -> Profile:
        return as_profile("constant", "shape")


@dataclass(frozen=True)
class ConstantSpeed(Timing):
    """Turn at the speed ``1 / g``, so that a rotation by θ lasts ``g |θ|``.

    Args:
        g: The time per radian.
    """

    g: float

    def __post_init__(self) -> None:
        _checks.positive(self.g, "g")

    def durations(self, track: Track) -> np.ndarray:
        """Return ``g |θ|`` for each rotation."""
        return float(self.g) * abs(track.angles)


class Counterdiabatic(ConstantSpeed):
    """Turn at the speed ``1 / g`` and add the field ``θ' M / 2``, which cancels all transitions.

    It is exact for any D and any g. The added field grows as ``1 / g``.

    Args:
        g: The time per radian.
    """

    counterdiabatic = True


@dataclass(frozen=True)
class SmoothRamp(Timing):
    """Start and stop each rotation gently, in the same total time as ``ConstantSpeed(g)``.

    The time is shared in proportion to ``|θ|^¼``. In proportion to ``|θ|``, short rotations would
    be over before the state could follow.

    Args:
        g: The mean time per radian.
        shape: The speed during a rotation, as a function of the elapsed fraction of its time; any
            scale will do. The default, ``"raised_cosine"``, is ``1 - cos(2πs)``.
    """

    g: float
    shape: Shape = "raised_cosine"

    def __post_init__(self) -> None:
        _checks.positive(self.g, "g")
        object.__setattr__(self, "_profile", as_profile(self.shape, "shape"))

    def durations(self, track: Track) -> np.ndarray:
        """Return each rotation's share of ``g Σ|θ|``."""
        sizes = abs(track.angles)
        weights = np.sqrt(np.sqrt(sizes))
        return weights * (float(self.g) * sizes.sum(0) / np.maximum(weights.sum(0), 1e-300))


@dataclass(frozen=True)
class Resonant(Timing):
    """Time each rotation of one qubit so that the state ends it exactly in the ground state.

    Seen from the turning frame, the state precesses away from the ground state and back. Each
    rotation runs at constant speed for the fewest whole precessions that keep the fidelity.

    Args:
        min_fidelity: The lowest fidelity allowed on the way, from 0 up to but excluding 1.
    """

    min_fidelity: float

    def __post_init__(self) -> None:
        if _checks.positive(self.min_fidelity, "min_fidelity", or_zero=True) >= 1:
            raise ValueError(f"min_fidelity must be below 1, got {self.min_fidelity}.")

    def durations(self, track: Track) -> np.ndarray:
        """Return the resonant times. A rotation that leaves the Hamiltonian alone takes none."""
        if track.dim != 2:
            raise ValueError(
                f"Resonant timing needs two levels, but track has {track.dim}. "
                "SmoothRamp and Counterdiabatic work for any number."
            )
        energies, basis = track.hamiltonian.eigh
        gap, angles = energies[1] - energies[0], track.angle_table
        axes = track.axes_in(basis)[:, None]
        seen = qubit_tracks(energies, axes, angles, angles, np.ones((1, 1)), keep_axes=True)
        along, across = -angles * seen[:, 2], abs(angles) * np.hypot(seen[:, 0], seen[:, 1])
        least = across / np.sqrt(1 - float(self.min_fidelity))
        least = np.maximum(least, np.hypot(np.minimum(along, 0), across))  # no negative times
        precession = 2 * np.pi * np.ceil(least / (2 * np.pi))
        phases = along + np.sqrt(np.maximum(precession**2 - across**2, 0))
        needed = (across > 1e-12) & (gap > 0)
        return np.where(needed, phases.clip(0) / (gap or 1), 0).reshape(track.angles.shape)


def durations_of(track: Track, timing: Timing) -> np.ndarray:
    """Check a track and its timing, and return the times as ``(rotations, samples)``."""
    if not isinstance(track, Track):
        raise TypeError(f"track must be a Track, got {type(track).__name__}.")
    if not isinstance(timing, Timing):
        raise TypeError(f"timing must be a timing such as ConstantSpeed(g=20), got {timing!r}.")
    durations = _checks.real_array(timing.durations(track), "The durations of timing")
    if durations.shape != track.angles.shape or durations.min(initial=0) < 0:
        raise ValueError("timing must give each angle of the track a duration of zero or more.")
    return durations.reshape(track.angle_table.shape)
