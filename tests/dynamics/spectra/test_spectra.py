"""Instantaneous levels, populations and the minimum gap."""

import numpy as np
import pytest
from qiskit.quantum_info import SparsePauliOp

from qiskit_adiabatic.dynamics import TimeDependentHamiltonian as Sweep
from qiskit_adiabatic.dynamics import evolve, minimum_gap, spectrum
from qiskit_adiabatic.visualization.spectra import plot_populations, plot_spectrum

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
    found, grid = minimum_gap(sweep), np.linspace(0.4, 0.7, 3001)
    gaps = [modes(n, s)[1] for s in grid]
    assert found.level == 2
    assert found.gap == pytest.approx(min(gaps), abs=1e-6)
    assert found.time == pytest.approx(5 * grid[np.argmin(gaps)], abs=1e-3)
    assert minimum_gap(sweep, level=1).gap < 1e-9


@pytest.mark.parametrize("coupling", [0.3, 1e-6, 0])
def test_a_narrow_crossing_between_grid_points(coupling):
    found = minimum_gap(Sweep([coupling * X, (Z, lambda t: np.sinh(t - 3.21))], 10))
    assert found.gap == pytest.approx(2 * coupling, rel=1e-6, abs=1e-8)
    assert found.time == pytest.approx(3.21, abs=1e-6)


def test_the_deepest_dip_is_found_inside_a_narrow_pulse():
    def bias(t):
        return 1 + np.cos(t / 10) / 2 - np.exp(-(((t - 70.3) / 0.02) ** 2))

    found = minimum_gap(Sweep([(Z, bias)], 100))
    assert (found.gap, found.time) == pytest.approx((2 * bias(70.3), 70.3), abs=1e-4)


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
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


def test_plots_draw_the_levels_and_populations():
    sweep = ising_sweep(2)
    levels, gap, result = spectrum(sweep), minimum_gap(sweep), evolve(sweep, num_points=101)
    ax = plot_spectrum(levels, gap=gap, relative=True)
    np.testing.assert_allclose(ax.lines[2].get_ydata(), levels.energies @ [-1, 0, 1, 0])
    assert np.ptp(ax.lines[-1].get_ydata()) == pytest.approx(gap.gap)
    ax.clear()
    assert plot_populations(levels, result, ax=ax) is ax
    np.testing.assert_allclose(ax.lines[0].get_ydata(), result.fidelities, atol=1e-12)


def test_a_huge_multiplet_of_idle_qubits_is_refused():
    with pytest.raises(ValueError, match="idle qubits"):
        spectrum("X" + "I" * 19, 2)
