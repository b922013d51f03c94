"""The durations of a user's own timing, whose formula is unknown and so is differenced."""

from typing import Any

import numpy as np

from ....algebra import Hermitian, gell_mann_basis
from ...systems.durations import Durations, TimingSlopes
from ...systems.timings import Timing, durations_of
from ...systems.track import Track

_STEP = 1e-5  # near the cube root of the rounding error, which is best for central differences


def by_differences(
    timing: Timing, setting: Any, hamiltonian: Hermitian, axes: np.ndarray, angles: np.ndarray
) -> Durations:
    """Return the durations of ``(S, R, N)`` angles, with their chain rule.

    Only the rule for the durations is differenced; no run is repeated. A sample's durations must
    not depend on the other samples.

    Args:
        timing: The user's timing.
        setting: In place of its own, None, a number or one for each of the ``S N`` tracks.
        hamiltonian: The first Hamiltonian.
        axes: ``(S, R, D, D)``.
        angles: ``(S, R, N)``.
    """
    num_models, num_rotations, num_samples = angles.shape
    if setting is None and timing.setting is not None:
        setting = timing.setting.values()[:, 0]

    def times_for(axes: np.ndarray, angles: np.ndarray, shift: float = 0.0) -> np.ndarray:
        times = np.empty(angles.shape)
        for model in range(num_models if num_rotations else 0):
            own = timing
            if setting is not None:
                values = np.broadcast_to(setting + shift, num_models * num_samples)
                own = timing.with_setting(values.reshape(num_models, -1)[model])
            track = Track(hamiltonian, zip(axes[model], angles[model], strict=True))
            times[model] = durations_of(track, own)
        return times

    def pull_back(slopes: np.ndarray, wants_axes: bool) -> TimingSlopes:
        def along(axis_step: Any = 0.0, angle_step: Any = 0.0, shift: float = 0.0) -> np.ndarray:
            ahead = times_for(axes + axis_step, angles + angle_step, shift)
            behind = times_for(axes - axis_step, angles - angle_step, -shift)
            return (slopes * (ahead - behind)).sum(axis=1) / (2 * _STEP)

        steps = _STEP * np.eye(num_rotations)
        by_angles = np.empty(angles.shape)
        by_axes = np.zeros(axes.shape, complex)
        for k, step in enumerate(steps):
            by_angles[:, k] = along(angle_step=step[:, None])
        if wants_axes:
            dim = hamiltonian.dim
            for element in [*gell_mann_basis(dim), np.sqrt(2 / dim) * np.eye(dim)]:
                for k, step in enumerate(steps):
                    slope = along(axis_step=step[:, None, None] * element).sum(axis=1)
                    by_axes[:, k] += slope[:, None, None] * element / 2
        zeros = np.zeros((num_models, num_samples))
        return TimingSlopes(
            by_angles, by_axes, lambda: zeros if setting is None else along(shift=_STEP)
        )

    return Durations(times_for(axes, angles), pull_back)
