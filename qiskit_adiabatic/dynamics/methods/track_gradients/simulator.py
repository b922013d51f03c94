"""Apply a timing to arrays of axes and angles, run an engine, and apply the chain rule."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...._kernels.threads import one_blas_thread
from ....algebra import OperatorLike, as_hermitian
from ....linalg.degeneracy import ground_size
from ...systems import durations as rules
from ...systems.durations import Durations
from ...systems.states import as_columns, starting_state
from ...systems.timings import (
    ConstantSpeed,
    Resonant,
    SmoothRamp,
    Timing,
    by_model,
    require_two_levels,
)
from ...systems.track import Track
from ..magnus import COARSE_WEIGHT, FINE_WEIGHT, converged_runs
from ..matrix_free import diagonal_of, strings_of
from .base import Outcome, Report, Seeds, Setup, silent
from .custom_timing import by_differences
from .levels import LevelEngine
from .lindblad import LindbladEngine
from .paulis import PauliEngine
from .qubit import QubitEngine

_WHOLE_ANGLE, _NO_ANGLE = np.ones(1), np.zeros(1)
_KNOWN_RULES = ConstantSpeed.durations, SmoothRamp.durations, Resonant.durations


class TrackGradients:
    """The slopes of a loss.

    Attributes:
        angles: ``(S, R, N)``. They include the way in which the durations depend on the angles.
        axes: ``(S, R, D, D)``: Hermitian G with ``dL = Tr(G dM)``, summed over the samples. None
            unless they were asked for.
    """

    def __init__(
        self, angles: np.ndarray, axes: np.ndarray | None, timing: Callable[[], np.ndarray]
    ) -> None:
        self.angles, self.axes, self._timing = angles, axes, timing

    @property
    def timing(self) -> np.ndarray:
        """``(S, N)``: each sample's slope by the timing's setting, such as g."""
        return self._timing()


class TrackRun:
    """The end of a run, kept so that it can be differentiated any number of times.

    Attributes:
        expectations: ``(S, K, N)``.
        fidelity: ``(S, N)``: the weight in the last Hamiltonian's ground space.
        duration: ``(S, N)``.
        states: If kept, ``(S, N, D, columns)``: density matrices if the system is open, and
            otherwise what has become of the first state's columns.
    """

    def __init__(self, outcome: Outcome, times: Durations) -> None:
        self.expectations, self.fidelity, self.states = outcome[:3]
        self.duration = np.add.reduce(times.times, axis=1)
        self._retrace, self._times = outcome.retrace, times

    def gradients(
        self,
        expectations: np.ndarray | None = None,
        fidelity: Any = 0.0,
        duration: Any = 0.0,
        states: np.ndarray | None = None,
        by_axes: bool = True,
    ) -> TrackGradients:
        """Differentiate a loss, given its slopes by the attributes of the same names.

        Args:
            expectations: ``(S, K, N)``, or None for zeros.
            fidelity: ``(S, N)``, or a number.
            duration: ``(S, N)``, or a number.
            states: C such that ``dL = Re Σ conj(C) d(states)``, or None for zeros.
            by_axes: Whether the slopes by the axes are wanted.

        Returns:
            The slopes by the angles, the axes and the timing's setting.
        """
        if expectations is None:
            expectations = np.zeros(self.expectations.shape)
        seeds = Seeds(expectations, fidelity, states, by_axes)
        slopes_by_angles, by_times, slopes_by_axes = self._retrace(seeds)
        by_times += duration[:, None] if isinstance(duration, np.ndarray) else duration
        through_times = self._times.pull_back(by_times, by_axes)
        slopes_by_angles += through_times.angles
        if through_times.axes is not None:
            slopes_by_axes += through_times.axes
        axes = slopes_by_axes if by_axes else None
        return TrackGradients(slopes_by_angles, axes, through_times.setting)


class TrackSimulator:
    """Runs many tracks from one Hamiltonian to their ends. Nothing is validated in a run.

    The tracks come as S models of R rotations each. The N samples of a model share its axes.

    Args:
        hamiltonian: The first Hamiltonian.
        timing: How fast the tracks are followed.
        observables: K Hermitian matrices, to be read at the end.
        jump_operators: Matrices that stand still in the laboratory.
        initial: A state vector or density matrix. The default is the ground state.
        tolerance: The error allowed in each final state.
        perturbation: A Hermitian matrix that is added to the Hamiltonian but does not turn.
        columns: In place of ``initial``, columns A that stand for the state ``A A†``.
        keeps_states: Whether runs hold the final states.
        wide_track: A closed track whose axes all runs will have. If those are Pauli strings on many
            qubits, and H is diagonal, runs need no dense frames.

    Attributes:
        fixed_axes: None; or, if ``wide_track`` is of that kind, what to give :meth:`run` as axes.

    >>> from qiskit_adiabatic import ConstantSpeed
    >>> y, z = np.array([[0, -1j], [1j, 0]]), np.diag([1.0, -1.0])
    >>> run = TrackSimulator(-z, ConstantSpeed(3), [z]).run(y[None, None], np.array([[[0.5, 1]]]))
    >>> run.duration, run.gradients(duration=1.0).angles
    (array([[1.5, 3. ]]), array([[[3., 3.]]]))
    """

    def __init__(
        self,
        hamiltonian: OperatorLike,
        timing: Timing,
        observables: Any = (),
        jump_operators: Sequence[np.ndarray] = (),
        initial: Any = None,
        tolerance: float = 1e-9,
        *,
        perturbation: np.ndarray | None = None,
        columns: np.ndarray | None = None,
        keeps_states: bool = False,
        wide_track: Track | None = None,
    ) -> None:
        self._hamiltonian = as_hermitian(hamiltonian, "hamiltonian")
        self._timing = timing
        dim, (energies, basis) = self._hamiltonian.dim, self._hamiltonian.eigh
        if isinstance(timing, Resonant):
            require_two_levels(dim)
        if columns is None:
            state = starting_state(initial, energies, basis)
            columns = as_columns(state, state.ndim == 2)
        self._setup = Setup(
            hamiltonian=self._hamiltonian.matrix,
            energies=energies,
            ground=basis[:, : ground_size(energies)],
            initial=columns,
            observables=np.array(observables, complex).reshape(-1, dim, dim),
            tolerance=tolerance,
            keeps_states=keeps_states,
        )
        self._is_ramp = not timing.profile.is_constant and not timing.counterdiabatic
        self._engine: QubitEngine | LevelEngine | LindbladEngine | PauliEngine
        self.fixed_axes: np.ndarray | None = None
        is_plain = columns.shape[1] == 1 and type(timing).durations in _KNOWN_RULES
        if len(jump_operators) or perturbation is not None:
            static = np.zeros((dim, dim)) if perturbation is None else perturbation
            jumps = [np.asarray(jump) for jump in jump_operators]
            with one_blas_thread():
                self._engine = LindbladEngine(self._setup, timing, jumps, static)
        elif wide_track is not None and is_plain and diagonal_of(wide_track) is not None:
            strings, weights = strings_of(wide_track)
            self._engine = PauliEngine(self._setup, strings)
            self.fixed_axes = weights.reshape(1, -1, 1, 1)
        else:
            self._engine = QubitEngine(self._setup) if dim == 2 else LevelEngine(self._setup)

    def run(
        self,
        axes: np.ndarray,
        angles: np.ndarray,
        setting: Any = None,
        differentiable: bool = True,
        report: Report = silent,
    ) -> TrackRun:
        """Follow the tracks to their ends.

        Args:
            axes: Hermitian matrices, as ``(S, R, D, D)``.
            angles: ``(S, R, N)``.
            setting: In place of the timing's own: a number, or one for each of the ``S N`` tracks.
            differentiable: If false, an open system keeps no checkpoints, and has no gradients.
            report: Is told of each fraction of a rotation that has been done, both ways.

        Returns:
            The run, which holds its own copies of the arrays.
        """
        axes = np.array(axes, complex, order="C")
        angles = np.array(angles, float, order="C")
        times = self._durations(axes, angles, setting)
        return TrackRun(self.outcome(axes, angles, times.times, differentiable, report), times)

    def outcome(
        self,
        axes: np.ndarray,
        angles: np.ndarray,
        times: np.ndarray,
        differentiable: bool = False,
        report: Report = silent,
    ) -> Outcome:
        """Do :meth:`run` for contiguous arrays, with these ``(S, R, N)`` durations."""
        engine, timing = self._engine, self._timing
        if isinstance(engine, LindbladEngine):
            return engine.run(axes, angles, times, differentiable, report)
        if not self._is_ramp:
            shares = _NO_ANGLE if timing.counterdiabatic else _WHOLE_ANGLE
            return engine.run(axes, angles, times, shares, report)

        axis_norms = abs(axes).sum(axis=-1).max(axis=-1)[..., None]
        phases = times * np.ptp(self._setup.energies) + abs(angles) * axis_norms
        runs = converged_runs(
            lambda shares: engine.run(axes, angles, times, shares[0], report),
            lambda outcome: outcome.witness,
            timing.profile,
            phases.max(initial=0),
            self._setup.tolerance,
        )
        return _extrapolated(runs)

    def _durations(self, axes: np.ndarray, angles: np.ndarray, setting: Any) -> Durations:
        timing: Any = self._timing
        rule = type(timing).durations
        if rule not in _KNOWN_RULES:
            return by_differences(timing, setting, self._hamiltonian, axes, angles)
        setting = timing.value() if setting is None else setting
        if not isinstance(setting, float):
            setting = by_model(setting, angles)
        if rule is ConstantSpeed.durations:
            return rules.constant_speed(setting, angles)
        if rule is SmoothRamp.durations:
            return rules.smooth_ramp(setting, angles)
        return rules.resonant(setting, angles, axes, self._setup.hamiltonian)


def _extrapolated(runs: list[Outcome]) -> Outcome:
    """Mix the last two runs of a ramp by Richardson's rule, and the gradients of the first two."""
    *_, coarse, fine = runs

    def mix(first: Any, second: Any) -> Any:
        return None if first is None else COARSE_WEIGHT * first + FINE_WEIGHT * second

    def retrace(seeds: Seeds) -> Any:
        return tuple(map(mix, runs[0].retrace(seeds), runs[1].retrace(seeds)))

    expectations, fidelity, states = map(mix, coarse[:3], fine[:3])
    return Outcome(expectations, fidelity, states, fine.witness, retrace)
