import copy
import io
import itertools
import pickle

import numpy as np
import pytest
from qiskit import QuantumCircuit, qasm2, qasm3, qpy, transpile
from qiskit.circuit import Parameter
from qiskit.circuit.library import RXGate, RYGate, RZGate, RZZGate, UnitaryGate
from qiskit.primitives import StatevectorEstimator
from qiskit.quantum_info import Operator, SparsePauliOp, Statevector, random_hermitian
from qiskit_aer import AerSimulator
from qiskit_machine_learning.gradients import LinCombEstimatorGradient, ParamShiftEstimatorGradient
from scipy.linalg import expm

from qiskit_adiabatic.algebra import as_hermitian
from qiskit_adiabatic.circuit import HamiltonianRotationGate as Rotation

T = Parameter("t")
AXES = {f"random{dim}": random_hermitian(dim, seed=dim).data for dim in (2, 3, 4, 5, 8)} | {
    "x+z": SparsePauliOp(["X", "Z"]),
    "commuting": SparsePauliOp(["XYZ", "YXZ", "IIZ", "III"], [0.3, -1, 2, 0.7]),
    "groups": SparsePauliOp(["IIX", "IIZ", "XYI", "ZYI", "IYI"], [1, 0.5, -1, 0.2, 3]),
    "small term": np.diag([1, 0, 0, -1]) + 1e-6 * np.diag([1, -1, 1, -1]),
    "zero": np.zeros((2, 2)),
    "identity": "II",
}
every_axis = pytest.mark.parametrize("axis", AXES.values(), ids=AXES)


def expected(axis, theta):
    axis = as_hermitian(axis)
    return expm(-0.5j * theta * np.pad(axis.matrix, (0, 2**axis.num_qubits - axis.dim)))


def holding(*gates):
    circuit = QuantumCircuit(gates[0].num_qubits)
    for gate in gates:
        circuit.append(gate, circuit.qubits)
    return circuit


def assert_matrix(operation, matrix):
    np.testing.assert_allclose(Operator(operation).data, matrix, rtol=0, atol=1e-9)


@pytest.mark.parametrize("gate", [RXGate, RYGate, RZGate, RZZGate])
def test_pauli_axes_give_the_standard_gates(gate):
    assert_matrix(Rotation(gate(0).name[1:].upper(), 0.7), gate(0.7).to_matrix())


@every_axis
def test_matrix_definition_transpiled_forms_and_aer_agree(axis):
    exact = expected(axis, 1.3)
    assert_matrix(Rotation(axis, 1.3), exact)
    assert_matrix(Rotation(axis, 1.3).definition, exact)
    for level in range(4):
        for theta in 1.3, T:
            circuit = holding(Rotation(axis, theta))
            out = transpile(circuit, basis_gates=["rz", "sx", "cx"], optimization_level=level)
            out = out.assign_parameters({T: 1.3}, strict=False)
            assert_matrix(Operator.from_circuit(out), exact)
    aer = AerSimulator(method="unitary")
    circuit = holding(Rotation(axis, 1.3))
    circuit.save_unitary()
    assert_matrix(aer.run(transpile(circuit, aer)).result().get_unitary(), exact)


@every_axis
@pytest.mark.parametrize("gradient", [ParamShiftEstimatorGradient, LinCombEstimatorGradient])
def test_stock_gradients(axis, gradient):
    gate = Rotation(axis, 2 * T)
    start = QuantumCircuit(gate.num_qubits)
    start.ry(0.4, start.qubits)
    z = SparsePauliOp("Z" * gate.num_qubits)
    job = gradient(StatevectorEstimator()).run([start.compose(holding(gate))], [z], [[0.3]])
    low, high = (
        Statevector(start).evolve(expected(axis, 0.6 + h)).expectation_value(z).real
        for h in (-1e-5, 1e-5)
    )
    assert job.result().gradients[0][0] == pytest.approx((high - low) / 1e-5, abs=1e-7)


def test_two_axes_do_not_share_a_cached_gradient():
    gradient = ParamShiftEstimatorGradient(StatevectorEstimator())
    circuits = [holding(Rotation(axis, T)) for axis in "XZ"]
    result = gradient.run(circuits, [SparsePauliOp("Z")] * 2, [[0.3]] * 2).result()
    np.testing.assert_allclose(result.gradients, [[-np.sin(0.3)], [0]], atol=1e-12)


def test_names_are_stable_and_equality_follows_axis_and_angle():
    gate = Rotation([1, 0, 1], 0.5)
    assert gate.name == "hrot_32f6c267e2d3d51c"
    assert gate == Rotation(SparsePauliOp(["Z", "X"]), 0.5) == Rotation([[1, 1], [1, -1]], 0.5)
    assert Rotation([1, 0, 1.001], 0.5) != gate != Rotation([1, 0, 1], 0.6)
    assert gate == copy.deepcopy(gate) == gate.copy() == pickle.loads(pickle.dumps(gate))


@pytest.mark.parametrize("controls", [0, 1])
def test_binding_and_setting_params_refresh_the_definition(controls):
    axis = AXES["random3"]
    gate = Rotation(axis, T).control(controls)
    exact = Operator(Rotation(axis, 0.9).control(controls)).data
    assert gate.definition.parameters[0] == T
    bound = holding(gate).assign_parameters([0.9])
    assert_matrix(bound, exact)
    assert_matrix(bound.decompose(), exact)
    gate.params = [0.9]
    assert_matrix(gate.definition, exact)


def test_power_inverse_and_reverse_ops():
    axis = AXES["random4"]
    gate = Rotation(axis, 9.0)
    assert gate.power(0.5) == Rotation(axis, 4.5)
    assert gate.inverse() == gate.inverse(annotated=True) == Rotation(axis, -9.0)
    assert gate.definition is not None
    assert_matrix(gate.reverse_ops().definition, expected(axis, 9.0))


@every_axis
@pytest.mark.parametrize(("count", "state"), [(1, 1), (2, 2)])
@pytest.mark.parametrize("annotated", [None, True])
def test_control(axis, count, state, annotated):
    circuit = holding(Rotation(axis, T).control(count, ctrl_state=state, annotated=annotated))
    exact = Operator(UnitaryGate(expected(axis, 0.8)).control(count, None, state, annotated=True))
    assert_matrix(circuit.assign_parameters([0.8]), exact.data)
    assert_matrix(circuit.inverse().assign_parameters([-0.8]), exact.data)


@pytest.mark.parametrize("controls", [0, 1])
def test_qpy_and_openqasm_round_trips(controls):
    u = Parameter("u")
    angles = [2 * T, T * u + 1, 0.4]
    circuit = holding(*(Rotation(AXES["random3"], a).control(controls) for a in angles))
    bound = circuit.assign_parameters([0.3, 0.5])
    file = io.BytesIO()
    qpy.dump(circuit, file)
    file.seek(0)
    assert_matrix(qpy.load(file)[0].assign_parameters([0.3, 0.5]), Operator(bound).data)
    assert Operator(qasm3.loads(qasm3.dumps(circuit)).assign_parameters([0.3, 0.5])).equiv(bound)
    legacy = qasm2.LEGACY_CUSTOM_INSTRUCTIONS
    assert Operator(qasm2.loads(qasm2.dumps(bound), custom_instructions=legacy)).equiv(bound)


def test_drawings_show_the_axis():
    circuit = holding(Rotation([1, 0, -0.5], T))
    assert "R[X-0.5Z](t)" in str(circuit.draw("text"))
    assert any("X-0.5Z" in text.get_text() for text in circuit.draw("mpl").axes[0].texts)


def test_thirty_qubits_need_no_matrix():
    chain = SparsePauliOp.from_sparse_list([("ZZ", [i, i + 1], 1) for i in range(29)], 30)
    circuit = transpile(holding(Rotation(chain, T)), basis_gates=["rz", "sx", "cx"])
    assert circuit.count_ops()["cx"] == 58


@pytest.mark.parametrize("theta", [np.nan, 1j, "a", [1, 2]])
def test_bad_angles_are_named(theta):
    with pytest.raises((TypeError, ValueError), match="theta"):
        Rotation("X", theta)


def unrolled(gate, level=1):
    return transpile(holding(gate), basis_gates=["rz", "sx", "cx"], optimization_level=level)


@pytest.mark.parametrize("controls", [2, 3])
def test_a_controlled_phase_survives_openqasm(controls):
    circuit = holding(Rotation(np.diag([0, 1.0]), 0.8).control(controls))
    exact = np.diag(np.r_[np.ones(2 ** (controls + 1) - 1), np.exp(-0.4j)])
    legacy = qasm2.LEGACY_CUSTOM_INSTRUCTIONS
    assert Operator(qasm2.loads(qasm2.dumps(circuit), custom_instructions=legacy)).equiv(exact)
    assert Operator(qasm3.loads(qasm3.dumps(circuit))).equiv(exact)


@pytest.mark.parametrize("theta", [0.5, T])
@pytest.mark.parametrize(("count", "state"), [(1, 0), (2, 1)])
def test_open_controls_survive_qpy(theta, count, state):
    file = io.BytesIO()
    qpy.dump(holding(Rotation("X", theta).control(count, ctrl_state=state)), file)
    file.seek(0)
    loaded = qpy.load(file)[0].assign_parameters({T: 0.5}, strict=False)
    assert_matrix(loaded, Operator(RXGate(0.5).control(count, None, state, annotated=True)).data)


@pytest.mark.parametrize(
    "labels", [["ZI", "XX", "IZ"], ["ZII", "XXX", "IZZ"], ["ZIIZ", "XXYI", "IZII"]]
)
@pytest.mark.parametrize("small", [1e-4, 1e-7])
@pytest.mark.parametrize("theta", [2.0, T])
def test_a_weak_coupling_is_not_rounded_away(labels, small, theta):
    axis = SparsePauliOp(labels, [1, small, 0.5])
    for level in 0, 1:
        circuit = unrolled(Rotation(axis, theta), level).assign_parameters({T: 2}, strict=False)
        assert_matrix(circuit, expected(axis, 2))


@pytest.mark.parametrize("count", [2, 3])
def test_commuting_terms_on_one_pair_take_one_cx_each(count):
    for first, second in itertools.product(itertools.permutations("XYZ"), repeat=2):
        labels = [a + b for a, b in zip(first, second, strict=True)][:count]
        axis = SparsePauliOp(labels, [0.3, -1, 2][:count])
        definition = Rotation(axis, T).definition
        assert definition.count_ops()["cx"] == count
        assert_matrix(definition.assign_parameters([0.7]), expected(axis, 0.7))


def test_an_axis_cannot_be_changed_through_its_gate():
    with pytest.raises(ValueError, match="read-only"):
        Rotation("Z", 0.5).axis.paulis.coeffs *= 2
    assert_matrix(Rotation("Z", 0.5).definition, RZGate(0.5).to_matrix())
