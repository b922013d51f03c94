"""The adiabatic master equation written out plainly, and random problems for it."""

import numpy as np
from scipy.integrate import solve_ivp

from qiskit_adiabatic import TimeDependentHamiltonian
from qiskit_adiabatic.annealing import ising, transverse_field


def spin_glass(n, duration, seed=0, **options):
    rng = np.random.default_rng(seed)
    problem = ising(rng.normal(0, 0.3, n), np.triu(rng.normal(size=(n, n)), 1) / n**0.5)
    return TimeDependentHamiltonian.annealing(transverse_field(n), problem, duration, **options)


def z_on_each(n):
    return np.array([np.diag(1.0 - 2 * (np.arange(2**n) >> qubit & 1)) for qubit in range(n)])


def slope(hamiltonian, couplings, rate, shift, rho):
    """Build every jump operator from the projectors on the levels."""
    energies, vectors = np.linalg.eigh(hamiltonian)
    gaps = energies - energies[:, None]
    ascending = np.sort(gaps.ravel())
    tie = 1e-10 * ascending[-1]
    frequencies = ascending[np.append(True, np.diff(ascending) > tie)]
    groups = frequencies.searchsorted(gaps, "right") - 1
    masks = groups == np.arange(len(frequencies))[:, None, None, None]
    elements = vectors.conj().T @ couplings @ vectors
    jumps = vectors @ (masks * elements) @ vectors.conj().T
    adjoints = jumps.conj().swapaxes(-1, -2)
    squares = (adjoints @ jumps).sum(axis=1)
    total = hamiltonian + np.tensordot(shift(frequencies), squares, 1)
    decay = np.tensordot(rate(frequencies), squares, 1)
    refill = np.tensordot(rate(frequencies), (jumps @ rho @ adjoints).sum(axis=1), 1)
    return -1j * (total @ rho - rho @ total) + refill - (decay @ rho + rho @ decay) / 2


def integrate(sweep, couplings, bath, state, times, tolerance=1e-10):
    """Return the density matrices at these times, by DOP853 in the laboratory's basis."""
    shift = bath._shift_function(50)
    rho = np.outer(state, state.conj()).astype(complex)

    def derivative(t, flat):
        matrix = sweep.matrices(t)
        return slope(matrix, couplings, bath.rate, shift, flat.reshape(rho.shape)).ravel()

    span = (sweep.start, times[-1])
    run = solve_ivp(derivative, span, rho.ravel(), "DOP853", times, rtol=tolerance, atol=tolerance)
    return run.y.T.reshape(-1, *rho.shape)
