"""Weigh, merge and scale the training data, and keep later samples within its range."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ... import _checks

_TAIL = 0.1  # the share of each class, at either end, that may be wild
_WILD_WIDTHS = 20  # far enough that no skewed but honest column gets there
_CONSTANT = 1e-13  # a column whose spread is this share of its mean varies only by rounding

_FARTHEST = 16  # the number of samples, farthest from the centre, that get anchors
_MAX_TRENDS = 16  # the number of classes whose deepest samples get them too
_REACHES = (0.4, 0.55, 0.7, 0.85, 1.0, 1.3)  # their distances from the centre, over the sample's
_FEWEST_WITNESSES = 8  # An anchor's class is clear if this many nearest samples agree,
_WITNESS_SHARE = 0.02  # and at least this share of all samples.


class Data(NamedTuple):
    """Distinct training rows, in a canonical order."""

    features: np.ndarray
    targets: np.ndarray  # one column for each target
    counts: np.ndarray  # each row's weight; they sum to the number of copies
    copies: np.ndarray  # how many independent observations each row stands for


def sample_weights(given: ArrayLike | None, size: int) -> np.ndarray:
    """Return valid weights for this many rows, equal by default."""
    weights = np.ones(size) if given is None else _checks.real_array(given, "sample_weight")
    if weights.shape != (size,):
        raise ValueError(f"sample_weight must have shape ({size},), got {weights.shape}.")
    if weights.min() < 0 or weights.max() == 0:
        raise ValueError("sample_weight must not be negative, and must not be all zero.")
    return weights


def merge_duplicates(X: np.ndarray, y: np.ndarray, weights: np.ndarray) -> Data:
    """Merge equal rows and add up their weights.

    Descent on a rugged loss magnifies rounding. This makes a fit the same, bit for bit, whatever
    the order of the rows and whether they are repeated or weighted. The weights sum to the number
    of copies, so that the penalty and its validation follow the evidence and not the weights' unit.

    Returns:
        The rows that have any weight.
    """
    rows = np.column_stack([X, y])[weights > 0]
    rows = np.ascontiguousarray(rows) + 0.0  # Adding zero turns -0.0 into 0.0.
    weights = weights[weights > 0]
    as_bytes = rows.view(f"V{rows.itemsize * rows.shape[1]}").ravel()
    _, first, distinct_row = np.unique(as_bytes, return_index=True, return_inverse=True)
    rows = rows[first]

    weights_are_tallies = weights.min() == 1 and not (weights % 1).any()
    if weights_are_tallies:
        counts = copies = np.bincount(distinct_row, weights)
    else:
        counts = np.bincount(distinct_row, weights / weights.max())
        copies = np.bincount(distinct_row)
    # Chance repeats discrete rows only. A repeated row of continuous values is one observation.
    if copies.max() > 1 and any(_is_continuous(column) for column in rows.T):
        copies = np.ones_like(copies)
    counts = counts * (copies.sum() / counts.sum())
    return Data(rows[:, : X.shape[1]], rows[:, X.shape[1] :], counts, copies)


def _is_continuous(column: np.ndarray) -> bool:
    return len(np.unique(column)) > len(column) / 2


def _without_tails(rows: np.ndarray) -> np.ndarray:
    """Return the lowest and highest value of each column, once both its tails are dropped."""
    skipped = min(int(np.ceil(_TAIL * len(rows))), (len(rows) - 1) // 2)
    return np.sort(rows, axis=0)[[skipped, -1 - skipped]]


def tamed(X: np.ndarray, labels: np.ndarray, widths: float = _WILD_WIDTHS) -> np.ndarray:
    """Give the nearest ordinary value to those so far out that they would flatten their column.

    They lie this many widths beyond the range that holds the middle 80% of every class, so a rare
    and distant class is still learned.

    Returns:
        The values, clipped.
    """
    ends = np.vstack([_without_tails(X[labels == label]) for label in np.unique(labels)])
    low = ends.min(axis=0)
    high = ends.max(axis=0)
    reach = np.where(high > low, widths * (high - low), np.inf)
    ordinary = (low - reach <= X) & (high + reach >= X)
    lowest = X.min(axis=0, where=ordinary, initial=np.inf)
    highest = X.max(axis=0, where=ordinary, initial=-np.inf)
    return X.clip(lowest, highest)


class Scaler(NamedTuple):
    """The map ``(X - centre) * gain``. Training sees features only through it."""

    centre: np.ndarray
    gain: np.ndarray  # zero for a constant column

    @classmethod
    def identity(cls, num_features: int) -> "Scaler":
        """Return the map that leaves features as they are."""
        return cls(np.zeros(num_features), np.ones(num_features))

    @classmethod
    def standardising(cls, X: np.ndarray, counts: np.ndarray) -> "Scaler":
        """Return the map that centres samples, and gives them a mean squared length of one."""
        _, exponents = np.frexp(abs(X).max(axis=0))
        unit = np.ldexp(0.5, exponents)  # a power of two, so that squares stay in range
        X = X / unit
        centre = np.average(X, axis=0, weights=counts)
        spread = np.sqrt(np.average((X - centre) ** 2, axis=0, weights=counts))
        varies = (spread > _CONSTANT * abs(centre)) & (np.ptp(X, axis=0) > 0)
        gain = np.zeros(len(unit))
        gain[varies] = 1 / (spread * unit * np.sqrt(varies.sum()))[varies]
        return cls(centre * unit, gain)

    def design(self, X: np.ndarray) -> np.ndarray:
        """Return the scaled features, then a column of ones."""
        return np.column_stack([(X - self.centre) * self.gain, np.ones(len(X))])

    def unscale(self, table: np.ndarray) -> np.ndarray:
        """Turn a table of angles for scaled features into one for features as they are given."""
        slopes = self.gain[:, None] * table[:-1]
        return np.vstack([slopes, table[-1] - self.centre @ slopes])

    def scale(self, table: np.ndarray) -> np.ndarray:
        """Undo :meth:`unscale`."""
        gain = self.gain[:, None]
        slopes = np.divide(table[:-1], gain, out=np.zeros_like(table[:-1]), where=gain != 0)
        return np.vstack([slopes, table[-1] + self.centre @ table[:-1]])


class Anchors(NamedTuple):
    """Made-up rows in the sparse outskirts of a classification, where their class is clear."""

    design: np.ndarray
    targets: np.ndarray


def find_anchors(design: np.ndarray, targets: np.ndarray) -> Anchors:
    """Place rows along the lines from the centre through the outermost samples.

    Samples out there are few, but answer for all that lie beyond and between them. Left alone, the
    loss would sharpen the boundary until the periodic outputs turn back just there.

    Returns:
        Those rows whose nearest samples all have the class of the sample that they came from.
    """
    samples = design[:, :-1]
    squared_norms = np.vecdot(samples, samples)
    # With many features, the samples that lie deepest in their class are not the farthest out.
    trends = (targets - targets.mean(axis=0)).T @ samples
    deepest = [_ends(samples @ trend) for trend in trends[:_MAX_TRENDS]]
    parents = np.unique(np.concatenate([squared_norms.argsort()[-_FARTHEST:], *deepest]))

    witnesses = max(_FEWEST_WITNESSES, _WITNESS_SHARE * len(samples))
    box = samples.min(axis=0), samples.max(axis=0)
    points = []
    sources = []
    for parent in parents:
        candidates = np.outer(_REACHES, samples[parent]).clip(*box)
        distances = squared_norms - 2 * candidates @ samples.T  # squared, up to a constant
        other_class = (targets != targets[parent]).any(axis=1)
        nearest_other = distances.min(axis=1, where=other_class, initial=np.inf, keepdims=True)
        clear = (distances < nearest_other).sum(axis=1) >= witnesses
        points.append(candidates[clear])
        sources += [parent] * clear.sum()
    return Anchors(np.column_stack([np.vstack(points), np.ones(len(sources))]), targets[sources])


def _ends(values: np.ndarray) -> list[np.intp]:
    """Return where the lowest and the highest value are."""
    return [values.argmin(), values.argmax()]


def box_around(X: np.ndarray, stretch: float, earlier: "Domain | None") -> np.ndarray:
    """Return the stretched range of each feature, joined with any that an earlier fit saw."""
    low = X.min(axis=0)
    high = X.max(axis=0)
    margin = (stretch - 1) * (high / 2 - low / 2)
    box = np.array([low - margin, high + margin])
    if earlier is None:
        return box
    return np.array([np.minimum(box[0], earlier.box[0]), np.maximum(box[1], earlier.box[1])])


class Domain(NamedTuple):
    """Where every feature and every angle is within the range that training saw.

    A rotation is periodic in its angle, so beyond that range the outputs would turn back, and a
    class would change where the data give no reason for it.
    """

    box: np.ndarray  # the lowest and the highest value of each feature
    centre: np.ndarray
    slopes: np.ndarray  # from features to angles, as they were trained
    rim: np.ndarray  # the training rows at which some angle is lowest or highest
    stretch: float  # the factor by which angles may pass those rows'

    @classmethod
    def around(
        cls, X: np.ndarray, box: np.ndarray, centre: np.ndarray, slopes: np.ndarray, stretch: float
    ) -> "Domain":
        """Return the domain of these rows."""
        centred = X - centre
        rim = X[np.unique([_ends(centred @ direction) for direction in slopes.T])]
        return cls(box, centre, slopes, rim, stretch)

    def confine(self, X: np.ndarray) -> np.ndarray:
        """Clip each feature, then move each row inwards until its angles are in range."""
        X = X.clip(*self.box)
        seen = self.stretch * (self.rim - self.centre) @ self.slopes
        lowest = seen.min(axis=0, initial=0)
        highest = seen.max(axis=0, initial=0)
        turns = (X - self.centre) @ self.slopes
        entries = np.flatnonzero((turns < lowest) | (turns > highest))
        if not len(entries):
            return X
        outside = np.unique(entries // len(lowest))
        turns = turns[outside]
        allowed = turns.clip(lowest, highest)
        shares = np.divide(allowed, turns, out=np.ones_like(turns), where=allowed != turns)
        X[outside] = self.centre + shares.min(axis=1, keepdims=True) * (X[outside] - self.centre)
        return X
