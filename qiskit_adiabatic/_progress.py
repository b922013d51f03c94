"""The progress bar that long computations share."""

from tqdm.auto import tqdm


def progress_bar(total: float | None, description: str, show: bool = True) -> tqdm:
    """Return a bar that appears only once the work has taken two seconds."""
    return tqdm(total=total, desc=description, disable=not show, delay=2, leave=False)
