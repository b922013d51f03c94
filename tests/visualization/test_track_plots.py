"""The figures of tracks and readings show the right data."""

import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose

from qiskit_adiabatic import ConstantSpeed, Track, evolve, protective_measurement
from qiskit_adiabatic.visualization import (
    plot_control_fields,
    plot_fidelity,
    plot_reading,
    plot_track,
)

TRACK, TIMING = Track(None, [("Y", np.pi / 2), ("Z", np.pi / 2)]), ConstantSpeed(5)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def test_the_arcs_run_from_z_through_x_to_y():
    first, second = (np.transpose(line.get_data_3d()) for line in plot_track(TRACK).lines[-2:])
    assert_allclose([first[0], first[-1], second[-1]], np.eye(3)[[2, 0, 1]], atol=1e-9)


def test_fidelity_and_a_label_that_stays_text():
    result = evolve(TRACK, TIMING, num_points=9)
    ax = plot_fidelity(result, label=r"_$\nope$")
    ax.figure.canvas.draw()
    assert_allclose(ax.lines[0].get_xydata().T, [result.times, result.fidelities])
    assert len(ax.get_legend().get_texts()) == 1
    with pytest.raises(ValueError, match="num_points"):
        plot_fidelity(evolve(TRACK, TIMING))


def test_fields_end_along_minus_y():
    ends = [line.get_ydata()[-1] for line in plot_control_fields(TRACK, TIMING).lines]
    assert_allclose(ends, [0, -1, 0], atol=1e-9)


def test_shots_are_marked():
    ax = plot_reading(protective_measurement("-Z", "Z", 1, 0.1), [0.9, 1.1])
    assert_allclose(ax.lines[0].get_xdata(), [0.9, 1.1])
