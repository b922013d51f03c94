"""The figures of tracks and readings show the right data."""

import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose
from qiskit.quantum_info import SparsePauliOp

from qiskit_adiabatic import (
    AdiabaticClassifier,
    ConstantSpeed,
    Track,
    control_fields,
    evolve,
    protective_measurement,
)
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


def test_the_fields_of_a_batch_share_a_colour_for_each_string():
    batch = Track(None, [("Y", [np.pi / 2, np.pi])])
    lines = plot_control_fields(batch, TIMING).lines
    assert [line.get_label() for line in lines[::2]] == ["X", "Y", "Z"]
    assert lines[4].get_color() == lines[5].get_color() != lines[0].get_color()
    ends = [line.get_xydata()[-1] for line in lines[4:]]
    assert_allclose(ends, [[2.5 * np.pi, 0], [5 * np.pi, 1]], atol=1e-9)


def test_weak_fields_become_a_band():
    track = Track(SparsePauliOp(["IZ", "ZI"], [-1, -0.2]), [("Y", 1.0, [0]), ("X", 1.0, [1])])
    ax = plot_control_fields(track, TIMING, max_fields=2)
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["IX", "IZ", "2 others"]
    assert ax.collections[0].get_paths()[0].vertices[:, 1].max() == pytest.approx(0.2)


@pytest.mark.parametrize(("num_classes", "settings"), [(2, {}), (3, {}), (10, {}), (3, {"dim": 3})])
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_the_fields_of_fitted_models(num_classes, settings):
    X = np.linspace(0, 1, 6 * num_classes)[:, None]
    labels = np.arange(num_classes).repeat(6)
    model = AdiabaticClassifier(num_layers=2, max_iter=2, random_state=0, **settings)
    batch = model.fit(X, labels).track(X[:2])
    fields, line = control_fields(batch, TIMING)[0], plot_control_fields(batch, TIMING).lines[0]
    table = fields.coefficients(line.get_xdata())
    assert abs(table - line.get_ydata()[:, None]).max(axis=0).min() < 1e-9
