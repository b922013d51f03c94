"""The operator that takes any first state to the last."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from qiskit.quantum_info import Operator, SuperOp
from scipy import sparse

from .._kernels.threads import one_blas_thread
from ..algebra.operators import check_dense
from . import problems
from .equations import Schrodinger
from .methods import Method, Problem
from .systems.hamiltonian import TimeDependentHamiltonian
from .systems.states import check_stored
from .systems.timings import Timing
from .systems.track import Track

_CIRCUIT_TOLERANCE = 1e-9  # errors up to this pass Qiskit's test of a channel
_DEFECT_PER_TOLERANCE = 4  # an entry of U†U has the errors of two columns; twice that is a margin


def propagator(
    system: TimeDependentHamiltonian | Track,
    timing: Timing | None = None,
    *,
    jump_operators: Sequence[Any] = (),
    method: str = "auto",
    tolerance: float | None = None,
    progress: bool = True,
    **settings: Any,
) -> Any:
    """Return ``U = T exp(-i ∫ H dt)``, or the channel of a run with an environment.

    On qubits, either can be appended to a ``QuantumCircuit``.

    Args:
        system: A ``TimeDependentHamiltonian`` or a ``Track``, or a batch of either.
        timing: How fast a track is followed.
        jump_operators: As for ``evolve``.
        method: ``"auto"``, or a method's name.
        tolerance: The error aimed for in the image of each basis state; by default 1e-9.
        progress: Whether a long run shows a bar.
        **settings: Further keywords of ``evolve`` that an equation reads, such as ``bath``.

    Returns:
        An ``Operator``, or with an environment a ``SuperOp``; for a batch, a list of them.

    Raises:
        ValueError: If the matrix would have over 4,096 rows, or a method does not apply.

    >>> flip = propagator(TimeDependentHamiltonian([("X", [0, np.pi])], duration=1))
    >>> flip.equiv(Operator.from_label("X"))
    True
    """
    system = problems.read_system(system, timing)
    settings = problems.given(settings | {"jump_operators": jump_operators})
    equation, settings = problems.choose_equation(system.dim, settings)
    dim = system.dim
    side = dim**2 if equation.is_mixed else dim
    check_dense(side)
    check_stored(math.prod(system.shape) * side**2, "Split the batch.")
    start, durations = problems.spans_of(system, timing)
    ends = problems.read_times(start, durations, None, None)
    problem = Problem(system, timing, equation, np.eye(1, dim) + 0j, ends, progress=progress)

    def objection(candidate: Method) -> str | None:
        return "a propagator needs whole states" if "seed" in candidate.keywords else None

    chosen, problem = problems.choose_method(problem, method, settings, tolerance, objection)
    with one_blas_thread():
        if equation.is_mixed:
            vectors, shares = spanning_states(dim)
            images = _images(chosen, problem, vectors, settings)
            results: list[Any] = [
                _channel(shares @ each.reshape(side, side), dim, problem.tolerance)
                for each in images
            ]
        else:
            if chosen.unitaries is not None:
                matrices = chosen.unitaries(problem, **settings)
            else:
                matrices = _images(chosen, problem, np.eye(dim) + 0j, settings).swapaxes(1, 2)
            # Any other equation may lose norm of itself, and that loss must stay.
            is_unitary = type(equation) is Schrodinger
            max_defect = math.inf if is_unitary else _DEFECT_PER_TOLERANCE * problem.tolerance
            results = [Operator(_nearest_unitary(matrix, max_defect)) for matrix in matrices]
    return results if system.shape else results[0]


def spanning_states(dim: int) -> tuple[np.ndarray, sparse.csr_array]:
    """Return D² vectors, and how to make each ``|i><j|``, row by row, from their projectors.

    The vectors are ``|i>``, and ``|i> + |j>`` and ``|i> + i|j>`` for i < j, normalised. They are
    physical states, so every method can run them.

    Args:
        dim: The number of levels, D.

    Returns:
        The vectors as rows, and a sparse matrix with a column for each of them.
    """
    i, j = np.triu_indices(dim, 1)
    upper, lower, diagonal = i * dim + j, j * dim + i, np.arange(dim) * (dim + 1)
    vectors = np.zeros((dim**2, dim), complex)
    vectors[diagonal, range(dim)] = 1
    vectors[upper, i] = vectors[upper, j] = vectors[lower, i] = 0.5**0.5
    vectors[lower, j] = 1j * 0.5**0.5
    shares = sparse.lil_array((dim**2, dim**2), dtype=complex)
    shares[diagonal, diagonal] = 1
    for rows, unit in [(upper, 1j), (lower, -1j)]:
        shares[rows, upper] = 1
        shares[rows, lower] = unit
        shares[rows, diagonal[i]] = shares[rows, diagonal[j]] = -(1 + unit) / 2
    return vectors, shares.tocsr()


def _images(method: Method, problem: Problem, vectors: np.ndarray, settings: dict) -> np.ndarray:
    """Return the final state of each sample from each vector, as ``(samples, vectors, ...)``."""
    if problem.is_track or problem.system.shape:
        runs = [method.solve(replace(problem, initial=v[None]), **settings) for v in vectors]
        return np.stack([solution.states[:, -1] for solution in runs], axis=1)
    together = replace(problem, initial=vectors, times=problem.times.repeat(len(vectors), axis=0))
    return method.solve(together, **settings).states[None, :, -1]


def _nearest_unitary(matrix: np.ndarray, max_defect: float) -> np.ndarray:
    """Remove the solver's loss of unitarity, which a circuit would refuse, but no larger one."""
    identity = np.eye(len(matrix))
    for _ in range(8):  # Newton's iteration for the polar factor doubles the digits each time.
        defect = identity - matrix.conj().T @ matrix
        size = abs(defect).max()
        if size > max_defect:
            break
        if size > 1e-13:
            matrix = matrix + matrix @ defect / 2
        if size < 1e-7:
            break
    return matrix


def _channel(images: np.ndarray, dim: int, tolerance: float) -> SuperOp:
    """Return the channel with these images of the ``|i><j|``. Qiskit stacks columns, not rows."""
    blocks = images.reshape(dim, dim, dim, dim)
    if tolerance > _CIRCUIT_TOLERANCE:
        blocks = _physical(blocks, tolerance)
    return SuperOp(blocks.transpose(3, 2, 1, 0).reshape(dim**2, dim**2))


def _physical(blocks: np.ndarray, tolerance: float) -> np.ndarray:
    """Remove the solver's small loss of positivity and trace, which a circuit would refuse."""
    dim = len(blocks)
    weights, vectors = np.linalg.eigh(blocks.swapaxes(1, 2).reshape(dim**2, dim**2))  # Choi's
    traces = np.einsum("ijkk->ij", blocks)
    if max(-weights[0], abs(traces - np.eye(dim)).max()) > 10 * dim * tolerance:
        return blocks  # The equation itself is no channel.
    kraus = (vectors * np.sqrt(weights.clip(0))).reshape(dim, -1)
    sizes, axes = np.linalg.eigh(kraus @ kraus.conj().T)
    kraus = ((axes / np.sqrt(sizes)) @ axes.conj().T @ kraus).reshape(dim**2, -1)
    return (kraus @ kraus.conj().T).reshape(dim, dim, dim, dim).swapaxes(1, 2)
