"""The Schrödinger and Lindblad equations for a general H(t), which ``evolve`` hands over."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ... import _checks
from ..._kernels.lanes import WIDTH, aligned_zeros
from ..._kernels.taylor import Pieces, advance, new_workspace
from ..._progress import progress_bar
from ...linalg.matrix_free import check_qubits
from ..equations.generators import Generators, check_mixed, lindblad, schrodinger, split_trace
from ..spectra.levels import ground_state
from ..systems.hamiltonian import TimeDependentHamiltonian, norm_bound
from ..systems.schedules import integral
from ..systems.states import check_stored

MAX_PHASE = 10**8


def check_size(dim: int, num_times: int, mixed: bool) -> None:
    """Refuse a state, or a record of states, that is too large."""
    if mixed:
        check_mixed(dim)
    check_qubits(dim)
    check_stored(num_times * dim ** (1 + mixed), "Lower num_points.")


def solve(
    hamiltonian: TimeDependentHamiltonian,
    initial: np.ndarray | None,
    times: np.ndarray,
    jumps: Sequence[Any],
    tolerance: float,
    progress: bool,
) -> np.ndarray:
    """Return the state at each time: vectors, or density matrices if it is or can become mixed.

    Args:
        hamiltonian: H(t).
        initial: A vector or a density matrix at time 0, or None for the ground state of H(0).
        times: Ascending times, from 0 to the duration at most.
        jumps: The L of ``L rho L† - {L†L, rho} / 2``, from ``as_jumps``.
        tolerance: The error allowed in the final state, in the Euclidean norm of its entries.
        progress: Whether a long run shows a bar.
    """
    mixed = bool(jumps) or (initial is not None and initial.ndim == 2)
    check_size(hamiltonian.dim, len(times), mixed)
    terms = hamiltonian._polynomial_terms(tolerance / 4) if hamiltonian.duration else []
    splits = [split_trace(operator) for operator, _ in terms]
    operators, schedules = [rest for _, rest in splits], [pieces for _, pieces in terms]
    norms = [norm_bound(operator.data) * (1 + mixed) for operator in operators]
    one = Pieces(np.zeros(1), np.full(1, hamiltonian.duration), np.ones((1, 1)))
    static = [all(map(np.array_equal, pieces, one)) for pieces in [*schedules, one]].index(True)
    if jumps and terms:
        if static == len(terms):
            norms, schedules = [*norms, 0], [*schedules, one]
        norms[static] += 2 * sum(norm_bound(jump) ** 2 for jump in jumps)
    phase = sum(norm * _area(pieces) for norm, pieces in zip(norms, schedules, strict=True))
    what, remedy = "The norm of H and the jump rates, times the duration,", "Check their units."
    _checks.within_limit(np.ceil(phase), MAX_PHASE, what, remedy)

    times = np.minimum(times, hamiltonian.duration)  # the kernel has no coefficients beyond it
    state = ground_state(hamiltonian) if initial is None else initial
    if mixed and state.ndim == 1:
        state = np.outer(state, state.conj())
    states = np.empty((len(times), *state.shape), complex)
    if phase:
        generators = lindblad(operators, jumps, static) if mixed else schrodinger(operators)
        step = hamiltonian.duration * min(1, 4 / phase)
        _integrate(generators, norms, schedules, state, times, step, tolerance, progress, states)
    else:
        states[:] = state
    for (mean, _), (_, pieces) in zip(splits, terms, strict=True):
        if mean and not mixed:
            states *= np.exp(-1j * mean * integral(pieces, times))[:, None]
    return states


def _area(pieces: Pieces) -> float:
    """Estimate the integral of a coefficient's magnitude."""
    powers = np.array([[0.1], [0.5], [0.9]]) ** np.arange(pieces.coeffs.shape[1])
    return float(abs(powers @ pieces.coeffs.T).mean(axis=0) @ (pieces.stops - pieces.starts))


def _integrate(
    generators: Generators,
    norms: list[float],
    schedules: list[Pieces],
    initial: np.ndarray,
    times: np.ndarray,
    step: float,
    tolerance: float,
    progress: bool,
    out: np.ndarray,
) -> None:
    operators, size = generators
    firsts = np.cumsum([0] + [len(pieces.starts) for pieces in schedules])
    coeffs = np.zeros((firsts[-1], max(pieces.coeffs.shape[1] for pieces in schedules)))
    for first, (_, _, rows) in zip(firsts, schedules, strict=False):
        coeffs[first : first + len(rows), : rows.shape[1]] = rows
    starts, stops = (np.concatenate([pieces[i] for pieces in schedules]) for i in (0, 1))
    vectors = aligned_zeros(coeffs.shape[1] + 4, size // WIDTH).reshape(-1, size)
    state = vectors[0].view(complex)[: initial.size].reshape(initial.shape)
    state[:] = initial

    is_compiled = not isinstance(operators, list)
    run = advance if is_compiled else advance.py_func
    max_steps = 1 + 2**22 // (size + sum(array.size for array in operators)) if is_compiled else 1
    pieces = Pieces(starts, stops, coeffs)
    problem = operators, np.maximum(norms, 1e-200), pieces, new_workspace(pieces, firsts[:-1])
    t, final = 0.0, float(times[-1])
    with progress_bar(100, "Evolving", progress) as bar:
        for i, stop in enumerate(times.tolist()):
            while t < stop:  # the kernel returns now and then, for the bar and for Ctrl-C
                t, step = run(*problem, vectors, t, step, stop, tolerance / 4 / final, max_steps)
                if t + step == t:
                    raise RuntimeError(f"H(t) is too large at t = {t:g} for a step to resolve.")
                bar.update(int(100 * t / final) - bar.n)
            out[i] = state
