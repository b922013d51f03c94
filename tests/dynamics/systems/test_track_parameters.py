"""Qiskit parameters in the angles, axes and timing of a track, and gradients by them."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from qiskit.circuit import Parameter, ParameterVector
from qiskit.circuit.library import HGate
from qiskit.quantum_info import Operator, SparsePauliOp, Statevector, SuperOp, random_density_matrix

from qiskit_adiabatic import (
    ConstantSpeed,
    Counterdiabatic,
    Resonant,
    SmoothRamp,
    Track,
    control_fields,
    evolve,
    optimize_schedule,
    peak_field,
    propagator,
    required_g,
    value_and_gradient,
)

a, b, g, tilt = map(Parameter, ["a", "b", "g", "tilt"])
LOWERING = np.array([[0, 1], [0, 0]])


def one_qubit(a, b, tilt):
    vector = [np.sin(tilt), np.cos(tilt), 0.3]
    return Track([0.2, 0, -1], [(vector, a), ("X", 0.7), ("Y", a * b - 1)])


def two_qubits(a, b, tilt):
    pair = SparsePauliOp(["XY", "ZI"], np.array([1 + tilt, tilt * b]))
    return Track(None, [("Y", a, [1]), (pair, b**2, [1, 0]), ([tilt, 1, 0], 0.4, [0])])


@pytest.mark.parametrize("make", [one_qubit, two_qubits])
@pytest.mark.parametrize("kind", [ConstantSpeed, SmoothRamp, Counterdiabatic])
@pytest.mark.parametrize("is_open", [False, True])
def test_a_batch_of_values_is_the_tracks_made_from_numbers(make, kind, is_open):
    table, speeds = np.random.default_rng(0).uniform(0.5, 1.5, (3, 3)), [1.0, 3.0, 2.0]
    track = make(a, b, tilt)
    assert track.parameters == (a, b, tilt)
    batch, timing = track.assign_parameters(table), kind(2 * g).assign_parameters({g: speeds})
    jumps = [("Z" * track.num_qubits, 0.05)] if is_open else []
    for options in {}, {"num_points": 3}:
        result = evolve(batch, timing, jump_operators=jumps, **options)
        single = evolve(make(*table[1]), kind(6.0), jump_operators=jumps, **options)
        assert_allclose(result.states[1], single.states, atol=1e-8)
        assert_allclose(result.fidelities[1], single.fidelities, atol=1e-8)
    assert peak_field(batch, timing)[1] == pytest.approx(peak_field(make(*table[1]), kind(6.0)))


def test_values_can_be_assigned_in_stages_and_by_name():
    track = one_qubit(a, b, tilt).assign_parameters({"a": [0.1, 0.2]})
    assert (track.parameters, track.shape) == ((b, tilt), (2,))
    track = pickle.loads(pickle.dumps(track))[1].assign_parameters({b: 3, tilt: 0.5})
    assert Operator(track.to_circuit()) == Operator(one_qubit(0.2, 3, 0.5).to_circuit())


def test_a_vector_of_parameters_is_an_axis():
    axis = ParameterVector("m", 3)
    track = Track("-Z", [(axis, 1.0)]).assign_parameters({axis: [[0, 1, 0], [0, 0, 1]]})
    assert_allclose(evolve(track, Resonant(0.9)).expectation("Z"), [np.cos(1), 1])
    assert required_g(track, 0.99) == pytest.approx(required_g(track[0], 0.99), rel=0.05)


def test_one_track_with_many_values_of_g():
    track = one_qubit(1, 2, 3)
    scan = evolve(track, ConstantSpeed([2, 5]))
    assert scan.fidelity[1] == pytest.approx(evolve(track, ConstantSpeed(5)).fidelity)
    assert [fields.duration for fields in control_fields(track, ConstantSpeed([2, 5]))] == [
        pytest.approx(duration) for duration in scan.duration
    ]


GRADIENT_CASES = [
    (one_qubit, ConstantSpeed(g)),
    (one_qubit, SmoothRamp(g**2)),
    (one_qubit, Counterdiabatic(g + a)),
    (one_qubit, Resonant(g / 2)),
    (two_qubits, ConstantSpeed(g)),
    (two_qubits, SmoothRamp(g)),
]


@pytest.mark.parametrize(("make", "timing"), GRADIENT_CASES)
@pytest.mark.parametrize("setting", ["pure", "mixed", "open"])
def test_gradients_agree_with_central_differences_of_evolve(make, timing, setting):
    track, values = make(a, b, tilt), np.array([0.9, 1.4, 1.7, 0.4])
    options = {"tolerance": 1e-11}
    if setting == "mixed":
        options["initial_state"] = random_density_matrix(track.dim, seed=0)
    if setting == "open":
        options["jump_operators"] = [(np.kron(np.eye(track.dim // 2), LOWERING), 0.1)]
    rows = dict(
        zip([a, b, g, tilt], (values + 1e-5 * np.kron(np.eye(4), [[1], [-1]])).T, strict=True)
    )
    bound = [
        each.assign_parameters({p: rows[p] for p in each.parameters}) for each in (track, timing)
    ]
    moved, observable = evolve(*bound, **options), "X" * track.num_qubits
    for figure, around in (observable, moved.expectation(observable)), ("fidelity", moved.fidelity):
        value, gradient = value_and_gradient(track, figure, values, timing, **options)
        assert value == pytest.approx(around.mean(), abs=1e-8)
        assert_allclose(gradient, (around[::2] - around[1::2]) / 2e-5, atol=1e-6)


@pytest.mark.parametrize("timing", [ConstantSpeed(2), SmoothRamp(2), Counterdiabatic(1)])
def test_the_propagator_of_a_track_is_that_of_its_fields(timing):
    track = two_qubits(0.9, 1.4, 0.4)
    fields = control_fields(track, timing)
    assert_allclose(propagator(track, timing).data, propagator(fields).data, atol=1e-8)
    channel = propagator(track, timing, jump_operators=[("XZ", 0.1)])
    assert isinstance(channel, SuperOp)
    assert_allclose(channel.data, propagator(fields, jump_operators=[("XZ", 0.1)]).data, atol=1e-7)


def test_a_track_is_optimised_towards_a_state_and_a_gate():
    angles = ParameterVector("angle", 4)
    track = Track("-Z", zip("YXYZ", angles, strict=True))
    for target in Statevector.from_label("r"), HGate():
        options = {"target": target, "initial_values": [0.5, 1, 1.5, 1]}
        assert optimize_schedule(track, timing=ConstantSpeed(1), **options).fidelity > 1 - 1e-7


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: evolve(one_qubit(a, 1, 1), ConstantSpeed(1)), r"free parameters \(a\)"),
        (lambda: evolve(one_qubit(1, 1, 1), ConstantSpeed(g)), r"free parameters \(g\)"),
        (lambda: one_qubit(a, 1, 1).to_circuit(), "assign_parameters"),
        (lambda: one_qubit(a, 1, 1).assign_parameters({b: 1}), "not a free parameter"),
        (lambda: Track("Z", [("X", [1, 2]), ("Y", a)]).assign_parameters({a: [1, 2, 3]}), "length"),
        (lambda: Track("Z", [("X", a.log())]).assign_parameters([-1]), "must be finite"),
        (lambda: Track("Z", [([[a, 0], [0, 1]], 1)]), "SparsePauliOp or a Gell-Mann vector"),
        (lambda: ConstantSpeed(g).assign_parameters({g: [1, -1]}), "g must be positive"),
        (lambda: Resonant([0.5, 1]), "below 1"),
        (lambda: evolve(Track("Z", [("X", [1, 2])]), ConstantSpeed([1, 2, 3])), "timing has 3"),
        (lambda: value_and_gradient(one_qubit(1, 1, 1), "Z", [-1], ConstantSpeed(g)), "positive"),
        (
            lambda: value_and_gradient(
                one_qubit(a, 1, 1), "Z", [1], ConstantSpeed(1), jump_operators=[("Z", np.exp)]
            ),
            "constant rates",
        ),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


@pytest.mark.parametrize("timing", [ConstantSpeed(g), SmoothRamp(g / 4), Counterdiabatic(g)])
def test_wide_pauli_tracks_have_the_gradients_of_their_matrices(timing):
    """Pauli strings on six qubits take a path of their own, which matrices do not."""
    rng, angles = np.random.default_rng(0), ParameterVector("angle", 7)
    labels = ["Y", "XZY", "ZZ", "YY", "II", "X", "YYY"]
    axes = [SparsePauliOp(label, rng.normal()) for label in labels]
    places = [rng.permutation(4)[: len(label)] for label in labels]
    hamiltonian = np.diag(rng.uniform(0, 3, 64))
    free, dense = (
        Track(hamiltonian, zip(map(convert, axes), angles, places, strict=True))
        for convert in (SparsePauliOp, SparsePauliOp.to_matrix)
    )
    values = rng.uniform(0.5, 2, (2, 8)) * [1, -1, 1, 1, 1, 0, -1, 1]
    for figure in SparsePauliOp(["IIIIXY", "IIZZIX", "IIIZII"]), "fidelity":
        ours, expected = (
            value_and_gradient(each, figure, values, timing) for each in (free, dense)
        )
        assert_allclose(ours[0], expected[0], atol=1e-8)
        assert_allclose(ours[1], expected[1], atol=1e-7)
