"""The data that the plots of levels draw."""

import numpy as np
import pytest
from qiskit.quantum_info import SparsePauliOp

from qiskit_adiabatic import TimeDependentHamiltonian, evolve, minimum_gap, spectrum
from qiskit_adiabatic.visualization.spectra import plot_populations, plot_spectrum

SWEEP = TimeDependentHamiltonian.annealing(-SparsePauliOp(["IX", "XI"]), "ZZ", 5, [0, 0.8, 1])


def test_levels_are_drawn_against_s_with_their_sectors():
    levels, gap = spectrum(SWEEP), minimum_gap(SWEEP)
    ax = plot_spectrum(levels, gap=gap, x="s")
    lines = {line.get_label(): line for line in ax.lines}
    s = np.interp(levels.times, [0, 2.5, 5], [0, 0.8, 1])
    even = np.hypot(2 * (1 - s), s)
    expected = {"level 0": -even, "level 1": -s, "level 3": even}
    for label, energies in expected.items():
        drawn = lines[label].get_xydata().T  # The last time is degenerate across sectors.
        np.testing.assert_allclose(drawn[:, :-1], [s[:-1], energies[:-1]], atol=1e-12)
    assert [lines[f"level {n}"].get_linestyle() for n in range(4)] == ["-", "--", "--", "-"]
    np.testing.assert_allclose(ax.lines[-1].get_xdata(), 0.8, atol=1e-6)
    assert np.ptp(ax.lines[-1].get_ydata()) == pytest.approx(gap.gap)
    assert len(ax.get_legend().get_texts()) == 6


def test_a_line_goes_straight_through_a_crossing():
    levels = spectrum(TimeDependentHamiltonian([("Z", [-1, 1.3])], 1))
    ax = plot_spectrum(levels)
    np.testing.assert_allclose(ax.lines[0].get_ydata(), np.linspace(-1, 1.3, 101))
    relative = plot_spectrum(levels, relative=True).lines[0].get_ydata()
    np.testing.assert_allclose(relative, np.linspace(-2, 2.6, 101).clip(0), atol=1e-12)
    with pytest.raises(ValueError, match="annealing"):
        plot_spectrum(levels, x="s")


def test_populations_are_drawn():
    result = evolve(SWEEP, num_points=11)
    ax = plot_populations(spectrum(SWEEP, times=result.times), result)
    np.testing.assert_allclose(ax.lines[0].get_ydata(), result.fidelities, atol=1e-12)
