"""The data that the figures of schedules show."""

import numpy as np
import pytest
from matplotlib.figure import Figure

from qiskit_adiabatic import TimeDependentHamiltonian, Track, optimize_schedule
from qiskit_adiabatic.visualization.schedules import plot_convergence, plot_schedule


def test_an_optimised_anneal_and_its_search():
    best = optimize_schedule(TimeDependentHamiltonian.annealing("X", "Z", 2), num_knots=3)
    found, start = plot_schedule(best, ax=Figure().add_subplot()).lines
    np.testing.assert_allclose(np.interp([0.5, 1, 1.5], *found.get_data()), best.values)
    np.testing.assert_allclose(start.get_ydata(), start.get_xdata() / 2)
    (line,) = plot_convergence(best, ax=Figure().add_subplot()).lines
    np.testing.assert_allclose(line.get_ydata(), 1 - best.history, atol=1e-12)


def test_only_coefficients_that_vary_are_drawn():
    drive = TimeDependentHamiltonian(["Z", ("X", np.cos)], 3, start=-1)
    (line,) = plot_schedule(drive, ax=Figure().add_subplot()).lines
    np.testing.assert_allclose(line.get_ydata(), np.cos(line.get_xdata()), atol=1e-12)
    assert line.get_xdata()[[0, -1]].tolist() == [-1, 2]


def test_a_track_is_refused():
    with pytest.raises(TypeError, match="plot_control_fields"):
        plot_schedule(Track(None, []))
