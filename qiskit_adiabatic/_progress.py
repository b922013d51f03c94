"""The progress bar that long computations share."""

import time
from threading import Lock
from typing import Any, Self

from tqdm import tqdm

_DELAY = 2.0  # seconds of work before a bar appears


class ProgressBar:
    """Counts work, and becomes a tqdm bar once that has taken two seconds.

    Making a tqdm bar at once would cost as much as a small run does. Threads may share one.

    Attributes:
        n: The work that is done.
        total: All the work, or None if that is not known.
    """

    def __init__(self, total: float | None, description: str, show: bool) -> None:
        self.n: float = 0
        self.total: Any = total
        self._description = description
        self._appears_at = time.monotonic() + _DELAY if show else float("inf")
        self._note = ""
        self._lock = Lock()
        self._shown: Any = None

    def update(self, amount: float = 1) -> None:
        """Count some more work as done."""
        with self._lock:
            self.n += amount
            if time.monotonic() >= self._appears_at:
                self._draw()

    def set_postfix_str(self, note: str, refresh: bool = False) -> None:
        """Show a note beside the bar, from the next update on."""
        self._note = note

    def _draw(self) -> None:
        """Bring the tqdm bar up to date, making it first if need be."""
        if self._shown is None:
            # Work that is counted in fractions is shown only as a percentage.
            is_fractional = self.total is not None and isinstance(self.n, float)
            layout = "{l_bar}{bar}| [{elapsed}<{remaining}{postfix}]" if is_fractional else None
            self._shown = tqdm(
                total=self.total,
                desc=self._description,
                initial=self._done,
                leave=False,
                bar_format=layout,
            )
        self._shown.total = self.total
        self._shown.set_postfix_str(self._note, refresh=False)
        self._shown.update(self._done - self._shown.n)

    @property
    def _done(self) -> float:
        return self.n if self.total is None else min(self.n, self.total)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._appears_at = float("inf")
            if self._shown is not None:
                self._shown.close()


def progress_bar(total: float | None, description: str, show: bool = True) -> ProgressBar:
    """Return a bar, for a ``with`` block, that appears only once the work has taken two seconds."""
    return ProgressBar(total, description, show)
