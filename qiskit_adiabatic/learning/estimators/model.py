"""What a fit produces: an ansatz with weights, the range that they hold for, and how it is run."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from qiskit.circuit import Parameter, ParameterExpression, ParameterVector, QuantumCircuit

from ..._progress import progress_bar
from ...circuit.primitives import PrimitiveRunner
from ...dynamics import Evolution, Track, evolve
from .ansatz import Ansatz, Shape, get_ansatz
from .finite_time import Protocol, timing_from_record, timing_to_record
from .preparation import Domain, Scaler

_CHUNK = 4096  # rows at a time
# Qiskit's expressions take any number near the float64 epsilon for zero. So a circuit divides a
# large feature by this, as often as it takes, and its weights stay far from that size.
_UNIT_STEP = 1e6
_SMALLEST_SPREAD = 1e-12  # of a feature that such an expression can be bound to


class TrainedModel(NamedTuple):
    """A trained model. Its methods take validated features.

    Attributes:
        shape: The sizes and kind of its ansatz.
        table: A sample's angles are ``confine(X) @ table[:-1] + table[-1]``.
        scaler: How training saw the features.
        axes: The Gell-Mann vectors of trained axes, end to end; empty if they are not trained.
        domain: The range that training saw; None if features are used as they come.
        protocol: The run that gives its predictions; None for the ideal circuit.
    """

    shape: Shape
    table: np.ndarray
    scaler: Scaler
    axes: tuple[float, ...] = ()
    domain: Domain | None = None
    protocol: Protocol | None = None

    @property
    def ansatz(self) -> Ansatz:
        """The rotations, about their trained axes."""
        return get_ansatz(self.shape, self.axes) if self.axes else get_ansatz(self.shape)

    def confine(self, X: np.ndarray) -> np.ndarray:
        """Return the features that the model uses in place of these."""
        return X.copy() if self.domain is None else self.domain.confine(X)

    def angles(self, X: np.ndarray) -> np.ndarray:
        """Return each row's angles."""
        return self.confine(X) @ self.table[:-1] + self.table[-1]

    def track(self, X: np.ndarray) -> Track:
        """Return the batch of each row's track."""
        return self.ansatz.track(self.angles(X))

    def ideal_outputs(
        self, X: np.ndarray, runner: PrimitiveRunner | None = None, progress: bool = False
    ) -> np.ndarray:
        """Return the observables' means after the circuit."""
        ansatz = self.ansatz
        chunks = _in_chunks(X, progress)
        return np.vstack([ansatz.outputs(self.angles(chunk), runner) for chunk in chunks])

    def outputs(
        self, X: np.ndarray, runner: PrimitiveRunner | None = None, progress: bool = False
    ) -> np.ndarray:
        """Return the observables' means after the model's own run."""
        if self.protocol is None:
            return self.ideal_outputs(X, runner, progress)
        timing, jumps = self.protocol
        outputs = []
        for chunk in _in_chunks(X, progress):
            show = progress and len(chunk) == len(X)
            run = evolve(self.track(chunk), timing, jump_operators=list(jumps), progress=show)
            outputs.append(final_populations(run) @ self.ansatz.diagonals)
        return np.vstack(outputs)

    def mean_duration(self, X: np.ndarray, counts: np.ndarray) -> float:
        """Return the weighted mean of the time that these rows' runs take."""
        assert self.protocol is not None
        timing = self.protocol.timing
        times = [timing.durations(self.track(chunk)).sum(axis=0) for chunk in _in_chunks(X, False)]
        return float(np.average(np.concatenate(times), weights=counts))

    @property
    def _unit_steps(self) -> np.ndarray:
        """How often the circuit divides each feature by ``_UNIT_STEP``; for most, never."""
        gain = np.where(self.scaler.gain > 0, self.scaler.gain, 1)
        return np.floor(-np.log(gain) / np.log(_UNIT_STEP)).clip(0).astype(int)

    @property
    def _units(self) -> np.ndarray:
        """The factor from each row of the table to the circuit's weights."""
        return np.append(_UNIT_STEP**self._unit_steps, 1)[:, None]

    @property
    def weights(self) -> np.ndarray:
        """The values of the circuit's weights."""
        return (self.table * self._units)[get_ansatz(self.shape).trainable]

    def with_weights(self, weights: np.ndarray) -> "TrainedModel":
        """Return the model with other values for the circuit's weights."""
        table = self.table * self._units
        table[self.ansatz.trainable] = weights
        return self._replace(table=table / self._units)

    def circuit(self, inputs: ParameterVector, weights: ParameterVector) -> QuantumCircuit:
        """Return the circuit in terms of confined features and weights."""
        if self.scaler.gain.max() > 1 / _SMALLEST_SPREAD:
            raise ValueError(
                f"A feature varies by less than {_SMALLEST_SPREAD}, and Qiskit would bind it as "
                "zero. Fit in larger units, or take a bound circuit from track(X)[i].to_circuit()."
            )
        ansatz = self.ansatz
        features = [_reduced(x, steps) for x, steps in zip(inputs, self._unit_steps, strict=True)]
        table = np.empty(ansatz.trainable.shape, object)
        table[ansatz.trainable] = list(weights)
        angles = []
        for slot, (*slopes, offset) in zip(ansatz.slots, table.T, strict=True):
            if slot.feature is not None:
                angles.append(inputs[slot.feature])
            elif self.shape.encoding == "fixed":
                angles.append(offset)
            else:
                angles.append(sum((w * x for w, x in zip(slopes, features, strict=True)), offset))
        return ansatz.circuit(angles)

    def to_record(self) -> dict[str, Any]:
        """Return the model as data."""
        record = {
            "shape": self.shape._asdict(),
            "table": self.table,
            "scaler": self.scaler._asdict(),
            "axes": np.array(self.axes),
        }
        if self.domain is not None:
            record["domain"] = self.domain._asdict()
        if self.protocol is not None:
            record["timing"] = timing_to_record(self.protocol.timing)
            record["jump_operators"] = list(self.protocol.jump_operators)
        return record

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> "TrainedModel":
        """Undo :meth:`to_record`."""
        domain = Domain(**record["domain"]) if "domain" in record else None
        protocol = None
        if "timing" in record:
            protocol = Protocol.read(timing_from_record(record["timing"]), record["jump_operators"])
        shape = Shape(**record["shape"])
        axes = tuple(record["axes"].tolist())
        return cls(shape, record["table"], Scaler(**record["scaler"]), axes, domain, protocol)


def final_populations(run: Evolution) -> np.ndarray:
    """Return the probability of each level at the end of each of a batch's runs."""
    if run.is_mixed:
        return np.diagonal(run.final_state, axis1=1, axis2=2).real
    return abs(run.final_state) ** 2


def _in_chunks(X: np.ndarray, progress: bool) -> Iterator[np.ndarray]:
    if len(X) <= _CHUNK:
        yield X
        return
    with progress_bar(len(X), "Samples", progress) as bar:
        for start in range(0, len(X), _CHUNK):
            chunk = X[start : start + _CHUNK]
            yield chunk
            bar.update(len(chunk))


def _reduced(feature: Parameter, steps: int) -> ParameterExpression:
    """Return ``feature / _UNIT_STEP**steps``, in a form that Qiskit cannot fold into one factor."""
    expression = feature
    shift = 0.0
    for _ in range(steps):
        expression = expression / _UNIT_STEP + 1
        shift = shift / _UNIT_STEP + 1
    return expression - shift if steps else expression
