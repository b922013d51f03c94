"""Figures of fitted models and of their finite-time runs."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.metrics import r2_score

from ..learning import AdiabaticClassifier, Verification
from ._axes import axes, literal

_CELLS = 300  # along each side of the regions
_CELLS_WITH_JUMPS = 60  # each is then a solution of the Lindblad equation
_MARGIN = 0.05  # around the samples, as a share of their range


def plot_decision_regions(
    model: AdiabaticClassifier,
    X: ArrayLike,
    y: ArrayLike,
    predictions: ArrayLike | None = None,
    *,
    ax: Any = None,
) -> Any:
    """Draw a classifier's regions over one or two features, the samples, and the misses.

    The regions are exact: those of the ideal circuit, or of the run that the model was fitted to.

    Args:
        model: The fitted classifier.
        X: The samples.
        y: Their true labels.
        predictions: What to compare with ``y``, such as a verification's; the model's by default.
        ax: The axes to draw on; new ones by default.

    Returns:
        The axes.

    Raises:
        ValueError: If X has more than two columns, or y does not match it.

    >>> from qiskit_adiabatic.learning import make_circle
    >>> X, y = make_circle(100, seed=0)
    >>> ax = plot_decision_regions(AdiabaticClassifier(random_state=0).fit(X, y), X, y)
    """
    points = model._features(X)
    labels = np.ravel(y)
    num_features = points.shape[1]
    if num_features > 2 or len(labels) != len(points):
        raise ValueError(f"X needs one or two columns and a row per label, got {points.shape}.")
    missed = labels != np.ravel(model.predict(X) if predictions is None else predictions)
    names = [literal(name) for name in getattr(model, "feature_names_in_", ["x₁", "x₂"])]
    ax = axes(ax)
    if num_features == 1:  # One feature is drawn against the label.
        points = np.column_stack([points, np.searchsorted(model.classes_, labels)])
        ax.set_yticks(range(len(model.classes_)), map(literal, model.classes_))
        names = [names[0], "label"]

    horizontal, vertical, regions = _regions(model, points, num_features)
    for index, label in enumerate(model.classes_):
        color = f"C{index}"
        ax.contourf(horizontal, vertical, regions == label, [0.5, 1.5], colors=color, alpha=0.15)
        ax.scatter(*points[labels == label].T, s=10, color=color, label=literal(label))
    ax.scatter(*points[missed].T, s=70, facecolors="none", edgecolors="red", label="missed")
    ax.set(xlabel=names[0], ylabel=names[1])
    ax.legend(loc="upper left", bbox_to_anchor=(1, 1))
    return ax


def _regions(
    model: AdiabaticClassifier, points: np.ndarray, num_features: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the two coordinates of a grid around the points, and the class in each cell."""
    protocol = model._model.protocol
    count = _CELLS_WITH_JUMPS if protocol is not None and protocol.jump_operators else _CELLS
    widths = np.ptp(points, axis=0)
    margin = _MARGIN * np.where(widths > 0, widths, 1)
    low = points.min(axis=0) - margin
    high = points.max(axis=0) + margin
    rows = count if num_features == 2 else 2  # With one feature, all rows are alike.
    grid = np.meshgrid(np.linspace(low[0], high[0], count), np.linspace(low[1], high[1], rows))
    cells = np.column_stack([coordinate.ravel() for coordinate in grid[:num_features]])
    outputs = model._model.outputs(cells, progress=model.progress)
    return grid[0], grid[1], model._decode(outputs, model._output_error).reshape(rows, count)


def plot_verification(report: Verification, x: ArrayLike | None = None, *, ax: Any = None) -> Any:
    """Draw the finite-time outputs against the ideal ones, or both against a feature.

    Args:
        report: What a model's ``verify`` returned.
        x: A value for each sample to draw along the horizontal axis, such as its only feature.
        ax: The axes to draw on; new ones by default.

    Returns:
        The axes.

    Raises:
        ValueError: If x does not have one value for each sample.

    >>> from qiskit_adiabatic.learning import make_interval
    >>> X, y = make_interval(40, seed=0)
    >>> ax = plot_verification(AdiabaticClassifier(random_state=0).fit(X, y).verify(X), X)
    """
    ideal = report.ideal_expectations
    if x is not None and np.size(x) != len(ideal):
        raise ValueError(f"x must have one value for each of {len(ideal)} samples.")
    ax = axes(ax)
    if x is None:
        ax.axline((0, 0), slope=1, color="0.6", linewidth=1)
        ax.plot(ideal, report.expectations, ".", markersize=4)
        ax.set(xlabel="ideal output", ylabel="finite-time output")
        return ax
    values = np.ravel(x)
    order = values.argsort()
    slow = ax.plot(values[order], ideal[order], color="black", linewidth=1)
    fast = ax.plot(values, report.expectations, ".")
    ax.set(xlabel="x", ylabel="output")
    ax.legend([slow[0], fast[0]], ["ideal", "finite time"])
    return ax


def plot_accuracy(
    reports: Sequence[Verification] | Mapping[str, Sequence[Verification] | Verification],
    y: ArrayLike,
    *,
    ax: Any = None,
) -> Any:
    """Draw how accuracy depends on the mean duration of the runs. A regressor's is its R².

    Args:
        reports: Verifications of the same samples, such as one model's at several timings. A
            dictionary of such lists draws one named curve for each.
        y: The samples' true labels or targets.
        ax: The axes to draw on; new ones by default.

    Returns:
        The axes.

    Raises:
        ValueError: If there are no reports, or one has another number of samples than y.

    >>> from qiskit_adiabatic import ConstantSpeed
    >>> from qiskit_adiabatic.learning import make_circle
    >>> X, y = make_circle(100, seed=0)
    >>> model = AdiabaticClassifier(random_state=0).fit(X, y)
    >>> ax = plot_accuracy([model.verify(X, ConstantSpeed(g)) for g in (1, 3, 10, 30)], y)
    """
    named = reports if isinstance(reports, Mapping) else {"": reports}
    curves = {
        name: [each] if isinstance(each, Verification) else list(each)
        for name, each in named.items()
    }
    truth = np.asarray(y)
    everything = [report for curve in curves.values() for report in curve]
    if {len(report.predictions) for report in everything} != {len(truth)}:
        raise ValueError(f"reports must hold verifications of the {len(truth)} samples of y.")
    ax = axes(ax)
    for name, curve in curves.items():
        curve.sort(key=lambda report: report.duration.mean())
        durations = [report.duration.mean() for report in curve]
        ax.plot(durations, [_score(report, truth) for report in curve], "o-", label=literal(name))
    is_regression = everything[0].margins is None
    ax.set(xscale="log", xlabel="mean duration", ylabel="R²" if is_regression else "accuracy")
    if isinstance(reports, Mapping):
        ax.legend()
    return ax


def _score(report: Verification, truth: np.ndarray) -> float:
    if report.margins is None:
        return float(r2_score(truth, report.predictions))
    return float(np.mean(report.predictions == truth.ravel()))
