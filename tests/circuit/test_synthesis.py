import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.quantum_info import Operator, random_hermitian, random_unitary
from scipy.linalg import expm
from scipy.stats import special_ortho_group

from qiskit_adiabatic.circuit.synthesis import append_unitary


def count_cx(matrix):
    """Check the circuit of a matrix, and count its CX gates."""
    circuit = QuantumCircuit(len(matrix).bit_length() - 1)
    append_unitary(circuit, matrix, range(circuit.num_qubits))
    np.testing.assert_allclose(Operator(circuit).data, matrix, rtol=0, atol=1e-11)
    assert {item.name for item in circuit.data if len(item.qubits) > 1} <= {"cx"}
    return circuit.count_ops().get("cx", 0)


@pytest.mark.parametrize(("width", "most"), [(1, 0), (2, 3), (3, 20), (4, 100), (5, 450)])
def test_random_unitaries(width, most):
    assert count_cx(random_unitary(2**width, seed=width).data) <= most


@pytest.mark.parametrize("width", [2, 3, 4])
@pytest.mark.parametrize("distance", [0, 1e-13, 1e-9, 1e-5])
def test_matrices_near_permutations(width, distance):
    nudge = expm(1j * distance * random_hermitian(2**width, seed=0).data)
    count_cx(nudge)
    count_cx(np.random.default_rng(width).permutation(nudge))


def test_real_rotations_take_two_cx_and_products_none():
    for seed in range(100):
        assert count_cx(special_ortho_group.rvs(4, random_state=seed)) == 2
    assert count_cx(np.kron(*(random_unitary(2, seed=seed).data for seed in (0, 1)))) == 0
