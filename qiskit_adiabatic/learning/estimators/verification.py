"""Run a model as hardware would: in finite time, with imperfect control, and with few readings."""

import copy
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ... import _checks
from ...dynamics import Evolution, Timing, Track, evolve, protective_measurement
from ...dynamics.systems.profile import Profile
from ...dynamics.systems.timings import durations_of
from .ansatz import Ansatz
from .model import final_populations

_SLOW_READING = 100  # a protective reading's duration times its pointer width; it adds no spread


@dataclass(frozen=True, eq=False, repr=False)
class Verification:
    """What a finite-time run of a model gives, and what it asks of the hardware.

    Attributes:
        predictions: The run's prediction for each sample. Where classes tie within the solver's
            error, or in their counts, one of them is drawn at random.
        agreement: The share of predictions that equal the model's own; for a regressor, their R²
            against the model's own.
        fidelity: Each sample's final ground-state fidelity.
        duration: Each sample's run time.
        expectations: What the run measured, shaped like the model's ``expectations(X)``.
        ideal_expectations: The same for an infinitely slow run without errors.
        peak_field: The strongest field of each sample's run: half the spread of the eigenvalues of
            H(t), with any counterdiabatic field included.
        margins: For a classifier, how far the population of the model's own class lies above the
            next class's, before any shots are drawn. A margin m is negative where the run changes
            the class, and takes of the order of 1/m² shots to resolve. None for a regressor.

    >>> from qiskit_adiabatic import AdiabaticClassifier
    >>> X = [[0], [1], [2], [3]]
    >>> AdiabaticClassifier(random_state=0).fit(X, ["low", "low", "high", "high"]).verify(X)
    Verification(samples=4, agreement=1.0000, ...)
    """

    predictions: np.ndarray
    agreement: float
    fidelity: np.ndarray
    duration: np.ndarray
    expectations: np.ndarray
    ideal_expectations: np.ndarray
    peak_field: np.ndarray
    margins: np.ndarray | None

    def __repr__(self) -> str:
        parts = [
            f"samples={len(self.fidelity)}",
            f"agreement={self.agreement:.4f}",
            f"mean_fidelity={self.fidelity.mean():.6f}",
            f"mean_duration={self.duration.mean():.4g}",
            f"peak_field={self.peak_field.max():.3g}",
        ]
        if self.margins is not None:
            parts.append(f"median_margin={np.median(self.margins):.3f}")
        return f"Verification({', '.join(parts)})"


class _PlannedTiming(Timing):
    """The clock that a timing sets for one batch, whatever angles are then turned."""

    def __init__(self, timing: Timing, planned: Track) -> None:
        self._timing = timing
        self._durations = durations_of(planned, timing)
        self.counterdiabatic = timing.counterdiabatic  # type: ignore[misc]

    def durations(self, track: Track) -> np.ndarray:
        return self._durations

    @property
    def profile(self) -> Profile:
        return self._timing.profile

    def pick(self, samples: Any) -> Self:
        picked = copy.copy(self)
        picked._durations = self._durations[:, samples]
        return picked


@dataclass(frozen=True)
class Imperfections:
    """The imperfections of a run and of its reading; ``verify`` describes them."""

    shots: int | None
    angle_error: float
    detuning: float
    pointer_width: float | None
    measurement_duration: float | None

    def __post_init__(self) -> None:
        if self.shots is not None:
            _checks.integer(self.shots, "shots", 1, np.iinfo(np.int64).max)
        _checks.positive(self.angle_error, "angle_error", or_zero=True)
        _checks.real(self.detuning, "detuning")
        if self.pointer_width is not None:
            _checks.positive(self.pointer_width, "pointer_width")
        elif self.measurement_duration is not None:
            raise ValueError("measurement_duration is for protective readings; give pointer_width.")

    def run(
        self,
        ansatz: Ansatz,
        angles: np.ndarray,
        timing: Timing,
        rng: np.random.Generator,
        options: dict[str, Any],
    ) -> Evolution:
        """Return the batch of runs that happen when these angles are asked for."""
        if self.angle_error:
            timing = _PlannedTiming(timing, ansatz.track(angles))
            angles = rng.normal(angles, self.angle_error)
        if self.detuning:
            if options.get("perturbation") is not None:
                raise ValueError("detuning is a perturbation; give one of the two.")
            options = options | {"perturbation": np.diag(self.detuning * ansatz.excitations)}
        return evolve(ansatz.track(angles), timing, **options)

    def read(self, ansatz: Ansatz, run: Evolution, rng: np.random.Generator) -> np.ndarray:
        """Return each output as it is measured."""
        if self.pointer_width is not None:
            duration = self.measurement_duration
            if duration is None:
                duration = _SLOW_READING / self.pointer_width
            columns = []
            for diagonal in ansatz.diagonals.T:
                reading = protective_measurement(
                    run, np.diag(diagonal), duration, self.pointer_width
                )
                columns.append(reading.sample(self.shots or 1, seed=rng).mean(axis=1))
            return np.column_stack(columns)
        populations = final_populations(run)
        if self.shots is not None:
            populations = populations.clip(0)
            populations /= populations.sum(axis=1, keepdims=True)
            populations = rng.multinomial(int(self.shots), populations) / self.shots
        return populations @ ansatz.diagonals
