"""Weigh, merge and scale the training data."""

import numpy as np
from numpy.typing import ArrayLike

from ... import _checks


def sample_weights(given: ArrayLike | None, size: int) -> np.ndarray:
    """Return valid weights for this many rows, equal by default."""
    weights = np.ones(size) if given is None else _checks.real_array(given, "sample_weight")
    if weights.shape != (size,):
        raise ValueError(f"sample_weight must have shape ({size},), got {weights.shape}.")
    if weights.min() < 0 or weights.max() == 0:
        raise ValueError("sample_weight must not be negative, and must not be all zero.")
    return weights


def merge_duplicates(
    X: np.ndarray, y: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Return the distinct rows in a canonical order, their weights, and their independent copies.

    Descent on a rugged loss magnifies rounding. This makes a fit the same, bit for bit, whatever
    the order of the rows and whether they are repeated or weighted. The weights sum to the number
    of copies, so that the penalty and its validation follow the evidence and not the weights' unit.
    """
    rows = np.ascontiguousarray(np.column_stack([X, y])[weights > 0]) + 0.0
    weights = weights[weights > 0]
    keys = rows.view(f"V{rows.itemsize * rows.shape[1]}").ravel()
    _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
    rows, tallies = rows[first], weights.min() == 1 and not (weights % 1).any()
    counts = np.bincount(inverse, weights if tallies else weights / weights.max())
    copies = counts if tallies else np.bincount(inverse)
    # Chance repeats discrete rows only. A repeated row of continuous values is one observation.
    if copies.max() > 1 and any(2 * len(np.unique(column)) > len(rows) for column in rows.T):
        copies = np.ones_like(copies)
    counts = counts * (copies.sum() / counts.sum())
    return rows[:, : X.shape[1]], rows[:, X.shape[1] :], counts, copies


def _middle(rows: np.ndarray) -> np.ndarray:
    skipped = min(-(-len(rows) // 10), (len(rows) - 1) // 2)
    return np.sort(rows, axis=0)[[skipped, -1 - skipped]]


def tamed(X: np.ndarray, labels: np.ndarray, widths: float = 20) -> np.ndarray:
    """Give the nearest ordinary value to those so far out that they would flatten their column.

    They lie this many widths beyond the range that holds the middle 80% of every class, so a rare
    and distant class is still learned.
    """
    ends = np.vstack([_middle(X[labels == label]) for label in np.unique(labels)])
    low, high = ends.min(axis=0), ends.max(axis=0)
    reach = np.where(high > low, widths * (high - low), np.inf)
    tame = (low - reach <= X) & (high + reach >= X)
    return X.clip(X.min(0, where=tame, initial=np.inf), X.max(0, where=tame, initial=-np.inf))


def standardiser(X: np.ndarray, counts: np.ndarray, wanted: bool) -> tuple[np.ndarray, np.ndarray]:
    """Return the centre and gain that give samples a mean squared length of one."""
    if not wanted:
        return np.zeros(X.shape[1]), np.ones(X.shape[1])
    unit = np.ldexp(0.5, np.frexp(abs(X).max(axis=0))[1])  # so that squares stay in range
    X = X / unit
    centre = np.average(X, axis=0, weights=counts)
    spread = np.sqrt(np.average((X - centre) ** 2, axis=0, weights=counts))
    varies = (spread > 1e-13 * abs(centre)) & (np.ptp(X, axis=0) > 0)
    return centre * unit, varies / np.where(varies, spread * unit * np.sqrt(varies.sum()), 1)
