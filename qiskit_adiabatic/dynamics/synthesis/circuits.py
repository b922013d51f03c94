"""Circuits that carry out a finite-time run gate by gate."""

from itertools import pairwise
from typing import cast

import numpy as np
from qiskit import QuantumCircuit

from ... import _checks
from ...algebra.states import StateLike, as_state
from ...circuit.preparation import MAX_QUBITS as MAX_PREPARED_QUBITS
from ...linalg.matrix_free import check_qubits
from ..methods.exact import follow
from ..spectra import ground_state
from ..systems.hamiltonian import TimeDependentHamiltonian
from ..systems.states import check_stored, starting_state
from ..systems.timings import Timing, durations_of
from ..systems.track import Track
from .preparation import circuit_of, prepare, product_ground_state
from .product_formula import ORDERS, ProductFormula
from .refinement import Refinement

MAX_TRACK_QUBITS = 8
MAX_SIMULATED_QUBITS = 20
MAX_STEPS = 10**6
DEFAULT_ACCURACY = 1e-3
_FINEST_ACCURACY = 1e-8
_TRACK_TOLERANCE = 1e-10  # well within the finest accuracy


def finite_time_circuit(
    system: Track | TimeDependentHamiltonian,
    timing: Timing | None = None,
    *,
    accuracy: float | None = None,
    initial_state: StateLike | None = None,
    num_steps: int | None = None,
    order: int | None = None,
    progress: bool = True,
) -> QuantumCircuit:
    """Return a circuit that prepares the initial state and then does what :func:`evolve` does.

    A track becomes one exact ``unitary`` gate for each of ``num_steps`` equal spans of time, with
    barriers between them.

    A Hamiltonian ``H(t) = Σ f_k(t) H_k`` becomes a product formula: rotations
    ``exp(-i H_k ∫ f_k dt)`` over short times, in standard gates. It is refined until a simulation
    of the circuit meets the accuracy. Given ``num_steps`` and no ``accuracy``, it has exactly that
    many equal steps and nothing is simulated, so it may have any number of qubits.

    Args:
        system: One track, or any time-dependent Hamiltonian.
        timing: How fast a track is followed.
        accuracy: The largest distance between the final state vector and the true one. It is 1e-3
            unless ``num_steps`` is given.
        initial_state: A pure state; by default the ground state at the start. Above 18 qubits it
            must be a label or a circuit, unless H starts as a field on each qubit.
        num_steps: For a track, the number of gates; by default one for each rotation. For a
            Hamiltonian, the number of steps, or with ``accuracy`` the fewest to use.
        order: The order of the product formula: 1, 2 or 4. By default it is 2 for a fixed number
            of steps, and otherwise 2 or 4, whichever gives the shorter circuit.
        progress: Whether a long computation shows a bar.

    Returns:
        A circuit without measurements, which Aer runs as it is.

    Raises:
        ValueError: If the state is mixed, the system is a batch, an argument does not apply to it,
            or the circuit would be too large.

    >>> from qiskit_adiabatic.annealing import maxcut, transverse_field
    >>> ring = maxcut([(i, (i + 1) % 100) for i in range(100)])
    >>> sweep = TimeDependentHamiltonian.annealing(transverse_field(100), ring, duration=5)
    >>> finite_time_circuit(sweep, num_steps=10).count_ops()["rzz"]
    1000
    """
    if accuracy is not None and not _FINEST_ACCURACY <= _checks.real(accuracy, "accuracy") < 1:
        raise ValueError(f"accuracy must be at least 1e-8 and below 1, got {accuracy}.")
    if num_steps is not None:
        num_steps = _checks.integer(num_steps, "num_steps", 1, MAX_STEPS)
    if not isinstance(system, TimeDependentHamiltonian):
        if order is not None:
            raise ValueError("order is for product formulas; the gates of a track are exact.")
        return _track_circuit(system, cast(Timing, timing), initial_state, num_steps, progress)

    if timing is not None:
        raise ValueError("timing is for tracks; a TimeDependentHamiltonian has its duration.")
    system.require_single("finite_time_circuit")
    if order is not None:
        _checks.choice(order, "order", ORDERS)
    if num_steps is not None and accuracy is None:
        return _fixed_circuit(system, initial_state, num_steps, order or 2, progress)
    accuracy = DEFAULT_ACCURACY if accuracy is None else accuracy
    orders = [2, 4] if order is None else [order]
    return _refined_circuit(system, initial_state, accuracy, num_steps or 1, orders, progress)


def _track_circuit(
    track: Track,
    timing: Timing,
    initial_state: StateLike | None,
    num_steps: int | None,
    progress: bool,
) -> QuantumCircuit:
    durations = durations_of(track, timing)
    track.require_single("finite_time_circuit")
    check_qubits(track.dim, MAX_TRACK_QUBITS, "the system")
    num_steps = num_steps or max(1, len(durations))
    check_stored(num_steps * track.dim**2, "Lower num_steps.")
    start = starting_state(initial_state, *track.hamiltonian.eigh)
    circuit = prepare(start, circuit_of(initial_state, track.num_qubits))
    times = durations.sum(0)[:, None] * np.linspace(0, 1, num_steps + 1)[1:]
    identity = np.eye(track.dim)
    columns, _ = follow(track, timing, durations, identity, times, _TRACK_TOLERANCE, progress)
    for before, after in pairwise([identity, *columns[0]]):
        matrix = np.eye(2**track.num_qubits, dtype=complex)
        matrix[: track.dim, : track.dim] = after @ before.conj().T
        circuit.barrier()
        circuit.unitary(matrix, circuit.qubits)
    return circuit


def _fixed_circuit(
    hamiltonian: TimeDependentHamiltonian,
    initial_state: StateLike | None,
    num_steps: int,
    order: int,
    progress: bool,
) -> QuantumCircuit:
    formula = ProductFormula(hamiltonian)
    formula.check_size(num_steps, order, "Lower num_steps.")
    circuit = _known_preparation(hamiltonian, initial_state)
    if circuit is None:
        circuit = prepare(_start_of(hamiltonian, initial_state))
    return circuit.compose(formula.circuit(formula.even_grid(num_steps), order, progress))


def _refined_circuit(
    hamiltonian: TimeDependentHamiltonian,
    initial_state: StateLike | None,
    accuracy: float,
    min_steps: int,
    orders: list[int],
    progress: bool,
) -> QuantumCircuit:
    _checks.within_limit(
        hamiltonian.num_qubits,
        MAX_SIMULATED_QUBITS,
        "The number of qubits in a circuit that is checked by simulation",
        "Give num_steps and no accuracy.",
    )
    refinement = Refinement(ProductFormula(hamiltonian), accuracy, orders, min_steps, progress)
    known = _known_preparation(hamiltonian, initial_state)
    start = _start_of(hamiltonian, initial_state)
    circuit = prepare(start, known)
    return circuit.compose(refinement.circuit(start)) if hamiltonian.duration else circuit


def _known_preparation(
    hamiltonian: TimeDependentHamiltonian, initial_state: StateLike | None
) -> QuantumCircuit | None:
    """Return the gates for the initial state, if they can be had without its amplitudes."""
    if initial_state is None:
        circuit = product_ground_state(hamiltonian.reference.at(hamiltonian.start))
    else:
        circuit = circuit_of(initial_state, hamiltonian.num_qubits)
    if circuit is None:
        _checks.within_limit(
            hamiltonian.num_qubits,
            MAX_PREPARED_QUBITS,
            "The number of qubits in an initial state that is prepared from its amplitudes",
            'Give initial_state as a circuit, or as a label such as "+" * num_qubits.',
        )
    return circuit


def _start_of(hamiltonian: TimeDependentHamiltonian, initial_state: StateLike | None) -> np.ndarray:
    if initial_state is None:
        return ground_state(hamiltonian.reference)
    return as_state(initial_state, hamiltonian.dim)
