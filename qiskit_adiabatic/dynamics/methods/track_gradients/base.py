"""What the engines take and give. S counts models, R rotations, N samples and K observables."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np

# Is told of each fraction of a rotation that has been done, on the way forwards or back.
Report: TypeAlias = Callable[[float], object]


def silent(fraction: float) -> None:
    """Report to nobody."""


@dataclass(frozen=True)
class Setup:
    """All that stays the same from run to run.

    Attributes:
        hamiltonian: The first Hamiltonian, as a matrix.
        energies: Its ascending levels.
        ground: Its ground states, as columns.
        initial: Columns A such that the first state is ``A A†``.
        observables: ``(K, D, D)``.
        tolerance: The error allowed in the final state.
        keeps_states: Whether the final states are wanted too.
    """

    hamiltonian: np.ndarray
    energies: np.ndarray
    ground: np.ndarray
    initial: np.ndarray
    observables: np.ndarray
    tolerance: float
    keeps_states: bool


class Seeds(NamedTuple):
    """The slopes of a loss by the outputs of a run.

    Attributes:
        expectations: ``(S, K, N)``.
        fidelity: A number, or ``(S, N)``.
        states: None, or C in the shape of the states, such that ``dL = Re Σ conj(C) d(states)``.
        wants_axes: Whether the slopes by the axes will be read.
    """

    expectations: np.ndarray
    fidelity: Any
    states: np.ndarray | None
    wants_axes: bool


class Outcome(NamedTuple):
    """The end of a run.

    Attributes:
        expectations: ``(S, K, N)``.
        fidelity: ``(S, N)``.
        states: If kept, ``(S, N, D, columns)``: the columns A, or density matrices if open.
        witness: Numbers that fix each final state, in the last two axes, to test for convergence.
        retrace: Returns the slopes by the angles and by the durations, each ``(S, R, N)``, and by
            the axes, as ``(S, R, D, D)`` matrices G with ``dL = Tr(G dM)``.
    """

    expectations: np.ndarray
    fidelity: np.ndarray
    states: np.ndarray | None
    witness: np.ndarray
    retrace: Callable[[Seeds], tuple[np.ndarray, np.ndarray, np.ndarray]]


def add_phase_slopes(
    slopes: tuple[np.ndarray, np.ndarray],
    by_phase: np.ndarray,
    mean_energy: float,
    mean_axes: np.ndarray,
    shares: np.ndarray,
) -> None:
    """Add to the slopes by the angles and durations what :func:`global_phase` contributes."""
    by_angles, by_durations = slopes
    by_angles += by_phase[:, None] * (1 - shares.sum()) / 2 * mean_axes[..., None]
    by_durations += by_phase[:, None] * mean_energy


def global_phase(
    mean_energy: float,
    mean_axes: np.ndarray,
    angles: np.ndarray,
    durations: np.ndarray,
    shares: np.ndarray,
) -> np.ndarray:
    """Return the Φ in ``exp(-i Φ)`` from the multiples of the identity in H and in the axes.

    The axes' part cancels between the turning frame and the steps within it, unless the driving
    is counterdiabatic and the shares are zero.
    """
    turned = (mean_axes[..., None] * angles).sum(axis=1)
    return mean_energy * durations.sum(axis=1) + (1 - shares.sum()) / 2 * turned
