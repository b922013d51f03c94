"""Instantaneous levels and populations."""

import pickle

import numpy as np
import pytest
from qiskit.quantum_info import SparsePauliOp

from qiskit_adiabatic import ConstantSpeed, Counterdiabatic, SmoothRamp, Track
from qiskit_adiabatic.dynamics import TimeDependentHamiltonian as Sweep
from qiskit_adiabatic.dynamics import evolve, minimum_gap, spectrum
from qiskit_adiabatic.thermal import fit_qvi, gibbs_state

X, Z = SparsePauliOp("X"), SparsePauliOp("Z")


def ising_sweep(n, duration=5):
    field = SparsePauliOp.from_sparse_list([("X", [i], -1) for i in range(n)], n)
    bonds = SparsePauliOp.from_sparse_list([("ZZ", [i, i + 1], -1) for i in range(n - 1)], n)
    return Sweep.annealing(field, bonds, duration)


def modes(n, s):
    """Return the chain's free-fermion energies, ascending."""
    return 2 * np.linalg.svd((1 - s) * np.eye(n) + s * np.eye(n, k=1), compute_uv=False)[::-1]


@pytest.mark.parametrize("n", [3, 13])
def test_a_degenerate_ground_level(n):
    bonds = ising_sweep(n)(5)
    levels = spectrum(bonds, 1)
    assert levels.energies[0, 0] == pytest.approx(1 - n)
    assert (levels.degeneracies[0], levels.gaps[0]) == (2, pytest.approx(2))
    ghz = np.zeros(2**n)
    ghz[[0, -1]] = 0.5**0.5
    assert evolve(Sweep([bonds], 1), initial_state=ghz).fidelity == pytest.approx(1)
    assert levels.populations([ghz])[0, 0] == pytest.approx(1)


def test_a_loop_returns_its_eigenvectors_with_a_minus_sign():
    states = spectrum(Sweep([("Z", np.cos), ("X", np.sin)], 2 * np.pi)).states
    assert (np.sum(states[:-1].conj() * states[1:], axis=-1).real > 0.99).all()
    np.testing.assert_allclose(states[-1], -states[0], atol=1e-12)


def test_a_cone_gives_berrys_phase():
    cone = Sweep([0.5 * Z, ("X", np.cos), ("Y", np.sin)], 2 * np.pi)
    states = spectrum(cone, 1, times=np.linspace(0, 2 * np.pi, 400)).states[:, 0]
    phase = np.pi * (1 - 0.5 / 1.25**0.5)
    assert np.vdot(states[0], states[-1]) == pytest.approx(np.exp(1j * phase), abs=1e-4)


def test_vectors_are_continuous_into_degenerate_ends():
    states = spectrum(ising_sweep(3)).states
    assert (np.sum(states[:-1].conj() * states[1:], axis=-1).real[:, :3] > 0.99).all()


@pytest.mark.parametrize("n", [4, 9])
def test_levels_and_gap_match_free_fermions(n):
    sweep, times = ising_sweep(n), np.array([0, 1, 2.5, 5])
    levels = spectrum(sweep, 3, times=times)
    for energies, s in zip(levels.energies, times / 5, strict=True):
        expected = np.append(0, modes(n, s)[:2]) - modes(n, s).sum() / 2
        np.testing.assert_allclose(energies, expected, atol=1e-9)
    assert list(levels.degeneracies) == [1, 1, 1, 2]
    found, grid = minimum_gap(sweep, sectors="all"), np.linspace(0.4, 0.7, 3001)
    gaps = [modes(n, s)[1] for s in grid]
    assert found.level == 2
    assert found.gap == pytest.approx(min(gaps), abs=1e-6)
    assert found.time == pytest.approx(5 * grid[np.argmin(gaps)], abs=1e-3)
    assert minimum_gap(sweep, level=1, sectors="all").gap < 1e-9
    even = min(modes(n, s)[:2].sum() for s in np.linspace(0.4, 0.9, 5001))
    assert minimum_gap(sweep).gap == pytest.approx(even, abs=1e-6)


@pytest.mark.parametrize("n, jumps", [(3, []), (3, [0.2 * SparsePauliOp("IXZ")]), (9, [])])
def test_populations_are_those_of_whole_levels(n, jumps):
    sweep = ising_sweep(n, 2)
    result = evolve(sweep, jump_operators=jumps, num_points=3)
    populations = spectrum(sweep, 8, times=result.times).populations(result)
    np.testing.assert_allclose(populations[:, 0], result.fidelities, atol=1e-8)
    assert populations[-1, 0] == pytest.approx(result.final_state.probabilities()[[0, -1]].sum())
    assert populations[-1, 1] == 0
    assert n > 3 or np.allclose(populations.sum(axis=1), 1)


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda: spectrum("Z", 3), "num_levels"),
        (lambda: spectrum([[0, 1], [0, 0]]), "hamiltonian must be Hermitian"),
        (lambda: spectrum(ising_sweep(2), times=[6]), "times"),
        (lambda: spectrum(ising_sweep(2)).populations(evolve(ising_sweep(2))), "result.times"),
        (lambda: spectrum(ising_sweep(22)), "above the limit"),
        (lambda: minimum_gap(ising_sweep(30)), "above the limit"),
        (lambda: minimum_gap("Z"), "hamiltonian"),
        (lambda: minimum_gap(ising_sweep(2), level=2), 'below 2.*sectors="all"'),
        (lambda: minimum_gap(ising_sweep(2), sectors="even"), "sectors must be"),
        (lambda: spectrum("Z", sectors="all", initial_state="0"), "no effect"),
        (lambda: spectrum("Z", timing=ConstantSpeed(1)), "timing is for tracks"),
        (lambda: spectrum(Track(None, [("Y", [1, 2])])), "batch"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


def test_a_huge_multiplet_is_refused_only_when_it_is_needed():
    levels = spectrum("X" + "I" * 15, 2)
    np.testing.assert_allclose(levels.energies, [[-1, -1]])
    with pytest.raises(ValueError, match="idle qubits"):
        _ = levels.degeneracies


@pytest.mark.parametrize("splitting", [1e-13, 1e-11, 1e-9])
def test_one_rule_decides_what_is_degenerate(splitting):
    operator, expected = np.diag([0, splitting, 1]), 2 if splitting < 1e-10 else 1
    assert spectrum(operator).degeneracies[0] == expected
    assert gibbs_state(operator, 0).probabilities()[0] == pytest.approx(1 / expected)
    assert fit_qvi(operator, 0).probabilities[0] == pytest.approx(1 / expected)


def test_a_spectrum_keeps_nothing_that_can_change():
    times, settings = np.array([0.0, 0.5]), {"field": 1.0}
    levels = spectrum(Sweep(["Z", ("X", lambda t: settings["field"] * t)], 1), 1, times=times)
    times[:], settings["field"] = 1, 100
    for each in levels, pickle.loads(pickle.dumps(levels)):
        np.testing.assert_allclose(each.gaps, [2, 5**0.5])
    levels.states[:] = 0
    assert levels.states.any()
    for array in levels.times, levels.energies, levels.gaps, levels.degeneracies:
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 0


def test_times_run_from_the_start():
    sweep = Sweep([0.5 * X, (0.5 * Z, lambda t: t)], 40, start=-20)
    levels = spectrum(sweep)
    np.testing.assert_allclose(levels.gaps, np.hypot(1, np.linspace(-20, 20, 101)))
    assert minimum_gap(sweep).time == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize("timing", [ConstantSpeed(2), SmoothRamp(2), Counterdiabatic(1)])
def test_a_track_keeps_its_levels_and_turns_its_states(timing):
    hamiltonian = SparsePauliOp(["ZI", "IZ", "XX"], [-1, -0.4, 0.3])
    track = Track(hamiltonian, [("YX", 1.0), ("X", 0.0, [0]), (X + Z, -0.7, [1])])
    result = evolve(track, timing, num_points=9)
    levels = spectrum(track, times=result.times, timing=timing)
    exact = np.linalg.eigvalsh(hamiltonian.to_matrix())
    np.testing.assert_allclose(levels.energies, np.tile(exact, (9, 1)))
    np.testing.assert_allclose(levels.gaps, exact[1] - exact[0])
    np.testing.assert_allclose(levels.populations(result)[:, 0], result.fidelities, atol=1e-8)
    untimed = spectrum(track)
    assert untimed.times[-1] == 3
    overlaps = np.vecdot(untimed.states[-1], levels.states[-1])
    np.testing.assert_allclose(abs(overlaps), 1)


def test_branches_follow_true_crossings_and_not_avoided_ones():
    times = np.linspace(0, 2, 21)  # the crossing lies on the grid
    for coupling, last in (0, [1, 0]), (0.3, [0, 1]):
        levels = spectrum(Sweep([coupling * X, (Z, [-1, 1])], 2), times=times)
        assert list(levels.branches[-1]) == last
