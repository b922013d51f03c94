"""The objective of a model that is trained through its finite-time run."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, fields, is_dataclass, replace
from functools import lru_cache
from typing import Any, NamedTuple, Self

import numpy as np
from qiskit.quantum_info import SparsePauliOp
from scipy import sparse

from ... import _checks
from ...algebra import OperatorLike, gell_mann_basis
from ...algebra.operators import as_operator, is_operator_list, read_only
from ...dynamics import ConstantSpeed, Counterdiabatic, Resonant, SmoothRamp, Timing, Track
from ...dynamics.methods.track_gradients import TrackRun, TrackSimulator
from .ansatz import NO_WEIGHTS, Shape, get_ansatz
from .objective import CircuitObjective

MAX_TRAINED_DIM = 32  # every rotation of every sample is a dense exponential
FEWER_LEVELS = "Training through the run needs dense matrices; use fewer qubits or levels."
# The default weights of the infidelity. The firm one also keeps a short run's ripple from being
# fitted to noise. The paper's circuit cannot afford it, nor can margins that decoherence erodes.
FIRM_FIDELITY_WEIGHT = 30.0
LIGHT_FIDELITY_WEIGHT = 3.0
_TOLERANCE = 1e-3  # of the runs during training; their true error is about a tenth of it
_CHUNK_ENTRIES = 2**21  # rows times rotations times levels squared, in one run
_DURATION_AIM = 0.96  # of max_duration; the rest is for the overshoot, and for new samples
_DURATION_STIFFNESS = 10.0  # keeps the overshoot near 1%, and L-BFGS still takes long steps
_AXIS_SPREAD = 1.0  # the length of the random vector that a start adds to each axis
_START_ANGLE = 0.5  # a start's mean angles are uniform up to this; long turns lose the state
_TIMINGS = {kind.__name__: kind for kind in (ConstantSpeed, Counterdiabatic, Resonant, SmoothRamp)}


class Protocol(NamedTuple):
    """How a model's tracks are run."""

    timing: Timing
    jump_operators: tuple[np.ndarray, ...] = ()

    @classmethod
    def read(cls, timing: Timing, jump_operators: Sequence[OperatorLike] | None) -> "Protocol":
        """Return validated copies of these settings.

        Returns:
            The protocol, with dense jump operators.

        Raises:
            TypeError: If either is not what it should be.
            ValueError: If the timing has free parameters, or a setting for each sample.
        """
        if not isinstance(timing, Timing):
            raise TypeError(f"timing must be a timing such as ConstantSpeed(g=3), got {timing!r}.")
        if timing.parameters or timing.batch_shape:
            raise ValueError(f"timing must have one number for all samples, got {timing!r}.")
        return cls(copy.deepcopy(timing), tuple(dense_jumps(jump_operators)))

    def check_size(self, dim: int) -> None:
        """Raise unless the jump operators act on this many levels."""
        for jump in self.jump_operators:
            if len(jump) != dim:
                raise ValueError(
                    f"jump_operators must act on the model's {dim} levels, got one on {len(jump)}. "
                    "num_qubits or dim sets the model's size."
                )


# Counterdiabatic driving follows the ground state exactly, so it gives the ideal outputs.
IDEAL = Protocol(Counterdiabatic(g=1))


def dense_jumps(jump_operators: Sequence[OperatorLike] | None) -> list[np.ndarray]:
    """Return a list of jump operators as read-only matrices."""
    if jump_operators is None or (isinstance(jump_operators, Sequence) and not jump_operators):
        return []
    if not is_operator_list(jump_operators):
        raise TypeError(f"jump_operators must be a list of operators, got {jump_operators!r}.")
    matrices = []
    for jump in jump_operators:
        operator = as_operator(jump, "jump_operators")
        size = operator.dim[0] if isinstance(operator, SparsePauliOp) else operator.shape[0]
        _checks.within_limit(size, MAX_TRAINED_DIM, "The size of jump_operators", FEWER_LEVELS)
        if isinstance(operator, SparsePauliOp):
            operator = operator.to_matrix()
        matrices.append(read_only(operator.toarray() if sparse.issparse(operator) else operator))
    return matrices


def timing_to_record(timing: Timing) -> dict[str, Any]:
    """Return one of the package's timings as data."""
    name = type(timing).__name__
    if _TIMINGS.get(name) is type(timing) and is_dataclass(timing):
        settings = {field.name: getattr(timing, field.name) for field in fields(timing)}
        if not any(callable(value) for value in settings.values()):
            return {"kind": name, "settings": settings}
    raise TypeError(
        f"The timing {timing!r} holds code, which a saved file cannot. Pickle the model instead."
    )


def timing_from_record(record: dict[str, Any]) -> Timing:
    """Return the timing that :func:`timing_to_record` described."""
    return _TIMINGS[record["kind"]](**record["settings"])


def _simulator(shape: Shape, protocol: Protocol) -> TrackSimulator:
    """Return the simulator of this protocol, for this shape at any depth."""
    observables = np.array([np.diag(diagonal) for diagonal in get_ansatz(shape).diagonals.T])
    return TrackSimulator(
        _resting_track(shape).hamiltonian,
        protocol.timing,
        observables,
        jump_operators=list(protocol.jump_operators),
        tolerance=_TOLERANCE,
    )


@dataclass(frozen=True, kw_only=True)
class FiniteTimeObjective(CircuitObjective):
    """The loss of the finite-time run, plus terms for its infidelity and its mean duration.

    The infidelity is that of the run without its jump operators. The loss already pays for what
    decoherence takes, and the surest way to lose nothing to it would be not to turn at all.
    """

    timing: Timing
    simulator: TrackSimulator
    closed_simulator: TrackSimulator  # the same without jump operators; itself if there are none
    fidelity_weight: float
    max_duration: float | None
    jump_rate: float  # at which the jump operators shrink a random state's Gell-Mann vector
    fading: float = 0.0  # at which the outputs fade by hand, where that stands in for them

    @classmethod
    def of(cls, shape: Shape, protocol: Protocol, **settings: Any) -> Self:
        """Return the objective of this protocol. The settings are the other fields."""
        protocol.check_size(shape.dim)
        closed = _simulator(shape, Protocol(protocol.timing))
        return cls(
            shape=shape,
            timing=protocol.timing,
            simulator=_simulator(shape, protocol) if protocol.jump_operators else closed,
            closed_simulator=closed,
            jump_rate=sum(_mean_decay_rate(jump) for jump in protocol.jump_operators),
            **settings,
        )

    @property
    def is_costly(self) -> bool:
        """Whether a run has no closed form, so that a search must be thrifty."""
        return self.shape.dim > 2 or not self.timing.profile.is_constant

    def for_search(self) -> Self:
        """Return the objective with its decoherence as a much cheaper fading of the outputs."""
        return replace(self, simulator=self.closed_simulator, fading=self.jump_rate)

    def smoothed(self) -> Self | None:
        """Return the objective of a run as long, but without the ripple that traps a descent."""
        if not isinstance(self.timing, ConstantSpeed | SmoothRamp) or self.timing.counterdiabatic:
            return None
        timing = Counterdiabatic(self.timing.g)
        simulator = _simulator(self.shape, Protocol(timing))
        return replace(self, timing=timing, simulator=simulator, closed_simulator=simulator)

    def random_start(self, slope_spread: float, rng: np.random.Generator) -> np.ndarray:
        """Return values with short rotations, about axes near the ansatz's own."""
        ansatz = self.ansatz
        table = rng.normal(0, slope_spread, ansatz.trainable.shape)
        table[-1] = rng.uniform(-_START_ANGLE, _START_ANGLE, len(ansatz.slots))
        if not self.shape.train_axes:
            return table[ansatz.trainable]
        noise = rng.normal(size=len(ansatz.axis_vectors))
        axes = ansatz.axis_vectors + _AXIS_SPREAD * noise / ansatz.axis_norms(noise)
        return np.concatenate([table[ansatz.trainable], axes / ansatz.axis_norms(axes)])

    def row_losses(self, values: np.ndarray) -> np.ndarray:
        """Return each row's loss and weighted infidelity."""
        matrices = self._matrices(values)
        losses = []
        for rows, angles in _pieces(self.design, self.table(values), matrices):
            closed = self.closed_simulator.run(matrices, angles)
            real = self.simulator.run(matrices, angles) if self._is_open else closed
            loss, _, _ = self._output_losses(real, self.targets[rows])
            losses.append(loss + self.fidelity_weight * (1 - closed.fidelity[0]))
        return np.concatenate(losses)

    @property
    def _is_open(self) -> bool:
        return self.simulator is not self.closed_simulator

    def _matrices(self, values: np.ndarray) -> np.ndarray:
        """Return the axes on all levels, as the simulator takes them."""
        if not self.shape.train_axes:
            return _fixed_axes(self.shape)[None]
        to_matrices, _ = _axis_map(self.shape)
        return (to_matrices @ self.axes(values)).reshape(1, -1, self.shape.dim, self.shape.dim)

    def _mean_loss(
        self, values: np.ndarray, table: np.ndarray
    ) -> tuple[float, np.ndarray, np.ndarray]:
        design, targets, shares = self.all_rows
        sample_shares = shares.copy()
        sample_shares[len(self.counts) :] = 0  # Anchors count in the outputs' loss alone.
        matrices = self._matrices(values)
        pieces = _pieces(design, table, matrices)
        closed_runs = [self.closed_simulator.run(matrices, angles) for _, angles in pieces]
        durations = np.concatenate([run.duration[0] for run in closed_runs])
        total, by_mean_duration = self._overtime(sample_shares @ durations)

        train_axes = self.shape.train_axes
        by_table = np.zeros_like(table)
        by_matrices = np.zeros_like(matrices[0])
        for (rows, angles), closed in zip(pieces, closed_runs, strict=True):
            real = self.simulator.run(matrices, angles) if self._is_open else closed
            losses, by_outputs, by_fading = self._output_losses(real, targets[rows])
            fidelity_shares = self.fidelity_weight * sample_shares[rows]
            total += shares[rows] @ losses + fidelity_shares @ (1 - closed.fidelity[0])

            by_expectations = (shares[rows] * by_outputs.T)[None]
            by_fidelity = -fidelity_shares[None]
            by_duration = (shares[rows] * by_fading + sample_shares[rows] * by_mean_duration)[None]
            if self._is_open:
                parts = [
                    real.gradients(by_expectations, by_axes=train_axes),
                    closed.gradients(None, by_fidelity, by_duration, by_axes=train_axes),
                ]
            else:
                slopes = by_expectations, by_fidelity, by_duration
                parts = [closed.gradients(*slopes, by_axes=train_axes)]
            for part in parts:
                by_table += (part.angles[0] @ design[rows]).T
                if part.axes is not None:
                    by_matrices += part.axes[0]
        by_axes = self._by_axes(values, by_matrices) if train_axes else NO_WEIGHTS
        return total, by_table, by_axes

    def _output_losses(self, run: TrackRun, targets: np.ndarray) -> tuple[np.ndarray, ...]:
        """Return each row's loss, and its slopes by the run's expectations and by its duration."""
        outputs = run.expectations[0].T
        if not self.fading:
            return *self.loss(outputs, targets), np.zeros(1)
        fully_mixed = self.ansatz.diagonals.mean(axis=0)
        kept = np.exp(-self.fading * run.duration[0])[:, None]
        signal = kept * (outputs - fully_mixed)
        losses, by_faded = self.loss(fully_mixed + signal, targets)
        return losses, kept * by_faded, -self.fading * np.vecdot(by_faded, signal)

    def _overtime(self, mean_duration: float) -> tuple[float, float]:
        """Return the penalty for running too long, and its slope by the mean duration."""
        if self.max_duration is None:
            return 0.0, 0.0
        excess = max(mean_duration / self.max_duration - _DURATION_AIM, 0)
        slope = 2 * _DURATION_STIFFNESS * excess / self.max_duration
        return _DURATION_STIFFNESS * excess**2, slope

    def _by_axes(self, values: np.ndarray, by_matrices: np.ndarray) -> np.ndarray:
        """Carry a gradient by the axes' matrices back to the vectors, which are normalised."""
        ansatz = self.ansatz
        vectors = values[ansatz.num_weights :]
        norms = ansatz.axis_norms(vectors)
        units = vectors / norms
        _, from_matrices = _axis_map(self.shape)
        by_units = (from_matrices @ by_matrices.ravel()).real
        return (by_units - units * ansatz.sum_by_axis(units * by_units)) / norms


def _pieces(
    design: np.ndarray, table: np.ndarray, matrices: np.ndarray
) -> list[tuple[slice, np.ndarray]]:
    """Return pieces of the rows and their angles. An open run's checkpoints then stay small."""
    step = max(_CHUNK_ENTRIES // matrices.size, 1)
    slices = [slice(start, start + step) for start in range(0, len(design), step)]
    return [(rows, (table.T @ design[rows].T)[None]) for rows in slices]


def _mean_decay_rate(jump: np.ndarray) -> float:
    """Return minus the trace of a jump's Lindblad generator, over the D² - 1 directions."""
    dim = len(jump)
    return float(dim * np.vdot(jump, jump).real - abs(np.trace(jump)) ** 2) / (dim**2 - 1)


def _resting_track(shape: Shape) -> Track:
    """Return the ansatz's track with every angle at zero, for its Hamiltonian and its axes."""
    ansatz = get_ansatz(shape)
    return ansatz.track(np.zeros((1, len(ansatz.slots))))


@lru_cache(16)
def _fixed_axes(shape: Shape) -> np.ndarray:
    return np.array([rotation.matrix(shape.dim) for rotation in _resting_track(shape).rotations])


@lru_cache(16)
def _axis_map(shape: Shape) -> tuple[sparse.csr_array, sparse.csr_array]:
    """Return the linear map from the axes' vectors to their flattened matrices, and its adjoint."""
    rotations = _resting_track(shape).rotations
    blocks = {}
    for rotation in rotations:
        if rotation.qubits not in blocks:
            basis = rotation.embedded(gell_mann_basis(rotation.axis.dim), shape.dim)
            blocks[rotation.qubits] = sparse.csr_array(basis.reshape(len(basis), -1).T)
    forward = sparse.block_diag([blocks[rotation.qubits] for rotation in rotations], format="csr")
    return forward, forward.conj().T.tocsr()
