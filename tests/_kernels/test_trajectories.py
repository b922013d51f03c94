import numpy as np
import pytest
from scipy.linalg import expm

from qiskit_adiabatic import TimeDependentHamiltonian, evolve

LOWER = np.array([[0, 1], [0, 0]])


def test_each_trajectory_is_the_product_of_its_steps_and_jumps():
    """Replay the recorded jumps with matrix exponentials."""
    hamiltonian, jumps = np.array([[0.3, 1], [1, 0]]), [0.7 * LOWER, np.diag([0.5, 0.1j])]
    drift = hamiltonian - 0.5j * sum(jump.conj().T @ jump for jump in jumps)
    still = TimeDependentHamiltonian([hamiltonian], 6, start=2)
    result = evolve(still, initial_state="1", jump_operators=jumps, num_trajectories=20, seed=1)
    for number, found in enumerate(result.trajectories[:, -1]):
        state, now = np.array([0, 1]), 2
        for _, time, operator in result.jumps[result.jumps["trajectory"] == number]:
            state, now = jumps[operator] @ expm(-1j * drift * (time - now)) @ state, time
        state = expm(-1j * drift * (8 - now)) @ state
        assert abs(np.vdot(state, found)) / np.linalg.norm(state) == pytest.approx(1, abs=1e-10)
