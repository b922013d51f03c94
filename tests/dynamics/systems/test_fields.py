"""The fields that run a track, and runs with a static error in them."""

import contextlib

import numpy as np
import pytest
from numpy.testing import assert_allclose
from qiskit.quantum_info import SparsePauliOp, random_hermitian

import qiskit_adiabatic
from qiskit_adiabatic import (
    ConstantSpeed,
    Counterdiabatic,
    SmoothRamp,
    Track,
    control_fields,
    evolve,
)


class DrivenRamp(SmoothRamp):
    counterdiabatic = True


def random_track(dim, angles=(1.3, -0.8)):
    hamiltonian, *axes = (random_hermitian(dim, seed=seed).data / dim**0.5 for seed in range(3))
    return Track(hamiltonian, zip(axes, angles, strict=True))


@pytest.mark.parametrize("dim", [2, 3])
def test_a_counterdiabatic_ramp_stays_in_the_ground_state(dim):
    track, timing = random_track(dim), DrivenRamp(0.3)
    assert_allclose(evolve(track, timing, method="ode", num_points=9).fidelities, 1, atol=1e-8)
    assert_allclose(evolve(control_fields(track, timing), num_points=9).fidelities, 1, atol=1e-8)
    noiseless = evolve(track, timing, jump_operators=[np.zeros((dim, dim))])
    assert noiseless.fidelity == pytest.approx(1, abs=1e-8)


def test_the_fields_of_a_batch_run_as_the_batch_does():
    batch, timing = random_track(4, ([1.0, 0.0, -2.0], [0.5, 0.0, 0.1])), SmoothRamp(2)
    start = batch.hamiltonian.eigh[1][:, 0]
    states = [run.states[0] for run in evolve(control_fields(batch, timing), initial_state=start)]
    assert_allclose(states, evolve(batch, timing).final_state, atol=1e-8)


def test_wide_tracks_list_only_the_fields_that_they_use():
    track = Track(None, [("Y", 1.0, [6]), ("ZZ", 0.5, [6, 0])])
    fields = control_fields(track, ConstantSpeed(2))
    assert len(fields.operators) == 10  # the identity, seven Z, and then X and YZ
    turned = track.rotations[0].matrix(128)
    expected = SparsePauliOp(["XIIIIII", "ZIIIIII"], [-np.sin(0.5), 1 - np.cos(0.5)]).to_matrix()
    assert_allclose(turned, SparsePauliOp("YIIIIII").to_matrix())
    assert_allclose(fields.matrices(1.0) - track.hamiltonian.matrix, expected, atol=1e-12)


@pytest.mark.parametrize(
    "timing",
    [
        ConstantSpeed(0.3),
        Counterdiabatic(0.3),
        DrivenRamp(0.3),
        DrivenRamp(1, lambda s: 4 * s - 1.5),
    ],
)
def test_the_peak_field_is_the_largest_along_the_run(timing):
    track = random_track(3)
    fields = control_fields(track, timing)
    times = np.union1d(np.linspace(0, fields.duration, 2001), fields.breakpoints - 1e-9)
    spreads = np.ptp(np.linalg.eigvalsh(fields.matrices(times)), axis=1)
    assert qiskit_adiabatic.peak_field(track, timing) == pytest.approx(spreads.max() / 2, rel=2e-3)


@pytest.mark.parametrize("jumps", [[], [("X", 0.05)]])
@pytest.mark.parametrize("method", ["auto", "taylor", "ode"])
def test_a_perturbation_is_a_static_term_of_the_fields(method, jumps):
    track, timing, detuning = random_track(2), SmoothRamp(3), SparsePauliOp("Z", 0.1)
    ours = evolve(track, timing, perturbation=detuning, jump_operators=jumps, method=method)
    start = np.outer(track.hamiltonian.eigh[1][:, 0], track.hamiltonian.eigh[1][:, 0].conj())
    fields = control_fields(track, timing) + detuning
    assert_allclose(
        ours.states, evolve(fields, initial_state=start, jump_operators=jumps).states, atol=1e-8
    )


def test_a_ramp_shape_that_reduces_over_a_list():
    for_numbers = SmoothRamp(2, lambda s: s * np.max([np.sin(3 * s), np.cos(3 * s)]))
    for_arrays = SmoothRamp(2, lambda s: s * np.maximum(np.sin(3 * s), np.cos(3 * s)))
    states = [evolve(random_track(2), timing).states for timing in (for_numbers, for_arrays)]
    assert_allclose(*states, atol=1e-8)


def test_later_changes_to_the_inputs_reach_no_track_or_timing():
    angles, axis, power = np.array([1.0, 2.0]), SparsePauliOp("Y"), [1]
    track, timing = Track("-Z", [(axis, angles)]), SmoothRamp(2, lambda s: s ** power[0])
    before = evolve(track, timing).states
    angles[0], power[0] = 5, 3
    axis.coeffs *= 2
    for array in track.angles, track[[0]].angles, track.rotations[0].axis.matrix:
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 0
    assert_allclose(evolve(track, timing).states, before, atol=0)


def test_changing_a_tracks_axis_reaches_no_other_track():
    with contextlib.suppress(ValueError):
        Track("-Z", [("X", 1.0)]).rotations[0].axis.data.coeffs *= 2
    assert_allclose(Track("-Z", [("X", 1.0)]).rotations[0].axis.paulis.coeffs, 1)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: control_fields(Track(None, [("X", 1, [8])]), ConstantSpeed(1)), "limit of 256"),
        (lambda: control_fields(Track(np.eye(33), []), ConstantSpeed(1)), "limit of 32"),
        (lambda: control_fields(Track(None, [("X", 1e12)]), ConstantSpeed(1)), "smaller angles"),
        (lambda: evolve(random_track(2), ConstantSpeed(1), perturbation="ZZ"), "must have 2"),
        (lambda: evolve(random_track(2), ConstantSpeed(1e12), method="ode"), "above the limit"),
        (lambda: evolve(random_track(2), ConstantSpeed(1e12), perturbation="Z"), "above the limit"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
