"""Circuits that carry out a finite-time run, or a protective measurement, gate by gate."""

import math
from typing import cast

import numpy as np
from qiskit import ClassicalRegister, QuantumCircuit
from qiskit.circuit.library import StatePreparation
from qiskit.quantum_info import SparsePauliOp, Statevector
from qiskit.synthesis import synth_qft_full

from ... import _checks
from ...algebra import OperatorLike, as_hermitian
from ...linalg.matrix_free import check_qubits
from ..evolve import evolve
from ..methods.exact import follow
from ..protective import as_envelope
from ..spectra.levels import ground_state
from ..systems.hamiltonian import TimeDependentHamiltonian
from ..systems.profile import Shape
from ..systems.states import StateLike, as_observable, as_state, check_stored, starting_state
from ..systems.timings import Timing, durations_of
from ..systems.track import Track
from .product_formula import product_formula, to_basis

MAX_TRACK_QUBITS, MAX_SWEEP_QUBITS, MAX_POINTER_QUBITS = 8, 20, 10


def finite_time_circuit(
    system: Track | TimeDependentHamiltonian,
    timing: Timing | None = None,
    *,
    accuracy: float = 1e-3,
    initial_state: StateLike | None = None,
    num_steps: int | None = None,
) -> QuantumCircuit:
    """Return a circuit that prepares the initial state and then does what :func:`evolve` does.

    A track becomes one ``unitary`` gate for each of ``num_steps`` equal spans of time, with
    barriers between them. A time-dependent Hamiltonian becomes a product formula in standard
    gates, refined until a simulation of the circuit meets the accuracy. Aer runs both as they are.

    Args:
        system: One track, or any time-dependent Hamiltonian.
        timing: How fast a track is followed.
        accuracy: The largest distance between the final state vector and the true one.
        initial_state: A pure state; by default the ground state at the start.
        num_steps: For a track, the number of gates; by default one for each rotation. Otherwise,
            the fewest steps to use.

    >>> from qiskit_adiabatic import ConstantSpeed
    >>> track = Track(None, [("Y", 1.0)])
    >>> finite_time_circuit(track, ConstantSpeed(g=20), num_steps=10).count_ops()["unitary"]
    10
    """
    if not 1e-8 <= _checks.real(accuracy, "accuracy") < 1:
        raise ValueError(f"accuracy must be at least 1e-8 and below 1, got {accuracy}.")
    steps = None if num_steps is None else _checks.integer(num_steps, "num_steps", 1, 10**6)
    if isinstance(system, TimeDependentHamiltonian):
        check_qubits(system.dim, MAX_SWEEP_QUBITS, "the circuit")
        start = (
            ground_state(system) if initial_state is None else as_state(initial_state, system.dim)
        )
        circuit = _preparation(start, initial_state)
        target = evolve(system, timing, initial_state=start, tolerance=accuracy / 100).states[-1]
        start, target = np.pad([start, target], [(0, 0), (0, 2**system.num_qubits - system.dim)])
        return circuit.compose(product_formula(system, start, target, 0.99 * accuracy, steps or 1))

    timing = cast(Timing, timing)  # checked next
    durations = durations_of(system, timing)
    system.require_single("finite_time_circuit")
    check_qubits(system.dim, MAX_TRACK_QUBITS, "the system")
    steps, dim = steps or max(1, len(durations)), system.dim
    check_stored(steps * dim**2, "Lower num_steps.")
    circuit = _preparation(starting_state(initial_state, *system.hamiltonian.eigh), initial_state)
    times = durations.sum(0)[:, None] * np.linspace(0, 1, steps + 1)[1:]
    totals = follow(system, timing, durations, np.eye(dim), times, 1e-10, True)[0][0]
    for before, after in zip([np.eye(dim), *totals], totals, strict=False):
        matrix = np.eye(2**system.num_qubits, dtype=complex)
        matrix[:dim, :dim] = after @ before.conj().T
        circuit.barrier()
        circuit.unitary(matrix, circuit.qubits)
    return circuit


def protective_circuit(
    hamiltonian: OperatorLike,
    observable: OperatorLike,
    duration: float,
    pointer_width: float,
    *,
    envelope: Shape = "raised_cosine",
    initial_state: StateLike | None = None,
    num_pointer_qubits: int | None = None,
    accuracy: float = 1e-2,
) -> tuple[QuantumCircuit, np.ndarray]:
    """Return :func:`protective_measurement` as a circuit, and the position of each outcome.

    The pointer is a register above the system's qubits. It is prepared in its momentum basis,
    where P is a sum of Z operators, and a Fourier transform ahead of the measurement turns that
    into position. The outcome with the binary value j reads ``positions[j]``. The spacing of the
    positions is the resolution; they span the eigenvalues of O and four widths on either side.

    Args:
        hamiltonian: The protecting H.
        observable: The operator O.
        duration: How long the coupling lasts.
        pointer_width: The standard deviation of the pointer's starting position.
        envelope: The shape of the coupling.
        initial_state: The system's pure state; by default the ground state.
        num_pointer_qubits: By default the fewest that give a resolution of 1.6 widths or better.
        accuracy: The error allowed in the joint state, as in :func:`finite_time_circuit`.

    >>> circuit, positions = protective_circuit([-0.8, 0, -0.6], "Z", 50, pointer_width=0.1)
    >>> circuit.num_qubits, len(positions)
    (6, 32)
    """
    system = as_hermitian(hamiltonian, "hamiltonian")
    operator = as_observable(observable, system.dim)
    check_qubits(system.dim, MAX_TRACK_QUBITS, "the system")
    duration = _checks.positive(duration, "duration")
    width = _checks.positive(pointer_width, "pointer_width")
    speed, (low, high) = as_envelope(envelope).speed, operator.eigh[0][[0, -1]]
    length, centre = high - low + 8 * width, (high + low) / 2
    size = math.ceil(math.log2(length / (1.6 * width)))
    what, remedy = "The number of qubits that the pointer needs", "Widen pointer_width."
    _checks.within_limit(size, MAX_POINTER_QUBITS, what, remedy)
    if num_pointer_qubits is not None:
        size = _checks.integer(num_pointer_qubits, "num_pointer_qubits", size, MAX_POINTER_QUBITS)

    values, unit = np.arange(2**size), 2 * np.pi / length
    momentum = [("Z", [j], -unit * 2**j / 2) for j in range(size)]
    packet = (-1) ** values * np.exp(-((width * unit * (values - values.mean())) ** 2))
    shifted = as_hermitian(operator.matrix - centre * np.eye(operator.dim)).paulis
    coupling = SparsePauliOp.from_sparse_list(momentum, size) ^ shifted
    terms = [
        SparsePauliOp("I" * size) ^ system.paulis,
        (coupling, lambda t: speed(t / duration) / duration),
    ]
    start = starting_state(initial_state, *system.eigh)
    circuit = QuantumCircuit(system.num_qubits + size)
    pointer = circuit.qubits[-size:]
    circuit.compose(_preparation(start, initial_state), range(system.num_qubits), inplace=True)
    circuit.compose(_preparation(packet / np.linalg.norm(packet), None), pointer, inplace=True)
    joint = TimeDependentHamiltonian(terms, duration)
    circuit = finite_time_circuit(joint, accuracy=accuracy, initial_state=circuit)
    circuit.compose(synth_qft_full(size), pointer, inplace=True)
    circuit.add_register(bits := ClassicalRegister(size, "meas"))
    circuit.measure(pointer, bits)
    return circuit, centre + length * (values / 2**size - 0.5)


def _preparation(state: np.ndarray, given: StateLike | None) -> QuantumCircuit:
    """Return a circuit for a state: the user's own, or one gate per qubit if it is a product."""
    if state.ndim != 1:
        raise ValueError("initial_state must be a pure state, since a circuit prepares it.")
    if isinstance(given, QuantumCircuit):
        return to_basis(given)
    width = (len(state) - 1).bit_length()
    state, circuit = np.pad(state, (0, 2**width - len(state))), QuantumCircuit(width)
    peak = int(abs(state).argmax())
    for qubit in range(width):
        zero, one = state[peak & ~(1 << qubit)], state[peak | 1 << qubit]
        if one:
            circuit.u(2 * np.arctan2(abs(one), abs(zero)), np.angle(one) - np.angle(zero), 0, qubit)
    guess = Statevector(circuit).data
    circuit.global_phase = np.angle(np.vdot(guess, state))
    if np.linalg.norm(guess * np.exp(1j * circuit.global_phase) - state) > 1e-9:
        circuit = QuantumCircuit(width)
        circuit.append(StatePreparation(state), circuit.qubits)
    return to_basis(circuit)
