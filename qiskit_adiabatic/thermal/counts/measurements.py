"""Counts of measurements in Pauli bases."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ... import _checks
from ...algebra.operators import read_only

MAX_QUBITS = 10
MAX_OUTCOMES = 2**22  # bases times 2ⁿ
REGISTER = "outcome"


@dataclass(frozen=True, eq=False, repr=False, init=False)
class Measurements:
    """How often each outcome was seen, in each of some Pauli bases.

    Bases and outcomes are in Qiskit's order: the last letter and the last bit belong to qubit 0.
    The bit 0 stands for the eigenvalue +1.

    Args:
        counts: A dictionary, or a list of pairs, from a basis such as ``"XZZ"`` to its counts as
            Qiskit gives them. Spaces in the keys are ignored. The letter I marks a qubit that was
            not measured, whose bit may be left out. The counts of a repeated basis add up.
        readout_errors: The chance of reading 1 for 0, and that of reading 0 for 1. Give one number
            for both, or an array of shape ``(num_qubits,)`` or ``(num_qubits, 2)``, qubit 0 first.

    Attributes:
        bases: The distinct bases.
        counts: The counts, with a row for each basis and a column for each outcome.
        readout_errors: The two chances for each qubit.

    Raises:
        ValueError: If a letter is unknown, a key has the wrong length, or a basis has no counts.

    >>> Measurements({"XZ": {"00": 60, "1 0": 40}, "ZZ": {"00": 100}})
    Measurements(num_qubits=2, num_bases=2, num_shots=200)
    """

    bases: tuple[str, ...]
    counts: np.ndarray
    readout_errors: np.ndarray

    def __init__(
        self,
        counts: Mapping[Any, Mapping[Any, int]] | Iterable[tuple[Any, Mapping[Any, int]]],
        readout_errors: ArrayLike = 0.0,
    ) -> None:
        pairs = list(counts.items() if hasattr(counts, "items") else counts)
        labels = read_bases([basis for basis, _ in pairs])
        rows = {basis: row for row, basis in enumerate(dict.fromkeys(labels))}
        num_qubits = len(labels[0])
        remedy = "Keep the counts of fewer qubits."
        _checks.within_limit(num_qubits, MAX_QUBITS, "The number of qubits", remedy)
        size = len(rows) * 2**num_qubits
        _checks.within_limit(size, MAX_OUTCOMES, "Bases times outcomes", "Use fewer bases.")
        table = np.zeros((len(rows), 2**num_qubits), np.int64)
        for basis, (_, seen) in zip(labels, pairs, strict=True):
            np.add.at(table[rows[basis]], *_read_counts(seen, basis))
        object.__setattr__(self, "bases", tuple(rows))
        object.__setattr__(self, "counts", read_only(table))
        object.__setattr__(self, "readout_errors", _read_errors(readout_errors, num_qubits))

    @classmethod
    def from_result(
        cls,
        result: Iterable[Any],
        bases: Sequence[str] | None = None,
        *,
        register: str | None = None,
        readout_errors: ArrayLike = 0.0,
    ) -> Self:
        """Read the result of a V2 sampler, which ran one circuit for each basis.

        Args:
            result: What ``sampler.run(circuits).result()`` returned.
            bases: The basis of each circuit. Those of :func:`measurement_circuits` name their own.
            register: The classical register with the outcomes, if the circuits have several.
            readout_errors: As for the class.

        Returns:
            The measurements.

        Raises:
            TypeError: If it is not the result of a V2 sampler.
            ValueError: If the bases or the register cannot be told, or a circuit ran with several
                sets of parameter values.

        >>> from qiskit import QuantumCircuit
        >>> from qiskit.primitives import StatevectorSampler
        >>> from qiskit_adiabatic.thermal import measurement_circuits
        >>> job = StatevectorSampler().run(measurement_circuits(QuantumCircuit(1)), shots=10)
        >>> Measurements.from_result(job.result()).bases
        ('X', 'Y', 'Z')
        """
        if not isinstance(result, Iterable):
            raise TypeError(
                f"result must be a V2 sampler's run(...).result(), got {type(result).__name__}. "
                "For the counts of backend.run, use Measurements(zip(bases, result.get_counts()))."
            )
        runs = list(result)
        if bases is None:
            bases = [run.metadata.get("circuit_metadata", {}).get("basis") for run in runs]
            if None in bases:
                raise ValueError("The result does not name each circuit's basis, so give bases.")
        if len(bases) != len(runs):
            raise ValueError(f"bases has {len(bases)} entries, for {len(runs)} circuits.")
        counts = []
        for run in runs:
            names = list(run.data)
            name = register or (names[0] if len(names) == 1 else REGISTER)
            if name not in names:
                raise ValueError(f"register must be one of {names}, got {register!r}.")
            if run.data.size > 1:
                raise ValueError("result has several sets of parameter values, so several states.")
            counts.append(run.data[name].get_counts())
        return cls(zip(bases, counts, strict=True), readout_errors)

    @property
    def num_qubits(self) -> int:
        """The number of qubits."""
        return len(self.bases[0])

    @property
    def num_shots(self) -> int:
        """The number of shots, over all bases."""
        return int(self.counts.sum())

    def __repr__(self) -> str:
        return (
            f"Measurements(num_qubits={self.num_qubits}, num_bases={len(self.bases)}, "
            f"num_shots={self.num_shots})"
        )

    def _to_record(self) -> dict[str, Any]:
        return dict(vars(self))

    @classmethod
    def _from_record(cls, record: dict[str, Any]) -> Self:
        counts = [{int(k): row[k] for k in np.flatnonzero(row)} for row in record["counts"]]
        return cls(zip(record["bases"], counts, strict=True), record["readout_errors"])


def read_bases(bases: Iterable[Any]) -> list[str]:
    """Return one or more bases as labels of the same length."""
    labels = [str(basis).replace(" ", "") for basis in bases]
    if not labels:
        raise ValueError("There must be at least one basis, got none.")
    for label in labels:
        if not label or not set(label) <= set("IXYZ"):
            raise ValueError(f"A basis must be made of the letters X, Y, Z and I, got {label!r}.")
        if len(label) != len(labels[0]):
            raise ValueError(f"The bases {labels[0]} and {label} have different lengths.")
    return labels


def qubits_with(letters: str, basis: str) -> int:
    """Return the mask of the qubits that a basis measures along one of these axes."""
    return sum(1 << qubit for qubit, letter in enumerate(reversed(basis)) if letter in letters)


def _read_counts(counts: Any, basis: str) -> tuple[np.ndarray, np.ndarray]:
    """Return a basis's outcomes, as integers whose unmeasured bits are 0, and their counts."""
    if not hasattr(counts, "items"):
        kind = type(counts).__name__
        raise TypeError(f"The counts of {basis} must map outcomes to numbers, got a {kind}.")
    pairs = list(counts.items())
    numbers = _checks.real_array([number for _, number in pairs], f"The counts of {basis}")
    if (numbers < 0).any() or (numbers % 1).any():
        raise ValueError(
            f"The counts of {basis} must be whole numbers of shots, not probabilities."
        )
    if not numbers.any():
        raise ValueError(f"The counts of {basis} are empty. Leave that basis out.")
    outcomes = np.array([_read_outcome(key, basis) for key, _ in pairs])
    return outcomes & qubits_with("XYZ", basis), numbers.astype(np.int64)


def _read_outcome(key: Any, basis: str) -> int:
    """Return an outcome as an integer. Besides bits, Qiskit also gives integers and "0x5"."""
    if isinstance(key, str) and key.startswith("0x"):
        key = int(key, 16)
    if isinstance(key, Integral):
        return _checks.integer(key, f"An outcome of {basis}", 0, 2 ** len(basis) - 1)
    bits = str(key).replace(" ", "")
    if bits.strip("01"):
        raise ValueError(f"An outcome of {basis} must be made of 0 and 1, got {key!r}.")
    if len(bits) == len(basis):
        return int(bits, 2)
    if len(bits) != len(basis) - basis.count("I"):
        raise ValueError(
            f"The outcome {key!r} has {len(bits)} bits, but its basis {basis} has {len(basis)} "
            "qubits. If it holds other registers too, use qiskit.result.marginal_distribution."
        )
    measured = iter(bits)
    return int("".join("0" if letter == "I" else next(measured) for letter in basis), 2)


def _read_errors(readout_errors: ArrayLike, num_qubits: int) -> np.ndarray:
    """Return both chances of a wrong reading for each qubit."""
    chances = _checks.real_array(readout_errors, "readout_errors")
    if chances.shape not in ((), (num_qubits,), (num_qubits, 2)):
        raise ValueError(
            f"readout_errors must be a number, or have shape ({num_qubits},) or ({num_qubits}, 2); "
            f"got {chances.shape}."
        )
    chances = np.broadcast_to(chances.T, (2, num_qubits)).T.copy()
    if (chances < 0).any() or (chances.sum(axis=1) >= 1).any():
        raise ValueError(
            "readout_errors must be chances, whose two for a qubit sum to less than 1."
        )
    return read_only(chances)
