import numpy as np
import pytest

from qiskit_adiabatic import AdiabaticClassifier, AdiabaticRegressor, ConstantSpeed
from qiskit_adiabatic.learning import make_interval
from qiskit_adiabatic.visualization.learning import (
    plot_accuracy,
    plot_decision_regions,
    plot_verification,
)

X, Y = make_interval(60, seed=0)


@pytest.fixture(scope="module")
def model():
    return AdiabaticClassifier(num_layers=3, random_state=0).fit(X, Y)


def test_decision_regions_mark_misses_and_keep_labels_as_text():
    points, y = [[0, 0], [0, 1], [5, 0], [5, 1]], ["_low", "_low", r"$\high$", r"$\high$"]
    model = AdiabaticClassifier(random_state=0).fit(points, y)
    ax = plot_decision_regions(model, points, y, y[:3] + y[:1])
    ax.figure.canvas.draw()
    assert ax.collections[-1].get_offsets().tolist() == [[5, 1]]
    assert len(ax.get_legend().texts) == 3


@pytest.mark.parametrize("settings", [{}, {"timing": ConstantSpeed(2), "jump_operators": []}])
def test_the_region_of_a_class_is_where_it_is_predicted(settings):
    model = AdiabaticClassifier(num_layers=3, n_starts=4, random_state=0, **settings).fit(X, Y)
    (middle,) = plot_decision_regions(model, X, Y).collections[0].get_paths()
    probes = np.linspace(-0.95, 0.95, 12)
    inside = middle.contains_points(np.column_stack([probes, np.full(12, 0.5)]))
    np.testing.assert_array_equal(inside, model.predict(probes[:, None]) == 0)


def test_verification_draws_the_runs_outputs(model):
    report = model.verify(X, ConstantSpeed(3))
    against_ideal = plot_verification(report).lines[-1].get_xydata()
    against_x = plot_verification(report, X).lines[-1].get_xydata()
    outputs = report.expectations
    np.testing.assert_array_equal(against_ideal, np.hstack([report.ideal_expectations, outputs]))
    np.testing.assert_array_equal(against_x, np.hstack([X, outputs]))


def test_accuracy_is_drawn_against_the_mean_duration(model):
    slow, fast = (model.verify(X, ConstantSpeed(g)) for g in (100, 0.1))
    ax = plot_accuracy({"both": [slow, fast], "one": slow}, Y)
    expected = [[each.duration.mean(), np.mean(each.predictions == Y)] for each in (fast, slow)]
    assert [line.get_xydata().tolist() for line in ax.lines] == [expected, expected[1:]]
    assert [text.get_text() for text in ax.get_legend().texts] == ["both", "one"]
    with pytest.raises(ValueError, match="59 samples"):
        plot_accuracy([slow], Y[1:])


def test_a_regressors_accuracy_is_its_r2():
    model = AdiabaticRegressor(num_layers=1, random_state=0).fit(X, X[:, 0] ** 3)
    ax = plot_accuracy([model.verify(X, ConstantSpeed(1e7))], X[:, 0] ** 3)
    assert ax.lines[0].get_ydata()[0] == pytest.approx(model.score(X, X[:, 0] ** 3), abs=1e-5)
    assert ax.get_ylabel() == "R²"
