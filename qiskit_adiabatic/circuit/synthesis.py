"""Exact circuits of CX and one-qubit gates, for Pauli rotations and for unitary matrices.

Qiskit's own synthesis rounds a two-qubit block that is nearly special, which changes its matrix by
up to 1e-4. Nothing here rounds by more than about 1e-12.
"""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import TypeAlias

import numpy as np
from qiskit.circuit import ParameterExpression, QuantumCircuit
from qiskit.circuit.library import SXGate, UnitaryGate
from qiskit.quantum_info import Operator
from qiskit.synthesis import OneQubitEulerDecomposer, TwoQubitWeylDecomposition, qs_decomposition
from scipy.linalg import cossin, schur

from ..algebra.paulis import walsh_hadamard

Angle: TypeAlias = float | ParameterExpression
MAX_SYNTHESISED_QUBITS = 6  # 1,800 CX gates. Wider matrices stay whole, which simulators prefer.
_MAX_CHECKED_QUBITS = 4  # up to here, Qiskit's shorter circuit is cheap to check
_ROUNDING = 1e-12
_EULER = OneQubitEulerDecomposer("U")
_SX = SXGate().to_matrix()
_STANDARD_ROTATIONS = {"X": "rx", "Y": "ry", "Z": "rz", "XX": "rxx", "YY": "ryy", "ZZ": "rzz"}
_INVERSES = {"h": "h", "s": "sdg", "sdg": "s", "sx": "sxdg"}
# The gates that turn one letter to Z; and those that turn a first letter to X and a second to Z.
_TO_Z = {"X": ["h"], "Y": ["sx"], "Z": []}
_TO_XZ = {"XZ": [], "ZX": ["h"], "YZ": ["sdg"], "XY": ["sx"], "YX": ["h", "s"], "ZY": ["sx", "s"]}
_KEEPS_Y = {"XZ", "YX", "ZY"}  # The others turn the third letter to −Y.


def append_pauli_rotation(
    circuit: QuantumCircuit,
    label: str,
    qubits: Sequence[int],
    angle: Angle,
    controls: Sequence[int] = (),
) -> None:
    """Append ``exp(-i angle P / 2)``, for the string P with one letter on each of the qubits."""
    if not label:
        _append_phase(circuit, -angle / 2, controls)
    elif label in _STANDARD_ROTATIONS and not controls:
        getattr(circuit, _STANDARD_ROTATIONS[label])(angle, *qubits)
    else:
        # Gather the string's eigenvalue on its last qubit, rotate that, and undo the gathering.
        changes = [_TO_Z[letter] for letter in label]
        ladder = list(pairwise(qubits))
        _change_bases(circuit, changes, qubits)
        for pair in ladder:
            circuit.cx(*pair)
        _append_rz(circuit, angle, qubits[-1], controls)
        for pair in reversed(ladder):
            circuit.cx(*pair)
        _restore_bases(circuit, changes, qubits)


def append_two_qubit_rotations(
    circuit: QuantumCircuit, labels: Sequence[str], qubits: Sequence[int], angles: Sequence[Angle]
) -> None:
    """Append rotations about two or three commuting strings of two letters, with a CX for each."""
    letters = [labels[0][side] + labels[1][side] for side in range(2)]
    changes = [_TO_XZ[pair] for pair in letters]
    _change_bases(circuit, changes, qubits)
    if len(labels) == 2:
        _append_xx_zz(circuit, angles[0], angles[1], qubits)
    else:
        same_sign = (letters[0] in _KEEPS_Y) == (letters[1] in _KEEPS_Y)
        yy = angles[2] if same_sign else -angles[2]
        _append_xx_yy_zz(circuit, angles[0], yy, angles[1], qubits)
    _restore_bases(circuit, changes, qubits)


def append_unitary(circuit: QuantumCircuit, matrix: np.ndarray, qubits: Sequence[int]) -> None:
    """Append a unitary matrix with its global phase. Above six qubits it stays one gate."""
    matrix = np.asarray(matrix, complex)
    if len(qubits) == 1:
        circuit.global_phase += _append_u(circuit, matrix, qubits[0])
    elif len(qubits) == 2:
        _append_two_qubit_unitary(circuit, matrix, qubits)
    elif len(qubits) > MAX_SYNTHESISED_QUBITS:
        circuit.append(UnitaryGate(matrix, check_input=False), qubits, copy=False)
    elif (short := _checked_qiskit_synthesis(matrix)) is not None:
        circuit.compose(short, qubits, inplace=True)
    else:
        _append_shannon_step(circuit, matrix, qubits)


def _change_bases(circuit: QuantumCircuit, changes: list[list[str]], qubits: Sequence[int]) -> None:
    for names, qubit in zip(changes, qubits, strict=True):
        for name in names:
            getattr(circuit, name)(qubit)


def _restore_bases(
    circuit: QuantumCircuit, changes: list[list[str]], qubits: Sequence[int]
) -> None:
    inverses = [[_INVERSES[name] for name in reversed(names)] for names in changes]
    _change_bases(circuit, inverses, qubits)


def _append_rz(circuit: QuantumCircuit, angle: Angle, qubit: int, controls: Sequence[int]) -> None:
    """Append a controlled RZ. Only standard gates hold the angle, so that OpenQASM keeps it."""
    if not controls:
        circuit.rz(angle, qubit)
        return
    for half in angle / 2, -angle / 2:
        circuit.rz(half, qubit)
        circuit.mcx(list(controls), qubit)


def _append_phase(circuit: QuantumCircuit, phase: Angle, controls: Sequence[int]) -> None:
    """Append a factor ``exp(i phase)`` on the states in which all the controls are 1."""
    if not controls:
        circuit.global_phase += phase
    elif len(controls) == 1:
        circuit.p(phase, controls[0])
    else:
        _append_rz(circuit, phase, controls[-1], controls[:-1])
        _append_phase(circuit, phase / 2, controls[:-1])


def _append_xx_zz(circuit: QuantumCircuit, xx: Angle, zz: Angle, qubits: Sequence[int]) -> None:
    circuit.cx(*qubits)
    circuit.rx(xx, qubits[0])
    circuit.rz(zz, qubits[1])
    circuit.cx(*qubits)


def _append_xx_yy_zz(
    circuit: QuantumCircuit, xx: Angle, yy: Angle, zz: Angle, qubits: Sequence[int]
) -> None:
    """Append RXX, RYY and RZZ together, as Vatan and Williams do with three CX gates."""
    first, second = qubits
    circuit.sdg(second)
    circuit.cx(second, first)
    circuit.rz(zz + math.pi / 2, first)
    circuit.ry(-xx - math.pi / 2, second)
    circuit.cx(first, second)
    circuit.ry(yy + math.pi / 2, second)
    circuit.cx(second, first)
    circuit.s(first)
    circuit.global_phase += math.pi / 4


def _append_u(circuit: QuantumCircuit, matrix: np.ndarray, qubit: int) -> float:
    """Append a one-qubit matrix as a U gate, and return the phase that this leaves out."""
    theta, phi, lam, phase = _EULER.angles_and_phase(matrix)
    circuit.u(theta, phi, lam, qubit)
    return phase


def _append_two_qubit_unitary(
    circuit: QuantumCircuit, matrix: np.ndarray, qubits: Sequence[int]
) -> None:
    """Append ``K1 exp(i (a XX + b YY + c ZZ)) K2``, where the Ks act on each qubit alone."""
    weyl = TwoQubitWeylDecomposition(matrix, fidelity=None)  # None turns the rounding off.
    before, after = [weyl.K2r, weyl.K2l], [weyl.K1r, weyl.K1l]
    phase = weyl.global_phase

    def append_each(matrices: list[np.ndarray]) -> float:
        return sum(_append_u(circuit, *pair) for pair in zip(matrices, qubits, strict=True))

    if weyl.a < _ROUNDING:  # The coordinates are ordered a ≥ b ≥ |c|.
        phase += append_each([after[0] @ before[0], after[1] @ before[1]])
    elif abs(weyl.c) < _ROUNDING:  # as for every real rotation. SX turns YY to ZZ.
        phase += append_each([_SX @ local for local in before])
        _append_xx_zz(circuit, -2 * weyl.a, -2 * weyl.b, qubits)
        phase += append_each([local @ _SX.conj() for local in after])
    else:
        phase += append_each(before)
        _append_xx_yy_zz(circuit, -2 * weyl.a, -2 * weyl.b, -2 * weyl.c, qubits)
        phase += append_each(after)
    circuit.global_phase += phase


def _checked_qiskit_synthesis(matrix: np.ndarray) -> QuantumCircuit | None:
    """Return Qiskit's circuit for a small matrix, unless it was rounded."""
    if len(matrix) > 2**_MAX_CHECKED_QUBITS:
        return None
    circuit = qs_decomposition(matrix)
    return circuit if abs(Operator(circuit).data - matrix).max() < _ROUNDING else None


def _append_shannon_step(
    circuit: QuantumCircuit, matrix: np.ndarray, qubits: Sequence[int]
) -> None:
    """Split off the highest qubit, as in "Synthesis of Quantum Logic Circuits" by Shende et al."""
    half = len(matrix) // 2
    after, half_angles, before = cossin(matrix, p=half, q=half, separate=True)
    _append_either(circuit, before, qubits)
    _append_multiplexed(circuit, "ry", 2 * half_angles, qubits)
    _append_either(circuit, after, qubits)


def _append_either(
    circuit: QuantumCircuit, matrices: Sequence[np.ndarray], qubits: Sequence[int]
) -> None:
    """Append one matrix or the other on the lower qubits, as the highest is 0 or 1."""
    if_zero, if_one = matrices
    # With if_zero if_one† = V D² V† and W = D V† if_one, the two are V D W and V D† W.
    triangle, vectors = schur(if_zero @ if_one.conj().T, output="complex")
    phases = np.angle(np.diag(triangle))
    append_unitary(circuit, (np.exp(0.5j * phases) * vectors.conj()).T @ if_one, qubits[:-1])
    _append_multiplexed(circuit, "rz", -phases, qubits)
    append_unitary(circuit, vectors, qubits[:-1])


def _append_multiplexed(
    circuit: QuantumCircuit, gate: str, angles: np.ndarray, qubits: Sequence[int]
) -> None:
    """Turn the highest qubit by ``angles[k]``, where k is the value of the lower ones."""
    weights = walsh_hadamard(angles) / len(angles)
    gray_code = [k ^ (k >> 1) for k in range(len(angles))]
    for code, following in pairwise([*gray_code, 0]):
        getattr(circuit, gate)(weights[code], qubits[-1])
        circuit.cx(qubits[(code ^ following).bit_length() - 1], qubits[-1])
