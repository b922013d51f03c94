"""A protective measurement as a circuit, with a register of qubits for its pointer."""

import math

import numpy as np
from qiskit import ClassicalRegister, QuantumCircuit
from qiskit.quantum_info import SparsePauliOp
from qiskit.synthesis import synth_qft_full

from ... import _checks
from ...algebra import OperatorLike, as_hermitian
from ...algebra.states import StateLike
from ...circuit import state_preparation
from ...linalg.matrix_free import check_qubits
from ..protective import as_envelope
from ..systems.hamiltonian import TimeDependentHamiltonian
from ..systems.profile import Shape
from ..systems.states import as_observable, starting_state
from .circuits import MAX_TRACK_QUBITS, finite_time_circuit
from .preparation import circuit_of, prepare

MAX_POINTER_QUBITS = 10
# In widths of the pointer. Both leave out about 1e-4 of its Gaussian, in position and in momentum.
_MARGIN = 4
_COARSEST_SPACING = 1.6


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

    The circuit evolves under ``H + κ(t) O ⊗ P``, where κ has unit area and P is the momentum of a
    pointer. The pointer is a register above the system's qubits. It is prepared in its momentum
    basis, where P is a sum of Z operators, and a Fourier transform ahead of the measurement turns
    that into position.

    Args:
        hamiltonian: The protecting H.
        observable: The operator O.
        duration: How long the coupling lasts.
        pointer_width: The standard deviation of the pointer's starting position.
        envelope: The shape of κ.
        initial_state: The system's pure state; by default the ground state.
        num_pointer_qubits: By default the fewest that give a resolution of 1.6 widths or better.
        accuracy: The error allowed in the joint state, as in :func:`finite_time_circuit`.

    Returns:
        The circuit, which measures the pointer, and the positions. The outcome with the binary
        value j reads ``positions[j]``. They span the eigenvalues of O and four widths on either
        side, and their spacing is the resolution.

    Raises:
        ValueError: If the state is mixed, or the pointer or the circuit would be too large.

    >>> circuit, positions = protective_circuit([-0.8, 0, -0.6], "Z", 50, pointer_width=0.1)
    >>> circuit.num_qubits, len(positions)
    (6, 32)
    """
    system = as_hermitian(hamiltonian, "hamiltonian")
    operator = as_observable(observable, system.dim)
    check_qubits(system.dim, MAX_TRACK_QUBITS, "the system")
    duration = _checks.positive(duration, "duration")
    width = _checks.positive(pointer_width, "pointer_width")
    speed = as_envelope(envelope).speed
    lowest, highest = operator.eigh[0][[0, -1]]
    centre = (highest + lowest) / 2
    length = highest - lowest + 2 * _MARGIN * width
    size = _pointer_size(length / width, num_pointer_qubits)
    momentum, packet = _pointer(size, length, width)

    start = starting_state(initial_state, *system.eigh)
    preparation = prepare(start, circuit_of(initial_state, system.num_qubits))
    circuit = QuantumCircuit(system.num_qubits + size)
    pointer_qubits = circuit.qubits[system.num_qubits :]
    circuit.compose(preparation, range(system.num_qubits), inplace=True)
    circuit.compose(state_preparation(packet), pointer_qubits, inplace=True)

    centred = as_hermitian(operator.matrix - centre * np.eye(operator.dim))
    protection = SparsePauliOp("I" * size) ^ system.paulis
    coupling = (momentum ^ centred.paulis, lambda t: speed(t / duration) / duration)
    joint = TimeDependentHamiltonian([protection, coupling], duration)
    circuit = finite_time_circuit(joint, accuracy=accuracy, initial_state=circuit)

    circuit.compose(synth_qft_full(size), pointer_qubits, inplace=True)
    bits = ClassicalRegister(size, "meas")
    circuit.add_register(bits)
    circuit.measure(pointer_qubits, bits)
    return circuit, centre + length * (np.arange(2**size) / 2**size - 0.5)


def _pointer_size(length_in_widths: float, requested: int | None) -> int:
    """Return the number of qubits in the pointer."""
    needed = math.ceil(math.log2(length_in_widths / _COARSEST_SPACING))
    what = "The number of qubits that the pointer needs"
    _checks.within_limit(needed, MAX_POINTER_QUBITS, what, "Widen pointer_width.")
    if requested is None:
        return needed
    return _checks.integer(requested, "num_pointer_qubits", needed, MAX_POINTER_QUBITS)


def _pointer(num_qubits: int, length: float, width: float) -> tuple[SparsePauliOp, np.ndarray]:
    """Return the momentum of a pointer on a ring, and a Gaussian packet in its eigenbasis."""
    quantum = 2 * np.pi / length
    bits = [("Z", [qubit], -quantum * 2**qubit / 2) for qubit in range(num_qubits)]
    levels = np.arange(2**num_qubits)
    momenta = quantum * (levels - levels.mean())
    half_way_round = (-1) ** levels  # puts the packet in the middle of the positions
    packet = half_way_round * np.exp(-((width * momenta) ** 2))
    return SparsePauliOp.from_sparse_list(bits, num_qubits), packet
