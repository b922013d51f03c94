"""Circuits that prepare a given pure state, however small some of its amplitudes are.

The state is taken apart from its highest qubit down, and the circuit is that process in reverse.
For each value of the lower qubits, the highest holds a two-component *spinor*. To turn all those
spinors to ``|0>``, pair them across one control qubit and turn each pair's bisector to ``|+>``.
A CX then reflects one spinor of each pair onto the other, which leaves half as many to turn.

No step divides by a difference or compares an amplitude with a threshold. Qiskit's
``StatePreparation`` does both, and returns wrong circuits for states with tiny tails.
"""

import cmath
import math
from contextlib import suppress

import numpy as np
from numpy.typing import ArrayLike
from qiskit.circuit import Gate, Instruction, QuantumCircuit, Qubit
from qiskit.circuit.library import Initialize, StatePreparation
from qiskit.exceptions import QiskitError
from qiskit.quantum_info import Statevector

from .. import _checks

MAX_QUBITS = 18  # 2**18 CX gates, which take about half a minute to find
_ROUNDING = 1e-14  # the change in the state that is accepted to leave out a control
_ACCEPTED_ERROR = 1e-10  # in an amplitude, for one of Qiskit's own preparations to be kept

_Step = tuple[str, float]  # "ry" or "rz" with its angle, or "cx" with its control qubit


def state_preparation(amplitudes: ArrayLike) -> QuantumCircuit:
    """Return a circuit of RY, RZ and CX gates that turns ``|0...0>`` into ``Σ a_k |k>``.

    It is exact to rounding, global phase included. On n qubits it has at most 2ⁿ − n − 1 CX gates.
    A product state has none, and a real state has no RZ gates.

    Args:
        amplitudes: The a_k in Qiskit's order, or a ``Statevector``. They are normalised, and
            padded with zeros to a whole number of qubits.

    Returns:
        The circuit.

    Raises:
        ValueError: If the amplitudes are not a finite, non-zero vector on at most 18 qubits.

    >>> state_preparation([1, 0, 0, 1]).count_ops()["cx"]
    1
    """
    state = np.asarray(amplitudes, dtype=complex)
    if state.ndim != 1 or not np.isfinite(state).all() or not state.any():
        raise ValueError("amplitudes must be a vector of finite numbers that are not all zero.")
    num_qubits = max((len(state) - 1).bit_length(), 1)
    remedy = "A general state takes a CX gate for each amplitude; give a circuit that prepares it."
    _checks.within_limit(num_qubits, MAX_QUBITS, "The number of qubits of the state", remedy)
    state = np.pad(state / abs(state).max(), (0, 2**num_qubits - len(state)))
    state /= np.linalg.norm(state)

    steps_by_qubit = {}
    for qubit in reversed(range(num_qubits)):
        spinors = state.reshape(2, -1).T
        steps_by_qubit[qubit], matrices = _align(spinors, tilt=0.0)
        state = _apply(matrices, spinors)[:, 0]

    circuit = QuantumCircuit(num_qubits, global_phase=cmath.phase(state[0]))
    for qubit in range(num_qubits):
        for name, value in reversed(steps_by_qubit[qubit]):
            if name == "cx":
                circuit.cx(value, qubit)
            elif value:
                getattr(circuit, name)(-value, qubit)
    return circuit


def exact_definition(gate: Initialize | StatePreparation, on_zero: bool) -> QuantumCircuit:
    """Return a unitary circuit that is right for one of Qiskit's preparations, without its resets.

    Args:
        gate: The preparation, or its inverse.
        on_zero: Whether its qubits are known to be in ``|0>``. What it does to other states is
            Qiskit's choice, so its own definition is then kept wherever that is right.

    Returns:
        The circuit.
    """
    if isinstance(gate, Initialize):
        gate = gate.definition.data[-1].operation
    if len(gate.params) != 2**gate.num_qubits:  # A label or an integer, which Qiskit gets right.
        return gate.definition
    amplitudes = np.array(gate.params, complex)
    is_inverse = gate.name.endswith("_dg")
    if is_inverse or not on_zero:
        with suppress(QiskitError, ValueError):  # Qiskit finds no circuit for some real states.
            forward = gate.definition.inverse() if is_inverse else gate.definition
            if abs(Statevector(forward).data - amplitudes).max() < _ACCEPTED_ERROR:
                return gate.definition
    circuit = state_preparation(amplitudes)
    return circuit.inverse() if is_inverse else circuit


def with_exact_preparations(circuit: QuantumCircuit) -> QuantumCircuit:
    """Return a circuit from ``|0>`` with Qiskit's preparations mended, at any depth."""
    mended = _mended(circuit, used=set())
    return circuit if mended is None else mended


def _mended(circuit: QuantumCircuit, used: set[Qubit]) -> QuantumCircuit | None:
    """Return a mended copy, or None if there is no need. ``used`` qubits may have left ``|0>``."""
    result = circuit.copy_empty_like()
    changed = False
    for item in circuit.data:
        inner = None
        on_zero = used.isdisjoint(item.qubits)
        if isinstance(item.operation, Initialize):
            if not on_zero:
                result.reset(item.qubits)
            inner = exact_definition(item.operation, on_zero=True)
        elif isinstance(item.operation, StatePreparation):
            inner = exact_definition(item.operation, on_zero)
        elif type(item.operation) in (Gate, Instruction) and item.operation.definition:
            definition = item.operation.definition
            inner = _mended(definition, set() if on_zero else set(definition.qubits))
        if inner is None:
            result.append(item)
        else:
            result.compose(inner, item.qubits, item.clbits, inplace=True)
            changed = True
        used.update(item.qubits)
    return result if changed else None


def _align(spinors: np.ndarray, tilt: float) -> tuple[list[_Step], np.ndarray]:
    """Find gates that turn every spinor to ``RY(tilt)|0>``, each up to a factor.

    Args:
        spinors: One row for each value of the control qubits. Its norm says how much it matters.
        tilt: The polar angle to turn to.

    Returns:
        The gates, and the matrix that they apply for each value of the controls.
    """
    if len(spinors) == 1:
        zero, one = spinors[0].tolist()
        return _align_one(zero, one, tilt)
    half = len(spinors) // 2
    low, high = spinors[:half], spinors[half:]  # where the highest control is 0, and 1
    low_norms = _norms(low)
    high_norms = _norms(high)
    low_units = _scaled(low, low_norms)
    high_units = _scaled(high, high_norms)
    heavier = np.where((low_norms >= high_norms)[:, None], low_units, high_units)
    pair_norms = np.hypot(low_norms, high_norms)[:, None]

    sines = low_units[:, 0] * high_units[:, 1] - low_units[:, 1] * high_units[:, 0]
    if np.linalg.norm(sines * np.minimum(low_norms, high_norms)) < _ROUNDING:
        steps, matrices = _align(heavier * pair_norms, tilt)  # The control makes no difference.
        return steps, np.concatenate([matrices, matrices])

    # With the phases matched, the sum of two unit spinors has a norm of at least √2.
    overlaps = np.vecdot(high_units, low_units)
    phases = np.where(abs(overlaps) > _ROUNDING, np.sign(overlaps), 1)
    bisectors = low_units + phases[:, None] * high_units
    first_steps, first = _align(_scaled(bisectors, _norms(bisectors)) * pair_norms, math.pi / 2)
    merged = np.where(
        (low_norms >= high_norms)[:, None],
        _apply(first, low_units),
        _apply(first, high_units)[:, ::-1],
    )
    second_steps, second = _align(merged * pair_norms, tilt)
    steps = [*first_steps, ("cx", half.bit_length() - 1), *second_steps]
    return steps, np.concatenate([second @ first, second @ first[:, ::-1]])


def _align_one(zero: complex, one: complex, tilt: float) -> tuple[list[_Step], np.ndarray]:
    """Return an RZ and an RY that turn one spinor to ``RY(tilt)|0>``, and their matrix."""
    relative_phase = cmath.phase(one) - cmath.phase(zero) if zero and one else 0.0
    azimuth = math.remainder(relative_phase, math.pi)  # RY takes care of a sign.
    sign = math.copysign(1, math.cos(relative_phase - azimuth))
    turn = tilt - 2 * math.atan2(sign * abs(one), abs(zero))
    cosine = math.cos(turn / 2)
    sine = math.sin(turn / 2)
    phase = cmath.exp(0.5j * azimuth)
    matrix = [[cosine * phase, -sine / phase], [sine * phase, cosine / phase]]
    return [("rz", -azimuth), ("ry", turn)], np.array([matrix])


def _norms(spinors: np.ndarray) -> np.ndarray:
    return np.hypot(abs(spinors[:, 0]), abs(spinors[:, 1]))


def _scaled(spinors: np.ndarray, norms: np.ndarray) -> np.ndarray:
    """Return the spinors over their norms. Those that are zero, or subnormal, stay short."""
    return spinors / np.maximum(norms, np.finfo(float).tiny)[:, None]


def _apply(matrices: np.ndarray, spinors: np.ndarray) -> np.ndarray:
    return (matrices @ spinors[:, :, None])[:, :, 0]
