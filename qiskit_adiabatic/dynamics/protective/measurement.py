"""Read the arguments of a protective measurement, choose the pointer's grid, and run it."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import fft

from ... import _checks
from ..._kernels.threads import one_blas_thread
from ..._progress import progress_bar
from ...algebra import OperatorLike, as_hermitian
from ...algebra.states import StateLike, subsystem_dims
from ...linalg.degeneracy import ground_size
from ..equations import Lindblad
from ..methods.exact import frames_at
from ..methods.propagators import MAX_DIM, as_tolerance
from ..methods.track_gradients.lindblad import constant_jumps
from ..result import Evolution
from ..systems.profile import Profile, Shape, as_profile
from ..systems.states import (
    as_columns,
    as_observable,
    check_levels,
    check_stored,
    dagger,
    starting_state,
)
from ..systems.track import Track
from .joint import Coupling
from .reading import JointState, Reading

MAX_MOMENTA = 2**16
MAX_OPEN_DIM = 64
_TAIL = 8  # standard deviations of the pointer that the grids cover, in position and in momentum
_POINTS_PER_MOMENTUM = 8  # makes the position grid about a tenth of the pointer's width
_ENTRIES = 2**15  # of the joint states that are evolved at once
_ROUNDING = 1e-10  # of an envelope's area


def protective_measurement(
    hamiltonian: OperatorLike | Evolution,
    observable: OperatorLike,
    duration: float,
    pointer_width: float,
    *,
    envelope: Shape = "raised_cosine",
    initial_state: StateLike | None = None,
    jump_operators: Sequence[Any] = (),
    tolerance: float = 1e-8,
    progress: bool = True,
) -> Reading:
    """Couple a Gaussian pointer to an observable under ``H + κ(t) O ⊗ P``, with ``∫κ dt = 1``.

    If the coupling is slow, the gap of H keeps the system in its ground state and the pointer
    moves by ``⟨O⟩``. If it is fast, the pointer splits among the eigenvalues of O. The joint
    evolution is solved in full, with no adiabatic approximation.

    Args:
        hamiltonian: The protecting H. Or a result of :func:`evolve`, single or batched, which
            gives its last Hamiltonian and the state that it reached.
        observable: The operator O.
        duration: How long the coupling lasts.
        pointer_width: The standard deviation of the pointer's starting position.
        envelope: The shape of κ: ``"raised_cosine"``, ``"constant"``, or a function of the elapsed
            fraction of the duration that is nowhere negative; any scale will do.
        initial_state: The system's state, if not the ground state or the one reached.
        jump_operators: Lindblad operators L, or ``(L, rate)`` pairs with constant rates, that
            act on the system during the reading. Those of an earlier run are not carried over.
        tolerance: The error allowed in the joint state.
        progress: Whether a long run shows a bar.

    Returns:
        The pointer's distribution, and the system's state after the reading.

    Raises:
        ValueError: If the sizes do not fit or are past a limit, a number is not positive, or the
            ground level is degenerate and no state is given.

    >>> protective_measurement([-0.8, 0, -0.6], "Z", duration=200, pointer_width=0.05)
    Reading(mean=0.5964, std=0.0..., disturbance=...)
    """
    profile, tolerance = as_envelope(envelope), as_tolerance(tolerance)
    duration = _checks.positive(duration, "duration")
    width = _checks.positive(pointer_width, "pointer_width")
    with one_blas_thread():
        system = _read_system(hamiltonian, initial_state)
        num_samples, dim = system.states.shape[:2]
        jumps = _read_jumps(jump_operators, dim)
        operator = as_observable(observable, dim)
        low, high = operator.eigh[0][[0, -1]]
        centre = float(high + low) / 2
        momenta, packet = _pointer(high - low, width)
        coupling = Coupling(
            observable=operator.matrix - centre * np.eye(dim),
            norm=(high - low) / 2,
            half_width=np.ptp(system.energies) / 2,
            momenta=momenta,
            packet=packet,
            envelope=profile,
            duration=duration,
            jumps=jumps,
            tolerance=tolerance,
        )
        num_points = fft.next_fast_len(len(momenta) * _POINTS_PER_MOMENTUM)
        check_stored(num_samples * num_points, "Widen pointer_width, or split the batch.")
        terms, disturbance = _couple(system, coupling, progress)
    joint = JointState(terms, momenta, centre, bool(jumps), system.states.ndim == 2, system.dims)
    positions, density = joint.positions(num_points), joint.density(num_points)
    if system.is_batch:
        return Reading(positions, density, disturbance, joint)
    return Reading(positions, density[0], float(disturbance[0]), joint)


def as_envelope(envelope: Shape) -> Profile:
    """Return the profile of a coupling. A negative one could carry the pointer off its grid."""
    profile = as_profile(envelope, "envelope")
    if np.diff(profile.progress(profile.progress.x)).min() < -_ROUNDING:
        raise ValueError("envelope must not be negative.")
    return profile


def _read_jumps(jump_operators: Any, dim: int) -> list[np.ndarray]:
    equation = Lindblad(dim, [] if jump_operators is None else jump_operators)
    if equation.jumps:
        remedy = "Use fewer qubits, or no jump_operators."
        _checks.within_limit(dim, MAX_OPEN_DIM, "The number of levels", remedy)
    jumps = constant_jumps(equation)
    if jumps is None:
        raise ValueError("The rates of jump_operators must be numbers during a reading.")
    return jumps


def _pointer(spread: float, width: float) -> tuple[np.ndarray, np.ndarray]:
    """Return momenta that cover the pointer wherever it may move, and its amplitudes on them."""
    length = spread + 2 * _TAIL * width
    count = math.ceil(length * _TAIL / (2 * np.pi * width))
    what = "The number of pointer momenta"
    _checks.within_limit(count, MAX_MOMENTA, what, "Widen pointer_width.")
    momenta = 2 * np.pi / length * (np.arange(count) - (count - 1) / 2)
    packet = np.exp(-((width * momenta) ** 2))
    return momenta, packet / np.linalg.norm(packet)


class _Measured(NamedTuple):
    """What is measured. Every array has a first axis for the samples."""

    hamiltonians: np.ndarray
    energies: np.ndarray
    frames: np.ndarray  # the eigenvectors
    states: np.ndarray
    dims: tuple[int, ...] | None
    is_batch: bool


def _read_system(source: OperatorLike | Evolution, state: StateLike | None) -> _Measured:
    if not isinstance(source, Evolution):
        operator = as_hermitian(source, "hamiltonian")
        check_levels(operator.dim, MAX_DIM)
        energies, basis = operator.eigh
        start = starting_state(state, energies, basis)
        arrays = operator.matrix[None], energies[None], basis[None], start[None]
        return _Measured(*arrays, subsystem_dims(state), is_batch=False)
    if state is not None:
        raise ValueError("initial_state cannot be given with a result, which has its own state.")

    system, final, is_batch = source.system, source.final_state, source.times.ndim == 2
    states = np.asarray(final if is_batch else final.data[None])
    check_levels(system.dim, MAX_DIM)
    check_stored(len(states) * system.dim**2, "Split the batch.")
    if isinstance(system, Track):
        frames = frames_at(system, source.timing, np.reshape(source.times[..., -1], -1))
        energies = np.broadcast_to(system.hamiltonian.eigh[0], states.shape[:2])
        hamiltonians = frames * energies[:, None] @ dagger(frames)
    else:
        sweeps = [system[n] for n in range(len(states))] if is_batch else [system]
        ends = np.reshape(source.times[..., -1], -1)
        hamiltonians = np.array(
            [s.reference.matrices(end) for s, end in zip(sweeps, ends, strict=True)]
        )
        energies, frames = np.linalg.eigh(hamiltonians)
    return _Measured(hamiltonians, energies, frames, states, subsystem_dims(final), is_batch)


def _couple(system: _Measured, coupling: Coupling, progress: bool) -> tuple[np.ndarray, np.ndarray]:
    """Return the terms of the joint states, and the weight outside each ground space."""
    columns = as_columns(system.states, system.states.ndim == 3)
    num_samples, dim, num_columns = columns.shape
    num_momenta = len(coupling.momenta)
    shape = num_momenta, dim, dim if coupling.jumps else num_columns
    entries = math.prod(shape) * (num_momenta // 2 + 1 if coupling.jumps else 1)
    check_stored(max(num_samples * math.prod(shape), 4 * entries), "Widen pointer_width.")

    centres = (system.energies[:, 0] + system.energies[:, -1]) / 2
    is_excited = np.arange(dim) >= np.array([*map(ground_size, system.energies)])[:, None]
    terms, disturbance = np.empty((num_samples, *shape), complex), np.empty(num_samples)
    stride = max(1, _ENTRIES // max(entries, dim**2))
    with progress_bar(100, "Reading", progress) as bar:
        done = 0.0

        def report(fraction: float) -> None:
            nonlocal done
            done += fraction * len(terms[rows]) / num_samples
            bar.update(int(100 * done) - bar.n)

        for first in range(0, num_samples, stride):
            rows = slice(first, first + stride)
            centred = system.hamiltonians[rows] - centres[rows, None, None] * np.eye(dim)
            excited = system.frames[rows] * is_excited[rows, None]
            if coupling.jumps:
                densities = columns[rows] @ dagger(columns[rows])
                terms[rows] = coupling.run_open(centred, densities, report)
                weights = excited.conj() * (terms[rows, 0] @ excited)
                disturbance[rows] = weights.real.sum(axis=(1, 2)).clip(0, 1)
            else:
                phases = np.exp(-1j * coupling.duration * centres[rows, None, None])
                terms[rows] = coupling.run_closed(centred, phases * columns[rows], report)
                runs = terms[rows].swapaxes(1, 2).reshape(len(excited), dim, -1)
                disturbance[rows] = (abs(dagger(excited) @ runs) ** 2).sum(axis=(1, 2))
    return terms, disturbance
