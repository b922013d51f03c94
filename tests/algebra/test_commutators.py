import numpy as np
import pytest
from numpy.testing import assert_allclose
from qiskit.quantum_info import SparsePauliOp, random_pauli_list

from qiskit_adiabatic.algebra.commutators import commutator_times_i


@pytest.mark.parametrize("size", [1, 3, 20])
def test_the_commutator_of_sums_is_that_of_their_matrices(size):
    weights = np.random.default_rng(size).normal(size=size)
    first, second = (SparsePauliOp(random_pauli_list(3, size, seed), weights) for seed in (1, 2))
    a, b = first.to_matrix(), second.to_matrix()
    assert_allclose(commutator_times_i(first, second).to_matrix(), 1j * (a @ b - b @ a), atol=1e-12)
