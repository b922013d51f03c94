"""Figures of fitted models and of their finite-time runs."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..learning import AdiabaticClassifier, Verification
from ._axes import axes, literal


def plot_decision_regions(
    model: AdiabaticClassifier,
    X: ArrayLike,
    y: ArrayLike,
    predictions: ArrayLike | None = None,
    *,
    ax: Any = None,
) -> Any:
    """Draw a classifier's ideal regions over one or two features, the samples, and the misses.

    Args:
        model: The fitted classifier.
        X: The samples.
        y: Their true labels.
        predictions: What to compare with ``y``, such as a verification's; the model's by default.
        ax: The axes to draw on.
    """
    points, labels = model._features(X), np.ravel(y)
    if points.shape[1] > 2 or len(labels) != len(points):
        raise ValueError(f"X needs one or two columns and a row per label, got {points.shape}.")
    missed = labels != np.ravel(model.predict(X) if predictions is None else predictions)
    ax, flat = axes(ax), points.shape[1] == 1
    names = [literal(name) for name in getattr(model, "feature_names_in_", ["x₁", "x₂"])]
    if flat:  # One feature is drawn against the label.
        points = np.column_stack([points, np.searchsorted(model.classes_, labels)])
        ax.set_yticks(range(len(model.classes_)), map(literal, model.classes_))
    margin = 0.05 * np.where(np.ptp(points, axis=0), np.ptp(points, axis=0), 1)
    grid = np.meshgrid(*np.linspace(points.min(0) - margin, points.max(0) + margin, 300).T)
    cells = np.reshape(grid[: 2 - flat], (2 - flat, -1)).T
    regions = model._decode(model._outputs(cells, None)).reshape(grid[0].shape)
    for index, label in enumerate(model.classes_):
        ax.contourf(*grid, regions == label, [0.5, 1.5], colors=f"C{index}", alpha=0.15)
        ax.scatter(*points[labels == label].T, s=10, color=f"C{index}", label=literal(label))
    ax.scatter(*points[missed].T, s=70, facecolors="none", edgecolors="red", label="missed")
    ax.set(xlabel=names[0], ylabel="label" if flat else names[1])
    ax.legend(loc="upper left", bbox_to_anchor=(1, 1))
    return ax


def plot_verification(report: Verification, x: ArrayLike | None = None, *, ax: Any = None) -> Any:
    """Draw the finite-time outputs against the ideal ones, or both against a feature ``x``."""
    ax, ideal = axes(ax), report.ideal_expectations
    if x is None:
        ax.axline((0, 0), slope=1, color="0.6", linewidth=1)
        ax.plot(ideal, report.expectations, ".", markersize=4)
        ax.set(xlabel="ideal output", ylabel="finite-time output")
        return ax
    if np.size(x) != len(ideal):
        raise ValueError(f"x must have one value for each of {len(ideal)} samples.")
    order = np.ravel(x).argsort()
    slow = ax.plot(np.ravel(x)[order], ideal[order], color="black", linewidth=1)
    fast = ax.plot(np.ravel(x), report.expectations, ".")
    ax.set(xlabel="x", ylabel="output")
    ax.legend([slow[0], fast[0]], ["ideal", "finite time"])
    return ax
