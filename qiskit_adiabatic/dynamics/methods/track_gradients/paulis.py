"""A wide closed track of Pauli rotations from a diagonal Hamiltonian, with no dense matrix."""

import math
from typing import TypeAlias

import numpy as np

from ...._kernels.pauli_slopes import unrotated, unstepped
from ...._kernels.pauli_tracks import rotated, stepped
from ...systems.states import check_stored
from ..matrix_free import ground_levels, light_cones
from .base import Outcome, Report, Seeds, Setup

_BACKWARD_SLACK = 10.0  # a gradient may be this much less accurate than its value
_MAX_RADIUS = 1000.0  # a longer rotation is cut into parts, so that Ctrl-C is seen

# The levels, and a rotation's strings, angles and durations.
_Leg: TypeAlias = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]


class PauliEngine:
    """Follows one state vector for each sample of one model. It gives no slopes by the axes.

    Args:
        setup: What stays the same from run to run.
        strings: The masks of each rotation's Pauli string.
    """

    def __init__(self, setup: Setup, strings: np.ndarray) -> None:
        self._setup, self._strings, self._cones = setup, strings, light_cones(strings)
        self._diagonal = setup.hamiltonian.diagonal().real
        self._ground = ground_levels(self._diagonal)

    def run(
        self,
        axes: np.ndarray,
        angles: np.ndarray,
        durations: np.ndarray,
        shares: np.ndarray,
        report: Report,
    ) -> Outcome:
        """Follow the tracks. Each axis is given as a 1 x 1 matrix, the weight of its string."""
        setup, weights, times = self._setup, axes[0, :, 0].real, durations[0]
        turns, is_turning = weights * angles[0], shares.any()
        check_stored(times.size * len(self._diagonal), "Split the batch.")
        # What the steps leave out of H commutes with all else, so it is applied at the start.
        centre = (self._diagonal.max() + self._diagonal.min()) / 2
        outside = np.full(len(self._diagonal), centre) if is_turning else self._diagonal
        levels = self._diagonal - outside
        corners = [np.exp(-1j * np.outer(times.sum(axis=0), outside)) * setup.initial[:, 0]]
        legs: list[tuple[_Leg, np.ndarray]] = []
        for k, cone in enumerate(self._cones if is_turning else []):
            num_parts = math.ceil(levels.max() * times[k].max() / len(shares) / _MAX_RADIUS) or 1
            parts = shares.repeat(num_parts) / num_parts
            legs.append(((levels, self._strings[cone], turns[cone], times[k]), parts))
            corners.append(stepped(*legs[k][0], corners[k], parts))
            report(1)
        states = rotated(self._strings, turns, corners[-1])
        images = setup.observables @ states.T
        expectations = np.einsum("ni,kin->kn", states.conj(), images).real
        fidelity = (abs(corners[-1][:, self._ground]) ** 2).sum(axis=1)

        def retrace(seeds: Seeds) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            costates = np.einsum("kn,kin->ni", seeds.expectations[0], images)
            if seeds.states is not None:
                costates += seeds.states[0, :, :, 0] / 2
            costates, by_turns = unrotated(self._strings, turns, states, costates)
            by_fidelity = np.broadcast_to(seeds.fidelity, (1, len(states))).T
            costates[:, self._ground] += by_fidelity * corners[-1][:, self._ground]
            by_times = np.tile(2 * (costates.conj() * corners[-1]).imag @ outside, (len(times), 1))
            tolerance = _BACKWARD_SLACK * setup.tolerance / len(times)
            for k in reversed(range(len(legs))):
                leg: _Leg
                leg, parts = legs[k]
                ends = corners[k], corners[k + 1]
                costates, slopes, by_time = unstepped(*leg, ends, costates, parts, tolerance)
                by_turns[self._cones[k]] += slopes
                by_times[k] += by_time
                report(1)
            return (weights * by_turns)[None], by_times[None], np.zeros(axes.shape, complex)

        columns = states[None, :, :, None]
        kept = columns if setup.keeps_states else None
        return Outcome(expectations[None], fidelity[None], kept, columns, retrace)
