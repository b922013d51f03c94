"""Circuits, operators and sizes that users bring to the gate, the network and the circuit fit."""

import numpy as np
import pytest
from qiskit import QuantumCircuit, transpile
from qiskit.circuit import Parameter
from qiskit.circuit.library import efficient_su2
from qiskit.quantum_info import (
    Operator,
    PauliList,
    SparseObservable,
    SparsePauliOp,
    Statevector,
    random_statevector,
)
from qiskit.transpiler import CouplingMap, TranspilerError
from scipy.linalg import expm

from qiskit_adiabatic import AdjointQNN, HamiltonianRotationGate, reuploading_circuit
from qiskit_adiabatic.algebra import as_hermitian
from qiskit_adiabatic.thermal import fit_circuit_qvi

ANGLE = Parameter("a")


@pytest.mark.parametrize("state", [random_statevector(4, seed=0), "+r", 2])
def test_a_leading_initialize_or_reset_prepares_its_state(state):
    circuit = QuantumCircuit(3)
    circuit.reset([0, 1])
    circuit.ry(ANGLE, 1)
    circuit.initialize(state, [2, 0])
    circuit.cx(1, 0)
    labels = ["ZIZ", "XXY", "IZY", "XIZ"]
    qnn = AdjointQNN(circuit=circuit, observables=PauliList(labels), weight_params=[ANGLE])
    final = Statevector(circuit.assign_parameters([0.7]))
    expected = [final.expectation_value(SparsePauliOp(label)) for label in labels]
    np.testing.assert_allclose(qnn.forward(None, [0.7])[0], expected, atol=1e-12)
    assert "initialize" in circuit.count_ops()
    circuit.initialize("0", 1)
    with pytest.raises(ValueError, match="must be unitary"):
        AdjointQNN(circuit=circuit, weight_params=[ANGLE])


def test_the_idle_qubits_of_a_large_device_cost_nothing():
    circuit = efficient_su2(3, entanglement="full")
    line = CouplingMap.from_line(127)
    placed = transpile(circuit, coupling_map=line, initial_layout=[72, 70, 71], seed_transpiler=0)
    weights, values = circuit.parameters, np.linspace(0, 3, circuit.num_parameters)
    small = SparsePauliOp(["IXZ", "YIZ"], [1, 0.5])
    idle_z, idle_x = (SparsePauliOp.from_sparse_list([(p, [5], 1)], 127) for p in "ZX")
    wide = small.apply_layout(placed.layout)
    observables = [wide, wide @ idle_z, idle_z, wide @ idle_x]
    qnn = AdjointQNN(circuit=placed, observables=observables, weight_params=weights)
    outputs, _, gradients = qnn.forward_backward(None, values)
    mean = Statevector(circuit.assign_parameters(values)).expectation_value(small)
    np.testing.assert_allclose(outputs[0], [mean, mean, 1, 0], atol=1e-12)
    slopes = AdjointQNN(circuit=circuit, observables=small, weight_params=weights)
    expected = np.c_[[1, 1, 0, 0]] * slopes.backward(None, values)[1]
    np.testing.assert_allclose(gradients, expected, atol=1e-12)
    with pytest.raises(ValueError, match="apply_layout"):
        AdjointQNN(circuit=placed, observables=small, weight_params=weights)
    with pytest.raises(ValueError, match="weights must have 24 values, got 3"):
        qnn.forward(None, [1, 2, 3])


@pytest.mark.parametrize("unit", [1e-24, 1e20])
def test_an_axis_in_extreme_units_is_exact_or_refused(unit):
    axis = SparsePauliOp(["XY", "ZI", "IY"], [1, 0.5, 2])
    circuit = QuantumCircuit(2)
    circuit.append(HamiltonianRotationGate(unit * axis, ANGLE), [0, 1])
    actual = Operator(circuit.assign_parameters([0.7 / unit]).decompose()).data
    np.testing.assert_allclose(actual, expm(-0.35j * axis.to_matrix()), atol=1e-12)
    with pytest.raises(ValueError, match="Bind theta first"):
        _ = circuit.data[0].operation.definition
    with pytest.raises(TranspilerError):
        transpile(circuit, basis_gates=["rz", "sx", "cx"])


@pytest.mark.parametrize("last", ["ZZIIIYI", "IIIIIIZ"])
def test_the_matrix_of_a_wide_sum_whose_terms_commute_or_not(last):
    axis = SparsePauliOp(["XXIIIYX", "IIZIIII", "IIIIIII", last], [1, 0.5, 0.3, -2])
    actual = HamiltonianRotationGate(axis, 0.7).to_matrix()
    np.testing.assert_allclose(actual, expm(-0.35j * axis.to_matrix()), atol=1e-12)


def test_a_changed_operator_is_read_anew():
    axis = SparsePauliOp(["X", "Z"], [1, 2])
    first = as_hermitian(axis)
    axis.coeffs[0] = 3
    np.testing.assert_array_equal(as_hermitian(axis).matrix, [[2, 3], [3, -2]])
    np.testing.assert_array_equal(first.matrix, [[2, 1], [1, -2]])


@pytest.mark.parametrize(
    "call",
    [
        lambda: HamiltonianRotationGate(SparseObservable("0+" * 15), 1.0),
        lambda: reuploading_circuit(10**6, 1000),
        lambda: fit_circuit_qvi([1, 0, 1], 1.0, num_layers=10**7),
    ],
)
def test_oversized_jobs_are_refused(call):
    with pytest.raises(ValueError, match="above the limit"):
        call()


@pytest.mark.parametrize("labels", [["Z"], ["ZZ", "XI", "IX"], ["XXI", "IXX", "ZZI", "IZZ"]])
def test_a_circuit_fit_at_zero_temperature_gives_the_ground_space(labels):
    operator = SparsePauliOp(labels)
    state = fit_circuit_qvi(operator, 0, seed=0)
    energies, vectors = np.linalg.eigh(operator.to_matrix())
    ground = vectors[:, energies < energies[0] + 1e-9]
    expected = ground @ ground.conj().T / ground.shape[1]
    np.testing.assert_allclose(state.density_matrix().data, expected, atol=1e-4)
    assert state.free_energy == pytest.approx(energies[0], abs=1e-6) and state.excess < 1e-6
